"""Plain maximum likelihood for continuous responses, censored, truncated or neither."""

from __future__ import annotations

from typing import Any

from glmle.design.formula import Formula, Term
from glmle.design.outcome import Outcome
from glmle.distributions.base import Distribution
from glmle.distributions.continuous import CensoredDistribution, Law, make_law
from glmle.distributions.dispersed import Gaussian
from glmle.distributions.links import LINKS
from glmle.errors import DataError, check_choice
from glmle.models.censoring import CensoredOutcome
from glmle.models.inputs import Inputs, state_options
from glmle.models.outcomes import NumericOutcome
from glmle.models.regression import Regression

R_NAMES = {"gaussian": "normal", "extreme": "gumbel_min", "loggaussian": "lognormal", "Gamma": "gamma"}
R_NAMES |= {"exp": "exponential", "lnorm": "lognormal", "llogis": "loglogistic"}


class ContinuousModel(Regression):
    """A model whose distribution is one of the continuous laws."""

    _law = "normal"
    _absorbs = True

    @property
    def dist(self) -> str:
        """The name of the distribution."""
        return self.settings.get("dist", self._law)

    def _read_formula(self, inputs: Inputs, formula: Formula, options: dict[str, Any]) -> tuple[Term, ...]:
        if formula.right.strata:
            # As in survreg, each stratum has its own scale.
            strata = f"strata({', '.join(formula.right.strata)})"
            spread = "shape" if options.get("dist", self._law) in ("gamma", "Gamma", "gompertz") else "scale"
            state_options(options, {spread: f"~ 0 + {strata}"}, strata)
            formula = formula._replace(right=formula.right._replace(strata=()))
        return super()._read_formula(inputs, formula, options)

    def _make_law(self) -> Law:
        return make_law(self.dist, self.settings.get("df", 4.0))

    def _distribution(self, outcome: Outcome) -> Distribution:
        return CensoredDistribution(self._make_law())

    def _formulas(self) -> dict[str, str | None]:
        later = () if self.settings.get("known_sigma") else self._make_law().predictors[1:]
        own = [predictor.removeprefix("log_") for predictor in later]
        for option in ("scale", "shape", "q"):
            if option not in own and self.settings.get(option) is not None:
                instead = f"; use {own[0]}=" if own else ""
                raise DataError(f"This {self.dist} model has no {option} to estimate{instead}.")
        return {option: self.settings[option] for option in own}

    def _outcome(self) -> Outcome:
        return CensoredOutcome(
            positive=self._make_law().positive,
            censorable="side" in self.settings,
            side=self.settings.get("side", "right"),
        )

    def _add_variables(self, inputs: Inputs) -> None:
        if len(inputs.recipe.response) > 1:
            raise DataError(f"{type(self).__name__} takes one response. For two bounds, use glmle.Censored.")


class Normal(ContinuousModel):
    """Linear regression with normal errors. The last parameter is ``log_scale``, whose divisor is n.

    Parameters
    ----------
    endog, exog : array_like
        The response, and the design with any column of ones. Without `exog`, an intercept alone.
    sigma : row-wise, optional
        Known standard deviations. There is then no ``log_scale``.
    scale : str, optional
        A formula for ``log_scale``, such as ``"~ z"``.
    **options
        Those of every model; see `from_formula`.
    """

    _settings = {"scale": None}
    _row_wise = {"sigma": "needed"}

    def _settle(self, settings: dict[str, Any], options: dict[str, Any]) -> None:
        settings["known_sigma"] = "sigma" in options

    def _distribution(self, outcome: Outcome) -> Distribution:
        return Gaussian(LINKS["identity"]) if self.settings["known_sigma"] else super()._distribution(outcome)

    def _outcome(self) -> Outcome:
        return NumericOutcome() if self.settings["known_sigma"] else super()._outcome()


