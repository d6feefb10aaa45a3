"""What C() says besides its factor, in patsy's words or R's. patsy makes every contrast."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from patsy import ContrastMatrix, Diff, Helmert, Poly, Sum, Treatment

from glmle.design.functions import KNOWN
from glmle.design.operators import OPERATORS
from glmle.design.syntax import parse_expression
from glmle.errors import DataError


class _RContrast(NamedTuple):
    """One of R's, of which only the first `how_many` columns may be wanted."""

    kind: Any
    # The position of a treatment contrast's reference, from 1; None for the last.
    base: int | None = 1
    how_many: int | None = None

    def code_with_intercept(self, levels: Any) -> Any:
        return Treatment().code_with_intercept(levels)

    def code_without_intercept(self, levels: Any) -> Any:
        base = len(levels) if self.base is None else self.base
        if not 1 <= base <= len(levels):
            raise ValueError(f"there is no level number {base}")
        contrast = Treatment(levels[base - 1]) if self.kind is Treatment else self.kind()
        whole = contrast.code_without_intercept(levels)
        return ContrastMatrix(whole.matrix[:, : self.how_many], whole.column_suffixes[: self.how_many])


def _r_contrast(kind: Any, n: Any = None, base: int | None = 1) -> _RContrast:
    return _RContrast(kind, base and int(base))


_IN_R = {"treatment": Treatment, "sum": Sum, "helmert": Helmert, "poly": Poly}
CONTRASTS: dict[str, Any] = {
    **{each.__name__: each for each in (Treatment, Sum, Poly, Helmert, Diff, ContrastMatrix)},
    **{f"{prefix}{name}": partial(_r_contrast, kind) for name, kind in _IN_R.items() for prefix in ("", "contr.")},
    **dict.fromkeys(["SAS", "contr.SAS"], partial(_r_contrast, Treatment, base=None)),
}


def _coding(is_ranked: bool, _: Any, contrast: Any = None, levels: Any = None, **in_r: Any) -> tuple[Any, Any]:
    contrast = in_r.pop("contr", contrast)
    contrast = contrast() if isinstance(contrast, partial) else contrast
    if isinstance(levels, int):
        # R has the number of columns where patsy has the levels.
        in_r["how_many"], levels = levels, None
    if in_r:
        default = _RContrast(Poly if is_ranked else Treatment)
        contrast = (default if contrast is None else contrast)._replace(**in_r)
    return contrast, levels.tolist() if isinstance(levels, np.ndarray) else levels


def stated_contrast(text: str, scope: Any, is_ranked: bool) -> tuple[Any, Any]:
    """The contrast and the levels that a factor gives to C(), or None for each."""
    syntax = parse_expression(text)
    if syntax.contrast is None:
        return None, None
    own = {"_C": partial(_coding, is_ranked), **CONTRASTS}
    namespace = dict(OPERATORS)
    for identifier, name in syntax.contrast_names.items():
        # A variable that happens to be called c or sum does not hide R's function.
        is_call = identifier.startswith("_call")
        hides = name in scope and (callable(scope[name]) or not (is_call or name in own))
        if hides or name in own or name in KNOWN:
            namespace[identifier] = scope[name] if hides else own.get(name, KNOWN.get(name))
    try:
        return eval(syntax.contrast, namespace)
    except Exception as error:
        raise DataError(f"The contrast of {text} cannot be evaluated: {type(error).__name__}: {error}") from error
