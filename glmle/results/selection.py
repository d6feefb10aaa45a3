"""Tests of terms, and the choice between models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

import pandas as pd

from glmle.design.formula import Formula, Side, may_have_dot
from glmle.errors import DataError, check_choice
from glmle.inference import normal_error, ratio_tests, term_selection
from glmle.inference.absorbed.bias import BIAS_CORRECTED
from glmle.inference.covariance import default_use_t, is_default
from glmle.inference.groupings import require_labels_for
from glmle.inference.vuong import vuong as vuong_test
from glmle.results.core import Estimates

FIT_OPTIONS = ("cov_type", "cov_kwds", "method", "penalty", "use_t", "maxiter", "tol", "start_params")


class Selection(Estimates):
    def _restater(self, eval_env: Any = 0) -> term_selection.Restater:
        """For a public method to call, since the scope is that of the method's caller."""
        scope = self.model._caller_scope(eval_env, 2)
        return term_selection.Restater(self.model, scope, firth=self._fit.estimate.penalty is not None)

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
        return term_selection.anova(self._fit, self._restater(), ratio_tests.chosen_test(self._fit, test))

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
        return term_selection.drop1(self._fit, self._restater(), ratio_tests.chosen_test(self._fit, test), k)

    def add1(
        self, scope: str | Sequence[str], test: str | None = None, *, k: float = 2.0, eval_env: Any = 0
    ) -> pd.DataFrame:
        """Tests of adding each term that the model lacks, if it has the simpler terms of `scope` that this contains.

        If the new terms have missing values, every model is fitted without those rows, and a warning says so.

        Parameters
        ----------
        scope : str or list of str
            The largest model, as in ``"~ . + z + x:g"``; or the terms themselves.
        test, k
            As for `drop1`.
        eval_env
            As for ``from_formula``.

        Returns
        -------
        DataFrame
            The columns of `anova`, and the ``aic`` of the model with the term.
        """
        self._require_likelihood("add1()")
        return term_selection.add1(
            self._fit, self._restater(eval_env), scope, ratio_tests.chosen_test(self._fit, test), k
        )

    def step(
        self,
        scope: str | Mapping[str, str] | None = None,
        direction: str | None = None,
        *,
        k: float = 2.0,
        trace: bool = False,
        eval_env: Any = 0,
    ) -> Self:
        """Choose the formula's terms by AIC, one at a time as R's ``step`` does, keeping to the same rows.

        Parameters
        ----------
        scope : str or dict, optional
            The largest model, as in ``"~ .^2"``; or ``{"lower": ..., "upper": ...}``. By default, the model itself.
        direction : {"both", "backward", "forward"}, optional
            By default both if there is a scope, and otherwise backward.
        k : float
            What AIC charges for each parameter; ``log(nobs)`` makes it BIC.
        trace : bool
            Print each step.
        eval_env
            As for ``from_formula``.

        Returns
        -------
        MLEResults
            The fit of the chosen model. Its tests and intervals take no account of the choosing.
        """
        self._require_likelihood("step()")
        direction = direction or ("backward" if scope is None else "both")
        check_choice("direction", direction, ["both", "backward", "forward"])
        for step in term_selection.steps(self._fit, self._restater(eval_env), scope, direction, k):
            if trace:
                print(f"AIC {step.aic:.2f}  {step.change}")
        return self if step.model is self.model else self._fitted_alike(step.model, {})

    def normality_test(self) -> pd.Series:
        """The score test that a Tobit's or a probit's latent error has a normal's skewness and kurtosis.

        It is Bera, Jarque and Lee's, with the expected information.

        Returns
        -------
        Series
            ``statistic``, ``df`` and ``pvalue``.
        """
        normal_error.require_normal_error(self._fit, "normality_test()")
        self._require_likelihood("normality_test()")
        return normal_error.normality_test(self._fit)

    def variance_test(self, scale: str | None = None, *, eval_env: Any = 0) -> pd.Series:
        """The score test that a Tobit's or a probit's latent error has one variance.

        Parameters
        ----------
        scale : str, optional
            A formula such as ``"~ z"`` for the log scale under the alternative. By default, the model's regressors,
            for which a dot also stands.
        eval_env
            As for ``from_formula``.

        Returns
        -------
        Series
            As `normality_test` does.
        """
        normal_error.require_normal_error(self._fit, "variance_test()")
        self._require_likelihood("variance_test()")
        if scale is None:
            return normal_error.variance_test(self._fit, None)
        restater = self._restater(eval_env)
        if may_have_dot(scale):
            scale = Formula("", (), Side(restater.formula.right.terms)).updated(scale).text
        wider = self.model._restated(restater.formula.text, restater.scope, options={"scale": scale}, same_rows=True)
        return normal_error.variance_test(self._fit, wider._spec)

    def update(
        self, formula: str = ". ~ .", data: Any = None, *, same_rows: bool = False, eval_env: Any = 0, **options: Any
    ) -> Self:
        """Fit the model again with some changes, as R's ``update`` does. The rest stays, down to the covariance.

        Parameters
        ----------
        formula : str
            A dot stands for what the model has in that place, as in ``". ~ . + z - x"`` or ``"log(.) ~ ."``.
        data : DataFrame, optional
            Other data.
        same_rows : bool
            Leave out the rows that this fit left out, even if they are complete for the new formula.
        eval_env
            As for ``from_formula``.
        **options
            Options of the model, or of its ``fit``. None removes one. A dot works in ``scale="~ . + z"`` and the like.

        Returns
        -------
        MLEResults
        """
        if same_rows and data is not None:
            raise DataError("same_rows=True keeps to the rows of the fitted data, so it cannot go with data=.")
        how = {name: options.pop(name) for name in FIT_OPTIONS if name in options}
        restater = self._restater(eval_env)
        text, options = restater.updated(formula).text, restater.updated_options(options)
        model = self.model._restated(text, restater.scope, data=data, options=options, same_rows=same_rows)
        return self._fitted_alike(model, how, same_data=data is None)

    def _fitted_alike(self, model: Any, changes: dict[str, Any], same_data: bool = True) -> Self:
        estimate, covariance = self._fit.estimate, self._uncertainty.covariance
        how: dict[str, Any] = {"penalty": None if estimate.penalty is None else "firth"}
        if estimate.method == "irls":
            how["method"] = "irls"
        # What was only the default is left to the new model's.
        if self.use_t != default_use_t(self._fit, covariance):
            how["use_t"] = self.use_t
        if "cov_type" not in changes and not is_default(self._fit, self.model._information, covariance):
            if covariance.options is None and "cov_kwds" not in changes:
                raise DataError(f"The saved fit lacks the options of cov_type={covariance.kind!r}; pass cov_kwds=.")
            if "cov_kwds" not in changes:
                require_labels_for(model._spec.dataset, self._fit.spec.dataset, covariance.options or {}, same_data)
            how |= {"cov_type": covariance.kind, "cov_kwds": covariance.options}
        fitted = model.fit(**how | changes)
        return fitted.bias_corrected() if estimate.method == BIAS_CORRECTED and model._spec.absorbed else fitted


