"""Each model that is timed, with its peers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from peers import (
    Contender,
    Gretl,
    arrays,
    flexsurv,
    glm_peers,
    lifelines,
    pyfixest,
    r_glms,
    sklearn,
    statsmodels,
    survreg,
)
from scipy import special
from shapes import Shape
from statsmodels.base.model import GenericLikelihoodModel

import glmle


class Model(NamedTuple):
    """In its formula and options, RHS stands for the shape's terms."""

    cls: Any
    response: str
    options: dict[str, Any]
    peers: dict[str, Contender]
    more_terms: str = ""

    def build(self, data: Any, shape: Shape) -> Any:
        options = {name: x.replace("RHS", shape.rhs) if isinstance(x, str) else x for name, x in self.options.items()}
        return self.cls.from_formula(f"{self.response} ~ {shape.rhs}{self.more_terms}", data, **options)


def ours(name: str, interface: str = "formula", **fit_options: Any) -> Contender:
    model = MODELS[name]

    def prepare(data: Any, shape: Shape) -> Callable[[], Any]:
        if interface == "arrays":
            y, x = arrays(data, shape, model.response)
            # An ordered model's cuts take the place of the column of ones.
            x = x[:, 1:] if model.cls is glmle.Ordered else x
            settings = model.options | ({"event": data["died"].to_numpy()} if "event" in model.options else {})
            return lambda: model.cls(y, x, **settings).fit(**fit_options).bse
        if interface == "polars":
            import polars

            data = polars.from_pandas(data)
        if interface == "Dask":
            import dask.dataframe

            data = dask.dataframe.from_pandas(data, npartitions=4).persist()
        return lambda: model.build(data, shape).fit(**fit_options).bse

    return prepare


def tobit_rows(y: Any, eta: Any, log_sigma: Any) -> Any:
    z = (y - eta) / np.exp(log_sigma)
    return np.where(y > 0, -0.5 * z**2 - log_sigma, special.log_ndtr(z))


class StockTobit(GenericLikelihoodModel):
    def loglikeobs(self, params: Any) -> Any:
        return tobit_rows(self.endog, self.exog @ params[:-1], params[-1])


def stock(method: str) -> Contender:
    def prepare(data: pd.DataFrame, shape: Shape) -> Callable[[], Any]:
        best = MODELS["MLE"].build(data, shape).fit()

        def run() -> Any:
            model = StockTobit.from_formula(f"hours ~ {shape.rhs}", data, extra_params_names=["log_sigma"])
            fit = model.fit(np.zeros(len(best.params)), method=method, maxiter=500, disp=0)
            # Half the square of the 0.01 standard errors that glmle allows itself.
            if not fit.llf > best.llf - 5e-5:
                raise NotImplementedError
            return fit.bse

        return run

    return prepare


def censored(dist: str, **peers: Contender) -> Model:
    return Model(glmle.Censored, "time", {"dist": dist, "event": "died"}, peers)


def absorbing(cls: Any, family: str, response: str, factors: str) -> Model:
    in_r = f"feglm({response} ~ RHS | {factors}, d, '{family}', vcov = 'iid', nthreads = 2, notes = FALSE)"
    return Model(cls, response, {}, {"fixest": in_r, "pyfixest": pyfixest(family, response, factors)}, f" | {factors}")


def with_random_intercept(cls: Any, response: str, family: str, **peers: Contender) -> Model:
    glmer = f"glmer({response} ~ RHS + (1 | unit), d, {family}, nAGQ = 7)"
    return Model(cls, response, {}, {"lme4": glmer, **peers}, " + (1 | unit)")


def ordered(response: str) -> Model:
    peers = {
        "ordinal": f"clm(ordered({response}) ~ RHS, data = d)",
        "gretl": Gretl(f"logit {response} X", f"discrete {response}"),
    }
    return Model(glmle.Ordered, response, {}, peers)


LOGIT_PEERS = glm_peers("binomial", "binary", "LogisticRegression", "binomial()")
GAMMA_PEERS = glm_peers("gamma", "positive", "GammaRegressor", "Gamma('log')")
LINEAR_PEERS = {
    "statsmodels": statsmodels("ols", "real"),
    "fixest": "feols(real ~ ABSORBED, d, vcov = 'iid', nthreads = 2)",
}
AS_PANEL = "setobs unit period --panel-vars"
SELECTED = {"select": "chosen ~ RHS + z"}
INSTRUMENTED = {"endogenous": "dose", "instruments": "z"}

