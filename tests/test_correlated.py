"""Selection, paired probits and endogenous regressors: missing values, limits, two steps and refusals."""

import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from catalogue import assert_same_fit, build, make_data
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.tools.numdiff import approx_fprime

import glmle
from glmle import BivariateProbit, Heckman, IVProbit, IVTobit
from glmle.inference.profile import Profile

SELECT = "seen ~ x + v"


@pytest.fixture
def survey():
    """Pay, tenure and the job are known only for those who work, and a column says so in its own way."""
    data = make_data(600, seed=1)
    return data.assign(
        pay=np.exp(data.real) * data.seen, tenure=data.z.where(data.seen), job=data.g.where(data.seen, "(none)"),
        size=data.w * data.seen, shift=data.o.where(data.seen),
    )  # fmt: skip


PARTIAL = "log(pay) ~ x + bs(tenure, df=4) + job + log(size) + center(log(size)):x + offset(shift)"


def at_limit(model, **how):
    with pytest.warns(glmle.SeparationWarning):
        return model.fit(**how)


@pytest.mark.parametrize("method", ["newton", "two_step"])
def test_what_unselected_rows_hold_does_not_matter(survey, method):
    filled = survey.assign(pay=survey.pay + ~survey.seen, job=survey.g, size=survey.w, shift=survey.o)
    # The first partition has no selected row.
    ordered = survey.sort_values("seen")
    pieces = [ordered.iloc[:50], ordered.iloc[50:400], ordered.iloc[400:]]
    frames = [survey, survey.convert_dtypes(), dd.from_map(lambda k: pieces[k], range(3), meta=survey.iloc[:0])]
    expected = Heckman.from_formula(PARTIAL, filled, select=SELECT).fit(method=method)

    for frame in frames:
        fit = Heckman.from_formula(PARTIAL, frame, select=SELECT, missing="raise").fit(method=method)
        assert fit.nobs == 600 and not fit.aliased
        assert_same_fit(fit, expected, rtol=1e-7)


@pytest.mark.parametrize("method", ["newton", "two_step"])
def test_a_prediction_needs_only_its_own_equations(survey, method):
    fit = Heckman.from_formula(PARTIAL, survey, select=SELECT).fit(method=method)
    workers, b = survey[survey.seen], fit.params
    index = b["select:Intercept"] + b["select:x"] * survey.x + b["select:v"] * survey.v
    bias = fit.natural_params.estimate.prod() * stats.norm.pdf(index) / stats.norm.cdf(index)

    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert each.predict().notna().equals(survey.seen.rename(None))
        assert (np.isnan(each.model.exog).any(axis=1) == ~survey.seen).all()
        assert_allclose(each.predict(workers.drop(columns="v")), each.predict().dropna())
        assert_allclose(each.predict(survey.assign(job=survey.g)), each.predict())
        assert_allclose(each.predict(survey[["x", "v"]], which="prob"), stats.norm.cdf(index))
        assert_allclose(each.predict(which="conditional"), each.predict() + bias)
        assert_allclose(
            each.get_margeff(which="prob").margeff, stats.norm.pdf(index).mean() * b[["select:x", "select:v"]]
        )
        slope = (
            each.predict(workers.assign(x=workers.x + 1e-6), "conditional") - each.predict(workers, "conditional")
        ) / 1e-6
        effects = each.get_margeff(which="conditional")
        assert effects.margeff["x"] == pytest.approx(slope.mean(), rel=1e-5)
        assert f"this prediction: {(~survey.seen).sum()}" in str(effects.summary())
        assert_allclose(
            each.margins("job").summary_frame().estimate.iloc[0], each.predict(workers.assign(job="a")).mean()
        )


