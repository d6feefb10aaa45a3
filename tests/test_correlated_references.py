"""The models with a correlation against gretl, or where it lacks them against likelihoods maximised by SciPy.

`python tests/test_correlated_references.py 100` compares that many data sets for each model, and needs gretlcli.
With `--store`, it writes the first few answers to `gretl/answers.json` for the suite.
"""

import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hardening import correlated
from scipy import optimize
from statsmodels.tools.numdiff import approx_hess3

import glmle

STORED, STORED_COUNT = Path(__file__).parent / "gretl" / "answers.json", 3
SELECT, IV = {"select": "s ~ x + d + z"}, {"endogenous": "w", "instruments": "z + v"}
MODELS = {
    "heckman": (glmle.Heckman, "y ~ x + d", SELECT),
    "two_step": (glmle.Heckman, "y ~ x + d", SELECT | {"two_step": True}),
    "bivariate_probit": (glmle.BivariateProbit, "b ~ x + d", {"second": "s ~ x + d + z"}),
    "selected_probit": (glmle.Heckman, "b ~ x + d", SELECT | {"outcome": "binary"}),
    "iv_probit": (glmle.IVProbit, "b ~ x + d + w", IV),
    "iv_tobit": (glmle.IVTobit, "t ~ x + d + w", IV),
}
COMMANDS = {
    "heckman": "heckit y 0 x d ; s 0 x d z",
    "two_step": "heckit y 0 x d ; s 0 x d z --two-step",
    "bivariate_probit": "biprobit b s 0 x d ; 0 x d z",
}


def generated(seed):
    rng = np.random.default_rng(seed)
    n, rho, sd = rng.choice([400, 1000, 5000]), rng.uniform(-0.9, 0.9), rng.choice([0.2, 1, 30])
    x, z, v, u, e = rng.normal(size=(5, n))
    d = 1.0 * (rng.random(n) < 0.4)
    other = rng.uniform(-0.5, 1) + 0.4 * x - 0.3 * d + rng.uniform(0.5, 1.2) * z + u
    latent = rng.uniform(-0.5, 0.5) + 0.6 * x + 0.5 * d + rho * u + np.sqrt(1 - rho**2) * e
    columns = {"x": x, "d": d, "z": z, "v": v, "s": 1.0 * (other > 0), "w": other + 0.3 * v, "b": 1.0 * (latent > 0)}
    return pd.DataFrame(columns | {"y": np.where(other > 0, sd * latent, np.nan), "t": sd * np.maximum(latent, 0)})


def by_gretl(name, data):
    """In glmle's order and parameters. gretl gives no error for a Heckman's scale and correlation."""
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "data.csv"), index=False, na_rep="NA", float_format="%.17g")
        extra = {"heckman": "$lnl | log($sigma) | atanh($rho)", "two_step": "$sigma | $rho", "bivariate_probit": "$lnl"}
        Path(folder, "fit.inp").write_text(
            f'set verbose off\nopen "{folder}/data.csv" --quiet\nset bfgs_toler 1e-14\nset nls_toler 1e-14\n'
            f"{COMMANDS[name]} --quiet\nmatrix all = {{}} | {extra[name]} | $coeff | $stderr\n"
            'printf "@ %.15g\\n", all\n'
        )
        output = subprocess.run(["gretlcli", "-b", f"{folder}/fit.inp"], capture_output=True, text=True).stdout
    numbers = np.array(output.partition("@")[2].replace("@", " ").partition("Done")[0].split(), dtype=float)
    extra, (params, bse) = numbers[: (count := extra[name].count("|") + 1)], np.split(numbers[count:], 2)
    if name == "bivariate_probit":
        rho = params[-1]
        return {"llf": extra[0], "params": [*params[:-1], np.arctanh(rho)], "bse": [*bse[:-1], bse[-1] / (1 - rho**2)]}
    order = [0, 1, 2, 4, 5, 6, 7]
    if name == "two_step":
        return {"params": list(params[[*order, 3]]), "bse": list(bse[[*order, 3]]), "natural": list(extra)}
    return {"llf": extra[0], "params": [*params[order], *extra[1:]], "bse": list(bse[order])}


