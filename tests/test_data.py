"""Data as users have it gives the clean fit, or an error that names the cause."""

import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catalogue import MODELS, assert_same_fit, build, make_data
from numpy.testing import assert_allclose

import glmle

FORMULA = "binary ~ x + I(x > 0) + log(z) + g + flag + C(k) + k:z"


def with_gaps(data):
    gaps = data.astype({"flag": object, "g": object, "k": object})
    for row, column in enumerate(["x", "g", "flag", "k", "binary"]):
        gaps[column] = gaps[column].where(gaps.index != row, np.nan)
    return gaps


def arrow_dictionary(column):
    return pd.arrays.ArrowExtensionArray(pa.array(column, from_pandas=True).dictionary_encode())


CONVERSIONS = {
    "objects": lambda d: d.astype(object),
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda d: d.astype({"g": "category", "k": "category"}).assign(k=d.k),
    "arrow dictionary": lambda d: d.assign(g=arrow_dictionary(d.g)),
    "decimals": lambda d: d.assign(z=d.z.map(decimal.Decimal)),
    "sparse": lambda d: d.astype({"x": pd.SparseDtype(float)}),
    "polars": lambda d: pl.from_pandas(d.convert_dtypes()),
    "polars categorical": lambda d: pl.from_pandas(d.convert_dtypes()).cast({"g": pl.Categorical}).lazy(),
    "dict": lambda d: d.to_dict("list") | {"k": d.k.to_numpy()},
    "repeated labels": lambda d: d.set_axis(np.arange(len(d)) % 7),
    "multi-index": lambda d: d.set_index(["firm", "f"]),
}  # fmt: skip


@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_any_dtype_with_gaps_gives_the_clean_fit(data, conversion):
    converted = CONVERSIONS[conversion](with_gaps(data))
    fit = glmle.Logit.from_formula(FORMULA, converted, weights="w").fit()
    clean = glmle.Logit.from_formula(FORMULA, data.iloc[5:], weights="w").fit()

    assert list(fit.params.index) == list(clean.params.index)
    assert_same_fit(fit, clean)
    assert_allclose(fit.predict(converted), [np.nan] * 4 + list(clean.predict(data.iloc[4:])))
    assert_allclose(fit.get_margeff().margeff, clean.get_margeff().margeff, rtol=1e-7)
    assert "5 rows were dropped" in str(fit.summary())


def test_many_object_strings_with_equal_text_are_one_level():
    data = make_data(5000)
    copies = np.array([text + "!" for text in "abcabc"], dtype=object)
    odd = data.assign(
        g=pd.Series(copies[data.g.map("abc".index).to_numpy(int) + 3 * data.flag.to_numpy()], dtype=object)
    )

    assert_same_fit(build("logit", odd).fit(), build("logit", data).fit())


def test_explicit_handling_of_missing_values_keeps_the_rows(data):
    data.loc[:30, "x"] = np.nan

    assert glmle.Logit.from_formula("binary ~ x.fillna(0) + x.isna()", data).nobs == len(data)


@pytest.mark.parametrize("name", MODELS)
def test_frequency_weights_are_repeated_rows(data, name):
    data.loc[:4, "f"] = 0
    weighted, repeated = (
        build(name, data, freq_weights="f").fit(),
        build(name, data.loc[data.index.repeat(data.f)]).fit(),
    )

    assert_same_fit(weighted, repeated, rtol=1e-6)
    assert_allclose([weighted.bic, weighted.llnull], [repeated.bic, repeated.llnull])
    assert_allclose(weighted.get_margeff().margeff_se, repeated.get_margeff().margeff_se, rtol=1e-5)
    for kind, options in [("HC1", {}), ("opg", {}), ("HAC", {"maxlags": 3}), ("cluster", {"groups": "firm"})]:
        first, second = (fit.get_robustcov_results(kind, **options).bse for fit in (weighted, repeated))
        assert_allclose(first, second, rtol=1e-6)


def test_transforms_learn_from_the_repeated_rows(data):
    rhs = "standardize(x) + bs(z, df=5) + I(w - w.mean())"

    assert_same_fit(
        build("logit", data, rhs, freq_weights="f").fit(),
        build("logit", data.loc[data.index.repeat(data.f)], rhs).fit(),
    )


