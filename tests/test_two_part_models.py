"""Hurdles, zero inflation, truncated counts and shares: how they are stated, what they predict, and their edges."""

import numpy as np
import pandas as pd
import pytest
from catalogue import assert_same_fit, build
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import glmle
from glmle import Beta, Hurdle, NegativeBinomial, Poisson, ZeroInflated

NB = {"dist": "negative_binomial"}
COUNT_MODELS = [
    "poisson", "negative_binomial", "truncated_poisson", "truncated_negative_binomial", "inflated_poisson",
    "inflated_negative_binomial", "hurdle_negative_binomial",
]  # fmt: skip


def fitted(cls, formula, data, **options):
    return cls.from_formula(formula, data, **options).fit()


def at_limit(cls, formula, data, message, **options):
    with pytest.warns(glmle.SeparationWarning, match=message):
        fit = fitted(cls, formula, data, **options)
    assert np.isfinite(fit.resid_quantile()).all()
    assert np.isfinite(fit.resid_pearson).all()
    assert np.isfinite(fit.get_margeff(variables="x").margeff_se).all()
    return fit


@pytest.mark.parametrize(
    ("cls", "y", "option"),
    [(Hurdle, "visits", "positive"), (ZeroInflated, "visits", "zero"), (Beta, "share", "precision")],
)
def test_a_bar_starts_the_second_equation(data, cls, y, option):
    by_bar = fitted(cls, f"{y} ~ x | z + offset(o)", data)

    assert_same_fit(by_bar, fitted(cls, f"{y} ~ x", data, **{option: "~ z + offset(o)"}))
    assert_same_fit(by_bar.update(". ~ . + g | . - z"), fitted(cls, f"{y} ~ x + g | offset(o)", data))
    with pytest.raises(glmle.DataError, match=f"already says what {option}="):
        cls.from_formula(f"{y} ~ x | z", data, **{option: "~ z"})
    with pytest.raises(glmle.DataError, match="has one '|'"):
        cls.from_formula(f"{y} ~ x | z | g", data)


@pytest.mark.parametrize("cls", [Hurdle, ZeroInflated])
def test_the_gate_has_the_formulas_terms_by_default_but_not_its_offset(data, cls):
    fit = fitted(cls, "visits ~ x + g + offset(o)", data)

    assert_same_fit(fit, fitted(cls, "visits ~ x + g | x + g", data, offset="o"))
    assert_same_fit(fit, cls(data.visits, fit.model.exog, offset=data.o).fit())
    assert_same_fit(fit.update(". ~ . - g"), fitted(cls, "visits ~ x + offset(o)", data))
    # Terms are chosen for one equation at a time.
    assert fit.add1("z").aic["z"] == pytest.approx(fitted(cls, "visits ~ x + g + z | x + g", data, offset="o").aic)


@pytest.mark.parametrize(
    ("dist", "y", "cls", "options"),
    [
        ("negative_binomial", "visits", NegativeBinomial, {"truncate_left": 0}),
        ("normal", "hours", glmle.Censored, {"truncate_left": 0}),
        ("lognormal", "hours", glmle.Censored, {"dist": "lognormal"}),
        ("gamma", "hours", glmle.Gamma, {}),
    ],
)
def test_a_hurdle_is_its_two_parts(data, dist, y, cls, options):
    fit = fitted(Hurdle, f"{y} ~ x + g | x + z", data, dist=dist, link="probit")
    gate, amount = (
        fitted(glmle.Probit, f"I({y} > 0) ~ x + z", data),
        fitted(cls, f"{y} ~ x + g", data[data[y] > 0], **options),
    )
    conditional = amount.predict(data, which="conditional" if dist == "normal" else "mean")

    assert fit.llf == pytest.approx(gate.llf + amount.llf)
    assert_allclose(fit.bse[amount.params.index], amount.bse, rtol=1e-7)
    assert_allclose(fit.predict(which="prob"), gate.predict(), rtol=1e-7)
    assert_allclose(fit.predict(which="conditional"), conditional, rtol=1e-7)
    assert_allclose(fit.predict(which="latent"), amount.predict(data, which="latent"), rtol=1e-7)
    assert_allclose(fit.predict(), gate.predict() * conditional, rtol=1e-7)


