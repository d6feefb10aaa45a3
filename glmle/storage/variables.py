"""A variable of a formula or an option, to and from its saved form."""

from __future__ import annotations

from typing import Any

import pandas as pd

from glmle.design.expression import Expression
from glmle.design.reading import Variable

# What a missing value does, by the variable's role.
MISSING = {"needed": "drop", "open": "open", "limit": "refuse", "censored": "drop or censor"}

# The attributes of patsy's transforms, with the names under which they are saved. Our own learn under those names.
PATSYS = {
    "cubic spline": {"_all_knots": "knots", "_constraints": "constraints"},
    "te": {"_constraints": "constraints"},
}
# A cubic spline's constructor sets these again.
UNLEARNT = {"_name", "_cyclic"}


def describe_learnt(state: dict[str, Any]) -> dict[str, Any]:
    for transform, names in PATSYS.items():
        if state.keys() - UNLEARNT == names.keys():
            return {"transform": transform} | {name: state[own] for own, name in names.items()}
    return state


def _read_learnt(saved: dict[str, Any]) -> dict[str, Any]:
    if "transform" not in saved:
        return saved
    return {own: saved[name] for own, name in PATSYS[saved["transform"]].items()}


def describe_expression(expression: Expression) -> dict[str, Any]:
    saved = {"label": expression.text, "categorical": expression.is_factor, "times": expression.times}
    saved["zones"] = expression.zones
    saved |= {"identifies": True} if expression.is_label else {}
    if expression.bare:
        (column,) = expression.columns
        return saved | {"column": column}
    scope = expression.scope
    return saved | {
        "code": expression.code or expression.text,
        "columns": list(expression.columns),
        "needs": expression.needs,
        "functions": {key.removesuffix("()"): value for key, value in scope.items() if key.endswith("()")},
        "objects": {key: value for key, value in scope.items() if not key.endswith("()")},
        "learnt": {key: describe_learnt(state) for key, state in expression.transforms.items()},
        "summaries": expression.summaries,
        "categories": {
            name: dtype and {"levels": dtype.categories, "ordered": bool(dtype.ordered)}
            for name, dtype in expression.categories.items()
        },
    }


def read_expression(saved: dict[str, Any]) -> Expression:
    label, is_factor, times = saved["label"], saved["categorical"], saved["times"]
    is_label, zones = saved.get("identifies", False), saved.get("zones", {})
    if "column" in saved:
        return Expression(label, [saved["column"]], True, is_factor, times=times, is_label=is_label, zones=zones)
    # In a file with no zones, as.Date kept the time of day.
    code = saved["code"] if "zones" in saved else saved["code"].replace("as.Date(", "as.POSIXct(")
    return Expression(
        label,
        list(saved["columns"]),
        is_factor=is_factor,
        code=code,
        needs=saved["needs"],
        scope=saved["objects"] | {f"{name}()": function for name, function in saved["functions"].items()},
        transforms={key: _read_learnt(state) for key, state in saved["learnt"].items()},
        summaries=saved["summaries"],
        categories={
            name: each and pd.CategoricalDtype(each["levels"], each["ordered"])
            for name, each in saved["categories"].items()
        },
        times=times,
        is_label=is_label,
        zones=zones,
    )


def describe_variable(variable: Variable) -> dict[str, Any]:
    return describe_expression(variable.expression) | {"missing": MISSING[variable.role]}


def read_variable(saved: dict[str, Any]) -> Variable:
    return Variable(read_expression(saved), next(role for role, name in MISSING.items() if name == saved["missing"]))
