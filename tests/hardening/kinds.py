"""Each kind of model: how to draw its response, and its likelihood written with scipy.stats alone."""

import numpy as np
import pandas as pd
import patsy
from scipy import linalg, special, stats

import glmle

MEANS = {
    "identity": lambda eta: eta,
    "log": np.exp,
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


def log_between(law, a, b):
    from_above = law.logsf(a) + np.log(-np.expm1(law.logsf(b) - law.logsf(a)))
    from_below = law.logcdf(b) + np.log(-np.expm1(law.logcdf(a) - law.logcdf(b)))
    return np.where(law.cdf(a) > 0.5, from_above, from_below)


class Kind:
    """A model with its options. Predictors come as a sequence of arrays whose last axis runs over the rows."""

    # Whether a local maximum is the highest, and whether one exists unless `signs` allow an escape.
    concave = False
    # Whether `loglike` is minus half a deviance, with a dispersion still to be estimated.
    dispersed = False
    # Whether the fit's errors come from the curvature of `loglike`.
    observed = True

    def __init__(self, cls, **options):
        self.cls, self.options = cls, options

    def draw(self, rng, data, eta, noise, unit):
        """Add a response to the data, and return its text. It may add to `self.options`."""
        raise NotImplementedError

    def loglike(self, rows, etas):
        raise NotImplementedError

    def later(self):
        """The formula of each later predictor, by its name in `predict`."""
        return {}

    def matrices(self, rows, exog):
        """For each predictor, its rows by all the parameters."""
        blocks = [exog, *(np.asarray(patsy.dmatrix(formula, rows)) for formula in self.later().values())]
        return np.split(linalg.block_diag(*blocks), len(blocks))

    def offsets(self, offset, count):
        return [offset] + [0 * offset] * (count - 1)

    def fitted(self, fit, rows):
        """The fit's own predictors."""
        return [fit.predict(which=which).to_numpy() for which in ["linear", *self.later()]]

    def start(self, rows):
        """A plain guess at each predictor."""
        return [np.zeros(len(rows))] * (1 + len(self.later()))

    def units(self, rows, etas):
        return [1.0] * len(etas)

    def signs(self, rows):
        """For the first predictors, +1 where a row becomes certain as it rises, -1 as it falls, and otherwise 0."""
        return [np.zeros(len(rows))]


def without_constant(matrix):
    return np.asarray(matrix)[:, 1:]


class Binary(Kind):
    def __init__(self, cls, name, **options):
        super().__init__(cls, **options)
        self.link, self.observed = name, cls is not glmle.GLM or name == "logit"

    @property
    def concave(self):
        return self.link != "cauchit" and "scale" not in self.options

    def draw(self, rng, data, eta, noise, unit):
        data["y"] = rng.random(len(data)) < special.expit(eta)
        if self.cls is not glmle.GLM and rng.random() < 0.15:
            self.options["scale"] = rng.choice(["~ flag", "~ z"])
        return "y"

    def later(self):
        return {"log_scale": self.options["scale"]} if "scale" in self.options else {}

    def matrices(self, rows, exog):
        blocks = [exog, *(without_constant(patsy.dmatrix(formula, rows)) for formula in self.later().values())]
        return np.split(linalg.block_diag(*blocks), len(blocks))

    def loglike(self, rows, etas):
        y, eta = rows.y.to_numpy(bool), etas[0] / np.exp(sum(etas[1:]))
        if law := TAILS.get(self.link):
            return np.where(y, law.logcdf(eta), law.logsf(eta))
        return stats.bernoulli.logpmf(y, MEANS[self.link](eta))

    def start(self, rows):
        return [np.full(len(rows), {"log": -1.0, "identity": 0.5}.get(self.link, 0.0)), *super().start(rows)[1:]]

    def units(self, rows, etas):
        return [np.exp(sum(etas[1:])) if self.link in TAILS else 0.1, *[1.0] * len(etas[1:])]

    def signs(self, rows):
        y = rows.y.to_numpy(float)
        return [2 * y - 1 if self.link in TAILS else y - 1 if self.link == "log" else 0 * y]


class Linked(Kind):
    """A GLM family other than the binomial, or the negative binomial."""

    def __init__(self, cls, family, name, /, **options):
        super().__init__(cls, **options)
        self.family, self.link = family, name
        self.is_count = family in ("poisson", "quasipoisson", "negative_binomial")
        self.dispersed = family not in ("poisson", "negative_binomial")
        own = {"gaussian": ["identity"], "gamma": ["inverse", "log"], "inverse_gaussian": ["inverse_squared"]}
        self.concave = "poisson" in family or name in own.get(family, ())
        self.observed = cls is not glmle.GLM

    def draw(self, rng, data, eta, noise, unit):
        if self.is_count:
            data["y"] = rng.poisson(np.exp(eta + noise / 2))
        elif self.family != "gaussian":
            data["y"] = unit * np.exp(eta / 3 + noise / 2)
        else:
            data["y"] = unit * (eta + noise if self.link == "identity" else np.exp(eta / 3) + noise / 5)
        return "y"

    def later(self):
        return {"log_theta": "~ 1"} if self.family == "negative_binomial" else {}

    def loglike(self, rows, etas):
        y, mean = rows.y.to_numpy(float), MEANS[self.link](etas[0])
        if self.family == "negative_binomial":
            # Beyond this theta, SciPy's negative binomial is less accurate than its first-order expansion.
            theta = np.exp(np.minimum(etas[1], 15))
            nearly_poisson = stats.poisson.logpmf(y, mean) + ((y - mean) ** 2 - y) / 2 / np.exp(etas[1])
            return np.where(etas[1] > 15, nearly_poisson, stats.nbinom.logpmf(y, theta, 1 / (1 + mean / theta)))
        return {
            "poisson": lambda: stats.poisson.logpmf(y, mean),
            "quasipoisson": lambda: -special.kl_div(y, mean),
            "gaussian": lambda: -0.5 * (y - mean) ** 2,
            "gamma": lambda: np.log(y / mean) - y / mean + 1,
            "inverse_gaussian": lambda: np.where(mean > 0, -0.5 * (y / mean - 1) ** 2 / y, np.nan),
        }[self.family]()

    def start(self, rows):
        mean = np.abs(rows.y.to_numpy(float)).mean() or 1.0
        level = (
            np.log(mean)
            if self.link == "log"
            else mean ** {"identity": 1, "inverse": -1, "sqrt": 0.5}.get(self.link, -2)
        )
        return [np.full(len(rows), level), *super().start(rows)[1:]]

    def units(self, rows, etas):
        if self.family == "gaussian" and self.link == "identity":
            return [self.start(rows)[0]]
        return [1.0 if self.link == "log" else np.abs(etas[0]), *[1.0] * len(etas[1:])]

    def signs(self, rows):
        return [-1.0 * (rows.y.to_numpy() == 0) * (self.is_count and self.link == "log")]


class Mirrored:
    """The law of minus a variable."""

    def __init__(self, law):
        self.logpdf, self.cdf = lambda x: law.logpdf(-x), lambda x: law.sf(-x)
        self.logcdf, self.logsf = lambda x: law.logsf(-x), lambda x: law.logcdf(-x)


class Continuous(Kind):
    def __init__(self, cls, law, **options):
        super().__init__(cls, **options)
        self.law = law

    @property
    def concave(self):
        return self.law in LAWS and self.law != "t" and not {"scale", "truncate_left"} & {*self.options}

    def draw(self, rng, data, eta, noise, unit):
        options, n = self.options, len(data)
        data["y"] = unit * (np.exp(eta / 3 + noise / 2) if self.law in ON_LOGS else eta + noise)
        data["lower"], data["upper"] = data.y, data.y
        if self.cls in (glmle.Tobit, glmle.Normal) and rng.random() < 0.3:
            options["scale"] = rng.choice(["~ flag", "~ z", "~ g"])
        if self.cls not in (glmle.Tobit, glmle.Censored):
            return "y"
        limit, way = data.y.quantile(rng.choice([0.05, 0.3, 0.5, 0.9])), rng.integers(4)
        if way == 0:
            options["left"] = limit
            data["lower"], data["upper"] = data.y.where(data.y > limit, -np.inf), data.y.clip(limit)
        elif way in (1, 2):
            options["event"], data["died"] = "died", data.y < limit
            data["upper"], data["y"] = data.y.where(data.died, np.inf), data.y.clip(upper=limit)
            data["lower"] = data.y
            if way == 2:
                options["truncate_left"], data["entry"] = "entry", data.y - data.y.abs() * rng.uniform(0.1, 1, n)
        else:
            data["upper"] = data.y + data.y.abs() * rng.choice([0, 0.01, 1], n)
        return "lower + upper" if way == 3 else "y"

    def later(self):
        own = {"exponential": [], "gamma": ["log_shape"], "gompertz": ["shape"], "gengamma": ["log_scale", "q"]}
        return {name: self.options.get("scale", "~ 1") for name in own.get(self.law, ["log_scale"])}

    def position(self, y):
        return np.log(np.maximum(y, 0)) if self.law in ON_LOGS else y

    def loglike(self, rows, etas):
        if self.law == "gengamma":
            # Its two signs of q are two laws in SciPy, and neither is accurate near zero.
            sides = [self._censored(rows, *etas[:2], side * np.abs(etas[2]), side) for side in (1, -1)]
            return np.where(np.abs(etas[2]) < 1e-3, np.nan, np.where(etas[2] > 0, *sides))
        return self._censored(rows, etas[0], sum(etas[1:]), None, 1)

    def _censored(self, rows, eta, second, q, side):
        lower, upper = rows.lower.to_numpy(float), rows.upper.to_numpy(float)

        def standard(y):
            if self.law == "gamma":
                return np.maximum(y, 0) * np.exp(second - eta)
            if self.law == "gompertz":
                return np.where(
                    y == np.inf, y, np.exp(eta) * np.maximum(y, 0) * special.exprel(second * np.maximum(y, 0))
                )
            z = (self.position(y) - eta) / np.exp(second)
            return side * (q * z - np.log(q * q)) if self.law == "gengamma" else z

        log_slope = -second - (self.position(lower) if self.law in ON_LOGS else 0)
        if self.law == "gamma":
            law, log_slope = stats.gamma(np.where(second < 18, np.exp(second), np.nan)), second - eta
        elif self.law == "gompertz":
            law, log_slope = stats.expon, eta + second * lower
        elif self.law == "gengamma":
            law, log_slope = stats.loggamma(q**-2), log_slope + np.log(abs(q))
            law = law if side > 0 else Mirrored(law)
        else:
            law = LAWS[self.law]
        values = law.logpdf(standard(lower)) + log_slope
        if (lower < upper).any():
            between = log_between(law, standard(lower), standard(upper))
            if self.law == "gompertz":
                # Under a negative shape the cumulative hazard levels off, and its values at the two ends cancel.
                start = np.maximum(lower, 0)
                between = law.logsf(standard(start)) + law.logcdf(
                    np.where(upper == np.inf, upper, np.exp(second * start) * standard(upper - start))
                )
            values = np.where(lower == upper, values, between)
        return values - law.logsf(standard(rows.entry.to_numpy(float))) if "entry" in rows else values

    def start(self, rows):
        y = self.position(np.where(np.isfinite(rows.lower), rows.lower, rows.upper).astype(float))
        levels = {"log_scale": np.log(y.std() or 1), "log_shape": 0, "shape": 0, "q": 0.5}
        first = -y.mean() if self.law == "gompertz" else y.mean()
        return [np.full(len(rows), level) for level in (first, *(levels[name] for name in self.later()))]

    def units(self, rows, etas):
        later = [1 / rows.y.abs().max() if name == "shape" else 1.0 for name in self.later()]
        second = {"log_scale": 1, "log_shape": -0.5}.get(next(iter(self.later()), None))
        return [1.0 if second is None else np.exp(second * etas[1]), *later]

    def signs(self, rows):
        lower = rows.lower.to_numpy(float)
        signs = 1.0 * (rows.upper.to_numpy(float) == np.inf) - (self.position(lower) == -np.inf)
        return [-signs if self.law == "gompertz" else signs]


def own_logistic(y, eta, log_scale):
    return stats.logistic.logpdf(y, eta, np.exp(log_scale))


class Levels(Kind):
    """A response with several levels. Each predictor is one that a row would like to be larger."""

    concave = True

    def codes(self, rows):
        return pd.factorize(rows.y.to_numpy(int), sort=True)[0]


class Ordered(Levels):
    def draw(self, rng, data, eta, noise, unit):
        data["y"] = np.digitize(eta + noise, np.sort(rng.normal(size=rng.integers(1, 5))))
        return "y"

    def matrices(self, rows, exog):
        y = self.codes(rows)
        cuts = np.eye(y.max() + 2)[:, 1:-1]
        lower, upper = np.hstack([exog, -cuts[y]]), np.hstack([-exog, cuts[y + 1]])
        return [lower * (y > 0)[:, None], upper * (y < y.max())[:, None]]

    def offsets(self, offset, count):
        return [offset, -offset]

    def _at(self, rows, cuts, linear):
        y, cuts = self.codes(rows), np.r_[0, cuts, 0]
        return [linear - cuts[y], cuts[y + 1] - linear]

    def fitted(self, fit, rows):
        return self._at(rows, fit.params.filter(like="cut[").to_numpy(), fit.predict(which="linear").to_numpy())

    def start(self, rows):
        return self._at(rows, np.linspace(-1, 1, self.codes(rows).max()), 0)

    def loglike(self, rows, etas):
        y = self.codes(rows)
        lower, upper = np.where(y > 0, -etas[0], -np.inf), np.where(y < y.max(), etas[1], np.inf)
        return log_between(TAILS[self.options["link"]], lower, upper)

    def signs(self, rows):
        return [np.ones(len(rows))] * 2


class Multinomial(Levels):
    def draw(self, rng, data, eta, noise, unit):
        pulls = rng.normal(size=rng.integers(2, 5))
        data["y"] = (np.outer(eta, pulls) + rng.gumbel(size=(len(data), len(pulls)))).argmax(axis=1)
        return "y"

    def matrices(self, rows, exog):
        y = self.codes(rows)
        levels = np.eye(y.max() + 1)[:, 1:]
        return [((levels[y] - level)[:, :, None] * exog[:, None, :]).reshape(len(y), -1) for level in levels]

    def fitted(self, fit, rows):
        linear = fit.predict(which="linear").to_numpy()
        return list(linear[np.arange(len(rows)), self.codes(rows)] - linear.T)

    def start(self, rows):
        return [np.zeros(len(rows))] * (self.codes(rows).max() + 1)

    def loglike(self, rows, etas):
        return -special.logsumexp(-np.array(etas), axis=0)

    def signs(self, rows):
        return [np.ones(len(rows))] * (self.codes(rows).max() + 1)


GLM_LINKS = {
    "quasipoisson": ["log"],
    "poisson": ["identity", "sqrt"],
    "gaussian": ["identity", "log", "inverse"],
    "gamma": ["inverse", "log", "identity"],
    "inverse_gaussian": ["inverse_squared", "log"],
}
KINDS = [
    *[Binary(glmle.Logit, "logit")] * 2,
    Binary(glmle.Probit, "probit"),
    *[Binary(glmle.GLM, x, family="binomial", link=x) for x in ("logit", "cloglog", "cauchit", "log", "identity")],
    Linked(glmle.Poisson, "poisson", "log"),
    Linked(glmle.NegativeBinomial, "negative_binomial", "log"),
    *[Linked(glmle.GLM, f, x, family=f, link=x) for f, links in GLM_LINKS.items() for x in links],
    Continuous(glmle.Normal, "normal"),
    Continuous(glmle.Gamma, "gamma"),
    *[Continuous(glmle.Tobit, "normal")] * 2,
    Continuous(glmle.MLE, "logistic", loglike=own_logistic, parameters={"log_scale": "~ 1"}),
    *[Continuous(glmle.Censored, dist, dist=dist) for dist in [*LAWS, "gamma", "gengamma", "gompertz"]],
    *[Ordered(glmle.Ordered, link=link) for link in ("logit", "probit", "cloglog")],
    *[Multinomial(glmle.MNLogit)] * 2,
]
