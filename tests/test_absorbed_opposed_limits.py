"""An infinite effect decides a prediction only as far as the fitted rows make it outrun an infinite coefficient."""

import pickle

import numpy as np
import pandas as pd
import pytest
from absorbed_panels import both, make_panel
from numpy.testing import assert_allclose

import glmle

pytestmark = pytest.mark.filterwarnings("ignore::glmle.SeparationWarning")


def test_opposite_infinities_predict_nothing_unless_a_fitted_row_has_both():
    data = pd.DataFrame(
        {
            "unit": ["mixed"] * 3 + ["ones"] * 2 + ["treated ones"] * 2 + ["treated zeros"] * 2,
            "treated": [0, 0, 1, 0, 0, 0, 1, 1, 1],
            "y": [0, 1, 0, 1, 1, 1, 1, 0, 0],
        }
    )
    fit = glmle.Logit.from_formula("y ~ treated | unit", data).fit()
    new = pd.DataFrame({"unit": data.unit.unique()})

    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert_allclose(each.predict(new.assign(treated=0)), [0.5, 1, 1, np.nan])
        assert_allclose(each.predict(new.assign(treated=1)), [0, np.nan, 1, 0])
    assert_allclose(fit.predict(), [0.5, 0.5, *data.y[2:]])
    assert fit.margins(at={"treated": [0, 1]}).summary_frame().estimate.isna().all()


@pytest.mark.parametrize("name, seed", [("logit", 1), ("logit", 4), ("poisson", 3), ("tobit", 5)])
def test_predictions_at_other_values_of_a_separating_column_are_the_dummies(name, seed):
    data = make_panel(seed, units=20, periods=5)
    absorbed, dummies = (model.fit() for model in both(name, data, "x + flag", ["unit", "year"][: 1 + seed % 2]))
    new = pd.concat([data.assign(flag=data.unit % 3 + shift) for shift in (-1, 0, 1, 2)])

    assert dummies.predict(new).isna().any()
    assert_allclose(absorbed.predict(new), dummies.predict(new), rtol=1e-5)
