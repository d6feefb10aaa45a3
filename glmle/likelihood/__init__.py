"""From rows' derivatives in the predictors to sums in the coefficients. This layer knows no particular distribution."""

from glmle.algebra import consecutive
from glmle.distributions.derivatives import pairs
from glmle.likelihood.coordinates import Coordinates
from glmle.likelihood.objective import Likelihood, Objective, Point, chain_rule, row_derivatives
from glmle.likelihood.problem import Problem

__all__ = [
    "Coordinates",
    "Likelihood",
    "Objective",
    "Point",
    "Problem",
    "chain_rule",
    "consecutive",
    "pairs",
    "row_derivatives",
]
