"""Whether some rows can be predicted perfectly, by a linear programme over the directions that leave the rest alone."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy.optimize import linprog

from glmle.arrays import Array
from glmle.design.basis import find_basis
from glmle.design.matrix import for_each_row
from glmle.design.rows import Rows
from glmle.distributions.base import Distribution
from glmle.likelihood import Likelihood, Problem
from glmle.optimize.estimate import NOTHING, blend, distinct_rays, projected

# A row whose log-likelihood is this near its supremum of 0 may be on its way there.
NEARLY_CERTAIN = -1e-2
MARGIN = 1e-8


def escape_signs(distribution: Distribution, rows: Rows) -> Array:
    signs = distribution.escape(rows.response)
    return np.zeros(rows.size, dtype=np.int8) if signs is None else signs


def cone_sides(problem: Problem, null: Array) -> Array:
    """The distinct products with `null` of the rows that are not orthogonal to it, signed so that up is better."""
    distribution = problem.distribution

    def sides(rows: Rows) -> Array:
        block, signs = rows.designs[0].load(), escape_signs(distribution, rows)
        fingerprints = signs * block.matvec(blend(null))
        distinct, first = np.unique(fingerprints, return_index=True)
        chosen = first[np.abs(distinct) > NOTHING]
        return signs[chosen, None] * projected([(block, null)], chosen)

    found = np.concatenate(problem.sample.gather(sides))
    return found[found.any(axis=1)]


def separating_space(likelihood: Likelihood, theta: Array | None, fixed: Mapping[int, float]) -> Array | None:
    """The span of the directions along which some rows become certain and none gets worse, or None.

    Given `theta`, only the rows that are nearly certain there are tried, which is far cheaper.
    """
    problem, coordinates = likelihood.problem, likelihood.coordinates
    distribution, basis = problem.distribution, coordinates.bases[0]

    def is_pinned(rows: Rows) -> Array:
        pinned = escape_signs(distribution, rows) == 0
        if theta is None or pinned.all():
            return pinned
        etas = coordinates.etas(rows, coordinates.load(rows), theta)
        loglike = distribution.loglike(rows.prepared(distribution.prepare), etas)
        return pinned | ~for_each_row(loglike > NEARLY_CERTAIN, rows.size)

    pinned = problem.sample.where(is_pinned)
    if pinned.size == problem.sample.size:
        return None
    if pinned.size:
        held = {j: 0.0 for j in [*fixed, *basis.dependent.tolist()] if j < len(basis.origin)}
        null = find_basis(pinned, 0, problem.columns[0], held).null
    else:
        null = basis.transform / (basis.sizes @ np.abs(basis.transform))
    if not null.shape[1] or not len(sides := cone_sides(problem, null)):
        return None
    scale = np.abs(sides).max(axis=0)
    scale[scale == 0] = 1
    rays, _ = distinct_rays(sides / scale)
    separable = _separable(rays)
    if not separable.any():
        return None
    space = null / scale
    if not separable.all():
        _, strengths, directions = np.linalg.svd(np.linalg.qr(rays[~separable], mode="r"))
        unconstrained = directions[np.count_nonzero(strengths > 1e-7 * strengths[0]) :].T
        space = space @ np.where(np.abs(unconstrained) < 1e-12, 0.0, unconstrained)
    return space / (basis.sizes @ np.abs(space)) if space.shape[1] else None


def _separable(rays: Array) -> Array:
    """The largest set of rays that one direction makes positive while it makes none negative."""
    separable = np.zeros(len(rays), dtype=bool)
    batch = max(200, 5 * rays.shape[1])
    # Few of the constraints bind, so they are added as they are violated.
    active = np.arange(0, len(rays), len(rays) // batch + 1)
    while not separable.all():
        answer = linprog(
            -rays[~separable].mean(axis=0),
            A_ub=-rays[active],
            b_ub=np.zeros(len(active)),
            bounds=(-1, 1),
            options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
        )
        if answer.x is None:
            break
        margins = rays @ answer.x
        violated = np.setdiff1d(np.flatnonzero(margins < -MARGIN / 100), active)
        if len(violated):
            active = np.concatenate([active, violated[np.argsort(margins[violated])[:batch]]])
        elif (margins[~separable] > MARGIN).any():
            separable |= margins > MARGIN
        else:
            break
    return separable
