"""Seeded data with a response for every model, and one model of each kind."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import special

import glmle

RHS = "x + z + g"


def make_data(n=300, seed=0):
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=n), rng.uniform(1, 3, n), rng.choice(list("abc"), n)
    eta = 0.3 + 0.6 * x - 0.3 * z + 0.5 * (g == "b")
    latent, time = eta + rng.normal(size=n), np.exp(eta) * rng.weibull(1.5, n)
    follow_up, trials = rng.exponential(2.5, n), rng.integers(2, 9, n)
    successes = rng.binomial(trials, special.expit(eta))
    frame = {
        "x": x, "z": z, "g": g, "flag": rng.random(n) < 0.4, "k": rng.integers(1, 5, n),
        "firm": rng.integers(25, size=n),
        "w": rng.uniform(0.5, 2, n), "f": rng.integers(1, 4, n), "o": rng.normal(0, 0.2, n),
        "binary": (rng.random(n) < special.expit(eta)).astype(int), "yes": successes, "no": trials - successes,
        "count": rng.poisson(np.exp(eta + 1) * rng.gamma(2, 0.5, n)), "real": latent, "hours": np.maximum(latent, 0),
        "positive": time, "time": np.minimum(time, follow_up), "died": time <= follow_up,
    }  # fmt: skip
    frame["grade"] = np.digitize(latent, [-1, 0, 0.8])
    frame["choice"] = np.array(["bus", "car", "train"])[np.minimum(successes, 2)]
    frame["visits"] = rng.poisson(np.exp(eta + 2) * rng.gamma(3, 1 / 3, n)) * (rng.logistic(size=n) > 0.5 * x - 0.6)
    frame["stays"] = 2 + rng.poisson(np.exp(eta + 2) * rng.gamma(3, 1 / 3, n))
    frame["share"] = rng.beta(8 * special.expit(eta), 8 * special.expit(-eta))
    # A second error, correlated with the latent one, and moved by the instrument v.
    frame["v"], shared = rng.normal(size=n), rng.normal(size=n) - 0.3 * (latent - eta)
    frame["seen"] = 0.7 + 0.3 * x + 0.8 * frame["v"] + shared > 0
    frame["dose"] = 0.3 * x + frame["v"] + shared
    return pd.DataFrame(frame).assign(lower=lambda d: np.floor(4 * d.positive) / 4, upper=lambda d: d.lower + 0.25)


def tobit_loglike(y, eta, log_sigma):
    z = (y - eta) / np.exp(log_sigma)
    return np.where(y > 0, -0.5 * z**2 - 0.5 * np.log(2 * np.pi) - log_sigma, special.log_ndtr(z))


def latent_mean(eta, log_sigma):
    return eta


MODELS = {
    "logit": (glmle.Logit, "binary", {}),
    "grouped_logit": (glmle.Logit, "yes + no", {}),
    "probit": (glmle.Probit, "binary", {}),
    "poisson": (glmle.Poisson, "count", {}),
    "negative_binomial": (glmle.NegativeBinomial, "count", {}),
    "normal": (glmle.Normal, "real", {}),
    "known_sigma": (glmle.Normal, "real", {"sigma": "w"}),
    "gamma": (glmle.Gamma, "positive", {}),
    "tobit": (glmle.Tobit, "hours", {}),
    "heteroskedastic_tobit": (glmle.Tobit, "hours", {"left": 0, "right": 1.5, "scale": "~ z + flag"}),
    "weibull": (glmle.Censored, "time", {"dist": "weibull", "event": "died"}),
    "exponential": (glmle.Censored, "time", {"dist": "exponential", "event": "died"}),
    "gengamma": (glmle.Censored, "time", {"dist": "gengamma", "event": "died"}),
    "gompertz": (glmle.Censored, "time", {"dist": "gompertz", "event": "died"}),
    "interval_gamma": (glmle.Censored, "lower + upper", {"dist": "gamma", "shape": "~ x"}),
    "truncated_t": (glmle.Censored, "real", {"dist": "t", "truncate_left": -5, "right": 1}),
    "glm_cloglog": (glmle.GLM, "binary", {"family": "binomial", "link": "cloglog"}),
    "glm_gamma": (glmle.GLM, "positive", {"family": "gamma", "link": "log"}),
    "glm_gaussian": (glmle.GLM, "real", {}),
    "glm_quasipoisson": (glmle.GLM, "count", {"family": "quasipoisson"}),
    "scaled_probit": (glmle.Probit, "yes + no", {"scale": "~ flag"}),
    "ordered": (glmle.Ordered, "grade", {}),
    "scaled_ordered": (glmle.Ordered, "grade", {"link": "cloglog", "scale": "~ flag"}),
    "multinomial": (glmle.MNLogit, "choice", {"reference": "car"}),
    "truncated_poisson": (glmle.Poisson, "stays", {"truncate_left": 0}),
    "truncated_negative_binomial": (glmle.NegativeBinomial, "stays", {"truncate_left": 1}),
    "inflated_poisson": (glmle.ZeroInflated, "visits", {"zero": "~ x + flag", "link": "probit"}),
    "inflated_negative_binomial": (glmle.ZeroInflated, "visits", {"dist": "negative_binomial", "zero": "~ x"}),
    "hurdle_negative_binomial": (glmle.Hurdle, "visits", {"dist": "negative_binomial", "positive": "~ x + g"}),
    "cragg": (glmle.Hurdle, "hours", {"dist": "normal", "link": "probit", "positive": "~ x + z"}),
    "hurdle_gamma": (glmle.Hurdle, "hours", {"dist": "gamma", "positive": "~ x + flag"}),
    "beta": (glmle.Beta, "share", {"precision": "~ z"}),
    "heckman": (glmle.Heckman, "real", {"select": "seen ~ x + v"}),
    "selected_probit": (glmle.Heckman, "hours > 0", {"select": "seen ~ x + v", "outcome": "binary"}),
    "bivariate_probit": (glmle.BivariateProbit, "hours > 0", {"second": "seen ~ x + v"}),
    "iv_probit": (glmle.IVProbit, "hours > 0", {"endogenous": "dose", "instruments": "v"}),
    "iv_tobit": (glmle.IVTobit, "hours", {"endogenous": "dose", "instruments": "v"}),
    "mle": (glmle.MLE, "hours", {"loglike": tobit_loglike, "parameters": {"log_sigma": "~ 1"}, "mean": latent_mean}),
}


def build(name, data, rhs=RHS, **more):
    cls, response, options = MODELS[name]
    if cls is glmle.MNLogit:
        rhs, more = rhs.partition(" + offset(")[0], {name: value for name, value in more.items() if name != "offset"}
    rhs = "dose + " * ("endogenous" in options) + rhs
    return cls.from_formula(f"{response} ~ {rhs}", data, eval_env=1, **(options | more))


def among(*classes):
    """The names of the models of these classes."""
    return {name for name, (cls, *_) in MODELS.items() if cls in classes}


SELECTED, INSTRUMENTED = among(glmle.Heckman), among(glmle.IVProbit, glmle.IVTobit)


def named(name, column):
    """The parameter of one of the formula's columns; in a multinomial model, that of its first equation."""
    return f"bus:{column}" if MODELS[name][0] is glmle.MNLogit else column


def assert_same_fit(first, second, rtol=1e-8):
    errors = np.nan_to_num(np.asarray(second.bse))
    assert_allclose(np.asarray(first.params), np.asarray(second.params), rtol=rtol, atol=rtol * errors.min())
    assert_allclose(np.asarray(first.bse), np.asarray(second.bse), rtol=rtol)
    assert_allclose(first.llf, second.llf, rtol=rtol)
