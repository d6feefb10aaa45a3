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

Q = -0.4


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
        "gengamma": lambda: stats.gengamma(Q**-2, Q / scale, scale=size * (Q * Q) ** (scale / Q)),
        "gompertz": lambda: stats.gompertz(size / (scale / 2), scale=2 / scale),
    }[name]()


def build(name, eta, theta, df=4.0):
    """`theta` is the later predictors, or one number from which to make those of `frozen`."""
    distribution = CensoredDistribution(make_law(name, df))
    if not isinstance(theta, tuple):
        theta = (np.exp(theta) / 2,) if name == "gompertz" else (theta, Q)
    return distribution, [eta, *theta][: len(distribution.predictors)]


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
    mean, deviation = law.mean(), law.std()
    if name == "gompertz":
        # SciPy integrates these moments only loosely.
        mean, square = integrate.quad_vec(lambda t: np.outer([1, 2 * t], law.sf(t)), 0, 50, epsrel=1e-13)[0]
        deviation = np.sqrt(square - mean**2)
    assert pearson == pytest.approx((y - mean) / deviation, rel=1e-10)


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

    if law.support()[0] == 0:
        area = integrate.quad(law.sf, 0, 1.7, epsabs=0, epsrel=1e-11)[0]
        assert predict(name, "rmst", 0.3, -0.6, time=1.7, **setting) == pytest.approx(area, rel=1e-10)
    assert predict(name, "prob", 0.3, -0.6, **setting) == pytest.approx(inside / window, rel=1e-10)
    assert predict(name, "conditional", 0.3, -0.6, **setting) == pytest.approx(moment / inside, rel=1e-9)
    assert predict(name, "recorded", 0.3, -0.6, **setting) == pytest.approx((moment + piled) / window, rel=1e-9)


def mean_by_panels(law, start, end, etas):
    """Gauss-Legendre on thousands of panels that shrink towards both ends and the mode."""
    ladder = np.geomspace(1e-14, 1e15, 1500)
    edges = np.concatenate([start + ladder, end - ladder, -ladder, ladder, [start, end]])
    edges = np.unique(edges[(edges >= max(start, -1e15)) & (edges <= min(end, 700 if law.positive else 1e15))])
    nodes, weights = np.polynomial.legendre.leggauss(12)
    u = edges[:-1] + np.diff(edges) * (nodes[:, None] + 1) / 2
    with np.errstate(all="ignore"):
        log_density = law.log_density(u, etas).value
    mass = weights[:, None] * np.diff(edges) * np.exp(log_density - log_density.max())
    return np.sum(mass * law.from_axis(u)) / mass.sum()


@pytest.mark.parametrize(
    ("name", "df", "theta"),
    [
        *[(name, 4.0, -0.7) for name in LAWS if name not in ("exponential", "gompertz")],
        *[("t", df, 0.0) for df in (0.5, 1.0, 1.0001)],
        *[("loglogistic", 4.0, theta) for theta in (-1e-7, 0.0, 1.2)],
        *[(name, 4.0, theta) for name in ("lognormal", "weibull") for theta in (-4.0, 2.0)],
        *[("gamma", 4.0, np.log(shape)) for shape in (0.01, 30, 1e4)],
        *[("gengamma", 4.0, (-0.7, q)) for q in (0.0, 0.04, 0.06, 1.0, 8.0, -2.0, -2.1, -4.0, -12.0)],
        *[("gengamma", 4.0, (1.0, q)) for q in (-0.01, -0.3, -0.5, -3.0, 3.0)],
    ],
)
def test_conditional_means_stay_accurate_in_far_heavy_and_narrow_ranges(name, df, theta):
    law, etas = make_law(name, df), build(name, 0.0, theta)[1]
    points = law.spread(etas) * np.array([-60, -6, -1, -0.3, -0.29, 0.1, 0.1 + 1e-9, 2, 9, 60])
    points = points[np.abs(points) < 500]
    ends = [-INF] * (law.positive or df > 2) + list(points) + [INF] * int(law.moment_limit(etas) > 2)
    # Further out, the reference's log density has too few digits left.
    with np.errstate(all="ignore"):
        faint = {end for end in ends if np.isfinite(end) and not law.log_density(np.array([end]), etas).value > -1e5}
    pairs = [(a, b) for a, b in combinations(ends, 2) if not ((a > 0 and a in faint) or (b < 0 and b in faint))]
    lower, upper = law.from_axis(np.array(pairs).T)

    ours = predict(name, "conditional", 0.0, theta, df, left=lower, right=upper)
    theirs = [mean_by_panels(law, *pair, etas) for pair in pairs]
    np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=0 if law.positive else 1e-12)


