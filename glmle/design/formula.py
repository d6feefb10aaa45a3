"""What the text of a formula says: its responses, and the terms that its operators expand to. Parsing is cached."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from glmle.design.syntax import parse_expression
from glmle.design.tokens import (
    Token,
    Tokens,
    call_of,
    combined_labels,
    outermost,
    spelling,
    split,
    tokenize,
    unreadable,
    written,
)
from glmle.design.values import MOST_COLUMNS
from glmle.errors import DataError

# The factors that a term multiplies. The intercept is the empty term.
Term = tuple[str, ...]

_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "%in%": 3, ":": 4, "^": 5, "**": 5}
# Brackets around one of these hold a condition, whose + and - are arithmetic.
_CONDITIONS = {"==", "!=", "<", "<=", ">", ">=", "&", "&&", "!"}
_SPECIALS = ("offset", "strata", "cluster")


class RandomTerm(NamedTuple):
    """``(terms | group)``; with ``||``, they are not correlated."""

    terms: tuple[Term, ...]
    # One for `id` or `a:b`; two for `a/b`.
    groups: tuple[Term, ...]
    correlated: bool
    text: str


class Side(NamedTuple):
    """The right side of a formula, or one of its parts between bars."""

    # As written, after the intercept if there is one.
    terms: tuple[Term, ...]
    # The arguments of offset(), strata() and cluster().
    offsets: tuple[str, ...] = ()
    strata: tuple[str, ...] = ()
    clusters: tuple[str, ...] = ()
    random: tuple[RandomTerm, ...] = ()

    @property
    def text(self) -> str:
        pieces = [":".join(map(_as_factor, term)) for term in self.terms if term]
        for special, arguments in zip(_SPECIALS, (self.offsets, self.strata, self.clusters)):
            pieces += [f"{special}({argument})" for argument in arguments]
        pieces += [each.text for each in self.random]
        return " + ".join((pieces or ["1"]) if () in self.terms else ["0", *pieces])


class Formula(NamedTuple):
    # The left side as one text, and the responses that it lists.
    left: str
    response: tuple[str, ...]
    right: Side
    # What follows each `|`. There, `a^b` is the term a:b.
    parts: tuple[Side, ...] = ()
    has_dot: bool = False
    # The factors that the right side has and then takes away altogether, as `. - z` does z.
    removed: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        """Text that parses to this formula, with every term written out."""
        right = self.right.text + "".join(f" + {factor} - {factor}" for factor in map(_as_factor, self.removed))
        return f"{self.left} ~ {' | '.join([right, *(part.text for part in self.parts)])}".lstrip()

    def updated(self, change: str, absent: str = "1") -> Formula:
        """As R's `update`: a dot in `change` stands for what this formula has in that place, or else for `absent`."""
        left, sides = _halves(change)
        # One response may be a sum, so it needs brackets where the dot is an operand.
        is_operand = len(left) > 1 and len(self.response) < 2 and not (call_of(left)[0] and self.response)
        old_left = tokenize(f"({self.left})" if is_operand else self.left)
        left = [each for token in left for each in (old_left if token.text == "." else [token])] or old_left
        old = [side.text for side in (self.right, *self.parts)]
        new = [
            _Expansion(change, tokens, old[k] if k < len(old) else absent, combines=k > 0, is_update=True).side()
            for k, tokens in enumerate(sides)
        ]
        parts = (*new[1:], *self.parts[len(new) - 1 :])
        removed = self.removed if new[0] == self.right else ()
        return Formula(spelling(left), _responses(change, left), new[0], parts, removed=removed)


def may_have_dot(value: Any) -> bool:
    """Whether an option's value is a formula in which a dot may stand for terms."""
    return isinstance(value, str) and "~" in value and "." in value


