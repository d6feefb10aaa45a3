"""What is timed. A contender maps data and a shape to the call to time, or is an R expression."""

from __future__ import annotations

import copy
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special
from shapes import SHAPES, Shape
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.iolib.summary2 import summary_col

import glmle

Contender = Callable[[pd.DataFrame, Shape], Callable[[], Any]] | str


@dataclass
class Case:
    name: str
    shape: str
    ours: Contender
    peers: dict[str, Contender]


def tobit_rows(y: Any, eta: Any, log_sigma: Any) -> Any:
    z = (y - eta) / np.exp(log_sigma)
    return np.where(y > 0, -0.5 * z**2 - log_sigma, special.log_ndtr(z))


MODELS: dict[str, tuple[Any, str, dict[str, Any]]] = {
    "Logit": (glmle.Logit, "binary", {}),
    "Probit": (glmle.Probit, "binary", {}),
    "Poisson": (glmle.Poisson, "count", {}),
    "NegativeBinomial": (glmle.NegativeBinomial, "count", {}),
    "Normal": (glmle.Normal, "real", {}),
    "Gamma": (glmle.Gamma, "positive", {}),
    "GLM binomial": (glmle.GLM, "binary", {"family": "binomial"}),
    "GLM cloglog": (glmle.GLM, "binary", {"family": "binomial", "link": "cloglog"}),
    "GLM gamma": (glmle.GLM, "positive", {"family": "gamma", "link": "log"}),
    "GLM gaussian": (glmle.GLM, "real", {}),
    "Tobit": (glmle.Tobit, "hours", {}),
    **{
        f"Censored {dist}": (glmle.Censored, "time", {"dist": dist, "event": "died"})
        for dist in ("weibull", "lognormal", "loglogistic", "t", "gamma")
    },
    "MLE": (glmle.MLE, "hours", {"loglike": tobit_rows, "parameters": {"log_sigma": "~ 1"}}),
}


def ours(model: str, interface: str = "formula", **fit_options: Any) -> Contender:
    cls, response, options = MODELS[model]

    def prepare(data: Any, shape: Shape) -> Callable[[], Any]:
        if interface == "arrays":
            y, x = arrays(data, shape, response)
            settings = options | ({"event": data["died"].to_numpy()} if "event" in options else {})
            return lambda: cls(y, x, **settings).fit(**fit_options).bse
        if interface == "polars":
            import polars

            data = polars.from_pandas(data)
        return lambda: cls.from_formula(f"{response} ~ {shape.rhs}", data, **options).fit(**fit_options).bse

    return prepare


def arrays(data: pd.DataFrame, shape: Shape, response: str) -> tuple[Any, Any]:
    return data[response].to_numpy(), np.ascontiguousarray(sm.add_constant(data[shape.variables].to_numpy()))


def statsmodels(name: str, response: str, **options: Any) -> Contender:
    quiet = {} if name in ("ols", "glm") else {"disp": 0}
    return lambda data, shape: lambda: getattr(smf, name)(f"{response} ~ {shape.rhs}", data, **options).fit(**quiet).bse


def sklearn(kind: str, response: str, from_arrays: bool = False) -> Contender:
    """It reads no formula and gives no standard errors, so it does less than the others."""

    def prepare(data: pd.DataFrame, shape: Shape) -> Callable[[], Any]:
        from sklearn import linear_model

        if shape.terms or shape.levels > 100:
            raise NotImplementedError
        options = {"solver": "newton-cholesky", "tol": 1e-8} | (
            {"C": np.inf} if kind == "LogisticRegression" else {"alpha": 0}
        )
        estimator = getattr(linear_model, kind)(**options)
        if from_arrays:
            y, x = arrays(data, shape, response)
            return lambda: estimator.set_params(fit_intercept=False).fit(x, y)

        def run() -> Any:
            rows = data.dropna() if shape.missing else data
            return estimator.fit(pd.get_dummies(rows[shape.variables], drop_first=True, dtype=float), rows[response])

        return run

    return prepare


def glum(family: str, response: str, **options: Any) -> Contender:
    def prepare(data: pd.DataFrame, shape: Shape) -> Callable[[], Any]:
        from glum import GeneralizedLinearRegressor

        settings = {"family": family, "alpha": 0, "drop_first": True, "gradient_tol": 1e-8, "robust": False} | options
        model = GeneralizedLinearRegressor(formula=f"{response} ~ {shape.rhs}", **settings)
        return lambda: model.fit(data.dropna() if shape.missing else data, store_covariance_matrix=True)

    return prepare


