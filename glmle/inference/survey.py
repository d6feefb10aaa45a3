"""The meat for a survey that draws clusters within strata, as R's survey package has it."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from glmle.design.dataset import Dataset, Part
from glmle.design.partitions import Partitions
from glmle.design.table import Table
from glmle.errors import DataError, check_choice
from glmle.inference.clusters import cluster_squares
from glmle.inference.fit import Fit
from glmle.inference.groupings import Grouping, bind_groupings
from glmle.inference.sandwich import Meat

LONELY = ("fail", "certainty", "adjust")


def survey_meat(fit: Fit, groups: Any = None, strata: Any = None, fpc: Any = None, lonely: str = "fail") -> Meat:
    """The variance of the clusters' total scores about their strata's means.

    A cluster with no fitted row, through a subset or missing values, still counts in its stratum with a total of zero.
    """
    check_choice("lonely", lonely, LONELY)
    dataset = fit.spec.dataset
    if dataset.lacks_rows:
        raise DataError("Survey errors need the rows that the fit left out, and a saved fit lacks them. Fit it again.")
    if groups is None and fit.spec.is_grouped:
        raise DataError(f"cov_type='survey' needs groups=, which may be this fit's own, {dataset.groups_name}.")
    if groups is None and dataset.recipe.has("freq_weights"):
        raise DataError("With freq_weights, cov_type='survey' needs groups=. Survey weights are sampling_weights=.")
    stratum, cluster = _bind(dataset, strata, "strata"), _bind(dataset, groups, "groups")
    population = _bind(dataset, None if isinstance(fpc, Real) else fpc, "fpc")
    parts = dataset.parts_with(Grouping.crossing(stratum, cluster, population).columns)
    design = _sampled(dataset, stratum, cluster, population).reindex(
        _fitted_strata(parts, stratum, cluster, population)
    )
    if isinstance(fpc, Real):
        design["share"] = _shares(pd.Series(fpc, design.index), design["drawn"])
    drawn, unsampled = design["drawn"], 1 - design["share"]
    alone = (drawn == 1) & (unsampled > 1e-7)
    if alone.any() and lonely == "fail":
        raise DataError(_lonely_message(design.index[alone] if stratum.keys else None))

    # Each stratum gives n / (n - 1) times its clusters' squares, less 1 / (n - 1) times the square of their total.
    of_total = (unsampled / (drawn - 1)).where(drawn > 1, 0.0)
    of_clusters = (drawn * of_total).where(~alone, unsampled * (lonely == "adjust"))
    units = Grouping.crossing(stratum, cluster) if cluster.keys else None
    squares, unit_count = cluster_squares(fit, _scaled(parts, stratum, np.sqrt(of_clusters)), units)
    means, _ = cluster_squares(fit, _scaled(parts, stratum, np.sqrt(of_total)), stratum)

    # R charges nothing for an intercept or for cuts; without them, the first slope is free.
    df = unit_count - len(design) - fit.df_model + (not fit.spec.equations[0].null_size)
    if fit.spec.absorbed and df <= 0:
        # Charged as dummies are, the effects would leave no test, so they stand for the intercept instead.
        reported = fit.estimate.coordinates.param_slices[-1].stop - len(fit.estimate.aliased)
        df += fit.estimate.rank - reported - 1
    description = f"{unit_count} {'clusters' if cluster.keys else 'rows'}"
    description += f" in {len(design)} strata" if len(design) > 1 else ""
    description += f", {alone.sum()} of them with one cluster" if alone.any() else ""
    return Meat(squares - means, f"survey ({description})", max(df, 0))


def _bind(dataset: Dataset, given: Any, option: str) -> Grouping:
    if given is None:
        return Grouping([])
    ways = bind_groupings(dataset, given, option, all_rows=True)
    if len(ways) > 1 and option != "strata":
        raise DataError(f"For a survey, {option}= is that of the first stage of sampling alone.")
    return Grouping.crossing(*ways)


def _fitted_strata(parts: Partitions[Part], stratum: Grouping, *others: Grouping) -> pd.MultiIndex:
    def strata_of(part: Part) -> list[tuple[Any, ...]]:
        if not part.rows.size:
            return []
        # This refuses a fitted row whose place in the design is missing.
        Grouping.crossing(*others).codes(part.reading.table)
        return list(zip(*stratum.codes(part.reading.table)[1]))

    return pd.MultiIndex.from_tuples(dict.fromkeys(label for labels in parts.collect(strata_of) for label in labels))


def _sampled(dataset: Dataset, stratum: Grouping, cluster: Grouping, population: Grouping) -> pd.DataFrame:
    """By stratum, from all the user's rows: how many clusters were `drawn`, and their `share` of its population."""

    def distinct(table: Table) -> pd.DataFrame:
        columns = dict(enumerate(stratum.labels(table)))
        frame = pd.DataFrame(columns).assign(cluster=cluster.labels(table)[0], fpc=population.labels(table)[0])
        for k, labels in enumerate(cluster.labels(table)[1:]):
            frame[f"cluster {k}"] = labels
        return frame.groupby(list(frame), observed=True, sort=False).size().reset_index(name="rows")

    cells = pd.concat(dataset.tables(Grouping.crossing(stratum, cluster, population).columns).collect(distinct))
    if cluster.keys:
        cells = cells.assign(rows=1).drop_duplicates()
    by_stratum = cells.groupby(cells.columns[: max(len(stratum.keys), 1)].tolist(), observed=True, sort=False)
    design = pd.DataFrame({"drawn": by_stratum["rows"].sum(), "share": 0.0})
    if population.keys:
        if (by_stratum["fpc"].nunique() > 1).any():
            raise DataError("fpc= must be the same throughout a stratum.")
        design["share"] = _shares(pd.to_numeric(by_stratum["fpc"].first(), errors="coerce"), design["drawn"])
    return design.set_axis(pd.MultiIndex.from_frame(design.index.to_frame()))


def _shares(fpc: pd.Series, drawn: pd.Series) -> pd.Series:
    shares = fpc.astype(float) if (fpc <= 1).all() else drawn / fpc.astype(float)
    if not shares.between(0, 1).all():
        raise DataError("fpc= must be each stratum's number of clusters in the population, or the share drawn.")
    return shares


def _scaled(parts: Partitions[Part], stratum: Grouping, factors: pd.Series) -> Partitions[Part]:
    """The parts with each row's score multiplied by its stratum's factor."""

    def scale(part: Part) -> Part:
        if not part.rows.size:
            return part
        codes, labels = stratum.codes(part.reading.table)
        factor = factors.reindex(pd.MultiIndex.from_arrays(labels)).to_numpy()[codes]
        return Part(part.reading, replace(part.rows, weights=part.rows.weighted(factor)))

    return parts.map(scale)


def _lonely_message(strata: pd.MultiIndex | None) -> str:
    if strata is None:
        return "Survey errors need at least two clusters, but the design has one."
    listed = ", ".join(":".join(map(str, label)) for label in strata[:10])
    which = f"The stratum {listed} has" if len(strata) == 1 else f"{len(strata)} strata ({listed}) have"
    return (
        f"{which} only one cluster, which gives no variance. Join it to a similar stratum; or pass lonely='certainty' "
        "if that cluster was sure to be drawn, or lonely='adjust' to measure it from the mean of all clusters. "
        "To study part of a survey, give the whole frame with subset=."
    )
