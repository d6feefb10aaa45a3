"""R's functions keep every argument, and values keep their meaning on their way through a function."""

import datetime
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow
import pytest
from catalogue import assert_same_fit
from numpy.testing import assert_allclose, assert_array_equal

import glmle
from glmle.design.binding import bind
from glmle.design.expression import Unavailable
from glmle.design.table import Table
from glmle.design.values import as_numbers
from glmle.storage.format1_expressions import upgrade_expression
from glmle.storage.variables import read_expression

GLM = glmle.GLM.from_formula


def values_of(text, data):
    table = Table.of(data)
    return bind(text, table, {}).evaluate(table, learn=True)


def numbers_of(text, data):
    return as_numbers(values_of(text, data), text)


def test_rounding_near_a_tie_is_rs_but_a_file_of_format_1_keeps_its_own():
    near_ties = {"x": [0.15, 0.25, 0.35, 0.45, 1.15, -0.15, np.nan]}
    old = {"text": "round(x, 1)", "columns": {"x": "x"}, "bare": False, "is_factor": False}
    upgraded = read_expression(upgrade_expression(old | {"scope": {}, "transforms": {}, "summaries": {}}))

    # As R 4.5 prints them.
    assert_array_equal(numbers_of("round(x, 1)", near_ties), [0.1, 0.2, 0.3, 0.4, 1.1, -0.1, np.nan])
    assert_array_equal(upgraded.evaluate(Table.of(near_ties)), np.round(near_ties["x"], 1))


@pytest.mark.parametrize(
    "text, count",
    [("ifelse(keep, id, 0)", 4), ("pmax(id, 0)", 4), ("pmin(id, 2^60 + 3)", 3), ("as.integer(id)", 4), ("id", 4)],
)
def test_large_identifiers_stay_apart(text, count):
    columns = {"id": [2**60 + 1, 2**60 + 2, 2**60 + 3, 2**60 + 4, None], "keep": [True, True, True, False, True]}
    labels = values_of(f"factor({text})", columns)

    assert len(labels.levels) == count and labels.codes[-1] == -1


def test_large_identifiers_that_a_function_rounds_are_refused(data):
    data = data.assign(id=2**60 + data.firm)

    with pytest.raises(glmle.DataError, match="rounds id"):
        GLM("real ~ factor(floor(id))", data)


@pytest.mark.parametrize(
    "text",
    [
        "abs(dose) > 0.3",
        "-dose < -0.3",
        "pmin(dose, 0.3) == 0.3",
        "ifelse(first, 0.1, dose) %in% c(0.1, 0.3)",
        "np.maximum(dose, 0.2).between(0.2, 0.3)",
        "dose.fillna(0) <= 0.3",
        "as.character(dose) == '0.1'",
        "cut(as.numeric(dose), c(0, 0.3, 1), labels = FALSE)",
        "findInterval(dose, c(0.3, 0.7))",
    ],
)
def test_float32_values_that_are_only_picked_compare_as_they_were_written(text):
    wide = pd.DataFrame({"dose": np.arange(1, 10) / 10, "first": np.arange(9) == 0})

    assert_array_equal(numbers_of(text, wide.astype({"dose": "float32"})), numbers_of(text, wide))


STORAGE = {
    "numpy": lambda days: days,
    "timestamps": lambda days: days.astype(object),
    "dates": lambda days: days.dt.date,
    "arrow": lambda days: days.astype("timestamp[us][pyarrow]"),
    "arrow dates": lambda days: days.astype("timestamp[us][pyarrow]").astype("date32[pyarrow]"),
    "zoned": lambda days: days.dt.tz_localize("Asia/Tokyo"),
}


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize(
    "text, expected",
    [
        ("as.numeric(end - day)", [14, 7, np.nan]),
        ("as.numeric(end - day, units = 'weeks')", [2, 1, np.nan]),
        ("difftime(end, day, units = 'hours')", [336, 168, np.nan]),
        ("day >= '2020-01-08'", [0, 1, np.nan]),
        ("day == as.Date('2020-01-08')", [0, 1, np.nan]),
        ("day + 7 > as.Date('2020-01-10')", [0, 1, np.nan]),
        ("end - day > 10", [1, 0, np.nan]),
        ("day %in% c('2020-01-08', '2021-01-01')", [0, 1, 0]),
        ("day %in% as.Date(c('2020-01-08', '2021-01-01'))", [0, 1, 0]),
        ("day > paste0('2020-01-0', nchar(format(end, '%Y')))", [0, 1, np.nan]),
        ("day.isin(['2020-01-08'])", [0, 1, np.nan]),
        ("as.numeric(format(day, '%d'))", [1, 8, np.nan]),
    ],
)
def test_dates_mean_the_same_however_they_are_stored(storage, text, expected):
    columns = {"day": ["2020-01-01", "2020-01-08", None], "end": ["2020-01-15"] * 3}
    dated = pd.DataFrame({name: STORAGE[storage](pd.to_datetime(pd.Series(each))) for name, each in columns.items()})

    assert_allclose(numbers_of(text, dated), expected)