def rustystats(family: str, response: str) -> Contender:
    def prepare(data: pd.DataFrame, shape: Shape) -> Callable[[], Any]:
        import polars
        import rustystats

        if shape.terms or shape.levels > 100:
            raise NotImplementedError
        frame, terms = (
            polars.from_pandas(data),
            {name: {"type": "categorical" if name == "g" else "linear"} for name in shape.variables},
        )
        return lambda: (
            rustystats.glm_dict(response=response, terms=terms, data=frame.drop_nulls(), family=family).fit().bse()
        )

    return prepare


def lifelines(kind: str) -> Contender:
    def prepare(data: pd.DataFrame, shape: Shape) -> Callable[[], Any]:
        import lifelines

        return lambda: getattr(lifelines, f"{kind}AFTFitter")().fit(data, "time", "died", formula=shape.rhs)

    return prepare


class StockTobit(GenericLikelihoodModel):
    def loglikeobs(self, params: Any) -> Any:
        return tobit_rows(self.endog, self.exog @ params[:-1], params[-1])


def stock(method: str) -> Contender:
    def prepare(data: pd.DataFrame, shape: Shape) -> Callable[[], Any]:
        best = glmle.MLE.from_formula(f"hours ~ {shape.rhs}", data, **MODELS["MLE"][2]).fit()

        def run() -> Any:
            model = StockTobit.from_formula(f"hours ~ {shape.rhs}", data, extra_params_names=["log_sigma"])
            fit = model.fit(np.zeros(len(best.params)), method=method, maxiter=500, disp=0)
            # Half the square of the 0.01 standard errors that glmle allows itself.
            if not fit.llf > best.llf - 5e-5:
                raise NotImplementedError
            return fit.bse

        return run

    return prepare


def r_glms(response: str, family: str) -> dict[str, Contender]:
    """RHS is the right side; ABSORBED is the same with the factor as a fixed effect, which gets no errors."""
    return {
        "fixest": f"feglm({response} ~ ABSORBED, d, {family}, vcov = 'iid', nthreads = 2, notes = FALSE)",
        "fastglm": f"{{f <- model.frame({response} ~ RHS, d); "
        f"fastglm(model.matrix(terms(f), f), f[[1]], {family}, method = 2)}}",
    }


def survreg(dist: str) -> Contender:
    response = "Surv(hours, hours > 0, type = 'left')" if dist == "gaussian" else "Surv(time, died)"
    return f"survreg({response} ~ RHS, d, dist = '{dist}')"


def glm_peers(family: str, response: str, estimator: str, r_family: str) -> dict[str, Contender]:
    python = {
        "scikit-learn": sklearn(estimator, response),
        "glum": glum(family, response, **({"link": "log"} if family == "gamma" else {})),
    }
    return python | {"rustystats": rustystats(family, response)} | r_glms(response, r_family)


LOGIT_PEERS = glm_peers("binomial", "binary", "LogisticRegression", "binomial()")
GAMMA_PEERS = glm_peers("gamma", "positive", "GammaRegressor", "Gamma('log')")
LINEAR_PEERS = {
    "statsmodels": statsmodels("ols", "real"),
    "fixest": "feols(real ~ ABSORBED, d, vcov = 'iid', nthreads = 2)",
}
PEERS: dict[str, dict[str, Contender]] = {
    "Logit": LOGIT_PEERS | {"statsmodels": statsmodels("logit", "binary")},
    "Probit": {"statsmodels": statsmodels("probit", "binary")} | r_glms("binary", "binomial('probit')"),
    "Poisson": glm_peers("poisson", "count", "PoissonRegressor", "poisson()"),
    "NegativeBinomial": {
        "statsmodels": statsmodels("negativebinomial", "count"),
        "fixest": "fenegbin(count ~ ABSORBED, d, vcov = 'iid', nthreads = 2)",
    },
    "Normal": LINEAR_PEERS,
    "Gamma": GAMMA_PEERS,
    "GLM binomial": LOGIT_PEERS,
    "GLM cloglog": r_glms("binary", "binomial('cloglog')"),
    "GLM gamma": GAMMA_PEERS,
    "GLM gaussian": LINEAR_PEERS,
    "Tobit": {"survreg": survreg("gaussian")},
    "Censored weibull": {"survreg": survreg("weibull"), "lifelines": lifelines("Weibull")},
    "Censored lognormal": {"survreg": survreg("lognormal"), "lifelines": lifelines("LogNormal")},
    "Censored loglogistic": {"survreg": survreg("loglogistic"), "lifelines": lifelines("LogLogistic")},
    "Censored t": {"survreg": survreg("t")},
    "Censored gamma": {"flexsurv": "flexsurvreg(Surv(time, died) ~ RHS, data = d, dist = 'gamma')"},
    "MLE": {f"statsmodels {method}": stock(method) for method in ("bfgs", "lbfgs", "newton", "cg", "ncg", "powell")},
}


