"""From a problem with absorbed effects to its estimate."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from glmle.arrays import Array
from glmle.errors import ConvergenceError, NoEstimateError
from glmle.likelihood import Problem
from glmle.likelihood.absorbed.columns import Columns
from glmle.likelihood.absorbed.panel import Panel
from glmle.likelihood.absorbed.rank import effects_rank
from glmle.likelihood.problem import rows_of
from glmle.optimize.absorbed.ascent import Separated, climb, in_own_columns, is_well_conditioned
from glmle.optimize.absorbed.estimate import AbsorbedEstimate, Identification
from glmle.optimize.absorbed.limit import LevelLimit, cell_keys
from glmle.optimize.absorbed.separation import Direction, cone_of, perfect_levels
from glmle.optimize.estimate import Estimate
from glmle.optimize.limit import Limit
from glmle.optimize.request import Request


def solve_absorbed(problem: Problem, request: Request) -> Estimate:
    """Set aside the rows that can be predicted perfectly, as they come to light, and fit the others."""
    priorities, is_left = perfect_levels(problem)
    is_telling, direction, careful = is_left.copy(), None, False
    while True:
        if not is_telling.any():
            raise NoEstimateError(
                "No estimate exists: the predictors and the effects separate the responses completely.", separated=True
            )
        panel = Panel(problem, is_telling)
        columns = Columns.of(panel, request.fixed, careful=careful)
        coordinates = columns.coordinates(request.fixed)
        held = {**dict.fromkeys(coordinates.dependent.tolist(), 0.0), **request.fixed}
        coordinates = columns.coordinates(held) if len(coordinates.dependent) else coordinates
        try:
            inner = climb(columns, coordinates, replace(request, fixed=held))
        except Separated as found:
            own = found.direction
            own = own._replace(effects=own.effects + columns.effects_of(own.coefficients))
            direction = own if direction is None else _after(problem, direction, own, is_left & ~is_telling)
            is_telling[found.rows if panel.order is None else panel.order[found.rows]] = False
            continue
        except (ConvergenceError, NoEstimateError):
            if columns.is_exact or request.maxiter is not None:
                raise
            careful = True
            continue
        if is_well_conditioned(columns, inner):
            break
        careful = True

    inner = in_own_columns(columns, inner)
    aliased, alias_null, alias_effects = _dependence(columns, held, request)
    null, effects = alias_null[:, :0], alias_effects[:, :0]
    if len(aliased) and not is_telling.all():
        # What only the informative rows cannot tell apart is infinite or undetermined, and not aliased.
        whole = Columns.of(Panel(problem), request.fixed, careful=columns.is_exact, doubted=aliased.tolist())
        aliased, alias_null, alias_effects = _dependence(whole, held, request)
        unaliased = replace(request, fixed={**dict.fromkeys(aliased.tolist(), 0.0), **request.fixed})
        _, null, effects = _dependence(columns, held, unaliased)

    identification, limit = Identification(problem, is_telling), inner.limit
    if limit is not None or not is_telling.all():
        cone, width = np.zeros((0, null.shape[1])), len(columns.sizes)
        if direction is not None:
            cone = cone_of(problem, is_left & ~is_telling, columns.panel, Direction(null[:width], effects), direction)
        limit = _limit(identification, Limit(null, cone), effects, inner.limit, priorities, direction)
    estimate = replace(inner, aliased=aliased, alias_null=alias_null, limit=limit)
    return AbsorbedEstimate.of(estimate, identification, alias_effects)


def rank_of(problem: Problem) -> int:
    """The number of parameters that are not aliased, with any absorbed effects."""
    if not problem.columns[0].levels:
        return problem.coordinates({}).size
    with np.errstate(all="ignore"):
        return Columns.of(Panel(problem), {}, careful=True).coordinates({}).size + effects_rank(problem)


def _dependence(columns: Columns, held: dict[int, float], request: Request) -> tuple[Array, Array, Array]:
    """The dependent columns, their null vectors, and the effects that go with those."""
    if len(held) == len(request.fixed):
        size = columns.panel.problem.equations[-1][1].stop
        return np.zeros(0, dtype=np.intp), np.zeros((size, 0)), np.zeros((columns.panel.size, 0))
    coordinates = columns.coordinates(request.fixed)
    return coordinates.dependent, coordinates.null, columns.effects_of(coordinates.null)


def _after(problem: Problem, first: Direction, second: Direction, carried: Array) -> Direction:
    """One direction for two. The second may hinder the rows that the first has `carried` away, so it goes slower."""
    rows, counts = rows_of(problem).take(np.flatnonzero(carried)), problem.columns[0].levels
    hindrance = -second.of(rows, counts) / first.of(rows, counts)
    return second.plus(first, 1 + 2 * max(hindrance.max(), 0.0))


def _limit(
    identification: Identification,
    own: Limit,
    effects: Array,
    later: Limit | None,
    priorities: Array,
    direction: Direction | None,
) -> LevelLimit:
    problem = identification.problem
    later = later or Limit(own.null[:, :0], np.zeros((0, 0)))
    limit = LevelLimit(
        null=np.column_stack([own.null, later.null]),
        cone=block_diag(own.cone, later.cone),
        counts=problem.columns[0].levels,
        effects=np.pad(effects, ((0, 0), (0, later.null.shape[1]))),
        priorities=priorities,
        carrier=direction,
        loose=None if direction is None else identification.loose,
        cells=np.zeros(0, dtype=np.int64),
        find_witnesses=identification.witnesses_of,
    )
    certain = np.flatnonzero(~identification.is_telling)
    levels = [codes[certain] for codes in rows_of(problem).designs[0].levels]
    doubtful = limit.is_doubtful(levels)
    limit.cells = np.unique(cell_keys([codes[doubtful] for codes in levels]))
    return limit
