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

from glmle.design import dates, factors, splines, transforms
from glmle.design.operators import as_stored, choose, counted, floated, in_precision_of, is_column, like, logical, truth
from glmle.design.texts import TEXT_FUNCTIONS
from glmle.design.values import LARGEST_EXACT, has_large_integers, is_time, plain_array, real_numbers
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


def _log(x: Any, base: Any = None) -> Any:
    return np.log(floated(x)) if base is None else np.log(floated(x)) / np.log(base)


def _rounded(x: Any, digits: Any) -> Any:
    """As in R, the nearer of the two candidates as floats measure it, and the even one in a tie."""
    power = 10.0 ** np.abs(digits)
    scaled = np.where(digits < 0, x / power, x * power)
    below, above = (np.where(digits < 0, end * power, end / power) for end in (np.floor(scaled), np.ceil(scaled)))
    goes_down = (x - below < above - x) | ((x - below == above - x) & (np.floor(scaled) % 2 == 0))
    return np.where(np.abs(scaled) < LARGEST_EXACT, np.where(goes_down, below, above), x)


def _round(x: Any, digits: int | None = None) -> Any:
    if not is_column(x):
        return round(x, digits)
    return like(_rounded(real_numbers(x), digits) if digits else np.round(real_numbers(x)), x)


def _significant(x: Any, digits: int = 6) -> Any:
    numbers = real_numbers(x)
    places = max(digits, 1) - 1 - np.floor(np.log10(np.abs(numbers)))
    power = 10.0 ** np.abs(places)
    rounded = np.where(places < 0, np.round(numbers / power) * power, np.round(numbers * power) / power)
    return like(np.where(np.isfinite(power), rounded, numbers), x)


def _parallel(strict: Callable[..., Any], lenient: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(*values: Any, na_rm: bool = False) -> Any:
        result = reduce(lenient if na_rm else strict, map(floated, values))
        if not any(has_large_integers(plain_array(each)) for each in values):
            return result
        rows = zip(*np.broadcast_arrays(*(np.asarray(each, dtype=object) for each in values)))
        pick = min if strict is np.minimum else max
        exact = [pick((each for each in row if not pd.isna(each)), default=np.nan) for row in rows]
        return like(np.where(pd.isna(result), np.nan, np.array(exact, dtype=object)), *values)

    return extreme


def _find_interval(x: Any, vec: Any, *, left_open: bool = False) -> Any:
    numbers, ends = real_numbers(as_stored(x)), real_numbers(in_precision_of(x, vec))
    if (np.diff(ends) < 0).any():
        raise ValueError("the cut points must be in rising order")
    return like(
        np.where(np.isnan(numbers), np.nan, np.searchsorted(ends, numbers, "left" if left_open else "right")), x
    )


def _by_row(function: Callable[..., Any]) -> Callable[..., Any]:
    def of_rows(x: Any, na_rm: bool = False) -> Any:
        return function(pd.DataFrame(real_numbers(x)), axis=1, skipna=na_rm).to_numpy()

    return of_rows


def _complete(*columns: Any) -> Any:
    gaps = np.column_stack([np.asarray(pd.isna(column)) for column in columns])
    return like(~gaps.any(axis=1), *columns)


def _exclusive_or(x: Any, y: Any) -> Any:
    (true, false), (other_true, other_false) = truth(x), truth(y)
    return like(logical(true != other_true, (true == false) | (other_true == other_false)), x, y)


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


def _probability(cdf: Any, log_cdf: Any, z: Any, lower_tail: bool, log_p: bool) -> Any:
    """Both laws are symmetric."""
    return (log_cdf if log_p else cdf)(z if lower_tail else -z)


def _pnorm(q: Any, mean: Any = 0, sd: Any = 1, lower_tail: bool = True, log_p: bool = False) -> Any:
    return _probability(special.ndtr, special.log_ndtr, (floated(q) - mean) / sd, lower_tail, log_p)


def _plogis(q: Any, location: Any = 0, scale: Any = 1, lower_tail: bool = True, log_p: bool = False) -> Any:
    return _probability(special.expit, special.log_expit, (floated(q) - location) / scale, lower_tail, log_p)


def _qnorm(p: Any, mean: Any = 0, sd: Any = 1, lower_tail: bool = True) -> Any:
    return mean + (sd if lower_tail else -sd) * special.ndtri(floated(p))


def _qlogis(p: Any, location: Any = 0, scale: Any = 1, lower_tail: bool = True) -> Any:
    return location + (scale if lower_tail else -scale) * special.logit(floated(p))


def _dnorm(x: Any, mean: Any = 0, sd: Any = 1, log: bool = False) -> Any:
    log_density = -(((floated(x) - mean) / sd) ** 2) / 2 - np.log(sd * np.sqrt(2 * np.pi))
    return log_density if log else np.exp(log_density)


def _replace(x: Any, condition: Any, value: Any) -> Any:
    if plain_array(condition).dtype.kind != "b" or np.ndim(value):
        raise ValueError("it takes a condition and one value. Otherwise use ifelse()")
    return choose(truth(condition)[0], value, x)


def _elementwise(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: function(floated(x))


_NUMPY = ["exp", "sqrt", "log1p", "log2", "log10", "expm1", "floor", "trunc", "sign", "sin", "cos", "tan", "tanh"]
_OF_ONE_NUMBER = {name: getattr(np, name) for name in [*_NUMPY, "sinh", "cosh"]}
_OF_ONE_NUMBER |= {f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
_OF_ONE_NUMBER |= {"ceiling": np.ceil, "gamma": special.gamma, "lgamma": special.gammaln}
_OF_ONE_NUMBER |= {"factorial": lambda x: special.gamma(x + 1), "lfactorial": lambda x: special.gammaln(x + 1)}

# Each of these treats every row alone, given what it has learnt, and passes on a missing value that it depends on.
ROW_WISE: dict[str, Any] = {
    **{name: _elementwise(function) for name, function in _OF_ONE_NUMBER.items()},
    **TEXT_FUNCTIONS,
    "I": lambda x: x,
    "C": _inner_factor,
    "log": _log,
    "abs": abs,
    "round": _round,
    "signif": _significant,
    "plogis": _plogis,
    "qlogis": _qlogis,
    "pnorm": _pnorm,
    "qnorm": _qnorm,
    "dnorm": _dnorm,
    "findInterval": _find_interval,
    "rowSums": _by_row(pd.DataFrame.sum),
    "rowMeans": _by_row(pd.DataFrame.mean),
    "xor": _exclusive_or,
    "replace": _replace,
    "ifelse": choose,
    "pmin": _parallel(np.minimum, np.fmin),
    "pmax": _parallel(np.maximum, np.fmax),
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
    **dict.fromkeys(["weekdays", "months"], " Write format(day, '%A') for the weekday, and '%B' for the month."),
    "choose": " Write exp(lfactorial(n) - lfactorial(k) - lfactorial(n - k)).",
    "ave": " For a group's mean, write x.groupby(g).transform('mean').",
    "match": " Write as.numeric(factor(x, levels = ...)).",
    "mad": "",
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
