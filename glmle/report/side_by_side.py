"""Several fits in one table."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from glmle.arrays import as_list
from glmle.errors import DataError, check_choice, suggestion
from glmle.inference.wald import check_alpha, respelt
from glmle.report.margins import Margins
from glmle.report.table_columns import STATISTICS, Column, Entry
from glmle.report.text_table import TextTable, number, unquoted

STARS = (0.1, 0.05, 0.01)
USUAL_STATISTICS = ("model", "response", "absorbed", "nobs", "ngroups", "censoring", "llf", "aic", "covariance")
WEIGHTED_STATISTICS = {"llf", "llnull", "aic", "bic", "deviance"}
CENSORING = ["Uncensored", "Left-censored", "Right-censored", "Interval-censored"]

# A stub, then a cell for each column.
Line = list[str]
# The order in which each set of variables is written in an interaction.
Orders = dict[frozenset[str], list[str]]


def table(
    fits: Any,
    names: Sequence[str] | None = None,
    *,
    digits: int = 3,
    stars: bool | Sequence[float] = True,
    keep: str | Sequence[str] | None = None,
    drop: str | Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    title: str = "",
    ratios: bool | str | Sequence[bool | str] = False,
    intervals: bool = False,
    alpha: float = 0.05,
    statistics: str | Sequence[str] = USUAL_STATISTICS,
    rows: Mapping[str, Any] | None = None,
) -> TextTable:
    """Set several fits side by side, with standard errors or intervals under the estimates.

    Each further equation has a block of its own, and a constant scale, shape or correlation is on its own scale.

    Parameters
    ----------
    fits : list or dict
        Fits, their margins or marginal effects, or statsmodels' fits. The keys of a dict head the columns.
    names : list of str, optional
        Headings for the columns, by default (1), (2) and so on.
    digits : int
        Decimals to show. An estimate that is too small for them, and whose error is too, gets an exponent.
    stars : bool or list of float
        The p-values below which an estimate earns another star; by default 0.1, 0.05 and 0.01.
    keep, drop : list of str, optional
        The parameters to show, in this order, or to leave out. A term stands for its columns, and an equation for its
        block. A name without an equation's prefix applies to every equation but that of a scale or shape.
    rename : dict, optional
        Labels for parameters, variables, equations, responses and the rows at the foot. They stay text.
    title : str
    ratios : bool or "hazard", or a list with one for each column
        Show `MLEResults.ratios` in place of coefficients, with their intervals.
    intervals : bool
        Show intervals in place of standard errors.
    alpha : float
        One minus the level of the intervals.
    statistics : list of str
        The rows at the foot: any of ``"model"``, ``"response"``, ``"absorbed"``, ``"nobs"``, ``"censoring"``,
        ``"df_model"``, ``"df_resid"``, ``"llf"``, ``"llnull"``, ``"aic"``, ``"bic"``, ``"deviance"``, ``"prsquared"``,
        ``"rsquared"``, ``"rsquared_adj"``, ``"ngroups"``, ``"icc"``, ``"model_test"`` and ``"covariance"``.
    rows : dict, optional
        More rows for the foot: each label, with a value for each column or one for all.

    Returns
    -------
    statsmodels.iolib.table.SimpleTable
        With ``as_text()``, ``as_html()``, ``as_latex()`` and ``as_csv()``. The LaTeX needs the booktabs package.
    """
    if isinstance(fits, Mapping):
        names, fits = list(fits) if names is None else names, list(fits.values())
    fits = list(fits) if np.iterable(fits) else [fits]
    if not fits:
        raise DataError("table needs at least one fit.")
    headers = [f"({k + 1})" for k in range(len(fits))] if names is None else list(map(str, as_list(names)))
    if len(headers) != len(fits):
        raise DataError(f"table has {len(fits)} fits, but {len(headers)} names.")
    check_alpha(alpha)
    if not isinstance(digits, int | np.integer) or not 0 <= digits <= 17:
        raise DataError(f"digits must be a whole number from 0 to 17, not {digits!r}.")
    keep, drop, statistics = as_list(keep), as_list(drop), as_list(statistics)
    levels, labels = _star_levels(stars), {name: str(label) for name, label in (rename or {}).items()}
    ratios = _for_each_column("ratios", ratios, len(fits))
    intervals = intervals or any(ratios)
    columns = [Column.of(fit, kind, alpha, {*keep, *labels}) for fit, kind in zip(fits, ratios)]
    orders = _align_interactions([column for column, fit in zip(columns, fits) if not isinstance(fit, Margins)])

    entries = list(dict.fromkeys(entry for column in columns for entry in column.entries))
    as_shown = {name for entry in entries for name in (entry.name, entry.row)}
    spelling = {
        name: name if name in as_shown else respelt(_in_order(unquoted(str(name)), orders), map(str, as_shown))
        for name in (*keep, *drop, *labels)
    }
    keep, drop = [spelling[name] for name in keep], [spelling[name] for name in drop]
    labels = {spelling[name]: label for name, label in labels.items()}
    foot = _foot(columns, statistics, rows or {}, digits, labels)
    known = {name for entry in entries for name in (entry.name, entry.row, entry.block)} | {line[0] for line in foot}
    known |= {name for entry in entries for part in _factors(entry.row) for name in (part, _without_levels(part))}
    for name in labels.keys() - known - {column.response for column in columns}:
        raise DataError(f"No fit has a parameter {name!r}.{suggestion(name, filter(None, known))}")
    cells = [
        {entry.place: _cell(numbers, digits, levels, intervals) for entry, numbers in zip(each.entries, each.numbers)}
        for each in columns
    ]
    lines, rules = _body(_chosen(entries, keep, drop), cells, labels)
    rules.append(len(lines))
    lines += [[labels.get(stub, stub), *texts] for stub, *texts in foot]

    legend = f"{100 * (1 - alpha):g}% intervals in brackets." if intervals else "Standard errors in parentheses."
    legend += ",".join(f" {'*' * count} p<{level:g}" for count, level in enumerate(levels, 1))
    notes = [legend, *_notes(columns, headers, statistics)]
    rules = [rule for rule in rules if 0 < rule < len(lines)]
    return TextTable([line[1:] for line in lines], headers, [line[0] for line in lines], title, notes, "c", rules)


def _for_each_column(what: str, values: Any, count: int) -> list[Any]:
    if isinstance(values, str) or not np.iterable(values):
        return [values] * count
    if len(values := list(values)) != count:
        raise DataError(f"{what} has {len(values)} values for {count} columns.")
    return values


def _star_levels(stars: Any) -> list[float]:
    levels = list(STARS) if stars is True else [] if stars is False else as_list(stars)
    if not all(isinstance(level, float) and 0 < level < 1 for level in levels):
        raise DataError(f"stars takes True, False or p-values such as [0.05, 0.01, 0.001], not {stars!r}.")
    return sorted(levels, reverse=True)


def _factors(name: str) -> list[str]:
    """Split at the colons outside brackets."""
    return re.split(r":(?![^\[(]*[\])])", name)


def _without_levels(name: str) -> str:
    return re.sub(r"\[.*?\](?=:|$)", "", name)


def _align_interactions(columns: list[Column]) -> Orders:
    """Write each interaction as the first fit that has it does, so that x:g and g:x share their rows."""
    orders: Orders = {}
    for column in columns:
        aligned = []
        for entry in column.entries:
            variables = list(map(_without_levels, _factors(entry.row)))
            if len(set(variables)) == len(variables) > 1:
                orders.setdefault(frozenset(variables), variables)
            row = _in_order(entry.row, orders)
            name = entry.name.removesuffix(entry.row) + row if entry.name.endswith(entry.row) else entry.name
            aligned.append(entry._replace(name=name, row=row))
        # Columns whose own names have colons may differ only in that order.
        if len({entry.place for entry in aligned}) == len(aligned):
            column.entries = aligned
    return orders


def _in_order(name: str, orders: Orders) -> str:
    """An interaction's name with its factors in the table's order, after any equation's prefix."""
    factors = _factors(name)
    for prefix, rest in (([], factors), (factors[:1], factors[1:])):
        by_variable = {_without_levels(factor): factor for factor in rest}
        if len(order := orders.get(frozenset(by_variable), [])) == len(rest):
            return ":".join([*prefix, *(by_variable[variable] for variable in order)])
    return name


