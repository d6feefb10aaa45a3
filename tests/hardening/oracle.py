"""Judging a fit or a refusal by a linear programme, and by climbing a likelihood written with scipy.stats."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

STEP = 2e-4


class Summit(NamedTuple):
    value: float
    theta: np.ndarray
    # The inverse curvature, if this is a clear interior maximum.
    covariance: np.ndarray | None


class Oracle:
    """One model's likelihood, in orthonormal coordinates of its own."""

    def __init__(self, kind, rows, matrices, offsets, counts):
        self.kind, self.rows, self.offsets, self.counts = kind, rows, np.array(offsets), counts
        self.matrices, stacked = matrices, np.vstack(matrices)
        left, strengths, _ = np.linalg.svd(stacked / (np.abs(stacked).max(axis=0) + 1e-300), full_matrices=False)
        rank = np.count_nonzero(strengths > 1e-13 * strengths.max(initial=0))
        self.basis = left[:, :rank].reshape(len(matrices), len(rows), rank)
        self.basis[~np.array([matrix.any(axis=1) for matrix in matrices])] = 0
        # Rounding in the design limits how well any two evaluations can agree.
        self.precision = 1e-15 * strengths[0] / strengths[rank - 1] if rank else 0.0

    def nearest(self, etas):
        return np.einsum("anp,an->p", self.basis, np.array(etas) - self.offsets)

    def etas(self, theta):
        return self.basis @ theta + self.offsets

    def total(self, etas):
        value = np.sum(self.counts * self.kind.loglike(self.rows, list(etas)))
        return value if np.isfinite(value) else -np.inf

    def dispersion(self, value):
        floor = 1e-14 * abs(self.total(self.etas(self.nearest(self.kind.start(self.rows)))))
        return (
            max(-2 * value, floor if np.isfinite(floor) else 0, 1e-300) / len(self.rows) if self.kind.dispersed else 1.0
        )

    def _derivatives(self, etas):
        """The score, the information, and the information of rows that each tell one unit."""
        count, eye = len(etas), np.eye(len(etas))
        units = np.array([np.broadcast_to(unit, len(self.rows)) for unit in self.kind.units(self.rows, etas)])
        pairs = list(combinations_with_replacement(range(count), 2))
        moves = np.array([eye[a] + eye[b] * (a != b) for a, b in pairs])
        shifts = np.vstack([0 * eye[:1], moves, -moves]).T[:, :, None] * STEP * units[:, None]
        values = self.counts * self.kind.loglike(self.rows, list(etas[:, None] + shifts))
        ahead, behind = np.split(values[1:], 2)
        slopes, bends = dict(zip(pairs, (ahead - behind) / 2)), dict(zip(pairs, ahead + behind - 2 * values[0]))
        scaled = self.basis / (STEP * units[:, :, None])
        information = 0.0
        for a, b in pairs:
            bend = bends[a, a] / 2 if a == b else (bends[a, b] - bends[a, a] - bends[b, b]) / 2
            information = information - (scaled[a].T * bend) @ scaled[b]
        natural = STEP**2 * sum(each.T @ each for each in scaled)
        return sum(slopes[a, a] @ scaled[a] for a in range(count)), information + information.T, natural

    def climb(self, theta, steps=60):
        """Newton's method on numerical derivatives, with every step checked against the values."""
        value = self.total(self.etas(theta))
        for _ in range(steps if len(theta) and value > -np.inf else 0):
            score, information, natural = self._derivatives(self.etas(theta))
            if not np.isfinite(information.sum() + score.sum() + natural.sum()):
                break
            lengths, axes = np.linalg.eigh(natural / np.outer(*[np.sqrt(natural.diagonal())] * 2))
            axes = axes / np.sqrt(natural.diagonal())[:, None] / np.sqrt(np.maximum(lengths, 1e-14))
            curvatures, directions = np.linalg.eigh(axes.T @ information @ axes)
            directions, unit = axes @ directions, self.dispersion(value)
            pulls, typical = score @ directions, np.abs(curvatures).max() if self.kind.dispersed else 1.0
            shares = pulls / np.maximum(np.abs(curvatures), 1e-9 * typical)
            if pulls @ shares < 1e-9 * unit:
                is_clear = 1e-3 * typical < curvatures[0] and curvatures[-1] < 1e6 * curvatures[0]
                return Summit(value, theta, unit * directions / curvatures @ directions.T if is_clear else None)
            step = directions @ shares / max(np.linalg.norm(shares) / (3 * np.sqrt(len(self.rows))), 1)
            fraction = next((f for f in 0.3 ** np.arange(12) if self.total(self.etas(theta + f * step)) > value), 0)
            if not fraction:
                break
            theta = theta + fraction * step
            value = self.total(self.etas(theta))
        return Summit(value, theta, None)

    def summits(self, rng, count):
        """From a plain start, and from others scattered about where that one ends."""
        found = [self.climb(start := self.nearest(self.kind.start(self.rows)))]
        for _ in range(count - 1):
            units = self.kind.units(self.rows, self.etas(start))
            shake = self.nearest(self.offsets + [unit * rng.normal(size=len(self.rows)) for unit in units])
            reach = np.sqrt(len(self.rows) / max(len(start), 1))
            found.append(self.climb(start + rng.uniform(-1, 2) * (found[0].theta - start) + reach * shake, 40))
        return found

    def escapes(self):
        """Which of the predictors that `signs` covers can go to infinity, by row; None if rounding cannot tell."""
        signs = np.array(self.kind.signs(self.rows))
        forms = self.basis[: len(signs)].reshape(signs.size, self.basis.shape[2])
        lengths = np.linalg.norm(forms, axis=1)
        rays = forms / np.maximum(lengths, 1e-300)[:, None] * (lengths > 1e-13)[:, None]
        is_side = (signs.ravel() != 0) & rays.any(axis=1)
        sides, pinned = (signs.ravel()[:, None] * rays)[is_side], rays[~is_side]
        escaping, (count, width) = np.zeros(signs.size, dtype=bool), sides.shape
        if not count:
            return escaping.reshape(signs.shape)
        answers = []
        for bound in (1e3, 1e6):
            # Each side earns up to 1 by its margin, so the best direction frees every side that any can.
            answer = optimize.linprog(
                np.r_[np.zeros(width), -np.ones(count)],
                A_ub=sparse.hstack([-sides, sparse.eye_array(count)]),
                # Rounding in the basis breaks ties, and must not close a direction that they leave open.
                b_ub=np.full(count, 1e-9),
                A_eq=sparse.hstack([pinned, sparse.csr_array((len(pinned), count))]) if len(pinned) else None,
                b_eq=np.zeros(len(pinned)) if len(pinned) else None,
                bounds=[(-bound, bound)] * width + [(0, 1)] * count,
            )
            answers.append(np.full(count, 0.5) if answer.x is None else answer.x[width:])
        if self.precision > 1e-10 or np.abs(np.array(answers) - np.round(answers[0])).max() > 1e-3:
            return None
        escaping[is_side] = answers[0] > 0.5
        return escaping.reshape(signs.shape)

    def certain(self, escapes):
        """The rows with no signed predictor left."""
        return (escapes | (np.abs(self.basis[: len(escapes)]).max(axis=2, initial=0) < 1e-13)).all(
            axis=0
        ) & escapes.any(axis=0)

    def on(self, keep):
        matrices = [each[keep] for each in self.matrices]
        return Oracle(self.kind, self.rows[keep], matrices, self.offsets[:, keep], self.counts[keep])
