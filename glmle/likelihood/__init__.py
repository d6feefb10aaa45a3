"""From rows' derivatives in the predictors to sums in the coefficients. This layer knows no particular distribution."""

from glmle.likelihood.coordinates import Coordinates
from glmle.likelihood.objective import Likelihood, Objective, Point, chain_rule, row_derivatives
from glmle.likelihood.problem import Problem

__all__ = ["Coordinates", "Likelihood", "Objective", "Point", "Problem", "chain_rule", "row_derivatives"]