@pytest.mark.parametrize("dist", ["normal", "lognormal", "gamma"])
def test_a_continuous_hurdles_residuals_follow_from_its_law(data, dist):
    fit = fitted(Hurdle, "hours ~ x", data, dist=dist)
    eta, spread, chance = fit.predict(which="linear"), np.exp(fit.params.iloc[-1]), fit.predict(which="prob")
    law = {
        "normal": stats.truncnorm(-eta / spread, np.inf, eta, spread),
        "lognormal": stats.lognorm(spread, scale=np.exp(eta)),
        "gamma": stats.gamma(spread, scale=np.exp(eta) / spread),
    }[dist]
    variance = chance * (law.var() + law.mean() ** 2) - (chance * law.mean()) ** 2
    shares, seen = special.ndtr(fit.resid_quantile()), data.hours > 0

    assert_allclose(fit.resid_pearson, (data.hours - chance * law.mean()) / np.sqrt(variance), rtol=1e-7)
    assert_allclose(shares[seen], (1 - chance * law.sf(data.hours))[seen], rtol=1e-7)
    assert (shares < 1 - chance)[~seen].all()


@pytest.mark.parametrize("name", [*COUNT_MODELS, "row_wise"])
def test_the_probabilities_of_the_counts_give_every_other_figure(data, name):
    data = data.assign(floor=np.where(data.flag, np.minimum(data.stays - 1, data.k), -np.inf))
    if name == "row_wise":
        fit = fitted(NegativeBinomial, "stays ~ x", data, truncate_left="floor")
    else:
        fit = build(name, data).fit()
    y, counts = fit.model.endog, np.arange(600)
    rows = range(0, 300, 25)
    table = np.array([fit.predict(data.iloc[[row]], which="pmf", count=counts) for row in rows])
    mean = table @ counts
    up_to = table.cumsum(axis=1)[range(len(rows)), y[rows].astype(int)]
    own = fit.predict(which="pmf", count=y)
    shares = special.ndtr(fit.resid_quantile()[rows])

    assert_allclose(table.sum(axis=1), 1)
    assert_allclose(fit.predict()[rows], mean)
    assert_allclose(fit.resid_pearson[rows], (y[rows] - mean) / np.sqrt(table @ counts**2 - mean**2))
    assert np.log(own).sum() == pytest.approx(fit.llf)
    assert ((up_to - own[rows] < shares) & (shares < up_to)).all()
    if name.startswith(("inflated", "hurdle")):
        assert_allclose(fit.predict(which="prob")[rows], 1 - table[:, 0])
        assert_allclose(fit.predict(which="conditional")[rows], mean / (1 - table[:, 0]))


@pytest.mark.parametrize(
    ("name", "which"),
    [(name, "pmf") for name in COUNT_MODELS]
    + [(name, "conditional") for name in ("inflated_negative_binomial", "cragg", "hurdle_gamma")]
    + [("inflated_poisson", "structural"), ("inflated_poisson", "prob"), ("beta", "variance"), ("beta", "median")],
)
def test_effects_and_their_errors_match_differences(data, name, which):
    fit, options = build(name, data).fit(), {"count": 2} if which == "pmf" else {}

    def slope(params):
        ahead, behind = (fit.model.predict(params, data.assign(x=data.x + h), which, **options) for h in (1e-4, -1e-4))
        return (ahead - behind).mean() / 2e-4

    gradient = [(slope(fit.params + step) - slope(fit.params - step)) / 2e-4 for step in 1e-4 * np.eye(len(fit.params))]
    effect = fit.get_margeff(variables="x", which=which, **options)

    assert effect.margeff["x"] == pytest.approx(slope(fit.params), rel=1e-6)
    assert effect.margeff_se["x"] == pytest.approx(np.sqrt(gradient @ fit.cov_params() @ gradient), rel=1e-4)


