"""Time and memory against rows, the cost of inference against that of the fit, and how soon an identifier is refused.

python benchmarks/scaling.py
"""

from __future__ import annotations

import contextlib
import tracemalloc
from functools import partial
from typing import Any

import numpy as np
from shapes import Shape
from speed import best_time

import glmle

MODELS = {"Logit": (glmle.Logit, "binary"), "Tobit": (glmle.Tobit, "hours")}


def fit(name: str, rhs: str, data: Any) -> Any:
    model, response = MODELS[name]
    return model.from_formula(f"{response} ~ {rhs}", data).fit()


def refuse(data: Any) -> None:
    with contextlib.suppress(glmle.DataError):
        fit("Logit", "id", data)
        raise AssertionError("The identifier was accepted.")


def growth() -> None:
    print("| Model | Rows | Columns read, MB | Fit, ms | Peak beyond the frame, MB |\n|---|--:|--:|--:|--:|")
    for shape in (Shape(1_000_000, 20), Shape(10_000_000, 20)):
        data = shape.data()
        for name in MODELS:
            seconds = best_time(partial(fit, name, shape.rhs, data))
            tracemalloc.start()
            fit(name, shape.rhs, data)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            read = 8 * shape.rows * (shape.columns + 1)
            print(f"| {name} | {shape.rows:,} | {read / 1e6:,.0f} | {seconds * 1e3:,.0f} | {peak / 1e6:,.0f} |")
        named = data[["binary"]].assign(id=np.arange(shape.rows).astype(str))
        print(f"| Refusing an identifier | {shape.rows:,} | | {best_time(partial(refuse, named)) * 1e3:,.0f} | |")


def inference() -> None:
    print("\n| Model | Design | Fit | 1,000 clusters | 20,000 clusters | 200,000 clusters | Marginal effects |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for label, shape in (("20 numeric", Shape(1_000_000, 20)), ("5 numeric, 50 levels", Shape(1_000_000, 5, 50))):
        data = shape.data()
        for name in MODELS:
            result, rng = fit(name, shape.rhs, data), np.random.default_rng(0)
            clusters = [rng.integers(count, size=shape.rows) for count in (1_000, 20_000, 200_000)]
            robust = [partial(result.get_robustcov_results, "cluster", groups=groups) for groups in clusters]
            times = [best_time(call) for call in (partial(fit, name, shape.rhs, data), *robust, result.get_margeff)]
            print(f"| {name} | {label} | " + " | ".join(f"{seconds * 1e3:.0f}" for seconds in times) + " |")


if __name__ == "__main__":
    growth()
    inference()