def by_scipy(name, data):
    data, one = data.assign(one=1.0), ["one"]
    own, other = ["one", "x", "d"], ["one", "x", "d", "z"]
    kind, rows, columns = {
        "selected_probit": (correlated.SelectedProbit, {"y": data.b, "s": data.s > 0}, [own, other, one]),
        "iv_probit": (correlated.IVProbit, {"y": data.b, "s": data.w}, [[*own, "w"], [*other, "v"], one, one]),
        "iv_tobit": (correlated.IVTobit, {"y": data.t, "s": data.w}, [[*own, "w"], one, [*other, "v"], one, one]),
    }[name]
    kind, rows, designs = kind(None), pd.DataFrame(rows), [data[each].to_numpy() for each in columns]
    ends, sd = np.cumsum([len(each) for each in columns]), data.t.std() if name == "iv_tobit" else 1.0
    units, origin = np.where(np.arange(ends[-1]) < ends[0], sd, 1.0), np.log(sd) * (np.arange(ends[-1]) == ends[0])

    def depth(theta):
        parts = np.split(origin + units * theta, ends[:-1])
        return -np.nan_to_num(kind.loglike(rows, [x @ part for x, part in zip(designs, parts)]), nan=-50).mean()

    with np.errstate(all="ignore"):
        best = optimize.minimize(depth, np.full(ends[-1], 0.01), jac="3-point", options={"gtol": 1e-9})
        errors = np.sqrt(np.linalg.inv(approx_hess3(best.x, depth, 1e-4) * len(data)).diagonal())
    return {"llf": -best.fun * len(data), "params": list(origin + units * best.x), "bse": list(units * errors)}


def reference(name, seed):
    return (by_gretl if name in COMMANDS else by_scipy)(name, generated(seed))


def differences(name, seed, theirs):
    """Of the estimates in standard errors, of the errors as a share, and of the log-likelihood."""
    cls, formula, options = MODELS[name]
    fit = cls.from_formula(formula, generated(seed), **options).fit()
    errors = fit.bse.to_numpy()[: len(theirs["bse"])]
    gap = (
        fit.llf - theirs["llf"]
        if "llf" in theirs
        else np.abs(fit.natural_params.estimate / theirs["natural"] - 1).max()
    )
    return np.abs((fit.params - theirs["params"]) / fit.bse).max(), np.abs(errors / theirs["bse"] - 1).max(), gap


@pytest.mark.parametrize("seed", range(STORED_COUNT))
@pytest.mark.parametrize("name", MODELS)
def test_the_stored_answers(name, seed):
    estimates, errors, loglike = differences(name, seed, json.loads(STORED.read_text())[name][seed])

    assert estimates < 1e-4 and errors < 1e-4 and abs(loglike) < 1e-6


if __name__ == "__main__":
    warnings.simplefilter("ignore", glmle.SeparationWarning)
    if "--store" in sys.argv:
        STORED.parent.mkdir(exist_ok=True)
        STORED.write_text(
            json.dumps({name: [reference(name, k) for k in range(STORED_COUNT)] for name in MODELS}) + "\n"
        )
    for each in MODELS if sys.argv[1].isdigit() else ():
        table = np.array([differences(each, k, reference(each, k)) for k in range(int(sys.argv[1]))])
        agree = (np.abs(table) < [1e-4, 1e-4, 1e-6]).all(axis=1)
        print(f"{each}: {agree.sum()} agree, to within {np.abs(table[agree]).max(axis=0, initial=0)}", flush=True)
        for k in np.flatnonzero(~agree):
            print(f"  seed {k} ({len(generated(k))} rows): {table[k]}")
