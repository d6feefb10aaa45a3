"""Values keep their meaning: in their own precision, when some are missing, and whatever changes after the fit."""

import pickle
import types

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from catalogue import assert_same_fit, build, make_data
from numpy.testing import assert_allclose

import glmle
from glmle.design.table import Table, copies_on_write
from glmle.design.values import as_numbers
from glmle.storage.format1_expressions import upgrade_expression
from glmle.storage.variables import read_expression

GLM, Logit, Tobit, Censored = (cls.from_formula for cls in (glmle.GLM, glmle.Logit, glmle.Tobit, glmle.Censored))


@pytest.mark.parametrize(
    "formula, narrow, options",
    [
        ("y ~ x", {"y": "float32"}, {"left": 0.1, "right": 0.7}),
        ("y ~ x", {"y": "Float32"}, {"left": "floor", "right": 0.7}),
        ("y ~ x", {"floor": "float32", "cap": "float32"}, {"left": "floor", "right": "cap"}),
        ("log(y) ~ x", {"y": "float32"}, {"left": np.log(0.1), "right": "log(cap)"}),
        ("y ~ x", {"y": "float32"}, {"left": 0.1, "right": 0.7, "truncate_right": 5}),
        ("y + same ~ x", {"y": "float32"}, {}),
    ],
)
def test_a_float32_value_is_at_its_limit(data, formula, narrow, options):
    data = data.assign(y=data.real.clip(0.1, 0.7), floor=0.1, cap=0.7).assign(same=lambda d: d.y)

    assert_same_fit(*(Censored(formula, each, **options).fit() for each in (data.astype(narrow), data)), rtol=1e-5)


@pytest.mark.parametrize(
    "term", ["C(dose)", "cut(dose, c(0, 0.1, 1))", "pd.cut(dose, [0, 0.1, 1])", "dose.between(0, 0.1)", "dose.gt(0.1)"]
)
def test_a_float32_column_compares_as_it_was_written(data, term):
    data = data.assign(dose=data.k / 10)
    narrow = data.astype({"dose": "float32"})
    single, double = (Logit(f"binary ~ {term}", each).fit() for each in (narrow, data))

    assert_allclose(single.predict(data), double.fittedvalues)
    assert_allclose(double.predict(narrow), double.fittedvalues)


@pytest.mark.parametrize("dtype", ["int64", "uint64", "object", "Int64"])
def test_large_integers_neither_round_nor_wrap(data, dtype):
    ids = (data.k.astype(object) + (2**63 if dtype == "uint64" else 2**62)).astype(dtype)
    model = Logit("binary ~ C(id) + I(id % 3) + I(id^2 / 1e37) + log(id)", data.assign(id=ids))

    assert_allclose(model.exog[:, 1:4], pd.get_dummies(data.k).iloc[:, 1:].astype(float))
    assert_allclose(model.exog[:, 4:], [[int(v) % 3, int(v) ** 2 / 1e37, np.log(float(v))] for v in ids])


DATES = {
    "datetime": lambda days: days,
    "seconds": lambda days: days.astype("datetime64[s]"),
    "zoned": lambda days: days.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "objects": lambda days: days.dt.date,
    "arrow": lambda days: days.astype("timestamp[s][pyarrow]").astype("date32[pyarrow]"),
}


@pytest.mark.parametrize("kind", DATES)
@pytest.mark.parametrize("rhs", ["day", "ns(day, 2)", "I(day - day.min())", "log(day)", "ifelse(flag, day, 19000)"])
def test_a_date_is_its_days_since_1970(data, kind, rhs):
    numbers = data.assign(day=(19_000 + data.firm).where(data.index != 3))
    dated = numbers.assign(day=DATES[kind](pd.to_datetime(numbers.day, unit="D")))
    fit = Logit(f"binary ~ {rhs}", dated).fit()

    assert_same_fit(fit, Logit(f"binary ~ {rhs}", numbers).fit(), rtol=1e-6)
    assert "days since 1970-01-01: day" in str(pickle.loads(pickle.dumps(fit)).summary())
    assert_allclose(fit.predict(dated[:2]), fit.fittedvalues[:2])
    with pytest.raises(glmle.DataError, match="day is text, but was a date"):
        fit.predict(dated.assign(day="2022-01-08"))