class Gamma(ContinuousModel):
    """Gamma regression with mean ``exp(x'b)``. The last parameter is ``log_shape``.

    Parameters
    ----------
    endog, exog : array_like
        The positive response, and the design with any column of ones. Without `exog`, an intercept alone.
    shape : str, optional
        A formula for ``log_shape``, such as ``"~ z"``.
    **options
        Those of every model; see `from_formula`.
    """

    _law = "gamma"
    _settings = {"shape": None}


class Censored(ContinuousModel):
    """Regression of a censored or truncated response.

    State the censoring by limits, by an event flag, or by two bounds as in ``"lower + upper ~ x"``, where a missing
    or infinite bound is an open end and equal bounds are exact.

    Parameters
    ----------
    endog, exog : array_like
        The response or its two bounds, and the design with any column of ones.
    dist : str
        ``"normal"`` (the default), ``"logistic"``, ``"t"``, ``"gumbel_min"``, ``"lognormal"``, ``"loglogistic"``,
        ``"weibull"``, ``"exponential"``, ``"gamma"``, ``"gengamma"`` or ``"gompertz"``. The parameters are
        ``survreg``'s, ending in ``log_scale``. Gamma has mean ``exp(x'b)`` and ``log_shape``. The generalised gamma,
        in Prentice's form, adds ``q`` to ``log_scale``. Gompertz has hazard ``exp(x'b + shape * time)``.
    df : float
        The degrees of freedom of ``"t"``, by default 4.
    left, right : row-wise, optional
        A response at or beyond a limit is censored at it.
    event : row-wise, optional
        True or 1 is exact; false or 0 is censored on `side`.
    side : {"right", "left"}
    truncate_left, truncate_right : row-wise, optional
        The row could have been observed only inside these bounds, as with delayed entry.
    scale, shape, q : str, optional
        A formula such as ``"~ z"`` for ``log_scale``, for the gamma's ``log_shape`` or the Gompertz ``shape``, or
        for the generalised gamma's ``q``.
    **options
        Those of every model; see `from_formula`.
    """

    _settings = {"dist": "normal", "df": 4.0, "side": "right", "scale": None, "shape": None, "q": None}
    _row_wise = {"event": "needed"} | dict.fromkeys(["left", "right", "truncate_left", "truncate_right"], "limit")

    @property
    def title(self) -> str:
        return f"Censored ({self.dist}" + (f", df={self.settings['df']:g})" if self.dist == "t" else ")")

    def _settle(self, settings: dict[str, Any], options: dict[str, Any]) -> None:
        if isinstance(settings.get("dist"), str):
            settings["dist"] = R_NAMES.get(settings["dist"], settings["dist"])
        check_choice("side", settings["side"], ["right", "left"])
        if "side" in options and "event" not in options:
            raise DataError("side= says where the rows with event=0 are censored, so it needs event=.")
        if "df" in options and self.dist != "t":
            raise DataError(f"df= is only for dist='t', not {self.dist!r}.")

    def _add_variables(self, inputs: Inputs) -> None:
        if len(inputs.recipe.response) == 2:
            for key in inputs.recipe.response:
                inputs.recipe.variables[key].role = "open"
        elif inputs.recipe.has("left") or inputs.recipe.has("right"):
            # The logarithm of a zero is below any left limit.
            inputs.recipe.variables[inputs.recipe.response[0]].role = "censored"


class Tobit(Censored):
    """Normal regression of a response that is censored at known limits.

    It is `Censored` with ``dist="normal"``, except that its "mean" is that of the recorded response, and that with
    no censoring stated the left limit is 0. It asks instead of assuming that if a response is negative, or if
    `right` stands alone and responses pile up at a minimum of 0.

    Parameters
    ----------
    endog, exog, left, right, event, side, truncate_left, truncate_right, scale, **options
        As for `Censored`.
    """

    _settings = {"side": "right", "scale": None}

    @property
    def title(self) -> str:
        return "Tobit"

    def _outcome(self) -> Outcome:
        return CensoredOutcome(side=self.settings["side"], mean="recorded", assumes_zero=True)
