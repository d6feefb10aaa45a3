"""A model as inference sees it, before there is an estimate."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from glmle.design.absorbed import AbsorbedFactor
from glmle.design.dataset import Dataset
from glmle.design.equation import Equation
from glmle.design.layout import Layout
from glmle.distributions.base import Distribution
from glmle.distributions.family import Family
from glmle.errors import DataError, NoEstimateError
from glmle.likelihood import Problem
from glmle.optimize.function import FunctionProblem


def equations_of(distribution: Distribution, layouts: list[Layout]) -> list[Equation]:
    """A model's equations, given the layout of each of its predictors."""
    equations: list[Equation] = []
    start = 0
    for a, (owner, role, layout) in enumerate(zip(distribution.owners, distribution.roles, layouts)):
        if owner == len(equations):
            name = distribution.equation_names[a]
            positions = slice(start, start + len(layout.names))
            equations.append(Equation(name, role, a, layout, positions, a not in distribution.without_intercept))
            start = positions.stop
    return equations


@dataclass
class Specification:
    """A distribution and its data; or, for `maximize`, a plain function."""

    names: list[str]
    _distribution: Distribution | None = None
    _dataset: Dataset | None = None
    function: FunctionProblem | None = None
    # A subclass's own likelihood. The distribution then serves only for predictions.
    own: FunctionProblem | None = None

    _arranged: Problem | None = field(default=None, init=False, repr=False)

    def require_distribution(self) -> None:
        """Refuse a fit that maximised something other than the distribution's likelihood."""
        if self.own is not None:
            raise DataError(
                "This needs the parent class's likelihood, and the fit maximised a subclass's own. "
                "For robust errors and diagnostics, state the likelihood row by row to glmle.MLE."
            )

    @property
    def dataset(self) -> Dataset:
        if self._dataset is None:
            raise DataError("This needs a model's rows, and a plain function has none. Use glmle.MLE for that.")
        return self._dataset

    @property
    def distribution(self) -> Distribution:
        assert self.dataset and self._distribution
        return self._distribution

    @property
    def family(self) -> Family | None:
        return None if self._distribution is None or self.own else self._distribution.family

    @cached_property
    def equations(self) -> list[Equation]:
        return [] if self.function else equations_of(self.distribution, self.dataset.recipe.layouts)

    @property
    def absorbed(self) -> list[AbsorbedFactor]:
        return [] if self._dataset is None else self._dataset.recipe.absorbed

    def refuse_absorbed(self, what: str) -> None:
        if self.absorbed:
            raise DataError(f"{what} is not available with absorbed effects. A small factor can be written as + C(g).")

    @property
    def has_rows_in_memory(self) -> bool:
        return self._dataset is not None and self._dataset.source is not None and self._dataset.in_memory

    @property
    def free_dispersion(self) -> bool:
        return self.family is not None and self.family.free_dispersion

    @property
    def counts_dispersion(self) -> bool:
        """Whether the log-likelihood has a dispersion, which AIC then counts."""
        return self.family is not None and self.family.counts_dispersion

    @property
    def nobs(self) -> float:
        return np.nan if self._dataset is None else self._dataset.nobs

    @property
    def problem(self) -> Problem:
        self.require_distribution()
        dataset = self.dataset
        problem = Problem(self.distribution, dataset.sample, [layout.columns for layout in dataset.recipe.layouts])
        if self.distribution.is_conditional:
            problem = self._arranged = self._arranged or problem.arranged()
            if not problem.sample.size:
                raise NoEstimateError(f"No group of {dataset.groups_name} has both a success and a failure to compare.")
        return problem

    @property
    def is_grouped(self) -> bool:
        return self._distribution is not None and self._distribution.is_grouped

    def require_independent_rows(self, what: str) -> None:
        if self.is_grouped:
            raise DataError(
                f"{what} needs independent rows, and this fit's units are the groups of {self.dataset.groups_name}."
            )

    @cached_property
    def constant(self) -> float:
        """The part of the log-likelihood that is free of the parameters."""
        if self.function or self.own:
            return 0.0
        distribution = self.distribution
        return self.dataset.sample.sum(lambda rows: [rows.total(distribution.constant(rows.response))])[0]

    def plug_in_dispersion(self, value: float) -> float:
        """The dispersion at which R evaluates a GLM's log-likelihood: the deviance over the count."""
        family = self.family
        if family is None or not family.counts_dispersion:
            return 1.0
        count = self.nobs * self.dataset.mean_weight
        if family.sizes_are_counts:
            (count,) = self.dataset.sample.sum(lambda rows: [rows.total(rows.response.get("size", 1.0))])
        return max(-2 * value, 0.0) / count

    def loglike(self, value: float) -> float:
        """The log-likelihood to report, given its kernel."""
        family = self.family
        if family is None or not family.counts_dispersion:
            return float(value + self.constant)
        if family.quasi or np.isnan(value):
            return np.nan
        dispersion = self.plug_in_dispersion(value)
        if not dispersion:
            return np.inf
        (saturated,) = self.dataset.sample.sum(lambda rows: [rows.total(family.saturated(rows.response, dispersion))])
        return float(value / dispersion + saturated)
