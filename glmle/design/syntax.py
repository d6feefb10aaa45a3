"""What the text of a formula says, before any data are seen. Parsing is cached."""

from __future__ import annotations

import ast
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

import patsy

from glmle.errors import DataError

CONDITION_ADVICE = "Write conditions as (a > 1) & (b == 2), with | for or, ~ for not, and g.isin([...])."

# A column handed to one of these may be missing without making its row incomplete.
HANDLES_MISSING = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num", "isfinite", "ffill", "bfill"}

# Summaries of a whole column. They are computed once, on the fitted data, and reused for new rows.
_REDUCTIONS = ("mean", "std", "var", "min", "max", "median", "sum", "quantile", "percentile")
SUMMARIES = {*_REDUCTIONS, *(f"nan{name}" for name in _REDUCTIONS), "average", "len"}

# These, like comparisons and //, change in steps and so have no slope.
STEPWISE = {"floor", "ceil", "round", "rint", "trunc", "sign", "digitize", "cut", "isin", "between", "heaviside"}
STEPWISE |= {"gt", "ge", "lt", "le", "eq", "ne", "isna", "isnull", "notna", "notnull", "isnan", "isfinite"}


class Syntax(NamedTuple):
    """One Python expression of a formula."""

    # The name that it consists of, perhaps inside C() or Q(), if it is no more than that.
    bare: str | None
    # For C(x, ...) this evaluates x alone, and `contrast` the rest.
    code: CodeType
    contrast: CodeType | None
    is_factor: bool
    # The identifiers in the code, with the name that each stands for.
    names: dict[str, str]
    # Each call of a plain name has its own identifier, innermost first, so that it can keep its own state.
    calls: dict[str, str]
    may_be_missing: frozenset[str]
    # The names that it reads only through steps.
    stepwise: frozenset[str]
    has_summaries: bool
    has_methods: bool


class Formula(NamedTuple):
    response: tuple[str, ...]
    # As written; the intercept is the empty term.
    terms: tuple[tuple[str, ...], ...]
    offsets: tuple[str, ...]


