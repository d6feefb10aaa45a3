"""What every model shares: statsmodels' interface, fitting and saving."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from glmle.adapter.model import ModelAdapter
from glmle.adapter.subclassing import OWN_LIKELIHOOD
from glmle.arrays import Array
from glmle.design.probes import checksum
from glmle.errors import (
    ConvergenceError,
    DataError,
    NoEstimateError,
    SeparationWarning,
    check_choice,
    check_keywords,
    warn,
)
from glmle.inference.covariance import KINDS, check_request, covariance
from glmle.inference.fit import Fit
from glmle.inference.specification import Specification
from glmle.models.inputs import caller_scope
from glmle.optimize.estimate import Estimate
from glmle.optimize.methods import METHODS, maximum
from glmle.optimize.request import Request
from glmle.report.notes import limit_note
from glmle.results import MLEResults, trace_frame
from glmle.storage import Saved


class Model(ModelAdapter):
    """A likelihood with named parameters."""

    _spec: Specification
    settings: dict[str, Any]
    # For the results, which look for a formula's names in their caller's scope.
    _caller_scope = staticmethod(caller_scope)
    # Whether the input had labels, so that the output should.
    _labelled = True
    _information = "observed"
    # The settings that hold a user's own likelihood, which a loaded fit checks against its maximum.
    _likelihood_settings: tuple[str, ...] = ()
    formula: str | None = None

    @property
    def title(self) -> str:
        """What the summary calls the model."""
        return type(self).__name__

    def _vector(self, params: Any, what: str = "params") -> Array:
        """Parameters given in order, or by name in a dict or a Series."""
        names = self._spec.names
        if isinstance(params, Mapping) or (isinstance(params, pd.Series) and params.index.inferred_type == "string"):
            check_keywords(what, params.keys(), names)
            if absent := [name for name in names if name not in params]:
                raise DataError(f"{what} has no value for {', '.join(absent)}.")
            params = [params[name] for name in names]
        try:
            vector = np.array(params, dtype=float, ndmin=1)
        except (TypeError, ValueError) as error:
            raise DataError(f"{what} must be numbers: {error}") from error
        if vector.shape != (len(names),):
            raise DataError(f"{what} must have {len(names)} values, for {', '.join(names[:12])}; it has {vector.size}.")
        return vector

    def _fitted_by(self, method: str) -> tuple[Model, str]:
        """The model and the optimiser, for a class with a method that estimates other parameters."""
        return self, method

    def _check_method(self, method: str, penalty: str | None) -> None:
        if method == "irls":
            raise DataError("method='irls' replays R's glm, so it is only for glmle.GLM.")
        if penalty is not None:
            raise DataError("penalty='firth' is only for binomial and Poisson models.")

    def fit(
        self,
        start_params: Any = None,
        method: str = "newton",
        maxiter: int | None = None,
        *,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        penalty: str | None = None,
        disp: bool = False,
        tol: float | None = None,
        use_t: bool | None = None,
        grid: Any = None,
        **unknown: Any,
    ) -> MLEResults:
        """Find the maximum of the likelihood.

        Parameters
        ----------
        start_params : sequence, dict or Series, optional
            Where to start. None is needed.
        method : str
            ``"newton"``; ``"irls"`` for R's printed digits (`GLM` only); ``"closed_form"``; ``"grid"``;
            ``"refine"``; or one of SciPy's optimisers: ``"bfgs"``, ``"lbfgs"``, ``"cg"``, ``"ncg"``, ``"nm"``,
            ``"powell"``, ``"basinhopping"``, ``"minimize"``. `Heckman` also has ``"two_step"``.
        maxiter : int, optional
            The most steps to take; 200 for Newton's method and 25 for IRLS.
        cov_type : str, optional
            The kind of covariance; see `MLEResults.get_robustcov_results`.
        cov_kwds : dict, optional
            Its options, such as ``{"groups": "firm"}``.
        penalty : {"firth"}, optional
            Firth's bias-reducing penalty, for binomial and Poisson models.
        disp : bool
            Print each step.
        tol : float, optional
            Stop within this many standard errors of the maximum. For IRLS it is R's ``epsilon``.
        use_t : bool, optional
            Use t and F tests instead of z and chi-square. By default, only where a GLM's dispersion is estimated.
        grid : dict, optional
            The values of each parameter, for ``"grid"``; another method starts from the grid's best point.

        Returns
        -------
        MLEResults

        Raises
        ------
        NoEstimateError
            If the likelihood has no maximum.
        ConvergenceError
            If the method ends more than 0.01 standard errors from it.

        Warns
        -----
        SeparationWarning
            If some estimates are infinite.
        """
        unknown.pop("full_output", None)
        if misplaced := {name for options in KINDS.values() for name in options}.intersection(unknown):
            raise DataError(f"fit has no option {min(misplaced)!r}; pass it as cov_kwds={{{min(misplaced)!r}: ...}}.")
        check_keywords("fit", unknown, FIT_OPTIONS)
        model, method = self._fitted_by(method)
        check_choice("method", method, METHODS)
        if penalty is not None:
            check_choice("penalty", penalty, ["firth"])
        model._check_method(method, penalty)
        if penalty is not None and OWN_LIKELIHOOD in model.settings:
            raise DataError(f"penalty='firth' needs the parent's likelihood, and {type(model).__name__} has its own.")
        cov_options = dict(cov_kwds or {})
        use_t = cov_options.pop("use_t", use_t)
        check_request(cov_type, cov_options)
        if maxiter is not None and not (isinstance(maxiter, int | np.integer) and maxiter >= 0):
            raise DataError(f"maxiter must be a whole number that is not negative, not {maxiter!r}.")
        if tol is not None and not (isinstance(tol, int | float) and tol > 0):
            raise DataError(f"tol must be a positive number, not {tol!r}.")
        start = None if start_params is None else _finite_start(model._vector(start_params, "start_params"))

        request = Request(start=start, maxiter=maxiter, tol=tol, firth=penalty is not None)
        fit = model._maximised(request, method, model._axes(grid, method), disp)
        results = MLEResults(model, fit, covariance(fit, model._information, cov_type, cov_options), use_t)
        if disp:
            print(results.trace.to_string())
        if note := limit_note(model._spec, fit.estimate):
            warn(note, SeparationWarning)
        return results

    def _axes(self, grid: Any, method: str) -> Sequence[Array] | None:
        names = self._spec.names
        if grid is None and method != "grid":
            return None
        if not isinstance(grid, Mapping):
            if grid is None or len(names) > 1:
                raise DataError(f"A grid search needs grid={{name: values}}, with values for {', '.join(names)}.")
            grid = {names[0]: grid}
        check_keywords("grid", grid, names)
        axes = [np.array(grid.get(name, []), dtype=float).ravel() for name in names]
        if empty := [name for name, axis in zip(names, axes) if not len(axis) or not np.isfinite(axis).all()]:
            raise DataError(f"grid needs finite values for every parameter, and lacks them for {', '.join(empty)}.")
        return axes

    def _fitted_spec(self, start: Array | None = None) -> Specification:
        """What a fit maximises: the model itself, or a subclass's own likelihood from this start."""
        return self._spec

    def _maximised(
        self, request: Request, method: str = "newton", axes: Sequence[Array] | None = None, disp: bool = False
    ) -> Fit:
        spec = self._fitted_spec(request.start)
        return Fit(spec, self._estimate(spec, request, method, axes, disp))

    def _estimate(
        self, spec: Specification, request: Request, method: str, axes: Sequence[Array] | None, disp: bool
    ) -> Estimate:
        """The estimate, with the parameters' names put into any error."""
        try:
            return maximum(spec.function or spec.own or spec.problem, request, method, axes)
        except ConvergenceError as error:
            params, values = zip(*error.trace)
            trace = trace_frame(spec.names, params, [spec.loglike(value) for value in values])
            if disp:
                print(trace.to_string())
            raise ConvergenceError(f"{error} {self._advice(False)}".rstrip(), trace) from None
        except NoEstimateError as error:
            message = str(error)
            if error.adrift:
                message += f" The parameters concerned are {', '.join(spec.names[j] for j in error.adrift[:10])}."
            raise NoEstimateError(f"{message} {self._advice(error.separated)}".rstrip()) from None

    def _advice(self, separated: bool) -> str:
        """What to tell the user when no maximum was found."""
        return "Every row is a zero count, or is censored on a side that the predictors foretell." if separated else ""

    def _without_data(self) -> Model:
        raise NotImplementedError

    def __copy__(self) -> Model:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __deepcopy__(self, memo: Any) -> Model:
        # A model never changes, and going through its saved form would lose a function that has no name.
        return copy(self)

    def _state(self, columns: Collection[Any]) -> dict[str, Any]:
        """Its share of the saved document, with these columns of the data besides its own."""
        raise NotImplementedError

    def _restore(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def _trial_calls(self) -> dict[str, Callable[[], Any]]:
        """For each setting that is a function of the user's, a call whose result would show that it had changed."""
        return {}

    def _checksums(self) -> dict[str, Array]:
        """Those of the trial calls: NaN for a function that fails, and none for one that is known to be lost."""
        checksums, calls = {}, self._trial_calls()
        if self.settings.get(OWN_LIKELIHOOD) is True:
            calls[OWN_LIKELIHOOD] = lambda: self.loglike(np.linspace(1e-3, 2e-3, len(self._spec.names)))
        for name, call in calls.items():
            try:
                with np.errstate(all="ignore"):
                    checksums[name] = checksum(call())
            except DataError:
                continue
            except Exception:
                checksums[name] = np.full(2, np.nan)
        return checksums

    @property
    def _public_name(self) -> str:
        """The nearest public class, which stands by for a user's subclass that is gone by the time of loading."""
        return next(cls.__name__ for cls in type(self).__mro__ if cls.__module__.startswith("glmle."))

    def _saved(self, columns: Collection[Any] = ()) -> dict[str, Any]:
        return {
            "class": self._public_name,
            "subclass": None if type(self).__module__.startswith("glmle.") else type(self),
            "checksums": {name: each for name, each in self._checksums().items() if not np.isnan(each).any()},
            **self._state(columns),
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return Saved({"model": self._saved()}).__reduce__()


FIT_OPTIONS = [name for name in signature(Model.fit).parameters if name not in ("self", "unknown")]


def _finite_start(start: Array) -> Array:
    """The parameters of an earlier fit may hold NaN for an aliased column, or an infinite estimate."""
    return np.nan_to_num(start, nan=0.0, posinf=0.0, neginf=0.0)
