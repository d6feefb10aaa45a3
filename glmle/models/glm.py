"""Generalised linear models, as R's `glm` reports them."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from glmle.design.outcome import Outcome
from glmle.design.rows import Rows
from glmle.distributions.base import Distribution
from glmle.distributions.binomial import Binomial
from glmle.distributions.counts import Poisson
from glmle.distributions.dispersed import Dispersed, Gamma, Gaussian, InverseGaussian
from glmle.distributions.family import Family
from glmle.distributions.links import LINKS
from glmle.distributions.scaled import Scaled
from glmle.distributions.variance_families import KnownTheta, Tweedie
from glmle.errors import DataError, check_choice, warn
from glmle.models.outcomes import BinomialOutcome, NumericOutcome
from glmle.models.regression import Regression

# Each family's class, and the support of its response.
FAMILIES: dict[str, tuple[type[Family], str]] = {
    "binomial": (Binomial, "binomial"),
    "poisson": (Poisson, "count"),
    "gaussian": (Gaussian, "real"),
    "gamma": (Gamma, "positive"),
    "inverse_gaussian": (InverseGaussian, "positive"),
    "quasibinomial": (Binomial, "binomial"),
    "quasipoisson": (Poisson, "non-negative"),
    "tweedie": (Tweedie, "non-negative"),
    "negative_binomial": (KnownTheta, "non-negative"),
}
# The option that gives the constant in a family's variance.
VARIANCE_CONSTANTS = {"tweedie": "power", "negative_binomial": "theta"}
R_NAMES = {
    "inverse.gaussian": "inverse_gaussian",
    "Gamma": "gamma",
    "1/mu^2": "inverse_squared",
    "negative.binomial": "negative_binomial",
}
STATSMODELS_NAMES = {
    "inversegaussian": "inverse_gaussian",
    "cauchy": "cauchit",
    "negativebinomial": "negative_binomial",
}
POWERS = {1: "identity", -1: "inverse", -2: "inverse_squared", 0.5: "sqrt"}


def _plain_name(value: Any) -> Any:
    """Our name for a family or link, given ours, R's, or a statsmodels object or class."""
    if isinstance(value, str):
        return R_NAMES.get(value, value)
    value = value() if isinstance(value, type) else value
    if not type(value).__module__.startswith("statsmodels"):
        return value
    if hasattr(value, "power"):
        return POWERS.get(value.power, f"power({value.power})")
    name = type(value).__name__.lower()
    return STATSMODELS_NAMES.get(name, name)


class FamilyModel(Regression):
    """A model whose distribution is an exponential family with a link."""

    family: str
    link: str
    _absorbs = True
    _implied_intercepts = ("scale",)
    # Whether it is R's glm, whose weights are prior weights, and whose iterations can be replayed.
    _is_glm = False

    def _formulas(self) -> dict[str, str | None]:
        return {} if self.settings.get("scale") is None else {"scale": self.settings["scale"]}

    def _distribution(self, outcome: Outcome) -> Distribution:
        cls = FAMILIES[self.family][0]
        has_dispersion, is_quasi = issubclass(cls, Dispersed), self.family.startswith("quasi")
        family = cls(LINKS[self.link], free_dispersion=has_dispersion, quasi=is_quasi)
        return Scaled(family) if self._formulas() else family

    def _outcome(self) -> Outcome:
        support, prior = FAMILIES[self.family][1], self._is_glm
        if support == "binomial":
            return BinomialOutcome(prior, quasi=self.family != "binomial", success=self.settings["success"])
        return NumericOutcome(prior, support)

    @property
    def _takes_firth(self) -> bool:
        return (
            self.family in ("binomial", "poisson")
            and not (self._formulas() or self._spec.is_grouped)
            and LINKS[self.link].ends in ((0, 1), LINKS["log"].ends)
            and (self.link != "log" or self.family == "poisson")
        )

    def _check_method(self, method: str, penalty: str | None) -> None:
        if penalty is not None or method == "irls":
            self._spec.require_independent_rows("method='irls'" if penalty is None else "penalty='firth'")
        if penalty is not None and not self._takes_firth:
            raise DataError(
                "penalty='firth' is only for binomial and Poisson models with no scale= and an unrestricted link."
            )
        if not self._is_glm:
            super()._check_method(method, None)

    def _advice(self, separated: bool) -> str:
        if not separated:
            return ""
        firth = " fit(penalty='firth') gives finite estimates." if self._takes_firth else ""
        return f"{self.endog_names} is the same in every row, or the predictors foretell it exactly.{firth}"


