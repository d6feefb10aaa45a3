"""Tests of terms, and the choice between models."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from glmle.errors import DataError
from glmle.inference import ratio_tests
from glmle.inference.submodels import Submodel
from glmle.inference.terms import Term, terms_of
from glmle.results.core import Estimates


class Selection(Estimates):
    def _without(self, terms: list[Term]) -> Submodel:
        return Submodel.of(self._fit, np.array([j for term in terms for j in term.positions], dtype=np.intp))

    def anova(self, test: str | None = None) -> pd.DataFrame:
        """Tests of adding each term in turn, in R's order.

        Parameters
        ----------
        test : {"chi2", "F", "rao"}, optional
            The likelihood ratio, which R's ``"Chisq"`` and ``"LRT"`` also name; its F form, which is the default
            where a GLM's dispersion is estimated; or Rao's score test.

        Returns
        -------
        DataFrame
            By term: ``df``, the drop in ``deviance``, ``statistic`` and ``pvalue``.
        """
        self._require_likelihood("anova()")
        test, terms = ratio_tests.chosen_test(self._fit, test), [term for term in terms_of(self._fit) if term.factors]
        models = [self._without(terms[k:]) for k in range(len(terms) + 1)]
        return ratio_tests.sequential(models, [term.name for term in terms], test)

    def drop1(self, test: str | None = None, *, k: float = 2.0) -> pd.DataFrame:
        """Tests of dropping each term that no interaction contains, on the same rows.

        Parameters
        ----------
        test : optional
            As for `anova`.
        k : float
            What `aic` charges for each parameter; ``log(nobs)`` makes it BIC.

        Returns
        -------
        DataFrame
            The columns of `anova`, and the ``aic`` of the model without the term.
        """
        self._require_likelihood("drop1()")
        test, terms = ratio_tests.chosen_test(self._fit, test), [term for term in terms_of(self._fit) if term.factors]
        outer = [term for term in terms if not any(other.contains(term) for other in terms)]
        changes = {term.name: (self._without([term]), Submodel.of(self._fit)) for term in outer}
        return ratio_tests.single_terms(self._fit, changes, test, k)


def lr_test(*fits: Any, test: str | None = None) -> pd.Series | pd.DataFrame:
    """Test each fit against the next, which contains it, by their likelihood ratio.

    Parameters
    ----------
    *fits : MLEResults
        Two or more fits to the same rows, from the smallest to the largest. A Poisson may be tested against a negative
        binomial, with the p-value corrected for the boundary, an exponential against a Weibull, a gamma or a Gompertz,
        and an exponential, Weibull, log-normal or gamma against a generalised gamma.
    test : optional
        As for `MLEResults.anova`. Any dispersion is that of the largest fit.

    Returns
    -------
    Series or DataFrame
        ``df``, the drop in ``deviance``, ``statistic`` and ``pvalue``. With more than two fits, a row for each after
        the first.

    Raises
    ------
    DataError
        If the fits use different rows, are not nested, or have sampling weights or a robust covariance.
    """
    for fit in fits:
        if not isinstance(fit, Selection):
            raise DataError(f"lr_test takes glmle fits, and test= by name, but was given a {type(fit).__name__}.")
        fit._require_likelihood("A likelihood-ratio test")
    if len(fits) < 2:
        raise DataError("lr_test needs at least two fits. For the terms of one, use its anova() or drop1().")
    table = ratio_tests.lr_test([fit._fit for fit in fits], test)
    return table.iloc[0].rename(None) if len(fits) == 2 else table
