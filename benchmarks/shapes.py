"""Seeded benchmark data, with a response for every model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

MOST_ROWS_WITH_EVERY_RESPONSE = 100_000


@dataclass(frozen=True)
class Shape:
    rows: int
    columns: int
    levels: int = 0
    terms: str = ""
    missing: float = 0.0
    objects: bool = False
    intercept: float = -0.3
    sort: bool = False
    censored: float = 0.35
    # In a panel, the number of rows that each unit has.
    periods: int = 0

    @property
    def variables(self) -> list[str]:
        return [f"x{j}" for j in range(self.columns)] + ["g"] * bool(self.levels)

    @property
    def rhs(self) -> str:
        return self.terms or " + ".join(self.variables)

    def data(self, seed: int = 0) -> pd.DataFrame:
        """Each seed gives other rows from the same model."""
        truth, rng, n = np.random.default_rng(7), np.random.default_rng(seed), self.rows
        common = rng.standard_normal(n)
        frame = {f"x{j}": rng.standard_normal(n) + 0.5 * common + j % 3 for j in range(self.columns)}
        eta = (
            sum(truth.normal(0, 0.7 / np.sqrt(self.columns)) * (x - x.mean()) for x in frame.values()) + self.intercept
        )
        if self.levels:
            codes = rng.integers(self.levels, size=n)
            eta = eta + truth.normal(0, 0.3, self.levels)[codes]
            # With `objects`, no two rows share a string, as after string operations.
            labels = np.array([f"level{k:04d}" for k in range(self.levels)], dtype=str if self.objects else object)
            frame["g"] = pd.Series(labels[codes].astype(object), dtype=object if self.objects else None)
        if self.periods:
            unit, period = np.divmod(np.arange(n), self.periods)
            frame |= {"unit": unit, "period": period, "market": rng.integers(n // 400 + 2, size=n)}
            for name, spread in (("unit", 0.8), ("period", 0.2), ("market", 0.3)):
                eta = eta + rng.normal(0, spread, frame[name].max() + 1)[frame[name]]
        latent, time = eta + rng.standard_normal(n), np.exp(eta / 2) * rng.weibull(1.5, n)
        end = rng.exponential(1, n)
        end *= np.quantile(time / end, 1 - self.censored)
        frame |= {
            "binary": 1.0 * (rng.logistic(size=n) < eta),
            "count": 1.0 * rng.poisson(np.exp(eta / 2) * rng.gamma(3, 1 / 3, n)),
            "real": latent,
            "hours": np.maximum(latent - np.quantile(latent, self.censored), 0),
            "positive": time,
            "time": np.minimum(time, end),
            "died": 1.0 * (time <= end),
            "firm": rng.integers(max(n // 50, 2), size=n),
        }
        if n <= MOST_ROWS_WITH_EVERY_RESPONSE:
            frame |= further_responses(frame, eta, rng)
        for j in range(3 if self.missing else 0):
            frame[f"x{j}"][rng.random(n) < self.missing] = np.nan
        data = pd.DataFrame(frame)
        return data.sort_values(["binary", "x0"], ignore_index=True) if self.sort else data


def further_responses(frame: dict, eta: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Those of the models with several equations. `z` is an instrument, and `shared` the error that ties them."""
    n, mean = len(eta), special.expit(eta)
    z, shared = rng.standard_normal((2, n))
    chosen, dose = 0.3 + 0.5 * eta + z + shared > 0, z + shared
    outcome = eta + 0.6 * shared + 0.8 * rng.standard_normal(n)
    return {
        "z": z,
        "dose": dose,
        "chosen": 1 * chosen,
        "wage": np.where(chosen, outcome, np.nan),
        "passed": 1 * (outcome > 0),
        "spent": np.maximum(outcome + 0.4 * dose, 0),
        "rating": np.searchsorted([-2.2, -1, 0, 0.8, 2], eta + rng.logistic(size=n)),
        "grade": np.searchsorted(np.linspace(-4, 4, 49), eta + rng.logistic(size=n)),
        "mode": np.argmax(eta[:, None] * [0, 0.7, -0.6, 1.2, 0.2] + rng.gumbel(size=(n, 5)), axis=1),
        "visits": frame["count"] * (rng.logistic(size=n) < 1 + 0.6 * z),
        "share": np.clip(rng.beta(12 * mean, 12 * (1 - mean)), 1e-9, 1 - 1e-9),
    }


SHAPES = {
    "100 rows": Shape(100, 3),
    "1k rows": Shape(1_000, 2),
    "3k rows": Shape(3_000, 4),
    "10k rows": Shape(10_000, 6, 4),
    "100k rows": Shape(100_000, 6, 4),
    "100k numeric": Shape(100_000, 10),
    "200k rows": Shape(200_000, 10, 8),
    "200k numeric": Shape(200_000, 12),
    "1M rows": Shape(1_000_000, 8, 12),
    "1M by 20": Shape(1_000_000, 20),
    "10M rows": Shape(10_000_000, 8),
    "200 columns": Shape(100_000, 200),
    "2,000 levels": Shape(400_000, 4, 2_000),
    "splines": Shape(300_000, 4, 10, terms="bs(x0, df=5) + g * x1 + x2 * x3"),
    "missing values": Shape(500_000, 10, missing=0.05),
    "object strings": Shape(500_000, 4, 30, objects=True),
    "rare events": Shape(500_000, 10, intercept=-7),
    "sorted rows": Shape(500_000, 10, sort=True),
    "90% censored": Shape(200_000, 10, censored=0.9),
    "4k panel": Shape(4_000, 3, periods=8),
    "80k panel": Shape(80_000, 4, periods=8),
    "800k panel": Shape(800_000, 4, periods=8),
}
