"""Marginal effects by variable, and average predictions, with their gradients in the parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from glmle.arrays import Array
from glmle.design.basis import cancelling_product
from glmle.design.dataset import Part
from glmle.design.recipe import Recipe
from glmle.design.rows import add_up
from glmle.design.table import Table
from glmle.design.values import as_floats, plain_array
from glmle.errors import DataError, check_choice, suggestion
from glmle.inference.effect_plan import Effect, column_kinds, filled, offset_keys, plan_effects
from glmle.inference.effect_rows import Extent, Job, Mover, moved_values
from glmle.inference.fit import Fit
from glmle.inference.prediction import Quantity, fitted_part
from glmle.likelihood import consecutive


def extents(fit: Fit, effects: Sequence[Effect]) -> dict[str, Extent]:
    def of_part(part: Part) -> Array | None:
        if not part.rows.size:
            return None
        columns = (
            part.reading.numbers(e.name)
            if e.column is None
            else as_floats(plain_array(part.reading.table.values(e.column)))
            for e in effects
        )
        present = ((x, ~np.isnan(x)) for x in columns)
        return np.array(
            [
                [part.rows.total(np.where(ok, x, 0)), part.rows.total(ok), np.nanmin(x), np.nanmax(x)]
                for x, ok in present
            ]
        )

    if not effects:
        return {}
    found = np.array([each for each in fit.spec.dataset.parts.collect(of_part) if each is not None])
    means = found[:, :, 0].sum(axis=0) / found[:, :, 1].sum(axis=0)
    return {
        e.name: Extent(*each)
        for e, *each in zip(effects, means, found[:, :, 2].min(axis=0), found[:, :, 3].max(axis=0))
    }


def _mover(recipe: Recipe, effect: Effect, sample: Table) -> Mover:
    layouts, positions = zip(*(layout.part(effect.keys) for layout in recipe.layouts))
    offsets = [key for key in effect.keys if key in offset_keys(recipe)]
    expressions = [recipe.variables[key].expression for key in effect.keys]
    alone = not offsets and all(
        set(subterm.factors) <= set(effect.keys) for each in layouts for subterm in each.subterms
    )
    alone = alone and (effect.column is None or all(len(expression.columns) == 1 for expression in expressions))
    single = all(len(subterm.factors) == 1 for each in layouts for subterm in each.subterms)
    linear = alone and single and effect.levels is None and (effect.column is None or all(e.bare for e in expressions))
    mover = Mover(effect, list(layouts), list(positions), offsets, alone, linear, None)
    if alone and effect.levels is not None:
        at_levels = (moved_values(recipe, mover, sample, [level], {})[0] for level in effect.levels)
        mover.at_levels = [[layout.design(values, 1).load() for layout in layouts] for values in at_levels]
    return mover


def effects_of(fit: Fit, given: Mapping[str, Any]) -> tuple[list[Effect], Table]:
    """The model's effects, and one row of its data."""
    recipe = fit.spec.dataset.recipe

    def look(part: Part) -> tuple[dict[str, str], Table] | None:
        table = part.reading.table
        if not table.size:
            return None
        return column_kinds(recipe, table), table.take(np.arange(1)).replacing({}, recipe.columns)

    kinds, sample = next(filter(None, fit.spec.dataset.parts.stream(look)))
    return plan_effects(
        recipe, kinds, [key for key in offset_keys(recipe) if key not in recipe.replaced_by(given)]
    ), sample


def average(
    fit: Fit, quantity: Quantity, given: Mapping[str, Any], at: Any, variables: Sequence[str] | None
) -> tuple[list[str], Array, Array]:
    """The labels, values and gradients of marginal effects; or, with `variables=[]`, of the average prediction."""
    dataset = fit.spec.dataset
    recipe = dataset.recipe
    effects, sample = effects_of(fit, given)
    known = {name: effect for effect in effects for name in (effect.name, effect.column) if name}
    stated = dict(at) if isinstance(at, Mapping) else {}
    for name in [*stated, *(variables or ())]:
        if name not in known and (name not in stated or name not in sample):
            raise DataError(f"The model has no variable {name!r}.{suggestion(name, known)}")
    if any(np.ndim(value) or value is None or value != value for value in stated.values()):
        raise DataError("at= takes one value for each variable; call again for another.")
    if not isinstance(at, Mapping):
        check_choice("at", at, ("overall", "mean"))
    chosen = effects if variables is None else [known[name] for name in variables]
    if variables is None and not chosen:
        raise DataError("The model has no variables, so it has no marginal effects.")
    movers = [_mover(recipe, effect, sample) for effect in chosen]
    measured = [m.effect for m in movers if m.effect.levels is None and not m.linear]
    if at == "mean":
        dataset.require_memory("at='mean'")
        measured = [effect for effect in effects if effect.levels is None]
    measures = extents(fit, measured)
    if at == "mean":
        stated = {effect.column: measures[effect.name].mean for effect in measured if effect.column}
    for mover in movers:
        mover.extent = measures.get(mover.effect.name)
    job = Job(recipe, fit.estimate, quantity, movers, averaged=at == "mean")

    def of_part(part: Part) -> list[Array]:
        return job.of_part(fitted_part(recipe, _at_values(recipe, part, stated), quantity, given))

    with np.errstate(all="ignore"):
        weight, lines = add_up(dataset.parts_with(x for x in given.values() if isinstance(x, str)).collect(of_part))
    _settle_aliases(fit, movers, lines)
    return [label for effect in chosen for label in effect.labels], lines[:, 0] / weight, lines[:, 1:] / weight


def _settle_aliases(fit: Fit, movers: list[Mover], lines: Array) -> None:
    """A redundant numeric column is read as dropped, but an aliased level or cell has no value to stand in for it."""
    estimate, layouts = fit.estimate, fit.spec.dataset.recipe.layouts
    if not len(estimate.aliased):
        return
    plain = [
        part.start + subterm.start
        for layout, part in zip(layouts, estimate.coordinates.param_slices)
        for subterm in layout.subterms
        if len(subterm.factors) < 2 and not subterm.codings
    ]
    is_plain, starts = np.isin(estimate.aliased, plain), [part.start for part in estimate.coordinates.param_slices]
    lines[cancelling_product(lines[:, 1:], estimate.alias_null[:, ~is_plain]).any(axis=1)] = np.nan
    for mover, own in zip(movers, consecutive([len(mover.effect.labels) for mover in movers])):
        moved = np.concatenate([start + positions for start, positions in zip(starts, mover.positions)])
        if not np.isin(estimate.aliased, moved).any():
            lines[own, 1 + estimate.aliased] = 0


def _at_values(recipe: Recipe, part: Part, stated: Mapping[str, Any]) -> Part:
    """The rows as they would be if some columns held one value each."""
    table = part.reading.table
    if not stated or not table.size:
        return part
    keys = [
        key
        for key in recipe.factors + offset_keys(recipe)
        if {*recipe.variables[key].expression.columns.values()} & {*stated}
    ]
    recipe.require_row_wise(table, "for marginal effects", keys)
    columns = {name: filled(table.values(name), value, table.size) for name, value in stated.items()}
    changed = recipe.read_new(table.replacing(columns, recipe.columns), keys, {})
    if changed.kept is not None:
        raise DataError(f"The formula is not defined at {dict(stated)}.")
    reading = replace(part.reading, table=changed.table, values=part.reading.values | changed.values)
    return Part(reading, replace(recipe.rows(reading, {}), weights=part.rows.weights, counts=part.rows.counts))
