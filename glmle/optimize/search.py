"""The search for the highest of several maxima, from starts that differ in which rows they believe."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.matrix import for_each_row
from glmle.design.rows import Rows
from glmle.distributions.records import DeclaredLimit
from glmle.errors import ConvergenceError, NoEstimateError
from glmle.likelihood import Likelihood, Point, Problem
from glmle.optimize.estimate import Estimate
from glmle.optimize.newton import Newton
from glmle.optimize.start import set_level, with_spread
from glmle.optimize.steps import steps_for
from glmle.optimize.verdicts import UnboundedError, spread_predictors

# Starts are tried on about this many rows, and only the maxima that they find are followed on all.
SCOUT_ROWS = 2_000
SUBSETS_DRAWN, SUBSETS_CLIMBED = 24, 3
MOST_STEPS = 36
# With fewer rows than this for each parameter, chance alone can give a likelihood a second maximum.
FEW_ROWS_EACH = 15
# An ascent within this many standard errors of a known maximum will end there.
SAME = 0.5
# Variances of a logarithm or a logit. At the second, the log-likelihood falls by about 50 within a step of 1.
WEAK, PINNED = 0.25, 0.01


def has_several_maxima(problem: Problem) -> bool:
    """Whether the likelihood may have more than one, as any may whose spread varies between rows."""
    distribution, sample = problem.distribution, problem.sample
    spreads = [problem.columns[a] for a in spread_predictors(distribution)]
    if distribution.multimodal or any(len(plan.order) > (plan.intercept is not None) for plan in spreads):
        return True
    is_small = sample.size < FEW_ROWS_EACH * sum(len(plan.order) for plan in problem.columns)
    return is_small and not all(sample.gather(lambda rows: distribution.is_unimodal(rows.response)))


def _mean_variance(estimate: Estimate, predictor: int) -> float:
    """The sampling variance of one predictor, averaged over the rows."""
    part = estimate.coordinates.slices[predictor]
    return np.einsum("ij,ij", estimate.inverse_information[part, part], estimate.coordinates.bases[predictor].gram)


def is_weak(estimate: Estimate) -> bool:
    """Whether the data say so little about the predictor that a penalty can shape the likelihood."""
    return not _mean_variance(estimate, 0) < WEAK


def has_weak_mixture(problem: Problem, estimate: Estimate) -> bool:
    """Whether the data say so little about which rows belong to which part that other answers may do as well."""
    return any(
        not np.isfinite(estimate.params[estimate.coordinates.param_slices[a]]).all()
        or not _mean_variance(estimate, a) * problem.sample.mean_weight < WEAK
        for a in problem.distribution.mixing
    )


def doubtful_limits(problem: Problem, estimate: Estimate) -> list[DeclaredLimit]:
    """The distribution's limits, less those in a predictor that a lone maximum pins down."""
    distribution, weight = problem.distribution, problem.sample.mean_weight
    return [
        limit
        for limit in distribution.limits
        if distribution.multimodal or not _mean_variance(estimate, limit.predictor) * weight < PINNED
    ]


def highest(likelihood: Likelihood, first: Estimate | None, conclude: Callable[[Point], Estimate]) -> Estimate | None:
    """The highest of `first` and the maxima that other starts reach, with the gaps down to the rest as its rivals."""
    if not likelihood.coordinates.size:
        return first
    problem = likelihood.problem
    is_finite = first is not None and first.limit is None and first.edge is None
    known = [Point(first.theta, first.height, first.theta, first.information)] if first and is_finite else []
    size = max(SCOUT_ROWS, 30 * likelihood.coordinates.size)
    scout = Likelihood(problem.on(problem.sample.thin(size)), likelihood.coordinates)
    thetas = list(_other_starts(scout, known[0].theta if known else None))
    if problem.sample.size > size and type(likelihood) is Likelihood:
        ends = sorted(_climbs(scout, [*(each.theta for each in known), *thetas], []), key=lambda end: -end.point.value)
        thetas = [end.point.theta for end in ends[:SUBSETS_CLIMBED]]

    best, heights, unreached = first, [] if first is None else [first.height], list[float]()
    for end in sorted(_climbs(likelihood, thetas, known), key=lambda end: -end.point.value):
        noise = 1e-6 * end.dispersion + 1e-12 * abs(end.point.value)
        if best is None or end.point.value > best.height + noise:
            try:
                found = conclude(end.point)
            except UnboundedError:
                heights.append(np.inf)
                continue
            except (NoEstimateError, ConvergenceError):
                unreached.append(end.point.value - noise)
                continue
            best = found if best is None or found.height > best.height else best
            heights.append(found.height)
        elif end.status == "converged" and all(abs(end.point.value - each) > noise for each in heights):
            heights.append(end.point.value)
    if best is None:
        return None
    heights += [height for height in unreached if height > best.height]
    return replace(
        best, rivals=sorted({*best.rivals, *(best.height - each for each in heights if each != best.height)})
    )


