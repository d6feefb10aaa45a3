"""R's formulas paste unchanged and give R's values, which `r/formulas.R` recorded. No part of one is ignored."""

import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import patsy
import pytest
from catalogue import assert_same_fit, build
from numpy.testing import assert_allclose

import glmle
from glmle.design.formula import parse_formula

R = json.loads((Path(__file__).parent / "r" / "formulas.json").read_text())
DATA, NEW = (pd.DataFrame(R[name]).drop(columns="_row", errors="ignore") for name in ("data", "new"))
GLM, Logit, Censored = (cls.from_formula for cls in (glmle.GLM, glmle.Logit, glmle.Censored))


def each(cases, name):
    return pytest.mark.parametrize("case", cases, ids=[case[name] for case in cases])


@pytest.mark.filterwarnings("ignore:Some new rows lie beyond")
@each(R["columns"], "term")
def test_a_term_has_rs_values_on_fitted_and_new_rows(case):
    fit = GLM(f"y ~ {case['term']}", DATA, subset="id > 2").fit()
    loaded = pickle.loads(pickle.dumps(fit))

    assert list(fit.fittedvalues.index) == case["rows"]
    assert_allclose(fit.params, np.array(case["coefficients"], dtype=float), rtol=1e-8, atol=1e-10)
    for predicted in (fit.predict(NEW), loaded.predict(NEW), [fit.predict(NEW[k : k + 1]).item() for k in range(3)]):
        assert_allclose(predicted, np.array(case["predicted"], dtype=float), rtol=1e-8)
    assert_allclose(loaded.model.fit().params, fit.params, atol=1e-12)
    if case["term"].startswith("cut") and case["levels"]:
        assert [name.partition("[T.")[2][:-1] for name in fit.params.index[1:]] == case["levels"][1:]


def test_rs_functions_learn_from_every_partition():
    formula = "y ~ poly(x, 2) + ns(gappy, 3) + cut(z.1, 3) + scale(k) + relevel(factor(g), 'b') + center(log(t))"
    frame = dd.from_pandas(DATA.sort_values("g", ignore_index=True), npartitions=4)

    assert_same_fit(*(GLM(formula, data, subset="id > 2").fit() for data in (frame, DATA)))


@each(R["expansions"], "right")
def test_operators_expand_to_rs_terms(case):
    data = DATA[["y", "x", "k", "ok", "g"]]
    fit = GLM(f"y ~ {case['right']}", data).fit()
    terms = parse_formula(fit.model.formula).right.terms

    assert {frozenset(term) for term in terms if term} == {frozenset(term.split(":")) for term in case["terms"]}
    assert (fit.deviance, fit.df_resid) == (pytest.approx(case["deviance"]), case["df"])


@each(R["survreg"], "formula")
def test_surv_strata_and_cluster_give_survregs_fit(case):
    fit = Censored(case["formula"], DATA, dist="weibull").fit()

    for found in (fit, pickle.loads(pickle.dumps(fit)).model.fit()):
        assert_allclose([found.llnull, found.llf, found.bse["x"]], [*case["loglik"], case["se"]], rtol=1e-6)
        assert found.df_model == case["df"]


def test_surv_with_two_times_is_delayed_entry():
    assert_same_fit(
        Censored("Surv(entry, t, status) ~ x", DATA, dist="loggaussian").fit(),
        Censored("t ~ x", DATA, dist="lognormal", event="status == 2", truncate_left="entry").fit(),
    )


def test_a_status_of_one_and_two_is_read_from_all_rows():
    frame = dd.from_pandas(DATA.sort_values("status", ignore_index=True), npartitions=6)

    assert_same_fit(*(Censored("Surv(t, status) ~ x", data, dist="extreme").fit() for data in (frame, DATA)))


def test_a_spline_warns_only_of_new_rows_beyond_its_range():
    fit = GLM("y ~ bs(x, df=4) + ns(z.1, 2)", DATA).fit()
    fit.predict(DATA.assign(**{"z.1": 20})), fit.get_margeff()

    with pytest.warns(UserWarning, match="beyond the range"):
        fit.predict(NEW)


def test_a_spline_is_continuous_where_all_its_knots_tie_with_its_range():
    fit = GLM("y ~ bs(capped, df=4)", DATA.assign(capped=DATA.x.clip(upper=-0.5))).fit()

    assert_allclose(*fit.predict({"capped": [-0.5 - 1e-9, -0.5]}), rtol=1e-6)


@pytest.mark.parametrize(
    "left, response",
    [
        ("real - z", lambda d: d.real - d.z),
        ("-real", lambda d: -d.real),
        ("(real + z)", lambda d: d.real + d.z),
        ("real + 0.1", lambda d: d.real + 0.1),
        ("real + z > 2", lambda d: d.real + d.z > 2),
        ("np.sqrt(flag) / 3 + 1", lambda d: d.flag / 3 + 1),
        ("real - 1", lambda d: d.real - 1),
        ("real * w / z^2", lambda d: d.real * d.w / d.z**2),
    ],
)
def test_the_left_side_is_arithmetic(data, left, response):
    assert_allclose(GLM(f"{left} ~ x", data).endog, response(data))