def test_a_duration_is_its_days_and_a_date_may_be_a_factor(data):
    timed = data.assign(time=pd.to_timedelta(24 * data.time, unit="h"), day=pd.to_datetime(data.k, unit="D"))
    fit = Censored("Surv(time, died) ~ C(day) + I(day > '1970-01-03'):x", pl.from_pandas(timed), dist="weibull").fit()

    assert_allclose(fit.llf, Censored("Surv(time, died) ~ C(k) + I(k > 2):x", data, dist="weibull").fit().llf)
    assert "Durations are in days: time" in str(fit.summary()) and "since 1970" not in str(fit.summary())


@pytest.mark.parametrize(
    "labels, culprit",
    [
        (["1,5", "2", "2,5"], "1,5"),
        (["$1,200", "$300"], r"\$1,200"),
        (["1.5", "2.5", "3.5*"], r"3.5\*"),
        (["1.5", "2", "<0.5"], "<0.5"),
        (["1", "2", "n/a"], "n/a"),
        (["12", "13 ", "14"], "13 "),
        ([f"{k / 4}" for k in range(12)], "0.0"),
        ([f"{k / 4}" for k in range(12)] + ["pending"], "pending"),
        (["north", "North", "south"], "North"),
        (["north", " north", "south"], " north"),
    ],
)
def test_mistyped_text_is_refused_unless_it_is_meant(data, labels, culprit):
    data = data.assign(v=np.resize(labels, len(data)))

    with pytest.raises(glmle.DataError, match=rf"'{culprit}'.*C\(v\)"):
        Logit("binary ~ x:v", data)
    assert Logit("binary ~ C(v)", data).nparams == len(labels)


@pytest.mark.parametrize(
    "labels", [["1", "2", "3+"], ["<5", "5-10", ">10"], ["01", "02", "10"], ["1", "2", "X"], ["<40", ">=40"]]
)
def test_labels_with_digits_are_still_labels(data, labels):
    assert Logit("binary ~ v", data.assign(v=np.resize(labels, len(data)))).nparams == len(labels)


@pytest.mark.parametrize("on_dask", [False, True])
@pytest.mark.parametrize(
    "condition, message",
    [
        ("g == 1", "number 1.*'a', 'b', 'c'"),
        ("g %in% c('a', 'B')", "no label is 'B', but one is 'b'"),
        ("~g.isin(['a '])", "no label is 'a '"),
        ("g > 1", "number 1"),
        ("g != k", "compares labels with the number"),
        ("k != '2'", "compares numbers.*text '2'"),
    ],
)
def test_a_comparison_that_no_label_could_meet_is_refused(data, on_dask, condition, message):
    data = dd.from_pandas(data, npartitions=2) if on_dask else data

    with pytest.raises(glmle.DataError, match=message):
        Logit("binary ~ x", data, subset=condition)
    with pytest.raises(glmle.DataError, match=message):
        Logit(f"binary ~ ifelse({condition}, x, 0)", data)


def test_a_comparison_is_judged_on_all_the_fitted_data(data):
    data = data.assign(g=data.g.replace("c", "A")).sort_values("g", ignore_index=True)
    fit = Logit("binary ~ I(g == 'a')", dd.from_pandas(data, npartitions=5), subset="!g %in% c('B', 'b', 'gone')").fit()

    assert fit.nobs == (data.g != "b").sum()
    assert_allclose(fit.predict({"g": ["A"]}), data.binary[data.g == "A"].mean())


@pytest.mark.parametrize("labels, order", [(["no", "yes"], [1, 0]), ([0, 1], [1, 0]), (["False", "True"], [1, 0])])
def test_the_order_of_categories_does_not_decide_success(data, labels, order):
    y = pd.Categorical(np.array(labels)[data.binary], np.array(labels)[order], ordered=True)

    assert_same_fit(Logit("y ~ x", data.assign(y=y)).fit(), build("logit", data, "x").fit())


