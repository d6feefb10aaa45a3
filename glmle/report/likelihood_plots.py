"""Plots of the log-likelihood around its maximum."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from glmle.arrays import Array
from glmle.errors import DataError
from glmle.inference.fit import Fit
from glmle.inference.profile import Profile
from glmle.report import drawing
from glmle.report.text_table import unquoted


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
    if estimate.method == "two_step":
        raise DataError("A fit by method='two_step' has no log-likelihood to plot.")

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
    explained = "Estimate" in ax.get_legend_handles_labels()[1]
    ax.plot(*place, "o", color="black", label=None if explained else "Estimate", zorder=3)
    ax.legend()


def loglike(fit: Fit, position: int, values: Any, ax: Any, label: Any, color: Any) -> Any:
    surface = fit.estimate.surface
    if values is None and surface is not None and len(surface[0]) == 1:
        order = np.argsort(surface[0][0])
        values, heights = surface[0][0][order], _top(fit) + (surface[1][order] - fit.estimate.value) / fit.dispersion
    else:
        values = _span(fit, position, 4, 101) if values is None else np.asarray(values, dtype=float)
        heights = _slice(fit, [position], values[:, None])
    ax = drawing.axes(ax, unquoted(fit.spec.names[position]), "Log-likelihood")
    ax.plot(values, heights, label=drawing.series_label(label), color=color)
    _mark(ax, fit.estimate.params[position], _top(fit))
    return ax


def contour(fit: Fit, positions: Sequence[int], path: Array, ax: Any) -> Any:
    path = path[np.isfinite(path).all(axis=1)]
    x, y = (_span(fit, j, 4, 41, path[:, k]) for k, j in enumerate(positions))
    heights = _slice(fit, positions, np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)).reshape(len(y), len(x))
    ax = drawing.axes(ax, *(unquoted(fit.spec.names[j]) for j in positions))
    drops = np.geomspace(0.5, max(np.nanquantile(_top(fit) - heights, 0.85), 2), 8)
    lines = ax.contour(x, y, heights, _top(fit) - drops[::-1], colors="0.5", linewidths=0.8, linestyles="solid")
    ax.clabel(lines, fmt="%.1f", fontsize=7)
    ax.plot(*path.T, ".-", label=f"Path ({fit.estimate.method})")
    _mark(ax, *fit.estimate.params[list(positions)])
    return ax


def profile(fit: Fit, position: int, alpha: float, ax: Any, label: Any, color: Any) -> Any:
    curve, best = Profile(fit, position), fit.estimate.params[position]
    ends = np.array(curve.interval(alpha))
    anchors = [x for x in (*ends, best) if np.isfinite(x)]
    if not anchors:
        raise DataError(f"{fit.spec.names[position]} is undetermined, so it has no profile.")
    margins = np.where(np.isfinite(ends), 0.2, 2.0) * (np.ptp(anchors) or 20 * curve.error)
    values = np.linspace(min(anchors) - margins[0], max(anchors) + margins[1], 41)
    drops = np.array([curve.drop(value) for value in values])
    ax = drawing.axes(ax, unquoted(fit.spec.names[position]), "Profile log-likelihood")
    heights = _top(fit) - np.where(np.isfinite(drops), drops, np.nan)
    (line,) = ax.plot(values, heights, label=drawing.series_label(label), color=color)
    ax.axhline(_top(fit) - special.chdtri(1, alpha) / 2, color="0.6", linestyle="--", linewidth=0.8)
    shaded = np.clip(ends, values[0], values[-1])
    interval = drawing.series_label(label, f"{100 * (1 - alpha):g}% interval")
    ax.axvspan(*shaded, color=line.get_color(), alpha=0.15, linewidth=0, label=interval)
    if np.isfinite(best):
        _mark(ax, best, _top(fit))
    ax.legend()
    return ax
