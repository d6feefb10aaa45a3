"""What several distributions make their residuals from."""

from __future__ import annotations

from typing import Any

import numpy as np

from glmle.arrays import Array, PerRow


def residual_from(kind: str, y: Array, mean: PerRow, variance: PerRow) -> Array:
    """A "response" or "pearson" residual."""
    error = y - mean
    return error if kind == "response" else np.where(error == 0, 0.0, error / np.sqrt(variance))


def count_bounds(law: Any, count: Array) -> tuple[Array, Array, Array, Array]:
    """`probability_bounds` for a frozen SciPy law on the integers."""
    return law.cdf(count - 1), law.cdf(count), law.sf(count - 1), law.sf(count)


def continuous_bounds(law: Any, y: Array) -> tuple[Array, Array, Array, Array]:
    """`probability_bounds` for a frozen SciPy law that has a density."""
    below, above = law.cdf(y), law.sf(y)
    return below, below, above, above
