"""The answers of pscl and betareg for generated data, made by `r/counts.R`. See test_r_answers.py for a longer run."""

import json
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmle

CASES = json.loads((Path(os.environ.get("GLMLE_R_ANSWERS", Path(__file__).parent / "r")) / "counts.json").read_text())


def model_of(case):
    data, formula = pd.DataFrame(case["data"]), "y ~ x + g + offset(log(t))"
    if case["model"] == "beta":
        return glmle.Beta.from_formula("y ~ x + g | z", data, link=case["link"])
    if case["model"] == "truncated":
        cls = glmle.Poisson if case["dist"] == "poisson" else glmle.NegativeBinomial
        return cls.from_formula(formula, data, subset="y > 0", truncate_left=0)
    cls = glmle.Hurdle if case["model"] == "hurdle" else glmle.ZeroInflated
    return cls.from_formula(f"{formula} | z + g", data, dist=case["dist"], link=case["link"])


FIGURES = {
    "se": lambda fit: fit.bse,
    "expected_se": lambda fit: fit.get_robustcov_results("expected").bse,
    "mean": lambda fit: fit.predict()[:3],
    "pmf": lambda fit: fit.predict(which="pmf", count=1)[:3],
    "median": lambda fit: fit.predict(which="median")[:3],
    "pearson": lambda fit: fit.resid_pearson[:3],
    "deviance": lambda fit: fit.resid_deviance[:3],
}


@pytest.mark.parametrize("case", CASES, ids=[f"{k}-{case['model']}-{case['dist']}" for k, case in enumerate(CASES)])
def test_fits_are_those_of_pscl_and_betareg(case):
    model, answer = model_of(case), case["answer"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", glmle.SeparationWarning)
        fit = model.fit()
    theirs = np.array(answer["coef"])

    if fit.llf > answer["loglik"] + 1e-6 or fit.infinite:
        # R stopped on the way to a limit, or at a lower point of the same likelihood.
        has_diverged = answer["loglik"] < fit.llnull - 1000
        assert has_diverged or model.loglike(theirs) == pytest.approx(answer["loglik"], rel=1e-5)
        # Where the chance of a structural zero is a step, R may be on its way to another step.
        is_step = "zero:z" in fit.infinite and np.abs(theirs).max() > 50
        assert fit.llf > answer["loglik"] - 1e-6 or is_step
        return
    assert fit.llf == pytest.approx(answer["loglik"], abs=1e-8)
    assert_allclose((fit.params - theirs) / fit.bse, 0, atol=1e-5)
    for name in FIGURES.keys() & answer.keys():
        assert_allclose(FIGURES[name](fit), answer[name], rtol=2e-4, atol=1e-6, err_msg=name)
