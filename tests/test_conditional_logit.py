"""The conditional logit against its definition, its closed forms and its limits."""

from itertools import combinations

import numpy as np
import pytest
from catalogue import assert_same_fit
from numpy.testing import assert_allclose
from panels import make_panel
from scipy import special

import glmle


def conditional(formula, data, **options):
    return glmle.ConditionalLogit.from_formula(formula, data, **({"groups": "id"} | options))


def by_enumeration(x, y, groups, params):
    """The log-likelihood, score and Hessian, from every way to place each group's successes."""
    value, score, hessian = 0.0, 0.0, 0.0
    for group in np.unique(groups):
        own, seen = x[groups == group], y[groups == group]
        sums = np.array([own[list(rows)].sum(axis=0) for rows in combinations(range(len(own)), int(seen.sum()))])
        shares = special.softmax(sums @ params)
        value += seen @ own @ params - special.logsumexp(sums @ params)
        score = score + seen @ own - shares @ sums
        hessian = hessian - (sums - shares @ sums).T * shares @ (sums - shares @ sums)
    return value, score, hessian


@pytest.mark.parametrize("steepness", [0.0, 1.0, 30.0, 1000.0])
@pytest.mark.parametrize("rhs", ["x + z + g", "x * g + age:g", "C(region % 2):g + flag"])
def test_the_likelihood_is_that_of_every_placing_of_the_successes(rhs, steepness, monkeypatch):
    monkeypatch.setattr("glmle.design.layout.FEWEST_CODED_ENTRIES", 0)
    data = make_panel(largest=11)
    model = conditional(f"binary ~ {rhs}", data)
    params = steepness * np.random.default_rng(0).normal(size=model.nparams) / np.abs(model.exog).max(axis=0).clip(1)
    value, score, hessian = by_enumeration(model.exog, data.binary.to_numpy(), data.id.to_numpy(), params)

    assert model.loglike(params) == pytest.approx(value, rel=1e-12)
    assert_allclose(model.score(params), score, rtol=1e-9, atol=1e-9)
    assert_allclose(model.hessian(params), hessian, rtol=1e-9, atol=1e-8)
    assert model.loglikeobs(params).sum() == pytest.approx(value) and len(model.score_obs(params)) == 40