def test_a_selected_row_with_no_outcome_is_dropped_and_counted(survey):
    gaps = survey.seen & (survey.index % 40 == 0)
    data = survey.assign(real=survey.real.where(survey.seen & ~gaps))
    fit = build("heckman", data).fit()

    assert f"{gaps.sum()} rows were dropped" in str(fit.summary())
    assert_same_fit(fit, build("heckman", data[~gaps]).fit())
    with pytest.raises(glmle.DataError, match="real is missing"):
        build("heckman", data, missing="raise")


def test_added_terms_may_be_missing_where_they_are_not_needed(survey):
    small, large = (Heckman.from_formula(f"real ~ {rhs}", survey, select=SELECT).fit() for rhs in ("x", "x + tenure"))

    assert small.add1("tenure").statistic.iloc[0] == pytest.approx(2 * (large.llf - small.llf))
    assert glmle.lr_test(small, large).statistic == pytest.approx(2 * (large.llf - small.llf))


def test_labels_conditions_and_dots_state_the_same_selection(survey):
    data = survey[["real", "x", "v"]].assign(works=np.where(survey.seen, "Yes", "No"))
    expected = Heckman.from_formula("real ~ x", survey, select=SELECT).fit()

    for formula, select in (("real ~ . - v", "works ~ ."), ("real ~ x", "works == 'Yes' ~ x + v")):
        assert_same_fit(Heckman.from_formula(formula, data, select=select).fit(), expected)


def test_two_steps_have_the_sandwich_of_their_stacked_equations(survey):
    fit = Heckman.from_formula("real ~ x", survey, select=SELECT).fit(method="two_step", cov_type="HC0")
    x, z, seen = np.c_[np.ones(600), survey.x], np.c_[np.ones(600), survey.x, survey.v], survey.seen.to_numpy()

    def scores(b, at):
        """The ratio is a regressor `at` the estimate, since its own slope meets a residual of mean zero."""
        mills, sign = lambda index: stats.norm.pdf(index) / stats.norm.cdf(index), 2 * seen - 1
        error = seen * (survey.real.to_numpy() - x @ b[:2] - b[5] * mills(z @ b[2:5]))
        return np.c_[x * error[:, None], z * (sign * mills(sign * (z @ b[2:5])))[:, None], error * mills(z @ at[2:5])]

    b = fit.params.to_numpy()
    bread = np.linalg.inv(approx_fprime(b, lambda each: scores(each, b).sum(axis=0), centered=True))

    assert_allclose(scores(b, b).sum(axis=0), 0, atol=1e-8)
    assert_allclose(fit.cov_params(), bread @ scores(b, b).T @ scores(b, b) @ bread.T, rtol=1e-5)
    assert_allclose(fit.get_robustcov_results("bootstrap", reps=100).bse, fit.bse, rtol=0.3)
    assert_same_fit(fit.update().update(". ~ . + z").update(". ~ . - z"), fit)


def test_two_steps_refuse_what_needs_a_likelihood(survey):
    fit = build("heckman", survey).fit(method="two_step")
    summary = str(fit.summary())

    assert np.isnan([fit.llf, fit.aic]).all() and "two steps imply" in summary
    for call in (
        fit.drop1, fit.anova, fit.step, fit.get_influence, lambda: fit.conf_int(method="profile"),
        lambda: fit.get_robustcov_results("opg"), lambda: glmle.lr_test(fit, fit), lambda: fit.plot_loglike("x"),
        lambda: glmle.vuong(fit, build("heckman", survey).fit()),
        lambda: build("selected_probit", survey).fit(method="two_step"),
    ):  # fmt: skip
        with pytest.raises(glmle.DataError, match="two_step"):
            call()
    fit.remove_data()
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == summary


@pytest.mark.parametrize("n", [800, 40_000])
def test_the_search_passes_a_lower_maximum_near_independence(n):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, n))
    data = pd.DataFrame(
        {"x": x, "z": z, "s": 0.2 + 0.3 * z + rng.normal(size=n) > 0, "y": x / 4 + rng.gamma(3, size=n)}
    )
    model = Heckman.from_formula("y ~ x", data, select="s ~ z")
    fit = model.fit()
    ends = [
        optimize.minimize(lambda b: -model.loglike(b), [3, 0, 0.2, 0.3, 0.5, t], jac=lambda b: -model.score(b))
        for t in (-0.3, 2)
    ]

    assert fit.llf == pytest.approx(-ends[1].fun) and fit.llf > -ends[0].fun + 10


