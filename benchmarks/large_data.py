"""Fit 50 million rows of Parquet on two workers of 1.5 GB each, then again while a worker is restarted.

python benchmarks/large_data.py [ROWS]
"""

from __future__ import annotations

import pickle
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster
from shapes import Shape

import glmle
from glmle.design.dask_partitions import DaskPartitions

PARTITION_ROWS = 1_000_000
SHAPE = Shape(PARTITION_ROWS, 8, 12)
passes: list[int] = []


def record_passes() -> None:
    """Note the bytes that the first partition sends back in each pass."""
    collect = DaskPartitions.collect

    def recorded(self: Any, function: Any) -> Any:
        results = collect(self, function)
        passes.append(len(pickle.dumps(results[0])))
        return results

    DaskPartitions.collect = recorded  # type: ignore[method-assign]


def timed_fit(model: Any, response: str, frame: Any) -> tuple[Any, float]:
    passes.clear()
    start = time.perf_counter()
    fit = model.from_formula(f"{response} ~ {SHAPE.rhs}", frame).fit()
    return fit, time.perf_counter() - start


def main() -> None:
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 50_000_000
    record_passes()
    with tempfile.TemporaryDirectory() as folder:
        for part in range(rows // PARTITION_ROWS):
            SHAPE.data(seed=part)[[*SHAPE.variables, "binary", "hours"]].to_parquet(Path(folder, f"{part:03}.parquet"))
        limits = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1.5GB"}
        with LocalCluster(host="127.0.0.1", dashboard_address=None, **limits) as cluster, Client(cluster) as client:
            frame = dd.read_parquet(folder)
            for model, response in ((glmle.Logit, "binary"), (glmle.Tobit, "hours")):
                fit, seconds = timed_fit(model, response, frame)
                print(f"{model.__name__}: {fit.nobs:,} rows, {frame.npartitions} partitions, {seconds:.0f} s")
                print(f"  bytes from one partition in each of {len(passes)} passes: {passes}")
                workers = set(client.nthreads())
                restart = threading.Timer(0.6 * seconds, client.restart_workers, [sorted(workers)[:1]])
                restart.start()
                again, seconds = timed_fit(model, response, frame)
                replaced = len(workers - set(client.nthreads()))
                restart.join()
                gap = np.abs(np.r_[again.params - fit.params, again.bse - fit.bse]).max()
                print(f"  with {replaced} worker restarted: {seconds:.0f} s, largest difference {gap:g}", flush=True)


if __name__ == "__main__":
    main()
