"""The models of two correlated equations: their likelihoods with SciPy alone, and how the oracle judges their fits."""

import re
import warnings

import numpy as np
import patsy
from numpy.testing import assert_allclose
from scipy import linalg, special

import glmle
from hardening.generate import LARGE, generate, stored
from hardening.judge import OWN_ERRORS, STARTS, is_beyond_precision, use
from hardening.kinds import Kind
from hardening.oracle import Oracle

# Stand for infinite predictors.
FAR, PERFECT = 60.0, 18.0


def log_density(z):
    return -(z * z + np.log(2 * np.pi)) / 2


def log_both_below(h, k, t):
    """By Owen's T function, which is accurate only while the probability is not tiny."""
    h, k = (np.where(each == 0, 1e-150, each) for each in (h, k))

    def owen(h, k):
        return special.owens_t(h, ((k - h) * np.exp(t) + (k + h) * np.exp(-t)) / (2 * h))

    chance = (special.ndtr(h) + special.ndtr(k) - (np.sign(h) != np.sign(k))) / 2 - owen(h, k) - owen(k, h)
    return np.log(np.where(chance > 1e-9, chance, np.nan))


class Paired(Kind):
    """A second equation in z and an excluded v, whose response is s."""

    option = "second"

    def draw(self, rng, data, eta, noise, unit):
        n, rho = len(data), rng.choice([0, 0.5, -0.8, 0.97, 1])
        data["v"], shared = rng.normal(size=n), rng.normal(size=n)
        other = rng.choice([0, 1]) + rng.choice([0, 0.8, 0.8, 0.8, 5]) * data.v + rng.choice([0, 0, 8]) * data.flag
        error = rho * shared * (noise.std() or 1) + np.sqrt(1 - rho**2) * noise
        self.other_terms = rng.choice(["v", "v", "v + z", "v + flag", "z", "1"], p=[0.3, 0.2, 0.2, 0.2, 0.05, 0.05])
        return self.respond(data, eta + error, other + shared, unit)

    def respond(self, data, latent, other, unit):
        data["y"], data["s"] = latent > 0, other > 0
        self.options[self.option] = f"s ~ {self.other_terms}"
        return "y"

    def complete(self, data, formula):
        return data.dropna(subset=read_by(f"{formula} {self.other_terms}"))

    def later(self):
        return {self.option: self.other_terms, "atanh_rho": "1"}

    def loglike(self, rows, etas):
        first, second = 2.0 * rows.y.to_numpy(float) - 1, 2.0 * rows.s.to_numpy(float) - 1
        return log_both_below(first * etas[0], second * etas[1], first * second * etas[2])


class SelectedProbit(Paired):
    option = "select"

    def respond(self, data, latent, other, unit):
        super().respond(data, latent, other, unit)
        data["y"] = data.y.astype(float).where(data.s)
        return "y"

    def complete(self, data, formula):
        rows = data.dropna(subset=read_by(self.other_terms))
        return rows[~rows.s | rows[read_by(formula)].notna().all(axis=1)]

    def matrices(self, rows, exog):
        seen = rows.s.to_numpy()[:, None]
        every = super().matrices(rows, np.where(seen, exog, 0))
        return [matrix if a == 1 else matrix * seen for a, matrix in enumerate(every)]

    def loglike(self, rows, etas):
        return np.where(rows.s, super().loglike(rows, etas), special.log_ndtr(-etas[1]))


class Heckman(SelectedProbit):
    def respond(self, data, latent, other, unit):
        super().respond(data, latent, other, unit)
        data["y"] = np.where(data.s, latent * unit, np.nan)
        return "y"

    def later(self):
        return {"select": self.other_terms, "log_scale": "1", "atanh_rho": "1"}

    def start(self, rows):
        return [np.full(len(rows), level) for level in (rows.y.mean(), 0, np.log(np.nanstd(rows.y) or 1), 0.3)]

    def units(self, rows, etas):
        return [np.exp(etas[2]), 1.0, 1.0, 1.0]

    def loglike(self, rows, etas):
        mean, select, log_scale, t = etas
        error = (rows.y.to_numpy(float) - mean) / np.exp(log_scale)
        seen = log_density(error) - log_scale + special.log_ndtr(select * np.cosh(t) + error * np.sinh(t))
        return np.where(rows.s, seen, special.log_ndtr(-select))


class IVProbit(Paired):
    """The endogenous regressor s is the formula's first term."""

    def respond(self, data, latent, other, unit):
        data["y"], data["s"], self.other_terms = latent + 0.3 * other > 0, other * unit, "v"
        return "y ~ s +"

    def later(self):
        return {"first": "v", "first:log_scale": "1", "atanh_rho": "1"}

    def matrices(self, rows, exog):
        blocks = {name: np.asarray(patsy.dmatrix(formula, rows)) for name, formula in self.later().items()}
        exogenous = exog[:, ~(exog == rows.s.to_numpy()[:, None]).all(axis=0)]
        blocks["first"] = np.column_stack([exogenous, rows.v])
        return np.split(linalg.block_diag(exog, *blocks.values()), 1 + len(blocks))

    def start(self, rows):
        return [np.full(len(rows), level) for level in (0, rows.s.mean(), np.log(rows.s.std(ddof=0) or 1), 0)]

    def units(self, rows, etas):
        return [1.0, np.exp(etas[-2]), 1.0, 1.0]

    def loglike(self, rows, etas):
        error = (rows.s.to_numpy(float) - etas[-3]) / np.exp(etas[-2])
        return log_density(error) - etas[-2] + self.given(rows, etas[:-3], error, etas[-1])

    def given(self, rows, etas, error, t):
        return special.log_ndtr((2.0 * rows.y.to_numpy(float) - 1) * (etas[0] * np.cosh(t) + error * np.sinh(t)))


