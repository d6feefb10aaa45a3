"""What the oracle makes of one example's maximum, limit or refusal. Each judge returns the outcome in a few words."""

import pickle
import re
import warnings

import numpy as np
from numpy.testing import assert_allclose

import glmle
from hardening.counts import Counts
from hardening.generate import LARGE, generate, stored
from hardening.kinds import Levels
from hardening.oracle import Oracle

OWN_ERRORS = (glmle.DataError, glmle.NoEstimateError, glmle.ConvergenceError)
STARTS = 4


def complete_rows(example):
    kind, formula, data = example
    read = set(re.findall(r"\w+", " ".join([formula, *kind.later().values()]))) & {"x", "z", "g", "flag", "k"}
    rows = data.dropna(subset=list(read))
    return (rows[rows.f > 0] if "freq_weights" in kind.options else rows).infer_objects()


def oracle_of(example, model, without=()):
    kind, rows = example.kind, complete_rows(example)
    assert model.data.row_labels.equals(rows.index)
    matrices = kind.matrices(rows, model.exog)
    matrices = [np.delete(matrix, list(without), axis=1) for matrix in matrices]
    offset = rows.o.to_numpy() * ("offset" in example.formula)
    counts = rows.f.to_numpy() if "freq_weights" in kind.options else np.ones(len(rows))
    return Oracle(kind, rows, matrices, kind.offsets(offset, len(matrices)), counts)


def judge_bad_input(example, error):
    rows = complete_rows(example)
    is_constant = isinstance(example.kind, Levels) and rows.y.nunique() < 2
    is_unseen = "entry" in rows and (rows.entry >= rows.y).any()
    has_no_limit = example.kind.cls is glmle.Tobit and "left" not in example.kind.options and "~" in str(error)
    assert len(rows) < 5 or is_constant or is_unseen or has_no_limit, error
    return "bad input"


def judge_refusal(oracle, error, rng):
    escapes = oracle.escapes()
    if escapes is None:
        return "refusal, too near separation to judge"
    certain = oracle.certain(escapes)
    if certain.all():
        return "refusal, completely separated"
    assert not isinstance(oracle.kind, Levels), error
    if certain.any() and oracle.kind.cls is glmle.MLE:
        return "refusal, separated"
    summits = oracle.on(~certain).summits(rng, STARTS)
    best = max(summits, key=lambda summit: summit.value)
    is_unbounded = "unbounded" in str(error) and not oracle.kind.concave
    assert best.covariance is None or is_unbounded, f"There is a maximum of {best.value}, but: {error}"
    return "refusal, no maximum found" if best.covariance is None else "refusal, unbounded beside a local maximum"


def judge_fit(oracle, fit, rng):
    kind, is_limit = oracle.kind, bool(fit.infinite or fit.undetermined)
    explained = fit.params.index.isin(fit.aliased + fit.infinite + fit.undetermined)
    assert np.isfinite(fit.params[~explained]).all()
    assert np.isfinite(fit.bse[~explained]).all() or fit.on_boundary or (kind.dispersed and fit.df_resid == 0)
    claimed, etas = -fit.deviance / 2 if kind.dispersed else fit.llf, np.array(kind.fitted(fit, oracle.rows))
    size = np.abs(oracle.rows.y.to_numpy(float)).max()
    noise = 1e-6 * oracle.dispersion(claimed) + 1e-12 * len(oracle.rows) * (abs(claimed) + size * kind.dispersed)
    noise += 30 * oracle.precision * (abs(claimed) + len(oracle.rows) * oracle.dispersion(claimed))
    if is_limit:
        outcome = judge_limit(oracle, fit, etas, claimed, noise, rng)
        summits = oracle.summits(rng, 1 if kind.concave else STARTS)
    else:
        value = oracle.total(etas)
        if value == -np.inf or min(map(np.min, kind.units(oracle.rows, etas))) < 1e-9 * np.abs(etas[0]).max():
            return "beyond the reach of scipy.stats"
        assert abs(value - claimed) <= 10 * noise
        summits = [oracle.climb(oracle.nearest(etas))]
        outcome = "edge" if fit.on_boundary else judge_maximum(oracle, fit, summits[0], claimed, noise)
        if not kind.concave:
            summits += oracle.summits(rng, 1 if len(oracle.rows) > LARGE / 10 else STARTS)
    for summit in summits:
        if summit.value > claimed + noise:
            assert summit.covariance is None and not kind.concave, f"{summit.value} is higher than {claimed}"
            return f"{outcome}, below a ridge with no maximum"
    return outcome


