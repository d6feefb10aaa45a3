"""Bringing back a saved model or fit."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from glmle.design.expression import Unavailable
from glmle.design.extracts import distrusted
from glmle.design.probes import CHANGED, agree, is_code, own_code
from glmle.errors import DataError
from glmle.inference.fit import Fit
from glmle.models.base import Model
from glmle.models.function import Function
from glmle.results import MLEResults
from glmle.storage import document_of
from glmle.storage.estimate import objective_of, read_covariance, read_fit


def restore(state: dict[str, Any], public: Mapping[str, Any]) -> Model | MLEResults:
    """The model or the results that a pickle describes, given the package's public names."""
    document = document_of(state)
    saved = document["model"]
    model = _model(saved, public)
    now = model._checksums()
    changed = [name for name, then in saved["checksums"].items() if name in now and not agree(now[name], then)]
    if changed:
        saved = _refusing(saved, changed)
        model = _model(saved, public)
    if "fit" not in document:
        return model

    fit = read_fit(document["fit"], model._fitted_spec(document["fit"]["solution"]))
    if _has_moved(model, fit):
        # Whatever has no checksum or fitted values of its own to clear it is under suspicion.
        suspects = [name for name in model._likelihood_settings if not isinstance(saved["settings"][name], Unavailable)]
        model = _model(_refusing(saved, [name for name in suspects if is_code(saved["settings"][name])]), public)
        for variable in _unchecked_variables(model):
            variable.expression = distrusted(variable.expression)
        fit = read_fit(document["fit"], model._fitted_spec(document["fit"]["solution"]))
    return MLEResults(model, fit, read_covariance(document["covariance"]), document["use_t"])


def _model(saved: dict[str, Any], public: Mapping[str, Any]) -> Model:
    name = saved["class"]
    if name not in public:
        raise DataError(f"This is a {name} model, which this glmle does not have. Upgrade glmle.")
    cls = saved["subclass"] if isinstance(saved["subclass"], type) else public[name]
    model = object.__new__(Function if name == "maximize" else cls)
    model._restore(saved)
    return model


def _refusing(saved: dict[str, Any], names: list[str]) -> dict[str, Any]:
    return saved | {"settings": saved["settings"] | {name: Unavailable(f"{name}= {CHANGED}") for name in names}}


def _unchecked_variables(model: Model) -> list[Any]:
    """The variables whose fitted values must come from a user's function, as they do in format 1."""
    spec = model._spec
    if spec.function or spec.dataset.source is None or spec.dataset.extract is not None:
        return []
    return [variable for variable in spec.dataset.recipe.variables.values() if own_code(variable.expression)]


def _has_moved(model: Model, fit: Fit) -> bool:
    """Whether the user's functions now give the estimate another log-likelihood."""
    if not model._likelihood_settings and not _unchecked_variables(model):
        return False
    try:
        with np.errstate(all="ignore"):
            value = objective_of(model._spec, fit.estimate).value(fit.estimate.theta)
    except DataError:
        # The rows or a function are gone, and whatever needs them will say so.
        return False
    except Exception:
        return True
    return not math.isclose(value, fit.estimate.value, rel_tol=1e-9, abs_tol=1e-9)
