"""A user's function that has changed since the fit is noticed."""

import pickle
import sys
import types
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pytest
from catalogue import make_data
from numpy.testing import assert_allclose
from saving import loaded_from, saved

import glmle

POWER = 2
CHANGED = "other values than it did at the fit"


def curve(values):
    return values**POWER


def coded(labels):
    return labels.map({"a": 1, "b": POWER, "c": 7})


def initial(names):
    return names.str.len()


def other_initial(names):
    return names.str.len() ** 2


def normal(y, eta):
    return -(np.abs(y - eta) ** POWER)


def mean(eta):
    return eta


def bowl(params):
    return -np.sum((params - POWER) ** 2)


def slope(params):
    return -2 * (params - POWER)


class Normal(glmle.Distribution):
    def working_response(self, response):
        return response["y"]

    def derivatives(self, prepared, etas):
        residual = prepared["y"] - etas[0]
        return glmle.Derivatives(-(residual**2) / POWER, (2 * residual / POWER,), (-2 / POWER + 0 * residual,))


@pytest.fixture
def change(monkeypatch):
    return lambda name, value: monkeypatch.setitem(globals(), name, value)


@pytest.mark.parametrize("remove_data", [False, True])
@pytest.mark.parametrize("term", ["curve(z)", "curve(k)", "coded(g)", "bs(curve(z), df=4)", "offset(curve(w))"])
def test_a_changed_function_in_a_formula_is_refused_on_use(data, change, term, remove_data):
    fit = glmle.Poisson.from_formula(f"count ~ x + {term}", data).fit()
    content, expected = saved(fit, remove_data=remove_data), fit.predict(data)
    assert loaded_from(content).predict(data).equals(expected)
    change("POWER", 1.999)
    loaded = loaded_from(content)

    assert str(loaded.summary()) == str(fit.summary())
    for each in (loaded, fit, loaded_from(saved(fit, remove_data=remove_data))):
        with pytest.raises(glmle.DataError, match=CHANGED):
            each.predict(data)
    if not remove_data:
        assert_allclose(loaded.predict(), expected)
        with pytest.raises(glmle.DataError, match=CHANGED):
            loaded.get_margeff()


def test_a_change_in_the_tail_alone_is_noticed(data, change):
    content = saved(glmle.Poisson.from_formula("count ~ curve(x)", data).fit())
    change("curve", lambda values: np.minimum(values, data.x.max() - 0.01) ** 2)

    with pytest.raises(glmle.DataError, match=CHANGED):
        loaded_from(content).predict(data)


def test_a_function_of_personal_labels_is_known_by_its_source(data, change):
    data["name"] = [f"person {k}" for k in data.index]
    content = saved(glmle.Poisson.from_formula("count ~ initial(name)", data).fit(), remove_data=True)
    change("initial", other_initial)

    with pytest.raises(glmle.DataError, match=CHANGED):
        loaded_from(content).predict(data)


def test_a_function_of_a_module_and_a_fit_on_dask(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "shapes", shapes := types.ModuleType("shapes"))
    shapes.bend = np.sqrt
    fit = glmle.Poisson.from_formula("count ~ shapes.bend(z)", dd.from_pandas(data, npartitions=2)).fit()
    content = saved(fit)
    assert loaded_from(content).predict(data).equals(fit.predict(data))
    shapes.bend = np.log

    with pytest.raises(glmle.DataError, match=CHANGED):
        loaded_from(content).predict(data)


def test_a_lost_function_still_leaves_the_fitted_rows(data):
    fit = glmle.Poisson.from_formula("count ~ f(z)", data, eval_env={"f": lambda z: 1 / z}).fit()
    loaded = pickle.loads(pickle.dumps(fit))

    assert_allclose(loaded.drop1(), fit.drop1())
    for each in (loaded, loaded_from(saved(loaded, remove_data=True))):
        with pytest.raises(glmle.DataError, match="no importable name"):
            each.predict(data)


@pytest.mark.parametrize("options", [{"loglike": normal}, {"distribution": Normal()}])
def test_a_changed_likelihood_is_refused_on_use(data, change, options):
    fit = glmle.MLE.from_formula("real ~ x", data, **options).fit()
    content = saved(fit)
    assert_allclose(loaded_from(content).drop1(), fit.drop1())
    change("POWER", 4)
    loaded = loaded_from(content)

    assert loaded.bse.equals(fit.bse)
    for use in (loaded.drop1, loaded.get_robustcov_results, lambda: loaded.conf_int(method="profile")):
        with pytest.raises(glmle.DataError, match=CHANGED):
            use()


@pytest.mark.parametrize("remove_data", [False, True])
def test_a_changed_mean_is_refused_on_use(data, change, remove_data):
    fit = glmle.MLE.from_formula("real ~ x", data, loglike=normal, mean=mean).fit()
    content = saved(fit, remove_data=remove_data)
    change("mean", np.exp)
    loaded = loaded_from(content)

    assert loaded.predict(data, which="linear").equals(fit.predict(data, which="linear"))
    with pytest.raises(glmle.DataError, match=f"mean= gives {CHANGED}"):
        loaded.predict(data)


@pytest.mark.parametrize("name, value", [("POWER", 3), ("slope", np.negative), ("bowl", lambda: 0)])
def test_a_changed_plain_function_is_refused_on_use(change, name, value):
    fit = glmle.maximize(bowl, [0, 0], score=slope, bounds=[(None, None), (-1, 1)])
    content = saved(fit)
    assert_allclose(*(each.conf_int(method="profile") for each in (loaded_from(content), fit)))
    change(name, value)

    with pytest.raises(glmle.DataError, match=CHANGED):
        loaded_from(content).conf_int(method="profile")


def test_format_1_notices_a_changed_function_by_its_likelihood(change):
    data, file = make_data(60), Path(__file__).parent / "saved/format1/meanings/own_function.pickle"
    fit = glmle.Poisson.from_formula("count ~ curve(z) + I(2 * x) + standardize(x ** 2)", data).fit()
    assert_allclose(glmle.MLEResults.load(file).predict(data), fit.predict(data))
    change("POWER", 3)
    loaded = glmle.MLEResults.load(file)

    for use in (loaded.drop1, lambda: loaded_from(saved(loaded, remove_data=True)).predict(data)):
        with pytest.raises(glmle.DataError, match=CHANGED):
            use()
