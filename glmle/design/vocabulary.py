"""What is known of functions and methods by their names: how they treat other rows, and missing values."""

from __future__ import annotations

import numpy as np


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# R's names with a dot in them.
DOTTED = _words(
    "as.factor as.ordered as.numeric as.double as.integer as.logical as.character as.Date is.na is.finite "
    "is.infinite complete.cases contr.treatment contr.sum contr.helmert contr.poly Surv.event Surv.lower Surv.upper "
    "as.POSIXct contr.SAS"
)

# Summaries of a whole column. They are computed once, on the fitted data, and reused for new rows.
_REDUCTIONS = _words("mean std var min max median sum quantile percentile")
R_SUMMARIES = _words("mean sd var min max median sum quantile length range IQR")
SUMMARIES = _REDUCTIONS | {f"nan{name}" for name in _REDUCTIONS} | {"average", "len"} | R_SUMMARIES

# A column handed to one of these may be missing without making its row incomplete.
HANDLES_MISSING = _words(
    "fillna isna isnull notna notnull isnan nan_to_num isfinite ffill bfill interpolate combine_first is.na is.finite "
    "complete.cases"
)
# Methods that compare their column with their arguments, and those that choose between values by a condition.
COMPARING = _words("eq ne lt le gt ge isin between cut digitize")
CHOOSERS = _words("where mask select clip")

# These give values of their arguments, or those with another sign.
KEEPS_VALUES = _words("abs absolute fabs pmin pmax minimum maximum fmin fmax ifelse where mask clip fillna replace")
KEEPS_VALUES |= _words("as.numeric as.double shift")

# These give the position of a category.
BY_CODE = _words("codes as.numeric as.double as.integer")
# These order their categories as the rows at hand show them, and learn nothing.
UNLEARNT_FACTORS = _words("interaction strata C")
# These give several values, of which R's first is [1] and Python's [0].
R_VECTORS = _words("c seq quantile range")

# These, like comparisons and //, change in steps and so have no slope.
STEPWISE = COMPARING | _words(
    "floor ceil ceiling round rint trunc sign heaviside isna isnull notna notnull isnan isfinite _is_in "
    "signif findInterval match xor as.Date"
)

_UFUNCS = {name: each for name, each in vars(np).items() if isinstance(each, np.ufunc) and each.signature is None}
_TESTS = {name for name, each in _UFUNCS.items() if all(types[-1] in "?O" for types in each.types)}
# These would give booleans only half precision, or treat a missing value as they should only among floats.
OF_FLOATS = {name for name, each in _UFUNCS.items() if each.types[0][0] == "e"} | _words("maximum minimum fmax fmin")

# Each row's result comes from that row alone, and is missing if it depends on a missing value.
_FAITHFUL = {
    "numpy": (_UFUNCS.keys() - _TESTS) | _words("where round around pi e inf nan column_stack"),
    "method": _words("abs round pow add sub mul div truediv floordiv mod eq ne lt le gt ge isin between")
    | _words("dt year quarter month day dayofweek weekday dayofyear hour minute second days total_seconds")
    | _words("str lower upper strip"),
}
# Each row's result comes from that row alone.
_ROW_WISE = {
    "numpy": _FAITHFUL["numpy"] | _TESTS | _words("nan_to_num digitize isin"),
    "method": _FAITHFUL["method"] | _words("choice fillna isna isnull notna notnull startswith endswith contains len"),
}
# Each row's result depends on the others.
_ACROSS_ROWS = _words(
    "groupby rolling expanding ewm shift diff pct_change rank cumsum cumprod cummax cummin cumcount ffill bfill "
    "interpolate duplicated value_counts qcut factorize argsort sort sort_values roll gradient"
)


def passes_on_missing(kind: str, name: str) -> bool:
    """Whether a NumPy function or a method is sure to give a missing value wherever it depends on one."""
    return name in _FAITHFUL.get(kind, ()) or name in SUMMARIES or name in ("shift", "diff")


def is_row_wise(kind: str, name: str) -> bool | None:
    """Whether a NumPy function or a method treats each row alone; None if its name does not say."""
    if name in _ROW_WISE.get(kind, ()):
        return True
    return False if name in _ACROSS_ROWS else None
