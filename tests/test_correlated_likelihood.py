"""Each row's log-likelihood and derivatives in the models with a correlation, against mpmath.

`python tests/test_correlated_likelihood.py` takes a finer grid, and prints the largest errors.
"""

from itertools import product

import mpmath as mp
import numpy as np
import pytest

from glmle.distributions.binomial import Binomial
from glmle.distributions.continuous import CensoredDistribution, make_law
from glmle.distributions.correlated.instrumented import Instrumented
from glmle.distributions.correlated.orthant import log_orthant
from glmle.distributions.correlated.probits import BivariateProbit, SelectedProbit
from glmle.distributions.correlated.selected import Heckman
from glmle.distributions.derivatives import pairs
from glmle.distributions.links import LINKS

RHOS = [-0.9999, -0.93, -0.29, 0.0, 0.74, 0.9999]
CORNERS = [(0, 0), (0.4, -1.3), (-2, 2), (-3, -3.5), (5, -4.9), (6, 7), (-12, 0), (-30, -30), (-37, 30), (1, -1.02)]


@pytest.fixture(autouse=True)
def precise():
    with mp.workdps(40):
        yield


def exact_orthant(h, k, t):
    """The value is the integral of the density over the correlation, from -1. The rest is by differences."""
    h, k, t = map(mp.mpf, (h, k, t))

    def by_t(h, k, t):
        return mp.exp(-(h * h - 2 * mp.tanh(t) * h * k + k * k) * mp.cosh(t) ** 2 / 2) * mp.sech(t) / (2 * mp.pi)

    def by_h(h, k, t):
        return mp.npdf(h) * mp.ncdf((k - mp.tanh(t) * h) * mp.cosh(t))

    def log_density(x):
        return -((h - k) ** 2 * (1 + mp.exp(2 * x)) + (h + k) ** 2 * (1 + mp.exp(-2 * x))) / 8 - mp.log(mp.cosh(x))

    peak = min(max(np.linspace(-8, 8, 33), key=log_density), t)
    first = 0.25 / (1 + abs(mp.diff(log_density, peak)) + mp.sqrt(abs(mp.diff(log_density, peak, 2))))
    cuts = {min(max(peak + side * first * 2**power, -70), t) for side in (-1, 1) for power in range(32)}
    top = log_density(peak)
    cuts = sorted(cuts)
    needed = [k for k, x in enumerate(cuts) if log_density(x) > top - 80]
    cuts = cuts[max(needed[0] - 1, 0) : needed[-1] + 2]
    with mp.workdps(24):
        integral = mp.quad(lambda x: mp.exp(log_density(x) - top), cuts, method="gauss-legendre")
    chance = max(mp.ncdf(min(h, k)) - mp.ncdf(-max(h, k)), 0) + integral * mp.exp(top) / (2 * mp.pi)
    slopes = [by_h, lambda h, k, t: by_h(k, h, t), by_t]
    score = [slope(h, k, t) / chance for slope in slopes]
    bends = [mp.diff(slopes[a], (h, k, t), np.eye(3, dtype=int)[b].tolist()) / chance for a, b in pairs(3)]
    return [mp.log(chance), *score, *(bend - score[a] * score[b] for bend, (a, b) in zip(bends, pairs(3)))]


def exact_derivatives(function, at):
    orders = np.eye(len(at), dtype=int)
    wanted = [0 * orders[0], *orders, *(orders[a] + orders[b] for a, b in pairs(len(at)))]
    return [mp.diff(function, list(map(mp.mpf, at)), order.tolist()) for order in wanted]


def error(found, exact):
    """The largest: relative for an entry above 1, and otherwise absolute."""
    entries = [np.ravel(entry)[0] for entry in (found.value, *found.score, *found.hessian)]
    return np.max([float(abs(entry - truth) / max(abs(truth), 1)) for entry, truth in zip(entries, exact, strict=True)])


def at_row(distribution, response, etas):
    prepared = distribution.prepare({name: np.array([float(value)]) for name, value in response.items()})
    with np.errstate(all="ignore"):
        return distribution.derivatives(
            prepared, [np.array([float(etas[0])]), *(np.array([float(e)]) for e in etas[1:])]
        )


def orthant_error(h, k, rho):
    t = np.arctanh(rho)
    with np.errstate(all="ignore"):
        return error(log_orthant(np.array([float(h)]), np.array([float(k)]), t), exact_orthant(h, k, t))


@pytest.mark.parametrize("rho", RHOS)
def test_the_bivariate_normal_in_every_tail(rho):
    assert np.max([orthant_error(h, k, rho) for h, k in CORNERS]) < 1e-8


