"""What the plots are made of. A series takes the Axes' next colour unless it is given one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from glmle.arrays import Array
from glmle.errors import DataError

MOST_SERIES = 10
# Marks the artists of a set of intervals, so that a later set can make room for itself.
INTERVALS = "intervals"
# Marks an axis label as a plot's own, and not the user's.
MEASURES = "measures"
GUIDE = {"color": "0.6", "linewidth": 0.8}


def axes(ax: Any, xlabel: str, ylabel: str) -> Any:
    if ax is None:
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError("Plots need matplotlib; install glmle with its 'plot' extra.") from error
        ax = pyplot.subplots(layout="constrained")[1]
    _name_axis(ax.xaxis, xlabel)
    _name_axis(ax.yaxis, ylabel)
    return ax


def _name_axis(axis: Any, measure: str) -> None:
    """Where fits share an axis but not a measure, as time ratios and hazard ratios do, it names each in turn."""
    earlier = axis.get_label_text().splitlines() if axis.label.get_gid() == MEASURES else []
    axis.set_label_text("\n".join(dict.fromkeys([*earlier, *literal(measure).splitlines()])), gid=MEASURES)


def literal(name: Any) -> str:
    return str(name).replace("$", r"\$")


def series_label(*parts: Any) -> str | None:
    text = literal(", ".join(str(part) for part in parts if part is not None and part != ""))
    # matplotlib leaves a label out of the legend if it starts with an underscore.
    return " " * text.startswith("_") + text or None


def series_colors(color: Any, count: int, what: str) -> list[Any]:
    """A colour for each series, from none, one for all, or a list."""
    if count > MOST_SERIES:
        raise DataError(f"{what} makes {count} series, too many to tell apart; the limit is {MOST_SERIES}.")
    if isinstance(color, list) and len(color) < count:
        raise DataError(f"{what} makes {count} series, but color= lists {len(color)}.")
    return color if isinstance(color, list) else [color] * count


def finished(ax: Any) -> Any:
    """The Axes, with a legend if anything has a label."""
    if ax.get_legend_handles_labels()[0]:
        ax.legend()
    return ax


def band(ax: Any, x: Array, middle: Array, lower: Array, upper: Array, **style: Any) -> Any:
    """A curve in its interval. Returns the colour."""
    order = np.argsort(x)
    (line,) = ax.plot(x[order], middle[order], **style)
    ax.fill_between(x[order], lower[order], upper[order], color=line.get_color(), alpha=0.2, linewidth=0)
    return line.get_color()


def intervals(ax: Any, names: Sequence[Any], middle: Array, lower: Array, upper: Array, **style: Any) -> None:
    """A horizontal interval for each name, from the top down, beside any that the Axes has for that name."""
    earlier = sum(line.get_marker() == "o" for line in ax.lines if line.get_gid() == INTERVALS)
    ticks = [tick.get_text() for tick in ax.get_yticklabels()] if earlier else []
    rows = {name: -row for row, name in enumerate(dict.fromkeys([*ticks, *map(literal, names)]))}
    places = np.array([rows[literal(name)] for name in names], dtype=float)
    drawn = np.isfinite(middle) & ((middle > 0) | (ax.get_xscale() == "linear"))
    (points,) = ax.plot(middle[drawn], places[drawn], "o", gid=INTERVALS, **style)
    marked = {"color": points.get_color(), "gid": INTERVALS}
    ends = np.column_stack([lower, upper, np.full(len(lower), np.nan)])
    ax.plot(ends[drawn].ravel(), np.repeat(places[drawn], 3), **marked)
    for value, place in zip(middle[~drawn], places[~drawn]):
        text = "not estimated" if np.isnan(value) else f"{value:+g}" if value else "0"
        x, side = (0.99, "right") if value > 0 else (0.01, "left")
        ax.text(x, place, text, ha=side, va="center", size="small", transform=ax.get_yaxis_transform(), **marked)
    _side_by_side(ax, earlier + 1)
    ax.set_yticks(list(rows.values()), list(rows))
    ax.set_ylim(0.5 - len(rows), 0.5)


def _side_by_side(ax: Any, count: int) -> None:
    """Shift the sets of intervals apart within their rows."""
    shifts = iter(((count - 1) / 2 - np.arange(count)) * min(0.15, 0.7 / count))
    shift = 0.0
    for artist in (each for each in ax.get_children() if each.get_gid() == INTERVALS):
        if artist not in ax.lines:
            artist.set_y(round(artist.get_position()[1]) + shift)
            continue
        if artist.get_marker() == "o":
            shift = next(shifts)
        artist.set_ydata(np.round(artist.get_ydata()) + shift)
