"""The results class, assembled from its topics, and how it is saved."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import pandas as pd

from glmle.adapter.results import ResultsAdapter
from glmle.errors import DataError
from glmle.results.absorbed import Absorbed
from glmle.results.reports import Reports
from glmle.results.selection import Selection
from glmle.storage import Saved, files
from glmle.storage.estimate import describe_covariance, describe_fit, read_fit


class MLEResults(Reports, Selection, Absorbed, ResultsAdapter):
    """The results of every model. Everything is computed on first use.

    Labelled input gives labelled output, and statsmodels' names mean what they do on its GLM results.
    """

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
        kept = MLEResults(
            model,
            read_fit(described, model._fitted_spec(described["solution"])),
            self._uncertainty.covariance,
            self.use_t,
        )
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
