"""Whether a model's instruments are relevant, and whether its regressor needs them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.errors import DataError
from glmle.inference import wald
from glmle.inference.covariance import MODEL_BASED, Uncertainty
from glmle.inference.fit import Fit
from glmle.inference.specification import Specification
from glmle.likelihood import Likelihood
from glmle.optimize.start import regress
from glmle.parallel import one_blas_thread

# Residuals whose squares are this small a share of the regressor's are rounding error.
EXACT = 1e-26


class _LeastSquares(NamedTuple):
    rank: int
    residual_squares: float
    squares: float


def _instruments(spec: Specification) -> Array:
    """The positions of the first stage's coefficients whose terms the structural equation lacks."""
    (first,) = (each for each in spec.equations if each.predictor == spec.distribution.first_stage)
    included = set(map(frozenset, spec.equations[0].layout.terms))
    excluded = [at for term, at in first.layout.term_positions.items() if term and frozenset(term) not in included]
    return first.positions.start + np.concatenate([np.zeros(0, dtype=np.intp), *excluded])


def _least_squares(spec: Specification, without: Array) -> _LeastSquares:
    a = spec.distribution.first_stage
    assert a is not None

    def targets(rows: Rows) -> list[PerRow]:
        return [rows.response["other"] if b == a else None for b in range(len(rows.designs))]

    def squares(rows: Rows, _: list[Block], etas: list[PerRow]) -> list[float]:
        return [rows.total((rows.response["other"] - etas[a]) ** 2), rows.total(rows.response["other"] ** 2)]

    with one_blas_thread, np.errstate(all="ignore"):
        likelihood = Likelihood(spec.problem, spec.problem.coordinates(dict.fromkeys(without.tolist(), 0.0)))
        theta, bases = np.zeros(likelihood.coordinates.size), likelihood.coordinates.bases
        theta = regress(likelihood, targets, theta).theta
        return _LeastSquares(len(bases[a].free), *likelihood.sum(theta, squares))


def _with_and_without(spec: Specification) -> tuple[_LeastSquares, _LeastSquares]:
    instruments = _instruments(spec)
    return _least_squares(spec, instruments[:0]), _least_squares(spec, instruments)


def require_instruments(spec: Specification) -> None:
    """Refuse a first stage that cannot identify the model."""
    full, restricted = _with_and_without(spec)
    names = ", ".join(spec.names[j].partition(":")[2] for j in _instruments(spec)[:10])
    if full.rank == restricted.rank:
        raise DataError(f"The instruments ({names}) add nothing: they are constant, or the other regressors give them.")
    if full.residual_squares <= EXACT * full.squares:
        raise DataError(
            f"The instruments ({names}) and the other regressors give the endogenous regressor exactly, "
            "so it has no error of its own."
        )


def _require_first_stage(fit: Fit) -> None:
    if fit.spec.function is not None or fit.spec.distribution.first_stage is None:
        raise AttributeError("Only a model with instruments has tests of them and of exogeneity.")


def first_stage_test(fit: Fit, uncertainty: Uncertainty) -> pd.Series:
    """The F test of the instruments: by least squares, or under a robust covariance by Wald's statistic."""
    _require_first_stage(fit)

    def classical() -> list[float]:
        full, restricted = _with_and_without(fit.spec)
        df, df_denom = full.rank - restricted.rank, fit.spec.nobs - full.rank
        return [(restricted.residual_squares / full.residual_squares - 1) * df_denom / df, df, df_denom]

    name, (statistic, df, df_denom) = "F", fit.figure("first_stage", classical)
    if uncertainty.covariance.kind not in MODEL_BASED:
        statistic, df = wald.all_zero_statistic(uncertainty, np.setdiff1d(_instruments(fit.spec), fit.estimate.aliased))
        name, statistic, df_denom = "robust F", statistic / max(df, 1), uncertainty.covariance.df or df_denom
    pvalue = special.fdtrc(df, df_denom, max(statistic, 0))
    return pd.Series({"statistic": statistic, "df": df, "df_denom": df_denom, "pvalue": pvalue}, name=name)


def exogeneity_test(fit: Fit, uncertainty: Uncertainty) -> pd.Series:
    """Wald's test that the two equations' errors are uncorrelated."""
    _require_first_stage(fit)
    statistic = (fit.estimate.params[-1] / uncertainty.of_each[-1]) ** 2
    return pd.Series({"statistic": statistic, "df": 1, "pvalue": special.chdtrc(1, statistic)}, name="Wald chi2")
