"""Absorbed effects: their limits, what the results offer, and what they refuse."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from absorbed_panels import both, make_panel
from numpy.testing import assert_allclose

import glmle

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def data():
    return make_panel(0, units=40, islands=1)


def fits(name, data, slopes="x + z + g", factors=("unit", "year"), **options):
    absorbed, dummies = both(name, data, slopes, factors, **options)
    return absorbed.fit(), quietly(dummies.fit)


def quietly(action):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", glmle.SeparationWarning)
        return action()


def assert_same(first, second, rtol=1e-6):
    assert_allclose(np.asarray(first, float), np.asarray(second, float), rtol=rtol, atol=1e-8)


def test_the_effects_are_the_dummies_coefficients(data):
    absorbed, dummies = fits("normal", data, factors=["year", "unit"])
    effects = absorbed.fixed_effects

    assert list(effects) == ["year", "unit"]
    assert_same(effects["year"], [0, *dummies.params.filter(like="C(year)")])
    assert_same(effects["unit"], dummies.params["Intercept"] + np.r_[0, dummies.params.filter(like="C(unit)")])


def test_each_linked_set_has_its_own_reference():
    data = make_panel(1, islands=2)
    fit = glmle.Normal.from_formula("real ~ x | unit + year", data).fit()
    unit, year = fit.fixed_effects.values()

    assert year.index[year == 0].tolist() == [0, 8]
    assert_same(fit.params["x"] * data.x + data.unit.map(unit) + data.year.map(year), fit.predict())


def test_perfect_levels_are_counted_and_infinite_with_no_warning(data):
    fit = glmle.Logit.from_formula("binary ~ x | unit", data).fit()
    shares, effects = data.groupby("unit").binary.mean(), fit.fixed_effects["unit"]

    assert fit.nobs_certain == data.unit.map(shares).isin([0, 1]).sum() > 0
    assert ((effects == np.inf) == (shares == 1)).all() and ((effects == -np.inf) == (shares == 0)).all()
    text = str(fit.summary())
    assert f"Absorbed: unit, 40 levels, of which {np.isinf(effects).sum()} predicted perfectly." in text
    assert "1/T" in text and "bias_corrected()" in text


def test_a_regressor_that_separates_the_rows_of_one_unit_is_infinite(data):
    data = data.assign(only=data.binary * (data.unit == data.unit.mode()[0]))
    with pytest.warns(glmle.SeparationWarning, match=r"only \(\+inf\)"):
        absorbed = both("logit", data, "x + only", ["unit", "year"])[0].fit()
    dummies = quietly(both("logit", data, "x + only", ["unit", "year"])[1].fit)

    assert_same([absorbed.params["x"], absorbed.llf], [dummies.params["x"], dummies.llf])
    assert_same(absorbed.predict(data), dummies.predict())


def test_a_regressor_that_varies_only_in_perfect_levels_is_undetermined(data):
    is_perfect = data.groupby("unit")["binary"].transform("max") == 0
    with pytest.warns(glmle.SeparationWarning, match="Undetermined: there"):
        fit = glmle.Logit.from_formula("binary ~ x + there | unit", data.assign(there=data.z * is_perfect)).fit()

    assert (fit.undetermined, fit.aliased) == (["there"], [])


def test_two_factors_can_separate_rows_that_neither_does_alone():
    """Two markets trade within themselves, and the only flows from the first to the second are zero."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame([(a, b) for a in range(8) for b in range(8) if a < 4 or b >= 4], columns=["seller", "buyer"])
    across = (data.seller < 4) & (data.buyer >= 4)
    data = data.assign(x=rng.normal(size=len(data)), y=(1 + rng.poisson(5, len(data))) * ~across)
    fit = glmle.Poisson.from_formula("y ~ x | seller + buyer", data).fit()
    rest = glmle.Poisson.from_formula("y ~ x + C(seller) + C(buyer)", data[~across]).fit()

    assert fit.nobs_certain == 16 and (fit.predict(data)[across] == 0).all()
    assert_same([fit.params["x"], fit.bse["x"], fit.llf], [rest.params["x"], rest.bse["x"], rest.llf])


def test_complete_separation_within_units_has_no_estimate(data):
    data = data.assign(y=1 * (data.x > data.groupby("unit").x.transform("mean")))
    with pytest.raises(glmle.NoEstimateError, match="separate the responses completely"):
        glmle.Logit.from_formula("y ~ x | unit", data).fit()