def _is_call_to(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == name and bool(node.args)


class _Rewriter(ast.NodeTransformer):
    """Keeps functions apart from columns, so that a column may be called C or log."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        self.calls: dict[str, str] = {}
        self.may_be_missing: set[str] = set()
        self.summaries = self.depth = 0
        self.has_methods = False

    def visit_Name(self, node: ast.Name) -> ast.AST:
        self.names[node.id] = node.id
        return node

    def _visit_repeated(self, node: ast.AST) -> ast.AST:
        """Code that runs once for each row or group has no single summary to remember."""
        self.depth += 1
        self.generic_visit(node)
        self.depth -= 1
        return node

    visit_Lambda = visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_repeated

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if _is_call_to(node, "Q") and isinstance(node.args[0], ast.Constant):
            identifier = f"_quoted{len(self.names)}"
            self.names[identifier] = node.args[0].value  # type: ignore[assignment]
            return ast.Name(identifier, ast.Load())
        called = node.func
        name = called.id if isinstance(called, ast.Name) else getattr(called, "attr", "")
        if isinstance(called, ast.Name):
            node.func = ast.Constant(None)
        self.generic_visit(node)
        if isinstance(called, ast.Name):
            node.func = ast.Name(f"_call{len(self.calls)}", ast.Load())
            self.calls[node.func.id] = name
        else:
            self.has_methods = True
        if name in HANDLES_MISSING:
            self.may_be_missing |= {self.names.get(x.id, x.id) for x in ast.walk(node) if isinstance(x, ast.Name)}
        if name in SUMMARIES and not self.depth:
            self.summaries += 1
            summary = ast.parse(f"_summary({self.summaries}, lambda: 0)", mode="eval").body
            summary.args[1].body = node  # type: ignore[attr-defined]
            return summary
        return node


def _smooth_names(node: ast.AST, calls: dict[str, str]) -> set[str]:
    if isinstance(node, ast.Call):
        name = calls.get(getattr(node.func, "id", ""), getattr(node.func, "attr", ""))
        if name in STEPWISE or (name == "astype" and "float" not in ast.unparse(node).rpartition("astype")[2]):
            return set()
    if isinstance(node, ast.Compare) or isinstance(getattr(node, "op", None), ast.FloorDiv):
        return set()
    own = {node.id} if isinstance(node, ast.Name) else set()
    return own.union(*(_smooth_names(child, calls) for child in ast.iter_child_nodes(node)))


def _check_operators(text: str, tree: ast.AST) -> None:
    """Refuse what Python would read differently from R, in silence."""
    source = text.encode()
    for node in ast.walk(tree):
        if isinstance(node, ast.BitXor):
            raise DataError(f"In {text}, ^ is Python's exclusive or. Write powers with **, as in I(x**2).")
        for side in [node.left, *node.comparators] if isinstance(node, ast.Compare) else ():
            if isinstance(getattr(side, "op", None), ast.BitAnd | ast.BitOr):
                before, after = source[: side.col_offset].rstrip(), source[side.end_col_offset :].lstrip()
                if not (before.endswith(b"(") and after.startswith(b")")):
                    raise DataError(f"In {text}, & and | bind before comparisons. {CONDITION_ADVICE}")


def _compile(node: ast.expr) -> CodeType:
    return compile(ast.fix_missing_locations(ast.Expression(node)), "<formula>", "eval")


@lru_cache(maxsize=4096)
def parse_expression(text: str) -> Syntax:
    try:
        node = ast.parse(text.strip(), mode="eval").body
    except SyntaxError as error:
        raise DataError(f"{text!r} is not a column or an expression. Write an odd column name as Q('...').") from error
    _check_operators(text.strip(), node)
    is_factor, rest = _is_call_to(node, "C"), None
    if is_factor and isinstance(node, ast.Call):
        call, node = node, node.args[0]
        if call.args[1:] or call.keywords:
            rest = ast.Call(call.func, [ast.Constant(None), *call.args[1:]], call.keywords)
    rewriter = _Rewriter()
    node = rewriter.visit(node)
    bound = {x.id for x in ast.walk(node) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
    bound |= {x.arg for x in ast.walk(node) if isinstance(x, ast.arg)}
    return Syntax(
        bare=rewriter.names[node.id] if isinstance(node, ast.Name) else None,
        code=_compile(node),
        contrast=None if rest is None else _compile(rest),
        is_factor=is_factor,
        names={identifier: name for identifier, name in rewriter.names.items() if identifier not in bound},
        calls=rewriter.calls,
        may_be_missing=frozenset(rewriter.may_be_missing),
        stepwise=frozenset(rewriter.names[key] for key in set(rewriter.names) - _smooth_names(node, rewriter.calls)),
        has_summaries=bool(rewriter.summaries),
        has_methods=rewriter.has_methods,
    )


@lru_cache(maxsize=512)
def parse_formula(text: str) -> Formula:
    try:
        description = patsy.ModelDesc.from_formula(text)
    except patsy.PatsyError as error:
        raise DataError(f"The formula cannot be read: {error}") from error
    if any(len(term.factors) != 1 for term in description.lhs_termlist):
        raise DataError(f"The left side of {text!r} must be a response, or responses joined by +.")
    terms, offsets = [], []
    for term in description.rhs_termlist:
        factors = tuple(factor.code for factor in term.factors)
        if "." in factors:
            raise DataError("A formula has no '.'; name each column.")
        for factor in factors:
            parse_expression(factor)
        nodes = [ast.parse(factor, mode="eval").body for factor in factors]
        if any(isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr) for node in nodes):
            raise DataError("A formula has no '|'. Add a factor with + C(g), or write a logical or inside I().")
        if not any(_is_call_to(node, "offset") for node in nodes):
            terms.append(factors)
        elif len(factors) == 1:
            offsets.append(factors[0][len("offset(") : -1])
        else:
            raise DataError(f"An offset cannot be part of an interaction, as in {term.name()}.")
    return Formula(tuple(term.factors[0].code for term in description.lhs_termlist), tuple(terms), tuple(offsets))
