"""An infinite effect decides a prediction only as far as the fitted rows make it outrun an infinite coefficient."""

import pickle

import numpy as np
import pandas as pd
import pytest
from absorbed_panels import MODELS, both, make_panel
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

    # An earlier file has no witnesses, but the products of each perfect level's least favoured row.
    earlier = fit._saved()
    limit = earlier.document["fit"]["effects"]["limit"]
    sides = np.sign(limit["priorities"])[:, None]
    limit["anchors"] = np.where(sides == 0, np.nan, sides * limit.pop("witnesses")["anchors"][:, 1:])

    for each in (fit, pickle.loads(pickle.dumps(fit)), pickle.loads(pickle.dumps(earlier))):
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


@pytest.mark.parametrize(
    "name, slopes, factors, seed",
    [
        ("logit", "x", ["unit", "year"], 1),
        ("logit", "x + flag + other", ["unit", "year"], 1),
        ("poisson", "x + flag + other", ["unit"], 10),
        ("poisson", "x + flag", ["unit", "year"], 5),
        ("tobit", "x", ["unit", "year", "firm"], 3),
    ],
)
def test_new_combinations_of_levels_and_separating_columns_predict_as_the_dummies_do(name, slopes, factors, seed):
    data, rng = make_panel(seed, units=16, periods=4 + seed % 3, islands=1 + seed % 2), np.random.default_rng(seed)
    is_zero = data[MODELS[name][1]] == 0
    data["other"] = is_zero * (rng.random(len(data)) < 0.1) * rng.integers(1, 3, len(data))
    absorbed, dummies = (model.fit() for model in both(name, data, slopes, factors))
    new = data.sample(150, replace=True, random_state=0).reset_index(drop=True)
    new.loc[:70, "year"] = rng.choice(data.year, 71)
    new = new.assign(flag=new.unit % 3 + rng.choice([-1, 0, 0, 1, 2], 150), other=rng.choice([0, 0, 1, 2], 150))
    expected, without_rows = dummies.predict(new), pickle.loads(pickle.dumps(absorbed))
    without_rows.remove_data()

    assert expected.isna().any()
    for fit in (absorbed, without_rows):
        assert_allclose(fit.predict(new), expected, rtol=1e-5)
        assert_allclose(fit.predict(data), dummies.predict(), rtol=1e-5)


def test_an_infinite_effect_decides_nothing_that_another_could_take_over():
    """Unit c has only ones, but only in year 3, which has only ones too. So its own effect may be anything."""
    data = pd.DataFrame({"unit": list("aabbacd"), "year": [1, 2, 1, 2, 3, 3, 1], "y": [0, 1, 1, 0, 1, 1, 1]})
    fit = glmle.Logit.from_formula("y ~ 1 | unit + year", data).fit()

    assert_allclose(fit.predict({"unit": list("ccddb"), "year": [1, 3, 2, 3, 3]}), [np.nan, 1, 1, 1, 1])