def test_counts_with_no_overdispersion_give_the_poisson_limit(data):
    with pytest.warns(glmle.SeparationWarning, match="no overdispersion"):
        fit = glmle.NegativeBinomial.from_formula("yes ~ x | unit + year", data).fit()
    poisson = glmle.Poisson.from_formula("yes ~ x | unit + year", data).fit()

    assert fit.params["log_theta"] == np.inf
    assert_same([fit.params["x"], fit.bse["x"], fit.llf], [poisson.params["x"], poisson.bse["x"], poisson.llf])
    assert_same(fit.get_margeff().margeff_se, poisson.get_margeff().margeff_se)


def test_effects_that_fit_every_row_leave_no_scale(data):
    with pytest.raises(glmle.NoEstimateError, match="unbounded"):
        glmle.Normal.from_formula("I(unit + 2 * x) ~ x | unit", data).fit()


@pytest.mark.parametrize("column", ["x + 1e9", "x + 1e7 * unit - 1e6 * year", "x * 1e-30"])
def test_what_the_effects_explain_of_a_column_does_not_matter(data, column):
    plain, moved = (glmle.Poisson.from_formula(f"count ~ I({x}) + z | unit + year", data).fit() for x in ("x", column))
    assert_same(moved.tvalues, plain.tvalues, rtol=1e-5)


def test_collinear_columns_and_new_levels_are_undetermined_as_with_dummies():
    data = make_panel(2, islands=2)
    absorbed, dummies = fits("normal", data.assign(sum=data.x + data.age), "x + sum + z")
    new = pd.concat([data.head(4).assign(sum=lambda d: d.x + d.age), data.head(4).assign(sum=0.0)])
    new = pd.concat([new, new.head(2).assign(year=lambda d: (d.year + 8) % 16)], ignore_index=True)

    assert absorbed.aliased == ["sum"] and absorbed.alias_dependent == ["x"]
    assert_same(absorbed.predict(new), dummies.predict(new))
    assert absorbed.predict(new).isna().tolist() == [False] * 4 + [True] * 6
    with pytest.raises(glmle.DataError, match="unit has a level that the model does not know, 99"):
        absorbed.predict(new.assign(unit=99))


@pytest.mark.parametrize(
    "relabel",
    [
        lambda unit: "u" + unit.astype(str),
        lambda unit: unit + 2**60,
        lambda unit: unit / 7,
        lambda unit: pd.Categorical(unit, categories=range(100, -1, -1)),
        lambda unit: pd.Timestamp("2020-01-01") + pd.to_timedelta(unit, "D"),
        lambda unit: unit.astype("Int64"),
    ],
)
def test_labels_may_be_of_any_type_and_missing(data, relabel):
    other = data.assign(unit=relabel(data.unit))
    if other.unit.dtype != np.int64:
        other = pd.concat([other, other.head(3).assign(unit=lambda d: d.unit.where(d.x > 99))], ignore_index=True)
    expected, fit = (glmle.Poisson.from_formula("count ~ x | unit + year", each).fit() for each in (data, other))

    assert_same([*fit.params, fit.llf, fit.nobs], [*expected.params, expected.llf, expected.nobs], rtol=1e-10)
    assert_same(fit.predict(other.head(5)), expected.predict().head(5))
    assert len(fit.fixed_effects["unit"]) == 40


def test_a_caret_absorbs_a_combination(data):
    fit = glmle.Normal.from_formula("real ~ x | firm^g + year", data).fit()
    joined = data.assign(cell=data.firm.astype(str) + data.g)
    dummies = glmle.Normal.from_formula("real ~ x + cell + C(year)", joined).fit()

    assert_same([fit.llf, fit.df_resid], [dummies.llf, dummies.df_resid])
    assert fit.fixed_effects["firm^g"].index[:2].tolist() == [(0, "a"), (0, "b")]


def test_effects_alone_are_a_model(data):
    absorbed, dummies = fits("logit", data, "1")
    assert absorbed.params.empty and "Absorbed: year" in str(absorbed.summary())
    assert_same(
        [absorbed.llf, absorbed.margins().margeff_se.item()], [dummies.llf, dummies.margins().margeff_se.item()]
    )


