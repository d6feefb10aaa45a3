"""What clusters and survey designs do to errors and degrees of freedom, and what they cannot measure."""

import pickle

import dask.dataframe as dd
import numpy as np
import pytest
from catalogue import MODELS, build
from numpy.testing import assert_allclose
from scipy import stats

import glmle


@pytest.mark.parametrize("kind, options", [("cluster", {}), ("bootstrap", {"reps": 30})])
def test_every_t_and_f_has_the_clusters_degrees_of_freedom(data, kind, options):
    fit = build("glm_gaussian", data).fit(cov_type=kind, cov_kwds={"groups": "firm % 6"} | options)
    pvalue, critical = 2 * stats.t.sf(abs(fit.tvalues["z"]), 5), stats.t.ppf(0.975, 5)
    predicted = fit.get_prediction(data.head(1)).summary_frame()

    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert_allclose([each.pvalues["z"], float(each.t_test("z").pvalue), each.f_test("z").pvalue], pvalue)
    assert_allclose([fit.wald_test_terms().table.pvalue["z"], fit.get_margeff().pvalues["z"]], pvalue)
    assert_allclose(fit.delta_method(lambda b: b["z"])["pvalue"], pvalue)
    assert_allclose(predicted.ci_upper - predicted.predicted, critical * predicted.se)
    assert fit.model_test["df_denom"] == 5 and "have 5 degrees of freedom" in str(fit.summary())


@pytest.mark.parametrize("groups", ["firm", "firm % 6", "firm % 5", "k"])
@pytest.mark.parametrize("name", ["poisson", "tobit", "ordered"])
def test_the_model_test_is_the_wald_test_of_the_slopes(data, name, groups):
    fit = build(name, data, "g + I(z + 2000) + I((z + 2000)**2) + x").fit(
        cov_type="cluster", cov_kwds={"groups": groups}
    )
    slopes = [not label.startswith(("Intercept", "log_scale", "cut")) for label in fit.params.index]
    expected = fit.wald_test(np.eye(len(slopes))[slopes]).statistic

    assert_allclose(fit.model_test["statistic"], expected, rtol=1e-5)
    assert np.isnan(expected) == (groups in ("firm % 5", "k"))


def test_a_colon_combines_labels_and_brackets_keep_a_sum(data):
    robust = build("logit", data.assign(**{"a + b": data.k})).fit().get_robustcov_results

    assert_allclose(robust("cluster", groups="g:k").bse, robust("cluster", groups=data.g + data.k.astype(str)).bse)
    assert_allclose(robust("cluster", groups="I(firm + k)").bse, robust("cluster", groups=data.firm + data.k).bse)
    assert_allclose(robust("cluster", groups="a + b").bse, robust("cluster", groups="k").bse)


@pytest.mark.parametrize("method", ["newton", "irls"])
@pytest.mark.parametrize("name", ["glm_cloglog", "glm_gaussian", "glm_quasipoisson"])
def test_an_error_that_is_only_rounding_is_nan(data, name, method):
    fit = build(name, data, "g").fit(method=method, cov_type="cluster", cov_kwds={"groups": "g"})

    assert fit.bse.isna().all() and fit.cov_params().isna().all(axis=None)
    assert np.isnan([fit.wald_test("g[T.b], g[T.c]").statistic, fit.delta_method(np.sum)["se"][0]]).all()
    assert fit.get_margeff().margeff_se.isna().all() and "cannot measure" in str(fit.summary())


def test_only_the_contrast_that_one_cluster_determines_has_no_error(data):
    fit = build("poisson", data, "I(firm == 3)").fit(cov_type="cluster", cov_kwds={"groups": "firm"})

    assert fit.get_prediction({"firm": [3, 4]}).se.isna().tolist() == [True, False]
    assert fit.bse.notna().all() and np.isnan(fit.t_test([1, 1]).sd)
    assert fit.delta_method(lambda b: [b.sum(), b.iloc[0]])["se"].isna().tolist() == [True, False]


def test_a_small_error_is_not_taken_for_rounding(data):
    data["real"] *= np.where(data.g == "a", 1e-5, 1)
    fit = build("glm_gaussian", data, "g").fit(cov_type="HC0")

    assert_allclose(fit.bse["Intercept"], stats.sem(data.real[data.g == "a"], ddof=0), rtol=1e-4)