@pytest.mark.parametrize(
    "term, kept",
    [
        ("center(np.where(flag, z, gappy))", lambda d: d.flag | d.gappy.notna()),
        ("cr(ifelse(flag, z, gappy), df=3)", lambda d: d.flag | d.gappy.notna()),
        ("z.where(flag, gappy)", lambda d: d.flag | d.gappy.notna()),
        ("z.where(gappy > 2, 0)", lambda d: d.gappy.notna()),
        ("z.clip(gappy)", lambda d: d.gappy.notna()),
        ("(gappy > 2).astype(int)", lambda d: d.gappy.notna()),
        ("gappy.map(lambda v: v > 2)", lambda d: d.gappy.notna()),
        ("np.array([v > 2 for v in gappy])", lambda d: d.gappy.notna()),
        ("np.digitize(gappy, [2])", lambda d: d.gappy.notna()),
        ("ifelse(x > 0, log(x), NA)", lambda d: d.x > 0),
        ("I(z - gappy.mean())", lambda d: d.z.notna()),
    ],
)
def test_a_row_is_dropped_if_its_value_could_depend_on_a_missing_one(data, term, kept):
    data = data.assign(gappy=data.z.where(data.k > 1))
    fit = GLM(f"real ~ {term}", data).fit()

    assert list(fit.fittedvalues.index) == list(data.index[kept(data)])
    assert_allclose(fit.predict(data), fit.fittedvalues.reindex(data.index), atol=1e-12)


@pytest.mark.parametrize(
    "subset", ["~g.isin(['a'])", "g.astype(str) != 'a'", "not g.str.startswith('a')", "g not in ['a']"]
)
def test_a_subset_leaves_out_a_row_whose_condition_is_missing(data, subset):
    data = data.assign(g=data.g.where(data.k > 1))

    assert Logit("binary ~ x", data, subset=subset).nobs == data.g.isin(["b", "c"]).sum()


def test_dropped_rows_are_blamed_for_a_sample_with_no_censoring_or_no_estimate(data):
    data = data.assign(wage=data.z.where(data.hours > 0))

    with pytest.warns(UserWarning, match=f"all {(data.hours == 0).sum()} were dropped.*wage is missing"):
        fit = Tobit("hours ~ wage", data).fit()
    assert "No censored row is left" in str(pickle.loads(pickle.dumps(fit)).summary())
    with pytest.raises(glmle.NoEstimateError, match="after dropping.*wage is missing"):
        Logit("I(hours > 0) ~ wage", data).fit()


def pair_mean(x, pair):
    return x.groupby(pair).transform("mean")


def capped(x):
    return np.minimum(x, np.sort(x)[-2:][0])


@pytest.mark.parametrize(
    "term", ["pair_mean(x, pair)", "capped(x)", "I(k %in% f)", "pd.cut(x, 3, labels=False)", "I(x + lag)"]
)
def test_dependence_on_other_rows_is_found_however_few_show_it(term):
    # Only the last two rows are a pair, and only one row is capped.
    data = make_data(3000).assign(pair=np.minimum(np.arange(3000), 2998))
    scope = globals() | {"lag": list(data.z)}
    fit = Logit(f"binary ~ {term}", data, eval_env=scope).fit()

    with pytest.raises(glmle.DataError, match="depends on other rows"):
        fit.predict(data[-1:])
    if "lag" not in term:
        with pytest.raises(glmle.DataError, match="depends on other rows"):
            Logit(f"binary ~ {term}", dd.from_pandas(data, npartitions=2), eval_env=scope)


def test_a_group_with_one_row_in_each_partition_is_still_a_group(data):
    panel = dd.from_pandas(data.assign(pair=np.arange(300) % 100), npartitions=3)

    with pytest.raises(glmle.DataError, match="depends on other rows"):
        Logit("binary ~ x", panel, subset="pair_mean(x, pair) > 0")


def test_an_option_given_after_the_fit_may_not_see_one_partition_at_a_time(data):
    frame = dd.from_pandas(data, npartitions=3)
    fit = build("poisson", frame, offset="o").fit()

    with pytest.raises(glmle.DataError, match="depends on other rows"):
        fit.get_robustcov_results("cluster", groups="cut(z, 9)")
    with pytest.raises(glmle.DataError, match="depends on other rows"):
        fit.predict(frame, offset="o - o.mean()").compute()


def test_a_function_that_changes_after_a_fit_on_dask_is_refused(data):
    powers = [2]
    fit = Logit("binary ~ f(z)", dd.from_pandas(data, npartitions=2), eval_env={"f": lambda z: z ** powers[0]}).fit()
    powers[0] = 3

    with pytest.raises(glmle.DataError, match="other values than it did"):
        fit.predict(data)


