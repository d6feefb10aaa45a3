"""Plots. Each draws on a matplotlib Axes, or a new one, and returns it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmle.arrays import Array
from glmle.design.matrix import for_each_row
from glmle.distributions.continuous import CensoredDistribution
from glmle.errors import DataError, check_choice
from glmle.inference.fit import Fit
from glmle.inference.profile import Profile

MOST_POINTS = 20_000


def _axes(ax: Any, xlabel: str, ylabel: str) -> Any:
    if ax is None:
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError("Plots need matplotlib; install glmle with its 'plot' extra.") from error
        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(xlabel=_literal(xlabel), ylabel=_literal(ylabel))
    return ax


def _literal(name: Any) -> str:
    return str(name).replace("$", r"\$")


def _intervals(ax: Any, labels: Sequence[Any], middle: Array, lower: Array, upper: Array) -> None:
    """One horizontal interval for each label, from the top down."""
    places, finite = -np.arange(len(labels)), np.isfinite(middle)
    ax.hlines(places[finite], lower[finite], upper[finite], color="C0")
    ax.plot(middle[finite], places[finite], "o", color="C0")
    marks = ["" if ok else " (not estimated)" if np.isnan(x) else f" ({x:+})" for ok, x in zip(finite, middle)]
    ax.set_yticks(places, [_literal(label) + mark for label, mark in zip(labels, marks)])
    ax.set_ylim(-len(labels) + 0.5, 0.5)


def coefficients(estimates: pd.DataFrame, alpha: float, ax: Any) -> Any:
    ax = _axes(ax, f"Estimate, with its {100 * (1 - alpha):g}% interval", "")
    ax.axvline(0, color="0.6", linewidth=0.8)
    _intervals(ax, list(estimates.index), *estimates[["estimate", "lower", "upper"]].to_numpy().T)
    return ax


def residuals(linear: Array, quantile: Array, label: str, kind: str, ax: Any) -> Any:
    check_choice("kind", kind, ["fitted", "qq"])
    if kind == "qq":
        ax = _axes(ax, "Normal quantile", label)
        x, y = special.ndtri((np.arange(len(quantile)) + 0.5) / len(quantile)), np.sort(quantile)
        ax.axline((0, 0), slope=1, color="0.6", linewidth=0.8)
    else:
        ax = _axes(ax, "Linear predictor", label)
        finite = np.isfinite(linear) & np.isfinite(quantile)
        order = np.argsort(linear[finite])
        x, y = linear[finite][order], quantile[finite][order]
        bins = np.array_split(np.arange(len(x)), max(min(len(x) // 25, 20), 1))
        ax.axhline(0, color="0.6", linewidth=0.8)
        ax.plot([x[each].mean() for each in bins], [y[each].mean() for each in bins], color="C3", label="Binned mean")
        ax.legend()
    # Of very many rows, both ends of the range are shown in full and the middle is thinned.
    step = len(x) // MOST_POINTS + 1
    shown = np.flatnonzero((np.arange(len(x)) % step == 0) | (np.abs(y) > 3))
    ax.scatter(x[shown], y[shown], s=10, alpha=0.5, linewidths=0)
    return ax


def survival(fit: Fit, by: str | None, ax: Any) -> Any:
    distribution, dataset = fit.spec.distribution, fit.spec.dataset
    if not isinstance(distribution, CensoredDistribution):
        raise DataError("plot_survival is for models of a continuous response.")
    part = dataset.only_part("plot_survival")
    rows, table = part.rows, part.reading.table
    if fit.tally.get("left") or fit.tally.get("interval") or "truncate_right" in rows.response:
        raise DataError("A Kaplan-Meier curve needs rows that are exact or censored on the right, and no others.")
    if by is not None and by not in table:
        raise DataError(f"The data have no column {by!r}.")
    times, died = rows.response["lower"], rows.response["lower"] == rows.response["upper"]
    entries = for_each_row(rows.response.get("truncate_left", -np.inf), rows.size)
    weights = for_each_row(rows.weighted(1.0), rows.size)
    codes, labels = (np.zeros(rows.size), [None]) if by is None else pd.factorize(table.values(by), sort=True)
    if len(labels) > 10:
        raise DataError(f"{by} has {len(labels)} values, too many curves to tell apart; the limit is 10.")
    ax = _axes(ax, dataset.recipe.variables[dataset.recipe.response[0]].expression.text, "Survival")
    for code, label in enumerate(labels):
        members = np.flatnonzero(codes == code)
        # With delayed entry, both curves are conditional on reaching the first entry.
        first = max(entries[members].min(), 0 if distribution.law.positive else times[members].min() - 1e-9)
        at, curve = _kaplan_meier(times[members], died[members], entries[members], weights[members])
        name, grid = (
            "" if label is None else _literal(f"{by} = {label}: "),
            np.linspace(first, times[members].max(), 120),
        )
        steps = (
            np.concatenate([[first], at, grid[-1:]]),
            np.concatenate([[1], curve, curve[-1:] if len(curve) else [1]]),
        )
        ax.step(*steps, where="post", color=f"C{code}", alpha=0.6, linewidth=1, label=f"{name}Kaplan-Meier")
        few = rows.take(members[:: len(members) // 2_000 + 1])
        with np.errstate(all="ignore"):
            etas = fit.estimate.etas(few, fit.estimate.coordinates.load(few), fitted=True)
            etas[0] = for_each_row(etas[0], few.size)
            fitted = np.array([few.total(distribution.quantity("survival", etas, {"time": time})) for time in grid])
        ax.plot(
            grid,
            fitted / (fitted[0] if np.isfinite(entries[members].min()) else few.total(1.0)),
            color=f"C{code}",
            label=f"{name}fitted",
        )
    ax.set_ylim(0, 1.02)
    ax.legend()
    return ax


def _kaplan_meier(times: Array, died: Array, entries: Array, weights: Array) -> tuple[Array, Array]:
    """statsmodels' estimator cannot take weights together with delayed entry."""
    at, which = np.unique(times[died], return_inverse=True)

    def weight_before(values: Array) -> Array:
        order = np.argsort(values)
        return np.concatenate([[0], np.cumsum(weights[order])])[np.searchsorted(values[order], at)]

    deaths = np.bincount(which, weights[died], len(at))
    at_risk = np.maximum(weight_before(entries) - weight_before(times), deaths)
    return at, np.cumprod(1 - deaths / at_risk)


