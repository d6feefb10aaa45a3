"""The rules that carry derivatives through a formula, against mpmath's differentiation of the same formula."""

import mpmath as mp
import numpy as np
import pytest

from glmle.distributions.derivatives import (
    Derivatives,
    log_complement,
    log_difference,
    log_sum,
    log_weighted_sum,
    pairs,
)
from glmle.distributions.rowwise import amend, branch, entrywise, in_chunks, is_zero

POINTS = np.array([[0.3, 2.0, 1.1], [-1.2, 0.4, 0.7], [0.9, 1.5, 3.0]])
NODES, WEIGHTS = np.array([0.5, 1.0, 2.0]), np.array([0.2, 0.5, 0.3])


def sine_of_product(x, y):
    """sin(x y), differentiated by hand in its own two arguments."""
    sine, cosine = np.sin(x * y), np.cos(x * y)
    return Derivatives(sine, (y * cosine, x * cosine), (-y * y * sine, cosine - x * y * sine, -x * x * sine))


RULES = {
    "sum": (lambda a, b, c: 2 + a * b + c + 1 - a * a, None),
    "difference": (lambda a, b, c: 3 - (-(a * c) - b * b - 1), None),
    "product": (lambda a, b, c: 2 * (a * b) * (b + c * a) * 3, None),
    "quotient": (lambda a, b, c: a * b / (c + a * a) / 3 + 2 / (a * c), None),
    "exp": (lambda a, b, c: (a * b - c).exp(), lambda a, b, c: mp.exp(a * b - c)),
    "log": (lambda a, b, c: (a * c + b * b).log(), lambda a, b, c: mp.log(a * c + b * b)),
    "log of a tiny value": (lambda a, b, c: (1e-250 * a * c).log(), lambda a, b, c: mp.log(1e-250 * a * c)),
    "log sum": (lambda a, b, c: log_sum(a * b, c * b), lambda a, b, c: mp.log(mp.exp(a * b) + mp.exp(c * b))),
    "log sum in the tail": (
        lambda a, b, c: log_sum(-1e4 * a * c, b - (20 * c).exp()),
        lambda a, b, c: mp.log(mp.exp(-1e4 * a * c) + mp.exp(b - mp.exp(20 * c))),
    ),
    "log difference": (
        lambda a, b, c: log_difference(a * c, b * a - c),
        lambda a, b, c: mp.log(mp.exp(a * c) - mp.exp(b * a - c)),
    ),
    "log complement near 1": (
        lambda a, b, c: log_complement(-1e-12 * (a * c + b * b)),
        lambda a, b, c: mp.log(-mp.expm1(-1e-12 * (a * c + b * b))),
    ),
    "log complement near 0": (
        lambda a, b, c: log_complement(-20 * a * c - b),
        lambda a, b, c: mp.log1p(-mp.exp(-20 * a * c - b)),
    ),
    "log weighted sum": (
        lambda a, b, c: log_weighted_sum(NODES[:, None] * a * b + c * c, WEIGHTS),
        lambda a, b, c: mp.log(sum(w * mp.exp(node * a * b + c * c) for node, w in zip(NODES, WEIGHTS))),
    ),
    "chain": (
        lambda a, b, c: sine_of_product((a * b).value, (b - c * c).value).chain(a * b, b - c * c),
        lambda a, b, c: mp.sin(a * b * (b - c * c)),
    ),
    "placed": (lambda a, b, c: sine_of_product(c.value, a.value).placed([2, 0], 3), lambda a, b, c: mp.sin(c * a)),
}


def table(derivatives, size=3):
    entries = (derivatives.value, *derivatives.score, *derivatives.hessian)
    return np.array([np.broadcast_to(entry, size) for entry in entries])


@pytest.mark.parametrize("name", RULES)
def test_rule_matches_mpmath(name):
    formula, exact = RULES[name]
    orders = [np.bincount(moved, minlength=3).tolist() for moved in [np.zeros(0, int), [0], [1], [2], *pairs(3)]]
    with mp.workdps(60):
        expected = [[float(mp.diff(exact or formula, point, order)) for point in POINTS.T.tolist()] for order in orders]

    np.testing.assert_allclose(table(formula(*Derivatives.variables(POINTS))), expected, rtol=1e-11, atol=1e-14)


def test_an_array_on_the_left_defers():
    (x,) = Derivatives.variables(POINTS[:1])

    result = POINTS[1] - np.float64(2) * (POINTS[2] * x)

    np.testing.assert_allclose(table(result), [POINTS[1] - 2 * POINTS[2] * POINTS[0], -2 * POINTS[2], np.zeros(3)])


def test_structural_zeros_stay_numbers():
    a, b, _ = Derivatives.variables(POINTS)

    separate = branch(POINTS[0] > 1, lambda a, b: a.exp() - b * b, lambda a, b: log_complement(-a) / 2 + b, a, b)

    assert [is_zero(entry) for entry in separate.score] == [False, False, True]
    assert [is_zero(entry) for entry in separate.hessian] == [False, True, True, False, True, True]


@pytest.mark.parametrize("rule", [log_sum, log_difference, lambda kept, gone: log_sum(gone, kept)])
def test_a_vanished_term_adds_nothing(rule):
    kept = sine_of_product(*POINTS[:2])
    gone = Derivatives(np.array([-np.inf, -1e300, -np.inf]), (np.inf, np.nan), (-np.inf, np.nan, 1.0))

    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(table(rule(kept, gone)), table(kept))


def test_unequal_numbers_of_predictors_are_refused():
    with pytest.raises(ValueError, match="placed"):
        Derivatives.constant(1.0, 2) + Derivatives.constant(1.0, 3)


def test_amend_leaves_its_argument_alone():
    (x,) = Derivatives.variables(POINTS[:1])
    growth = x.exp()

    amended = amend(growth, POINTS[0] > 1.5, lambda x: x * x, x)

    np.testing.assert_array_equal(table(amended)[:, 1], [4, 4, 2])
    np.testing.assert_array_equal(table(amended)[:, 0], table(growth)[:, 0])
    np.testing.assert_array_equal(table(growth), np.exp(POINTS[[0, 0, 0]]))


def test_chunks_give_the_whole():
    x = np.linspace(0, 3, 2500)

    entrywise(np.testing.assert_allclose, in_chunks(sine_of_product, x, 0.7), sine_of_product(x, 0.7))
