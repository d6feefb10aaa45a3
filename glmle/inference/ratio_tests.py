"""Likelihood-ratio tests: by term within a fit, and between two fits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from glmle.algebra import inverse
from glmle.arrays import Array, PerRow
from glmle.design.dataset import Part
from glmle.design.matrix import for_each_row
from glmle.errors import DataError, check_choice
from glmle.inference.fit import Fit
from glmle.optimize.estimate import Estimate, blend


class Term(NamedTuple):
    name: str
    predictor: int
    factors: frozenset[str]
    positions: Array


def terms_of(fit: Fit) -> list[Term]:
    """Every predictor's terms, in R's order. An intercept has no factors."""
    terms = []
    for equation in fit.spec.equations:
        constants, start = equation.layout.constants.tolist(), equation.positions.start
        for factors, positions in equation.layout.term_positions.items():
            if constants and positions.tolist() == constants:
                name, factors = equation.parameter_names[constants[0]], ()
            else:
                name = equation.named(":".join(factors))
            terms.append(Term(name, equation.predictor, frozenset(factors), positions + start))
    return terms


def height(estimate: Estimate) -> float:
    """What the fit maximised."""
    return estimate.value + (estimate.penalty or 0.0)


def _without(fit: Fit, terms: list[Term]) -> tuple[float, int]:
    """The maximum and the rank of the model without some terms."""
    if not terms:
        return height(fit.estimate), fit.estimate.rank
    held = dict.fromkeys((j for term in terms for j in term.positions.tolist()), 0.0)
    # Dropping a term moves the others roughly as their covariance says.
    estimate, start = fit.estimate, None
    if estimate.is_regular and len(terms) == 1 and held:
        rows = estimate.coordinates.transform[list(held)]
        pull = estimate.inverse_information @ rows.T
        solver = inverse(rows @ pull)
        if solver is not None:
            weights = solver @ estimate.solution[list(held)]
            near = weights @ estimate.solution[list(held)] < 0.05 * fit.spec.nobs * fit.dispersion
            start = estimate.coordinates.params(estimate.theta - pull @ weights) if near else None
    refit = fit.refit(held, start)
    return height(refit), refit.rank - len(held)


def _test(fit: Fit, drop: PerRow, df: PerRow, test: str | None, dispersion: float) -> dict[str, PerRow]:
    """A test of a drop in deviance: F by default where the dispersion is estimated, and otherwise chi-square."""
    test = test or ("F" if fit.spec.free_dispersion else "chi2")
    check_choice("test", test, ("chi2", "F") if fit.spec.free_dispersion else ("chi2",))
    drop = np.where(np.asarray(df) > 0, np.maximum(drop, 0), 0.0)
    with np.errstate(all="ignore"):
        statistic = drop / df / dispersion if test == "F" else drop / fit.dispersion
        pvalue = special.fdtrc(df, fit.df_resid, statistic) if test == "F" else special.chdtrc(df, statistic)
    return {"df": df, "deviance": drop, "statistic": statistic, "pvalue": np.where(np.asarray(df) > 0, pvalue, np.nan)}


def anova(fit: Fit, test: str | None) -> pd.DataFrame:
    terms = [term for term in terms_of(fit) if term.factors]
    heights, ranks = zip(*(_without(fit, terms[k:]) for k in range(len(terms) + 1)))
    columns = _test(fit, 2 * np.diff(heights), np.diff(ranks), test, fit.dispersion)
    return pd.DataFrame(columns, index=[term.name for term in terms])


def drop1(fit: Fit, test: str | None) -> pd.DataFrame:
    terms = [term for term in terms_of(fit) if term.factors]
    outer = [t for t in terms if not any(t.predictor == u.predictor and t.factors < u.factors for u in terms)]
    reduced = np.array([_without(fit, [term]) for term in outer]).reshape(-1, 2)
    drop, df = 2 * (height(fit.estimate) - reduced[:, 0]), fit.estimate.rank - reduced[:, 1].astype(int)
    # R divides by the mean deviance here, and by Pearson's dispersion in anova.
    mean_deviance = -2 * fit.estimate.value / fit.df_resid if fit.df_resid > 0 else np.nan
    return pd.DataFrame(_test(fit, drop, df, test, mean_deviance), index=[term.name for term in outer])


def lr_test(small: Fit, large: Fit, test: str | None) -> pd.Series:
    if small.estimate.penalty is not None or large.estimate.penalty is not None:
        raise DataError("Two penalised fits have different penalties. Use drop1() or anova() on the larger one.")
    on_edge = False
    if small.spec.function is None or large.spec.function is None:
        if small.spec.nobs != large.spec.nobs or _fingerprint(small) != _fingerprint(large):
            raise DataError(
                f"The fits use different rows, responses, censoring or weights ({small.spec.nobs} and "
                f"{large.spec.nobs} observations). If missing values are the cause, drop those rows before both fits."
            )
        on_edge = _check_laws(small, large)
    df = large.estimate.rank - small.estimate.rank
    if df <= 0:
        raise DataError("The first fit must be nested in the second, but it does not have fewer parameters.")
    free = large.spec.free_dispersion
    drop = 2 * (large.estimate.value - small.estimate.value if free else large.llf - small.llf)
    if drop < -1e-6 * max(large.dispersion, 1e-3 * abs(large.estimate.value)) or not _is_nested(small, large):
        raise DataError("The first fit is not nested in the second, so their likelihood ratio is not chi-square.")
    result = _test(large, drop, df, test, large.dispersion)
    if on_edge:
        # The Poisson law is on the edge of the negative binomial's, so the ratio is a mixture of two chi-squares.
        fewer = special.chdtrc(df - 1, result["statistic"]) if df > 1 else float(result["statistic"] < 1e-9)
        result["pvalue"] = (result["pvalue"] + fewer) / 2
    return pd.Series({name: float(value) for name, value in result.items()})


def _fingerprint(fit: Fit) -> int:
    """A hash of the rows' labels, responses and weights, whatever their order."""

    def of_part(part: Part) -> int:
        rows, index = part.rows, part.reading.table.index
        if not rows.size:
            return 0
        response = rows.response
        columns: list[PerRow] = [response.get(name, response.get("y")) for name in ("lower", "upper")]
        columns += [response.get(name, 1.0) for name in ("size", "truncate_left", "truncate_right")]
        columns.append(rows.weighted(1.0))
        frame = pd.DataFrame(
            np.column_stack([x if np.ndim(x) else np.full(rows.size, x) for x in columns]), index=index
        )
        return int(pd.util.hash_pandas_object(frame).to_numpy().sum(dtype=np.uint64))

    return sum(fit.spec.dataset.parts.collect(of_part)) % 2**64