def test_a_negative_two_way_variance_is_repaired_or_nan(data):
    robust = build("logit", data, "x + z + g + w + o").fit().get_robustcov_results
    repaired, plain = (robust("cluster", groups="flag + k", fix=fix) for fix in (True, False))

    assert repaired.bse.notna().all() and "negative eigenvalues" in repaired.cov_description
    assert plain.bse.isna().any() and plain.bse.notna().any()


@pytest.mark.parametrize("name", MODELS)
def test_robust_is_the_observed_sandwich_with_statas_factor(data, name):
    fit = build(name, data).fit()
    bread, own = (fit.get_robustcov_results(kind).cov_params().to_numpy() for kind in ("observed", "nonrobust"))
    meat = np.linalg.solve(own, np.linalg.solve(own, fit.get_robustcov_results("HC0").cov_params()).T)

    assert_allclose(fit.get_robustcov_results("robust").cov_params(), bread @ meat @ bread * 300 / 299, atol=1e-10)


@pytest.mark.parametrize("name", MODELS)
def test_sampling_weights_mean_the_same_in_every_class(data, name):
    fit = build(name, data, sampling_weights="1000 * f").fit()
    repeated = build(name, data.loc[data.index.repeat(data.f)]).fit()
    clustered = repeated.get_robustcov_results("cluster", groups=data.index.repeat(data.f))
    survey = fit.get_robustcov_results("survey")

    assert_allclose(fit.params, repeated.params, rtol=1e-5)
    assert_allclose([fit.bse * (300 / 299) ** 0.5, survey.bse], [clustered.bse] * 2, rtol=1e-5)
    assert fit.model_test.name in ("Wald chi2", "F") and survey.use_t


def test_sampling_weights_leave_a_dispersion_in_its_own_units(data):
    weighted, plain = build("glm_gamma", data, sampling_weights=50.0).fit(), build("glm_gamma", data).fit()

    assert_allclose([weighted.scale, weighted.llf / 50], [plain.scale, plain.llf])


def test_sampling_weights_may_be_a_dask_series(data):
    frame = dd.from_pandas(data, npartitions=2)

    assert_allclose(
        build("logit", frame, sampling_weights=frame.w).fit().bse, build("logit", data, weights="w").fit().bse
    )


def test_fractional_trials_point_to_sampling_weights(data):
    build("glm_cloglog", data, weights="f")
    with pytest.warns(UserWarning, match="sampling_weights"):
        build("glm_cloglog", data, weights="w")


@pytest.mark.parametrize(
    "design, message",
    [
        ({"groups": "k * (g != 'b')", "strata": "g"}, "The stratum b has only one cluster"),
        ({"groups": "firm + k"}, "first stage"),
        ({"groups": "firm", "strata": "g.where(x < 2)"}, "is missing in row"),
        ({"groups": "firm", "strata": "g", "fpc": "k"}, "same throughout"),
        ({"groups": "firm", "fpc": "I(0 * k + 7)"}, "in the population"),
    ],
)
def test_a_design_that_gives_no_variance_is_refused(data, design, message):
    with pytest.raises(glmle.DataError, match=message):
        build("logit", data).fit(cov_type="survey", cov_kwds=design)


@pytest.mark.parametrize(("fpc", "unsampled"), [(0.36, 0.64), (100, 0.75)])
def test_one_number_corrects_for_a_finite_population(data, fpc, unsampled):
    fit = build("logit", data).fit(cov_type="survey", cov_kwds={"groups": "firm"})
    corrected = fit.get_robustcov_results("survey", groups="firm", fpc=fpc)

    assert_allclose(pickle.loads(pickle.dumps(corrected)).update().cov_params(), unsampled * fit.cov_params())


def test_a_saved_subset_keeps_its_survey_errors_but_cannot_make_new_ones(data):
    fit = build("logit", data, subset="firm > 5").fit(cov_type="survey", cov_kwds={"groups": "firm", "strata": "g"})
    loaded = pickle.loads(pickle.dumps(fit))

    assert loaded.pvalues.equals(fit.pvalues)
    with pytest.raises(glmle.DataError, match="rows that the fit left out"):
        loaded.get_robustcov_results("survey", groups="firm")
