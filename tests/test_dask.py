"""Partitions give the in-memory fit, on the local scheduler and on worker processes."""

import pickle
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from catalogue import MODELS, assert_same_fit, build, make_data
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import glmle

RHS = "standardize(x) + bs(z, df=4) + g + flag"


def partitioned(size=1200):
    """Frames with an empty partition, one with no complete row, a level seen in only one, and missing values."""
    data = make_data(size)
    data.loc[size - 60 :, "g"] = "last"
    data.loc[::50, "x"] = data.loc[:19, "z"] = np.nan
    data.loc[7::90, "g"] = None
    pieces = [data.iloc[:0], data.iloc[:20], data.iloc[20 : size // 2], data.iloc[size // 2 :]]
    return data, dd.from_map(lambda k: pieces[k], range(4), meta=data.iloc[:0])


def assert_same_inference(ours, theirs, data):
    assert_same_fit(ours, theirs, rtol=1e-9)
    assert (
        str(glmle.table([ours])) == str(glmle.table([theirs]))
        and ours.summary().extra_txt == theirs.summary().extra_txt
    )
    for kind, options in [("HC1", {}), ("cluster", {"groups": "firm"}), ("cluster", {"groups": ["firm", "g"]})]:
        assert_allclose(*(fit.get_robustcov_results(kind, **options).bse for fit in (ours, theirs)), rtol=1e-9)
    assert_allclose(ours.get_margeff().summary_frame(), theirs.get_margeff().summary_frame(), rtol=1e-6, atol=1e-9)
    assert_allclose(ours.drop1(), theirs.drop1(), rtol=1e-7, atol=1e-9)
    assert isinstance(ours.fittedvalues, dd.Series)
    pd.testing.assert_series_equal(ours.fittedvalues.compute(), theirs.fittedvalues, check_index_type=False)
    assert_allclose(ours.predict(data.tail()), theirs.predict(data.tail()))


@pytest.mark.parametrize("name", MODELS)
def test_every_model_on_the_local_scheduler(name):
    data, frame = partitioned()

    assert_same_fit(
        build(name, frame, RHS, freq_weights="f").fit(), build(name, data, RHS, freq_weights="f").fit(), rtol=1e-7
    )


def test_worker_processes_match_the_fit_in_memory():
    data, frame = partitioned(40_000)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(processes=True, **options) as cluster, Client(cluster):
        for name in ("logit", "tobit"):
            assert_same_inference(build(name, frame, RHS).fit(), build(name, data, RHS).fit(), data)


def test_a_long_fit_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr("glmle.design.progress.SECONDS_BEFORE_PROGRESS", 0)
    build("logit", partitioned()[1].map_partitions(lambda rows: time.sleep(0.02) or rows)).fit()

    assert "passes over the data" in capsys.readouterr().err


def test_separation_aliasing_and_lazy_results():
    data, frame = partitioned()
    data, frame = (each.assign(count=each["count"].where(each.g.fillna("") != "last", 0)) for each in (data, frame))
    with pytest.warns(glmle.SeparationWarning, match="last"):
        ours, theirs = (build("poisson", each, "x + I(2 * x) + g", offset=each.o).fit() for each in (frame, data))

    assert_same_fit(ours, theirs)
    assert_allclose(ours.resid_deviance.compute(), theirs.resid_deviance)
    assert_allclose(
        theirs.get_prediction(frame, offset="o").summary_frame().compute(),
        ours.get_prediction(data, offset="o").summary_frame(),
    )
    assert str(pickle.loads(pickle.dumps(ours)).summary()) == str(ours.summary())


@pytest.mark.parametrize(
    "action, message",
    [
        (lambda d: build("logit", d, "x.shift(1)"), "depends on other rows"),
        (lambda d: build("logit", d, "I(x - x.mean())"), "one partition at a time"),
        (lambda d: build("logit", d, weights=np.ones(1200)), "must be a number, a column"),
        (lambda d: build("logit", d, weights="o"), "negative weight"),
        (lambda d: build("logit", d).fit(cov_type="HAC", cov_kwds={"maxlags": 2}), "HAC.*Dask"),
        (lambda d: build("logit", d).fit(cov_type="bootstrap"), "bootstrap.*Dask"),
        (lambda d: build("logit", d).fit().compare_glm(), "compare_glm.*Dask"),
    ],
)
def test_what_partitions_cannot_do_is_refused_by_name(action, message):
    with pytest.raises(glmle.DataError, match=message):
        action(partitioned()[1])


def test_a_step_in_the_chance_of_a_zero_is_found_across_partitions():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"z": np.linspace(-1, 1, 60), "y": rng.poisson(2, 60)}).sample(frac=1, random_state=0)
    data["y"] = data.y.where(data.z < 0.9, 0)

    with pytest.warns(glmle.SeparationWarning):
        ours, theirs = (
            glmle.ZeroInflated.from_formula("y ~ 1 | z", each).fit() for each in (dd.from_pandas(data, 2), data)
        )

    assert ours.infinite == theirs.infinite == ["zero:Intercept", "zero:z"] and ours.llf == pytest.approx(theirs.llf)
