"""A random intercept against plain integration, its closed forms and its limits."""

import numpy as np
import pandas as pd
import pytest
from catalogue import assert_same_fit
from numpy.testing import assert_allclose
from panels import RANDOM, build_grouped, make_panel
from scipy import special, stats

import glmle

GRID = np.linspace(-9, 9, 601)
WEIGHTS = stats.norm.pdf(GRID) * (GRID[1] - GRID[0])


def on_the_grid(data, sd):
    """The rows once for each point of the grid, with that intercept as the column u."""
    return data.loc[np.tile(data.index, len(GRID))].assign(u=np.repeat(sd * GRID, len(data))).reset_index(drop=True)


@pytest.mark.parametrize("name", RANDOM)
def test_the_fit_maximises_the_pooled_likelihood_integrated_on_a_grid(name):
    data = make_panel(25, seed=3)
    fit = build_grouped(name, data, "x + flag" if "scaled" not in name else "x").fit()
    params, errors = fit.params.to_numpy(), fit.bse.to_numpy()
    membership = pd.get_dummies(data.id).to_numpy(dtype=float)

    def by_group(params):
        rhs = fit.model.formula.split("~")[1].replace("(1 | id)", "offset(u)")
        pooled = build_grouped(name, on_the_grid(data, np.exp(params[-1])), rhs, by=None)
        rows = np.maximum(np.nan_to_num(pooled.loglikeobs(params[:-1]), nan=-1e9), -1e9).reshape(len(GRID), -1)
        return special.logsumexp(rows @ membership, b=WEIGHTS[:, None], axis=0)

    assert fit.llf == pytest.approx(by_group(params).sum(), abs=1e-5)
    move = 0.01 * errors * np.random.default_rng(0).normal(size=len(params))
    ahead, here, behind = (by_group(params + side * move) for side in (1, 0, -1))
    squared_length = move @ np.linalg.solve(fit.cov_params(), move)
    assert abs((ahead - behind).sum() / 2) < 1e-4 * np.sqrt(squared_length)
    assert (2 * here - ahead - behind).sum() == pytest.approx(squared_length, rel=1e-3)
    assert_allclose(fit.model.score_obs(params) @ move, ((ahead - behind) / 2)[data.id.unique()], atol=1e-6)


@pytest.mark.parametrize("sd", [0.3, 5, 20])
def test_groups_that_are_all_alike_get_the_nodes_that_they_need(sd):
    data = make_panel(30, sd=sd, largest=30)
    grid, sign = np.linspace(-9, 9, 20_001), 2 * data.binary.to_numpy() - 1
    rows = special.log_ndtr(sign * (0.3 + data.x.to_numpy() + sd * grid[:, None]))
    exact = special.logsumexp(rows @ pd.get_dummies(data.id).to_numpy(dtype=float), 0, stats.norm.pdf(grid)[:, None])
    model = glmle.Probit.from_formula("binary ~ x + (1 | id)", data)

    assert model.loglike([0.3, 1, np.log(sd)]) == pytest.approx((exact + np.log(grid[1] - grid[0])).sum(), abs=1e-5)


@pytest.mark.parametrize("sd", [30, 1e3, 1e5])
@pytest.mark.parametrize("cuts", [(-0.03, 0.02), (-1.0, 0.5)])
def test_groups_that_are_cut_off_at_cliffs_are_integrated_exactly(sd, cuts):
    """With one ordered probit row in a group, the two normal errors add up to one. Only the last group has two."""
    data = {"y": [0, 1, 2, 0, 1], "id": [0, 1, 2, 3, 3]}
    model = glmle.Ordered.from_formula("y ~ (1 | id)", data, link="probit")
    at = sd * np.array(cuts)

    exact = np.log(np.diff(special.ndtr([-np.inf, *at / np.hypot(sd, 1), np.inf])))
    assert_allclose(model.loglikeobs([*at, np.log(sd)])[:3], exact, atol=1e-7)


def test_an_sd_of_hundreds_of_times_the_error_is_estimated():
    rng, group = np.random.default_rng(0), np.arange(1000) // 5
    x = rng.normal(size=1000)
    data = {"id": group, "x": x, "y": np.maximum(x + 300 * rng.normal(size=200)[group] + rng.normal(size=1000), 0)}
    fit = glmle.Tobit.from_formula("y ~ x + (1 | id)", data, left=0).fit()

    assert (np.abs(fit.params - [0, 1, 0, np.log(300)]) < 3 * fit.bse).all()


