"""Forms: the linear functions of a row's predictors that may go to infinity, and the directions that move none."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.basis import condition, find_centers
from glmle.design.matrix import for_each_row
from glmle.design.rows import Rows, Sample
from glmle.distributions.base import Distribution, Etas, Form
from glmle.distributions.derivatives import pairs
from glmle.likelihood.coordinates import Coordinates
from glmle.likelihood.problem import Problem, fixed_within

# Stands for an infinite logarithm or logit: its exponential is far past rounding, and its powers do not overflow.
FAR = 100.0


def near_limit(etas: Etas) -> list[PerRow]:
    """Finite predictors that give the limit's likelihood. An undetermined one does not matter to its row."""
    return [np.nan_to_num(eta, nan=0.0, posinf=FAR, neginf=-FAR) for eta in etas]


def needed_forms(distribution: Distribution, rows: Rows) -> list[Form]:
    """The forms of the fitted rows, with no weight in the rows whose likelihood does not depend on them."""
    needed = distribution.needed(rows.response)
    return [{a: weight * needed[a] for a, weight in form.items()} for form in distribution.forms(rows.response)]


def is_present(form: Form) -> PerRow:
    return sum(np.abs(weight) for weight in form.values()) > 0


def are_certain(distribution: Distribution, rows: Rows, etas: Etas, moved: PerRow = True) -> Array:
    """Which of the rows that a limit has `moved` to these predictors it predicts perfectly."""
    distribution = distribution.row_law
    escape, etas = distribution.escape(rows.response), etas[: len(distribution.predictors)]
    certain = np.zeros(rows.size, dtype=bool) if escape is None else for_each_row(escape * etas[0] == np.inf, rows.size)
    if np.any(moved & ~certain) and len(etas) > 1:
        at = distribution.derivatives(rows.prepared(distribution.prepare), near_limit(etas))
        curvature = sum(np.abs(np.nan_to_num(entry, nan=0.0)) for entry in at.hessian)
        certain = certain | (moved & (np.abs(at.value) + curvature < 1e-30))
    return certain


def with_limits(sample: Sample, limits_of: Callable[[Rows], Sequence[PerRow]]) -> Sample:
    """The rows, each marked with where its forms go."""

    def of_block(rows: Rows) -> Array:
        return np.array([for_each_row(limit, rows.size) for limit in limits_of(rows)], dtype=float).T

    def marked(rows: Rows) -> Rows:
        if not rows.size:
            return rows
        # A predictor that is one number for all rows must stay so.
        limits = [each[0] if (each == each[0]).all() else each.copy() for each in rows.join(of_block).T]
        return replace(rows, limits=limits)

    return sample.map(marked)


def null_space(problem: Problem, outer: Coordinates, fixed: Mapping[int, float]) -> tuple[Array, Array]:
    """The directions of the parameters not `fixed` that move only marked forms, and a parameter to stand for each.

    Of two parameters that cannot be told apart, the later stands for their direction.
    """
    distribution, equations = problem.distribution, problem.equations
    sample = problem.sample.where(lambda rows: np.any([is_present(f) for f in _unmarked(distribution, rows)], axis=0))
    order = np.concatenate([problem.columns[members[0]].order + part.start for members, part in equations])
    order = order[~np.isin(order, list(fixed))]
    if not sample.size:
        return np.eye(len(outer.origin))[:, order] / outer.sizes[order], order

    plans = [(members[0], problem.columns[members[0]], part) for members, part in equations]
    centers = np.concatenate([find_centers(sample, a, plan, fixed_within(fixed, part)) for a, plan, part in plans])
    plain = Coordinates.plain([len(plan.order) for plan in problem.columns], distribution.owners)

    def mean_products(derived: Array) -> Array:
        total, weight = sample.sum(
            lambda rows: (_products(distribution, rows, plain, centers, derived), rows.total(1.0))
        )
        return total / weight

    found = condition(mean_products, order, centers)
    intercepts = [(part.start + plan.intercept, part) for _, plan, part in plans if plan.intercept is not None]
    null, sizes = found.null(centers, intercepts), found.deviations + np.abs(centers)
    return null / (np.where(sizes > 0, sizes, outer.sizes) @ np.abs(null)), found.dependent


def _unmarked(distribution: Distribution, rows: Rows) -> list[dict[int, Array]]:
    forms = needed_forms(distribution, rows)
    return [
        {a: for_each_row(weight * (limit == 0), rows.size) for a, weight in form.items()}
        for form, limit in zip(forms, rows.limits or [0] * len(forms))
    ]


def _products(distribution: Distribution, rows: Rows, plain: Coordinates, centers: Array, derived: Array) -> Array:
    """The cross-products of the unmarked forms' centred columns, followed by their combinations `derived`."""
    blocks = [design.load(centers[part]) for design, part in zip(rows.designs, plain.param_slices)]
    forms, count = _unmarked(distribution, rows), len(blocks)
    triangle = [sum((rows.weighted(f[a] * f[b]) for f in forms if a in f and b in f), 0.0) for a, b in pairs(count)]
    own = plain.matrix(blocks, triangle)
    if not derived.size:
        return own
    # A combination cancels within each row, before anything is squared.
    moves = [block.products_of(np.arange(rows.size), derived[part]).T for block, part in zip(blocks, plain.slices)]
    inner, pulls = np.zeros((derived.shape[1],) * 2), [np.zeros_like(move) for move in moves]
    for form in forms:
        values = np.sum([weight * moves[a] for a, weight in form.items()], axis=0)
        inner += rows.weighted(values) @ values.T
        for a, weight in form.items():
            pulls[a] += rows.weighted(weight) * values
    across = np.array([plain.vector(blocks, each) for each in zip(*pulls)])
    return np.block([[own, across.T], [across, inner]])
