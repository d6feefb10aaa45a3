"""Which models and methods are timed on which shapes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import statsmodels.api as sm
from methods import METHODS_IN_R, SHARED_METHODS, WITHOUT_PEERS, after_fit, after_statsmodels
from models import ABSORBING, FURTHER, GROUPED, MODELS, ONE_EQUATION, ours
from peers import Contender, arrays, sklearn
from statsmodels.iolib.summary2 import summary_col

import glmle

AWKWARD = (
    "200k numeric",
    "1M rows",
    "10M rows",
    "200 columns",
    "2,000 levels",
    "splines",
    "missing values",
    "object strings",
    "rare events",
    "sorted rows",
)


@dataclass
class Case:
    name: str
    shape: str
    ours: Contender
    peers: dict[str, Contender]


def fits(models: Iterable[str], *shapes: str, interface: str = "formula") -> list[Case]:
    suffix = "" if interface == "formula" else f" from {interface}"
    return [
        Case(name + suffix, shape, ours(name, interface), MODELS[name].peers) for shape in shapes for name in models
    ]


def model_cases() -> list[Case]:
    array_peers: dict[str, Contender] = {
        "scikit-learn": sklearn("LogisticRegression", "binary", from_arrays=True),
        "statsmodels": lambda data, shape: lambda given=arrays(data, shape, "binary"): sm.Logit(*given).fit(disp=0).bse,  # noqa: B008
    }
    return [
        *fits(["Logit", "Poisson", "Tobit", "Censored weibull"], "100 rows", "1k rows", "1M by 20"),
        *fits(ONE_EQUATION, "10k rows", "200k rows"),
        *fits(FURTHER, "3k rows", "100k rows"),
        *fits(ABSORBING, "4k panel", "80k panel", "800k panel"),
        *fits(GROUPED, "4k panel", "80k panel"),
        *fits(["MLE"], "10k rows", "100k numeric"),
        *fits(["Logit"], *AWKWARD),
        *fits(["Tobit", "Censored weibull"], "90% censored"),
        *fits(["Logit", "Tobit"], "200k rows", interface="polars"),
        *fits(["Ordered", "Heckman"], "100k rows", interface="polars"),
        *fits(["Logit, 2 absorbed"], "800k panel", interface="polars"),
        *fits(["Logit", "Tobit"], "1M by 20", interface="Dask"),
        *fits(["Ordered", "Heckman"], "100k rows", interface="Dask"),
        *fits(["Tobit"], "200k numeric", interface="arrays"),
        *fits(["Ordered", "MNLogit"], "100k numeric", interface="arrays"),
        Case("Logit from arrays", "200k numeric", ours("Logit", "arrays"), array_peers),
    ]


def method_cases() -> list[Case]:
    cases = [
        Case(name, "200k rows", after_fit(call), {"statsmodels": after_statsmodels(call, kind)})
        for name, (call, kind) in SHARED_METHODS.items()
    ]
    their_table = after_statsmodels(
        lambda fit, _: str(summary_col([fit, fit], info_dict={"llf": lambda each: each.llf}))
    )
    cases.append(
        Case("table", "200k rows", after_fit(lambda fit, _: str(glmle.table([fit, fit]))), {"statsmodels": their_table})
    )
    cases += [Case(name, shape, contender, {"R": code}) for name, (contender, shape, code) in METHODS_IN_R.items()]
    return cases + [Case(name, "200k rows", contender, {}) for name, contender in WITHOUT_PEERS.items()]


def all_cases() -> list[Case]:
    return model_cases() + method_cases()
