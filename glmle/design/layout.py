"""The columns that a formula's terms give, with patsy's names and codings. patsy never sees the rows."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import patsy
from scipy import sparse

from glmle.arrays import Array, PerRow
from glmle.design.basis import ColumnPlan
from glmle.design.matrix import Coded, Design
from glmle.design.values import MOST_COLUMNS
from glmle.errors import DataError

# Factors share one code while their joint cells stay this few, so that one count serves them all.
MOST_JOINT_CELLS = 1_024
# Below this many entries, plain columns are quicker than codes.
FEWEST_CODED_ENTRIES = 60_000
# A factor that no formula names: the position of the response's level, by which an ordered model picks its cuts.
LEVEL = "(level of the response)"


class Kind(NamedTuple):
    """A factor's levels and contrast if it is categorical, otherwise its number of columns."""

    levels: tuple[Any, ...] | None
    width: int = 1
    contrast: Any = None


@dataclass
class Subterm:
    """A row-wise product of factors, with the first varying fastest."""

    term: tuple[str, ...]
    factors: tuple[str, ...]
    widths: tuple[int, ...]
    # A sparse matrix of levels by columns for each categorical factor.
    codings: dict[str, Any]
    start: int

    @property
    def positions(self) -> Array:
        return self.start + np.arange(prod(self.widths))


class _Group(NamedTuple):
    """Columns that are one numeric multiplier times a coding of some factors' joint levels."""

    numeric: tuple[tuple[str, int], ...]
    factors: tuple[str, ...]
    coding: Any
    positions: Array


