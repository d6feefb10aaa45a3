"""Generalised linear models, as R's `glm` reports them."""

from __future__ import annotations

from typing import Any

from glmle.design.dataset import Outcome
from glmle.distributions.base import Distribution
from glmle.distributions.binomial import Binomial
from glmle.distributions.counts import Poisson
from glmle.distributions.dispersed import Dispersed, Gamma, Gaussian, InverseGaussian
from glmle.distributions.family import Family
from glmle.distributions.links import LINKS
from glmle.errors import DataError, check_choice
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
}
R_NAMES = {"inverse.gaussian": "inverse_gaussian", "Gamma": "gamma", "1/mu^2": "inverse_squared"}
STATSMODELS_NAMES = {"inversegaussian": "inverse_gaussian", "cauchy": "cauchit"}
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

    def _distribution(self) -> Distribution:
        cls = FAMILIES[self.family][0]
        return cls(LINKS[self.link], free_dispersion=issubclass(cls, Dispersed), quasi=self.family.startswith("quasi"))

    def _outcome(self, distribution: Distribution) -> Outcome:
        support, prior = FAMILIES[self.family][1], isinstance(self, GLM)
        if support == "binomial":
            return BinomialOutcome(prior, quasi=self.family != "binomial", success=self.settings["success"])
        return NumericOutcome(prior, support)

    @property
    def _takes_firth(self) -> bool:
        return (
            self.family in ("binomial", "poisson")
            and LINKS[self.link].ends in ((0, 1), LINKS["log"].ends)
            and (self.link != "log" or self.family == "poisson")
        )

    def _check_method(self, method: str, penalty: str | None) -> None:
        if penalty is not None and not self._takes_firth:
            raise DataError("penalty='firth' is only for binomial and Poisson models whose link allows any predictor.")
        if not isinstance(self, GLM):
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
        ``"quasibinomial"`` or ``"quasipoisson"``.
    link : str, optional
        ``"identity"``, ``"log"``, ``"logit"``, ``"probit"``, ``"cloglog"``, ``"cauchit"``, ``"inverse"``,
        ``"inverse_squared"`` or ``"sqrt"``. The default is R's for the family.
    weights, var_weights : row-wise, optional
        R's prior weights, which divide the variance. For a binomial proportion, the numbers of trials.
    success : optional
        The label of a binary response that counts as success.
    **options
        Those of every model; see `from_formula`.
    """

    _settings = {"family": "gaussian", "link": None, "success": None}
    _row_wise = {"var_weights": "needed"}
    _information = "expected"

    def __init__(self, endog: Any, exog: Any = None, family: Any = None, **options: Any) -> None:
        super().__init__(endog, exog, family=family, **options)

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
        return f"GLM ({self.family}, {self.link})"

    def _settle(self, settings: dict[str, Any], options: dict[str, Any]) -> None:
        given = settings["family"]() if isinstance(settings["family"], type) else settings["family"]
        family, link = _plain_name(given), settings["link"]
        if family == "negativebinomial":
            raise DataError("GLM has no negative binomial family; glmle.NegativeBinomial also estimates its theta.")
        check_choice("family", family, FAMILIES)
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
