"""Predictions for a row of a group that is yet to be drawn: those of the law mixed over a normal intercept."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from glmle.arrays import PerRow
from glmle.distributions.base import Distribution, Etas, Setting
from glmle.distributions.derivatives import Derivatives
from glmle.distributions.grouped import peaks
from glmle.distributions.quadrature import FAR, at_rows, normal_rule, with_intercept
from glmle.distributions.rowwise import entrywise, pick

NODE_COUNTS = (8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384)
# The number of nodes is chosen on this many rows, from the lowest location to the highest.
PROBED_ROWS = 33
# A quantity that is conditional on an event weighs each intercept by the chance of that event.
GIVEN = {"hazard": "survival", "conditional": "prob"}

Function = Callable[[Etas, Setting], Any]


class Population:
    """The predictors are the law's, followed by log_sd."""

    def __init__(self, law: Distribution) -> None:
        self.law = law

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        law = self.law
        if which == "icc":
            return self.correlation(etas)
        if which in ("median", "quantile") and etas[-1] > -FAR:
            return self._quantile(which, etas, setting)
        if which not in GIVEN or etas[-1] <= -FAR:
            return self.average(lambda at, rows: law.quantity(which, at, rows), etas, setting)

        def with_chance(at: Etas, rows: Setting) -> tuple[PerRow, PerRow]:
            chance = law.quantity(GIVEN[which], at, rows)
            return np.where(chance == 0, 0.0, chance * law.quantity(which, at, rows)), chance

        return np.divide(*self.average(with_chance, etas, setting))

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives | None:
        law = self.law
        if which in ("icc", "median", "quantile", *GIVEN):
            return None
        rule, total = self._rule(lambda at, rows: law.quantity(which, at, rows), etas, setting), None
        for intercept, weight in rule:
            if (at := law.quantity_derivatives(which, [etas[0] + intercept, *etas[1:-1]], setting)) is None:
                return None
            term = with_intercept(at, intercept) * weight
            total = term if total is None else total + term
        return total

    @property
    def has_correlation(self) -> bool:
        law, etas = self.law, [0.0] * len(self.law.predictors)
        # A continuous family's variance is that of a row of unit weight.
        has_moments = (law.is_discrete or law.family is None) and law.frozen(etas, 1.0) is not None
        return has_moments or law.latent_variance(etas) is not None

    def correlation(self, etas: Etas) -> PerRow:
        """Between two rows of a group with these predictors: of their latent responses, or else of their own."""
        if (within := self.law.latent_variance(etas[:-1])) is not None:
            return 1 / (1 + within * np.exp(-2 * etas[-1]))

        def moments(at: Etas, _: Setting) -> tuple[PerRow, ...]:
            mean, variance = self.law.frozen(at, 1.0).stats()
            return mean, mean**2, variance

        mean, square, within = self.average(moments, etas, {})
        between = np.maximum(square - mean**2, 0)
        return between / (between + within)

    def average(self, function: Function, etas: Etas, setting: Setting) -> Any:
        """The mean over the intercept of `function(etas, setting)`, which gives an array or a tuple of them."""
        total = None
        for intercept, weight in self._rule(function, etas, setting):
            term = entrywise(partial(np.multiply, weight), function([etas[0] + intercept, *etas[1:-1]], setting))
            total = term if total is None else entrywise(np.add, total, term)
        return total

    def _rule(self, function: Function, etas: Etas, setting: Setting) -> list[tuple[float, float]]:
        """The intercepts and weights of the shortest rule that a longer one bears out."""
        if not etas[-1] > -FAR:
            return [(0.0, 1.0)]
        size = max(len(x) if np.ndim(x) else 1 for x in (*etas, *setting.values()))
        by_location = np.argsort(np.broadcast_to(etas[0], size))
        rows = by_location[np.unique(np.linspace(0, size - 1, PROBED_ROWS).astype(np.intp))]
        sd, shorter, before = np.exp(etas[-1]), None, np.nan
        for count in NODE_COUNTS:
            nodes, weights = normal_rule(count)
            tiled = np.tile(rows, len(nodes))
            at = [pick(etas[0], tiled) + np.repeat(sd * nodes, len(rows)), *pick(list(etas[1:-1]), tiled)]
            terms = np.reshape(function(at, at_rows(setting, tiled)), (-1, len(nodes), len(rows))) * weights[:, None]
            sizes = np.nan_to_num(np.abs(terms), nan=0.0, posinf=0.0)
            scale, mean = sizes.sum(axis=1), terms.sum(axis=1)
            if shorter is not None and not (np.abs(mean - before) > 1e-10 * scale + 1e-300).any():
                break
            matters = (sizes > 1e-17 * scale[:, None]).any(axis=(0, 2)) | (weights > 1e-17)
            shorter, before = list(zip(sd * nodes[matters], weights[matters])), mean
        return shorter or []

    def _quantile(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        """The mixture's quantile is the law's own at some intercept, which is sought."""
        law, sd, p = self.law, np.exp(etas[-1]), 0.5 if which == "median" else setting.get("p")

        def own(z: PerRow) -> PerRow:
            return law.quantity(which, [etas[0] + sd * z, *etas[1:-1]], setting)

        start = np.zeros(np.shape(np.atleast_1d(own(0.0))))
        direction = np.sign(own(1.0) - own(-1.0))

        def excess(z: PerRow) -> PerRow:
            return direction * (special.ndtri(p) - special.ndtri(self.quantity("cdf", etas, {"time": own(z)})))

        def slopes(z: PerRow) -> tuple[PerRow, PerRow]:
            here = excess(z)
            return here, (here - excess(z + 1e-5)) / 1e-5

        z, slope, steepness = peaks(slopes, start, lambda gap, _: ~(np.abs(gap) > 1e-9), (-40.0, 40.0))
        found = own(z + np.nan_to_num(slope / steepness, nan=0.0, posinf=0.0, neginf=0.0))
        return np.reshape(found, np.shape(own(0.0)))[()]
