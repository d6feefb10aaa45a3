"""A fit beside statsmodels' GLM, another fit, or a published table."""

from __future__ import annotations

import html
import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.errors import DataError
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
COEFFICIENT_HEADINGS = ("coef", "estimate", "params", "coefficient", "value", "b", "glmcoef")
ERROR_HEADINGS = ("se", "stderror", "stderr", "bse", "standarderror", "glmse")


class Comparison(pd.DataFrame):
    """A DataFrame that prints with the note in its ``attrs["note"]``."""

    def __repr__(self) -> str:
        return f"{self.to_string()}\n{self.attrs.get('note', '')}".rstrip()

    def _repr_html_(self) -> str:
        return f"{self.to_html()}<p>{html.escape(self.attrs.get('note', ''))}</p>"


def compare(results: Any, fit: Fit, other: Any) -> Comparison:
    ours = results.summary_frame()
    if other is None:
        coefficients, errors, notes = _statsmodels_glm(results, fit)
    else:
        coefficients, errors = _published(other, list(ours.index), fit.estimate.coordinates.param_slices[0].stop)
        notes = ["The glm columns are the figures given."]
    frame = Comparison(
        {"coef": ours["estimate"], "glm_coef": coefficients, "se": ours["se"], "glm_se": errors}, ours.index
    )
    frame.insert(2, "coef_diff", frame["coef"] - frame["glm_coef"])
    frame["se_diff"] = frame["se"] - frame["glm_se"]
    frame.attrs["note"] = "\n".join(notes)
    return frame


def _counterpart(fit: Fit, response: Mapping[str, Any]) -> tuple[Any, Array, list[str]]:
    """The nearest statsmodels family, its response, and how it differs from the model."""
    from statsmodels.genmod import families

    constants = [
        fit.estimate.params[each.positions.start] if each.is_constant else np.nan for each in fit.spec.equations
    ]
    nearest = fit.spec.distribution.counterpart(response, constants)
    link = getattr(families.links, STATSMODELS_LINKS[nearest.link])()
    return getattr(families, nearest.family)(link, check_link=False, **nearest.options), nearest.y, list(nearest.notes)


def _statsmodels_glm(results: Any, fit: Fit) -> tuple[pd.Series, pd.Series, list[str]]:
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
        family, y, notes = _counterpart(fit, rows.response)
        notes.insert(
            0, f"The glm columns are statsmodels' GLM: {type(family).__name__}, {type(family.link).__name__} link."
        )
        weights = {"var_weights": sampling * rows.response.get("size", 1.0), "freq_weights": rows.counts}
        theirs = None
        for start in (None, estimate.solution[kept] * sizes):
            try:
                model = GLM(y, exog / sizes, family, offset=rows.offsets[0], **weights)
                theirs = model.fit(
                    start,
                    tol=1e-12,
                    tol_criterion="params",
                    maxiter=60,
                    scale=scale,
                    cov_type="HC0" if robust else "nonrobust",
                )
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


def _spelling(name: Any) -> tuple[str, ...]:
    """A coefficient's name with the differences between R, Stata and patsy taken out."""
    text = re.sub(r"\b(?:C|as\.factor|factor)\(\s*([\w.]+)[^\[]*\)(?=[^)]*$|\[|[^():]*:)", r"\1", str(name))
    text = re.sub(r"\[(?:T\.)?(.*?)(?:\.0)?\]", r"\1", text).replace("**", "^").replace("np.", "")
    parts = [re.sub(r"[\s()_.]", "", part).lower() for part in text.split(":")]
    return tuple(sorted("intercept" if part in ("const", "cons") else part for part in parts))


def _published(other: Any, names: list[str], width: int) -> tuple[pd.Series, pd.Series]:
    if hasattr(other, "bse") and hasattr(other, "params") and not isinstance(other, pd.DataFrame):
        other = pd.DataFrame({"coef": other.params, "se": other.bse})
    try:
        by_rows = isinstance(other, Mapping) and any(_spelling(key) in map(_spelling, names) for key in other)
        frame = pd.DataFrame.from_dict(other, orient="index") if by_rows else pd.DataFrame(other)
    except (ValueError, TypeError) as error:
        raise DataError(f"compare_glm takes a fitted result, or a table of coefficients and errors: {error}") from error
    if frame.shape[1] > 2 and not pd.api.types.is_numeric_dtype(frame.iloc[:, 0]):
        frame = frame.set_index(frame.columns[0])
    headings = [re.sub(r"\W|_", "", str(heading)).lower() for heading in frame.columns]
    found = [
        next((j for j, h in enumerate(headings) if h in known), None)
        for known in (COEFFICIENT_HEADINGS, ERROR_HEADINGS)
    ]
    if None in found and frame.shape[1] != 2:
        raise DataError(f"The table needs columns 'coef' and 'se', or just those two; it has {list(frame.columns)}.")
    frame = frame.iloc[:, [0, 1] if None in found else found].astype(float)
    if isinstance(frame.index, pd.RangeIndex):
        if len(frame) not in (width, len(names)):
            raise DataError(f"The table has {len(frame)} unnamed rows, for {width} coefficients.")
        frame.index = names[: len(frame)]
    spelt = {_spelling(name): name for name in names}
    frame.index = [name if name in names else spelt.get(_spelling(name), name) for name in frame.index]
    if unknown := [name for name in frame.index if name not in names]:
        raise DataError(f"The fit has no coefficient like {unknown}; it has {names}.")
    return frame.iloc[:, 0], frame.iloc[:, 1]
