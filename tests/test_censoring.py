"""Identities that every censored model must satisfy, on seeded random data."""

import numpy as np
import pytest
from catalogue import assert_same_fit, make_data
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import glmle

SYMMETRIC = ["normal", "logistic", "t"]
POSITIVE = ["lognormal", "loglogistic", "weibull", "exponential", "gamma"]
EVERY = [*SYMMETRIC, "gumbel_min", *POSITIVE]
SEEDS = st.integers(0, 10_000)
quick = settings(max_examples=8, derandomize=True, deadline=None, database=None)


def fit(response, data, dist, **options):
    return glmle.Censored.from_formula(f"{response} ~ x + g", data, dist=dist, **options).fit()


@pytest.mark.parametrize("dist", POSITIVE)
@quick
@given(SEEDS, st.integers(-12, 12))
def test_rescaling_time_moves_only_the_intercept(dist, seed, power):
    data, unit = make_data(150, seed).assign(entry=lambda d: d.time * d.flag / 3), 10.0**power
    plain, scaled = (
        fit("time", data.assign(time=u * data.time, entry=u * data.entry), dist, event="died", truncate_left="entry")
        for u in (1, unit)
    )

    assert_allclose(scaled.params - plain.params, np.log(unit) * (plain.params.index == "Intercept"), atol=1e-8)
    assert_allclose([*scaled.bse, scaled.llf + data.died.sum() * np.log(unit)], [*plain.bse, plain.llf], rtol=1e-8)


@pytest.mark.parametrize("dist", SYMMETRIC)
@quick
@given(SEEDS)
def test_mirroring_swaps_left_and_right(dist, seed):
    data = make_data(150, seed)
    right = fit("real", data, dist, event="died", truncate_left=-9)
    left = fit("I(-real)", data, dist, event="died", side="left", truncate_right=9)

    assert_allclose([*-left.params[:-1], *left.bse, left.llf], [*right.params[:-1], *right.bse, right.llf], rtol=1e-7)


@pytest.mark.parametrize("dist", EVERY)
@quick
@given(SEEDS)
def test_frequency_weights_are_repeated_rows(dist, seed):
    data = make_data(100, seed)
    repeated = data.loc[data.index.repeat(data.f)]

    assert_same_fit(fit("lower + upper", data, dist, freq_weights="f"), fit("lower + upper", repeated, dist))


@pytest.mark.parametrize("dist", EVERY)
@quick
@given(SEEDS, st.integers(9, 15))
def test_narrow_intervals_are_exact_rows(dist, seed, digits):
    data = make_data(100, seed).assign(end=lambda d: d.positive * (1 + 10.0**-digits))
    narrow, exact = fit("positive + end", data, dist), fit("positive", data, dist)

    assert_allclose([*narrow.params, *narrow.bse], [*exact.params, *exact.bse], rtol=1e-7, atol=1e-8)
    assert_allclose(narrow.llf - np.log(data.end - data.positive).sum(), exact.llf, rtol=1e-7)


@pytest.mark.parametrize("dist", EVERY)
def test_limits_flags_and_bounds_say_the_same(data, dist):
    data = data.assign(seen=np.maximum(data.positive, data.w / 3), above=data.positive > data.w / 3)
    data["floor"] = data.seen.where(data.above)
    by_limit = fit("positive", data, dist, left="w / 3")

    assert_same_fit(fit("seen", data, dist, event="above", side="left"), by_limit)
    assert_same_fit(fit("floor + seen", data, dist), by_limit)


def test_a_stratified_fit_is_the_separate_fits(data):
    options = {"dist": "weibull", "event": "died"}
    whole = glmle.Censored.from_formula("time ~ 0 + g + g:x", data, scale="~ 0 + g", **options).fit()
    parts = [glmle.Censored.from_formula("time ~ x", rows, **options).fit() for _, rows in data.groupby("g")]

    assert_allclose(whole.params.filter(like="log_scale"), [part.params["log_scale"] for part in parts])
    assert_allclose(whole.llf, sum(part.llf for part in parts))


@pytest.mark.parametrize("shape", [0.02, 1, 5000])
def test_censored_gamma_recovers_extreme_shapes(shape):
    rng = np.random.default_rng(0)
    data = make_data(3000)
    data["y"] = rng.gamma(shape, np.exp(0.01 * data.x) / shape)
    result = fit("y", data, "gamma", right=data.y.quantile(0.7))

    assert abs(result.params["log_shape"] - np.log(shape)) < 3 * result.bse["log_shape"]
