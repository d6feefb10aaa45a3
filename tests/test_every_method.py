"""Every model through every public name of the results."""

import inspect
import io

import numpy as np
import pytest
from catalogue import INSTRUMENTED, MODELS, SELECTED, build, named
from matplotlib import pyplot

import glmle


def arguments(name):
    x, z = named(name, "x"), named(name, "z")
    return {
        "add1": ("~ . + w",),
        "t_test": (f"{x} = 0",),
        "wald_test": (f"{x} = 0, {z} = 0",),
        "f_test": (f"{x} = 0, {z} = 0",),
        "t_test_pairwise": (named(name, "g"),),
        "delta_method": (lambda b: b[x] / b[z],),
        "get_nlfun": (lambda b: b[x] / b[z],),
        "plot_effect": ("x", "mean", [0, 1]),
        "plot_loglike": (x, [0.5, 0.6]),
    }


LEVELS = {name for name, (cls, *_) in MODELS.items() if cls in (glmle.Ordered, glmle.MNLogit)}
CONTINUOUS = {
    name
    for name, (cls, _, options) in MODELS.items()
    if cls in (glmle.Normal, glmle.Gamma, glmle.Tobit, glmle.Censored)
} - {"known_sigma"}
TWO_PART = {name for name, (cls, *_) in MODELS.items() if cls in (glmle.Hurdle, glmle.ZeroInflated)}
TRUNCATED = {"truncated_poisson", "truncated_negative_binomial"}
COUNTS = {name for name, (_, response, _) in MODELS.items() if response in ("visits", "stays")}
CORRELATED = SELECTED | INSTRUMENTED | {"bivariate_probit"}
RESIDUALS = {
    "pearson_chi2",
    "resid_deviance",
    "resid_pearson",
    "resid_response",
    "resid_working",
    "resid_quantile",
    "plot_residuals",
}


def refusals(name):
    refused = {"bootstrap", "initialize", "surface", "ngroups", "ngroups_uninformative", "icc", "random_effects"}
    refused |= {"fixed_effects", "bias_corrected"}
    if name in CONTINUOUS | LEVELS | {"mle", "scaled_probit"}:
        refused |= {"deviance", "null_deviance"}
    if name not in CONTINUOUS:
        refused |= {"plot_survival", "plot_hazard"}
    if MODELS[name][1] not in ("binary", "yes + no", "grade", "choice"):
        refused.add("plot_calibration")
    if MODELS[name][1] != "count" or MODELS[name][0] is glmle.GLM:
        refused.add("plot_rootogram")
    if name in ("probit", "normal", "known_sigma", "tobit", "heteroskedastic_tobit", "truncated_t", "glm_gaussian"):
        refused.add("ratios")
    if name not in LEVELS | {
        "logit",
        "grouped_logit",
        "probit",
        "scaled_probit",
        "poisson",
        "negative_binomial",
        "glm_cloglog",
    }:
        refused.add("prsquared")
    own = {
        "mle": RESIDUALS | {"compare_glm"},
        "scaled_probit": {"ratios", "compare_glm"},
        "ordered": RESIDUALS - {"resid_quantile", "plot_residuals"} | {"compare_glm"},
        "scaled_ordered": RESIDUALS - {"resid_quantile", "plot_residuals"} | {"compare_glm", "ratios"},
        "multinomial": RESIDUALS | {"compare_glm"},
        "truncated_t": {"resid_deviance"},
        "glm_quasipoisson": {"resid_quantile", "step"},
    }
    if name in TWO_PART | TRUNCATED:
        refused |= {"deviance", "null_deviance", "resid_deviance", "resid_working"}
        refused |= {"compare_glm"} if name in TWO_PART else set()
        refused -= {"plot_rootogram", "prsquared"} if name in COUNTS else set()
        refused |= {"ratios"} if name == "cragg" else set()
    if name in CORRELATED:
        refused |= {"deviance", "null_deviance", "resid_deviance", "resid_working", "compare_glm", "ratios"}
        refused -= {"prsquared"} if name in ("selected_probit", "bivariate_probit") else set()
        refused -= {"plot_calibration"} if name in ("iv_probit", "bivariate_probit") else set()
        refused -= {"plot_survival", "plot_hazard"} if name == "iv_tobit" else set()
    if name not in ("probit", "normal", "tobit"):
        refused |= {"variance_test"} if name == "heteroskedastic_tobit" else {"normality_test", "variance_test"}
    if name not in INSTRUMENTED:
        refused |= {"first_stage_test", "exogeneity_test"}
    if name == "beta":
        refused = refused - {"plot_calibration"} | {"deviance", "null_deviance", "compare_glm"}
    return refused | own.get(name, set())


@pytest.mark.parametrize("name", MODELS)
def test_every_public_name_works_or_is_refused_by_design(data, name):
    fit, refused = build(name, data).fit(), set()
    for attribute in sorted({each for each in dir(fit) if not each.startswith("_")} - {"save", "load", "remove_data"}):
        try:
            value = getattr(fit, attribute)
            value = value(*arguments(name).get(attribute, ())) if inspect.ismethod(value) else value
        except (glmle.DataError, AttributeError) as error:
            assert isinstance(error, glmle.DataError) or str(error).startswith("Only a")
            refused.add(attribute)
            continue
        finally:
            pyplot.close("all")
        value = value.summary_frame() if attribute.startswith("get_") and hasattr(value, "summary_frame") else value
        if hasattr(value, "__array__") and attribute not in ("compare_glm", "trace") and name != "glm_quasipoisson":
            # Only a selected row has a residual.
            value = value[data.seen] if name in SELECTED and np.shape(value)[:1] == data.seen.shape else value
            assert np.isfinite(np.asarray(value, dtype=float)).all(), attribute
    file = io.BytesIO()
    fit.save(file)
    summary = str(fit.summary())
    fit.remove_data()

    assert refused == refusals(name)
    assert str(glmle.MLEResults.load(io.BytesIO(file.getvalue())).summary()) == str(fit.summary()) == summary
