"""What one expression of a formula says, before any data are seen. Parsing is cached."""

from __future__ import annotations

import ast
from collections import Counter
from functools import lru_cache, reduce
from types import CodeType
from typing import Any, NamedTuple

from glmle.design import vocabulary
from glmle.design.tokens import tokenize, unreadable
from glmle.design.translation import Translation
from glmle.errors import DataError

_ARITHMETIC = {ast.Add: "_add", ast.Sub: "_subtract", ast.BitAnd: "_and", ast.BitOr: "_or"}
_ARITHMETIC |= {ast.Mod: "_remainder", ast.FloorDiv: "_quotient"}
_UNARY = {ast.Invert: "_not", ast.Not: "_not", ast.USub: "_negate"}
_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_REPEATED = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Step(NamedTuple):
    """A call, an attribute, a subscript or a loop: anything in an expression that is not an operator."""

    # "function" for a plain name, "numpy" for one under np., "method" for any other attribute; or "other".
    kind: str
    name: str
    # The names that it reads, and the summaries that it is part of.
    reads: frozenset[str]
    within: tuple[str, ...]


class Syntax(NamedTuple):
    # The name that it consists of, perhaps inside C(), factor() or Q(), if it is no more than that.
    bare: Any
    # For C(x, ...) this evaluates x alone, and `contrast` the rest.
    code: CodeType
    contrast: CodeType | None
    is_factor: bool
    # The identifiers in the code, with the name that each stands for; and those of `contrast`.
    names: dict[str, Any]
    contrast_names: dict[str, Any]
    # Each call of a plain name has its own identifier, innermost first, so that it can keep its own state.
    calls: dict[str, str]
    # What each call's state is kept under: its function's name, numbered from the second on, as in "bs 2".
    keys: dict[str, str]
    steps: tuple[Step, ...]
    # The dotted names in it that a column could have.
    paths: tuple[str, ...]
    # The names that stand beside an operator, and so cannot be functions.
    operands: frozenset[str]
    # The names that it reads only through comparisons, roundings and the like, which have no slope.
    stepwise: frozenset[str]
    # The keys of its summaries of a column.
    summaries: tuple[str, ...]
    # Whether it makes a comparison, whose sides could be mistyped.
    compares: bool
    # The functions whose result it takes a subscript of.
    subscripted: frozenset[str]
    # For each name, the summaries that each of its uses is part of.
    places: dict[Any, list[tuple[str, ...]]]


def _numbered(name: str, counts: Counter[str]) -> str:
    """The key of a function's next call in an expression: its name, with a number from the second on."""
    counts[name] += 1
    return name if counts[name] == 1 else f"{name} {counts[name]}"


def _called(node: ast.AST) -> tuple[str, str]:
    """The kind and name of the step that a node is."""
    target = node.func if isinstance(node, ast.Call) else node
    if isinstance(target, ast.Attribute):
        return "numpy" if getattr(target.value, "id", "") in ("np", "numpy") else "method", target.attr
    if isinstance(node, ast.Call) and isinstance(target, ast.Name):
        return "function", target.id
    return "other" if isinstance(node, (ast.Call, ast.Subscript, ast.IfExp, ast.JoinedStr, *_REPEATED)) else "", ""


def _call(function: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function, ast.Load()), list(arguments), [])