def test_later_edits_do_not_reach_the_model(data):
    weights, exog, endog = (
        data.w.to_numpy(copy=True),
        data[["x", "z"]].to_numpy(copy=True),
        data.binary.to_numpy(copy=True),
    )
    models = [
        build("logit", data, weights=weights),
        glmle.Logit(endog, exog),
        glmle.Logit(data.binary, data[["x", "z"]]),
    ]
    before = [np.asarray(model.fit().params) for model in models]

    data.loc[:, "x"] *= 3
    data.iloc[:50, data.columns.get_loc("binary")] = 1
    weights[:50], exog[:50], endog[:50] = 9, 0, 1

    for model, params in zip(models, before):
        assert_allclose(model.fit().params, params, rtol=0)


def test_arrays_in_give_arrays_out(data):
    exog = np.column_stack([data.x, np.ones(len(data)), data.z])
    fit, labelled = glmle.Tobit(data.hours.to_numpy(), exog).fit(), build("tobit", data, "x + z").fit()

    assert fit.model.exog_names == ["x1", "const", "x2", "log_scale"]
    assert type(fit.params) is type(fit.fittedvalues) is type(fit.conf_int()) is np.ndarray
    assert_allclose(fit.params, labelled.params.iloc[[1, 0, 2, 3]])
    assert_allclose([fit.llnull, *fit.predict(exog[0])], [labelled.llnull, labelled.fittedvalues[0]])
    assert_allclose(fit.get_margeff().margeff, labelled.get_margeff().margeff)


def test_labelled_arrays_are_matched_by_index_and_name(data):
    exog = data[["x", "z"]].assign(const=1.0)
    fit = glmle.Poisson(data["count"], exog[::-1], exposure=data.w[::-1]).fit()

    assert_allclose(fit.params[["const", "x", "z"]], build("poisson", data, "x + z + offset(log(w))").fit().params)
    assert_allclose(fit.predict(exog[["z", "const", "x"]], exposure=data.w), fit.fittedvalues)


@pytest.mark.parametrize(
    "subset", ["z > 2", lambda d: d.z > 2, lambda d: (d.z > 2).to_numpy(), lambda d: d.index[d.z > 2]]
)
def test_subset(data, subset):
    chosen = subset(data) if callable(subset) else subset
    fit = build("logit", data, subset=chosen, offset=data.o.to_numpy()).fit(
        cov_type="cluster", cov_kwds={"groups": data.firm.to_numpy()}
    )

    assert_same_fit(
        fit, build("logit", data[data.z > 2], offset="o").fit(cov_type="cluster", cov_kwds={"groups": "firm"})
    )


@pytest.mark.parametrize(
    "labels, success",
    [(["No", "YES"], None), (["false", "True"], None), (["b", "a"], "a"), ([2, 1], 1), ([False, True], None)],
)
def test_success_label(data, labels, success):
    fit = glmle.Logit.from_formula("y ~ x", data.assign(y=np.array(labels)[data.binary]), success=success).fit()

    assert_same_fit(fit, build("logit", data, "x").fit())
    assert f"Success is y = {labels[1]!r}" in str(fit.summary())