@pytest.mark.parametrize("side", [-1, 1])
def test_selection_on_the_outcome_is_the_constrained_maximum(side):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = 0.3 + x + rng.normal(size=200)
    seen = side * y > 0
    fit = at_limit(Heckman.from_formula("y ~ x", {"x": x, "y": y, "seen": seen}, select="seen ~ x"))

    def errors(b):
        return ((y - b[0] - b[1] * x) / np.exp(b[4]))[seen]

    best = optimize.minimize(
        lambda b: -np.sum(stats.norm.logpdf(errors(b)) - b[4]) - special.log_ndtr(-b[2] - b[3] * x[~seen]).sum(),
        [0, 1, 1, side, 0],
        constraints={"type": "ineq", "fun": lambda b: b[2] + b[3] * x[seen] + side * errors(b)},
        tol=1e-12,
    )

    assert fit.params["atanh_rho"] == side * np.inf and fit.natural_params.estimate["rho"] == side
    assert_allclose([*fit.params[:5], fit.llf], [*best.x, -best.fun], atol=1e-4)
    assert fit.bse.isna().all() and "perfectly correlated" in str(pickle.loads(pickle.dumps(fit)).summary())


def test_an_empty_cell_of_two_probits_leaves_an_ordered_model(data):
    fit = at_limit(BivariateProbit.from_formula("grade > 2 ~ 1", data, second="grade > 0 ~ 1"))
    ordered = glmle.Ordered.from_formula("I((grade > 2) + (grade > 0)) ~ 1", data, link="probit").fit()

    assert fit.infinite == ["atanh_rho"]
    assert_allclose(
        [*fit.params[:2], *fit.bse[:2], fit.llf], [*-ordered.params[::-1], *ordered.bse[::-1], ordered.llf], 1e-6
    )
    assert_allclose(fit.predict(data.head(1), which="p10"), 0, atol=1e-12)


def test_the_cells_of_two_probits_are_the_bivariate_normals(data):
    fit, new = build("bivariate_probit", data).fit(), data.head(4)
    rho, limits = fit.natural_params.estimate["rho"], np.c_[fit.predict(new, "linear"), fit.predict(new, "second")]
    both = stats.multivariate_normal([0, 0], [[1, rho], [rho, 1]]).cdf(limits)
    first, second = stats.norm.cdf(limits).T
    expected = {"p11": both, "p10": first - both, "p01": second - both, "p00": 1 - first - second + both}

    for which, values in (expected | {"mean": first, "second_mean": second, "conditional": both / second}).items():
        assert_allclose(fit.predict(new, which), values, atol=1e-5)


@pytest.mark.parametrize("method", ["newton", "two_step"])
def test_a_group_that_is_never_selected_drops_out(survey, method):
    survey["seen"] &= survey.k != 4
    fit = at_limit(Heckman.from_formula("real ~ x", survey, select=f"{SELECT} + I(k == 4)"), method=method)
    rest = Heckman.from_formula("real ~ x", survey[survey.k != 4], select=SELECT).fit(method=method)

    assert fit.infinite == ["select:I(k == 4)[T.True]"] and fit.nobs_certain == (survey.k == 4).sum()
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert_allclose(each.summary_frame().loc[rest.params.index], rest.summary_frame(), rtol=1e-6)
        assert_allclose(
            each.get_robustcov_results("HC0").bse.dropna(), rest.get_robustcov_results("HC0").bse, rtol=1e-6
        )


