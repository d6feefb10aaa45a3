"""Truncated counts, two-part models and shares."""

import numpy as np
from scipy import special, stats

import glmle
from hardening.kinds import TAILS, Kind


def count_law(etas):
    """The log probability of a count and of any above it. Past log_theta = 15, SciPy's Poisson is the more accurate."""
    mean = np.exp(etas[0])
    if len(etas) == 1:
        return stats.poisson(mean).logpmf, stats.poisson(mean).logsf
    theta = np.exp(np.minimum(etas[1], 15))
    # SciPy's own takes 1 - share, which loses a small mean.
    share, is_poisson = mean / (mean + theta), etas[1] > 15

    def mass(y):
        own = (
            special.xlogy(y, share) - theta * np.log1p(mean / theta) - np.log(theta + y) - special.betaln(y + 1, theta)
        )
        return np.where(is_poisson, stats.poisson.logpmf(y, mean), own)

    def above(y):
        own = np.where(
            share < 0.5, stats.beta.logcdf(share, y + 1, theta), stats.beta.logsf(theta / (mean + theta), theta, y + 1)
        )
        return np.where(is_poisson, stats.poisson.logsf(y, mean), own)

    return mass, above


def log_normal_above_zero(y, mean, sd):
    """Where the mean is below zero, the square of it cancels between the density and the tail."""
    below = y * (2 * mean - y) / (2 * sd**2) - np.log(sd * np.sqrt(np.pi / 2) * special.erfcx(-mean / sd / np.sqrt(2)))
    return np.where(mean < 0, below, stats.norm.logpdf(y, mean, sd) - stats.norm.logcdf(mean / sd))


class Counts(Kind):
    def __init__(self, cls, law, **options):
        super().__init__(cls, **options)
        self.law = law
        self.spread = {"negative_binomial": "log_theta", "gamma": "log_shape", "poisson": None}.get(law, "log_scale")

    def later(self):
        return {self.spread: "~ 1"} if self.spread else {}

    def start(self, rows):
        return [np.full(len(rows), np.log(rows.y.to_numpy(float).mean() or 1.0)), *super().start(rows)[1:]]

    def at_limit(self, fit, rows):
        """Each row's log-likelihood by the fit's own predictions, since its predictors need not tell a limit's."""
        chances = fit.predict(which="pmf", count="y").to_numpy()
        # A probability that underflows has lost its digits.
        is_series = fit.params.get("log_theta") == -np.inf and self.cls is not glmle.ZeroInflated
        tails = self.along_series(fit, rows) if is_series else self.by_predictors(fit, rows)
        return np.where(chances > 1e-300, np.log(chances), tails)

    def along_series(self, fit, rows):
        """In a logarithmic series, a count times its probability is geometric, so the first two give the rest."""
        y, first = rows.y.to_numpy(float), rows.floor.to_numpy(float) + 1 if self.cls is not glmle.Hurdle else 1.0
        low, high = (np.log(k * fit.predict(which="pmf", count=k).to_numpy()) for k in (first, first + 1))
        return low + (y - first) * (high - low) - np.log(y)

    def by_predictors(self, fit, rows):
        return self.loglike(rows, np.nan_to_num(self.fitted(fit, rows), posinf=60, neginf=-60))


class Truncated(Counts):
    def draw(self, rng, data, eta, noise, unit):
        data["floor"] = rng.integers(3, size=len(data)) * (rng.random() < 0.4) + rng.choice([0, 0, 5])
        data["y"] = np.maximum(rng.poisson(np.exp(eta + noise / 2)), data.floor + 1)
        self.options["truncate_left"] = "floor"
        return "y"

    def loglike(self, rows, etas):
        mass, above = count_law(etas)
        return mass(rows.y.to_numpy(float)) - above(rows.floor.to_numpy(float))

    def signs(self, rows):
        return [-1.0 * (rows.y == rows.floor + 1).to_numpy()]


