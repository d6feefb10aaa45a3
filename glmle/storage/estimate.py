"""An estimate and its covariance, to and from their saved form, which spans all the parameters at once."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import nnls

from glmle.arrays import Array
from glmle.design.basis import Basis, ColumnPlan, mean_products
from glmle.inference.covariance import Covariance
from glmle.inference.fit import Fit
from glmle.inference.specification import Specification
from glmle.likelihood import Coordinates, Likelihood
from glmle.optimize.estimate import Estimate
from glmle.optimize.firth import Firth
from glmle.optimize.limit import Limit, column_scale, distinct_rays
from glmle.parallel import one_blas_thread
from glmle.storage.absorbed import describe_effects, with_effects
from glmle.storage.plain import symmetric, triangle

# The figures that outlive the rows, with the names under which they are saved.
STATISTICS = {
    "llf": "llf",
    "llnull": "llnull",
    "null_value": "null_kernel",
    "path": "trace_loglikes",
    "dispersion": "dispersion",
    "tally": "censoring_counts",
    "groups": "groups",
    "icc": "icc",
    "certain_count": "predicted_perfectly",
    "llnull_uncertain": "llnull_of_uncertain_rows",
    "penalised_null": "penalised_null_kernel",
    "deviance": "deviance",
    "null_deviance": "null_deviance",
    "profiles": "profiles",
    "first_stage": "first_stage_f",
    "two_step_sd": "two_step_sd",
}


def describe_fit(fit: Fit, *, has_rows: bool) -> dict[str, Any]:
    fit.compute_figures()
    estimate = fit.estimate if has_rows else _without_patterns(fit.estimate)
    limit, surface = estimate.limit, estimate.surface
    return {
        "coordinates": _describe_coordinates(estimate.coordinates),
        "solution": estimate.theta,
        "kernel": estimate.value,
        "penalty": estimate.penalty,
        "aliased": {"positions": estimate.aliased, "null": sparse.csr_array(estimate.alias_null)},
        "limit": limit and {"directions": sparse.csr_array(limit.null), "cone": sparse.csr_array(limit.cone)},
        "edge": None if estimate.edge is None else sparse.csr_array(estimate.edge),
        "other_maxima": [estimate.height - gap for gap in estimate.rivals],
        **({} if estimate.inner_maximum is None else {"inner_maximum": estimate.inner_maximum}),
        "method": estimate.method,
        "converged": estimate.converged,
        "trace": [{"at": theta, "kernel": value} for theta, value in estimate.path],
        "weights_at": estimate.weights_at,
        "grid": surface and {"axes": list(surface[0]), "kernels": surface[1]},
        "statistics": {name: fit.figures[own] for own, name in STATISTICS.items() if own in fit.figures},
        **describe_effects(estimate),
    }


def _describe_coordinates(coordinates: Coordinates) -> dict[str, Any]:
    bases = [basis for basis, *_ in coordinates.equations]
    # A working column is a column of the design, or one of the combinations that follow them.
    blocks = [
        sparse.hstack([sparse.eye_array(len(basis.origin)), sparse.csr_array(basis.derived)], "csc")[:, basis.free]
        for basis in bases
    ]
    columns = np.concatenate([basis.kept + part.start for basis, _, part in coordinates.equations])
    held = np.setdiff1d(np.arange(len(coordinates.origin)), np.concatenate([columns, coordinates.dependent]))
    return {
        "columns": columns,
        "centers": np.concatenate([basis.centers for basis in bases]),
        "combinations": sparse.csr_array(sparse.block_diag(blocks)),
        "held": {"positions": held, "values": coordinates.origin[held]},
    }


def _without_patterns(estimate: Estimate) -> Estimate:
    """Without the rows' covariates in its limit and its edge, except for those that predictions need."""
    # Unlike `replace`, this computes no deferred field.
    bare = copy(estimate)
    if estimate.edge is not None:
        bare.edge = np.eye(estimate.edge.shape[1])[estimate.edge.any(axis=0)]
    if estimate.limit is not None and len(estimate.limit.cone):
        bare.limit = replace(estimate.limit, cone=_outer_sides(estimate.limit.cone))
    return bare


