"""Memory and time of a two-way Poisson and a two-way Tobit with a million levels, and on a tenth of the rows.

    python benchmarks/absorbed.py [ROWS]

Each fit runs in a process of its own, whose peak resident memory includes the data and the interpreter.
"""

from __future__ import annotations

import multiprocessing
import resource
import sys
import time

import numpy as np
import pandas as pd

import glmle

FORMULA = "y ~ x0 + x1 + x2 + x3 + x4 | worker + firm"
CHUNK = 100_000


def make_panel(model: str, rows: int) -> pd.DataFrame:
    """Workers of eleven rows, who change firm in one row in five. It is built in chunks, so as to set no peak."""
    rng, workers, firms = np.random.default_rng(0), rows // 11 + 1, rows // 110 + 1
    of_worker, of_firm = rng.normal(0, 0.7, workers), rng.normal(0, 0.3, firms)
    columns = {name: np.empty(rows) for name in ("y", "x0", "x1", "x2", "x3", "x4")}
    columns |= {name: np.empty(rows, dtype=np.int64) for name in ("worker", "firm")}
    for start in range(0, rows, CHUNK):
        row = np.arange(start, min(start + CHUNK, rows))
        spells = np.cumsum((row % 11 == 0) | (rng.random(len(row)) < 0.2))
        worker, firm = row // 11, rng.integers(firms, size=spells[-1] + 1)[spells]
        effect = of_worker[worker] + of_firm[firm]
        xs = rng.normal(size=(5, len(row))) + 0.4 * effect
        eta = effect + np.array([0.3, -0.2, 0.1, 0.2, -0.1]) @ xs
        y = rng.poisson(np.exp(eta)) if model == "Poisson" else np.maximum(eta + 0.5 + rng.normal(size=len(row)), 0)
        for column, values in zip(columns.values(), [y, *xs, worker, firm]):
            column[row] = values
    return pd.DataFrame(columns, copy=False)


def measure(model: str, rows: int) -> tuple[float, float, float]:
    """Seconds from the frame to standard errors, CPU seconds, and the peak as a multiple of the columns' size."""
    data = make_panel(model, rows)
    start, cpu = time.perf_counter(), time.process_time()
    fit = getattr(glmle, model).from_formula(FORMULA, data).fit()
    assert np.isfinite(fit.bse).all()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, time.process_time() - cpu, peak / data.memory_usage(index=False).sum()


def main() -> None:
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for model in ("Poisson", "Tobit"):
            tenth, (seconds, cpu, peak) = (pool.apply(measure, (model, size)) for size in (rows // 10, rows))
            print(
                f"{model}, {rows:,} rows: {seconds:.1f} s, which is {seconds / tenth[0]:.1f} times a tenth's "
                f"({cpu / tenth[1]:.1f} in CPU time); peak {peak:.2f} times the columns",
                flush=True,
            )


if __name__ == "__main__":
    main()