def test_selection_that_is_certain_leaves_least_squares(survey):
    fit = at_limit(Heckman.from_formula("real ~ x", survey, select="I(v > 0) ~ 0 + v"))
    alone = glmle.Normal.from_formula("real ~ x", survey[survey.v > 0]).fit()

    assert fit.infinite == ["select:v"] and fit.undetermined == ["atanh_rho"]
    assert_allclose([*fit.params[:2], *fit.bse[:2], fit.llf], [*alone.params[:2], *alone.bse[:2], alone.llf])


@pytest.mark.parametrize("rhs", ["1", "g"])
def test_a_correlation_that_the_data_cannot_tell_is_refused(survey, rhs):
    with pytest.raises(glmle.NoEstimateError, match="rho"):
        Heckman.from_formula(f"binary ~ {rhs}", survey, select=f"seen ~ {rhs}", outcome="binary").fit()


def test_a_table_has_both_estimators_side_by_side(survey):
    model = build("heckman", survey)
    table = str(glmle.table([model.fit(), model.fit(method="two_step"), build("iv_tobit", survey).fit()]))

    assert "rho" in table and "inverse_mills" in table


def test_a_separated_row_still_tells_in_the_first_stage(data):
    data["hours"] = 1e4 * data.hours * (data.g != "c")
    fits = [at_limit(build(name, data)) for name in ("iv_probit", "iv_tobit")]
    first = glmle.Normal.from_formula("dose ~ x + z + g + v", data).fit()

    for fit in fits:
        assert fit.infinite == ["g[T.c]"] and not fit.nobs_certain
        assert fit.model.loglike(fit.params.replace(-np.inf, -1e7)) == pytest.approx(fit.llf)
        assert fit.params["first:v"] == pytest.approx(first.params["v"], rel=0.02)


def test_one_instrument_gives_the_control_functions_fit_and_the_first_stages_f(data):
    fit, first = build("iv_probit", data).fit(), smf.ols("dose ~ x + z + g + v", data).fit()
    control = glmle.Probit.from_formula("hours > 0 ~ dose + x + z + g + e", data.assign(e=first.resid)).fit()
    two = build("iv_tobit", data, instruments=["v", "w", "I(2 * v)"]).fit()
    expected = smf.ols("dose ~ x + z + g + v + w", data).fit().f_test("v = 0, w = 0")

    assert fit.llf == pytest.approx(first.llf + control.llf)
    assert_allclose(two.first_stage_test, [expected.fvalue, 2, expected.df_denom, expected.pvalue])
    assert two.aliased == ["first:I(2 * v)"] and f"first-stage F(2, 293) = {expected.fvalue:.2f}" in str(two.summary())
    assert fit.exogeneity_test.pvalue == pytest.approx(fit.pvalues["atanh_rho"])
    robust = fit.get_robustcov_results("HC0").first_stage_test
    assert robust.statistic == pytest.approx(first.get_robustcov_results("HC0").f_test("v = 0").fvalue)


def test_terms_made_from_the_endogenous_regressor_stay_out_of_the_first_stage(data):
    fit = build("iv_tobit", data, "x + I(dose**2) + dose:x").fit()

    assert list(fit.params.filter(like="first:").index) == ["first:Intercept", "first:x", "first:v", "first:log_scale"]


def test_a_binary_endogenous_regressor_is_warned_of(data):
    with pytest.warns(UserWarning, match="BivariateProbit") as caught:
        fit = IVProbit.from_formula("binary ~ seen", data, endogenous="seen", instruments="v").fit()

    assert "only two values" in str(fit.summary()) and caught[0].filename == __file__


IV = {"endogenous": "dose", "instruments": "v"}


@pytest.mark.parametrize("seed", range(4))
def test_one_strong_instrument_leaves_one_maximum(seed):
    """The model is then a least-squares fit and a Tobit on its residual, in other parameters."""
    v, u, shared = np.random.default_rng(seed).normal(size=(3, 300))
    data = {"v": v, "dose": v + shared, "y": np.maximum(0.5 - 0.5 * v + 0.9 * u, 0)}
    fit = IVTobit.from_formula("y ~ dose", data, **IV).fit()

    assert "local maxima" not in str(fit.summary())


