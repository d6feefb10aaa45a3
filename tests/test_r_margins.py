"""The answers of R's marginaleffects for generated models, made by `r/margins.R`."""

import json

import pandas as pd
from numpy.testing import assert_allclose
from test_r_answers import FOLDER, numbered

import glmle

MODELS = {
    **{link: ("GLM", {"family": "binomial", "link": link}) for link in ("logit", "probit", "cloglog")},
    "poisson": ("Poisson", {}),
    "gamma": ("GLM", {"family": "gamma", "link": "log"}),
    "gaussian": ("GLM", {}),
    "lognormal": ("Censored", {"dist": "lognormal", "right": 2}),
    "ordered": ("Ordered", {}),
    "multinomial": ("MNLogit", {}),
    "hurdle": ("Hurdle", {}),
}


def answers(case):
    name, options = MODELS[case["kind"]]
    formula, data = "y ~ " + case["rhs"].replace("^", "**"), pd.DataFrame(case["data"])
    fit = getattr(glmle, name).from_formula(formula, data.astype({"y": float}), freq_weights="w", **options).fit()
    # survreg's "response" is exp(x'b).
    which = "median" if case["kind"] == "lognormal" else "mean"
    return {
        "effects": fit.get_margeff(variables=["g", "x", "z"], which=which),
        "within": fit.get_margeff(variables="x", over="h", which=which),
        "elasticities": fit.get_margeff(variables=["x", "z"], method="eyex", which=which),
        "margins": fit.margins("g", at={"x": [-0.5, 0.5]}, which=which),
        "pairs": fit.margins("g", which=which).pairwise(),
    }


@numbered(json.loads((FOLDER / "margins.json").read_text()))
def test_margins_agree_with_marginaleffects(case):
    for question, ours in answers(case).items():
        theirs = pd.DataFrame(case[question])

        assert_allclose(
            (ours.margeff - theirs["estimate"].to_numpy()) / ours.margeff_se, 0, atol=1e-6, err_msg=question
        )
        assert_allclose(ours.margeff_se, theirs["std.error"], rtol=1e-6, err_msg=question)