@pytest.mark.parametrize("setting", [*SETTINGS, {"left": np.array([0.8, -INF, 0.1]), "right": np.array([INF, 2, 3])}])
@pytest.mark.parametrize("theta", [-0.4, np.array([-0.4, -0.9, -0.2])])
@pytest.mark.parametrize("name", LAWS)
def test_analytic_derivatives_match_differences(name, theta, setting):
    eta, step = np.array([-0.5, 0.3, 1.2]), 1e-5
    distribution, etas = build(name, eta, theta)
    setting = setting | {"time": 1.1}
    for which in ("prob", "cdf", "survival", "conditional", "recorded", *["rmst"] * distribution.law.positive):
        analytic = distribution.quantity_derivatives(which, etas, setting)
        if analytic is None:
            assert distribution.law.positive
            assert which != "rmst"
            assert list(setting) == ["time"]
            continue
        assert analytic.value == pytest.approx(distribution.quantity(which, etas, setting), rel=1e-13)
        for index, move in enumerate(step * np.eye(len(etas))):
            after, before = (
                distribution.quantity_derivatives(which, [x + sign * h for x, h in zip(etas, move)], setting)
                for sign in (1, -1)
            )
            ours = (analytic.score[index], *(analytic.second(index, other) for other in range(len(etas))))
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
        ("gengamma", (0.0, 1.0), np.exp(-0.3)),
        ("gengamma", (0.0, 1.1), INF),
        ("gengamma", (1.0, -1.0), 0.0),
        ("gompertz", (-0.5,), np.exp(0.3)),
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


@pytest.mark.parametrize("q", [0.0, 1e-9, -0.049, 0.049, 0.051, -0.7, 3.0, -15.0, 15.0])
def test_generalised_gamma_quantiles_invert_both_tails(q):
    p = np.array([1e-12, 1e-4, 0.3, 0.5, 0.9, 1 - 2.0**-40])
    time = predict("gengamma", "quantile", 0.3, (-2.0, q), p=p)
    np.testing.assert_allclose(predict("gengamma", "cdf", 0.3, (-2.0, q), time=time), p, rtol=1e-10)
    np.testing.assert_allclose(predict("gengamma", "survival", 0.3, (-2.0, q), time=time), 1 - p, rtol=1e-10)


@pytest.mark.parametrize(
    ("name", "later", "special", "etas"),
    [
        ("gengamma", (-0.6, 0.0), "lognormal", (0.3, -0.6)),
        ("gengamma", (-0.6, 1.0), "weibull", (0.3, -0.6)),
        ("gengamma", (np.log(0.5), 0.5), "gamma", (0.3, np.log(4))),
        ("gompertz", (0.0,), "exponential", (-0.3, 0.0)),
    ],
)
def test_special_cases_predict_as_their_own_laws(name, later, special, etas):
    setting = LIMITS | WINDOW | {"time": 1.1, "p": 0.2}
    for which in build(name, 0.3, later)[0].quantities:
        ours = predict(name, which, 0.3, later, **setting)
        assert ours == pytest.approx(predict(special, which, *etas, **setting), rel=1e-11), which


@pytest.mark.parametrize("shape", [-40.0, -0.5, -1e-7, 1e-7, 0.5, 40.0])
@pytest.mark.parametrize("eta", [-60.0, -8.0, 0.3, 9.0])
def test_gompertz_restricted_mean_is_the_area_under_the_survival_curve(eta, shape):
    for time in (1e-3, 1.7, 300.0):
        with np.errstate(over="ignore"):
            area = integrate.quad(
                lambda t: np.exp(-np.exp(eta) * np.expm1(shape * t) / shape),
                0,
                time,
                points=np.geomspace(1e-8, 1, 200)[:-1] * time,
                limit=2000,
                epsabs=0,
                epsrel=1e-12,
            )[0]
        assert predict("gompertz", "rmst", eta, (shape,), time=time) == pytest.approx(area, rel=1e-10)


def test_a_negative_gompertz_shape_leaves_a_cured_share_and_no_mean():
    cured = np.exp(-np.exp(-1.0) / 0.5)

    assert predict("gompertz", "survival", -1.0, (-0.5,), time=INF) == pytest.approx(cured, rel=1e-12)
    assert predict("gompertz", "cdf", -1.0, (-0.5,), time=INF) == pytest.approx(1 - cured, rel=1e-12)
    last, never = predict("gompertz", "quantile", -1.0, (-0.5,), p=1 - cured + np.array([-1e-6, 1e-6]))
    assert last < never == INF
    for which in ("latent", "recorded", "conditional", "rmst"):
        with pytest.raises(DataError, match="never have the event"):
            predict("gompertz", which, -1.0, (-0.5,), time=INF)


def test_bad_options_are_refused():
    with pytest.raises(DataError, match="Did you mean 'weibull'"):
        make_law("weibul")
    with pytest.raises(DataError, match="df=0"):
        make_law("t", 0)
    with pytest.raises(DataError, match="needs time="):
        predict("normal", "hazard", 0.0, 0.0)
    with pytest.raises(DataError, match="between 0 and 1"):
        predict("normal", "quantile", 0.0, 0.0, p=50)
