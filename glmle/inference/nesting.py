"""Whether one fit is a special case of another, on the same rows in any order."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from glmle.arrays import Array, PerRow
from glmle.design.dataset import Part
from glmle.design.grouped import group_codes
from glmle.design.matrix import Block, for_each_row
from glmle.design.partitions import Partitions
from glmle.design.rows import Rows
from glmle.distributions.derivatives import pairs
from glmle.errors import DataError
from glmle.inference.absorbed.nested import can_give, with_any_effects
from glmle.inference.fit import Fit
from glmle.inference.specification import Specification
from glmle.likelihood import Coordinates, Likelihood
from glmle.optimize.limit import blend

UNSTATED = {"size": 1.0, "truncate_left": -np.inf, "truncate_right": np.inf, "other": np.nan}


def require_same_rows(small: Specification, large: Specification) -> None:
    if small.nobs == large.nobs and _fingerprint(small, _recoding(small, large)) == _fingerprint(large):
        return
    advice = "Likelihoods compare only if they have the same exact, censored and truncated values, in every equation."
    if small.nobs == large.nobs:
        advice += " Rows are matched by their index labels, so do not reset the index between the fits."
    if small.dataset.incomplete or large.dataset.incomplete:
        advice += " If missing values are the cause, use update(..., same_rows=True) on the larger fit."
    raise DataError(
        f"The fits use different rows, responses, censoring or weights ({small.nobs} and {large.nobs} observations). "
        + advice
    )


def require_same_groups(small: Specification, large: Specification) -> None:
    def of_part(keys: list[str], part: Part) -> int:
        if not part.rows.size:
            return 0
        codes, firsts = group_codes(part.reading, keys)
        totals = np.zeros(len(firsts), dtype=np.uint64)
        np.add.at(totals, codes, _row_hashes(part))
        return int(pd.util.hash_array(totals).sum())

    if small.is_grouped and large.is_grouped:
        first, second = (
            sum(x.parts.collect(partial(of_part, x.recipe.groups))) for x in (small.dataset, large.dataset)
        )
        if (first - second) % 2**64:
            raise DataError("The fits have different groups, so neither is nested in the other.")


def _recoding(small: Specification, large: Specification) -> Array | None:
    """The second's code for each of the first's levels, if an ordered and an unordered model have the same ones."""
    outcomes = small.dataset.outcome, large.dataset.outcome
    own, other = (list(getattr(outcome, "levels", None) or ()) for outcome in outcomes)
    if type(outcomes[0]) is type(outcomes[1]) or own == other or set(own) != set(other):
        return None
    return np.array([other.index(level) for level in own])


def _fingerprint(spec: Specification, recoding: Array | None = None) -> int:
    totals = spec.dataset.parts.collect(lambda part: int(_row_hashes(part, recoding).sum()) if part.rows.size else 0)
    return sum(totals) % 2**64


def _row_hashes(part: Part, recoding: Array | None = None) -> Array:
    """Of each row's label, response and weight, alike for all the laws that can be compared."""
    rows, response = part.rows, part.rows.response
    if recoding is not None:
        response = {**response, "y": recoding[response["y"]].astype(response["y"].dtype)}
    if "y" in response or "lower" in response:
        columns: list[PerRow] = [response.get(name, response.get("y")) for name in ("lower", "upper")]
        columns += [response.get(name, unstated) for name, unstated in UNSTATED.items()]
    else:
        columns = [response[name] for name in sorted(response)]
    table = np.column_stack([x if np.ndim(x) else np.full(rows.size, x) for x in [*columns, rows.weighted(1.0)]])
    return pd.util.hash_pandas_object(pd.DataFrame(table, index=part.reading.table.index)).to_numpy()


def law_is_on_edge(small: Specification, large: Specification) -> bool:
    """Refuse laws that are not nested, and say whether the smaller is on the edge of the larger."""
    inner, outer = small.distribution, large.distribution
    place = outer.nests(inner.name)
    if place is None and not (inner.is_opaque or outer.is_opaque):
        # A quasi family has no likelihood, and a conditional one compares with no other kind.
        can_compare = not any(spec.is_grouped or (spec.family and spec.family.quasi) for spec in (small, large))
        advice = "; use glmle.vuong, or compare their AIC" if can_compare else ""
        raise DataError(f"The {inner.name} model is not nested in the {outer.name} model{advice}.")
    vanished = [each.predictor for each in outer.limits if outer.predictors[each.predictor] not in inner.predictors]
    for equation in large.equations if place == "edge" else ():
        if equation.predictor in vanished and not equation.is_constant:
            raise DataError(
                f"The smaller model leaves the slopes of the {equation.name} equation undefined, so the ratio is not "
                f"chi-square. Test it against a fit with {equation.name}='~ 1', and that against the larger model."
            )
    return place == "edge"