def parse_formula(text: str, columns: Iterable[Any] = (), absorbs: bool = False) -> Formula:
    """A dot stands for each of `columns` that neither the left side reads, nor a random or absorbed grouping."""
    formula = _parse(text, None)
    if not formula.has_dot:
        return formula
    columns = list(columns)
    dotted = frozenset(name for name in columns if isinstance(name, str) and "." in name)

    def read_by(labels: Iterable[str]) -> set[Any]:
        return {name for label in labels if label for name in parse_expression(f"({label})", dotted).names.values()}

    def with_dot_less(taken: set[Any]) -> Formula:
        if not (others := [written(name) for name in columns if name not in taken]):
            raise DataError(f"The . in {text!r} stands for no column, since the data have no other.")
        return _parse(text, " + ".join(others))

    of_response = read_by([formula.left])
    formula = with_dot_less(of_response)
    groupings = [grouping for term in formula.right.random for grouping in term.groups]
    if absorbs and not any(map(_has_dot, _halves(text)[1][1:])):
        groupings += [term for part in formula.parts for term in part.terms]
    # One that the formula removes by itself must be there to be removed.
    of_groups = read_by(label for grouping in groupings for label in grouping) - read_by(formula.removed)
    return with_dot_less(of_response | of_groups) if of_groups else formula


def _has_dot(tokens: Tokens) -> bool:
    return any(token.text == "." for token in tokens)


@lru_cache(maxsize=512)
def _parse(text: str, dot: str | None) -> Formula:
    left, sides = _halves(text)
    response, has_dot = _responses(text, left), any(map(_has_dot, sides))
    if has_dot and dot is None:
        return Formula(spelling(left), response, Side(()), has_dot=True)
    right, *parts = (_Expansion(text, side, dot or "", combines=k > 0) for k, side in enumerate(sides))
    return Formula(spelling(left), response, right.side(), tuple(p.side() for p in parts), has_dot, right.removed())


def _halves(text: str) -> tuple[list[Token], list[Tokens]]:
    halves = split(tokenize(text), ["~"])
    if len(halves) != 2:
        raise unreadable(text, "a formula has one ~ outside brackets.")
    return list(halves[0]), split(halves[1], ["|"])


def _responses(text: str, left: Tokens) -> tuple[str, ...]:
    """The left side is arithmetic, but for cbind() and a + outside all brackets."""
    if not left:
        return ()
    function, arguments = call_of(left)
    if function == "cbind":
        pieces = [each[2:] if each[1:] and each[1].text == "=" else each for each in arguments]
    else:
        pieces = split(left, ["+"])
        # Neither a number nor a sign can be a response, so `days + 0.1` is a sum. So is that in `a + b > 0`.
        if _is_condition(left) or any(all(token.kind in ("number", "operator") for token in piece) for piece in pieces):
            pieces = [left]
    if not pieces or not all(pieces) or len(split(left, [":"])) > 1:
        raise unreadable(text, "its left side must be a response, or responses joined by +.")
    return tuple(map(_label, pieces))


def _label(tokens: Tokens) -> str:
    if len(tokens) == 1 and tokens[0].kind == "quoted":
        return written(tokens[0].text[1:-1])
    return spelling(tokens)


def _as_factor(label: str) -> str:
    """A factor's text, in brackets if it is a condition that the operators around it would split."""
    return f"({label})" if _is_condition(tokenize(label)) else label


def _is_condition(tokens: Tokens) -> bool:
    return any(tokens[k].text in _CONDITIONS for k in outermost(tokens))


class _Terms(NamedTuple):
    # Each term by its set of factors, since a:b is b:a.
    terms: dict[frozenset[str], Term]
    # Whether it states that there is an intercept, or that there is none.
    intercept: bool | None = None


