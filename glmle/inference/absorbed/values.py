"""The effects as a user reads them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from glmle.algebra import consecutive
from glmle.arrays import Array
from glmle.design.absorbed import AbsorbedFactor
from glmle.design.values import sorted_levels
from glmle.inference.fit import Fit
from glmle.optimize.absorbed.separation import without_rounding


def fixed_effects(fit: Fit) -> dict[str, pd.Series]:
    """The largest factor has the intercept. Of each other one, the first level in each linked set is zero."""
    estimate: Any = fit.estimate
    factors, limit = fit.spec.dataset.recipe.absorbed_by_size, estimate.limit
    parts, orders = consecutive(estimate.coordinates.counts), [_in_order(factor) for factor in factors]
    # The effects that go with each direction to infinity have the same references.
    table = np.column_stack([estimate.coordinates.effects, *([] if limit is None else [limit.effects])])
    for part, order, (of_lead, own) in zip(parts[1:], orders[1:], estimate.identification.sets):
        sets, firsts = np.unique(own[order], return_index=True)
        references = np.zeros((max(of_lead.max(), own.max()) + 1, table.shape[1]))
        references[sets] = table[part][order[firsts]]
        table[parts[0]] += references[of_lead]
        table[part] -= references[own]
    values = table[:, 0]
    if limit is not None:
        values = values + limit.values(without_rounding(table[:, 1:]))
        unknown = np.select([limit.priorities > 0, limit.priorities < 0], [np.inf, -np.inf], np.nan)
        values = np.where(estimate.identification.is_informed, values, unknown)
    each = {
        factor.name: pd.Series(values[part][order], factor.index[order], name=factor.name)
        for factor, part, order in zip(factors, parts, orders)
    }
    return {factor.name: each[factor.name] for factor in fit.spec.absorbed}


def _in_order(factor: AbsorbedFactor) -> Array:
    """Its levels, sorted by their labels."""
    return np.lexsort([own.recoded(sorted_levels(own.levels)) for own in reversed(factor.labels)])
