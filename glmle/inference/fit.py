"""An estimate together with its data, and the figures that follow from the two."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array, PerRow
from glmle.design.dataset import Part
from glmle.design.equation import Equation
from glmle.design.grouped import count_groups
from glmle.design.layout import LEVEL, Layout
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.errors import ConvergenceError, NoEstimateError, NotFiniteError, warn
from glmle.inference.specification import Specification
from glmle.likelihood import Likelihood, Problem
from glmle.optimize.estimate import Estimate
from glmle.optimize.infinite import informative
from glmle.optimize.methods import maximum
from glmle.optimize.request import Request


def _null_layout(layout: Layout, equation: Equation) -> Layout:
    """What the null model keeps of a predictor's columns."""
    if layout.is_stratified:
        return layout
    if LEVEL in layout.levels:
        return layout.part([LEVEL])[0]
    return Layout.of_columns(["Intercept"], 0) if equation.null_size else Layout.of_columns([], None, [])


def is_outdone(estimate: Estimate) -> bool:
    return any(-np.inf < gap < 0 for gap in estimate.rivals)


def warn_if_outdone(estimate: Estimate, model: str) -> None:
    """A model that is fitted only for comparison has no summary, in which this would be said."""
    if is_outdone(estimate):
        warn(
            f"{model} is taken at its highest maximum, but its likelihood is higher still along a path that reaches "
            "none. Comparisons with it are in doubt."
        )


@dataclass
class Fit:
    spec: Specification
    estimate: Estimate
    # Figures that took a pass over the data. They are saved, and outlive the data.
    figures: dict[str, Any] = field(default_factory=dict)

    def figure(self, name: str, compute: Callable[[], Any]) -> Any:
        if name not in self.figures:
            self.figures[name] = compute()
        return self.figures[name]

    def compute_figures(self) -> None:
        """Everything that a summary needs."""
        _ = self.llf, self.path_loglikes
        if self.spec.function is None:
            _ = self.llnull, self.dispersion, self.tally, self.certain_count, self.group_counts

    @property
    def llf(self) -> float:
        return self.figure("llf", lambda: self.spec.loglike(self.estimate.value))

    @property
    def path_loglikes(self) -> list[float]:
        return self.figure("path", lambda: [self.spec.loglike(value) for _, value in self.estimate.path])

    @property
    def llnull(self) -> float:
        return self.figure("llnull", lambda: self.spec.loglike(self.null_value))

    @property
    def null_value(self) -> float:
        return self.figure("null_value", self._fit_null if self.spec.own is None else self._own_null)

    @property
    def tally(self) -> dict[str, int]:
        return self.figure("tally", self.spec.dataset.tally)

    @property
    def group_counts(self) -> dict[str, int]:
        """How many groups there are, of what sizes, and how many carry no information. Empty if there are none."""
        spec = self.spec
        if not spec.is_grouped:
            return {}
        return self.figure("groups", lambda: count_groups(spec.dataset.sample, spec.problem.sample))

    @property
    def certain_count(self) -> int:
        """The number of observations that a limit predicts perfectly."""
        if self.estimate.limit is None:
            return 0
        return self.figure(
            "certain_count", lambda: int(self.spec.problem.sample.count - self.likelihood.problem.sample.count)
        )

    @property
    def dispersion(self) -> float:
        """Pearson's estimate where the family has a dispersion to estimate, otherwise 1."""
        return self.figure("dispersion", self._pearson_dispersion) if self.spec.free_dispersion else 1.0

    @property
    def df_resid(self) -> float:
        return self.spec.nobs - self.estimate.rank

    @property
    def df_model(self) -> int:
        return self.estimate.rank - sum(equation.null_size for equation in self.spec.equations)

    @property
    def parameter_count(self) -> int:
        """What AIC charges for."""
        return self.estimate.rank + self.spec.counts_dispersion

    @property
    def has_intercept(self) -> bool:
        if self.spec.absorbed:
            return True
        return self.spec.function is None and self.spec.dataset.recipe.layouts[0].intercept is not None

    @cached_property
    def likelihood(self) -> Likelihood:
        """The log-likelihood of the informative rows, in the estimate's coordinates."""
        return Likelihood(informative(self.spec.problem, self.estimate), self.estimate.coordinates)

    def refit(self, fixed: Mapping[int, float], start: Array | None = None, *, search: bool = True) -> Estimate:
        """The maximum with some parameters held, under the same penalty."""
        request = Request(fixed, start, firth=self.estimate.penalty is not None, search=search)
        return maximum(self.spec.function or self.spec.own or self.spec.problem, request)

    def row_wise(self, function: Callable[[Rows, list[Block], list[PerRow]], PerRow], name: str | None = None) -> Any:
        """`function(rows, blocks, etas)` for each fitted row, as a Series; on Dask, a lazy one."""
        self.spec.require_distribution()
        estimate, distribution = self.estimate, self.spec.distribution

        def of_block(rows: Rows) -> PerRow:
            blocks = estimate.coordinates.load(rows)
            return function(rows, blocks, estimate.etas(distribution, rows, blocks, fitted=True))

        def of_part(part: Part) -> pd.Series:
            values = part.rows.join(of_block) if part.rows.size else np.zeros(0)
            return pd.Series(values, index=part.reading.table.index.view(), name=name, copy=False)

        return self.spec.dataset.parts.rowwise(of_part)

    def _fit_null(self) -> float:
        """As in R: the offset, with an intercept if the formula has one; and no covariates on the other predictors."""
        problem = self.spec.problem
        own = self.spec.dataset.recipe.layouts
        layouts = [
            _null_layout(layout, self.spec.equations[owner]) for layout, owner in zip(own, problem.distribution.owners)
        ]

        def without_covariates(rows: Rows) -> Rows:
            levels = {LEVEL: rows.response.get("y", np.zeros(0, dtype=np.intp))}
            designs = [
                design if layout.is_stratified else layout.design(levels, rows.size)
                for layout, design in zip(layouts, rows.designs)
            ]
            return replace(rows, designs=designs)

        sample, columns = problem.sample.map(without_covariates), [layout.columns for layout in layouts]
        try:
            null = maximum(Problem(problem.distribution, sample, columns), Request())
        except NoEstimateError as error:
            return 0.0 if error.separated else np.nan
        except (ConvergenceError, NotFiniteError):
            return np.nan
        if not is_outdone(self.estimate):
            warn_if_outdone(null, "The null model")
        return null.value

    def _own_null(self) -> float:
        constants = {j for equation in self.spec.equations for j in equation.constants}
        try:
            return self.refit({j: 0.0 for j in range(len(self.spec.names)) if j not in constants}).value
        except (NoEstimateError, ConvergenceError, NotFiniteError):
            return np.nan

    def _pearson_dispersion(self) -> float:
        family, estimate = self.spec.family, self.estimate
        assert family is not None

        def squares(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[float]:
            if estimate.weights_at is None:
                return [rows.total(family.residual("pearson", rows.response, etas) ** 2)]
            (weight,) = family.information(rows.response, estimate.coordinates.etas(rows, blocks, estimate.weights_at))
            return [rows.total(weight * family.residual("working", rows.response, etas) ** 2)]

        divisor = self.df_resid * self.spec.dataset.mean_weight
        return float(self.likelihood.sum(estimate.theta, squares)[0] / divisor) if divisor > 0 else np.nan
