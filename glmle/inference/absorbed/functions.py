"""The errors of what depends on the effects too: margins and predictions.

A few linear functions of the effects can stand beside the parameters. Letting the effects move only in the
directions that bear on those functions gives them the covariance, of any kind, that they have in a fit with dummies.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from glmle.algebra import consecutive, orthonormal_combinations
from glmle.arrays import Array
from glmle.design.basis import cancelling_product
from glmle.errors import DataError
from glmle.inference.absorbed.sweep import in_coordinates, swept
from glmle.inference.covariance import Covariance, Uncertainty, covariance, information_behind, stated_options
from glmle.inference.fit import Fit
from glmle.parallel import one_blas_thread

MOST_FUNCTIONS = 2_000
# The most numbers in a table of levels by functions.
MOST_VALUES = 100_000_000


def _require_few(count: int, levels: int) -> None:
    most = min(MOST_FUNCTIONS, max(MOST_VALUES // levels, 20))
    if count > most:
        raise DataError(
            f"With these absorbed effects and this covariance, errors can be found for {most:,} margins or "
            f"combinations of levels at a time, not {count:,}. Ask for fewer."
        )


def swept_for(fit: Fit, own_kind: str, given: Covariance) -> Fit:
    """The fit swept by the information that a covariance inverts."""
    if given.kind == "bootstrap":
        raise DataError(
            "Margins and predictions depend on the absorbed effects, which the bootstrap does not resample. "
            "Use get_robustcov_results('cluster', groups=...) for their errors."
        )
    return swept(fit, information_behind(given.kind, own_kind))


def with_functions(fit: Fit, own_kind: str, given: Covariance, functions: Array) -> Uncertainty:
    """The uncertainty of the parameters followed by `functions @ effects`."""
    fit = swept_for(fit, own_kind, given)
    estimate: Any = fit.estimate
    old = estimate.coordinates
    _require_few(*functions.shape)
    with one_blas_thread, np.errstate(all="ignore"):
        directions = old.block.solve(functions.T)
        directions = directions @ orthonormal_combinations(functions @ directions)
    count = directions.shape[1]
    coordinates = replace(old, shifts=np.column_stack([old.shifts, -directions]))
    coordinates.transform = np.vstack([np.pad(old.transform, ((0, 0), (0, count))), -functions @ coordinates.shifts])
    coordinates.origin = np.pad(old.origin, (0, len(functions)))

    def whole(null: Array, effects: Array) -> Array:
        return np.vstack([null, cancelling_product(functions, effects)])

    limit = estimate.limit
    if limit is not None:
        limit = replace(limit, null=whole(limit.null, limit.effects))
    wider = in_coordinates(
        fit,
        coordinates,
        theta=np.pad(estimate.theta, (0, count)),
        information=block_diag(estimate.information, np.eye(count)),
        alias_null=whole(estimate.alias_null, estimate.alias_effects),
        limit=limit,
    )
    return Uncertainty(wider.estimate, covariance(wider, own_kind, given.kind, stated_options(given)))


def for_gradients(fit: Fit, own_kind: str, uncertainty: Uncertainty, gradients: Array) -> tuple[Uncertainty, Array]:
    """Gradients in the parameters and then any effects, as contrasts of an uncertainty that has room for them."""
    if not fit.spec.absorbed:
        return uncertainty, gradients
    of_params, of_effects = np.split(gradients, [len(fit.spec.names)], axis=1)
    is_known = np.isfinite(of_effects).all(axis=1)
    used = np.flatnonzero(is_known & of_effects.any(axis=1))
    contrasts = np.zeros((len(gradients), len(used)))
    contrasts[used, np.arange(len(used))] = 1
    of_params = np.where(is_known[:, None], of_params, np.nan)
    return with_functions(fit, own_kind, uncertainty.covariance, of_effects[used]), np.hstack([of_params, contrasts])


def spanning(levels: Sequence[Array], counts: Sequence[int]) -> Array:
    """Functions of the effects of which the sum in each of some rows is a combination."""
    cells = np.unique(np.column_stack([codes + part.start for codes, part in zip(levels, consecutive(counts))]), axis=0)
    starts = np.arange(0, cells.size + 1, len(counts))
    sums = sparse.csr_array((np.ones(cells.size), cells.ravel(), starts), shape=(len(cells), sum(counts)))
    if len(cells) > len(used := np.unique(cells)):
        sums = sums[:, used].T @ sums
    _require_few(*sums.shape)
    return sums.toarray()
