"""Generated formulas, dtypes, gaps, scales and degenerate data.

Each fit is either a maximum, by a likelihood written with scipy.stats alone, or one of glmle's own errors.
Set GLMLE_EXAMPLES for a longer run.
"""

import os
import pickle
import warnings

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, event, given, note, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import glmle

OWN_ERRORS = (glmle.DataError, glmle.NoEstimateError, glmle.ConvergenceError)
TERMS = [
    "x", "z", "g", "flag", "C(k)", "k", "x:g", "x * flag", "g * flag", "I(x ** 2)", "log(z)", "bs(z, df=4)",
    "center(x)", "I(x > 0)", "I(2 * z)", "C(g, Sum)", "x:z", "offset(o)",
]  # fmt: skip
MEANS = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "cauchit": stats.cauchy.cdf,
    "inverse": lambda eta: 1 / eta,
    "inverse_squared": lambda eta: eta**-0.5,
    "sqrt": lambda eta: np.where(eta < 0, np.nan, eta**2),
}
# A link that is a distribution function is evaluated through its tails.
TAILS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l, "cauchit": stats.cauchy}
LAWS = {
    "normal": stats.norm, "logistic": stats.logistic, "t": stats.t(4), "gumbel_min": stats.gumbel_l,
    "lognormal": stats.norm, "loglogistic": stats.logistic, "weibull": stats.gumbel_l, "exponential": stats.gumbel_l,
}  # fmt: skip
ON_LOGS = ("lognormal", "loglogistic", "weibull", "exponential", "gamma", "gengamma", "gompertz")
GLM_LINKS = {
    "binomial": ["logit", "cloglog", "cauchit", "log", "identity"],
    "quasipoisson": ["log"],
    "poisson": ["identity", "sqrt"],
    "gaussian": ["identity", "log"],
    "gamma": ["inverse", "log", "identity"],
    "inverse_gaussian": ["inverse_squared", "log"],
}
KINDS = [
    *[(cls, {}) for cls in (glmle.Logit, glmle.Logit, glmle.Probit, glmle.Poisson, glmle.NegativeBinomial)],
    *[(cls, {}) for cls in (glmle.Normal, glmle.Gamma, glmle.Tobit, glmle.Tobit, glmle.MLE)],
    *[(glmle.GLM, {"family": family, "link": link}) for family, links in GLM_LINKS.items() for link in links],
    *[(glmle.Censored, {"dist": dist}) for dist in [*LAWS, "gamma", "gengamma", "gompertz"]],
]


def own_logistic(y, eta, log_scale):
    return stats.logistic.logpdf(y, eta, np.exp(log_scale))


def generate(rng):
    """A model's class, formula, data and options."""
    cls, options = KINDS[rng.integers(len(KINDS))]
    options, n = dict(options), rng.choice([1, 2, 4, 8, 15, 30, 30, 60, 60, 150, 150, 400])
    x = [rng.normal(size=n), rng.standard_cauchy(n), rng.integers(-2, 3, n), np.ones(n)][
        rng.choice(4, p=[0.6, 0.15, 0.2, 0.05])
    ]
    data = pd.DataFrame({"z": rng.uniform(0.1, 3, n), "g": rng.choice(list("abc"), n, p=[0.6, 0.33, 0.07])})
    data = data.assign(
        flag=rng.random(n) < 0.3, k=rng.integers(4, size=n), o=rng.normal(0, 0.1, n), f=rng.integers(4, size=n)
    )
    eta = np.clip(
        rng.choice([0, 0.5, 0.5, 4]) * x + rng.choice([0, 1, 8]) * (data.g == "c") + rng.choice([-2, 0, 1]), -9, 9
    )
    unit, noise = 10.0 ** rng.choice([0, 0, -6, 6]), rng.choice([0, 0.01, 1, 1, 1, 1, 1, 3]) * rng.normal(size=n)
    family, response = options.get("family", ""), "y"
    if cls in (glmle.Logit, glmle.Probit) or family == "binomial":
        data["y"] = rng.random(n) < special.expit(eta)
    elif cls in (glmle.Poisson, glmle.NegativeBinomial) or "poisson" in family:
        data["y"] = rng.poisson(np.exp(eta + noise / 2))
    elif cls is glmle.Gamma or family in ("gamma", "inverse_gaussian") or options.get("dist") in ON_LOGS:
        data["y"] = unit * np.exp(eta / 3 + noise / 2)
    else:
        data["y"] = unit * (np.exp(eta / 3) + noise / 5 if options.get("link") == "log" else eta + noise)
    if cls is glmle.MLE:
        options = {"loglike": own_logistic, "parameters": {"log_scale": "~ 1"}}
    if cls in (glmle.Tobit, glmle.Censored):
        limit, way = data.y.quantile(rng.choice([0.05, 0.3, 0.5, 0.9])), rng.integers(4)
        data["lower"], data["upper"] = data.y, data.y
        if way == 0:
            options["left"], data["lower"], data["upper"] = (
                limit,
                data.y.where(data.y > limit, -np.inf),
                data.y.clip(limit),
            )
        elif way in (1, 2):
            options["event"], data["died"] = "died", data.y < limit
            data["upper"], data["y"] = data.y.where(data.died, np.inf), data.y.clip(upper=limit)
            data["lower"] = data.y
            if way == 2:
                options["truncate_left"], data["entry"] = "entry", data.y - data.y.abs() * rng.uniform(0.1, 1, n)
        else:
            response, data["upper"] = "lower + upper", data.y + data.y.abs() * rng.choice([0, 0.01, 1], n)
    if cls in (glmle.Tobit, glmle.Normal) and rng.random() < 0.3:
        options["scale"] = rng.choice(["~ flag", "~ z", "~ g"])
    if rng.random() < 0.2:
        options["freq_weights"] = "f"
    data["x"] = x * 10.0 ** rng.choice([0, 0, 0, -8, 9]) + rng.choice([0, 0, 0, 2000])
    for column in ("x", "z", "g", "flag", "k"):
        if rng.random() < 0.15:
            data[column] = data[column].astype(object).where(rng.random(n) > rng.choice([0.1, 0.1, 0.6]), None)
    rhs = " + ".join([rng.choice(["1", "0"], p=[0.9, 0.1]), *rng.choice(TERMS, rng.integers(4), replace=False)])
    return cls, f"{response} ~ {rhs}", data, options


