"""Steps of a textbook's chapters on limited responses, as their readers write them."""

import numpy as np
import pytest
from statsmodels.datasets import anes96

import glmle


@pytest.fixture(scope="module")
def voters():
    data = anes96.load_pandas().data
    return data.assign(side=np.select([data.PID < 2, data.PID < 5], ["left", "centre"], "right"))


@pytest.mark.parametrize("shuffled", [False, True])
def test_vuong_compares_an_ordered_and_a_multinomial_logit_of_labels(voters, shuffled):
    ordered = glmle.Ordered.from_formula("side ~ selfLR + age", voters, levels=["left", "centre", "right"]).fit()
    rows = voters.sample(frac=1, random_state=0) if shuffled else voters
    unordered = glmle.MNLogit.from_formula("side ~ selfLR + age", rows).fit()
    ratios = ordered.predict(voters) / unordered.predict(voters)
    gaps = np.log([ratios.loc[row, side] for row, side in voters.side.items()])
    expected = np.sqrt(len(gaps)) * gaps.mean() / gaps.std(ddof=1)

    assert glmle.vuong(ordered, unordered)["statistic"] == pytest.approx(expected)
    assert glmle.vuong(unordered, ordered)["statistic"] == pytest.approx(-expected)
    with pytest.raises(glmle.DataError, match="not nested"):
        glmle.lr_test(ordered, unordered)


def test_a_power_is_named_as_the_formula_wrote_it(voters):
    fit = glmle.Probit.from_formula("vote ~ age + I(age^2)", voters).fit()
    expected = fit.wald_test(np.eye(3)[1:]).statistic

    assert fit.wald_test("age = 0, I(age^2) = 0").statistic == pytest.approx(expected)
    assert fit.wald_test(["age", "I(age^2)"]).statistic == pytest.approx(expected)
    assert "Square" in str(glmle.table([fit], keep="I(age^2)", rename={"I(age^2)": "Square"}))


def test_the_advice_for_a_lag_keeps_to_a_panel_s_units(voters):
    with pytest.raises(glmle.DataError, match=r"groupby\(id\)\.shift\(1\)"):
        glmle.Probit.from_formula("vote ~ lag(vote)", voters)
