"""Shortcuts only choose a start, limits hold in every row, and the highest maximum is the one reported."""

import pickle

import numpy as np
import pandas as pd
import pytest
from absorbed_panels import make_panel
from catalogue import assert_same_fit, build
from hardening.generate import generate
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import glmle

CUTOFF = stats.chi2.ppf(0.95, 1)


def at_limit(model):
    with pytest.warns(glmle.SeparationWarning):
        return model.fit()


@pytest.mark.parametrize("seed", range(8))
def test_a_limit_of_many_small_groups_is_each_groups_own(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.integers(18, 70, 120), "g": rng.integers(0, 20, 120)})
    data["y"] = 1 * (rng.random(120) < special.expit((data.x - 55) / 15))
    fit = at_limit(glmle.Logit.from_formula("y ~ x * C(g)", data))
    certain = fit.fittedvalues.isin([0, 1]) & np.isinf(fit.predict(which="linear"))

    assert (fit.fittedvalues == data.y)[certain].all()
    # The score equations of a logit, within each group.
    for column in (1, data.x):
        assert_allclose((column * (data.y - fit.fittedvalues)).groupby(data.g).sum(), 0, atol=1e-6)


@pytest.mark.parametrize("row, size", [(37, 1e7), (41_234, 1e11)])
def test_errors_come_from_all_the_rows(row, size):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(80_000, 3)), columns=["a", "b", "y"])
    data.loc[row, ["a", "b"]] = size
    # The same model, with the outlier in one column only.
    plain = glmle.GLM.from_formula("y ~ I(a - b) + b", data).fit()

    assert_allclose(glmle.GLM.from_formula("y ~ a + b", data).fit().bse["a"], plain.bse["I(a - b)"], rtol=1e-6)


def test_errors_survive_one_row_that_holds_nearly_all_the_information(data):
    heavy = data.assign(w=np.where(data.index == 0, 1e13, 1.0))
    fit = glmle.GLM.from_formula("count ~ x + z", heavy, family="poisson", weights="w").fit()
    moved = glmle.GLM.from_formula(
        "count ~ x + z", heavy.assign(x=data.x - data.x[0], z=data.z - data.z[0]), family="poisson", weights="w"
    ).fit()

    assert_allclose(fit.bse[1:], moved.bse[1:], rtol=1e-6)


@pytest.mark.parametrize("name", ["logit", "poisson", "weibull", "ordered", "multinomial"])
@pytest.mark.parametrize("level", [-300.0, 40.0])
def test_a_hopeless_start_is_followed_by_a_safer_one(data, name, level):
    model = build(name, data)

    assert_same_fit(model.fit(np.full(model.nparams, level)), model.fit(), rtol=1e-7)


def test_a_censored_group_with_its_own_scale_goes_to_its_limit(data):
    data.loc[data.g == "c", ["x", "hours"]] = -9.0, 0.0
    fit = at_limit(build("tobit", data, "x", scale="~ g"))
    rest = build("tobit", data[data.g != "c"], "x", scale="~ g").fit()

    assert fit.infinite == ["log_scale:g[T.c]"] and fit.nobs_certain == (data.g == "c").sum()
    assert_allclose([fit.params[:-1], fit.bse[:-1]], [rest.params, rest.bse], rtol=1e-7)
    assert_allclose(fit.predict({"x": [-9, 9], "g": "c"}), [0, rest.params["Intercept"] + 9 * rest.params["x"]])


def test_the_search_passes_a_maximum_that_outliers_make_and_says_so():
    rng = np.random.default_rng(3)
    x = rng.normal(size=80)
    y = 1 + 2 * x + 0.4 * rng.normal(size=80)
    x[:2], y[:2] = 25, 0
    fit = glmle.Censored.from_formula("y ~ x", {"x": x, "y": y}, dist="t").fit()

    assert abs(fit.params["x"] - 2) < 0.2
    assert "local maxima" in str(fit.summary()) and "local maxima" in str(pickle.loads(pickle.dumps(fit)).summary())
    assert_same_fit(fit.model.fit(method="bfgs"), fit, rtol=1e-4)


def test_a_curved_gaussian_link_does_not_stop_beside_a_pole():
    rng = np.random.default_rng(5)
    x = rng.uniform(0, 5, 150)
    y = 1 / (0.2 + 0.3 * x) + 0.5 * rng.normal(size=150)
    at_truth = ((y - 1 / (0.2 + 0.3 * x)) ** 2).sum()

    assert glmle.GLM.from_formula("y ~ x", {"x": x, "y": y}, link="inverse").fit().deviance <= at_truth


@pytest.mark.parametrize("slopes", ["x + z", "x + g"])
def test_the_search_finds_the_maximum_that_fits_an_inverse_gaussians_smallest_responses(slopes):
    options = {"data": make_panel(0), "family": "inverse_gaussian", "link": "log"}
    fit = glmle.GLM.from_formula(f"positive ~ C(year) + {slopes}", **options).fit()

    # Absorbed effects have a search of their own.
    assert fit.deviance < glmle.GLM.from_formula(f"positive ~ {slopes} | year", **options).fit().deviance + 1e-6


