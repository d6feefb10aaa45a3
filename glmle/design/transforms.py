"""The names that every formula knows."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np
import patsy.builtins


class Standardize:
    """patsy's `standardize`, without its Python loop over the rows."""

    def __init__(self) -> None:
        self.count = 0
        self.mean: Any = 0.0
        self.squares: Any = 0.0

    def memorize_chunk(self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0) -> None:
        x = np.asarray(x, dtype=float)
        mean, total = x.mean(axis=0), self.count + len(x)
        self.squares += ((x - mean) ** 2).sum(axis=0) + (mean - self.mean) ** 2 * self.count * len(x) / total
        self.mean += (mean - self.mean) * (len(x) / total)
        self.count = total

    def memorize_finish(self) -> None:
        pass

    def transform(self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0) -> Any:
        x = x - self.mean if center else x
        return x / np.sqrt(self.squares / (self.count - ddof)) if rescale else x


def learnt_by(transform: Any) -> dict[str, Any]:
    """A stateful transform's attributes, without patsy's extended precision, which differs between machines."""
    return {
        name: value.astype(float) if getattr(value, "dtype", None) == np.longdouble else value
        for name, value in vars(transform).items()
    }


standardize = patsy.stateful_transform(Standardize)

KNOWN: dict[str, Any] = {
    **{name: getattr(builtins, name) for name in dir(builtins) if not name.startswith("_")},
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    **{name: getattr(np, name) for name in ("log", "exp", "sqrt", "log1p", "log2", "log10")},
    "standardize": standardize,
    "scale": standardize,
    "np": np,
}
