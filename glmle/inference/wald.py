"""Wald tests and intervals, and the delta method."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy
from scipy import special

from glmle.algebra import inverse
from glmle.arrays import Array, PerRow
from glmle.errors import DataError
from glmle.inference.covariance import ROUNDING, Uncertainty
from glmle.inference.fit import Fit
from glmle.inference.terms import terms_of
from glmle.optimize.limit import blend
from glmle.parallel import one_blas_thread


def check_alpha(alpha: float) -> None:
    if not isinstance(alpha, float | np.floating) or not 0 < alpha < 1:
        raise DataError(f"alpha must lie between 0 and 1, such as 0.05 for a 95% interval, not {alpha!r}.")


@dataclass
class Reference:
    """The law of a standardised estimate: t with `df` degrees of freedom, or normal if that is None."""

    df: float | None

    @property
    def letter(self) -> str:
        return "z" if self.df is None else "t"

    def pvalues(self, statistics: PerRow) -> PerRow:
        below = -np.abs(statistics)
        return 2 * (special.ndtr(below) if self.df is None else special.stdtr(self.df, below))

    def critical(self, alpha: float) -> float:
        check_alpha(alpha)
        return -(special.ndtri(alpha / 2) if self.df is None else special.stdtrit(self.df, alpha / 2))

    def table(self, estimates: Array, errors: Array, alpha: float, index: Any) -> pd.DataFrame:
        with np.errstate(all="ignore"):
            statistics, margin = estimates / errors, self.critical(alpha) * errors
            columns = [estimates, errors, statistics, self.pvalues(statistics), estimates - margin, estimates + margin]
        return pd.DataFrame(
            dict(zip(["estimate", "se", "statistic", "pvalue", "lower", "upper"], columns)), index=index
        )


def interval_within(value: PerRow, margin: PerRow, lowest: PerRow, highest: PerRow) -> tuple[PerRow, PerRow]:
    """A Wald interval formed on the log or logit scale, so that it stays inside a range."""
    with np.errstate(all="ignore"):
        below, above = np.subtract(value, lowest), np.subtract(highest, value)
        ends = []
        for side in (-1, 1):
            stretch = np.exp(side * margin * (1 / below + 1 / above))
            end = np.where(np.isinf(below), value + side * margin, lowest + below * stretch)
            end = np.where(np.isinf(below) & np.isfinite(above), highest - above / stretch, end)
            share = 1 / (1 + above / (below * stretch))
            end = np.where(np.isfinite(below + above), lowest + (below + above) * share, end)
            # A value that has rounded to a bound has no room on that side.
            ends.append(np.where((below > 0) & (above > 0), end, np.clip(value + side * margin, lowest, highest)))
    return ends[0], ends[1]


def respelt(text: str, names: Iterable[str]) -> str:
    """With each name as patsy writes it, I(x ** 2), where the text has a formula's own spelling, such as I(x^2)."""
    for name in sorted((name for name in names if " " in name), key=len, reverse=True):
        words = (r"(?:\*\*|\^)" if word == "**" else re.escape(word) for word in name.split(" "))
        text = re.sub(r"\s*".join(words), name.replace("\\", r"\\"), text)
    return text


def constraints(hypothesis: Any, names: Sequence[str]) -> tuple[Array, Array]:
    """R and q of the hypothesis R b = q, from anything that statsmodels accepts."""
    if isinstance(hypothesis, pd.Series | pd.DataFrame):
        labelled = hypothesis.to_frame().T if isinstance(hypothesis, pd.Series) else hypothesis
        known = labelled.columns.isin(names).all()
        hypothesis = (labelled.reindex(columns=names, fill_value=0) if known else labelled).to_numpy(dtype=float)
    if isinstance(hypothesis, str):
        hypothesis = respelt(hypothesis, names)
    elif isinstance(hypothesis, list) and all(isinstance(each, str) for each in hypothesis):
        hypothesis = [respelt(each, names) for each in hypothesis]
    try:
        parsed = patsy.DesignInfo(list(names)).linear_constraint(hypothesis)
    except (patsy.PatsyError, ValueError, TypeError) as error:
        raise DataError(f"The hypothesis cannot be read against the parameters {list(names[:12])}: {error}") from error
    return parsed.coefs, parsed.constants[:, 0]


def contrast_values(uncertainty: Uncertainty, matrix: Array) -> Array:
    """The estimates of some contrasts: infinite at a limit, and NaN where they are not determined."""
    return matrix @ uncertainty.estimate.solution + uncertainty.estimate.departures(matrix)


def _quadratic_form(uncertainty: Uncertainty, matrix: Array, gaps: Array) -> tuple[float, int]:
    covariance = uncertainty.covariance.matrix
    scale = np.sqrt(np.abs(covariance.diagonal())) + 1e-150
    # Orthonormal constraints keep nearly collinear coefficients from looking redundant.
    working = matrix @ uncertainty.estimate.coordinates.transform * scale
    sizes = np.linalg.norm(working, axis=1)
    mixing, strengths, directions = np.linalg.svd(working / sizes[:, None], full_matrices=False)
    count = int(np.count_nonzero(strengths > 1e-13 * strengths[0]))
    directions, gaps = directions[:count] / scale, (gaps / sizes) @ mixing[:, :count] / strengths[:count]
    variances, axes = np.linalg.eigh(directions @ covariance @ directions.T)
    # With fewer clusters than constraints the covariance is singular, and there is no test.
    singular = not variances[0] > 1e-13 * variances[-1]
    if (noise := uncertainty.covariance.noise) is not None:
        singular |= (variances < (axes.T @ directions) ** 2 @ noise).any()
    return np.nan if singular else float(((gaps @ axes) ** 2 / variances).sum()), count


