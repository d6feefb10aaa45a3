"""The factors after a formula's bar, whose effects are estimated without a column for each level."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.design.reading import Reading
from glmle.design.values import Labels, joint_codes


@dataclass
class AbsorbedFactor:
    # The variables whose combination it is.
    texts: tuple[str, ...]
    # For each of them, its distinct labels and which of those each level has.
    labels: list[Labels] = field(default_factory=list)

    def learn(self, reading: Reading) -> None:
        """Find the levels of the fitted rows, which keep their codes."""
        columns = [reading.values[key] for key in self.keys]
        reading.values[self._codes_key], firsts = joint_codes(columns)
        self.labels = [_without_unused(column.codes[firsts], column.levels) for column in columns]

    @property
    def name(self) -> str:
        return "^".join(self.texts)

    @property
    def keys(self) -> list[str]:
        """Those of its variables, which are read as labels. A term may also read the same text as numbers."""
        return [f"absorbed {text}=" for text in self.texts]

    @property
    def count(self) -> int:
        return len(self.labels[0].codes)

    @property
    def _codes_key(self) -> str:
        return f"codes of {self.name}="

    @cached_property
    def index(self) -> pd.Index:
        """The labels of its levels."""
        each = [_as_index(own.levels).take(own.codes).rename(text) for own, text in zip(self.labels, self.texts)]
        return each[0] if len(each) == 1 else pd.MultiIndex.from_arrays(each)

    def codes(self, reading: Reading) -> Array:
        """Each row's level."""
        if not reading.table.size:
            return np.zeros(0, dtype=np.intp)
        if self._codes_key in reading.values:
            return reading.values[self._codes_key]
        columns = [reading.values[key] for key in self.keys]
        known = [column.matched(own.levels) for column, own in zip(columns, self.labels)]
        fitted = pd.MultiIndex.from_arrays([own.codes for own in self.labels])
        codes = fitted.get_indexer(pd.MultiIndex.from_arrays(known))
        if codes.min() < 0:
            row = np.argmin(codes)
            unseen = ", ".join(repr(column.levels[column.codes[row]]) for column in columns)
            reading.labels[self._codes_key] = self.name
            reading.refuse(codes < 0, self._codes_key, f"has a level that the model does not know, {unseen},")
        return codes


def _without_unused(codes: Array, levels: list[Any]) -> Labels:
    is_used = np.bincount(codes, minlength=len(levels)) > 0
    if is_used.all():
        return Labels(codes, levels)
    return Labels((np.cumsum(is_used) - 1)[codes], [levels[code] for code in np.flatnonzero(is_used).tolist()])


def _as_index(labels: list[Any]) -> pd.Index:
    return pd.Index(labels, tupleize_cols=False)
