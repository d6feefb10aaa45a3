"""R's functions of numbers, with R's arguments."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmle.design.operators import as_stored, floated, in_precision_of, is_column, like
from glmle.design.values import LARGEST_EXACT, has_large_integers, plain_array, real_numbers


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
    """`pmin` or `pmax`, from NumPy's functions that pass on a missing value and that skip it."""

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
    counts = np.searchsorted(ends, numbers, "left" if left_open else "right")
    return like(np.where(np.isnan(numbers), np.nan, counts), x)


def _by_row(function: Callable[..., Any]) -> Callable[..., Any]:
    def of_rows(x: Any, na_rm: bool = False) -> Any:
        return function(pd.DataFrame(real_numbers(x)), axis=1, skipna=na_rm).to_numpy()

    return of_rows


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


def _elementwise(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: function(floated(x))


_NUMPY = ["exp", "sqrt", "log1p", "log2", "log10", "expm1", "floor", "trunc", "sign", "sin", "cos", "tan", "tanh"]
_OF_ONE_NUMBER = {name: getattr(np, name) for name in [*_NUMPY, "sinh", "cosh"]}
_OF_ONE_NUMBER |= {f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
_OF_ONE_NUMBER |= {"ceiling": np.ceil, "gamma": special.gamma, "lgamma": special.gammaln}
_OF_ONE_NUMBER |= {"factorial": lambda x: special.gamma(x + 1), "lfactorial": lambda x: special.gammaln(x + 1)}

NUMERIC_FUNCTIONS: dict[str, Any] = {
    **{name: _elementwise(function) for name, function in _OF_ONE_NUMBER.items()},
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
    "pmin": _parallel(np.minimum, np.fmin),
    "pmax": _parallel(np.maximum, np.fmax),
}
