"""One expression of a formula or an option, bound to the names that it uses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.design.syntax import CONDITION_ADVICE, parse_expression
from glmle.design.table import Table, library_of
from glmle.design.transforms import KNOWN, learnt_by
from glmle.design.values import Labels, Values, as_floats, as_values, plain_array
from glmle.errors import DataError, suggestion

REASONS = {
    "truth value of a Series": CONDITION_ADVICE,
    "outside the outermost knots": "Values lie beyond the fitted range: give bs() wider bounds, or use cr().",
}


@dataclass
class Unavailable:
    """Stands for a function or value that a saved fit could not bring back."""

    reason: str


class _Captured(Exception):
    """Carries the arguments of a transform out of the expression that calls it."""


def _transform_class(function: Any) -> Any:
    return getattr(function, "__patsy_stateful_transform__", None)


@dataclass
class Expression:
    text: str
    # The columns that it reads, by their identifiers in its code. With no code, it is the one column itself.
    columns: dict[str, str]
    bare: bool = False
    is_factor: bool = False
    # Functions and values from the caller's scope.
    scope: dict[str, Any] = field(default_factory=dict)
    # What the fitted data taught it: each stateful transform's attributes, and each summary of a column.
    transforms: dict[str, Any] = field(default_factory=dict)
    summaries: dict[int, Any] = field(default_factory=dict)

    @classmethod
    def column(cls, name: str, label: str | None = None) -> Expression:
        return cls(label or name, {name: name}, bare=True)

    @classmethod
    def bind(cls, text: str, table: Table, scope: Any) -> Expression:
        """Look each name up in the table, then the caller's scope. Row-wise values in that scope join the table."""
        syntax = parse_expression(text)
        if syntax.bare is not None and syntax.bare in table:
            return cls(text, {syntax.bare: syntax.bare}, True, syntax.is_factor)
        expression = cls(text, {}, syntax.bare is not None, syntax.is_factor)
        for identifier, name in syntax.calls.items():
            function = scope.get(name)
            if callable(function) and function is not KNOWN.get(name):
                expression.scope[identifier] = function
            elif name not in KNOWN:
                hint = " Write C(x) for a factor." if name == "factor" else suggestion(name, KNOWN)
                raise DataError(f"{text} calls {name!r}, which is not a known function.{hint}")
        for identifier, name in syntax.names.items():
            if name in table:
                expression.columns[identifier] = name
            elif name in scope and _is_row_wise(scope[name], table, must_be=expression.bare):
                table.columns[name] = table.aligned(name, scope[name])
                expression.columns[identifier] = name
            elif name in scope:
                expression.scope[identifier] = _snapshot(scope[name])
            elif name not in KNOWN:
                raise _no_column(name, table, text)
        if not expression.columns and syntax.names and (expression.bare or not expression.scope):
            unknown = [name for name in syntax.names.values() if name != "np"]
            if unknown:
                raise _no_column(unknown[0], table)
        return expression

    @property
    def stateful_calls(self) -> list[str]:
        if self.bare:
            return []
        calls = parse_expression(self.text).calls
        return [key for key, name in calls.items() if _transform_class(self.scope.get(key, KNOWN.get(name)))]

    @property
    def has_summaries(self) -> bool:
        return not self.bare and parse_expression(self.text).has_summaries

    @property
    def needed_columns(self) -> list[str]:
        """The columns whose missing values make a row incomplete."""
        exempt = () if self.bare else parse_expression(self.text).may_be_missing
        return [name for name in self.columns.values() if name not in exempt]

    def evaluate(self, table: Table, *, learn: bool = False) -> Values:
        """The values for each row. Only with `learn` may it take summaries and transforms from these rows."""
        for name in self.columns.values():
            if name not in table:
                raise _no_column(name, table)
        if self.bare:
            (name,) = self.columns.values()
            return as_values(table.values(name), self.text, categorical=self.is_factor)
        # Floats cannot wrap, but labels and bitwise operators need the integers themselves.
        has_integers = any(table.column(name).dtype.kind in "iu" for name in self.columns.values())
        if has_integers and not self.is_factor:
            try:
                values = self._evaluate(table, learn, integers=False)
                if not isinstance(values, Labels) or values.is_boolean:
                    return values
            except DataError:
                pass
        return self._evaluate(table, learn, integers=True)

    def raw(self, table: Table) -> Any:
        """What the expression returns, as an array, with no limit on its number of distinct values."""
        return plain_array(self._guarded(lambda: self._run(table, False, integers=True)))

    def _evaluate(self, table: Table, learn: bool, integers: bool) -> Values:
        raw = self._guarded(lambda: self._run(table, learn, integers))
        categorical = self.is_factor
        if type(raw).__name__ == "_CategoricalBox":
            raw, categorical = raw.data, True
        if np.ndim(raw) == 0 and isinstance(raw, int | float | np.number):
            return np.full(table.size, float(raw))
        if np.ndim(raw) == 0 or len(raw) != table.size:
            raise DataError(f"{self.text} must give one value for each of the {table.size} rows.")
        if isinstance(raw, pd.Series | pd.DataFrame) and not raw.index.equals(table.index):
            raw = table.aligned(self.text, raw)
        return as_values(raw, self.text, categorical=categorical)

    def _guarded(self, action: Callable[[], Any]) -> Any:
        try:
            with np.errstate(all="ignore"):
                return action()
        except (DataError, _Captured, MemoryError):
            raise
        except Exception as error:
            reason = next((ours for theirs, ours in REASONS.items() if theirs in str(error)), None)
            raise DataError(
                f"{self.text} cannot be evaluated. {reason or f'{type(error).__name__}: {error}'}"
            ) from error

    def _namespace(self) -> dict[str, Any]:
        syntax = parse_expression(self.text)
        for value in self.scope.values():
            if isinstance(value, Unavailable):
                raise DataError(f"{self.text} cannot be evaluated: {value.reason}")
        return {key: KNOWN[name] for key, name in (syntax.names | syntax.calls).items() if name in KNOWN} | self.scope

    def _run(self, table: Table, learn: bool, integers: bool, capture: str | None = None) -> Any:
        namespace = self._namespace()
        for identifier, name in self.columns.items():
            namespace[identifier] = _operand(table, name, integers)

        def summary(site: int, compute: Callable[[], Any]) -> Any:
            if site in self.summaries:
                return self.summaries[site]
            value = compute()
            # Some calls, such as a rolling mean, turn out not to be summaries.
            if learn and np.shape(value)[:1] != (table.size,):
                self.summaries[site] = value
            return value

        def stateful(key: str, transform_class: Any) -> Callable[..., Any]:
            def call(*args: Any, **keywords: Any) -> Any:
                if key == capture:
                    raise _Captured(transform_class, args, keywords)
                transform = transform_class()
                if key not in self.transforms:
                    transform.memorize_chunk(*args, **keywords)
                    transform.memorize_finish()
                    self.transforms[key] = learnt_by(transform)
                vars(transform).update(self.transforms[key])
                return transform.transform(*args, **keywords)

            return call

        namespace["_summary"] = summary
        for key in self.stateful_calls:
            namespace[key] = stateful(key, _transform_class(namespace[key]))
        return eval(parse_expression(self.text).code, namespace)

    def arguments_of(self, call: str, table: Table) -> tuple[Any, ...]:
        """The class of a stateful transform, and the arguments that these rows give it."""
        try:
            self._guarded(lambda: self._run(table, False, integers=self.is_factor, capture=call))
        except _Captured as captured:
            return captured.args
        return ()

    def made_invalid(self, table: Table) -> bool:
        """Whether its NaNs come from arithmetic, as in log(-1), and not by design, as in x.shift()."""
        syntax = parse_expression(self.text)
        if not syntax.has_methods and not any(key in self.scope for key in syntax.calls):
            return True
        flagged: list[str] = []
        with np.errstate(all="ignore", invalid="call", call=lambda kind, _: flagged.append(kind)):
            self._run(table, False, integers=True)
        return bool(flagged)

    def is_row_wise(self, table: Table) -> bool:
        """Whether each row's value depends on that row alone, judged from a few of them."""
        if self.bare or table.size < 3 or not (self.scope or parse_expression(self.text).has_methods):
            return True
        few = table.take(np.arange(0, table.size, table.size // 200 + 1))

        def agrees(together: Values, some: Array) -> bool:
            apart = self.evaluate(few.take(some))
            if isinstance(together, Labels):
                return isinstance(apart, Labels) and (apart.recoded(together.levels) == together.codes[some]).all()
            return np.allclose(together[some], apart, rtol=1e-9, atol=0, equal_nan=True)

        try:
            together = self.evaluate(few)
            return all(agrees(together, some) for some in [np.arange(few.size)[::-2], *np.arange(3)[:, None]])
        except DataError:
            return False


def stated_contrast(text: str, scope: Any) -> tuple[Any, Any]:
    """The contrast and the levels that a factor gives to C(), or None for each."""
    code = parse_expression(text).contrast
    if code is None:
        return None, None
    names = {name: scope[name] for name in code.co_names if name in scope and not callable(KNOWN.get(name))}
    try:
        box = eval(code, KNOWN | names)
    except Exception as error:
        raise DataError(f"The contrast of {text} cannot be evaluated: {type(error).__name__}: {error}") from error
    return box.contrast, box.levels


def _snapshot(value: Any) -> Any:
    """Knots, cut points and the like, safe from later edits."""
    return value.copy() if isinstance(value, list | dict | set | np.ndarray | pd.Series) else value


def _no_column(name: str, table: Table, text: str = "") -> DataError:
    if odd := [each for each in map(str, table.names) if name in each and each in text and not each.isidentifier()]:
        return DataError(f"The column {odd[0]!r} is not a Python name, so write it as Q({odd[0]!r}).")
    if name in table.index.names:
        return DataError(f"{name!r} is in the index, not a column. Use reset_index(), or pass its values.")
    return DataError(f"The data have no column {name!r}.{suggestion(name, table.names)}")


def _is_row_wise(value: Any, table: Table, must_be: bool) -> bool:
    if isinstance(value, list | tuple):
        return must_be
    if isinstance(value, np.ndarray | pd.Series | pd.Categorical) or (must_be and isinstance(value, pd.DataFrame)):
        return bool(value.ndim) and (must_be or len(value) == table.size)
    return library_of(value) == "polars" and len(getattr(value, "shape", ())) == 1


def _operand(table: Table, name: str, integers: bool) -> Any:
    """A column as an expression sees it: a Series, with numbers widened to 64 bits."""
    values = plain_array(table.values(name))
    kind = values.dtype.kind
    if kind in "iub":
        has_missing = not isinstance(values, np.ndarray) and values.isna().any()
        if kind == "b":
            values = values.astype("boolean") if has_missing else np.asarray(values, dtype=bool)
        elif not integers:
            values = as_floats(values)
        else:
            values = values.astype("Int64") if has_missing else np.asarray(values, dtype=np.int64)
    elif kind == "f":
        values = as_floats(values)
    if values.ndim > 1:
        return values.copy()
    # A copy, since a user's function may work in place.
    return pd.Series(values, index=table.index, name=name, dtype=values.dtype if kind == "O" else None, copy=True)
