"""The fit at a limit: what is left once some forms have escaped, checked against every row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from glmle.algebra import solve_definite, submatrix
from glmle.arrays import Array, PerRow
from glmle.design.rows import Rows, Sample
from glmle.distributions.base import Distribution
from glmle.distributions.records import DeclaredLimit
from glmle.errors import ConvergenceError, NoEstimateError, NotFiniteError
from glmle.likelihood import Coordinates, Likelihood, Problem
from glmle.likelihood.forms import are_certain, needed_forms, null_space, with_limits
from glmle.optimize.estimate import Estimate
from glmle.optimize.limit import Limit, form_terms, predictor_terms
from glmle.optimize.request import Request
from glmle.optimize.separation import NEAR, candidates, cone_sides, escaping, pair_sides

Solver = Callable[[Problem, Request], Estimate]


def held_in(likelihood: Likelihood, request: Request) -> dict[int, float]:
    """The parameters that no direction may move: those held, and those aliased."""
    return {**dict.fromkeys(likelihood.coordinates.dependent.tolist(), 0.0), **request.fixed}


def _form_limits(distribution: Distribution, estimate: Estimate, rows: Rows) -> list[PerRow]:
    assert estimate.limit is not None
    terms = predictor_terms(rows, estimate.coordinates.param_slices)
    return [estimate.limit.of_rows(form_terms(form, terms)) for form in needed_forms(distribution, rows)]


def _still_telling(problem: Problem, coordinates: Coordinates, theta: Array) -> Problem:
    """A marked problem without the rows that its marks make certain."""
    distribution = problem.distribution

    def tells(rows: Rows) -> Array:
        limits = rows.limits or []
        etas = coordinates.etas(rows, coordinates.load(rows), theta)
        moved = sum(limit != 0 for limit in limits) > 0
        if distribution.row_law.is_certain_only_at_infinity:
            # An outlier or a long ascent can bring a row within rounding of certainty, with no help from the limit.
            etas = [np.zeros_like(eta)[()] for eta in etas]
        return ~are_certain(distribution, rows, distribution.at_limit(rows.response, etas, limits), moved)

    return problem.on(problem.sample.where(tells)).without_silent_groups()


def informative(problem: Problem, estimate: Estimate) -> Problem:
    """The problem as its limit leaves it: without the rows that it predicts perfectly, and the rest marked."""
    if estimate.limit is None:
        return problem
    distribution = problem.distribution
    if distribution.is_conditional:
        # Along one direction the rows of a group have an order, which the whole cone need not give them.
        direction = estimate.limit.direction
        problem, estimate = problem.arranged(direction), copy(estimate)
        estimate.limit = Limit(direction[:, None] / (estimate.coordinates.sizes @ np.abs(direction)), np.ones((1, 1)))

    def limits_of(rows: Rows) -> list[PerRow]:
        limits = _form_limits(distribution, estimate, rows)
        return (
            limits if rows.limits is None else [np.where(old == 0, new, old) for old, new in zip(rows.limits, limits)]
        )

    return _still_telling(problem.on(with_limits(problem.sample, limits_of)), estimate.coordinates, estimate.theta)


def _escaped(rows: Rows) -> Rows:
    return replace(rows, limits=rows.limits and [np.where(mark == 0, 0.0, mark * np.inf)[()] for mark in rows.limits])


def solve_limit(likelihood: Likelihood, marked: Sample, theta: Array, request: Request, solve: Solver) -> Estimate:
    """Fit what the marked forms leave when they escape from theta, and describe the directions that carry them."""
    problem, outer = likelihood.problem, likelihood.coordinates
    remaining = _still_telling(problem.on(marked.map(_escaped)), outer, theta)
    if not remaining.sample.size:
        raise NoEstimateError("No estimate exists: the predictors separate the responses completely.", separated=True)
    undecided = NoEstimateError("The responses are separated, or so nearly that rounding cannot tell.", separated=True)
    held = held_in(likelihood, request)
    null, pivots = null_space(remaining, outer, held)
    if not len(pivots):
        raise undecided
    start = request.start
    if start is not None:
        start = start - null @ np.linalg.solve(null[pivots], start[pivots])
    inner = solve(remaining, replace(request, fixed=held | dict.fromkeys(pivots.tolist(), 0.0), start=start))

    # What is left may itself have a limit, which the rows that went first cannot hinder.
    later = inner.limit or Limit(null[:, :0], np.zeros((0, 0)))
    free = np.column_stack([null, inner.alias_null])
    null = np.column_stack([free, later.null])
    cone = np.vstack([cone_sides(problem.on(marked), outer, null), np.pad(later.cone, ((0, 0), (free.shape[1], 0)))])
    estimate = replace(inner, aliased=outer.dependent, alias_null=outer.null, limit=Limit(null, cone))
    if not _holds_in_every_row(problem, marked, estimate, informative(remaining, inner).sample.size):
        raise undecided
    if problem.distribution.is_conditional:
        return replace(estimate, limit=Limit(null, pair_sides(problem, null)))
    return estimate


def _holds_in_every_row(problem: Problem, marked: Sample, estimate: Estimate, telling: int) -> bool:
    """Whether the limit sends each marked form its own way, and gives all the rows the likelihood that it claims."""
    distribution = problem.distribution

    def agrees(rows: Rows) -> bool:
        pairs = zip(rows.limits or (), _form_limits(distribution, estimate, rows))
        return all(np.all((np.abs(mark) != 1) | (limit == mark * np.inf)) for mark, limit in pairs)

    left = informative(problem, estimate)
    if not all(marked.gather(agrees)) or left.sample.size != telling:
        return False
    value = Likelihood(left, estimate.coordinates).value(estimate.theta)
    return bool(np.isclose(value, estimate.value, rtol=1e-6, atol=1e-6 * problem.sample.mean_weight))


def _if_no_lower(
    likelihood: Likelihood, tried: Sample, theta: Array, value: float, request: Request, solve: Solver
) -> Estimate | None:
    """The limit at which some candidates escape, if it is at least as high as `value`."""
    marked = escaping(likelihood, tried, held_in(likelihood, request))
    if marked is None:
        return None
    try:
        estimate = solve_limit(
            likelihood, marked, theta, replace(request, start=likelihood.coordinates.params(theta)), solve
        )
    except (NoEstimateError, ConvergenceError, NotFiniteError):
        return None
    noise = 1e-13 * abs(value) + 1e-10 * likelihood.problem.sample.mean_weight
    return estimate if estimate.value >= value - noise else None


def fading_limit(
    likelihood: Likelihood, theta: Array, value: float, request: Request, solve: Solver
) -> Estimate | None:
    """The limit towards which an ascent has levelled off. Not every row gains on the way, so only its height tells."""
    if found := _if_no_lower(likelihood, candidates(likelihood, theta, "fading"), theta, value, request, solve):
        return found

    def is_near(limit: DeclaredLimit) -> bool:
        there = replace(likelihood, problem=likelihood.problem.on(_marked_for(likelihood.problem, limit).map(_escaped)))
        return abs(there.value(theta) - value) < NEAR * likelihood.problem.sample.mean_weight

    # The candidates have no form in several predictors, which a declared limit may move.
    near = list(filter(is_near, likelihood.problem.distribution.limits))
    return declared_limit(likelihood, near, theta, value, request, solve)


def declared_limit(
    likelihood: Likelihood, limits: Sequence[DeclaredLimit], theta: Array, value: float, request: Request, solve: Solver
) -> Estimate | None:
    """The first of these limits that is at least as high as `value`, the height at theta."""
    for limit in limits:
        tried = _marked_for(likelihood.problem, limit)
        if found := marked_limit(likelihood, tried, limit.predictor, theta, value, request, solve):
            return found
    return None


def _marked_for(problem: Problem, limit: DeclaredLimit) -> Sample:
    distribution, moving = problem.distribution, (limit.predictor, *limit.along)

    def marked(rows: Rows) -> Rows:
        if not rows.size:
            return rows
        forms = distribution.forms(rows.response)
        marks = [limit.side * np.sign(sum(form.get(a, 0.0) for a in moving)) for form in forms]
        return replace(
            rows,
            limits=[np.where(old == 0, mark, old)[()] for old, mark in zip(rows.limits or [0.0] * len(marks), marks)],
        )

    return problem.sample.map(marked)


def marked_limit(
    likelihood: Likelihood, tried: Sample, predictor: int, theta: Array, value: float, request: Request, solve: Solver
) -> Estimate | None:
    """The limit at which the forms marked in `tried` escape by a predictor's coefficients, if no lower than `value`."""
    problem, coordinates = likelihood.problem, likelihood.coordinates
    own = coordinates.slices[predictor]
    if own.start == own.stop:
        return None
    # One pass shows whether the other parameters could make up the loss.
    there = Likelihood(problem.on(tried.map(_escaped)), coordinates).point(theta)
    rest = np.delete(np.arange(len(theta)), own)
    step = solve_definite(there.information[submatrix(rest, rest)], there.score[rest])
    hope = there.value + (np.inf if step is None else there.score[rest] @ step)
    if not (there.value > -1e30 and hope > value - problem.sample.mean_weight):
        return None
    return _if_no_lower(likelihood, tried, theta, value, request, solve)
