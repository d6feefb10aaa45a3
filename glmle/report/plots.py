"""Plots of estimates, and checks of a fit against its rows. Each draws on an Axes, or a new one, and returns it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.stats.proportion import proportion_confint

from glmle.arrays import Array
from glmle.design.dataset import Part
from glmle.errors import DataError, check_choice
from glmle.inference import curves, scenarios
from glmle.inference.contrasts import value_text
from glmle.inference.fit import Fit
from glmle.inference.wald import check_alpha
from glmle.report import drawing
from glmle.report.text_table import unquoted

MOST_POINTS = 20_000
MOST_BARS = 60


class Series(NamedTuple):
    """The fitted rows that one colour shows."""

    part: Part
    # Where they stand among all the fitted rows.
    rows: Any
    group: str
    label: str | None
    color: Any


def split(fit: Fit, what: str, by: Any, label: Any, color: Any) -> list[Series]:
    """A series for each group of `by`."""
    part, grouping = fit.spec.dataset.only_part(what), scenarios.bind_over(fit.spec.dataset, by, "by")
    if not grouping.keys:
        return [Series(part, slice(None), "", drawing.series_label(label), drawing.series_colors(color, 1, what)[0])]
    labels = scenarios.group_labels(part.reading.table, grouping)
    groups, series = scenarios.group_rows(labels), []
    colors = drawing.series_colors(color, len(groups), f"by={grouping.name}")
    if not groups:
        raise DataError(f"by={grouping.name} is missing in every row.")
    for values, own_color in zip(scenarios.in_order(list(groups), labels), colors):
        group = ", ".join(f"{key.text}={value_text(value)}" for key, value in zip(grouping.keys, values))
        rows = groups[values]
        series.append(
            Series(scenarios.some_rows(part, rows), rows, group, drawing.series_label(label, group), own_color)
        )
    return series


def parameter_labels(names: Sequence[str], rename: Mapping[str, str]) -> list[str]:
    """Without a formula's quotes, unless they are all that tells two names apart."""
    plain = list(map(unquoted, names))
    plain = plain if len(set(plain)) == len(set(names)) else list(names)
    return [rename.get(name, rename.get(own, own)) for name, own in zip(names, plain)]


def coefficients(estimates: pd.DataFrame, alpha: float, ratio: str | None, ax: Any, label: Any, color: Any) -> Any:
    """With the name of a `ratio`, the axis is logarithmic."""
    ax = drawing.axes(ax, f"{(ratio or 'estimate').capitalize()}, with its {100 * (1 - alpha):g}% interval", "")
    if ratio:
        ax.set_xscale("log")
    ax.axvline(1 if ratio else 0, **drawing.GUIDE)
    numbers = estimates[["estimate", "lower", "upper"]].to_numpy().T
    drawing.intervals(ax, list(estimates.index), *numbers, label=drawing.series_label(label), color=color)
    if ratio:
        _plain_log_ticks(ax)
    return drawing.finished(ax)


def _plain_log_ticks(ax: Any) -> None:
    """0.5, 1 and 2, where matplotlib would write powers of ten."""
    from matplotlib import ticker

    decades = np.ptp(np.log10(ax.get_xlim()))
    multiples = (1, 2, 5) if decades < 3.5 else (1,)
    ax.xaxis.set_major_locator(
        ticker.MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]) if decades < 1 else ticker.LogLocator(subs=multiples)
    )
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())


