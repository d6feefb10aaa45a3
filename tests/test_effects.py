"""Predictions and marginal effects, against brute force on `model.predict`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from catalogue import MODELS, build, make_data
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.tools.numdiff import approx_fprime

import glmle


def brute_force(fit, data, weights=None, **options):
    """The effects of x, g and flag, with their errors."""

    def effects(params):
        def mean(**changes):
            return np.average(fit.model.predict(params, data.assign(**changes), **options), weights=weights)

        slope = (mean(x=data.x + 1e-4) - mean(x=data.x - 1e-4)) / 2e-4
        return np.array([slope, mean(g="b") - mean(g="a"), mean(flag=True) - mean(flag=False)])

    gradient = approx_fprime(fit.params.to_numpy(), effects, 1e-4, centered=True)
    return effects(fit.params), np.sqrt(np.diag(gradient @ fit.cov_params().to_numpy() @ gradient.T))


def assert_effects(effects, expected):
    names = ["x", "g[T.b]", "flag[T.True]"]
    assert_allclose([effects.margeff[names], effects.margeff_se[names]], expected, rtol=2e-5)


@pytest.mark.parametrize("name", MODELS)
def test_effects_go_through_every_term(data, name):
    fit = build(name, data, "x * g + I(x ** 2) + flag + I(flag * z) + offset(0.1 * x)", freq_weights="f").fit()

    level = {"outcome": fit.predict().columns[1]} if fit.predict().ndim == 2 else {}

    assert_effects(fit.get_margeff(**level), brute_force(fit, data, data.f, **level))


@pytest.mark.parametrize("size", [300, 40_000])
@pytest.mark.parametrize("rhs", ["x + g + flag", "cr(x, df=3, constraints='center') + g * flag"])
def test_effects_over_blocks_and_splines(size, rhs):
    data = make_data(size)
    fit = build("logit", data, rhs).fit()

    assert_effects(fit.get_margeff(), brute_force(fit, data))


@pytest.mark.parametrize("options", [{"which": "prob"}, {"which": "conditional"}, {"which": "quantile", "p": 0.2}])
def test_effects_on_other_quantities_include_the_scale(data, options):
    fit = build("tobit", data, "x + g + flag", scale="~ x + g").fit()

    assert_effects(fit.get_margeff(**options), brute_force(fit, data, **options))


@pytest.mark.parametrize("name", ["logit", "tobit", "weibull", "glm_gaussian"])
def test_effects_of_many_levels_on_many_rows(name):
    data = make_data(30_000)
    data["g"] = np.array(list("abcdefghij"))[data.firm % 10]
    fit = build(name, data, "x + g + flag", freq_weights="f").fit()

    assert_effects(fit.get_margeff(), brute_force(fit, data.astype({"g": "category"}), data.f))


def test_effects_at_stated_values_and_at_the_means(data):
    fit = build("probit", data, "x * z + I(x ** 2) + g + flag").fit()
    linear, theirs = build("probit", data, "x + z + g").fit(), smf.probit("binary ~ x + z + g", data).fit(disp=0)
    numeric = build("probit", data, "x + I(x ** 2)").fit()

    assert_effects(fit.get_margeff(at={"x": 1.0, "z": 2}), brute_force(fit, data.assign(x=1.0, z=2)))
    assert_allclose(
        linear.get_margeff(at="mean").margeff_se[["x", "z"]], theirs.get_margeff(at="mean").margeff_se[2:], rtol=1e-6
    )
    assert_allclose(numeric.get_margeff(at="mean").margeff, numeric.get_margeff(at={"x": data.x.mean()}).margeff)


def test_the_slope_of_a_b_spline_stays_inside_its_knots(data):
    spline, cubic = build("logit", data, "bs(x, df=3)").fit(), build("logit", data, "x + I(x ** 2) + I(x ** 3)").fit()

    assert_allclose(spline.get_margeff().summary_frame(), cubic.get_margeff().summary_frame(), rtol=1e-5, atol=1e-12)


def test_effects_are_named_by_variable(data):
    fit = build("logit", data, "log(z) + C(k, Treatment(3)) + I(x > 0)").fit()

    assert list(fit.get_margeff().margeff.index) == [
        "z",
        *(f"C(k, Treatment(3))[T.{k}]" for k in (1, 2, 4)),
        "I(x > 0)[T.True]",
    ]
    with pytest.raises(glmle.DataError, match="depends on other rows"):
        build("logit", data, "x.shift(1)").fit().get_margeff()


@pytest.mark.parametrize(
    "dist", ["normal", "logistic", "t", "gumbel_min", "lognormal", "loglogistic", "weibull", "exponential", "gamma"]
)
@pytest.mark.parametrize(
    "which", ["latent", "recorded", "conditional", "prob", "median", "quantile", "cdf", "survival", "hazard"]
)
def test_every_prediction_has_its_delta_method_error(data, dist, which):
    fit = glmle.Censored.from_formula("positive ~ x + g", data, dist=dist, left=0.2, right=2).fit()
    options = {"quantile": {"p": 0.3}}.get(which, {"time": "z / 3"} if which in ("cdf", "survival", "hazard") else {})
    frame = fit.get_prediction(data.head(4), which, **options).summary_frame()
    gradient = approx_fprime(
        fit.params.to_numpy(), lambda b: fit.model.predict(b, data.head(4), which, **options), centered=True
    )

    assert_allclose(frame["se"], np.sqrt(np.diag(gradient @ fit.cov_params().to_numpy() @ gradient.T)), rtol=1e-5)
    assert ((frame.ci_lower < frame.predicted) & (frame.predicted < frame.ci_upper)).all()


@pytest.mark.parametrize("term", ["np.where(k > 1, 1, 0)", "I(1 * (k > 1))", "np.sign(k - 1)", "(k > 1).astype(int)"])
def test_a_step_is_a_variable_of_its_own(data, term):
    term = term if term[0] != "(" else f"I({term})"
    effects, column = (
        build("logit", data, f"{term} + k").fit(),
        build("logit", data.assign(d=1 * (data.k > 1)), "d + k").fit(),
    )

    assert_allclose(effects.get_margeff().margeff, column.get_margeff().margeff)


@pytest.mark.parametrize("term", ["sqrt(k - 1)", "I(k * (k > 2))"])
def test_a_jump_or_an_infinite_slope_is_refused_but_a_hinge_is_not(data, term):
    hinge = build("normal", data, "np.maximum(x, 0)").fit()

    assert_allclose(hinge.get_margeff().margeff["x"], hinge.params.iloc[1] * (data.x > 0).mean())
    with pytest.raises(glmle.DataError, match="k, so it has no slope"):
        build("logit", data, term).fit().get_margeff()


def test_an_effect_that_needs_an_empty_cell_is_undetermined(data):
    effects = build("poisson", data[~((data.g == "a") & ~data.flag)], "x + g * flag").fit().get_margeff()

    assert list(effects.margeff.dropna().index) == list(effects.margeff_se.dropna().index) == ["x"]
    assert_allclose(
        build("poisson", data.assign(u=2 * data.x), "x + u").fit().get_margeff().margeff,
        [build("poisson", data, "x").fit().get_margeff().margeff["x"], np.nan],
    )


@pytest.mark.parametrize(
    "term", ["x.rank()", "stats.zscore(x)", "g.astype('category').cat.codes", "x.groupby(g).transform('mean')"]
)
def test_a_term_that_depends_on_other_rows_cannot_predict_new_ones(data, term):
    fit = glmle.Logit.from_formula(f"binary ~ {term}", data, eval_env={"stats": stats}).fit()

    assert_allclose(fit.predict(data), fit.fittedvalues)
    with pytest.raises(glmle.DataError, match="depends on other rows"):
        fit.predict(data.head(2))


def test_a_given_offset_replaces_the_models_own(data):
    in_formula, exposed = (
        build("poisson", data, "x + offset(log(w))").fit(),
        build("poisson", data, "x", exposure="w").fit(),
    )

    assert_allclose(in_formula.predict(data[["x"]], offset=0), exposed.predict(exposure=1))
    assert_allclose(in_formula.predict(offset=np.log(data.w)), exposed.fittedvalues)
    with pytest.raises(glmle.DataError, match="Pass exposure="):
        exposed.predict(data, offset=0)


def test_one_row_and_many_times_give_a_curve(data):
    fit = build("weibull", data).fit()

    assert fit.predict(data.head(1), "survival", time=[1, 2])[2] == fit.predict(data.head(1), "survival", time=2)[0]


def test_new_rows_are_checked(data):
    fit = build("poisson", data, offset=data.o.to_numpy()).fit()

    with pytest.raises(glmle.DataError, match="pass offset="):
        fit.predict(data)
    with pytest.raises(glmle.DataError, match="g has a level that the model does not know, 'q', in row 0"):
        fit.predict({"x": 0, "z": 1, "g": "q"}, offset=0)
    with pytest.raises(glmle.DataError, match="no column 'z'"):
        fit.predict(data[["x", "g"]], offset=0)
    with pytest.raises(glmle.DataError, match="needs the censoring limits"):
        build("weibull", data).fit().predict(which="recorded")
    assert len(fit.predict(data.head(0), offset=0)) == 0
    assert fit.predict(data.head(2).assign(x=np.nan), offset=0).isna().all()
    pd.testing.assert_series_equal(fit.predict(data, offset="o"), fit.fittedvalues)


def test_a_factor_made_from_a_variable_is_taken_at_that_variables_mean(data):
    fit = build("probit", data, "x + I(x > 0)").fit()

    at_mean, stated = fit.get_margeff(at="mean"), fit.get_margeff(at={"x": data.x.mean()})

    assert_allclose(at_mean.margeff["x"], stated.margeff["x"])
