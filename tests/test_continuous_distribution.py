"""What the engine reads from a censored distribution besides its likelihood."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

from glmle.distributions.continuous import LAWS, CensoredDistribution, make_law
from glmle.errors import DataError

INF = np.inf

# An exact, a right-censored, a left-censored and an interval row.
ROWS = {"lower": np.array([1.2, 2.5, -INF, 0.7]), "upper": np.array([1.2, INF, 1.5, 2.2])}

# From survival 3.8: coefficient and log scale, then the response, working and deviance residuals of ROWS, of
#   lo <- c(1.2, 2.5, NA, 0.7, 3.1, 1.9, 0.4); hi <- c(1.2, NA, 1.5, 2.2, 3.1, 1.9, 0.4)
#   survreg(Surv(lo, hi, type = "interval2") ~ 1, dist = ...)
# None marks where survreg's saturated model is not the maximum that it is documented to be.
SURVREG = {
    "normal": (
        (1.704101186465, 0.045140977592),
        (-0.504101186, 0.795898814, -0.204101186, -0.254101186),
        (-0.504101186, 1.815334858, -1.431158983, -0.253930703),
        (-0.481851530, 1.731360046, -1.312392299, -0.222644431),
    ),
    "t": (
        (1.636128701121, -0.039677533961),
        (-0.436128701, 0.863871299, -0.136128701, None),
        (-0.483468965, 4.958510791, -1.473768488, -0.186602416),
        (None, 1.767317349, -1.268825232, None),
    ),
    "loglogistic": (
        (0.381397976240, -0.782538941767),
        (-0.264330258, 1.035669742, 0.035669742, -0.223362894),
        (-0.205425754, 1.930214117, -0.891042532, -0.165833024),
        (-0.306659768, 1.697156375, -1.155141398, -0.212802291),
    ),
    "weibull": (
        (0.671034155683, -0.494674604001),
        (-0.756259352, 0.543740648, -0.456259352, None),
        (-0.749295372, 0.609769292, -1.702799770, -0.446658655),
        (-0.707304268, 1.729235894, -1.217874418, None),
    ),
}


def build(name, eta=0.3, theta=-0.4):
    distribution = CensoredDistribution(make_law(name))
    return distribution, [eta, -theta if name == "gompertz" else theta, -0.6][: len(distribution.predictors)]


@pytest.mark.parametrize("name", SURVREG)
def test_residuals_match_survreg(name):
    parameters, *residuals = SURVREG[name]
    distribution, etas = build(name, *parameters)
    for kind, theirs in zip(("response", "working", "deviance"), np.array(residuals, dtype=float)):
        known = ~np.isnan(theirs)
        assert distribution.residual(kind, ROWS, etas)[known] == pytest.approx(theirs[known], abs=1e-9), kind


@pytest.mark.parametrize("row", [0, 3])
@pytest.mark.parametrize("name", LAWS)
def test_residuals_measure_from_the_rows_own_best_fit(name, row):
    distribution, (eta, *rest) = build(name, eta=1.9)
    prepared = distribution.prepare(ROWS)

    def loss(eta):
        return -distribution.loglike(prepared, [eta, *rest])[row]

    best = optimize.minimize_scalar(loss, bounds=(-3, 3), method="bounded", options={"xatol": 1e-9})
    deviance, response = (distribution.residual(kind, ROWS, [eta, *rest])[row] for kind in ("deviance", "response"))
    typical = distribution.law.typical
    assert deviance**2 == pytest.approx(2 * (loss(eta) - best.fun), rel=1e-10)
    assert response + typical([eta, *rest]) == pytest.approx(typical([best.x, *rest]), rel=1e-6)


@pytest.mark.parametrize("name", LAWS)
def test_information_is_the_mean_of_minus_the_hessian(name):
    distribution, etas = build(name)

    def integrand(position):
        y = distribution.law.from_axis(np.array([position]))
        value, _, hessian = distribution.derivatives(distribution.prepare({"lower": y, "upper": y}), etas)
        return np.nan_to_num(-np.exp(value) * np.hstack(hessian))

    reach = 3000 if name == "t" else 60
    with np.errstate(all="ignore"):
        mean = integrate.quad_vec(integrand, -reach, reach, points=[-5, 0, 5])[0]
        exact = {"lower": np.ones(1), "upper": np.ones(1), "truncate_left": np.array([-INF])}
        assert distribution.information(exact, etas) == pytest.approx(mean, abs=1e-8)


def test_what_is_undefined_is_refused():
    distribution, etas = build("loglogistic")
    truncated = {"lower": np.ones(1), "upper": np.ones(1), "truncate_left": np.array([0.5])}
    for response in (ROWS, truncated):
        with pytest.raises(DataError, match="cov_type='expected'"):
            distribution.information(response, etas)
    with pytest.raises(DataError, match="truncation"):
        distribution.residual("deviance", truncated, etas)
    with pytest.raises(DataError, match="no variance"):
        distribution.residual("pearson", ROWS, etas)


def test_probability_bounds_are_conditional_on_the_window_and_accurate_when_small():
    distribution, etas = build("normal", 0.0, 0.0)
    lower, upper = np.array([1.2, 2.5, 0.5, 20.0]), np.array([1.2, 30.0, 1.5, 21.0])
    response = {"lower": lower, "upper": upper, "truncate_left": np.full(4, 0.5), "truncate_right": np.full(4, 30.0)}
    law = stats.truncnorm(0.5, 30.0)
    theirs = law.cdf(lower), law.cdf(upper), law.sf(lower), law.sf(upper)
    np.testing.assert_allclose(distribution.probability_bounds(response, etas), theirs, rtol=1e-10)


@pytest.mark.parametrize("name", LAWS)
def test_starts_follow_the_units_of_the_response(name):
    distribution, _ = build(name)
    positive = distribution.law.positive
    response = {"lower": np.append(ROWS["lower"], -INF), "upper": np.append(ROWS["upper"], INF)}
    moved = {key: 1e6 * column + (0 if positive else 50) for key, column in response.items()}

    guess = distribution.working_response(response)
    shift = distribution.law.direction * np.log(1e6)
    assert distribution.working_response(moved) == pytest.approx(guess + shift if positive else 1e6 * guess + 50)
    assert np.isfinite(distribution.start(0.0)).all()
    if not positive:
        assert distribution.start(2e6)[0] == pytest.approx(distribution.start(2.0)[0] + np.log(1e6))


@pytest.mark.parametrize(("name", "tight", "point"), [("normal", -20, -35), ("weibull", -20, -35), ("gamma", 40, 70)])
def test_a_law_collapses_only_at_rounding(name, tight, point):
    distribution, _ = build(name)
    assert not distribution.collapsed(ROWS, [0.3, tight])
    assert distribution.collapsed(ROWS, [0.3, np.array([tight, tight, point, tight])])


@pytest.mark.parametrize(
    ("name", "rebuild"),
    [
        ("normal", lambda mean, scale: stats.norm(mean, scale)),
        ("lognormal", lambda median, scale: stats.lognorm(scale, scale=median)),
        ("weibull", lambda shape, scale: stats.weibull_min(shape, scale=scale)),
        ("exponential", lambda mean, rate: stats.expon(scale=1 / rate)),
        ("gamma", lambda mean, shape, rate: stats.gamma(shape, scale=1 / rate)),
        ("gengamma", lambda mu, scale, q: stats.gengamma(q**-2, q / scale, scale=np.exp(mu) * (q * q) ** (scale / q))),
        ("gompertz", lambda shape, rate: stats.gompertz(rate / shape, scale=1 / shape)),
    ],
)
def test_natural_parameters_describe_the_same_law(name, rebuild):
    distribution, etas = build(name)
    law = rebuild(**{key: value for key, (value, _, _) in distribution.natural(etas).items()})
    assert distribution.quantity("cdf", etas, {"time": 1.7}) == pytest.approx(law.cdf(1.7), rel=1e-12)