def test_a_search_for_the_mode_comes_back_from_where_the_curvature_overflows():
    """Somewhere on this walk, the first step lands where the curvature has overflowed and the slope has not."""
    data = {"time": [1e-3] * 7 + [1.0, 2.0], "id": [0] * 7 + [1, 1]}
    model = glmle.Censored.from_formula("time ~ (1 | id)", data, dist="weibull")

    walk = [model.loglike([0.0, -0.42, log_sd]) for log_sd in np.linspace(1.8, 2.0, 201)]
    assert np.abs(np.diff(walk, 2)).max() < 1e-4


def test_a_likelihood_that_levels_off_as_the_sd_grows_has_no_estimate():
    """In the few groups that have both responses, x tells them apart."""
    rng, group = np.random.default_rng(0), np.arange(32) // 4
    x = rng.normal(size=32)
    data = {"id": group, "x": x, "y": x + 10 * rng.normal(size=8)[group] + rng.normal(size=32) > 0}

    with pytest.raises(glmle.NoEstimateError, match="sd of the random intercept grows"):
        glmle.Probit.from_formula("y ~ x + (1 | id)", data).fit()


@pytest.mark.parametrize(("unit", "ratio"), [(1, 1), (1e-8, 0.7), (1e9, 3), (1, 1000)])
def test_balanced_normal_groups_have_a_closed_form(unit, ratio):
    rng = np.random.default_rng(0)
    y = unit * (100 + ratio * rng.normal(size=(30, 1)) + rng.normal(size=(30, 6)))
    fit = glmle.Normal.from_formula("y ~ (1 | id)", {"y": y.ravel(), "id": np.arange(180) // 6}).fit()
    within = y.var(axis=1, ddof=1).mean()
    between = y.mean(axis=1).var() - within / 6
    shrinkage = between / (between + within / 6)

    assert_allclose(fit.params, [y.mean(), np.log(within) / 2, np.log(between) / 2], rtol=1e-7)
    assert fit.bse["Intercept"] == pytest.approx(np.sqrt(y.mean(axis=1).var() / 30), rel=1e-6)
    assert fit.icc == pytest.approx(between / (between + within))
    assert fit.natural_params.loc["sd", "estimate"] == pytest.approx(between**0.5)
    assert_allclose(fit.random_effects["mode"], shrinkage * (y.mean(axis=1) - y.mean()), rtol=1e-5)
    assert_allclose(fit.random_effects["sd"], np.sqrt(between * (1 - shrinkage)), rtol=1e-6)


@pytest.mark.parametrize(
    "name", ["random_logit", "random_ordered", "random_weibull", "random_gamma", "random_gompertz"]
)
def test_the_icc_is_the_intercepts_share_of_the_latent_variance(name):
    fit = build_grouped(name, make_panel()).fit()
    own = np.exp(fit.params.iloc[-2])
    errors = {
        "random_weibull": stats.gumbel_l(scale=own),
        "random_gamma": stats.loggamma(own),
        "random_gompertz": stats.gumbel_l(),
    }
    variance = np.exp(2 * fit.params["log_sd"])

    assert fit.icc == pytest.approx(variance / (variance + errors.get(name, stats.logistic()).var()))
    assert 0 < fit.natural_params.loc["icc", "lower"] < fit.icc < fit.natural_params.loc["icc", "upper"] < 1


@pytest.mark.parametrize("level", [1e6, 1e9])
def test_huge_counts_show_each_intercept_exactly(level):
    rng, unit = np.random.default_rng(0), np.arange(600) // 20
    intercepts = np.log(level) + rng.normal(size=30)
    fit = glmle.Poisson.from_formula("y ~ (1 | id)", {"y": rng.poisson(np.exp(intercepts[unit])), "id": unit}).fit()

    assert_allclose(fit.params, [intercepts.mean(), np.log(intercepts.std())], atol=2e-4)
    assert_allclose(fit.bse, [intercepts.std() / np.sqrt(30), 1 / np.sqrt(60)], rtol=2e-4)


@pytest.mark.parametrize("name", ["random_poisson", "random_negative_binomial"])
def test_the_icc_of_counts_is_that_of_the_counts_themselves(name):
    fit = build_grouped(name, make_panel()).fit()
    mean, growth = fit.predict(), np.exp(np.exp(2 * fit.params["log_sd"]))
    between, within = mean**2 * (growth - 1), mean + mean**2 * growth / np.exp(fit.params.get("log_theta", np.inf))

    assert_allclose(fit.predict(which="icc"), between / (between + within), rtol=1e-8)
    assert fit.icc == pytest.approx(fit.margins(which="icc").summary_frame()["estimate"].item())


def test_predictions_and_effects_average_over_the_intercept():
    data = make_panel(sd=3)
    probit = glmle.Probit.from_formula("binary ~ x + (1 | id)", data).fit()
    poisson = glmle.Poisson.from_formula("count ~ x + (1 | id)", data).fit()

    def flattened(b):
        return b[["Intercept", "x"]] / np.sqrt(1 + np.exp(2 * b["log_sd"]))

    def effect(b):
        return flattened(b)["x"] * stats.norm.pdf(probit.model.exog @ flattened(b)).mean()

    chances = probit.delta_method(lambda b: special.ndtr(probit.model.exog[:5] @ flattened(b)))
    predicted = probit.get_prediction(data[["x"]].head()).summary_frame()
    assert_allclose(predicted.iloc[:, :2], chances[["estimate", "se"]], rtol=1e-6)
    found, expected = probit.get_margeff().summary_frame(), probit.delta_method(effect)
    assert_allclose(found[["estimate", "se"]], expected[["estimate", "se"]], rtol=1e-5)
    lognormal_mean = np.exp(np.exp(2 * poisson.params["log_sd"]) / 2)
    assert_allclose(poisson.predict(), np.exp(poisson.predict(which="linear")) * lognormal_mean, rtol=1e-9)
    assert_allclose(poisson.resid_response, data["count"] - poisson.predict(), rtol=1e-8)


@pytest.mark.parametrize(("response", "dist", "limit"), [("hours", "normal", 0), ("time", "lognormal", 0.1)])
def test_a_normal_law_mixed_over_the_intercept_is_a_wider_one(response, dist, limit):
    data = make_panel()
    fit, pooled = (
        glmle.Censored.from_formula(f"{response} ~ x{term}", data, dist=dist, left=limit) for term in ("+ (1|id)", "")
    )
    fit = fit.fit()

    def wider(b):
        return [*b[:2], np.logaddexp(2 * b["log_scale"], 2 * b["log_sd"]) / 2]

    asked = {"quantile": {"p": 0.9}} | {which: {"time": 1.5} for which in ("cdf", "survival", "hazard")}
    for which in ("latent", "recorded", "conditional", "prob", "median", *asked):
        options, new = asked.get(which, {}), data.head(3)
        expected = fit.delta_method(lambda b: pooled.predict(wider(b), new, which, **options))  # noqa: B023
        found = fit.get_prediction(new, which, **options).summary_frame()
        assert_allclose(found.iloc[:, :2], expected[["estimate", "se"]], rtol=1e-5, err_msg=which)


def test_the_median_of_a_mixture_halves_its_survival():
    data = make_panel()
    fit = build_grouped("random_gompertz", data).fit()

    assert_allclose(fit.predict(which="survival", time=fit.predict(which="median")), 0.5, rtol=1e-9)


@pytest.mark.parametrize("name", ["random_logit", "random_negative_binomial", "random_ordered", "random_tobit"])
def test_groups_that_do_not_differ_give_the_pooled_fit(name):
    data = pd.concat([make_panel(20).assign(id=k) for k in range(4)], ignore_index=True)
    with pytest.warns(glmle.SeparationWarning, match="log_sd is -inf"):
        fit = build_grouped(name, data).fit()
    pooled = build_grouped(name, data, by=None).fit()

    assert fit.infinite == ["log_sd"] and not fit.random_effects.to_numpy().any()
    assert_allclose(fit.summary_frame()[:-1], pooled.summary_frame(), rtol=1e-5)
    assert_allclose(fit.predict(), pooled.predict(), rtol=1e-7)
    assert glmle.lr_test(pooled, fit)["pvalue"] == pytest.approx(1)
    assert np.isfinite(fit.conf_int(method="profile", params="log_sd").iloc[0, 1])
    assert name != "random_logit" or fit.icc == 0


@pytest.mark.parametrize("start", [-30, -12, 3])
def test_no_start_hides_the_variance(start):
    model = build_grouped("random_logit", make_panel(), "x")

    assert_same_fit(model.fit([0, 0, start]), model.fit(), rtol=1e-6)


def test_the_test_against_the_pooled_fit_is_corrected_for_the_boundary():
    data = make_panel(sd=0.6)
    pooled, small, fit = (build_grouped("random_weibull", data, *x).fit() for x in [("x + z", None), ["x"], ["x + z"]])
    statistic = 2 * (fit.llf - pooled.llf)

    assert_allclose(glmle.lr_test(pooled, fit)[["df", "pvalue"]], [1, stats.chi2.sf(statistic, 1) / 2])
    assert glmle.lr_test(small, fit)["pvalue"] == pytest.approx(stats.chi2.sf(2 * (fit.llf - small.llf), 1))
    with pytest.raises(glmle.DataError, match="different groups"):
        glmle.lr_test(build_grouped("random_weibull", data, "x", by="region").fit(), fit)
    with pytest.raises(glmle.DataError, match="not nested"):
        glmle.lr_test(small, build_grouped("random_weibull", data, by=None).fit())


@pytest.mark.parametrize(("name", "response"), [("random_logit", "binary"), ("random_ordered", "grade")])
def test_separation_gives_the_fit_to_the_other_rows(name, response):
    data = make_panel(60)
    data["marked"] = 1 * ((data[response] == 0) & (data.w < 0.9))
    with pytest.warns(glmle.SeparationWarning, match="marked"):
        fit = build_grouped(name, data, "x + marked").fit()
    rest = build_grouped(name, data[data.marked == 0], "x").fit()

    assert fit.params["marked"] == -np.inf and fit.nobs_certain == data.marked.sum()
    assert_allclose(fit.summary_frame().drop("marked"), rest.summary_frame(), rtol=1e-4)
    assert_allclose(fit.random_effects.loc[rest.random_effects.index], rest.random_effects, rtol=1e-4, atol=1e-7)
    assert_allclose(fit.predict()[data.marked == 0], rest.predict(), rtol=1e-5)


def test_a_likelihood_with_no_maximum_is_named():
    data = make_panel().assign(row=lambda d: d.index, old=lambda d: d.age > 40)

    with pytest.raises(glmle.NoEstimateError, match="never varies within a group of id"):
        glmle.Logit.from_formula("old ~ x + (1 | id)", data).fit()
    with pytest.raises(glmle.NoEstimateError, match="never varies within a group of id"):
        glmle.Ordered.from_formula("I(age // 15) ~ x + (1 | id)", data).fit()
    with pytest.raises(glmle.NoEstimateError, match="sd of the random intercept grows"):
        glmle.Logit.from_formula("I(x > (age - 40) / 10) ~ x + (1 | id)", data).fit()
    for cls, response in [(glmle.Normal, "real"), (glmle.Probit, "binary")]:
        with pytest.raises(glmle.DataError, match="Each group of row has one observation"):
            cls.from_formula(f"{response} ~ x + (1 | row)", data).fit()
    assert not glmle.Poisson.from_formula("count ~ x + (1 | row)", data).fit().infinite
    with pytest.raises(glmle.NoEstimateError):
        glmle.Normal.from_formula("age ~ x + (1 | id)", data).fit()


@pytest.mark.parametrize(
    ("cls", "formula", "options", "message"),
    [
        (glmle.Logit, "binary ~ x + (x | id)", {}, r"\(x \| id\) has a random slope"),
        (glmle.Logit, "binary ~ x + (1 | id) + (0 + x | id)", {}, "random slope"),
        (glmle.Logit, "binary ~ x + (1 | id) + (1 | g)", {}, "second grouping, g"),
        (glmle.Logit, "binary ~ x + (1 | region/id)", {}, "second grouping, region:id"),
        (glmle.MNLogit, "g ~ x + (1 | id)", {}, "one equation"),
        (glmle.ZeroInflated, "count ~ x + (1 | id)", {}, "one equation"),
        (glmle.GLM, "real ~ x + (1 | id)", {}, "glmle.Normal"),
        (glmle.GLM, "binary ~ x + (1 | id)", {"family": "binomial", "link": "log"}, "leave the range"),
        (glmle.Logit, "binary ~ x + (1 | id)", {"weights": "w"}, "varies within a group"),
    ],
)
def test_refusals(cls, formula, options, message):
    with pytest.raises(glmle.DataError, match=message):
        cls.from_formula(formula, make_panel(), **options).fit()