@pytest.mark.parametrize(
    "cls, formula, options, message",
    [
        (Heckman, "real ~ x", {}, "needs select="),
        (Heckman, "real ~ x", {"select": "~ v"}, "must have one response"),
        (Heckman, "real ~ x", {"select": "k ~ v"}, "k is not 0 or 1"),
        (Heckman, "real ~ x", {"select": "g ~ v"}, "g is not 0 or 1.*Write a condition"),
        (Heckman, "real ~ x", {"select": "z > 0 ~ v"}, "z > 0 is 1 in every complete row"),
        (Heckman, "real ~ x + g", {"select": "z < 0 ~ v"}, "z < 0 is 0 in every complete row"),
        (Heckman, "log(hours) ~ x", {"select": SELECT}, r"log\(hours\) is infinite in rows"),
        (Heckman, "count ~ x", {"select": SELECT, "outcome": "binary"}, "count is neither 0 nor 1"),
        (Heckman, "real ~ x + (1 | firm)", {"select": SELECT}, "one equation"),
        (Heckman, "real ~ x | firm", {"select": SELECT}, "firm"),
        (BivariateProbit, "yes + no ~ x", {"second": SELECT}, "one response"),
        (BivariateProbit, "binary ~ x", {"second": "seen ~ seen"}, "also a term"),
        (BivariateProbit, "binary ~ seen", {"second": "seen ~ binary + v"}, "each is a regressor of the other"),
        (BivariateProbit, "binary ~ x:seen", {"second": "seen ~ C(binary)"}, "each is a regressor of the other"),
        (BivariateProbit, "hours > 0 ~ dose", {"second": "dose > 0 ~ hours"}, "each is a regressor of the other"),
        (IVProbit, "binary ~ dose + x | v + x", {}, "as in instruments="),
        (IVProbit, "binary ~ x", IV, "dose is not in the formula"),
        (IVProbit, "binary ~ dose", {"instruments": "v"}, "needs endogenous="),
        (IVProbit, "binary ~ dose + x", IV | {"endogenous": "dose + x"}, "one regressor"),
        (IVProbit, "binary ~ g", IV | {"endogenous": "g"}, "g must be numeric"),
        (IVProbit, "binary ~ dose + v", IV, "all in the formula"),
        (IVTobit, "hours ~ dose + x", IV | {"instruments": "I(3 * x + 1)"}, r"\(I\(3 \* x \+ 1\)\) add nothing"),
        (IVTobit, "hours ~ dose", IV | {"instruments": "I(dose**2)"}, "depends on the response or on dose"),
        (IVTobit, "hours ~ dose + x", IV | {"instruments": "I(dose - x)"}, "depends on the response or on dose"),
        (IVTobit, "hours ~ upper", {"endogenous": "upper", "instruments": "lower"}, "exactly"),
    ],
)
def test_bad_input_is_refused_by_name(data, cls, formula, options, message):
    with pytest.raises(glmle.DataError, match=message):
        cls.from_formula(formula, data, **options)


def small_survey(seed, outcome="continuous"):
    x, z, u, v = np.random.default_rng(seed).normal(size=(4, 100))
    y = 1 + x + 0.8 * v + 0.6 * u
    data = {"x": x, "z": z, "y": y if outcome == "continuous" else y > 1, "s": 0.3 + 0.5 * x + 0.7 * z + v > 0}
    return Heckman.from_formula("y ~ x", data, select="s ~ x + z", outcome=outcome)