@pytest.mark.parametrize(
    "options", [{"family": "poisson", "link": "sqrt"}, {"family": "negative_binomial", "theta": 2}]
)
def test_a_glm_of_counts_has_their_probabilities(data, options):
    fit = fitted(glmle.GLM, "count ~ g", data, **options)
    law = stats.nbinom(2, 2 / (2 + fit.predict())) if "theta" in options else stats.poisson(fit.predict())
    frame = fit.get_prediction(which="pmf", count=3).summary_frame()

    assert_allclose(frame.predicted, law.pmf(3))
    assert ((frame.ci_lower < frame.predicted) & (frame.ci_upper < 1)).all()


@pytest.mark.parametrize("name", ["inflated_poisson", "inflated_negative_binomial"])
def test_inflation_has_expected_information_and_so_no_negative_leverage(data, name):
    fit, counts = build(name, data).fit(), np.arange(800)
    every_count = data.loc[data.index.repeat(len(counts))].assign(visits=np.tile(counts, len(data)))
    model = build(name, every_count)
    scores = model.score_obs(fit.params)
    expected = (scores.T * np.exp(model.loglikeobs(fit.params))) @ scores
    ours = np.linalg.inv(fit.get_robustcov_results("expected").cov_params())

    assert_allclose(ours[:-1], expected[:-1], atol=1e-6)
    assert fit.get_influence().hat_matrix_diag.min() > 0


@pytest.fixture
def narrow(data):
    """Counts with fewer zeros and less spread than a Poisson's."""
    counts = 1 + np.random.default_rng(1).binomial(6, special.expit(data.x / 2)) - (data.index % 150 == 0) * 7
    return data.assign(y=np.maximum(counts, 0))


@pytest.mark.parametrize("gate", ["1", "flag"])
@pytest.mark.parametrize("dist", ["poisson", "negative_binomial"])
def test_no_inflation_gives_the_plain_count_model(narrow, dist, gate):
    fit = at_limit(ZeroInflated, f"y ~ x | {gate}", narrow, "no excess zeros|no inflation", dist=dist)
    plain = fitted(Poisson, "y ~ x", narrow)

    assert fit.infinite == ["zero:Intercept", "log_theta"][: 1 + (dist != "poisson")]
    assert_allclose([fit.llf, *fit.params[:2], *fit.bse[:2]], [plain.llf, *plain.params, *plain.bse], rtol=1e-7)
    assert not fit.predict(which="structural").any()
    assert "predicted perfectly" not in str(fit.summary())


@pytest.mark.parametrize("seed", [23, 38])
def test_weak_inflation_is_searched_for_its_highest_maximum(data, seed):
    y = np.random.default_rng(seed).poisson(np.exp(0.5 + 0.4 * data.x))

    def depth(b):
        chance = special.expit(b[2] + b[3] * data.o)
        return -np.log(chance * (y == 0) + (1 - chance) * stats.poisson.pmf(y, np.exp(b[0] + b[1] * data.x))).sum()

    heights = [-optimize.minimize(depth, [0.5, 0.4, -9, slope]).fun for slope in (-17, 17)]

    assert np.ptp(heights) > 0.05
    assert fitted(ZeroInflated, "y ~ x | o", data.assign(y=y)).llf == pytest.approx(max(heights), abs=1e-5)


def test_no_inflation_in_one_group_that_has_zeros(narrow):
    data = narrow.assign(y=narrow.y * ~(narrow.flag & (narrow.k == 1)))
    assert (data.y[~data.flag] == 0).any()

    fit = at_limit(ZeroInflated, "y ~ 0 + flag + x:flag | 0 + flag", data, "no inflation")
    apart = fitted(Poisson, "y ~ x", data[~data.flag]), fitted(ZeroInflated, "y ~ x | 1", data[data.flag])

    assert fit.infinite == ["zero:flag[False]"]
    assert fit.llf == pytest.approx(apart[0].llf + apart[1].llf)