def residuals(linear: Array, values: Array, name: str, kind: str, series: list[Series], ax: Any) -> Any:
    check_choice("kind", kind, ["fitted", "qq"])
    ax = drawing.axes(ax, "Normal quantile" if kind == "qq" else "Linear predictor", name)
    if kind == "qq":
        ax.axline((0, 0), slope=1, **drawing.GUIDE)
    else:
        ax.axhline(0, **drawing.GUIDE)
    for each in series:
        x, y, weights = linear[each.rows], values[each.rows], curves.weights_of(each.part.rows)
        if kind == "qq":
            y = y[~np.isnan(y)]
            x, y = special.ndtri((np.arange(len(y)) + 0.5) / len(y)), np.sort(y)
            (line,) = ax.plot([], [], "o", markersize=4, color=each.color, label=each.label)
        else:
            finite = np.isfinite(x) & np.isfinite(y)
            x, y, weights = x[finite], y[finite], weights[finite]
            bins = curves.quantile_bins(x, max(min(len(x) // 25, 20), 1))
            means = (np.bincount(bins, weights * column) / np.bincount(bins, weights) for column in (x, y))
            (line,) = ax.plot(*means, "o-", markersize=4, color=each.color, label=each.label or "Binned mean")
            line.set_markeredgecolor("black")
        # Of very many rows, both ends of the range are shown in full and the middle is thinned.
        shown = (np.arange(len(x)) % (len(x) // MOST_POINTS + 1) == 0) | (np.abs(y) > 3)
        faintness = 0.6 if kind == "qq" else np.clip(10 / np.sqrt(shown.sum() + 1), 0.07, 0.35)
        ax.scatter(x[shown], y[shown], s=10, alpha=faintness, linewidths=0, color=line.get_color())
    return drawing.finished(ax)


def _mean_range(fit: Fit, series: list[Series]) -> Any:
    """The bounds of the mean, if the distribution has one."""
    distribution = fit.spec.distribution
    known = "mean" in distribution.quantities and "y" in series[0].part.rows.response
    return distribution.quantity_range("mean", {}) if known else None


def calibration(fit: Fit, series: list[Series], predict: Any, outcome: Any, bins: int, alpha: float, ax: Any) -> Any:
    """A response with several levels has a series for each, unless `outcome` picks one."""
    check_alpha(alpha)
    levels = fit.spec.distribution.outcomes
    if _mean_range(fit, series) != (0, 1) and not fit.spec.distribution.is_conditional:
        raise DataError("plot_calibration is for models of a binary response, a proportion, or a choice of levels.")
    if not isinstance(bins, int | np.integer) or bins < 1:
        raise DataError(f"bins must be a positive whole number, not {bins!r}.")
    chosen = levels if levels and outcome is None else [outcome]
    drawing.series_colors(None, len(chosen) * len(series), "Calibration for every outcome")
    ax = drawing.axes(ax, "Predicted probability", "Observed share")
    for level in chosen:
        predicted = np.asarray(predict() if level is None else predict(outcome=level))
        for each in series:
            rows, label = each.part.rows, each.label
            observed = rows.response["y"]
            if levels:
                observed = observed == levels.index(level)
                label = ", ".join(filter(None, [label, drawing.literal(f"outcome={value_text(level)}")]))
            mean, share, size = curves.calibration(rows, predicted[each.rows], observed, bins)
            (line,) = ax.plot(mean, share, "o", color=each.color, label=label)
            if fit.spec.distribution.is_discrete:
                ax.vlines(mean, *proportion_confint(share * size, size, alpha, "wilson"), color=line.get_color())
    ax.axline((mean[0], mean[0]), slope=1, zorder=1, **drawing.GUIDE)
    return drawing.finished(ax)


def rootogram(fit: Fit, series: Series, highest: int | None, ax: Any) -> Any:
    bounds = _mean_range(fit, [series])
    if not fit.spec.distribution.is_discrete or fit.spec.free_dispersion or bounds is None or bounds[1] < np.inf:
        raise DataError("plot_rootogram is for models that give the probability of each count.")
    y = series.part.rows.response["y"]
    if highest is None:
        highest = min(y.max(), 1.25 * np.quantile(y, 0.99) + 2)
    if not y.min() <= highest < np.inf:
        raise DataError(f"highest={highest} must be finite, and at least the lowest count, {y.min():g}.")
    # The model may expect counts below any that occur.
    lowest = max(np.floor(y.min() - (highest - y.min()) / 4 - 1), 0)
    width = np.ceil((highest + 1 - lowest) / MOST_BARS)
    edges = np.arange(lowest, np.floor(highest) + width + 1, width)
    observed, expected = np.sqrt(curves.count_frequencies(fit, series.part, edges))
    middles = edges[:-1] + (width - 1) / 2
    ax = drawing.axes(ax, "Count", "Square root of frequency")
    (line,) = ax.plot(middles, expected, "o-", markersize=4, color=series.color, label=series.label or "Expected")
    named = None if series.label else "Observed"
    ax.bar(middles, observed, 0.85 * width, expected - observed, color=line.get_color(), alpha=0.3, label=named)
    ax.axhline(0, color="black", linewidth=0.8)
    ax.use_sticky_edges = False
    ax.autoscale_view()
    ax.locator_params("x", integer=True)
    return drawing.finished(ax)
