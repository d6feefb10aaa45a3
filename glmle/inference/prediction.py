"""Predictions, with standard errors and intervals that stay in range."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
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
from glmle.design.values import position_among
from glmle.distributions.base import Distribution, Etas, Setting
from glmle.distributions.derivatives import Derivatives
from glmle.distributions.numerical import differentiate
from glmle.distributions.rowwise import entrywise, is_zero
from glmle.errors import DataError, check_choice, check_keywords
from glmle.inference.conditional import chances
from glmle.inference.fit import Fit
from glmle.inference.specification import Specification
from glmle.inference.variances import RowVariances
from glmle.inference.wald import interval_within
from glmle.likelihood.forms import FAR, near_limit

OFFSETS = ("offset", "exposure")
# In units of a location: far enough that every derivative has reached its limit.
REMOTE = 1e12
# Far above exp(-FAR), and far below any slope that is real.
TRACE = 1e-30


@dataclass
class Quantity:
    """Something to predict, as a function of a row's predictors."""

    distribution: Distribution
    which: str
    # For a response with several levels, the position of the one that it concerns.
    outcome: int | None = None

    @property
    def label(self) -> Any:
        return self.which if self.outcome is None else self.distribution.outcomes[self.outcome]

    @property
    def needs(self) -> tuple[str, ...]:
        return self.distribution.quantity_needs(self.which)

    @property
    def predictor(self) -> int | None:
        """Which predictor it is, if it is just one."""
        return None if self.which in self.distribution.quantities else _predictors(self.distribution)[self.which]

    def reading(self, recipe: Recipe) -> Recipe:
        """The recipe without the equations that it does not depend on."""
        read = self.distribution.quantity_reads(self.which)
        return recipe.of_predictors(read if read is None or self.predictor is None else [self.predictor])

    @property
    def joint_law(self) -> Distribution | None:
        """The distribution, if at a limit it must say what the predictors become together."""
        return self.distribution if self.predictor is None and self.which != "linear" else None

    def range(self, setting: Setting) -> tuple[PerRow, PerRow]:
        return self.distribution.quantity_range(self.which, setting) if self.predictor is None else (-np.inf, np.inf)

    def value(self, etas: Etas, setting: Setting) -> PerRow:
        if self.predictor is not None:
            return etas[self.predictor]
        spreads = [a for a, role in enumerate(self.distribution.roles) if role == "spread" and np.isinf(etas[a]).any()]
        if not spreads:
            return self.distribution.quantity(self.which, etas, setting)
        near = [_in_place_of_infinity(eta, FAR) if a in spreads else eta for a, eta in enumerate(etas)]
        value = self.distribution.quantity(self.which, near, setting)
        return np.where(np.abs(value) > np.exp(FAR / 2), value * np.inf, value)

    def derivatives(self, etas: Etas, setting: Setting) -> Derivatives:
        distribution = self.distribution
        if self.predictor is not None:
            return Derivatives.variables(etas)[self.predictor]
        if any(np.isinf(eta).any() for eta in etas):
            units = distribution.units([0.0, *near_limit(etas[1:])])
            far = [FAR if role == "spread" else REMOTE * unit for role, unit in zip(distribution.roles, units)]
            at = self.derivatives(list(map(_in_place_of_infinity, etas, far)), setting)
            return _without_traces(at)._replace(value=self.value(etas, setting))
        analytic = distribution.quantity_derivatives(self.which, etas, setting)
        if analytic is not None:
            return analytic
        steps = [2e-3 * unit for unit in distribution.units(etas)]
        return differentiate(lambda at: self.value(at, setting), etas, steps)[0]

    def at_limit(self, etas: Etas, finite: Etas, setting: Setting) -> Derivatives:
        """`derivatives`, where a limit has moved some rows' predictors from `finite`, perhaps to finite stand-ins."""
        at = self.derivatives(etas, setting)
        return _without_traces(at, _are_moved(etas, finite))._replace(value=at.value)

    def interval(self, etas: Etas, at: Derivatives, margin: Array, setting: Setting) -> tuple[Array, Array]:
        if self.predictor is not None:
            return at.value - margin, at.value + margin
        own = self.distribution.quantity_interval(self.which, etas, at, margin)
        return own or interval_within(at.value, margin, *self.range(setting))


def _are_moved(etas: Etas, finite: Etas) -> PerRow:
    return sum(a != b for a, b in zip(etas, finite)) > 0


def _without_traces(at: Derivatives, rows: PerRow = True) -> Derivatives:
    """With 0 for the tiny slopes at a finite stand-in, by which it would seem to depend on an infinite estimate."""
    return entrywise(lambda entry: entry if is_zero(entry) else entry * ~(rows & (np.abs(entry) <= TRACE)), at)


def _in_place_of_infinity(eta: PerRow, far: PerRow) -> PerRow:
    return np.where(np.isinf(eta), np.sign(eta) * far, eta)[()]


