"""Predictions, with standard errors and intervals that stay in range."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array, PerRow
from glmle.design.dataset import Part, dask_tables
from glmle.design.matrix import Block, for_each_row
from glmle.design.partitions import Partitions
from glmle.design.reading import Reading
from glmle.design.recipe import Recipe, option_key
from glmle.design.rows import Rows
from glmle.design.table import Table, library_of
from glmle.distributions.base import Derivatives, Distribution, Etas, Setting
from glmle.distributions.numerical import differentiate
from glmle.errors import DataError, check_choice, check_keywords
from glmle.inference.fit import Fit, Specification
from glmle.inference.wald import interval_within
from glmle.likelihood import pairs

OFFSETS = ("offset", "exposure")
# In units of the predictor: far enough that every derivative has reached its limit.
FAR = 1e12


@dataclass
class Quantity:
    """Something to predict, as a function of a row's predictors."""

    distribution: Distribution
    which: str

    @classmethod
    def named(cls, spec: Specification, which: str, given: Mapping[str, Any]) -> Quantity:
        distribution, outcome = spec.distribution, spec.dataset.outcome
        if which == "mean":
            which = getattr(outcome, "mean", which)
        if which == "mean" and which not in distribution.quantities:
            raise DataError("This likelihood has no known mean: ask for which='linear', or give the model mean=.")
        check_choice(
            "which", which, dict.fromkeys(["mean", "linear", *distribution.quantities, *distribution.predictors])
        )
        quantity = cls(distribution, which)
        check_keywords(f"which={which!r}", given, OFFSETS + quantity.needs)
        if "left" in quantity.needs and not getattr(outcome, "limits_known", True) and not {"left", "right"} & {*given}:
            raise DataError(
                f"which={which!r} needs the censoring limits, which an event flag or bounds do not give. "
                "Pass left= or right=, or ask for which='latent'."
            )
        return quantity

    @property
    def needs(self) -> tuple[str, ...]:
        return self.distribution.quantity_needs(self.which)

    @property
    def predictor(self) -> int | None:
        """Which predictor it is, if it is just one."""
        names = ("linear", *self.distribution.predictors[1:])
        return names.index(self.which) if self.which in names else None

    def value(self, etas: Etas, setting: Setting) -> PerRow:
        return self.distribution.quantity(self.which, etas, setting) if self.predictor is None else etas[self.predictor]

    def derivatives(self, etas: Etas, setting: Setting) -> Derivatives:
        count = len(etas)
        if self.predictor is not None:
            slopes = tuple(float(a == self.predictor) for a in range(count))
            return Derivatives(etas[self.predictor], slopes, (0.0,) * len(pairs(count)))
        if np.isinf(etas[0]).any():
            far = np.where(
                np.isinf(etas[0]), np.sign(etas[0]) * FAR * self.distribution.units([0.0, *etas[1:]])[0], etas[0]
            )
            return self.derivatives([far, *etas[1:]], setting)._replace(value=self.value(etas, setting))
        analytic = self.distribution.quantity_derivatives(self.which, etas, setting)
        if analytic is not None:
            return analytic
        steps = [2e-3 * unit for unit in self.distribution.units(etas)]
        return differentiate(lambda at: self.value(at, setting), etas, steps)[0]

    def interval(self, etas: Etas, at: Derivatives, margin: Array, setting: Setting) -> tuple[Array, Array]:
        if self.predictor is not None:
            return at.value - margin, at.value + margin
        own = self.distribution.quantity_interval(self.which, etas, at, margin)
        return own or interval_within(at.value, margin, *self.distribution.quantity_range(self.which, setting))


def setting_of(reading: Reading, quantity: Quantity) -> dict[str, PerRow]:
    return {name: value for name in quantity.needs if (value := reading.numbers(option_key(name))) is not None}


def encode_new(recipe: Recipe, table: Table, quantity: Quantity, given: Mapping[str, Any]) -> Part:
    """New rows that are complete, with the quantity's setting in place of a response."""
    options = [option_key(name) for name in OFFSETS + quantity.needs]
    replaced = recipe.replaced_by(given)
    offsets = [key for key in recipe.offsets if key not in replaced]
    reading = recipe.read_new(table, [*recipe.factors, *offsets, *options], given)
    return Part(reading, recipe.rows(reading, setting_of(reading, quantity) if reading.table.size else {}))


def fitted_part(recipe: Recipe, part: Part, quantity: Quantity, given: Mapping[str, Any]) -> Part:
    """The fitted rows, with the quantity's setting in place of their response."""
    reading = part.reading
    if given and part.rows.size:
        table = reading.table.replacing(
            {}, [name for name in given.values() if isinstance(name, str) and name in reading.table]
        )
        stated = Recipe().read_new(table, [option_key(name) for name in given], given)
        if stated.kept is not None:
            raise DataError(f"{', '.join(given)} must not be missing for the fitted rows.")
        values = {key: each for key, each in reading.values.items() if key not in recipe.replaced_by(given)}
        reading = replace(reading, values=values | stated.values, labels=reading.labels | stated.labels)
    if not part.rows.size:
        return part
    return Part(
        reading, replace(part.rows, response=setting_of(reading, quantity), offsets=recipe.all_offsets(reading))
    )