def lr_test(*fits: Any, test: str | None = None) -> pd.Series | pd.DataFrame:
    """Test each fit against the next, which contains it, by their likelihood ratio.

    Parameters
    ----------
    *fits : MLEResults
        Two or more fits to the same rows, from the smallest to the largest. A Poisson may be tested against a negative
        binomial, with the p-value corrected for the boundary, an exponential against a Weibull, a gamma or a Gompertz,
        and an exponential, Weibull, log-normal or gamma against a generalised gamma. So may a Tobit against Cragg's
        hurdle, and a count model against its inflation by a constant share of zeros.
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


def vuong(first: Any, second: Any, *, correction: str | None = None) -> pd.Series:
    """Vuong's test that two models, neither nested in the other, are equally close to the truth.

    Parameters
    ----------
    first, second : MLEResults
        Fits to the same rows and response.
    correction : {"aic", "bic"}, optional
        Charge each fit for its parameters as that criterion does.

    Returns
    -------
    Series
        The z ``statistic``, which is positive if `first` is the closer, and its two-sided ``pvalue``.

    Raises
    ------
    DataError
        If the fits use different rows, can be compared by `lr_test`, or have sampling weights or a robust covariance.
    """
    for fit in (first, second):
        if not isinstance(fit, Selection):
            raise DataError(f"vuong takes two glmle fits, but was given a {type(fit).__name__}.")
        fit._require_likelihood("Vuong's test")
    return vuong_test(first._fit, second._fit, correction)
