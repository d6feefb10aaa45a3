"""Absorbed factors and their effects, to and from their saved form."""

from __future__ import annotations

from typing import Any

import numpy as np

from glmle.design.absorbed import AbsorbedFactor
from glmle.design.values import Labels
from glmle.likelihood.absorbed.coordinates import WithEffects
from glmle.optimize.absorbed.estimate import AbsorbedEstimate, Identification
from glmle.optimize.absorbed.limit import LevelLimit
from glmle.optimize.absorbed.separation import Direction
from glmle.optimize.absorbed.witnesses import Witnesses
from glmle.optimize.estimate import Estimate
from glmle.storage.plain import triangle


def describe_factor(factor: AbsorbedFactor) -> list[dict[str, Any]]:
    return [
        {"variable": text, "labels": own.levels, "codes": own.codes} for text, own in zip(factor.texts, factor.labels)
    ]


def read_factor(saved: list[dict[str, Any]]) -> AbsorbedFactor:
    labels = [Labels(each["codes"].astype(np.intp), each["labels"]) for each in saved]
    return AbsorbedFactor(tuple(each["variable"] for each in saved), labels)


def describe_effects(estimate: Estimate) -> dict[str, Any]:
    """The entries that a saved fit has besides those of any other."""
    if not isinstance(estimate, AbsorbedEstimate):
        return {}
    known = estimate.identification
    effects = {
        "values": estimate.coordinates.effects,
        "rank": known.rank,
        "undetermined": known.loose,
        "linked_sets": known.sets,
        "informed": known.is_informed,
        "with_aliased": estimate.alias_effects,
        "limit": _describe_limit(estimate.limit) if isinstance(estimate.limit, LevelLimit) else None,
    }
    return {"effects": effects, "information": triangle(estimate.information)}


def _describe_limit(limit: LevelLimit) -> dict[str, Any]:
    return {
        "with_directions": limit.effects,
        "priorities": limit.priorities,
        "direction": limit.carrier and limit.carrier._asdict(),
        "cells": limit.cells,
        "witnesses": limit.witnesses and vars(limit.witnesses),
    }


def _read_witnesses(limit: dict[str, Any]) -> Witnesses | None:
    if limit.get("anchors") is None:
        return limit.get("witnesses") and Witnesses(**limit["witnesses"])
    # An earlier file has the anchors' products alone, unsigned.
    sides = np.sign(limit["priorities"])[:, None]
    anchors = np.where(sides == 0, 0.0, sides * np.column_stack([sides, limit["anchors"]]))
    anchors[np.isnan(anchors).any(axis=1)] = np.nan
    return Witnesses(sides[:, 0], anchors, None)


def with_effects(estimate: Estimate, saved: dict[str, Any], counts: tuple[int, ...]) -> AbsorbedEstimate:
    """An estimate that was read without its effects, with them."""
    effects, own = saved["effects"], estimate.coordinates
    known = object.__new__(Identification)
    known.rank, known.loose, known.is_informed = effects["rank"], effects["undetermined"], effects["informed"]
    known.sets = [[sets.astype(np.intp) for sets in pair] for pair in effects["linked_sets"]]
    estimate.coordinates = WithEffects.of(own, effects["values"], counts)
    if estimate.limit is not None:
        limit = effects["limit"]
        direction = limit["direction"] and Direction(**limit["direction"])
        witnesses = _read_witnesses(limit)
        estimate.limit = LevelLimit(
            estimate.limit.null,
            estimate.limit.cone,
            counts,
            effects=limit["with_directions"],
            priorities=limit["priorities"],
            carrier=direction,
            loose=direction and known.loose,
            cells=limit["cells"].astype(np.int64),
            find_witnesses=lambda _: witnesses,
        )
    return AbsorbedEstimate.of(estimate, known, effects["with_aliased"])
