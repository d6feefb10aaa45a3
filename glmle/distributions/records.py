"""The records in which a distribution states its limits, and what some estimators and tests need of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.runs import Runs

if TYPE_CHECKING:
    from glmle.distributions.base import Distribution


class DeclaredLimit(NamedTuple):
    """A simpler law that a distribution becomes as one predictor goes to an infinity in every row."""

    predictor: int
    # +1 or -1.
    side: int
    # What to tell the reader of a fit whose maximum is there.
    note: str
    # Other predictors that go with it, at the same rate.
    along: tuple[int, ...] = ()
    # What to say instead if its equation has covariates, so that the limit may hold in only some rows.
    in_some_rows: str = ""


class Degeneracy(NamedTuple):
    """A predictor at whose infinite ends the law is no longer regular, so that a fit has no estimate there."""

    predictor: int
    name: str
    # What the law becomes at -inf and at +inf.
    ends: tuple[str, str]
    advice: str

    def describe(self, side: float) -> str:
        return f"{self.name} runs to {side * np.inf:+}, where {self.ends[int(side > 0)]}"


class Coupling(NamedTuple):
    """What ties together the rows of some groups: their Hessian has `sign` times the covariance of their scores.

    That covariance is over some nodes, at each of which every row has a score. Tables may be complex.
    """

    rows: Array | slice
    runs: Runs
    # For each predictor, nodes by rows.
    scores: tuple[PerRow, ...]
    # Nodes by groups: the weight of each node.
    shares: Array
    sign: float


class NormalError(NamedTuple):
    """What each row shows of a latent normal error, in its standard deviations."""

    # Each share of the row that is known to lie between two bounds, with those bounds.
    seen: list[tuple[PerRow, PerRow, PerRow]]
    # The ends of the window in which it had to lie, and between them those of the stretch in which it is exact.
    cuts: tuple[PerRow, PerRow, PerRow, PerRow]
    sd: PerRow = 1.0
    trials: PerRow = 1.0


class Stage(NamedTuple):
    """One step of an estimator that fits some equations while it holds the others."""

    distribution: Distribution
    predictors: tuple[int, ...]
    # What it means if this step has no estimate.
    failure: str


class Counterpart(NamedTuple):
    """The GLM nearest to a distribution, for comparison."""

    family: str
    link: str
    y: Array
    # How it differs from the distribution.
    notes: tuple[str, ...] = ()
    # The constants of its variance, as statsmodels names them.
    options: Mapping[str, float] = {}
