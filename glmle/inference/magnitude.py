"""A coefficient whose very order of magnitude is uncertain, because it refers to a latent scale far from the data.

Under `scale="~ year"` every coefficient is in proportion to the scale in the year 0. Its profile is then nearly
quadratic in its logarithm, and the other coefficients grow along with it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from glmle.arrays import Array
from glmle.inference.fit import Fit
from glmle.optimize.steps import free_scale, mean_log_scale


@dataclass
class Magnitude:
    """An axis that is logarithmic on both sides of zero, and the parameters that go with each value."""

    solution: Array
    position: int
    # The standard error of the average log scale, and the size below which the axis is straight.
    error: float
    unit: float
    # Which parameters are in proportion to the scale, and how the others move as its average logarithm rises by 1.
    is_proportional: Array
    ridge: Array

    def place(self, value: float) -> float:
        return np.arcsinh(value / self.unit)

    def value(self, place: float) -> float:
        with np.errstate(over="ignore"):
            return self.unit * np.sinh(place)

    def starts(self, value: float) -> list[Array]:
        """The scale may follow the coefficient to this value. Or, towards zero, it may stay where it is."""
        ratio = abs(value) / max(abs(self.solution[self.position]), self.unit)
        if not 0 < ratio < np.inf:
            return [self.solution]
        following = np.where(self.is_proportional, self.solution * ratio, self.solution + self.ridge * np.log(ratio))
        return [following, self.solution] if ratio < 1 else [following]


def uncertain_magnitude(fit: Fit, position: int, wald_error: float) -> Magnitude | None:
    """None unless the parameter is in proportion to a scale whose average logarithm has a standard error above 1."""
    spec, estimate = fit.spec, fit.estimate
    if spec.function or spec.own or spec.absorbed or spec.distribution.divisor is None:
        return None
    scale, coordinates = free_scale(fit.likelihood), estimate.coordinates
    if scale is None or position >= coordinates.param_slices[scale].start:
        return None
    means = mean_log_scale(fit.likelihood, scale)
    covariances = estimate.inverse_information @ means
    if not (error := np.sqrt(means @ covariances)) > 1:
        return None
    is_proportional = np.arange(len(estimate.solution)) < coordinates.param_slices[scale].start
    ridge = coordinates.transform @ covariances / error**2
    return Magnitude(estimate.solution, position, error, wald_error * np.exp(-3 * error), is_proportional, ridge)
