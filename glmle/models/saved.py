"""Bringing back a saved model or fit."""

from __future__ import annotations

from typing import Any

from glmle import storage
from glmle.design.basis import Basis
from glmle.design.dataset import Dataset
from glmle.design.expression import Expression, Unavailable
from glmle.design.layout import Layout, Subterm
from glmle.design.reading import Variable
from glmle.design.recipe import Recipe
from glmle.inference.covariance import Covariance
from glmle.inference.fit import Fit
from glmle.likelihood import Coordinates
from glmle.models.censoring import CensoredOutcome
from glmle.models.continuous import Censored, Gamma, Normal, Tobit
from glmle.models.custom import MLE
from glmle.models.discrete import Logit, NegativeBinomial, Poisson, Probit
from glmle.models.function import Function
from glmle.models.glm import GLM
from glmle.models.outcomes import BinomialOutcome, CustomOutcome, NumericOutcome
from glmle.optimize.estimate import Estimate, Limit
from glmle.results import MLEResults

MODELS = (Logit, Probit, Poisson, NegativeBinomial, Normal, Gamma, Tobit, Censored, GLM, MLE, Function)

# The names and fields of these records are the saved format: a change to one needs a new version and a migration.
storage.register(Dataset, Recipe, Variable, Expression, Unavailable, Layout, Subterm)
storage.register(BinomialOutcome, NumericOutcome, CensoredOutcome, CustomOutcome)
storage.register(Estimate, Limit, Coordinates, Basis, Covariance)


def restore(state: dict[str, Any]) -> Any:
    """The model or the results that a pickle describes."""
    contents = storage.unstamped(state)
    saved = contents["model"]
    cls = saved["subclass"] if isinstance(saved["subclass"], type) else {m.__name__: m for m in MODELS}[saved["class"]]
    model: Any = object.__new__(cls)
    model._restore(saved)
    if "estimate" not in contents:
        return model
    fit = Fit(model._spec, contents["estimate"], contents["figures"])
    return MLEResults(model, fit, contents["covariance"], contents["use_t"])