@pytest.mark.parametrize("cls", [Hurdle, ZeroInflated])
def test_no_overdispersion_gives_the_poisson_version(narrow, cls):
    data = narrow.assign(y=narrow.y * (narrow.k > 1))

    fit, poisson = at_limit(cls, "y ~ x", data, "no overdispersion", **NB), fitted(cls, "y ~ x", data)

    assert fit.infinite == ["log_theta"]
    assert_allclose([fit.llf, *fit.params[:-1], *fit.bse[:-1]], [poisson.llf, *poisson.params, *poisson.bse], rtol=1e-7)
    assert_allclose(fit.get_margeff().margeff_se, poisson.get_margeff().margeff_se, rtol=1e-7)


def test_a_negative_binomial_at_its_poisson_limit_has_the_poissons_quantile_residuals(narrow):
    fit = at_limit(NegativeBinomial, "y ~ x", narrow, "no overdispersion")

    assert_allclose(fit.resid_quantile(), fitted(Poisson, "y ~ x", narrow).resid_quantile(), atol=1e-7)


def test_a_steep_gate_does_not_hide_the_poisson_limit(narrow):
    # Under this link, the rows with the largest z are zeros to within 1e-30 at finite coefficients.
    z = narrow.z.where(narrow.index % 50 > 0, 12)
    data = narrow.assign(z=z, y=narrow.y * (np.random.default_rng(0).random(300) > stats.gumbel_l.cdf(z - 3)))

    fit = at_limit(ZeroInflated, "y ~ x | z", data, "no overdispersion", link="cloglog", **NB)

    assert (fit.infinite, fit.nobs_certain) == (["log_theta"], 0)


@pytest.mark.parametrize(("cls", "options"), [(NegativeBinomial, {"truncate_left": 0}), (Hurdle, NB)])
def test_extreme_overdispersion_gives_the_logarithmic_series(data, cls, options):
    y = np.random.default_rng(0).logseries(special.expit(1 + data.x / 2)) ** 2
    data = data.assign(y=y * (data.k > 1) if cls is Hurdle else y)
    series = fitted(
        glmle.MLE, "y ~ x", data[data.y > 0], loglike=lambda y, eta: stats.logser.logpmf(y, special.expit(eta))
    )

    fit = at_limit(cls, "y ~ x", data, "logarithmic-series", **options)
    mean = fit.predict(which="conditional" if cls is Hurdle else "mean")

    assert fit.infinite == ["Intercept", "log_theta"]
    assert [fit.params["x"], fit.bse["x"]] == pytest.approx([series.params["x"], series.bse["x"]], rel=1e-5)
    assert_allclose(mean, stats.logser.mean(special.expit(series.predict(data, which="linear"))), rtol=1e-5)


@pytest.mark.parametrize(
    ("cls", "y", "rhs", "options", "infinite"),
    [
        (Hurdle, "visits", "x + flag", NB, {"positive:flag[T.True]": -np.inf}),
        (Hurdle, "hours", "x + flag", {"dist": "normal"}, {"positive:flag[T.True]": -np.inf}),
        (ZeroInflated, "visits", "x | x + flag", NB, {"zero:flag[T.True]": np.inf}),
        (ZeroInflated, "visits", "x + flag | x", NB, {"flag[T.True]": -np.inf}),
    ],
)
def test_a_group_of_zeros_is_certain_and_leaves_the_other_rows_fit(data, cls, y, rhs, options, infinite):
    data = data.assign(y=data[y] * ~data.flag)

    fit = at_limit(cls, f"y ~ {rhs}", data, "(?i)separation", **options)
    rest = fitted(cls, "y ~ x", data[~data.flag], **options)

    assert fit.params[fit.infinite].to_dict() == infinite
    assert fit.nobs_certain == data.flag.sum()
    assert_allclose(fit.bse[rest.params.index], rest.bse, rtol=1e-7)
    assert_allclose(fit.predict(data), rest.predict(data) * ~data.flag, rtol=1e-7)


