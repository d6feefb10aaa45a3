"""A variable of a formula or an option, to and from its saved form."""

from __future__ import annotations

from typing import Any

from glmle.design.expression import Expression
from glmle.design.reading import Variable
from glmle.design.syntax import SUMMARIES, parse_expression
from glmle.storage.calls import calls_in

# What a missing value does, by the variable's role.
MISSING = {"needed": "drop", "open": "open", "limit": "refuse"}

# The attributes of each transform that is known, with the names under which they are saved.
LEARNT = {
    "bs": {"_all_knots": "knots", "_degree": "degree"},
    "cubic spline": {"_all_knots": "knots", "_constraints": "constraints"},
    "te": {"_constraints": "constraints"},
    "center": {"_sum": "sum", "_count": "count"},
    "standardize": dict(count="count", mean="mean", squares="sum_of_squares"),  # noqa: C408
    "patsy.standardize": {"current_n": "count", "current_mean": "mean", "current_M2": "sum_of_squares"},
}
# A cubic spline's constructor sets these again.
UNLEARNT = {"_name", "_cyclic"}


def _describe_learnt(attributes: dict[str, Any]) -> dict[str, Any]:
    for transform, names in LEARNT.items():
        if attributes.keys() - UNLEARNT == names.keys():
            return {"transform": transform} | {name: attributes[own] for own, name in names.items()}
    return {"transform": None, "attributes": attributes}


def _read_learnt(saved: dict[str, Any]) -> dict[str, Any]:
    if saved["transform"] is None:
        return saved["attributes"]
    return {own: saved[name] for own, name in LEARNT[saved["transform"]].items()}


def _sites(code: str) -> tuple[dict[str, str], dict[int, str]]:
    """The text of each call of a function and of each summary, by the keys that an expression has for them."""
    calls = calls_in(code)
    functions = [call.text for call in calls if not call.is_method]
    summaries = [call.text for call in calls if call.name in SUMMARIES and not call.is_repeated]
    return dict(zip(parse_expression(code).calls, functions, strict=True)), dict(enumerate(summaries, start=1))


def describe_expression(expression: Expression) -> dict[str, Any]:
    saved = {"label": expression.text, "categorical": expression.is_factor}
    if expression.bare:
        (column,) = expression.columns.values()
        return saved | {"column": column}
    syntax, (functions, summaries) = parse_expression(expression.text), _sites(expression.text)
    scope = expression.scope
    return saved | {
        "code": expression.text,
        "columns": list(dict.fromkeys(expression.columns.values())),
        "needs": list(dict.fromkeys(expression.needed_columns)),
        "functions": {name: scope[key] for key, name in syntax.calls.items() if key in scope},
        "objects": {name: scope[key] for key, name in syntax.names.items() if key in scope},
        "learnt": {functions[key]: _describe_learnt(each) for key, each in expression.transforms.items()},
        "summaries": {summaries[site]: value for site, value in expression.summaries.items()},
    }


def read_expression(saved: dict[str, Any]) -> Expression:
    if "column" in saved:
        return Expression(saved["label"], {saved["column"]: saved["column"]}, True, saved["categorical"])
    code, learnt = saved["code"], saved["learnt"]
    syntax, (functions, summaries) = parse_expression(code), _sites(code)
    scope = {key: saved["functions"][name] for key, name in syntax.calls.items() if name in saved["functions"]}
    scope |= {key: saved["objects"][name] for key, name in syntax.names.items() if name in saved["objects"]}
    return Expression(
        code,
        {key: name for key, name in syntax.names.items() if name in saved["columns"]},
        is_factor=saved["categorical"],
        scope=scope,
        transforms={key: _read_learnt(learnt[text]) for key, text in functions.items() if text in learnt},
        summaries={site: saved["summaries"][text] for site, text in summaries.items() if text in saved["summaries"]},
    )


def describe_variable(variable: Variable) -> dict[str, Any]:
    return describe_expression(variable.expression) | {"missing": MISSING[variable.role]}


def read_variable(saved: dict[str, Any]) -> Variable:
    return Variable(read_expression(saved), next(role for role, name in MISSING.items() if name == saved["missing"]))
