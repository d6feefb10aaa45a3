"""What a dot, and a name of the caller's, stand for when a fit is changed; and tables of such fits."""

import csv

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmle


@pytest.fixture(scope="module")
def rows():
    rng, n = np.random.default_rng(3), 240
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "v"])
    frame = frame.assign(g=rng.choice(list("abc"), n), id=np.arange(n) % 12, t=rng.uniform(1, 3, n))
    mean = frame.t * np.exp(0.4 * frame.x * frame.z + 0.3 * (frame.x + frame.z) + frame.id % 2)
    return frame.assign(y=rng.poisson(mean), time=rng.exponential(mean))


def poisson(formula, data, **options):
    return glmle.Poisson.from_formula(formula, data, eval_env=1, **options).fit()


@pytest.mark.parametrize("extra", ["offset(log(t))", "(1 | id)"])
@pytest.mark.parametrize(
    "change, terms", [(".^2", "x * z"), (". * v", "(x + z) * v"), ("v * .", "v * (x + z)"), (". / v", "x + z + x:z:v")]
)
def test_a_dot_crosses_only_the_terms(rows, extra, change, terms):
    changed = poisson(f"y ~ x + z + {extra}", rows).update(f". ~ {change}")

    pd.testing.assert_series_equal(changed.params, poisson(f"y ~ {terms} + {extra}", rows).params)


def test_a_dot_crosses_no_strata_or_clusters(rows):
    def fitted(terms):
        return glmle.Censored.from_formula(f"time ~ {terms} + strata(g) + cluster(id)", rows, dist="weibull").fit()

    assert_allclose(fitted("x + z").update("~ .^2").bse, fitted("x * z").bse)


def test_step_searches_the_interactions_of_a_model_with_an_offset(rows):
    expected = poisson("y ~ x * z + offset(log(t))", rows).llf

    assert_allclose(poisson("y ~ x + z + offset(log(t))", rows).step("~ .^2").llf, expected)
    assert_allclose(poisson("y ~ offset(log(t))", rows).update("~ . * x * z").llf, expected)


@pytest.mark.parametrize("new_data", [False, True])
def test_old_terms_keep_the_callers_value_and_new_ones_read_todays(rows, new_data):
    k = 0
    fit = poisson("I(y + k) ~ I(x > k) + offset(k * v) | I(id > k)", rows)
    k = 1  # noqa: F841
    changed = fit.update("~ . + I(z > k)", data=rows if new_data else None, subset="v < k")
    expected = poisson("y ~ I(x > 0) + I(z > 1) | I(id > 0)", rows, subset="v < 1")

    assert_allclose(changed.params, expected.params)
    assert_allclose(changed.update(data=rows).params, expected.params)
    assert_allclose(fit.add1("~ . + I(z > k)").aic, fit.update("~ . + I(z > 1)").aic)


def test_an_option_given_again_reads_todays_value(rows):
    k = 0
    fit = poisson("y ~ x", rows, offset="k * z")
    k = 1  # noqa: F841

    assert_allclose(fit.update(offset="k * z").params, poisson("y ~ x", rows, offset="z").params)
    assert_allclose(fit.update().params, poisson("y ~ x", rows).params)


def test_a_name_that_is_gone_keeps_its_value(rows):
    fit = glmle.Poisson.from_formula("y ~ I(x > k)", rows, eval_env={"k": 1}).fit()

    assert_allclose(fit.update("~ . + I(z > k)").params, poisson("y ~ I(x > 1) + I(z > 1)", rows).params)


def test_a_function_that_hides_a_built_in_one_is_named(rows):
    with pytest.raises(glmle.DataError, match="Your own function c hides"):
        glmle.Poisson.from_formula("y ~ cut(x, c(-9, 0, 9))", rows, eval_env={"c": lambda only: only})


@pytest.mark.parametrize("keep", ["x:g", "g:x"])
def test_an_interaction_has_one_row_in_a_table_however_it_is_written(rows, keep):
    fits = [poisson("y ~ x * g", rows), poisson("y ~ g * x + z", rows)]
    table = glmle.table(fits, keep=keep, stars=False, statistics=[], rename={"g[T.c]:x": "Slope in c"})
    shown = [row for row in csv.reader(table.as_csv().splitlines()) if len(row) > 1 and row[0]]

    assert shown == [
        [label, f"{fits[0].params[f'x:g[T.{level}]']:.3f}", f"{fits[1].params[f'g[T.{level}]:x']:.3f}"]
        for label, level in [("x:g[T.b]", "b"), ("Slope in c", "c")]
    ]


@pytest.mark.parametrize("new_data", [False, True])
def test_an_old_factor_keeps_its_reference_and_levels(rows, new_data):
    base, order = "b", [True, False]
    fit = poisson("y ~ C(g, Treatment(base)) + C(x > 0, levels=order)", rows)
    base, order = "c", [False, True]  # noqa: F841

    pd.testing.assert_series_equal(fit.update(data=rows if new_data else None).params, fit.params)
