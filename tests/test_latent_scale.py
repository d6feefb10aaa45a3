"""Ordered and binary models at their edges: limits, and scale formulas that are far from 0 or cannot be estimated."""

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose
from scipy import special
from statsmodels.stats.mediation import Mediation

import glmle
from glmle.likelihood import Likelihood
from glmle.optimize.estimate import estimate_at
from glmle.optimize.methods import maximum
from glmle.optimize.request import Request
from glmle.optimize.verdicts import confirm_descent

pytestmark = pytest.mark.filterwarnings("ignore::glmle.SeparationWarning")
MODELS = [(glmle.Ordered, "y"), (glmle.Logit, "yes"), (glmle.Probit, "yes")]


@pytest.fixture
def rows():
    generator, size = np.random.default_rng(0), 300
    rows = pd.DataFrame({"x": generator.normal(size=size), "z": generator.normal(size=size)})
    rows["g"], rows["t"] = generator.choice(list("abc"), size), generator.integers(0, 20, size)
    latent = 0.3 + 2 * rows.x + np.exp(0.04 * rows.t) * generator.logistic(size=size)
    return rows.assign(y=np.digitize(latent, [-1, 0.2, 1.5]), yes=1 * (latent > 0))


def assert_slopes_are_those_of_predictions(fit, rows):
    effects = fit.get_margeff(variables="x").summary_frame()
    change = fit.predict(rows.assign(x=rows.x + 1e-5)) - fit.predict(rows.assign(x=rows.x - 1e-5))

    assert fit.infinite
    assert_allclose(effects.estimate, change.mean() / 2e-5, rtol=1e-6)
    assert (effects.se > 0).all()


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("scale", [None, "~ g"])
def test_a_group_at_the_top_adds_nothing_to_a_slope(rows, link, scale):
    rows["y"] = rows.y.where(rows.g != "c", 3)
    fit, others = (
        glmle.Ordered.from_formula("y ~ x + g", each, link=link, scale=scale).fit()
        for each in (rows, rows[rows.g != "c"])
    )
    ours, theirs = (each.get_margeff(variables="x").summary_frame()[["estimate", "se"]] for each in (fit, others))

    assert_allclose(ours, theirs * (rows.g != "c").mean(), rtol=1e-5)


def test_effects_are_finite_where_a_cut_is_not(rows):
    rows["y"] = np.where(rows.g == "c", rows.y.clip(2, 3), rows.y.clip(0, 1))
    fit = glmle.Ordered.from_formula("y ~ x + g", rows).fit()

    assert_slopes_are_those_of_predictions(fit, rows)
    assert_allclose(fit.get_margeff(variables="g", outcome=2).margeff, [0, fit.predict(rows.assign(g="c"))[2].mean()])


def test_an_infinite_scale_has_finite_effects_and_no_wald_error(rows):
    rows["yes"] = rows.yes.where(rows.g != "c", 1 * (rows.x + 3 * rows.z < 0))
    fit = glmle.Logit.from_formula("yes ~ x", rows, scale="~ g").fit()
    predicted = fit.get_prediction({"x": [1.0], "g": ["c"]}).summary_frame().iloc[0]

    assert_slopes_are_those_of_predictions(fit, rows)
    assert_allclose(predicted, [0.5, np.nan, np.nan, np.nan])


