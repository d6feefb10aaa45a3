"""Rows whose independent unit is a group: bringing each group together, and keeping it whole."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Coded, Design
from glmle.design.partitions import Partitions
from glmle.design.reading import Reading
from glmle.design.recipe import SAMPLING, WEIGHTS
from glmle.design.rows import Rows, Sample
from glmle.design.values import joint_codes
from glmle.design.watch import FEWEST_ROWS_FOR_THREADS
from glmle.errors import DataError
from glmle.parallel import thread_map
from glmle.runs import GROUP, REPEATS, Runs


def group_codes(reading: Reading, keys: list[str]) -> tuple[Array, Array]:
    """Each row's group, and each group's first row."""
    return joint_codes([reading.values[key] for key in keys])


def group_labels(reading: Reading, keys: list[str], firsts: Array) -> pd.Index:
    """The labels of the groups of these rows."""
    each = []
    for key in keys:
        labels = reading.values[key]
        each.append(pd.Index(labels.levels, name=reading.labels[key], tupleize_cols=False).take(labels.codes[firsts]))
    return each[0] if len(each) == 1 else pd.MultiIndex.from_arrays(each)


def in_groups(reading: Reading, rows: Rows, keys: list[str]) -> Rows:
    """The rows with each group side by side, and small groups first so that a block's are alike."""
    if not rows.size:
        return rows
    codes, firsts = group_codes(reading, keys)
    marks = {GROUP: codes} if rows.counts is None else {GROUP: codes, REPEATS: rows.counts}
    rows = replace(rows, response=rows.response | marks)
    if rows.weights is not rows.counts:
        sampling = rows.weighted(1.0 if rows.counts is None else 1 / rows.counts)
        differs = ~np.isclose(sampling, sampling[firsts][codes], rtol=1e-12, atol=0)
        key = SAMPLING if SAMPLING in reading.labels else WEIGHTS
        advice = "The group is the unit that was sampled, so give all its rows the group's weight."
        reading.refuse(differs, key, "is a sampling weight that varies within a group", advice)
    sizes = np.bincount(codes)
    if (sizes[1:] >= sizes[:-1]).all() and (codes[1:] >= codes[:-1]).all():
        return rows
    ranks = np.empty(len(sizes), dtype=np.int64)
    ranks[np.argsort(sizes, kind="stable")] = np.arange(len(sizes))
    # One sort of keys that hold the rank above the position is much quicker than a stable argsort.
    return rows.take(np.sort(ranks[codes] << 32 | np.arange(rows.size)) & 0xFFFFFFFF)


def require_whole_groups(readings: Partitions[Reading], keys: list[str]) -> None:
    """Refuse partitions if some group is in two of them."""

    def labels_of(reading: Reading) -> pd.Index | None:
        return group_labels(reading, keys, group_codes(reading, keys)[1]) if reading.table.size else None

    labels = [each for each in readings.collect(labels_of) if each is not None]
    every = labels[0].append(labels[1:])
    if len(split := every[every.duplicated()].unique()):
        names = [str(name) for name in labels[0].names]
        raise DataError(
            f"Each group must lie in one partition, but {len(split):,} of {':'.join(names)} do not, such as "
            f"{split.tolist()[0]!r}. Bring them together first, with frame.shuffle(on={names!r})."
        )


def less_reference(rows: Rows, runs: Runs, references: Array) -> Rows:
    """The rows, with each one's design less that of one row of its group."""
    (design,) = rows.designs

    def of_reference(values: Array) -> Array:
        return runs.spread(values[references])

    def difference(column: PerRow) -> PerRow:
        if not np.ndim(column):
            return 0.0
        within = of_reference(column)
        np.subtract(column, within, out=within)
        # What is left of a column that was computed to be constant within groups may be rounding error.
        left, whole = (np.einsum("i,i", each, each) for each in (within, column))
        return within if left > 1e-29 * whole else 0.0

    columns = thread_map(difference, design.columns, split=rows.size > FEWEST_ROWS_FOR_THREADS)
    positions, coded = [design.positions], []
    for part in design.coded:
        if part.multiplier is None or np.array_equal(part.multiplier, of_reference(part.multiplier)):
            cells = part.coding.shape[0]
            codes, used = pd.factorize(part.codes.astype(np.int64) * cells + of_reference(part.codes))
            coding = part.coding[used // cells] - part.coding[used % cells]
            coded.append(Coded(codes, part.multiplier, coding, part.positions))
        else:
            coding = part.coding.toarray() if sparse.issparse(part.coding) else part.coding
            columns += [difference(part.times(column.take(part.codes))) for column in coding.T]
            positions.append(part.positions)
    # A design of one number would pass for an intercept.
    columns = [each if np.ndim(each) else np.zeros(rows.size) for each in columns]
    return replace(rows, designs=[Design(rows.size, design.width, columns, np.concatenate(positions), coded)])


def count_groups(every: Sample, informative: Sample) -> dict[str, int]:
    """What a summary says of the groups, given all of them and those that carry information."""
    is_conditional = every is not informative

    def totals(rows: Rows) -> Array:
        repeats = rows.response.get(REPEATS, 1.0)
        successes = repeats * rows.response.get("size", 1.0) * rows.response["y"] if is_conditional else 0.0
        return np.column_stack([rows.runs.total(repeats), rows.runs.total(successes)])

    sizes = np.concatenate(every.gather(totals))[:, 0]
    used, successes = np.concatenate(informative.gather(totals)).T
    counts = {"count": len(sizes), "smallest": sizes.min(), "largest": sizes.max(), "most_successes": successes.max()}
    counts |= {"uninformative": len(sizes) - len(used), "uninformative_rows": sizes.sum() - used.sum()}
    return {name: round(float(count)) for name, count in counts.items()}