def after_fit(call: Callable[[Any, pd.DataFrame], Any], model: str = "Logit") -> Contender:
    def prepare(data: pd.DataFrame, shape: Shape) -> Callable[[], Any]:
        cls, response, options = MODELS[model]
        fit = cls.from_formula(f"{response} ~ {shape.rhs}", data, **options).fit()

        def run() -> Any:
            fit._fit.figures.clear()
            return call(copy.copy(fit), data)

        return run

    return prepare


def after_statsmodels(call: Callable[[Any, pd.DataFrame], Any], kind: str = "logit") -> Contender:
    def prepare(data: pd.DataFrame, shape: Shape) -> Callable[[], Any]:
        options = {"family": sm.families.Binomial()} if kind == "glm" else {}
        fit = getattr(smf, kind)(f"binary ~ {shape.rhs}", data, **options).fit(disp=0)

        def run() -> Any:
            fit._results._cache.clear()
            return call(fit, data)

        return run

    return prepare


def robust(cov_type: str, **options: Any) -> Any:
    def call(fit: Any, data: pd.DataFrame) -> Any:
        resolved = {name: data[value].to_numpy() if name == "groups" else value for name, value in options.items()}
        if isinstance(fit, glmle.MLEResults):
            return fit.get_robustcov_results(cov_type, **options).bse
        return fit._results._get_robustcov_results(cov_type, **resolved)

    return call


# The same call on our fit and on statsmodels', with the kind of statsmodels model that has it.
SHARED_METHODS: dict[str, tuple[Callable[[Any, pd.DataFrame], Any], str]] = {
    "summary": (lambda fit, _: str(fit.summary()), "logit"),
    "llf, llnull, aic, bic": (lambda fit, _: (fit.llf, fit.llnull, fit.aic, fit.bic), "logit"),
    "fittedvalues": (lambda fit, _: fit.fittedvalues, "glm"),
    "resid_deviance": (lambda fit, _: fit.resid_deviance, "glm"),
    "resid_pearson": (lambda fit, _: fit.resid_pearson, "glm"),
    "predict": (lambda fit, data: fit.predict(data), "logit"),
    "get_prediction": (lambda fit, data: fit.get_prediction(data).summary_frame(), "logit"),
    "get_margeff": (lambda fit, _: fit.get_margeff().margeff_se, "logit"),
    "get_margeff at the means": (lambda fit, _: fit.get_margeff(at="mean").margeff_se, "logit"),
    "get_influence": (lambda fit, _: fit.get_influence().cooks_distance, "glm"),
    "HC0": (robust("HC0"), "logit"),
    "cluster": (robust("cluster", groups="firm"), "logit"),
    "HAC": (robust("HAC", maxlags=4), "logit"),
    "conf_int": (lambda fit, _: fit.conf_int(), "logit"),
    "t_test": (lambda fit, _: fit.t_test("x0 = x1"), "logit"),
    "wald_test_terms": (lambda fit, _: fit.wald_test_terms(scalar=True), "logit"),
    "save": (lambda fit, _: pickle.dumps(fit), "logit"),
}
# In R, what precedes the semicolon is not timed.
R_FIT = "m <- glm(binary ~ RHS, binomial, d); "
R_SURVREG = "m <- survreg(Surv(time, died) ~ RHS, d); "
METHODS_IN_R: dict[str, tuple[Contender, str, str]] = {
    "HC3": (after_fit(robust("HC3")), "200k rows", R_FIT + "vcovHC(m)"),
    "bootstrap, 100 resamples": (
        after_fit(robust("bootstrap", reps=100, progress=False)),
        "10k rows",
        R_FIT + "vcovBS(m, R = 100)",
    ),
    "profile intervals": (
        after_fit(lambda fit, _: fit.conf_int(method="profile")),
        "10k rows",
        R_FIT + "suppressMessages(confint(m))",
    ),
    "anova": (after_fit(lambda fit, _: fit.anova()), "10k rows", R_FIT + "anova(m)"),
    "drop1": (after_fit(lambda fit, _: fit.drop1()), "10k rows", R_FIT + "drop1(m, test = 'LRT')"),
    "margins: all effects": (
        after_fit(lambda fit, _: fit.get_margeff().summary_frame()),
        "100k rows",
        R_FIT + "avg_slopes(m)",
    ),
    "margins: effects within groups": (
        after_fit(lambda fit, _: fit.get_margeff(variables="x0", over="g").summary_frame()),
        "100k rows",
        R_FIT + "avg_slopes(m, variables = 'x0', by = 'g')",
    ),
    "margins: an elasticity": (
        after_fit(lambda fit, _: fit.get_margeff(variables="x0", method="eyex").summary_frame()),
        "100k rows",
        R_FIT + "avg_slopes(m, variables = 'x0', slope = 'eyex')",
    ),
    "margins: levels by values": (
        after_fit(lambda fit, _: fit.margins("g", at={"x0": [-1, 0, 1]}).summary_frame()),
        "100k rows",
        R_FIT + "avg_predictions(m, variables = list(g = unique(d$g), x0 = c(-1, 0, 1)))",
    ),
    "Firth": (ours("Logit", penalty="firth"), "10k rows", "logistf(binary ~ RHS, d, pl = FALSE)"),
    "IRLS": (ours("GLM binomial", method="irls"), "200k rows", "glm(binary ~ RHS, binomial, d)"),
    "Weibull medians with errors": (
        after_fit(lambda fit, _: fit.get_prediction(which="median"), "Censored weibull"),
        "200k rows",
        R_SURVREG + "predict(m, type = 'quantile', p = 0.5, se.fit = TRUE)",
    ),
    "Weibull deviance residuals": (
        after_fit(lambda fit, _: fit.resid_deviance, "Censored weibull"),
        "200k rows",
        R_SURVREG + "residuals(m, 'deviance')",
    ),
}
WITHOUT_PEERS: dict[str, Contender] = {
    "Tobit get_margeff": after_fit(lambda fit, _: fit.get_margeff(), "Tobit"),
    "Weibull get_margeff": after_fit(lambda fit, _: fit.get_margeff(), "Censored weibull"),
    "resid_quantile": after_fit(lambda fit, _: fit.resid_quantile()),
    "delta_method": after_fit(lambda fit, _: fit.delta_method(lambda b: b["x0"] / b["x1"])),
    "compare_glm": after_fit(lambda fit, _: fit.compare_glm()),
}


