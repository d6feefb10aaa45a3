"""The names that every formula knows."""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

from glmle.design import dates, factors, splines, transforms
from glmle.design.mathematics import NUMERIC_FUNCTIONS
from glmle.design.operators import choose, counted, is_column, is_in, like, logical, truth
from glmle.design.texts import TEXT_FUNCTIONS
from glmle.design.values import has_large_integers, is_time, plain_array, real_numbers
from glmle.design.vocabulary import R_VECTORS
from glmle.errors import DataError, suggestion


def _inner_factor(data: Any, contrast: Any = None, levels: Any = None) -> Any:
    if contrast is not None or levels is not None:
        raise ValueError("C() with a contrast or levels must be the whole of its factor")
    return like(pd.Categorical(plain_array(data)), data)


def _combine(*values: Any) -> Any:
    items = [item for value in values for item in (list(value) if np.ndim(value) else [value])]
    return np.array(items, dtype=object if any(isinstance(item, str) for item in items) else None)


def _sequence(from_: Any = 1, to: Any = None, by: Any = None, length_out: int | None = None) -> Any:
    start = from_
    if length_out is not None:
        return np.linspace(start, to, length_out) if by is None else start + by * np.arange(length_out)
    start, to = (1, start) if to is None else (start, to)
    by = (1 if to >= start else -1) if by is None else by
    return start + by * np.arange(int((to - start) / by + 1e-10) + 1)


def _complete(*columns: Any) -> Any:
    gaps = np.column_stack([np.asarray(pd.isna(column)) for column in columns])
    return like(~gaps.any(axis=1), *columns)


def _exclusive_or(x: Any, y: Any) -> Any:
    (true, false), (other_true, other_false) = truth(x), truth(y)
    return like(logical(true != other_true, (true == false) | (other_true == other_false)), x, y)


def _match(x: Any, table: Any, nomatch: float = np.nan) -> Any:
    if isinstance(table, pd.Series):
        raise ValueError("it looks among listed values, such as c('a', 'b'), and not in a column")
    members = pd.Series(table).tolist()
    return like(np.select([is_in(x, each) for each in members], range(1, len(members) + 1), nomatch), x)


