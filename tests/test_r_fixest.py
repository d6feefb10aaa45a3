"""The answers of R's fixest and alpaca for generated panels, made by `r/fixest.R`."""

import json

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from test_r_answers import FOLDER, numbered

import glmle

FAMILIES = {
    "logit": {"family": "binomial"},
    "probit": {"family": "binomial", "link": "probit"},
    "poisson": {"family": "poisson"},
    "gaussian": {},
    "gamma": {"family": "gamma", "link": "log"},
}


def fit_of(case):
    data = pd.DataFrame(case["data"])
    if case["kind"] == "negative_binomial":
        return glmle.NegativeBinomial.from_formula(case["formula"], data, offset="o").fit()
    return glmle.GLM.from_formula(case["formula"], data, offset="o", weights="w", **FAMILIES[case["kind"]]).fit()


@numbered(json.loads((FOLDER / "fixest.json").read_text()))
def test_absorbed_effects_agree_with_fixest(case):
    fit = fit_of(case)
    names = fit.params.index.drop("log_theta", errors="ignore")

    def theirs(values):
        return np.array([values[name.replace("g[T.", "g").removesuffix("]")] for name in names])

    assert np.abs((fit.params[names] - theirs(case["coef"])) / fit.bse[names]).max() < 1e-5
    assert fit.nobs - fit.nobs_certain == len(case["used"])
    assert_allclose(fit.predict().iloc[np.subtract(case["used"][:10], 1)], case["fitted"], rtol=1e-5)

    has_dispersion, factors = case["kind"] in ("gaussian", "gamma"), fit.fixed_effects.values()
    # fixest takes its log-likelihood from the AIC, and does not give back the charge for the dispersion.
    assert_allclose(fit.llf - has_dispersion, case["loglik"], atol=1e-6)
    # It counts one reference for each further factor, however many sets the rows fall into.
    their_df = fit.nobs - len(names) - sum(map(len, factors)) + len(factors) - 1
    as_theirs = np.sqrt(fit.df_resid / their_df) if has_dispersion else 1.0
    assert_allclose(fit.bse[names] * as_theirs, theirs(case["se"]), rtol=1e-6)

    # It leaves out the clusters that are predicted perfectly.
    ours, counted = len(set(case["data"]["unit"])), case["clusters"]
    errors = fit.get_robustcov_results("cluster", groups="unit").bse[names]
    # With several factors, its negative binomial's differ from those that it gives with dummies.
    is_exact = case["kind"] != "negative_binomial" or len(factors) == 1
    errors *= np.sqrt((ours - 1) / ours * counted / (counted - 1))
    assert_allclose(errors, theirs(case["cluster"]), rtol=1e-6 if is_exact else 4e-3)

    if case["corrected"]:
        corrected = fit.bias_corrected()
        assert np.abs((corrected.params - theirs(case["corrected"]["coef"])) / corrected.bse).max() < 1e-5
        assert_allclose(corrected.bse, theirs(case["corrected"]["se"]), rtol=1e-6)
