"""The answers of R's clogit and glmer for generated panels, made by `r/groups.R`."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from test_r_answers import FOLDER, numbered, r_name

import glmle

CASES = json.loads((FOLDER / "groups.json").read_text())
TAILS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


def fitted(model, answer):
    """The fit, and its estimates and errors beside R's."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", glmle.SeparationWarning)
        fit = model.fit()
    table = fit.summary_frame().rename(index=r_name).drop("log_sd", errors="ignore")
    return fit, table.assign(r=pd.Series(answer["coef"], dtype=float), r_se=pd.Series(answer["se"], dtype=float))


@numbered([case for case in CASES if case["kind"] == "clogit"])
def test_clogit(case):
    answer = case["answer"]
    fit, table = fitted(glmle.ConditionalLogit.from_formula(case["formula"], pd.DataFrame(case["data"])), answer)
    finite, infinite = table[np.isfinite(table.estimate)], table[np.isinf(table.estimate)]

    assert_allclose([fit.llf, fit.llnull], [answer["loglik"], answer["null"]], rtol=0, atol=1e-8)
    assert (abs(finite.estimate - finite.r) < 1e-7 * finite.se).all()
    assert_allclose(finite.se, finite.r_se, rtol=1e-7)
    # On its way to infinity, R stops at a large number or gives up on a column.
    assert not (infinite.r * np.sign(infinite.estimate) < 10).any()
    assert table.r[table.estimate.isna()].isna().all()


def integrated(case, data, eta, sd):
    """The log-likelihood by the trapezoidal rule on a fine grid."""
    grid = np.linspace(-9, 9, 8001 if data.y.max() > 300 else 1201)
    eta, y = eta + sd * grid[:, None], data.y.to_numpy()
    if case["link"] == "log":
        rows = stats.poisson.logpmf(y, np.exp(eta))
    else:
        law, no = TAILS[case["link"]], data["no"].to_numpy() if "no" in data else 1 - y
        rows = np.log(special.comb(y + no, y)) + y * law.logcdf(eta) + no * law.logsf(eta)
    by_group = rows @ pd.get_dummies(data.id).to_numpy(dtype=float)
    return special.logsumexp(by_group, 0, stats.norm.pdf(grid)[:, None] * (grid[1] - grid[0])).sum()


@numbered([case for case in CASES if case["kind"] == "glmer"])
def test_glmer(case):
    answer, data = case["answer"], pd.DataFrame(case["data"]).dropna()
    model = glmle.GLM.from_formula(case["formula"], data, family=case["family"], link=case["link"])
    fit, table = fitted(model, answer)
    sd, offset = np.exp(fit.params["log_sd"]), data.o.to_numpy() * ("offset" in case["formula"])
    ours, theirs = (
        integrated(case, data, model.exog @ b + offset, s) for b, s in [(table.estimate, sd), (table.r, answer["sd"])]
    )

    assert fit.llf == pytest.approx(ours, abs=1e-5) and ours > theirs - 1e-9
    if sd > 2:
        # Then 25 nodes may be too few.
        return
    is_canonical = case["link"] in ("logit", "log")
    assert (abs(table.estimate - table.r) < 1e-4 * table.se).all() and sd == pytest.approx(answer["sd"], abs=1e-4)
    effects = fit.random_effects
    assert_allclose(effects["mode"], pd.Series(answer["modes"])[effects.index], atol=1e-3)
    # glmer takes the expected information for the spreads of the modes, and for a fit with no variance.
    if is_canonical or sd > 0:
        assert_allclose(table.se, table.r_se, rtol=1e-3)
    if is_canonical:
        assert_allclose(effects["sd"], pd.Series(answer["spreads"])[effects.index], atol=1e-3)
