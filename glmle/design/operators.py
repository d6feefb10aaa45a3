"""The operators of an expression, as R means them: booleans count, and a missing value is neither true nor false."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.design.dates import days_of, is_one_time, is_time_column, is_timed
from glmle.design.values import LARGEST_EXACT, as_floats, as_r_reads, has_large_integers, is_time, plain_array

_COMPARED: ContextVar[list[tuple[Any, Any]] | None] = ContextVar("compared", default=None)


def is_column(value: Any) -> bool:
    return isinstance(value, pd.Series | np.ndarray | pd.api.extensions.ExtensionArray) and value.ndim > 0


def like(values: Any, *sources: Any) -> Any:
    """The values as a Series with the index of a source, if one has an index."""
    index = next((each.index for each in sources if isinstance(each, pd.Series)), None)
    return values if index is None or np.ndim(values) != 1 else pd.Series(values, index=index, copy=False)


def logical(true: Any, missing: Any) -> Any:
    """Booleans, of pandas' nullable kind if any is missing."""
    if not np.any(missing):
        return true
    if np.ndim(true) != 1:
        return np.where(missing, np.nan, true)
    return pd.arrays.BooleanArray(np.array(true, dtype=bool), np.broadcast_to(missing, len(true)).copy())


def truth(value: Any) -> tuple[Array, Array]:
    """Where a condition is true, and where it is false. A number is true unless it is zero."""
    values = plain_array(value)
    if isinstance(values, np.ndarray) and values.dtype == bool:
        return values, ~values
    if values.dtype.kind not in "biuf":
        values = plain_array(np.asarray(values, dtype=object))
    if values.dtype.kind not in "biuf":
        raise TypeError("a condition must be true or false, or a number, and not a label")
    numbers = as_floats(values)
    return np.abs(numbers) > 0, numbers == 0


def counted(value: Any) -> Any:
    """Booleans as 0 and 1, and anything else as it is."""
    if getattr(getattr(value, "dtype", None), "kind", "") != "b":
        return value
    return like(as_floats(plain_array(value)), value)


def floated(value: Any) -> Any:
    """A column of booleans, nullable numbers or Python's integers as floats, in which NaN is the missing value."""
    if not is_column(value) or value.dtype == np.float64:
        return value
    values = plain_array(value)
    return like(as_floats(values), value) if values.dtype.kind in "biuf" else value


def _both(left: Any, right: Any) -> Any:
    (true, false), (other_true, other_false) = truth(left), truth(right)
    return _three_valued(true & other_true, false | other_false, left, right)


def _either(left: Any, right: Any) -> Any:
    (true, false), (other_true, other_false) = truth(left), truth(right)
    return _three_valued(true | other_true, false & other_false, left, right)


def _opposite(value: Any) -> Any:
    true, false = truth(value)
    return _three_valued(false, true, value)


def _three_valued(true: Array, false: Array, *sources: Any) -> Any:
    return like(logical(true, ~(true | false)), *sources)


def choose(test: Any, yes: Any, no: Any) -> Any:
    """R's `ifelse`. A missing value in the branch that is not taken does no harm."""
    true, false = truth(test)
    branches = [plain_array(each) for each in (yes, no)]
    # NA is a float, but takes the kind of the other branch.
    kinds = {"M" if is_time(each) else each.dtype.kind for each in branches if each.ndim or not pd.isna(each)}
    if kinds <= set("biuf") and not any(map(has_large_integers, branches)):
        gaps = (true == false).any() or any(pd.isna(each).any() for each in branches if each.ndim or pd.isna(each))
        if not gaps and all(isinstance(each, np.ndarray) for each in branches):
            return like(np.where(true, *branches), test, yes, no)
        chosen = np.where(true | false, np.where(true, *map(as_floats, branches)), np.nan)
        return like(logical(chosen == 1, np.isnan(chosen)) if kinds == {"b"} else chosen, test, yes, no)
    if kinds & set("mM"):
        if kinds & set("biuf"):
            raise TypeError("its branches mix dates with numbers")
        first, second = (like(each, test) if each.ndim else each.item() for each in branches)
        return pd.Series(first, index=getattr(test, "index", range(len(true)))).where(true, second).where(true | false)
    objects = [pd.Series(each).to_numpy(dtype=object) if each.ndim else each.item() for each in branches]
    return like(np.where(true, objects[0], np.where(false, objects[1], None)), test, yes, no)


