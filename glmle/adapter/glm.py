"""statsmodels' own fit of the GLM nearest to a model, as an independent check."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.inference.fit import Fit

STATSMODELS_LINKS = {
    "identity": "Identity",
    "log": "Log",
    "logit": "Logit",
    "probit": "Probit",
    "cloglog": "CLogLog",
    "cauchit": "Cauchy",
    "inverse": "InversePower",
    "inverse_squared": "InverseSquared",
    "sqrt": "Sqrt",
}
TO_CONVERGENCE = {"tol": 1e-12, "tol_criterion": "params", "maxiter": 60}


def _counterpart(fit: Fit, response: Mapping[str, Any]) -> tuple[Any, Array, list[str]]:
    """The nearest statsmodels family, its response, and how it differs from the model."""
    from statsmodels.genmod import families

    constants = [
        fit.estimate.params[each.positions.start] if each.is_constant else np.nan for each in fit.spec.equations
    ]
    nearest = fit.spec.distribution.counterpart(response, constants)
    link = getattr(families.links, STATSMODELS_LINKS[nearest.link])()
    return getattr(families, nearest.family)(link, check_link=False, **nearest.options), nearest.y, list(nearest.notes)


def nearest_glm(results: Any, fit: Fit) -> tuple[pd.Series, pd.Series, list[str]]:
    """Its coefficients and standard errors, and notes on why they may differ from ours."""
    from statsmodels.genmod.generalized_linear_model import GLM

    spec, estimate = fit.spec, fit.estimate
    rows = spec.dataset.only_part("compare_glm()").rows
    kept = np.setdiff1d(np.arange(rows.designs[0].width), estimate.aliased)
    exog, names = rows.designs[0].load().dense()[:, kept], [spec.names[j] for j in kept]
    # Columns of one size keep its pseudo-inverse from dropping any.
    sizes = np.abs(exog).max(axis=0, initial=0)
    sampling = rows.weighted(np.ones(rows.size)) / (1 if rows.counts is None else rows.counts)
    robust = spec.dataset.has_sampling_weights and results.cov_type == "HC0"
    scale = "X2" if spec.free_dispersion else None if spec.family is None else 1.0
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        nearest, y, notes = _counterpart(fit, rows.response)
        kind, link = (type(each).__name__ for each in (nearest, nearest.link))
        notes.insert(0, f"The glm columns are statsmodels' GLM: {kind}, {link} link.")
        weights = {"var_weights": sampling * rows.response.get("size", 1.0), "freq_weights": rows.counts}
        how = {"scale": scale, "cov_type": "HC0" if robust else "nonrobust", **TO_CONVERGENCE}
        for start in (None, estimate.solution[kept] * sizes):
            try:
                theirs = GLM(y, exog / sizes, nearest, offset=rows.offsets[0], **weights).fit(start, **how)
                if np.isfinite(theirs.deviance):
                    break
            except (ValueError, np.linalg.LinAlgError):
                theirs = None
        if theirs is None:
            return pd.Series(dtype=float), pd.Series(dtype=float), [*notes, "It failed to fit these data."]
        coefficients, errors = pd.Series(theirs.params / sizes, names), pd.Series(theirs.bse / sizes, names)
    if start is not None:
        notes.append("It failed from its own start, and was started from our estimate.")
    if results.cov_type not in ("observed", "expected") and not robust:
        notes.append(f"Our errors are {results.cov_description}; the GLM's are model-based.")
    elif spec.family is not None and not spec.family.is_canonical and results.cov_type == "observed":
        notes.append(
            "The errors differ because ours use the observed information and the GLM's the expected; "
            "the two agree only for a canonical link. cov_type='expected' gives the GLM's."
        )
    if estimate.penalty is not None:
        notes.append("Our estimates have Firth's penalty; the GLM's do not.")
    if estimate.limit is not None:
        notes.append("Where our estimate is infinite, the GLM's is only where its iterations stopped.")
    return coefficients, errors, notes
