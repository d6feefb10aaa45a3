"""statsmodels' table and summary, with every name escaped on its way into HTML, LaTeX or CSV."""

from __future__ import annotations

import csv
import html
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.iolib import summary
from statsmodels.iolib.table import SimpleTable

LATEX = {char: "\\" + char for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\n": " ",
}


def escape_latex(text: str) -> str:
    return text.translate(str.maketrans(LATEX))


def _latex_cell(text: str) -> str:
    text = re.sub(r"(^|(?<=^\{\[\})|(?<=, ))-(?=[\d.]|inf)", "$-$", escape_latex(text))
    # After a line break, LaTeX would take a leading star for its own.
    return "{}" * text.startswith("*") + re.sub(r"^  ", r"\\quad ", text)


def _html_cell(text: str) -> str:
    return re.sub("^  ", "&emsp;", html.escape(text))


def _csv_cell(text: str, may_be_number: bool = False) -> str:
    """A spreadsheet runs whatever starts like a formula, unless an apostrophe marks it as text."""
    if may_be_number and re.fullmatch(r"[-+]?(inf|[\d.,]*(e[-+]?\d+)?)\**", text):
        return text
    # Where the separator is a semicolon or a tab, a cell starts after each of those too.
    return re.sub(r"(^|[;\t\r\n])(?=[ \"]*[=+@-])", r"\1'", text)


def _csv_lines(rows: Iterable[Iterable[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def unquoted(name: str) -> str:
    """Without the backticks or the Q() that a formula needs around an odd column name."""
    return re.sub(r"""`([^`]+)`|\bQ\((['"])(.+?)\2\)""", lambda match: match[1] or match[3], name)


def number(value: float, digits: int = 4) -> str:
    """Fixed decimals, unless those would hide a number's size."""
    if np.isfinite(value) and value and not 10.0**-digits <= abs(value) < 1e7:
        return f"{value:.{max(digits - 1, 1)}e}"
    return f"{value:.{digits}f}"


class TextTable(SimpleTable):
    """A statsmodels table of text, whose cells stay text in every format.

    Use ``print``, `as_text`, `as_html`, `as_latex` (which needs the booktabs package) or `as_csv`.
    """

    def __init__(
        self,
        cells: Sequence[Sequence[str]],
        headers: Sequence[str] | None = None,
        stubs: Sequence[str] | None = None,
        title: str = "",
        notes: Sequence[str] = (),
        aligns: str = "r",
        rules_before: Sequence[int] = (),
    ) -> None:
        self._parts, self.notes = (cells, headers, stubs, title), list(notes)
        self._aligns, self._rules_before = (aligns * len(cells[0]))[: len(cells[0])], rules_before
        layout = {"header_align": aligns[-1], "colsep": "  ", "table_dec_below": "=", "stubs_align": "l"}
        super().__init__(cells, headers, stubs, title, txt_fmt={"data_aligns": aligns, **layout})
        for row in rules_before:
            self[row].add_format("txt", row_dec_below="-")

    def as_text(self, **formats: Any) -> str:
        return "\n".join([super().as_text(**formats), *self.notes])

    def as_html(self, **formats: Any) -> str:
        cells, headers, stubs, title = self._parts
        headers, stubs, *rows = (texts and list(map(_html_cell, texts)) for texts in (headers, stubs, *cells))
        return SimpleTable(rows, headers, stubs, html.escape(title)).as_html(**formats) + _html_notes(self.notes)

    def as_latex_tabular(self, center: bool = True, **formats: Any) -> str:
        # statsmodels would escape only some characters, and start a new tabular wherever an alignment changes.
        _, headers, stubs, title = self._parts
        lines = [" & ".join(_latex_cell(str(cell.data)) for cell in row) + r" \\" for row in self]
        for position in reversed([0, *self._rules_before] if headers else []):
            lines.insert(position + 1, r"\midrule")
        columns = ("l" if stubs else "") + self._aligns
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", *lines, r"\bottomrule", r"\end{tabular}"]
        heading = [escape_latex(title) + r"\par\smallskip"] if title else []
        lines = [*heading, *lines, *(rf"\par {{\footnotesize {escape_latex(note)}}}" for note in self.notes)]
        return "\n".join([r"\begin{center}", *lines, r"\end{center}"] if center else lines)

    as_latex = as_latex_tabular

    def as_csv(self, **formats: Any) -> str:
        rows = [[_csv_cell(str(cell.data), cell.datatype not in ("header", "stub")) for cell in row] for row in self]
        return _csv_lines([*rows, *([_csv_cell(note)] for note in self.notes)])

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.as_text())


def _html_notes(notes: Sequence[str]) -> str:
    return "\n<p>" + "<br/>\n".join(html.escape(note) for note in notes) + "</p>" if notes else ""


def _latex_notes(notes: Sequence[str]) -> str:
    return "\n\n\\noindent " + " \\newline\n".join(escape_latex(note) for note in notes) if notes else ""


def estimates_table(frame: pd.DataFrame, letter: str, alpha: float, first: str = "coef", title: str = "") -> TextTable:
    """The usual six columns, from `Reference.table`."""
    cells = [
        [number(estimate), number(error), f"{statistic:.3f}", f"{pvalue:.3f}", number(lower), number(upper)]
        for estimate, error, statistic, pvalue, lower, upper in frame.to_numpy()
    ]
    headers = [first, "std err", letter, f"P>|{letter}|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    return TextTable(cells or [[""] * 6], headers, [str(name) for name in frame.index] or ["(none)"], title)


class Summary(summary.Summary):
    """A statsmodels summary with notes. Given `layout`, that is its text, and the tables serve the other formats."""

    def __init__(self, tables: list[TextTable], notes: list[str], layout: str | None = None) -> None:
        super().__init__()
        self.tables, self._layout = tables, layout
        self.extra_txt = "\n".join(notes) or None

    @property
    def _notes(self) -> list[str]:
        return (self.extra_txt or "").splitlines()

    def as_text(self) -> str:
        body = "\n".join(table.as_text() for table in self.tables) if self._layout is None else self._layout
        return "\n".join([body, *self._notes])

    def as_html(self) -> str:
        if self._layout is not None:
            return f"<pre>{html.escape(self.as_text())}</pre>"
        return "\n".join(table.as_html() for table in self.tables) + _html_notes(self._notes)

    def as_latex(self) -> str:
        return "\n".join(table.as_latex_tabular() for table in self.tables) + _latex_notes(self._notes)

    def as_csv(self) -> str:
        notes = [_csv_lines([_csv_cell(note)] for note in self._notes)] if self._notes else []
        return "\n".join([*(table.as_csv() for table in self.tables), *notes])

    def __repr__(self) -> str:
        return self.as_text()
