"""An expression in any mixture of R and Python, as Python source that groups its operators as R does."""

from __future__ import annotations

import keyword
from collections.abc import Container

from glmle.design.tokens import BRACKETS, Token, Tokens

# How tightly each operator binds. R's order, with Python's own operators where Python has them.
_OR, _AND, _NOT, _COMPARISON, _SHIFT, _SUM, _PRODUCT, _SPECIAL, _RANGE, _SIGN, _POWER = range(11)
_BINDING = {
    **dict.fromkeys(["|", "||"], _OR),
    **dict.fromkeys(["&", "&&"], _AND),
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">="], _COMPARISON),
    **dict.fromkeys(["<<", ">>"], _SHIFT),
    **dict.fromkeys(["+", "-"], _SUM),
    **dict.fromkeys(["*", "/", "//", "%", "@"], _PRODUCT),
    **dict.fromkeys(["%%", "%/%", "%*%", "%in%"], _SPECIAL),
    ":": _RANGE,
    **dict.fromkeys(["^", "**"], _POWER),
}
_IN_PYTHON = {"||": "|", "&&": "&", "%%": "%", "%/%": "//", "%*%": "@", "^": "**"}
_AS_CALLS = {"%in%": "_is_in", ":": "_range"}
# After a value these are Python's. In place of one they are names, as are keywords such as class and yield.
_CONNECTIVES = {"and", "or", "in", "is", "if", "else", "for", "not"}
_END = Token("operator", "")


class Translation:
    """`whole` holds the dotted names that are one name, as in R; in any other, a dot reads an attribute."""

    def __init__(self, tokens: Tokens, whole: Container[str]) -> None:
        self.tokens, self.whole, self.position = [*tokens, _END, _END], whole, 0
        # The stand-in for each name that is not a plain Python identifier.
        self.aliases: dict[str, str] = {}
        # The dotted names that could have been whole.
        self.paths: list[str] = []
        self.source = self._sequence("")

    def _peek(self, ahead: int = 0) -> Token:
        return self.tokens[self.position + ahead]

    def _take(self) -> Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def _sequence(self, closer: str) -> str:
        """Operations with Python's punctuation and keywords between them, up to the end of a bracket."""
        pieces: list[str] = []
        after_value = in_lambda = False
        while (token := self._peek()).text != closer:
            following = self._peek(1)
            opens_lambda = token.text == "lambda" and (following.kind == "name" or following.text == ":")
            opens_lambda = opens_lambda and following.text not in _CONNECTIVES
            joins = token.text in _CONNECTIVES and (after_value or token.text == "not" or pieces[-1:] == ["not"])
            unpacks = token.text in ("*", "**") and not after_value
            if token.kind == "name" and following.text == "=":
                pieces.append(self._take().text.replace(".", "_") + "_" * keyword.iskeyword(token.text))
            elif token.text == "," and pieces[-1:] == [","] and closer == ")":
                # R may leave an argument out.
                pieces += ["None", self._take().text]
            elif token.text in (",", "=", ":") or opens_lambda or joins or unpacks:
                pieces.append(self._take().text)
                after_value, in_lambda = False, opens_lambda or (in_lambda and token.text != ":")
            elif after_value and token.kind != "string":
                raise SyntaxError(f"an operator is missing before {token.text}")
            else:
                ranges = closer in (")", "") and not in_lambda
                pieces.append(self._operation(_OR, ranges))
                after_value = True
        self._take()
        return " ".join(pieces)

    def _operation(self, loosest: int, ranges: bool) -> str:
        """Operands joined by operators that bind at least so tightly. With `ranges`, a colon is R's."""
        source, outer = self._operand(ranges), None
        while (binding := _BINDING.get(self._peek().text, -1)) >= loosest and (ranges or binding != _RANGE):
            operator = self._take().text
            right = self._operation(binding if binding == _POWER else binding + 1, ranges)
            if operator in _AS_CALLS:
                source = f"{_AS_CALLS[operator]}({source}, {right})"
            else:
                left = source if outer in (None, binding) else f"({source})"
                source = f"{left} {_IN_PYTHON.get(operator, operator)} {right}"
            outer = binding
        return source if outer is None else f"({source})"

    def _operand(self, ranges: bool) -> str:
        token = self._take()
        if token.text == "!":
            return f"(~{self._operation(_NOT, ranges)})"
        if token.text in ("-", "+", "~"):
            return f"({token.text}{self._operation(_SIGN, ranges)})"
        if token.text in BRACKETS:
            source = self._bracket(token.text)
        elif token.kind == "operator":
            raise SyntaxError(f"a value is missing before {token.text or 'its end'}")
        elif token.kind == "name":
            source = self._path(token.text)
        elif token.kind == "quoted":
            source = self._identifier(token.text[1:-1])
        else:
            source = token.text.removesuffix("L")
        return source + self._trailers()

    def _bracket(self, opener: str) -> str:
        return f"{opener}{self._sequence(BRACKETS[opener])}{BRACKETS[opener]}"

    def _trailers(self) -> str:
        """The calls, subscripts and attributes that follow a value."""
        source = ""
        while True:
            token = self._peek()
            if token.text in ("(", "["):
                source += self._bracket(self._take().text)
            elif token.text == "$" and self._peek(1).kind in ("name", "quoted"):
                self._take()
                source += f"[{self._take().text.strip('`')!r}]"
            elif token.kind == "name" and token.text.startswith("."):
                source += self._take().text
            else:
                return source

    def _path(self, text: str) -> str:
        """A name, with whatever follows its longest whole beginning read as attributes."""
        if text in ("True", "False", "None", "..."):
            return text
        parts = text.split(".")
        if len(parts) == 1:
            return self._identifier(text)
        is_called = self._peek().text == "("
        beginnings = [".".join(parts[:count]) for count in range(len(parts), 1, -1)]
        self.paths += beginnings[is_called:]
        name = next((each for each in beginnings if each in self.whole), parts[0])
        attributes = text[len(name) :]
        if not name or not all(_is_identifier(part) for part in attributes.split(".")[1:]):
            return self._identifier(text)
        return self._identifier(name) + attributes

    def _identifier(self, name: str) -> str:
        # Python would rewrite some letters beyond ASCII, and a leading underscore marks the evaluator's own names.
        if name.isascii() and _is_identifier(name) and not name.startswith("_"):
            return name
        return self.aliases.setdefault(name, f"_name{len(self.aliases)}")


def _is_identifier(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)