@dataclass
class Layout:
    names: list[str]
    # In R's order: by degree, then as written.
    terms: list[tuple[str, ...]]
    subterms: list[Subterm]
    levels: dict[str, tuple[Any, ...]]
    intercept: int | None
    # The number of levels of each absorbed factor, the largest first. Their effects stand in for an intercept.
    absorbed: tuple[int, ...] = ()

    @classmethod
    def of_columns(cls, names: list[str], intercept: int | None, keys: Sequence[str] | None = None) -> Layout:
        """Numeric columns as they stand. Without `keys` the one column is an intercept."""
        terms = [()] if keys is None else [(key,) for key in keys]
        subterms = [Subterm(term, term, (1,) * len(term), {}, j) for j, term in enumerate(terms)]
        return cls(names, terms, subterms, {}, intercept)  # type: ignore[arg-type]

    @property
    def is_stratified(self) -> bool:
        """Whether it is R's strata() and no more, which a null model keeps."""
        return len(self.terms) == 1 and len(self.terms[0]) == 1 and self.terms[0][0].startswith("strata(")

    @cached_property
    def term_positions(self) -> dict[tuple[str, ...], Array]:
        positions: dict[tuple[str, ...], list[int]] = {term: [] for term in self.terms}
        for subterm in self.subterms:
            positions[subterm.term] += subterm.positions.tolist()
        return {term: np.array(columns, dtype=np.intp) for term, columns in positions.items()}

    @property
    def constants(self) -> Array:
        """The positions of the intercept, or of the columns that stand in for one."""
        if self.intercept is not None:
            return np.array([self.intercept])
        return self.term_positions.get((), np.zeros(0, dtype=np.intp))

    @cached_property
    def columns(self) -> ColumnPlan:
        """Their order for aliasing, and which may be centred."""
        order = np.concatenate([np.zeros(0, dtype=np.intp), *self.term_positions.values()])
        numeric = {int(group.positions[0]) for group in self._groups if not group.factors}
        later = order[:0] if self.intercept is None else order[order.tolist().index(self.intercept) + 1 :]
        centred = np.array([j for j in later if j in numeric], dtype=np.intp)
        return ColumnPlan(order, self.intercept, centred, self.absorbed)

    @cached_property
    def _groups(self) -> list[_Group]:
        groups: list[_Group] = []
        last_of: dict[Any, int] = {}
        for subterm in self.subterms:
            for group in _split(subterm):
                index = last_of.get(group.numeric) if group.factors else None
                merged = None if index is None else self._merged(groups[index], group)
                if index is not None and merged is not None:
                    groups[index] = merged
                else:
                    groups.append(group)
                    if group.factors:
                        last_of[group.numeric] = len(groups) - 1
        return [
            group._replace(coding=group.coding.toarray()) if group.factors and prod(group.coding.shape) < 1e5 else group
            for group in groups
        ]

    def _merged(self, first: _Group, second: _Group) -> _Group | None:
        factors = tuple(dict.fromkeys(first.factors + second.factors))
        counts = [len(self.levels[name]) for name in factors]
        if prod(counts) > max(MOST_JOINT_CELLS, first.coding.shape[0], second.coding.shape[0]):
            return None
        cells = dict(zip(factors, np.unravel_index(np.arange(prod(counts)), counts, order="F")))
        codings = [group.coding[self._joint(group.factors, cells)] for group in (first, second)]
        positions = np.concatenate([first.positions, second.positions])
        return _Group(first.numeric, factors, sparse.csr_array(sparse.hstack(codings)), positions)

    def _joint(self, factors: Sequence[str], codes: Mapping[str, Array]) -> Array:
        joint = codes[factors[-1]]
        for name in reversed(factors[:-1]):
            joint = joint * len(self.levels[name]) + codes[name]
        return joint

    def without_intercept(self) -> Layout:
        """The other columns, coded as they are beside an intercept."""
        dropped = int(() in self.terms)
        subterms = [replace(each, start=each.start - dropped) for each in self.subterms if each.term]
        return Layout(self.names[dropped:], [term for term in self.terms if term], subterms, self.levels, None)

    def part(self, factors: Collection[str]) -> tuple[Layout, Array]:
        """The subterms that involve any of these factors, and where their columns stand in the whole."""
        chosen = [subterm for subterm in self.subterms if not set(subterm.factors).isdisjoint(factors)]
        subterms: list[Subterm] = []
        positions: list[int] = []
        for subterm in chosen:
            subterms.append(replace(subterm, start=len(positions)))
            positions += subterm.positions.tolist()
        layout = Layout([self.names[j] for j in positions], self.terms, subterms, self.levels, None)
        return layout, np.array(positions, dtype=np.intp)

    def design(self, values: Mapping[str, Array], size: int) -> Design:
        """The design of some rows, from each numeric factor's floats and each categorical factor's codes."""
        columns: list[PerRow] = []
        positions: list[int] = []
        coded: list[Coded] = []
        joint: dict[tuple[str, ...], Array] = {}
        for group in self._groups:
            numeric = [values[name] if values[name].ndim == 1 else values[name][:, j] for name, j in group.numeric]
            multiplier = reduce(np.multiply, numeric) if numeric else None
            if not group.factors:
                columns.append(1.0 if multiplier is None else multiplier)
                positions.append(group.positions[0])
                continue
            if group.factors not in joint:
                joint[group.factors] = self._joint(group.factors, values)
            part = Coded(joint[group.factors], multiplier, group.coding, group.positions)
            count = len(group.positions)
            if isinstance(group.coding, np.ndarray) and (count == 1 or count * max(size, 3_000) < FEWEST_CODED_ENTRIES):
                columns += list(part.times(group.coding.T.take(part.codes, axis=1)))
                positions += group.positions.tolist()
            else:
                coded.append(part)
        return Design(size, len(self.names), columns, np.array(positions, dtype=np.intp), coded)


def _split(subterm: Subterm) -> list[_Group]:
    """One group for each combination of the numeric factors' columns."""
    if not prod(subterm.widths):
        return []
    categorical = tuple(name for name in subterm.factors if name in subterm.codings)
    coding = None
    for name in categorical:
        own = subterm.codings[name]
        coding = own if coding is None else sparse.csr_array(sparse.kron(own, coding))
    table = subterm.positions.reshape(subterm.widths, order="F")
    choices: list[Any] = [
        [slice(None)] if name in subterm.codings else range(width)
        for name, width in zip(subterm.factors, subterm.widths)
    ]
    return [
        _Group(
            tuple((name, j) for name, j in zip(subterm.factors, index) if name not in subterm.codings),
            categorical,
            coding,
            np.ravel(table[index], order="F"),
        )
        for index in product(*choices)
    ]