def test_the_ways_to_write_successes_and_failures(data):
    data, both = data.assign(n=data.yes + data.no), data[["yes", "no"]].to_numpy()  # noqa: F841

    for left in ("cbind(yes, n - yes)", "cbind(s = yes, f = no)", "yes + n - yes", "both"):
        assert_same_fit(Logit(f"{left} ~ x", data).fit(), Logit("yes + no ~ x", data).fit())


@pytest.mark.parametrize(
    "name", ["आय", "รายได้", "µg", "ﬁt", "m²", "年龄", "lambda", "class", "in", "T", "x.1", ".x", "np.x", "_x"]
)
def test_any_name_needs_no_quoting(data, name):
    fit = Logit(f"binary ~ {name} + I({name}^2) + log({name}.abs()):g", data.rename(columns={"x": name})).fit()
    plain = build("logit", data, "x + I(x**2) + log(x.abs()):g").fit()

    assert_allclose(fit.params, plain.params)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(data.rename(columns={"x": name})), plain.fittedvalues)


def test_a_dot_stands_for_the_other_columns_whatever_their_names(data):
    odd = data[["time", "died", "x", "z", "w", "o"]].rename(columns={"x": "my x", "z": 0, "w": "a`b"})
    plain = Censored("time ~ z + w + o", data, event="died").fit()

    assert_allclose(Censored("Surv(time, died) ~ . - Q('my x')", odd).fit().params, plain.params)
    assert_allclose(Censored("time ~ . - `my x`", odd, event="died").fit().params, plain.params)
    assert "log_scale:time" not in Censored("time ~ o", odd, event="died", scale="~ .").exog_names


@pytest.mark.parametrize("groups", ["| firm", "| k^firm", "+ (1 | firm)"])
@pytest.mark.parametrize("dot", [".", ". - firm"])
def test_a_dot_leaves_out_the_groups(data, dot, groups):
    model = glmle.Logit.from_formula(f"binary ~ {dot} {groups}", data[["binary", "x", "firm", "k"]])

    assert "firm" not in model.exog_names
    assert ("k" in model.exog_names) == ("k" not in groups)


def test_a_dot_keeps_the_columns_of_a_second_equation(data):
    assert "z" in glmle.Hurdle.from_formula("count ~ . | z", data[["count", "x", "z"]]).exog_names


def test_a_removed_column_drops_its_incomplete_rows_as_in_r(data):
    """In R too, update() keeps to those rows until it is given other terms."""
    frame = data[["real", "x", "o"]].assign(name=("person " + data.index.astype(str)).where(data.index >= 20))
    fit, complete = GLM("real ~ . - name", frame).fit(), GLM("real ~ x + o", frame[20:]).fit()
    saved = pickle.dumps(fit)
    on_dask = GLM("real ~ . - name", dd.from_pandas(frame, 3)).fit()

    assert b"person" not in saved
    for same in (fit, on_dask, fit.update(), fit.update(data=frame), pickle.loads(saved).update()):
        assert_allclose(same.params, complete.params)
    assert_allclose(fit.drop1(), complete.drop1())
    assert_allclose(fit.predict(frame[["x", "o"]]), complete.predict(frame))
    assert fit.update(". ~ . - o").nobs == len(frame)


def test_a_removed_column_may_be_missing_where_the_outcome_is_not_selected(data):
    frame = data[["real", "x", "z"]].assign(seen=data.binary, other=data.o.where(data.binary == 1))

    assert glmle.Heckman.from_formula("real ~ . - z - other", frame, select="seen ~ x + z").nobs == len(frame)


def test_five_thousand_terms():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(3, 5001))).add_prefix("a")

    assert GLM("a0 ~ " + " + ".join(data.columns[1:]), data).exog_names == ["Intercept", *data.columns[1:]]


@pytest.mark.parametrize(
    "factor",
    [
        "I(x*-1+z**2)", "C(g,levels = ['c','b','a'])", "I(x if 1>0 else-x)",
        "g.map({'a':1,'b':2,'c':4})", "I(~flag)", "I((x>0)&~flag)", "np.add(*[x,z])", "x.values[ : ]", "I(k%2)",
        "x.abs( ).clip(upper = .5e0)", "I(k&1)", "x>0", "I(x[x.index]-1)",
    ],
)  # fmt: skip
def test_python_keeps_patsys_values_and_names(data, factor):
    expected, model = patsy.dmatrix(factor, data), Logit(f"binary ~ {factor}", data)

    assert model.exog_names == expected.design_info.column_names
    assert_allclose(model.exog, expected)


