"""Starts for the search, which differ in the rows that they believe and in how steep or spread they are."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.matrix import for_each_row
from glmle.design.rows import Rows
from glmle.likelihood import Likelihood, Point
from glmle.optimize.newton import whitening
from glmle.optimize.start import set_level, with_spread
from glmle.optimize.verdicts import spread_predictors

# Of the fits to small subsets of the rows, only the likeliest few are climbed.
SUBSETS_DRAWN, SUBSETS_CLIMBED = 24, 3
SPREAD_TERMS_MOVED = 3


class OtherStarts:
    """Seeded starts in the coordinates of a likelihood of few rows. `summit` is the highest maximum so far, if any."""

    def __init__(self, scout: Likelihood) -> None:
        self.scout, self.distribution, self.coordinates = scout, scout.problem.distribution, scout.coordinates
        self.generator, self.spreads = np.random.default_rng(0), spread_predictors(self.distribution)
        design, self.target, self.precisions, is_pinned = _dense(scout)
        self.scale = np.sqrt(self.coordinates.bases[0].gram.diagonal())
        self.design, (size, self.width) = design / self.scale, design.shape
        self.every_row = np.arange(size)
        # A censored row says little of where its response lies.
        has_enough = not self.distribution.is_discrete and is_pinned.sum() > self.width
        self.telling_rows = np.flatnonzero(is_pinned) if has_enough else self.every_row

    def planned(self, summit: Point | None) -> Iterator[Array]:
        """Fits to parts of the rows, which outliers elsewhere cannot pull; then other spreads about the maximum."""
        found = summit and summit.theta
        if self.design.size:
            rows = self.every_row
            yield self._start(_least_squares(self.design, np.full(len(rows), np.median(self.target))), rows, found)
            by_leverage = np.argsort((np.linalg.qr(self.design)[0] ** 2).sum(axis=1), kind="stable")
            for share in (0.5, 0.9):
                central = by_leverage[: max(int(share * len(rows)), self.width)]
                yield self._start(_least_squares(self.design[central], self.target[central]), rows, found)
            drawn = [self._through_subset(rows, 1 + k % 3, found) for k in range(SUBSETS_DRAWN)]
            yield from self._likeliest_first(drawn)[:SUBSETS_CLIMBED]
        if found is not None:
            yield from self._other_spreads(found)

    def random(self, summit: Point | None) -> Iterator[Array]:
        """One round: fits through about as few rows as determine one, reweighted fits, and the maximum shaken."""
        found = summit and summit.theta
        if self.design.size:
            for spare in (0, 2):
                drawn = [self._through_subset(self.telling_rows, spare, found) for _ in range(3)]
                yield self._likeliest_first(drawn)[0]
            yield from (self._reweighted(unevenness, found) for unevenness in (0.5, 2.0))
        around = np.zeros(self.coordinates.size) if found is None else found
        yield from (self._widened(self._stretched(around), by) for by in (-2.0, 2.0))
        if summit is not None:
            # A neighbouring maximum often fits fewer rows more closely.
            error = self._sampling_error(summit)
            yield from (self._widened(around + times * error, -1.5) for times in (-6, 6))

    def _likeliest_first(self, thetas: list[Array]) -> list[Array]:
        depths = np.nan_to_num([-self.scout.value(theta) for theta in thetas], nan=np.inf)
        return [thetas[k] for k in np.argsort(depths)]

    def _through_subset(self, rows: Array, spare: int, found: Array | None) -> Array:
        subset = self.generator.choice(rows, min(self.width + spare, len(rows)), replace=False)
        return self._start(_least_squares(self.design[subset], self.target[subset]), rows, found)

    def _reweighted(self, unevenness: float, found: Array | None) -> Array:
        """Each row counts by how sharply its own likelihood peaks, times a random factor."""
        roots = np.sqrt(self.precisions * self.generator.lognormal(0, unevenness, len(self.target)))
        return self._start(_least_squares(self.design * roots[:, None], self.target * roots), self.telling_rows, found)

    def _start(self, slopes: Array, rows: Array, found: Array | None) -> Array:
        """These slopes, with the spread that the median residual of some rows suggests."""
        theta, first = np.zeros(self.coordinates.size) if found is None else found.copy(), self.coordinates.slices[0]
        theta[first] = slopes / self.scale
        if self.distribution.is_discrete:
            # A discrete working response says which way the slopes go, but not how steep they are.
            theta[first] *= self.generator.choice([1, 2, 4])
        if self.distribution.is_opaque:
            return theta
        residual = 1.5 * np.median(np.abs(self.target - self.design @ slopes)[rows])
        return with_spread(self.scout, theta, residual, self.spreads)

    def _other_spreads(self, found: Array) -> Iterator[Array]:
        for a, levels in self.distribution.other_levels.items():
            yield from (set_level(self.scout, found, a, level) for level in levels)
        for a in [*self.spreads, *self.distribution.mixing]:
            gram, part = self.coordinates.bases[a].gram, self.coordinates.slices[a]
            for j in self.generator.permutation(np.flatnonzero(self._is_slope(a)))[:SPREAD_TERMS_MOVED]:
                for side in (-1, 1):
                    theta = found.copy()
                    theta[part.start + j] += 1.5 * side / np.sqrt(gram[j, j])
                    yield theta
        if self.distribution.is_discrete:
            yield from (found * steepness for steepness in (0.3, 3))

    def _sampling_error(self, summit: Point) -> Array:
        """A draw of the error in the first equation's coefficients."""
        draw = whitening(summit.information)[0] @ self.generator.normal(size=len(summit.theta))
        draw[self.coordinates.slices[0].stop :] = 0
        return draw * np.sqrt(self.scout.dispersion(summit))

    def _stretched(self, found: Array) -> Array:
        """With each slope of the first equation stretched or shrunk."""
        theta = found.copy()
        theta[self.coordinates.slices[0]] *= np.exp(self.generator.normal(size=self.width) * self._is_slope(0))
        return theta

    def _widened(self, theta: Array, by: float) -> Array:
        theta = theta.copy()
        for a in self.spreads:
            theta[self.coordinates.slices[a]] += by * ~self._is_slope(a)
        return theta

    def _is_slope(self, predictor: int) -> Array:
        """Which of a predictor's working columns are not its intercept."""
        return self.coordinates.bases[predictor].kept != self.scout.problem.columns[predictor].intercept


