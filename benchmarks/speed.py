"""Time every model and method beside the fastest installed peer, and print a Markdown table.

python benchmarks/speed.py [--rscript PATH] [--only-glmle] [WORD ...]

Words select the cases whose name or shape contains one. Each contender runs alone, in a forked process.
"""

from __future__ import annotations

import argparse
import multiprocessing
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd
from cases import all_cases
from peers import Contender, Gretl
from shapes import SHAPES, Shape

MEMORY_LIMIT = 18 << 30
SECONDS_OF_REPEATS = 0.5
R_TIMER = """
suppressMessages({{ {libraries} }})
d <- data.table::fread("{file}", data.table = FALSE)
{setup}
times <- c()
while (sum(times) < {seconds} || (length(times) < 2 && sum(times) < 3)) {{
  start <- Sys.time(); {timed}; times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}}
cat("\\nbest", min(times))
"""
GRETL_TIMER = """
set verbose off
open "{file}" --quiet
{setup}
list X = {terms}
matrix times = {{}}
total = 0
loop while total < {seconds} || (rows(times) < 2 && total < 3)
    set stopwatch
    {command} --quiet
    times |= $stopwatch
    total = sum(times)
endloop
printf "\\nbest %g\\n", min(times)
"""
R_LIBRARIES = {
    "feglm": "fixest", "feols": "fixest", "fenegbin": "fixest", "fastglm": "fastglm", "survreg": "survival",
    "flexsurv": "flexsurv", "vcov": "sandwich", "logistf": "logistf", "bs(": "splines",
    "avg_": "marginaleffects", "clm(": "ordinal", "hurdle": "pscl", "zeroinfl": "pscl", "betareg": "betareg",
    "clogit": "survival", "glmer": "lme4", "svy": "survey",
}  # fmt: skip


def limit_memory() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))


def best_time(run: Callable[[], Any]) -> float:
    times: list[float] = []
    while sum(times) < SECONDS_OF_REPEATS or (len(times) < 2 and sum(times) < 3):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def time_python(contender: Any, data: pd.DataFrame, shape: Shape, timeout: float) -> float | None:
    """None if the contender is not installed, lacks the feature, fails or runs out of time."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work() -> None:
        warnings.simplefilter("ignore")
        limit_memory()
        try:
            sender.send(best_time(contender(data, shape)))
        except (ImportError, NotImplementedError, MemoryError):
            sender.send(None)

    process = context.Process(target=work)
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(timeout) else None
    except EOFError:
        return None
    finally:
        process.kill()
        process.join()


def time_r(code: str, file: Path, shape: Shape, rscript: str, timeout: float) -> float | None:
    absorbed = shape.rhs.replace(" + g", " | g") if not shape.terms else shape.rhs
    setup, _, timed = code.replace("RHS", shape.rhs).replace("ABSORBED", absorbed).partition("; ")
    setup, timed = (setup, timed) if setup.startswith("m <-") else ("", "; ".join(filter(None, [setup, timed])))
    libraries = "; ".join({f"library({name})" for word, name in R_LIBRARIES.items() if word in setup + timed})
    script = R_TIMER.format(libraries=libraries, file=file, setup=setup, timed=timed, seconds=SECONDS_OF_REPEATS)
    return time_script([rscript, "-"], script, timeout)


def time_gretl(contender: Gretl, file: Path, shape: Shape, timeout: float) -> float | None:
    if shape.terms or not shutil.which("gretlcli"):
        return None
    terms = " ".join("dummify(g)" if name == "g" else name for name in shape.variables)
    script = GRETL_TIMER.format(file=file, terms=terms, seconds=SECONDS_OF_REPEATS, **contender._asdict())
    file.with_suffix(".inp").write_text(script)
    return time_script(["gretlcli", "--batch", "--quiet", str(file.with_suffix(".inp"))], "", timeout)


def time_script(command: list[str], script: str, timeout: float) -> float | None:
    """The time that a program prints as its best."""
    try:
        done = subprocess.run(
            command, input=script, capture_output=True, text=True, timeout=timeout, preexec_fn=limit_memory
        )
    except subprocess.TimeoutExpired:
        return None
    best = re.search(r"^best (\S+)", done.stdout, re.MULTILINE)
    if best is None:
        print((done.stderr or done.stdout).strip()[-200:], file=sys.stderr)
    return best and float(best[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--rscript", default=shutil.which("Rscript"))
    parser.add_argument("--only-glmle", action="store_true")
    parser.add_argument("--timeout", type=float, default=40, help="seconds for each contender")
    options = parser.parse_args()
    cases = [case for case in all_cases() if any(word in f"{case.name} {case.shape}" for word in options.words or [""])]
    cases.sort(key=lambda case: list(SHAPES).index(case.shape))
    print("| Task | Data | glmle, ms | Fastest peer | Its time, ms | Ratio |\n|---|---|--:|---|--:|--:|")
    for name, group in groupby(cases, key=lambda case: case.shape):
        shape = SHAPES[name]
        with tempfile.TemporaryDirectory() as folder:
            data, file = shape.data(), Path(folder, "data.csv")

            def seconds(
                contender: Contender, data: pd.DataFrame = data, shape: Shape = shape, file: Path = file
            ) -> float | None:
                if callable(contender):
                    return time_python(contender, data, shape, options.timeout)
                if not file.exists():
                    time_python(lambda *_: write_once(data, file), data, shape, 300)
                if isinstance(contender, Gretl):
                    return time_gretl(contender, file, shape, options.timeout)
                return options.rscript and time_r(contender, file, shape, options.rscript, options.timeout)

            for case in group:
                own = seconds(case.ours) or float("nan")
                peers = {} if options.only_glmle else {peer: seconds(each) for peer, each in case.peers.items()}
                timed = {peer: value for peer, value in peers.items() if value}
                best = min(timed, key=lambda peer: timed[peer], default=None)
                rest = f"{best} | {timed[best] * 1e3:,.2f} | {timed[best] / own:.1f}" if best else "none | |"
                print(f"| {case.name} | {name} | {own * 1e3:,.2f} | {rest} |", flush=True)


def write_once(data: pd.DataFrame, file: Path) -> Callable[[], None]:
    """Polars writes far faster than pandas, but must not be started in a process that will fork."""
    import polars

    polars.from_pandas(data).write_csv(file)
    return lambda: time.sleep(SECONDS_OF_REPEATS / 2)


if __name__ == "__main__":
    main()