class IVTobit(IVProbit):
    def respond(self, data, latent, other, unit):
        text = super().respond(data, latent, other, unit)
        data["y"] = np.maximum(latent + 0.3 * other, 0) * unit
        return text

    def later(self):
        return {"log_scale": "1"} | super().later()

    def start(self, rows):
        own = [np.full(len(rows), level) for level in (rows.y.mean(), np.log(rows.y.std(ddof=0) or 1))]
        return own + super().start(rows)[1:]

    def units(self, rows, etas):
        return [np.exp(etas[1]), *super().units(rows, etas)]

    def given(self, rows, etas, error, t):
        y, sd = rows.y.to_numpy(float), np.exp(etas[1])
        z = (y - etas[0] - sd * np.tanh(t) * error) * np.cosh(t) / sd
        return np.where(y > 0, log_density(z) + np.log(np.cosh(t) / sd), special.log_ndtr(z))


KINDS = [
    *[Heckman(glmle.Heckman)] * 2,
    SelectedProbit(glmle.Heckman, outcome="binary"),
    Paired(glmle.BivariateProbit),
    IVProbit(glmle.IVProbit, endogenous="s", instruments="v"),
    IVTobit(glmle.IVTobit, endogenous="s", instruments="v", left=0),
]


def read_by(text):
    return list(set(re.findall(r"\w+", text)) & {"x", "z", "g", "flag", "k"})


def example_of(rng):
    kind, formula, data = generate(rng, KINDS)
    return kind, formula.replace("+ ~", "+"), data


def judge_refusal(oracle, error, rng):
    summits = oracle.summits(rng, STARTS)
    best = max(summits, key=lambda summit: summit.value)
    if best.covariance is None:
        return "refusal, no maximum found"
    assert re.search("unbounded|no single maximum", str(error)), f"There is a maximum of {best.value}, but: {error}"
    return "refusal, higher at an end than at a local maximum"


def judge_fit(oracle, fit, rng):
    kind, rows, claimed = oracle.kind, oracle.rows, fit.llf
    explained = fit.params.index.isin(fit.aliased + fit.infinite + fit.undetermined)
    assert np.isfinite(fit.params[~explained]).all() and (np.isfinite(fit.bse[~explained]).all() or fit.on_boundary)
    noise = 1e-5 + (1e-12 * len(rows) + 30 * oracle.precision) * (abs(claimed) + len(rows))
    etas = np.array(kind.fitted(fit, rows))
    far = FAR * np.array([np.broadcast_to(unit, len(rows)) for unit in kind.units(rows, etas)])
    far[-1] = PERFECT
    etas = np.nan_to_num(np.where(np.isinf(etas), np.sign(etas) * far, etas))
    if (value := oracle.total(etas)) == -np.inf:
        return "beyond the reach of SciPy"
    assert abs(value - claimed) <= 10 * noise, f"The log-likelihood is {value}, not {claimed}"
    summits, outcome = oracle.summits(rng, 1 if len(rows) > LARGE / 10 else STARTS), "maximum"
    if fit.infinite or fit.undetermined:
        outcome = "limit of rho" if "atanh_rho" in fit.infinite else "limit"
    else:
        summits.append(own := oracle.climb(oracle.nearest(etas)))
        if own.covariance is not None and oracle.precision < 1e-8:
            direction = oracle.basis[-1][np.abs(oracle.basis[-1]).sum(axis=1).argmax()]
            assert_allclose(fit.bse["atanh_rho"], np.sqrt(direction @ own.covariance @ direction), rtol=3e-2)
    for summit in summits:
        if summit.value > claimed + noise:
            # A spread that shrinks to nothing has no top.
            units = zip(kind.units(rows, oracle.etas(summit.theta)), kind.units(rows, etas))
            has_collapsed = any(np.any(there < 1e-3 * here) for there, here in units)
            assert summit.covariance is None and has_collapsed, f"{summit.value} is higher than {claimed}"
    return outcome


def judge(seed):
    """Generate an example, fit it, and raise AssertionError if the oracle disagrees."""
    rng = np.random.default_rng(seed)
    kind, formula, data = example_of(rng)
    rows = kind.complete(data, formula)
    rows = (rows[rows.f > 0] if "freq_weights" in kind.options else rows).infer_objects()
    fit = refusal = None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The endogenous regressor s has only two")
        warnings.simplefilter("ignore", glmle.SeparationWarning)
        try:
            model = kind.cls.from_formula(formula, stored(data, rng), **kind.options)
        except glmle.DataError as error:
            is_too_few = len(rows) < 12 and "The instruments" in str(error)
            assert len(rows) < 5 or rows.s.nunique() < 2 or is_too_few or rows.y.count() < 5, error
            return "bad input"
        try:
            fit = model.fit()
        except OWN_ERRORS as error:
            refusal = error
    assert model.data.row_labels.equals(rows.index)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        matrices, offset = kind.matrices(rows, model.exog), rows.o.to_numpy() * ("offset" in formula)
        counts = rows.f.to_numpy() if "freq_weights" in kind.options else np.ones(len(rows))
        oracle = Oracle(kind, rows, matrices, kind.offsets(offset, len(matrices)), counts)
        if is_beyond_precision(oracle, model):
            outcome = "beyond the oracle's precision"
        else:
            outcome = judge_refusal(oracle, refusal, rng) if fit is None else judge_fit(oracle, fit, rng)
    if fit is not None and len(data) < LARGE:
        use(fit, data, rng)
    return outcome
