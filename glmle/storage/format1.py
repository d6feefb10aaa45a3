"""Upgrading what glmle 0.1.0 saved, which was a dump of its classes.

This turns plain data into plain data. Every name and rule here is that of 0.1.0, and does not follow later changes.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np
from scipy import sparse

from glmle.storage.format1_expressions import upgrade_expression
from glmle.storage.plain import READERS, Reader, triangle, unpack

Record = dict[str, Any]

RECORDS = (
    *("Dataset", "Recipe", "Variable", "Expression", "Layout", "Subterm"),
    *("BinomialOutcome", "NumericOutcome", "CensoredOutcome", "CustomOutcome"),
    *("Estimate", "Limit", "Coordinates", "Basis", "Covariance", "table"),
)
OLD_READERS: dict[str, Reader] = {
    **READERS,
    **dict.fromkeys(RECORDS, dict),
    "Unavailable": READERS["lost"],
    "objects": lambda s: np.array(s["items"], dtype=object),
}

ROLES = {"needed": "drop", "open": "open", "limit": "refuse"}
FIGURES = {"null_value": "null_kernel", "path": "trace_loglikes", "tally": "censoring_counts"}


def upgrade(state: Record) -> Record:
    old = unpack(state, OLD_READERS)
    document = {"model": _model(old["model"], old.get("figures", {}).pop("terms_across_rows", None))}
    if "estimate" in old:
        data = document["model"].get("data")
        document["fit"] = _fit(old["estimate"], old["figures"])
        document["covariance"] = _covariance(old["covariance"], data["columns"] if data else {})
        document["use_t"] = old["use_t"]
    return document


def _model(old: Record, across_rows: list[str] | None) -> Record:
    model = {"class": old["class"], "subclass": old["subclass"], "settings": old["settings"], "checksums": {}}
    if old["class"] == "Function":
        return model | {"class": "maximize"}
    model |= {"formula": old["formula"], "labelled": old["labelled"], "parameters": old["names"]}
    return model | _dataset(old["dataset"], across_rows)


def _dataset(old: Record, across_rows: list[str] | None) -> Record:
    recipe, table, outcome = old["recipe"], old["source"], old["outcome"]
    columns = {name: _widened(column) for name, column in table["columns"]} if table else {}
    in_terms = {label for layout in recipe["layouts"] for term in layout["terms"] for label in term}
    levels = {label: each for layout in recipe["layouts"] for label, each in layout["levels"].items()}
    variables = {}
    for key, variable in recipe["variables"].items():
        new = variables[key] = upgrade_expression(variable["expression"], levels.get(key, ()))
        new["missing"] = ROLES[variable["role"]]
        if new.get("column") == key and key not in in_terms:
            new |= {"column": None, "array": columns.pop(key, None)}
        if across_rows is not None:
            new["across_rows"] = key in across_rows
    equations = [_equation(layout) for layout in recipe["layouts"]]
    equations[0] |= {
        "responses": [variables.pop(key) for key in recipe["response"]],
        "offsets": [variables.pop(key) for key in recipe["offsets"]],
    }
    options = {key: each for key, each in variables.items() if key not in in_terms} | recipe["constants"]
    subset = recipe["subset"] and upgrade_expression(recipe["subset"]) | {"needs": []}
    decisions = {"success": "success", "limits_known": "limits_known", "description": "note"}
    return {
        "equations": equations,
        "variables": {key: each for key, each in variables.items() if key in in_terms},
        "options": {key[:-1]: each for key, each in options.items()},
        "missing": "raise" if recipe["refuse_missing"] else "drop",
        "response": {new: outcome[name] for name, new in decisions.items() if name in outcome},
        "sample": {
            "rows": old["size"],
            "nobs": old["nobs"],
            "mean_weight": old["mass"],
            "dropped_as_missing": old["incomplete"],
            "dropped_as_weightless": old["weightless"],
        },
        "data": table and {"index": table["index"], "columns": columns, "fitted": None, "subset": subset},
    }


def _equation(layout: Record) -> Record:
    return {
        "terms": [list(term) for term in layout["terms"]],
        "columns": layout["names"],
        "intercept": layout["intercept"],
        "levels": {label: list(levels) for label, levels in layout["levels"].items()},
        "blocks": [
            {"term": list(s["term"]), "widths": dict(zip(s["factors"], s["widths"])), "contrasts": s["codings"]}
            for s in layout["subterms"]
        ],
        **{name: [] for name in ("responses", "offsets", "absorbed", "groups")},
    }


def _widened(column: Any) -> Any:
    """A float32 column was widened before it was compared with anything."""
    return column.astype(float) if isinstance(column, np.ndarray) and column.dtype.kind == "f" else column


def _coordinates(bases: list[Record]) -> Record:
    columns, held, blocks, start = [], [], [], 0
    for basis in bases:
        width = len(basis["origin"])
        columns.append(start + basis["kept"])
        held.append(start + np.setdiff1d(np.arange(width), np.concatenate([basis["kept"], basis["dependent"]])))
        blocks.append(sparse.csr_array(np.hstack([np.eye(width), basis["derived"]])[:, basis["free"]]))
        start += width
    positions, origin = np.concatenate(held), np.concatenate([basis["origin"] for basis in bases])
    return {
        "columns": np.concatenate(columns),
        "centers": np.concatenate([basis["centers"] for basis in bases]),
        "combinations": sparse.csr_array(sparse.block_diag(blocks)),
        "held": {"positions": positions, "values": origin[positions]},
    }


def _fit(old: Record, figures: Record) -> Record:
    limit, surface = old["limit"], old["surface"]
    return {name: old[name] for name in ("penalty", "method", "converged", "weights_at")} | {
        "coordinates": _coordinates(old["coordinates"]["bases"]),
        "solution": old["theta"],
        "kernel": old["value"],
        "information": triangle(old["information"]),
        "aliased": {"positions": old["aliased"], "null": sparse.csr_array(old["alias_null"])},
        "limit": limit and {"directions": sparse.csr_array(limit["null"]), "cone": sparse.csr_array(limit["cone"])},
        "edge": None if old["edge"] is None else sparse.csr_array(old["edge"]),
        "trace": [{"at": at, "kernel": kernel} for at, kernel in old["path"]],
        "grid": surface and {"axes": surface[0], "kernels": surface[1]},
        "statistics": {FIGURES.get(name, name): value for name, value in figures.items()},
    }


def _covariance(old: Record, columns: Record) -> Record:
    # Only the description says which columns gave the clusters.
    ways = re.findall(r"(?:^cluster \(|; )(.+?), \d+ groups", old["description"])
    words = {*ways, *re.findall(r"\w+", " ".join(way for way in ways if way not in columns))}
    return {
        "type": old["kind"],
        "description": old["description"],
        "triangle": triangle(old["matrix"]),
        "columns": [name for name in columns if name in words],
    }
