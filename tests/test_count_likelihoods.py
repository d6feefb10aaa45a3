"""Each row's log-likelihood and derivatives against mpmath, at zeros and far into the tails."""

from itertools import product

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from glmle.distributions import counts, hurdle, inflated
from glmle.distributions.beta import Beta
from glmle.distributions.continuous import make_law
from glmle.distributions.derivatives import pairs
from glmle.distributions.links import LINKS
from glmle.distributions.truncated import Truncated

POISSON, NEGATIVE_BINOMIAL = counts.Poisson(LINKS["log"]), counts.NegativeBinomial()
# A link's mean and its complement.
CHANCES = {
    "logit": lambda eta: (1 / (1 + mp.exp(-eta)), 1 / (1 + mp.exp(eta))),
    "probit": lambda eta: (mp.ncdf(eta), mp.ncdf(-eta)),
    "cloglog": lambda eta: (-mp.expm1(-mp.exp(eta)), mp.exp(-mp.exp(eta))),
}
GATES = [
    ("logit", -40),
    ("logit", 0.3),
    ("logit", 40),
    ("probit", -12),
    ("probit", 12),
    ("cloglog", -30),
    ("cloglog", 4),
]
LATER = [(), (-25,), (0.7,), (25,)]


def mass(y, eta, *log_theta):
    mean = mp.exp(eta)
    if not log_theta:
        return mp.exp(-mean) * mean**y / mp.factorial(y)
    theta = mp.exp(*log_theta)
    return mp.rf(theta, y) / mp.factorial(y) * (mean / (mean + theta)) ** y * (theta / (mean + theta)) ** theta


def truncated_mass(y, floor, *etas):
    return mass(y, *etas) / (1 - mp.fsum(mass(j, *etas) for j in range(floor + 1)))


def law_of(later):
    return NEGATIVE_BINOMIAL if later else POISSON


def assert_matches(distribution, response, etas, density, digits=120):
    """To 1e-8 of each entry. One that is a small difference of terms may be off by their rounding."""
    count, step = len(etas), mp.mpf(10) ** -18
    response = {name: np.array([value], dtype=float) for name, value in response.items()}
    with np.errstate(all="ignore"):
        ours = distribution.derivatives(
            distribution.prepare(response), [np.array([etas[0]], float), *map(np.float64, etas[1:])]
        )
        ours = np.hstack([ours.value + distribution.constant(response), *ours.score, *ours.hessian])

    with mp.workdps(digits):

        def at(*moves):
            return mp.log(
                density(*(mp.mpf(eta) + step * sum(s for b, s in moves if b == a) for a, eta in enumerate(etas)))
            )

        middle = at()
        ahead, behind = ([at((a, side)) for a in range(count)] for side in (1, -1))
        bends = [ahead[a] + behind[a] - 2 * middle for a in range(count)]
        for_pairs = [
            bends[a] if a == b else (at((a, 1), (b, 1)) + at((a, -1), (b, -1)) - 2 * middle - bends[a] - bends[b]) / 2
            for a, b in pairs(count)
        ]
        scores = [(up - down) / (2 * step) for up, down in zip(ahead, behind)]
        exact = np.array([middle, *scores, *(each / step**2 for each in for_pairs)], dtype=float)

    assert_allclose(ours, exact, rtol=1e-8, atol=1e-13 * np.abs(exact).max(), err_msg=f"{response} at {etas}")


@pytest.mark.parametrize("later", LATER)
def test_counts(later):
    for y, eta in product([0, 1, 7, 20_000], [-40, -3, 2, 12]):
        assert_matches(law_of(later), {"y": y}, [eta, *later], lambda *etas, y=y: mass(y, *etas))


@pytest.mark.parametrize("later", LATER)
@pytest.mark.parametrize("floor", [-1, 0, 1, 6])
def test_truncated_counts(later, floor):
    for y, eta in product([floor + 1, floor + 2, 300], [-40, -24, -6, 0, 3, 9]):
        response = {"y": y, "truncate_left": floor}
        assert_matches(
            Truncated(law_of(later)), response, [eta, *later], lambda *e, y=y: truncated_mass(y, floor, *e), digits=220
        )


def test_a_negative_binomial_whose_mean_overflows():
    assert_matches(NEGATIVE_BINOMIAL, {"y": 6}, [900, -2.5], lambda *etas: mass(6, *etas))


def test_a_truncated_count_whose_mean_underflows():
    response = {"y": 3, "truncate_left": 0}
    assert_matches(Truncated(POISSON), response, [-800], lambda eta: mass(3, eta) / -mp.expm1(-mp.exp(eta)))


@pytest.mark.parametrize("later", LATER)
@pytest.mark.parametrize(("link", "gate"), GATES)
def test_inflated_counts(later, link, gate):
    for y, eta in product([0, 5], [-40, 1, 7]):

        def density(eta, gate, *later, y=y):
            stopped, passing = CHANCES[link](gate)
            return stopped * (y == 0) + passing * mass(y, eta, *later)

        assert_matches(inflated.ZeroInflated(law_of(later), LINKS[link]), {"y": y}, [eta, gate, *later], density)


POSITIVE_LAWS = {
    "poisson": lambda y, eta: truncated_mass(int(y), 0, eta),
    "negative_binomial": lambda y, *etas: truncated_mass(int(y), 0, *etas),
    "normal": lambda y, eta, s: mp.npdf(y, eta, mp.exp(s)) / mp.ncdf(eta / mp.exp(s)),
    "lognormal": lambda y, eta, s: mp.npdf(mp.log(y), eta, mp.exp(s)) / y,
    "gamma": lambda y, eta, s: (
        (y * mp.exp(s - eta)) ** mp.exp(s) * mp.exp(-y * mp.exp(s - eta)) / y / mp.gamma(mp.exp(s))
    ),
}


@pytest.mark.parametrize("name", POSITIVE_LAWS)
@pytest.mark.parametrize(("link", "gate"), GATES)
def test_hurdles(name, link, gate):
    later = [] if name == "poisson" else [-0.4]
    base = Truncated(law_of(later)) if name in ("poisson", "negative_binomial") else hurdle.Amount(make_law(name))
    for y, eta in [(0, 1), (1, -30), (1, 0.5), (40, -8), (40, 20)]:

        def density(eta, gate, *later, y=y):
            passing, stopped = CHANCES[link](gate)
            return passing * POSITIVE_LAWS[name](y, eta, *later) if y else stopped

        assert_matches(hurdle.Hurdle(base, LINKS[link]), {"y": y}, [eta, gate, *later], density)


@pytest.mark.parametrize(("link", "eta"), GATES)
def test_shares(link, eta):
    for y, log_precision in product([1e-200, 1e-9, 0.57, 1 - 1e-12], [-10, 1, 8, 25]):

        def density(eta, log_precision, y=y):
            a, b = (chance * mp.exp(log_precision) for chance in CHANCES[link](eta))
            return mp.mpf(y) ** (a - 1) * (1 - mp.mpf(y)) ** (b - 1) * mp.gamma(a + b) / mp.gamma(a) / mp.gamma(b)

        assert_matches(Beta(LINKS[link]), {"y": y}, [eta, log_precision], density)
