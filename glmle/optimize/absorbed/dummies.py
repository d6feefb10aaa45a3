"""A small panel's effects as dummy columns, so that the ordinary search for the highest maximum can suggest a start."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from glmle.algebra import consecutive
from glmle.arrays import Array
from glmle.design.basis import ColumnPlan
from glmle.design.matrix import Coded
from glmle.errors import ConvergenceError, NoEstimateError
from glmle.likelihood import Problem
from glmle.likelihood.absorbed.joint import JointLikelihood
from glmle.likelihood.problem import rows_of, with_rows
from glmle.optimize.request import Request
from glmle.optimize.solve import solve

MOST_LEVELS, MOST_ROWS = 100, 25_000


def start_from_dummies(joint: JointLikelihood, fixed: Mapping[int, float]) -> Iterator[Array]:
    """The effects and coordinates of the fit with dummies, if that is quick and has an estimate."""
    panel, count = joint.panel, joint.panel.size
    if count > MOST_LEVELS or panel.sample.size > MOST_ROWS:
        return
    try:
        estimate = solve(_with_dummies(panel.problem), Request({count + j: value for j, value in fixed.items()}))
    except (ConvergenceError, NoEstimateError):
        return
    effects, params = np.split(estimate.solution, [count])
    yield np.concatenate([effects, joint.coordinates.theta(params)])


def _with_dummies(problem: Problem) -> Problem:
    """With a column for each level, ahead of the others."""
    rows, (plan, *later) = rows_of(problem), problem.columns
    design, count = rows.designs[0], sum(plan.levels)
    coded = [part._replace(positions=count + part.positions) for part in design.coded]
    for codes, size, part in zip(design.levels, plan.levels, consecutive(plan.levels)):
        coded.append(Coded(codes, None, np.eye(size), np.arange(part.start, part.stop)))
    design = replace(design, width=count + design.width, positions=count + design.positions, coded=coded, levels=())
    plan = ColumnPlan(np.concatenate([np.arange(count), count + plan.order]), None, plan.numeric[:0])
    return replace(with_rows(problem, replace(rows, designs=[design, *rows.designs[1:]])), columns=[plan, *later])
