"""All that a fit with absorbed effects reports is what the fit with dummies does, on generated panels."""

import numpy as np
import pytest
from absorbed_panels import MODELS, both, make_panel
from numpy.testing import assert_allclose

import glmle

pytestmark = pytest.mark.filterwarnings("ignore::glmle.SeparationWarning")

FACTORS = [["unit"], ["unit", "year"], ["year", "unit", "firm"]]
SLOPES = ["x + z + g", "x + flag + z", "x + age + z", "x * z + flag + age"]
OPTIONS = [{}, {"offset": "o"}, {"freq_weights": "f"}, {"weights": "f"}, {}]
COVARIANCES = [("HC1", {}), ("cluster", {"groups": "region"}), ("robust", {}), ("cluster", {"groups": "unit"})]


def assert_same(first, second, what=""):
    assert_allclose(np.asarray(first, float), np.asarray(second, float), rtol=1e-6, atol=1e-8, err_msg=what)


def compare_estimates(absorbed, dummies):
    names = absorbed.params.index
    assert_same(absorbed.params, dummies.params[names], "params")
    assert_same(absorbed.bse, dummies.bse[names], "bse")
    for figure in ("llf", "llnull", "aic", "df_resid", "df_model", "nobs_certain", "scale"):
        assert_same(getattr(absorbed, figure), getattr(dummies, figure), figure)
    assert absorbed.aliased == [name for name in dummies.aliased if name in names]


def compare_errors(absorbed, dummies, data):
    assert_same(absorbed.bse, dummies.bse[absorbed.params.index], "bse")
    ours, theirs = (fit.get_margeff(variables=["x", "z"]) for fit in (absorbed, dummies))
    assert_same(ours.margeff, theirs.margeff, "effects")
    assert_same(ours.cov_params(), theirs.cov_params(), "covariance of effects")
    informative = data[np.isfinite(dummies.predict(which="linear"))].head(12)
    ours, theirs = (fit.get_prediction(informative).summary_frame() for fit in (absorbed, dummies))
    assert_same(ours, theirs, "predictions with errors")


def compare(seed):
    rng = np.random.default_rng(seed)
    name, data = list(MODELS)[seed % len(MODELS)], make_panel(seed)
    factors, slopes, options, (kind, stated) = (
        each[rng.integers(len(each))] for each in (FACTORS, SLOPES, OPTIONS, COVARIANCES)
    )
    models = both(name, data, slopes, factors, **options)
    try:
        dummies = models[1].fit()
    except glmle.NoEstimateError:
        with pytest.raises(glmle.NoEstimateError):
            models[0].fit()
        return
    absorbed = models[0].fit()

    compare_estimates(absorbed, dummies)
    assert_same(absorbed.predict(), dummies.predict(), "fitted values")
    assert_same(absorbed.predict(data), dummies.predict(), "predictions")
    compare_errors(absorbed, dummies, data)
    compare_errors(*(fit.get_robustcov_results(kind, **stated) for fit in (absorbed, dummies)), data)


@pytest.mark.parametrize("seed", range(36))
def test_absorbing_equals_dummies(seed):
    compare(seed)
