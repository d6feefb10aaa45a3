"""The calls in an expression, by whose text a file knows what each one learnt."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple

REPEATING = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Call(NamedTuple):
    text: str
    # The name of the function or method.
    name: str
    is_method: bool
    # Whether it runs once for each item of something.
    is_repeated: bool
    # The names that it reads.
    reads: set[Any]


def _is_call_to(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == name and bool(node.args)


def _quoted(node: ast.AST) -> list[Any]:
    """The name that a node quotes, if it is such as Q("a b")."""
    if isinstance(node, ast.Call) and _is_call_to(node, "Q") and isinstance(node.args[0], ast.Constant):
        return [node.args[0].value]
    return []


def quoted_names(code: str) -> list[Any]:
    nodes = sorted(ast.walk(ast.parse(code.strip())), key=lambda node: getattr(node, "col_offset", 0))
    return [name for node in nodes for name in _quoted(node)]


def calls_in(code: str) -> list[Call]:
    """Innermost first, leaving out each Q() and an enclosing C() with its contrast."""
    code = code.strip()

    def walk(node: ast.AST, is_repeated: bool) -> Iterator[Call]:
        for child in ast.iter_child_nodes(node):
            yield from walk(child, is_repeated or isinstance(node, REPEATING))
        if isinstance(node, ast.Call) and not _quoted(node):
            name = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
            reads = {own for each in ast.walk(node) for own in _quoted(each) or [getattr(each, "id", "")]}
            text = ast.get_source_segment(code, node) or ""
            yield Call(text, name, not isinstance(node.func, ast.Name), is_repeated, reads)

    root = ast.parse(code, mode="eval").body
    return list(walk(root.args[0] if isinstance(root, ast.Call) and _is_call_to(root, "C") else root, False))
