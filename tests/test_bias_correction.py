"""Margins and tests after the correction for short panels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmle


def panel(units, years=8):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"unit": np.repeat(np.arange(units), years), "year": np.tile(np.arange(years), units)})
    effect = rng.normal(size=units)[data.unit]
    data["x"], data["b"] = 0.7 * rng.normal(size=len(data)) + effect / 2, rng.random(len(data)) < 0.5
    data["eta"] = data.x + effect
    return data.assign(y=1 * (rng.logistic(size=len(data)) < data.eta))


def test_a_corrected_marginal_effect_is_near_the_truth():
    """Putting the corrected coefficient into the usual formula gives a tenth too little."""
    data = panel(8_000)
    effect = glmle.Logit.from_formula("y ~ x | unit", data).fit().bias_corrected().get_margeff()

    assert effect.margeff["x"] == pytest.approx(stats.logistic.pdf(data.eta).mean(), rel=0.03)
    assert "Corrected for the bias" in str(effect.summary())


@pytest.mark.parametrize("factors", [["unit"], ["unit", "year"]])
def test_corrected_effects_follow_the_published_formula(factors):
    """Fernandez-Val and Weidner (2016), for a probit with strictly exogenous regressors, written with dummies."""
    data = panel(60).sample(frac=0.9, random_state=0)
    fit = glmle.Probit.from_formula("y ~ x + b | " + " + ".join(factors), data).fit().bias_corrected()
    eta = fit.predict(which="linear")
    rows, eta = data[np.isfinite(eta)], eta[np.isfinite(eta)].to_numpy()
    pdf, cdf = stats.norm.pdf, stats.norm.cdf
    w = pdf(eta) ** 2 / (cdf(eta) * cdf(-eta))
    dummies = np.hstack([pd.get_dummies(rows[name], dtype=float) for name in factors])

    def corrected(value, slope, curvature):
        projected = dummies @ np.linalg.lstsq(dummies * np.sqrt(w)[:, None], slope / np.sqrt(w), rcond=None)[0]
        bias = ((curvature + projected * w * eta) @ dummies / (w @ dummies)).sum() / 2
        return (value.sum() - bias) / len(data)

    slope, step = fit.params["x"], fit.params["b[T.True]"]
    low = eta - step * rows.b.to_numpy()
    high = low + step
    expected = [
        slope * corrected(pdf(eta), -eta * pdf(eta), (eta**2 - 1) * pdf(eta)),
        corrected(cdf(high) - cdf(low), pdf(high) - pdf(low), low * pdf(low) - high * pdf(high)),
    ]
    assert_allclose(fit.get_margeff().margeff[["x", "b[T.True]"]], expected, rtol=1e-6)
    assert_allclose(fit.margins("b").pairwise().summary_frame().estimate, expected[1], rtol=1e-6)


def test_a_corrected_logit_s_average_prediction_is_the_share_of_successes():
    data = panel(60)
    fit = glmle.Logit.from_formula("y ~ x | unit + year", data).fit().bias_corrected()

    assert_allclose(fit.margins(over="year").summary_frame().estimate, data.groupby("year").y.mean(), rtol=1e-6)
    assert fit.margins(at={"x": [-30, 30]}).summary_frame().estimate.between(0, 1).all()


def test_a_corrected_fit_s_model_test_is_wald_s():
    fit = glmle.Logit.from_formula("y ~ x | unit", panel(60)).fit().bias_corrected()

    assert fit.model_test["statistic"] == pytest.approx(fit.tvalues["x"] ** 2)


def test_a_lagged_response_is_not_corrected():
    fit = glmle.Logit.from_formula("y ~ x + y.groupby(unit).shift(1) | unit", panel(60)).fit()

    assert "bias_corrected" not in str(fit.summary())
    with pytest.raises(glmle.DataError, match=r"shift\(1\) is made from the response"):
        fit.bias_corrected()