@pytest.mark.parametrize(("model", "response"), MODELS)
@pytest.mark.parametrize("origin", [2000, -2000])
def test_the_origin_of_a_scales_covariate_changes_no_effect(rows, model, response, origin):
    near, far = (
        model.from_formula(f"{response} ~ x", each, scale="~ t").fit()
        for each in (rows, rows.assign(t=rows.t + origin))
    )

    assert_allclose([far.llf, far.bse["log_scale:t"]], [near.llf, near.bse["log_scale:t"]], rtol=1e-6)
    assert_allclose(far.get_margeff().summary_frame(), near.get_margeff().summary_frame(), rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize(("model", "response"), MODELS)
@pytest.mark.parametrize("scale", ["~ k + g", "~ z + low + high"])
def test_a_scale_that_spans_a_constant_is_refused_by_name(rows, model, response, scale):
    rows = rows.assign(k=2, low=1 * (rows.t < 10), high=1 * (rows.t >= 10))

    with pytest.raises(glmle.NoEstimateError, match=r"add up to a constant.*are log_scale:(k|low, log_scale:high)\."):
        model.from_formula(f"{response} ~ x", rows, scale=scale).fit()


def test_an_offset_gives_a_constant_scale_its_units(rows):
    fit = glmle.Logit.from_formula("yes ~ offset(x)", rows.assign(k=1), scale="~ k").fit()
    slope = glmle.Logit.from_formula("yes ~ x", rows).fit().params["x"]

    assert fit.params["log_scale:k"] == pytest.approx(-np.log(slope))


@pytest.mark.parametrize("threshold", [0.1, 0.4])
def test_a_scale_on_its_way_to_zero_is_no_maximum(rows, threshold):
    rows["yes"] = rows.yes.where(rows.g != "c", 1 * (rows.x > threshold))

    with pytest.raises(glmle.NoEstimateError, match=r"log_scale:g\[T.c\]"):
        glmle.Logit.from_formula("yes ~ x", rows, scale="~ g").fit()


def test_a_point_far_along_a_curved_ridge_is_no_maximum(rows):
    """One group's slope has the wrong sign, so its scale and its coefficient grow together for ever."""
    rows["yes"] = rows.yes.where(rows.g != "c", 1 * (rows.x + 3 * rows.z < 2))
    problem = glmle.Logit.from_formula("yes ~ x + I(g == 'c')", rows, scale="~ I(g == 'c')")._spec.problem
    likelihood = Likelihood(problem, problem.coordinates({}))
    theta = likelihood.coordinates.theta(maximum(problem, Request(fixed={3: 14.0})).solution)

    with pytest.raises(glmle.NoEstimateError), np.errstate(all="ignore"):
        confirm_descent(likelihood, estimate_at(likelihood.coordinates, likelihood.point(theta), []))


def test_a_censored_groups_shrinking_scale_is_not_called_unbounded(rows):
    is_censored = rows.g == "c"
    rows = rows.assign(y=(rows.x + rows.z).clip(0) * ~is_censored, x=rows.x.mask(is_censored, 1 + rows.x.abs()))

    fit, others = (glmle.Tobit.from_formula("y ~ x", each, scale="~ g").fit() for each in (rows, rows[~is_censored]))

    assert_allclose([*fit.params, fit.llf], [*others.params, np.inf, others.llf - is_censored.sum() * np.log(2)], 1e-5)
    assert "higher still" in str(fit.summary())


def test_an_origin_at_which_coefficients_overflow_is_explained(rows):
    for origin in (30_000, -30_000):
        with pytest.raises(glmle.NoEstimateError, match="Centre those variables"):
            glmle.Ordered.from_formula("y ~ x", rows.assign(t=rows.t + origin), scale="~ t").fit()


def test_numbers_in_an_unordered_categorical_do_not_take_its_order(rows):
    with pytest.raises(glmle.DataError, match="order is not known"):
        glmle.Ordered.from_formula("y ~ x", rows.assign(y=pd.Categorical(rows.y, [2, 0, 1, 3])))
    for categories, ordered in [([0, 1, 2, 3], False), ([3, 2, 1, 0], True)]:
        fit = glmle.Ordered.from_formula("y ~ x", rows.assign(y=pd.Categorical(rows.y, categories, ordered))).fit()
        assert list(fit.predict(rows.head(1))) == categories


@pytest.mark.parametrize("model", [glmle.Ordered, glmle.MNLogit])
def test_complete_separation_is_explained_in_terms_of_levels(rows, model):
    with pytest.raises(glmle.NoEstimateError, match="foretell the level of y"):
        model.from_formula("y ~ x", rows.assign(y=np.digitize(rows.x, [-1, 1]))).fit()


def test_an_ordered_model_predicts_from_a_design(rows):
    fit = glmle.Ordered.from_formula("y ~ x + g", rows).fit()
    (design,) = patsy.build_design_matrices([fit.model.data.design_info], rows.head())

    assert_allclose(fit.model.predict(fit.params, design), fit.predict(rows.head()))
    assert_allclose(fit.predict(design, transform=False), fit.predict(rows.head()))


def test_mediation_reads_a_scale_formula(rows):
    rows = pd.concat([rows] * 30, ignore_index=True)
    rows = rows.assign(treated=1 * (rows.x > 0), m=1 * (rows.x + rows.z + rows.yes > 0.5))
    outcome = glmle.Ordered.from_formula("y ~ treated + m", rows, scale="~ t")
    mediator = glmle.Logit.from_formula("m ~ treated", rows, scale="~ t")
    found = Mediation(outcome, mediator, "treated", "m", outcome_predict_kwargs={"outcome": 3}).fit(n_rep=10)

    b, gamma = np.split(mediator.fit().params.to_numpy(), [2])
    shift = special.expit(b.sum() / np.exp(gamma * rows.t)) - special.expit(b[0] / np.exp(gamma * rows.t))
    no, yes = (outcome.fit().predict(rows.assign(treated=0, m=each), outcome=3) for each in (0, 1))
    assert found.ACME_ctrl.mean() == pytest.approx((shift * (yes - no)).mean(), rel=0.1)
