"""Seeded unbalanced panels in no order, and one grouped model of each kind."""

import numpy as np
import pandas as pd
from catalogue import latent_mean, tobit_loglike
from scipy import special

import glmle


def make_panel(groups=40, seed=0, sd=1.0, largest=8):
    rng = np.random.default_rng(seed)
    unit = rng.permutation(np.repeat(np.arange(groups), rng.integers(1, largest + 1, groups)))
    n = len(unit)
    x, z, g = rng.normal(size=n), rng.uniform(1, 3, n), rng.choice(list("abc"), n)
    eta = 0.3 + 0.6 * x - 0.3 * z + 0.5 * (g == "b") + rng.normal(0, sd, groups)[unit]
    latent, time, follow_up = eta + rng.normal(size=n), np.exp(eta) * rng.weibull(1.5, n), rng.exponential(4, n)
    trials = rng.integers(1, 5, n)
    successes = rng.binomial(trials, special.expit(eta))
    frame = {
        "id": unit, "region": unit % 12, "x": x, "z": z, "g": g, "flag": rng.random(n) < 0.4,
        "age": rng.normal(40, 9, groups)[unit], "w": rng.uniform(0.5, 2, n), "f": rng.integers(1, 4, n),
        "o": rng.normal(0, 0.2, n), "group_weight": rng.integers(1, 4, groups)[unit],
        "binary": 1 * (rng.random(n) < special.expit(eta)), "yes": successes, "no": trials - successes,
        "count": rng.poisson(np.exp(np.minimum(eta, 20) + 1) * rng.gamma(2, 0.5, n)),
        "real": latent, "hours": np.maximum(latent, 0),
        "positive": time, "time": np.minimum(time, follow_up), "died": time <= follow_up,
        "grade": np.digitize(latent, [-1, 0, 0.8]), "share": special.expit(latent / 2),
    }  # fmt: skip
    return pd.DataFrame(frame)


RANDOM = {
    "random_logit": (glmle.Logit, "binary", {}),
    "random_binomial": (glmle.GLM, "yes + no", {"family": "binomial", "link": "cloglog"}),
    "random_scaled_probit": (glmle.Probit, "yes + no", {"scale": "~ flag"}),
    "random_poisson": (glmle.Poisson, "count", {}),
    "random_negative_binomial": (glmle.NegativeBinomial, "count", {}),
    "random_ordered": (glmle.Ordered, "grade", {}),
    "random_normal": (glmle.Normal, "real", {}),
    "random_known_sigma": (glmle.Normal, "real", {"sigma": "w"}),
    "random_tobit": (glmle.Tobit, "hours", {"scale": "~ flag + offset(o)"}),
    "random_weibull": (glmle.Censored, "time", {"dist": "weibull", "event": "died"}),
    "random_gompertz": (glmle.Censored, "time", {"dist": "gompertz", "event": "died"}),
    "random_gamma": (glmle.Gamma, "positive", {}),
    "random_truncated_t": (glmle.Censored, "real", {"dist": "t", "truncate_left": -7, "right": 1}),
    "random_beta": (glmle.Beta, "share", {}),
    "random_mle": (
        glmle.MLE,
        "hours",
        {"loglike": tobit_loglike, "parameters": {"log_sigma": "~ 1"}, "mean": latent_mean},
    ),
}
GROUPED = RANDOM | {
    "conditional": (glmle.ConditionalLogit, "binary", {}),
    "conditional_counts": (glmle.ConditionalLogit, "cbind(yes, no)", {}),
}


def build_grouped(name, data, rhs="x + z + g", by="id", **more):
    """With `by=None`, the pooled model."""
    cls, response, options = GROUPED[name]
    groups = "" if by is None else f" + (1 | {by})" if name in RANDOM else f" + strata({by})"
    return cls.from_formula(f"{response} ~ {rhs}{groups}", data, eval_env=1, **(options | more))
