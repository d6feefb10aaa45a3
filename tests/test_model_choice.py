"""update, add1 and step for every model, against fits stated afresh."""

import pickle

import dask.dataframe as dd
import numpy as np
import pytest
from catalogue import INSTRUMENTED, MODELS, assert_same_fit, build
from numpy.testing import assert_allclose

import glmle

WITH_AIC = [name for name in MODELS if name not in ("glm_quasipoisson", "glm_gamma")]


def cube(x):
    return x**3


@pytest.mark.parametrize("name", MODELS)
def test_update_keeps_the_options_and_the_covariance(data, name):
    options = {"freq_weights": data.f.to_numpy(), "sampling_weights": "w", "subset": "k > 1"}
    how = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}, "use_t": True}
    fit, fresh = (build(name, data, rhs, **options).fit(**how) for rhs in ("x + z + g", "x + z + cube(x)"))

    for each in (fit, pickle.loads(pickle.dumps(fit))):
        updated = each.update(". ~ . - g + cube(x)")
        assert_same_fit(updated, fresh, rtol=1e-6)
        assert_allclose(updated.pvalues, fresh.pvalues, rtol=1e-3)


@pytest.mark.parametrize("name", WITH_AIC)
def test_tables_have_the_aic_and_the_test_of_each_model(data, name):
    kept = {"instruments": "v + g"} if name in INSTRUMENTED else {}
    small, large = build(name, data, "x + z", **kept).fit(), build(name, data).fit()
    added, dropped = small.add1("~ . + g + x:g").loc["g"], large.drop1().loc["g"]

    assert_allclose([added.aic, dropped.aic], [large.aic, small.aic])
    assert_allclose([added.df, dropped.df], large.df_model - small.df_model)
    assert_allclose(added.pvalue, dropped.pvalue, rtol=1e-5)
    assert_allclose(large.drop1("rao").statistic["g"], glmle.lr_test(small, large, test="rao").statistic, rtol=1e-4)


@pytest.mark.parametrize("name", WITH_AIC)
def test_step_ends_where_no_single_change_helps(data, name):
    chosen = build(name, data, "o + k").fit().step("~ . + x + g")
    dropped = chosen.drop1()

    assert (dropped.aic[~dropped.index.str.contains(":|dose")] > chosen.aic).all() and "x" in dropped.index
    assert (chosen.add1("~ x + g + o + k + w").drop("w").aic > chosen.aic).all()


def test_update_changes_the_response_the_family_and_the_data(data):
    fit = glmle.GLM.from_formula("positive ~ scale(x)", data, weights="w").fit()

    assert_same_fit(
        fit.update("log(.) ~ ."), glmle.GLM.from_formula("log(positive) ~ scale(x)", data, weights="w").fit()
    )
    assert_same_fit(
        fit.update("count ~ .", data.head(99), family="poisson", weights=None),
        glmle.GLM.from_formula("count ~ scale(x)", data.head(99), family="poisson").fit(),
    )
    with pytest.raises(glmle.DataError, match="pass weights= for the new data"):
        fit.update(weights=data.w).update(data=data.head(99))


def test_update_keeps_surv_and_strata(data):
    fit, fresh = (
        glmle.Censored.from_formula(f"Surv(time, died) ~ {rhs} + strata(g)", data, dist="weibull").fit()
        for rhs in ("x", "x + z")
    )

    assert_same_fit(fit.update("~ . + z"), fresh)


def test_update_follows_the_formulas_cluster(data):
    fit = build("weibull", data, "x + cluster(firm)").fit()

    assert fit.update("~ . - cluster(firm)").cov_type == "observed"
    assert_same_fit(fit.update("~ . - cluster(firm) + cluster(k)"), build("weibull", data, "x + cluster(k)").fit())


@pytest.mark.parametrize("form", [lambda d: d, lambda d: dd.from_pandas(d, npartitions=2)])
def test_model_choice_keeps_to_the_same_rows(data, form):
    data["o"] = data.o.where(data.k > 1)
    fit, complete = build("logit", form(data), "x + o").fit(), build("logit", data.dropna(), "x").fit()

    assert_same_fit(fit.step(), complete)
    assert_same_fit(fit.update("~ . - o", same_rows=True), complete)
    everyone = fit.update("~ . - o")
    assert everyone.nobs == len(data)
    with pytest.warns(UserWarning, match=f"the {fit.nobs} of 300 observations"):
        assert_allclose(everyone.add1(["z", "o"]), complete.add1(["z", "o"]))
        assert_same_fit(everyone.step("~ . + o"), complete)


