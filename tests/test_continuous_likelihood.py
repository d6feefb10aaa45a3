"""Row log-likelihoods of the continuous laws, against mpmath."""

from functools import cache

import mpmath as mp
import numpy as np
import pytest

from glmle.distributions.continuous import LAWS, CensoredDistribution, make_law

INF = np.inf
ETA = 0.3
DIGITS = 100
STEP = mp.mpf(10) ** -20
SHAPES = (0.01, 0.1, 0.9, 2.5, 6.5, 14.0, 16.0, 200.0, 1e4)

CASES = [
    *[(name, 4.0, -0.7) for name in LAWS if name not in ("gamma", "exponential")],
    ("exponential", 4.0, 0.0),
    ("t", 0.7, 1.0),
    ("t", 3000.0, 1.0),
    *[("gamma", 4.0, float(np.log(shape))) for shape in SHAPES],
]
STANDARD = {"lognormal": "normal", "loglogistic": "logistic", "weibull": "gumbel_min", "exponential": "gumbel_min"}


@pytest.fixture(autouse=True)
def quiet_and_precise():
    with np.errstate(all="ignore"), mp.workdps(DIGITS):
        yield


def gamma_tails(shape, x):
    if x < shape + 40 + 8 * mp.sqrt(shape):
        lower = mp.exp(shape * mp.log(x) - x - mp.loggamma(shape + 1)) * mp.hyp1f1(1, shape + 1, x, maxterms=10**6)
        return lower, 1 - lower
    # Legendre's continued fraction: mpmath's own function gives up at large shapes.
    fraction = 0
    for k in range(200, 0, -1):
        fraction = k * (k - shape) / (x + 2 * k + 1 - shape - fraction)
    upper = mp.exp(shape * mp.log(x) - x - mp.loggamma(shape)) / (x + 1 - shape - fraction)
    return 1 - upper, upper


@cache
def reference(name, df, y, eta, theta):
    """The density at y, the probability below it and the probability above it."""
    positive = make_law(name).positive
    if y == INF:
        return 0, mp.mpf(1), mp.mpf(0)
    if y == -INF or (positive and y <= 0):
        return 0, mp.mpf(0), mp.mpf(1)
    y, df = mp.mpf(y), mp.mpf(df)
    if name == "gamma":
        shape, x = mp.exp(theta), y * mp.exp(theta - eta)
        return mp.exp(shape * mp.log(x) - x - mp.loggamma(shape)) / y, *gamma_tails(shape, x)
    z = ((mp.log(y) if positive else y) - eta) / mp.exp(theta)
    match STANDARD.get(name, name):
        case "normal":
            density, lower, upper = mp.npdf(z), mp.ncdf(z), mp.ncdf(-z)
        case "logistic":
            lower, upper = 1 / (1 + mp.exp(-z)), 1 / (1 + mp.exp(z))
            density = lower * upper
        case "gumbel_min":
            density, lower, upper = mp.exp(z - mp.exp(z)), -mp.expm1(-mp.exp(z)), mp.exp(-mp.exp(z))
        case "t":
            density = (1 + z * z / df) ** (-(df + 1) / 2) / mp.sqrt(df) / mp.beta(df / 2, 0.5)
            x, half = df / (df + z * z), df / 2
            if z * z < 25:
                small = 0.5 - abs(z) * density * mp.hyp2f1(half + 0.5, 1, 1.5, 1 - x)
            else:
                small = abs(z) * density / df * mp.hyp2f1(half + 0.5, 1, half + 1, x, maxterms=10**6)
            lower, upper = (small, 1 - small) if z < 0 else (1 - small, small)
    return density / mp.exp(theta) / (y if positive else 1), lower, upper


def log_probability(name, df, lower, upper, eta, theta):
    density, below_start, above_start = reference(name, df, lower, eta, theta)
    _, below_end, above_end = reference(name, df, upper, eta, theta)
    if lower == upper:
        return mp.log(density)
    if below_start + above_end < 0.5:
        return mp.log1p(-below_start - above_end)
    return mp.log(above_start - above_end if above_start < below_end else below_end - below_start)


