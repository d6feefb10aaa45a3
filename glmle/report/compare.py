"""A fit beside statsmodels' GLM, another fit, or a published table."""

from __future__ import annotations

import html
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from glmle.adapter.glm import nearest_glm
from glmle.errors import DataError
from glmle.inference.fit import Fit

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
        fit.spec.refuse_absorbed("compare_glm() with statsmodels' GLM")
        coefficients, errors, notes = nearest_glm(results, fit)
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
