import copy
import io
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catalogue import MODELS, build, make_data
from numpy.testing import assert_allclose

import glmle

RICH = "bs(x, df=4) + cr(z, df=3, constraints='center') + standardize(w) + np.abs(o) + C(g, Sum) + I(k - k.mean())"


def squared(values):
    return values**2


def saved(fit, **options):
    file = io.BytesIO()
    fit.save(file, **options)
    return file.getvalue()


def reloaded(fit):
    return pickle.loads(pickle.dumps(fit))


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_fit_is_whole(data, name):
    fit = build(name, data, RICH, offset=data.o.to_numpy()).fit(cov_type="HC1")
    loaded = glmle.MLEResults.load(io.BytesIO(saved(fit, keep="firm")))

    assert loaded.params.equals(fit.params) and loaded.bse.equals(fit.bse)
    assert loaded.predict(data, offset=0).equals(fit.predict(data, offset=0))
    assert_allclose(*(each.get_robustcov_results("cluster", groups="firm").bse for each in (loaded, fit)))
    assert_allclose(reloaded(fit.model).fit().params, fit.params)


def test_the_saved_state_is_plain_data(data):
    data = data.assign(
        bins=pd.cut(data.z, 3), when=pd.date_range("2020", periods=300, tz="Europe/Paris"), lists=[[1]] * 300
    )
    data = data.convert_dtypes().set_index(["g", "when"], drop=False)
    fit = build("logit", data, RICH + " + bins + when.dt.month").fit()

    class OnlyPlain(pickle.Unpickler):
        def find_class(self, module, name):
            assert (module, name) == ("glmle", "_restore")
            return super().find_class(module, name)

    saved = pickle.dumps(fit)
    pd.testing.assert_series_equal(
        OnlyPlain(io.BytesIO(saved)).load().fittedvalues, fit.fittedvalues, check_index_type=False
    )
    assert "format" in [argument for _, argument, _ in pickletools.genops(saved)]


def test_a_later_format_is_refused(data):
    restore, (state,) = build("logit", data).fit().__reduce__()

    with pytest.raises(glmle.DataError, match="format 99"):
        restore(state | {"format": 99})


def test_a_new_process_loads_with_or_without_the_users_function(data, tmp_path):
    fit = build("mle", data, "squared(x) + g").fit()
    fit.save(tmp_path / "fit.pickle")
    script = f"""
import sys
sys.path.insert(0, {str(Path(glmle.__file__).parents[1])!r})
import glmle
lost = glmle.MLEResults.load("fit.pickle")
print(lost.params.iloc[0], "Covariance" in str(lost.summary()))
try:
    lost.predict({{"x": [1.0], "g": ["a"]}})
except glmle.DataError as error:
    print(error)
sys.path.append({str(Path(__file__).parent)!r})
print(glmle.MLEResults.load("fit.pickle").drop1().shape)
"""
    lines = subprocess.check_output([sys.executable, "-I", "-c", script], cwd=tmp_path, text=True).splitlines()

    assert lines[0] == f"{fit.params.iloc[0]} True"
    assert "test_saving.squared could not be imported" in lines[1]
    assert lines[2] == "(2, 4)"


def test_a_lambda_is_lost_but_the_estimates_are_not(data):
    fit = glmle.MLE.from_formula("real ~ x", data, loglike=lambda y, eta: -((y - eta) ** 2)).fit()
    loaded = reloaded(fit)

    assert loaded.predict(data, "linear").equals(fit.predict(data, "linear"))
    assert copy.deepcopy(fit).drop1().equals(fit.drop1())
    for needs_it in (
        loaded.drop1,
        lambda: loaded.conf_int(method="profile"),
        lambda: loaded.get_robustcov_results("HC0"),
    ):
        with pytest.raises(glmle.DataError, match="no importable name"):
            needs_it()


def test_removing_the_data_frees_it_and_spares_other_fits():
    data = make_data(20_000)
    model = build("tobit", data, "bs(x, df=4) + cr(z, df=3, constraints='center') + g")
    fit, other = model.fit(), model.fit()
    fit.remove_data()

    assert len(pickle.dumps(fit)) < 20_000
    assert (
        reloaded(fit)
        .get_prediction(data.head())
        .summary_frame()
        .equals(other.get_prediction(data.head()).summary_frame())
    )
    assert len(other.resid_deviance) == len(data)
    with pytest.raises(glmle.DataError, match="removed"):
        fit.anova()


def test_a_limit_and_a_plain_function_survive(data):
    data.loc[data.g == "a", "count"] = 0
    with pytest.warns(glmle.SeparationWarning):
        fit = build("negative_binomial", data, "x + I(2 * x) + g").fit()
    function = glmle.maximize(lambda p: -np.sum((p - 1) ** 2), [0, 0])

    assert reloaded(fit).predict(data).equals(fit.predict(data))
    assert str(reloaded(function).summary()) == str(function.summary())
