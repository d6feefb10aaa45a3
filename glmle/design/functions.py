"""The names that every formula knows."""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins
from scipy import special

from glmle.design import factors, splines, transforms
from glmle.design.operators import choose, counted, floated, is_column, like, logical, truth
from glmle.design.values import plain_array, real_numbers
from glmle.errors import suggestion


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


def _log(x: Any, base: Any = None) -> Any:
    return np.log(floated(x)) if base is None else np.log(floated(x)) / np.log(base)


def _round(x: Any, digits: int | None = None) -> Any:
    return like(np.round(real_numbers(x), digits or 0), x) if is_column(x) else round(x, digits)


def _parallel(strict: Callable[..., Any], lenient: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(*values: Any, na_rm: bool = False) -> Any:
        return reduce(lenient if na_rm else strict, map(floated, values))

    return extreme


def _summary(function: Callable[..., Any], builtin: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """A summary of the values that are not missing. With other arguments than one column, it is Python's."""

    def summarise(x: Any, *more: Any, na_rm: bool = True, **keywords: Any) -> Any:
        if builtin is not None and (more or keywords or not is_column(x)):
            return builtin(x, *more, **keywords)
        return function(pd.Series(counted(x)).dropna(), *more, **keywords)

    return summarise


def _as_numeric(x: Any) -> Any:
    """As in R, a factor gives the positions of its levels, from 1."""
    values = plain_array(x)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return like(np.where(values.codes < 0, np.nan, values.codes + 1.0), x)
    return like(real_numbers(pd.to_numeric(pd.Series(values)) if values.dtype.kind in "OU" else values), x)


def _as_logical(x: Any) -> Any:
    true, false = truth(x)
    return like(logical(true, true == false), x)


def _elementwise(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: function(floated(x))


_NUMPY = ["exp", "sqrt", "log1p", "log2", "log10", "expm1", "floor", "trunc", "sign", "sin", "cos", "tan", "tanh"]

# Each of these treats every row alone, given what it has learnt, and passes on a missing value that it depends on.
ROW_WISE: dict[str, Any] = {
    **{name: _elementwise(getattr(np, name)) for name in _NUMPY},
    "I": lambda x: x,
    "C": _inner_factor,
    "log": _log,
    "abs": abs,
    "round": _round,
    "ceiling": np.ceil,
    "asin": np.arcsin,
    "atan": np.arctan,
    "asinh": np.arcsinh,
    "plogis": special.expit,
    "qlogis": special.logit,
    "pnorm": special.ndtr,
    "qnorm": special.ndtri,
    "ifelse": choose,
    "pmin": _parallel(np.minimum, np.fmin),
    "pmax": _parallel(np.maximum, np.fmax),
    "cbind": lambda *columns: np.column_stack([real_numbers(column) for column in columns]),
    "interaction": factors.interaction,
    "strata": factors.interaction,
    "is.na": pd.isna,
    "is.finite": lambda x: like(np.isfinite(real_numbers(x)), x),
    "as.numeric": _as_numeric,
    "as.double": _as_numeric,
    "as.integer": lambda x: np.trunc(_as_numeric(x)),
    "as.logical": _as_logical,
    "as.character": factors.as_character,
    "as.Date": lambda x, format="ISO8601": pd.to_datetime(x, format=format),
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
MAKES_MISSING = {"NA", "cut", "factor", "ordered"}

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
    "paste": " To combine factors, write interaction(a, b).",
    "lag": " For a lag, write x.shift(1).",
}
CONSTANTS = {"TRUE": True, "FALSE": False, "T": True, "F": False, "NULL": None, "pi": np.pi, "np": np}
CONSTANTS |= {"NA": np.nan, "NaN": np.nan, "Inf": np.inf}

KNOWN: dict[str, Any] = {
    **{name: getattr(builtins, name) for name in dir(builtins) if not name.startswith("_")},
    **FUNCTIONS,
    **CONSTANTS,
}


LIKE_COLUMNS = {*KNOWN} - {*CONSTANTS, "int", "float", "str", "bool", "object"}


def remedy(name: str) -> str:
    """A sentence that says what to write instead of a function that is not known, or nothing."""
    if name in REMEDIES:
        return REMEDIES[name]
    if callable(getattr(np, name, None)):
        return f" Did you mean 'np.{name}'?"
    return f" Write x.{name}()." if callable(getattr(pd.Series, name, None)) else suggestion(name, FUNCTIONS)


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