ONE_EQUATION = {
    "Logit": Model(
        glmle.Logit,
        "binary",
        {},
        LOGIT_PEERS | {"statsmodels": statsmodels("logit", "binary"), "gretl": Gretl("logit binary const X")},
    ),
    "Probit": Model(
        glmle.Probit,
        "binary",
        {},
        r_glms("binary", "binomial('probit')")
        | {"statsmodels": statsmodels("probit", "binary"), "gretl": Gretl("probit binary const X")},
    ),
    "Poisson": Model(
        glmle.Poisson,
        "count",
        {},
        glm_peers("poisson", "count", "PoissonRegressor", "poisson()") | {"gretl": Gretl("poisson count const X")},
    ),
    "NegativeBinomial": Model(
        glmle.NegativeBinomial,
        "count",
        {},
        {
            "statsmodels": statsmodels("negativebinomial", "count"),
            "fixest": "fenegbin(count ~ ABSORBED, d, vcov = 'iid', nthreads = 2)",
            "gretl": Gretl("negbin count const X"),
        },
    ),
    "Normal": Model(glmle.Normal, "real", {}, LINEAR_PEERS),
    "Gamma": Model(glmle.Gamma, "positive", {}, GAMMA_PEERS),
    "GLM binomial": Model(glmle.GLM, "binary", {"family": "binomial"}, LOGIT_PEERS),
    "GLM cloglog": Model(
        glmle.GLM, "binary", {"family": "binomial", "link": "cloglog"}, r_glms("binary", "binomial('cloglog')")
    ),
    "GLM gamma": Model(glmle.GLM, "positive", {"family": "gamma", "link": "log"}, GAMMA_PEERS),
    "GLM gaussian": Model(glmle.GLM, "real", {}, LINEAR_PEERS),
    "Tobit": Model(glmle.Tobit, "hours", {}, {"survreg": survreg("gaussian"), "gretl": Gretl("tobit hours const X")}),
    "Censored weibull": censored(
        "weibull",
        survreg=survreg("weibull"),
        lifelines=lifelines("Weibull"),
        gretl=Gretl("duration time const X ; alive", "series alive = 1 - died"),
    ),
    "Censored lognormal": censored("lognormal", survreg=survreg("lognormal"), lifelines=lifelines("LogNormal")),
    "Censored loglogistic": censored("loglogistic", survreg=survreg("loglogistic"), lifelines=lifelines("LogLogistic")),
    "Censored t": censored("t", survreg=survreg("t")),
}
FURTHER = {
    "Censored gamma": censored("gamma", **flexsurv("gamma")),
    "Censored gengamma": censored("gengamma", **flexsurv("gengamma")),
    "Censored gompertz": censored("gompertz", **flexsurv("gompertz")),
    "Ordered": ordered("rating"),
    "Ordered, 50 levels": ordered("grade"),
    "Ordered with a scale": Model(
        glmle.Ordered, "rating", {"scale": "~ z"}, {"ordinal": "clm(ordered(rating) ~ RHS, ~z, data = d)"}
    ),
    "MNLogit": Model(
        glmle.MNLogit,
        "mode",
        {},
        {
            "scikit-learn": sklearn("LogisticRegression", "mode"),
            "statsmodels": statsmodels("mnlogit", "mode"),
            "gretl": Gretl("logit mode const X --multinomial", "discrete mode"),
        },
    ),
    "Hurdle": Model(glmle.Hurdle, "visits", {}, {"pscl": "hurdle(visits ~ RHS, d)"}),
    "ZeroInflated": Model(
        glmle.ZeroInflated,
        "visits",
        {"dist": "negative_binomial", "zero": "~ z"},
        {"pscl": "zeroinfl(visits ~ RHS | z, d, dist = 'negbin')"},
    ),
    "Beta": Model(glmle.Beta, "share", {}, {"betareg": "betareg(share ~ RHS, d)"}),
    "Heckman": Model(glmle.Heckman, "wage", SELECTED, {"gretl": Gretl("heckit wage const X ; chosen const X z")}),
    "BivariateProbit": Model(
        glmle.BivariateProbit,
        "passed",
        {"second": SELECTED["select"]},
        {"gretl": Gretl("biprobit passed chosen const X ; const X z")},
    ),
    "IVProbit": Model(glmle.IVProbit, "passed", INSTRUMENTED, {}, " + dose"),
    "IVTobit": Model(glmle.IVTobit, "spent", INSTRUMENTED, {}, " + dose"),
}
ABSORBING = {
    "Logit, 2 absorbed": absorbing(glmle.Logit, "logit", "binary", "unit + period"),
    "Poisson, 3 absorbed": absorbing(glmle.Poisson, "poisson", "count", "unit + period + market"),
}
GROUPED = {
    "ConditionalLogit": Model(
        glmle.ConditionalLogit, "binary", {"groups": "unit"}, {"survival": "clogit(binary ~ RHS + strata(unit), d)"}
    ),
    "Probit, random intercept": with_random_intercept(
        glmle.Probit, "binary", "binomial('probit')", gretl=Gretl("probit binary const X --random-effects", AS_PANEL)
    ),
    "Poisson, random intercept": with_random_intercept(glmle.Poisson, "count", "poisson"),
}
OWN_LIKELIHOOD = Model(
    glmle.MLE,
    "hours",
    {"loglike": tobit_rows, "parameters": {"log_sigma": "~ 1"}},
    {f"statsmodels {method}": stock(method) for method in ("bfgs", "lbfgs", "newton", "cg", "ncg", "powell")},
)
MODELS = ONE_EQUATION | FURTHER | ABSORBING | GROUPED | {"MLE": OWN_LIKELIHOOD}
