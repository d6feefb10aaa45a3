"""statsmodels' tools on our models, and what it promises a subclass."""

import pickle

import numpy as np
import patsy
import pytest
import statsmodels.api as sm
from catalogue import RHS, assert_same_fit, build
from numpy.testing import assert_allclose
from scipy import optimize
from statsmodels.imputation import mice
from statsmodels.stats import sandwich_covariance as sandwich
from statsmodels.stats.mediation import Mediation

import glmle


def seeded(run):
    """Older statsmodels draws from NumPy's global state, and newer from a generator."""
    np.random.seed(0)
    takes_generator = "rng" in Mediation.fit.__code__.co_varnames
    return run({"rng": np.random.RandomState(0)} if takes_generator else {})


@pytest.mark.filterwarnings("ignore")
def test_mice_pools_as_it_does_statsmodels_own(data):
    frame = data[["binary", "x"]].assign(z=data.z.where(data.k > 1))
    ours, theirs = (
        seeded(lambda rng, cls=cls: mice.MICE("binary ~ x + z", cls, mice.MICEData(frame, **rng)).fit(1, 3))
        for cls in (glmle.Logit, sm.Logit)
    )

    assert_allclose([ours.params, ours.bse], [theirs.params, theirs.bse], rtol=1e-6)
    assert "Logit" in str(ours.summary())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("method", ["parametric", "bootstrap"])
def test_mediation_gives_what_it_does_for_statsmodels_own(data, method):
    data["treated"] = 1.0 * data.flag

    def effects(library, rng):
        outcome = library.GLM.from_formula("binary ~ treated * count + g", data, family=sm.families.Binomial())
        mediator = library.GLM.from_formula("count ~ treated + x", data, family=sm.families.Poisson())
        return Mediation(outcome, mediator, "treated", "count").fit(method, 5, **rng).summary()["Estimate"]

    assert_allclose(seeded(lambda rng: effects(glmle, rng)), seeded(lambda rng: effects(sm, rng)), rtol=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_a_model_of_levels_imputes_or_says_what_it_needs(data):
    grade = np.digitize(data.x + data.z / 10, [-0.5, 0.5]).astype(float)
    frame = data[["x", "z"]].assign(grade=np.where(data.index < 40, np.nan, grade))

    def imputed(formula, cls, **options):
        imputer = mice.MICEData(frame)
        imputer.set_imputer("grade", formula, model_class=cls, **options)
        imputer.update("grade")
        return imputer.data.grade[:40]

    assert np.mean(imputed("x + 0", glmle.Ordered, predict_kwds={"which": "linear"}) == grade[:40]) > 0.6
    with pytest.raises(glmle.DataError, match=r"add \+ 0"):
        imputed("x", glmle.Ordered)
    with pytest.raises(glmle.DataError, match="predict_kwds="):
        imputed("x", glmle.MNLogit)


@pytest.mark.parametrize(("cls", "cause"), [(glmle.Ordered, "outcome_predict_kwargs="), (glmle.MNLogit, "be MNLogit")])
def test_mediation_says_what_a_model_of_levels_lacks(data, cls, cause):
    data["treated"] = 1.0 * data.flag
    outcome, mediator = cls.from_formula("k ~ treated + x", data), glmle.Normal.from_formula("x ~ treated", data)

    with pytest.raises(glmle.DataError, match=cause):
        Mediation(outcome, mediator, "treated", "x").fit(n_rep=2)


def test_mediation_keeps_weights_and_refuses_to_resample_without_them(data):
    data["treated"] = 1.0 * data.flag
    data["real"] += 2 * data.treated
    outcome = build("glm_gaussian", data.assign(m=data.real, real=3 * data.real + data.o), "treated + m", weights="w")
    mediator = glmle.Normal.from_formula("m ~ treated", data.assign(m=data.real))
    mediation = Mediation(outcome, mediator, "treated", "m")

    assert seeded(lambda rng: mediation.fit(n_rep=30, **rng)).ACME_avg.mean() == pytest.approx(6, rel=0.15)
    with pytest.raises(glmle.DataError, match="method='parametric'"):
        mediation.fit("bootstrap", 2)


@pytest.mark.parametrize("name", ["probit", "tobit", "glm_gaussian"])
def test_sandwich_functions_agree_with_our_own(data, name):
    fit, repeated = build(name, data).fit(), build(name, data, freq_weights="f").fit()
    factor = 299 / (300 - len(fit.params))

    def ours(results, kind, **options):
        return results.get_robustcov_results(kind, **options).cov_params()

    assert_allclose(sandwich.cov_white_simple(repeated, use_correction=False), ours(repeated, "HC0"), atol=1e-12)
    assert_allclose(sandwich.cov_cluster(fit, data.firm) / factor, ours(fit, "cluster", groups="firm"), atol=1e-12)
    assert_allclose(sandwich.cov_hac(fit, 3, use_correction=False), ours(fit, "HAC", maxlags=3), atol=1e-12)


def test_patsy_builds_new_rows_from_design_info(data):
    fit = build("poisson", data, "bs(x, df=4) + C(g, Sum) * center(z) + flag + factor(k)").fit()
    new = data.head(6).assign(z=[1, 2, np.nan, 2, 3, 1], g=["a", None, "b", "c", "c", "a"])
    (design,) = patsy.build_design_matrices([fit.model.data.design_info], new, return_type="dataframe")

    assert list(design) == list(fit.params.index) and list(design.index) == [0, 3, 4, 5]
    assert_allclose(fit.predict(design, transform=False), fit.predict(new).dropna())
    assert_allclose(fit.model.predict(fit.params, design.to_numpy(), "linear"), design @ fit.params)


def test_an_ordered_models_design_has_no_cuts(data):
    model = build("ordered", data)

    assert_allclose(patsy.build_design_matrices([model.data.design_info], data)[0], model.exog)


def test_a_design_matrix_does_not_lose_the_offset(data):
    fit = build("poisson", data, "x + offset(o)").fit()

    assert_allclose(fit.model.predict(fit.params, fit.model.exog, offset=data.o.to_numpy()), fit.fittedvalues)
    with pytest.raises(glmle.DataError, match="no column 'o'"):
        fit.model.predict(fit.params, fit.model.exog)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.model.fit(None, "newton", 35, 1),
        lambda fit: fit.model.fit(None, 100),
        lambda fit: fit.predict(None, False),
        lambda fit: fit.get_prediction(None, np.ones(300)),
        lambda fit: fit.model.predict(fit.params, None, np.ones(300)),
        lambda fit: fit.conf_int(0.05, [1]),
        lambda fit: fit.cov_params(None, None, 2.0),
        lambda fit: fit.t_test("x", np.eye(5)),
        lambda fit: fit.wald_test("x", np.eye(5)),
        lambda fit: fit.summary(None, None, None, 0.05, ["y"]),
        lambda fit: glmle.Poisson(fit.model.endog, fit.model.exog, np.ones(300)),
        lambda fit: glmle.Poisson.from_formula("y ~ x", {"y": [1, 2], "x": [0, 1]}, None, ["x"]),
    ],
)
def test_a_positional_argument_of_statsmodels_is_never_read_as_another(data, call):
    with pytest.raises((TypeError, glmle.DataError)):
        call(build("poisson", data).fit())