def _label(entry: Entry, labels: Mapping[str, str]) -> str:
    """Its own label or, failing that, one made from those of its variables."""
    # The intercept of a scale's equation goes by that equation's name, whose label heads the block.
    for name in (entry.name, entry.row):
        if name in labels and name != entry.block:
            return labels[name]

    def of_factor(factor: str) -> str:
        variable = _without_levels(factor)
        if factor in labels or variable not in labels:
            return labels.get(factor, factor)
        return f"{labels[variable]}: {factor[len(variable) + 1 : -1].removeprefix('T.')}"

    factors = _factors(entry.row)
    labelled = list(map(of_factor, factors))
    return entry.row if labelled == factors else " \N{MULTIPLICATION SIGN} ".join(labelled)


def _matching(name: str, entries: list[Entry]) -> list[Entry]:
    def names_of(entry: Entry) -> set[str | None]:
        texts = [entry.name] if entry.role == "spread" else [entry.name, entry.row]
        return {entry.block, *texts, *map(_without_levels, texts)}

    found = [entry for entry in entries if name in names_of(entry)]
    if not found:
        raise DataError(f"No fit has a parameter {name!r}.{suggestion(name, [entry.name for entry in entries])}")
    return found


def _chosen(entries: list[Entry], keep: list[str], drop: list[str]) -> list[Entry]:
    dropped = {entry for name in drop for entry in _matching(name, entries)}
    kept = [entry for name in keep for entry in _matching(name, entries)] if keep else entries
    chosen = {entry.place: entry for entry in kept if entry not in dropped}
    if not chosen:
        raise DataError("keep= and drop= leave no parameter to show.")
    # The formula's own coefficients come first, and scales and shapes follow them all.
    return list(chosen.values()) if keep else sorted(chosen.values(), key=Entry.rank)


