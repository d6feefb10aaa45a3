"""The words of a formula, in R's spelling or Python's."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from glmle.errors import DataError

# Vowel signs and accents are not letters to \w, so anything beyond ASCII but a space may be part of a name.
_NAME = r"(?:[A-Za-z_]|\.(?!\d)|[^\x00-\x7f\s])(?:[\w.]|[^\x00-\x7f\s])*"
_TOKEN = re.compile(
    rf"""
    (?P<space>\s+\#\ [^\n]*\n | \s+ | (?:base|stats|splines|survival)::)
    | (?P<string>[rRbBfFuU]{{0,2}}(?:"(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*'))
    | (?P<quoted>`[^`]+`)
    | (?P<number>0[xXoObB][0-9a-fA-F_]+ | (?:[0-9][0-9_]*\.?[0-9_]* | \.[0-9]+)(?:[eE][-+]?[0-9]+)?[Lj]?)
    | (?P<name>{_NAME})
    | (?P<operator>%(?:in|/|\*|)% | \*\* | // | << | >> | [<>=!]= | && | \|\| | [-+*/%^&|<>!~@$:=,()\[\]{{}}])
    """,
    re.VERBOSE,
)
BRACKETS = {"(": ")", "[": "]", "{": "}"}
_NOT_NAMES = (".", "...", "not", "None", "True", "False")
_UNSPACED = {*BRACKETS, *BRACKETS.values(), "=", "$", "@"}


class Token(NamedTuple):
    # "string", "quoted" (a name in backticks), "number", "name" or "operator".
    kind: str
    text: str


Tokens = Sequence[Token]


def unreadable(text: str, cause: str) -> DataError:
    shown = text if len(text) < 200 else f"{text[:200]}..."
    return DataError(f"{shown!r} cannot be read: {cause}")


def tokenize(text: str) -> list[Token]:
    tokens, awaited, position = [], [], 0
    while position < len(text):
        found = _TOKEN.match(text, position)
        if found is None:
            raise unreadable(text, f"{text[position]} has no meaning there. Put an odd column name in backticks.")
        position, word = found.end(), found.group()
        if word in BRACKETS:
            awaited.append(BRACKETS[word])
        elif word in BRACKETS.values() and (not awaited or awaited.pop() != word):
            raise unreadable(text, f"its {word} closes nothing.")
        if found.lastgroup != "space":
            tokens.append(Token(str(found.lastgroup), word))
    if awaited:
        raise unreadable(text, f"it lacks a {awaited[-1]}.")
    return tokens


def outermost(tokens: Tokens) -> Iterator[int]:
    """The positions of the tokens outside all brackets, and of the outermost brackets themselves."""
    depth = 0
    for position, token in enumerate(tokens):
        depth -= token.text in (")", "]", "}")
        if not depth:
            yield position
        depth += token.text in BRACKETS


def split(tokens: Tokens, separators: Collection[str]) -> list[Tokens]:
    """The runs between the separators that lie outside all brackets."""
    cuts = [position for position in outermost(tokens) if tokens[position].text in separators]
    return [tokens[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(tokens)])]


def combined_labels(tokens: Tokens) -> list[str]:
    """The labels that `a:b`, or fixest's `a^b`, combines. Beside a number or another operator, ^ is arithmetic."""
    labels: list[str] = []
    for piece in split(tokens, [":"]):
        operands = split(piece, ["^", "**"])
        are_labels = all(call_of(each)[0] or (len(each) == 1 and each[0].kind != "number") for each in operands)
        labels += map(spelling, operands if are_labels else [piece])
    return labels


def call_of(tokens: Tokens) -> tuple[str, list[Tokens]]:
    """The function and arguments of tokens that are just one call; otherwise no name."""
    if len(tokens) < 3 or tokens[1].text != "(" or list(outermost(tokens)) != [0, 1, len(tokens) - 1]:
        return "", []
    return tokens[0].text, [argument for argument in split(tokens[2:-1], [","]) if argument]


def spelling(tokens: Tokens) -> str:
    """The tokens with patsy's spacing, which names the parameters."""
    pieces, brackets = [], [""]
    previous, space_owed, in_lambda = Token("operator", ""), False, False
    for token in tokens:
        text, after_word = token.text, previous.kind != "operator"
        if token.kind != "operator":
            is_attribute = token.kind == "name" and text.startswith(".")
            before, after = after_word and not is_attribute, False
        elif text in (",", ":"):
            before, after = False, text == "," or brackets[-1] == "{" or (in_lambda and brackets[-1] != "[")
        elif text in ("~", "!"):
            before, after = text == "~", False
        elif text in ("+", "-"):
            before = after = after_word or previous.text == ")"
        else:
            is_unpacking = text in ("*", "**") and previous.text in ("(", ",")
            before = after = text not in _UNSPACED and not is_unpacking
        if text in BRACKETS:
            brackets.append(text)
        elif text in BRACKETS.values():
            brackets.pop()
        pieces.append(f" {text}" if before or space_owed else text)
        previous, space_owed, in_lambda = token, after, text == "lambda" or (in_lambda and text != ":")
    return "".join(pieces).lstrip()


def written(column: object) -> str:
    """A column's name as a formula writes it."""
    if not isinstance(column, str) or "`" in column or not column:
        return f"Q({column!r})"
    return column if re.fullmatch(_NAME, column) and column not in _NOT_NAMES else f"`{column}`"
