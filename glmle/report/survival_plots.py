"""Fitted survival and hazard curves, over what the data show."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from glmle.arrays import Array
from glmle.design.rows import Rows
from glmle.errors import DataError
from glmle.inference import curves
from glmle.inference.fit import Fit
from glmle.inference.wald import interval_within
from glmle.report import drawing
from glmle.report.plots import Series

POINTS = 120

# From the gradients of some estimates to half the widths of their intervals.
HalfWidths = Callable[[Array], Array]


def survival(fit: Fit, half_widths: HalfWidths, series: list[Series], until: Any, observed: bool, ax: Any) -> Any:
    for each in series:
        times, last = _times(fit, each.part.rows, until)
        ax = _axes(fit, ax, "Survival")
        lines = curves.log_survival(fit, curves.representative(fit, each.part), times)
        # With delayed entry, both curves are conditional on reaching the first entry.
        if np.min(each.part.rows.response.get("truncate_left", -np.inf)) == times[0]:
            lines = lines - lines[0]
        fitted, color = np.exp(lines[:, 0]), each.color
        if observed and (follow_up := curves.FollowUp.of(each.part.rows)):
            at, heights = follow_up.kaplan_meier()
            heights = np.concatenate([[1], heights])
            steps = [times[0], *at, last], [*heights, heights[-1]]
            color = _observed(ax, *steps, color, drawing.series_label(each.group, "Kaplan-Meier"))
        ends = interval_within(fitted, fitted * half_widths(lines[:, 1:]), 0.0, 1.0)
        _fitted(ax, times, last, fitted, ends, color, each.label)
    ax.set_ylim(0, 1.02)
    return _finished(ax, until)


def hazard(fit: Fit, half_widths: HalfWidths, series: list[Series], until: Any, observed: bool, ax: Any) -> Any:
    for each in series:
        times, last = _times(fit, each.part.rows, until)
        ax, color = _axes(fit, ax, "Hazard"), each.color
        if observed and (follow_up := curves.FollowUp.of(each.part.rows)):
            edges, rates = follow_up.rates(times[0])
            color = _observed(
                ax, edges, [*rates, *rates[-1:]], color, drawing.series_label(each.group, "observed rate")
            )
        # At the very start a hazard may be infinite.
        lines = curves.hazard(fit, curves.representative(fit, each.part), times[1:])
        ends = interval_within(lines[:, 0], half_widths(lines[:, 1:]), 0.0, np.inf)
        _fitted(ax, times[1:], last, lines[:, 0], ends, color, each.label)
    ax.set_ylim(0, None, auto=None)
    return _finished(ax, until)


def _axes(fit: Fit, ax: Any, ylabel: str) -> Any:
    recipe = fit.spec.dataset.recipe
    return drawing.axes(ax, ", ".join(recipe.variables[key].expression.text for key in recipe.response), ylabel)


def _times(fit: Fit, rows: Rows, until: float | None) -> tuple[Array, float]:
    """The times at which to draw, and the last that the rows reach."""
    if "survival" not in fit.spec.distribution.quantities or "lower" not in rows.response:
        raise DataError("Survival and hazard curves are for models of a continuous response.")
    ends = np.concatenate([rows.response["lower"], rows.response["upper"]])
    ends = ends[np.isfinite(ends)]
    lowest = fit.spec.distribution.quantity_range("median", {})[0]
    first = max(np.min(rows.response.get("truncate_left", -np.inf)), lowest if lowest > -np.inf else ends.min() - 1e-9)
    if until is not None and not first < until < np.inf:
        raise DataError(f"until={until} must be a finite time after the start, {first:g}.")
    return np.linspace(first, ends.max() if until is None else until, POINTS), ends.max()


def _observed(ax: Any, x: Any, y: Any, color: Any, label: str | None) -> Any:
    """Draw steps, unless an earlier fit has drawn the same. Returns the colour for the fitted curve."""
    if any(np.array_equal(line.get_xydata(), np.column_stack([x, y])) for line in ax.lines):
        return color
    return ax.step(x, y, where="post", color=color, alpha=0.6, linewidth=1, label=label)[0].get_color()


def _fitted(ax: Any, times: Array, last: float, middle: Array, ends: Any, color: Any, label: str | None) -> None:
    """A curve in its band, dashed beyond the data."""
    known = int((times <= last).sum()) or 1
    (line,) = ax.plot(times[:known], middle[:known], color=color, label=label or "fitted")
    if known < len(times):
        ax.plot(times[known - 1 :], middle[known - 1 :], "--", color=line.get_color())
    ax.fill_between(times, *ends, color=line.get_color(), alpha=0.15, linewidth=0)


def _finished(ax: Any, until: float | None) -> Any:
    if until is not None:
        ax.set_xlim(None, until, auto=None)
    return drawing.finished(ax)