def test_three_factors_are_counted_exactly_or_by_pairs(monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame([(a, b, t) for a in range(5) for b in range(5) for t in range(4)], columns=["a", "b", "t"])
    model = glmle.Normal.from_formula("y ~ 1 | a^b + a^t + b^t", data.assign(y=rng.normal(size=100)))
    # What is left is the three-way interaction, less one for the scale.
    assert model.fit().df_resid == model.df_resid == 4 * 4 * 3 - 1

    monkeypatch.setattr("glmle.likelihood.absorbed.rank.MOST_COLUMNS", 10)
    assert model.fit().df_resid == 100 - (25 + 15 + 15) - 1
    assert "counted from pairs of factors" in str(model.fit().summary())


@pytest.mark.parametrize("third", ["b^t", "c"])
def test_many_levels_are_counted_exactly_whether_or_not_pairs_explain_the_aliasing(monkeypatch, third):
    """With c = a + t, a linear trend is aliased too, as age, period and cohort are, and no pair shows that."""
    data = pd.DataFrame(np.indices((12, 12, 14)).reshape(3, -1).T, columns=["a", "b", "t"]).eval("c = a + t")
    factors = ["a^b", "a^t", "b^t"] if third == "b^t" else ["a", "t", "c"]
    dummies = np.hstack([pd.get_dummies(data.groupby(each.split("^")).ngroup()) for each in factors]).astype(float)
    monkeypatch.setattr("glmle.likelihood.absorbed.rank.MANY_LEVELS", 0)
    fit = glmle.Poisson.from_formula("I(1 + b % 3) ~ 1 | " + " + ".join(factors), data).fit()

    assert fit.df_resid == len(data) - np.linalg.matrix_rank(dummies.T @ dummies)


@pytest.mark.parametrize(
    ("name", "options"),
    [("tobit", {"scale": "~ z"}), ("probit", {"scale": "~ o"}), ("weibull", {"sampling_weights": "w"})],
)
def test_other_equations_and_sampling_weights(data, name, options):
    absorbed, dummies = fits(name, data, factors=["firm", "year"], **options)
    assert_same(absorbed.summary_frame(), dummies.summary_frame().loc[absorbed.params.index], rtol=1e-5)
    assert_same(*(fit.get_margeff(variables=["z", "g"]).summary_frame() for fit in (absorbed, dummies)), rtol=1e-5)


def test_a_link_with_a_restricted_domain(data):
    formulas = "I(positive + 1) ~ x | firm + year", "I(positive + 1) ~ x + C(firm) + C(year)"
    absorbed, dummies = (glmle.GLM.from_formula(each, data, family="gamma").fit() for each in formulas)
    assert_same(absorbed.summary_frame().loc["x"], dummies.summary_frame().loc["x"])


def test_a_maximum_on_the_edge_is_refused():
    with pytest.raises(glmle.DataError, match="edge of the link's domain"):
        glmle.GLM.from_formula("binary ~ x + z | unit + year", make_panel(0), family="binomial", link="log").fit()


def test_the_highest_of_several_maxima_is_found():
    formulas = "binary ~ x + z | unit + year", "binary ~ x + z + C(unit) + C(year)"
    models = (glmle.GLM.from_formula(each, make_panel(2), family="binomial", link="cauchit") for each in formulas)
    assert_same(*(quietly(model.fit).llf for model in models))


def test_a_small_panel_reaches_the_maximum_that_dummies_find():
    """Scattered starts alone end 25 lower."""
    formulas, data = ("positive ~ x + z + g | unit", "positive ~ x + z + g + C(unit)"), make_panel(1)
    models = (glmle.GLM.from_formula(each, data, family="inverse_gaussian", link="log") for each in formulas)
    assert_same(*(quietly(model.fit).llf for model in models))


def test_each_level_hops_to_its_own_highest_maximum(monkeypatch):
    """Three rows agree, but the least-squares start is nearer to a fourth."""
    monkeypatch.setattr("glmle.optimize.absorbed.search.MOST_STARTS", 0)
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(200), 5)
    y = np.concatenate([[0, 0.1, -0.1, 10, 40], rng.normal(size=995)])
    fit = glmle.Censored.from_formula("y ~ 1 | unit", {"y": y, "unit": unit}, dist="t", df=2).fit()
    assert abs(fit.fixed_effects["unit"][0]) < 0.5


