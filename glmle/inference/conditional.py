"""What a conditional model predicts: a row's chance of success, given how many its group has."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.design.dataset import Part
from glmle.design.grouped import group_codes, less_reference
from glmle.design.reading import Reading
from glmle.design.recipe import option_key
from glmle.design.table import Table, library_of
from glmle.errors import DataError, check_keywords
from glmle.inference.fit import Fit
from glmle.inference.grouped import Groups
from glmle.runs import Runs


def fitted_chances(fit: Fit, as_residuals: bool = False) -> Any:
    """Each fitted row's chance given its group's number of successes, or its response less that."""
    groups, estimate, distribution = Groups(fit.spec), fit.estimate, fit.spec.distribution

    def of_part(part: Part) -> pd.Series:
        response, values = part.rows.response, np.zeros(0)
        if part.rows.size:
            scores = groups.at_estimate(estimate, part, lambda *at: distribution.first_derivatives(*at).slope, 0.0)
            residuals = scores / response.get("size", 1.0)
            values = residuals if as_residuals else np.clip(response["y"] - residuals, 0, 1)
        return pd.Series(values, index=part.reading.table.index.view())

    return fit.spec.dataset.parts.rowwise(of_part)


def chances(fit: Fit, new: Any, given: Mapping[str, Any]) -> Any:
    """For the fitted rows, given their groups' successes; for new rows, given that each group has one."""
    check_keywords("which='mean'", given, () if new is None else ("groups", "offset"))
    dataset = fit.spec.dataset
    if new is None:
        return fitted_chances(fit)
    if fit.group_counts["most_successes"] > 1:
        raise DataError(
            "The chances of new rows are those of being their group's one success, but some fitted groups have "
            "several. Ask for which='linear'."
        )
    if library_of(new) == "dask":
        raise DataError("The chances of new rows need whole groups. Predict within map_partitions, or which='linear'.")
    recipe, table = dataset.recipe, new if isinstance(new, Table) else Table.of(new)
    if across := [key for key in dataset.terms_across_rows() if not dataset.is_repeated_by(table, key)]:
        raise DataError(f"{across[0]} depends on other rows, so new rows cannot give it. Make it a column.")
    keys = [option_key("groups")] if "groups" in given else recipe.groups
    offsets = [key for key in recipe.offsets if key not in recipe.replaced_by(given)]
    dataset.confirm_functions([*recipe.factors, *offsets])
    labels = recipe.read_new(table, keys, given)
    reading = recipe.read_new(table, [*recipe.factors, *offsets, option_key("offset"), *keys], given)
    values = np.full(table.size, np.nan)
    if reading.table.size:
        values[_positions(reading)] = _choice_shares(fit, reading, keys)
        # A missing alternative leaves the others' chances unknown.
        codes, rows = group_codes(labels, keys)[0], _positions(labels)
        values[rows[np.isin(codes, codes[np.isnan(values[rows])])]] = np.nan
    return pd.Series(values, index=table.index.view())


def _positions(reading: Reading) -> Array:
    return np.arange(reading.table.size) if reading.kept is None else reading.kept


def _choice_shares(fit: Fit, reading: Reading, keys: list[str]) -> Array:
    codes, estimate = group_codes(reading, keys)[0], fit.estimate
    order = np.argsort(codes, kind="stable")
    rows, runs = fit.spec.dataset.recipe.rows(reading, {}).take(order), Runs.of(codes[order])
    # At a limit, the others are measured against a row that none outruns.
    lead = np.zeros(rows.size) if estimate.limit is None else rows.designs[0].load().matvec(estimate.limit.direction)
    rows = less_reference(rows, runs, runs.lowest(-lead))
    with np.errstate(all="ignore"):
        (eta,) = estimate.etas(None, rows, estimate.coordinates.load(rows), fitted=False)
        eta = np.broadcast_to(eta, rows.size)
        odds = np.exp(eta - runs.spread(np.maximum.reduceat(eta, runs.starts)))
        shares = np.empty(rows.size)
        shares[order] = odds / runs.spread(runs.total(odds))
    return shares
