"""A model's terms, as tests and model choice see them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from glmle.arrays import Array
from glmle.design.equation import Equation
from glmle.inference.fit import Fit


class Term(NamedTuple):
    name: str
    equation: Equation
    # Empty for an intercept.
    factors: frozenset[str]
    positions: Array

    def contains(self, other: Term) -> bool:
        """Whether it is an interaction of the other with something more."""
        return self.equation is other.equation and other.factors < self.factors


def terms_of(fit: Fit) -> list[Term]:
    """Every equation's terms, in R's order."""
    terms = []
    for equation in fit.spec.equations:
        constants, start = equation.layout.constants.tolist(), equation.positions.start
        for factors, positions in equation.layout.term_positions.items():
            if constants and positions.tolist() == constants:
                name, factors = equation.parameter_names[constants[0]], ()
            else:
                name = equation.named(":".join(factors))
            terms.append(Term(name, equation, frozenset(factors), positions + start))
    return terms


def slopes_of(equations: list[Equation]) -> list[int]:
    """The positions of these equations' coefficients, without intercepts and cuts."""
    each = (np.setdiff1d(np.arange(e.positions.start, e.positions.stop), e.constants) for e in equations)
    return [int(j) for positions in each for j in positions]
