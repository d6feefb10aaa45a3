"""The covariance of the estimates, of each kind."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from glmle.algebra import LARGE
from glmle.arrays import Array
from glmle.design.recipe import option_key
from glmle.errors import DataError, check_choice, check_keywords
from glmle.inference import two_step
from glmle.inference.absorbed.bias import BIAS_CORRECTED
from glmle.inference.absorbed.sweep import swept
from glmle.inference.bootstrap import bootstrap
from glmle.inference.clusters import cluster_meat
from glmle.inference.fit import Fit
from glmle.inference.groupings import LABEL_OPTIONS, named_columns
from glmle.inference.information import information_of
from glmle.inference.sandwich import Meat, newey_west_meat, row_meat
from glmle.inference.survey import survey_meat
from glmle.optimize.estimate import Estimate
from glmle.parallel import one_blas_thread

# Each kind, with its options.
KINDS: dict[str, tuple[str, ...]] = {
    "observed": (),
    "expected": (),
    "opg": (),
    "HC0": (),
    "HC1": (),
    "HC2": (),
    "HC3": (),
    "robust": (),
    "cluster": ("groups", "fix", "use_correction"),
    "survey": ("groups", "strata", "fpc", "lonely"),
    "HAC": ("maxlags",),
    "bootstrap": ("reps", "seed", "groups", "progress"),
}
MODEL_BASED = ("observed", "expected", "opg")
# A sandwich's variance is rounding error if it is this small beside the terms that cancelled, or the model's variance.
ROUNDING = 1e-13


@dataclass
class Covariance:
    kind: str
    description: str
    # In the estimate's working coordinates, where a variance can be formed without cancellation.
    matrix: Array
    # The columns of the data that it read, which a saved fit keeps.
    columns: list[str] = field(default_factory=list)
    # The degrees of freedom of t and F tests, where they are not the residual ones.
    df: int | None = None
    # For a sandwich, the variance that rounding error alone may give each working coordinate.
    noise: Array | None = None
    # How the coefficients are tested unless the user says: "wald", or by "profile" under a penalty.
    method: str = "wald"
    # The options that it was asked for with, so that a new fit can ask again; None if a saved fit has lost them.
    options: dict[str, Any] | None = field(default_factory=dict)


@dataclass
class Uncertainty:
    """An estimate with a covariance: the standard error of any linear function of the parameters."""

    estimate: Estimate
    covariance: Covariance

    def of(self, contrasts: Array) -> Array:
        """The covariance of some contrasts, NaN for those that have no Wald error."""
        with np.errstate(all="ignore"):
            working = contrasts @ self.estimate.coordinates.transform
            return self._masked(working @ self.covariance.matrix @ working.T, contrasts)

    def errors(self, contrasts: Array | None = None) -> Array:
        """The standard errors of some contrasts, or of the parameters."""
        transform = self.estimate.coordinates.transform
        with np.errstate(all="ignore"):
            working = transform if contrasts is None else contrasts @ transform
            variances = _quadratic_forms(working, self.covariance.matrix)
            errors = np.sqrt(np.abs(variances))
            if self.covariance.noise is not None:
                # As when a regressor singles out one cluster, whose scores then sum to zero.
                errors[variances < working**2 @ self.covariance.noise] = np.nan
        if not self.estimate.is_regular:
            errors[~self.estimate.has_wald_error(np.eye(len(transform)) if contrasts is None else contrasts)] = np.nan
        return errors

    @cached_property
    def of_each(self) -> Array:
        """The standard errors of the parameters."""
        return self.errors()

    @cached_property
    def of_params(self) -> Array:
        transform = self.estimate.coordinates.transform
        matrix = _times(transform, _times(transform, self.covariance.matrix).T)
        return self._masked((matrix + matrix.T) / 2, None)

    def _masked(self, matrix: Array, contrasts: Array | None) -> Array:
        if not self.estimate.is_regular or self.covariance.noise is not None:
            unusable = np.isnan(self.errors(contrasts))
            matrix[unusable] = matrix[:, unusable] = np.nan
        return matrix


def _quadratic_forms(rows: Array, matrix: Array) -> Array:
    if len(matrix) < LARGE:
        return ((rows @ matrix) * rows).sum(axis=1)
    # Most parameters of a wide model are a single coordinate.
    used = rows != 0
    first, several = used.argmax(axis=1), np.flatnonzero(used.sum(axis=1) > 1)
    forms = rows[np.arange(len(rows)), first] ** 2 * matrix.diagonal()[first]
    forms[several] = ((rows[several] @ matrix) * rows[several]).sum(axis=1)
    return forms


def _times(mostly_zeros: Array, matrix: Array) -> Array:
    if len(matrix) < LARGE:
        return mostly_zeros @ matrix
    return sparse.csr_array(mostly_zeros) @ matrix


def require_likelihood(fit: Fit, covariance: Covariance, what: str) -> None:
    """Refuse inference that would take the likelihood for true when the fit was told that it may not be."""
    if fit.spec.function is None and fit.spec.dataset.has_sampling_weights:
        raise DataError(f"{what} does not hold with sampling weights. Use Wald tests and intervals.")
    if fit.estimate.method == "two_step":
        raise DataError(f"{what} needs a likelihood, which method='two_step' lacks. Use Wald tests, or plain fit().")
    if covariance.kind not in MODEL_BASED:
        raise DataError(
            f"{what} cannot use cov_type={covariance.kind!r}. Use Wald tests and intervals, or go back with "
            "get_robustcov_results('nonrobust')."
        )
    if fit.estimate.method == BIAS_CORRECTED:
        raise DataError(f"{what} needs the maximum, which a bias-corrected fit is not. Use Wald tests and intervals.")
    if not fit.estimate.converged:
        raise DataError(f"{what} needs the maximum, and this is only the best point of a grid.")


def stated_options(covariance: Covariance) -> dict[str, Any]:
    """The options that would give a covariance again."""
    if covariance.options is None and KINDS[covariance.kind]:
        raise DataError(f"The saved fit lacks the options of cov_type={covariance.kind!r}; use get_robustcov_results.")
    return covariance.options or {}


def check_request(kind: str | None, options: dict[str, Any]) -> str | None:
    """The kind in its own spelling, once it and its options are known to exist."""
    if kind is None or kind == "nonrobust":
        check_keywords("The default covariance", options, ())
        return kind
    kind = {name.lower(): name for name in KINDS}.get(str(kind).lower(), kind)
    check_choice("cov_type", kind, KINDS)
    check_keywords(f"cov_type={kind!r}", options, KINDS[kind])
    return kind


def _default(fit: Fit, own_kind: str) -> tuple[str, dict[str, Any]]:
    """The kind of covariance that a fit has unless it asks for another, with its options."""
    spec = fit.spec
    if spec.function is None and spec.dataset.recipe.has("cluster"):
        # The formula has cluster(), which is to give what survreg does.
        groups = spec.dataset.recipe.variables[option_key("cluster")].expression.text
        return "cluster", {"groups": f"({groups})" if "+" in groups else groups, "use_correction": False}
    if spec.function is None and spec.dataset.has_sampling_weights:
        return "HC0", {}
    return own_kind if spec.own is None else "observed", {}


def is_default(fit: Fit, own_kind: str, covariance: Covariance) -> bool:
    kind, options = _default(fit, own_kind)
    # Options may hold arrays, which have no plain equality.
    return covariance.kind == kind and repr(covariance.options) == repr(options)


def default_use_t(fit: Fit, covariance: Covariance) -> bool:
    return fit.spec.free_dispersion or covariance.kind == "survey"


def covariance(fit: Fit, own_kind: str, kind: str | None, options: dict[str, Any]) -> Covariance:
    """The covariance of one of `KINDS`. `own_kind` is the model's information, and a sandwich's bread."""
    if check_request(kind, options) is None:
        kind, options = _default(fit, own_kind)
    # A model's own kind, such as Heckman's "corrected", need not be one that a user can ask for.
    if kind != own_kind or options:
        kind = check_request(kind, options)
    found = _of_kind(fit, own_kind, kind, options)
    if found.kind not in MODEL_BASED:
        # Only one triangle is saved, and a loaded fit is to give the same digits.
        found.matrix = (found.matrix + found.matrix.T) / 2
    found.options = dict(options)
    for option in filter(options.__contains__, LABEL_OPTIONS):
        # They are read again, as by update(), when the user's array may have changed.
        found.options[option] = deepcopy(options[option])
        found.columns += named_columns(fit.spec.dataset, options[option])
    return found


def _of_kind(fit: Fit, own_kind: str, kind: str | None, options: dict[str, Any]) -> Covariance:
    own_kind = own_kind if fit.spec.own is None else "observed"
    kind = own_kind if kind in (None, "nonrobust") else str(kind)
    if fit.estimate.method == "two_step" and kind not in two_step.KINDS:
        raise DataError(f"cov_type={kind!r} is not defined for method='two_step'. Use a sandwich or the bootstrap.")
    if kind == "observed" and fit.estimate.penalty is None and not fit.spec.free_dispersion:
        return Covariance(kind, "observed information", fit.estimate.inverse_information)
    fit.spec.require_distribution()
    with one_blas_thread, np.errstate(all="ignore"):
        if kind in ("observed", "expected"):
            information, description = information_of(fit, kind)
            by_profile = fit.estimate.penalty is not None and not fit.spec.dataset.has_sampling_weights
            matrix = fit.dispersion * fit.estimate.invert(information)
            return Covariance(kind, description, matrix, method="profile" if by_profile else "wald")
        if kind == "corrected":
            return Covariance(kind, "Heckman's, corrected for the first step", two_step.corrected(fit))
        if kind == "bootstrap":
            if fit.estimate.method == BIAS_CORRECTED:
                raise DataError("cov_type='bootstrap' is not available for a bias-corrected fit. Use 'cluster'.")
            description, matrix, df = bootstrap(fit, **options)
            return Covariance(kind, description, matrix, df=df)
        if fit.estimate.edge is not None:
            raise DataError(f"cov_type={kind!r} does not hold for a maximum on the edge of the domain.")
        if kind == "opg":
            fit.spec.refuse_absorbed("cov_type='opg'")
            matrix = fit.estimate.invert(row_meat(fit, "opg"))
            if not np.isfinite(matrix).all():
                raise DataError("cov_type='opg' is not defined here: the outer product of the scores is singular.")
            return Covariance(kind, "outer product of the scores", fit.dispersion**2 * matrix)
        return _sandwich(fit, own_kind, kind, options)


def information_behind(kind: str, own_kind: str) -> str:
    """Which information a kind of covariance inverts. Stata's "robust" has the observed one even for a GLM."""
    if kind in ("observed", "expected"):
        return kind
    return "observed" if kind == "robust" or own_kind == "corrected" else own_kind


def _sandwich(fit: Fit, own_kind: str, kind: str, options: dict[str, Any]) -> Covariance:
    fit = swept(fit, information_behind(kind, own_kind))
    bread = fit.estimate.invert(information_of(fit, information_behind(kind, own_kind))[0])
    if kind == "cluster":
        meat = cluster_meat(fit, bread, **options)
    elif kind == "survey":
        meat = survey_meat(fit, **options)
    elif kind == "HAC":
        meat = newey_west_meat(fit, **options)
    else:
        meat = Meat(row_meat(fit, kind), f"{kind} sandwich" + " over the groups" * fit.spec.is_grouped)
    moves = two_step.bread(fit) if fit.estimate.method == "two_step" else bread
    matrix = moves @ meat.matrix @ moves.T
    model_variances = np.nan_to_num(fit.dispersion) * fit.spec.dataset.mean_weight * bread.diagonal()
    noise = ROUNDING * np.maximum(np.abs(matrix.diagonal()), model_variances)
    return Covariance(kind, meat.description, matrix, df=meat.df, noise=noise)
