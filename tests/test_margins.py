"""Predictive margins, elasticities and contrasts, against brute force on `model.predict`."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from catalogue import MODELS, build, make_data
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.tools.numdiff import approx_fprime

import glmle

RHS = "x * g + I(x ** 2) + z + flag"


def assert_delta_method(margins, function, rtol=2e-5):
    """`function` takes a function that predicts for a frame, and gives the estimates."""
    fit = margins.results

    def at(params):
        return np.ravel(function(lambda frame, **options: fit.model.predict(params, frame, **options)))

    gradient = np.atleast_2d(approx_fprime(fit.params.to_numpy(), at, 1e-4, centered=True))
    covariance = gradient @ fit.cov_params().to_numpy() @ gradient.T
    assert_allclose(margins.summary_frame()["estimate"], at(fit.params), rtol=rtol)
    assert_allclose(margins.cov_params(), covariance, rtol=rtol, atol=rtol * covariance.max())
    assert_allclose(margins.summary_frame()["se"], np.sqrt(covariance.diagonal()), rtol=rtol)


def slope(predict, frame, name, **options):
    ahead, behind = (predict(frame.assign(**{name: frame[name] + h}), **options) for h in (1e-4, -1e-4))
    return (ahead - behind) / 2e-4


@pytest.mark.parametrize("name", MODELS)
def test_margins_by_level_value_and_group(data, name):
    margins = build(name, data, RHS, freq_weights="f").fit().margins("g", at={"x": [0, 1], "z": 2}, over="flag")
    cells = [(g, x, flag) for g in "abc" for x in (0, 1) for flag in (False, True)]

    def brute_force(predict):
        frames = (data[data.flag == flag].assign(g=g, x=x, z=2) for g, x, flag in cells)
        return np.transpose([np.average(predict(frame), weights=frame.f, axis=0) for frame in frames])

    assert margins.margeff.index.names[-3:] == ["g", "x", "flag"]
    assert [label[-3:] for label in margins.margeff.index[:12]] == cells
    assert_delta_method(margins, brute_force)


@pytest.mark.parametrize("method", ["dydx", "eyex", "eydx", "dyex"])
@pytest.mark.parametrize("name", ["probit", "heteroskedastic_tobit"])
def test_elasticities_within_groups(data, name, method):
    fit = build(name, data, RHS).fit()

    def brute_force(predict):
        def y(frame):
            return np.log(predict(frame)) if method[0] == "e" else predict(frame)

        rows = [slope(y, data, each) * (data[each] if method[2] == "e" else 1) for each in "xz"]
        rows.append(y(data.assign(flag=True)) - y(data.assign(flag=False)))
        return [pd.Series(each).groupby(data.k > 2).mean() for each in rows]

    assert_delta_method(fit.get_margeff(method=method, variables=["x", "z", "flag"], over="k > 2"), brute_force)


@pytest.mark.parametrize("at", ["overall", "mean"])
@pytest.mark.parametrize("method", ["dydx", "eyex", "eydx", "dyex"])
def test_positional_arguments_are_statsmodels(data, at, method):
    ours = build("logit", data, "x + z").fit().get_margeff(at, method)
    theirs = smf.logit("binary ~ x + z", data).fit(disp=0).get_margeff(at, method)

    assert_allclose([ours.margeff, ours.margeff_se], [theirs.margeff, theirs.margeff_se], rtol=1e-6)


def test_a_numeric_indicator_can_be_given_its_change(data):
    data["d"] = data.flag * 1
    fit, as_factor = build("logit", data, "x * d").fit(), build("logit", data, "x * flag").fit()

    assert_allclose(fit.get_margeff(dummy=True).margeff[["d[T.1]", "x"]], as_factor.get_margeff().margeff[::-1])
    assert_allclose(fit.margins("d").summary_frame(), as_factor.margins("flag").summary_frame())


def test_means_are_those_of_each_group(data):
    fit = build("logit", data, "x * z + g").fit()
    means = data.groupby("flag")[["x", "z"]].mean()

    assert_delta_method(fit.margins("g", at="mean", over="flag"), lambda p: [p(means.assign(g=g)) for g in "abc"])


def test_the_interaction_effect_of_ai_and_norton(data):
    fit = build("logit", data, "x + flag * I(k > 2)").fit()
    twice = fit.margins(["flag", "I(k > 2)"]).pairwise(across="flag").pairwise()

    def brute_force(predict):
        (a, b), (c, d) = [[predict(data.assign(flag=f, k=k)).mean() for k in (1, 3)] for f in (False, True)]
        return (d - c) - (b - a)

    assert_delta_method(twice, brute_force)
    assert_delta_method(fit.get_margeff(variables="flag", at={"k": [1, 3]}).pairwise(), brute_force)


def test_pairs_are_later_less_earlier_within_each_variable(data):
    fit = build("poisson", data, RHS).fit()
    effects = fit.get_margeff(variables=["x", "z"], over="g")
    pairs = effects.pairwise()

    assert list(pairs.margeff.index) == [(name, pair) for name in "xz" for pair in ("b - a", "c - a", "c - b")]
    assert_allclose(pairs.margeff["z", "c - b"], effects.margeff["z", "c"] - effects.margeff["z", "b"])
    assert_allclose(fit.margins("g").pairwise().summary_frame()[:2], fit.get_margeff(variables="g").summary_frame())


@pytest.mark.parametrize("name", ["ordered", "multinomial"])
def test_each_outcome_has_its_rows_in_one_covariance(data, name):
    fit = build(name, data, RHS).fit()
    effects, last = fit.get_margeff(variables="x", over="flag"), fit.predict().columns[-1]

    assert effects.margeff.index.names == ["outcome", "variable", "flag"]
    assert_delta_method(effects, lambda predict: pd.DataFrame(slope(predict, data, "x")).groupby(data.flag).mean().T)
    assert_allclose(
        effects.pairwise().margeff[last], fit.get_margeff(variables="x", over="flag", outcome=last).pairwise().margeff
    )


def test_adjusted_pvalues_and_intervals(data):
    margins = build("logit", data).fit().margins("g")
    plain, bonferroni = margins.pairwise().summary_frame(0.05 / 3), margins.pairwise("bonferroni").summary_frame()

    assert_allclose(bonferroni["pvalue"], np.minimum(3 * plain["pvalue"], 1))
    assert_allclose(bonferroni[["lower", "upper"]], plain[["lower", "upper"]])
    assert_allclose(margins.pairwise("BH").pvalues, stats.false_discovery_control(plain["pvalue"]))
    assert "holm" in str(margins.pairwise("holm"))


@pytest.mark.parametrize("name", ["logit", "glm_gamma"])
def test_hypotheses_about_margins(data, name):
    margins = build(name, data).fit().margins("g")
    pairs = margins.pairwise()
    gaps, covariance = pairs.margeff[:2], pairs.cov_params().iloc[:2, :2]

    for hypothesis in ("b3 - b1 = 0", "g=c - g=a", [-1, 0, 1]):
        test = margins.t_test(hypothesis)
        assert_allclose([test.effect[0], test.sd[0], test.pvalue], pairs.summary_frame().iloc[1, [0, 1, 3]])
    joint = margins.wald_test("b1 = b2 = b3")
    assert_allclose(joint.statistic * (2 if name == "glm_gamma" else 1), gaps @ np.linalg.solve(covariance, gaps))


def test_a_limit_moves_with_the_columns_that_it_reads(data):
    data["hours"] = data.hours.clip(0, data.z / 2 + data.flag)
    fit = build("tobit", data, "x + z + flag", left=0, right="z / 2 + flag").fit()
    capped = build("tobit", data.assign(cap=data.z / 2 + data.flag), "x", left=0, right="cap").fit()

    def brute_force(predict):
        change = predict(data.assign(flag=True)) - predict(data.assign(flag=False))
        return [slope(predict, data, "z").mean(), change.mean()]

    assert_delta_method(fit.get_margeff(variables=["z", "flag"]), brute_force)
    assert_delta_method(capped.margins(at={"cap": [1, 2]}), lambda p: [p(data.assign(cap=c)).mean() for c in (1, 2)])
    assert_allclose(capped.margins(at={"cap": 1}).margeff, capped.margins(right=1).margeff)


@pytest.mark.parametrize(
    ("term", "derivative", "sign"),
    [
        ("log1p(v)", lambda v: 1 / (1 + v), 1),
        ("log(v + 0.001)", lambda v: 1 / (0.001 + v), 1),
        ("np.arcsinh(v)", lambda v: 1 / np.hypot(1, v), np.resize([1, -1], 300)),
        ("log1p(-v)", lambda v: -1 / (1 - v), -1),
        ("sqrt(v + 1)", lambda v: 0.5 / np.sqrt(1 + v), 1),
    ],
)
def test_a_term_that_bends_far_below_the_variables_range(data, term, derivative, sign):
    data["v"] = np.where(data.k == 1, 0, np.exp(12 + data.x)) * sign
    fit = build("poisson", data, term).fit()
    slopes = fit.params.iloc[1] * derivative(data.v)

    assert_allclose(fit.get_margeff().margeff, (fit.fittedvalues * slopes).mean(), rtol=1e-5)
    assert_allclose(fit.get_margeff(method="eyex").margeff, (data.v * slopes).mean(), rtol=1e-5)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_date_moves_in_days(data, zone):
    data["days"] = 18_000 + 100 * data.k + data.firm
    data["when"] = pd.to_datetime(data.days, unit="D", utc=True).dt.tz_convert(zone)
    dated, numeric = (build("logit", data, f"x + ns({name}, 3)").fit() for name in ("when", "days"))

    for at in ("overall", "mean"):
        assert_allclose(dated.get_margeff(at).summary_frame(), numeric.get_margeff(at).summary_frame(), rtol=1e-5)
    assert_allclose(
        dated.margins(at={"when": data.when[:2]}).margeff, numeric.margins(at={"days": data.days[:2]}).margeff
    )


def test_a_row_that_needs_no_value_has_no_slope(data):
    fit = build("normal", data.assign(u=data.z.where(data.flag)), "x + ifelse(flag, u, 0)").fit()

    assert_allclose(fit.get_margeff(variables="u").margeff, fit.params.iloc[2] * data.flag.mean())


def test_labels_that_only_an_expression_reads_can_be_set(data):
    margins = build("logit", data, "x + relevel(g, 'b')").fit().margins("g")

    assert_allclose(margins.summary_frame(), build("logit", data, "x + g").fit().margins("g").summary_frame())


def test_groups_keep_their_order_and_leave_out_missing_labels(data):
    data["size"] = pd.Categorical.from_codes(data.k - 2, ["small", "medium", "large"])
    fit = build("logit", data).fit()
    margins = fit.margins(over="size")

    assert list(margins.margeff.index) == ["small", "medium", "large"]
    assert_allclose(margins.margeff, fit.fittedvalues.groupby(data["size"], observed=True).mean())
    assert f"missing value of over=: {(data.k == 1).sum()}." in str(margins)
    assert_allclose(fit.margins(over=pd.cut(data.k, [1, 2, 3, 4])).margeff, margins.margeff)
    assert fit.margins("g", over="g").margeff.index.names == ["g", "g (observed)"]


def test_margins_at_a_limit_and_in_an_empty_cell(data):
    with pytest.warns(glmle.SeparationWarning):
        separated = build("logit", data.assign(binary=data.binary * (data.g != "c")), "x + g").fit()
    rest = build("logit", data[data.g != "c"], "x + g").fit()
    empty = build("poisson", data[(data.g != "a") | data.flag], "x + g * flag").fit().margins(["g", "flag"])

    assert_allclose(separated.margins("g").summary_frame().loc["c", ["estimate", "se"]], [0, np.nan])
    assert_allclose(separated.margins(over="g").summary_frame()[:2], rest.margins(over="g").summary_frame())
    assert list(empty.margeff.index[empty.margeff.isna()]) == [("a", False)]
    assert np.isfinite(empty.t_test("b4 = b3").pvalue)


def test_intervals_of_predictions_stay_in_range(data):
    frame = build("logit", data).fit().margins(at={"x": [-9, 9]}).summary_frame()
    restricted = build("weibull", data).fit().margins(which="rmst", at={"x": 9, "time": [1, 2]})

    assert (frame["estimate"] < 1.96 * frame["se"]).any() and (frame["lower"] > 0).all() and (frame["upper"] < 1).all()
    assert (restricted.conf_int()[1] < [1, 2]).all() and (
        restricted.margeff + 1.96 * restricted.margeff_se > [1, 2]
    ).all()


def test_margins_are_the_same_on_dask_and_after_saving():
    data = make_data(600).sort_values("k")
    fit = build("tobit", data, RHS, scale="~ z").fit()
    others = [
        build("tobit", dd.from_pandas(data, 4, sort=False), RHS, scale="~ z").fit(),
        pickle.loads(pickle.dumps(fit)),
    ]

    for other, over in zip(others, ("k", "flag")):
        for ask in (lambda f, **o: f.margins("g", **o), lambda f, **o: f.get_margeff(method="eyex", **o)):
            ours, theirs = (ask(each, at={"z": [1, 2]}, over=over).summary_frame() for each in (other, fit))
            pd.testing.assert_frame_equal(ours, theirs, rtol=1e-6)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.margins("x"), "x has too many values"),
        (lambda fit: fit.margins("gg"), "no variable 'gg'. Did you mean 'g'"),
        (lambda fit: fit.margins(at={"hours": 1}), "no variable 'hours'"),
        (lambda fit: fit.margins(at={"g": ["a", "q"]}), "'q'. gives g a level that the model does not know"),
        (lambda fit: fit.margins(at={"x": [1, None]}), "none missing"),
        (lambda fit: fit.margins(at={"x": range(400), "z": range(400)}), "over 100,000 combinations"),
        (lambda fit: fit.margins(over="nothing"), "no column 'nothing'"),
        (lambda fit: fit.margins().pairwise(), "0 pairs"),
        (lambda fit: fit.margins("g").pairwise("tukey"), "not one of bonferroni"),
        (lambda fit: fit.get_margeff(method="eyex", which="latent"), "some are negative"),
        (lambda fit: fit.get_margeff("prob"), "Write which='prob'"),
    ],
)
def test_what_cannot_be_answered_is_named(data, ask, message):
    with pytest.raises(glmle.DataError, match=message):
        ask(build("tobit", data).fit())


@pytest.mark.parametrize("at", [{"g": "z"}, {"k": [0, 7]}])
def test_an_unknown_level_is_blamed_on_at(at):
    data = {"y": np.arange(12) % 5, "g": list("ab") * 6, "k": np.arange(12) % 3}
    fit = glmle.Poisson.from_formula("y ~ g + C(k)", data).fit()

    with pytest.raises(glmle.DataError, match=r"^at=\{.*\} gives .* Its levels are ('a', 'b'|0, 1, 2)\.$"):
        fit.margins(at=at)
