"""What only a fit with absorbed effects has."""

from __future__ import annotations

from typing import Self

import pandas as pd

from glmle.inference.absorbed.bias import bias_corrected
from glmle.inference.absorbed.values import fixed_effects
from glmle.inference.covariance import covariance, stated_options
from glmle.results.core import Estimates


class Absorbed(Estimates):
    @property
    def fixed_effects(self) -> dict[str, pd.Series]:
        """The absorbed effects: for each factor after the formula's bar, a Series by level.

        The factor with the most levels has the intercept. In each other one, the first level of each set that the
        rows link is zero. A level that is predicted perfectly is infinite, and one left undetermined is NaN.
        """
        if not self._fit.spec.absorbed:
            raise AttributeError("Only a fit with absorbed effects, as in 'y ~ x | firm', has fixed_effects.")
        return fixed_effects(self._fit)

    def bias_corrected(self) -> Self:
        """A binary model's fit with Fernandez-Val and Weidner's correction for the bias of short panels.

        It is for one or two absorbed factors and strictly exogenous regressors, so not for a lagged response. The
        effects are estimated again at the corrected coefficients, and the covariance is of the same kind.
        Margins and marginal effects have their own correction, for the error of the effects.

        Returns
        -------
        MLEResults
            It is not a maximum, so it has Wald tests and no likelihood ratios.
        """
        fit, old = bias_corrected(self._fit), self._uncertainty.covariance
        return type(self)(
            self.model, fit, covariance(fit, self.model._information, old.kind, stated_options(old)), self.use_t
        )