def stored(data, rng):
    """The same values in other dtypes."""
    way = rng.integers(5)
    if way < 2:
        # pandas 2.2 warns as it tries whether large floats are integers.
        with np.errstate(invalid="ignore"):
            return data.convert_dtypes(dtype_backend=["numpy_nullable", "pyarrow"][way])
    return data.astype({"g": "category"}) if way == 2 else data


class Mirrored:
    """The law of minus a variable."""

    def __init__(self, law):
        self.logpdf, self.cdf = lambda x: law.logpdf(-x), lambda x: law.sf(-x)
        self.logcdf, self.logsf = lambda x: law.logsf(-x), lambda x: law.logcdf(-x)


def censored_loglike(dist, rows, eta, second, q):
    lower, upper = (rows[name if name in rows else "y"].to_numpy(float) for name in ("lower", "upper"))

    def position(y):
        return np.log(np.maximum(y, 0)) if dist in ON_LOGS else y

    def standard(y):
        if dist == "gamma":
            return np.maximum(y, 0) * np.exp(second - eta)
        if dist == "gompertz":
            return np.where(y == np.inf, y, np.exp(eta) * np.maximum(y, 0) * special.exprel(second * np.maximum(y, 0)))
        z = (position(y) - eta) / np.exp(second)
        return np.sign(q) * (q * z - np.log(q * q)) if dist == "gengamma" else z

    log_slope = -second - (position(lower) if dist in ON_LOGS else 0)
    if dist == "gamma":
        law, log_slope = stats.gamma(np.exp(second)), second - eta
    elif dist == "gompertz":
        law, log_slope = stats.expon, eta + second * lower
    elif dist == "gengamma":
        law, log_slope = stats.loggamma(q**-2) if q > 0 else Mirrored(stats.loggamma(q**-2)), log_slope + np.log(abs(q))
    else:
        law = LAWS[dist]

    a, b = standard(lower), standard(upper)
    density = law.logpdf(a) + log_slope
    from_above = law.logsf(a) + np.log(-np.expm1(law.logsf(b) - law.logsf(a)))
    from_below = law.logcdf(b) + np.log(-np.expm1(law.logcdf(a) - law.logcdf(b)))
    values = np.where(lower == upper, density, np.where(law.cdf(a) > 0.5, from_above, from_below))
    return values - law.logsf(standard(rows.entry.to_numpy(float))) if "entry" in rows else values


def row_loglikes(model, rows, eta, second, q):
    """For a family with a dispersion, minus half the deviance."""
    y = rows.y.to_numpy(float)
    if isinstance(model, glmle.MLE):
        return own_logistic(y, eta, second)
    if isinstance(model, glmle.NegativeBinomial):
        theta = np.exp(second[0])
        return (
            stats.nbinom.logpmf(y, theta, 1 / (1 + np.exp(eta) / theta))
            if theta < np.inf
            else stats.poisson.logpmf(y, np.exp(eta))
        )
    if hasattr(model, "dist"):
        return censored_loglike(model.dist, rows, eta, second, q)
    mean = MEANS[model.link](eta)
    if model.family == "binomial":
        law = TAILS.get(model.link)
        return np.where(y, law.logcdf(eta), law.logsf(eta)) if law else stats.bernoulli.logpmf(y, mean)
    if model.family == "poisson":
        return stats.poisson.logpmf(y, mean)
    return {
        "quasipoisson": lambda: -special.kl_div(y, mean),
        "gaussian": lambda: -0.5 * (y - mean) ** 2,
        "gamma": lambda: np.log(y / mean) - y / mean + 1,
        "inverse_gaussian": lambda: np.where(mean > 0, -0.5 * (y / mean - 1) ** 2 / y, np.nan),
    }[model.family]()


