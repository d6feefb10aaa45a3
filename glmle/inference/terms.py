"""A model's terms, as tests and model choice see them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from glmle.arrays import Array
from glmle.design.equation import Equation
from glmle.errors import DataError
from glmle.inference.fit import Fit


class Term(NamedTuple):
    name: str
    # Which of the model's formulas it is in; 0 is the model's own. Then the first equation of that formula.
    formula: int
    equation: Equation
    # Empty for an intercept.
    factors: frozenset[str]
    positions: Array

    def contains(self, other: Term) -> bool:
        """Whether it is an interaction of the other with something more."""
        return self.formula == other.formula and other.factors < self.factors

    def spans_absent_term(self, terms: list[Term]) -> bool:
        """Whether its columns also stand for a simpler term that the formula lacks, as g's do in "0 + g"."""
        present = {term.factors for term in terms if term.formula == self.formula}
        return any(self.factors - {name} not in present for name in self.factors & self.equation.layout.levels.keys())


def terms_of(fit: Fit) -> list[Term]:
    """Every formula's terms, in R's order. Where each outcome has an equation, a term is in them all."""
    equations = fit.spec.equations
    if not equations:
        raise DataError("A plain function has no terms.")
    sharing = [each for each in equations if each.role == "location"] if equations[0].name else equations[:1]
    terms = []
    for formula, group in enumerate([sharing, *([each] for each in equations[len(sharing) :])]):
        first = group[0]
        constants = first.layout.constants.tolist()
        for factors, positions in first.layout.term_positions.items():
            if constants and positions.tolist() == constants:
                name, factors = (first.parameter_names if formula else first.layout.names)[constants[0]], ()
            else:
                name = first.named(":".join(factors)) if formula else ":".join(factors)
            everywhere = np.concatenate([positions + each.positions.start for each in group])
            terms.append(Term(name, formula, first, frozenset(factors), everywhere))
    return terms


def remaining(terms: list[Term], dropped: list[Term]) -> dict[int, tuple[tuple[str, ...], ...]]:
    """What is left of each formula that loses a term. A spread that had a level of its own keeps one."""
    names = {term.name for term in dropped}
    left: dict[int, tuple[tuple[str, ...], ...]] = {}
    for term in dropped:
        kept = [
            tuple(sorted(each.factors)) for each in terms if each.formula == term.formula and each.name not in names
        ]
        had_level = term.equation.role == "spread" and term.factors <= term.equation.layout.levels.keys()
        left[term.formula] = tuple(dict.fromkeys([*left.get(term.formula, ()), *[()] * had_level, *kept]))
    return left


def slopes_of(equations: list[Equation]) -> list[int]:
    """The positions of these equations' coefficients, without intercepts and cuts."""
    each = (np.setdiff1d(np.arange(e.positions.start, e.positions.stop), e.constants) for e in equations)
    return [int(j) for positions in each for j in positions]
