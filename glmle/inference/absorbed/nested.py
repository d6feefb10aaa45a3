"""Comparing a smaller model with a larger one that has absorbed effects."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from glmle.algebra import solve_definite
from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.distributions.derivatives import pairs
from glmle.errors import DataError
from glmle.likelihood import Coordinates, Problem
from glmle.likelihood.absorbed.columns import Columns
from glmle.likelihood.absorbed.coordinates import WithEffects
from glmle.likelihood.absorbed.joint import JointLikelihood, terms_of
from glmle.likelihood.absorbed.panel import Panel, Terms, unrelated_effects
from glmle.likelihood.problem import rows_of, with_rows


def with_any_effects(problem: Problem) -> Coordinates:
    """Coordinates for all the columns that are not aliased, with effects that no smaller set of factors can give."""
    own, counts = Columns.of(Panel(problem), {}, careful=True).coordinates({}), problem.columns[0].levels
    return WithEffects.of(own, unrelated_effects(sum(counts)), counts)


def _centred_on(problem: Problem, etas: list[PerRow], held: Iterable[int]) -> JointLikelihood:
    """The likelihood whose predictors are these when its effects and coordinates are zero."""
    fixed = dict.fromkeys(held, 0.0)
    columns = Columns.of(Panel(with_rows(problem, replace(rows_of(problem), offsets=etas))), fixed, careful=True)
    return JointLikelihood(columns.panel, columns.coordinates(fixed))


def _newton_step(
    joint: JointLikelihood, terms: Callable[[Rows, list[Block], list[PerRow]], Terms]
) -> tuple[Array, Array]:
    """The score at zero, and its product with the inverse of the information; NaN if that is not positive."""
    at_zero = joint.given(np.zeros(joint.panel.size)).on_blocks(np.zeros(joint.coordinates.size), terms)
    _, score, information = joint.panel.evaluate(joint.coordinates, at_zero)
    (shifts, left), (of_effects, own) = information.swept(), joint.split(score)
    theta = solve_definite(left, own - of_effects @ shifts)
    if theta is None:
        return score, score * np.nan
    return score, np.concatenate([information.effects.solve(of_effects[:, None])[:, 0] - shifts @ theta, theta])


def can_give(problem: Problem, targets: list[PerRow]) -> bool:
    """Whether some effects and coefficients give these predictors."""
    gaps = [(0.0 if offset is None else offset) - target for offset, target in zip(rows_of(problem).offsets, targets)]
    joint = _centred_on(problem, gaps, ())

    def least_squares(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> Terms:
        return blocks, 0.0, [-eta for eta in etas], [float(a == b) for a, b in pairs(len(etas))]

    def squares(at: Array) -> float:
        effects, theta = joint.split(at)
        return joint.given(effects).sum(theta, lambda rows, _, etas: [rows.total(sum(eta**2 for eta in etas))])[0]

    _, nearest = _newton_step(joint, least_squares)
    return squares(nearest) <= 1e-12 * squares(0 * nearest)


def score_at(problem: Problem, etas: list[PerRow], held: Iterable[int]) -> float:
    """Rao's statistic at these predictors, with the expected information for the models that have it."""
    joint, distribution = _centred_on(problem, etas, held), problem.distribution

    def terms(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> Terms:
        try:
            return terms_of(distribution, rows, blocks, etas, expected=True)
        except DataError:
            return terms_of(distribution, rows, blocks, etas)

    def by_scores(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> Terms:
        u, weights = terms_of(distribution, rows, blocks, etas)[2], rows.weighted(1.0)
        return blocks, 0.0, u, [u[a] * u[b] / weights for a, b in pairs(len(u))]

    # Far from the larger model's maximum its curvature may have either sign, but the scores' variance has one.
    statistic = np.dot(*_newton_step(joint, terms))
    return float(np.dot(*_newton_step(joint, by_scores)) if np.isnan(statistic) else statistic)
