"""Average predictions and marginal effects by variable, with their gradients in the parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from glmle.algebra import consecutive
from glmle.arrays import Array
from glmle.design.basis import cancelling_product
from glmle.design.dataset import Part
from glmle.design.recipe import COUNTS, WEIGHTS, Recipe, option_key
from glmle.design.rows import add_up
from glmle.design.table import Table
from glmle.design.values import sorted_levels
from glmle.errors import DataError, check_choice, suggestion
from glmle.inference import scenarios
from glmle.inference.absorbed.bias import BIAS_CORRECTED, bias_of_averages
from glmle.inference.effect_plan import Effect, Kind, column_kinds, kind_of, like_column, offset_keys, plan_effects
from glmle.inference.effect_rows import Averaging
from glmle.inference.fit import Fit
from glmle.inference.movement import MovingTerms
from glmle.inference.prediction import OFFSETS, fitted_part, known_part, quantities, row_wise_options
from glmle.optimize.estimate import Estimate

METHODS = ("dydx", "eyex", "eydx", "dyex")
MOST_VALUES = 20
MOST_ESTIMATES = 100_000
# The names of the labels that say what is estimated, where the others say for whom.
OUTCOME, VARIABLE = "outcome", "variable"


@dataclass
class Averages:
    """Estimates, each with its gradient in the parameters and a row of labels."""

    labels: pd.DataFrame
    values: Array
    gradients: Array
    # How many of the first columns of labels are `OUTCOME` and `VARIABLE`.
    subjects: int = 0
    # The labels that are levels of a factor, even if they are numbers.
    factors: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # For predictions: the lowest and the highest that each could be.
    bounds: Array | None = None


class Predictions:
    """One kind of prediction for a fit's rows, as a function of the model's variables."""

    def __init__(self, fit: Fit, which: str, given: Mapping[str, Any], over: Any = None) -> None:
        self.quantities, given = quantities(fit.spec, which, given), row_wise_options(given)
        self.fit, self.given, dataset = fit, given, fit.spec.dataset
        self.over = scenarios.bind_over(dataset, over, "over")
        needs, grouping = self.quantities[0].needs, self.over
        named = {name: text for name, text in given.items() if isinstance(text, str) and name in OFFSETS + needs}
        fitted = self.quantities[0].reading(dataset.recipe)
        self.parts, self.size = dataset.parts_with([*named.values(), *grouping.columns]), dataset.size
        if any(variable.needed_if for variable in fitted.variables.values()):
            self.parts = self.parts.map(lambda part: known_part(fitted, part))
            self.size = sum(self.parts.collect(lambda part: part.rows.size))
        replaced = {*dataset.recipe.replaced_by(given), *map(option_key, given)}

        def first_look(part: Part) -> tuple[Recipe, dict[str, Kind], Table, pd.DataFrame] | None:
            table = part.reading.table
            if not table.size:
                return None
            # Options that were given as text move with the columns that they read, as the model's own do.
            recipe = replace(
                fitted,
                variables={key: each for key, each in fitted.variables.items() if key not in replaced},
                constants={key: each for key, each in fitted.constants.items() if key not in replaced},
            )
            for name, text in named.items():
                recipe.add_option(name, text, table, {}, "needed" if name in OFFSETS else "limit")
            row = table.take(np.arange(1)).replacing({}, recipe.columns)
            return recipe, column_kinds(recipe, table), row, scenarios.group_labels(table, grouping).head(1)

        self.recipe, kinds, self.sample, self.sample_labels = next(filter(None, self.parts.stream(first_look)))
        settings = [key for key in map(option_key, needs) if key in self.recipe.variables]
        self.keys = self.recipe.factors + offset_keys(self.recipe) + settings
        dataset.confirm_functions(set(self.keys) - replaced)
        # A row keeps its absorbed effects, so it cannot be moved to another of their levels.
        self.absorbed = {name for key in fitted.absorbed_keys for name in fitted.variables[key].expression.columns}
        self.effects = [
            effect
            for effect in plan_effects(self.recipe, kinds, offset_keys(self.recipe) + settings)
            if effect.levels is None or not self._is_absorbed(effect)
        ]

    def _is_absorbed(self, effect: Effect) -> bool:
        columns = [effect.column] if effect.column else self.recipe.variables[effect.name].expression.columns
        return not self.absorbed.isdisjoint(columns)

    def _require_unabsorbed(self, name: str) -> None:
        if name in self.absorbed:
            raise DataError(f"{name} is absorbed, so it cannot be set or changed. Use over={name!r} for its groups.")

    def effect(self, name: str) -> Effect:
        known = {name: effect for effect in self.effects for name in (effect.name, effect.column) if name}
        if name not in known:
            self._require_unabsorbed(name)
            if (effect := self._of_options(name)) is not None:
                return effect
            raise DataError(f"The model has no variable {name!r}.{suggestion(name, known)}")
        return known[name]

    def _of_options(self, name: str) -> Effect | None:
        """The slope in a numeric column that only offsets or limits read."""
        effect = Effect(name, name, [])
        effect.keys = self._readers(effect)
        expressions = [self.recipe.variables[key].expression for key in effect.keys]
        if not effect.keys or {*effect.keys} & {*self.recipe.factors} or not self.is_numeric(effect):
            return None
        return effect if all(each.bare or name not in each.syntax.stepwise for each in expressions) else None

    def reads(self, name: Any) -> bool:
        """Whether the prediction depends on a column or a term of this name."""
        columns = [column for key in self.keys for column in self.recipe.variables[key].expression.columns]
        return isinstance(name, str) and name in columns + self.keys

    def settable(self, name: str) -> Effect:
        """The variable that `at=` means, which may be a column that only an offset or a limit reads, or an option."""
        self._require_unabsorbed(name)
        variables = self.recipe.variables
        unread = {*self.recipe.all_responses, WEIGHTS, COUNTS} - {*self.keys}
        columns = {column for key in variables.keys() - unread for column in variables[key].expression.columns}
        if name in columns and all(effect.column != name for effect in self.effects):
            return Effect(name, name, [])
        if name not in columns and name in self.quantities[0].needs:
            return Effect(option_key(name), None, [])
        return self.effect(name)

    def is_numeric(self, effect: Effect) -> bool:
        return effect.levels is None and (
            effect.column is None or kind_of(self.sample.values(effect.column)) == "number"
        )

    def few_values(self, effect: Effect, most: int = MOST_VALUES) -> list[Any] | None:
        """A factor's levels, or another variable's values if it has at most so many."""
        if effect.levels is not None:
            own = [layout.levels[effect.name] for layout in self.recipe.layouts if effect.name in layout.levels]
            return list(own[0]) if own else effect.levels

        def distinct(part: Part) -> list[Any]:
            return effect.distinct(part.reading, most + 1) if part.rows.size else []

        values = sorted_levels(list({value for each in self.parts.collect(distinct) for value in each}))
        return None if len(values) > most else values

    def evenly_spaced(self, effect: Effect, count: int) -> Any:
        """Values from a variable's lowest to its highest."""
        numbers = np.linspace(*self.extents([effect])[0], count)
        return numbers if effect.column is None else like_column(self.sample.values(effect.column), numbers)

    def extents(self, effects: Sequence[Effect]) -> list[tuple[float, float]]:
        """The lowest and highest value of each of some numeric variables."""

        def of_part(part: Part) -> list[tuple[float, float]]:
            columns = (effect.numbers(part.reading) for effect in effects if part.rows.size)
            return [(np.fmin.reduce(x), np.fmax.reduce(x)) for x in columns]

        found = filter(None, self.parts.collect(of_part)) if effects else ()
        return [(np.nanmin(ends), np.nanmax(ends)) for ends in zip(*found)]

    def margins(self, variables: Sequence[str], at: Any) -> Averages:
        """Average predictions, with each of `variables` set to each of its values."""
        levels = {}
        for name in variables:
            if isinstance(at, Mapping) and name in at:
                continue
            levels[name] = self.few_values(self.settable(name))
            if levels[name] is None:
                raise DataError(f"{name} has too many values to take each. Choose some with at={{{name!r}: [...]}}.")
        return self._average([], at, levels)

    def marginal_effects(self, variables: Sequence[str] | None, at: Any, method: str, dummy: bool) -> Averages:
        check_choice("method", method, METHODS)
        chosen = self.effects if variables is None else [self.effect(name) for name in dict.fromkeys(variables)]
        if not chosen:
            raise DataError("variables= is empty." if self.effects else "The model has no variables, so no effects.")
        if dummy:
            chosen = [self._as_indicator(effect) for effect in chosen]
        moving = [MovingTerms.of(self.recipe, effect, self.sample) for effect in chosen]
        stepped = [terms for terms in moving if terms.effect.levels is None and not terms.linear]
        for terms, extent in zip(stepped, self.extents([terms.effect for terms in stepped])):
            terms.extent = extent
        averages = self._average(moving, at, {}, method)
        if method != "dydx" and any(effect.levels for effect in chosen):
            change = "logarithm of the prediction" if method.startswith("ey") else "prediction"
            averages.notes += (f"A factor's line is the change in the {change} from its reference level.",)
        return averages

    def _as_indicator(self, effect: Effect) -> Effect:
        if effect.levels is not None or self.few_values(effect, 2) != [0, 1]:
            return effect
        return replace(effect, levels=[0, 1], keys=self._readers(effect) or effect.keys)

    def _readers(self, effect: Effect) -> list[str]:
        """The keys that read a variable's column, including any factor that is made from it."""
        return [key for key in self.keys if effect.column in self.recipe.variables[key].expression.columns]

    def _is_linear(self, effect: Effect) -> bool:
        return len(self._readers(effect)) == 1 and MovingTerms.of(self.recipe, effect, self.sample).linear

    def _average(self, moving: list[MovingTerms], at: Any, levels: Mapping[str, Any], method: str = "dydx") -> Averages:
        if not isinstance(at, Mapping):
            _check_at(at, self.fit)
        stated = {**levels, **(at if isinstance(at, Mapping) else {})}
        values = {name: scenarios.values_to_set(name, each) for name, each in stated.items()}
        axes = [(VARIABLE, [label for terms in moving for label in terms.effect.labels])] if moving else []
        if len(self.quantities) > 1:
            axes.insert(0, (OUTCOME, [quantity.label for quantity in self.quantities]))
        subjects = len(axes)
        listed = [name for name, each in stated.items() if pd.api.types.is_list_like(each)]
        axes += [(name + " (set)" * (name in dict(axes)), values[name]) for name in listed]
        if np.prod([len(labels) for _, labels in axes], dtype=float) > MOST_ESTIMATES:
            raise DataError(f"The values in at= make over {MOST_ESTIMATES:,} combinations.")

        at_means = not isinstance(at, Mapping) and at == "mean"
        totals_at = partial(self._totals, moving, values, at_means, method)
        totals = totals_at(self.fit.estimate)
        groups = scenarios.in_order(list(totals), self.sample_labels)
        lines, bounds = _lines(totals, groups), None
        if self.fit.estimate.method == BIAS_CORRECTED:
            lines_at = None if at_means else lambda estimate: _lines(totals_at(estimate), groups)
            lines[..., 0] -= bias_of_averages(self.fit, lines, lines_at)
            if not moving:
                lines[:, 0, ..., 0] = np.clip(*lines[..., 0].swapaxes(0, 1))
        if not moving:
            lines, bounds = lines[:, :1], lines[:, 1:, ..., 0].swapaxes(0, 1).reshape(2, -1)
        if len(self.fit.estimate.aliased):
            _settle_aliases(self.fit, moving, lines)
        lines = lines.reshape(-1, lines.shape[-1])

        names = [name for name, _ in axes]
        for key in self.over.keys:
            names.append(key.text + " (observed)" * sum(name.partition(" (observed)")[0] == key.text for name in names))
        rows = [(*cell, *group) for *cell, group in product(*(labels for _, labels in axes), groups)]
        left_out = self.size - sum(size for size, *_ in totals.values())
        notes: tuple[str, ...] = (f"Rows in no group, for a missing value of over=: {left_out}.",) if left_out else ()
        if lacking := self.fit.spec.dataset.size - self.size:
            notes += (f"Rows left out, as they lack a variable of this prediction: {lacking}.",)
        if self.fit.estimate.method == BIAS_CORRECTED:
            notes += ("Corrected for the bias of short panels.",)
        factors = tuple(name for each in self.effects if each.levels for name in (each.name, each.column) if name)
        return Averages(pd.DataFrame(rows, columns=names), lines[:, 0], lines[:, 1:], subjects, factors, notes, bounds)

    def _totals(
        self,
        moving: list[MovingTerms],
        values: Mapping[str, list[Any]],
        at_means: bool,
        method: str,
        estimate: Estimate,
    ) -> dict[tuple[Any, ...], list[Any]]:
        """For each group: its size, its weight, and its lines by outcome, scenario and variable. It takes one pass."""
        targets = [self.settable(name) for name in values]
        names = [target.column or target.name for target in targets]
        if len({*names}) < len(names):
            raise DataError(f"{', '.join(values)} set one variable twice.")
        terms = {target.name: target for target in targets if target.column is None}
        numeric = [effect for effect in self.effects if at_means and effect.levels is None and effect.column]
        # The design's columns are averaged anyway, which is all that a variable that enters linearly needs.
        centred = [effect for effect in numeric if not self._is_linear(effect)]
        averagings = [Averaging(self.recipe, estimate, q, moving, at_means, method) for q in self.quantities]
        fitted, recipe, keys, over, given = self.fit.spec.dataset.recipe, self.recipe, self.keys, self.over, self.given

        def of_group(group: Part) -> list[Any]:
            means = {effect.column or "": _mean(effect, group) for effect in centred}
            found = []
            for scenario in product(*values.values()):
                stated = means | dict(zip(names, scenario))
                part = scenarios.with_values(recipe, group, keys, stated, terms) if stated else group
                found.append([each.totals(fitted_part(recipe, part, each.quantity, {})) for each in averagings])
            lines = np.array([[lines for _, lines in by_outcome] for by_outcome in found]).swapaxes(0, 1)
            return [group.rows.size, found[0][0][0], lines]

        def of_part(part: Part) -> dict[tuple[Any, ...], list[Any]]:
            if not part.rows.size:
                return {}
            with np.errstate(all="ignore"):
                part = Part(fitted_part(fitted, part, averagings[0].quantity, given).reading, part.rows)
                return {label: of_group(group) for label, group in scenarios.groups_in(part, over)}

        totals: dict[tuple[Any, ...], list[Any]] = {}
        for each in self.parts.collect(of_part):
            for label, found in each.items():
                totals[label] = add_up([totals.get(label, ()), found])
        scenarios.check_group_count(len(totals), over)
        if not totals:
            raise DataError(f"over={over.name} is missing in every row.")
        return totals