def _span(fit: Fit, position: int, reach: float, count: int, include: Any = ()) -> Array:
    best = fit.estimate.params[position]
    if not np.isfinite(best):
        raise DataError(f"{fit.spec.names[position]} has no finite estimate to plot around.")
    error = Profile(fit, position).error
    ends = [best - reach * error, best + reach * error, *include]
    margin = 0.05 * np.ptp(ends) if len(include) else 0
    return np.linspace(min(ends) - margin, max(ends) + margin, count)


def _slice(fit: Fit, positions: Sequence[int], points: Array) -> Array:
    """The log-likelihood with some parameters moved and the others at their estimates."""
    estimate, function = fit.estimate, fit.spec.function

    def value(point: Array) -> float:
        params = estimate.solution.copy()
        params[list(positions)] = point
        if function is not None:
            return function.value(params)
        return fit.likelihood.value(estimate.coordinates.theta(params))

    with np.errstate(all="ignore"):
        values = np.array([value(point) for point in points])
    return np.where(np.isfinite(values), _top(fit) + (values - estimate.value) / fit.dispersion, np.nan)


def _top(fit: Fit) -> float:
    """A quasi-likelihood has no level, so it is drawn from a maximum of 0."""
    return fit.llf if np.isfinite(fit.llf) else 0.0


def _mark(ax: Any, *place: float) -> None:
    ax.plot(*place, "o", color="C3", label="Estimate", zorder=3)
    ax.legend()


def loglike(fit: Fit, position: int, values: Any, ax: Any) -> Any:
    surface = fit.estimate.surface
    if values is None and surface is not None and len(surface[0]) == 1:
        order = np.argsort(surface[0][0])
        values, heights = surface[0][0][order], _top(fit) + (surface[1][order] - fit.estimate.value) / fit.dispersion
    else:
        values = _span(fit, position, 4, 101) if values is None else np.asarray(values, dtype=float)
        heights = _slice(fit, [position], values[:, None])
    ax = _axes(ax, fit.spec.names[position], "Log-likelihood")
    ax.plot(values, heights)
    _mark(ax, fit.estimate.params[position], _top(fit))
    return ax


def contour(fit: Fit, positions: Sequence[int], path: Array, ax: Any) -> Any:
    path = path[np.isfinite(path).all(axis=1)]
    x, y = (_span(fit, j, 4, 41, path[:, k]) for k, j in enumerate(positions))
    heights = _slice(fit, positions, np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)).reshape(len(y), len(x))
    ax = _axes(ax, *(fit.spec.names[j] for j in positions))
    drops = np.geomspace(0.5, max(np.nanquantile(_top(fit) - heights, 0.85), 2), 8)
    lines = ax.contour(x, y, heights, _top(fit) - drops[::-1], colors="0.5", linewidths=0.8, linestyles="solid")
    ax.clabel(lines, fmt="%.1f", fontsize=7)
    ax.plot(*path.T, ".-", label=f"Path ({fit.estimate.method})")
    _mark(ax, *fit.estimate.params[list(positions)])
    return ax


def profile(fit: Fit, position: int, alpha: float, ax: Any) -> Any:
    curve, best = Profile(fit, position), fit.estimate.params[position]
    ends = np.array(curve.interval(alpha))
    anchors = [x for x in (*ends, best) if np.isfinite(x)]
    if not anchors:
        raise DataError(f"{fit.spec.names[position]} is undetermined, so it has no profile.")
    margins = np.where(np.isfinite(ends), 0.2, 2.0) * (np.ptp(anchors) or 20 * curve.error)
    values = np.linspace(min(anchors) - margins[0], max(anchors) + margins[1], 41)
    drops = np.array([curve.drop(value) for value in values])
    ax = _axes(ax, fit.spec.names[position], "Profile log-likelihood")
    ax.plot(values, _top(fit) - np.where(np.isfinite(drops), drops, np.nan))
    ax.axhline(_top(fit) - special.chdtri(1, alpha) / 2, color="0.6", linestyle="--", linewidth=0.8)
    shaded = np.clip(ends, values[0], values[-1])
    ax.axvspan(*shaded, alpha=0.15, linewidth=0, label=f"{100 * (1 - alpha):g}% interval")
    if np.isfinite(best):
        _mark(ax, best, _top(fit))
    ax.legend()
    return ax