def _predictors(distribution: Distribution) -> dict[str, int]:
    """The predictors that `which` can name: one for each equation, unless each level of the response has its own."""
    if "linear" in distribution.quantities:
        return {}
    owners = distribution.owners
    return {"linear": 0} | {
        name: a for a, name in enumerate(distribution.predictors) if a and owners[a] != owners[a - 1]
    }


def quantities(spec: Specification, which: str, given: Mapping[str, Any]) -> list[Quantity]:
    """What to predict: one quantity, or one for each level of the response unless `outcome` picks one."""
    distribution, outcome = spec.distribution, spec.dataset.outcome
    if not isinstance(which, str):
        raise DataError("The second argument is which=, the name of a prediction. Pass any other option by name.")
    if which == "mean":
        which = getattr(outcome, "mean", which)
    if which == "mean" and distribution.is_conditional:
        raise DataError(
            "A conditional model's chances depend on the rest of the group, so only predict() gives them. "
            "Ask for which='linear', or see ratios()."
        )
    if which == "mean" and which not in distribution.quantities:
        raise DataError("This likelihood has no known mean: ask for which='linear', or give the model mean=.")
    check_choice("which", which, dict.fromkeys(["mean", *_predictors(distribution), *distribution.quantities]))
    quantity = Quantity(distribution, which)
    levels = distribution.outcomes if quantity.predictor is None else ()
    check_keywords(f"which={which!r}", given, OFFSETS + quantity.needs + ("outcome",) * bool(levels))
    if "left" in quantity.needs and not getattr(outcome, "limits_known", True) and not {"left", "right"} & {*given}:
        raise DataError(
            f"which={which!r} needs the censoring limits, which an event flag or bounds do not give. "
            "Pass left= or right=, or ask for which='latent'."
        )
    if not levels:
        return [quantity]
    if (chosen := given.get("outcome")) is None:
        return [replace(quantity, outcome=k) for k in range(len(levels))]
    if np.ndim(chosen) or (position := position_among(levels, chosen)) is None:
        raise DataError(f"outcome={chosen!r} is not one of the response's levels, {list(levels[:20])}.")
    return [replace(quantity, outcome=position)]


def row_wise_options(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name != "outcome"}


def setting_of(reading: Reading, quantity: Quantity) -> dict[str, PerRow]:
    setting = {name: value for name in quantity.needs if (value := reading.numbers(option_key(name))) is not None}
    return setting if quantity.outcome is None else setting | {"y": quantity.outcome}


def encode_new(recipe: Recipe, table: Table, quantity: Quantity, given: Mapping[str, Any]) -> Part:
    """New rows that are complete, with the quantity's setting in place of a response."""
    options = [option_key(name) for name in OFFSETS + quantity.needs]
    replaced = recipe.replaced_by(given)
    offsets = [key for key in recipe.offsets if key not in replaced]
    reading = recipe.read_new(table, [*recipe.factors, *recipe.absorbed_keys, *offsets, *options], given)
    return Part(reading, recipe.rows(reading, setting_of(reading, quantity) if reading.table.size else {}))


def known_part(recipe: Recipe, part: Part) -> Part:
    """The fitted rows that have every variable of a prediction, which their likelihood may not have needed."""
    reading = replace(part.reading, kept=None)
    if (lacking := recipe.lacking(reading, [*recipe.factors, *recipe.offsets, option_key("offset")])) is None:
        return Part(reading, part.rows)
    return Part(reading.take(~lacking), part.rows.take(np.flatnonzero(~lacking)))


def fitted_part(recipe: Recipe, part: Part, quantity: Quantity, given: Mapping[str, Any]) -> Part:
    """The fitted rows, with the quantity's setting in place of their response."""
    reading = part.reading
    if given and part.rows.size:
        table = reading.table.replacing({}, _columns_named(reading.table.names, given))
        stated = Recipe().read_new(table, [option_key(name) for name in given], given)
        if stated.kept is not None:
            raise DataError(f"{', '.join(given)} must not be missing for the fitted rows.")
        values = {key: each for key, each in reading.values.items() if key not in recipe.replaced_by(given)}
        reading = replace(reading, values=values | stated.values, labels=reading.labels | stated.labels)
    if not part.rows.size:
        return part
    setting = setting_of(reading, quantity)
    designs = recipe.rows(reading, setting).designs if recipe.reads_level else part.rows.designs
    return Part(reading, replace(part.rows, designs=designs, response=setting, offsets=recipe.all_offsets(reading)))


def _columns_named(columns: Iterable[Any], given: Mapping[str, Any]) -> list[str]:
    """The columns that options given as text may read."""
    texts = [text for text in given.values() if isinstance(text, str)]
    return [name for name in columns if isinstance(name, str) and any(name in text for text in texts)]