@pytest.mark.parametrize("name", ["glm_cloglog", "glm_gamma", "negative_binomial", "tobit"])
def test_tests_measures_and_influence_are_those_of_dummies(data, name):
    absorbed, dummies = fits(name, data)
    terms = ["x", "z", "g"]
    for test in (None, "rao"):
        assert_same(absorbed.drop1(test), dummies.drop1(test).loc[terms], rtol=1e-5)
    assert_same(absorbed.anova(), dummies.anova().loc[terms])
    assert_same(absorbed.add1("~ . + o"), dummies.add1("~ . + o"))
    assert_same(*(fit.conf_int(method="profile", params="x") for fit in (absorbed, dummies)))
    assert_same(absorbed.model_test, dummies.model_test)
    for figure in ("prsquared", "null_deviance", "deviance", "pearson_chi2", "resid_pearson", "bic"):
        if hasattr(dummies, figure) and name != "tobit":
            assert_same(getattr(absorbed, figure), getattr(dummies, figure))
    ours, theirs = (fit.get_influence().summary_frame() for fit in (absorbed, dummies))
    assert_same(ours, theirs, rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("HC3", {}),
        ("observed", {}),
        ("HAC", {"maxlags": 2}),
        ("cluster", {"groups": "region + unit", "fix": False}),
        ("survey", {"groups": "region", "strata": "g"}),
        ("bootstrap", {"groups": "region", "reps": 10}),
    ],
)
def test_other_covariances_are_those_of_dummies(data, kind, options):
    absorbed, dummies = (
        fit.get_robustcov_results(kind, **options) for fit in fits("glm_gamma", data, factors=["firm", "year"])
    )
    assert_same(absorbed.bse, dummies.bse[absorbed.params.index], rtol=1e-3 if kind == "bootstrap" else 1e-6)
    if kind != "bootstrap":
        assert_same(*(fit.get_margeff(variables="x").margeff_se for fit in (absorbed, dummies)))
        assert_same(*(fit.get_prediction().summary_frame() for fit in (absorbed, dummies)), rtol=1e-5)


def test_absorbed_effects_do_not_take_all_of_a_surveys_degrees_of_freedom(data):
    fit = glmle.Poisson.from_formula("count ~ x + z | unit + year", data).fit()
    survey = fit.get_robustcov_results("survey", groups="unit")

    assert survey.df_resid_inference == 40 - 1 - 2
    assert np.isfinite(survey.pvalues).all()


@pytest.mark.parametrize("effects", ["| unit", "+ C(unit)"])
@pytest.mark.parametrize(
    ("model", "options", "change"),
    [
        (glmle.Poisson, {}, {"which": "linear"}),
        (glmle.Poisson, {}, {"method": "eydx"}),
        (glmle.NegativeBinomial, {}, {"method": "eydx"}),
        (glmle.Censored, {"dist": "weibull", "event": "seen"}, {"method": "eydx"}),
    ],
)
def test_an_infinite_effect_cancels_from_changes_in_the_predictor(data, effects, model, options, change):
    seen = data.unit != data.unit.mode()[0]
    data = data.assign(seen=seen, y=data["count"] + 0.5 if options else data["count"] ** 2 * seen)
    fit = quietly(model.from_formula(f"y ~ x + g {effects}", data, **options).fit)
    found = fit.get_margeff(variables=["x", "g"], **change)

    assert fit.nobs_certain > 0
    assert_same(found.margeff, fit.params[found.margeff.index])
    assert_same(found.margeff_se, fit.bse[found.margeff.index], rtol=1e-5)
    assert fit.margins("g", which="linear").pairwise().margeff_se.isna().all()


def test_an_elasticity_at_an_infinite_effect_is_its_limit_if_it_has_one(data):
    logit, probit = (model.from_formula("binary ~ x | unit", data).fit() for model in (glmle.Logit, glmle.Probit))

    assert (logit.predict() == 0).any()
    assert_same(logit.get_margeff(method="eyex").margeff, logit.params["x"] * (data.x * (1 - logit.predict())).mean())
    assert probit.get_margeff(method="eyex").margeff.isna().all()


