"""What censoring, truncation and prediction ask of a continuous law."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Etas, NaturalParameters
from glmle.distributions.derivatives import Derivatives
from glmle.distributions.records import Degeneracy
from glmle.distributions.rowwise import in_chunks

# A perfect fit leaves residuals of a few units in the last place.
_ROUNDING = 64 * np.finfo(float).eps

# Below this spread the Hessian overflows.
_SMALLEST_SPREAD = 1e-150

# An average over a law is a trapezoid sum over its normal scores.
_SCORES = np.linspace(-7.8, 7.8, 157)
_SHARES = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()


class Law(ABC):
    """The law of a continuous response, with any number of predictors. The first is called eta.

    A "position" is a response on the law's axis: y itself or, if y is positive, log(y).
    """

    name: str
    positive: bool
    predictors: tuple[str, ...]

    # Whether the lower and upper tails of the position fall faster than any exponential, whatever the predictors.
    light_tails: tuple[bool, bool]

    # +1 if the response rises with eta, and -1 if it falls.
    direction = 1

    multimodal = False

    # Whether the position is normal, and whether the response is gamma with mean exp(eta).
    is_normal = is_gamma = False

    # The names of the laws that it becomes when some predictors are held.
    special_cases: tuple[str, ...] = ()

    degeneracy: Degeneracy | None = None

    # The later predictors that are in units of the response, and so have no natural size.
    dimensional: tuple[int, ...] = ()

    # When the law has no mean, in words.
    without_mean = ""

    # A time by which every event that will ever happen has happened.
    horizon = np.inf

    @property
    def lowest(self) -> float:
        """Where the support starts."""
        return 0.0 if self.positive else -np.inf

    def to_axis(self, y: PerRow) -> PerRow:
        """A response's position. Values below the support go to -inf."""
        if not self.positive:
            return y
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(y, 0.0))

    def from_axis(self, position: PerRow) -> PerRow:
        return np.exp(position) if self.positive else position

    def axis_width(self, lower: Array, upper: Array) -> Array:
        """The distance between two responses' positions, which a difference of logarithms loses if they are close."""
        return np.log1p((upper - lower) / lower) if self.positive else upper - lower

    def embed(self, name: str, etas: Etas) -> Etas:
        """The predictors at which it is one of its special cases. Any left out are 0."""
        return etas

    def hazard_factor(self, constants: Etas) -> Derivatives | None:
        """Under proportional hazards, the slope of the log hazard in eta, given the later predictors."""
        return None

    @abstractmethod
    def log_density(self, position: Array, etas: Etas) -> Derivatives:
        """The log density of a position, which may be a nodes-by-rows table."""

    @abstractmethod
    def log_tail(self, position: Array, etas: Etas, upper: bool) -> Derivatives:
        """The log probability above a position, or below it."""

    @abstractmethod
    def log_interval(self, start: Array, end: Array, width: Array, etas: Etas) -> Derivatives:
        """The log probability between two positions. The width is given apart, since end - start may have lost it."""

    @abstractmethod
    def start(self, spread: float) -> tuple[float, ...]:
        """The later predictors that give the law about this `spread`."""

    @abstractmethod
    def spread(self, etas: Etas) -> PerRow:
        """Roughly the standard deviation of the response, on the scale of eta."""

    def axis_mean(self, etas: Etas) -> PerRow:
        """Roughly the mean of the response on the scale on which eta shifts it, less eta."""
        return 0.0

    def axis_variance(self, etas: Etas) -> PerRow | None:
        """The variance of the response on the scale on which eta shifts it, if that is finite."""
        return None

    def units(self, etas: Etas) -> tuple[PerRow, ...]:
        """The change in each predictor that alters the law appreciably."""
        spread = self.spread(etas)
        return np.minimum(spread, 1.0) if self.positive else spread, *(1.0 for _ in etas[1:])

    def collapsed(self, positions: Array, etas: Etas) -> bool:
        """Whether some row's law has shrunk to a point, to within the rounding of its position."""
        # A logarithm carries its argument's relative rounding error, however small it is itself.
        size = np.abs(positions).max(initial=float(self.positive))
        return bool(np.any(self.spread(etas) <= max(_ROUNDING * size, _SMALLEST_SPREAD)))

    def information(self, etas: Etas) -> tuple[PerRow, ...]:
        """An exact row's expected information, as an upper triangle."""

        def of_rows(*etas: Array) -> tuple[Array, ...]:
            positions = self.to_axis(self.quantile(special.ndtr(_SCORES[:, None]), etas))
            return tuple(-_SHARES @ entry for entry in self.log_density(positions, etas).hessian)

        shape = np.broadcast_shapes(*map(np.shape, etas))
        triangle = in_chunks(of_rows, *(np.broadcast_to(eta, shape).ravel() for eta in etas))
        return tuple(entry.reshape(shape)[()] for entry in triangle)

    @abstractmethod
    def natural(self, etas: Etas) -> NaturalParameters:
        """The parameters as they are usually written."""

    @abstractmethod
    def quantile(self, p: PerRow, etas: Etas) -> PerRow:
        """The quantile of the response."""

    @abstractmethod
    def hazard(self, time: Array, etas: Etas) -> Array: ...

    def moment_limit(self, etas: Etas) -> PerRow:
        """The response has the moments of lower order than this."""
        return np.inf

    @abstractmethod
    def mean(self, etas: Etas) -> PerRow: ...

    @abstractmethod
    def standardise(self, y: Array, etas: Etas) -> Array:
        """A response less its mean, over its standard deviation."""

    @abstractmethod
    def interval_mean(self, lower: Array, upper: Array, etas: Etas) -> Array:
        """E[Y | lower < Y < upper], for finite eta."""

    def log_moment(self, lower: Array, upper: Array, etas: Etas) -> Derivatives:
        """For a positive law, the log of the integral of y times its density between two responses.

        It is NaN where no formula is accurate.
        """
        raise NotImplementedError

    @abstractmethod
    def approach(self, lower: Array, upper: Array, etas: Etas) -> tuple[Array, Array, Array]:
        """How the law within an interval of responses behaves as eta leaves it.

        It either settles to a shape that the returned finite eta reproduces, or piles up at the lower or the upper
        end, which the two masks mark.
        """

    @abstractmethod
    def likeliest_eta(self, start: Array, width: PerRow, etas: Etas) -> Array:
        """The eta under which an interval of positions, or one of no width, is most likely."""

    @abstractmethod
    def typical(self, etas: Etas) -> PerRow:
        """The response whose likeliest eta is this one."""
