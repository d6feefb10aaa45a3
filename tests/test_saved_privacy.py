"""What a saved fit must not hold."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from catalogue import MODELS, build
from numpy.testing import assert_allclose
from saving import loaded_from, reloaded, saved

import glmle


@pytest.fixture
def people(data):
    return data.assign(name=[f"SECRET{k}" for k in data.index])


def length_of(names):
    return names.str.len()


def holds(content, values):
    return [value for value in np.asarray(values, dtype=float) if value.tobytes() in content]


def test_a_file_has_only_the_fitted_rows_of_the_columns_that_were_read(people):
    people.loc[:20, "z"] = np.nan
    people["g"] = pd.Categorical(np.where(people.k == 1, people.name, people.g))
    people.index = pd.MultiIndex.from_arrays([people.g, people.index], names=["label", "row"])
    fit = build("logit", people, subset="(k > 1) & (name != 'SECRET7')", weights=people.w * (people.k < 4)).fit()
    used = people.index.isin(fit.fittedvalues.index)

    for content in (saved(fit), pickle.dumps(fit), pickle.dumps(fit.model)):
        assert b"SECRET" not in content
        assert len(holds(content, people.x[used])) == used.sum() == fit.nobs
        assert not holds(content, [*people.x[~used], *people.w[~used], *people.o])


def test_the_covariances_columns_and_kept_ones_are_saved(people):
    fit = build("logit", people, subset="k > 1").fit(cov_type="cluster", cov_kwds={"groups": ["firm", "f // 2"]})
    loaded = loaded_from(saved(fit, keep=["name"]))

    for groups in ("firm", "f", "name"):
        assert_allclose(*(each.get_robustcov_results("cluster", groups=groups).bse for each in (loaded, fit)))
    with pytest.raises(glmle.DataError, match=r"no column 'name'.*keep="):
        reloaded(fit).get_robustcov_results("cluster", groups="name")
    with pytest.raises(glmle.DataError, match="no column 'nmae' to keep. Did you mean 'name'"):
        saved(fit, keep="nmae")
    with pytest.raises(glmle.DataError, match="without them"):
        saved(fit, keep="name", remove_data=True)


@pytest.mark.parametrize("name", MODELS)
def test_without_its_data_a_file_has_no_value_of_any_row(data, name):
    content = saved(build(name, data, "x + z * g + I(w**2)", offset="o").fit(), remove_data=True)
    personal = data[["x", "z", "w", "o", "real", "positive", "time"]].to_numpy().ravel()

    assert not holds(content, [*personal, *data.w**2])
    assert not [value for value in personal if np.array(value, ">f8").tobytes() in content]


@pytest.mark.parametrize(
    "formula, options",
    [
        ("name.isin(chosen) ~ x", {}),
        ("binary ~ x", {"subset": "name.isin(chosen)"}),
        ("binary ~ x", {"weights": "name.map(lookup)"}),
        ("binary ~ I(x - series.mean())", {}),
        ("binary ~ I(frame['x'])", {}),
        ("binary ~ name.map(lookup).shift()", {}),
        ("binary ~ length_of(name)", {}),
        ("I(x > name.map(z.groupby(name).mean()) - 2) ~ w", {}),
    ],
)
def test_removing_the_data_removes_lists_and_lookups(people, formula, options):
    lookup = dict(zip(people.name, people.w)) | {"SECRET-absent": 1.0}
    scope = {"chosen": [*people.name[::2], "SECRET-absent"], "lookup": lookup, "series": pd.Series(lookup)}
    scope |= {"frame": {name: people[name].to_numpy() for name in people}, "length_of": length_of}
    fit = glmle.Logit.from_formula(formula, people, eval_env=scope, **options).fit()
    bare, whole = saved(fit, remove_data=True), saved(fit)

    assert b"SECRET" not in bare and not holds(bare, [*people.x, *people.w])
    assert b"SECRET-absent" not in whole
    assert_allclose(loaded_from(whole).model.fit().params, fit.params, rtol=1e-10)
    if "shift" not in formula and "frame" not in formula:
        assert loaded_from(bare).predict(people).equals(fit.predict(people))


def test_a_lookup_that_predictions_need_remains(data):
    fit = glmle.Logit.from_formula("binary ~ g.map(size)", data, eval_env={"size": {"a": 1, "b": 5, "c": 2}}).fit()

    assert loaded_from(saved(fit, remove_data=True)).predict(data).equals(fit.predict(data))


def test_an_edge_and_a_limit_keep_no_more_rows_than_predictions_need(data):
    edge = glmle.GLM.from_formula("binary ~ x", data, family="binomial", link="log").fit()
    with pytest.warns(glmle.SeparationWarning):
        limit = build("logit", data.assign(binary=np.where(data.g == "a", data.x > 0, data.binary)), "x * g").fit()

    assert edge.on_boundary and not holds(saved(edge, remove_data=True), data.x)
    # Of all the rows of group a, only the nearest and the farthest on each side can bound the limit.
    assert 2 <= loaded_from(saved(limit, remove_data=True))._fit.estimate.limit.cone.shape[0] <= 4


def test_a_loaded_fit_lets_go_of_its_rows_too(data):
    fit = reloaded(build("logit", data).fit())
    rows = weakref.ref(fit._fit.spec.dataset)
    fit.remove_data()
    gc.collect()

    assert rows() is None


def test_an_update_that_needs_an_unsaved_column_says_how_to_keep_it(data):
    loaded = pickle.loads(pickle.dumps(glmle.Logit.from_formula("binary ~ x", data).fit()))

    with pytest.raises(glmle.DataError, match=r"no column 'w'.*save\(keep=\)"):
        loaded.update(". ~ . + w")