def test_rows_of_every_kind_together_are_as_each_alone():
    h, k, rho = np.array([(h, k, rho) for (h, k), rho in product(CORNERS, RHOS)] * 20, dtype=float).T
    with np.errstate(all="ignore"):
        together = log_orthant(h, k, np.arctanh(rho))
        alone = [log_orthant(h[j : j + 1], k[j : j + 1], np.arctanh(rho[j])) for j in range(len(h) // 20)]

    for entry in (lambda each: each.value, lambda each: each.score[2], lambda each: each.hessian[1]):
        np.testing.assert_allclose(entry(together), np.tile([entry(each)[0] for each in alone], 20), 1e-8, 1e-9)


@pytest.mark.parametrize("distribution", [BivariateProbit(), SelectedProbit()])
@pytest.mark.parametrize("first, second", list(product([-1, 1], repeat=2)))
def test_each_cell_of_two_probits(distribution, first, second):
    etas = (-6.0, 1.5, np.arctanh(0.9999))
    signs = np.array([first, second, first * second])
    exact = np.array(exact_orthant(*signs * etas)) * [1, *signs, *(signs[a] * signs[b] for a, b in pairs(3))]
    response = {"y": first > 0, "other": second > 0}
    if isinstance(distribution, SelectedProbit) and second < 0:
        response["y"], exact = np.nan, exact_derivatives(lambda _, select, t: mp.log(mp.ncdf(-select)), etas)

    assert error(at_row(distribution, response, etas), exact) < 1e-8


def given(error, t):
    """The mean and the standard deviation of one standard normal error, given the other."""
    return mp.tanh(t) * error, mp.sqrt(1 - mp.tanh(t) ** 2)


def log_normal(y, mean, sd):
    return mp.log(mp.npdf(y, mean, sd))


def heckman(mean, select, log_scale, t):
    shift, sd = given((1 - mean) / mp.exp(log_scale), t)
    return log_normal(1, mean, mp.exp(log_scale)) + mp.log(mp.ncdf((select + shift) / sd))


def iv_probit(mean, first, first_log_scale, t):
    shift, sd = given((1 - first) / mp.exp(first_log_scale), t)
    return log_normal(1, first, mp.exp(first_log_scale)) + mp.log(mp.ncdf(-(mean + shift) / sd))


def iv_tobit(censored):
    def loglike(mean, log_scale, first, first_log_scale, t):
        shift, sd = (each * mp.exp(log_scale) for each in given((1 - first) / mp.exp(first_log_scale), t))
        own = mp.log(mp.ncdf(0, mean + shift, sd)) if censored else log_normal(0, mean + shift, sd)
        return log_normal(1, first, mp.exp(first_log_scale)) + own

    return loglike


TOBIT = Instrumented(CensoredDistribution(make_law("normal")))
ROWS = {
    "selected": (Heckman(), {"y": 1, "other": 1}, heckman),
    "unselected": (Heckman(), {"y": np.nan, "other": 0}, lambda _, select, *rest: mp.log(mp.ncdf(-select))),
    "iv_probit": (Instrumented(Binomial(LINKS["probit"])), {"y": 0, "other": 1}, iv_probit),
    "iv_tobit, exact": (TOBIT, {"lower": 0, "upper": 0, "other": 1}, iv_tobit(False)),
    "iv_tobit, censored": (TOBIT, {"lower": -np.inf, "upper": 0, "other": 1}, iv_tobit(True)),
}


def row_error(name, h, k, rho):
    distribution, response, loglike = ROWS[name]
    etas = (h, *[0.2] * (distribution is TOBIT), k, -0.3 * bool(h), np.arctanh(rho))
    return error(at_row(distribution, response, etas), exact_derivatives(loglike, etas))


@pytest.mark.parametrize("name", ROWS)
def test_a_row_with_one_normal_response(name):
    points = product([(0, 0), (-30, -30), (37, -25)], [-0.9999, 0.3, 0.9999])

    assert np.max([row_error(name, h, k, rho) for (h, k), rho in points]) < 1e-8


if __name__ == "__main__":
    mp.mp.dps = 40
    limits = [-37, -8, -2, 0, 2.1, 8.1, 37]
    rhos = [0, *(side * rho for side in (-1, 1) for rho in (0.05, 0.3, 0.75, 0.92, 0.93, 0.99, 0.9999))]
    grid = [(h, k, rho) for h, k, rho in product(limits, limits, rhos) if h <= k]
    print("bivariate normal", len(grid), max((np.nan_to_num(orthant_error(*at), nan=np.inf), at) for at in grid))
    grid = list(product(limits[::3], limits[::3], [0, -0.75, 0.75, -0.9999, 0.9999]))
    for each in ROWS:
        print(each, len(grid), max((np.nan_to_num(row_error(each, *at), nan=np.inf), at) for at in grid))
