"""Generated panels: unbalanced, with singletons, disconnected groups and separation."""

import numpy as np
import pandas as pd
from scipy import special

import glmle

MODELS = {
    "logit": (glmle.Logit, "binary", {}),
    "probit": (glmle.Probit, "binary", {}),
    "poisson": (glmle.Poisson, "count", {}),
    "negative_binomial": (glmle.NegativeBinomial, "spread_count", {}),
    "normal": (glmle.Normal, "real", {}),
    "gamma": (glmle.Gamma, "positive", {}),
    "tobit": (glmle.Tobit, "hours", {"left": 0}),
    "weibull": (glmle.Censored, "time", {"dist": "weibull", "event": "died"}),
    "glm_gaussian": (glmle.GLM, "real", {}),
    "glm_gamma": (glmle.GLM, "positive", {"family": "gamma", "link": "log"}),
    "glm_cloglog": (glmle.GLM, "cbind(yes, no)", {"family": "binomial", "link": "cloglog"}),
    "glm_quasipoisson": (glmle.GLM, "spread_count", {"family": "quasipoisson"}),
}


def make_panel(seed, units=30, periods=8, *, singletons=3, islands=2):
    """Each island has periods of its own. `flag` with the unit effects separates some zeros, and `age` is aliased."""
    rng = np.random.default_rng(seed)
    lengths = np.concatenate([np.ones(singletons, int), rng.integers(3, 2 * periods, units - singletons)])
    unit = np.repeat(np.arange(units), lengths)
    n = len(unit)
    year = rng.integers(periods, size=n) + periods * (unit % islands)
    firm = np.where(rng.random(n) < 0.6, unit % 5, rng.integers(5, size=n))
    effect = rng.normal(0, 0.8, units)[unit] + rng.normal(0, 0.3, periods * islands)[year]
    x, z, g = rng.normal(size=n) + effect / 2, rng.uniform(1, 3, n), rng.choice(list("abc"), n)
    eta = effect + 0.5 * x - 0.3 * (z - 2) + 0.4 * (g == "b") - 0.3
    real, time, follow_up = eta + rng.normal(size=n), np.exp(eta) * rng.weibull(1.5, n), rng.exponential(3, n)
    yes = rng.binomial(4, special.expit(eta))
    frame = {
        "unit": unit, "year": year, "firm": firm, "x": x, "z": z, "g": g, "age": unit % 7 + year,
        "w": rng.uniform(0.5, 2, n), "f": rng.integers(1, 4, n), "o": rng.normal(0, 0.2, n),
        "region": rng.integers(12, size=n),
        "binary": 1 * (rng.logistic(size=n) < eta), "yes": yes, "no": 4 - yes, "count": rng.poisson(np.exp(eta)),
        "spread_count": rng.poisson(np.exp(eta + 1) * rng.gamma(1, 1, n)), "real": real, "hours": np.maximum(real, 0),
        "positive": time, "time": np.minimum(time, follow_up), "died": time <= follow_up,
    }  # fmt: skip
    data = pd.DataFrame(frame)
    flagged = rng.random(n) < 0.04
    data.loc[flagged, ["binary", "yes", "no", "count", "spread_count", "hours"]] = [0, 0, 4, 0, 0, 0]
    data.loc[flagged, "died"] = False
    return data.assign(flag=flagged + unit % 3).sample(frac=1, random_state=seed)


def both(name, data, slopes, factors, **more):
    """The model with absorbed effects, and with dummies that come before the slopes."""
    cls, response, options = MODELS[name]
    dummies = " + ".join(f"C({factor})" for factor in factors)
    formulas = f"{response} ~ {slopes} | {' + '.join(factors)}", f"{response} ~ {dummies} + {slopes}"
    return [cls.from_formula(formula, data, **(options | more)) for formula in formulas]
