"""How to turn any table into a model's rows: its expressions, and what they learnt from the fitted data."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array, PerRow
from glmle.design.absorbed import AbsorbedFactor
from glmle.design.binding import Labelled, bind
from glmle.design.dates import duration_in_days
from glmle.design.expression import Expression
from glmle.design.layout import LEVEL, Layout
from glmle.design.matrix import for_each_row
from glmle.design.partial import unusable, with_stand_ins
from glmle.design.reading import Reading, Variable, chosen_rows, finish, read
from glmle.design.rows import Rows
from glmle.design.table import Table
from glmle.design.values import Labels, as_numbers
from glmle.errors import DataError

MOST_REPEATED_ROWS = 20_000_000


def option_key(name: str) -> str:
    """The key of an option's variable. Factors are keyed by their text, which can never look like this."""
    return f"{name}="


def is_option(key: str) -> bool:
    """Whether a key is that of an option, a response or a label, and not the text of a factor."""
    return key.endswith("=")


WEIGHTS, COUNTS = option_key("weights"), option_key("freq_weights")
# Where `weights` are prior weights, the sampling weights have an option of their own.
SAMPLING = option_key("sampling_weights")


def response_key(number: int) -> str:
    """The key of one of the formula's responses, from 0; or of a later equation's, by its predictor from the end."""
    return option_key(f"response {number}")


def offset_key(number: int) -> str:
    return option_key(f"offset {number}")


def groups_key(number: int) -> str:
    return option_key(f"groups {number}")