def test_a_probit_s_leverage_has_the_expected_information_and_its_bread_the_observed(data):
    absorbed, dummies = (fit.get_robustcov_results("HC3") for fit in fits("probit", data, factors=["firm", "year"]))
    assert_same(absorbed.bse, dummies.bse[absorbed.params.index])
    assert_same(*(fit.get_margeff(variables="x").margeff_se for fit in (absorbed, dummies)))


def test_the_cluster_bootstrap_resamples_absorbed_units(data):
    fit = glmle.Logit.from_formula("binary ~ x | unit + year", data).fit()
    bootstrap, cluster = (
        fit.get_robustcov_results(kind, groups="unit", **more)
        for kind, more in (("bootstrap", {"reps": 60}), ("cluster", {}))
    )
    assert bootstrap.cov_description == "bootstrap (60 resamples of 40 clusters)"
    assert bootstrap.bse["x"] == pytest.approx(cluster.bse["x"], rel=0.3)
    with pytest.raises(glmle.DataError, match="bootstrap does not resample"):
        bootstrap.get_margeff()


def test_margins_are_those_of_dummies(data):
    def each(fit):
        margins = fit.margins("g", at={"x": [0, 1]}, over="firm")
        by_means = fit.get_margeff("mean", variables=["x", "g"])
        frames = [margins.summary_frame(), margins.pairwise(across="g").summary_frame(), by_means.summary_frame()]
        return [*np.concatenate(frames).ravel(), by_means.wald_test(np.eye(3)).statistic]

    assert_same(*map(each, fits("glm_gamma", data)))


def test_likelihood_ratios_between_sets_of_factors(data):
    def fit(rest):
        return quietly(glmle.Poisson.from_formula(f"count ~ x {rest}", data).fit)

    absorbed = [fit(""), fit("| year"), fit("| year + unit"), fit("+ z | year + unit")]
    dummies = [fit(""), fit("+ C(year)"), fit("+ C(year) + C(unit)"), fit("+ z + C(year) + C(unit)")]
    assert_same(glmle.lr_test(*absorbed), glmle.lr_test(*dummies))
    assert_same(glmle.lr_test(*absorbed[:3], test="rao"), glmle.lr_test(*dummies[:3], test="rao"))
    assert_same(glmle.lr_test(absorbed[1], dummies[2]), glmle.lr_test(*dummies[1:3]))
    with pytest.raises(glmle.DataError, match="not nested"):
        glmle.lr_test(fit("| firm"), absorbed[2])
    assert_same(absorbed[2].update(". ~ . + z").params, absorbed[3].params)


def test_bias_correction_removes_most_of_a_short_panel_s_bias():
    rng, unit = np.random.default_rng(0), np.arange(48_000) // 8
    effect = rng.normal(size=6_000)[unit]
    x = rng.normal(size=len(unit)) + effect / 2
    data = {"unit": unit, "x": x, "y": 1 * (rng.normal(size=len(unit)) < 0.5 * x + effect / 2)}
    fit = glmle.Probit.from_formula("y ~ x | unit", data).fit(cov_type="cluster", cov_kwds={"groups": "unit"})
    corrected = fit.bias_corrected()

    assert fit.params["x"] > 0.55 and corrected.params["x"] == pytest.approx(0.5, abs=0.025)
    assert corrected.cov_type == "cluster" and "Weidner" in str(corrected.summary())
    with pytest.raises(glmle.DataError, match="bias-corrected"):
        corrected.get_robustcov_results("observed").drop1()
    with pytest.raises(glmle.DataError, match="already"):
        corrected.bias_corrected()


def test_a_table_has_a_line_for_each_factor(data):
    shown = [glmle.Poisson.from_formula(f"count ~ x {rest}", data).fit() for rest in ("", "| unit", "| unit + year")]
    lines = [line.split() for line in glmle.table(shown).as_text().splitlines() if "effects" in line]
    assert lines == [["unit", "effects", "No", "Yes", "Yes"], ["year", "effects", "No", "No", "Yes"]]