def test_a_new_label_has_no_place_in_a_fitted_order(data):
    fit = Logit("binary ~ I(g > 'a')", data.assign(g=pd.Categorical(data.g, list("cab"), ordered=True))).fit()

    with pytest.raises(glmle.DataError, match="'d', which has no place"):
        fit.predict({"g": ["d"]})


def test_objects_in_scope_may_change_after_the_fit(data):
    class Scaler:
        factor = 2.0

        def apply(self, x):
            return np.tanh(self.factor * x)

    config, table, scaler = types.SimpleNamespace(inner=types.SimpleNamespace(power=2)), {"cuts": [2.0]}, Scaler()
    scaler.factor = 3.0
    fit = Logit("binary ~ I(z^config.inner.power) + I(z > table['cuts'][0]) + scaler.apply(x)", data).fit()
    config.inner.power, table["cuts"][0], scaler.factor = 5, 2.5, 0.1

    assert_allclose(fit.predict(data), fit.fittedvalues)


EDITS = {
    "one value": lambda x: x.__setitem__(7, 0.5),
    "signs": lambda x: np.negative(x, out=x),
    "one sign": lambda x: x.__setitem__(7, -x[7]),
    "a swap": lambda x: x.__setitem__([7, 8], x[[8, 7]]),
    "a swap in the last rows": lambda x: x.__setitem__([-3, -2], x[[-2, -3]]),
    "order": lambda x: x.sort(),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("size", [300, 30_000])
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_the_array_behind_a_frame_is_copied_or_watched(edit, size, library):
    arrays = {name: column.to_numpy(copy=True) for name, column in make_data(size)[["real", "x"]].items()}
    frame = pd.DataFrame(arrays, copy=False) if library == "pandas" else pl.DataFrame(arrays)
    fit = GLM("real ~ x", frame).fit()
    expected = GLM("real ~ x", frame).fit().predict(which="linear")
    EDITS[edit](arrays["x"])

    if size > 300 and (library == "polars" or copies_on_write()):
        with pytest.raises(glmle.DataError, match="behind x has been changed"):
            fit.predict(which="linear")
    else:
        assert_allclose(fit.predict(which="linear"), expected, rtol=1e-12)


def test_a_dask_frame_may_be_edited_but_its_files_may_not(data, tmp_path):
    for k in range(2):
        data[k::2].to_parquet(tmp_path / f"{k}.parquet")
    frame = dd.read_parquet(tmp_path / "*.parquet")
    fit = build("logit", frame).fit()
    frame["x"] = 0.0

    assert_same_fit(
        *(each.get_robustcov_results("cluster", groups="firm") for each in (fit, build("logit", data).fit()))
    )
    data[1::2].assign(x=data.x[1::2].to_numpy()[::-1]).to_parquet(tmp_path / "1.parquet")
    with pytest.raises(glmle.DataError, match="no longer gives the rows"):
        fit.get_robustcov_results("cluster", groups="firm")


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_row_wise_results_on_dask_line_up_with_their_frame(data, tmp_path, kind):
    data.loc[::9, "x"] = np.nan
    for k in range(4):
        getattr(data[k::4], f"to_{kind}")(tmp_path / f"{k}.{kind}", index=False)
    frame = getattr(dd, f"read_{kind}")(tmp_path / f"*.{kind}")
    fit = build("normal", frame).fit()
    results = {"p": fit.predict(frame), "fitted": fit.fittedvalues, "e": fit.resid_response}
    scored = frame.assign(**results, se=fit.get_prediction(frame).summary_frame()["se"]).compute()

    for found in (scored.p, scored.fitted, scored.real - scored.e):
        assert_allclose(found, fit.predict(scored))
    assert_allclose(scored.se, fit.get_prediction(scored).se)


@pytest.mark.parametrize("text", ["-flag * x", "x * (flag + died)", "k & f", "~k + -x", "(gappy != 2) | gappy.lt(1)"])
def test_an_expression_saved_by_0_1_0_still_means_what_pandas_does(data, text):
    columns = data.assign(gappy=data.z.where(data.k > 1))[["x", "flag", "died", "k", "f", "gappy"]]
    old = {"text": text, "columns": {name: name for name in columns}, "bare": False, "is_factor": False}
    expression = read_expression(upgrade_expression(old | {"scope": {}, "transforms": {}, "summaries": {}}))

    assert_allclose(as_numbers(expression.evaluate(Table.of(columns)), text), eval(text, dict(columns)).astype(float))