class _StandIn:
    """A patsy factor with the real one's name and kind, but no rows."""

    origin = None

    def __init__(self, text: str, kind: Kind) -> None:
        self.text, self.kind = text, kind

    def name(self) -> str:
        return self.text

    def memorize_passes_needed(self, state: Any, eval_env: Any) -> int:
        return 0

    def eval(self, state: Any, data: Any) -> Any:
        if self.kind.levels is None:
            return np.zeros((0, self.kind.width))
        return patsy.builtins.C([], self.kind.contrast, self.kind.levels)


def lay_out(terms: tuple[tuple[str, ...], ...], kinds: Mapping[str, Kind]) -> Layout:
    used = tuple((name, kinds[name]) for name in dict.fromkeys(name for term in terms for name in term))
    if any(kind.contrast is not None or len(kind.levels or ()) > 200 for _, kind in used):
        return _lay_out(terms, used)
    # 1, 1.0 and True are equal as keys, but name their columns differently.
    return _cached_layout(terms, used, repr([kind.levels for _, kind in used]))


@lru_cache(maxsize=256)
def _cached_layout(terms: tuple[tuple[str, ...], ...], kinds: tuple[tuple[str, Kind], ...], spelling: str) -> Layout:
    return _lay_out(terms, kinds)


def _lay_out(terms: tuple[tuple[str, ...], ...], kinds: tuple[tuple[str, Kind], ...]) -> Layout:
    if () in terms and ("Intercept",) in terms and dict(kinds)["Intercept"].levels is None:
        raise DataError("The column Intercept has the name of the model's own. Rename it, or add 0 + to the formula.")
    factors = {name: _StandIn(name, kind) for name, kind in kinds}
    sizes = {name: kind.width if kind.levels is None else len(kind.levels) for name, kind in kinds}
    cells = {term: prod(sizes[name] for name in term) for term in terms}
    if max(cells.values(), default=0) > 2 * MOST_COLUMNS:
        _refuse_width(cells)
    try:
        patsy_terms = [patsy.Term([factors[name] for name in term]) for term in terms]
        (info,) = patsy.design_matrix_builders([patsy_terms], lambda: iter([{}]), patsy.EvalEnvironment([]))
    except (patsy.PatsyError, ValueError, TypeError, AttributeError) as error:
        culprits = ", ".join(name for name, kind in kinds if kind.contrast is not None or kind.levels == ())
        raise DataError(f"The contrasts of {culprits} do not fit the levels in the data: {error}") from error
    if len(info.column_names) - (() in terms) > MOST_COLUMNS:
        _refuse_width(cells)
    subterms, start = [], 0
    for term, pieces in info.term_codings.items():
        for piece in pieces:
            codings = {f.text: sparse.csr_array(coding.matrix) for f, coding in piece.contrast_matrices.items()}
            for name, coding in codings.items():
                if coding.shape[0] != sizes[name]:
                    raise DataError(f"The contrast of {name} has {coding.shape[0]} rows for {sizes[name]} levels.")
            names = tuple(factor.text for factor in piece.factors)
            widths = tuple(codings[name].shape[1] if name in codings else sizes[name] for name in names)
            subterms.append(Subterm(tuple(factor.text for factor in term.factors), names, widths, codings, start))
            start += piece.num_columns
    levels = {name: kind.levels for name, kind in kinds if kind.levels is not None}
    return Layout(list(info.column_names), sorted(terms, key=len), subterms, levels, 0 if () in terms else None)


def _refuse_width(cells: Mapping[tuple[str, ...], int]) -> None:
    widest = max(cells, key=lambda term: cells[term])
    raise DataError(
        f"The design is past the limit of {MOST_COLUMNS:,} columns: "
        f"the term {':'.join(widest)} alone has {cells[widest]:,} cells."
    )
