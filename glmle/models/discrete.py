"""Plain maximum likelihood for binary responses and counts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from glmle.arrays import PerRow
from glmle.design.outcome import Outcome
from glmle.design.reading import Reading
from glmle.distributions import counts
from glmle.distributions.base import Distribution
from glmle.distributions.links import LINKS
from glmle.distributions.truncated import Truncated, floor_of
from glmle.errors import DataError
from glmle.models.censoring import FLOOR
from glmle.models.glm import FamilyModel
from glmle.models.outcomes import NumericOutcome
from glmle.models.regression import Regression

# The chance of exceeding a truncation bound is a sum with a term for each count below it.
HIGHEST_FLOOR = 1_000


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


@dataclass
class CountOutcome(NumericOutcome):
    support: str = "count"

    def response(self, reading: Reading, keys: Sequence[str]) -> dict[str, PerRow]:
        response = super().response(reading, keys)
        if (stated := reading.numbers(FLOOR)) is None:
            return response
        floor = floor_of({"truncate_left": stated})
        reading.refuse(floor > HIGHEST_FLOOR, FLOOR, f"is a truncation bound past the limit of {HIGHEST_FLOOR:,}")
        problem = f"is at or below its truncation bound {reading.labels[FLOOR]}, so could not be seen,"
        reading.refuse(response["y"] <= floor, keys[0], problem, "Leave such rows out with subset=.")
        return response | {"truncate_left": floor}


class CountModel(Regression):
    """A model of counts, which may be truncated."""

    _row_wise = {"truncate_left": "limit"}

    @property
    def _is_truncated(self) -> bool:
        return self.settings.get("truncated", False)

    @property
    def title(self) -> str:
        return super().title + " (truncated)" * self._is_truncated

    def _settle(self, settings: dict[str, Any], options: dict[str, Any]) -> None:
        if "truncate_left" in options:
            settings["truncated"] = True

    def _law(self) -> counts.CountLaw:
        raise NotImplementedError

    def _distribution(self, outcome: Outcome) -> Distribution:
        return Truncated(self._law()) if self._is_truncated else self._law()

    def _outcome(self) -> Outcome:
        return CountOutcome()

    def _advice(self, separated: bool) -> str:
        if separated and self._is_truncated:
            return f"{self.endog_names} is the lowest count that can be seen in every row."
        return super()._advice(separated)


class Poisson(CountModel, FamilyModel):
    """Poisson regression of counts, with mean ``exp(x'b)``.

    Parameters
    ----------
    endog, exog : array_like
        The counts, and the design with any column of ones. Without `exog`, an intercept alone.
    truncate_left : row-wise, optional
        Only counts above this could have been observed, so 0 leaves out zeros. The "mean" that is predicted is then
        that of an observed count, and ``exp(x'b)`` is the "latent" one.
    **options
        Those of every model, such as ``exposure``; see `from_formula`.
    """

    family, link = "poisson", "log"

    @property
    def _takes_firth(self) -> bool:
        return not self._is_truncated and super()._takes_firth

    def _check_method(self, method: str, penalty: str | None) -> None:
        if penalty is not None and self._is_truncated:
            raise DataError("penalty='firth' is not available with truncate_left=.")
        super()._check_method(method, penalty)

    def _law(self) -> counts.CountLaw:
        return counts.Poisson(LINKS["log"])


class NegativeBinomial(CountModel):
    """Regression of counts with mean ``exp(x'b)`` and variance ``mean + mean**2 / theta``.

    The last parameter is ``log_theta``. Counts with no overdispersion give the Poisson limit, with ``log_theta``
    infinite and a `SeparationWarning` that says so.

    Parameters
    ----------
    endog, exog, truncate_left, **options
        As for `Poisson`.
    """

    _absorbs = True

    def _formulas(self) -> dict[str, str | None]:
        return {"theta": None}

    def _law(self) -> counts.CountLaw:
        return counts.NegativeBinomial()