def _one_row_for_each(table: Table, given: Mapping[str, Any]) -> Table:
    """A single new row with several times or probabilities gives a curve, indexed by them."""
    several = [given[name] for name in ("time", "p") if np.ndim(given.get(name, 0)) == 1 and len(given[name]) > 1]
    if table.size != 1 or not several or isinstance(several[0], pd.Series):
        return table
    curve = table.take(np.zeros(len(several[0]), dtype=np.intp)).replacing({}, table.names)
    curve.index = pd.Index(several[0])
    return curve


def _refuse_terms_across_rows(fit: Fit, tables: Partitions[Table], needed: list[str]) -> None:
    """A rank, a lag or a z-score would be computed from the new rows, unless those are the fitted data again."""
    dataset = fit.spec.dataset
    for key in set(needed).intersection(dataset.terms_across_rows()):
        if not (tables.in_memory and dataset.is_repeated_by(tables.items[0], key)):
            text = dataset.recipe.variables[key].expression.text
            raise DataError(f"{text} depends on other rows, so new rows cannot give it. Make it a column.")


def for_rows(
    fit: Fit,
    new: Any,
    quantity: Quantity,
    given: Mapping[str, Any],
    columns: list[str],
    function: Callable[[Rows, list[Block], list[PerRow]], list[PerRow]],
) -> Any:
    """A frame of `function(rows, blocks, etas)` for new data, or for the fitted rows. On Dask it is lazy."""
    dataset, estimate = fit.spec.dataset, fit.estimate
    recipe, fitted = dataset.recipe, new is None

    def of_block(rows: Rows) -> Array:
        blocks = estimate.coordinates.load(rows)
        values = function(rows, blocks, estimate.etas(rows, blocks, fitted=fitted))
        return np.array([for_each_row(each, rows.size) for each in values]).T

    def labelled(part: Part, index: pd.Index) -> Any:
        values = part.rows.join(of_block) if part.rows.size else np.zeros((0, len(columns)))
        if len(values) < len(index):
            values, computed = np.full((len(index), len(columns)), np.nan), values
            values[part.reading.kept] = computed
        if len(columns) == 1:
            return pd.Series(values[:, 0], index=index.view(), copy=False)
        return pd.DataFrame(values, index=index.view(), columns=columns, copy=False)

    if fitted:
        parts = dataset.parts_with(name for name in given.values() if isinstance(name, str))
        return parts.rowwise(
            lambda part: labelled(fitted_part(recipe, part, quantity, given), part.reading.table.index)
        )
    if library_of(new) == "dask":
        tables = dask_tables(new, [*recipe.columns, *(name for name in given.values() if isinstance(name, str))])
    else:
        tables = Partitions([_one_row_for_each(new if isinstance(new, Table) else Table.of(new), given)])
    needed = [*recipe.factors, *recipe.offsets, *map(option_key, OFFSETS + quantity.needs)]
    _refuse_terms_across_rows(fit, tables, needed)
    dataset.confirm_functions(set(needed) - {*recipe.replaced_by(given), *map(option_key, given)})
    return tables.rowwise(lambda table: labelled(encode_new(recipe, table, quantity, given), table.index))


def predict(fit: Fit, new: Any, which: str, given: Mapping[str, Any]) -> Any:
    quantity = Quantity.named(fit.spec, which, given)
    return for_rows(fit, new, quantity, given, [which], lambda rows, _, etas: [quantity.value(etas, rows.response)])


def predict_with_errors(
    fit: Fit, covariance: Array, critical: float, new: Any, which: str, given: Mapping[str, Any]
) -> Any:
    quantity, coordinates = Quantity.named(fit.spec, which, given), fit.estimate.coordinates
    on_edge = fit.estimate.edge is not None

    def columns(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[PerRow]:
        at = quantity.derivatives(etas, rows.response)
        variance = sum(
            (1 if a == b else 2) * at.score[a] * at.score[b] * coordinates.quadratic(blocks, covariance, a, b)
            for a, b in pairs(len(blocks))
        )
        # Neither a limit nor a maximum on the edge has a Wald error.
        error = np.where(
            np.isfinite(etas[quantity.predictor or 0]) & ~np.bool_(on_edge), np.sqrt(np.abs(variance)), np.nan
        )
        return [at.value, error, *quantity.interval(etas, at, critical * error, rows.response)]

    return for_rows(fit, new, quantity, given, ["predicted", "se", "ci_lower", "ci_upper"], columns)