def joint_statistic(uncertainty: Uncertainty, matrix: Array, values: Array) -> tuple[float, int]:
    """The chi-square statistic, NaN if a constraint is not estimable, and the number of independent constraints."""
    if not len(matrix) or not (uncertainty.errors(matrix) > 0).all():
        return np.nan, len(matrix)
    with np.errstate(all="ignore"):
        return _quadratic_form(uncertainty, matrix, contrast_values(uncertainty, matrix) - values)


def all_zero_statistic(uncertainty: Uncertainty, positions: Array) -> tuple[float, int]:
    """`joint_statistic` for the hypothesis that these parameters are zero, which is quick even for thousands."""
    estimate, covariance, count = uncertainty.estimate, uncertainty.covariance, len(positions)
    if not count or not (uncertainty.of_each[positions] > 0).all():
        return np.nan, count
    # If they involve just as many working coordinates, the hypothesis is that those are zero.
    used = np.flatnonzero(estimate.coordinates.transform[positions].any(axis=0))
    if len(used) != count:
        return joint_statistic(uncertainty, np.eye(len(estimate.solution))[positions], np.zeros(count))
    matrix = covariance.matrix[np.ix_(used, used)]
    noise = ROUNDING * matrix.diagonal() if covariance.noise is None else covariance.noise[used]
    with one_blas_thread:
        precision = inverse(matrix)
    if precision is None or (precision.diagonal() * noise > 1).any():
        return np.nan, count
    return float(estimate.theta[used] @ precision @ estimate.theta[used]), count


def term_contrasts(fit: Fit, skip_single: bool, combined: Sequence[str]) -> dict[str, Array]:
    """The columns of each term but the aliased ones; then those of all the terms whose names contain each text."""
    identity, terms = np.eye(len(fit.spec.names)), sorted(terms_of(fit), key=lambda term: term.positions[:1].tolist())
    each = {
        term.name: identity[np.setdiff1d(term.positions, fit.estimate.aliased)]
        for term in terms
        if term.factors or (term.equation.role == "location" and term.equation.layout.intercept is not None)
    }
    contrasts = {name: matrix for name, matrix in each.items() if len(matrix) > skip_single}
    for text in combined:
        if not any(text in name for name in each):
            raise DataError(f"No term contains {text!r}.")
        contrasts[text] = np.vstack([matrix for name, matrix in each.items() if text in name])
    return contrasts


def delta_method(uncertainty: Uncertainty, function: Callable[[Array], Array]) -> tuple[Array, Array]:
    """A function's values at the estimate, and their standard errors."""
    estimate, covariance = uncertainty.estimate, uncertainty.covariance.matrix
    at = estimate.solution
    with np.errstate(all="ignore"):
        values = function(at)
        if not np.isfinite(covariance).all():
            return values, values * np.nan
        scale = np.sqrt(np.abs(covariance.diagonal())) + 1e-150
        variances, axes = np.linalg.eigh(covariance / scale / scale[:, None])
        # Each of these moves the estimate by one standard error, independently of the others.
        moves = (estimate.coordinates.transform @ (scale[:, None] * axes * np.sqrt(np.maximum(variances, 0)))).T
        slopes = np.array([_slope(function, at, move) for move in moves]).reshape(len(moves), len(values))
        errors = np.sqrt((slopes**2).sum(axis=0))
        if (noise := uncertainty.covariance.noise) is not None:
            # Far enough along the rounding error for a difference to show, and still much less than a true error.
            move = estimate.coordinates.transform @ blend(np.diag(np.sqrt(noise)))
            errors[errors < np.abs(function(at + 1e3 * move) - values) / 1e3] = np.nan

        def varies(direction: Array) -> Array:
            moved = function(at + direction)
            return ~(np.abs(moved - values) <= 1e-9 * (np.abs(values) + errors))

        if estimate.edge is not None:
            confined = estimate.edge.any(axis=0)
            errors[varies(blend(np.diag(confined * (np.abs(at) + 1e-3) / 100)))] = np.nan
        unusable = np.zeros(len(values), dtype=bool)
        if estimate.limit is not None:
            unusable |= varies(blend(estimate.limit.null))
        if len(estimate.aliased):
            unusable |= varies(blend(np.eye(len(at))[:, estimate.aliased])) & varies(blend(estimate.alias_null))
        if unusable.any():
            values = np.where(unusable, function(estimate.params), values)
    return values, np.where(unusable, np.nan, errors)


def _slope(function: Callable[[Array], Array], at: Array, move: Array) -> Array:
    """A central difference with Richardson's correction, shortened until that correction is small."""
    step = 1e-2
    for _ in range(5):
        near, far = ((function(at + h * move) - function(at - h * move)) / (2 * h) for h in (step, 2 * step))
        if (np.abs(near - far) <= 1e-4 * np.abs(near)).all():
            break
        step /= 5
    return near + (near - far) / 3
