"""R's functions that make factors. Their levels are learnt, so that new rows need not have them all."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.design.operators import as_stored, in_precision_of, like
from glmle.design.transforms import State, Transform, finite
from glmle.design.values import (
    as_labels,
    as_r_prints,
    as_r_reads,
    distinct_values,
    factorize,
    plain_array,
    real_numbers,
    sorted_levels,
)

# The level that a missing value has, if it is to have one.
MISSING = "<NA>"


class Cut(Transform):
    """R's `cut`. Intervals have an order whatever `ordered_result` says, since it changes no contrast here."""

    def __init__(
        self,
        x: Any,
        breaks: Any,
        labels: Any = None,
        include_lowest: bool = False,
        right: bool = True,
        dig_lab: int = 3,
        ordered_result: bool = False,
    ) -> None:
        self.source, self.x, self.breaks = x, real_numbers(as_stored(x)), np.ravel(real_numbers(breaks))
        self.labels, self.closed, self.right, self.digits = labels, include_lowest, right, dig_lab

    def digest(self) -> Any:
        return np.min(finite(self.x), initial=np.inf), np.max(finite(self.x), initial=-np.inf)

    def learn(self, digests: list[Any]) -> State:
        if len(self.breaks) > 1:
            breaks = np.sort(self.breaks)
        elif self.breaks[0] >= 2:
            lowest, highest = min(each[0] for each in digests), max(each[1] for each in digests)
            margin = (highest - lowest or abs(lowest) or 1) / 1000
            inner = (lowest, highest) if lowest < highest else (lowest - margin, highest + margin)
            breaks = np.linspace(*inner, int(self.breaks[0]) + 1)
            breaks[[0, -1]] = lowest - margin, highest + margin
        else:
            raise ValueError("breaks must be cut points, or a number of intervals from 2 up")
        if not (np.diff(breaks) > 0).all():
            raise ValueError(f"the breaks {breaks.tolist()} are not all different")
        return {"breaks": breaks.tolist()}

    def _intervals(self, breaks: list[float]) -> list[str]:
        for digits in range(self.digits, 18):
            ends = [f"{end + 0.0:.{digits}g}".replace("inf", "Inf") for end in breaks]
            if len(set(ends)) == len(ends):
                break
        brackets = [["(", "]"] if self.right else ["[", ")"] for _ in ends[1:]]
        if self.closed:
            brackets[0 if self.right else -1] = ["[", "]"]
        return [f"{opener}{low},{high}{closer}" for (opener, closer), low, high in zip(brackets, ends, ends[1:])]

    def apply(self, state: State) -> Any:
        breaks, count = in_precision_of(self.source, state["breaks"]), len(state["breaks"]) - 1
        codes = np.searchsorted(breaks, self.x, side="left" if self.right else "right") - 1
        if self.closed:
            codes[self.x == breaks[0 if self.right else -1]] = 0 if self.right else count - 1
        codes[codes == count] = -1
        if self.labels is False:
            return like(np.where(codes < 0, np.nan, codes + 1), self.source)
        labels = self._intervals(state["breaks"]) if self.labels is None else np.ravel(self.labels).tolist()
        if len(labels) != count:
            raise ValueError(f"there are {len(labels)} labels for {count} intervals")
        return like(_categorical(codes, labels, ordered=True), self.source)


def _categorical(codes: Array, labels: list[Any], ordered: bool) -> pd.Categorical:
    """Levels with the same label are merged."""
    merged, categories = pd.factorize(pd.Index(labels))
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], categories, ordered=bool(ordered))


def _as_levels_of(x: Any, stated: Any) -> list[Any]:
    """R's levels are text, so it finds the number 2 under "2"."""
    levels, dtype = pd.Series(stated).tolist(), plain_array(x).dtype
    if (dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype).kind in "biuf":
        levels = [*map(as_r_reads, levels)]
    return pd.Series(in_precision_of(x, levels)).tolist()


