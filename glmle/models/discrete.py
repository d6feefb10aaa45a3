"""Plain maximum likelihood for binary responses and counts."""

from __future__ import annotations

from glmle.design.dataset import Outcome
from glmle.distributions import counts
from glmle.distributions.base import Distribution
from glmle.models.glm import FamilyModel
from glmle.models.outcomes import NumericOutcome
from glmle.models.regression import Regression


class Logit(FamilyModel):
    """Logistic regression.

    The response is 0 and 1, boolean, two labels, or ``"cbind(successes, failures) ~ ..."``. Of two labels, success is
    the "yes" or "true" of such a pair; any other pair needs `success`, whatever the order of its categories.

    Parameters
    ----------
    endog, exog : array_like
        The response, and the design with any column of ones. Without `exog`, an intercept alone.
    success : optional
        The label that counts as success.
    scale : str, optional
        A formula for the logarithm of the latent error's scale, such as ``"~ z"``. It has no intercept.
    **options
        Those of every model; see `from_formula`.
    """

    family, link = "binomial", "logit"
    _settings = {"success": None, "scale": None}


class Probit(FamilyModel):
    """Probit regression, with standard errors from the observed information.

    Parameters
    ----------
    endog, exog, success, scale, **options
        As for `Logit`.
    """

    family, link = "binomial", "probit"
    _settings = {"success": None, "scale": None}


class Poisson(FamilyModel):
    """Poisson regression of counts, with mean ``exp(x'b)``.

    Parameters
    ----------
    endog, exog : array_like
        The counts, and the design with any column of ones. Without `exog`, an intercept alone.
    **options
        Those of every model, such as ``exposure``; see `from_formula`.
    """

    family, link = "poisson", "log"


class NegativeBinomial(Regression):
    """Regression of counts with mean ``exp(x'b)`` and variance ``mean + mean**2 / theta``.

    The last parameter is ``log_theta``. Counts with no overdispersion give the Poisson limit, with ``log_theta``
    infinite and a `SeparationWarning` that says so.

    Parameters
    ----------
    endog, exog, **options
        As for `Poisson`.
    """

    def _formulas(self) -> dict[str, str | None]:
        return {"theta": None}

    def _distribution(self, outcome: Outcome) -> Distribution:
        return counts.NegativeBinomial()

    def _outcome(self) -> Outcome:
        return NumericOutcome(support="count")
