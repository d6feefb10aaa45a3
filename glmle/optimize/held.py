"""A likelihood with some of its working coordinates held where they are."""

from __future__ import annotations

import numpy as np

from glmle.arrays import Array
from glmle.likelihood import Likelihood, Point


class Held:
    """An ascent of it does not move `part` of theta."""

    def __init__(self, likelihood: Likelihood, part: slice) -> None:
        self.likelihood, self.value, self.dispersion = likelihood, likelihood.value, likelihood.dispersion
        self.part = part
        # The derivatives in every coordinate, by the identity of theta.
        self.whole: dict[int, Point] = {}

    def point(self, theta: Array, information: Array | None = None) -> Point:
        whole = self.whole[id(theta)] = self.likelihood.point(theta)
        score, information, part = whole.score.copy(), whole.information.copy(), self.part
        score[part] = information[part] = information[:, part] = 0
        information[part, part] = np.eye(len(score[part]))
        return Point(theta, whole.value, score, information)
