"""Dropping, adding and choosing terms, always on the same rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmle.design.formula import Formula, may_have_dot, parse_formula
from glmle.errors import ConvergenceError, DataError, NoEstimateError, check_keywords, warn
from glmle.inference import ratio_tests
from glmle.inference.fit import Fit
from glmle.inference.submodels import Submodel
from glmle.inference.terms import Term, remaining, terms_of
from glmle.optimize.request import Request

# The factors of a term of the model's own formula, as written.
Factors = tuple[str, ...]
MOST_STEPS = 1000


@dataclass
class Restater:
    """Fits a model with other terms, on its own rows."""

    model: Any
    # Where a new term's names are looked for, if they are not columns.
    scope: Any
    firth: bool

    @property
    def formula(self) -> Formula:
        if self.model.formula is None:
            raise DataError("This needs a model built by from_formula, and this one has no formula.")
        return parse_formula(self.model.formula)

    def updated(self, change: str) -> Formula:
        if not isinstance(change, str) or "~" not in change:
            raise DataError(f"A change of formula must be text such as '~ . + z', not {change!r}.")
        return self.formula.updated(change, self.model._implied_part())

    def updated_options(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """In the formula of a further equation too, a dot stands for what the model has in that place."""
        options, formulas = dict(changes), self.model._formulas()
        for name, change in changes.items():
            if may_have_dot(change) and "~" in (old := formulas.get(name) or "~ 1"):
                options[name] = parse_formula(old).updated(change).text
        return options

    def terms_in(self, change: str) -> list[Factors]:
        return sorted(filter(None, self.updated(change).right.terms), key=len)

    def restated(self, terms: Sequence[Factors] | None = None, **how: Any) -> Restater:
        formula = self.formula
        if terms is not None:
            formula = formula._replace(right=formula.right._replace(terms=tuple(terms)))
        options = self.model._implied_options()
        return replace(
            self, model=self.model._restated(formula.text, self.scope, same_rows=True, options=options, **how)
        )

    def fit(self) -> Fit:
        try:
            return self.model._maximised(Request(firth=self.firth))
        except (NoEstimateError, ConvergenceError) as error:
            error.add_note(f"That is in fitting {self.model.formula}.")
            raise


def _without(fit: Fit, restater: Restater, dropped: list[Term]) -> Submodel:
    """The formula without some terms. That is the same as holding their coefficients at zero, under most codings."""
    terms = terms_of(fit)
    if any(term.spans_absent_term(terms) for term in dropped) and all((left := remaining(terms, dropped)).values()):
        other = restater.model._restated(restater.model.formula, restater.scope, same_rows=True, terms=left)
        recoded = replace(restater, model=other)
        if len(other.exog_names) != len(fit.spec.names) - sum(len(term.positions) for term in dropped):
            if restater.firth:
                raise DataError(
                    f"Under Firth's penalty, {dropped[0].name} can be tested only beside its simpler terms."
                )
            return Submodel.of(recoded.fit())
    return Submodel.of(fit, np.array([j for term in dropped for j in term.positions], dtype=np.intp))


def _terms_to_test(fit: Fit, only_own: bool) -> list[Term]:
    return [term for term in terms_of(fit) if term.factors and not (only_own and term.formula)]


def anova(fit: Fit, restater: Restater, test: str) -> pd.DataFrame:
    # Without its own terms, an equation that corrects the first would leave the model unidentified.
    terms = _terms_to_test(fit, fit.spec.distribution.corrects_first)
    with fit.spec.dataset.one_check():
        models = [_without(fit, restater, terms[k:]) for k in range(len(terms) + 1)]
        return ratio_tests.sequential(models, [term.name for term in terms], test)


def _droppable(fit: Fit) -> list[Term]:
    terms = _terms_to_test(fit, fit.spec.distribution.first_stage is not None)
    return [term for term in terms if not any(other.contains(term) for other in terms)]


def drop1(fit: Fit, restater: Restater, test: str, k: float) -> pd.DataFrame:
    with fit.spec.dataset.one_check():
        changes = {term.name: (_without(fit, restater, [term]), Submodel.of(fit)) for term in _droppable(fit)}
        return ratio_tests.single_terms(fit, changes, test, k)


def _addable(restater: Restater, scope: list[Factors]) -> list[Factors]:
    present = set(map(frozenset, restater.formula.right.terms))
    absent = [term for term in scope if frozenset(term) not in present]
    return [term for term in absent if not any(set(other) < set(term) for other in absent)]


def _on_common_rows(fit: Fit, restater: Restater, terms: list[Factors]) -> tuple[Fit, Restater]:
    """The model on the rows that are complete in some more terms too."""
    new = [name for term in terms for name in term if name not in fit.spec.dataset.recipe.variables]
    narrower = restater.restated(complete_in=new) if new else restater
    if narrower.model.nobs == fit.spec.nobs:
        return fit, restater
    warn(
        f"The terms to add have missing values, so every model is fitted to the {narrower.model.nobs} of "
        f"{fit.spec.nobs} observations that are complete in all of them."
    )
    return narrower.fit(), narrower


def add1(fit: Fit, restater: Restater, scope: str | Sequence[str], test: str, k: float) -> pd.DataFrame:
    if isinstance(scope, str) and "~" in scope:
        terms = _addable(restater, restater.terms_in(scope))
    else:
        listed = [scope] if isinstance(scope, str) else scope
        terms = [term for text in listed for term in _addable(restater, restater.terms_in(f"~ {text}"))]
    if not terms:
        raise DataError(f"scope={scope!r} has no term that the model lacks.")
    return _additions(*_on_common_rows(fit, restater, terms), terms, test, k)


def _additions(fit: Fit, restater: Restater, terms: list[Factors], test: str, k: float) -> pd.DataFrame:
    changes = {}
    for term in terms:
        wider = restater.restated([*restater.formula.right.terms, term])
        large, small = wider.fit(), Submodel.of(fit)
        # As in logistf, both models take the larger one's penalty; and a limit's score needs the larger's columns.
        if restater.firth or (test == "rao" and fit.estimate.limit is not None):
            small = _without(large, wider, [each for each in terms_of(large) if _is(each, term)])
        changes[":".join(term)] = small, Submodel.of(large)
    return ratio_tests.single_terms(fit, changes, test, k)


def _is(term: Term, factors: Factors) -> bool:
    return not term.formula and term.factors == frozenset(factors)


class Step(NamedTuple):
    model: Any
    aic: float
    change: str


def steps(fit: Fit, restater: Restater, scope: Any, direction: str, k: float) -> Iterator[Step]:
    """The start, and the model after each move."""
    if not np.isfinite(ratio_tests.criterion(fit, k)):
        raise DataError("step() needs an AIC, which a quasi family, a penalised fit and an exact fit do not have.")
    lower, upper = _bounds(restater, scope)
    lower += restater.model._required_terms()
    upper = [] if direction == "backward" else upper
    fit, restater = _on_common_rows(fit, restater, upper)
    aic = ratio_tests.criterion(fit, k)
    yield Step(restater.model, aic, restater.model.formula)
    for _ in range(MOST_STEPS):
        free = [term for term in _droppable(fit) if not term.formula and term.factors not in map(frozenset, lower)]
        move = _best_move(fit, restater, [] if direction == "forward" else free, _addable(restater, upper), k)
        if move is None:
            return
        restater = restater.restated(move[1])
        fit = restater.fit()
        aic, before = ratio_tests.criterion(fit, k), aic
        yield Step(restater.model, aic, move[0])
        # Where moves are ranked by an approximate AIC, R too ends with the first that turns out no better.
        if aic >= before + 1e-7:
            return


def _bounds(restater: Restater, scope: Any) -> tuple[list[Factors], list[Factors]]:
    """The terms that must stay, and those that may come in."""
    if not isinstance(scope, Mapping):
        return [], restater.terms_in("~ ." if scope is None else scope)
    check_keywords("scope", scope, ["lower", "upper"])
    lower, upper = (restater.terms_in(scope.get(name) or "~ 1") for name in ("lower", "upper"))
    present = set(map(frozenset, restater.formula.right.terms))
    if absent := [":".join(term) for term in lower if frozenset(term) not in present]:
        raise DataError(f"The lower scope has {', '.join(absent)}, which the model lacks.")
    return lower, upper


def _best_move(
    fit: Fit, restater: Restater, droppable: list[Term], addable: list[Factors], k: float
) -> tuple[str, list[Factors]] | None:
    """The change that lowers AIC most, with the terms that it leaves. A wholly aliased term goes first."""
    terms = list(restater.formula.right.terms)
    drops = [(f"- {term.name}", [each for each in terms if not _is(term, each)]) for term in droppable]
    # Unlike drop1, a move also takes the term out of any equation that follows the formula, as a first stage does.
    changes = {name: (Submodel.of(restater.restated(left).fit()), Submodel.of(fit)) for name, left in drops}
    table = ratio_tests.single_terms(fit, changes, "chi2", k)
    if len(aliased := np.flatnonzero(table["df"] == 0)):
        return drops[aliased[-1]]
    additions = _additions(fit, restater, addable, "chi2", k)
    moves = [None, *drops, *((f"+ {':'.join(term)}", [*terms, term]) for term in addable)]
    aics = [ratio_tests.criterion(fit, k), *table["aic"], *additions["aic"].where(additions["df"] > 0)]
    return moves[int(np.nanargmin(aics))]