@pytest.mark.parametrize("name", ["logit", "tobit", "negative_binomial"])
def test_a_saved_fit_gives_the_same_answers(data, name):
    model = both(name, data, "x + flag + age", ["unit", "year"])[0]
    fit = quietly(lambda: model.fit(cov_type="cluster", cov_kwds={"groups": "region"}))
    loaded = pickle.loads(pickle.dumps(fit))
    assert_same(loaded.get_margeff().summary_frame(), fit.get_margeff().summary_frame())
    assert_same(loaded.get_robustcov_results("HC1").bse, fit.get_robustcov_results("HC1").bse)

    loaded.remove_data()
    for each in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert str(each.summary()) == str(fit.summary())
        assert_same(each.predict(data), fit.predict())
        pd.testing.assert_series_equal(each.fixed_effects["year"], fit.fixed_effects["year"])
        with pytest.raises(glmle.DataError, match="needs the fitted data"):
            each.get_prediction(data).summary_frame()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda fit: fit.get_robustcov_results("opg"), "'opg' is not available with absorbed"),
        (lambda fit: fit.model.fit(method="bfgs"), "only by method='newton'"),
        (lambda fit: fit.model.fit(penalty="firth"), "no penalty"),
        (lambda fit: fit.model.loglike(fit.params), "not available with absorbed"),
        (lambda fit: fit.model.predict(fit.params), "not available with absorbed"),
        (lambda fit: fit.compare_glm(), "not available with absorbed"),
        (lambda fit: fit.margins("unit"), "unit is absorbed"),
        (lambda fit: fit.get_margeff("mean"), "some are infinite"),
        (lambda fit: fit.update(". ~ x | unit + year + firm").bias_corrected(), "one or two"),
        (lambda fit: fit.update(". ~ x | unit | year"), "One '|'"),
        (lambda fit: fit.update(". ~ x | unit[z]"), "Slopes that vary"),
        (lambda fit: fit.update(". ~ x + (1 | firm)"), "no random term"),
    ],
)
def test_what_is_not_available_is_refused_by_name(data, action, message):
    with pytest.raises(glmle.DataError, match=message):
        action(glmle.Logit.from_formula("binary ~ x | unit", data).fit())


def test_dask_is_refused_by_name(data):
    frame = pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=2)
    with pytest.raises(glmle.DataError, match=r"Absorbed effects.*Dask"):
        glmle.Poisson.from_formula("count ~ x | unit", frame)


def test_rows_gathered_for_each_pass_give_the_same_fit(monkeypatch):
    model = glmle.Tobit.from_formula("hours ~ x + C(region) | unit + year", make_panel(0, units=2_000))
    copied = model.fit(cov_type="HC1")
    monkeypatch.setattr("glmle.likelihood.absorbed.panel.MOST_ROWS_COPIED", 0)
    pd.testing.assert_frame_equal(model.fit(cov_type="HC1").summary_frame(), copied.summary_frame(), check_exact=True)


def test_a_factor_kept_as_codes_is_swept_like_numbers():
    data = make_panel(0, units=400).assign(many=lambda d: np.arange(len(d)) % 40)
    formulas = "count ~ x + C(many) | unit", "count ~ x | unit + many"
    coded, absorbed = (glmle.Poisson.from_formula(each, data).fit(cov_type="HC1") for each in formulas)
    assert_same(coded.summary_frame().loc["x"], absorbed.summary_frame().loc["x"])


def test_many_blocks_and_weakly_linked_levels_solve_the_score_equations():
    """Workers move along a chain of firms, which is the hardest case for conjugate gradients."""
    rng, row = np.random.default_rng(0), np.arange(40_000)
    firm = row // 100 + ((rng.random(len(row)) < 0.1) * rng.integers(-3, 4, len(row))).reshape(-1, 10).cumsum(1).ravel()
    x = rng.normal(size=len(row)) + np.sin(firm / 30)
    data = pd.DataFrame(
        {"worker": row // 10, "firm": firm, "year": row % 10, "x": x, "y": rng.poisson(np.exp(0.3 * x))}
    )
    data = data.assign(age=data.year + data.firm % 5).sample(frac=1, random_state=0)
    fit = glmle.Poisson.from_formula("y ~ x + age | worker + firm + year", data).fit()

    assert fit.aliased == ["age"] and abs(fit.resid_response @ data.x) < 1e-6
    for factor in ("worker", "firm", "year"):
        assert fit.resid_response.groupby(data[factor]).sum().abs().max() < 1e-6
    # The profile likelihood's curvature is the inverse of the variance.
    held = fit.update(". ~ . - x", offset=(fit.params["x"] + fit.bse["x"]) * data.x)
    assert 2 * (fit.llf - held.llf) == pytest.approx(1, abs=2e-3)