def _climbs(likelihood: Likelihood, thetas: list[Array], known: list[Point]) -> Iterator[Newton]:
    """An ascent from each start, leaving out those that come to a maximum already met."""
    known, steps = list(known), steps_for(likelihood)

    def is_known(ascent: Newton) -> bool:
        ahead = ascent.point.theta + (ascent.step if ascent.concave else 0)
        summit, near = ascent.point.value + ascent.gain / 2, SAME**2 * ascent.dispersion
        return any(
            abs(summit - each.value) < near and each.information.dot(ahead - each.theta).dot(ahead - each.theta) < near
            for each in known
        )

    for theta in thetas:
        start = likelihood.point(theta)
        if not start.is_finite:
            continue
        ascent, blocks = Newton(likelihood, start, steps, tol=1e-4), 0
        while not is_known(ascent):
            # Creeping along the edge of what can be computed is slow, and leads nowhere.
            blocks += ascent.blocked and likelihood.problem.distribution.out_of_reach is not None
            if ascent.iterations >= MOST_STEPS or ascent.status != "running" or blocks > 1:
                known += [ascent.point] if ascent.status == "converged" else []
                yield ascent
                break
            ascent.run(ascent.iterations + 1)


def _other_starts(scout: Likelihood, found: Array | None) -> Iterator[Array]:
    """Fits to parts of the rows, which outliers elsewhere cannot pull; then other spreads about the maximum found."""
    distribution, coordinates = scout.problem.distribution, scout.coordinates
    generator, spreads = np.random.default_rng(0), spread_predictors(distribution)
    design, target = _dense(scout)
    (size, width), scale = design.shape, np.sqrt(coordinates.bases[0].gram.diagonal())
    design = design / scale
    around = np.zeros(coordinates.size) if found is None else found

    def fitted_to(rows: Array, targets: Array) -> Array:
        theta = around.copy()
        slopes = np.linalg.lstsq(design[rows], targets[rows], rcond=1e-13)[0]
        theta[coordinates.slices[0]] = slopes / scale
        residual = 1.5 * np.median(np.abs(target - design @ slopes))
        if distribution.is_discrete:
            # A discrete working response says which way the slopes go, but not how steep they are.
            theta[coordinates.slices[0]] *= generator.choice([1, 2, 4])
        return theta if distribution.is_opaque else with_spread(scout, theta, residual, spreads)

    if width and size:
        yield fitted_to(np.arange(size), np.full(size, np.median(target)))
        by_leverage = np.argsort((np.linalg.qr(design)[0] ** 2).sum(axis=1), kind="stable")
        for share in (0.5, 0.9):
            yield fitted_to(by_leverage[: max(int(share * size), width)], target)
        subsets = (generator.choice(size, min(width + 1 + k % 3, size), replace=False) for k in range(SUBSETS_DRAWN))
        drawn = [fitted_to(rows, target) for rows in subsets]
        depths = np.nan_to_num([-scout.value(theta) for theta in drawn], nan=np.inf)
        yield from (drawn[k] for k in np.argsort(depths)[:SUBSETS_CLIMBED])
    if found is not None:
        yield from _other_spreads(scout, found, generator)


def _other_spreads(scout: Likelihood, found: Array, generator: np.random.Generator) -> Iterator[Array]:
    distribution, coordinates = scout.problem.distribution, scout.coordinates
    for a, levels in distribution.other_levels.items():
        yield from (set_level(scout, found, a, level) for level in levels)
    for a in [*spread_predictors(distribution), *distribution.mixing]:
        basis, part = coordinates.bases[a], coordinates.slices[a]
        varying = np.flatnonzero(basis.kept != scout.problem.columns[a].intercept)
        for j in generator.permutation(varying)[:SUBSETS_CLIMBED]:
            for side in (-1, 1):
                theta = found.copy()
                theta[part.start + j] += 1.5 * side / np.sqrt(basis.gram[j, j])
                yield theta
    if distribution.is_discrete:
        yield from (found * steepness for steepness in (0.3, 3))


def _dense(scout: Likelihood) -> tuple[Array, Array]:
    """The first equation's working columns, and what they should fit."""
    distribution, basis = scout.problem.distribution, scout.coordinates.bases[0]

    def of_block(rows: Rows) -> Array:
        block = basis.load(rows.designs[0])
        held: PerRow = block.matvec(basis.expand(np.zeros(len(basis.free)))) + (
            0 if rows.offsets[0] is None else rows.offsets[0]
        )
        table = np.column_stack([block.dense()[:, basis.free], distribution.working_response(rows.response) - held])
        return table[for_each_row(distribution.needed(rows.response)[0], rows.size)]

    table = np.concatenate(scout.problem.sample.gather(of_block))
    return table[:, :-1], table[:, -1]
