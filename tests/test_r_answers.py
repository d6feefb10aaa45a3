"""R's answers for generated models, made by the scripts in `r/`.

To check more than the stored ones, run the scripts with a larger count and name their folder in GLMLE_R_ANSWERS.
"""

import json
import os
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmle
from glmle.optimize.request import Request
from glmle.optimize.solve import solve

FOLDER = Path(os.environ.get("GLMLE_R_ANSWERS", Path(__file__).parent / "r"))
GLMS, CENSORED, FLEXIBLE = (
    json.loads((FOLDER / f"{name}.json").read_text()) for name in ("glm", "survreg", "flexsurv")
)


def numbered(cases):
    return pytest.mark.parametrize("case", cases, ids=range(len(cases)))


def glm_of(case):
    response = case["response"].replace("cbind(y, m)", "y + m")
    options = {"family": case["family"], "link": case["link"], "weights": "w" if case["weighted"] else None}
    return glmle.GLM.from_formula(
        f"{response} ~ {case['rhs'].replace('^', '**')}", pd.DataFrame(case["data"]), **options
    )


def r_name(name):
    name = re.sub(r"\[(T\.)?(\w)\]", r"\2", name).replace("x ** 2", "x^2")
    return "(Intercept)" if name == "Intercept" else name


def assert_by_name(ours, theirs, rtol):
    assert_allclose(
        ours.rename(r_name)[list(theirs)], np.array(list(theirs.values()), dtype=float), rtol=rtol, atol=1e-10
    )


def assert_figures(fit, case, answers, rtol):
    for ours, key in [(fit.params, "coef"), (fit.bse, "se"), (fit.pvalues, "p")]:
        assert_by_name(ours, answers[key], 100 * rtol if key == "p" else rtol)
    assert_allclose(
        [fit.scale, fit.deviance, fit.df_resid], [answers[key] for key in ("dispersion", "deviance", "df")], rtol=rtol
    )
    # R has none where the null model's mean is infinite, as under an inverse link with no intercept.
    if answers["null_deviance"] is not None:
        assert_allclose(fit.null_deviance, answers["null_deviance"], rtol=1e-7)
    if case["family"] == "gaussian" and 0 in case["data"]["w"]:
        # R's own figure takes the log of the zero weights.
        assert np.isfinite(fit.aic)
    else:
        assert_allclose(fit.aic, np.nan if answers["aic"] is None else answers["aic"], rtol=rtol)


def fit_quietly(model, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", glmle.SeparationWarning)
        return model.fit(**options)


@numbered(GLMS)
def test_the_default_glm_is_rs_at_convergence(case):
    fit, exact = fit_quietly(glm_of(case)), case["exact"]
    if exact is None or fit.infinite or fit.on_boundary or exact["deviance"] > 2 * fit.deviance:
        # R fails, diverges, or stops somewhere on the way to a limit or an edge.
        assert fit.deviance <= (exact or {"deviance": np.inf})["deviance"] + 1e-8
        return

    assert_figures(fit, case, exact, 1e-6)
    for kind, values in exact["residuals"].items():
        assert_allclose(getattr(fit, f"resid_{kind}")[:2], values, rtol=1e-6, atol=1e-8)
    assert_allclose(fit.get_influence().hat_matrix_diag[:2], exact["hat"], rtol=1e-6)
    if "hc3" in exact:
        assert_by_name(fit.get_robustcov_results("HC3").bse, exact["hc3"], 1e-6)


@numbered(GLMS)
def test_irls_prints_rs_digits(case):
    model = glm_of(case)
    default = fit_quietly(model)
    if default.infinite or default.on_boundary:
        assert fit_quietly(model, method="irls").deviance == pytest.approx(default.deviance)
    elif case["printed"] is None or case["printed"]["deviance"] > 2 * default.deviance:
        with pytest.raises(glmle.ConvergenceError):
            model.fit(method="irls")
    else:
        fit = model.fit(method="irls")
        lines = str(fit.summary(style="r")).split("Pr(>|")[1].splitlines()[1 : 1 + len(fit.params)]
        assert_figures(fit, case, case["printed"], 1e-8)
        assert fit.iterations == case["printed"]["iterations"]
        assert [r_name(line).split() for line in lines] == [line.split() for line in case["table"]]


@numbered(CENSORED)
def test_censored_fits_are_never_below_rs(case):
    data, answer = pd.DataFrame(case["data"], dtype=float), case["answer"]
    entry = "entry" if case["kind"] == "entry" else None
    fit = fit_quietly(
        glmle.Censored.from_formula("lower + upper ~ x + g", data, dist=case["dist"], truncate_left=entry)
    )

    assert np.isfinite(fit.llf)
    if answer is not None and answer["loglik"] is not None:
        assert fit.llf > answer["loglik"] - 1e-6
        if case["converged"] and not fit.infinite:
            tolerance = 1e-6 if answer["by"] == "survreg" else 1e-3
            assert_allclose((fit.params[["x", "g"]] - answer["slopes"]) / fit.bse[["x", "g"]], 0, atol=tolerance)
            assert_allclose(fit.bse[["x", "g"]], answer["se"], rtol=10 * tolerance)


@numbered(FLEXIBLE)
def test_generalised_gamma_and_gompertz_fits_are_flexsurvs(case):
    data, answer = pd.DataFrame(case["data"], dtype=float), case["answer"]
    entry = "entry" if case["kind"] == "entry" else None
    model = glmle.Censored.from_formula("lower + upper ~ x + g", data, dist=case["dist"], truncate_left=entry)
    try:
        fit = model.fit()
    except glmle.NoEstimateError as error:
        # flexsurv fails, or stops somewhere on the way to an infinite q, where its own tails underflow.
        side = {"+": 1, "-": -1}[re.search(r"q runs to (.)inf", str(error))[1]]
        far = None
        with np.errstate(all="ignore"):
            for size in (4, 16, 50):
                far = solve(model._spec.problem, Request(fixed={4: side * size}, start=far)).solution
        assert answer is None or model.loglike(far) > model.loglike(np.array(answer["coef"])) - 1e-6
        return

    assert fit.llf == pytest.approx(answer["loglik"], abs=1e-8)
    assert_allclose((fit.params - answer["coef"]) / fit.bse, 0, atol=1e-5)
    assert_allclose(fit.bse, answer["se"], rtol=1e-4)
    for which, theirs in answer["predictions"].items():
        assert_allclose(fit.predict(data[:1], which=which, time=case["time"]), theirs, rtol=1e-4, atol=1e-15)
