"""Derivatives, agreement with statsmodels, invariance, and every way in which a maximum can fail to exist."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from catalogue import MODELS, RHS, assert_same_fit, build, make_data, named
from numpy.testing import assert_allclose
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.tools.numdiff import approx_fprime
from threadpoolctl import threadpool_info

import glmle


@pytest.mark.parametrize(
    "name", [name for name in MODELS if name not in ("glm_gamma", "glm_gaussian", "glm_quasipoisson")]
)
@pytest.mark.filterwarnings("ignore:A binomial GLM reads weights")
def test_derivatives_match_numerical_ones_away_from_the_maximum(data, name):
    model = build(name, data, weights="w", freq_weights="f", offset="o")
    params = model.fit().params.to_numpy() + 0.1

    assert isinstance(model, GenericLikelihoodModel)
    assert_allclose(model.score(params), approx_fprime(params, model.loglike, centered=True), rtol=1e-6, atol=1e-5)
    assert_allclose(
        model.hessian(params), approx_fprime(params, model.score, 1e-4, centered=True), rtol=1e-5, atol=1e-4
    )
    assert_allclose(model.score_obs(params).sum(axis=0), model.score(params))
    assert_allclose(model.loglikeobs(params).sum(), model.loglike(params))


@pytest.mark.parametrize("name", ["logit", "probit", "poisson"])
@pytest.mark.parametrize("size", [300, 60_000])
def test_fits_match_statsmodels(name, size):
    data = make_data(size).astype({"g": "category"})
    theirs = getattr(smf, name)(f"{MODELS[name][1]} ~ {RHS}", data).fit(disp=0, tol=1e-12)
    ours = build(name, data).fit()

    assert_same_fit(ours, theirs)
    assert_allclose(
        [ours.aic, ours.bic, ours.llnull, ours.df_model], [theirs.aic, theirs.bic, theirs.llnull, theirs.df_model]
    )


@pytest.mark.parametrize("name", MODELS)
def test_units_origin_and_row_order_do_not_matter(data, name):
    plain = build(name, data, "x * g + z").fit()
    moved = build(
        name, data.assign(x=1.7e9 + 600 * data.x, z=1e-9 * data.z).sample(frac=1, random_state=1), "x * g + z"
    ).fit()

    slopes = [named(name, "x"), named(name, "z")]

    assert_allclose(moved.params[slopes] * [600, 1e-9], plain.params[slopes], rtol=1e-6)
    assert_allclose(moved.bse[slopes] * [600, 1e-9], plain.bse[slopes], rtol=1e-6)
    assert_allclose(moved.get_prediction().se.sort_index(), plain.get_prediction().se, rtol=1e-5)


@pytest.mark.parametrize("origin, unit", [(0, 1e-12), (0, 1e12), (1e9, 1)])
def test_the_responses_units_and_origin_do_not_matter(data, origin, unit):
    moved = data.assign(hours=origin + unit * data.hours, real=origin + unit * data.real)

    for name, options in [("tobit", {"left": origin}), ("glm_gaussian", {})]:
        fit, plain = build(name, moved, **options).fit(), build(name, data).fit()
        assert_allclose([fit.params["x"] / unit, fit.bse["x"] / unit], [plain.params["x"], plain.bse["x"]], rtol=1e-6)


def test_sorted_rows_and_a_rare_level_do_not_mislead_the_subsample():
    data = make_data(80_000)
    data.loc[[11, 12, 13, 40_000], "g"], data.loc[[11, 12, 13, 40_000], "binary"] = "rare", [0, 1, 1, 1]
    reference = smf.logit(f"binary ~ {RHS}", data.astype({"g": "category"})).fit(disp=0, tol=1e-12)

    assert_same_fit(build("logit", data.sort_values(["binary", "g"])).fit(), reference)


def test_one_huge_outlier_that_fits_well_changes_nothing(data):
    far = pd.concat([data, data.head(1).assign(x=1e11, binary=1)])

    assert_same_fit(build("logit", far).fit(), build("logit", data).fit(), rtol=1e-6)


def test_a_robust_fit_is_not_misled_by_a_wild_response(data):
    data = data.assign(real=100 * data.real)
    wild, less = (data.assign(real=data.real.where(data.index > 0, value)) for value in (1e13, 1e9))

    assert_allclose(
        *(glmle.Censored.from_formula("real ~ x", d, dist="t").fit().params for d in (wild, less)), rtol=1e-6
    )


def test_a_poor_start_still_arrives(data):
    for name in ("logit", "poisson", "tobit", "weibull"):
        model = build(name, data)
        assert_same_fit(model.fit(np.full(model.nparams, 2.0)), model.fit(), rtol=1e-7)


@pytest.mark.parametrize(
    "rhs, aliased",
    [
        ("x + z + I(x - 3 * z)", ["I(x - 3 * z)"]),
        ("b + g", ["g[T.b]"]),
        ("x + constant", ["constant"]),
        ("start + end + gap", ["gap"]),
        ("x:z + product", ["x:z"]),
    ],
)
def test_the_later_column_in_rs_order_is_aliased(data, rhs, aliased):
    start = np.round(1.7e9 + 1e7 * data.x)
    data = data.assign(
        b=1.0 * (data.g == "b"), constant=0.1, start=start, end=start + data.k, gap=data.k, product=data.x * data.z
    )
    fit = build("logit", data, rhs).fit()

    assert fit.aliased == aliased
    assert fit.params[aliased].isna().all() and fit.bse.drop(aliased).notna().all()
    assert fit.df_resid == len(data) - len(fit.params) + 1
    assert_allclose(fit.predict(data), fit.fittedvalues)


def test_a_row_that_breaks_an_alias_is_not_predictable(data):
    fit = build("logit", data.assign(u=2 * data.x), "x + u").fit()

    assert list(fit.predict({"x": [1, 1], "u": [2, 3]}).isna()) == [False, True]
    assert_allclose(fit.t_test("x + 2 * u").sd, fit.bse["x"])


def test_a_separated_reference_level_leaves_contrasts_estimable(data):
    data.loc[data.g == "a", "binary"] = 0
    with pytest.warns(glmle.SeparationWarning, match=r"Intercept \(-inf\)"):
        fit = build("logit", data).fit()
    rest = build("logit", data[data.g != "a"]).fit()
    contrast = fit.t_test("g[T.c] - g[T.b]")

    assert list(fit.params[:3]) == [-np.inf, np.inf, np.inf]
    assert_allclose(
        [contrast.effect[0], contrast.sd[0], fit.llf], [rest.params["g[T.c]"], rest.bse["g[T.c]"], rest.llf]
    )
    assert_allclose(fit.fittedvalues, rest.fittedvalues.reindex(data.index, fill_value=0.0))
    assert_allclose(fit.get_margeff().margeff["x"], rest.get_margeff().margeff["x"] * rest.nobs / fit.nobs)
    assert np.isfinite(fit.get_margeff().margeff_se).all()


def test_a_slope_within_a_separated_level_is_undetermined(data):
    data.loc[data.g == "c", "count"] = 0
    with pytest.warns(glmle.SeparationWarning, match="Undetermined: x:g"):
        fit = build("poisson", data, "x * g").fit()

    assert (fit.infinite, fit.undetermined) == (["g[T.c]"], ["x:g[T.c]"])
    assert_allclose(fit.predict({"x": [0, 100], "g": ["c", "c"]}), [0, np.nan])


def test_separation_by_a_combination_with_ties(data):
    data = data.assign(u=data.k - data.f + data.flag * 0.0)
    data["binary"] = np.where(data.u == 0, data.binary, data.u > 0)
    with pytest.warns(glmle.SeparationWarning):
        fit = build("probit", data, "x + k + f").fit()

    assert list(fit.params[["k", "f"]]) == [np.inf, -np.inf]
    assert_allclose(fit.params["x"], build("probit", data[data.u == 0], "x + k").fit().params["x"])


def test_a_level_that_is_all_but_separated_has_a_finite_estimate(data):
    far = pd.DataFrame({"x": [-100, 160], "g": "far", "binary": [0, 1]})
    fit = build("logit", pd.concat([data, far]), "x + g").fit()

    assert_allclose(fit.predict({"x": 30, "g": "far"}), 0.5, atol=1e-4)


def test_the_slightest_overlap_has_a_finite_estimate():
    data = pd.DataFrame({"x": [-3, -2, -1, 1e-5, -1e-5, 1, 2, 3], "y": [0, 0, 0, 0, 1, 1, 1, 1]})
    fit = glmle.Logit.from_formula("y ~ x", data).fit()

    assert np.abs(fit.model.score(fit.params)).max() < 1e-12


@pytest.mark.parametrize(
    "name, change, message",
    [
        ("logit", lambda d: d.assign(binary=d.x + d.z > 2), "firth"),
        ("logit", lambda d: d.assign(binary=1), "same in every row"),
        ("poisson", lambda d: d.assign(count=0), "separate"),
        ("tobit", lambda d: d.assign(hours=0), "censored"),
        ("weibull", lambda d: d.assign(died=False), "censored"),
        ("normal", lambda d: d.assign(real=1 + 2 * d.x), "unbounded"),
        ("tobit", lambda d: d.assign(hours=np.maximum(d.x, 0)), "unbounded"),
        ("gamma", lambda d: d.assign(positive=3.0), "unbounded"),
        ("interval_gamma", lambda d: d.assign(lower=1.0, upper=2.0), "no maximum|unbounded"),
    ],
)
def test_no_estimate(data, name, change, message):
    with pytest.raises(glmle.NoEstimateError, match=message):
        build(name, change(data)).fit()


def test_a_convergence_error_carries_its_trace(data):
    with pytest.raises(glmle.ConvergenceError) as caught:
        build("tobit", data).fit(maxiter=1)

    assert caught.value.trace.shape == (2, 7)
    assert caught.value.trace["loglike"].is_monotonic_increasing


def test_no_overdispersion_gives_the_poisson_limit(data):
    with pytest.warns(glmle.SeparationWarning, match="Poisson limit"):
        fit = glmle.NegativeBinomial.from_formula("yes ~ x", data.assign(yes=data.k)).fit()
    poisson = glmle.Poisson.from_formula("k ~ x", data).fit()

    assert fit.infinite == ["log_theta"]
    assert_allclose([*fit.params[:2], *fit.bse[:2], fit.llf], [*poisson.params, *poisson.bse, poisson.llf])
    assert_allclose(fit.get_prediction().se, poisson.get_prediction().se)
    assert np.isfinite(fit.conf_int(method="profile").loc["log_theta", 0])


@pytest.mark.parametrize("family, link", [("binomial", "log"), ("binomial", "identity"), ("poisson", "identity")])
def test_a_maximum_on_the_edge_has_no_better_neighbour(family, link):
    rng = np.random.default_rng(3)
    x = rng.uniform(0, 1, 80)
    y = rng.poisson(8 * x**3) if family == "poisson" else 1 * (rng.random(80) < 1.3 * x)
    fit = glmle.GLM.from_formula("y ~ x", {"x": x, "y": y}, family=family, link=link).fit()
    # The log-likelihood is concave, so a point that no neighbour beats is the maximum.
    moves = rng.normal(size=(600, 2)) * np.logspace(-7, -1, 600)[:, None]
    neighbours = np.array([fit.model.loglike(fit.params + move) for move in moves])

    assert fit.on_boundary and "boundary" in str(fit.summary())
    assert np.isinf(neighbours).sum() > 100 and np.isfinite(neighbours).sum() > 100
    assert neighbours.max() <= fit.llf + 1e-9
    assert fit.bse.isna().all()
    assert np.isfinite(fit.conf_int(method="profile")).all(axis=None)


def test_the_edge_is_found_in_large_units_and_with_a_row_of_zeros():
    data = pd.DataFrame({"x": [2, -1, -1, 2, 0, 1], "b": [0, 1, 0, 0, 1, 0], "y": [0, 2, 2, 2, 1, 0]})
    options = {"family": "poisson", "link": "identity"}
    plain, large = (
        glmle.GLM.from_formula("y ~ b + x + I(x ** 2)", data.assign(x=unit * data.x), **options).fit()
        for unit in (1, 1e9)
    )
    through_zero = glmle.GLM.from_formula(
        "y ~ 0 + x + b", {"x": [0, 1, 2, 1], "b": [0, 0, 0, 1], "y": [0, 1, 5, 0]}, **options
    ).fit()

    assert_allclose(large.fittedvalues, plain.fittedvalues, atol=1e-8)
    assert through_zero.on_boundary
    assert_allclose(through_zero.params, [2, -2])


def test_a_row_of_zeros_on_the_edge_adds_no_information():
    fit = glmle.GLM.from_formula(
        "y ~ 0 + x", {"x": [0, 1, 3, 3], "y": [0, 0, 0, 1]}, family="poisson", link="identity"
    ).fit()

    assert_allclose([fit.params["x"], fit.bse["x"]], [1 / 7, 1 / 7])


def test_an_offset_that_leaves_the_domain_needs_no_start(data):
    fit = glmle.GLM.from_formula("count ~ z + offset(-3 * z + o)", data, family="poisson", link="identity").fit()
    plain = glmle.GLM.from_formula("count ~ z + offset(o)", data, family="poisson", link="identity").fit()

    assert_allclose(fit.params, plain.params + [0, 3])


def test_threads_give_the_same_fit_and_leave_blas_alone():
    data, before = make_data(30_000), threadpool_info()
    alone = build("tobit", data).fit()

    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda _: build("tobit", data).fit(), range(8)))

    assert all(fit.params.equals(alone.params) and fit.bse.equals(alone.bse) for fit in fits)
    assert threadpool_info() == before
