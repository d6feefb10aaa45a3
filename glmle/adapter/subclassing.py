"""What GenericLikelihoodModel promises a subclass: its own likelihood is maximised, and its constructor runs."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.numdiff import approx_fprime

from glmle.arrays import Array
from glmle.design.expression import Unavailable
from glmle.errors import DataError
from glmle.likelihood import Point
from glmle.optimize.function import FunctionProblem

# The setting that marks a model of a subclass's likelihood. Fits that were saved without it keep the parent's.
OWN_LIKELIHOOD = "own_likelihood"
LIKELIHOODS = ("loglike", "loglikeobs", "nloglikeobs")
# What glmle itself keeps on a model.
_OURS = ("_spec", "_labelled", "settings", "formula")

Build = Callable[[Any, dict[str, Any]], None]


def _depth(cls: type, name: str) -> float:
    """How far up its ancestry a class has the user's version of a method; infinite if the version is not theirs."""
    for depth, owner in enumerate(cls.__mro__):
        if name in vars(owner):
            module = str(getattr(vars(owner)[name], "__module__", ""))
            return np.inf if module.startswith("glmle.") or module == "statsmodels.base.model" else depth
    return np.inf


def overrides(cls: type, *names: str) -> bool:
    return any(_depth(cls, name) < np.inf for name in names)


def derive_methods(cls: type) -> None:
    """Replace the methods that a subclass would inherit from a likelihood which is no longer its own."""
    total, rows, negated = (_depth(cls, name) for name in LIKELIHOODS)
    nearest = min(total, rows, negated)
    if nearest == np.inf:
        return
    derived: dict[str, Callable[..., Any]] = {}
    if negated < rows:
        derived["loglikeobs"] = _loglikeobs
    if total > nearest:
        derived["loglike"] = _loglike
    for name, numerical in (("score", _score), ("hessian", _hessian)):
        if _depth(cls, name) > nearest:
            derived[name] = numerical
    # A subclass's own score may well be a sum over the parent's rows, plus a penalty.
    if _depth(cls, "score_obs") > nearest and (min(rows, negated) == nearest or "score" in derived):
        derived["score_obs"] = _score_obs if min(rows, negated) == nearest else _no_score_obs
    for name, method in derived.items():
        setattr(cls, name, method)


def _loglikeobs(self: Any, params: Any) -> Array:
    """Each row's log-likelihood, from `nloglikeobs`."""
    return -np.asarray(self.nloglikeobs(self._vector(params)))


def _loglike(self: Any, params: Any) -> float:
    """The sum of `loglikeobs`."""
    return float(np.sum(self.loglikeobs(self._vector(params))))


def _differences(model: Any, params: Any) -> Point:
    at = model._vector(params)
    with np.errstate(all="ignore"):
        return replace(function_problem(model, at), score=None, hessian=None).objective({}).point(at)


def _score(self: Any, params: Any) -> Array:
    """The gradient of `loglike`, by differences."""
    return _differences(self, params).score


def _hessian(self: Any, params: Any) -> Array:
    """The second derivatives of `loglike`, by differences."""
    return -_differences(self, params).information


def _score_obs(self: Any, params: Any) -> Array:
    """The gradient of each of `loglikeobs`, by differences."""
    return approx_fprime(self._vector(params), self.loglikeobs, centered=True)


def _no_score_obs(self: Any, params: Any) -> Array:
    """Refused, since the subclass states only the total log-likelihood."""
    raise DataError(f"{type(self).__name__} has its own loglike but no loglikeobs, so its rows have no scores.")


def function_problem(model: Any, start: Array) -> FunctionProblem:
    """A subclass's likelihood as a plain function, with whichever derivatives the subclass supplies."""
    cls, frozen, mark = type(model), copy(model), model.settings.get(OWN_LIKELIHOOD)

    def loglike(params: Array) -> float:
        if isinstance(mark, Unavailable):
            raise DataError("This needs the subclass's own likelihood, which is gone or has changed since the fit.")
        return float(frozen.loglike(params.copy()))

    def supplied(name: str) -> Callable[[Array], Array] | None:
        method = getattr(frozen, name)
        return (lambda params: np.asarray(method(params.copy()), dtype=float)) if overrides(cls, name) else None

    unbounded = np.full(len(start), np.inf)
    return FunctionProblem(loglike, supplied("score"), supplied("hessian"), -unbounded, unbounded, start)


def own_attributes(model: Any) -> dict[str, Any]:
    """What a subclass has put on one of its models."""
    return {
        name: value
        for name, value in vars(model).items()
        if name not in _OURS and not isinstance(getattr(type(model), name, None), cached_property)
    }


def row_wise_attributes(model: Any) -> list[str]:
    """Those of a subclass's attributes that have a value for each row, and so go with the data."""
    size = model._spec.dataset.size
    return [name for name, value in own_attributes(model).items() if getattr(value, "shape", ())[:1] == (size,)]


def construct(cls: Any, build: Build, options: dict[str, Any]) -> Any:
    """A model from a formula, by way of a subclass's constructor if it has one, which is given the design."""
    model = object.__new__(cls)
    if not cls._has_own_init:
        build(model, options)
        return model
    # The parent may be unable to read the formula without the options that the constructor adds.
    draft, endog, exog = object.__new__(cls), object(), object()
    with suppress(DataError):
        build(draft, {name: value for name, value in options.items() if name in cls._option_names()})
        index = draft.data.row_labels
        endog = pd.Series(draft.endog, index, name=draft.endog_names) if draft.endog.ndim == 1 else draft.endog
        exog = pd.DataFrame(draft.exog, index, draft.exog_names[: draft.exog.shape[1]])
    model._from_formula = build, endog, exog
    model.__init__(endog, exog, **options)
    if "_spec" not in vars(model):
        raise DataError(f"{cls.__name__}.__init__ must call super().__init__(endog, exog, ...).")
    return model


def built_from_formula(model: Any, endog: Any, exog: Any, options: dict[str, Any]) -> bool:
    """Finish what `construct` began, unless the subclass has handed on other data than it was given."""
    if "_from_formula" not in vars(model):
        return False
    build, *given = vars(model).pop("_from_formula")
    if not all(passed is own or np.array_equal(passed, own) for passed, own in zip((endog, exog), given)):
        return False
    build(model, options)
    return True
