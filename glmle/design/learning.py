"""The first passes over a model's data, which find its levels and transforms and check every row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from glmle.arrays import Array
from glmle.design.contrasts import stated_contrast
from glmle.design.dataset import Dataset, Part, encode, read_usable
from glmle.design.expression import Expression
from glmle.design.formula import Term
from glmle.design.inspection import inspect_columns
from glmle.design.layout import Kind, Layout, lay_out
from glmle.design.mistakes import refuse_mistyped
from glmle.design.outcome import Outcome, Seen
from glmle.design.partitions import Partitions
from glmle.design.probes import made_up_probe, own_code
from glmle.design.reading import Reading
from glmle.design.recipe import Recipe
from glmle.design.rows import Rows, add_up
from glmle.design.table import Table
from glmle.design.values import Labels, Values, take_values
from glmle.design.watch import fingerprint, require_known
from glmle.errors import DataError


class _Survey(NamedTuple):
    """What one partition shows."""

    size: int
    incomplete: int
    weightless: int
    gaps: dict[str, int]
    seen: dict[str, Seen]
    of_outcome: Any


def learn_dataset(
    recipe: Recipe, outcome: Outcome, source: Any, formulas: Sequence[tuple[Term, ...]], scope: Any
) -> Dataset:
    """The dataset of a Table or a Dask DataFrame. The recipe gains a layout for the terms of each of `formulas`."""
    dataset = Dataset(recipe, outcome, source)
    tables, in_memory = dataset.tables(), dataset.in_memory
    # The columns were read a moment ago, so these passes need not look for changes.
    check, tables.check = tables.check, None
    if not in_memory:
        _learn_transforms(recipe, tables)
    inspect_columns(recipe, tables, None if in_memory else source.dtypes)

    factors = list(dict.fromkeys(name for terms in formulas for term in terms for name in term))
    readings = tables.map(partial(read_usable, recipe, outcome, learn=in_memory))
    surveys = readings.collect(partial(_survey, recipe, outcome, [*recipe.response, *factors]))
    _count_rows(dataset, surveys)
    seen = _merge_seen(surveys)
    outcome.settle(recipe, seen, [each.of_outcome for each in surveys if each.size])

    recipe.contrasts = {
        name: recipe.contrasts.get(name) or stated_contrast(name, scope, seen[name].ranked) for name in factors
    }
    kinds = {name: _kind(name, recipe, seen[name]) for name in factors}
    recipe.layouts += [lay_out(terms, kinds) for terms in formulas]
    if recipe.absorbed:
        for factor in recipe.absorbed:
            readings.collect(factor.learn)
        recipe.absorb()
    recipe.layouts = outcome.predictor_layouts(outcome.equation_layouts(recipe.layouts))
    if dataset.has_random_intercept:
        recipe.layouts.append(Layout.of_columns(["Intercept"], 0))

    dataset.parts = readings.map(partial(encode, recipe, outcome))
    totals = dataset.parts.collect(lambda part: (_totals(part.rows), None if in_memory else _fingerprint(recipe, part)))
    dataset.nobs, weight = add_up(each for each, _ in totals)
    dataset.mean_weight = weight / dataset.nobs
    if not in_memory:
        dataset.require_whole_groups(dataset.parts)
        _guard_against_changes(dataset, np.array([each for _, each in totals if each is not None and each[0]]))
    if dataset.incomplete:
        outcome.review_dropped(dataset)
    dataset.parts.check = check
    return dataset


def _survey(recipe: Recipe, outcome: Outcome, keys: list[str], reading: Reading) -> _Survey:
    table, seen = reading.table, {}
    if table.is_partition:
        recipe.require_row_wise(table, "on Dask")
    for key in keys if table.size else ():
        needing, values = reading.needing(recipe.variables[key]), reading.values[key]
        if needing is None:
            seen[key] = Seen.of(values)
        elif needing.any():
            seen[key] = Seen.of(take_values(values, np.flatnonzero(needing)) if isinstance(values, Labels) else values)
    of_outcome = outcome.survey(reading, recipe.response) if table.size else None
    return _Survey(table.size, reading.incomplete, reading.weightless, reading.gaps, seen, of_outcome)


def _count_rows(dataset: Dataset, surveys: list[_Survey]) -> None:
    counts = add_up((each.size, each.incomplete, each.weightless) for each in surveys)
    dataset.size, dataset.incomplete, dataset.weightless = counts
    if dataset.incomplete and (gaps := sum((Counter(each.gaps) for each in surveys), Counter())):
        ((name, count),) = gaps.most_common(1)
        dataset.worst_gap = f"{name} is missing in {count} of {sum(counts)} rows"
    if not dataset.size:
        cause = "every row has a weight of zero" if dataset.weightless else "the data or subset are empty"
        raise DataError(f"There are no rows to fit: {dataset.worst_gap or cause}.")


def _merge_seen(surveys: list[_Survey]) -> dict[str, Seen]:
    views: dict[str, list[Seen]] = {}
    for survey in surveys:
        for key, view in survey.seen.items():
            views.setdefault(key, []).append(view)
    return {key: Seen.merged(key, each) for key, each in views.items()}


def _kind(name: str, recipe: Recipe, seen: Seen) -> Kind:
    contrast, stated = recipe.contrasts[name]
    levels = seen.levels if stated is None else stated
    if levels and seen.declared is None and not recipe.variables[name].expression.is_factor:
        refuse_mistyped(name, levels)
    return Kind(None if levels is None else tuple(levels), seen.width, contrast)


def _totals(rows: Rows) -> tuple[int, float]:
    """The number of observations, and their weight."""
    count = rows.size if rows.counts is None else int(rows.counts.sum())
    return count, rows.size if rows.weights is None else float(rows.weights.sum())


def _learn_transforms(recipe: Recipe, tables: Partitions[Table]) -> None:
    """Teach each transform all the partitions. In memory, they learn as they are first evaluated."""
    for expression in recipe.expressions:
        if expression.has_summaries:
            raise DataError(
                f"{expression.text} summarises a column, which on Dask would see one partition at a time. "
                "Use center() or standardize(), or compute the number first."
            )
    # R's functions come first, since the complete rows that patsy's learn from depend on them.
    for expression in sorted(recipe.expressions, key=lambda each: each.waits_for_complete_rows):
        waits = expression.waits_for_complete_rows and expression is not recipe.subset
        rows = tables.map(partial(_rows_needing, recipe, expression)) if waits else tables
        for key in expression.stateful_calls:
            if found := list(filter(None, rows.map(recipe.repeated).stream(partial(_digest, expression, key)))):
                transforms, digests = zip(*found)
                expression.teach(key, transforms[0], list(digests))


def _rows_needing(recipe: Recipe, expression: Expression, table: Table) -> Table:
    (variable,) = (each for each in recipe.variables.values() if each.expression is expression)
    reading = recipe.read(table)
    needing = reading.needing(variable)
    return reading.table if needing is None else reading.table.take(np.flatnonzero(needing))


def _digest(expression: Expression, key: str, table: Table) -> tuple[Any, ...]:
    """One of an expression's transforms, and what it needs to know of these rows."""
    if not table.size:
        return ()
    transform = expression.transform_at(key, table)
    return transform.without_rows(), transform.digest()


def _guard_against_changes(dataset: Dataset, fingerprints: Array) -> None:
    """Dask reads the rows afresh in each pass, so note what they and the user's functions give now."""
    recipe = dataset.recipe
    predicting = {key: each.expression for key, each in recipe.variables.items() if key not in recipe.all_responses}
    if with_code := {key: expression for key, expression in predicting.items() if own_code(expression)}:
        table = dataset.some_rows()
        dataset.probes |= {key: made_up_probe(expression, table) for key, expression in with_code.items()}
    dataset.parts = dataset.parts.checked(lambda part: require_known(_fingerprint(recipe, part), fingerprints))


def _fingerprint(recipe: Recipe, part: Part) -> Array:
    def stable(key: str) -> Values:
        values = part.reading.values[key]
        # The codes of groups follow the order of the rows, but their sizes do not.
        is_label = recipe.variables[key].expression.is_label
        return np.bincount(values.codes).astype(float).take(values.codes) if is_label else values

    return fingerprint(part.rows.size, map(stable, recipe.variables))