@cache
def expected(name, df, lower, upper, theta):
    """The value, score and Hessian, by central differences."""

    def at(i, j):
        return log_probability(name, df, lower, upper, ETA + i * STEP, theta + j * STEP)

    eta_eta, theta_theta = at(1, 0) - 2 * at(0, 0) + at(-1, 0), at(0, 1) - 2 * at(0, 0) + at(0, -1)
    mixed = (at(1, 1) - 2 * at(0, 0) + at(-1, -1) - eta_eta - theta_theta) / 2
    score = [(at(1, 0) - at(-1, 0)) / (2 * STEP), (at(0, 1) - at(0, -1)) / (2 * STEP)]
    return np.array([at(0, 0), *score, eta_eta / STEP**2, mixed / STEP**2, theta_theta / STEP**2])


def computed(name, df, response, theta):
    distribution = CensoredDistribution(make_law(name, df))
    value, score, hessian = distribution.derivatives(
        distribution.prepare(response), [ETA, theta][: len(distribution.predictors)]
    )
    return np.column_stack(np.broadcast_arrays(value + distribution.constant(response), *score, *hessian))


def grid(name, theta):
    """Responses up to 60 standard deviations out on the scale of eta, with that standard deviation."""
    law = make_law(name)
    deviation = float(law.spread((ETA, theta)) * (1 if name == "gamma" else np.sqrt(law.standard.variance)))
    u = deviation * np.array([-60, -25, -9, -4.5, -1.3, -0.3, -0.01, 0.02, 0.4, 1.7, 4.5, 7.9, 9, 25, 60])
    if name == "gamma":
        # Also both sides of the points where the method changes, and 60 standard deviations of y itself.
        changes = np.log([0.3, 0.99, 1.01, 5.9, 6.1]) - theta
        u = np.concatenate([u[(u > -650) & (u < 70)], changes, [-650, np.log1p(60 * np.exp(-theta / 2))]])
    return law.from_axis(ETA + np.sort(u)), deviation


def assert_matches(name, df, theta, rows, scalar, floor):
    """Relative error under 1e-8, or absolute error under 1e-8 * floor for entries near zero."""
    keys = ("lower", "upper", "truncate_left", "truncate_right")
    response = dict(zip(keys, np.array(rows).T))
    ours = computed(name, df, response, theta if scalar else np.full(len(rows), theta))
    theirs = np.array(
        [expected(name, df, *row[:2], theta) - (expected(name, df, *row[2:], theta) if row[2:] else 0) for row in rows],
        dtype=float,
    )
    np.testing.assert_allclose(ours, theirs[:, [0, 1, 3]] if name == "exponential" else theirs, 1e-8, 1e-8 * floor)


@pytest.mark.parametrize("scalar", [True, False])
@pytest.mark.parametrize(("name", "df", "theta"), CASES)
class TestAgainstMpmath:
    def test_exact_rows(self, name, df, theta, scalar):
        assert_matches(name, df, theta, [(y, y) for y in grid(name, theta)[0]], scalar, floor=1e-3)

    def test_one_sided_rows(self, name, df, theta, scalar):
        rows = [row for y in grid(name, theta)[0] for row in ((y, INF), (-INF, y))]
        assert_matches(name, df, theta, rows, scalar, floor=1e-30)

    def test_intervals_from_one_rounding_step_to_the_whole_grid(self, name, df, theta, scalar):
        points, deviation = grid(name, theta)
        law = make_law(name)
        rows = [(a, b) for index, a in enumerate(points) for b in points[index + 1 :]]
        for y in points:
            rows.append((y, np.nextafter(y, INF)))
            rows += [(y, law.from_axis(law.to_axis(y) + deviation * step)) for step in (1e-8, 2e-3, 0.02, 0.1)]
        assert_matches(name, df, theta, rows, scalar, floor=1e-2)

    def test_truncated_rows(self, name, df, theta, scalar):
        points = grid(name, theta)[0]
        rows = []
        for first, second, third, last in zip(*(points[start:] for start in range(4))):
            for floor, ceiling in ((first, INF), (-INF, last), (first, last)):
                ends = ((second, second), (floor, second), (third, ceiling), (second, third))
                rows += [(*pair, floor, ceiling) for pair in ends]
        assert_matches(name, df, theta, rows, scalar, floor=1e-2)


