"""Maximum-likelihood regression from formulas: discrete, censored, selection and panel models, with R's numbers."""

from typing import Any

from glmle.distributions.base import Derivatives, Distribution
from glmle.errors import ConvergenceError, DataError, NoEstimateError, SeparationWarning
from glmle.models import saved
from glmle.models.beta import Beta
from glmle.models.choice import MNLogit, Ordered
from glmle.models.conditional import ConditionalLogit
from glmle.models.continuous import Censored, Gamma, Normal, Tobit
from glmle.models.correlated import BivariateProbit, Heckman, IVProbit, IVTobit
from glmle.models.custom import MLE
from glmle.models.discrete import Logit, NegativeBinomial, Poisson, Probit
from glmle.models.function import maximize
from glmle.models.glm import GLM
from glmle.models.two_part import Hurdle, ZeroInflated
from glmle.report.side_by_side import table
from glmle.results import MLEResults, lr_test, vuong

__version__ = "0.2.0"

__all__ = [
    "GLM",
    "MLE",
    "Beta",
    "BivariateProbit",
    "Censored",
    "ConditionalLogit",
    "ConvergenceError",
    "DataError",
    "Derivatives",
    "Distribution",
    "Gamma",
    "Heckman",
    "Hurdle",
    "IVProbit",
    "IVTobit",
    "Logit",
    "MLEResults",
    "MNLogit",
    "NegativeBinomial",
    "NoEstimateError",
    "Normal",
    "Ordered",
    "Poisson",
    "Probit",
    "SeparationWarning",
    "Tobit",
    "ZeroInflated",
    "lr_test",
    "maximize",
    "table",
    "vuong",
]


def _restore(state: dict[str, Any]) -> Any:
    """Every pickle names this function and no other part of glmle, so it must keep its name and place."""
    return saved.restore(state, {name: globals()[name] for name in __all__})
