"""Predictions from the continuous laws, against SciPy's distributions and direct integration."""

from itertools import combinations

import numpy as np
import pytest
from scipy import integrate, stats

from glmle.distributions.continuous import LAWS, CensoredDistribution, make_law
from glmle.errors import DataError

INF = np.inf
LIMITS = {"left": 0.8, "right": 2.5}
WINDOW = {"truncate_left": 0.4, "truncate_right": 4.0}
SETTINGS = [{}, {"left": 0.8}, {"right": 2.5}, LIMITS, WINDOW, LIMITS | WINDOW, LIMITS | {"truncate_left": 0.4}]


def frozen(name, eta, theta):
    scale, size = np.exp(theta), np.exp(eta)
    return {
        "normal": lambda: stats.norm(eta, scale),
        "logistic": lambda: stats.logistic(eta, scale),
        "t": lambda: stats.t(4, eta, scale),
        "gumbel_min": lambda: stats.gumbel_l(eta, scale),
        "lognormal": lambda: stats.lognorm(scale, scale=size),
        "loglogistic": lambda: stats.fisk(1 / scale, scale=size),
        "weibull": lambda: stats.weibull_min(1 / scale, scale=size),
        "exponential": lambda: stats.expon(scale=size),
        "gamma": lambda: stats.gamma(scale, scale=size / scale),
    }[name]()


def build(name, eta, theta, df=4.0):
    distribution = CensoredDistribution(make_law(name, df))
    return distribution, [eta, theta][: len(distribution.predictors)]


def predict(name, which, eta, theta, df=4.0, **setting):
    distribution, etas = build(name, eta, theta, df)
    return distribution.quantity(which, etas, setting)


@pytest.mark.parametrize("name", LAWS)
def test_latent_quantities_and_moments_match_scipy(name):
    eta, theta = np.array([-0.5, 0.3, 1.2]), np.array([-0.9, -1.3, -0.8])
    law = frozen(name, eta, theta)
    for which, theirs in {
        "latent": law.mean(),
        "median": law.median(),
        "quantile": law.ppf(0.1),
        "cdf": law.cdf(1.1),
        "survival": law.sf(1.1),
        "hazard": law.pdf(1.1) / law.sf(1.1),
    }.items():
        assert predict(name, which, eta, theta, p=0.1, time=1.1) == pytest.approx(theirs, rel=1e-9, abs=0), which

    distribution, etas = build(name, eta, theta)
    y = np.array([0.2, 1.0, 7.0])
    pearson = distribution.residual("pearson", {"lower": y, "upper": y}, etas)
    assert pearson == pytest.approx((y - law.mean()) / law.std(), rel=1e-10)


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("name", LAWS)
def test_censored_and_truncated_means_match_integration(name, setting):
    law = frozen(name, 0.3, -0.6)
    floor, ceiling = setting.get("truncate_left", law.support()[0]), setting.get("truncate_right", INF)
    left, right = setting.get("left", floor), setting.get("right", ceiling)
    window, inside = law.cdf(ceiling) - law.cdf(floor), law.cdf(right) - law.cdf(left)
    moment = integrate.quad(lambda p: law.ppf(p), law.cdf(left), law.cdf(right), epsabs=1e-11, epsrel=1e-11)[0]
    piled = setting.get("left", 0) * (law.cdf(left) - law.cdf(floor))
    piled += setting.get("right", 0) * (law.cdf(ceiling) - law.cdf(right))

    assert predict(name, "prob", 0.3, -0.6, **setting) == pytest.approx(inside / window, rel=1e-10)
    assert predict(name, "conditional", 0.3, -0.6, **setting) == pytest.approx(moment / inside, rel=1e-9)
    assert predict(name, "recorded", 0.3, -0.6, **setting) == pytest.approx((moment + piled) / window, rel=1e-9)


def mean_by_panels(law, start, end, theta):
    """Gauss-Legendre on thousands of panels that shrink towards both ends and the mode."""
    ladder = np.geomspace(1e-14, 1e15, 1500)
    edges = np.concatenate([start + ladder, end - ladder, -ladder, ladder, [start, end]])
    edges = np.unique(edges[(edges >= max(start, -1e15)) & (edges <= min(end, 700 if law.positive else 1e15))])
    nodes, weights = np.polynomial.legendre.leggauss(12)
    u = edges[:-1] + np.diff(edges) * (nodes[:, None] + 1) / 2
    with np.errstate(all="ignore"):
        log_density = law.log_density(u, (0.0, theta)).value
    mass = weights[:, None] * np.diff(edges) * np.exp(log_density - log_density.max())
    return np.sum(mass * law.from_axis(u)) / mass.sum()