@pytest.mark.parametrize("seed, zero, side", [(5, "~ z + x", -1), (8, "~ z", 1), (9, "~ z + x", -1)])
def test_a_step_in_the_chance_of_a_structural_zero_is_a_limit_like_any_other(seed, zero, side):
    rng, size = np.random.default_rng(seed), [60, 150, 300][seed % 3]
    data = pd.DataFrame({"x": rng.normal(size=size), "z": rng.normal(size=size), "k": rng.integers(8, size=size)})
    data["y"] = rng.poisson(np.exp(0.7 + 0.4 * data.x)) * (rng.random(size) > 0.05)
    heights = side * data["x" if seed == 5 else "z"]
    is_beyond = heights > heights[data.y > 0].max()
    fit = at_limit(glmle.ZeroInflated.from_formula("y ~ x", data, zero=zero))
    rest = glmle.Poisson.from_formula("y ~ x", data[~is_beyond]).fit()

    assert fit.llf == pytest.approx(rest.llf, rel=1e-10) and "local maxima" in str(fit.summary())
    assert_allclose([fit.params[:2], fit.bse[:2]], [rest.params, rest.bse], rtol=1e-6)
    assert (fit.predict(which="structural") == is_beyond).all()


def test_an_outlier_whose_curvature_underflows_is_no_separation():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = np.digitize(x + rng.logistic(size=200), [-1, 1])
    x[0], y[0] = 1e12, 0
    fit, counts = glmle.Ordered.from_formula("y ~ x", {"x": x, "y": y}, link="cloglog").fit(), np.bincount(y[1:])

    # The outlier forbids a positive slope, and the slightest negative one makes it certain.
    assert -1e-11 < fit.params["x"] < 0 and fit.llf == pytest.approx(counts @ np.log(counts / 199), abs=1e-8)


@pytest.mark.parametrize("cls, response", [(glmle.Logit, "y"), (glmle.Probit, "y"), (glmle.MNLogit, "y + 0 * y")])
def test_a_certain_prediction_has_the_likelihood_ratio_interval(cls, response):
    data = {"g": list("aaaaabbbb"), "y": [0, 0, 0, 0, 0, 0, 1, 1, 1]}
    fit = at_limit(cls.from_formula(f"I({response}) ~ g", data))
    frame = fit.get_prediction({"g": ["a"]}, **({"outcome": 1} if cls is glmle.MNLogit else {})).summary_frame()

    # Five failures have the likelihood (1 - p)**5.
    assert_allclose(frame.iloc[0], [0, np.nan, 0, 1 - np.exp(-CUTOFF / 10)], rtol=1e-5)


def test_a_rate_of_zero_has_its_interval_unless_the_likelihood_is_in_doubt():
    data = {"g": list("aaabbb"), "y": [0, 0, 0, 2, 0, 5], "t": [1, 2, 4, 1, 1, 1]}
    fit, new = at_limit(glmle.Poisson.from_formula("y ~ g", data, exposure="t")), {"g": "a", "t": [1, 10]}

    assert_allclose(fit.get_prediction(new).conf_int(), np.outer([1, 10], [0, CUTOFF / 14]), rtol=1e-5)
    assert np.isnan(fit.get_robustcov_results("HC0").get_prediction(new).conf_int()).all()


@pytest.mark.parametrize("name", ["Intercept", "x", "w"])
def test_a_profile_spans_the_magnitudes_that_an_uncentred_scale_allows(name):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=600), "w": rng.normal(size=600), "year": rng.integers(1990, 2011, 600)})
    data["y"] = 0.3 + data.x + 0.05 * data.w + np.exp(0.02 * (data.year - 2000)) * rng.normal(size=600) > 0
    fit = glmle.Probit.from_formula("y ~ x + w", data, scale="~ year").fit()
    design = data[["x", "w"]].assign(Intercept=1.0)
    held, others, years = design[name].to_numpy(), design.drop(columns=name).to_numpy(), data.year.to_numpy() - 2000

    def height(end):
        def depth(free):
            # In the year 2000 the held coefficient has the size exp(free[0]), which fixes the slope of the log scale.
            index = np.sign(end) * np.exp(free[0]) * held + others @ free[1:]
            scale = np.exp((np.log(abs(end)) - free[0]) / 2000 * years)
            return -stats.norm.logcdf(np.where(data.y, 1, -1) * index / scale).sum()

        return -optimize.minimize(depth, [-1.0, 0, 0]).fun

    ends = fit.conf_int(method="profile", params=[name]).iloc[0]

    assert ends.iloc[0] < fit.params[name] < ends.iloc[1]
    assert [2 * (fit.llf - height(end)) for end in ends] == pytest.approx([CUTOFF] * 2, abs=1e-4)


def test_a_test_says_when_one_of_its_models_is_below_a_ridge():
    kind, formula, data = generate(np.random.default_rng(11072))
    fit = kind.cls.from_formula(formula, data, **kind.options).fit()

    assert "higher still" in str(fit.summary())
    with pytest.warns(UserWarning, match="in doubt"):
        fit.drop1()


def test_a_profile_does_not_end_where_its_ascent_slips_to_a_lower_maximum():
    x = stats.norm.ppf(np.arange(1, 31)[:, None] ** 2 * np.sqrt([2, 3, 5, 7, 11, 13, 17, 19]) % 1)
    y, design = 1 * (x[:, :3].sum(axis=1) > 0), np.c_[np.ones(30), x]
    fit = glmle.Logit(y, design).fit(penalty="firth")
    end = fit.conf_int(params=[7])[0, 0]

    def depth(params):
        eta = design @ params
        information = design.T * (special.expit(eta) * special.expit(-eta)) @ design
        return -(y @ eta - np.logaddexp(0, eta).sum() + np.linalg.slogdet(information)[1] / 2)

    starts = (np.delete(fit.params, 7) * steepness for steepness in (1, 2, 3))
    lowest = min(optimize.minimize(lambda rest: depth(np.insert(rest, 7, end)), start).fun for start in starts)

    assert 2 * (lowest - depth(fit.params)) == pytest.approx(CUTOFF, abs=1e-4)
