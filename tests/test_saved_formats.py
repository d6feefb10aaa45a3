"""Fits saved by each released format must load whole, and predict what they did then.

Once a format is released, its files in `saved/` are never regenerated. Run this file to write those that the current
format lacks.
"""

import ast
import json
import pickle
import pickletools
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catalogue import MODELS, SELECTED, build, latent_mean, make_data
from numpy.testing import assert_allclose
from panels import build_grouped, make_panel

import glmle
from glmle.storage import FORMAT

FOLDER = Path(__file__).parent / "saved"
NEW = {"x": [-0.5, 0.8], "z": [1.5, 2.5], "g": ["a", "c"], "flag": [True, False], "o": [0.1, 0.0], "w": [1.0, 1.5]}
NEW |= {"v": [0.3, -1.0], "dose": [1.0, -0.4], "firm": [0, 1], "k": [1, 2]}
NEW |= {"when": pd.to_datetime(["2020-03-05 02:00", "2020-03-20 23:00"])}
RHS = "bs(x, df=3) + standardize(z) + C(g, Sum) + I(w - w.mean()) + offset(o)"


def figures(fit):
    found = {"params": fit.params, "bse": fit.bse, "llf": fit.llf}
    if fit.model.formula:
        which = "linear" if isinstance(fit.model, glmle.ConditionalLogit) else "mean"
        found |= {"predicted": fit.predict(NEW, which), "se": fit.get_prediction(NEW, which).se}
        if fit.model.endog is not None:
            found |= {"effects": fit.get_margeff(which=which).margeff, "refit": fit.get_robustcov_results("HC0").bse}
    return {name: np.asarray(values).tolist() for name, values in found.items()}


def recorded(file):
    if file.parent.name == "format1":
        return json.loads((file.parent / "expected.json").read_text())[file.stem]
    return json.loads(file.with_suffix(".json").read_text())


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("file", sorted(FOLDER.glob("*/*.pickle")), ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_saved_fit_gives_its_recorded_figures(file, saved_again):
    fit, expected = glmle.MLEResults.load(file), recorded(file)
    if saved_again:
        fit = pickle.loads(pickle.dumps(fit))
    found = figures(fit)

    assert "Covariance" in str(fit.summary()) and found.keys() == expected.keys()
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=1e-6, err_msg=name)


def test_the_current_format_has_a_file_for_every_model():
    assert {file.stem for file in (FOLDER / f"format{FORMAT}").glob("*.pickle")} >= set(MODELS)


def test_no_file_of_the_current_format_has_an_internal_name():
    sources = [ast.parse(path.read_text("utf-8")) for path in Path(glmle.__file__).parent.rglob("*.py")]
    classes = {node.name for source in sources for node in ast.walk(source) if isinstance(node, ast.ClassDef)}
    fresh = [pickle.dumps(build(name, make_data(100), RHS).fit()) for name in ("logit", "mle")]

    for content in [*fresh, *(file.read_bytes() for file in (FOLDER / f"format{FORMAT}").glob("*.pickle"))]:
        texts = {text for _, text, _ in pickletools.genops(content) if isinstance(text, str)} - {"_restore"}
        assert not texts & (classes - {*glmle.__all__})
        assert not [text for text in texts if re.search(r"^_|^glmle\.|^patsy\..*:|\w=$", text)]


def save_all(folder):
    data = make_data(100)
    fits = {name: build(name, make_data() if name in SELECTED else data, RHS).fit() for name in MODELS}
    fits["two_step"] = build("heckman", data, RHS).fit(method="two_step")
    fits |= {name: build_grouped(name, make_panel(30), RHS).fit() for name in ("random_ordered", "random_weibull")}
    fits["conditional"] = glmle.ConditionalLogit.from_formula(f"binary ~ {RHS}", make_panel(30), groups="id").fit()
    fits["conditional_strata"] = build_grouped("conditional_counts", make_panel(30), RHS, by="region, id").fit()
    fits["without_data"] = build("tobit", data, RHS).fit(cov_type="cluster", cov_kwds={"groups": "firm"})
    fits["without_data"].remove_data()
    scope = {"f": latent_mean, "bonus": {"a": 0.0, "b": 1.0, "c": 3.0}}
    for name in ("own_function", "own_function_without_data"):
        formula = "count ~ f(x, z) + g.map(bonus) + cr(z, df=3, constraints='center') + center(w)"
        fits[name] = glmle.Poisson.from_formula(formula, data, subset="k > 1", eval_env=scope).fit()
    fits["own_function_without_data"].remove_data()
    fits["firth"] = build("logit", data, RHS).fit(penalty="firth")
    fits["arrays"] = glmle.Poisson(data["count"].to_numpy(), data[["x", "z"]].to_numpy()).fit()
    fits["function"] = glmle.maximize(lambda p: -np.sum((p - 1) ** 2), {"a": 0, "b": 0})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", glmle.SeparationWarning)
        fits["limit"] = build("poisson", data.assign(count=data["count"] * (data.g != "a")), "x + I(2 * x) + g").fit()
        separated = data.assign(count=data["count"] * ~data.flag * (data.firm != 2), v=data.flag + data.firm % 3)
        fits["absorbed_limit"] = build("poisson", separated, "x + v + w | firm + k").fit()
        fits["absorbed_witnesses"] = fits["absorbed_limit"]
        # Its likelihood is highest at rho = 1, and has another maximum inside.
        x, z, u, v = np.random.default_rng(22).normal(size=(4, 100))
        survey = {"x": x, "z": z, "y": 1 + x + 0.8 * v + 0.6 * u, "s": 0.3 + 0.5 * x + 0.7 * z + v > 0}
        fits["perfect_correlation"] = glmle.Heckman.from_formula("y ~ x", survey, select="s ~ x + z").fit()
        fits["perfect_correlation"].remove_data()
    dated = data.assign(when=pd.Timestamp("2020-03-01", tz="Asia/Tokyo") + pd.to_timedelta(7 * data.index, unit="h"))
    fits["zoned"] = build("poisson", dated, "x + when").fit()
    fits["absorbed"] = build("tobit", data, "x + z + k | firm + k^g").fit()
    folder.mkdir(exist_ok=True)
    for name, fit in fits.items():
        if not (file := folder / f"{name}.pickle").exists():
            fit.save(file)
            file.with_suffix(".json").write_text(json.dumps(figures(fit)) + "\n")


if __name__ == "__main__":
    save_all(FOLDER / f"format{FORMAT}")
