"""Whether the fitted rows force another row's predictor to infinity, on every path to the supremum.

An infinite effect does not settle that alone: it need only outrun whatever else its fitted rows have. A row is given by
its *drift*, which is its sum of the undetermined effects followed by its products with the limit's null vectors, all
signed so that its predictor is to rise. Two rows with the same first entry differ only as the coefficients move them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glmle.algebra import consecutive
from glmle.arrays import Array
from glmle.likelihood.absorbed.panel import in_rows
from glmle.optimize.absorbed.separation import UNMOVED, without_rounding
from glmle.optimize.limit import Limit


@dataclass
class Witnesses:
    """The drifts of some fitted rows that are predicted perfectly. The other such rows follow from these."""

    # The undetermined effects, as `Identification.loose` has them.
    loose: Array
    # For each perfect level, the least favoured row in which no other level is perfect, or NaN. For the rest, 0.
    anchors: Array
    # The anchors and the rows that do not follow from them, sorted. None in a saved fit that has only the anchors.
    drifts: Array | None

    @classmethod
    def of(
        cls,
        limit: Limit,
        loose: Array,
        is_perfect: Array,
        levels: Sequence[Array],
        counts: Sequence[int],
        products: Array,
        sides: Array,
    ) -> Witnesses:
        """From the levels, products and sides of all the rows that are predicted perfectly."""
        drifts = _drifts(in_rows(loose, levels, counts), products, sides)
        places = np.column_stack([part.start + codes for codes, part in zip(levels, consecutive(counts))])
        rows = np.flatnonzero(is_perfect[places].sum(axis=1) == 1)
        if len(limit.cone):
            rows = rows[np.argsort(drifts[rows, 1:] @ limit.mixture, kind="stable")]
        anchored, firsts = np.unique(places[rows][is_perfect[places[rows]]], return_index=True)
        anchors = np.outer(np.where(is_perfect, np.nan, 0.0), np.ones(drifts.shape[1]))
        anchors[anchored] = drifts[rows[firsts]]
        others = drifts[~_never_falls(limit, drifts - in_rows(anchors, levels, counts))]
        return cls(loose, anchors, np.unique(np.vstack([anchors[anchored], others]).round(13), axis=0))

    def force(
        self, limit: Limit, levels: Sequence[Array], counts: Sequence[int], products: Array, sides: Array
    ) -> Array:
        """Which of some rows must go to the infinities on these sides. It may miss a few, but claims no other."""
        drifts = _drifts(in_rows(self.loose, levels, counts), products, sides)
        gaps = drifts - in_rows(self.anchors, levels, counts)
        is_forced = _never_falls(limit, gaps)
        if self.drifts is None:
            # Those speak only of the rows with one perfect level. Its anchor then starts with 1.
            return is_forced | (in_rows(np.abs(self.anchors[:, 0]), levels, counts) != 1)

        # A row is also forced if it keeps up with a mixture of the witnesses that have its undetermined effects.
        starts, stops = (np.searchsorted(self.drifts[:, 0], drifts[:, 0] + margin) for margin in (-UNMOVED, UNMOVED))
        rows = np.flatnonzero(~is_forced & (stops > starts))
        gaps = drifts[rows] - self.drifts[starts[rows]]
        is_forced[rows] = _never_falls(limit, gaps)
        known: dict[bytes, bool] = {}
        for k in np.flatnonzero(~is_forced[rows] & (stops > starts + 1)[rows]):
            alike = self.drifts[starts[rows[k]] : stops[rows[k]]]
            relative = without_rounding(np.vstack([gaps[k], alike - alike[0]])[:, 1:])
            if (key := relative.round(12).tobytes()) not in known:
                known[key] = _keeps_up(limit, relative[0], relative[1:])
            is_forced[rows[k]] = known[key]
        return is_forced


def _drifts(undetermined: Array, products: Array, sides: Array) -> Array:
    return sides[:, None] * np.column_stack([undetermined, products])


def _never_falls(limit: Limit, drifts: Array) -> Array:
    return (np.abs(drifts[:, 0]) <= UNMOVED) & (limit.values(without_rounding(drifts[:, 1:])) >= 0)


def _keeps_up(limit: Limit, products: Array, witnesses: Array) -> bool:
    """The effects that the rows share are one more direction, along which each witness gives the cone another side."""
    cone = np.block([[np.ones((len(witnesses), 1)), witnesses], [np.zeros((len(limit.cone), 1)), limit.cone]])
    return bool(Limit(np.eye(cone.shape[1]), cone).values(np.append(1.0, products)[None])[0] > 0)
