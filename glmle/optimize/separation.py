"""Which forms can go to infinity together, by a linear programme over the directions that leave the rest alone.

A sample's marks say where each form of each row goes: an infinity if it has escaped, and +1 or -1 if it might.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import numpy as np
from scipy import sparse

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows, Sample
from glmle.distributions.base import Distribution
from glmle.likelihood import Coordinates, Likelihood, Problem
from glmle.likelihood.forms import near_limit, needed_forms, null_space, with_limits
from glmle.optimize.limit import (
    MARGIN,
    NOTHING,
    Term,
    as_rays,
    by_projection,
    column_scale,
    distinct_rays,
    form_terms,
    predictor_terms,
    projections,
    widest_direction,
)

# A row whose log-likelihood is this near its limit may be on its way there.
NEAR = 1e-2

# Whether to try every form along which a row never falls, only those near their limit, or fading ones as well.
Scope = Literal["all", "near", "fading"]


def _old_marks(rows: Rows, count: int) -> list[PerRow]:
    return rows.limits or [0.0] * count


def candidates(likelihood: Likelihood, theta: Array, scope: Scope) -> Sample:
    """The sample, with the forms that might escape from theta marked +1 or -1."""
    distribution = likelihood.problem.distribution
    fading = distribution.fading if scope == "fading" else []

    def signs_of(rows: Rows, _: list[Block], etas: list[PerRow]) -> list[PerRow]:
        signs = distribution.signs(rows.response)
        for s, form in enumerate(distribution.forms(rows.response)):
            if len(form) == 1 and set(form) <= set(fading):
                up, down = (_gap_to_limit(distribution, rows, etas, s, side) for side in (1, -1))
                signs[s] = np.where(np.fmin(up, down) < NEAR, np.where(down < np.nan_to_num(up, nan=np.inf), -1, 1), 0)
            elif scope != "all" and np.any(signs[s]) and not distribution.is_grouped:
                signs[s] = signs[s] * (_gap_to_limit(distribution, rows, etas, s, signs[s]) < NEAR)
        return [np.where(old == 0, sign, old) for old, sign in zip(_old_marks(rows, len(signs)), signs)]

    return with_limits(likelihood.problem.sample, likelihood.on_blocks(theta, signs_of))


def _gap_to_limit(distribution: Distribution, rows: Rows, etas: list[PerRow], form: int, side: PerRow) -> PerRow:
    """How much each row's log-likelihood changes as one form goes to infinity on a side."""
    prepared, escape = rows.prepared(distribution.prepare), distribution.escape(rows.response)
    limits: list[PerRow] = [0.0] * len(distribution.forms(rows.response))
    limits[form] = np.where(side == 0, 0.0, side * np.inf)[()]
    far = distribution.at_limit(rows.response, etas, limits)
    there = distribution.loglike(prepared, near_limit(far))
    if escape is not None:
        there = np.where(escape * far[0] == np.inf, 0.0, there)
    return np.abs(there - distribution.loglike(prepared, etas))


def _signed_terms(
    distribution: Distribution, rows: Rows, coordinates: Coordinates, signs: Sequence[PerRow]
) -> list[list[Term]]:
    """Each form, signed so that up is the way to its limit."""
    predictors = predictor_terms(rows, coordinates.param_slices)
    return [
        form_terms({a: weight * sign for a, weight in form.items()}, predictors)
        for form, sign in zip(needed_forms(distribution, rows), signs)
    ]


def _tentative(rows: Rows) -> list[PerRow]:
    return [np.where(np.abs(mark) == 1, mark, 0.0) for mark in rows.limits or ()]


def cone_sides(
    problem: Problem, coordinates: Coordinates, null: Array, signs_of: Callable[[Rows], Sequence[PerRow]] = _tentative
) -> Array:
    """The distinct products with `null` of the forms that are marked to escape and that it moves."""
    distribution = problem.distribution

    def of_block(rows: Rows) -> Array:
        forms = _signed_terms(distribution, rows, coordinates, signs_of(rows))
        return np.concatenate([projections(terms, null)[0] for terms in forms])

    sides = np.concatenate(problem.sample.gather(of_block))
    return sides[sides.any(axis=1)]


def pair_sides(problem: Problem, null: Array) -> Array:
    """The sides of a conditional likelihood's cone, which asks only that no failure outrun a success of its group."""

    def of_block(rows: Rows) -> Array:
        products, which = projections([Term(rows.designs[0].load(), slice(None))], null)
        cells, y = rows.runs.spread(np.arange(rows.runs.count)) * len(products) + which, rows.response["y"]
        shape = (rows.runs.count, len(products))
        successes, failures = (
            sparse.csr_array((np.ones(len(each)), np.divmod(each, len(products))), shape)
            for each in (np.unique(cells[y > 0]), np.unique(cells[y < 1]))
        )
        higher, lower = (successes.T @ failures).nonzero()
        sides = products[higher] - products[lower]
        return np.where(np.abs(sides) > NOTHING, sides, 0.0)

    sides = np.concatenate(problem.sample.gather(of_block))
    return sides[sides.any(axis=1)]


def escaping(likelihood: Likelihood, marked: Sample, fixed: Mapping[int, float]) -> Sample | None:
    """The sample with only those of its candidates marked that one direction carries away; None if none can go."""
    problem, coordinates = likelihood.problem.on(marked), likelihood.coordinates
    distribution = problem.distribution
    if not any(marked.gather(lambda rows: any(np.any(sign) for sign in _tentative(rows)))):
        return None
    space, _ = null_space(problem, coordinates, fixed)
    if space.shape[1] == coordinates.size:
        # Every direction is open, and these are well conditioned.
        space = coordinates.transform / (coordinates.sizes @ np.abs(coordinates.transform))
    if not space.shape[1] or not len(sides := cone_sides(problem, coordinates, space)):
        return None
    scale = column_scale(sides)
    direction = widest_direction(distinct_rays(sides / scale)[0])
    if not direction.any():
        return None

    def is_carried(products: Array) -> Array:
        return as_rays(products / scale) @ direction > MARGIN / 2

    def marks_of(rows: Rows) -> list[PerRow]:
        signs = _tentative(rows)
        carried = [by_projection(t, space, is_carried) for t in _signed_terms(distribution, rows, coordinates, signs)]
        return [np.where(np.isinf(old), old, sign * each) for old, sign, each in zip(rows.limits or (), signs, carried)]

    return with_limits(marked, marks_of)
