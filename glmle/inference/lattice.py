"""Sums of a smooth function of the predictor, from its values at evenly spaced points.

A factor's effects need the same sum at a shift for each level. Sharing the rows among those points once, by Lagrange's
interpolation weights, makes the cost of those sums free of the number of levels.
"""

from __future__ import annotations

from math import prod
from typing import NamedTuple

import numpy as np

from glmle.arrays import Array
from glmle.design.matrix import Block

NODES = (-2, -1, 0, 1, 2, 3)
# With six nodes, the error for a function that varies on the scale of one unit is about 1e-11.
STEPS_IN_A_UNIT = 32


class Lattice(NamedTuple):
    """For a smooth f, the sum of w f(eta) is `masses @ f(points)`, and that of w f(eta) x is `f(points) @ moments`."""

    points: Array
    masses: Array
    moments: Array


def onto_lattice(block: Block, eta: Array, weights: Array, unit: float) -> Lattice | None:
    """None if the lattice would not be much smaller than the rows."""
    step, lowest = unit / STEPS_IN_A_UNIT, eta.min()
    if not (eta.max() - lowest) / step < len(eta) / 10:
        return None
    fractions, cells = np.modf((eta - lowest) / step)
    cells = cells.astype(np.intp)
    count = int(cells.max()) + 1
    points = lowest + step * np.arange(NODES[0], count + NODES[-1])
    masses, moments = np.zeros(len(points)), np.zeros((len(points), block.width))
    gaps = {node: fractions - node for node in NODES}
    for first, node in enumerate(NODES):
        others = [other for other in NODES if other != node]
        shares = prod((gaps[other] for other in others), start=weights / prod(node - other for other in others))
        masses[first : first + count] += np.bincount(cells, shares, count)
        moments[first : first + count] += block.group_sums(cells, count, shares)
    return Lattice(points, masses, moments)
