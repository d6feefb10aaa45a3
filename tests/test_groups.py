"""What every fit whose unit is a group must do: with any rows and labels, in parts, and after the fit."""

import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from catalogue import assert_same_fit
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from panels import GROUPED, build_grouped, make_panel
from saving import loaded_from, reloaded, saved

import glmle

BOTH = pytest.mark.parametrize("name", ["conditional", "random_logit"])
SOME = pytest.mark.parametrize("name", ["conditional", "conditional_counts", "random_ordered", "random_weibull"])

LABELS = {
    "text": lambda id: "person " + id.astype(str),
    "large integers": lambda id: id + 2**62,
    "floats": lambda id: id / 7,
    "dates": lambda id: pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(id, "ns"),
    "categories": lambda id: pd.Categorical(id, np.arange(9000)[::-1]),
    "nullable": lambda id: id.astype("Int16"),
    "tuples": lambda id: list(zip(id // 5, id % 5)),
    "mixed": lambda id: id.map(lambda k: k if k % 2 else str(k)),
}


@BOTH
@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_any_type_in_any_order_with_gaps(name, kind):
    data = make_panel()
    labelled = data.assign(id=LABELS[kind](data.id), x=data.x.mask(data.id.isin([3, 17]) | (data.index % 11 == 0)))
    fit = build_grouped(name, labelled).fit()
    tidy = build_grouped(name, data[labelled.x.notna()].sort_values("id")).fit()

    assert_same_fit(fit, tidy)
    assert fit.ngroups == data.id[labelled.x.notna()].nunique()
    assert_allclose(fit.predict(), tidy.predict().sort_index())
    if name != "conditional":
        by_row = fit.random_effects["mode"].loc[labelled.id[labelled.x.notna()].tolist()]
        assert_allclose(by_row, tidy.random_effects["mode"].loc[data.id[labelled.x.notna()]])


@BOTH
def test_a_missing_label_drops_its_row_and_labels_combine(name):
    data = make_panel().assign(id=lambda d: d.id.mask(d.index % 9 == 0), a=lambda d: d.id // 6, b=lambda d: d.id % 6)
    fit = build_grouped(name, data.dropna()).fit()

    assert_same_fit(build_grouped(name, pl.from_pandas(data)).fit(), fit)
    assert_same_fit(build_grouped(name, data, by="a, b" if name == "conditional" else "a:b").fit(), fit)
    assert_same_fit(build_grouped(name, data, by="factor(id)").fit(), fit)


@SOME
def test_blocks_and_subsamples_keep_groups_whole(name, monkeypatch):
    data = make_panel(4000)
    fit = build_grouped(name, data, "x + g").fit(cov_type="HC0")
    monkeypatch.setattr("glmle.design.rows.block_slices", lambda size, _: [slice(0, size)])
    monkeypatch.setattr("glmle.design.rows.Sample.thin", lambda sample, size: sample)

    assert_same_fit(fit, build_grouped(name, data, "x + g").fit(cov_type="HC0"), rtol=1e-6)


@SOME
def test_frequency_weights_repeat_rows_and_sampling_weights_groups(name):
    data = make_panel()
    rows, copies = data.loc[data.index.repeat(data.f)], data.loc[data.index.repeat(data.group_weight)]
    copies = copies.assign(copy=copies.id + 100 * copies.groupby(level=0).cumcount())
    for kind, options in [("observed", {}), ("opg", {}), ("HC1", {}), ("cluster", {"groups": "region"})]:
        models = build_grouped(name, data, freq_weights="f"), build_grouped(name, rows)
        assert_same_fit(*(model.fit(cov_type=kind, cov_kwds=options) for model in models), rtol=1e-6)
    weighted = build_grouped(name, data, sampling_weights="group_weight").fit()
    options = {"groups": "id", "use_correction": False}

    assert_same_fit(weighted, build_grouped(name, copies, by="copy").fit(cov_type="cluster", cov_kwds=options), 1e-6)


@SOME
def test_the_group_is_the_unit_of_robust_errors(name):
    data = make_panel()
    fit = build_grouped(name, data).fit()
    scores, bread = fit.model.score_obs(fit.params), fit.cov_params().to_numpy()
    regions = pd.DataFrame(scores).groupby(data.id.unique() % 12).sum().to_numpy()
    regions, count = regions[regions.any(axis=1)], fit.ngroups - fit.ngroups_uninformative

    def covariance(kind, **options):
        return fit.get_robustcov_results(kind, **options).cov_params()

    assert_allclose(covariance("HC0"), bread @ scores.T @ scores @ bread, rtol=1e-6)
    assert_allclose(covariance("opg"), np.linalg.inv(scores.T @ scores), rtol=1e-6)
    for each in (covariance("robust"), covariance("cluster", groups="id")):
        assert_allclose(each, covariance("HC0") * count / (count - 1), rtol=1e-6)
    by_region = bread @ regions.T @ regions @ bread
    assert_allclose(covariance("cluster", groups="region"), by_region * len(regions) / (len(regions) - 1), rtol=1e-6)
    assert_allclose(covariance("survey", groups="region"), by_region * 12 / 11, rtol=1e-5)


@BOTH
def test_the_bootstrap_draws_whole_groups(name):
    data = make_panel(150, sd=2)
    fit = build_grouped(name, data, "x").fit()
    labels = data.id.unique()
    if name == "conditional":
        labels = labels[data.groupby("id").binary.nunique()[labels] == 2]
    generator, draws = np.random.default_rng(5), []
    for _ in range(3):
        drawn = labels[generator.integers(len(labels), size=len(labels))]
        resample = pd.DataFrame({"id": drawn, "copy": np.arange(len(drawn))}).merge(data)
        draws.append(build_grouped(name, resample, "x", by="copy").fit().params)

    assert_allclose(fit.get_robustcov_results("bootstrap", reps=3, seed=5).bse, np.std(draws, 0, ddof=1), rtol=1e-2)


@BOTH
def test_what_needs_independent_rows_is_refused(name):
    fit = build_grouped(name, make_panel()).fit()

    for kind, options in [("HC3", {}), ("HAC", {"maxlags": 2})]:
        with pytest.raises(glmle.DataError, match="needs independent rows.*groups of id"):
            fit.get_robustcov_results(kind, **options)
    for kind in ("cluster", "bootstrap", "survey"):
        with pytest.raises(glmle.DataError, match="each group of id must lie in one cluster"):
            fit.get_robustcov_results(kind, groups="g")
    with pytest.raises(glmle.DataError, match="Vuong's test needs independent rows"):
        glmle.vuong(fit, fit.update(". ~ . - x + w"))
    for refused in (
        fit.get_influence,
        fit.compare_glm,
        lambda: fit.resid_pearson,
        lambda: fit.model.fit(penalty="firth"),
    ):
        with pytest.raises(glmle.DataError):
            refused()


@BOTH
def test_terms_are_tested_by_refitting(name):
    data = make_panel()
    fit, without = (build_grouped(name, data, rhs).fit() for rhs in ("x + z", "x"))

    assert fit.drop1().loc["z", "statistic"] == pytest.approx(2 * (fit.llf - without.llf))
    assert glmle.lr_test(without, fit)["statistic"] == pytest.approx(2 * (fit.llf - without.llf))
    assert_same_fit(fit.update(". ~ . - z"), without)
    assert re.search(r"Groups +40 +40", str(glmle.table([without, fit])))
    assert fit.llnull == pytest.approx(build_grouped(name, data, "1").fit().llf)
    assert_same_fit(fit.model.fit(method="bfgs"), fit, rtol=1e-3)


@pytest.mark.parametrize("name", GROUPED)
def test_a_saved_fit_keeps_its_groups(name):
    data = make_panel(25, seed=3).assign(id=lambda d: "secret " + d.id.astype(str))
    fit = build_grouped(name, data, "x").fit()
    loaded, bare = reloaded(fit), saved(fit, remove_data=True)

    assert str(loaded.summary()) == str(loaded_from(bare).summary()) == str(fit.summary()) and b"secret" not in bare
    assert_allclose(loaded.predict(), fit.predict())
    assert_allclose(loaded.get_robustcov_results("HC1").bse, fit.get_robustcov_results("HC1").bse, rtol=1e-6)
    if name.startswith("random"):
        pd.testing.assert_frame_equal(loaded.random_effects, fit.random_effects)
        assert_allclose(loaded_from(bare).predict(data.drop(columns="id")), fit.predict())


def assert_same_on_dask(name):
    data = make_panel(60).assign(id=lambda d: "p" + d.id.astype(str))
    frame = dd.from_pandas(data, npartitions=3)
    with pytest.raises(glmle.DataError, match=r"must lie in one partition.*shuffle\(on=\['id'\]\)"):
        build_grouped(name, frame)
    ours, theirs = (build_grouped(name, each, "x + g").fit() for each in (frame.shuffle(on=["id"]).persist(), data))

    assert_same_fit(ours, theirs, rtol=1e-6)
    assert ours.summary().extra_txt == theirs.summary().extra_txt
    assert_allclose(ours.fittedvalues.compute().sort_index(), theirs.fittedvalues, rtol=1e-6)
    for kind, options in [("HC1", {}), ("cluster", {"groups": "region"})]:
        assert_allclose(*(fit.get_robustcov_results(kind, **options).bse for fit in (ours, theirs)), rtol=1e-6)
    if name != "conditional":
        assert_allclose(ours.random_effects, theirs.random_effects, rtol=1e-6)


def test_partitions_of_whole_groups_give_the_fit_in_memory_on_worker_processes():
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(processes=True, **options) as cluster, Client(cluster):
        assert_same_on_dask("conditional")
        assert_same_on_dask("random_logit")


def test_a_long_fit_in_memory_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr("glmle.design.progress.SECONDS_BEFORE_PROGRESS", 0)
    model, shown = build_grouped("random_logit", make_panel(2000)), ""
    for _ in range(200):
        model.fit()
        if "passes over the data" in (shown := shown + capsys.readouterr().err):
            break

    assert "passes over the data" in shown
