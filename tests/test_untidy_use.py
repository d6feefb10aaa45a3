"""Untidy data, with features combined, give what the tidy statement of the same model does."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from saving import loaded_from, reloaded, saved

import glmle


@pytest.fixture
def data():
    rng, n = np.random.default_rng(1), 360
    frame = pd.DataFrame({"x": rng.normal(size=n), "id": rng.integers(0, 30, n), "arm": np.arange(n) % 2})
    return frame.assign(
        y=rng.poisson(np.exp(frame.x / 2 + rng.normal(size=30)[frame.id] / 2)),
        time=rng.exponential(np.exp(frame.x / 2)),
        year=rng.integers(1995, 2021, n),
        recent=rng.integers(2015, 2021, n),
        seconds=1.7e9 + 3600 * rng.normal(size=n),
        w=rng.uniform(0.5, 3, n),
        count=rng.integers(1, 9, n),
    )


def poisson(formula, data, **options):
    return glmle.Poisson.from_formula(formula, data, **options).fit()


MILD, EXTREME = [("year", 3), ("recent", 2)], [("year", 4), ("recent", 3), ("seconds", 2)]


# Averaging the columns for at="mean" costs digits that the extreme cases do not have to spare.
@pytest.mark.parametrize(
    ("name", "degree", "where"),
    [(*case, where) for case in MILD + EXTREME for where in ("overall", "values")] + [(*case, "mean") for case in MILD],
)
def test_raw_powers_far_from_zero_have_the_slope_of_an_orthogonal_polynomial(data, name, degree, where):
    at = {name: data[name].quantile([0, 0.2, 0.6, 1]).tolist()} if where == "values" else where
    powers = " + ".join(f"I({name}^{power})" for power in range(1, degree + 1))
    raw, orthogonal = (
        poisson(f"y ~ x + {terms}", data).get_margeff(variables=name, at=at).summary_frame()
        for terms in (powers, f"poly({name}, {degree})")
    )
    assert_allclose((raw["estimate"] - orthogonal["estimate"]) / orthogonal["se"], 0, atol=1e-4)
    assert_allclose(raw["se"], orthogonal["se"], rtol=1e-4)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("cluster", lambda d: {"groups": d.id.to_numpy()}),
        ("cluster", lambda d: {"groups": ["year", d.id]}),
        ("survey", lambda d: {"groups": "id", "strata": d.id.to_numpy() % 3}),
    ],
)
def test_update_does_not_lay_the_arrays_of_a_covariance_over_other_data(data, kind, options):
    fit = poisson("y ~ x", data).get_robustcov_results(kind, **options(data))
    shuffled = data.sample(frac=1, random_state=0, ignore_index=True)
    with pytest.raises(glmle.DataError, match="was given as an array, so pass cov_kwds="):
        fit.update(data=shuffled)
    assert_allclose(fit.update(data=shuffled, cov_kwds=options(shuffled)).bse, fit.bse, rtol=1e-6)
    assert_allclose(fit.update().bse, fit.bse)


def test_update_does_not_lay_the_labels_of_the_fitted_rows_over_as_many_others(data):
    fit = poisson("y ~ x", data, subset="arm == 0")
    of_fitted = fit.get_robustcov_results("cluster", groups=data.id[data.arm == 0].to_numpy())
    with pytest.raises(glmle.DataError, match="labels only the rows of the earlier fit"):
        of_fitted.update(subset="arm == 1")
    assert_allclose(of_fitted.update().bse, of_fitted.bse)
    of_all = fit.get_robustcov_results("cluster", groups=data.id.to_numpy())
    other = poisson("y ~ x", data, subset="arm == 1").get_robustcov_results("cluster", groups="id")
    assert_allclose(of_all.update(subset="arm == 1").bse, other.bse)


def test_later_edits_to_an_array_of_clusters_change_nothing(data):
    groups, fit = data.id.to_numpy(copy=True), poisson("y ~ x | year", data)
    by_array, by_name = (fit.get_robustcov_results("cluster", groups=each) for each in (groups, "id"))
    groups.sort()
    assert_allclose(by_array.update().bse, by_name.bse)
    assert_allclose(by_array.get_margeff().cov_params(), by_name.get_margeff().cov_params())


@pytest.mark.parametrize(
    ("cls", "name", "options"),
    [(glmle.Poisson, "sampling_weights", {}), (glmle.GLM, "var_weights", {"family": "poisson"})],
)
@pytest.mark.parametrize("new", [None, "count"])
def test_update_changes_weights_under_their_other_name(data, cls, name, options, new):
    first, wanted = (cls.from_formula("y ~ x", data, **options, **{name: each}).fit() for each in ("w", new))
    assert_allclose(first.update(**{name: new}).summary_frame(), wanted.summary_frame())


def test_plots_bin_frequency_weights_as_repeated_rows(data):
    def drawn(rows, **options):
        binary = glmle.Logit.from_formula("y > 0 ~ x", rows, **options).fit()
        duration = glmle.Censored.from_formula("time ~ x", rows, dist="weibull", **options).fit()
        axes = [plot(ax=Figure().subplots()) for plot in (binary.plot_calibration, duration.plot_hazard)]
        return np.concatenate([line.get_ydata() for ax in axes for line in ax.lines])

    assert_allclose(drawn(data, freq_weights="count"), drawn(data.loc[data.index.repeat(data["count"])]), rtol=1e-5)


def test_an_absorbed_float32_factor_knows_its_levels_as_they_are_written(data):
    data["dose"], new = np.float32([0.1, 0.2, 0.3])[data.id % 3], {"x": 1, "dose": [0.3, 0.1]}
    assert_allclose(
        poisson("y ~ x | dose", data).predict(new), poisson("y ~ x + C(dose)", data).predict(new), rtol=1e-6
    )


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("value", ["2020-01-02 06:00", pd.Timestamp("2020-01-02 06:00")])
@pytest.mark.parametrize("term", ["when", "I(when > '2020-01-02')"])
def test_a_date_in_at_is_read_as_its_column_is(data, zone, value, term):
    data["when"] = pd.Timestamp("2020-01-01", tz=zone) + pd.to_timedelta(2 * data.id, "h")
    fit = poisson(f"y ~ x + {term}", data)
    wanted = fit.predict(data.assign(when=pd.Timestamp(value, tz=zone))).mean()
    assert fit.margins(at={"when": value}).summary_frame()["estimate"].item() == pytest.approx(wanted)


def test_a_factor_of_python_dates_has_margins(data):
    data["day"] = (pd.Timestamp("2020-01-01") + pd.to_timedelta(data.id % 3, "D")).dt.date
    assert_allclose(
        poisson("y ~ C(day)", data).margins("day").summary_frame()["estimate"], data.groupby("day").y.mean()
    )


@pytest.mark.parametrize(
    "cls, formula, options",
    [
        (glmle.Normal, "scale(time) ~ x", {}),
        (glmle.Logit, "time > median(time) ~ x", {}),
        (glmle.Ordered, "cut(year, 3) ~ x", {}),
        (glmle.Normal, "time.rank() ~ x", {}),
        (glmle.Poisson, "y ~ x + offset(log(w / mean(w)))", {}),
        (glmle.Poisson, "y ~ x | cut(w, 4)", {}),
        (glmle.GLM, "time ~ x", {"weights": "1 + (w > median(w))"}),
        (glmle.Censored, "Surv(time, w > quantile(w, 0.3)) ~ x", {"dist": "weibull"}),
        (glmle.BivariateProbit, "y > 0 ~ x", {"second": "time > median(time) ~ x"}),
    ],
)
def test_a_loaded_fit_keeps_the_response_and_options_that_it_learnt_from_all_rows(data, cls, formula, options):
    fit = cls.from_formula(formula, data, subset="(time > 0.2) & (w > 1) & (year > 2000)", **options).fit()
    loaded, change = reloaded(fit), "~ . + I(x^2)"
    larger, expected = loaded.update(change), fit.update(change)

    assert_allclose(loaded.add1(change), fit.add1(change), rtol=1e-6)
    assert_allclose(larger.summary_frame(), expected.summary_frame(), rtol=1e-6)
    for each in (larger, reloaded(larger)):
        assert_allclose(each.update("~ . - I(x^2)").params, fit.params, rtol=1e-6)


@pytest.mark.parametrize("remove_data", [False, True])
def test_a_loaded_fit_asks_for_its_subset_with_other_data(data, remove_data):
    fit = poisson("y ~ x", data, subset="arm == 1")
    loaded = loaded_from(saved(fit, remove_data=remove_data))

    for each in (loaded, reloaded(loaded), *([] if remove_data else [loaded.update("~ . + I(x^2)")])):
        with pytest.raises(glmle.DataError, match="had a subset"):
            each.update(data=data)
    assert_allclose(loaded.update(data=data, subset="arm == 1").params, fit.params)
    assert loaded.update(data=data, subset=None).update(data=data).nobs == len(data)


def test_a_dot_after_a_new_bar_stands_for_the_default_second_equation(data):
    fit = glmle.Hurdle.from_formula("y ~ x", data).fit()

    for change, formula in [(". ~ . | . + w", "y ~ x | x + w"), (". ~ . + w | .", "y ~ x + w | x")]:
        assert_allclose(fit.update(change).params, glmle.Hurdle.from_formula(formula, data).fit().params)


def with_stamps(data, zone=None):
    return data.assign(at=(pd.Timestamp("2020-01-01") + pd.to_timedelta(data.id * 5, unit="h")).dt.tz_localize(zone))


@pytest.mark.parametrize("dtype", [None, object, "timestamp[us, tz=America/New_York][pyarrow]"])
@pytest.mark.parametrize("term", ["at", "as.numeric(format(at, '%H'))", "as.Date(at)"])
def test_new_dates_are_read_in_the_fitted_zone(data, term, dtype):
    data = with_stamps(data, "America/New_York")
    fit = poisson(f"y ~ {term}", data if dtype is None else data.astype({"at": dtype}))
    stamps, expected = data["at"][:9], fit.predict()[:9]

    for given in (stamps.dt.tz_localize(None), stamps.dt.tz_convert("Asia/Tokyo")):
        for each in (fit, loaded_from(saved(fit, remove_data=True))):
            assert_allclose(each.predict({"at": given}), expected)
        assert_allclose(fit.margins(at={"at": given[0]}).summary_frame().estimate, expected[0])
    assert_allclose(fit.margins(at={"at": f"{stamps[0]:%Y-%m-%d %H:%M}"}).summary_frame().estimate, expected[0])


def test_a_date_that_the_fitted_zone_cannot_place_is_refused(data):
    with pytest.raises(glmle.DataError, match="has a time zone, but had none"):
        poisson("y ~ at", with_stamps(data)).predict(with_stamps(data, "Asia/Tokyo"))
    with pytest.raises(glmle.DataError, match="skip or repeat"):
        poisson("y ~ at", with_stamps(data, "Europe/Paris")).predict({"at": [pd.Timestamp("2020-03-29 02:30")]})


def test_as_date_drops_the_time_of_day(data):
    data = with_stamps(data)
    fit, by_day = poisson("y ~ as.Date(at)", data), poisson("y ~ at", data.assign(at=data["at"].dt.floor("D")))

    assert_allclose(fit.params, by_day.params)
    assert_allclose(fit.get_margeff().margeff, by_day.get_margeff().margeff)


def test_a_file_with_no_zones_keeps_the_time_of_day_in_as_date(data):
    fit = poisson("y ~ as.POSIXct(at)", data := with_stamps(data))
    restore, (state,) = fit.__reduce__()[:2]
    (variable,) = state["model"]["variables"].values()
    del variable["zones"]
    variable["code"] = "as.Date(at)"

    assert_allclose(restore(state).predict(data), poisson("y ~ at", data).predict())


@pytest.mark.parametrize("span", [pd.Timedelta("36h"), np.timedelta64(36, "h"), np.timedelta64(129_600 * 10**9, "ns")])
def test_one_duration_is_its_days_in_an_option(data, span):
    data = data.assign(lasted=pd.to_timedelta(data.time, unit="D"))
    fit = glmle.Censored.from_formula("lasted ~ x", data, dist="weibull", right=span).fit()
    expected = fit.predict(which="survival", time=1.5)

    assert_allclose(fit.params, fit.update(right=1.5).params)
    assert_allclose(fit.predict(data, which="survival", time=span), expected)
    assert_allclose(fit.margins(which="survival", at={"time": [span]}).summary_frame().estimate, expected.mean())


def test_over_labels_float32_as_it_is_written(data):
    fit = poisson("y ~ x", data.assign(dose=(data.arm / 10).astype("float32")))

    assert fit.margins(over="dose").summary_frame().index.tolist() == [0, 0.1]


def test_a_column_that_only_an_exposure_reads_has_a_slope_if_it_is_named(data):
    fit = poisson("y ~ x", data, exposure="w")

    assert_allclose(fit.get_margeff(variables="w").margeff, (fit.predict() / data.w).mean(), rtol=1e-6)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("bend", [0, 0.3])
def test_a_quadratic_in_unix_time_has_its_slope_at_the_mean(data, seed, bend):
    rng = np.random.default_rng(seed)
    hours = rng.normal(size=len(data))
    data = data.assign(since=3600 * hours, y=rng.poisson(np.exp(1 - bend * hours**2)))
    far, near = (
        poisson("y ~ u + I(u^2)", data.assign(u=data.since + start)).get_margeff(at="mean") for start in (1.7e9, 0)
    )

    assert_allclose(far.margeff, near.margeff, atol=0.005 * near.margeff_se.iloc[0])
    assert_allclose(far.margeff_se, near.margeff_se, rtol=0.005)


@pytest.mark.parametrize("formula", ["y ~ x + C(day)", "y ~ x | day"])
def test_a_date_is_the_same_level_in_pandas_and_in_polars(data, formula):
    objects = data[["y", "x"]].assign(day=[datetime.date(2020, 1, 1 + k % 3) for k in data.id])
    frames = [objects, pl.DataFrame(objects.to_dict("list"))]

    for fitted, new in (frames, frames[::-1]):
        fit = glmle.Poisson.from_formula(formula, fitted).fit()
        assert_allclose(fit.predict(new), fit.fittedvalues)


def test_a_warning_from_deep_in_a_model_points_at_the_users_line(data):
    with pytest.warns(UserWarning, match="numbers of trials") as weights:
        glmle.GLM.from_formula("arm ~ x", data, family="binomial", weights="w")
    with pytest.warns(UserWarning, match="beyond the range") as spline:
        poisson("y ~ bs(x, df=4)", data).predict({"x": 9})

    assert weights[0].filename == spline[0].filename == __file__