@pytest.mark.parametrize("shape", [1e6, 1e9, 1e12])
def test_exact_gamma_rows_stay_accurate_at_huge_shapes(shape):
    rows = [(y, y) for y in np.exp(ETA + np.array([-60, -2, 0.5, 3, 60]) / np.sqrt(shape))]
    theta = mp.mpf(np.log(shape))
    response = dict(zip(("lower", "upper"), np.array(rows).T))

    def log_density(y, theta):
        shape, x = mp.exp(theta), y * mp.exp(theta - ETA)
        return shape * mp.log(x) - x - mp.loggamma(shape) - mp.log(y)

    theirs = [[mp.diff(lambda t, y=y: log_density(mp.mpf(y), t), theta, n) for n in range(3)] for y, _ in rows]
    ours = computed("gamma", 4.0, response, float(theta))[:, [0, 2, 5]]
    np.testing.assert_allclose(ours, np.array(theirs, dtype=float), rtol=1e-8)


@pytest.mark.parametrize("name", [name for name in LAWS if name != "exponential"])
@pytest.mark.parametrize("theta", [-800.0, -690.0, 690.0, 800.0, np.nan])
def test_absurd_trial_values_never_look_better_than_certainty(name, theta):
    response = {"lower": np.array([0.5, 3.0, -INF, -INF, 0.5, 2.0]), "upper": np.array([INF, INF, 0.5, 3.0, 0.6, 3.0])}
    assert not np.any(computed(name, 4.0, response, theta)[:, 0] > 1e-9)


@pytest.mark.parametrize("name", LAWS)
def test_a_row_that_fills_its_window_adds_exactly_nothing(name):
    start = 0.0 if make_law(name).positive else -INF
    response = {
        "lower": np.array([start, 1.0, 1.0, start]),
        "upper": np.array([INF, INF, 2.0, 2.0]),
        "truncate_left": np.array([-INF, 1.0, 1.0, -INF]),
        "truncate_right": np.array([INF, INF, 2.0, 2.0]),
    }
    distribution = CensoredDistribution(make_law(name))
    assert not computed(name, 4.0, response, 0.2).any()
    assert not distribution.escape(response).any()
    assert np.isfinite(distribution.working_response(response)).all()


@pytest.mark.parametrize("name", LAWS)
def test_escape_marks_exactly_the_rows_whose_probability_tends_to_one(name):
    rows = [
        (*ends, floor, ceiling)
        for floor, ceiling in ((-INF, INF), (1.0, INF), (-INF, 4.0), (1.0, 4.0))
        for ends in ((floor, 2.0), (3.0, ceiling), (2.0, 3.0))
    ]
    lower, upper, floor, ceiling = np.array(rows).T
    distribution = CensoredDistribution(make_law(name))
    escape = distribution.escape({"lower": lower, "upper": upper, "truncate_left": floor, "truncate_right": ceiling})

    def certain(row, eta):
        window = log_probability(name, 4.0, *row[2:], eta, 0)
        return log_probability(name, 4.0, *row[:2], eta, 0) - window > -1e-5

    for row, sign in zip(rows, escape):
        # Student's t also escapes the other way, by spreading over a half-open window.
        assert certain(row, sign * 100) if sign else name == "t" or not (certain(row, 100) or certain(row, -100))


@pytest.mark.parametrize("name", LAWS)
def test_rows_do_not_depend_on_the_rest_of_their_block(name):
    rng = np.random.default_rng(0)
    size = 9000
    y = rng.gamma(2.0, size=size)
    kind = rng.integers(5, size=size)
    response = {
        "lower": np.where(kind == 1, -INF, y),
        "upper": y + np.array([0.0, 0.0, INF, 1.0, 1e-4])[kind],
    }
    theta = rng.uniform(-1, 3, size)
    whole = computed(name, 4.0, response, theta)
    for row in range(0, size, 180):
        alone = computed(name, 4.0, {key: column[row : row + 1] for key, column in response.items()}, theta[row])
        np.testing.assert_allclose(whole[row], alone[0], rtol=1e-10, atol=1e-12)