def confirm_maximum(fit, data, rng):
    model, eta = fit.model, fit.predict(which="linear")
    finite = np.isfinite(eta).to_numpy()
    rows, eta = data.loc[eta.index][finite], eta.to_numpy()[finite]
    later = next((name for name in ("log_scale", "log_shape", "log_theta", "shape") if name in fit.params), None)
    second = fit.predict(which=later).to_numpy()[finite] if later else np.zeros(len(eta))
    counts = rows.f.to_numpy() if fit.nobs != len(finite) or "freq" in str(model._spec.dataset.recipe.variables) else 1

    q = fit.params.get("q", 1.0)

    def total(eta, second, q=q):
        return np.sum(counts * row_loglikes(model, rows, eta, second, q))

    best, estimated = total(eta, second), fit.use_t
    # With a spread near the rounding of the response, or a vast shape, this evaluation is itself mostly rounding.
    too_sharp = 18 < second.max() < np.inf if later != "log_scale" else np.exp(second.min()) < 1e-12 * np.abs(eta).max()
    if not np.isfinite(best) or (too_sharp and later != "shape") or abs(q) < 1e-3:
        event("beyond the reach of scipy.stats")
        return
    unit = max(-2 * best / len(eta), 1e-12 * abs(total(eta * 1.1 + 0.1, second))) if estimated else 1
    noise = 1e-5 * unit + 1e-8 * abs(best) + 1e-13 * len(eta) * (1 + abs(best) + rows.y.abs().max() * estimated)
    assert abs(best - (-fit.deviance / 2 if estimated else fit.llf)) <= 10 * noise
    exog = model.exog[finite][:, ~fit.params.index[: model.exog.shape[1]].isin(fit.aliased)]
    directions, strengths, _ = np.linalg.svd(exog / (1e-300 + np.abs(exog).max(axis=0)), full_matrices=False)
    directions = directions[:, strengths > 1e-7]
    size = np.exp(second).min() if later == "log_scale" else np.abs(eta).max() + 1e-9
    for length in (1e-4, 1e-3, 1e-2):
        move = length * size * directions @ rng.normal(size=directions.shape[1])
        for sign in (1, -1):
            assert not total(eta + sign * move, second) > best + noise
            step = sign * length / (rows.y.max() if later == "shape" else 1)
            assert not later or not total(eta, second + step) > best + noise
            assert not total(eta, second, q + step) > best + noise


def is_completely_separated(model):
    exog, signs = model.exog / (1e-300 + np.abs(model.exog).max(axis=0)), 2 * model.endog - 1
    basis = np.linalg.svd(exog, full_matrices=False)[0][:, : int(model.nobs - model.df_resid)]
    return optimize.linprog(
        np.zeros(basis.shape[1]), -signs[:, None] * basis, -np.ones(len(signs)), bounds=(None, None)
    ).success


def check(seed):
    rng = np.random.default_rng(seed)
    cls, formula, data, options = generate(rng)
    note(f"{cls.__name__} {formula} {options} on {len(data)} rows")
    model = None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", glmle.SeparationWarning)
            model = cls.from_formula(formula, stored(data, rng), **options)
            fit = model.fit()
    except OWN_ERRORS as error:
        event(f"{type(error).__name__}")
        if cls in (glmle.Logit, glmle.Probit) and model is not None:
            assert isinstance(error, glmle.NoEstimateError)
            assert is_completely_separated(model) or "rounding cannot tell" in str(error)
        return
    event("limit" if fit.infinite or fit.undetermined else "edge" if fit.on_boundary else "maximum")
    explained = fit.params.index.isin(fit.aliased + fit.infinite + fit.undetermined)
    assert np.isfinite(fit.params[~explained]).all()
    assert np.isfinite(fit.bse[~explained]).all() or fit.on_boundary or (fit.use_t and fit.df_resid == 0)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        confirm_maximum(fit, data, rng)
    afterwards = [
        lambda: (str(fit.summary()), str(fit.summary(style="r")), str(glmle.table([fit]))),
        lambda: fit.get_prediction(data).summary_frame(),
        lambda: str(fit.get_margeff(at=rng.choice(["overall", "mean"])).summary()),
        lambda: fit.get_robustcov_results(rng.choice(["HC1", "HC3", "opg", "expected"])).wald_test_terms(),
        lambda: fit.get_robustcov_results("cluster", groups=["f", np.arange(len(data)) % 5]).bse,
        lambda: (fit.resid_deviance, fit.resid_quantile(), fit.get_influence().summary_frame()),
        lambda: (fit.anova(), fit.drop1()),
        lambda: fit.conf_int(method="profile", params=list(fit.params.index[-1:])),
        lambda: (fit.natural_params, pickle.loads(pickle.dumps(fit)).predict(data), fit.compare_glm()),
    ]
    for position in rng.choice(len(afterwards), 2, replace=False):
        try:
            afterwards[position]()
        except OWN_ERRORS as error:
            event(f"later {type(error).__name__}")


@settings(
    max_examples=int(os.environ.get("GLMLE_EXAMPLES", 400)),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.integers(0, 2**40))
def test_every_fit_is_a_maximum_or_our_own_error(seed):
    check(seed)
