"""What the engine asks of a distribution."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.errors import DataError

# The observed columns of a block of rows, by name. Each distribution documents its own names.
Response: TypeAlias = Mapping[str, Array]

# The linear predictors of those rows. One without covariates is a single number.
Etas: TypeAlias = Sequence[PerRow]

# What a prediction depends on besides the predictors, such as "time", "p" or the limits "left" and "right".
Setting: TypeAlias = Mapping[str, PerRow]


class Derivatives(NamedTuple):
    """A row-wise function with its first two derivatives in the linear predictors."""

    value: PerRow
    score: tuple[PerRow, ...]
    # Upper triangle, row by row.
    hessian: tuple[PerRow, ...]


class Distribution(ABC):
    """The law of one row's response, given its linear predictors.

    Only `derivatives` and `working_response` are required. Callers silence floating-point warnings, and take a
    log-likelihood of NaN or -inf as a point to step back from. Methods run on several threads at once and must
    not change their arguments.
    """

    # The first is the formula's own predictor; the others name their parameters.
    predictors: tuple[str, ...] = ("mean",)

    # With several maxima, the start must not depend on the order of the rows.
    multimodal = False

    # Only its values are known: the start is the best of several guesses, and derivatives are numerical.
    is_opaque = False

    # The predictors are a location and the logarithm of a scale.
    is_location_scale = False

    # The log-likelihood is minus half a deviance, still to be divided by a dispersion.
    free_dispersion = False

    # The first predictor must stay between these, as under a log-binomial link.
    domain: tuple[float, float] = (-np.inf, np.inf)

    # The values of `which` that `quantity` knows.
    quantities: tuple[str, ...] = ()

    def prepare(self, response: Response) -> Any:
        """Work that is free of the parameters, done once for each block and handed to `derivatives`."""
        return response

    @abstractmethod
    def derivatives(self, prepared: Any, etas: Etas) -> Derivatives:
        """Each row's log-likelihood, less `constant`, with its derivatives."""

    def first_derivatives(self, prepared: Any, etas: Etas) -> Derivatives:
        """`derivatives`, for a caller that will not read the second ones."""
        return self.derivatives(prepared, etas)

    def loglike(self, prepared: Any, etas: Etas) -> Array:
        """The value of `derivatives` alone."""
        return self.derivatives(prepared, etas).value

    def constant(self, response: Response) -> PerRow:
        """The part of each row's log-likelihood that is free of the parameters."""
        return 0.0

    def information(self, response: Response, etas: Etas) -> tuple[PerRow, ...]:
        """Each row's expected information, as an upper triangle."""
        raise DataError("The expected information is not defined for this model; use cov_type='observed'.")

    @abstractmethod
    def working_response(self, response: Response) -> Array:
        """A finite guess at each row's first predictor. Least squares on it starts the fit."""

    def start(self, spread: float) -> tuple[float, ...]:
        """Starting values of the later predictors, given the root mean square residual of that least squares."""
        return (0.0,) * (len(self.predictors) - 1)

    def units(self, etas: Etas) -> tuple[PerRow, ...]:
        """The change in each predictor that alters the law appreciably. It sizes numerical steps."""
        return (1.0,) * len(self.predictors)

    def escape(self, response: Response) -> Array | None:
        """+1 for rows whose `loglike` rises to 0 as the first predictor goes to +inf, -1 for -inf, otherwise 0."""
        return None

    def collapsed(self, response: Response, etas: Etas) -> bool:
        """Whether some row's law has shrunk to a point, to within rounding, so that the likelihood is unbounded."""
        return False

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        """A prediction. Where the first predictor is infinite, its limit."""
        raise NotImplementedError

    def quantity_range(self, which: str, setting: Setting) -> tuple[PerRow, PerRow]:
        """The bounds that a prediction cannot leave."""
        return -np.inf, np.inf

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives | None:
        """A prediction with analytic derivatives, or None to have it differentiated numerically."""
        return None

    def residual(self, kind: str, response: Response, etas: Etas) -> Array:
        """Residuals of kind "response", "pearson", "deviance" or "working"."""
        raise DataError(f"This model does not define {kind} residuals.")

    def probability_bounds(self, response: Response, etas: Etas) -> tuple[Array, Array, Array, Array]:
        """P(Y < y) and P(Y <= y), then P(Y >= y) and P(Y > y), each accurate when small.

        For a censored row they are taken at the two ends of its interval. They give quantile residuals.
        """
        raise DataError("This model does not define quantile residuals.")

    def natural(self, etas: Etas) -> dict[str, tuple[PerRow, tuple[int, ...], tuple[float, float]]]:
        """Each parameter on its own scale: its value, the predictors that it depends on, and its range."""
        return {}