class Ridge(glmle.Logit):
    def __init__(self, endog, exog, strength=1.0, **options):
        super().__init__(endog, exog, **options)
        self.strengths = np.r_[0, np.full(exog.shape[1] - 1, strength)]

    def loglike(self, params):
        return self.loglikeobs(params).sum() - self.strengths @ np.square(params)


class WithScore(Ridge):
    def score(self, params):
        return glmle.Logit.score(self, params) - 2 * self.strengths * params


class Tempered(glmle.Tobit):
    def loglikeobs(self, params):
        return super().loglikeobs(params) / 4


class Negated(glmle.Tobit):
    def nloglikeobs(self, params):
        return -super().loglikeobs(params) / 4


@pytest.mark.parametrize("cls", [Ridge, WithScore])
def test_a_subclass_has_its_own_likelihood_maximised(data, cls):
    parent = build("logit", data, "x + g + I(2 * x)")
    fit = cls.from_formula("binary ~ x + g + I(2 * x)", data, strength=3).fit()
    penalty = np.diag([0, 6, 6, 6, 6])

    def best_without_g(b):
        return -fit.model.loglike([b[0], 0, 0, b[1], b[2]])

    assert_allclose(parent.score(fit.params), penalty @ fit.params, atol=1e-5)
    assert_allclose(fit.cov_params(), np.linalg.inv(penalty - parent.hessian(fit.params)), atol=1e-6)
    assert_allclose(fit.predict(data.head()), parent.predict(fit.params, data.head()))
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert_allclose(each.drop1().deviance["g"] / 2, fit.llf + optimize.minimize(best_without_g, [0, 0, 0]).fun)
        assert str(each.summary()) == str(fit.summary())


@pytest.mark.parametrize("cls", [Tempered, Negated])
def test_a_subclass_may_state_its_rows_likelihood(data, cls):
    fit, parent = cls.from_formula(f"hours ~ {RHS}", data).fit(), build("tobit", data).fit()

    assert_allclose([fit.params, fit.bse / 2], [parent.params, parent.bse], rtol=1e-5)
    assert_allclose([4 * fit.llf, 4 * fit.llnull], [parent.llf, parent.llnull])
    assert_allclose(4 * fit.score_obsv, parent.score_obsv, atol=1e-4)
    assert_allclose(fit.conf_int(0.3, "profile", "x"), parent.conf_int(0.0381845, "profile", "x"), rtol=1e-4)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.get_robustcov_results("cluster", groups="firm"),
        lambda fit: fit.get_robustcov_results("bootstrap"),
        lambda fit: fit.get_robustcov_results("expected"),
        lambda fit: fit.resid_deviance,
        lambda fit: fit.get_influence().hat_matrix_diag,
        lambda fit: fit.drop1("rao"),
        lambda fit: fit.score_obsv,
        lambda fit: fit.model.fit(penalty="firth"),
    ],
)
def test_what_would_use_the_parents_likelihood_is_refused(data, call):
    with pytest.raises(glmle.DataError, match="own"):
        call(Ridge.from_formula("binary ~ x", data).fit())


def test_a_saved_subclass_whose_likelihood_has_changed_cannot_refit(data, monkeypatch):
    saved = pickle.dumps(Ridge.from_formula("binary ~ x", data).fit())
    monkeypatch.setattr(Ridge, "loglike", glmle.Logit.loglike)

    assert "Ridge Results" in str(pickle.loads(saved).summary())
    with pytest.raises(glmle.DataError, match="has changed since the fit"):
        pickle.loads(saved).drop1()


def test_a_constructor_may_add_options_or_change_the_data(data):
    class Died(glmle.Logit):
        def __init__(self, endog, exog, **options):
            super().__init__(endog, exog, success="dead", **options)

    class Logged(glmle.Normal):
        def __init__(self, endog, exog, **options):
            super().__init__(np.log(endog), exog, **options)

    labelled = data.assign(status=np.where(data.binary, "dead", "alive"))

    assert_same_fit(Died.from_formula(f"status ~ {RHS}", labelled).fit(), build("logit", data).fit())
    assert_same_fit(
        Logged.from_formula("positive ~ x", data).fit(), glmle.Normal.from_formula("log(positive) ~ x", data).fit()
    )