def test_step_first_drops_an_aliased_term_and_can_show_its_way(data, capsys):
    chosen = build("poisson", data, "x + I(2 * x)").fit().step(trace=True)

    assert chosen.model.formula == "count ~ x" and "- I(2 * x)" in capsys.readouterr().out


@pytest.mark.parametrize("test", ["chi2", "rao"])
def test_a_term_test_does_not_depend_on_the_coding(data, test):
    full, contrasts = (build("weibull", data, "x", scale=scale).fit() for scale in ("~ 0 + g + z", "~ g + z"))
    first, last = (
        build("poisson", data, f"0 + g + C(k, Treatment({level}))").fit().drop1(test).loc["g"] for level in (1, 4)
    )

    assert_allclose(full.drop1(test), contrasts.drop1(test), rtol=1e-5)
    assert_allclose(full.anova(test), contrasts.anova(test), rtol=1e-5)
    assert_allclose([first, last], [build("poisson", data, "g + C(k)").fit().drop1(test).loc["g"]] * 2, rtol=1e-5)


@pytest.mark.filterwarnings("ignore::glmle.SeparationWarning")
def test_a_score_test_at_a_limit_is_that_of_the_other_rows(data):
    data.loc[data.g == "c", "binary"] = 1
    whole, rest = (build("logit", rows, "g").fit().add1("x", "rao") for rows in (data, data[data.g != "c"]))

    assert_allclose(whole.statistic, rest.statistic)


def test_under_firth_both_models_take_the_larger_penalty(data):
    small, large = (build("logit", data, rhs).fit(penalty="firth") for rhs in ("x", "x + g"))

    assert_allclose(small.add1("g").statistic["g"], large.drop1().statistic["g"])
    assert_same_fit(small.update("~ . + g"), large)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda d: build("glm_quasipoisson", d).fit().step(), "needs an AIC"),
        (lambda d: build("logit", d).fit().add1("~ x"), "no term that the model lacks"),
        (lambda d: build("logit", d).fit().step({"lower": "~ w"}), "which the model lacks"),
        (lambda d: build("logit", d).fit().update("+ w"), "must be text such as"),
        (lambda d: glmle.Poisson(d["count"], np.ones(300)).fit().update(), "has no formula"),
    ],
)
def test_what_cannot_be_done_is_refused(data, call, message):
    with pytest.raises(glmle.DataError, match=message):
        call(data)


@pytest.mark.parametrize(
    ("model", "formula", "before", "after"),
    [
        (glmle.GLM, "time ~ x", {"family": "tweedie", "power": 1.5}, {"family": "quasipoisson"}),
        (glmle.GLM, "time ~ x", {"family": "negative_binomial", "theta": 2}, {"family": "tweedie", "power": 1.2}),
        (glmle.GLM, "flag ~ x", {"family": "binomial"}, {"family": "poisson"}),
        (glmle.Censored, "time ~ x", {"dist": "t", "df": 7}, {"dist": "logistic"}),
    ],
)
def test_update_lets_go_of_what_belonged_to_the_old_family(data, model, formula, before, after):
    fit = model.from_formula(formula, data, **before).fit()
    owner = next(iter(before))

    assert_same_fit(fit.update(**after), model.from_formula(formula, data, **after).fit())
    assert_same_fit(fit.update(**{owner: before[owner]}), fit)


@pytest.mark.parametrize(
    "cls, formula, option, old, change, new",
    [
        (glmle.Tobit, "hours ~ x", "scale", "~ x + offset(o)", "~ . + z", "~ x + z + offset(o)"),
        (glmle.Tobit, "hours ~ x", "scale", "~ . - real - binary - visits - seen", "~ . - o - v", "~ x + z"),
        (glmle.Probit, "binary ~ x", "scale", None, "~ . + z", "~ z"),
        (glmle.Hurdle, "visits ~ x", "positive", None, "~ . + z", "~ x + z"),
        (glmle.Heckman, "real ~ x", "select", "seen ~ x + v", "seen ~ . + o", "seen ~ x + v + o"),
        (glmle.BivariateProbit, "binary ~ x", "second", "seen ~ x + v", ". ~ . - x", "seen ~ v"),
    ],
)
def test_a_dot_in_an_updated_option_stands_for_that_equation(data, cls, formula, option, old, change, new):
    data = data[["x", "z", "o", "v", "real", "hours", "binary", "visits", "seen"]]
    fit, fresh = (cls.from_formula(formula, data, **{option: each}).fit() for each in (old, new))

    assert_same_fit(fit.update(**{option: change}), fresh)
