"""Reading a model's groups, and a random intercept over any model of one equation."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from glmle.arrays import Array
from glmle.design.dataset import Dataset
from glmle.design.formula import RandomTerm
from glmle.design.recipe import groups_key
from glmle.design.rows import Rows
from glmle.distributions.base import Distribution
from glmle.distributions.random_intercept import RandomIntercept
from glmle.errors import DataError, NoEstimateError
from glmle.models.inputs import Inputs
from glmle.runs import REPEATS


def add_groups(inputs: Inputs, texts: Sequence[str]) -> None:
    """The rows that agree in all these labels are a group."""
    for k, text in enumerate(texts):
        inputs.add_label(groups_key(k), text)


def add_random_intercept(inputs: Inputs, terms: Sequence[RandomTerm]) -> None:
    for term in terms:
        if term.terms != ((),):
            raise DataError(f"{term.text} has a random slope. Only a random intercept, (1 | group), can be fitted.")
    groupings = list(dict.fromkeys(grouping for term in terms for grouping in term.groups))
    if len(groupings) > 1:
        stated, second = " + ".join(term.text for term in terms), ":".join(groupings[1])
        raise DataError(
            f"{stated} has a second grouping, {second}, and only one random intercept can be fitted. "
            "Enter the coarser grouping as a factor, or cluster the errors by it."
        )
    add_groups(inputs, groupings[0])


def with_random_intercept(distribution: Distribution, dataset: Dataset, model: str) -> Distribution:
    """The distribution, with the random intercept that the formula may have."""
    if not dataset.has_random_intercept:
        return distribution
    locations = {owner for owner, role in zip(distribution.owners, distribution.roles) if role == "location"}
    if len(locations) > 1 or distribution.equation_names[0] is not None:
        raise DataError(f"A random intercept needs a model of one equation, and {model} has several.")
    if distribution.free_dispersion:
        raise DataError(
            "A random intercept needs a full likelihood, and this GLM family's dispersion is no part of one. "
            "Use glmle.Normal, Gamma, NegativeBinomial, Poisson or Logit."
        )
    if distribution.domain != (-np.inf, np.inf):
        raise DataError(f"A normal random intercept would leave the range that a {distribution.name} allows.")
    return RandomIntercept(distribution)


def require_replication(distribution: Distribution, dataset: Dataset) -> None:
    """Refuse groups of one observation, where the law's own error can stand in for the intercept."""
    law = distribution.row_law
    is_threshold = law.is_discrete and law.latent_variance([0.0] * len(law.predictors)) is not None
    is_normal = law.name in ("normal", "lognormal") and len(dataset.recipe.layouts[1].names) == 1

    def repeats(rows: Rows) -> bool:
        trials = rows.response.get("size", 1) * rows.response.get(REPEATS, 1)
        return rows.runs.count < rows.size or bool(np.any(trials > 1))

    if (is_threshold or is_normal) and not any(dataset.sample.gather(repeats)):
        raise DataError(
            f"Each group of {dataset.groups_name} has one observation, so a random intercept cannot be told from the "
            "model's own error."
        )


def require_variation(distribution: Distribution, dataset: Dataset) -> None:
    """Refuse at once the plainest case of an infinite sd, which an ascent would take long to show."""

    def sides(rows: Rows) -> Array:
        """How many groups have only the lowest response, are mixed, and have only the highest."""
        if distribution.outcomes:
            # A group that keeps to any one of several ordered levels counts as the lowest or the highest.
            y, runs = rows.response["y"], rows.runs
            is_mixed = runs.total(1.0 * (y != runs.spread(y[runs.starts]))) > 0
            return np.bincount(np.where(is_mixed, 1, 2 * (y[runs.starts] > 0)), minlength=3)
        escape = distribution.escape(rows.response)
        mean = rows.runs.total(0.0 if escape is None else 1.0 * escape) / rows.runs.sizes
        return np.bincount(np.trunc(mean).astype(np.intp) + 1, minlength=3)

    lowest, mixed, highest = sum(dataset.sample.gather(sides), np.zeros(3))
    if lowest and highest and not mixed:
        raise NoEstimateError(
            f"The response never varies within a group of {dataset.groups_name}, so the sd of the random intercept "
            "is infinite. Fit one row for each group instead."
        )
