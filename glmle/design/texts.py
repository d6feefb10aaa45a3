"""R's functions of text. Each works on the distinct labels, and then spreads its result over the rows."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from glmle.design.operators import as_written, like
from glmle.design.values import as_r_prints, plain_array


def _by_label(x: Any, function: Callable[[str], Any], missing: Any = None, dtype: type = object) -> Any:
    if not np.ndim(x):
        return function(as_r_prints(x))
    codes, found = pd.factorize(plain_array(x))
    results = [function(as_r_prints(as_written(x, label))) for label in pd.Index(found).tolist()]
    return like(np.array([*results, missing], dtype=dtype)[codes], x)


def paste(*pieces: Any, sep: str = " ") -> Any:
    texts = [_by_label(piece, str, missing="NA") for piece in pieces]
    return reduce(lambda left, right: left + sep + right, texts)


def grepl(pattern: str, x: Any, ignore_case: bool = False, *, fixed: bool = False) -> Any:
    if "[:" in pattern and not fixed:
        raise ValueError("the pattern is Python's, which has no classes such as [:digit:]. Write [0-9]")
    search = re.compile(re.escape(pattern) if fixed else pattern, re.IGNORECASE if ignore_case and not fixed else 0)
    return _by_label(x, lambda label: bool(search.search(label)), False, bool)


TEXT_FUNCTIONS: dict[str, Any] = {
    "as.character": lambda x: _by_label(x, str),
    "grepl": grepl,
    "paste": paste,
    "paste0": lambda *pieces: paste(*pieces, sep=""),
    "toupper": lambda x: _by_label(x, str.upper),
    "tolower": lambda x: _by_label(x, str.lower),
    "trimws": lambda x: _by_label(x, lambda label: label.strip(" \t\r\n")),
    "nchar": lambda x: _by_label(x, len, np.nan, float),
    "substr": lambda x, start, stop: _by_label(x, lambda label: label[max(start, 1) - 1 : max(stop, 0)]),
}
