"""Finding what each name in an expression stands for: a column, or a private copy of something of the caller's."""

from __future__ import annotations

import copy
import re
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmle.design import functions, vocabulary
from glmle.design.expression import Expression
from glmle.design.functions import KNOWN
from glmle.design.syntax import Syntax, parse_expression
from glmle.design.table import Table, copies_on_write, library_of
from glmle.design.tokens import written
from glmle.errors import DataError


class Labelled(NamedTuple):
    """Code that goes by another name, as the event of `Surv(time, status)` goes by `status`."""

    text: str
    code: str


def bind(text: str | Labelled, table: Table, scope: Any) -> Expression:
    """Look each name up in the table, then the caller's scope. Row-wise values in that scope join the table."""
    label, code = (text, text) if isinstance(text, str) else text
    syntax, attributes = parse_expression(code), {}
    if syntax.paths:
        outside = [path for path in syntax.paths if path not in table and path.partition(".")[0] not in table]
        attributes = {path: value for path in outside for value in _attribute_in(scope, path)}
        syntax = parse_expression(code, frozenset([*attributes, *(path for path in syntax.paths if path in table)]))
    if syntax.bare is not None and syntax.bare in table:
        return Expression(label, [syntax.bare], True, syntax.is_factor)
    is_bare = syntax.bare is not None and syntax.bare not in attributes
    expression = Expression(label, [], is_bare, syntax.is_factor, None if code == label else code)
    for name in syntax.calls.values():
        _bind_function(expression, name, scope)
        if name in syntax.subscripted and name not in scope:
            functions.refuse_subscript(name, label)
    for name in dict.fromkeys(syntax.names.values()):
        if name in attributes:
            expression.scope[name] = _snapshot(attributes[name])
        else:
            _bind_value(expression, name, scope, table, syntax)
    expression.needs = _hiding_missing_values(expression)
    return expression


def _bind_function(expression: Expression, name: str, scope: Any) -> None:
    function = scope.get(name)
    if callable(function) and function is not KNOWN.get(name) and not functions.is_known(name, function):
        expression.scope[f"{name}()"] = function
    elif not callable(KNOWN.get(name)):
        raise DataError(f"{expression.text} calls {name!r}, which is not a known function.{functions.remedy(name)}")


def _bind_value(expression: Expression, name: Any, scope: Any, table: Table, syntax: Syntax) -> None:
    if name not in table and name in scope and _is_column(scope[name], table, must_be=expression.bare):
        table.columns[name] = table.aligned(name, scope[name])
    if name in table:
        expression.columns.append(name)
        return
    value = scope[name] if name in scope else KNOWN.get(name)
    # A column that is absent may have the name of a built-in or a module, as id, type and time do.
    is_no_value = name in syntax.operands and (callable(value) or isinstance(value, ModuleType))
    if expression.bare or is_no_value or (name not in scope and name not in KNOWN):
        raise _unknown_name(name, table, expression.text, syntax)
    if name in scope:
        expression.scope[name] = _snapshot(value)


def _unknown_name(name: Any, table: Table, text: str, syntax: Syntax) -> DataError:
    for column in map(str, table.names):
        if str(name) in column and column in text and written(column) not in text:
            return DataError(f"The column {column!r} is not a plain name, so write it in backticks: {written(column)}.")
    if dotted := [path for path in syntax.paths if path.startswith(f"{name}.")]:
        return table.no_column(dotted[0])
    called = re.search(rf"(?<![\w.]){re.escape(str(name))}\.[\w.]+(?=\()", text)
    return table.no_column(name, f" Nor is {called.group()!r} a known function." if called else "")


def _hiding_missing_values(expression: Expression) -> list[Any]:
    """The columns that it hands to something which might turn a missing value into a number."""
    hidden: set[Any] = set()
    for step in expression.syntax.steps:
        is_faithful = expression.is_built_in(step) and step.name in functions.FUNCTIONS
        if not is_faithful and not vocabulary.passes_on_missing(step.kind, step.name):
            hidden |= step.reads
    return [name for name in expression.unguarded_columns if name in hidden]


def _is_column(value: Any, table: Table, must_be: bool) -> bool:
    """Whether an object of the caller's is one more column."""
    if isinstance(value, list | tuple):
        return must_be
    if isinstance(value, np.ndarray | pd.Series | pd.Categorical) or (must_be and isinstance(value, pd.DataFrame)):
        return bool(value.ndim) and (must_be or len(value) == table.size)
    return library_of(value) == "polars" and len(getattr(value, "shape", ())) == 1


def _attribute_in(scope: Any, path: str) -> list[Any]:
    """The value, if any, of a dotted name such as `config.power`. A method or a part of NumPy is not one."""
    if path in scope:
        return [scope[path]]
    root, *attributes = path.split(".")
    if root not in scope or scope[root] is np or isinstance(scope[root], np.ndarray | pd.Series):
        return []
    value = scope[root]
    for attribute in attributes:
        if isinstance(value, pd.Series) or not hasattr(value, attribute):
            return []
        value = getattr(value, attribute)
    return [] if callable(value) or isinstance(value, ModuleType) else [value]


def _snapshot(value: Any) -> Any:
    """Knots, settings, lookups and the like, safe from later edits."""
    if isinstance(value, pd.DataFrame) and copies_on_write():
        return value.copy(deep=False)
    if not callable(value) and not isinstance(value, ModuleType) and not library_of(value).startswith("scipy"):
        # What cannot be copied, such as a connection, is checked instead when it is next used.
        with suppress(TypeError, copy.Error):
            return copy.deepcopy(value)
    return value
