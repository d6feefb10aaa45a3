"""Covariance, intervals and tests."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from glmle.adapter.hypotheses import ContrastResults, WaldTestResults, each_test, joint_test, table_of_tests
from glmle.arrays import Array
from glmle.errors import check_choice
from glmle.inference import wald
from glmle.inference.covariance import covariance
from glmle.results.measures import Measures


class Inference(Measures):
    @property
    def cov_type(self) -> str:
        """The kind of covariance."""
        return self._uncertainty.covariance.kind

    @property
    def cov_description(self) -> str:
        """The kind of covariance in words, with its clusters, lags or resamples."""
        return self._uncertainty.covariance.description

    def get_robustcov_results(self, cov_type: str = "HC1", use_t: bool | None = None, **options: Any) -> Self:
        """The same fit with another covariance, which every test, interval, prediction and effect then uses.

        Parameters
        ----------
        cov_type : str
            ``"observed"``, ``"expected"``, ``"opg"``, ``"HC0"`` to ``"HC3"``, Stata's ``"robust"``, ``"cluster"``,
            ``"survey"``, ``"HAC"`` or ``"bootstrap"``. A kind that is not defined for the model is refused.
        use_t : bool, optional
            Use t and F tests, on `df_resid_inference` degrees of freedom. A survey does so by default.
        **options
            For ``"cluster"``: ``groups``, a row-wise value, or several as a list or as ``"a + b"``; and ``fix=False``
            to leave a negative variance NaN. For ``"survey"``: ``groups``, ``strata``, ``fpc`` and ``lonely``.
            For ``"HAC"``: ``maxlags``. For ``"bootstrap"``: ``reps`` (999), ``seed`` (0), ``progress`` and ``groups``.

        Returns
        -------
        MLEResults
        """
        other = covariance(self._fit, self.model._information, cov_type, options)
        if use_t is None and "survey" not in (self.cov_type, other.kind):
            use_t = self.use_t
        return type(self)(self.model, self._fit, other, use_t)

    def cov_params(self, r_matrix: Any = None, column: Any = None) -> Any:
        """The covariance of the estimates, of the contrasts in `r_matrix`, or of the parameters in `column`."""
        if r_matrix is not None:
            return self._uncertainty.of(wald.constraints(r_matrix, self._names)[0])
        positions = self._positions(column)
        matrix = self._uncertainty.of_params[np.ix_(positions, positions)]
        if column is not None and not np.ndim(column):
            return matrix[0, 0]
        return pd.DataFrame(matrix, self._index[positions], self._index[positions]) if self.model._labelled else matrix

    def conf_int(self, alpha: float = 0.05, method: str | None = None, params: Any = None) -> Any:
        """Confidence intervals, in the columns 0 and 1.

        Parameters
        ----------
        alpha : float
            One minus the level.
        method : {"wald", "profile"}, optional
            A profile-likelihood interval refits the model. It holds at a limit and on the boundary, and under
            Firth's penalty it is penalised too, and is the default. Its cut-off is normal, as in R.
        params : str or list, optional
            Only these parameters.
        """
        positions = self._positions(params)
        ends = self._coefficients(method).intervals(positions, alpha)
        return pd.DataFrame(ends, self._index[positions]) if self.model._labelled else ends

    def ratios(self, alpha: float = 0.05, method: str | None = None, *, kind: str | None = None) -> pd.DataFrame:
        """The exponentiated coefficients of every equation that has them: odds, risk, rate, hazard or time ratios.

        Parameters
        ----------
        alpha, method
            As for `conf_int`. The p-value comes from the same test as the interval.
        kind : {"hazard"}, optional
            Hazard ratios in place of time ratios, for a Weibull or an exponential model.

        Returns
        -------
        DataFrame
            The columns ``estimate``, ``lower``, ``upper`` and ``pvalue``, whose heading names the kind of ratio.
            An intercept's row is the baseline itself.
        """
        if kind is not None:
            check_choice("kind", kind, ["hazard"])
        return self._coefficients(method).ratios(alpha, kind)

    def delta_method(self, function: Callable[[pd.Series], Any], alpha: float = 0.05) -> pd.DataFrame:
        """Estimate any smooth function of the parameters, with its standard error and Wald interval.

        Parameters
        ----------
        function : callable
            Takes the parameters as a Series. It returns a number, a sequence, a dict or a Series.
        alpha : float

        Returns
        -------
        DataFrame
            A row for each value, with the columns of `summary_frame`.
        """
        index = self._index

        def evaluate(params: Array) -> Any:
            return function(pd.Series(params, index) if self.model._labelled else params.copy())

        def as_array(values: Any) -> Array:
            return np.array(list(values.values()) if isinstance(values, Mapping) else values, dtype=float).ravel()

        with np.errstate(all="ignore"):
            first = evaluate(self._fit.estimate.solution)
        values, errors = wald.delta_method(self._uncertainty, lambda params: as_array(evaluate(params)))
        return self._reference.table(values, errors, alpha, list(first.keys()) if hasattr(first, "keys") else None)

    def _df(self, use_t: bool | None) -> float | None:
        return self.df_resid_inference if (self.use_t if use_t is None else use_t) else None

    def _joint(self, hypothesis: Any) -> tuple[float, int]:
        return wald.joint_statistic(self._uncertainty, *wald.constraints(hypothesis, self._names))

    def t_test(self, r_matrix: Any, *, use_t: bool | None = None) -> ContrastResults:
        """Test each of some linear hypotheses, given as text such as ``"x = 2 * z"``, a matrix R, or ``(R, q)``."""
        matrix, values = wald.constraints(r_matrix, self._names)
        effects, errors = wald.contrast_values(self._uncertainty, matrix), self._uncertainty.errors(matrix)
        return each_test(effects, errors, values, self._df(use_t))

    def wald_test(self, r_matrix: Any, *, use_f: bool | None = None, scalar: bool = True) -> ContrastResults:
        """Test some linear hypotheses jointly; they are given as for `t_test`. The statistic is always a scalar."""
        return joint_test(*self._joint(r_matrix), self._df(use_f))

    def f_test(self, r_matrix: Any) -> ContrastResults:
        """`wald_test` as an F test."""
        return self.wald_test(r_matrix, use_f=True)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> WaldTestResults:
        """A joint Wald test of each term's columns, leaving out aliased ones. The options are statsmodels'."""
        contrasts = wald.term_contrasts(self._fit, skip_single, combine_terms or ()) | dict(extra_constraints or ())
        return table_of_tests({name: self._joint(each) for name, each in contrasts.items()}, self._df(None))