class GLM(FamilyModel):
    """A generalised linear model that reports what R's ``glm`` reports.

    That is expected information, Pearson's dispersion, t tests where the dispersion is estimated, and R's
    log-likelihood and AIC. Build it with `from_formula`, or from arrays.

    Parameters
    ----------
    endog, exog : array_like
        The response, and the design with any column of ones. Without `exog`, an intercept alone.
    family : str or statsmodels family
        ``"gaussian"`` (the default), ``"binomial"``, ``"poisson"``, ``"gamma"``, ``"inverse_gaussian"``,
        ``"quasibinomial"``, ``"quasipoisson"``, ``"tweedie"`` or ``"negative_binomial"``.
    power : float
        For ``"tweedie"``, the power of the mean in the variance; at least 1. Below 2, responses may be zero.
    theta : float
        For ``"negative_binomial"``, the known theta of the variance ``mean + mean**2 / theta``.
    link : str, optional
        ``"identity"``, ``"log"``, ``"logit"``, ``"probit"``, ``"cloglog"``, ``"cauchit"``, ``"inverse"``,
        ``"inverse_squared"`` or ``"sqrt"``. The default is R's for the family, and ``"log"`` for the last two.
    weights, var_weights : row-wise, optional
        R's prior weights, which divide the variance. For a binomial proportion, the numbers of trials. The
        weights of a survey are ``sampling_weights``.
    success : optional
        The label of a binary response that counts as success.
    **options
        Those of every model; see `from_formula`.
    """

    _settings = {"family": "gaussian", "link": None, "success": None, "power": None, "theta": None}
    _row_wise = {"var_weights": "needed", "sampling_weights": "needed"}
    _is_glm = True

    def __init__(self, endog: Any, exog: Any = None, family: Any = None, **options: Any) -> None:
        super().__init__(endog, exog, family=family, **options)

    @property
    def _information(self) -> str:  # type: ignore[override]
        return "observed" if self._spec.is_grouped else "expected"

    @property
    def family(self) -> str:  # type: ignore[override]
        """The name of the family."""
        return self.settings["family"]

    @property
    def link(self) -> str:  # type: ignore[override]
        """The name of the link."""
        return self.settings["link"]

    @property
    def title(self) -> str:
        option = VARIANCE_CONSTANTS.get(self.family)
        return f"GLM ({self.family}, " + (f"{option}={self.settings[option]:g}, " if option else "") + f"{self.link})"

    def _distribution(self, outcome: Outcome) -> Distribution:
        if self.family not in VARIANCE_CONSTANTS:
            return super()._distribution(outcome)
        cls: Any = FAMILIES[self.family][0]
        return cls(LINKS[self.link], self.settings[VARIANCE_CONSTANTS[self.family]])

    def _outcome(self) -> Outcome:
        if self.family == "tweedie" and self.settings["power"] >= 2:
            return NumericOutcome(prior_weights=True, support="positive")
        return super()._outcome()

    def _build(self, *arguments: Any) -> None:
        super()._build(*arguments)
        dataset = self._spec.dataset
        if self.family != "binomial" or not dataset.recipe.has("weights") or len(dataset.recipe.response) > 1:
            return
        proportions, fractions = dataset.sample.sum(_count_fractions)
        if fractions and not proportions:
            warn(
                "A binomial GLM reads weights= as numbers of trials, and these are not whole numbers. If they are a "
                "survey's, the errors will be wrong: pass them as sampling_weights= instead."
            )

    def _stated_options(self, row_wise: Callable[[str], Any]) -> dict[str, Any]:
        # A default link belongs to its family, and does not outlive it.
        is_default = self.link == FAMILIES[self.family][0].canonical_link
        return super()._stated_options(row_wise) | {"link": None if is_default else self.link}

    def _settle(self, settings: dict[str, Any], options: dict[str, Any]) -> None:
        given = settings["family"]() if isinstance(settings["family"], type) else settings["family"]
        family, link = _plain_name(given), settings["link"]
        check_choice("family", family, FAMILIES)
        _settle_variance(settings, family, given)
        cls = FAMILIES[family][0]
        own = _plain_name(getattr(given, "link", cls.canonical_link))
        link = own if link is None else _plain_name(link)
        if link != own != cls.canonical_link:
            raise DataError(f"link={link!r} contradicts the family object's link, {own!r}.")
        check_choice("link", link, LINKS)
        if cls is not Binomial and settings["success"] is not None:
            raise DataError(f"success= is only for binomial families, not {family}.")
        if "var_weights" in options:
            if "weights" in options:
                raise DataError("weights= and var_weights= are the same option in a GLM; give one.")
            options["weights"] = options.pop("var_weights")
        settings.update(family=family, link=link)


def _settle_variance(settings: dict[str, Any], family: str, given: Any) -> None:
    """Check `power` and `theta`, either of which a statsmodels family brings with it."""
    for owner, option in VARIANCE_CONSTANTS.items():
        if owner != family and settings[option] is not None:
            raise DataError(f"{option}= is only for family={owner!r}, not {family}.")
    if family not in VARIANCE_CONSTANTS:
        return
    option = VARIANCE_CONSTANTS[family]
    value = settings[option]
    if not isinstance(given, str):
        own = given.var_power if option == "power" else 1 / given.alpha
        if value not in (None, own):
            raise DataError(f"{option}={value!r} contradicts the family object's, {own:g}.")
        value = own
    is_number = isinstance(value, Real) and math.isfinite(value)
    if option == "power" and not (is_number and value >= 1):
        raise DataError(f"family='tweedie' needs power=, a number of at least 1 such as 1.5, not {value!r}.")
    if option == "theta" and not (is_number and value > 0):
        raise DataError(
            f"family='negative_binomial' needs theta=, a positive number, not {value!r}. "
            "To estimate it, use glmle.NegativeBinomial."
        )
    settings[option] = float(value)


def _count_fractions(rows: Rows) -> list[int]:
    """How many responses, and how many weights, are not whole numbers."""
    y, size = rows.response["y"], rows.response["size"]
    return [int(np.count_nonzero(y % 1)), int(np.count_nonzero(np.abs(size - np.rint(size)) > 1e-3))]
