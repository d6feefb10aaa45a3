"""Laws of a standardised variable z, from which the location-scale laws are built."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import special

from glmle.arrays import Array, PerRow
from glmle.distributions.continuous import incomplete_gamma
from glmle.distributions.derivatives import Derivatives, log_difference, log_one_minus_exp
from glmle.distributions.rowwise import amend, branch, in_chunks

_LOG_SQRT_2PI = 0.5 * np.log(2 * np.pi)


def mirrored(function: Derivatives) -> Derivatives:
    """From the derivatives of f at -z to those of z -> f(-z)."""
    return Derivatives(function.value, (-function.slope,), function.hessian)


class Standard(ABC):
    """A law with its mode at 0. The defaults are those of a symmetric one.

    Log densities and log tails come with their derivatives in z.
    """

    median = 0.0
    mean = 0.0
    variance: float
    information: tuple[float, float, float]
    light_tails = (False, False)
    multimodal = False

    # exp(-45) is far below rounding.
    remote = 45.0

    # Z has the moments of lower order than the first, and exp(Z) than the second.
    moment_limit = np.inf
    exp_moment_limit = np.inf

    @abstractmethod
    def log_density(self, z: Array) -> Derivatives: ...

    @abstractmethod
    def log_lower(self, z: Array) -> Derivatives: ...

    def log_upper(self, z: Array) -> Derivatives:
        return mirrored(self.log_lower(-z))

    @abstractmethod
    def quantile(self, p: PerRow) -> PerRow: ...

    def likeliest_start(self, width: Array) -> Array:
        return -width / 2

    @abstractmethod
    def upper_mean(self, z: Array) -> Array:
        """E[Z | Z > z], above the median."""

    def lower_mean(self, z: Array) -> Array:
        """E[Z | Z < z], below the median."""
        return -self.upper_mean(-z)

    def log_exp_mean(self, power: PerRow) -> PerRow:
        """log E[exp(power * Z)]."""
        raise NotImplementedError

    def upper_growth(self, z: Array, power: PerRow) -> Array:
        """E[exp(power * (Z - z)) | Z > z], above the median."""
        raise NotImplementedError

    def lower_growth(self, z: Array, power: PerRow) -> Array:
        """E[exp(power * (Z - z)) | Z < z], below the median."""
        return self.upper_growth(-z, -power)

    def log_exp_tail(self, z: Derivatives, power: Derivatives, upper: bool) -> Derivatives:
        """The log of the integral of exp(power * Z) times the density, above z or below it."""
        raise NotImplementedError


class Normal(Standard):
    variance = 1.0
    information = (1.0, 0.0, 2.0)
    light_tails = (True, True)
    remote = 1e20

    def log_density(self, z: Array) -> Derivatives:
        slope = -z
        return Derivatives(0.5 * slope * z - _LOG_SQRT_2PI, (slope,), (-1.0,))

    def log_lower(self, z: Array) -> Derivatives:
        tail = special.ndtr(z)
        value = amend(np.log(tail), z > 4, lambda high: np.log1p(-special.ndtr(-high)), z)
        slope = np.exp(-0.5 * z * z - _LOG_SQRT_2PI) / tail
        return amend(Derivatives(value, (slope,), (-slope * (z + slope),)), z < -8, self._far_lower, z)

    def _far_lower(self, z: Array) -> Derivatives:
        # Laplace's continued fraction gives the slope's excess over -z without a subtraction.
        excess: PerRow = 0.0
        for depth in range(16, 0, -1):
            excess = depth / (excess - z)
        slope = excess - z
        return Derivatives.univariate(self.log_density(z).value - np.log(slope), slope, -slope * excess)

    def quantile(self, p: PerRow) -> PerRow:
        return special.ndtri(p)

    def upper_mean(self, z: Array) -> Array:
        return self.log_lower(-z).slope

    def log_exp_mean(self, power: PerRow) -> PerRow:
        return power * power / 2

    def upper_growth(self, z: Array, power: PerRow) -> Array:
        return special.erfcx((z - power) / np.sqrt(2)) / special.erfcx(z / np.sqrt(2))

    def log_exp_tail(self, z: Derivatives, power: Derivatives, upper: bool) -> Derivatives:
        reach = power - z if upper else z - power
        return 0.5 * power * power + self.log_lower(reach.value).chain(reach)


class Logistic(Standard):
    variance = np.pi**2 / 3
    information = (1 / 3, 0.0, (3 + np.pi**2) / 9)
    exp_moment_limit = 1.0

    def log_density(self, z: Array) -> Derivatives:
        size = np.abs(z)
        odds = np.exp(-size)
        return Derivatives.univariate(-size - 2 * np.log1p(odds), np.tanh(-0.5 * z), -2 * odds / (1 + odds) ** 2)

    def log_lower(self, z: Array) -> Derivatives:
        # One exponential serves all three, and none of them cancels or overflows. This is the logit's inner loop.
        odds = np.exp(-np.abs(z))
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        slope = np.maximum(rarer, likelier * (z < 0))
        return Derivatives(np.minimum(z, 0.0) - np.log1p(odds), (slope,), (-(rarer * likelier),))

    def quantile(self, p: PerRow) -> PerRow:
        return special.logit(p)

    def upper_mean(self, z: Array) -> Array:
        odds = np.exp(-np.minimum(z, self.remote))
        return z + np.log1p(odds) * (1 + odds) / odds

    def log_exp_mean(self, power: PerRow) -> PerRow:
        return np.where(power >= 1, np.inf, special.gammaln(1 + power) + special.gammaln(1 - power))

    def upper_growth(self, z: Array, power: PerRow) -> Array:
        tail = special.expit(-z)
        power = np.where(power < 1, power, np.nan)
        return (1 - tail) / (1 - power) * special.hyp2f1(2, 1, 2 - power, tail)

    def log_exp_tail(self, z: Derivatives, power: Derivatives, upper: bool) -> Derivatives:
        def outward(sign: float, z: Derivatives, power: Derivatives) -> Derivatives:
            z, power = sign * z, sign * power
            return in_chunks(self._log_exp_lower, z.value, power.value).chain(z, power)

        above = z.value > 0
        outer = branch(above, partial(outward, -1.0), partial(outward, 1.0), z, power)
        # Towards a power of 1 the whole integral is nearly all upper tail, and beyond that both are infinite.
        safe = power + np.where(power.value < 0.98, 0.0, np.nan)
        whole = incomplete_gamma.log_gamma(1 + safe) + incomplete_gamma.log_gamma(1 - safe)
        return amend(outer, above != upper, log_difference, whole, outer)

    def _log_exp_lower(self, z: Array, power: PerRow) -> Derivatives:
        """`log_exp_tail` below a negative z, by its hypergeometric series, with derivatives in z and the power."""
        orders = np.arange(2.0, 62.0)[:, None]
        inverse = 1 / (orders + np.where(power > -1, power, np.nan))
        terms = orders * inverse * special.expit(z)
        for previous, term in pairwise(terms):
            term *= previous
        # The derivatives in the power of each term's logarithm.
        slopes, curvatures = -np.cumsum(inverse, axis=0), np.cumsum(inverse * inverse, axis=0)
        total = 1 + terms.sum(axis=0)
        slope = (terms * slopes).sum(axis=0) / total
        curvature = (terms * (slopes * slopes + curvatures)).sum(axis=0) / total - slope * slope
        density, rate, shortfall = self.log_density(z), (1 + power) / total, 1 / (1 + power) - slope
        return Derivatives(
            power * z + density.value - np.log(rate),
            (rate, z - shortfall),
            (rate * (power + density.slope - rate), rate * shortfall, curvature + 1 / (1 + power) ** 2),
        )


class StudentT(Standard):
    multimodal = True
    remote = 1e20

    def __init__(self, df: float) -> None:
        self.df = self.moment_limit = df
        self.variance = df / (df - 2) if df > 2 else np.inf
        self.information = ((df + 1) / (df + 3), 0.0, 2 * df / (df + 3))
        # This form of the ratio of gamma functions does not cancel at large df.
        peaks = incomplete_gamma.log_peak(df / 2).value - incomplete_gamma.log_peak((df + 1) / 2).value
        self._log_peak = peaks + (df + 1) / 2 * np.log1p(1 / df) - 0.5 - _LOG_SQRT_2PI

    def log_density(self, z: Array) -> Derivatives:
        df, square = self.df, z * z
        weight = (df + 1) / (df + square)
        value = self._log_peak - (df + 1) / 2 * np.log1p(square / df)
        return Derivatives.univariate(value, -weight * z, weight * (square - df) / (square + df))

    def log_lower(self, z: Array) -> Derivatives:
        density = self.log_density(z)
        value = branch(z < -30, self._far_lower, self._near_lower, z, density.value)
        slope = np.exp(density.value - value)
        return Derivatives.univariate(value, slope, slope * (density.slope - slope))

    def _near_lower(self, z: Array, log_density: Array) -> Array:
        small = special.stdtr(self.df, -np.abs(z))
        return np.where(z < 0, np.log(small), np.log1p(-small))

    def _far_lower(self, z: Array, log_density: Array) -> Array:
        # With large df the tail underflows. Term k of its Mills ratio's series is under (2k - 1)!! / z^(2k).
        ratio = self.df / (z * z)
        series: PerRow = 1.0
        for order in range(8, 0, -1):
            series = 1 - (order - 0.5) / (self.df / 2 + order) * ratio * series
        return log_density + np.log(-(z / self.df + 1 / z) * series)

    def quantile(self, p: PerRow) -> PerRow:
        # Older SciPy stops short of full precision, which one Newton step restores.
        small = np.minimum(p, 1 - p)
        z = special.stdtrit(self.df, small)
        z = z - (special.stdtr(self.df, z) - small) / np.exp(self.log_density(z).value)
        return np.abs(z) * np.sign(p - 0.5)

    def upper_mean(self, z: Array) -> Array:
        if self.df <= 1:
            return np.full_like(z, np.inf)
        return (self.df + z * z) / (self.df - 1) * self.log_lower(-z).slope


class GumbelMin(Standard):
    """The logarithm of a unit exponential variable."""

    median = np.log(np.log(2))
    mean = -np.euler_gamma
    variance = np.pi**2 / 6
    information = (1.0, 1 - np.euler_gamma, np.pi**2 / 6 + (1 - np.euler_gamma) ** 2)
    light_tails = (False, True)

    def log_density(self, z: Array) -> Derivatives:
        x = np.exp(z)
        return Derivatives(z - x, (1 - x,), (-x,))

    def log_upper(self, z: Array) -> Derivatives:
        value = -np.exp(z)
        return Derivatives(value, (value,), (value,))

    def log_lower(self, z: Array) -> Derivatives:
        x = np.exp(z)
        slope = x / np.expm1(x)
        result = Derivatives.univariate(log_one_minus_exp(-x), slope, slope * (1 - x - slope))
        result = amend(result, x < 0.01, self._far_lower, z, x)
        return amend(result, x == np.inf, lambda: Derivatives.constant(0.0, 1))

    def _far_lower(self, z: Array, x: Array) -> Derivatives:
        square = x * x
        return Derivatives.univariate(
            z - x / 2 + square * (1 / 24 - square / 2880),
            1 - x / 2 + square * (1 / 12 - square / 720),
            square * (1 / 6 - square / 180) - x / 2,
        )

    def quantile(self, p: PerRow) -> PerRow:
        return np.log(-np.log1p(-p))

    def likeliest_start(self, width: Array) -> Array:
        return -width - np.log(special.exprel(-width))

    def upper_mean(self, z: Array) -> Array:
        x = np.exp(z)
        # exp(x) overflows only after two steps of the continued fraction for exp(x) E1(x) have reached rounding.
        return z + np.where(x < 600, np.exp(x) * special.exp1(x), 1 / (x + 1 - 1 / (x + 3)))

    def lower_mean(self, z: Array) -> Array:
        x = np.exp(z)
        orders = np.arange(1, 18)
        series = np.polynomial.polynomial.polyval(-x, 1 / (orders * special.factorial(orders)))
        return z - series / special.exprel(-x)

    def log_exp_mean(self, power: PerRow) -> PerRow:
        return special.gammaln(1 + power)

    def upper_growth(self, z: Array, power: PerRow) -> Array:
        return self.log_upper(z).slope / self._tilted_slope(z, power, upper=True)

    def lower_growth(self, z: Array, power: PerRow) -> Array:
        return self.log_lower(z).slope / self._tilted_slope(z, power, upper=False)

    def log_exp_tail(self, z: Derivatives, power: Derivatives, upper: bool) -> Derivatives:
        shape = 1 + power
        log_shape = shape.log()
        log_mean = log_shape - z
        tail = incomplete_gamma.log_tail(-log_mean.value, shape.value, upper).chain(log_mean, log_shape)
        return incomplete_gamma.log_gamma(shape) + tail

    def _tilted_slope(self, z: Array, power: PerRow, upper: bool) -> Array:
        """Weighted by exp(power * Z), exp(Z) is gamma with shape 1 + power."""
        return -incomplete_gamma.log_tail(z - np.log1p(power), 1 + power, upper).slope