def _stored_as(column: Any) -> Any:
    """The dtype of a column that was narrower than float64 before an expression widened it; otherwise None."""
    return getattr(column, "__dict__", {}).get("stored_as")


def keeping_precision(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """A call that only picks values or changes their signs, so that those of float32 columns still compare as such."""
    result = function(*arguments, **keywords)
    sources: list[Any] = [getattr(function, "__self__", None), *arguments, *keywords.values()]
    precisions = {str(_stored_as(each)) for each in sources if is_column(each) and each.dtype.kind != "b"}
    if len(precisions) == 1 and "None" not in precisions and isinstance(result, pd.Series) and result.dtype == float:
        vars(result)["stored_as"] = np.dtype(precisions.pop())
    return result


def as_written(column: Any, number: Any) -> Any:
    """One of a float32 column's values as the shortest decimal that stands for it."""
    return number if (stored := _stored_as(column)) is None else float(str(stored.type(number)))


def as_stored(column: Any) -> Any:
    """A float32 column with any number that was put among its values, as by `pmin(x, 0.3)`, rounded as they are."""
    return in_precision_of(column, column)


def in_precision_of(column: Any, other: Any) -> Any:
    """Numbers rounded as a float32 column's were, so that its 0.1 is equal to 0.1."""
    stored = _stored_as(column)
    if stored is None or isinstance(other, str | bool) or other is None:
        return other
    values = plain_array(list(other) if isinstance(other, set | frozenset) else other)
    if values.dtype.kind != "f":
        return other
    rounded = as_floats(values).astype(stored).astype(float)
    return like(np.where(np.isinf(rounded), as_floats(values), rounded)[()], other)


@contextmanager
def noting_comparisons() -> Iterator[list[tuple[Any, Any]]]:
    """Collects the two sides of each comparison that is made meanwhile."""
    compared: list[tuple[Any, Any]] = []
    token = _COMPARED.set(compared)
    try:
        yield compared
    finally:
        _COMPARED.reset(token)


def _note(left: Any, right: Any) -> None:
    if (compared := _COMPARED.get()) is not None:
        compared.append((left, right))


def _in_terms_of(column: Any, other: Any) -> Any:
    """What a factor is compared with. R's levels are text, so it names the level 2 as "2", and a month as "2020-06"."""
    dtype = getattr(column, "dtype", None)
    if not isinstance(dtype, pd.CategoricalDtype | pd.PeriodDtype):
        return other
    levels = pd.Categorical(column).categories
    named = {} if levels.dtype.kind in "biuf" else dict(zip(levels.astype(str), levels))

    def read(label: Any) -> Any:
        if not isinstance(label, str):
            return label
        return as_r_reads(label) if levels.dtype.kind in "biuf" else named.get(label, label)

    return [*map(read, other)] if isinstance(other, list) else read(other)


def _compare(name: str, left: Any, right: Any) -> Any:
    are_alike = isinstance(left, pd.Series) and isinstance(right, pd.Series) and left.dtype == right.dtype != object
    if not are_alike and (is_timed(left) or is_timed(right)):
        left, right = days_of(left, right), days_of(right, left)
    left, right = _in_terms_of(right, left), _in_terms_of(left, right)
    _note(left, right)
    if isinstance(left, pd.Series) and left.dtype == np.float64 and type(right) in (int, float):
        # The commonest case, without pandas' overhead.
        values, limit = as_stored(left).to_numpy(), in_precision_of(left, right)
        return like(logical(getattr(operator, name)(values, limit), np.isnan(values) | (limit != limit)), left)
    left, right = in_precision_of(right, as_stored(left)), in_precision_of(left, as_stored(right))
    if name in ("eq", "ne") and is_column(left) and is_column(right):
        left, right = _uncategorized(left), _uncategorized(right)
    elif not any(getattr(getattr(each, "dtype", None), "ordered", False) for each in (left, right)):
        left, right = (each if name in ("eq", "ne") else _uncategorized(each) for each in (left, right))
    result = getattr(operator, name)(left, right)
    return _unless_missing(result, left, right) if is_column(result) else result


def _uncategorized(value: Any) -> Any:
    if not isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
        return value
    return like(plain_array(np.asarray(value)), value)


def _unless_missing(result: Any, *operands: Any) -> Any:
    missing: Any = False
    for operand in operands:
        missing = missing | np.asarray(pd.isna(operand))
    return like(logical(truth(result)[0], missing), result, *operands)


def is_in(values: Any, table: Any) -> Any:
    """R's `%in%`, to which a missing value is one more value."""
    is_many = is_column(table) or isinstance(table, list | tuple | set | frozenset | range | pd.Index)
    members = _in_terms_of(values, list(table) if is_many else [table])
    if is_timed(values) or (members and is_one_time(members[0])):
        values, members = days_of(values, members[0] if members else None), list(days_of(members, values))
    _note(values, members)
    if not is_column(values):
        return values in members
    column = pd.Series(as_stored(values))
    found = column.isin(in_precision_of(values, members)).to_numpy(dtype=bool)
    return like(np.where(column.isna(), any(map(pd.isna, members)), found), values)


def _contains(values: Any, container: Any) -> Any:
    return _unless_missing(is_in(values, container), values) if is_column(values) else values in container


def _comparing(owner: Any, name: str, *arguments: Any, **keywords: Any) -> Any:
    """A method such as `isin` or `between`, or a function such as `pd.cut`, comparing as the operators do."""
    method = getattr(owner, name)
    if not isinstance(owner, pd.Series):
        if len(arguments) > 1 and name == "isin":
            _note(*arguments[:2])
        column = arguments[0] if arguments else None
        others = (in_precision_of(column, each) for each in arguments[1:])
        return method(*arguments[:1], *others, **{k: in_precision_of(column, v) for k, v in keywords.items()})
    if name == "isin" and (is_time_column(owner) or isinstance(owner.dtype, pd.PeriodDtype)):
        return _contains(owner, *arguments, *keywords.values())
    for other in arguments[: 2 if name == "between" else 1]:
        _note(owner, other)
    arguments = tuple(in_precision_of(owner, each) for each in arguments)
    method = getattr(as_stored(owner), name)
    result = method(*arguments, **{key: in_precision_of(owner, each) for key, each in keywords.items()})
    return _unless_missing(result, owner, *(each for each in arguments if name != "isin"))


def _range(first: Any, last: Any) -> Array:
    step = 1 if last >= first else -1
    return first + step * np.arange(int(abs(last - first) + 1e-10) + 1)


def _is_numeric(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, pd.Series) and value.dtype.kind in "iuf")