@pytest.mark.parametrize(
    "cls, formula, options, message",
    [
        (glmle.Logit, "binary ~ flg", {}, "no column 'flg'. Did you mean 'flag'"),
        (glmle.Logit, "binary ~ log(id)", {}, "no column 'id'"),
        (glmle.Logit, "binary ~ x", {"wieghts": "w"}, "no option 'wieghts'. Did you mean 'weights'"),
        (glmle.Logit, "binary ~ x", {"weights": "o"}, "o is a negative weight in rows"),
        (glmle.Logit, "binary ~ x", {"weights": 0}, "no rows"),
        (glmle.Logit, "binary ~ x", {"weights": [1, 2]}, "one value for each"),
        (glmle.Logit, "binary ~ x", {"freq_weights": "w"}, "w is not a whole number"),
        (glmle.Logit, "binary ~ x", {"exposure": "w"}, "log link"),
        (glmle.Logit, "binary ~ x", {"subset": "x > 99"}, "no rows"),
        (glmle.Logit, "binary ~ gap", {"missing": "raise"}, "gap is missing in row 3"),
        (glmle.Logit, "binary ~ void", {}, "void is missing in 300 of 300"),
        (glmle.Logit, "binary ~ log(x)", {}, r"log\(x\) is not a number in rows"),
        (glmle.Logit, "binary ~ np.sqrt(x)", {}, r"sqrt\(x\) is not a number in rows"),
        (glmle.Logit, "binary ~ log(hours)", {}, r"log\(hours\) is infinite"),
        (glmle.Logit, "binary ~ I(x * 1e200)", {}, "Change its units"),
        (glmle.Logit, "binary ~ mixed", {}, "mixes numbers with text"),
        (glmle.Ordered, "binary ~ x | g", {}, r"no part after '\|'"),
        (glmle.Logit, "binary ~ x", {"subset": pl.col("x") > 0}, "polars expression"),
        (glmle.Censored, "time ~ x", {"truncate_left": "time"}, "at or below its truncation bound"),
        (glmle.Logit, "binary ~ x +", {}, "cannot be read"),
        (glmle.Logit, "binary ~ C(g, Treatment('q'))", {}, "contrasts of C"),
        (glmle.Logit, "binary ~ C(g, levels=['a', 'b'])", {}, "does not know, 'c'"),
        (glmle.Logit, "~ x", {}, "no response"),
        (glmle.Logit, "g ~ x", {}, "more than two values"),
        (glmle.Logit, "k ~ x", {}, "k is neither 0 nor 1"),
        (glmle.Poisson, "w ~ x", {}, "w is not a whole number.*quasipoisson"),
        (glmle.Poisson, "I(-k) ~ x", {}, "negative count"),
        (glmle.Gamma, "hours ~ x", {}, "hours must be positive"),
        (glmle.Normal, "g ~ x", {}, "g must be numeric"),
        (glmle.GLM, "hours ~ x", {"family": "gamma"}, "hours must be positive"),
        (glmle.GLM, "w ~ x", {"family": "binomial", "weights": "k"}, "proportion outside"),
        (glmle.GLM, "w ~ x", {"family": "poison"}, "Did you mean 'poisson'"),
        (glmle.Tobit, "real ~ x", {}, "real has negative values"),
        (glmle.Tobit, "hours ~ x", {"left": 2, "right": 1}, "not below the right limit"),
        (glmle.Tobit, "hours ~ x", {"left": "gap"}, "gap is missing in row 3.*inf"),
        (glmle.Tobit, "hours ~ x", {"scale": 2}, "scale= must be text"),
        (glmle.Censored, "upper + lower ~ x", {}, "above its upper bound"),
        (glmle.Censored, "lower + upper ~ x", {"event": "died"}, "contradicts"),
        (glmle.Censored, "time ~ x", {"event": "died", "right": 1}, "says exact, but a limit"),
        (glmle.Censored, "time ~ x", {"truncate_left": 1}, "below its truncation bound"),
        (glmle.Censored, "time ~ x", {"dist": "weibull", "shape": "~ x"}, "use scale="),
        (glmle.Censored, "real ~ x", {"dist": "weibull", "event": "died"}, "real is negative"),
    ],
)
def test_bad_input_names_its_cause(data, cls, formula, options, message):
    data = data.assign(gap=data.x.where(data.index != 3), void=np.nan, mixed=[1, "n/a"] * 150)

    with pytest.raises(glmle.DataError, match=message):
        cls.from_formula(formula, data, **options).fit()


def test_an_identifier_is_refused_as_a_factor():
    data = pd.DataFrame({"y": np.arange(6000) % 2, "id": np.arange(6000).astype(str), "a": np.arange(6000) % 200})

    with pytest.raises(glmle.DataError, match=r"term id .* limit of 5,000"):
        glmle.Logit.from_formula("y ~ id", data)
    with pytest.raises(glmle.DataError, match=r"limit of 5,000 columns: the term C\(a\):C\(a \+ 1\)"):
        glmle.Logit.from_formula("y ~ C(a):C(a + 1)", data)