def all_cases() -> list[Case]:
    cases = [
        Case(model, shape, ours(model), PEERS[model])
        for shape in ("10k rows", "200k rows")
        for model in MODELS
        if (model, shape) not in (("Censored gamma", "200k rows"), ("MLE", "200k rows"))
    ]
    cases += [
        Case("Logit", shape, ours("Logit"), PEERS["Logit"])
        for shape in SHAPES
        if shape not in ("10k rows", "200k rows", "90% censored", "100k rows", "100k numeric")
    ]
    cases += [
        Case(model, shape, ours(model), PEERS[model])
        for shape in ("100 rows", "90% censored")
        for model in ("Tobit", "Censored weibull")
    ]
    cases += [
        Case(f"{model} from polars", "200k rows", ours(model, "polars"), PEERS[model]) for model in ("Logit", "Tobit")
    ]
    array_peers: dict[str, Contender] = {
        "scikit-learn": sklearn("LogisticRegression", "binary", from_arrays=True),
        "statsmodels": lambda data, shape: lambda given=arrays(data, shape, "binary"): sm.Logit(*given).fit(disp=0).bse,  # noqa: B008
    }
    cases.append(Case("Logit from arrays", "200k numeric", ours("Logit", "arrays"), array_peers))
    cases.append(Case("MLE", "100k numeric", ours("MLE"), PEERS["MLE"]))
    cases.append(Case("Tobit from arrays", "200k numeric", ours("Tobit", "arrays"), PEERS["Tobit"]))
    for name, (call, kind) in SHARED_METHODS.items():
        cases.append(Case(name, "200k rows", after_fit(call), {"statsmodels": after_statsmodels(call, kind)}))
    cases.append(
        Case(
            "table",
            "200k rows",
            after_fit(lambda fit, _: str(glmle.table([fit, fit]))),
            {
                "statsmodels": after_statsmodels(
                    lambda fit, _: str(summary_col([fit, fit], info_dict={"llf": lambda each: each.llf}))
                )
            },
        )
    )
    cases += [Case(name, shape, contender, {"R": code}) for name, (contender, shape, code) in METHODS_IN_R.items()]
    return cases + [Case(name, "200k rows", contender, {}) for name, contender in WITHOUT_PEERS.items()]
