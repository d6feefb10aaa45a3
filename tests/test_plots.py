"""The numbers that the plots draw."""

import numpy as np
import pytest
import statsmodels.api as sm
from catalogue import build, make_data
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

import glmle


@pytest.fixture(autouse=True)
def ax():
    yield pyplot.subplots()[1]
    pyplot.close("all")


def drawn(ax, label):
    (line,) = (line for line in ax.lines if line.get_label() == label)
    return line.get_xydata().T


def test_plots_draw_the_fits_numbers(data, ax):
    fit = build("weibull", data).fit()

    assert fit.plot_effect("x", "median", values=[0, 1], ax=ax) is ax
    assert_allclose(ax.lines[0].get_ydata()[1], fit.predict(data.assign(x=1), which="median").mean())
    assert_allclose(fit.plot_coefficients().lines[1].get_xdata(), fit.params[1:-1])
    assert_allclose(fit.plot_contour("x", "z").lines[0].get_xydata(), fit.trace[["x", "z"]])
    assert_allclose(np.max(fit.plot_loglike("x").lines[0].get_ydata()), fit.llf)
    kaplan_meier = sm.SurvfuncRight(data.time, data.died)
    assert_allclose(fit.plot_survival().lines[0].get_ydata()[1:-1], kaplan_meier.surv_prob, atol=1e-12)


def test_an_indicator_is_two_points_for_each_level_of_by(data):
    fit = build("logit", data.assign(d=1 * data.flag), "x + d * g").fit()
    ax = fit.plot_effect("d", by="g")

    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["0", "1"] and not ax.collections
    assert_allclose(drawn(ax, "g=b")[0], [fit.predict(data.assign(d=d, g="b")).mean() for d in (0, 1)])


def test_by_a_column_that_the_model_lacks_gives_its_groups(data):
    fit = build("logit", data).fit()
    ax = fit.plot_effect("x", values=[0, 1], by="flag")

    assert_allclose(drawn(ax, "flag=True")[1], [fit.predict(data[data.flag].assign(x=x)).mean() for x in (0, 1)])


def test_fits_on_one_axes_share_rows_and_can_be_told_apart(data, ax):
    small, large = build("logit", data, "z").fit(), build("logit", data, "x + z").fit()
    small.plot_coefficients(ax=ax, ratios=True, label="small")
    large.plot_coefficients(ax=ax, ratios=True, label="_large$", color="red")
    (odds, places), (others, other_places) = drawn(ax, "small"), drawn(ax, r" _large\$")

    assert ax.get_xscale() == "log" and ax.get_xlabel().startswith("Odds ratio") and len(ax.get_legend().texts) == 2
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["z", "x"]
    assert_allclose([*odds, *others], np.exp([*small.params[1:], *large.params[1:]]))
    assert 0 < places[0] - other_places[1] < 0.5 and round(other_places[0]) == -1
    ax.figure.canvas.draw()


def test_the_binned_mean_invents_no_trend_where_predictors_tie():
    data = make_data(3_000).sort_values("binary")
    fit = build("logit", data, "g").fit()
    x, y = drawn(fit.plot_residuals(), "Binned mean")
    by_group = fit.resid_quantile().groupby(fit.predict(which="linear")).mean()

    assert_allclose([x, y], [by_group.index, by_group])


@pytest.mark.parametrize(("size", "tolerance"), [(300, 1e-6), (30_000, 1e-3)])
def test_survival_and_hazard_run_beyond_the_data(size, tolerance):
    data = make_data(size)
    fit, until, rows = build("weibull", data, freq_weights="f").fit(), 2 * data.time.max(), data[data.flag]
    times, survival = drawn(fit.plot_survival("flag", until=until), "flag=True")
    ax = fit.plot_hazard("flag", until=until)
    each, rates = (fit.predict(rows, which=which, time=times[5]) for which in ("survival", "hazard"))

    assert_allclose(survival[5], np.average(each, weights=rows.f), rtol=tolerance)
    assert_allclose(drawn(ax, "flag=True")[1][4], np.average(rates, weights=rows.f * each), rtol=tolerance)
    assert ax.lines[-1].get_linestyle() == "--" and ax.lines[-1].get_xdata()[-1] == until