def _outer_sides(cone: Array) -> Array:
    """The sides of a cone that the others do not imply."""
    scale = column_scale(cone)
    rays = distinct_rays(cone / scale)[0]
    if len(rays) <= rays.shape[1] and np.linalg.matrix_rank(rays) == len(rays):
        return rays * scale

    def is_implied(k: int, others: list[int]) -> bool:
        return bool(others) and nnls(rays[others].T, rays[k])[1] < 1e-10

    # In a random order, few rays lie outside all those before them.
    kept: list[int] = []
    for k in np.random.default_rng(0).permutation(len(rays)).tolist():
        if not is_implied(k, kept):
            kept.append(k)
    for k in list(kept):
        if is_implied(k, [other for other in kept if other != k]):
            kept.remove(k)
    return rays[kept] * scale


class _Deferring:
    """Computes some fields from the rows on first use, so that a file need not hold them."""

    def defer(self, **fields: Callable[[Any], Any]) -> Self:
        for name in fields:
            delattr(self, name)
        vars(self)["_deferred"] = fields
        return self

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_deferred", ()):
            raise AttributeError(name)
        with one_blas_thread, np.errstate(all="ignore"):
            return vars(self).setdefault(name, self._deferred[name](self))


class _LoadedBasis(_Deferring, Basis):
    pass


class _LoadedEstimate(_Deferring, Estimate):
    pass


def _products(spec: Specification, equation: int, basis: Basis, derived: Array) -> Array:
    distribution, (predictors, _) = spec.distribution, spec.problem.equations[equation]
    return mean_products(
        spec.problem.sample, predictors, lambda rows: distribution.needed(rows.response), basis.centers, derived
    )


def _gram(spec: Specification, equation: int, basis: Basis) -> Array:
    if spec.function:
        return np.eye(len(basis.free))
    return _products(spec, equation, basis, basis.derived)[np.ix_(basis.free, basis.free)]


def _sizes(spec: Specification, equation: int, basis: Basis) -> Array:
    if spec.function:
        return np.ones(len(basis.origin))
    sizes = np.sqrt(_products(spec, equation, basis, basis.derived[:, :0]).diagonal()) + np.abs(basis.centers)
    return np.where(sizes == 0, 1.0, sizes)


def objective_of(spec: Specification, estimate: Estimate) -> Any:
    """The unpenalised log-likelihood in an estimate's coordinates."""
    if spec.own is not None:
        return spec.own.objective({})
    if spec.function is None:
        return Fit(spec, estimate).likelihood
    (basis,) = estimate.coordinates.bases
    return spec.function.objective({j: basis.origin[j] for j in range(len(basis.origin)) if j not in basis.kept})


def _information(spec: Specification, estimate: Estimate) -> Array:
    objective = objective_of(spec, estimate)
    if estimate.penalty is not None:
        problem, coordinates = objective.problem, objective.coordinates
        objective = Firth(problem, coordinates, Likelihood(problem, coordinates))
    return objective.point(estimate.theta).information


def _read_basis(saved: dict[str, Any], part: slice, plan: ColumnPlan, null: Array) -> _LoadedBasis:
    """One equation's share of the coordinates. `null` has a column for each parameter that they leave out."""
    width, centers = part.stop - part.start, saved["centers"][part]
    own = np.flatnonzero((part.start <= saved["columns"]) & (saved["columns"] < part.stop))
    kept, transform = saved["columns"][own] - part.start, saved["combinations"][part][:, own].toarray()
    is_derived = np.count_nonzero(transform, axis=0) > 1
    derived, free = transform[:, is_derived], kept.copy()
    free[is_derived] = range(width, width + derived.shape[1])
    if plan.intercept is not None:
        transform[plan.intercept] -= centers.dot(transform)
    origin, is_held = np.zeros(len(null)), np.zeros(len(null), dtype=bool)
    origin[saved["held"]["positions"]], is_held[saved["held"]["positions"]] = saved["held"]["values"], True
    dependent = np.setdiff1d(np.flatnonzero(~is_held[part]), kept)
    return _LoadedBasis(
        centers=centers,
        derived=derived,
        free=free,
        kept=kept,
        order=np.searchsorted(kept, plan.order[np.isin(plan.order, kept)]),
        origin=origin[part],
        transform=transform,
        dependent=dependent,
        null=null[part][:, null[part][dependent].any(axis=0)],
        gram=origin[:0],
        sizes=origin[:0],
    )