def _summary(function: Callable[..., Any], builtin: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """A summary of the values that are not missing. With other arguments than one column, it is Python's."""

    def summarise(x: Any, *more: Any, na_rm: bool = True, **keywords: Any) -> Any:
        if builtin is not None and (more or keywords or not is_column(x)):
            return builtin(x, *more, **keywords)
        return function(pd.Series(counted(x)).dropna(), *more, **keywords)

    return summarise


def _as_numeric(x: Any, *, units: str = "days") -> Any:
    """As in R, a factor gives the positions of its levels, from 1."""
    values = plain_array(x)
    if is_time(values):
        return like(dates.in_units(real_numbers(values), units), x)
    if has_large_integers(values):
        return x
    if isinstance(values.dtype, pd.CategoricalDtype):
        return like(np.where(values.codes < 0, np.nan, values.codes + 1.0), x)
    return like(real_numbers(pd.to_numeric(pd.Series(values)) if values.dtype.kind in "OU" else values), x)


def _as_integer(x: Any) -> Any:
    return x if has_large_integers(plain_array(x)) else np.trunc(_as_numeric(x))


def _as_logical(x: Any) -> Any:
    true, false = truth(x)
    return like(logical(true, true == false), x)


def _replace(x: Any, condition: Any, value: Any) -> Any:
    if plain_array(condition).dtype.kind != "b" or np.ndim(value):
        raise ValueError("it takes a condition and one value. Otherwise use ifelse()")
    return choose(truth(condition)[0], value, x)


# Each of these treats every row alone, given what it has learnt, and passes on a missing value that it depends on.
ROW_WISE: dict[str, Any] = {
    **NUMERIC_FUNCTIONS,
    **TEXT_FUNCTIONS,
    "I": lambda x: x,
    "C": _inner_factor,
    "xor": _exclusive_or,
    "replace": _replace,
    "match": _match,
    "ifelse": choose,
    "cbind": lambda *columns: np.column_stack([real_numbers(column) for column in columns]),
    "interaction": factors.interaction,
    "strata": factors.interaction,
    "is.na": pd.isna,
    "is.finite": lambda x: like(np.isfinite(real_numbers(x)), x),
    "is.infinite": lambda x: like(np.isinf(real_numbers(x)), x),
    "complete.cases": _complete,
    "as.numeric": _as_numeric,
    "as.double": _as_numeric,
    "as.integer": _as_integer,
    "as.logical": _as_logical,
    "difftime": dates.difftime,
    "format": dates.formatted,
    "addNA": factors.WithMissingLevel,
    "as.Date": dates.as_date,
    "as.POSIXct": dates.as_timestamp,
    "factor": factors.Factor,
    "as.factor": factors.Factor,
    "droplevels": factors.Factor,
    "ordered": factors.OrderedFactor,
    "as.ordered": factors.OrderedFactor,
    "relevel": factors.Relevel,
    "cut": factors.Cut,
    "poly": transforms.Polynomial,
    "scale": transforms.Scale,
    "center": transforms.Center,
    "standardize": transforms.Standardize,
    "bs": splines.BasisSpline,
    "ns": splines.NaturalSpline,
    **{name: getattr(patsy.builtins, name) for name in ("cr", "cc", "te")},
    "Surv.event": transforms.EventCode,
    "Surv.lower": transforms.interval_end(upper=False),
    "Surv.upper": transforms.interval_end(upper=True),
}
# These give a missing value by design, as for a value outside every interval.
MAKES_MISSING = {"NA", "cut", "factor", "ordered", "match"}

FUNCTIONS: dict[str, Any] = {
    **ROW_WISE,
    "c": _combine,
    "seq": _sequence,
    "mean": _summary(pd.Series.mean),
    "median": _summary(pd.Series.median),
    "sd": _summary(pd.Series.std),
    "var": _summary(pd.Series.var),
    "min": _summary(pd.Series.min, min),
    "max": _summary(pd.Series.max, max),
    "sum": _summary(pd.Series.sum, sum),
    "quantile": _summary(lambda x, probs=(0, 0.25, 0.5, 0.75, 1): np.quantile(x, probs)),
    "IQR": _summary(lambda x: x.quantile(0.75) - x.quantile(0.25)),
    "range": _summary(lambda x: np.array([x.min(), x.max()]), range),
    "length": len,
}
# What to write for the functions of R that a formula does not have.
REMEDIES = {
    **dict.fromkeys(["pspline", "s"], " Penalised splines are not available; ns(x, df=4) is an unpenalised one."),
    **dict.fromkeys(["ridge", "frailty"], " Penalised terms are not available."),
    **dict.fromkeys(["offset", "cluster"], " It must be a term of its own, in the model's formula."),
    "Surv": " It must be the whole left side of the formula.",
    **dict.fromkeys(["weekdays", "months"], " Write format(day, '%A') for the weekday, and '%B' for the month."),
    "choose": " Write exp(lfactorial(n) - lfactorial(k) - lfactorial(n - k)).",
    "ave": " For a group's mean, write x.groupby(g).transform('mean').",
    "mad": "",
    "lag": " For a lag, write x.shift(1), or in a panel x.groupby(id).shift(1).",
}
CONSTANTS = {"TRUE": True, "FALSE": False, "T": True, "F": False, "NULL": None, "pi": np.pi, "np": np}
CONSTANTS |= {"NA": np.nan, "NaN": np.nan, "Inf": np.inf}

KNOWN: dict[str, Any] = {
    **{name: getattr(builtins, name) for name in dir(builtins) if not name.startswith("_")},
    **FUNCTIONS,
    **CONSTANTS,
}

# The known names that a user more likely meant for a column, as id or type.
LIKE_COLUMNS = {*KNOWN} - {*CONSTANTS, "int", "float", "str", "bool", "object"}


def remedy(name: str) -> str:
    """A sentence that says what to write instead of a function that is not known, or nothing."""
    if name in REMEDIES:
        return REMEDIES[name]
    if callable(getattr(np, name, None)):
        return f" Did you mean 'np.{name}'?"
    return f" Write x.{name}()." if callable(getattr(pd.Series, name, None)) else suggestion(name, FUNCTIONS)


def refuse_subscript(name: str, text: str) -> None:
    if name in R_VECTORS:
        raise DataError(
            f"In {text}, R would count the subscript of {name}() from 1, and Python from 0. "
            "Ask for the one value, as in quantile(x, 0.25) or max(x); or look it up, as in k.map({1: 10, 2: 20})."
        )


def is_known(name: str, function: Any) -> bool:
    """Whether a function from the caller's scope is only NumPy's or patsy's form of the one that we have."""
    imports = (getattr(patsy.builtins, name, None), getattr(np, name, None))
    return name in FUNCTIONS and any(function is each for each in imports)


@cache
def _parameters(function: Any) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def in_full(function: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """Keywords by their full names, since R accepts any beginning that only one of them has."""
    if not keywords or not str(getattr(function, "__module__", "")).startswith("glmle."):
        return keywords
    full = {}
    for keyword, value in keywords.items():
        matches = [name for name in _parameters(function) if name.startswith(keyword)]
        full[matches[0] if len(matches) == 1 else keyword] = value
    return full
