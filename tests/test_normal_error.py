"""The score tests of a latent error's normality and constant variance."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from catalogue import RHS, build
from numpy.polynomial.hermite_e import hermeval
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.diagnostic import het_breuschpagan

import glmle


def test_without_censoring_they_are_jarque_bera_and_breusch_pagan(data):
    fit = glmle.Normal.from_formula(f"positive ~ {RHS}", data).fit()
    residuals = fit.resid_response

    assert_allclose(fit.normality_test(), [stats.jarque_bera(residuals)[0], 2, stats.jarque_bera(residuals)[1]])
    for scale, exog in (
        (None, fit.model.exog),
        ("~ w + o", sm.add_constant(data[["w", "o"]])),
        ("~ . + w", np.c_[fit.model.exog, data.w]),
    ):
        statistic, pvalue = het_breuschpagan(residuals, exog, robust=False)[:2]
        assert_allclose(fit.variance_test(scale), [statistic, exog.shape[1] - 1, pvalue])


def test_a_probits_tests_are_those_of_added_powers_of_its_index(data):
    fit = build("probit", data).fit()
    data = data.assign(index=fit.predict(which="linear"))
    small = glmle.GLM.from_formula(f"binary ~ {RHS}", data, family="binomial", link="probit").fit()

    for found, added in (
        (fit.normality_test(), "I(index**2) + I(index**3)"),
        (fit.variance_test("~ w + flag"), "I(index * w) + I(index * flag)"),
    ):
        expected = glmle.lr_test(small, small.update(f". ~ . + {added}"), test="rao")
        assert_allclose(found, expected[["statistic", "df", "pvalue"]], rtol=1e-6)


def by_quadrature(fit, data, tested):
    """The statistic from the scores' definitions, for limits of 0 and 1.5 in a window from -1."""
    x, mean, sd = fit.model.exog, fit.predict(which="linear"), fit.scale
    nodes, weights = np.polynomial.legendre.leggauss(80)
    score, information = 0, 0
    for row, y, mu, w in zip(x, data.real, mean, data.w):

        def scores(e, row=row, w=w):
            h = [hermeval(e, np.eye(5)[k]) for k in range(5)]
            return np.column_stack([np.outer(h[1], row), h[2], *(h[3:] if tested == "normality" else [h[2] * w])])

        cuts = (np.array([-1, 0, 1.5, mu + 12 * sd]) - mu) / sd
        points = cuts[:-1, None] + np.outer(np.diff(cuts), (nodes + 1) / 2)
        chances = stats.norm.pdf(points) * np.outer(np.diff(cuts), weights)
        values = np.array([scores(each) for each in points])
        for k in (0, 2):
            values[k] = np.average(values[k], axis=0, weights=chances[k])
        values, chances = values.reshape(points.size, -1), chances.ravel()
        seen = values[0] if y <= 0 else values[-1] if y >= 1.5 else scores(np.array([(y - mu) / sd]))[0]
        score = score + seen - np.average(values, axis=0, weights=chances)
        information = information + np.cov(values.T, aweights=chances, bias=True)
    return score @ np.linalg.solve(information, score)


def test_a_censored_and_truncated_tobit_matches_quadrature(data):
    data = data[data.real > -1]
    fit = glmle.Tobit.from_formula("real ~ x + z", data, left=0, right=1.5, truncate_left=-1).fit()

    assert_allclose(fit.normality_test().statistic, by_quadrature(fit, data, "normality"), rtol=1e-7)
    assert_allclose(fit.variance_test("~ w").statistic, by_quadrature(fit, data, "variance"), rtol=1e-7)


@pytest.mark.parametrize("name", ["probit", "tobit"])
def test_frequency_weights_partitions_saving_and_a_limit_change_nothing(data, name):
    def tests(fit):
        return [fit.normality_test(), fit.variance_test(), fit.variance_test("~ z + g")]

    expected = tests(build(name, data.loc[data.index.repeat(data.f)]).fit())
    weighted = build(name, data, freq_weights="f").fit()
    separated = pd.concat([data, data.head(9).assign(g="d", binary=0, hours=0.0)], ignore_index=True)
    with pytest.warns(glmle.SeparationWarning):
        at_limit = build(name, separated, freq_weights="f").fit()

    for fit in (pickle.loads(pickle.dumps(weighted)), build(name, dd.from_pandas(data, 3), freq_weights="f").fit()):
        assert_allclose(tests(fit), expected, rtol=1e-6)
    assert_allclose(tests(at_limit), expected, rtol=1e-6)


def test_a_test_that_does_not_hold_is_refused(data):
    for message, call in {
        "is for a probit": lambda: build("logit", data).fit().normality_test(),
        "censoring limits": lambda: glmle.Tobit.from_formula("time ~ x", data, event="died").fit().normality_test(),
        "cannot use cov_type": lambda: build("tobit", data).fit(cov_type="HC1").variance_test(),
        "absorbed effects": lambda: build("tobit", data, "x | firm").fit().normality_test(),
        "nothing to test": lambda: build("probit", data, "g").fit().normality_test(),
        "already has covariates": lambda: build("heteroskedastic_tobit", data).fit().variance_test(),
        "w is missing in 1 of": lambda: build("tobit", data.assign(w=data.w.shift())).fit().variance_test("~ w"),
    }.items():
        with pytest.raises(glmle.DataError, match=message):
            call()
