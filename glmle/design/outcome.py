"""What the design layer asks of a model about its response."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from glmle.arrays import PerRow
from glmle.design.layout import Layout
from glmle.design.reading import Reading
from glmle.design.recipe import Recipe
from glmle.design.rows import Rows
from glmle.design.values import Labels, Values, sorted_levels
from glmle.errors import DataError

if TYPE_CHECKING:
    from glmle.design.dataset import Dataset


class Seen(NamedTuple):
    """What one partition shows of a variable."""

    # The levels that some row has, or None for numbers; and all of a Categorical's, in its order.
    levels: list[Any] | None
    declared: list[Any] | None = None
    width: int = 1
    ranked: bool = False

    @classmethod
    def of(cls, values: Values) -> Seen:
        if not isinstance(values, Labels):
            return cls(None, None, values.shape[1] if np.ndim(values) == 2 else 1)
        if values.is_boolean and not values.ordered:
            return cls([False, True])
        return cls(values.used(), values.levels if values.ordered else None, ranked=values.ranked)

    @classmethod
    def merged(cls, name: str, views: Sequence[Seen]) -> Seen:
        first = views[0]
        if len(views) == 1:
            return first
        if any((view.levels is None, view.width) != (first.levels is None, first.width) for view in views):
            raise DataError(f"{name} has different types in different partitions.")
        if first.levels is None:
            return first
        used = {level for view in views for level in view.levels or ()}
        if first.declared is not None and all(view.declared == first.declared for view in views):
            return cls([level for level in first.declared if level in used], first.declared, ranked=first.ranked)
        return cls(sorted_levels(list(used)))


@dataclass
class Outcome:
    """How a model reads its response. Each family of models has its own."""

    # Whether `weights` divide the variance, as in a GLM, instead of being sampling weights.
    prior_weights: bool = False
    # Whether its groups are conditioned on, and so have no random intercept.
    is_conditional = False

    def usable(self, reading: Reading, keys: Sequence[str]) -> Reading:
        """Without the rows that say nothing."""
        return reading

    def survey(self, reading: Reading, keys: Sequence[str]) -> Any:
        """What `settle` needs to know of one partition."""

    def settle(self, recipe: Recipe, seen: dict[str, Seen], surveys: list[Any]) -> None:
        """Make the decisions that depend on all the rows."""

    def review_dropped(self, dataset: Dataset) -> None:
        """Say so if dropping the incomplete rows has changed what kind of sample this is."""

    def decisions(self) -> dict[str, Any]:
        """What `settle` decided, as plain data under the names that a saved fit has for it."""
        return {}

    def adopt(self, decisions: dict[str, Any]) -> None:
        """Take back its `decisions`, in place of settling."""

    def equation_layouts(self, layouts: list[Layout]) -> list[Layout]:
        """The columns of each equation, given those of each formula."""
        return layouts

    def predictor_layouts(self, layouts: list[Layout]) -> list[Layout]:
        """The columns of each of the distribution's predictors, given those of each equation."""
        return layouts

    def response(self, reading: Reading, keys: Sequence[str]) -> dict[str, PerRow]:
        """The columns that the distribution reads, once they are known to be valid."""
        raise NotImplementedError

    def tally(self, rows: Rows) -> dict[str, PerRow]:
        """A mask for each kind of row that the summary counts."""
        return {}

    def notes(self, name: str) -> list[str]:
        """What a reader must know about the response."""
        return []
