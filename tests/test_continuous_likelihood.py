"""Row log-likelihoods of the continuous laws, against mpmath."""

from functools import cache

import mpmath as mp
import numpy as np
import pytest

from glmle.distributions.continuous import LAWS, CensoredDistribution, make_law
from glmle.distributions.derivatives import pairs

INF = np.inf
ETA = 0.3
DIGITS = 100
STEP = mp.mpf(10) ** -20
SHAPES = (0.01, 0.1, 0.9, 2.5, 6.5, 14.0, 16.0, 200.0, 1e4)

# Each law with its degrees of freedom and its later predictors.
CASES = [
    *[(name, 4.0, (-0.7,)) for name in LAWS if make_law(name).predictors[1:] == ("log_scale",)],
    ("exponential", 4.0, ()),
    ("t", 0.7, (1.0,)),
    ("t", 3000.0, (1.0,)),
    *[("gamma", 4.0, (float(np.log(shape)),)) for shape in SHAPES],
    *[("gengamma", 4.0, (-0.7, q)) for q in (0.0, -0.049, 0.051, -0.6, 8.0)],
    *[("gompertz", 4.0, (shape,)) for shape in (0.0, 1e-9, 0.4, 50.0, -0.02, -3.0)],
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


def gengamma_reference(w, q):
    if abs(q) > 10 * STEP:
        shape, x = 1 / q**2, mp.exp(q * w) / q**2
        density = abs(q) * mp.exp(shape * mp.log(x) - x - mp.loggamma(shape))
        return density, *gamma_tails(shape, x)[:: 1 if q > 0 else -1]
    # The density's Taylor series in q and its integral, as far as two derivatives at q = 0 need them.
    density = mp.npdf(w) * (1 - q * w**3 / 6 + q**2 * (w**6 - 3 * w**4 - 6) / 72)
    shift = mp.npdf(w) * (q * (w**2 + 2) / 6 - q**2 * (w**5 + 2 * w**3 + 6 * w) / 72)
    return density, mp.ncdf(w) + shift, mp.ncdf(-w) - shift


@cache
def reference(name, df, y, eta, theta=0, q=None):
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
    if name == "gompertz":
        cumulative = mp.exp(eta) * (mp.expm1(theta * y) / theta if theta else y)
        return mp.exp(eta + theta * y - cumulative), -mp.expm1(-cumulative), mp.exp(-cumulative)
    z = ((mp.log(y) if positive else y) - eta) / mp.exp(theta)
    match STANDARD.get(name, name):
        case "normal":
            density, lower, upper = mp.npdf(z), mp.ncdf(z), mp.ncdf(-z)
        case "logistic":
            lower, upper = 1 / (1 + mp.exp(-z)), 1 / (1 + mp.exp(z))
            density = lower * upper
        case "gumbel_min":
            density, lower, upper = mp.exp(z - mp.exp(z)), -mp.expm1(-mp.exp(z)), mp.exp(-mp.exp(z))
        case "gengamma":
            density, lower, upper = gengamma_reference(z, q)
        case "t":
            density = (1 + z * z / df) ** (-(df + 1) / 2) / mp.sqrt(df) / mp.beta(df / 2, 0.5)
            x, half = df / (df + z * z), df / 2
            if z * z < 25:
                small = 0.5 - abs(z) * density * mp.hyp2f1(half + 0.5, 1, 1.5, 1 - x)
            else:
                small = abs(z) * density / df * mp.hyp2f1(half + 0.5, 1, half + 1, x, maxterms=10**6)
            lower, upper = (small, 1 - small) if z < 0 else (1 - small, small)
    return density / mp.exp(theta) / (y if positive else 1), lower, upper


def log_probability(name, df, lower, upper, *etas):
    density, below_start, above_start = reference(name, df, lower, *etas)
    _, below_end, above_end = reference(name, df, upper, *etas)
    if lower == upper:
        return mp.log(density)
    if below_start + above_end < 0.5:
        return mp.log1p(-below_start - above_end)
    return mp.log(above_start - above_end if above_start < below_end else below_end - below_start)


@cache
def expected(name, df, lower, upper, later):
    """The value, score and Hessian, by central differences."""
    count = 1 + len(later)

    def along(*moved):
        ahead, here, behind = (
            log_probability(name, df, lower, upper, *(x + k * STEP * (a in moved) for a, x in enumerate((ETA, *later))))
            for k in (1, 0, -1)
        )
        return here, (ahead - behind) / (2 * STEP), (ahead - 2 * here + behind) / STEP**2

    values, score, second = zip(*map(along, range(count)))
    hessian = [second[a] if a == b else (along(a, b)[2] - second[a] - second[b]) / 2 for a, b in pairs(count)]
    return np.array([values[0], *score, *hessian])


def computed(name, df, response, later):
    distribution = CensoredDistribution(make_law(name, df))
    value, score, hessian = distribution.derivatives(distribution.prepare(response), [ETA, *later])
    return np.column_stack(np.broadcast_arrays(value + distribution.constant(response), *score, *hessian))


def each_later(name, value):
    return (value,) * (len(make_law(name).predictors) - 1)


def grid(name, later):
    """Responses up to 60 standard deviations out on the law's axis, with that standard deviation."""
    law = make_law(name)
    if name == "gompertz":
        # Also both sides of the point where series give way to closed forms.
        rate = max(abs(later[0]), 0.02)
        return np.array([1e-200, 1e-12, 1e-4, 0.01, 0.1, 0.249, 0.251, 0.7, 2, 6, 15, 40]) / rate, 1.0
    deviation = float(law.spread((ETA, *later)) * (np.sqrt(law.standard.variance) if hasattr(law, "standard") else 1))
    u = deviation * np.array([-60, -25, -9, -4.5, -1.3, -0.3, -0.01, 0.02, 0.4, 1.7, 4.5, 7.9, 9, 25, 60])
    if name == "gengamma":
        u = u[u * later[1] / np.exp(later[0]) < 70]
    if name == "gamma":
        # Also both sides of the points where the method changes, and 60 standard deviations of y itself.
        changes = np.log([0.3, 0.99, 1.01, 5.9, 6.1]) - later[0]
        u = np.concatenate([u[(u > -650) & (u < 70)], changes, [-650, np.log1p(60 * np.exp(-later[0] / 2))]])
    return law.from_axis(ETA + np.sort(u)), deviation


def assert_matches(name, df, later, rows, scalar, floor):
    """Relative error under 1e-8, or absolute error under 1e-8 * floor for entries near zero."""
    keys = ("lower", "upper", "truncate_left", "truncate_right")
    response = dict(zip(keys, np.array(rows).T))
    ours = computed(name, df, response, later if scalar else [np.full(len(rows), each) for each in later])
    theirs = np.array(
        [expected(name, df, *row[:2], later) - (expected(name, df, *row[2:], later) if row[2:] else 0) for row in rows],
        dtype=float,
    )
    np.testing.assert_allclose(ours, theirs, 1e-8, 1e-8 * floor)


@pytest.mark.parametrize("scalar", [True, False])
@pytest.mark.parametrize(("name", "df", "later"), CASES)
class TestAgainstMpmath:
    def test_exact_rows(self, name, df, later, scalar):
        assert_matches(name, df, later, [(y, y) for y in grid(name, later)[0]], scalar, floor=1e-3)

    def test_one_sided_rows(self, name, df, later, scalar):
        rows = [row for y in grid(name, later)[0] for row in ((y, INF), (-INF, y))]
        assert_matches(name, df, later, rows, scalar, floor=1e-30)

    def test_intervals_from_one_rounding_step_to_the_whole_grid(self, name, df, later, scalar):
        points, deviation = grid(name, later)
        law = make_law(name)
        rows = [(a, b) for index, a in enumerate(points) for b in points[index + 1 :]]
        for y in points:
            rows.append((y, np.nextafter(y, INF)))
            rows += [(y, law.from_axis(law.to_axis(y) + deviation * step)) for step in (1e-8, 2e-3, 0.02, 0.1)]
        assert_matches(name, df, later, rows, scalar, floor=1e-2)

    def test_truncated_rows(self, name, df, later, scalar):
        points = grid(name, later)[0]
        rows = []
        for first, second, third, last in zip(*(points[start:] for start in range(4))):
            for floor, ceiling in ((first, INF), (-INF, last), (first, last)):
                ends = ((second, second), (floor, second), (third, ceiling), (second, third))
                rows += [(*pair, floor, ceiling) for pair in ends]
        assert_matches(name, df, later, rows, scalar, floor=1e-2)


@pytest.mark.parametrize("shape", [1e6, 1e9, 1e12])
def test_exact_gamma_rows_stay_accurate_at_huge_shapes(shape):
    rows = [(y, y) for y in np.exp(ETA + np.array([-60, -2, 0.5, 3, 60]) / np.sqrt(shape))]
    theta = mp.mpf(np.log(shape))
    response = dict(zip(("lower", "upper"), np.array(rows).T))

    def log_density(y, theta):
        shape, x = mp.exp(theta), y * mp.exp(theta - ETA)
        return shape * mp.log(x) - x - mp.loggamma(shape) - mp.log(y)

    theirs = [[mp.diff(lambda t, y=y: log_density(mp.mpf(y), t), theta, n) for n in range(3)] for y, _ in rows]
    ours = computed("gamma", 4.0, response, [float(theta)])[:, [0, 2, 5]]
    np.testing.assert_allclose(ours, np.array(theirs, dtype=float), rtol=1e-8)


@pytest.mark.parametrize("name", [name for name in LAWS if name != "exponential"])
@pytest.mark.parametrize("theta", [-800.0, -690.0, 690.0, 800.0, np.nan])
def test_absurd_trial_values_never_look_better_than_certainty(name, theta):
    response = {"lower": np.array([0.5, 3.0, -INF, -INF, 0.5, 2.0]), "upper": np.array([INF, INF, 0.5, 3.0, 0.6, 3.0])}
    assert not np.any(computed(name, 4.0, response, each_later(name, theta))[:, 0] > 1e-9)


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
    assert not computed(name, 4.0, response, each_later(name, 0.2)).any()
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
        """Whichever of the generalised gamma's tails is the light one."""
        return all(
            log_probability(name, 4.0, *row[:2], eta, 0, q) - log_probability(name, 4.0, *row[2:], eta, 0, q) > -1e-5
            for q in (-0.5, 0.5)
        )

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
    whole = computed(name, 4.0, response, each_later(name, theta))
    for row in range(0, size, 180):
        alone = computed(
            name, 4.0, {key: column[row : row + 1] for key, column in response.items()}, each_later(name, theta[row])
        )
        np.testing.assert_allclose(whole[row], alone[0], rtol=1e-10, atol=1e-12)
