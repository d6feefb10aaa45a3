"""How often 95% intervals cover the truth, in 2,000 seeded samples of each model.

python benchmarks/interval_coverage.py [model ...]
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

import glmle

SAMPLES, ROWS, CLUSTERS = 2_000, 1_000, 100
INTERCEPT, SLOPE, SHIFT = 0.2, 0.5, -0.4
# Marginal effects are averages over the rows, so the covariates are drawn once and held fixed.
_design = np.random.default_rng(0)
FIRM = np.arange(ROWS) % CLUSTERS
X = 0.6 * _design.normal(size=CLUSTERS)[FIRM] + 0.8 * _design.normal(size=ROWS)
D = _design.random(ROWS) < 0.4
ETA = INTERCEPT + SLOPE * X + SHIFT * D

Intervals = Iterator[tuple[str, Any, float]]


def fit(cls: Any, y: Any, columns: dict[str, Any] | None = None, **options: Any) -> Any:
    data = pd.DataFrame({"y": y, "x": X, "d": D, "firm": FIRM} | (columns or {}))
    return cls.from_formula("y ~ x + d", data, **options).fit()


def wald(result: Any, name: str = "x") -> Any:
    return result.conf_int().loc[name]


def profile(result: Any, name: str = "x") -> Any:
    return result.conf_int(method="profile", params=name).iloc[0]


def clustered(result: Any) -> Any:
    return wald(result.get_robustcov_results("cluster", groups="firm"))


def effect(result: Any, name: str = "x", **options: Any) -> Any:
    return result.get_margeff(**options).conf_int().loc[name]


def correlated_normal(rng: np.random.Generator) -> Any:
    """Standard normal, with a correlation of 0.25 within each cluster."""
    return 0.5 * rng.normal(size=CLUSTERS)[FIRM] + np.sqrt(0.75) * rng.normal(size=ROWS)


def logit(rng: np.random.Generator) -> Intervals:
    result = fit(glmle.Logit, rng.logistic(size=ROWS) < ETA)
    yield "Wald, slope", wald(result), SLOPE
    yield "profile, slope", profile(result), SLOPE
    yield "marginal effect, slope", effect(result), SLOPE * stats.logistic.pdf(ETA).mean()
    base = INTERCEPT + SLOPE * X
    change = (special.expit(base + SHIFT) - special.expit(base)).mean()
    yield "marginal effect, factor", effect(result, "d[T.True]"), change


def probit(rng: np.random.Generator) -> Intervals:
    yield "cluster, slope", clustered(fit(glmle.Probit, correlated_normal(rng) < ETA)), SLOPE


def poisson(rng: np.random.Generator) -> Intervals:
    result = fit(glmle.Poisson, rng.poisson(np.exp(ETA)))
    yield "Wald, slope", wald(result), SLOPE
    yield "marginal effect, slope", effect(result), SLOPE * np.exp(ETA).mean()
    frailty = rng.gamma(8, 1 / 8, CLUSTERS)[FIRM]
    yield (
        "cluster, factor",
        wald(
            fit(glmle.Poisson, rng.poisson(frailty * np.exp(ETA))).get_robustcov_results("cluster", groups="firm"),
            "d[T.True]",
        ),
        SHIFT,
    )


def negative_binomial(rng: np.random.Generator) -> Intervals:
    result = fit(glmle.NegativeBinomial, rng.poisson(np.exp(ETA) * rng.gamma(2, 0.5, ROWS)))
    yield "Wald, slope", wald(result), SLOPE
    yield "profile, log_theta", profile(result, "log_theta"), np.log(2)


def gamma_glm(rng: np.random.Generator) -> Intervals:
    yield (
        "Wald, slope",
        wald(fit(glmle.GLM, np.exp(ETA) * rng.gamma(3, 1 / 3, ROWS), family="gamma", link="log")),
        SLOPE,
    )


def tobit(rng: np.random.Generator) -> Intervals:
    result = fit(glmle.Tobit, np.maximum(ETA + rng.normal(size=ROWS), 0))
    yield "Wald, slope", wald(result), SLOPE
    yield "profile, log_scale", profile(result, "log_scale"), 0.0
    yield "marginal effect, recorded mean", effect(result), SLOPE * special.ndtr(ETA).mean()
    yield "marginal effect, probability", effect(result, which="prob"), SLOPE * stats.norm.pdf(ETA).mean()
    yield "cluster, slope", clustered(fit(glmle.Tobit, np.maximum(ETA + correlated_normal(rng), 0))), SLOPE


def _followed(rng: np.random.Generator, dist: str, noise: Any) -> Any:
    time, end = np.exp(ETA) * noise, rng.exponential(2.5, ROWS)
    return fit(glmle.Censored, np.minimum(time, end), {"died": time <= end}, dist=dist, event="died")


def weibull(rng: np.random.Generator) -> Intervals:
    result = _followed(rng, "weibull", rng.weibull(1.5, ROWS))
    yield "profile, slope", profile(result), SLOPE
    yield "marginal effect, median", effect(result, which="median"), SLOPE * np.exp(ETA).mean() * np.log(2) ** (1 / 1.5)


def censored_gamma(rng: np.random.Generator) -> Intervals:
    result = _followed(rng, "gamma", rng.gamma(3, 1 / 3, ROWS))
    yield "Wald, slope", wald(result), SLOPE
    yield "Wald, log_shape", wald(result, "log_shape"), np.log(3)


# A panel of 200 groups of 2 to 8 rows, with one regressor that varies within groups and one that does not.
GROUPS, SD = 200, 0.8
_panel = np.random.default_rng(1)
UNIT = np.repeat(np.arange(GROUPS), _panel.integers(2, 9, GROUPS))
PANEL = pd.DataFrame({"unit": UNIT, "x": _panel.normal(size=len(UNIT)), "d": (_panel.random(GROUPS) < 0.4)[UNIT]})
PANEL_ETA = (INTERCEPT + SLOPE * PANEL.x + SHIFT * PANEL.d).to_numpy()


def _with_intercept(rng: np.random.Generator, cls: Any, draw: Callable[[Any], Any]) -> Any:
    y = draw(PANEL_ETA + rng.normal(0, SD, GROUPS)[UNIT])
    return cls.from_formula("y ~ x + d + (1 | unit)", PANEL.assign(y=y)).fit()


def _panel_intervals(result: Any) -> Intervals:
    yield "Wald, slope", wald(result), SLOPE
    yield "Wald, group-level factor", wald(result, "d[T.True]"), SHIFT
    yield "Wald, log_sd", wald(result, "log_sd"), np.log(SD)


def random_probit(rng: np.random.Generator) -> Intervals:
    result, width = _with_intercept(rng, glmle.Probit, lambda eta: rng.normal(eta) > 0), np.hypot(1, SD)
    yield from _panel_intervals(result)
    yield "intraclass correlation", result.natural_params.loc["icc", ["lower", "upper"]], (SD / width) ** 2
    yield "marginal effect, slope", effect(result), SLOPE / width * stats.norm.pdf(PANEL_ETA / width).mean()


def random_poisson(rng: np.random.Generator) -> Intervals:
    result = _with_intercept(rng, glmle.Poisson, lambda eta: rng.poisson(np.exp(eta)))
    yield from _panel_intervals(result)
    yield "robust, slope", wald(result.get_robustcov_results("robust")), SLOPE


def random_tobit(rng: np.random.Generator) -> Intervals:
    yield from _panel_intervals(_with_intercept(rng, glmle.Tobit, lambda eta: np.maximum(rng.normal(eta), 0)))


def random_ordered(rng: np.random.Generator) -> Intervals:
    result = _with_intercept(rng, glmle.Ordered, lambda eta: np.digitize(rng.logistic(eta), [-1, 0, 1.5]))
    yield from _panel_intervals(result)


MODELS: list[Callable[[np.random.Generator], Intervals]] = [
    logit, probit, poisson, negative_binomial, gamma_glm, tobit, weibull, censored_gamma,
    random_probit, random_poisson, random_tobit, random_ordered,
]  # fmt: skip


def main() -> None:
    print("| Model | Interval | Coverage, % |\n|---|---|---|")
    for seed, model in enumerate(MODELS, start=1):
        if sys.argv[1:] and model.__name__ not in sys.argv[1:]:
            continue
        rng = np.random.default_rng(seed)
        hits = [{name: min(ends) <= truth <= max(ends) for name, ends, truth in model(rng)} for _ in range(SAMPLES)]
        for name, share in pd.DataFrame(hits).mean().items():
            print(f"| {model.__name__.replace('_', ' ')} | {name} | {100 * share:.2f} |", flush=True)


if __name__ == "__main__":
    main()
