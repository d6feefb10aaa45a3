"""Grid search."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import prod

import numpy as np

from glmle.arrays import Array
from glmle.errors import DataError
from glmle.likelihood import Coordinates, Objective

MOST_POINTS = 1_000_000


def search_grid(objective: Objective, coordinates: Coordinates, axes: Sequence[Array]) -> tuple[Array, Array]:
    """The best theta among all combinations of the parameters' values, and the log-likelihood at each."""
    shape = [len(axis) for axis in axes]
    if prod(shape) > MOST_POINTS:
        raise DataError(f"The grid has {prod(shape):,} points, past the limit of {MOST_POINTS:,}. Try method='refine'.")
    to_theta = np.array([coordinates.theta(unit) for unit in np.eye(len(axes))]).T
    surface = np.array([objective.value(to_theta @ params) for params in product(*axes)]).reshape(shape)
    if not np.isfinite(surface).any():
        raise DataError("The log-likelihood is not finite at any point of the grid.")
    best = np.unravel_index(np.argmax(np.where(np.isfinite(surface), surface, -np.inf)), shape)
    return to_theta @ [axis[k] for axis, k in zip(axes, best)], surface