def _check_laws(small: Fit, large: Fit) -> bool:
    """Refuse laws that are not nested, and say whether the smaller is on the edge of the larger."""
    inner, outer = small.spec.distribution, large.spec.distribution
    place = outer.nests(inner.name)
    if place is None and not (inner.is_opaque or outer.is_opaque):
        raise DataError(f"A {inner.name} model is not nested in a {outer.name} model; compare their AIC instead.")
    return place == "edge"


def _is_nested(small: Fit, large: Fit) -> bool:
    """Whether the larger design can give any predictor that the smaller can."""
    if small.spec.function or not (small.spec.dataset.in_memory and large.spec.dataset.in_memory):
        return True
    inner, outer = (fit.spec.dataset.only_part("lr_test") for fit in (small, large))
    if not inner.reading.table.index.equals(outer.reading.table.index):
        return True
    bases = large.spec.problem.coordinates({}).bases
    for a, (own, design, basis, wider) in enumerate(
        zip(small.spec.problem.coordinates({}).bases, inner.rows.designs, bases, outer.rows.designs)
    ):
        theta = blend(np.diag(1 / np.sqrt(own.gram.diagonal())))
        target = for_each_row(own.load(design).matvec(own.expand(theta)), design.size)
        for sign, rows in ((1, inner.rows), (-1, outer.rows)):
            if rows.offsets[a] is not None:
                target = target + sign * rows.offsets[a]
        block, weights = basis.load(wider), outer.rows.weighted(1.0)
        fitted = np.linalg.solve(basis.gram, block.rmatvec(weights * target)[basis.free] / outer.rows.total(1.0))
        if np.abs(target - block.matvec(basis.expand(fitted))).max() > 1e-5 * np.abs(target).max():
            return False
    return True
