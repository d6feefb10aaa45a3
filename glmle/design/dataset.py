"""A model's data: the user's frame with the recipe that reads it, in memory or on partitions alike."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.design.grouped import in_groups, require_whole_groups
from glmle.design.matrix import for_each_row
from glmle.design.outcome import Outcome
from glmle.design.partitions import Partitions
from glmle.design.probes import CHANGED, Probe, agree, checksum, fitted_probe, own_code
from glmle.design.reading import Reading, finish
from glmle.design.recipe import COUNTS, SAMPLING, WEIGHTS, Recipe
from glmle.design.rows import Rows, Sample
from glmle.design.table import Table
from glmle.design.values import Values, take_values
from glmle.errors import DataError

ONLY_SAVED_COLUMNS = "A saved fit has only the columns that it read, and save(keep=)'s."


class Part(NamedTuple):
    """One partition's usable rows, as they were read and as numbers."""

    reading: Reading
    rows: Rows


class Extract(NamedTuple):
    """What a table of only the fitted rows cannot tell by itself."""

    # Which rows of the user's data they were.
    fitted: Array
    # The variables that looked at other rows, or at anything else that may be gone.
    values: dict[str, Values]


@dataclass
class Dataset:
    recipe: Recipe
    outcome: Outcome
    # A Table or a Dask DataFrame; None once the data are removed.
    source: Any = field(repr=False)
    size: int = 0
    nobs: float = 0
    mean_weight: float = 1.0
    incomplete: int = 0
    weightless: int = 0
    # Set if the source holds only the fitted rows, as it does in a saved fit.
    extract: Extract | None = None
    # Set if the source is another fit's extract: which rows of the user's data it has.
    drawn_from: Array | None = None
    # Whether the rows were chosen by a subset that was not saved.
    lost_subset: bool = False
    # Once the rows are gone, what the user's functions are checked against.
    probes: dict[str, Probe] = field(default_factory=dict)
    # The answer of `terms_across_rows`, once it is known.
    across_rows: list[str] | None = None
    # Which column is missing most, and how often.
    worst_gap: str = ""

    @property
    def in_memory(self) -> bool:
        return self.source is None or isinstance(self.source, Table)

    @property
    def has_sampling_weights(self) -> bool:
        return self.recipe.has("sampling_weights" if self.outcome.prior_weights else "weights")

    @property
    def has_random_intercept(self) -> bool:
        return bool(self.recipe.groups) and not self.outcome.is_conditional

    @property
    def groups_name(self) -> str:
        return ":".join(self.recipe.variables[key].expression.text for key in self.recipe.groups)

    def require_memory(self, what: str) -> None:
        if not self.in_memory:
            raise DataError(f"{what} needs all the rows at once, so it is not available for a Dask DataFrame.")

    def require_source(self) -> None:
        if self.source is None:
            raise DataError("This needs the fitted data, which were removed or were on Dask when the fit was saved.")

    def tables(self, extra: Iterable[str] = ()) -> Partitions[Table]:
        self.require_source()
        if isinstance(self.source, Table):
            return Partitions([self.source], self.source.watch.check if self.source.watch else None)
        return dask_tables(self.source, [*self.recipe.columns, *extra])

    def one_check(self) -> AbstractContextManager[None]:
        """A stretch of work before which, and not in each of its passes, the data are checked for changes."""
        watch = self.source.watch if isinstance(self.source, Table) else None
        return nullcontext() if watch is None else watch.one_check()

    def require_whole_groups(self, parts: Partitions[Part]) -> None:
        if keys := self.recipe.groups:
            require_whole_groups(parts.map(lambda part: part.reading), keys)

    def some_rows(self) -> Table:
        """The model's columns in the fitted rows; on Dask, in those of one partition."""
        columns = self.recipe.columns
        tables = self.parts.stream(lambda part: part.reading.table.replacing({}, columns))
        return next(table for table in tables if table.size)

    def parts_with(self, extra: Iterable[str]) -> Partitions[Part]:
        """The parts, with some more of the frame's columns in their tables."""
        extra = () if self.in_memory else set(extra).intersection(self.source.columns).difference(self.recipe.columns)
        if not extra:
            return self.parts
        # With other columns Dask may cut other partitions, so it is the usual ones that are checked for changes.
        self.parts.collect(lambda part: None)
        parts = self._read_again(extra)
        self.require_whole_groups(parts)
        return parts

    def _read_again(self, extra: Iterable[str] = ()) -> Partitions[Part]:
        if self.extract is None:
            read = partial(read_usable, self.recipe, self.outcome)
        else:
            read = partial(_read_extract, self.recipe, self.extract)
        return self.tables(extra).map(read).map(partial(encode, self.recipe, self.outcome))

    @cached_property
    def parts(self) -> Partitions[Part]:
        return self._read_again()

    @cached_property
    def sample(self) -> Sample:
        if keys := self.recipe.groups:
            grouped = self.parts.map(lambda part: in_groups(*part, keys))
            return Sample(grouped, self.size, self.mean_weight).with_progress()
        return Sample(self.parts.map(lambda part: part.rows), self.size, self.mean_weight)

    def only_part(self, what: str = "This") -> Part:
        """All the rows at once. On Dask, `what` is refused."""
        self.require_memory(what)
        return self.parts.collect(lambda part: part)[0]

    def tally(self) -> dict[str, int]:
        """How many rows there are of each kind that the outcome counts."""
        outcome = self.outcome

        def count(rows: Rows) -> pd.Series:
            times = 1 if rows.counts is None else rows.counts
            masks = outcome.tally(rows) if rows.size else {}
            return pd.Series({kind: (for_each_row(mask, rows.size) * times).sum() for kind, mask in masks.items()})

        counts = pd.DataFrame(self.sample.parts.collect(count)).sum()
        return {kind: int(total) for kind, total in counts.items()}

    def terms_across_rows(self) -> list[str]:
        """The keys of the variables whose value in one row depends on other rows."""
        if self.across_rows is None and self.in_memory and self.source is not None:
            table = self.only_part().reading.table
            keys = [key for key in self.recipe.variables if key not in self.recipe.response]
            self.across_rows = [key for key in keys if not self.recipe.variables[key].expression.is_row_wise(table)]
        return self.across_rows or []

    @property
    def fitted(self) -> Array:
        """Which rows of the user's data were fitted."""
        if self.extract is not None:
            return self.extract.fitted
        rows = self.only_part().reading.table.rows
        own = np.ones(self.size, dtype=bool) if rows is None else np.bincount(rows, minlength=self.source.size) > 0
        if self.drawn_from is None:
            return own
        fitted = self.drawn_from.copy()
        fitted[self.drawn_from] = own
        return fitted

    @property
    def lacks_rows(self) -> bool:
        """Whether some rows of the user's data are not in the source, since they were not saved."""
        held = self.drawn_from if self.extract is None else self.extract.fitted
        return held is not None and not held.all()

    def of_fitted_rows(self, label: str, values: Any) -> Any:
        """The fitted rows' share of one value for each row of the user's data."""
        fitted = self.fitted
        if self.extract is None and self.drawn_from is None:
            return self.source.aligned(label, values)[fitted]
        if isinstance(values, pd.Series) and len(values) == len(fitted):
            by_position = values.index.has_duplicates
            return self.only_part().reading.table.aligned(label, values[fitted] if by_position else values)
        return Table(None, pd.RangeIndex(len(fitted))).aligned(label, values)[fitted]

    def is_repeated_by(self, table: Table, key: str) -> bool:
        """Whether a table is the user's data again, as far as one variable can tell."""
        if self.source is None or not self.in_memory or table.size != len(fitted := self.fitted):
            return False
        own = self.only_part().reading
        for name in self.recipe.variables[key].expression.columns:
            if name not in table or not _are_equal(table.values(name)[fitted], own.table.values(name)):
                return False
        again = self.recipe.read_new(table, [key], {})
        rows = np.flatnonzero(fitted if again.kept is None else fitted[again.kept])
        if len(rows) != self.size:
            return False
        return agree(checksum(take_values(again.values[key], rows)), checksum(own.values[key]))

    def confirm_functions(self, keys: Iterable[str]) -> None:
        """Before these variables are evaluated on other rows, refuse any whose function has changed since the fit."""
        for key in keys:
            variable = self.recipe.variables.get(key)
            if variable is None or not own_code(variable.expression) or key in self.terms_across_rows():
                continue
            probe = self.probes.get(key)
            # Without the rows in memory, there is nothing more to compare with.
            with suppress(DataError):
                reading = self.only_part().reading
                probe = fitted_probe(variable.expression, reading.table, reading.values[key])
            if probe is not None and not probe.passes(variable.expression):
                raise DataError(f"{variable.expression.text} {CHANGED}")