def _one_row_for_each(table: Table, given: Mapping[str, Any]) -> Table:
    """A single new row with several times, probabilities or counts gives a curve, indexed by them."""
    several = [
        given[name] for name in ("time", "p", "count") if np.ndim(given.get(name, 0)) == 1 and len(given[name]) > 1
    ]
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
    wanted: list[Quantity],
    given: Mapping[str, Any],
    columns: list[str],
    function: Callable[[Quantity, Rows, list[Block], list[PerRow]], list[PerRow]],
    amend: Callable[[Quantity, Rows, Array], None] | None = None,
) -> Any:
    """A frame of `function(quantity, rows, blocks, etas)` for new data, or for the fitted rows. On Dask it is lazy.

    `amend` may change the values for all of a quantity's rows at once.
    """
    dataset, estimate, given = fit.spec.dataset, fit.estimate, row_wise_options(given)
    recipe, fitted = wanted[0].reading(dataset.recipe), new is None

    def of_rows(quantity: Quantity, rows: Rows) -> Array:
        def of_block(block: Rows) -> Array:
            blocks = estimate.coordinates.load(block)
            values = function(quantity, block, blocks, estimate.etas(quantity.joint_law, block, blocks, fitted=fitted))
            return np.array([for_each_row(each, block.size) for each in values]).T

        values = rows.join(of_block) if rows.size else np.zeros((0, len(columns)))
        if amend is not None and rows.size:
            amend(quantity, rows, values)
        return values

    def labelled(part: Part, index: pd.Index) -> Any:
        values = of_rows(wanted[0], part.rows)
        if len(wanted) > 1:
            others = [of_rows(each, fitted_part(recipe, part, each, {}).rows) for each in wanted[1:]]
            values = np.stack([values, *others], axis=2).reshape(len(values), len(columns) * len(wanted))
        if len(values) < len(index):
            values, computed = np.full((len(index), values.shape[1]), np.nan), values
            values[part.reading.kept] = computed
        if values.shape[1] == 1:
            return pd.Series(values[:, 0], index=index.view(), copy=False)
        return pd.DataFrame(values, index=index.view(), columns=_headings(columns, wanted), copy=False)

    if fitted:

        def of_part(part: Part) -> Any:
            return labelled(fitted_part(recipe, known_part(recipe, part), wanted[0], given), part.reading.table.index)

        if dataset.in_memory:
            return dataset.parts.rowwise(of_part)
        return dataset.parts_with(_columns_named(dataset.source.columns, given)).rowwise(of_part)
    if library_of(new) == "dask":
        tables = dask_tables(new, [*recipe.columns, *_columns_named(new.columns, given)])
    else:
        tables = Partitions([_one_row_for_each(new if isinstance(new, Table) else Table.of(new), given)])
    needed = [*recipe.factors, *recipe.absorbed_keys, *recipe.offsets, *map(option_key, OFFSETS + wanted[0].needs)]
    _refuse_terms_across_rows(fit, tables, needed)
    dataset.confirm_functions(set(needed) - {*recipe.replaced_by(given), *map(option_key, given)})
    return tables.rowwise(lambda table: labelled(encode_new(recipe, table, wanted[0], given), table.index))


def _headings(columns: list[str], wanted: list[Quantity]) -> Any:
    levels = [quantity.label for quantity in wanted]
    if len(wanted) == 1:
        return columns
    return levels if len(columns) == 1 else pd.MultiIndex.from_product([columns, levels])


def predict(fit: Fit, new: Any, which: str, given: Mapping[str, Any]) -> Any:
    if fit.spec.distribution.is_conditional and isinstance(which, str) and which == "mean":
        return chances(fit, new, given)
    wanted = quantities(fit.spec, which, given)
    return for_rows(fit, new, wanted, given, [which], lambda each, rows, _, etas: [each.value(etas, rows.response)])


def predict_with_errors(
    fit: Fit,
    variances: RowVariances,
    critical: float,
    new: Any,
    which: str,
    given: Mapping[str, Any],
    at_limits: Callable[[Quantity, Rows, Array], None] | None = None,
) -> Any:
    """`at_limits` may fill in the intervals that a limit leaves without a Wald error."""
    estimate, coordinates = fit.estimate, fit.estimate.coordinates

    def columns(quantity: Quantity, rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[PerRow]:
        at = quantity.derivatives(etas, rows.response)
        variance = variances(rows, blocks, at.score)
        # Neither a maximum on the edge has a Wald error, nor a prediction that a limit takes to a fixed value.
        has_error: PerRow = estimate.edge is None
        if estimate.limit is not None:
            lowest, highest = quantity.range(rows.response)
            is_free = (lowest < at.value) & (at.value < highest) & ~(np.abs(variance) < TRACE**2)
            has_error = has_error & (is_free | ~_are_moved(etas, coordinates.etas(rows, blocks, estimate.theta)))
        error = np.where(has_error & ~np.isnan(at.value), np.sqrt(np.abs(variance)), np.nan)
        return [at.value, error, *quantity.interval(etas, at, critical * error, rows.response)]

    names = ["predicted", "se", "ci_lower", "ci_upper"]
    return for_rows(fit, new, quantities(fit.spec, which, given), given, names, columns, at_limits)
