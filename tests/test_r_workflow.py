"""Term tests, model choice, families and surveys against R, whose values r/workflow.R wrote."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pytest
from catalogue import make_data
from numpy.testing import assert_allclose

import glmle

R = json.loads((Path(__file__).parent / "r" / "workflow.json").read_text())
GLMS = {
    "logit": ("binary", {"family": "binomial"}),
    "cloglog": ("binary", {"family": "binomial", "link": "cloglog"}),
    "gaussian": ("real", {}),
    "gamma": ("positive", {"family": "gamma", "link": "log"}),
    "quasipoisson": ("count", {"family": "quasipoisson"}),
    "tweedie": ("hours", {"family": "tweedie", "power": 1.5}),
    "steep_tweedie": ("positive", {"family": "tweedie", "power": 2.2, "weights": "w"}),
    "known_theta": ("count", {"family": "negative_binomial", "theta": 2}),
}


def survey_data():
    data = make_data().assign(stratum=lambda d: d.index % 8, psu=lambda d: d.index // 8 % (3 + d.index % 2))
    gappy = data.z.where((data.stratum != 3) | (data.psu != 1))
    return data.assign(sw=500 * data.w, population=4 + 3 * data.stratum, gappy=gappy)


def glm(name, rhs="x + z + g"):
    response, options = GLMS[name]
    return glmle.GLM.from_formula(f"{response} ~ {rhs}", survey_data(), **options).fit()


def assert_as_r(found, expected):
    assert_allclose(found, np.array(expected, dtype=float), rtol=1e-5)


def assert_coefficients(fit, expected):
    for name in ("params", "bse", "pvalues"):
        assert_as_r(np.sort(getattr(fit, name)), expected[name])


@pytest.mark.parametrize("name", GLMS)
def test_families(name):
    fit = glm(name)

    assert_coefficients(fit, R[name])
    for figure in ("deviance", "null_deviance", "aic", "pearson_chi2"):
        assert_as_r(getattr(fit, figure), R[name][figure])
    assert_allclose(fit.compare_glm()[["coef_diff", "se_diff"]], 0, atol=1e-7)


@pytest.mark.parametrize(
    "name, test", [(name, test) for name in GLMS for test in ("LRT", "Rao", "F") if f"drop1 {test}" in R[name]]
)
def test_tables_of_tests(name, test):
    fit = glm(name)
    tables = {
        "drop1": fit.drop1(test),
        "add1": fit.add1("~ . + w + x:g + factor(k)", test),
        "anova": fit.anova(test),
        "several": glmle.lr_test(glm(name, "z"), glm(name, "z + g"), fit, test=test),
    }

    for call, table in tables.items():
        for column, expected in R[name][f"{call} {test}"].items():
            assert_as_r(table[column], expected or np.nan)


@pytest.mark.parametrize("name", [name for name in GLMS if "both" in R[name]])
def test_step_chooses_the_same_model(name):
    fit = glm(name)

    assert_as_r(fit.update(". ~ (x + z + g)^2 + w + o").step().deviance, R[name]["backward"])
    assert_as_r(fit.update(". ~ w").step("~ x * g + z + w + o + factor(k)").deviance, R[name]["both"])
    assert_as_r(fit.update(". ~ . + w + o").step({"lower": "~ o"}, k=np.log(fit.nobs)).deviance, R[name]["bic"])


def test_a_negative_binomial_has_the_deviances_of_glm_nb():
    fit = glmle.NegativeBinomial.from_formula("count ~ x + z + g", survey_data()).fit()

    for figure, expected in R["glm_nb"].items():
        assert_as_r(getattr(fit, figure), expected)


def test_a_firth_fit_reports_what_logistf_does():
    fit = glmle.Logit.from_formula("binary ~ x + z", survey_data().head(40)).fit(penalty="firth")
    wald = fit.summary_frame(method="wald")
    fit.remove_data()

    for column in ("pvalue", "lower", "upper"):
        assert_as_r(fit.summary_frame()[column], R["firth"][column])
    assert_as_r(fit.model_test["statistic"], R["firth"]["chi2"])
    assert_allclose(fit.pvalues, fit.ratios()["pvalue"])
    assert_allclose(wald["statistic"], fit.params / fit.bse)
    assert f"{R['firth']['upper'][1]:.4f}" in str(fit.summary())


@pytest.mark.parametrize("groups", ["firm + stratum + k", "~firm+stratum+k", ["firm", "stratum + k"]])
def test_three_way_clusters(groups):
    fit = glm("logit").get_robustcov_results("cluster", groups=groups)

    assert_as_r(np.sort(fit.bse), R["three_way"])
    assert fit.df_resid_inference == 3


NESTED = {"groups": "psu", "strata": "stratum"}
# The formula, the model's options and those of the covariance.
SURVEYS = {
    "whole": ("binary ~ x + g", {}, NESTED),
    "subset": ("binary ~ x + g", {"subset": "(x > 0.3) & (stratum != 1) & ((stratum != 2) | (psu == 0))"}, NESTED),
    "missing": ("binary ~ x + gappy", {}, NESTED),
    "clusters": ("binary ~ x + g", {}, {"groups": "firm"}),
    "strata": ("binary ~ x + g", {"subset": "x > 0"}, {"strata": "stratum"}),
    "fpc": ("binary ~ x + g", {}, NESTED | {"fpc": "population"}),
    "gamma": ("positive ~ x + g", {"family": "gamma", "link": "log"}, NESTED),
    "no_intercept": ("real ~ 0 + x + z", {"family": "gaussian"}, NESTED),
    "certainty": ("binary ~ x + g", {}, NESTED | {"lonely": "certainty"}),
    "adjust": ("binary ~ x + g", {}, NESTED | {"lonely": "adjust"}),
}


@pytest.mark.parametrize("form", ["names", "arrays", "categories", "dask"])
@pytest.mark.parametrize("name", SURVEYS)
def test_surveys(name, form):
    formula, options, design = SURVEYS[name]
    data = survey_data().query("stratum != 0 or psu == 0") if "lonely" in design else survey_data()
    if form == "arrays":
        design = {option: data[value].to_numpy() if value in data else value for option, value in design.items()}
    elif form == "categories":
        data = data.astype({"stratum": "category", "psu": "Int8", "firm": str})
    elif form == "dask":
        data = dd.from_pandas(data, npartitions=3)
    model = glmle.GLM.from_formula(formula, data, sampling_weights="sw", **{"family": "binomial"} | options)

    assert_coefficients(model.fit(cov_type="survey", cov_kwds=design), R["survey"][name])
