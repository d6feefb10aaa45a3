"""A model with rows, before any fit: its arrays, and its likelihood and predictions at any parameters."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from glmle.adapter import simulation
from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.design.table import Table, library_of
from glmle.errors import DataError
from glmle.inference.fit import Fit
from glmle.inference.grouped import Groups
from glmle.inference.prediction import predict
from glmle.likelihood import Coordinates, Likelihood, Point, row_derivatives
from glmle.models.base import Model
from glmle.models.from_arrays import named_columns
from glmle.optimize.absorbed.solve import rank_of
from glmle.optimize.estimate import estimate_at


class RowModel(Model):
    @property
    def endog_names(self) -> str:
        """The response, as the formula writes it."""
        recipe = self._spec.dataset.recipe
        return " + ".join(recipe.variables[key].expression.text for key in recipe.response)

    @cached_property
    def endog(self) -> Array | None:
        """The fitted rows' response as numbers: the share of successes, or an interval's two bounds."""
        if self._spec.dataset.source is None:
            return None
        (reading, rows), recipe = self._spec.dataset.only_part("endog"), self._spec.dataset.recipe
        columns = [rows.response["y"]] if "y" in rows.response else map(reading.numbers, recipe.response)
        stacked = np.column_stack(list(columns))
        return stacked[:, 0] if stacked.shape[1] == 1 else stacked

    @cached_property
    def exog(self) -> Array | None:
        """The formula's design matrix, built on first use. No fit needs it."""
        if self._spec.dataset.source is None:
            return None
        (reading, rows), recipe = self._spec.dataset.only_part("exog"), self._spec.dataset.recipe
        matrix = rows.designs[0].load().dense()
        if (lacking := recipe.lacking(reading, recipe.factors)) is not None:
            matrix[lacking] = np.nan
        return matrix[:, : self._spec.equations[0].width]

    @property
    def nobs(self) -> float:
        """The number of observations, counting frequency weights."""
        return self._spec.nobs

    @property
    def nparams(self) -> int:
        """The number of parameters."""
        return len(self._spec.names)

    @property
    def k_constant(self) -> int:
        """1 if the model has an intercept, otherwise 0."""
        return int(self._spec.dataset.recipe.layouts[0].intercept is not None)

    @property
    def k_extra(self) -> int:
        """The number of parameters after the formula's own coefficients."""
        return self.nparams - self._spec.equations[0].width

    @property
    def df_resid(self) -> float:
        """Observations less parameters that are not aliased."""
        return self.nobs - rank_of(self._spec.problem)

    @property
    def df_model(self) -> float:
        """Parameters beyond those of the null model."""
        return self.nobs - self.df_resid - sum(equation.null_size for equation in self._spec.equations)

    @cached_property
    def _plain(self) -> Coordinates:
        self._spec.refuse_absorbed("The likelihood or a prediction at given parameters")
        widths = [len(layout.names) for layout in self._spec.dataset.recipe.layouts]
        return Coordinates.plain(widths, self._spec.distribution.owners)

    def _coefficients(self, params: Any) -> Array:
        """An aliased coefficient, which a fit reports as NaN, adds nothing."""
        vector = self._vector(params)
        return np.where(np.isnan(vector), 0.0, vector)

    def _point(self, params: Any) -> tuple[Point, float]:
        point = Likelihood(self._spec.problem, self._plain).point(self._coefficients(params))
        return point, self._spec.plug_in_dispersion(point.value)

    def _by_row(self, params: Any, function: Callable[[Rows, list[Block], list[PerRow], float], PerRow]) -> Array:
        theta, plain, spec = self._coefficients(params), self._plain, self._spec
        dispersion = self._point(params)[1] if spec.free_dispersion else 1.0

        def of_block(rows: Rows) -> PerRow:
            blocks = plain.load(rows)
            return function(rows, blocks, plain.etas(rows, blocks, theta), dispersion)

        part = spec.dataset.only_part("A result for each row at any parameters")
        return Groups(spec).totals(part, of_block) if spec.is_grouped else part.rows.join(of_block)

    def loglike(self, params: Any) -> float:
        """The log-likelihood. Where a GLM has a dispersion, this and its derivatives hold it at R's plug-in value."""
        return self._spec.loglike(Likelihood(self._spec.problem, self._plain).value(self._coefficients(params)))

    def score(self, params: Any) -> Array:
        """The gradient of the log-likelihood."""
        point, dispersion = self._point(params)
        return point.score / dispersion

    def hessian(self, params: Any) -> Array:
        """The matrix of second derivatives of the log-likelihood."""
        point, dispersion = self._point(params)
        return -point.information / dispersion

    def loglikeobs(self, params: Any) -> Array:
        """Each row's weighted log-likelihood; or each group's, in the order in which they first appear."""
        distribution, family = self._spec.distribution, self._spec.family

        def values(rows: Rows, blocks: list[Block], etas: list[PerRow], dispersion: float) -> PerRow:
            kernel = distribution.loglike(rows.prepared(distribution.prepare), etas)
            if family is None:
                return rows.weighted(kernel + distribution.constant(rows.response))
            if family.quasi:
                return np.nan
            return rows.weighted(kernel / dispersion + family.saturated(rows.response, dispersion))

        return self._by_row(params, values)

    def score_obs(self, params: Any) -> Array:
        """Each row's weighted score, or each group's, as rows by parameters."""
        distribution, plain = self._spec.distribution, self._plain

        def scores(rows: Rows, blocks: list[Block], etas: list[PerRow], dispersion: float) -> PerRow:
            each = row_derivatives(distribution, rows, etas).score
            return plain.joined([(block.dense().T * rows.weighted(u / dispersion)).T for block, u in zip(blocks, each)])

        return self._by_row(params, scores)

    def _new_data(self, new: Any) -> Any:
        """New rows as the recipe reads them: a frame, or for a model built from arrays, its columns by position."""
        if new is None or self.formula is not None:
            return new
        recipe = self._spec.dataset.recipe
        keys = [term[0] for term in recipe.layouts[0].terms if term]
        if library_of(new) in ("pandas", "polars") and len(new.shape) == 2 and {*keys} <= {*map(str, new.columns)}:
            return new.rename(columns=str) if library_of(new) == "pandas" else new
        if np.ndim(new) < 2 and len(keys) > 1:
            # It is one row.
            labelled = hasattr(new, "keys") and all(key in new for key in keys)
            new = np.array([[new[key] for key in keys]]) if labelled else np.reshape(new, (1, -1))
        index, names, columns = named_columns(new, "exog")
        has_other_names = len(keys) > 1 and self._labelled and all(isinstance(name, str) for name in names)
        if keys and (len(columns) != len(keys) or has_other_names):
            raise DataError(f"The new exog must have the model's {len(keys)} columns: {', '.join(keys[:12])}.")
        return Table(None, index, dict(zip(keys, columns)))

    def predict(self, params: Any, exog: Any = None, which: str = "mean", **options: Any) -> Any:
        """Predict at any parameters, for the fitted rows, new ones or a design matrix. See `MLEResults.predict`."""
        theta = self._coefficients(params)
        estimate = replace(estimate_at(self._plain, Point(theta, np.nan, theta, theta), []), converged=False)
        if self.formula is not None and simulation.is_design(exog):
            spec, new = simulation.by_columns(self._spec, exog)
        else:
            spec, new = self._spec, self._new_data(exog)
        predicted = predict(Fit(spec, estimate), new, which, options)
        if predicted.ndim == 2:
            simulation.refuse_table_of_levels(sys._getframe(1))
        return predicted if library_of(predicted) == "dask" else predicted.to_numpy(copy=True)
