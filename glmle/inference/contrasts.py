"""Differences between margins, and corrections for making many."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.stats.multitest import multipletests

from glmle.arrays import Array
from glmle.errors import DataError, check_choice
from glmle.inference.effects import MOST_ESTIMATES, Averages

# statsmodels' methods, by its names and by those of R's p.adjust.
ADJUSTMENTS = {name: name for name in ("bonferroni", "sidak", "holm", "holm-sidak", "hommel", "fdr_bh", "fdr_by")}
ADJUSTMENTS |= {"hochberg": "simes-hochberg", "BH": "fdr_bh", "fdr": "fdr_bh", "BY": "fdr_by"}


def value_text(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def pairwise(averages: Averages, across: Sequence[str] | None) -> Averages:
    """Later less earlier, for each pair of rows that differ only in the labels `across`."""
    labels, names = averages.labels, list(averages.labels.columns)
    varying = [name for name in names if labels[name].nunique() > 1]
    if across is None:
        across = [name for name in varying if name not in names[: averages.subjects]] or varying[-1:]
    for name in across:
        check_choice("across", name, names)
    held = [name for name in names if name not in across]
    sets = list(labels.groupby(held, sort=False).indices.values()) if held else [np.arange(len(labels))]
    count = sum(len(rows) * (len(rows) - 1) // 2 for rows in sets)
    if not 0 < count <= MOST_ESTIMATES:
        raise DataError(f"There are {count:,} pairs to compare; pairwise takes from 1 to {MOST_ESTIMATES:,}.")
    earlier, later = np.array([pair for rows in sorted(sets, key=min) for pair in combinations(rows, 2)]).T

    texts = [", ".join(map(value_text, row)) for row in labels[list(across)].itertuples(index=False)]
    texts = [f"({text})" if len(across) > 1 or " - " in text else text for text in texts]
    differences = pd.Series([f"{texts[j]} - {texts[i]}" for i, j in zip(earlier, later)])
    paired = labels.iloc[later].reset_index(drop=True)
    paired[across[0]] = differences
    paired = paired.drop(columns=across[1:]).rename(columns={across[0]: ", ".join(across)})
    with np.errstate(invalid="ignore"):
        values = averages.values[later] - averages.values[earlier]
        gradients = averages.gradients[later] - averages.gradients[earlier]
    # What cancels must do so exactly, since a parameter at a limit would magnify the rounding.
    gradients[np.abs(gradients) < 1e-12 * np.abs(averages.gradients[later])] = 0
    subjects = sum(name in paired for name in names[: averages.subjects])
    return replace(averages, labels=paired, values=values, gradients=gradients, subjects=subjects, bounds=None)


def adjusted_pvalues(pvalues: Array, adjust: str) -> Array:
    """Those that are NaN test nothing, and are not counted."""
    tested, adjusted = ~np.isnan(pvalues), pvalues.copy()
    if tested.any():
        with np.errstate(divide="ignore"):
            adjusted[tested] = multipletests(pvalues[tested], method=ADJUSTMENTS[adjust])[1]
    return adjusted


def adjusted_alpha(alpha: float, count: int, adjust: str) -> float:
    """The level of each of some simultaneous intervals. A stepwise method has none, so it takes Bonferroni's."""
    return float(-np.expm1(np.log1p(-alpha) / count)) if adjust == "sidak" else alpha / count
