"""A model's equations, variables and rows, to and from their saved form."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from glmle.design.dataset import Dataset, Extract
from glmle.design.layout import Layout, Subterm
from glmle.design.outcome import Outcome
from glmle.design.probes import Probe
from glmle.design.recipe import Recipe, groups_key, is_option, offset_key, option_key, response_key
from glmle.design.table import Table
from glmle.design.values import Labels, Values
from glmle.storage.absorbed import describe_factor, read_factor
from glmle.storage.variables import describe_variable, read_expression, read_variable


def _describe_table(table: Table, names: Sequence[Any]) -> dict[str, Any]:
    return {"index": table.index, "columns": {name: table.values(name) for name in names}}


def _read_table(saved: dict[str, Any]) -> Table:
    return Table(None, saved["index"], dict(saved["columns"]))


def _describe_values(values: Values) -> Any:
    return {"codes": values.codes, "levels": values.levels} if isinstance(values, Labels) else values


def _read_values(saved: Any) -> Values:
    return Labels(saved["codes"].astype(np.intp), saved["levels"]) if isinstance(saved, dict) else saved


def _describe_layout(layout: Layout) -> dict[str, Any]:
    blocks = [
        {"term": list(each.term), "widths": dict(zip(each.factors, each.widths)), "contrasts": each.codings}
        for each in layout.subterms
    ]
    return {
        "terms": [list(term) for term in layout.terms],
        "columns": layout.names,
        "intercept": layout.intercept,
        "levels": {label: list(levels) for label, levels in layout.levels.items()},
        "blocks": blocks,
    }


def _read_layout(saved: dict[str, Any]) -> Layout:
    subterms, start = [], 0
    for block in saved["blocks"]:
        widths = block["widths"]
        subterms.append(Subterm(tuple(block["term"]), tuple(widths), tuple(widths.values()), block["contrasts"], start))
        start += prod(widths.values())
    levels = {label: tuple(each) for label, each in saved["levels"].items()}
    return Layout(saved["columns"], [tuple(term) for term in saved["terms"]], subterms, levels, saved["intercept"])


def _is_array(recipe: Recipe, key: str) -> bool:
    """Whether a response or an option was given as an array, which the table then holds under its key."""
    return key not in recipe.factors and key in recipe.variables[key].expression.columns


def _describe_variable(dataset: Dataset, key: str) -> dict[str, Any]:
    saved = describe_variable(dataset.recipe.variables[key]) | {"across_rows": key in dataset.terms_across_rows()}
    if (condition := dataset.recipe.variables[key].needed_if) is not None:
        (predictor,) = (a for a in dataset.recipe.later_responses if response_key(a) == condition)
        saved["selected_by"] = predictor
    if _is_array(dataset.recipe, key):
        saved |= {"column": None, "array": None if dataset.source is None else dataset.source.values(key)}
    if dataset.extract is not None and key in dataset.extract.values:
        saved["fitted"] = _describe_values(dataset.extract.values[key])
    if (probe := dataset.probes.get(key)) is not None:
        rows = probe.table and _describe_table(probe.table, probe.table.names)
        saved["probe"] = {"rows": rows, "checksum": probe.checksum}
    return saved


def describe_dataset(dataset: Dataset, layouts: Sequence[Layout]) -> dict[str, Any]:
    """The saved form of what `glmle.design.extracts` leaves of a dataset, given each equation's layout."""
    recipe, table = dataset.recipe, dataset.source
    variables = {key: _describe_variable(dataset, key) for key in recipe.variables}
    equations: list[dict[str, Any]] = [
        _describe_layout(layout) | {"responses": [], "offsets": [], "absorbed": [], "groups": []} for layout in layouts
    ]
    equations[0]["absorbed"] = list(map(describe_factor, recipe.absorbed))
    equations[0]["responses"] = [variables.pop(key) for key in recipe.response]
    equations[0]["groups"] = [variables.pop(key) for key in recipe.groups if key != option_key("groups")]
    for predictor in recipe.later_responses:
        equations[predictor]["responses"] = [variables.pop(response_key(predictor))]
    for key in recipe.offsets:
        equations[recipe.later_offsets.get(key, 0)]["offsets"].append(variables.pop(key))
    # Whatever is not keyed as an option is keyed by its label, and is a variable of some term.
    options = {key: variables.pop(key) for key in list(variables) if is_option(key) and key not in recipe.factors}
    data = None
    if table is not None and dataset.extract is not None:
        names = [name for name in table.names if name not in recipe.variables or not _is_array(recipe, name)]
        data = _describe_table(table, names) | {"fitted": dataset.extract.fitted, "subset": None}
    return {
        "equations": equations,
        "variables": variables,
        "options": {key.removesuffix("="): each for key, each in (options | recipe.constants).items()},
        "missing": "raise" if recipe.refuse_missing else "drop",
        "response": dataset.outcome.decisions(),
        "sample": {
            "rows": dataset.size,
            "nobs": dataset.nobs,
            "mean_weight": dataset.mean_weight,
            "dropped_as_missing": dataset.incomplete,
            "dropped_as_weightless": dataset.weightless,
            "had_subset": dataset.lost_subset,
        },
        "data": data,
    }