@pytest.mark.parametrize(
    ("name", "df", "theta"),
    [
        *[(name, 4.0, -0.7) for name in LAWS if name != "exponential"],
        *[("t", df, 0.0) for df in (0.5, 1.0, 1.0001)],
        *[("loglogistic", 4.0, theta) for theta in (-1e-7, 0.0, 1.2)],
        *[(name, 4.0, theta) for name in ("lognormal", "weibull") for theta in (-4.0, 2.0)],
        *[("gamma", 4.0, np.log(shape)) for shape in (0.01, 30, 1e4)],
    ],
)
def test_conditional_means_stay_accurate_in_far_heavy_and_narrow_ranges(name, df, theta):
    law = make_law(name, df)
    points = law.spread((0.0, theta)) * np.array([-60, -6, -1, -0.3, -0.29, 0.1, 0.1 + 1e-9, 2, 9, 60])
    points = points[np.abs(points) < 500]
    ends = [-INF] * (law.positive or df > 2) + list(points) + [INF] * int(law.moment_limit((0.0, theta)) > 2)
    # Further out, the reference's log density has too few digits left.
    with np.errstate(all="ignore"):
        pairs = [
            (a, b) for a, b in combinations(ends, 2) if a < 0 or law.log_density(np.array([a]), (0.0, theta))[0] > -1e5
        ]
    lower, upper = law.from_axis(np.array(pairs).T)

    ours = predict(name, "conditional", 0.0, theta, df, left=lower, right=upper)
    theirs = [mean_by_panels(law, *pair, theta) for pair in pairs]
    np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=0 if law.positive else 1e-12)


@pytest.mark.parametrize("setting", [*SETTINGS, {"left": np.array([0.8, -INF, 0.1]), "right": np.array([INF, 2, 3])}])
@pytest.mark.parametrize("name", [name for name in LAWS if name != "exponential"])
def test_analytic_derivatives_match_differences(name, setting):
    eta, theta, step = np.array([-0.5, 0.3, 1.2]), -0.4, 1e-4
    distribution, etas = build(name, eta, theta)
    setting = setting | {"time": 1.1}
    for which in ("prob", "cdf", "survival", "conditional", "recorded"):
        analytic = distribution.quantity_derivatives(which, etas, setting)
        if analytic is None:
            assert distribution.law.positive or (which == "recorded" and "truncate_left" in setting)
            continue
        assert analytic.value == pytest.approx(distribution.quantity(which, etas, setting), rel=1e-13)
        for index, (along_eta, along_theta) in enumerate(step * np.eye(2)):
            after, before = (
                distribution.quantity_derivatives(which, [eta + sign * along_eta, theta + sign * along_theta], setting)
                for sign in (1, -1)
            )
            ours = (analytic.score[index], *analytic.hessian[index : index + 2])
            for slope, high, low in zip(ours, (after.value, *after.score), (before.value, *before.score)):
                np.testing.assert_allclose(slope, (high - low) / (2 * step), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("name", LAWS)
def test_infinite_predictors_give_limits_and_missing_ones_nan(name, setting):
    distribution = CensoredDistribution(make_law(name))
    far = {"normal": 1e5, "t": 1e7, "lognormal": 1e5}.get(name, 200.0)
    for which in distribution.quantities:
        low, high, missing, near_low, near_high = predict(
            name, which, np.array([-INF, INF, np.nan, -far, far]), -0.6, p=0.2, time=1.1, **setting
        )
        assert np.isnan(missing), which
        for limit, near in ((low, near_low), (high, near_high)):
            assert near * np.sign(limit) > 100 if np.isinf(limit) else near == pytest.approx(limit, abs=1e-4), which


@pytest.mark.parametrize(
    ("name", "theta", "start"),
    [
        ("exponential", 0.0, np.exp(-0.3)),
        ("weibull", -0.1, 0.0),
        ("weibull", 0.1, INF),
        ("gamma", 0.1, 0.0),
        ("gamma", -0.1, INF),
        ("lognormal", 1.0, 0.0),
    ],
)
def test_times_at_and_below_zero(name, theta, start):
    time = np.array([-1.0, 0.0])
    assert predict(name, "hazard", 0.3, theta, time=time) == pytest.approx([0.0, start])
    assert predict(name, "cdf", 0.3, theta, time=time).tolist() == [0.0, 0.0]
    assert predict(name, "survival", 0.3, theta, time=time).tolist() == [1.0, 1.0]


@pytest.mark.parametrize("which", ["latent", "recorded", "conditional"])
@pytest.mark.parametrize(("name", "df"), [("loglogistic", 4.0), ("t", 1.0)])
def test_a_mean_that_does_not_exist_points_to_the_median(name, df, which):
    with pytest.raises(DataError, match="median"):
        predict(name, which, 0.3, 0.0, df, left=1.0)


def test_bad_options_are_refused():
    with pytest.raises(DataError, match="Did you mean 'weibull'"):
        make_law("weibul")
    with pytest.raises(DataError, match="df=0"):
        make_law("t", 0)
    with pytest.raises(DataError, match="needs time="):
        predict("normal", "hazard", 0.0, 0.0)
    with pytest.raises(DataError, match="between 0 and 1"):
        predict("normal", "quantile", 0.0, 0.0, p=50)
