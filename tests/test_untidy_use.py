"""Untidy data, with features combined, give what the tidy statement of the same model does."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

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
