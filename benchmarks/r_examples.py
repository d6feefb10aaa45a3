"""How many of the glm, survreg and tobit formulas on R's help pages paste unchanged, and give R's fit.

    python benchmarks/r_examples.py [--rscript PATH]

It needs R with MASS, survival, AER and jsonlite. The calls and their data come from R as it runs, and none is kept.
"""

import argparse
import json
import re
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import glmle

QUASI = {"constant": "gaussian", "mu": "quasipoisson", "mu^2": "gamma", "mu(1-mu)": "quasibinomial"}


def column(saved):
    """R's vector as a user would have it in pandas."""
    if saved is None or (kind := saved["kind"][0]) == "Surv":
        return None
    if kind == "matrix":
        return np.array(saved["values"], dtype=float)
    values = [None if value == "NA" else value for value in saved["values"]]
    if kind == "factor":
        levels = saved["levels"]
        if all(level.isdigit() for level in levels):
            levels = [int(level) for level in levels]
        return pd.Categorical.from_codes([(code or 0) - 1 for code in values], levels, ordered=saved["ordered"][0])
    return np.array(values, dtype=float) if kind in ("numeric", "integer") else pd.array(values)


def columns(saved):
    return {name: values for name, each in dict(saved).items() if (values := column(each)) is not None}


def glm_options(case, data, scope):
    (family,), (link,) = case["family"], case["link"]
    options = {"family": QUASI[case["variance"][0]] if family == "quasi" else family, "link": link}
    if theta := re.fullmatch(r"Negative Binomial\((.*)\)", family):
        options |= {"family": "negative_binomial", "theta": float(theta[1])}
    response = (scope | data).get(case["formula"][0].partition("~")[0].strip())
    if isinstance(response, pd.Categorical) and list(response.categories) not in (["no", "yes"], [0, 1]):
        options["success"] = response.categories[1]
    return options


def our_figure(case):
    """The deviance of a GLM, or the log-likelihood of the others."""
    data, scope, options = (columns(case[name]) for name in ("data", "scope", "options"))
    data = data or {name: values for name, values in scope.items() if values.ndim == 1 and len(values) > 1}
    options = {name: values[0] if len(values) == 1 else values for name, values in options.items()}
    frame = pd.DataFrame({name: values for name, values in data.items() if values.ndim == 1})
    if "subset" in options and options["subset"].dtype.kind == "f":
        options["subset"] = options["subset"].astype(int) - 1
    if case["fitter"] == ["glm"]:
        cls, options = glmle.GLM, options | glm_options(case, data, scope)
    elif case["fitter"] == ["tobit"]:
        cls, options = glmle.Tobit, {"left": 0} | options
    else:
        is_exponential = options.pop("scale", None) == 1 and case["dist"] == ["weibull"]
        cls, options = glmle.Censored, options | {"dist": "exponential" if is_exponential else case["dist"][0]}
    fit = cls.from_formula(case["formula"][0], frame, eval_env=scope, **options).fit()
    return fit.deviance if cls is glmle.GLM else fit.llf


def shortfall(case):
    """Why a call does not give R's figure, or None if it does."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ours = our_figure(case)
    except (glmle.DataError, glmle.NoEstimateError, glmle.ConvergenceError) as error:
        return str(error)
    (theirs,) = case["deviance"] or case["loglik"]
    return None if np.isclose(ours, theirs, rtol=1e-6, atol=1e-6) else f"{ours} against R's {theirs}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript")
    script = Path(__file__).resolve().with_suffix(".R")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([parser.parse_args().rscript, script, folder], check=True, cwd=folder)
        cases = [json.loads(file.read_text()) for file in sorted(Path(folder).glob("*.json"))]
    fitted, agreeing = [case for case in cases if "fitter" in case], 0
    for case in cases:
        reason = shortfall(case) if "fitter" in case else "R did not reach this call."
        agreeing += reason is None
        if reason is not None:
            print(f"{case['source'][0]}: {case['call'][0]}\n    {reason}")
    own_laws = sum(case["own_law"][0] for case in fitted)
    print(f"{agreeing} of {len(cases)} formulas ({agreeing / len(cases):.1%}) give R's figure.")
    print(f"{own_laws} calls define their own law or link, and were compared under the default one.")


if __name__ == "__main__":
    main()
