"""A model stated again with another formula, other options or other data."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any

from glmle.adapter.subclassing import OWN_LIKELIHOOD, own_attributes
from glmle.design.dataset import ONLY_SAVED_COLUMNS, Dataset
from glmle.design.expression import Expression
from glmle.design.extracts import settled_options
from glmle.design.formula import Formula, Term, parse_formula
from glmle.design.recipe import Recipe, is_option, option_key
from glmle.errors import DataError, MissingColumnError
from glmle.models.inputs import Inputs

# Options that belong to one choice of another, and lapse when that changes.
BELONGS_TO = {"power": "family", "theta": "family", "df": "dist"}


def restated(
    model: Any,
    formula: str,
    scope: Mapping[str, Any],
    *,
    data: Any = None,
    options: Mapping[str, Any] | None = None,
    same_rows: bool = False,
    complete_in: Iterable[str] = (),
    terms: Mapping[int, tuple[Term, ...]] | None = None,
) -> Any:
    """A model like this one. On the same data, the terms that remain keep their knots and centres.

    With `same_rows` it still reads the variables that it no longer uses, and so drops the same incomplete rows.
    It also drops those that are incomplete in the expressions of `complete_in`. `terms` replace some formulas' own.
    """
    dataset, old = model._spec.dataset, parse_formula(model.formula)
    keeps_response = parse_formula(formula).left == old.left
    if data is not None and dataset.lost_subset and "subset" not in (options or {}):
        raise DataError("The fit had a subset, which is not saved. Pass subset= again, or subset=None for all rows.")
    stated = _options_of(model, old, _inputs_like(dataset, data, scope), same_data=data is None)
    if keeps_response and data is None:
        # Which level is success, for one, stays as it was decided.
        stated |= {name: value for name, value in dataset.outcome.decisions().items() if name in model._settings}
    stated = _still_applying(stated, model, options or {}) | dict(options or {})

    inputs = _inputs_like(dataset, data, scope)
    inputs.terms_instead, inputs.recipe.contrasts = dict(terms or {}), dataset.recipe.contrasts
    # An option that is given again reads today's values, even if it is written the same.
    for value in (options or {}).values():
        if isinstance(value, str):
            inputs.remembered.pop(value, None)
    if not keeps_response:
        for key in (*dataset.recipe.response, option_key("event")):
            inputs.settled.pop(key, None)
    for name, value in stated.items():
        if isinstance(value, Expression) and option_key(name) in value.columns and option_key(name) not in inputs.table:
            raise DataError(f"{name} was given as an array, so pass {name}= for the new data too.")
    if same_rows and dataset.incomplete:
        inputs.recipe.variables |= inputs.known
        complete_in = [*old.right.offsets, *complete_in]
    for text in complete_in:
        inputs.add_variable(text, text)

    twin = object.__new__(type(model))
    vars(twin).update(own_attributes(model))
    try:
        twin._from_inputs(inputs, formula, stated.pop("subset", None), stated)
    except MissingColumnError as error:
        if data is None and dataset.extract is not None:
            raise MissingColumnError(f"{error} {ONLY_SAVED_COLUMNS}") from None
        raise
    if OWN_LIKELIHOOD not in model.settings:
        twin.settings.pop(OWN_LIKELIHOOD, None)
    if keeps_response and twin.endog_names != model.endog_names:
        raise DataError(f"This saved fit reads {model.formula!r} as an earlier release did. Fit the model again.")
    twin._spec.dataset.lost_subset = dataset.lost_subset and "subset" not in (options or {})
    if data is None and dataset.lacks_rows:
        twin._spec.dataset.drawn_from = dataset.drawn_from if dataset.extract is None else dataset.extract.fitted
        if not same_rows:
            _refuse_wider(dataset, twin._spec.dataset, options or {})
    return twin


def _still_applying(stated: dict[str, Any], model: Any, changes: Mapping[str, Any]) -> dict[str, Any]:
    changed = {name for name in BELONGS_TO.values() if name in changes and changes[name] != model.settings.get(name)}
    lapsed = {name for name, owner in BELONGS_TO.items() if owner in changed}
    other_name_of_weights = "var_weights" if "var_weights" in model._row_wise else "sampling_weights"
    if other_name_of_weights in changes:
        lapsed.add("weights")
    if stated.get("success") is True:
        # It goes without saying, and a family that is not binomial would refuse it.
        lapsed.add("success")
    return {name: value for name, value in stated.items() if name not in lapsed}


def _refuse_wider(saved: Dataset, new: Dataset, options: Mapping[str, Any]) -> None:
    """Refuse a change that could bring back rows which were not saved."""
    left_out = len(saved.fitted) - saved.size
    reads_less = not saved.recipe.variables.keys() <= new.recipe.variables.keys()
    changes_weights = any(name.endswith("weights") for name in options)
    if (
        (saved.incomplete and reads_less)
        or (saved.weightless and changes_weights)
        or ("subset" in options and left_out > saved.incomplete + saved.weightless)
    ):
        raise DataError(
            f"This change could bring back some of the {left_out} rows that the fit left out, and a saved fit lacks "
            "them. Pass data= to update(), or same_rows=True to do without them."
        )


def _inputs_like(dataset: Dataset, data: Any, scope: Mapping[str, Any]) -> Inputs:
    remembered: dict[str, dict[str, Any]] = {}
    for variable in dataset.recipe.variables.values():
        read = {name.removesuffix("()"): value for name, value in variable.expression.scope.items()}
        remembered.setdefault(variable.expression.text, {}).update(read)
    # A name that the caller no longer has, as after loading, still has the value that the fit read.
    names = ChainMap(scope, *filter(None, remembered.values()))  # type: ignore[arg-type]
    if data is not None:
        return replace(Inputs.of(data, names), remembered=remembered)
    dataset.require_source()
    if dataset.extract is not None and (across := dataset.terms_across_rows()):
        raise DataError(f"{across[0]} depends on rows that the saved fit does not have. Pass data= to update().")
    dataset.confirm_functions(dataset.recipe.variables)
    if dataset.in_memory:
        table = copy(dataset.source)
        table.columns = dict(table.columns)
        inputs = Inputs(Recipe(), table, names)
    else:
        inputs = Inputs.of(dataset.source, names)
    inputs.remembered = remembered
    inputs.known = {key: each for key, each in dataset.recipe.variables.items() if not is_option(key)}
    if dataset.lacks_rows:
        inputs.settled = settled_options(dataset, inputs.table)
    return inputs


def _options_of(model: Any, formula: Formula, scratch: Inputs, same_data: bool) -> dict[str, Any]:
    """The options as the user could have given them, less those that stand for parts of the formula."""
    recipe = model._spec.dataset.recipe

    def usable(expression: Expression | None) -> Expression | None:
        if expression is None or same_data:
            return expression
        return replace(expression, transforms={}, summaries={}, categories={}, times={}, zones={})

    def row_wise(name: str) -> Any:
        key = option_key(name)
        return usable(recipe.variables[key].expression) if key in recipe.variables else recipe.constants.get(key)

    options = model._stated_options(row_wise)
    options |= {"subset": usable(recipe.subset), "missing": "raise" if recipe.refuse_missing else None}
    # The law decides whether strata() stands for the scale or the shape.
    from_formula = {"dist": options.get("dist", model.settings.get("dist"))}
    model._read_formula(scratch, formula, from_formula)
    return {name: value for name, value in options.items() if name == "dist" or name not in from_formula}