def _are_equal(first: Any, second: Any) -> bool:
    """Whether two columns have the same values, whatever their dtypes."""
    present = ~np.asarray(pd.isna(first))
    return np.array_equal(present, ~np.asarray(pd.isna(second))) and np.array_equal(first[present], second[present])


def dask_tables(frame: Any, columns: Iterable[str]) -> Partitions[Table]:
    """The partitions of a Dask DataFrame, of which only these columns are read."""
    from glmle.design.dask_partitions import DaskPartitions

    wanted = set(columns)
    names = [name for name in frame.columns if name in wanted] or list(frame.columns[:1])
    return DaskPartitions(frame[names]).map(Table.of_partition)


def read_usable(recipe: Recipe, outcome: Outcome, table: Table, learn: bool = False) -> Reading:
    """Every variable, in the rows that the model can use."""
    reading = recipe.read(table, learn=learn)
    if reading.table.size and all(key in reading.values for key in recipe.response):
        reading = outcome.usable(reading, recipe.response)
    return finish(reading, recipe.variables, learn=learn)


def _read_extract(recipe: Recipe, extract: Extract, table: Table) -> Reading:
    """As `read_usable`, for rows that are all known to be usable."""
    labels = {key: variable.expression.text for key, variable in recipe.variables.items()}
    return finish(Reading(table, dict(extract.values), labels), recipe.variables)


def encode(recipe: Recipe, outcome: Outcome, reading: Reading) -> Part:
    """The usable rows as numbers: designs, response and weights."""
    size = reading.table.size
    if not size:
        return Part(reading, recipe.rows(reading, {}))
    reading.values.update(recipe.constants)
    reading.labels.update({key: key for key in recipe.constants})
    with np.errstate(all="ignore"):
        rows = recipe.rows(reading, outcome.response(reading, recipe.response))
    if (counts := reading.numbers(COUNTS)) is not None:
        reading.refuse(counts % 1 != 0, COUNTS, "is not a whole number", "For other weights, use weights=.")
        rows.weights = rows.counts = for_each_row(counts, size)
    if (weights := reading.numbers(SAMPLING if outcome.prior_weights else WEIGHTS)) is not None:
        rows.weights = for_each_row(rows.weighted(weights), size)
    return Part(reading, rows)
