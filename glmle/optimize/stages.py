"""Estimates that are found in stages, each of which holds the equations of the others."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from glmle.design.basis import Basis
from glmle.errors import NoEstimateError
from glmle.likelihood import Coordinates, Likelihood, Problem
from glmle.optimize.estimate import Estimate, estimate_at
from glmle.optimize.infinite import Solver, informative
from glmle.optimize.limit import Limit
from glmle.optimize.request import Request


def in_stages(problem: Problem, request: Request, solve: Solver) -> Estimate:
    parts = [np.arange(part.start, part.stop) for _, part in problem.equations]
    solution, remaining, stages = np.zeros(sum(map(len, parts))), problem, list[Estimate]()
    bases: dict[int, Basis] = {}
    for stage in problem.distribution.stages:
        others = [j for a, part in enumerate(parts) if a not in stage.predictors for j in part.tolist()]
        own = replace(request, fixed={**request.fixed, **{j: solution[j] for j in others}}, start=None)
        try:
            estimate = solve(replace(remaining, distribution=stage.distribution), own)
        except NoEstimateError as error:
            raise NoEstimateError(f"{stage.failure} {error}", error.adrift) from None
        bases |= {a: estimate.coordinates.bases[a] for a in stage.predictors}
        solution, remaining = estimate.solution, informative(remaining, estimate)
        stages.append(estimate)

    coordinates = Coordinates([bases[a] for a in sorted(bases)])
    point = Likelihood(remaining, coordinates).point(coordinates.theta(solution))
    whole = estimate_at(coordinates, point, [(point.theta, point.value)])
    aliased = np.concatenate([each.aliased for each in stages])
    alias_null = np.column_stack([each.alias_null for each in stages])
    limits = [each.limit for each in stages if each.limit is not None]
    limit = None
    if limits:
        # A limit's directions include those that are aliased.
        null = np.column_stack([*(each.null for each in limits), alias_null])
        limit = Limit(null, np.pad(block_diag(*(each.cone for each in limits)), ((0, 0), (0, len(aliased)))))
    return replace(whole, aliased=aliased, alias_null=alias_null, limit=limit, method="two_step")