@dataclass
class Recipe:
    variables: dict[str, Variable] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    # The keys of the responses, and of the offsets that formulas name.
    response: list[str] = field(default_factory=list)
    offsets: list[str] = field(default_factory=list)
    layouts: list[Layout] = field(default_factory=list)
    subset: Expression | None = None
    refuse_missing: bool = False
    # The predictor of each offset that is not the first's, counted from the end, since one formula may give several.
    later_offsets: dict[str, int] = field(default_factory=dict)
    # The predictors, counted likewise, whose equations have a response of their own.
    later_responses: list[int] = field(default_factory=list)
    absorbed: list[AbsorbedFactor] = field(default_factory=list)
    # The contrast and levels that each factor gave to C(), for a model that restates this one. They are not saved.
    contrasts: dict[str, tuple[Any, Any]] = field(default_factory=dict)

    @property
    def all_responses(self) -> list[str]:
        return [*self.response, *map(response_key, self.later_responses)]

    @property
    def factors(self) -> list[str]:
        return list(dict.fromkeys(name for layout in self.layouts for term in layout.terms for name in term))

    @property
    def groups(self) -> list[str]:
        """The keys of the labels whose combinations are the independent units; none if the rows are."""
        return [key for key in self.variables if key.startswith("groups") and is_option(key)]

    @property
    def absorbed_by_size(self) -> list[AbsorbedFactor]:
        return sorted(self.absorbed, key=lambda factor: -factor.count)

    @property
    def absorbed_keys(self) -> list[str]:
        return list(dict.fromkeys(key for factor in self.absorbed for key in factor.keys))

    def absorb(self) -> None:
        """Let the effects of the absorbed factors take the place of the first predictor's intercept."""
        counts = tuple(factor.count for factor in self.absorbed_by_size)
        self.layouts[0] = replace(self.layouts[0].without_intercept(), absorbed=counts)

    @property
    def expressions(self) -> list[Expression]:
        """Those of the variables, and the subset."""
        return [variable.expression for variable in self.variables.values()] + ([self.subset] if self.subset else [])

    @property
    def columns(self) -> list[str]:
        """The names of the columns that it reads."""
        return list(dict.fromkeys(name for expression in self.expressions for name in expression.columns))

    def require_row_wise(self, table: Table, where: str, keys: Iterable[str] | None = None) -> None:
        for key in self.variables if keys is None else keys:
            self.variables[key].expression.require_row_wise(table, where)

    def read(self, table: Table, *, learn: bool = False) -> Reading:
        """The complete rows of the fitted data that carry some weight."""
        if learn and (self.subset is not None or self.has("freq_weights")):
            for expression in self.expressions:
                if expression.learns_before_subset:
                    # One that cannot be evaluated on every row learns from the usable ones.
                    with suppress(DataError):
                        expression.evaluate(self.repeated(table), learn=True)
        if self.subset is not None:
            table = chosen_rows(self.subset, table, learn)
        if learn and self.has("freq_weights") and (learners := self._learners()):
            repeated = self.repeated(table)
            finish(read(repeated, self.variables, {}, learn=True), learners, learn=True)
        reading = read(table, self.variables, self.constants, learn=learn, refuse_missing=self.refuse_missing)
        for key in (WEIGHTS, SAMPLING, COUNTS):
            if key in self.variables and key not in reading.values:
                finish(reading, {key: self.variables[key]}, learn=learn)
            if (weights := reading.numbers(key)) is not None:
                reading.refuse(weights < 0, key, "is a negative weight")
                reading = without_weightless(reading, weights == 0)
        return reading

    def _learners(self) -> dict[str, Variable]:
        """The variables that take something from the fitted data as a whole."""
        return {
            key: variable
            for key, variable in self.variables.items()
            if variable.expression.stateful_calls or variable.expression.has_summaries
        }

    def repeated(self, table: Table) -> Table:
        """Each row as many times as its frequency weight says, for means and knots to be learnt from."""
        if COUNTS in self.constants:
            counts = self.constants[COUNTS]
        elif COUNTS in self.variables:
            counts = as_numbers(self.variables[COUNTS].expression.evaluate(table), COUNTS)
        else:
            return table
        counts = np.nan_to_num(np.maximum(for_each_row(counts, table.size), 0), posinf=0)
        if counts.sum() > MOST_REPEATED_ROWS:
            raise DataError(
                f"With freq_weights, {', '.join(self._learners())} must see every repeated row, and there are over "
                f"{MOST_REPEATED_ROWS:,}. Make that term a column first."
            )
        repeated = table.take(np.repeat(np.arange(table.size), counts.astype(np.intp)))
        repeated.index = pd.RangeIndex(repeated.size)
        return repeated

    def read_new(self, table: Table, keys: Iterable[str], given: Mapping[str, Any]) -> Reading:
        """Evaluate some of the variables on new rows. `given` overrides options with numbers, names or arrays."""
        new = Recipe()
        for key in keys:
            name, fitted = key.removesuffix("="), self.variables.get(key)
            if is_option(key) and given.get(name) is not None:
                role = "needed" if name in ("offset", "exposure") else fitted.role if fitted else "limit"
                new.add_option(name, given[name], table, {}, role)
                if key in new.variables:
                    new.variables[key].expression.is_label |= key in new.groups
                    new.variables[key].expression.require_whole(table)
            elif key in self.constants:
                new.constants[key] = self.constants[key]
            elif fitted is not None:
                if is_option(key) and key in fitted.expression.columns:
                    raise DataError(f"{name} was given as an array, so pass {key} for the new rows too.")
                if fitted.expression.scope and not fitted.expression.columns:
                    raise DataError(f"{fitted.expression.text} reads no column, so new rows cannot give it.")
                new.variables[key] = fitted
        reading = finish(read(table, new.variables, new.constants), new.variables)
        for variable in new.variables.values():
            variable.expression.caution(reading.table)
        return reading

    def add_option(self, name: str, value: Any, table: Table, scope: Any, role: str = "needed") -> None:
        """A row-wise option: a number, a column name, an expression, an array or a Series."""
        key, value = option_key(name), duration_in_days(value)
        if isinstance(value, int | float | np.number | np.bool_):
            if np.isnan(value) or (role == "needed" and np.isinf(value)):
                advice = "Write np.inf or -np.inf for no limit." if role == "limit" else "It must be finite."
                raise DataError(f"{key}{value} cannot be used. {advice}")
            self.constants[key] = np.float64(value)
        else:
            self.variables[key] = Variable(row_wise_expression(name, value, table, scope), role)

    def of_predictors(self, predictors: Collection[int] | None) -> Recipe:
        """A recipe for a prediction that reads only these predictors. The others' columns are all zero."""
        if predictors is None:
            return self
        count = len(self.layouts)
        unread = {key for key in self.offsets if self.later_offsets.get(key, 0) % count not in predictors}
        unread |= set() if 0 in predictors else {option_key("offset")}
        return replace(
            self,
            layouts=[
                own if a in predictors else Layout(own.names, [], [], {}, None) for a, own in enumerate(self.layouts)
            ],
            offsets=[key for key in self.offsets if key not in unread],
            variables={key: each for key, each in self.variables.items() if key not in unread},
        )

    def unknown(self, reading: Reading, key: str) -> Array | None:
        """The rows, if any, that do not need a variable and have no value of it that the model could use."""
        variable = self.variables.get(key)
        if variable is None or (needing := reading.needing(variable)) is None or key not in reading.values:
            return None
        values, levels = reading.values[key], self._levels(key)
        unknown = values.recoded(levels) < 0 if levels and isinstance(values, Labels) else unusable(values)
        return unknown if (unknown := unknown & ~needing).any() else None

    def lacking(self, reading: Reading, keys: Iterable[str]) -> Array | None:
        """The rows, if any, in which one of these variables is `unknown`."""
        masks = [mask for key in keys if (mask := self.unknown(reading, key)) is not None]
        return np.logical_or.reduce(masks) if masks else None

    def _levels(self, name: str) -> tuple[Any, ...] | None:
        return next((layout.levels[name] for layout in self.layouts if name in layout.levels), None)

    def _stand_in(self, name: str, size: int) -> Array:
        """The values of a factor that none of these rows has."""
        subterm = next(each for layout in self.layouts for each in layout.subterms if name in each.factors)
        width = subterm.widths[subterm.factors.index(name)]
        return np.zeros(size, dtype=np.intp) if name in subterm.codings else np.zeros((size, width))

    def factor_values(self, reading: Reading, names: Iterable[str]) -> dict[str, Array]:
        """Floats for numeric factors, and for categorical ones their codes among the fitted levels."""
        values = {}
        for name in names:
            value, levels = reading.values[name], self._levels(name)
            if (unknown := self.unknown(reading, name)) is not None:
                if unknown.all():
                    values[name] = self._stand_in(name, len(unknown))
                    continue
                value = with_stand_ins(value, unknown)
            if levels is None:
                value = reading.numbers(name) if isinstance(value, Labels) else value
            elif not isinstance(value, Labels):
                # A categorical column of numbers may come back as plain numbers.
                found, codes = np.unique(value, return_inverse=True)
                value = Labels(codes, found.tolist())
            if isinstance(value, Labels):
                codes = value.matched(levels or ())
                if codes.min(initial=0) < 0:
                    unseen = value.levels[value.codes[codes < 0][0]]
                    reading.refuse(codes < 0, name, f"has a level that the model does not know, {unseen!r},")
                value = codes
            values[name] = value
        return values

    def has(self, name: str) -> bool:
        """Whether an option was given."""
        return option_key(name) in self.variables or option_key(name) in self.constants

    def statement(self, name: str) -> str:
        """An option as the user gave it."""
        key = option_key(name)
        if key in self.constants:
            return f"{key}{self.constants[key]:g}"
        expression = self.variables[key].expression
        return key + ("(an array)" if key in expression.columns else expression.text)

    def notes(self) -> list[str]:
        """The units of the dates and durations that enter as numbers."""
        times: dict[str, dict[Any, None]] = {"date": {}, "duration": {}}
        for key, variable in self.variables.items():
            expression = variable.expression
            is_factor = expression.is_label or any(key in layout.levels for layout in self.layouts)
            if expression.times and not is_factor and ".dt." not in expression.text:
                for name, kind in expression.times.items():
                    times[kind][name] = None
        units = {"date": "Dates are in days since 1970-01-01", "duration": "Durations are in days"}
        return [f"{units[kind]}: {', '.join(map(str, names))}." for kind, names in times.items() if names]

    def replaced_by(self, given: Collection[str]) -> list[str]:
        """The offsets that options given for new rows take the place of."""
        own = [key for key in self.offsets if key not in self.later_offsets]
        has = {"offset": self.has("offset") or bool(own), "exposure": self.has("exposure")}
        for name, other in permutations(has):
            if name in given and has[other] and not has[name]:
                raise DataError(f"The model has an {other}, which {name}= would add to. Pass {other}= to replace it.")
        in_formula = own if "offset" in given and not self.has("offset") else []
        return [*in_formula, *(option_key(name) for name in has if name in given)]

    def all_offsets(self, reading: Reading) -> list[PerRow]:
        """What is added to each predictor; None where nothing is."""
        totals: list[PerRow] = [None] * len(self.layouts)
        for key in dict.fromkeys([*self.offsets, option_key("offset"), option_key("exposure")]):
            if reading.table.size and (term := reading.numbers(key)) is not None:
                if (unknown := self.unknown(reading, key)) is not None:
                    term = np.where(unknown, 0.0, term)
                if key == option_key("exposure"):
                    reading.refuse(term <= 0, key, "is an exposure that is not positive")
                    term = np.log(term)
                a = self.later_offsets.get(key, 0)
                totals[a] = for_each_row(term if totals[a] is None else totals[a] + term, reading.table.size)
        return totals

    @property
    def reads_level(self) -> bool:
        """Whether a row's designs depend on the level of its response."""
        return any(LEVEL in layout.levels for layout in self.layouts[:1])

    def rows(self, reading: Reading, response: dict[str, PerRow]) -> Rows:
        """The designs and offsets of some rows. Predictors that share a layout share a design."""
        size = reading.table.size
        if size:
            values = self.factor_values(reading, self.factors)
            if self.reads_level:
                values[LEVEL] = for_each_row(response.get("y", self.layouts[0].levels[LEVEL][-1]), size)
        else:
            used = {name for layout in self.layouts for subterm in layout.subterms for name in subterm.factors}
            values = {name: self._stand_in(name, 0) for name in used}
        distinct = {id(layout): layout for layout in self.layouts}
        designs = {key: layout.design(values, size) for key, layout in distinct.items()}
        if self.absorbed:
            designs[id(self.layouts[0])].levels = [factor.codes(reading) for factor in self.absorbed_by_size]
        return Rows(size, [designs[id(layout)] for layout in self.layouts], response, self.all_offsets(reading))


def without_weightless(reading: Reading, weightless: PerRow) -> Reading:
    """Without these rows, which count as having no weight, and not as incomplete."""
    if not np.any(weightless):
        return reading
    rest = reading.take(~np.broadcast_to(weightless, reading.table.size))
    rest.weightless += reading.table.size - rest.table.size
    return rest


def row_wise_expression(name: str, value: Any, table: Table, scope: Any) -> Expression:
    """What an option's value stands for. An array joins the table, under the option's key."""
    if isinstance(value, Expression):
        return value
    if isinstance(value, Labelled):
        return bind(value, table, scope)
    if isinstance(value, str):
        return Expression.column(value) if value in table else bind(value, table, scope)
    table.columns[option_key(name)] = table.aligned(name, value)
    return Expression.column(option_key(name), label=name)
