"""The design, which is never built, against patsy's."""

import numpy as np
import pandas as pd
import patsy
import pytest
from catalogue import make_data
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import glmle

FACTORS = [
    "x", "z", "g", "flag", "C(k)", "C(firm)", "np.log(z)", "I(x ** 2)", "I(x > 0)", "center(z)", "standardize(x)",
    "bs(z, df=4)", "cr(x, df=3)", "C(g, Sum)", "C(k, Poly)", "C(g, Helmert)", "C(k, Diff)", "C(g, Treatment('b'))",
    "C(k, levels=[4, 3, 2, 1])", "Q('w')", "center(np.log(standardize(z) + 5))", "I(k * f)", "C(k // 2)",
    "te(cr(x, df=3), cc(z, df=3))",
]  # fmt: skip
TERMS = st.tuples(st.sampled_from([":", "*", "/"]), st.lists(st.sampled_from(FACTORS), min_size=1, max_size=2))
FORMULAS = st.builds(
    lambda intercept, terms: " + ".join([intercept, *(operator.join(factors) for operator, factors in terms)]),
    st.sampled_from(["1", "0"]),
    st.lists(TERMS, min_size=1, max_size=4),
)
SAMPLES = [make_data(120), make_data(2500)]


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(FORMULAS, st.sampled_from([0, 1]))
def test_generated_formulas_have_patsys_names_and_products(rhs, size):
    data = SAMPLES[size]
    expected = patsy.dmatrix(rhs, data)
    matrix, model = np.asarray(expected), glmle.Normal.from_formula(f"real ~ {rhs}", data, sigma="w")
    beta = np.random.default_rng(0).normal(size=matrix.shape[1])
    weighted = matrix.T / data.w.to_numpy() ** 2

    assert model.exog_names == expected.design_info.column_names
    assert_allclose(model.exog, matrix, atol=1e-11)
    assert_allclose(model.score(beta), weighted @ (data.real - matrix @ beta), rtol=1e-9, atol=1e-7)
    assert_allclose(model.hessian(beta), -weighted @ matrix, rtol=1e-9, atol=1e-8)
    assert_allclose(model.predict(beta, data.tail(7)), matrix[-7:] @ beta, atol=1e-9)
    assert model.df_resid == len(data) - np.linalg.matrix_rank(matrix / (1e-9 + np.abs(matrix).max(axis=0)), tol=1e-8)


def test_large_factors_and_their_cross_products():
    rng = np.random.default_rng(1)
    data = make_data(14_000).assign(a=rng.integers(330, size=14_000), b=rng.integers(40, size=14_000))
    model = glmle.Normal.from_formula("real ~ x + C(a) + C(b) + C(b):z", data, scale="~ C(b) + x")
    mean, scale = (np.asarray(patsy.dmatrix(rhs, data)) for rhs in ("x + C(a) + C(b) + C(b):z", "C(b) + x"))
    residual, width = data.real.to_numpy(), mean.shape[1]

    hessian = model.hessian(np.zeros(model.nparams))

    assert_allclose(hessian[:width, :width], -mean.T @ mean, atol=1e-7)
    assert_allclose(hessian[:width, width:], -2 * (mean.T * residual) @ scale, atol=1e-7)


@pytest.mark.parametrize("rhs", ["x + C(a)", "0 + C(a) + g + x", "C(a) + C(a // 2) + x"])
def test_a_large_factor_gives_the_dense_fit(rhs):
    data = make_data(4000).assign(a=np.arange(4000) % 400)
    fit = glmle.GLM.from_formula(f"real ~ {rhs}", data).fit()
    matrix = fit.model.exog[:, fit.params.notna()]

    assert_allclose(fit.params.dropna(), np.linalg.lstsq(matrix, data.real, rcond=None)[0], atol=1e-9)
    assert_allclose(fit.bse.dropna() ** 2, fit.scale * np.diag(np.linalg.inv(matrix.T @ matrix)))


def test_names_come_from_the_callers_scope(data):
    cut, outside = 0.5, data.z.to_numpy()  # noqa: F841

    def double(values):
        values *= 2
        return values

    before = data.copy()
    fit = glmle.Logit.from_formula("binary ~ double(x) + I(x > cut) + outside", data).fit()
    plain = glmle.Logit.from_formula("binary ~ I(2 * x) + I(x > 0.5) + z", data).fit()

    assert_allclose(fit.params, plain.params)
    pd.testing.assert_frame_equal(data, before)


def test_columns_may_have_the_names_of_functions(data):
    odd = data.rename(columns={"x": "C", "z": "log", "w": "my weight", "o": "a'b"})
    fit = glmle.Logit.from_formula('binary ~ C + log(log) + C(k) + Q("a\'b")', odd, weights="my weight").fit()

    assert_allclose(
        fit.params, glmle.Logit.from_formula("binary ~ x + log(z) + C(k) + o", data, weights="w").fit().params
    )


def test_integer_powers_do_not_wrap(data):
    data = data.assign(income=(1e7 * data.z).astype(np.int64))

    assert_allclose(
        glmle.Logit.from_formula("binary ~ I(income ** 3)", data).exog[:, 1], data.income.astype(float) ** 3
    )


def test_a_columns_mean_is_remembered_for_new_rows(data):
    fit = glmle.Logit.from_formula("binary ~ I((x - x.mean()) / np.std(x))", data).fit()

    assert_allclose(fit.predict(data.head(2)), fit.fittedvalues.head(2))


@pytest.mark.parametrize(
    "term", ["x.map(lambda v: max(v, 0))", "np.array([max(v, 0) for v in x])", "np.max([x, 0 * x], axis=0)"]
)
def test_a_maximum_for_each_row_is_not_a_summary(data, term):
    assert_allclose(glmle.Logit.from_formula(f"binary ~ {term}", data).exog[:, 1], data.x.clip(0))


def test_a_term_that_reads_another_frame_cannot_predict(data):
    fit = glmle.Logit.from_formula("binary ~ data.x", data).fit()

    with pytest.raises(glmle.DataError, match="reads no column"):
        fit.predict(data.assign(x=0))


def test_a_lag_is_taken_before_rows_are_dropped(data):
    data.loc[10, "z"] = np.nan
    lagged = glmle.Logit.from_formula("binary ~ x.shift(1) + z", data).fit()

    assert_allclose(
        lagged.params, glmle.Logit.from_formula("binary ~ l + z", data.assign(l=data.x.shift(1))).fit().params
    )
    assert lagged.nobs == len(data) - 2
