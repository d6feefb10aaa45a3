"""Generalised gamma and Gompertz models, through the public interface."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmle


def fit_to(data, dist, rhs="x + g", **options):
    return glmle.Censored.from_formula(f"time ~ {rhs}", data, dist=dist, event="died", **options).fit()


def log_gamma_sample(q, n, seed):
    return np.exp(0.5 * np.log(np.random.default_rng(seed).gamma(q**-2, q**2, n)) / q)


@pytest.mark.parametrize(
    ("inner", "outer", "df"),
    [
        ("weibull", "gengamma", 1),
        ("lognormal", "gengamma", 1),
        ("gamma", "gengamma", 1),
        ("exponential", "gengamma", 2),
        ("exponential", "gompertz", 1),
    ],
)
def test_special_cases_have_a_likelihood_ratio_test(data, inner, outer, df):
    small, large = fit_to(data, inner), fit_to(data, outer)

    assert glmle.lr_test(small, large)["pvalue"] == pytest.approx(stats.chi2.sf(2 * (large.llf - small.llf), df))


@pytest.mark.parametrize(
    ("inner", "outer"),
    [
        ({"dist": "loglogistic"}, {"dist": "gengamma"}),
        ({"dist": "weibull"}, {"dist": "gompertz", "rhs": "x + g + z"}),
        # A gamma's shape moves q as well as the scale.
        ({"dist": "gamma", "shape": "~ z"}, {"dist": "gengamma", "scale": "~ z"}),
        # The offset lengthens times in one, and raises the hazard in the other.
        ({"dist": "exponential", "offset": "o"}, {"dist": "gompertz", "offset": "o"}),
    ],
)
def test_other_pairs_are_not_nested(data, inner, outer):
    with pytest.raises(glmle.DataError, match="not nested"):
        glmle.lr_test(fit_to(data, **inner), fit_to(data, **outer))


def test_special_cases_may_have_covariates_on_the_spread_and_offsets(data):
    gamma, general = fit_to(data, "gamma", shape="~ flag"), fit_to(data, "gengamma", scale="~ flag", q="~ flag")
    exponential, gompertz = fit_to(data, "exponential", offset="o"), fit_to(data, "gompertz", offset=-data.o)

    assert glmle.lr_test(gamma, general)["df"] == 2
    assert glmle.lr_test(exponential, gompertz)["df"] == 1


@pytest.mark.parametrize(
    ("dist", "options", "kind", "which", "setting"),
    [
        ("gengamma", {}, "time ratio", "median", {}),
        ("gengamma", {"q": "~ flag"}, "time ratio", "quantile", {"p": 0.2}),
        ("gompertz", {}, "hazard ratio", "hazard", {"time": 2.0}),
        ("gompertz", {"shape": "~ flag"}, "hazard ratio", "hazard", {"time": 2.0}),
    ],
)
def test_ratios_are_of_the_kind_that_they_name(data, dist, options, kind, which, setting):
    fit = fit_to(data, dist, **options)
    before, after = fit.predict({"x": [1, 2], "g": ["a", "a"], "flag": [True, True]}, which=which, **setting)

    assert fit.ratios().columns.name == kind
    assert list(fit.ratios().index) == ["Intercept", "g[T.b]", "g[T.c]", "x"]
    assert fit.ratios().loc["x", "estimate"] == pytest.approx(after / before)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_gompertz_fit_does_not_depend_on_the_unit_of_time(data, unit):
    plain, scaled = fit_to(data, "gompertz"), fit_to(data.assign(time=data.time * unit), "gompertz")

    assert scaled.iterations == plain.iterations
    assert_allclose(scaled.params[1:] * [1, 1, 1, unit], plain.params[1:], rtol=1e-9)
    assert_allclose(scaled.bse * [1, 1, 1, 1, unit], plain.bse, rtol=1e-8)
    for which in ("mean", "median"):
        assert_allclose(scaled.get_margeff(which=which).margeff_se / unit, plain.get_margeff(which=which).margeff_se)


def test_equal_times_leave_a_gompertz_likelihood_unbounded():
    with pytest.raises(glmle.NoEstimateError, match="unbounded"):
        glmle.Censored(np.full(6, 2.5), dist="gompertz").fit()


def test_a_positive_gompertz_shape_has_a_mean_however_high_the_rate(data):
    fit = fit_to(data, "gompertz")

    predicted = fit.get_prediction({"x": [-20, -2000], "g": ["a", "a"]}).summary_frame()["predicted"]

    assert_allclose(predicted, [np.exp(20 * fit.params["x"] - fit.params["Intercept"]), 0], rtol=1e-6)


def test_gompertz_residuals_are_positive_for_long_lives(data):
    fit = fit_to(data, "gompertz")
    died = data.died.to_numpy()

    assert (np.sign(fit.resid_deviance[died]) == np.sign(fit.resid_response[died])).all()
    assert (fit.resid_deviance[~died] > 0).all()


def test_a_cured_share_is_estimated():
    rng = np.random.default_rng(0)
    left = 1 - 0.8 * rng.exponential(size=4000)
    time = np.where(left > 0, -np.log(np.abs(left)) / 0.8, np.inf)

    fit = glmle.Censored(np.minimum(time, 4), dist="gompertz", event=time < 4).fit()

    cured = fit.get_prediction(which="survival", time=np.inf).summary_frame().iloc[0]
    assert cured["ci_lower"] < np.exp(-1 / 0.8) < cured["ci_upper"] < cured["ci_lower"] + 0.04
    with pytest.raises(glmle.DataError, match="no mean.*rmst"):
        fit.predict()


def test_a_sample_with_symmetric_logarithms_has_the_lognormal_fit():
    y = np.exp(stats.norm.ppf(np.arange(0.5, 200) / 200))

    general, lognormal = (glmle.Censored(y, dist=dist).fit() for dist in ("gengamma", "lognormal"))

    assert_allclose(general.params, [*lognormal.params, 0], atol=1e-9)
    # Prentice's variance of q under the log-normal is 6 / n.
    assert general.bse[-1] == pytest.approx(np.sqrt(6 / 200), rel=0.1)
    assert glmle.Censored(y, dist="gengamma").fit(cov_type="expected").bse[-1] == pytest.approx(np.sqrt(6 / 200))


@pytest.mark.parametrize(("dist", "sign"), [("gengamma", 1), ("gompertz", -1)])
def test_a_level_with_no_events_lives_for_ever(data, dist, sign):
    with pytest.warns(glmle.SeparationWarning):
        fit = fit_to(data.assign(died=data.died & (data.g != "c")), dist)

    assert fit.params["g[T.c]"] == sign * np.inf
    assert_allclose(fit.params.drop("g[T.c]"), fit_to(data[data.g != "c"], dist).params, rtol=1e-7)
    assert fit.predict(pd.DataFrame({"x": [0], "g": ["c"]}), which="rmst", time=3).iloc[0] == 3


@pytest.mark.parametrize(("power", "side"), [(1, r"\+"), (-1, "-")])
def test_responses_that_end_at_a_threshold_send_q_to_infinity(power, side):
    y = (np.arange(0.5, 100) / 100) ** power

    with pytest.raises(glmle.NoEstimateError, match=f"q runs to {side}inf.*weibull"):
        glmle.Censored(y, dist="gengamma").fit()


def early_deaths(seed):
    """So few events show only the lower tail, which is the same power of time at every large q."""
    time = np.random.default_rng(seed).random(150)
    return glmle.Censored(np.minimum(time, 0.05), dist="gengamma", event=time < 0.05)


@pytest.mark.parametrize("seed", [4, 14])
def test_a_likelihood_that_is_level_in_q_has_no_estimate(seed):
    with pytest.raises(glmle.NoEstimateError, match="q runs to"):
        early_deaths(seed).fit()


def test_a_start_where_the_likelihood_is_level_still_finds_the_maximum():
    assert_allclose(early_deaths(21).fit([0.0, -1.4, 4.0]).params, early_deaths(21).fit().params, atol=1e-6)


def test_the_summary_says_when_an_infinite_q_is_more_likely_than_the_maximum():
    seen = set()
    for seed in range(12):
        y = log_gamma_sample(-1.2, 20, seed)
        try:
            fit = glmle.Censored(y, dist="gengamma").fit()
        except glmle.NoEstimateError:
            continue
        # In the limits, log y falls off exponentially from the least response, or from the greatest.
        gaps = np.log(y / y.min()), np.log(y.max() / y)
        limit = max(stats.expon.logpdf(gap, scale=gap.mean()).sum() for gap in gaps) - np.log(y).sum()
        if abs(limit - fit.llf) > 0.1:
            assert ("higher still" in " ".join(str(fit.summary()).split())) == (limit > fit.llf)
            seen.add(limit > fit.llf)

    assert seen == {True, False}