def _lines(totals: Mapping[tuple[Any, ...], list[Any]], groups: Sequence[tuple[Any, ...]]) -> Array:
    """Averages by outcome, variable, scenario and group, which is the order of the labels."""
    return np.array([totals[group][2] / totals[group][1] for group in groups]).transpose(1, 3, 2, 0, 4)


def _check_at(at: Any, fit: Fit) -> None:
    if isinstance(at, str) and at in (*fit.spec.distribution.quantities, "linear") and at != "mean":
        raise DataError(f"at={at!r} names a prediction. Write which={at!r}.")
    if not isinstance(at, str) or at not in ("overall", "mean"):
        raise DataError(f"at={at!r} is not 'overall', 'mean' or a dict of values such as {{'age': [30, 50]}}.")
    if at == "mean":
        fit.spec.dataset.require_memory("at='mean'")
        if fit.spec.absorbed and fit.certain_count:
            raise DataError("at='mean' needs the mean of the absorbed effects, and some are infinite.")


def _mean(effect: Effect, part: Part) -> float:
    x = effect.numbers(part.reading)
    if not np.isnan(total := part.rows.total(x)):
        return total / part.rows.total(1.0)
    return np.divide(part.rows.total(np.nan_to_num(x)), part.rows.total(~np.isnan(x)))


def _settle_aliases(fit: Fit, moving: list[MovingTerms], lines: Array) -> None:
    """A redundant numeric column is read as dropped, but an aliased level or cell has no value to stand in for it."""
    estimate, slices = fit.estimate, fit.estimate.coordinates.param_slices
    plain = [
        equation.positions.start + subterm.start
        for equation in fit.spec.equations
        for subterm in equation.layout.subterms
        if len(subterm.factors) < 2 and not subterm.codings
    ]
    empty_cells = estimate.whole_alias_null[:, ~np.isin(estimate.aliased, plain)]
    lines[cancelling_product(lines[..., 1:], empty_cells).any(axis=-1)] = np.nan
    for terms, own in zip(moving, consecutive([len(terms.effect.labels) for terms in moving])):
        moved = np.concatenate([part.start + positions for part, positions in zip(slices, terms.positions)])
        if not np.isin(estimate.aliased, moved).any():
            lines[:, own, ..., 1 + estimate.aliased] = 0
