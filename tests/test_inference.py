"""Covariances, tests and intervals, against dense formulas and refits."""

import re

import dask.dataframe as dd
import numpy as np
import pytest
import statsmodels.formula.api as smf
from catalogue import INSTRUMENTED, MODELS, RHS, SELECTED, build, make_data
from numpy.testing import assert_allclose
from scipy import optimize, stats

import glmle


def cluster_meat(scores, groups):
    codes = np.unique(groups, return_inverse=True)[1]
    sums = np.array([np.bincount(codes, column) for column in scores.T])
    return sums @ sums.T * sums.shape[1] / (sums.shape[1] - 1)


@pytest.mark.parametrize("name", ["probit", "heteroskedastic_tobit", "negative_binomial"])
@pytest.mark.parametrize("size", [300, 70_000])
def test_sandwiches_match_dense_formulas(name, size, monkeypatch):
    monkeypatch.setattr("glmle.inference.clusters.MOST_SUMS", 100_000)
    data = make_data(size).assign(pair=lambda d: np.random.default_rng(0).permutation(d.index // 2))
    data["cohort"] = data.index % 97
    fit = build(name, data, "x + z + C(firm)" if size > 300 else RHS, weights="w").fit()
    scores, bread = fit.model.score_obs(fit.params), np.linalg.inv(-fit.model.hessian(fit.params))
    lagged = sum((1 - lag / 4) * scores[lag:].T @ scores[:-lag] for lag in (1, 2, 3))
    cells = data.pair * 100 + data.cohort
    meats = [
        ("HC0", {}, scores.T @ scores),
        ("HC1", {}, scores.T @ scores * size / fit.df_resid),
        ("HAC", {"maxlags": 3}, scores.T @ scores + lagged + lagged.T),
        ("cluster", {"groups": "pair"}, cluster_meat(scores, data.pair)),
        ("cluster", {"groups": data.index // 5}, cluster_meat(scores, data.index // 5)),
        (
            "cluster",
            {"groups": ["pair", "cohort"]},
            cluster_meat(scores, data.pair) + cluster_meat(scores, data.cohort) - cluster_meat(scores, cells),
        ),
    ]

    assert fit.cov_type == "HC0"
    for kind, options, meat in meats:
        assert_allclose(
            fit.get_robustcov_results(kind, **options).cov_params(), bread @ meat @ bread, rtol=1e-6, atol=1e-11
        )


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
def test_gaussian_sandwiches_are_those_of_least_squares(data, kind):
    assert_allclose(
        build("glm_gaussian", data).fit(cov_type=kind).bse, smf.ols(f"real ~ {RHS}", data).fit(cov_type=kind).bse
    )


def test_influence_is_that_of_least_squares(data):
    ours, theirs = (
        build("glm_gaussian", data).fit().get_influence(),
        smf.ols(f"real ~ {RHS}", data).fit().get_influence(),
    )

    assert_allclose(ours.hat_matrix_diag, theirs.hat_matrix_diag)
    assert_allclose(ours.cooks_distance, theirs.cooks_distance)
    assert_allclose(ours.resid_studentized, theirs.resid_studentized_internal)


@pytest.mark.parametrize(
    "kind, options, message",
    [
        ("HC3", {}, "'HC3' is defined only for GLM"),
        ("expected", {}, "'expected' is not defined"),
        ("sturdy", {}, "not one of"),
        ("cluster", {}, "need groups"),
        ("cluster", {"group": "firm"}, "Did you mean 'groups'"),
        ("cluster", {"groups": np.ones(300)}, "two clusters"),
        ("cluster", {"groups": "firm.where(x < 2)"}, "is missing in row"),
        ("HAC", {}, "maxlags"),
    ],
)
def test_a_covariance_that_does_not_hold_is_refused(data, kind, options, message):
    with pytest.raises(glmle.DataError, match=message):
        build("tobit", data).fit(cov_type=kind, cov_kwds=options)


@pytest.mark.parametrize("options, like", [({}, "HC0"), ({"groups": "firm"}, "cluster")])
def test_the_bootstrap_is_seeded_and_near_the_sandwich(data, options, like, capsys):
    fit = build("poisson", data, offset="o", weights="w").fit()
    first, again = (
        fit.get_robustcov_results("bootstrap", reps=400, seed=1, progress=True, **options) for _ in range(2)
    )

    assert first.bse.equals(again.bse) and "bootstrap" in capsys.readouterr().err
    assert_allclose(first.bse, fit.get_robustcov_results(like, **options).bse, rtol=0.15)


def test_the_covariance_carries_into_everything(data):
    fit = build("logit", data).fit(cov_type="cluster", cov_kwds={"groups": "firm"})
    row, covariance = fit.model.exog[0], fit.cov_params().to_numpy()

    assert_allclose(fit.t_test("x").sd, fit.bse["x"])
    assert_allclose(fit.wald_test_terms().table.loc["x", "statistic"], fit.tvalues["x"] ** 2)
    assert_allclose(fit.get_prediction(data.head(1), which="linear").se, np.sqrt(row @ covariance @ row))
    assert_allclose(fit.get_margeff(which="linear").margeff_se["x"], fit.bse["x"])
    assert_allclose(fit.delta_method(lambda b: np.exp(b["x"]))["se"], np.exp(fit.params["x"]) * fit.bse["x"])
    assert_allclose(fit.ratios()[["lower", "upper"]], np.exp(fit.conf_int()))
    with pytest.raises(glmle.DataError, match="cannot use cov_type='cluster'"):
        fit.drop1()


def test_wald_tests_match_statsmodels(data):
    ours, theirs = build("glm_gaussian", data).fit(), smf.ols(f"real ~ {RHS}", data).fit()

    assert_allclose(ours.f_test("x = z, g[T.b] = 1").pvalue, theirs.f_test("x = z, g[T.b] = 1").pvalue)
    assert_allclose(ours.t_test("x = 2 * z + 1").summary_frame(), theirs.t_test("x = 2 * z + 1").summary_frame())
    assert_allclose(ours.wald_test_terms().table, theirs.wald_test_terms(scalar=True).table)
    assert_allclose(
        ours.t_test_pairwise("g").result_frame.iloc[:, :7], theirs.t_test_pairwise("g").result_frame.iloc[:, :7]
    )
    assert build("logit", data, "I(x**2)").fit().t_test("I(x**2) = 0").sd > 0
    assert ours.wald_test("x = 0, 2 * x = 0").df_num == 1


@pytest.mark.parametrize(
    "name", [name for name in MODELS if name not in ("glm_gamma", "glm_gaussian", "glm_quasipoisson", "multinomial")]
)
def test_profile_ends_and_term_tests_match_refits(data, name):
    # A first stage would otherwise lose x with the formula.
    kept = {"instruments": "v + x"} if name in INSTRUMENTED else {}
    fit, small = build(name, data).fit(), build(name, data, "z + g", **kept).fit()
    ends = fit.conf_int(method="profile", params="x").iloc[0]
    at_ends = [build(name, data, "z + g", offset=end * data.x, **kept).fit().llf for end in ends]

    assert_allclose(2 * (fit.llf - np.array(at_ends)), stats.chi2.ppf(0.95, 1), rtol=1e-6)
    assert_allclose([fit.drop1().loc["x", "statistic"], glmle.lr_test(small, fit).statistic], 2 * (fit.llf - small.llf))
    if name in SELECTED | INSTRUMENTED:
        assert_allclose(fit.anova()["statistic"].iloc[-1], fit.drop1()["statistic"][fit.anova().index[-1]])
    else:
        assert_allclose(fit.anova()["statistic"].sum(), fit.llr)


def test_the_profile_of_an_infinite_estimate_is_open_on_one_side(data):
    data.loc[data.g == "c", "binary"] = 1
    with pytest.warns(glmle.SeparationWarning):
        fit = build("logit", data, "x + g").fit()
    lower, upper = fit.conf_int(method="profile").loc["g[T.c]"]
    held = build("logit", data, "x + I(g == 'b')", offset=lower * (data.g == "c")).fit()

    assert upper == np.inf
    assert_allclose(2 * (fit.llf - held.llf), stats.chi2.ppf(0.95, 1), rtol=1e-6)


@pytest.mark.parametrize(
    "small, message",
    [
        (lambda d: build("logit", d.iloc[1:], "x"), "different rows"),
        (lambda d: build("logit", d.assign(binary=d.flag), "x"), "different rows"),
        (lambda d: build("logit", d, "w"), "not nested"),
        (lambda d: build("probit", d, "x"), "not nested"),
        (lambda d: build("logit", d, "x * g * z"), "fewer parameters"),
        (lambda d: build("logit", d, "x", weights="w"), "sampling weights"),
    ],
)
def test_lr_test_refuses_what_is_not_a_nested_pair(data, small, message):
    with pytest.raises(glmle.DataError, match=message):
        glmle.lr_test(small(data).fit(), build("logit", data).fit())


def test_poisson_against_negative_binomial_is_a_boundary_test(data):
    test = glmle.lr_test(build("poisson", data).fit(), build("negative_binomial", data).fit())

    assert_allclose(test.pvalue, stats.chi2.sf(test.statistic, 1) / 2)


@pytest.mark.parametrize("name", ["logit", "probit", "poisson"])
def test_firth_maximises_the_penalised_likelihood_under_separation(name):
    data = make_data(25).assign(binary=lambda d: d.x > 0, count=lambda d: d["count"] * (d.g != "b"))
    model = build(name, data)
    fit, exog = model.fit(penalty="firth"), model.exog

    def penalised(beta):
        eta = exog @ beta
        weights = {
            "logit": lambda: stats.logistic.pdf(eta),
            "probit": lambda: np.exp(2 * stats.norm.logpdf(eta) - stats.norm.logcdf(eta) - stats.norm.logsf(eta)),
            "poisson": lambda: np.exp(eta),
        }[name]()
        return -model.loglike(beta) - np.linalg.slogdet(exog.T * weights @ exog)[1] / 2

    assert_allclose(fit.params, optimize.minimize(penalised, fit.params + 0.05, tol=1e-9).x, atol=1e-4)
    assert np.isfinite(fit.conf_int(method="profile")).all(axis=None)


@pytest.mark.parametrize("name", ["logit", "negative_binomial", "weibull", "tobit", "interval_gamma", "glm_gaussian"])
def test_quantile_residuals_are_standard_normal(name):
    fit = build(name, make_data(4000)).fit()

    assert stats.kstest(fit.resid_quantile(), "norm").statistic < 0.04
    assert fit.resid_quantile(3).equals(fit.resid_quantile(3))


ORDERS = {
    "sorted": lambda d: d.sort_values("z"),
    "dask": lambda d: dd.from_pandas(d.sort_values("z"), npartitions=3, sort=False),
}


@pytest.mark.parametrize("repeated_labels", [False, True])
@pytest.mark.parametrize("order", ORDERS)
def test_nesting_is_checked_whatever_the_order_of_the_rows(data, order, repeated_labels):
    data = data.set_axis(data.index // 50) if repeated_labels else data
    large, small = build("logit", ORDERS[order](data)).fit(), build("logit", data, "I(x - z) + g").fit()

    for test in ("chi2", "rao"):
        assert_allclose(*(glmle.lr_test(small, fit, test=test) for fit in (large, build("logit", data).fit())))
    with pytest.raises(glmle.DataError, match="not nested"):
        glmle.lr_test(build("logit", data, "w").fit(), large)


@pytest.mark.parametrize("name", ["weibull", "heteroskedastic_tobit", "mle"])
def test_a_score_test_without_expected_information_uses_the_hessian(data, name):
    large, small = build(name, data, "x + z + o").fit(), build(name, data, "x + z").fit()
    at = small.params.reindex(large.params.index, fill_value=0)
    score = large.model.score(at)

    assert_allclose(
        [large.drop1("Rao").statistic["o"], glmle.lr_test(small, large, test="rao").statistic],
        score @ np.linalg.solve(-large.model.hessian(at), score),
        rtol=1e-5,
    )


@pytest.mark.parametrize("name", ["logit", "tobit", "glm_gamma"])
def test_a_profile_interval_ends_at_zero_when_its_pvalue_is_alpha(data, name):
    fit = build(name, data).fit()
    pvalue = fit.summary_frame(method="profile").pvalue["g[T.c]"]

    assert_allclose(np.abs(fit.conf_int(pvalue, "profile", "g[T.c]")).min(axis=None), 0, atol=1e-6)


def test_certain_rows_are_counted_and_do_not_inflate_the_pseudo_r_squared(data):
    data.loc[data.g == "c", "binary"] = 1
    with pytest.warns(glmle.SeparationWarning):
        fit = build("logit", data, freq_weights="f").fit()
    rest, count = build("logit", data[data.g != "c"], freq_weights="f").fit(), data.f[data.g == "c"].sum()
    fit.remove_data()

    assert_allclose(fit.prsquared, rest.prsquared)
    assert fit.nobs_certain == count and re.search(f"Predicted Perfectly: +{count} ", str(fit.summary()))


def test_the_summary_names_what_depends_on_the_aliased_column(data):
    fit = build("poisson", data, "x + z + w + I(x - 2 * z)").fit()

    assert fit.alias_dependent == ["x", "z"] and "left out: x, z." in str(fit.summary())


def test_the_model_test_matches_statsmodels(data):
    logit, ols = smf.logit(f"binary ~ {RHS}", data).fit(disp=0), smf.ols(f"real ~ {RHS}", data)

    assert_allclose(build("logit", data).fit().model_test, [logit.llr, 4, logit.llr_pvalue])
    for kind in ("nonrobust", "HC1"):
        theirs = ols.fit(cov_type=kind, use_t=True)
        assert_allclose(
            build("glm_gaussian", data).fit(cov_type=kind).model_test, [theirs.fvalue, 4, 295, theirs.f_pvalue]
        )
    assert f"{logit.prsquared:.4f}" in str(build("logit", data).fit().summary())


@pytest.mark.parametrize("name", ["weibull", "exponential"])
def test_hazard_ratios_are_ratios_of_predicted_hazards(data, name):
    fit = build(name, data).fit()
    ratios = fit.ratios(kind="hazard")
    hazards = fit.predict({"x": [0, 1], "z": [2, 2], "g": ["a", "a"]}, which="hazard", time=1.3)
    logarithm = fit.delta_method(lambda b: -b["x"] / np.exp(b.get("log_scale", 0))).iloc[0]

    assert_allclose(
        ratios.loc["x"], [hazards[1] / hazards[0], *np.exp(logarithm[["lower", "upper"]]), logarithm.pvalue]
    )
    assert ratios.columns.name == "hazard ratio"


def test_ratios_cover_a_scale_formula_which_leaves_no_hazard_ratio(data):
    fit = build("weibull", data, scale="~ z").fit()

    assert_allclose(fit.ratios()["estimate"], np.exp(fit.params))
    with pytest.raises(glmle.DataError, match="proportional hazards"):
        fit.ratios(kind="hazard")


def test_any_equations_factor_has_pairwise_tests(data):
    fit = build("tobit", data, scale="~ g").fit()
    table = fit.t_test_pairwise("log_scale:g").result_frame

    assert_allclose(table["std err"]["c-b"], fit.t_test("log_scale:g[T.c] - log_scale:g[T.b]").sd)


def test_a_multinomial_term_is_tested_in_all_its_equations(data):
    fit, small = build("multinomial", data).fit(), build("multinomial", data, "x + z").fit()
    columns = [name for name in fit.params.index if ":g[" in name]

    assert_allclose(fit.drop1().statistic["g"], 2 * (fit.llf - small.llf))
    assert_allclose(fit.wald_test_terms().table.statistic["g"], fit.wald_test(", ".join(columns)).statistic)
    assert_allclose(fit.ratios()["estimate"], np.exp(fit.params))