class Factor(Transform):
    """R's `factor`."""

    def __init__(
        self, x: Any, levels: Any = None, labels: Any = None, exclude: Any = np.nan, ordered: bool | None = None
    ) -> None:
        self.source, self.x, self.labels = x, plain_array(as_stored(x)), labels
        excluded = [] if exclude is None else _as_levels_of(x, exclude)
        self.excluded, self.keeps_missing = set(excluded), not any(map(pd.isna, excluded))
        self.levels = None if levels is None else _as_levels_of(x, levels)
        self.ordered = getattr(self.x.dtype, "ordered", False) if ordered is None else ordered

    def digest(self) -> Any:
        declared = self.x.categories.tolist() if isinstance(self.x.dtype, pd.CategoricalDtype) else None
        return distinct_values(self.x) + [MISSING] * (self.keeps_missing and bool(pd.isna(self.x).any())), declared

    def learn(self, digests: list[Any]) -> State:
        used, declared = {level for found, _ in digests for level in found} - self.excluded, digests[0][1]
        if self.levels is not None:
            if used and used.isdisjoint(self.levels):
                raise ValueError(f"none of the levels {self.levels} is among the values {sorted_levels(used)[:10]}")
            stated = [MISSING if pd.isna(level) else level for level in self.levels if level not in self.excluded]
            return {"levels": [level for level in stated if self.keeps_missing or level != MISSING]}
        used, last = used - {MISSING}, [MISSING] * (MISSING in used)
        if declared is not None and all(each == declared for _, each in digests):
            return {"levels": [level for level in declared if level in used and level != MISSING] + last}
        # Integers reach a function as floats, but name their columns as integers.
        are_whole = all(isinstance(level, float) and level.is_integer() for level in used)
        return {"levels": sorted_levels([int(level) for level in used] if are_whole else used) + last}

    def apply(self, state: State) -> Any:
        levels = state["levels"]
        labels = levels if self.labels is None else pd.Series(self.labels).tolist()
        if len(labels) != len(levels):
            raise ValueError(f"there are {len(labels)} labels for the levels {levels[:10]}")
        # A value that is not among stated levels is missing. A new one keeps its name, for the model to refuse.
        new = [] if self.levels is not None else sorted_levels({*distinct_values(self.x)} - {*levels} - self.excluded)
        codes, found = factorize(self.x)
        position = {level: code for code, level in enumerate(levels + new)}
        if_missing = position.get(MISSING, -1) if self.keeps_missing else -1
        codes = np.array([position.get(level, -1) for level in pd.Index(found).tolist()] + [if_missing])[codes]
        return like(_categorical(codes, labels + new, self.ordered), self.source)


class OrderedFactor(Factor):
    """R's `ordered`."""

    def __init__(self, x: Any, levels: Any = None, labels: Any = None) -> None:
        super().__init__(x, levels, labels, ordered=True)


class WithMissingLevel(Factor):
    """R's `addNA`."""

    def __init__(self, x: Any, ifany: bool = False) -> None:
        super().__init__(x, exclude=None)


class Relevel(Factor):
    """R's `relevel`. A number that is not a level is a level's position, from 1."""

    def __init__(self, x: Any, ref: Any) -> None:
        super().__init__(x, ordered=False)
        self.reference = ref

    def learn(self, digests: list[Any]) -> State:
        levels, reference = super().learn(digests)["levels"], self.reference
        if isinstance(reference, str):
            # R's levels are text, so it names the level 2 as "2".
            matches = [level for level in levels if reference in (str(level), as_r_prints(level))]
        elif isinstance(reference, bool):
            matches = [level for level in levels if level is reference]
        else:
            matches = levels[int(reference) - 1 : int(reference)] if reference >= 1 else []
            if reference in levels and matches != [reference]:
                raise ValueError(f"R reads ref={reference} as a position. For that level, write ref='{reference}'")
        if not matches:
            raise ValueError(f"{reference!r} is not one of the levels {levels[:10]}")
        return {"levels": [matches[0], *(level for level in levels if level != matches[0])]}


def interaction(*columns: Any, sep: str = ".", drop: bool = True) -> Any:
    """One factor, with a level for each combination that occurs."""
    each = [as_labels(plain_array(factor), "interaction()") for factor in columns]
    complete = np.all([labels.codes >= 0 for labels in each], axis=0)
    # The first factor changes fastest.
    cells, found = np.unique([labels.codes[complete] for labels in each[::-1]], axis=1, return_inverse=True)
    names = [sep.join(as_r_prints(labels.levels[code]) for labels, code in zip(each, cell[::-1])) for cell in cells.T]
    codes = np.full(len(complete), -1)
    codes[complete] = found.ravel()
    return like(pd.Categorical.from_codes(codes, names), *columns)