def _least_squares(design: Array, target: Array) -> Array:
    return np.linalg.lstsq(design, target, rcond=1e-13)[0]


def _dense(scout: Likelihood) -> tuple[Array, Array, Array, Array]:
    """The first equation's working columns, what they should fit and how closely, and which rows cannot escape."""
    distribution, basis = scout.problem.distribution, scout.coordinates.bases[0]

    def of_block(rows: Rows) -> Array:
        block, offset = basis.load(rows.designs[0]), 0 if rows.offsets[0] is None else rows.offsets[0]
        held: PerRow = block.matvec(basis.expand(np.zeros(len(basis.free)))) + offset
        escape = distribution.escape(rows.response)
        is_pinned = for_each_row(escape is None or escape == 0, rows.size)
        guess, family = distribution.working_response(rows.response), distribution.family
        precisions = for_each_row(1.0 if family is None else family.information(rows.response, [guess])[0], rows.size)
        table = np.column_stack(
            [block.dense()[:, basis.free], guess - held, np.nan_to_num(precisions, posinf=0), is_pinned]
        )
        return table[for_each_row(distribution.needed(rows.response)[0], rows.size)]

    table = np.concatenate(scout.problem.sample.gather(of_block))
    return table[:, :-3], table[:, -3], table[:, -2], table[:, -1] > 0
