"""What a reader of a fit must be told."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from glmle.arrays import Array
from glmle.inference.fit import Fit
from glmle.inference.specification import Specification
from glmle.optimize.estimate import Estimate
from glmle.report.absorbed import absorbed_notes


def listed(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def undetermined(estimate: Estimate) -> list[int]:
    return np.setdiff1d(np.flatnonzero(np.isnan(estimate.params)), estimate.aliased).tolist()


def alias_dependent(estimate: Estimate) -> list[int]:
    """The estimated coefficients that share a linear dependence with an aliased one."""
    return np.setdiff1d(np.flatnonzero(estimate.alias_null.any(axis=1)), estimate.aliased).tolist()


def limit_note(spec: Specification, estimate: Estimate) -> str:
    """Which estimates are infinite, and why; empty if none is."""
    if estimate.limit is None:
        return ""
    params, sentences = estimate.params, []
    infinite, free = np.flatnonzero(np.isinf(params)).tolist(), undetermined(estimate)
    unexplained = {*infinite, *free}
    equations = {each.predictor: each for each in spec.equations}
    for limit in spec.distribution.limits:
        equation = equations[limit.predictor]
        own = range(equation.positions.start, equation.positions.stop)
        if equation.is_constant and params[own[0]] == limit.side * np.inf:
            sentences.append(limit.note)
            infinite.remove(own[0])
            unexplained -= {own[0], *(j for a in limit.along for j in equations[a].constants)}
        elif limit.in_some_rows and unexplained.intersection(own):
            sentences.append(limit.in_some_rows)
            unexplained.difference_update(own)
    if unexplained:
        sentences.append("Separation: some rows are predicted perfectly, and the fit is shown at its limit.")
    if infinite:
        sentences.append(f"Infinite estimates: {listed([f'{spec.names[j]} ({params[j]:+})' for j in infinite])}.")
    if free:
        sentences.append(f"Undetermined: {listed([spec.names[j] for j in free])}.")
    return " ".join(sentences)


def censoring_counts(fit: Fit) -> dict[str, int]:
    """The number of rows of each kind that occurs, by its label."""
    tally = {} if fit.spec.function else fit.tally
    labels = {"exact": "Uncensored"} | {side: f"{side.title()}-censored" for side in ("left", "right", "interval")}
    return {labels.get(kind, kind): count for kind, count in tally.items() if count}


def fit_notes(fit: Fit, response: str) -> list[str]:
    spec, estimate, notes = fit.spec, fit.estimate, []
    if spec.function is None:
        dataset = spec.dataset
        notes += dataset.outcome.notes(response) + dataset.recipe.notes() + _group_notes(fit) + absorbed_notes(fit)
        for name in filter(dataset.recipe.has, ("offset", "exposure", "weights", "sampling_weights", "freq_weights")):
            notes.append(f"The fit has {dataset.recipe.statement(name)}.")
        if dataset.incomplete:
            notes.append(f"{_rows(dataset.incomplete)} dropped for missing values.")
        if dataset.weightless:
            notes.append(f"{_rows(dataset.weightless)} left out for a weight of zero.")
        if dataset.has_sampling_weights:
            notes.append("With sampling weights, the log-likelihood is a pseudo-log-likelihood.")
    if len(estimate.aliased):
        causes = "the effects or earlier columns" if spec.absorbed else "earlier columns"
        notes.append(f"Aliased with {causes}, so not estimated: {listed([spec.names[j] for j in estimate.aliased])}.")
    if dependent := [spec.names[j] for j in alias_dependent(estimate)]:
        notes.append(f"These would change if another of the collinear columns were left out: {listed(dependent)}.")
    if note := limit_note(spec, estimate):
        notes.append(note)
    if lower := [f"{gap / fit.dispersion:.4g}" for gap in estimate.rivals if gap > 0]:
        notes.append(f"The search also met local maxima, lower in log-likelihood by {listed(lower)}.")
    if estimate.inner_maximum is not None:
        notes.append(_inner_maximum_note(spec, estimate.params, estimate.inner_maximum))
    if -np.inf in estimate.rivals:
        notes.append(
            "This is the highest finite maximum. The likelihood is unbounded where some rows are fitted exactly."
        )
    if estimate.edge is not None:
        notes.append(
            "The maximum is on the boundary of the domain. Wald errors that fail there are NaN; use a profile."
        )
    gains = [-gap for gap in estimate.rivals if -np.inf < gap < 0]
    if gains and (degeneracy := spec.distribution.degeneracy):
        notes.append(
            f"This is the highest maximum at a finite {degeneracy.name}. The log-likelihood is higher still, by "
            f"{max(gains):.2g} or more, as {degeneracy.name} runs to infinity, where no estimate exists."
        )
    elif gains:
        notes.append(
            f"This is the highest maximum found. The log-likelihood is higher still, by {max(gains):.2g} or more, "
            "along a path that reaches none."
        )
    if estimate.penalty is not None:
        notes.append("The estimates maximise Firth's penalised likelihood; the log-likelihood is shown unpenalised.")
    if estimate.surface is not None:
        note = f"This is the best of {estimate.surface[1].size:,} grid points"
        notes.append(note + ("." if estimate.converged else ", and not the maximum."))
    return notes


def _inner_maximum_note(spec: Specification, params: Array, inner: Array) -> str:
    own = [j for j in range(spec.equations[0].positions.stop) if np.isfinite(params[j])]
    values = [f"rho = {np.tanh(inner[-1]):.4g}", *(f"{spec.names[j]} = {inner[j]:.4g}" for j in own)]
    return f"The highest inside -1 < rho < 1, which a program with no search may report, has {listed(values)}."


def _group_notes(fit: Fit) -> list[str]:
    if not (counts := fit.group_counts):
        return []
    sizes = " to ".join(map(str, dict.fromkeys([counts["smallest"], counts["largest"]])))
    groups = f"{counts['count']} groups of {fit.spec.dataset.groups_name}, of size {sizes}"
    if fit.spec.dataset.has_random_intercept:
        return [f"Random intercept, with sd exp(log_sd), for {groups}."]
    notes = [f"Conditional on the number of successes in each of {groups}."]
    if silent := counts["uninformative"]:
        rows = counts["uninformative_rows"]
        notes.append(
            f"Groups that carry no information, having only successes or only failures: {silent} ({rows} rows)."
        )
    return notes


def _rows(count: int) -> str:
    return "1 row was" if count == 1 else f"{count} rows were"
