"""A model as statsmodels' own tools see it."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from statsmodels.base.model import GenericLikelihoodModel

from glmle.adapter import simulation, subclassing
from glmle.adapter.data import ModelData
from glmle.arrays import Array
from glmle.inference.specification import Specification


class ModelAdapter(GenericLikelihoodModel):
    """statsmodels' own constructor is never run, since it builds the design."""

    _spec: Specification
    _has_own_likelihood = _has_own_init = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._has_own_likelihood = subclassing.overrides(cls, *subclassing.LIKELIHOODS)
        cls._has_own_init = subclassing.overrides(cls, "__init__")
        subclassing.derive_methods(cls)

    def _get_init_kwds(self) -> dict[str, Any]:
        """What statsmodels' tools pass back to the class, to have the same model on other data."""
        return {"formula": simulation.Template(self)}

    def get_distribution(self, params: Any, scale: float = 1.0, exog: Any = None) -> Any:
        """The law of each row's response, with ``rvs`` to draw from it. Only a GLM reads `scale`, its dispersion."""
        return simulation.law_of(self, params, scale if self._spec.free_dispersion else 1.0, exog)

    @property
    def exog_names(self) -> list[str]:
        """The names of all the parameters."""
        return simulation.ParameterNames(self._spec.names)

    @cached_property
    def data(self) -> ModelData:
        """The labels, the frame and the ``design_info`` that statsmodels looks for."""
        return ModelData(self._spec, self.endog_names)

    @property
    def freq_weights(self) -> Array:
        """How many times each fitted row occurs. As in statsmodels, a model without them has no such attribute."""
        if not self._spec.has_rows_in_memory or (counts := self._spec.dataset.only_part().rows.counts) is None:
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