def _keyed_variables(saved: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
    """Each saved variable by its key. The recipe learns which are responses and offsets, and the constant options."""
    variables, equations = {}, saved["equations"]
    for k, each in enumerate(equations[0]["responses"]):
        recipe.response.append(response_key(k))
        variables[response_key(k)] = each
    for predictor, equation in enumerate(equations[1:], 1 - len(equations)):
        for each in equation["responses"]:
            recipe.later_responses.append(predictor)
            variables[response_key(predictor)] = each
    for e, equation in enumerate(equations):
        for each in equation["offsets"]:
            recipe.offsets.append(key := offset_key(len(recipe.offsets)))
            variables[key] = each
            if e:
                recipe.later_offsets[key] = e - len(equations)
    variables |= {groups_key(k): each for k, each in enumerate(equations[0]["groups"])} | saved["variables"]
    for name, each in saved["options"].items():
        (variables if isinstance(each, dict) else recipe.constants)[option_key(name)] = each
    return variables


def read_dataset(saved: dict[str, Any], outcome: Outcome) -> Dataset:
    recipe = Recipe(layouts=list(map(_read_layout, saved["equations"])), refuse_missing=saved["missing"] == "raise")
    recipe.absorbed = list(map(read_factor, saved["equations"][0]["absorbed"]))
    if recipe.absorbed:
        recipe.absorb()
    variables, data, sample = _keyed_variables(saved, recipe), saved["data"], saved["sample"]
    outcome.adopt(saved["response"])
    recipe.layouts = outcome.predictor_layouts(recipe.layouts)
    dataset = Dataset(
        recipe,
        outcome,
        source=data and _read_table(data),
        size=sample["rows"],
        nobs=sample["nobs"],
        mean_weight=sample["mean_weight"],
        incomplete=sample["dropped_as_missing"],
        weightless=sample["dropped_as_weightless"],
    )
    for key, each in variables.items():
        recipe.variables[key] = read_variable(each | {"column": key} if "array" in each else each)
        if "selected_by" in each:
            recipe.variables[key].needed_if = response_key(each["selected_by"])
        if each.get("array") is not None:
            dataset.source.columns[key] = each["array"]
        if probe := each.get("probe"):
            dataset.probes[key] = Probe(probe["rows"] and _read_table(probe["rows"]), probe["checksum"])
    if all("across_rows" in each for each in variables.values()):
        dataset.across_rows = [key for key, each in variables.items() if each["across_rows"]]
    if data and data["fitted"] is not None:
        values = {key: _read_values(each["fitted"]) for key, each in variables.items() if "fitted" in each}
        dataset.extract = Extract(data["fitted"], values)
        dataset.lost_subset = len(data["fitted"]) > dataset.size + dataset.incomplete + dataset.weightless
    elif data and data["subset"]:
        recipe.subset = read_expression(data["subset"])
    dataset.lost_subset = sample.get("had_subset", dataset.lost_subset)
    return dataset