def test_the_survival_band_is_that_of_the_margin(data):
    fit = build("weibull", data).fit()
    ax = fit.plot_survival()
    time = drawn(ax, "fitted")[0][30]
    band = [y for x, y in ax.collections[0].get_paths()[0].vertices if x == time]

    assert_allclose(sorted(band), fit.margins(which="survival", at={"time": time}).conf_int().iloc[0])


def test_observed_rates_are_events_over_time_at_risk(data):
    data["entry"] = data.time * (data.k - 1) / 5
    edges, rates = drawn(build("weibull", data, truncate_left="entry").fit().plot_hazard(), "observed rate")
    at_risk = (data.time.clip(*edges[1:3]) - data.entry.clip(*edges[1:3])).sum()

    assert_allclose(rates[1], (data.died & data.time.between(*edges[1:3], "right")).sum() / at_risk)


def test_calibration_counts_trials(data):
    fit = build("grouped_logit", data, "g").fit()
    ax = fit.plot_calibration(label="fit")
    totals = data.groupby(fit.fittedvalues)[["yes", "no"]].sum()
    wilson = stats.binomtest(totals.yes.iloc[0], totals.sum(axis=1).iloc[0]).proportion_ci(method="wilson")

    assert_allclose(drawn(ax, "fit"), [totals.index, totals.yes / totals.sum(axis=1)])
    assert_allclose(ax.collections[0].get_segments()[0][:, 1], wilson)


@pytest.mark.parametrize(("name", "response", "level"), [("ordered", "grade", 2), ("multinomial", "choice", "car")])
def test_calibration_of_each_level(data, name, response, level):
    fit = build(name, data, "g").fit()
    shares = (data[response] == level).groupby(fit.predict()[level]).mean()

    assert_allclose(drawn(fit.plot_calibration(), f"outcome={level}"), [shares.index, shares])


def test_the_rootogram_hangs_observed_counts_from_expected_ones(data):
    data = data[data["count"] > 0]
    fit = build("poisson", data, freq_weights="f").fit()
    ax = fit.plot_rootogram(highest=6)
    expected = [data.f @ stats.poisson.pmf(k, fit.fittedvalues) for k in range(7)]

    assert_allclose(drawn(ax, "Expected"), [range(7), np.sqrt(expected)])
    assert_allclose([bar.get_height() ** 2 for bar in ax.patches], np.bincount(data["count"], data.f)[:7])


@pytest.mark.parametrize(
    ("name", "ask", "message"),
    [
        ("poisson", lambda fit: fit.plot_calibration(), "binary response"),
        ("logit", lambda fit: fit.plot_rootogram(), "probability of each count"),
        ("logit", lambda fit: fit.plot_residuals(by="firm"), "25 series"),
        ("weibull", lambda fit: fit.plot_survival(until=-1), "after the start"),
        ("weibull", lambda fit: fit.plot_coefficients("log_scale", ratios=True), "not the logarithm of a ratio"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(data, name, ask, message):
    with pytest.raises(glmle.DataError, match=message):
        ask(build(name, data).fit())


def test_a_shared_axis_names_every_measure_on_it(data, ax):
    for dist in ("weibull", "gompertz", "lognormal"):
        glmle.Censored.from_formula("time ~ x", data, dist=dist).fit().plot_coefficients(ratios=True, ax=ax)

    assert [line.split(",")[0] for line in ax.get_xlabel().splitlines()] == ["Time ratio", "Hazard ratio"]


def test_an_odd_column_name_is_shown_without_its_quotes(data):
    fit = glmle.Normal.from_formula("z ~ `a b` + Q('c d')", {"z": data.z, "a b": data.x, "c d": data.w}).fit()
    ax = fit.plot_coefficients(rename={"c d": "Weight"})

    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["a b", "Weight"]


def test_a_conditional_logit_is_calibrated_on_its_chances():
    trips = sm.datasets.modechoice.load_pandas().data
    fit = glmle.ConditionalLogit.from_formula("choice ~ gc + ttme", trips, groups="individual").fit()
    is_high = fit.predict() > fit.predict().median()

    points = fit.plot_calibration(bins=2).lines[0].get_xydata()
    assert_allclose(points, trips.assign(chance=fit.predict()).groupby(is_high)[["chance", "choice"]].mean())
