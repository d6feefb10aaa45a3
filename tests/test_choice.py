"""Ordered and multinomial models, and binary ones with a scale formula."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from catalogue import assert_same_fit, build
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import glmle

GRADES = ["poor", "fair", "good", "best"]


def at_limit(model):
    with pytest.warns(glmle.SeparationWarning):
        return model.fit()


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_an_ordered_fit_matches_statsmodels(data, link):
    theirs = OrderedModel(data.grade, data[["x", "z"]], distr=link).fit(method="newton", disp=0)
    ours = glmle.Ordered.from_formula("grade ~ x + z", data, link=link).fit()
    cuts = theirs.model.transform_threshold_params(theirs.params)[1:-1]

    assert list(ours.params.index) == ["x", "z", "cut[0|1]", "cut[1|2]", "cut[2|3]"]
    assert_allclose([*ours.params, ours.llf, ours.llnull], [*theirs.params[:2], *cuts, theirs.llf, theirs.llnull], 1e-6)
    assert_allclose(ours.bse[:3], theirs.bse[:3], rtol=1e-4)
    assert_allclose(ours.predict(), theirs.predict(), rtol=1e-5)
    assert_allclose(ours.predict(which="cdf"), theirs.predict().cumsum(axis=1), rtol=1e-5)
    assert_allclose(ours.predict(which="linear"), data[["x", "z"]] @ ours.params[:2])


def test_a_multinomial_fit_matches_statsmodels(data):
    theirs = smf.mnlogit("k ~ x + g", data).fit(disp=0, tol=1e-12)
    ours = glmle.MNLogit.from_formula("k ~ x + g", data).fit()

    assert_allclose([ours.params, ours.bse], [theirs.params.T.to_numpy().ravel(), theirs.bse.T.to_numpy().ravel()])
    assert_allclose([ours.llf, ours.llnull, ours.df_model], [theirs.llf, theirs.llnull, theirs.df_model])
    assert_allclose(ours.predict(), theirs.predict())


def test_two_levels_are_a_logit(data):
    logit = glmle.Logit.from_formula("binary ~ x", data).fit()
    ordered = glmle.Ordered.from_formula("binary ~ x", data).fit()

    assert_same_fit(glmle.MNLogit.from_formula("binary ~ x", data).fit(), logit)
    assert_allclose([ordered.params, ordered.bse], [logit.params[::-1] * [1, -1], logit.bse[::-1]])


def test_the_reference_changes_no_prediction(data):
    first, second = (build("multinomial", data, reference=level).fit() for level in ("bus", "train"))

    assert_allclose(first.get_prediction().summary_frame(), second.get_prediction().summary_frame())
    assert_allclose(first.params["train:x"], -second.params["bus:x"])


@pytest.mark.parametrize("way", ["levels", "categorical", "arrays"])
def test_each_way_to_state_the_order_gives_the_same_fit(data, way):
    labels = np.array(GRADES)[data.grade]
    model = {
        "levels": lambda: glmle.Ordered.from_formula("y ~ x", data.assign(y=labels), levels=["none", *GRADES]),
        "categorical": lambda: glmle.Ordered.from_formula("y ~ x", data.assign(y=pd.Categorical(labels, GRADES, True))),
        "arrays": lambda: glmle.Ordered(data.grade / 4, data[["x"]]),
    }[way]()

    assert_same_fit(model.fit(), glmle.Ordered.from_formula("grade ~ x", data).fit())


@pytest.mark.parametrize(
    "cls, formula, options, message",
    [
        (glmle.Ordered, "g ~ x", {}, "levels="),
        (glmle.Ordered, "unordered ~ x", {}, "levels="),
        (glmle.Ordered, "factor(g) ~ x", {}, "levels="),
        (glmle.Ordered, "g ~ x", {"levels": ["a", "b"]}, "'c', which is not in levels"),
        (glmle.Ordered, "I(0 * k) ~ x", {}, "two levels"),
        (glmle.MNLogit, "real ~ x", {}, "continuous"),
        (glmle.MNLogit, "g ~ x", {"reference": "d"}, "reference"),
        (glmle.MNLogit, "g ~ x + offset(o)", {}, "offset"),
    ],
)
def test_bad_input_is_named(data, cls, formula, options, message):
    with pytest.raises(glmle.DataError, match=message):
        cls.from_formula(formula, data.assign(unordered=data.g.astype("category")), **options)


def test_a_constant_is_aliased_with_the_cuts_and_no_intercept_changes_nothing(data):
    plain = build("ordered", data, "x + g").fit()

    assert build("ordered", data.assign(one=3.0), "x + one + g").fit().aliased == ["one"]
    assert_same_fit(build("ordered", data, "0 + x + g").fit(), plain)


@pytest.mark.parametrize("link, law", [("logit", stats.logistic), ("probit", stats.norm)])
def test_an_ordered_row_keeps_its_digits_far_in_the_tails(link, law):
    model = glmle.Ordered.from_formula("y ~ x", {"y": [0, 1, 2, 1], "x": [60, 60, -60, -60]}, link=link)

    def between(near, far):
        return law.logsf(near) + np.log1p(-np.exp(law.logsf(far) - law.logsf(near)))

    assert_allclose(model.loglikeobs([1, 0, 1]), [law.logsf(60), between(59, 60), law.logsf(61), between(60, 61)])


def test_a_group_on_both_sides_of_one_cut_frees_only_that_cut():
    data = {"g": list("aaaaabbbbb"), "y": [0, 0, 1, 1, 1, 2, 3, 3, 3, 3]}
    fit = at_limit(glmle.Ordered.from_formula("y ~ g", data))

    assert fit.infinite == ["g[T.b]", "cut[1|2]", "cut[2|3]"]
    assert_allclose(fit.predict({"g": ["a", "b"]}), [[0.4, 0.6, 0, 0], [0, 0, 0.2, 0.8]])
    assert_allclose(fit.params["cut[0|1]"], special.logit(0.4))


def test_a_row_that_loses_one_alternative_still_informs(data):
    data.loc[(data.g == "c") & (data.choice == "car"), "choice"] = "bus"
    fit = at_limit(build("multinomial", data, "x + g"))
    nearly = fit.params.replace(np.inf, 30.0)
    nearly["train:g[T.c]"] += fit.t_test("train:g[T.c] - bus:g[T.c]").effect[0]

    assert fit.infinite == ["bus:g[T.c]", "train:g[T.c]"] and fit.nobs_certain == 0
    assert_allclose(fit.model.loglike(nearly), fit.llf)
    assert np.abs(fit.model.score(nearly)).max() < 1e-6
    assert (fit.predict(outcome="car")[data.g == "c"] == 0).all()


def test_a_scale_formula_divides_the_predictor(data):
    fit = build("probit", data, "x + z", scale="~ 0 + flag + offset(o)").fit()
    b = fit.params
    chance = special.ndtr((b.Intercept + b.x * data.x + b.z * data.z) / np.exp(b.iloc[-1] * data.flag + data.o))

    assert list(b.index) == ["Intercept", "x", "z", "log_scale:flag[T.True]"]
    assert_allclose(fit.predict(data), chance)
    assert_allclose(fit.llf, stats.bernoulli.logpmf(data.binary, chance).sum())
    assert np.abs(fit.model.score(b)).max() < 1e-8


def test_a_group_that_the_predictor_sorts_perfectly_has_no_scale(data):
    data["binary"] = np.where(data.flag, data.x > 0, data.binary)
    fit = at_limit(build("logit", data, "0 + x", scale="~ flag"))

    assert fit.params.iloc[-1] == -np.inf and fit.nobs_certain == data.flag.sum()
    assert_allclose(fit.params["x"], build("logit", data[~data.flag], "0 + x").fit().params["x"])


@pytest.mark.parametrize("options", [{}, {"levels": [0.1, 0.2, 0.7]}, {"levels": np.float32([0.1, 0.2, 0.7])}])
def test_float32_levels_are_named_as_they_are_written(data, options):
    doses = np.array([0.1, 0.2, 0.7])[data.k % 3]
    single = glmle.Ordered.from_formula("y ~ x", data.assign(y=np.float32(doses)), **options).fit()

    assert list(single.params.index) == ["x", "cut[0.1|0.2]", "cut[0.2|0.7]"]
    assert_allclose(single.predict(outcome=float(np.float32(0.7))), single.predict(outcome=0.7))
    assert_same_fit(single, glmle.Ordered.from_formula("y ~ x", data.assign(y=doses)).fit())
