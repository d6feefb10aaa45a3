"""What is timed after a fit, beside the same in statsmodels or R."""

from __future__ import annotations

import copy
import pickle
from collections.abc import Callable
from typing import Any

import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from models import MODELS, ours
from peers import Contender
from shapes import Shape

import glmle


def after_fit(call: Callable[[Any, pd.DataFrame], Any], model: str = "Logit") -> Contender:
    def prepare(data: pd.DataFrame, shape: Shape) -> Callable[[], Any]:
        fit = MODELS[model].build(data, shape).fit()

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
    "step": (after_fit(lambda fit, _: fit.step()), "10k rows", R_FIT + "step(m, trace = 0)"),
    "Logit with a survey's errors": (
        ours("Logit", cov_type="survey", cov_kwds={"groups": "firm", "strata": "g"}),
        "100k rows",
        "m <- svydesign(~firm, strata = ~g, weights = ~1, nest = TRUE, data = d); "
        "svyglm(binary ~ RHS, m, family = quasibinomial)",
    ),
    "two-way clusters": (
        after_fit(lambda fit, _: fit.get_robustcov_results("cluster", groups="firm + g").bse),
        "200k rows",
        R_FIT + "vcovCL(m, ~ firm + g)",
    ),
    "margins: an ordered model's effects": (
        after_fit(lambda fit, _: fit.get_margeff().summary_frame(), "Ordered"),
        "10k rows",
        "m <- MASS::polr(ordered(rating) ~ RHS, d, Hess = TRUE); avg_slopes(m)",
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
    "Weibull effects on the recorded mean": after_fit(
        lambda fit, _: fit.get_margeff(which="recorded", right=2), "Censored weibull"
    ),
    "Weibull restricted means": after_fit(lambda fit, _: fit.get_prediction(which="rmst", time=2), "Censored weibull"),
    "resid_quantile": after_fit(lambda fit, _: fit.resid_quantile()),
    "delta_method": after_fit(lambda fit, _: fit.delta_method(lambda b: b["x0"] / b["x1"])),
    "compare_glm": after_fit(lambda fit, _: fit.compare_glm()),
}
