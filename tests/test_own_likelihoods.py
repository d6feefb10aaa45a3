"""`MLE`, `maximize`, and the methods other than Newton's."""

import math

import numpy as np
import pytest
from catalogue import RHS, assert_same_fit, build, make_data, tobit_loglike
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.discrete.count_model import ZeroInflatedPoisson
from statsmodels.othermod.betareg import BetaModel

import glmle

COUNTS = np.array([8, 12, 9, 11, 14, 7, 10, 9])


def awkward(data):
    return data.assign(x=1.7e9 + 1e5 * data.x, z=1e-7 * data.z)


def assert_slopes(fit, params, errors):
    """x and z were fitted in awkward units, and the reference in plain ones."""
    assert_allclose(fit.params[["x", "z"]] * [1e5, 1e-7], params, rtol=1e-6)
    assert_allclose(fit.bse[["x", "z"]] * [1e5, 1e-7], errors, rtol=1e-5)


def test_own_logit(data):
    fit = glmle.MLE.from_formula(
        f"binary ~ {RHS}", awkward(data), loglike=lambda y, eta: y * eta - np.logaddexp(0, eta)
    ).fit()

    assert_same_fit(fit, build("logit", awkward(data)).fit(), rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_own_tobit(data, unit):
    data = awkward(data).assign(hours=unit * data.hours)

    assert_same_fit(build("mle", data).fit(), build("tobit", data).fit(), rtol=1e-6)


def test_own_tobit_on_many_rows():
    data = awkward(make_data(40_000))

    assert_same_fit(build("mle", data).fit(), build("tobit", data).fit(), rtol=1e-6)


def test_own_beta(data):
    mean = special.expit(0.5 * data.x - 0.4 * data.z)
    data["share"] = np.random.default_rng(1).beta(20 * mean, 20 * (1 - mean))

    def beta(y, eta, log_phi):
        return stats.beta.logpdf(y, special.expit(eta) * np.exp(log_phi), special.expit(-eta) * np.exp(log_phi))

    fit = glmle.MLE.from_formula("share ~ x + z", awkward(data), loglike=beta, parameters={"log_phi": "~ 1"}).fit()
    model = BetaModel.from_formula("share ~ x + z", data)
    theirs = model.fit(model.fit(disp=0).params, method="newton", disp=0)

    assert_slopes(fit, theirs.params[["x", "z"]], theirs.bse[["x", "z"]])


def test_own_zero_inflated_poisson(data):
    rng = np.random.default_rng(2)
    data["n"] = rng.poisson(np.exp(1.5 + 0.4 * data.x - 0.2 * data.z)) * (rng.random(300) < 0.7)

    def inflated(y, eta, zero):
        count = stats.poisson.logpmf(y, np.exp(eta))
        return np.where(y == 0, np.logaddexp(zero, count), count) - np.logaddexp(0, zero)

    fit = glmle.MLE.from_formula("n ~ x + z", awkward(data), loglike=inflated, parameters={"zero": "~ 1"}).fit()
    model = ZeroInflatedPoisson.from_formula("n ~ x + z", data)
    params = model.fit(model.fit(disp=0, maxiter=200).params, method="newton", disp=0, tol=1e-12).params
    # statsmodels' own Hessian leaves out the cross terms, so its score is differentiated instead.
    steps = 1e-5 * np.eye(4)
    hessian = np.array([model.score(params + h) - model.score(params - h) for h in steps]) / 2e-5

    assert_slopes(fit, params[["x", "z"]], np.sqrt(np.diag(np.linalg.inv(-hessian)))[2:])


def test_a_raw_scale_and_extra_columns(data):
    def weibull(y, eta, shape, died):
        law = stats.weibull_min(shape, scale=np.exp(eta))
        return np.where(died, law.logpdf(y), law.logsf(y))

    fit = glmle.MLE.from_formula(
        f"time ~ {RHS}", data, loglike=weibull, parameters={"shape": "~ 1"}, columns=["died"]
    ).fit()
    built_in = build("weibull", data).fit()

    assert_allclose([fit.params["shape"], fit.bse["shape"]], built_in.natural_params.loc["shape"][:2], rtol=1e-6)


def test_calls_do_not_grow_with_the_coefficients():
    data, calls = make_data(2000), []
    for rhs in ("x", "x + C(firm) * g"):
        calls.append(0)

        def counted(*arguments):
            calls[-1] += 1
            return tobit_loglike(*arguments)

        build("mle", data, rhs, loglike=counted).fit()

    assert calls[1] < 1.5 * calls[0]


@pytest.mark.parametrize(
    "loglike, error, message",
    [
        (lambda y, eta: np.sum(y * eta), glmle.DataError, "one value for each row"),
        (lambda y, eta: np.log(-1 - eta**2), glmle.DataError, "not finite at any"),
        (lambda y: y, glmle.DataError, "called with 2 arrays"),
        (lambda y, eta: 0 * eta, glmle.NoEstimateError, "flat"),
        (lambda y, eta: -np.logaddexp(0, eta), glmle.NoEstimateError, "infinity"),
        (lambda y, eta: (y - eta) ** 2, glmle.NoEstimateError, "negative log-likelihood"),
    ],
)
def test_a_faulty_likelihood_is_explained(data, loglike, error, message):
    with pytest.raises(error, match=message):
        glmle.MLE.from_formula("real ~ x", data, loglike=loglike).fit()


@pytest.mark.parametrize("seed", range(10))
def test_a_kink_gives_no_standard_errors(seed):
    def laplace(y, eta, log_scale):
        return -np.abs(y - eta) / np.exp(log_scale) - log_scale

    with pytest.raises((glmle.NoEstimateError, glmle.ConvergenceError), match="smooth"):
        glmle.MLE.from_formula("real ~ x", make_data(101, seed), loglike=laplace, parameters={"log_scale": "~ 1"}).fit()


def test_parameters_in_another_order_than_the_arguments_are_refused(data):
    with pytest.raises(glmle.DataError, match="in that order"):
        glmle.MLE.from_formula("real ~ x", data, loglike=lambda y, eta, a, b: y, parameters={"b": "~ 1", "a": "~ 1"})


def test_an_unused_parameter_is_named(data):
    with pytest.raises(glmle.NoEstimateError, match="concerned are spare"):
        glmle.MLE.from_formula(
            "real ~ x", data, loglike=lambda y, eta, s: -((y - eta) ** 2), parameters={"spare": "~ 1"}
        ).fit()


def normal(params, sample):
    return stats.norm.logpdf(sample, *params).sum()


@pytest.mark.parametrize("method", ["newton", "bfgs", "lbfgs", "cg", "ncg", "nm", "powell", "refine", "basinhopping"])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_maximize_by_any_method_in_any_units(method, unit):
    sample = unit * COUNTS
    fit = glmle.maximize(normal, {"mean": 5 * unit, "sd": 4 * unit}, method, args=(sample,))

    assert_allclose(fit.params, [sample.mean(), sample.std()], rtol=1e-4)
    assert_allclose(fit.bse, sample.std() / np.sqrt([8, 16]), rtol=1e-3)
    assert fit.method == method and "sd" in str(fit.summary())


def test_maximize_with_derivatives_and_the_math_module():
    def loglike(p):
        return 80 * math.log(p[0]) - 8 * p[0]

    for options in (
        {},
        {"score": lambda p: 80 / p - 8},
        {"score": lambda p: 80 / p - 8, "hessian": lambda p: -80 / p**2},
    ):
        fit = glmle.maximize(loglike, [100.0], **options)
        assert_allclose([*fit.params, *fit.bse], [10, np.sqrt(10 / 8)], rtol=1e-7)
    assert_allclose(
        [2 * (fit.llf - loglike([end])) for end in fit.conf_int(method="profile").iloc[0]], 3.841459, rtol=1e-6
    )


def test_maximize_with_strongly_correlated_parameters(data):
    year = 2000 + data.x
    fit = glmle.maximize(
        lambda p: np.sum(stats.bernoulli.logpmf(data.binary, special.expit(p[0] + p[1] * year))), [0, 0]
    )

    assert_same_fit(fit, build("logit", data.assign(x=year), "x").fit(), rtol=1e-5)


@pytest.mark.parametrize("mean", [lambda a, b: a + b, lambda a, b: a * b])
def test_parameters_that_cannot_be_told_apart_have_no_estimate(data, mean):
    with pytest.raises(glmle.NoEstimateError, match="flat"):
        glmle.maximize(lambda p: normal([mean(*p), 2], COUNTS), [1, 2])
    with pytest.raises(glmle.NoEstimateError, match="flat"):
        glmle.MLE.from_formula(
            "real ~ x", data, loglike=lambda y, u, v: -((y - mean(u, v)) ** 2), parameters={"v": "~ 1"}
        ).fit()


def test_a_wrong_score_is_caught():
    with pytest.raises(glmle.DataError, match="not the derivative"):
        glmle.maximize(lambda p: -((p[0] - 2) ** 2), [0], score=lambda p: -2 * (p - 1))


def test_bounds_do_not_hide_a_negative_log_likelihood():
    uniform = glmle.maximize(lambda p: -len(COUNTS) * np.log(p[0]), [20], bounds=[(COUNTS.max(), None)])

    assert uniform.params.iloc[0] == COUNTS.max()
    with pytest.raises(glmle.NoEstimateError, match="negative log-likelihood"):
        glmle.maximize(lambda p: -stats.poisson.logpmf(COUNTS, p[0]).sum(), [5], bounds=[(1, 30)])


def test_maximize_within_bounds():
    held = glmle.maximize(normal, {"mean": 5, "sd": 1}, args=(COUNTS,), bounds={"mean": (None, 9), "sd": (0, None)})
    freed = glmle.maximize(normal, [9, 1], args=(COUNTS,), bounds=[(9, 20), (1, 5)])

    assert held.on_boundary and np.isnan(held.bse["mean"])
    assert_allclose(held.params, [9, np.sqrt(np.mean((COUNTS - 9) ** 2))])
    assert not freed.on_boundary
    assert_allclose(freed.params, [10, COUNTS.std()])


@pytest.mark.parametrize("method", ["newton", "bfgs", "nm"])
@pytest.mark.parametrize("start", [[10, COUNTS.std()], [5, 1]])
def test_a_negative_log_likelihood_is_pointed_out(method, start):
    with pytest.raises(glmle.NoEstimateError, match="negative log-likelihood"):
        glmle.maximize(lambda p: -normal(p, COUNTS), start, method)


@pytest.mark.parametrize("method", ["bfgs", "lbfgs", "cg", "ncg", "nm", "powell", "refine"])
def test_other_methods_reach_newtons_maximum_or_say_so(data, method):
    model = build("tobit", awkward(data))

    assert_same_fit(model.fit(method=method), model.fit(), rtol=1e-3)
    with pytest.raises(glmle.ConvergenceError):
        model.fit(np.r_[0, 0, 0, 0, 0, 3], method=method, maxiter=1)
    with pytest.raises(glmle.NoEstimateError):
        build("logit", data.assign(binary=data.x > 0), "x").fit(method=method)


def test_closed_forms_are_the_maximum(data):
    for name, rhs, options in [
        ("logit", "1", {}),
        ("poisson", "1", {"exposure": "w"}),
        ("normal", RHS, {}),
        ("known_sigma", RHS, {}),
    ]:
        model = build(name, data, rhs, freq_weights="f", **options)
        assert_same_fit(model.fit(method="closed_form"), model.fit())
    with pytest.raises(glmle.DataError, match="no closed form"):
        build("tobit", data).fit(method="closed_form")


def test_a_grid_keeps_its_surface_and_says_what_it_is(data, capsys):
    model, grid = build("logit", data, "x"), {"Intercept": np.linspace(-1, 1, 9), "x": np.linspace(0, 2, 7)}
    fit = model.fit(method="grid", grid=grid)
    best = fit.surface.loc[fit.surface["loglike"].idxmax()]

    assert_allclose(best, [*fit.params, model.loglike(fit.params)], atol=1e-12)
    assert not fit.converged and "best of 63 grid points" in str(fit.summary())
    assert_same_fit(model.fit(method="refine", grid=grid, disp=True), model.fit(), rtol=1e-4)
    assert "loglike" in capsys.readouterr().out
    with pytest.raises(glmle.DataError, match="limit of 1,000,000"):
        model.fit(method="grid", grid=dict.fromkeys(grid, np.arange(2000)))