@pytest.mark.parametrize(("size", "intercept", "slope"), [(60, 0, 1), (300, -4, 1), (3000, 0, 0.3), (3000, 2, 40)])
def test_a_large_group_matches_the_recursion_in_logarithms(size, intercept, slope):
    rng = np.random.default_rng(size)
    x = rng.normal(size=size + 5)
    y = np.r_[rng.logistic(size=size) < intercept + x[:size], [1, 0, 0, 1, 0]].astype(int)
    data = {"x": x, "y": y, "id": np.arange(size + 5) // size}

    def exact(slope):
        total = 0.0
        for rows in (slice(size), slice(size, None)):
            sums = np.r_[0.0, np.full(y[rows].sum(), -np.inf)]
            for eta in slope * x[rows]:
                sums[1:] = np.logaddexp(sums[1:], sums[:-1] + eta)
            total += slope * x[rows] @ y[rows] - sums[-1]
        return total

    model, step = conditional("y ~ x", data), 1e-3 * slope
    assert model.loglike([slope]) == pytest.approx(exact(slope), rel=1e-12)
    assert model.score([slope])[0] == pytest.approx((exact(slope + step) - exact(slope - step)) / (2 * step), rel=1e-4)
    slopes = model.score([slope + step]) - model.score([slope - step])
    assert model.hessian([slope])[0] == pytest.approx(slopes / (2 * step), rel=1e-4)


def test_matched_pairs_give_the_ratio_of_the_discordant_ones():
    exposed = np.repeat([[1, 0], [0, 1], [1, 1], [0, 0]], [30, 12, 9, 20], axis=0).ravel()
    fit = glmle.ConditionalLogit(np.tile([1, 0], 71), exposed, groups=np.arange(142) // 2).fit()

    assert_allclose([fit.params[0], fit.bse[0]], [np.log(30 / 12), np.sqrt(1 / 30 + 1 / 12)], rtol=1e-9)
    assert fit.llnull == pytest.approx(71 * np.log(0.5))


def test_a_table_of_pairs_is_weighted_by_group():
    table = {"id": [0, 0, 1, 1], "y": [1, 0, 1, 0], "x": [1, 0, 0, 1], "n": [30, 30, 12, 12]}
    with pytest.warns(UserWarning, match="If it counts groups"):
        conditional("y ~ x", table, freq_weights="n")
    fit = conditional("y ~ x", table, weights="n").fit(cov_type="observed")

    assert_allclose([fit.params["x"], fit.bse["x"]], [np.log(30 / 12), np.sqrt(1 / 30 + 1 / 12)], rtol=1e-9)


def test_counts_of_trials_are_their_rows_one_by_one():
    data = make_panel()
    long = data.loc[data.index.repeat(data.yes + data.no)]
    long = long.assign(y=1 * (long.groupby(level=0).cumcount() < long.yes))
    counted, single = conditional("cbind(yes, no) ~ x + g", data).fit(), conditional("y ~ x + g", long).fit()

    assert_allclose(counted.summary_frame(), single.summary_frame(), rtol=1e-8)
    assert counted.llf - single.llf == pytest.approx(np.log(special.comb(data.yes + data.no, data.yes)).sum())
    assert_allclose(counted.predict()[long.index], single.predict())


def test_groups_without_information_are_counted_and_change_nothing():
    data = make_panel()
    silent = data.groupby("id").binary.transform("nunique") == 1
    fit = conditional("binary ~ x + z + only_there", data.assign(only_there=data.w * silent)).fit()

    assert (fit.ngroups, fit.ngroups_uninformative, fit.nobs) == (40, data.id[silent].nunique(), len(data))
    assert f"{fit.ngroups_uninformative} ({silent.sum()} rows)" in str(fit.summary())
    assert fit.aliased == ["only_there"]
    assert_allclose(fit.params[:2], conditional("binary ~ x + z", data[~silent]).fit().params)
    with pytest.raises(glmle.NoEstimateError, match="No group of id has both"):
        conditional("binary ~ x", data[silent]).fit()


def test_what_is_constant_within_groups_is_aliased(monkeypatch):
    monkeypatch.setattr("glmle.design.layout.FEWEST_CODED_ENTRIES", 0)
    data = make_panel().assign(older=lambda d: d.age + d.z, rounded=lambda d: (d.age + d.w) - d.w)
    fit = conditional("binary ~ x + z + age + older + rounded + C(region % 2)", data).fit()

    assert set(fit.aliased) == {"age", "older", "rounded", "C(region % 2)[T.1]"}
    assert_allclose(fit.bse.dropna(), conditional("binary ~ x + z", data).fit().bse)
    assert_same_fit(conditional("binary ~ I(x + 1e7 * age)", data).fit(), conditional("binary ~ x", data).fit(), 1e-6)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("outcome", [0, 1])
def test_a_regressor_that_foretells_some_rows_gives_the_limit(seed, outcome):
    data = make_panel(60, seed)
    data["marked"] = 1 * ((data.binary == outcome) & (data.w < 1))
    with pytest.warns(glmle.SeparationWarning, match="marked"):
        fit = conditional("binary ~ x + marked", data).fit()
    rest = conditional("binary ~ x", data[data.marked == 0]).fit()

    assert fit.params["marked"] == (np.inf if outcome else -np.inf)
    assert_allclose([fit.params["x"], fit.bse["x"], fit.llf], [rest.params["x"], rest.bse["x"], rest.llf], rtol=1e-7)
    assert_allclose(fit.predict()[data.marked == 0], rest.predict(), atol=1e-7)
    assert (fit.predict()[data.marked == 1] == outcome).all()
    for kind, options in [("HC0", {}), ("cluster", {"groups": "region"})]:
        assert_allclose(*(each.get_robustcov_results(kind, **options).bse["x"] for each in (fit, rest)), rtol=1e-6)
    assert np.isfinite(fit.conf_int(method="profile").loc["marked", 1 - outcome])


def test_a_coefficient_that_separation_leaves_free_is_not_called_infinite():
    """In the first group a - b and a + b must both rise, which leaves b any value. The others decide x."""
    data = {
        "id": [0, 0, 0, 1, 1, 2, 2, 3, 3],
        "y": [1, 1, 0, 1, 0, 1, 0, 1, 0],
        "a": [1, 1, 0, 0, 0, 0, 0, 0, 0],
        "b": [1, -1, 0, 0, 0, 0, 0, 0, 0],
        "x": [1, 0, 0, 1, 0, 1, 0, 0, 1],
    }
    with pytest.warns(glmle.SeparationWarning):
        fit = conditional("y ~ a + b + x", data).fit()

    assert_allclose(fit.params, [np.inf, np.nan, np.log(2)])
    assert_allclose(fit.predict()[:5], [1, 1, 0, 2 / 3, 1 / 3])


def test_complete_separation_within_groups_is_named():
    data = make_panel().assign(y=lambda d: 1 * (d.x > (d.age - 40) / 10))

    with pytest.raises(glmle.NoEstimateError, match="separate.*Within every group"):
        conditional("y ~ x + z", data).fit()


def choices():
    data = make_panel(80)
    utility = data.x + np.random.default_rng(1).gumbel(size=len(data))
    return data.assign(chosen=utility == utility.groupby(data.id).transform("max"))


def test_a_choice_is_predicted_by_its_share_of_its_group():
    data = choices()
    fit = conditional("chosen ~ x + g + age + offset(o)", data).fit()
    odds = np.exp(fit.predict(which="linear"))
    shares = odds / odds.groupby(data.id).transform("sum")
    new = data.drop(columns="chosen").assign(id="new " + data.id.astype(str), x=data.x.where(data.index != 0))

    assert_allclose(fit.predict(), shares)
    assert_allclose(fit.resid_response, data.chosen - shares, atol=1e-12)
    assert_allclose(fit.predict(new), shares.where(data.id != data.id[0]))
    with pytest.raises(glmle.DataError, match="some fitted groups have several"):
        conditional("binary ~ x", data).fit().predict(data)


def test_strata_in_the_formula_are_the_groups():
    data = make_panel().assign(a=lambda d: d.id // 6, b=lambda d: d.id % 6)
    fit = conditional("binary ~ x + z", data).fit()

    for formula in ("strata(id)", "strata(a, b)", "strata(a) + strata(b)"):
        other = conditional(f"binary ~ x + {formula}", data, groups=None).fit()
        assert_same_fit(other.update(". ~ . + z"), fit)
    assert_same_fit(conditional("binary ~ x", data, groups=data.id.to_numpy()).fit().update(". ~ . + z"), fit)
    assert_same_fit(conditional("binary ~ .", data[["id", "x", "z", "binary"]]).fit(), fit)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("binary ~ x", {"groups": None}, "needs each row's group"),
        ("binary ~ x", {"groups": 3}, "needs each row's group"),
        ("binary ~ x + strata(id)", {}, "Give one or the other"),
        ("binary ~ x", {"groups": "id + region"}, r"strata\(a, b\)"),
        ("binary ~ x", {"groups": ["id", "region"]}, r"strata\(a, b\)"),
        ("binary ~ x | id", {}, "from groups= or strata"),
        ("binary ~ x + (1 | id)", {}, "from groups= or strata"),
        ("count ~ x", {}, "neither 0 nor 1"),
        ("binary ~ x", {"weights": "w"}, "varies within a group"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(glmle.DataError, match=message):
        conditional(formula, make_panel(), **options).fit()
