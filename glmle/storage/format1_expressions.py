"""Upgrading the expressions of 0.1.0, which were plain Python, into code that still means what they meant.

Every name and rule here is that of 0.1.0, and does not follow later changes.
"""

from __future__ import annotations

import ast
from collections import Counter
from typing import Any

import numpy as np
import patsy

from glmle.storage.variables import describe_learnt

Record = dict[str, Any]

# A column handed to one of these could be missing. Any other missing value dropped its row.
TOOK_MISSING = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num", "isfinite", "ffill", "bfill"}
REDUCTIONS = ("mean", "std", "var", "min", "max", "median", "sum", "quantile", "percentile")
SUMMARISED = {*REDUCTIONS, *(f"nan{name}" for name in REDUCTIONS), "average", "len"}
REPEATING = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# NumPy's functions still do what these operators did: booleans did not count, and a missing value compared as false.
IN_NUMPY = {ast.Add: "add", ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or", ast.Invert: "invert"}
IN_NUMPY |= {ast.Eq: "equal", ast.NotEq: "not_equal", ast.Lt: "less", ast.LtE: "less_equal"}
IN_NUMPY |= {ast.Gt: "greater", ast.GtE: "greater_equal"}
# So do these methods, when they are reached through getattr.
COMPARED = {"eq", "ne", "lt", "le", "gt", "ge", "isin", "between", "cut", "digitize"}


def _name_of(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def _is_call_to(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == name and bool(node.args)


def _quoted(node: Any) -> Any:
    return getattr(node.args[0], "value", None) if _is_call_to(node, "Q") else None


def _may_be_boolean(node: ast.AST) -> bool:
    is_number = isinstance(node, ast.Constant) and not isinstance(node.value, bool)
    return not is_number and not isinstance(getattr(node, "op", None), ast.Sub | ast.Div | ast.Pow)


def _numpy_call(operator: Any, *operands: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name("np"), IN_NUMPY[type(operator)]), list(operands), [])


class _Upgrader(ast.NodeTransformer):
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        # Innermost first, as 0.1.0 numbered them, each with the key that it has now.
        self.functions: list[tuple[str, ast.Call]] = []
        self.summaries: list[str] = []
        self.quoted: list[Any] = []
        self.may_be_missing: set[Any] = set()
        self.repeats = False

    def visit(self, node: ast.AST) -> Any:
        outside, self.repeats = self.repeats, self.repeats or isinstance(node, REPEATING)
        node, self.repeats = super().visit(node), outside
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if (column := _quoted(node)) is not None:
            self.quoted.append(column)
            return node
        name = _name_of(node)
        self.counts[name] += 1
        key = name if self.counts[name] == 1 else f"{name} {self.counts[name]}"
        if name in TOOK_MISSING:
            self.may_be_missing |= {_quoted(each) or getattr(each, "id", "") for each in ast.walk(node)}
        self.generic_visit(node)
        if name in SUMMARISED and not self.repeats:
            self.summaries.append(key)
        if isinstance(node.func, ast.Name):
            self.functions.append((key, node))
        elif name in COMPARED and isinstance(node.func, ast.Attribute):
            node.func = ast.Call(ast.Name("getattr"), [node.func.value, ast.Constant(name)], [])
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        is_arithmetic = isinstance(node.op, ast.Add) and not all(map(_may_be_boolean, (node.left, node.right)))
        self.generic_visit(node)
        joins_lists = isinstance(node.left, ast.List | ast.Tuple) or isinstance(node.right, ast.List | ast.Tuple)
        if type(node.op) not in IN_NUMPY or is_arithmetic or joins_lists:
            return node
        return _numpy_call(node.op, node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        may_mean_not = isinstance(node.op, ast.USub) and _may_be_boolean(node.operand)
        self.generic_visit(node)
        if may_mean_not:
            # To pandas, minus a boolean is its opposite.
            return ast.Call(ast.Attribute(node.operand, "__neg__"), [], [])
        return _numpy_call(node.op, node.operand) if isinstance(node.op, ast.Invert) else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if self.repeats or len(node.ops) > 1 or type(node.ops[0]) not in IN_NUMPY:
            return node
        return _numpy_call(node.ops[0], node.left, node.comparators[0])


def upgrade_expression(old: Record, levels: Any = ()) -> Record:
    """`levels` are those of the factor that it is, if it is one."""
    columns = list(dict.fromkeys(old["columns"].values()))
    # Dates that were Python objects made a factor, and are now numbers unless told otherwise.
    is_factor = old["is_factor"] or any(hasattr(level, "resolution") for level in levels)
    new = {"label": old["text"], "categorical": is_factor, "times": {}}
    if old["bare"]:
        return new | {"column": columns[0]}
    root: Any = ast.parse(old["text"].strip(), mode="eval").body
    root = root.args[0] if _is_call_to(root, "C") else root
    upgrader, scope = _Upgrader(), old["scope"]
    root = upgrader.visit(root)
    functions, learnt = {}, {}
    for k, (key, call) in enumerate(upgrader.functions):
        if f"_call{k}" in scope:
            functions[_name_of(call)] = scope[f"_call{k}"]
        elif _name_of(call) == "round" and len(call.args) + len(call.keywords) == 2:
            # A column rounded as NumPy does, which differs from R near a tie.
            call.args, call.keywords = [*call.args, *(each.value for each in call.keywords)], []
            call.func = ast.Attribute(ast.Name("np"), "round")
        if (state := old["transforms"].get(f"_call{k}")) is not None:
            if "_degree" in state and f"_call{k}" not in scope and _has_tied_knots(state):
                # patsy's basis jumps at such a knot, and ours does not.
                functions["bs"] = patsy.bs
            learnt[key] = call, state
    quoted = iter(name for name in upgrader.quoted if name not in columns)
    objects = {key: value for key, value in scope.items() if not key.startswith("_call")}
    return new | {
        "learnt": {
            key: describe_learnt(state) if _name_of(call) in functions else _learnt(call, state, objects)
            for key, (call, state) in learnt.items()
        },
        "code": ast.unparse(root),
        "columns": columns,
        "needs": [name for name in columns if name not in upgrader.may_be_missing],
        "functions": functions,
        "objects": {next(quoted) if key.startswith("_quoted") else key: value for key, value in objects.items()},
        "summaries": {upgrader.summaries[site - 1]: value for site, value in old["summaries"].items()},
        "categories": {},
    }


def _has_tied_knots(state: Record) -> bool:
    knots, order = state["_all_knots"], state["_degree"] + 1
    return bool(np.isin(knots[order:-order], knots[[0, -1]]).any())


def _learnt(call: ast.Call, state: Record, objects: Record) -> Record:
    if "_degree" in state:
        knots, order = state["_all_knots"].tolist(), state["_degree"] + 1
        return {"knots": knots[order:-order], "boundary": [knots[0], knots[-1]]}
    if "_sum" in state:
        return {"center": np.squeeze(state["_sum"] / state["_count"])[()], "scale": 1.0}
    if "squares" not in state:
        return describe_learnt(state)
    # Both scale() and standardize() divided by n, and took these arguments. Now the state says it all.
    nodes = dict(zip(["x", "center", "rescale", "ddof"], call.args)) | {each.arg: each.value for each in call.keywords}
    call.args, call.keywords = [nodes.pop("x")], []
    given = {
        name: objects[node.id] if isinstance(node, ast.Name) else ast.literal_eval(node) for name, node in nodes.items()
    }
    spread = np.sqrt(state["squares"] / (state["count"] - given.get("ddof", 0)))
    return {
        "center": state["mean"] if given.get("center", True) else 0.0,
        "scale": spread if given.get("rescale", True) else 1.0,
    }