def test_a_fit_at_an_end_reports_the_maximum_inside():
    model = small_survey(22)
    fit = at_limit(model)
    inside = optimize.minimize(
        lambda b: -model.loglike(b), [1, 1, 0, 0, 0, 0, 0], jac=lambda b: -model.score(b), tol=1e-9
    )
    expected = f"rho = {np.tanh(inside.x[-1]):.4g}, Intercept = {inside.x[0]:.4g}, x = {inside.x[1]:.4g}."

    for each in (fit, pickle.loads(pickle.dumps(fit))):
        summary = " ".join(str(each.summary()).split())
        assert expected in summary and f"by {fit.llf + inside.fun:.4g}" in summary and "two_step" in summary
    with pytest.raises(glmle.DataError, match="expected information is not defined"):
        fit.get_robustcov_results("expected")


def test_the_interval_of_a_correlation_spans_the_maxima_that_it_cannot_reject():
    inner_is_highest, end_is_highest = small_survey(2).fit(), at_limit(small_survey(18))

    for fit in (inner_is_highest, end_is_highest):
        lowest, highest = Profile(fit._fit, 6).interval(0.05)
        assert 0 < lowest < 1 and highest == np.inf


def test_a_fit_at_an_end_has_profile_intervals():
    model = small_survey(3)
    fit = at_limit(model)
    intervals, cutoff = fit.conf_int(method="profile"), fit.llf - stats.chi2.ppf(0.95, 1) / 2
    lowest, highest = intervals.loc["atanh_rho"]
    there = optimize.minimize(lambda b: -model.loglike([*b, lowest]), fit.params[:-1])
    # An offset holds the slope at an end of its interval.
    frame = pd.DataFrame(model.data.frame)
    held = [Heckman.from_formula(f"y ~ offset({b} * x)", frame, select="s ~ x + z") for b in intervals.loc["x"]]

    assert highest == np.inf and -there.fun == pytest.approx(cutoff, abs=1e-5)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", glmle.SeparationWarning)
        assert_allclose([each.fit().llf for each in held], cutoff, atol=1e-5)


@pytest.mark.parametrize("strength", [1.0, 3e-3])
def test_a_strong_or_a_feeble_instrument_gives_the_control_functions_tobit(strength):
    v, u, noise = np.random.default_rng(0).normal(size=(3, 300))
    error = smf.ols("noise ~ v", pd.DataFrame({"noise": noise, "v": v})).fit().resid.to_numpy()
    data = pd.DataFrame({"v": v, "error": error, "dose": strength * v + error})
    data["y"] = np.maximum(0.5 + 0.4 * data.dose + 0.3 * v + u, 0)
    apart = glmle.Tobit.from_formula("y ~ dose + error", data).fit(), smf.ols("dose ~ v", data).fit()

    fit = IVTobit.from_formula("y ~ dose", data, **IV).fit()

    assert fit.llf == pytest.approx(apart[0].llf + apart[1].llf, abs=1e-8)
    assert fit.params["dose"] == pytest.approx(apart[0].params["dose"], rel=1e-6)


@pytest.mark.parametrize("seed", [30, 34])
def test_two_probits_with_one_error_reach_a_maximum_on_a_ridge(seed):
    x, z, u = np.random.default_rng(seed).normal(size=(3, 150))
    a, b = x + u > 0, z + u > 0
    fit = at_limit(BivariateProbit.from_formula("a ~ x", {"x": x, "z": z, "a": a, "b": b}, second="b ~ z"))

    def loglike(params):
        """Each response says on which side of its index the one error lies."""
        indices, sides = np.array([params[0] + params[1] * x, params[2] + params[3] * z]), np.array([a, b])
        above, below = np.where(sides, indices, np.inf).min(axis=0), np.where(sides, -np.inf, indices).max(axis=0)
        return np.log(np.maximum(special.ndtr(above) - special.ndtr(below), 1e-300)).sum()

    best = optimize.minimize(lambda each: -loglike(each), [0, 1, 0, 1], method="Nelder-Mead", tol=1e-9)

    assert fit.params["atanh_rho"] == np.inf and fit.llf == pytest.approx(loglike(fit.params.to_numpy()), abs=1e-6)
    assert fit.llf > -best.fun - 1e-6
