"""What censoring and truncation ask of a continuous law."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TypeAlias

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.continuous.expansion import Expansion

NaturalParameters: TypeAlias = dict[str, tuple[PerRow, tuple[int, ...], tuple[float, float]]]

REAL = (-np.inf, np.inf)
POSITIVE = (0.0, np.inf)


class Law(ABC):
    """The law of the deviation u = y - eta or, if y is positive, u = log(y) - eta. Its mode is at 0.

    It has one parameter, `theta`, which is a log scale or a log shape. The "unit response" is y at eta = 0: u itself,
    or exp(u) if y is positive.
    """

    name: str
    positive: bool

    # With one predictor, `theta` is 0.
    predictors: tuple[str, ...]

    # Whether the lower and upper tails of u fall faster than any exponential.
    light_tails: tuple[bool, bool]

    multimodal = False

    def to_axis(self, y: PerRow) -> PerRow:
        """A response on the scale of eta. Values below the support go to -inf."""
        if not self.positive:
            return y
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(y, 0.0))

    def from_axis(self, position: PerRow) -> PerRow:
        return np.exp(position) if self.positive else position

    def locate(self, unit_response: PerRow, eta: PerRow) -> PerRow:
        """The response at this eta."""
        return np.exp(eta) * unit_response if self.positive else eta + unit_response

    @abstractmethod
    def log_density(self, u: Array, theta: PerRow) -> Expansion:
        """The log density of u, which may be a nodes-by-rows table."""

    @abstractmethod
    def log_tail(self, u: Array, theta: PerRow, upper: bool) -> Expansion:
        """The log probability above u, or below it."""

    @abstractmethod
    def quantile(self, p: PerRow, theta: PerRow) -> PerRow:
        """The quantile of u."""

    @abstractmethod
    def centre(self, theta: PerRow) -> PerRow:
        """Roughly the median of u: the tails beyond it are small enough to subtract from one another."""

    @abstractmethod
    def spread(self, theta: PerRow) -> PerRow:
        """Roughly the standard deviation of u."""

    @abstractmethod
    def theta_for(self, deviation: float) -> float:
        """A theta that gives u about this standard deviation."""

    @abstractmethod
    def remote(self, theta: PerRow) -> PerRow:
        """The size of u beyond which both tails have their limiting form, to within rounding."""

    @abstractmethod
    def likeliest_start(self, width: Array, theta: PerRow) -> Array:
        """The lower end of the most probable interval of this width."""

    def moment_limit(self, theta: PerRow) -> PerRow:
        """The response has the moments of lower order than this."""
        return np.inf

    @abstractmethod
    def mean(self, theta: PerRow) -> PerRow:
        """The mean of the unit response."""

    @abstractmethod
    def variance(self, theta: PerRow) -> PerRow:
        """The variance of the unit response."""

    @abstractmethod
    def tail_mean(self, u: Array, eta: PerRow, theta: PerRow, upper: bool) -> Array:
        """The mean of the response in the tail beyond u, on the side away from `centre`."""

    @abstractmethod
    def information(self, theta: PerRow) -> tuple[PerRow, PerRow, PerRow]:
        """An exact row's expected information, as an upper triangle."""

    @abstractmethod
    def natural(self, eta: PerRow, theta: PerRow) -> NaturalParameters:
        """The parameters as they are usually written."""