def _is_whole_number(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is int


class _Unquoter(ast.NodeTransformer):
    """Makes Q('name') a name like any other."""

    def __init__(self, aliases: dict[str, Any]) -> None:
        self.aliases = aliases

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if _called(node) != ("function", "Q"):
            return self.generic_visit(node)
        if len(node.args) != 1 or node.keywords or not isinstance(node.args[0], ast.Constant):
            raise SyntaxError("Q() takes one column name, in quotes")
        identifier = f"_quoted{len(self.aliases)}"
        self.aliases[identifier] = node.args[0].value
        return ast.Name(identifier, ast.Load())


class _Rewriter(ast.NodeTransformer):
    """Gives operators R's meaning, and keeps functions apart from columns, so that a column may be called log."""

    def __init__(self, aliases: dict[str, Any]) -> None:
        self.aliases = aliases
        self.names: dict[str, Any] = {}
        self.calls: dict[str, str] = {}
        self.keys: dict[str, str] = {}
        self.places: dict[Any, list[tuple[str, ...]]] = {}
        self.steps: list[Step] = []
        self.operands: set[str] = set()
        self.summaries: list[str] = []
        self.within: tuple[str, ...] = ()
        self.counts: Counter[str] = Counter()
        # Code that runs once for each row or group has no single summary to remember.
        self.repeats = self.compares = False

    def name(self, identifier: str) -> Any:
        return self.aliases.get(identifier, identifier)

    def reads(self, *nodes: ast.AST) -> frozenset[str]:
        found = [each for node in nodes for each in ast.walk(node)]
        functions = [each.func for each in found if isinstance(each, ast.Call)]
        return frozenset(self.name(each.id) for each in found if isinstance(each, ast.Name) and each not in functions)

    def visit(self, node: ast.AST) -> Any:
        kind, name = _called(node)
        if not kind or name == "_range":
            return super().visit(node)
        name, outside = self.name(name), (self.within, self.repeats)
        key = _numbered(name, self.counts) if isinstance(node, ast.Call) else ""
        is_summary = key and name in vocabulary.SUMMARIES and not self.repeats
        if is_summary:
            self.summaries.append(key)
            self.within += (key,)
        self._add_step(node, kind, name)
        self.repeats |= isinstance(node, _REPEATED)
        visited = super().visit(node)
        self.within, self.repeats = outside
        if kind == "function" and name != "_is_in":
            # Its own call is the last that the visit added.
            self.keys[next(reversed(self.calls))] = key
        if not is_summary:
            return visited
        # As a lambda, it is computed only if its value has not been learnt.
        no_arguments = ast.arguments([], [], None, [], [], None, [])
        return _call("_summary", ast.Constant(key), ast.Lambda(no_arguments, visited))

    def _add_step(self, node: ast.AST, kind: str, name: str) -> None:
        arguments = [*node.args, *node.keywords] if isinstance(node, ast.Call) else []
        # A method's first operand stands before its dot.
        others = arguments if kind == "method" else arguments[1:]
        if name in ("isin", "_is_in", "digitize") and self.reads(*others):
            # Each row is looked up in the whole of these.
            self.steps.append(Step("other", "", self.reads(*others), self.within))
        if kind != "function" and name in vocabulary.CHOOSERS and (kind, name) != ("numpy", "where"):
            # These pass on a missing value, but take a missing condition for false and a missing bound for none.
            deciding = others if name == "clip" else arguments[:1]
            self.steps.append(Step("method", "choice", self.reads(*deciding), self.within))
        elif name != "_is_in":
            self.steps.append(Step(kind, name, self.reads(node), self.within))

    def visit_Name(self, node: ast.Name) -> ast.AST:
        self.names[node.id] = self.name(node.id)
        self.places.setdefault(self.name(node.id), []).append(self.within)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        (kind, name), function = _called(node), node.func
        node.func = ast.Constant(None)
        if isinstance(function, ast.Attribute):
            function.value = self.visit(function.value)
        self.generic_visit(node)
        if name in ("_is_in", "_range"):
            self.compares = True
        elif kind == "function":
            self.compares |= name == "match"
            function = ast.Name(f"_call{len(self.calls)}", ast.Load())
            self.calls[function.id] = self.name(name)
        elif kind == "other":
            function = self.visit(function)
        elif (kind, name) == ("numpy", "where") and len(node.args) == 3:
            function = ast.Name("_choose", ast.Load())
        elif kind == "numpy" and name in vocabulary.OF_FLOATS:
            function, node.args = ast.Name("_on_floats", ast.Load()), [function, *node.args]
        elif name in vocabulary.COMPARING and isinstance(function, ast.Attribute):
            self.compares = True
            node.args = [function.value, ast.Constant(name), *node.args]
            function = ast.Name("_comparing", ast.Load())
        if self.name(name) in vocabulary.KEEPS_VALUES:
            function, node.args = ast.Name("_keeping_precision", ast.Load()), [function, *node.args]
        node.func = function
        return node

    def _operands(self, node: ast.AST) -> None:
        self.operands |= {self.name(each.id) for each in ast.iter_child_nodes(node) if isinstance(each, ast.Name)}
        self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self._operands(node)
        if isinstance(node.op, ast.MatMult):
            self.steps.append(Step("other", "", self.reads(node), self.within))
        # `k & 1` says nothing in R, and is a test of bits in Python.
        on_bits = isinstance(node.op, ast.BitAnd | ast.BitOr) and any(map(_is_whole_number, (node.left, node.right)))
        if type(node.op) not in _ARITHMETIC or on_bits:
            return node
        return _call(_ARITHMETIC[type(node.op)], node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self._operands(node)
        if type(node.op) not in _UNARY or (self.repeats and isinstance(node.op, ast.Not)):
            return node
        return _call(_UNARY[type(node.op)], node.operand)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self._operands(node)
        function = "_and" if isinstance(node.op, ast.And) else "_or"
        return node if self.repeats else reduce(lambda left, right: _call(function, left, right), node.values)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self._operands(node)
        if self.repeats or any(isinstance(operator, ast.Is | ast.IsNot) for operator in node.ops):
            return node
        self.compares = True
        if any(isinstance(operator, ast.In | ast.NotIn) for operator in node.ops):
            self.steps.append(Step("other", "", self.reads(*node.comparators), self.within))
        pairs = zip(node.ops, [node.left, *node.comparators], node.comparators)
        return reduce(lambda left, right: _call("_and", left, right), [_comparison(*pair) for pair in pairs])


def _comparison(operator: ast.cmpop, left: ast.expr, right: ast.expr) -> ast.Call:
    if type(operator) in _COMPARISONS:
        return _call("_compare", ast.Constant(_COMPARISONS[type(operator)]), left, right)
    found = _call("_contains", left, right)
    return found if isinstance(operator, ast.In) else _call("_not", found)


def _smooth_names(node: ast.AST, aliases: dict[str, Any]) -> set[str]:
    """The names that it reads other than through a comparison, a rounding or the like."""
    called = _called(node)[1]
    name = aliases.get(called, called)
    if name in vocabulary.STEPWISE or (name == "astype" and "float" not in ast.unparse(node).rpartition("astype")[2]):
        return set()
    is_logical = isinstance(getattr(node, "op", None), ast.FloorDiv | ast.BitAnd | ast.BitOr | ast.Invert | ast.Not)
    if isinstance(node, ast.Compare | ast.BoolOp) or is_logical:
        return set()
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        # The call has been judged by its name, and the first argument of ifelse is a condition.
        children = children[2:] if name == "ifelse" else [*ast.iter_child_nodes(node.func), *children[1:]]
    own = {node.id} if isinstance(node, ast.Name) else set()
    return own.union(*(_smooth_names(child, aliases) for child in children))


def _compile(node: ast.expr) -> CodeType:
    return compile(ast.fix_missing_locations(ast.Expression(node)), "<formula>", "eval")


def _without_factor(node: Any) -> tuple[Any, ast.Call | None, bool]:
    """What C() or a plain factor() holds, C()'s other arguments as a call, and whether there was either."""
    kind, name = _called(node)
    if kind != "function" or not node.args:
        return node, None, False
    has_more = bool(node.args[1:] or node.keywords)
    if name == "C":
        rest = ast.Call(ast.Name("_C", ast.Load()), [ast.Constant(None), *node.args[1:]], node.keywords)
        return node.args[0], rest if has_more else None, True
    if name == "I" and not has_more and (inner := _without_factor(node.args[0]))[2]:
        return inner
    return (node.args[0], None, True) if name == "factor" and not has_more else (node, None, False)


@lru_cache(maxsize=16_384)
def parse_expression(text: str, dotted: frozenset[str] = frozenset()) -> Syntax:
    """`dotted` holds the names with a dot in them that stand for a column or a value."""
    try:
        translation = Translation(tokenize(text), dotted | vocabulary.DOTTED)
        aliases = {identifier: name for name, identifier in translation.aliases.items()}
        node = _Unquoter(aliases).visit(ast.parse(translation.source, mode="eval")).body
        if isinstance(node, ast.Call) and aliases.get(_called(node)[1]) == "as.factor":
            node.func = ast.Name("factor", ast.Load())
        return _analyse(node, aliases, tuple(translation.paths))
    except SyntaxError as error:
        raise unreadable(text, f"{error.msg}. Put an odd column name in backticks.") from error
    except RecursionError as error:
        raise DataError(f"{text[:60]}... is too long for one term. Make it a column first.") from error


def _analyse(node: ast.expr, aliases: dict[str, Any], paths: tuple[str, ...]) -> Syntax:
    node, rest, is_factor = _without_factor(node)
    bound = {x.id for x in ast.walk(node) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
    bound |= {x.arg for x in ast.walk(node) if isinstance(x, ast.arg)}
    smooth = {aliases.get(identifier, identifier) for identifier in _smooth_names(node, aliases)}
    subscripted = frozenset(_called(x.value)[1] for x in ast.walk(node) if isinstance(x, ast.Subscript))
    rewriter, of_contrast = _Rewriter(aliases), _Rewriter(aliases)
    node = rewriter.visit(node)
    if rest is not None:
        of_contrast.repeats = True
        rest = of_contrast.visit(rest)
    return Syntax(
        bare=rewriter.name(node.id) if isinstance(node, ast.Name) else None,
        code=_compile(node),
        contrast=None if rest is None else _compile(rest),
        is_factor=is_factor,
        names={identifier: name for identifier, name in rewriter.names.items() if identifier not in bound},
        contrast_names=of_contrast.names | of_contrast.calls,
        calls=rewriter.calls,
        keys=rewriter.keys,
        steps=tuple(rewriter.steps),
        paths=paths,
        operands=frozenset(rewriter.operands),
        stepwise=frozenset(rewriter.names.values()) - smooth,
        summaries=tuple(rewriter.summaries),
        compares=rewriter.compares,
        subscripted=subscripted,
        places=rewriter.places,
    )
