"""Maximum likelihood for a plain function of a parameter vector."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.design.expression import Unavailable
from glmle.errors import DataError, check_keywords
from glmle.inference.specification import Specification
from glmle.models.base import Model
from glmle.models.custom import ADVICE, or_refusal
from glmle.optimize.function import FunctionProblem
from glmle.results import MLEResults


class Function(Model):
    """The model behind `maximize`: a function, with no rows."""

    endog_names = "loglike"
    title = "Maximum likelihood"

    _public_name = "maximize"
    _likelihood_settings = ("loglike",)

    def __init__(self, settings: dict[str, Any]) -> None:
        self._restore({"settings": settings})

    def _state(self, columns: Collection[Any]) -> dict[str, Any]:
        return {"settings": self.settings}

    def _trial_calls(self) -> dict[str, Callable[[], Any]]:
        problem = self._problem
        functions = {"loglike": problem.loglike, "score": problem.score, "hessian": problem.hessian}
        return {name: partial(function, problem.start) for name, function in functions.items() if function}

    def _restore(self, state: dict[str, Any]) -> None:
        settings = self.settings = state["settings"]
        size = len(settings["names"])
        shapes = {"loglike": (), "score": (size,), "hessian": (size, size)}
        loglike, score, hessian = (settings[name] and self._checked(name, shape) for name, shape in shapes.items())
        lower, upper = settings["bounds"]
        problem = FunctionProblem(loglike, score, hessian, lower, upper, settings["start"])
        self._spec = Specification(settings["names"], function=problem)

    def _checked(self, name: str, shape: tuple[int, ...]) -> Callable[[Array], Any]:
        function, args = self.settings[name], self.settings["args"]
        lost = [each for each in (function, *args) if isinstance(each, Unavailable)]
        function = or_refusal(lost[0] if lost else function)

        def call(params: Array) -> Any:
            try:
                values = np.asarray(function(params.copy(), *args), dtype=float)
            except (ArithmeticError, ValueError) as error:
                # The math module raises where NumPy would give NaN.
                if not isinstance(error, ArithmeticError) and not _is_domain_error(error):
                    raise
                return np.full(shape, np.nan)[()]
            if values.size != np.prod(shape):
                advice = " Sum over the observations, or use glmle.MLE for a row-wise likelihood." if not shape else ""
                raise DataError(f"{name} must return shape {shape}, but returned {values.shape}.{advice}")
            return values.reshape(shape)[()]

        return call

    def _advice(self, separated: bool) -> str:
        return ADVICE

    def _without_data(self) -> Model:
        removed = Unavailable("its args were removed with the data.")
        return Function(self.settings | {"args": tuple(removed for _ in self.settings["args"])})

    @property
    def _problem(self) -> FunctionProblem:
        assert self._spec.function is not None
        return self._spec.function

    def loglike(self, params: Any) -> float:
        """The function's value."""
        return self._problem.loglike(self._vector(params))

    def score(self, params: Any) -> Array:
        """Its gradient."""
        with np.errstate(all="ignore"):
            return self._problem.objective({}).point(self._vector(params)).score

    def hessian(self, params: Any) -> Array:
        """Its second derivatives."""
        with np.errstate(all="ignore"):
            return -self._problem.objective({}).point(self._vector(params)).information

    def loglikeobs(self, params: Any) -> Array:
        """Not available: a plain function has no rows."""
        raise DataError("A plain function has no rows. Use glmle.MLE for a row-wise likelihood.")

    score_obs = loglikeobs

    def _new_data(self, new: Any) -> Any:
        return new


def _is_domain_error(error: Exception) -> bool:
    return any(words in str(error) for words in ("math domain error", "expected a positive", "expected a nonnegative"))


def _bounds(bounds: Any, names: list[str]) -> tuple[Array, Array]:
    if isinstance(bounds, Mapping):
        check_keywords("bounds", bounds, names)
        bounds = [bounds.get(name, (None, None)) for name in names]
    elif hasattr(bounds, "lb"):
        bounds = list(zip(np.broadcast_to(bounds.lb, len(names)), np.broadcast_to(bounds.ub, len(names))))
    try:
        ends = np.array([(None, None)] * len(names) if bounds is None else bounds, dtype=float).reshape(len(names), 2)
    except (TypeError, ValueError) as error:
        raise DataError(f"bounds must have a (lower, upper) pair for each of {', '.join(names)}.") from error
    lower, upper = np.where(np.isnan(ends), [-np.inf, np.inf], ends).T
    if (lower >= upper).any():
        raise DataError(f"The lower bound of {names[int(np.argmax(lower >= upper))]} is not below its upper bound.")
    return lower, upper


def maximize(
    loglike: Callable[..., float],
    start: Sequence[float] | Mapping[str, float],
    method: str = "newton",
    args: Sequence[Any] = (),
    score: Callable[..., Any] | None = None,
    hessian: Callable[..., Any] | None = None,
    bounds: Any = None,
    **options: Any,
) -> MLEResults:
    """Maximise a log-likelihood that is a plain function, as R's ``optim(hessian=TRUE)`` and ``optimize`` do.

    Parameters
    ----------
    loglike : callable
        ``loglike(params, *args)`` returns the total log-likelihood at an array of parameters. NaN rejects a step.
    start : sequence or dict
        Starting values. A dict also names the parameters, which are otherwise ``x1``, ``x2`` and so on.
    method : str
        As for `Logit.fit`, without ``"irls"`` and ``"closed_form"``.
    args : tuple
        Data to pass on.
    score, hessian : callable, optional
        The first and second derivatives, called like `loglike`. Otherwise they are found numerically.
    bounds : sequence or dict, optional
        A ``(lower, upper)`` pair for each parameter, or by name; None is no bound.
    **options
        ``maxiter``, ``tol``, ``grid`` and ``disp``, as for `Logit.fit`.

    Returns
    -------
    MLEResults
        With standard errors from the curvature. Whatever needs rows, such as a prediction, is refused.

    Raises
    ------
    NoEstimateError
        If the curvature does not confirm a maximum.
    """
    named = dict(start) if isinstance(start, Mapping | pd.Series) else {}
    try:
        values = np.array(list(named.values()) or start, dtype=float, ndmin=1)
    except (TypeError, ValueError) as error:
        raise DataError(f"start must be numbers: {error}") from error
    if not callable(loglike) or values.ndim != 1 or not len(values) or not np.isfinite(values).all():
        raise DataError("maximize needs a function, and a finite starting value for each parameter.")
    names = [str(key) for key in named] or [f"x{j + 1}" for j in range(len(values))]
    lower, upper = _bounds(bounds, names)
    if (outside := (values < lower) | (values > upper)).any():
        raise DataError(f"The start of {names[int(np.argmax(outside))]} is outside its bounds.")
    args = args if isinstance(args, tuple) else (args,)
    functions = {"loglike": loglike, "score": score, "hessian": hessian}
    model = Function(functions | {"args": args, "names": names, "start": values, "bounds": (lower, upper)})
    return model.fit(method=method, **options)