def test_a_group_of_ones_separates_a_hurdles_count(data):
    data = data.assign(y=np.where(data.flag, data.visits > 0, data.visits))

    fit = at_limit(Hurdle, "y ~ x + flag", data, r"flag\[T.True\] \(-inf\)", **NB)

    assert fit.infinite == ["flag[T.True]"]
    assert (fit.predict(which="conditional")[data.flag] == 1).all()
    assert np.log(fit.predict(which="pmf", count="y")).sum() == pytest.approx(fit.llf)


@pytest.mark.parametrize(
    ("cls", "formula", "options", "message"),
    [
        (Hurdle, "I(0 * k) ~ x", {}, "the same in every row"),
        (ZeroInflated, "I(0 * k) ~ x", NB, "the same in every row"),
        (NegativeBinomial, "I(k + 1) ~ x", {"truncate_left": "k"}, "lowest count that can be seen"),
        (Hurdle, "I(hours ** 4) ~ 1", {"dist": "normal"}, "too skewed for a truncated normal"),
        (Hurdle, "binary ~ x", {"dist": "gamma"}, "unbounded"),
        (Beta, "I(1 / (1 + exp(x))) ~ x", {}, "unbounded"),
    ],
)
def test_a_likelihood_with_no_maximum_says_why(data, cls, formula, options, message):
    with pytest.raises(glmle.NoEstimateError, match=message):
        fitted(cls, formula, data, **options)


@pytest.mark.parametrize(
    ("cls", "formula", "options", "message"),
    [
        (Hurdle, "hours ~ x", {}, "hours is not a whole number"),
        (Hurdle, "real ~ x", {"dist": "gamma"}, "real must be zero or positive"),
        (Hurdle, "hours ~ x", {"dist": "normal", "exposure": "w"}, "needs a log link"),
        (Hurdle, "visits ~ x", {"zero": "~ z"}, "zero"),
        (ZeroInflated, "hours ~ x", {"dist": "gamma"}, "dist"),
        (ZeroInflated, "visits ~ x", {"link": "identity"}, "link"),
        (ZeroInflated, "I(visits - 1) ~ x", {}, "negative count"),
        (Poisson, "visits ~ x", {"truncate_left": 0}, "visits is at or below its truncation bound"),
        (Poisson, "I(stays + 5000) ~ x", {"truncate_left": 5000}, "limit of 1,000"),
        (Beta, "I(yes / 8) ~ x", {}, "exactly 0 or 1.*quasibinomial"),
        (Beta, "I(100 * share) ~ x", {}, "percentage"),
    ],
)
def test_bad_input_is_refused_by_name(data, cls, formula, options, message):
    with pytest.raises(glmle.DataError, match=message):
        cls.from_formula(formula, data, **options)


@pytest.mark.parametrize("name", ["poisson", "truncated_negative_binomial", "hurdle_negative_binomial"])
@pytest.mark.parametrize("options", [{}, {"count": -1}, {"count": 1.5}, {"count": np.inf}])
def test_a_probability_needs_a_whole_count(data, name, options):
    with pytest.raises(glmle.DataError, match="count="):
        build(name, data).fit().predict(which="pmf", **options)


def test_a_row_that_lacks_a_variable_of_the_gate_is_dropped_and_counted(data):
    gappy = data.assign(z=data.z.astype(pd.Float64Dtype()).mask(data.index < 7))

    fit = fitted(ZeroInflated, "visits ~ x | z", gappy)

    assert_same_fit(fit, fitted(ZeroInflated, "visits ~ x | z", data[7:]))
    assert "7 rows were dropped" in str(fit.summary())