class _Expansion:
    """Reads one side by precedence, expanding each operator as it is met.

    `dot` is the text that a dot stands for. With `combines`, as after a bar, ``a^b`` is the term a:b.
    """

    def __init__(self, text: str, tokens: Tokens, dot: str, combines: bool = False, is_update: bool = False) -> None:
        self.text, self.dot, self.combines, self.is_update = text, dot, combines, is_update
        self.random: dict[str, RandomTerm] = {}
        # The first spelling of each column, since x, `x` and Q('x') are one factor.
        self.spellings: dict[Any, str] = {}
        self.subtracted: list[Term] = []
        # The offsets, strata, clusters and random terms that a dot brought in, which no operator crosses.
        self.uncrossed: set[str] = set()
        self.whole = self._expand(tokens)

    def removed(self) -> tuple[str, ...]:
        """The factors of the terms that it subtracts, but for those that some other term still has."""
        remaining = set().union(*self.whole.terms)
        return tuple(dict.fromkeys(factor for term in self.subtracted for factor in term if factor not in remaining))

    def side(self) -> Side:
        terms: list[Term] = [] if self.whole.intercept is False else [()]
        arguments: dict[str, list[str]] = {special: [] for special in _SPECIALS}
        random = []
        for term in self.whole.terms.values():
            special, given = _special_call(term)
            if not special and self.random.keys().isdisjoint(term):
                terms.append(term)
            elif len(term) > 1:
                what = f"{special}()" if special else "A random term"
                raise DataError(f"{what} cannot be part of an interaction, as in {':'.join(term)}.")
            elif not special:
                random.append(self.random[term[0]])
            elif given and special == "strata":
                arguments[special] += (label for each in given for label in combined_labels(each))
            elif len(given) == 1:
                arguments[special] += map(spelling, given)
            else:
                raise DataError(f"{term[0]} must have one argument.")
        offsets, strata, clusters = map(tuple, arguments.values())
        return Side(tuple(terms), offsets, strata, clusters, tuple(random))

    def _expand(self, tokens: Tokens) -> _Terms:
        # Operators and the runs between them, in reverse, so that each is popped in its turn.
        items: list[Any] = []
        start = 0
        for position in [*(k for k in outermost(tokens) if tokens[k].text in _BINDING), len(tokens)]:
            is_sign = 0 < position < len(tokens) and tokens[position - 1].text in _CONDITIONS
            if not is_sign:
                items += [tokens[start:position], tokens[position].text if position < len(tokens) else ""]
                start = position + 1
        for run, operator, following in zip(items[::2], items[1::2], items[2::2]):
            is_number = bool(following) and following[0].kind == "number"
            if _is_condition(run) and (operator != "+" or is_number):
                cause = f"the {operator} after {spelling(run)} could be arithmetic. Put the condition in brackets."
                raise unreadable(self.text, cause)
        return self._operation(items[::-1], 1)

    def _operation(self, items: list[Any], loosest: int) -> _Terms:
        operand = items.pop()
        # A sign with nothing before it, as in `-1 + x`, acts on no terms.
        is_signed = not operand and items[-1] in ("+", "-")
        left = _Terms({}) if is_signed else self._operand(operand)
        while (binding := _BINDING.get(items[-1], 0)) >= loosest or is_signed:
            operator, is_signed = items.pop(), False
            if operator in ("^", "**"):
                left = self._power(left, items.pop(), from_dot=[token.text for token in operand] == ["."])
            else:
                left = self._combine(operator, left, self._operation(items, binding + 1))
        return left

    def _operand(self, tokens: Tokens) -> _Terms:
        if not tokens:
            raise unreadable(self.text, "a term is missing beside one of its operators.")
        if tokens[0].text == "(" and list(outermost(tokens)) == [0, len(tokens) - 1]:
            inside = tokens[1:-1]
            marks = {inside[k].text for k in outermost(inside)}
            if marks & {"|", "||"}:
                return self._random(inside, correlated="|" in marks)
            return self._factor(inside) if _is_condition(inside) else self._expand(inside)
        if len(tokens) == 1 and tokens[0].text == ".":
            dot = self._expand(tokenize(self.dot))
            self.uncrossed |= {
                term[0] for term in dot.terms.values() if term[0] in self.random or _special_call(term)[0]
            }
            return dot
        if len(tokens) == 1 and tokens[0].kind == "number":
            if tokens[0].text not in ("0", "1"):
                raise unreadable(self.text, f"{tokens[0].text} is not a term. Write arithmetic inside I().")
            return _Terms({}, tokens[0].text == "1")
        return self._factor(tokens)

    def _factor(self, tokens: Tokens) -> _Terms:
        # A power has one spelling, patsy's, so that I(x^2) and I(x**2) are one term.
        label = _label([token._replace(text="**") if token.text == "^" else token for token in tokens])
        if len(tokens) == 1 and tokens[0].kind in ("name", "quoted"):
            label = self.spellings.setdefault(tokens[0].text.strip("`"), label)
        elif call_of(tokens)[0] == "Q":
            label = self.spellings.setdefault(parse_expression(label).bare or label, label)
        return _Terms({frozenset([label]): (label,)})

    def _random(self, tokens: Tokens, correlated: bool) -> _Terms:
        label, halves = f"({spelling(tokens)})", split(tokens, ("|", "||"))
        if len(halves) != 2 or _is_condition(tokens):
            raise unreadable(self.text, f"{label} is not a random term. Write a logical or inside I().")
        terms, groups = (_Expansion(self.text, half, self.dot, combines=k > 0).side() for k, half in enumerate(halves))
        if terms != Side(terms.terms) or groups != Side(groups.terms) or not any(groups.terms):
            raise unreadable(self.text, f"the random term {label} must be like (1 | id).")
        self.random[label] = RandomTerm(terms.terms, tuple(filter(None, groups.terms)), correlated, label)
        return _Terms({frozenset([label]): (label,)})

    def _combine(self, operator: str, left: _Terms, right: _Terms) -> _Terms:
        if operator == "-":
            return self._without(left, right)
        intercept = left.intercept if right.intercept is None else right.intercept
        if operator == "+":
            return _Terms(_extended(left.terms, right.terms.values()), intercept)
        (lefts, apart), (rights, more_apart) = self._crossable(left), self._crossable(right)
        if self.is_update and operator == "*" and not (lefts and rights):
            return _Terms(_extended(left.terms, right.terms.values()), intercept)
        if left.intercept or right.intercept or not lefts or not rights:
            raise unreadable(self.text, f"the intercept cannot be an operand of {operator}. Write arithmetic in I().")
        if operator == "/":
            products = [*lefts, *_products([sum(lefts, ())], rights)]
        elif operator == "%in%":
            products = _products(lefts, [sum(rights, ())])
        else:
            products = [*(lefts + rights if operator == "*" else []), *_products(lefts, rights)]
        return _Terms(_extended({}, [*products, *apart, *more_apart]), intercept)

    def _crossable(self, operand: _Terms) -> tuple[list[Term], list[Term]]:
        """Its terms that may enter an interaction, and the others."""
        terms = operand.terms.values()
        return [t for t in terms if t[0] not in self.uncrossed], [t for t in terms if t[0] in self.uncrossed]

    def _without(self, left: _Terms, right: _Terms) -> _Terms:
        removed = [left.terms.pop(key) for key in right.terms if key in left.terms]
        self.subtracted += removed
        if right.terms and not removed and not self.is_update:
            absent = ":".join(next(iter(right.terms.values())))
            raise DataError(
                f"The formula removes {absent}, which is not among the terms before it. "
                f"To subtract it, write arithmetic inside I(), as in I(x - {absent})."
            )
        return _Terms(left.terms, left.intercept if right.intercept is None else not right.intercept)

    def _power(self, base: _Terms, exponent: Tokens, from_dot: bool) -> _Terms:
        order = spelling(exponent).strip("()").removesuffix("L")
        if self.combines and exponent and exponent[0].kind != "number":
            return self._combine(":", base, self._operand(exponent))
        if not order.isdecimal() or not int(order) or not base.terms:
            raise unreadable(self.text, "^ crosses terms up to a whole order. Write a power inside I(), as in I(x^2).")
        bases, _ = self._crossable(base)
        if len(bases) == 1 and int(order) > 1 and not from_dot:
            alone = ":".join(bases[0])
            raise DataError(f"Among terms, {alone}^{order} is only {alone}. For its power, write I({alone}^{order}).")
        highest, terms = bases, dict(base.terms)
        for _ in range(1, min(int(order), len(bases))):
            highest = _products(bases, highest)
            _extended(terms, highest)
        return _Terms(terms, base.intercept)


def _special_call(term: Term) -> tuple[str, Sequence[Tokens]]:
    """The name and arguments of its offset(), strata() or cluster(); no name if it has none."""
    calls = [call_of(tokenize(factor)) for factor in term if factor.startswith(_SPECIALS)]
    return next((call for call in calls if call[0] in _SPECIALS), ("", []))


def _products(lefts: Sequence[Term], rights: Sequence[Term]) -> list[Term]:
    return list(_extended({}, (tuple(dict.fromkeys(left + right)) for left in lefts for right in rights)).values())


def _extended(terms: dict[frozenset[str], Term], more: Iterable[Term]) -> dict[frozenset[str], Term]:
    for term in more:
        terms.setdefault(frozenset(term), term)
        # Some may yet be removed, so this is only to stop an expansion that could fill the memory.
        if len(terms) > 4 * MOST_COLUMNS:
            raise DataError(f"The formula has over {len(terms) - 1:,} terms, past the limit of {MOST_COLUMNS:,}.")
    return terms