@pytest.mark.parametrize("text", ["month %in% c('2020-06', '2021-01')", "day == '2020-06-01'", "band %in% '(1, 2]'"])
def test_a_level_that_is_not_text_is_found_as_it_prints(text):
    days = pd.to_datetime(pd.Series(["2020-05-01", "2020-06-01"]))
    columns = {"month": days.dt.to_period("M"), "day": days.astype("category"), "band": pd.cut([1, 2], [0, 1, 2])}

    assert_array_equal(numbers_of(text, columns), [0, 1])
    with pytest.raises(glmle.DataError, match="'soon' is compared with a time"):
        values_of("day > 'soon'", {"day": days})


def test_a_python_date_compares_with_any_column_of_dates(data):
    dated, cutoff = data.assign(day=pd.to_datetime(data.k, unit="D")), datetime.date(1970, 1, 3)

    assert_allclose(
        GLM("real ~ I(day > cutoff)", dated, eval_env={"cutoff": cutoff}).fit().llf,
        GLM("real ~ I(k > 2)", data).fit().llf,
    )


@pytest.mark.parametrize("term", ["as.numeric(interaction(g, k > 1))", "as.numeric(C(g))"])
def test_codes_that_depend_on_the_rows_at_hand_are_refused_for_others(data, term):
    fit = GLM(f"real ~ {term}", data).fit()

    with pytest.raises(glmle.DataError, match="depends on other rows"):
        fit.predict(data[:1])
    with pytest.raises(glmle.DataError, match="depends on other rows"):
        GLM(f"real ~ {term}", dd.from_pandas(data.sort_values("g"), npartitions=3, sort=False))


@pytest.mark.parametrize(
    "term, message",
    [
        ("I(x > quantile(x)[2])", "R would count the subscript of quantile"),
        ("I(c(1, 5, 2, 8, 3, 4, 6)[k])", "R would count the subscript of c"),
        ("I(x - weighted.mean(x, k))", "Nor is 'weighted.mean' a known function"),
        ("ceiling(x, k)", "A function in it takes 1 positional argument"),
    ],
)
def test_what_r_would_read_otherwise_is_refused(data, term, message):
    with pytest.raises(glmle.DataError, match=message):
        GLM(f"real ~ {term}", data)


def test_a_missing_level_is_learnt_from_any_partition(data):
    gappy = data.assign(g=data.g.mask(data.index > data.index[-20]))
    fit = GLM("real ~ addNA(g)", dd.from_pandas(gappy, npartitions=3)).fit()

    assert_allclose(fit.params, GLM("real ~ g", gappy.fillna({"g": "z"})).fit().params)


def test_an_object_that_is_only_summarised_need_not_be_saved(data):
    old = {"text": "I(x - census.x.mean())", "columns": {"x": "x"}, "bare": False, "is_factor": False, "transforms": {}}
    lost = Unavailable("it was not saved.")
    upgraded = read_expression(upgrade_expression(old | {"scope": {"census": lost}, "summaries": {1: 2.0}}))

    assert_allclose(upgraded.evaluate(Table.of(data)), data.x - 2)
    upgraded.summaries = {}
    with pytest.raises(glmle.DataError, match="it was not saved"):
        upgraded.evaluate(Table.of(data))


def test_an_arrow_table_a_list_of_rows_and_a_comment_are_read(data):
    few = data[["real", "x", "g"]]
    fit = GLM("real ~ x + # the dose\n g", pyarrow.Table.from_pandas(few, preserve_index=False)).fit()

    assert_same_fit(fit, GLM("real ~ x + g", few).fit())
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(few[:2].to_dict("records")), fit.fittedvalues[:2])


@pytest.mark.parametrize("name", ["None", "True", "..."])
def test_a_column_may_have_the_name_of_a_literal(data, name):
    assert_allclose(GLM("real ~ .", {"real": data.real, name: data.x}).fit().llf, GLM("real ~ x", data).fit().llf)


def test_a_variable_whose_term_is_aliased_has_an_effect_in_a_model_with_a_scale(data):
    fit = glmle.Normal.from_formula("real ~ x + C(k) + I(copy - 3)", data.assign(copy=data.k)).fit()

    assert_allclose(fit.get_margeff().margeff["x"], fit.params["x"])


def test_a_column_called_intercept_and_a_mask_of_numbers_are_refused_by_their_cause(data):
    with pytest.raises(glmle.DataError, match="column Intercept"):
        GLM("real ~ Intercept", data.assign(Intercept=data.x))
    with pytest.raises(glmle.DataError, match="mask == 1"):
        GLM("real ~ x", data, subset=(data.x > 0) * 1)


@pytest.mark.parametrize(
    ("text", "in_r"),
    [
        ("match(g, c('b', 'a', 'a'))", [2, np.nan, np.nan]),
        ("match(g, c('z', NA), nomatch = 0)", [0, 2, 1]),
        ("match(dose, c(0.3, 0.1))", [2, 1, np.nan]),
    ],
)
def test_match_gives_the_first_position(text, in_r):
    frame = pd.DataFrame({"g": ["a", None, "z"], "dose": np.float32([0.1, 0.3, 0.5])})

    assert_allclose(numbers_of(text, frame), in_r)


def test_contr_sas_takes_the_last_level_as_reference(data):
    assert_allclose(GLM("real ~ C(k, contr.SAS)", data).exog, GLM(f"real ~ C(k, Treatment({data.k.max()}))", data).exog)