def test_the_parser_gives_the_parts_that_other_models_read():
    formula = parse_formula("y ~ x + (1 + z || a/b) + offset(t) + strata(s) + (k > 1):x | firm + a^b | 0 + w")

    assert formula.right[:3] == (((), ("x",), ("k > 1", "x")), ("t",), ("s",))
    assert formula.right.random[0][:3] == (((), ("z",)), (("a",), ("a", "b")), False)
    assert [part.terms for part in formula.parts] == [((), ("firm",), ("a", "b")), (("w",),)]
    assert parse_formula(formula.text) == formula


@pytest.mark.parametrize(
    "old, change, new",
    [
        ("y ~ x - 1 | f", ". ~ . + z - w", "y ~ 0 + x + z | f"),
        ("y - 1 ~ a * b + offset(t)", "2 * . ~ . - a:b", "2 * (y - 1) ~ a + b + offset(t)"),
        ("y ~ a + b", "log(.) ~ .^2", "log(y) ~ a + b + a:b"),
        ("s + f ~ 1", "~ . + x", "s + f ~ x"),
        ("y ~ 1", "~ . * x", "y ~ x"),
        ("y ~ a", "~ . * x", "y ~ a + x + a:x"),
    ],
)
def test_updating_a_formula(old, change, new):
    assert parse_formula(old).updated(change).text == new


@pytest.mark.parametrize(
    "formula, message",
    [
        ("binary ~ x - z", r"removes z.*I\(x - z\)"),
        ("binary ~ x^2", r"I\(x\^2\)"),
        ("binary ~ x > z - 1", "could be arithmetic"),
        ("binary ~ rank(x)", r"x\.rank\(\)"),
        ("binary ~ x + 2", "2 is not a term"),
        ("binary ~ x * 1", "intercept cannot"),
        ("binary ~ x ~ z", "one ~"),
        ("binary ~ x # z", "# has no meaning"),
        ("binary ~ x z", "operator is missing"),
        ("binary ~ log(x", "lacks a"),
        ("binary ~ x + (x | firm)", r"\(x \| firm\)"),
        ("binary ~ (x > 0 | flag)", "logical or inside I"),
        ("binary ~ x + offset(o, w)", "one argument"),
        ("binary ~ x:offset(o)", "interaction"),
        ("binary ~ I(x + offset(o))", "term of its own"),
        ("binary ~ Q('x', 'z')", "one column name"),
        ("binary ~ np.asarray(C(k, Sum))", "no column 'Sum'"),
        ("binary ~ x + strata(g)", "no scale for strata"),
        ("Surv(time, died) ~ x", "use glmle.Censored"),
        ("binary ~ I(x * (type == 'a'))", "no column 'type'"),
        ("binary ~ Sepal.Widht", "no column 'Sepal.Widht'. Did you mean 'Sepal.Width'"),
        ("binary ~ log(my w)", "cannot be read.*backticks"),
        ("binary ~ bins(x)", r"not a known function\.(?! Did you mean 'bin')"),
        ("binary ~ arcsinh(x)", "np.arcsinh"),
        ("binary ~ poly(k, 4)", "more distinct values than 4"),
        ("binary ~ relevel(g, 'q')", "'q' is not one of the levels"),
        ("binary ~ relevel(factor(k + 1), 3)", "as a position"),
        ("binary ~ .^9", "past the limit"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(data, formula, message):
    with pytest.raises(glmle.DataError, match=message):
        Logit(formula, data.assign(**{"Sepal.Width": data.z, "my w": data.w}))


@pytest.mark.parametrize(
    "formula, options, message",
    [
        ("Surv(time, k) ~ x", {}, "0 and 1, or 1 and 2, not 1, 2, 3, 4"),
        ("Surv(time, died) ~ x", {"event": "died"}, "already says"),
        ("Surv(time, died, origin = 1) ~ x", {}, "may have only"),
        ("Surv(time, died, type = 'mstate') ~ x", {}, "not one of right"),
        ("Surv(time, upper, k, type = 'interval') ~ x", {}, "the event is 0"),
        ("Surv(time, died) ~ strata(g)", {"scale": "~ x"}, "already says"),
        ("time ~ x", {"scale": "~ z | g"}, "only terms"),
        ("log(hours) ~ x", {"right": 1}, "infinite, with no limit on that side"),
    ],
)
def test_a_censored_response_that_cannot_be_honoured(data, formula, options, message):
    with pytest.raises(glmle.DataError, match=message):
        Censored(formula, data, **options)


def test_intervals_are_an_ordered_response(data):
    by_cut, by_number = (glmle.Ordered.from_formula(f"{y} ~ x", data).fit() for y in ("cut(k, 0:4)", "k"))

    assert_allclose(by_cut.params, by_number.params)


def test_the_logarithm_of_zero_is_censored_at_a_left_limit(data):
    fit = glmle.Tobit.from_formula("log(hours) ~ x", data, left=-2).fit()

    assert_same_fit(fit, glmle.Tobit.from_formula("log(hours + 1e-30) ~ x", data, left=-2).fit())
    assert np.isfinite(fit.resid_response).all()
