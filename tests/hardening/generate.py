"""Formulas, dtypes, gaps, scales and degenerate data."""

import copy
from typing import NamedTuple

import numpy as np
import pandas as pd

import glmle
from hardening.counts import COUNT_KINDS
from hardening.kinds import KINDS, Kind

EVERY_KIND = KINDS + COUNT_KINDS
TERMS = [
    "x", "z", "g", "flag", "C(k)", "k", "x:g", "x * flag", "g * flag", "I(x ** 2)", "log(z)", "bs(z, df=4)",
    "center(x)", "I(x > 0)", "I(2 * z)", "C(g, Sum)", "x:z", "offset(o)",
]  # fmt: skip
SIZES = [1, 2, 4, 8, 15, 30, 30, 60, 60, 150, 150, 400]
# Enough rows for the fit to start from a subsample, and to borrow its information.
LARGE, SHARE_LARGE = 24_000, 0.015


class Example(NamedTuple):
    kind: Kind
    formula: str
    data: pd.DataFrame


def generate(rng, kinds=EVERY_KIND):
    kind = copy.deepcopy(kinds[rng.integers(len(kinds))])
    n = LARGE if rng.random() < SHARE_LARGE else int(rng.choice(SIZES))
    x = [rng.normal(size=n), rng.standard_cauchy(n), rng.integers(-2, 3, n), np.ones(n)][
        rng.choice(4, p=[0.4, 0.5, 0.1, 0] if n == LARGE else [0.6, 0.15, 0.2, 0.05])
    ]
    rare = rng.choice([0.07, 3e-4]) if n == LARGE else 0.07
    data = pd.DataFrame({"z": rng.uniform(0.1, 3, n), "g": rng.choice(list("abc"), n, p=[0.6, 0.4 - rare, rare])})
    data = data.assign(
        flag=rng.random(n) < 0.3, k=rng.integers(4, size=n), o=rng.normal(0, 0.1, n), f=rng.integers(4, size=n)
    )
    eta = rng.choice([0, 0.5, 0.5, 4]) * x + rng.choice([0, 1, 8]) * (data.g == "c") + rng.choice([-2, 0, 1])
    noise = rng.choice([0, 0.01, 1, 1, 1, 1, 1, 3]) * rng.normal(size=n)
    if rng.random() < 0.1:
        noise = np.clip(rng.standard_t(2, n), -12, 12)
    response = kind.draw(rng, data, np.clip(eta.to_numpy(), -9, 9), noise, 10.0 ** rng.choice([0, 0, -6, 6]))
    if n >= 30 and rng.random() < (0.5 if n == LARGE else 0.05):
        # A slip of the keyboard, which the response knows nothing of.
        x = np.where(np.arange(n) == rng.integers(n), 10.0 ** rng.integers(1, 7), x)
    if rng.random() < 0.2:
        kind.options["freq_weights"] = "f"
    data["x"] = x * 10.0 ** rng.choice([0, 0, 0, -8, 9]) + rng.choice([0, 0, 0, 2000])
    for column in ("x", "z", "g", "flag", "k"):
        if rng.random() < 0.15:
            data[column] = data[column].astype(object).where(rng.random(n) > rng.choice([0.1, 0.1, 0.6]), None)
    terms = [term for term in TERMS if "offset" not in term or kind.cls is not glmle.MNLogit]
    terms = [rng.choice(["1", "0"], p=[0.9, 0.1]), *rng.choice(terms, rng.integers(4), replace=False)]
    return Example(kind, f"{response} ~ {' + '.join(terms + ['x'] * (n == LARGE))}", data)


def stored(data, rng):
    """The same values in other dtypes."""
    way = rng.integers(5)
    if way < 2:
        # pandas 2.2 warns as it tries whether large floats are integers.
        with np.errstate(invalid="ignore"):
            return data.convert_dtypes(dtype_backend=["numpy_nullable", "pyarrow"][way])
    return data.astype({"g": "category"}) if way == 2 else data