def _read_coordinates(saved: dict[str, Any], spec: Specification, null: Array) -> Coordinates:
    parts = [(each.positions, each.layout.columns) for each in spec.equations]
    if not parts:
        # A plain function's parameters are like one equation's, with no intercept.
        every = np.arange(len(spec.names))
        parts = [(slice(0, len(every)), ColumnPlan(every, None, every[:0]))]
    bases = [
        _read_basis(saved, part, plan, null).defer(gram=partial(_gram, spec, e), sizes=partial(_sizes, spec, e))
        for e, (part, plan) in enumerate(parts)
    ]
    owners = (0,) if spec.function else spec.distribution.owners
    return Coordinates([bases[e] for e in owners], owners)


def read_fit(saved: dict[str, Any], spec: Specification) -> Fit:
    limit = saved["limit"] and Limit(saved["limit"]["directions"].toarray(), saved["limit"]["cone"].toarray())
    alias_null, grid = saved["aliased"]["null"].toarray(), saved["grid"]
    estimate = _LoadedEstimate(
        coordinates=_read_coordinates(saved["coordinates"], spec, limit.null if limit else alias_null),
        theta=saved["solution"],
        value=saved["kernel"],
        information=symmetric(saved.get("information", np.zeros(0))),
        path=[(step["at"], step["kernel"]) for step in saved["trace"]],
        aliased=saved["aliased"]["positions"],
        alias_null=alias_null,
        limit=limit,
        edge=None if saved["edge"] is None else saved["edge"].toarray(),
        method=saved["method"],
        converged=saved["converged"],
        penalty=saved["penalty"],
        weights_at=saved["weights_at"],
        surface=grid and (grid["axes"], grid["kernels"]),
        rivals=[saved["kernel"] + (saved["penalty"] or 0.0) - each for each in saved.get("other_maxima", ())],
        inner_maximum=saved.get("inner_maximum"),
    )
    if "information" not in saved:
        estimate.defer(information=partial(_information, spec))
    figures = {own: saved["statistics"][name] for own, name in STATISTICS.items() if name in saved["statistics"]}
    if spec.absorbed:
        return Fit(spec, with_effects(estimate, saved, spec.equations[0].layout.absorbed), figures)
    return Fit(spec, estimate, figures)


def describe_covariance(covariance: Covariance) -> dict[str, Any]:
    return {
        "type": covariance.kind,
        "description": covariance.description,
        "triangle": triangle(covariance.matrix),
        "columns": list(covariance.columns),
        "df": covariance.df,
        "rounding_variances": covariance.noise,
        "intervals": covariance.method,
        "options": covariance.options if _is_text(list((covariance.options or {}).values())) else None,
    }


def _is_text(value: Any) -> bool:
    """Whether options are names and single numbers, and so hold none of the rows' labels."""
    if isinstance(value, list | tuple):
        return len(value) < 6 and all(map(_is_text, value))
    return value is None or isinstance(value, str | int | float)


def read_covariance(saved: dict[str, Any]) -> Covariance:
    return Covariance(
        saved["type"],
        saved["description"],
        symmetric(saved["triangle"]),
        columns=saved["columns"],
        df=saved.get("df"),
        noise=saved.get("rounding_variances"),
        method=saved.get("intervals", "wald"),
        options=saved.get("options", None if saved["type"] in ("cluster", "HAC", "bootstrap") else {}),
    )
