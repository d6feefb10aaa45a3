"""The results class as statsmodels and its neighbours see it, and its saved form."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.model import GenericLikelihoodModelResults
from statsmodels.base.wrapper import ResultsWrapper

from glmle.arrays import Array
from glmle.errors import DataError, check_choice
from glmle.results.reports import Reports
from glmle.results.selection import Selection
from glmle.storage import Saved, files
from glmle.storage.estimate import describe_covariance, describe_fit, read_fit


# stargazer accepts only a ResultsWrapper. Its proxying is switched off, since these results carry their own labels.
class MLEResults(Reports, Selection, GenericLikelihoodModelResults, ResultsWrapper):
    """The results of every model. Everything is computed on first use.

    Labelled input gives labelled output, and statsmodels' names mean what they do on its GLM results.
    """

    __getattribute__ = object.__getattribute__
    __dir__ = object.__dir__

    def save(self, fname: Any, remove_data: bool = False, keep: Any = ()) -> None:
        """Save the fit as plain, versioned data that later releases will read.

        The file holds the fitted rows of the columns that the model and its covariance read. If saving fails, an
        earlier file at the same path is left as it was.

        Parameters
        ----------
        fname : str, path or file
        remove_data : bool
            Save it as `remove_data` would leave it. This object keeps its data.
        keep : str or list of str
            More columns to save, such as those to cluster by later.
        """
        saved, keep = self.__copy__(), list(keep) if pd.api.types.is_list_like(keep) else [] if keep is None else [keep]
        if remove_data:
            saved.remove_data()
        if keep and not saved._fit.spec.has_rows_in_memory:
            raise DataError("keep= needs the rows, and this fit is saved without them.")
        files.write(saved._saved(keep), fname)

    @classmethod
    def load(cls, fname: Any) -> MLEResults:
        """Read a saved fit. As with any pickle, load only a file that you trust.

        Raises
        ------
        DataError
            If the file is cut short, is not a saved fit, or is of a later format.
        """
        return files.read(fname, MLEResults)

    def remove_data(self) -> None:
        """Let go of the rows. Estimates, Wald tests, summaries and predictions for new data still work."""
        described, model = self._described(has_rows=False), self.model._without_data()
        kept = MLEResults(model, read_fit(described, model._spec), self._uncertainty.covariance, self.use_t)
        self.__dict__.clear()
        self.__dict__.update(vars(kept))

    def _described(self, *, has_rows: bool) -> dict[str, Any]:
        if not has_rows:
            # The fit remembers every figure that this takes from the rows.
            self.summary()
        return describe_fit(self._fit, has_rows=has_rows)

    def _saved(self, keep: Collection[Any] = ()) -> Saved:
        covariance = self._uncertainty.covariance
        return Saved(
            {
                "model": self.model._saved([*covariance.columns, *keep]),
                "fit": self._described(has_rows=self._fit.spec.has_rows_in_memory),
                "covariance": describe_covariance(covariance),
                "use_t": self.use_t,
            }
        )

    def __copy__(self) -> MLEResults:
        return type(self)(self.model, self._fit, self._uncertainty.covariance, self.use_t)

    def __deepcopy__(self, memo: Any) -> MLEResults:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._saved().__reduce__()

    def t_test_pairwise(
        self, term_name: str, method: str = "hs", alpha: float = 0.05, factor_labels: Any = None
    ) -> Any:
        """Compare each pair of a factor's levels, with p-values corrected by a method of statsmodels' multipletests."""
        layout = self._fit.spec.dataset.recipe.layouts[0]
        check_choice(
            "term_name", term_name, [term[0] for term in layout.terms if len(term) == 1 and term[0] in layout.levels]
        )
        return super().t_test_pairwise(term_name, method, alpha, factor_labels)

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
