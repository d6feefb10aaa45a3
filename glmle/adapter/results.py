"""Results as statsmodels' own tools see them."""

from __future__ import annotations

from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from statsmodels.base.model import GenericLikelihoodModelResults
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.stats.contrast import MultiCompResult, t_test_multi

from glmle.arrays import Array
from glmle.design.layout import LEVEL
from glmle.errors import DataError, check_choice
from glmle.inference.fit import Fit


# stargazer accepts only a ResultsWrapper. Its proxying is switched off, since these results carry their own labels.
class ResultsAdapter(GenericLikelihoodModelResults, ResultsWrapper):
    """statsmodels' other names for what the results have."""

    _fit: Fit

    __getattribute__ = object.__getattribute__
    __dir__ = object.__dir__

    @property
    def _results(self) -> Self:
        """The same with arrays for labelled values, which is what statsmodels' tools expect inside a wrapper."""
        bare = copy(self)
        bare.model = copy(self.model)
        bare.model._labelled = False
        return bare

    def t_test_pairwise(
        self, term_name: str, method: str = "hs", alpha: float = 0.05, factor_labels: Any = None
    ) -> Any:
        """Compare each pair of a factor's levels, with p-values corrected by a method of statsmodels' multipletests.

        A factor in another equation goes by that equation's name too, as in ``"log_scale:g"``.
        """
        factors = {
            equation.named(each.term[0]): (equation, each)
            for equation in self._fit.spec.equations
            for each in equation.layout.subterms
            if len(each.term) == 1 and each.codings and each.term[0] != LEVEL
        }
        check_choice("term_name", term_name, factors)
        equation, subterm = factors[term_name]
        levels = equation.layout.levels[subterm.term[0]]
        labels = [str(label) for label in (levels if factor_labels is None else factor_labels)]
        if len(labels) != len(levels):
            raise DataError(f"factor_labels has {len(labels)} labels for {len(levels)} levels.")
        coding = subterm.codings[subterm.term[0]].toarray()
        of_levels = np.zeros((len(levels), len(self._fit.spec.names)))
        of_levels[:, equation.positions.start + subterm.positions] = coding
        earlier, later = np.triu_indices(len(levels), 1)
        contrasts = of_levels[later] - of_levels[earlier]
        names = [f"{labels[b]}-{labels[a]}" for a, b in zip(earlier, later)]
        table = t_test_multi(self, contrasts, method=method, alpha=alpha, contrast_names=names)
        return MultiCompResult(
            result_frame=table, contrasts=contrasts, term=term_name, contrast_labels=names, term_encoding_matrix=coding
        )

    def _matrix(self, cov_type: str) -> Array:
        return np.asarray(self.get_robustcov_results(cov_type).cov_params())

    @property
    def normalized_cov_params(self) -> Any:
        """The covariance, over a GLM's dispersion."""
        return self.cov_params() / self._fit.dispersion

    @property
    def covjac(self) -> Array:
        """statsmodels' name for the "opg" covariance."""
        return self._matrix("opg")

    @property
    def covjhj(self) -> Array:
        """statsmodels' name for the "HC0" covariance."""
        return self._matrix("HC0")

    @property
    def bsejac(self) -> Array:
        """The standard errors from `covjac`."""
        return np.sqrt(self.covjac.diagonal())

    @property
    def bsejhj(self) -> Array:
        """The standard errors from `covjhj`."""
        return np.sqrt(self.covjhj.diagonal())

    def _finite_params(self) -> Array:
        if self._fit.estimate.limit is not None:
            raise DataError("The model's own methods need finite parameters, and some estimates are infinite.")
        return self._fit.estimate.solution

    @property
    def hessv(self) -> Array:
        """The model's Hessian at the estimates."""
        return self.model.hessian(self._finite_params())

    @property
    def score_obsv(self) -> Array:
        """Each row's score at the estimates."""
        return self.model.score_obs(self._finite_params())

    def bootstrap(self, *args: Any, **options: Any) -> Any:
        """Refused, since statsmodels' version resamples neither weights nor offsets."""
        raise DataError("Use get_robustcov_results('bootstrap', reps=..., seed=...) instead of bootstrap().")

    def get_nlfun(self, fun: Any) -> pd.DataFrame:
        """statsmodels' name for `delta_method`."""
        return self.delta_method(fun)

    def initialize(self, *args: Any, **options: Any) -> None:
        """Refused: results come from a model's ``fit``."""
        raise DataError("Results cannot be initialised again; call the model's fit().")