def judge_maximum(oracle, fit, summit, claimed, noise):
    assert summit.value <= claimed + noise, f"The fit stopped at {claimed}, short of {summit.value}"
    if summit.covariance is None:
        escapes = oracle.escapes() if len(oracle.rows) < LARGE / 10 else None
        assert escapes is None or not escapes.any(), "A finite fit, though some rows can be predicted perfectly"
        return "maximum, weakly determined"
    if oracle.kind.observed and not isinstance(oracle.kind, Levels) and oracle.precision < 1e-8:
        errors = np.sqrt(np.einsum("np,pq,nq->n", oracle.basis[0], summit.covariance, oracle.basis[0]))
        # A hurdle's zeros say nothing of its first predictor.
        ours = np.where(oracle.basis[0].any(axis=1), fit.get_prediction(which="linear").se, 0.0)
        assert_allclose(ours, errors, rtol=3e-2, atol=1e-6 * errors.max())
    return "maximum"


def judge_limit(oracle, fit, etas, claimed, noise, rng):
    escapes = oracle.escapes() if len(oracle.rows) < LARGE / 10 else None
    if isinstance(oracle.kind, Levels):
        chances = fit.predict().to_numpy()[np.arange(len(oracle.rows)), oracle.kind.codes(oracle.rows)]
        assert abs(oracle.counts @ np.log(chances) - claimed) <= 10 * noise
        assert escapes is None or escapes.any(), "A limit, though nothing is separated"
        return "limit"
    if isinstance(oracle.kind, Counts):
        value = oracle.counts @ oracle.kind.at_limit(fit, oracle.rows)
        assert value == -np.inf or abs(value - claimed) <= 10 * noise
        return "limit"
    certain = np.isinf(etas[0])
    assert (np.sign(etas[0]) == oracle.kind.signs(oracle.rows)[0])[certain].all(), "A row is sent the wrong way"
    if escapes is not None and oracle.kind.concave:
        assert (certain == escapes[0]).all(), "The limit does not predict just the separated rows"
    rest = oracle.on(~certain)
    value = rest.total(np.nan_to_num(etas[:, ~certain], posinf=60, neginf=-60))
    assert value == -np.inf or abs(value - claimed) <= 10 * noise
    return "limit"


def is_beyond_precision(oracle, model):
    # A column of which little but rounding is left may count for the fit, and not for the oracle.
    return oracle.precision > 1e-6 or oracle.basis.shape[2] < model.nobs - model.df_resid


def keeps_an_imprecise_column(example, fit):
    """Of two columns that differ only by rounding, the fit keeps the first, while the oracle spans the more precise."""
    aliased = np.flatnonzero(fit.params.index.isin(fit.aliased))
    return len(aliased) > 0 and oracle_of(example, fit.model, without=aliased).precision > 1e-6


def use(fit, data, rng):
    """No exception but glmle's own, and no warning, may escape from the methods that follow a fit."""
    afterwards = [
        lambda: (str(fit.summary()), str(fit.summary(style="r")), str(glmle.table([fit]))),
        lambda: fit.get_prediction(data.head(3)).summary_frame(),
        lambda: str(fit.get_margeff(at=rng.choice(["overall", "mean"])).summary()),
        lambda: fit.get_robustcov_results(rng.choice(["HC1", "HC3", "opg", "expected"])).wald_test_terms(),
        lambda: fit.get_robustcov_results("cluster", groups=["f", np.arange(len(data)) % 5]).bse,
        lambda: (fit.get_influence().summary_frame(), fit.resid_quantile(), fit.resid_deviance),
        lambda: (fit.anova(), fit.drop1()),
        lambda: fit.conf_int(method="profile", params=list(fit.params.index[-1:])),
        lambda: (fit.natural_params, pickle.loads(pickle.dumps(fit)).predict(data), fit.compare_glm()),
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*beyond.*range|.*in doubt")
        try:
            afterwards[rng.integers(len(afterwards))]()
        except OWN_ERRORS:
            return


def judge(seed):
    """Generate an example, fit it, and raise AssertionError if the oracle disagrees."""
    rng = np.random.default_rng(seed)
    example = generate(rng)
    kind, formula, data = example
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "No censored row is left")
            model = kind.cls.from_formula(formula, stored(data, rng), **kind.options)
    except glmle.DataError as error:
        return judge_bad_input(example, error)
    fit = refusal = None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", glmle.SeparationWarning)
            fit = model.fit()
    except OWN_ERRORS as error:
        refusal = error
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        oracle = oracle_of(example, model)
        if is_beyond_precision(oracle, model) or (fit is not None and keeps_an_imprecise_column(example, fit)):
            outcome = "beyond the oracle's precision"
        else:
            outcome = judge_refusal(oracle, refusal, rng) if fit is None else judge_fit(oracle, fit, rng)
    if fit is not None and len(data) < LARGE:
        use(fit, data, rng)
    return outcome
