"""One expression of a formula or an option: its value in any rows, and what it has learnt from the fitted ones."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmle.design import dates, functions, operands, vocabulary
from glmle.design.functions import KNOWN
from glmle.design.independence import treats_rows_alone
from glmle.design.operands import FLOATS, INTEGERS, NUMBERS
from glmle.design.operators import OPERATORS
from glmle.design.syntax import Step, Syntax, parse_expression
from glmle.design.table import Table
from glmle.design.transforms import PatsyTransform, Transform
from glmle.design.values import (
    LARGEST_EXACT,
    Labels,
    Values,
    as_identifiers,
    as_values,
    has_large_integers,
    plain_array,
)
from glmle.errors import DataError, MissingColumnError


@dataclass
class Unavailable:
    """Stands for a function or value that a saved fit could not bring back."""

    reason: str


class _Captured(Exception):
    """Carries a transform, with its arguments, out of the expression that calls it."""


def _transform_of(function: Any) -> Callable[..., Transform] | None:
    if isinstance(function, type) and issubclass(function, Transform):
        return function
    protocol = getattr(function, "__wrapped__", None)
    return partial(PatsyTransform, protocol) if hasattr(protocol, "memorize_chunk") else None


@dataclass
class Expression:
    text: str
    # The names of the columns that it reads. If it is bare, it is the one column itself.
    columns: list[Any]
    bare: bool = False
    is_factor: bool = False
    # What is evaluated, where that is not the text.
    code: str | None = None
    # The columns whose missing values it could hide, so that they make a row incomplete whatever it gives.
    needs: list[Any] = field(default_factory=list)
    # Values from the caller's scope by name, and functions by "name()".
    scope: dict[str, Any] = field(default_factory=dict)
    # What the fitted data taught it: the state of each transform and the value of each summary, by `Syntax.keys`;
    transforms: dict[str, Any] = field(default_factory=dict)
    summaries: dict[str, Any] = field(default_factory=dict)
    # a column's categories where their order matters, or None if it had none; and each "date" or "duration" column.
    categories: dict[Any, pd.CategoricalDtype | None] = field(default_factory=dict)
    times: dict[Any, str] = field(default_factory=dict)
    # Whether its values only tell groups of rows apart, so that they may be of any type and number.
    is_label: bool = False
    # The time zone of each column of dates; "" for one that had none.
    zones: dict[Any, str] = field(default_factory=dict)

    @classmethod
    def column(cls, name: str, label: str | None = None) -> Expression:
        return cls(label or name, [name], bare=True)

    @property
    def syntax(self) -> Syntax:
        dotted = frozenset(name for name in (*self.columns, *self.scope) if isinstance(name, str) and "." in name)
        return parse_expression(self.code or self.text, dotted)

    def _function(self, name: str) -> Any:
        return self.scope.get(f"{name}()", KNOWN.get(name))

    def is_built_in(self, step: Step) -> bool:
        """Whether a step calls one of the functions that every formula knows, and not one of the user's."""
        return step.kind == "function" and f"{step.name}()" not in self.scope

    @property
    def unguarded_columns(self) -> list[Any]:
        """Those that it does not hand to `fillna` or the like."""
        guarded = {name for step in self.syntax.steps if step.name in vocabulary.HANDLES_MISSING for name in step.reads}
        return [name for name in self.columns if name not in guarded]

    def _stateful(self) -> dict[str, Callable[..., Transform]]:
        """Its transforms by key, innermost first."""
        if self.bare:
            return {}
        syntax = self.syntax
        found = {syntax.keys[call]: _transform_of(self._function(name)) for call, name in syntax.calls.items()}
        return {key: transform for key, transform in found.items() if transform is not None}

    @property
    def stateful_calls(self) -> list[str]:
        return list(self._stateful())

    @property
    def waits_for_complete_rows(self) -> bool:
        """Whether it has one of patsy's transforms, which take no missing value."""
        return not self.bare and not all(getattr(each, "sees_all_rows", False) for each in self._stateful().values())

    @property
    def learns_before_subset(self) -> bool:
        """Whether it learns through R's functions, which see every row of the data."""
        if self.bare or self.waits_for_complete_rows:
            return False
        return bool(self._stateful()) or any(name in vocabulary.R_SUMMARIES for name in self.syntax.calls.values())

    @property
    def has_summaries(self) -> bool:
        return not self.bare and bool(self.syntax.summaries)

    def evaluate(self, table: Table, *, learn: bool = False) -> Values:
        """The values for each row. Only with `learn` may it take summaries from these rows."""
        for name in self.columns:
            if name not in table:
                raise table.no_column(name)
        if self.is_label:
            labels = as_identifiers(table.values(*self.columns) if self.bare else self.raw(table), self.text)
            if not self.bare:
                self._refuse_rounded(labels.levels, table)
            return labels
        if self.bare:
            (name,) = self.columns
            return as_values(self._values(table, name), self.text, categorical=self.is_factor)
        ways = self._ways(table)
        values = self._attempt(ways, lambda way: self._evaluate(table, learn, way))
        if isinstance(values, Labels) and not values.is_boolean and INTEGERS in ways[1:] and not self.transforms:
            # Labels that are made from integers should read 1, and not 1.0.
            return self._attempt([INTEGERS, FLOATS], lambda way: self._evaluate(table, learn, way))
        return values

    def raw(self, table: Table) -> Any:
        """What the expression returns, as an array, with no limit on its number of distinct values."""
        self.require_whole(table)
        return plain_array(self._attempt([INTEGERS, NUMBERS], lambda way: self._run(table, way)))

    def require_whole(self, table: Table) -> None:
        """Refuse one Dask partition, if an expression that has learnt nothing needs the rows of the others."""
        if table.is_partition and (self.has_summaries or self.stateful_calls or not self.is_row_wise(table)):
            raise self._reads_other_rows("on Dask")

    def require_row_wise(self, table: Table, where: str) -> None:
        if not self.is_row_wise(table):
            raise self._reads_other_rows(where)

    def _reads_other_rows(self, where: str) -> DataError:
        return DataError(f"{self.text} depends on other rows, so it cannot be used {where}. Make it a column first.")

    def _ways(self, table: Table) -> list[str]:
        """The ways in which it could see its columns, in the order in which to try them."""
        kinds = {table.column(name).dtype.kind for name in self.columns}
        if kinds <= {"f"}:
            return [FLOATS]
        if kinds.isdisjoint("iuO"):
            return [FLOATS, NUMBERS]
        return [INTEGERS, FLOATS, NUMBERS] if self.is_factor else [FLOATS, INTEGERS, NUMBERS]

    def _attempt(self, ways: list[str], action: Callable[[str], Any]) -> Any:
        """The result in the first way that serves. If none does, the first one's error is raised."""
        errors: list[Exception] = []
        for way in ways:
            learnt = dict(self.transforms), dict(self.summaries)
            try:
                with np.errstate(all="ignore"):
                    return action(way)
            except (_Captured, MemoryError, Warning):
                raise
            except Exception as error:
                errors.append(error)
                self.transforms, self.summaries = learnt
        if isinstance(errors[0], DataError):
            raise errors[0]
        raise self._explained(errors[0]) from errors[0]

    def _explained(self, error: Exception) -> DataError:
        for name in self.syntax.names.values():
            # A column that is absent may have the name of a built-in, as id has.
            if name not in self.columns and name not in self.scope and name in functions.LIKE_COLUMNS:
                return MissingColumnError(f"{self.text} cannot be evaluated, and the data have no column {name!r}.")
        cause = f"{type(error).__name__}: {error}"
        # Python names a function as its source does, which the user has never seen.
        cause = re.sub(r"^TypeError: \S+\(\) (?=got|takes|missing)", "A function in it ", cause)
        if "truth value of a Series" in cause:
            cause = "It takes a column for one value. Use ifelse(), pmin() and pmax() for if, min and max."
        for name in dict.fromkeys(self.syntax.calls.values()):
            if name in KNOWN and f"{name}()" in self.scope:
                cause = f"{cause.removesuffix('.')}. Your own function {name} hides the built-in one."
        return DataError(f"{self.text} cannot be evaluated. {cause}")

    def _evaluate(self, table: Table, learn: bool, way: str) -> Values:
        raw = self._run(table, way, learn)
        if np.ndim(raw) == 0 and isinstance(raw, int | float | np.number):
            return np.full(table.size, float(raw))
        if np.ndim(raw) == 0 or len(raw) != table.size:
            raise DataError(f"{self.text} must give one value for each of the {table.size} rows.")
        if isinstance(raw, pd.Series | pd.DataFrame) and not raw.index.equals(table.index):
            raw = table.aligned(self.text, raw)
        values = as_values(raw, self.text, categorical=self.is_factor)
        if isinstance(values, Labels):
            self._refuse_rounded(values.levels, table)
        return values

    def _refuse_rounded(self, levels: list[Any], table: Table) -> None:
        """Identifiers that became floats on their way to being levels may have merged."""
        if any(isinstance(level, float) and LARGEST_EXACT <= abs(level) < np.inf for level in levels):
            for name in self.columns:
                if has_large_integers(plain_array(table.values(name))):
                    raise DataError(f"{self.text} rounds {name}, whose values are too large for floats to tell apart.")

    def _values(self, table: Table, name: Any) -> Any:
        values = table.values(name)
        if name in self.times and pd.api.types.infer_dtype(values) == "string":
            raise DataError(f"{name} is text, but was a {self.times[name]} in the fitted data. Convert it first.")
        if name in self.zones:
            values = dates.in_fitted_zone(values, name, self.zones[name])
        return operands.as_fitted(values, name, self.categories[name]) if name in self.categories else values

    def _run(self, table: Table, way: str, learn: bool = False, on_transform: Callable[..., Any] | None = None) -> Any:
        for name, value in self.scope.items():
            if isinstance(value, Unavailable) and not self._is_only_summarised(name):
                raise DataError(f"{self.text} cannot be evaluated: {value.reason}")

        def summary(key: str, compute: Callable[[], Any]) -> Any:
            if key in self.summaries:
                return self.summaries[key]
            value = compute()
            # Some calls, such as a rolling mean, turn out not to be summaries.
            if learn and np.shape(value)[:1] != (table.size,):
                self.summaries[key] = value
            return value

        def call(key: str, function: Any, *arguments: Any, **keywords: Any) -> Any:
            keywords, transform = functions.in_full(function, keywords), _transform_of(function)
            if transform is None:
                return function(*arguments, **keywords)
            return (on_transform or self._apply)(key, transform(*arguments, **keywords))

        syntax, namespace = self.syntax, OPERATORS | {"_summary": summary}
        for identifier, name in syntax.names.items():
            if name in self.columns:
                namespace[identifier] = operands.operand(self._values(table, name), name, table.index, way)
            elif name in self.scope or name in KNOWN:
                namespace[identifier] = self.scope[name] if name in self.scope else KNOWN[name]
        for identifier, name in syntax.calls.items():
            namespace[identifier] = partial(call, syntax.keys[identifier], self._function(name))
        return eval(syntax.code, namespace)

    def _is_only_summarised(self, name: str) -> bool:
        """Whether all that it needs of an object is known, as of `census` in ``x - census.x.mean()``."""
        places = self.syntax.places.get(name, [()])
        return all(not self.summaries.keys().isdisjoint(within) for within in places)

    def _apply(self, key: str, transform: Transform) -> Any:
        if key not in self.transforms:
            self.transforms[key] = transform.learn([transform.digest()])
        return transform.apply(self.transforms[key])

    def transform_at(self, key: str, table: Table) -> Transform:
        """One of its transforms, with the arguments that these rows give it."""

        def capture(met: str, transform: Transform) -> Any:
            if met == key:
                raise _Captured(transform)
            return self._apply(met, transform)

        try:
            self._attempt(self._ways(table), lambda way: self._run(table, way, on_transform=capture))
        except _Captured as captured:
            return captured.args[0]
        raise DataError(f"{self.text} calls {key} for only some of its rows.")

    def caution(self, table: Table) -> None:
        """Warn if these new rows lie where one of its transforms cannot be trusted."""
        for key, transform in self._stateful().items():
            if table.size and hasattr(transform, "caution"):
                transform.caution(self.transform_at(key, table), self.transforms[key])

    def teach(self, key: str, transform: Transform, digests: list[Any]) -> None:
        self.transforms[key] = self._attempt([FLOATS], lambda _: transform.learn(digests))

    def before_learning(self, table: Table) -> Values:
        """Values that are missing where its own will be. It learns nothing from these rows."""
        draft = Expression(self.text, self.columns, code=self.code, scope=self.scope, categories=self.categories)
        raw = draft._attempt(self._ways(table), lambda way: draft._run(table, way, False, lambda _, t: t.outline()))
        return np.where(pd.isna(plain_array(raw)), np.nan, 0.0)

    def made_invalid(self, table: Table) -> bool:
        """Whether its NaNs come from arithmetic, as in log(-1), and not by design, as in x.shift()."""
        steps, names = self.syntax.steps, self.syntax.names.values()
        by_design = not functions.MAKES_MISSING.isdisjoint([*names, *(step.name for step in steps)])
        if by_design or all(map(self.is_built_in, steps)):
            return not by_design
        flagged: list[str] = []

        def run(way: str) -> None:
            with np.errstate(invalid="call", call=lambda kind, _: flagged.append(kind)):
                self._run(table, way)

        self._attempt(self._ways(table), run)
        return bool(flagged)

    def is_row_wise(self, table: Table) -> bool:
        """Whether each row's value depends on that row alone: by what it calls or, failing that, on all these rows."""
        if self.bare or not table.size:
            return True
        # A summary that it has learnt is now a constant.
        steps = [step for step in self.syntax.steps if self.summaries.keys().isdisjoint(step.within)]
        verdicts = set(map(self._is_row_wise_step, steps))
        if False in verdicts:
            return False
        if None not in verdicts and all(each is np or pd.api.types.is_scalar(each) for each in self.scope.values()):
            return True
        return treats_rows_alone(self.evaluate, table, self.columns)

    def _is_row_wise_step(self, step: Step) -> bool | None:
        """None if its name does not say."""
        if not self.is_built_in(step):
            return None if step.kind == "function" else vocabulary.is_row_wise(step.kind, step.name)
        takes_codes = (each.name in vocabulary.BY_CODE and each.reads >= step.reads for each in self.syntax.steps)
        if step.name in vocabulary.UNLEARNT_FACTORS and any(takes_codes):
            return False
        return True if step.name in functions.ROW_WISE or step.name == "c" else None
