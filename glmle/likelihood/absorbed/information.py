"""The information of effects and coefficients together, as an operator that can take a step and give a covariance."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from glmle.algebra import inverse
from glmle.arrays import Array
from glmle.likelihood.absorbed.elimination import EXACT, EffectsBlock

# A step is solved for to this share far from the maximum, and more finely as it shrinks.
LOOSEST = 3e-2
# A level's squared score, in standard errors, is only rounding below this. Solving for it would move aliased effects.
ROUNDING = 1e-24


@dataclass
class JointInformation:
    """Its vectors have the effects, then the working coordinates."""

    effects: EffectsBlock
    # The block that joins the effects to the coordinates, and that of the coordinates alone.
    across: Array
    own: Array
    # The longest step that one level's own score may ask for.
    reach: float = np.inf
    # The log-likelihood of a step of one standard error.
    unit: float = 1.0

    def diagonal(self) -> Array:
        return np.concatenate([self.effects.diagonal, self.own.diagonal()])

    def sum(self) -> float:
        """A total that is finite if every entry is."""
        return float(self.effects.diagonal.sum() + self.own.sum())

    def along(self, vector: Array) -> float:
        """The curvature along a vector."""
        effects, theta = np.split(vector, [len(self.across)])
        return self.effects.along(effects) + (2 * effects @ self.across + self.own @ theta) @ theta

    def __add__(self, matrix: Array) -> JointInformation:
        """With more information in the coordinates."""
        return replace(self, own=self.own + matrix)

    def swept(self, tolerance: float = EXACT) -> tuple[Array, Array]:
        """How far the best effects fall as each coordinate rises, and the information that they leave it."""
        shifts = self.effects.solve(self.across, tolerance)
        left = self.own - self.across.T @ shifts
        return shifts, (left + left.T) / 2

    def step(self, score: Array) -> tuple[Array, bool]:
        """The Newton step and True; or where the log-likelihood is not concave, an uphill step and False."""
        diagonal = self.effects.diagonal
        # Among many levels some overshoot to where they have no curvature, and would then hold back all the others.
        firm = np.maximum(np.abs(diagonal), np.maximum(np.abs(score[: len(diagonal)]) / self.reach, 1e-200))
        for damping in (0.0, *np.logspace(-3, 6, 10)):
            effects = replace(self.effects, diagonal=firm * (1 + damping))
            step = self._solve(effects, self.own + damping * np.diag(np.abs(self.own.diagonal()) + 1e-200), score)
            if step is not None:
                return step, not damping and diagonal.min() >= 0
        return np.zeros_like(score), False

    def _solve(self, effects: EffectsBlock, own: Array, score: Array) -> Array | None:
        """The lead and the coordinates are eliminated exactly, which leaves one right-hand side for the rest."""
        of_lead, of_rest, of_theta = np.split(score[:, None], [effects.lead, len(self.across)])
        lead_across, rest_across = np.split(self.across, [effects.lead])
        shifts, lead = effects.shares * lead_across, effects.shares * of_lead
        solver = inverse(own - lead_across.T @ shifts)
        if solver is None:
            return None
        links, pull = rest_across - effects.to_rest(shifts), of_theta - lead_across.T @ lead
        theta = solver @ pull
        target = of_rest - effects.to_rest(lead) - links @ theta
        gain = np.vdot(lead, of_lead) + np.vdot(pull, theta) + target[:, 0] ** 2 @ (1 / effects.diagonal[len(lead) :])
        # The next step will be about this share of this one, however exactly it is solved for.
        tolerance = np.clip(np.sqrt(gain / self.unit) / 100, 1e-8, LOOSEST)
        allowed = max(tolerance**2 * gain, ROUNDING * self.unit * len(score))
        rest, _ = effects.solve_rest(target, allowed, lambda rest: links @ (solver @ (links.T @ rest)))
        if rest is None:
            return None
        theta -= solver @ (links.T @ rest)
        lead -= shifts @ theta + effects.shares * effects.to_lead(rest)
        step = np.concatenate([lead, rest, theta])[:, 0]
        return step if np.isfinite(step.sum()) else None