def _cell(numbers: Sequence[float], digits: int, levels: list[float], intervals: bool) -> tuple[str, str]:
    estimate, error, pvalue, lower, upper = numbers
    if np.isnan(estimate):
        return "NA", ""

    def text(value: float) -> str:
        # Beside an error that the decimals show, a tiny value needs no exponent.
        return f"{value:z.{digits}f}" if abs(value) < 10.0**-digits <= error else number(value, digits)

    marked = text(estimate) + "*" * sum(pvalue < level for level in levels)
    if intervals:
        return marked, "" if np.isnan(lower) else f"[{text(lower)}, {text(upper)}]"
    return marked, "" if np.isnan(error) else f"({number(error, digits)})"


def _body(
    entries: list[Entry], cells: list[dict[Any, tuple[str, str]]], labels: Mapping[str, str]
) -> tuple[list[Line], list[int]]:
    """Two lines for each entry, block by block; and where each block starts."""
    headed = any(entry.block is not None for entry in entries)
    # The rows without a heading come first, or they would seem to belong to the block above.
    blocks: dict[Any, list[Entry]] = {(None, False): []}
    for entry in entries:
        blocks.setdefault((entry.block, headed and entry.role == "ancillary"), []).append(entry)
    lines: list[Line] = []
    starts = []
    for (block, _), members in blocks.items():
        starts += [len(lines)] if members else []
        if block is not None:
            lines.append([labels.get(block, block), *[""] * len(cells)])
        for entry in members:
            above, below = zip(*(column.get(entry.place, ("", "")) for column in cells))
            lines += [["  " * (block is not None) + _label(entry, labels), *above], ["", *below]]
    return lines, starts


def _foot(
    columns: list[Column], statistics: list[str], added: Mapping[str, Any], digits: int, labels: Mapping[str, str]
) -> list[Line]:
    lines = []
    if any(column.measure for column in columns) and not _shared_measure(columns):
        lines.append(["Estimates", *(column.measure or "Coefficient" for column in columns)])
    for label, values in added.items():
        values = _for_each_column(f"The row {label!r}", values, len(columns))
        lines.append([str(label), *(_text(value, digits) for value in values)])
    for key in statistics:
        check_choice("statistics", key, STATISTICS)
        found = [column.statistic(key, digits) for column in columns]
        stubs = CENSORING if key == "censoring" else []
        for stub in dict.fromkeys([*stubs, *sorted({stub for each in found for stub in each})]):
            texts = [each.get(stub, "No" if key == "absorbed" else "") for each in found]
            if any(texts):
                lines.append([stub, *(labels.get(text, text) if key == "response" else text for text in texts)])
    certain = [getattr(column.results, "nobs_certain", 0) for column in columns]
    if any(certain):
        after = next((k + 1 for k, line in enumerate(lines) if line[0] == "N"), len(lines))
        lines.insert(after, ["Predicted perfectly", *map(str, certain)])
    return lines


def _shared_measure(columns: list[Column]) -> str:
    """What several columns all show. A note says it once, where a row would widen each of them."""
    return columns[0].measure if len(columns) > 1 and len({column.measure for column in columns}) == 1 else ""


def _text(value: Any, digits: int) -> str:
    if isinstance(value, bool | np.bool_):
        return "Yes" if value else "No"
    return "" if value is None else number(value, digits) if isinstance(value, float) else str(value)


def _notes(columns: list[Column], headers: list[str], statistics: list[str]) -> list[str]:
    """Each note once, with the columns that it concerns. What the foot leaves out but a reader needs is said here."""
    concerned: dict[str, list[str]] = {}
    for column, header in zip(columns, headers):
        notes = [f"Estimates: {column.measure}."] if _shared_measure(columns) else []
        notes += column.notes
        if column.coding and "response" not in statistics:
            notes.append(f"Response: {column.response}.")
        if "covariance" not in statistics:
            notes.append(f"Covariance: {column.covariance}.")
        if column.has_sampling_weights and WEIGHTED_STATISTICS.intersection(statistics):
            notes.append("The likelihood has sampling weights, and its measures of fit depend on their scale.")
        for note in notes:
            concerned.setdefault(note, []).append(header)
    shared = [note for note, own in concerned.items() if len(own) == len(headers)]
    return [*shared, *(f"{', '.join(own)}: {note}" for note, own in concerned.items() if note not in shared)]
