"""What the engine asks of a distribution."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.derivatives import Derivatives
from glmle.distributions.records import Counterpart, Coupling, DeclaredLimit, Degeneracy, NormalError, Stage
from glmle.errors import DataError

if TYPE_CHECKING:
    from glmle.distributions.family import Family

# The observed columns of a block of rows, by name. Each distribution documents its own names.
Response: TypeAlias = Mapping[str, Array]

# The linear predictors of those rows. One without covariates is a single number.
Etas: TypeAlias = Sequence[PerRow]

# What a prediction depends on besides the predictors, such as "time", "p" or the limits "left" and "right".
Setting: TypeAlias = Mapping[str, PerRow]

# A linear function of a row's predictors: the weight of each that it involves.
Form: TypeAlias = Mapping[int, PerRow]

# Each parameter on its own scale: its value, the predictors that it depends on, and its range.
NaturalParameters: TypeAlias = dict[str, tuple[PerRow, tuple[int, ...], tuple[float, float]]]

REAL, POSITIVE, UNIT_INTERVAL = (-np.inf, np.inf), (0.0, np.inf), (0.0, 1.0)


class Distribution(ABC):
    """The law of one row's response, given its linear predictors.

    Only `derivatives` and `working_response` are required. Callers silence floating-point warnings, and take a
    log-likelihood of NaN or -inf as a point to step back from. Methods run on several threads at once and must
    not change their arguments.
    """

    # --- The law and its predictors ---

    # The first is the formula's own predictor; the others name their parameters.
    predictors: tuple[str, ...] = ("mean",)

    # The response takes whole numbers or labels, so that its log-likelihood is that of a probability.
    is_discrete = False

    # Only the log-likelihood is known: the start is the best of several guesses, and derivatives are numerical.
    is_opaque = False

    # The log-likelihood is minus half a deviance, still to be divided by a dispersion.
    free_dispersion = False

    # The first predictor must stay between these, as under a log-binomial link.
    domain: tuple[float, float] = REAL

    # The first predictor is the logarithm of something that grows in proportion to an exposure.
    takes_exposure = True

    # The predictors whose intercept is fixed at zero, because the response cannot tell it from the other parameters.
    without_intercept: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        """What messages call it. Two distributions of one name are the same law."""
        return type(self).__name__

    @property
    def family(self) -> Family | None:
        """Itself, if it is a GLM family."""
        return None

    @property
    def roles(self) -> tuple[str, ...]:
        """For each predictor, "location" or "spread". A spread is on a log or similar scale, where 1 is a long step."""
        return ("location",) + ("spread",) * (len(self.predictors) - 1)

    @property
    def owners(self) -> tuple[int, ...]:
        """The equation to which each predictor's coefficients belong. Neighbours may share one."""
        return tuple(range(len(self.predictors)))

    @property
    def equation_names(self) -> tuple[str | None, ...]:
        """For each predictor, what its parameters' names start with."""
        return (None, *self.predictors[1:])

    @property
    def needs_every_row(self) -> bool:
        """Whether `needed` is always true."""
        return type(self).needed is Distribution.needed

    def needed(self, response: Response) -> list[PerRow]:
        """For each predictor, whether each row's likelihood depends on it. Only those rows identify it."""
        return [True] * len(self.predictors)

    # --- The log-likelihood ---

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

    # --- Starts and steps ---

    # The predictors are a location and the logarithm of a scale.
    is_location_scale = False

    # The predictor, if any, that counts only through the earlier ones' ratios to its exponential.
    divisor: int | None = None

    @property
    def restrained(self) -> list[int]:
        """The predictors in which a long step could leap to where the likelihood is flat."""
        return [a for a, role in enumerate(self.roles) if role == "spread" or a in self.fading]

    @abstractmethod
    def working_response(self, response: Response) -> Array:
        """A finite guess at each row's first predictor. Least squares on it starts the fit."""

    def guesses(self, response: Response) -> list[PerRow]:
        """A working response for each predictor, or None for one that starts as a constant."""
        return [self.working_response(response)] + [None] * (len(self.predictors) - 1)

    def start(self, spread: float) -> tuple[float, ...]:
        """Starting values of the later predictors, given the root mean square residual of that least squares."""
        return (0.0,) * (len(self.predictors) - 1)

    def start_bias(self, spread: float) -> float:
        """How far above the first predictor that least squares tends to land."""
        return 0.0

    def units(self, etas: Etas) -> tuple[PerRow, ...]:
        """The change in each predictor that alters the law appreciably. It sizes numerical steps."""
        return (1.0,) * len(self.predictors)

    def is_least_squares(self, response: Response) -> bool:
        """Whether least squares on these rows gives the first predictor's maximum."""
        return False

    def pooled(self, response: Response, offset: PerRow) -> tuple[PerRow, PerRow] | None:
        """Terms whose sums have as their ratio the mean that a lone intercept fits, if there are such terms."""
        return None

    # --- Several maxima ---

    # The likelihood may have several maxima, so the fit searches for the highest.
    multimodal = False

    # More values of later predictors from which to search for the highest maximum, by predictor.
    other_levels: Mapping[int, Sequence[float]] = {}

    # The predictors that share rows out between the parts of a mixture. A weak one prompts a search.
    mixing: tuple[int, ...] = ()

    def is_unimodal(self, response: Response) -> bool:
        """Whether even a few such rows can have only one maximum. If not, a fit to few rows searches for others."""
        return len(self.predictors) == 1 or self.has_maximum_unless_separated or self.is_opaque

    # --- Maxima at infinity, and likelihoods that have none ---

    # Whether a maximum exists whenever `signs` show no separation.
    has_maximum_unless_separated = False

    # Whether the forms that have escaped alone decide if a row is certain, wherever the others are.
    is_certain_only_at_infinity = False

    # The limits at which a maximum may lie, though no row's likelihood need rise towards them.
    limits: tuple[DeclaredLimit, ...] = ()

    # The predictor, if any, at whose infinite ends the likelihood may peak with no estimate.
    degeneracy: Degeneracy | None = None

    # A predictor that cannot be large for the likelihood to be computed, and what to say of a fit that heads there.
    out_of_reach: tuple[int, str] | None = None

    @property
    def fading(self) -> list[int]:
        """The predictors in which a row's likelihood may level off, though it need not rise all the way."""
        spreads = {a for a, role in enumerate(self.roles) if role == "spread"}
        return [] if self.is_opaque else sorted(spreads | {limit.predictor for limit in self.limits})

    def escape(self, response: Response) -> Array | None:
        """+1 for rows whose `loglike` rises to 0 as the first predictor goes to +inf, -1 for -inf, otherwise 0."""
        return None

    def forms(self, setting: Setting) -> list[Form]:
        """The functions of the predictors that may each go to infinity on their own. By default, the predictors.

        `setting` is a response, or the setting of a prediction. A weight of zero leaves a row out of a form.
        """
        return [{a: 1.0} for a in range(len(self.predictors))]

    def signs(self, response: Response) -> list[PerRow]:
        """For each form, +1 for rows whose likelihood never falls as it rises, -1 as it falls, and otherwise 0."""
        escape = self.escape(response)
        return [0 if escape is None else escape] + [0] * (len(self.predictors) - 1)

    def at_limit(self, setting: Setting, etas: Etas, limits: Sequence[PerRow]) -> list[PerRow]:
        """Predictors that stand for what a row becomes when each form moves by 0, an infinity, or an unknown NaN.

        They may be infinite. `derivatives` is then given 100 in place of infinity, unless `escape` covers the row.
        """
        moved = [eta + limit for eta, limit in zip(etas, limits)]
        for a, role in enumerate(self.roles):
            if role == "spread" and np.isnan(limits[a]).any():
                # An undetermined spread no longer matters once the location has gone.
                moved[a] = np.where(np.isinf(moved[0]) & np.isnan(limits[a]), etas[a], moved[a])
        return moved

    def collapsed(self, response: Response, etas: Etas) -> bool:
        """Whether some row's law has shrunk to a point, to within rounding, so that the likelihood is unbounded."""
        return False

    # --- Groups of rows ---

    # Its independent unit is a group of rows.
    is_grouped = False

    # Only differences within a group matter.
    is_conditional = False

    @property
    def row_law(self) -> Distribution:
        """The law of one row, given whatever its group shares. Its predictors are the first of these."""
        return self

    def coupled(self, prepared: Any, etas: Etas, couple: Callable[[Coupling], None]) -> Derivatives:
        """`derivatives`, handing `couple` the part of the Hessian that lies between the rows of a group."""
        return self.derivatives(prepared, etas)

    def telling(self, response: Response) -> PerRow:
        """Under a conditional likelihood, the rows of the groups that carry information."""
        return True

    def group_effects(self, prepared: Any, etas: Etas) -> tuple[Array, Array]:
        """For each row, the mode of its group's random intercept and the spread about it."""
        raise NotImplementedError

    def latent_variance(self, etas: Etas) -> PerRow | None:
        """The variance of the error of the latent variable whose location is the first predictor, if there is one."""
        return None

    # --- Correlated equations ---

    # If the last predictor is the atanh of a correlation, the value that stands for an infinite one.
    perfect_correlation: float | None = None

    # The predictor of an endogenous regressor, which the response has as "other".
    first_stage: int | None = None

    # Whether the other equations are there only to correct the first, so that the model's test is of its slopes.
    corrects_first = False

    # If any, the estimate is what these give in turn, and maximises no likelihood.
    stages: tuple[Stage, ...] = ()

    # --- Predictions ---

    # The values of `which` that `quantity` knows.
    quantities: tuple[str, ...] = ()

    # The response's levels, if a prediction has a value for each. Its setting then has "y", the position of one.
    outcomes: tuple[Any, ...] = ()

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        """A prediction. Where the first predictor is infinite, its limit."""
        raise NotImplementedError

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives | None:
        """A prediction with analytic derivatives, or None to have it differentiated numerically."""
        return None

    def quantity_reads(self, which: str) -> tuple[int, ...] | None:
        """The predictors that a prediction depends on, if rows may lack the variables of the others."""
        return None

    def quantity_needs(self, which: str) -> tuple[str, ...]:
        """The names of what a prediction reads from its setting."""
        return ()

    def quantity_range(self, which: str, setting: Setting) -> tuple[PerRow, PerRow]:
        """The bounds that a prediction cannot leave."""
        return -np.inf, np.inf

    def quantity_interval(self, which: str, etas: Etas, at: Derivatives, margin: Array) -> tuple[PerRow, PerRow] | None:
        """A prediction's Wald interval, or None to have it formed on the log or logit scale of its range."""
        return None

    # --- Residuals and simulation ---

    # Whether its deviance residuals' squares sum to what R reports as the deviance.
    has_deviance = False

    # Whether leverage is weighted by the expected information, as R does for GLMs, and not by the observed.
    leverage_is_expected = False

    def residual(self, kind: str, response: Response, etas: Etas) -> Array:
        """Residuals of kind "response", "pearson", "deviance" or "working"."""
        raise DataError(f"This model does not define {kind} residuals.")

    def probability_bounds(self, response: Response, etas: Etas) -> tuple[Array, Array, Array, Array]:
        """P(Y < y) and P(Y <= y), then P(Y >= y) and P(Y > y), each accurate when small.

        For a censored row they are taken at the two ends of its interval. They give quantile residuals.
        """
        raise DataError("This model does not define quantile residuals.")

    def frozen(self, etas: Etas, dispersion: float) -> Any:
        """The frozen SciPy law of one trial or one response, or None if there is none."""
        return None

    # --- Ratios, and parameters on their own scale ---

    # What the exponentials of the formula's coefficients are; None if they are not ratios.
    ratio_name: str | None = "ratio"

    def ratio_of(self, predictor: int) -> str | None:
        """`ratio_name` for the equation of any predictor."""
        if not predictor:
            return self.ratio_name
        name = self.predictors[predictor]
        return f"ratio of {name.removeprefix('log_')}s" if name.startswith("log_") else None

    def hazard_factor(self, constants: Etas) -> Derivatives | None:
        """Under proportional hazards, the slope of the log hazard in the first predictor, given the others."""
        return None

    def natural(self, etas: Etas) -> NaturalParameters:
        """The parameters as they are usually written."""
        return {}

    # --- Tests and comparisons ---

    @property
    def has_normal_error(self) -> bool:
        """Whether its predictors are the mean and any log scale of a latent normal variable."""
        return False

    def normal_error(self, response: Response, etas: Etas) -> NormalError:
        """What each row shows of that variable's error. The response then has the limits "left" and "right" too."""
        raise NotImplementedError

    def nests(self, name: str) -> str | None:
        """Whether the law of that name is a special case "inside" this one, on its "edge", or neither."""
        return "inside" if name == self.name else None

    def embed(self, name: str, etas: Etas) -> Etas:
        """The predictors at which it is the nested law of that name with `etas`. Any left out are 0."""
        return etas

    def counterpart(self, response: Response, constants: Etas) -> Counterpart:
        """The nearest GLM. `constants` has the estimate of each predictor that has no covariates."""
        raise DataError("No GLM corresponds to this likelihood. Pass a fitted statsmodels result or a table.")
