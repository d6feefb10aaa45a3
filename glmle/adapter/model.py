"""A model as statsmodels' own tools see it."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from statsmodels.base.model import GenericLikelihoodModel

from glmle.adapter.data import ModelData
from glmle.arrays import Array
from glmle.inference.fit import Specification


class ModelAdapter(GenericLikelihoodModel):
    """statsmodels' own constructor is never run, since it builds the design."""

    _spec: Specification

    @property
    def exog_names(self) -> list[str]:
        """The names of all the parameters."""
        return list(self._spec.names)

    @cached_property
    def data(self) -> ModelData:
        """The labels, the frame and the ``design_info`` that statsmodels looks for."""
        return ModelData(self._spec, self.endog_names)

    @property
    def freq_weights(self) -> Array:
        """How many times each fitted row occurs. As in statsmodels, a model without them has no such attribute."""
        if not self._spec.has_rows_in_memory or (counts := self._spec.dataset.only_part("").rows.counts) is None:
            raise AttributeError("Only a model with frequency weights, and its rows in memory, has freq_weights.")
        return counts.copy()

    def initialize(self) -> None:
        """Nothing is left to do after construction."""

    def nloglike(self, params: Any) -> float:
        """Minus the log-likelihood."""
        return -self.loglike(params)

    def information(self, params: Any) -> Array:
        """The observed information: minus the Hessian."""
        return -self.hessian(params)

    def expandparams(self, params: Any) -> Any:
        """The parameters themselves, since none is ever held fixed."""
        return params

    reduceparams = expandparams

    def hessian_factor(self, *args: Any, **options: Any) -> Any:
        """Not available: a model may have several predictors. Use `hessian`."""
        raise NotImplementedError("glmle has no hessian_factor; use hessian(params).")