def _arithmetic(function: Callable[..., Any]) -> Callable[..., Any]:
    def compute(*operands: Any) -> Any:
        if any(map(is_one_time, operands)) and any(map(_is_numeric, operands)):
            operands = tuple(map(days_of, operands))
        result = function(*map(counted, operands))
        if is_column(result) and result.dtype == object and (numbers := floated(result)) is not result:
            # Large integers are Python's own only for as long as floats would round them.
            return result if (np.abs(numbers) >= LARGEST_EXACT).any() else numbers
        return result

    return compute


def _remainder(left: Any, right: Any) -> Any:
    if is_column(left) and left.dtype == np.float64 and (np.abs(left) > LARGEST_EXACT).any():
        raise ValueError("floats of that size have lost their last digits, so they have no remainder")
    return left % right


def _on_floats(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    return function(*map(floated, arguments), **keywords)


OPERATORS: dict[str, Any] = {
    "_add": _arithmetic(operator.add),
    "_subtract": _arithmetic(operator.sub),
    "_negate": partial(keeping_precision, _arithmetic(operator.neg)),
    "_keeping_precision": keeping_precision,
    "_remainder": _arithmetic(_remainder),
    "_quotient": _arithmetic(operator.floordiv),
    "_on_floats": _on_floats,
    "_and": _both,
    "_or": _either,
    "_not": _opposite,
    "_choose": choose,
    "_compare": _compare,
    "_comparing": _comparing,
    "_is_in": is_in,
    "_contains": _contains,
    "_range": _range,
}