class TwoPart(Counts):
    @property
    def gate(self):
        return "positive" if self.cls is glmle.Hurdle else "zero"

    def draw(self, rng, data, eta, noise, unit):
        if self.spread in (None, "log_theta"):
            values = rng.poisson(np.exp(eta + noise / 2))
        else:
            values = unit * (np.abs(eta + noise) if self.law == "normal" else np.exp(eta / 3 + noise / 2))
        pull = rng.choice([-9, -1, 0]) + rng.choice([0, 0, 2, 9]) * data.flag + rng.choice([0, 1]) * (data.z - 1.5)
        data["y"] = values * (rng.logistic(size=len(data)) > pull)
        self.options |= {"dist": self.law, "link": rng.choice(["logit", "probit", "cloglog"])}
        self.options[self.gate] = rng.choice(["~ 1", "~ flag", "~ z", "~ z + g"])
        return "y"

    def later(self):
        return {self.gate: self.options[self.gate]} | super().later()

    def matrices(self, rows, exog):
        first, gate, *later = super().matrices(rows, exog)
        needed = (rows.y.to_numpy(float) > 0)[:, None] | (self.cls is glmle.ZeroInflated)
        return [first * needed, gate, *(each * needed for each in later)]

    def loglike(self, rows, etas):
        y, link, (eta, gate, *later) = rows.y.to_numpy(float), TAILS[self.options["link"]], etas
        if self.cls is glmle.ZeroInflated:
            drawn = link.logsf(gate) + count_law([eta, *later])[0](y)
            return np.where(y > 0, drawn, np.logaddexp(drawn, link.logcdf(gate)))
        return np.where(y > 0, link.logcdf(gate) + self.given_positive(y, eta, later), link.logsf(gate))

    def given_positive(self, y, eta, later):
        spread = np.exp(sum(later))
        if self.law == "normal":
            return log_normal_above_zero(y, eta, spread)
        if self.law == "lognormal":
            return stats.lognorm.logpdf(y, spread, scale=np.exp(eta))
        if self.law == "gamma":
            # The terms in the shape alone are large and cancel, so they are kept apart from those in the mean.
            shape, gap = np.where(spread < 6e7, spread, np.nan), np.log(y) - eta
            return stats.gamma.logpdf(1, shape, scale=1 / shape) + shape * (gap - np.expm1(gap)) - np.log(y)
        mass, above = count_law([eta, *later])
        return mass(y) - above(0)

    def start(self, rows):
        y = rows.y.to_numpy(float)
        positions = np.r_[y[y > 0], [] if y.any() else 1.0]
        positions = positions if self.law == "normal" else np.log(positions)
        levels = [positions.mean(), 0.0, np.log(positions.std() or 1) * (self.spread == "log_scale")]
        return [np.full(len(rows), level) for level in levels[: 1 + len(self.later())]]

    def units(self, rows, etas):
        power = {"log_scale": 1, "log_shape": -0.5}.get(self.spread, 0)
        return [np.exp(power * etas[-1]), *[1.0] * len(etas[1:])]

    def signs(self, rows):
        y = rows.y.to_numpy(float)
        if self.cls is glmle.ZeroInflated:
            return [-1.0 * (y == 0), np.where(y > 0, -1.0, 1.0)]
        return [-1.0 * (y == 1) * (self.spread in (None, "log_theta")), np.where(y > 0, 1.0, -1.0)]

    def at_limit(self, fit, rows):
        return super().at_limit(fit, rows) if self.spread in (None, "log_theta") else self.by_predictors(fit, rows)


class Share(Kind):
    def draw(self, rng, data, eta, noise, unit):
        data["y"] = special.expit(np.clip(eta / 2 + noise, -30, 30))
        self.options["precision"] = rng.choice(["~ 1", "~ 1", "~ flag", "~ z"])
        return "y"

    def later(self):
        return {"log_precision": self.options["precision"]}

    def loglike(self, rows, etas):
        precision = np.exp(np.where(etas[1] < 18, etas[1], np.nan))
        return stats.beta.logpdf(
            rows.y.to_numpy(float), *(precision * special.expit(side * etas[0]) for side in (1, -1))
        )

    def units(self, rows, etas):
        return [np.minimum(np.exp(-etas[1] / 2) * 2 * np.cosh(etas[0] / 2), 1.0), 1.0]


COUNT_KINDS = [
    Truncated(glmle.Poisson, "poisson"),
    Truncated(glmle.NegativeBinomial, "negative_binomial"),
    *[TwoPart(glmle.ZeroInflated, law) for law in ("poisson", "negative_binomial")],
    *[TwoPart(glmle.Hurdle, law) for law in ("poisson", "negative_binomial", "normal", "lognormal", "gamma")],
    Share(glmle.Beta),
]