def designs_are_nested(small: Fit, large: Fit) -> bool:
    """Whether the larger design can give any predictors that the smaller can."""
    own = _all_coordinates(small)
    sizes = np.empty(own.size)
    for basis, part in zip(own.bases, own.slices):
        sizes[part] = np.sqrt(basis.gram.diagonal())
    theta = blend(np.diag(1 / sizes)) / max(own.size, 1)
    if large.spec.absorbed:
        return can_give(large.spec.problem, predictors_in(large.spec, small.spec, own, theta))
    return embedded(small.spec, own, theta, large.spec, _all_coordinates(large)) is not None


def _all_coordinates(fit: Fit) -> Coordinates:
    if fit.spec.absorbed:
        return with_any_effects(fit.spec.problem)
    # At a limit, an estimate's coordinates leave out the columns that only the certain rows need.
    return fit.estimate.coordinates if fit.estimate.limit is None else fit.spec.problem.coordinates({})


def smaller_rows(small: Specification, large: Specification) -> Rows:
    """The rows of a model in memory as a smaller one has them."""
    return small.dataset.only_part().rows if small is large else paired_rows(small, large).items[0][0]


def predictors_in(large: Specification, small: Specification, own: Coordinates, theta: Array) -> list[PerRow]:
    """The predictors of the smaller's `theta`, for the rows and the law of a larger model in memory."""
    rows = smaller_rows(small, large)
    return list(large.distribution.embed(small.distribution.name, own.etas(rows, own.load(rows), theta)))


def embedded(
    small: Specification, own: Coordinates, theta: Array, large: Specification, coordinates: Coordinates
) -> Array | None:
    """The point of the larger model that has the predictors of the smaller's `theta`; None if there is none."""

    embed, smaller_law = large.distribution.embed, small.distribution.name

    def with_targets(pair: tuple[Rows, Rows]) -> Rows:
        inner, outer = pair
        etas = own.etas(inner, own.load(inner), theta) if inner.size else []
        etas = list(embed(smaller_law, etas)) if etas else etas
        return replace(outer, response={str(a): for_each_row(eta, inner.size) for a, eta in enumerate(etas)})

    def gaps(rows: Rows, etas: list[PerRow]) -> list[PerRow]:
        return [rows.response.get(str(a), 0.0) - eta for a, eta in enumerate(etas)]

    def squares(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[PerRow]:
        return [rows.total(sum(gap**2 for gap in gaps(rows, etas)))]

    def normal_equations(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[PerRow]:
        products = coordinates.matrix(blocks, [rows.weighted(float(a == b)) for a, b in pairs(len(etas))])
        moments = coordinates.vector(blocks, [rows.weighted(gap) for gap in gaps(rows, etas)])
        return [products, moments, *squares(rows, blocks, etas)]

    sample = replace(large.dataset.sample, parts=paired_rows(small, large).map(with_targets))
    total = Likelihood(large.problem.on(sample), coordinates).sum
    products, moments, before = total(np.zeros(coordinates.size), normal_equations)
    nearest = np.linalg.solve(products, moments)
    return nearest if total(nearest, squares)[0] <= 1e-12 * before else None


def paired_rows(
    small: Specification, large: Specification, *, own_responses: bool = False
) -> Partitions[tuple[Rows, Rows]]:
    """The larger model's rows, each beside the same row as the smaller model has it."""
    recipe, outcome = small.dataset.recipe, small.dataset.outcome
    if not (small.dataset.in_memory and large.dataset.in_memory):
        for spec in (small, large):
            spec.refuse_absorbed("A test against a fit on Dask")
        # Partitions cannot be matched up, so the smaller model reads the larger's.
        keys = [key for key in recipe.variables if own_responses or key not in recipe.response] + list(recipe.constants)

        def pair(part: Part) -> tuple[Rows, Rows]:
            if not part.rows.size:
                return part.rows, part.rows
            reading = recipe.read_new(part.reading.table, keys, {})
            if reading.table.size != part.rows.size:
                raise DataError("The first fit is not nested in the second, whose rows lack some of its variables.")
            response = outcome.response(reading, recipe.response) if own_responses else part.rows.response
            return recipe.rows(reading, response), part.rows

        return large.dataset.parts_with(recipe.columns).map(pair)

    inner, outer = small.dataset.only_part(), large.dataset.only_part()
    index = inner.reading.table.index
    if index.is_unique and index.equals(outer.reading.table.index):
        return Partitions([(inner.rows, outer.rows)])
    shared = [name for name in recipe.columns if name in large.dataset.recipe.columns]
    positions = np.empty(inner.rows.size, dtype=np.intp)
    positions[_canonical_order(outer, shared)] = _canonical_order(inner, shared, _recoding(small, large))
    return Partitions([(inner.rows.take(positions), outer.rows)])


def _canonical_order(part: Part, columns: list[str], recoding: Array | None = None) -> Array:
    """An order that does not depend on the rows' own. The columns tell apart rows with the same label."""
    values = [part.reading.table.values(name) for name in columns]
    ranks = [pd.factorize(each, sort=True)[0] for each in values if each.ndim == 1]
    return np.lexsort([*ranks, _row_hashes(part, recoding)])
