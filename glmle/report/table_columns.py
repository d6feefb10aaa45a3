"""One column of a table, from a fit, from margins, or from one of statsmodels' fits."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmle.errors import DataError
from glmle.inference.absorbed.bias import BIAS_CORRECTED
from glmle.inference.specification import Specification
from glmle.report.margins import Margins
from glmle.report.notes import censoring_counts, listed
from glmle.report.text_table import number, unquoted

# What a table may show of each fit as a whole: the results' attributes, with their labels.
MEASURES = {
    "nobs": "N",
    "ngroups": "Groups",
    "df_model": "Model df",
    "df_resid": "Residual df",
    "llf": "Log-likelihood",
    "llnull": "Null log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "deviance": "Deviance",
    "prsquared": "Pseudo R-squared",
    "icc": "Intraclass correlation",
    "rsquared": "R-squared",
    "rsquared_adj": "Adjusted R-squared",
}
STATISTICS = ("model", "response", "absorbed", *MEASURES, "censoring", "model_test", "covariance")
# The ratios that statsmodels' models and links give.
THEIR_RATIOS = {"Logit": "odds ratio", "MNLogit": "relative risk ratio", "PHReg": "hazard ratio"}
THEIR_RATIOS |= dict.fromkeys(["Log", "Poisson", "NegativeBinomial", "NegativeBinomialP"], "ratio of means")
ROLES = ("location", "spread", "ancillary")
NUMBERS = ["estimate", "se", "pvalue", "lower", "upper"]


class Entry(NamedTuple):
    """An estimate's place in a table."""

    # What `keep`, `drop` and `rename` know it by.
    name: str
    # The heading that it stands under, if any, and its name there.
    block: str | None
    row: str
    # "location"; "spread" in the equation of a scale or shape; or "ancillary" for a constant one, or a cut.
    role: str = "location"

    @property
    def place(self) -> tuple[str | None, ...]:
        """Entries of one place share a row. A random intercept's sd and an error's do not."""
        return self.block, self.row, self.name if self.role == "ancillary" else None

    def rank(self) -> tuple[int, bool]:
        return ROLES.index(self.role), self.block is not None


@dataclass
class Column:
    results: Any
    entries: list[Entry]
    # `NUMBERS`, for each entry.
    numbers: Any
    # What the estimates are, unless they are coefficients.
    measure: str = ""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        plain = [entry._replace(name=unquoted(entry.name), row=unquoted(entry.row)) for entry in self.entries]
        # The quotes stay if they are all that tells two rows apart.
        if len({entry.place for entry in plain}) == len(plain):
            self.entries = plain

    @classmethod
    def of(cls, shown: Any, ratios: bool | str, alpha: float, named: set[str]) -> Column:
        """A scale or shape is on its own scale, unless its parameter is among those `named`."""
        if isinstance(shown, Margins):
            if ratios:
                raise DataError("ratios= is for fits, not margins. Give a list with True or False for each column.")
            return _of_margins(shown, alpha)
        if hasattr(shown, "_fit"):
            return _of_fit(shown, ratios, alpha, named)
        if all(hasattr(shown, name) for name in ("model", "params", "bse", "conf_int")):
            return _of_statsmodels(shown, ratios, alpha)
        raise DataError(f"table takes glmle's fits and margins, and statsmodels' fits, not a {type(shown).__name__}.")

    @property
    def spec(self) -> Specification | None:
        """None for statsmodels' fits and for a plain function's."""
        fit = getattr(self.results, "_fit", None)
        return None if fit is None or fit.spec.function else fit.spec

    def statistic(self, key: str, digits: int) -> dict[str, str]:
        """The labels and texts of one of `STATISTICS`; none if the fit has no such thing."""
        results, ours = self.results, hasattr(self.results, "_fit")
        if key == "model":
            return {"Model": results.model.title if ours else type(results.model).__name__}
        if key == "covariance":
            return {"Covariance": self.covariance.removesuffix(" information")}
        if key == "response":
            return {"Response": self.response} if self.spec or not ours else {}
        if key == "absorbed":
            return _group_effects(self.spec) if self.spec else {}
        if key == "censoring":
            return {kind: str(count) for kind, count in censoring_counts(results._fit).items()} if ours else {}
        try:
            value = getattr(results, key)
        except (AttributeError, NotImplementedError, DataError):
            return {}
        if key == "model_test":
            degrees = ", ".join(f"{df:g}" for df in value.filter(like="df"))
            return {
                value.name: f"{number(value['statistic'], digits)} ({degrees})",
                "p-value": f"{value['pvalue']:.3f}",
            }
        if np.isnan(value):
            return {}
        return {MEASURES[key]: f"{value:.10g}" if key.startswith(("nobs", "ngroups", "df")) else number(value, digits)}

    @property
    def covariance(self) -> str:
        return getattr(self.results, "cov_description", None) or getattr(self.results, "cov_type", "nonrobust")

    @property
    def has_sampling_weights(self) -> bool:
        return self.spec is not None and self.spec.dataset.has_sampling_weights

    @property
    def coding(self) -> str:
        """How the response's labels are read, where its name does not say."""
        if (spec := self.spec) is None:
            return ""
        # Where each level but one has an equation, that one is the reference.
        others = {str(level) for level in spec.distribution.outcomes} - {each.name for each in spec.equations}
        if len(others) == 1:
            return f"(against {others.pop()})"
        success = spec.dataset.outcome.decisions().get("success")
        return "" if success in (None, 1) else f"= {success}"

    @property
    def response(self) -> str:
        names = self.results.model.endog_names
        return f"{names if isinstance(names, str) else ', '.join(map(str, names))} {self.coding}".strip()


def _group_effects(spec: Specification) -> dict[str, str]:
    """How the model allows for each factor that has no coefficients."""
    if not spec.is_grouped:
        return {f"{factor.name} effects": "Yes" for factor in spec.absorbed}
    name = spec.dataset.groups_name.replace(":", "^")
    return {f"{name} effects": "Random" if spec.dataset.has_random_intercept else "Conditional"}


def _of_margins(margins: Margins, alpha: float) -> Column:
    entries = [Entry(name, *place) for name, place in zip(margins._names, margins._places)]
    numbers, heading = margins.summary_frame(alpha)[NUMBERS].to_numpy(), margins._heading
    where = f"{heading.where[0].upper()}{heading.where[1:]}."
    return Column(margins.results, entries, numbers, heading.short, [where, *margins._notes])


def _of_fit(results: Any, ratios: bool | str, alpha: float, named: set[str]) -> Column:
    spec, frame, measure = results._fit.spec, results.summary_frame(alpha)[NUMBERS].copy(), ""
    entries = {name: Entry(name, None, name) for name in frame.index}
    for equation in spec.equations:
        names = spec.names[equation.positions]
        if equation.role == "spread" and equation.is_constant:
            (name,) = names
            row = name if name in named else _to_own_scale(results, equation.predictor, frame, name)
            entries[name] = Entry(name, None, row, "ancillary")
        else:
            for name, row in zip(names, equation.layout.names):
                entries[name] = Entry(name, equation.name, row, equation.role)
            # Cuts follow the slopes, and zero is no null hypothesis for them.
            for j in equation.constants if equation.layout.intercept is None else ():
                entries[spec.names[j]] = Entry(spec.names[j], None, spec.names[j], "ancillary")
                frame.loc[spec.names[j], "pvalue"] = np.nan
    notes = []
    if ratios:
        exponentials = results.ratios(alpha, kind=None if ratios is True else ratios)
        exponentials = exponentials[[entries[name].role != "ancillary" for name in exponentials.index]]
        frame.loc[exponentials.index, exponentials.columns], measure = exponentials, exponentials.columns.name
        plain = [
            name for name, entry in entries.items() if name not in exponentials.index and entry.role != "ancillary"
        ]
        notes += [f"Coefficients, not ratios: {listed(plain)}."] if plain else []
    if results._fit.estimate.method == BIAS_CORRECTED:
        notes.append("Corrected for the bias of short panels.")
    if results.alias_dependent:
        notes.append(f"These depend on which collinear column is left out (NA): {listed(results.alias_dependent)}.")
    return Column(results, list(entries.values()), frame.to_numpy(), measure.capitalize(), notes)


def _to_own_scale(results: Any, predictor: int, frame: pd.DataFrame, name: str) -> str:
    """Turn a parameter's row into that of the natural parameter which it alone determines, and give that one's name."""
    distribution = results._fit.spec.distribution
    etas = [np.zeros(3)] * len(distribution.predictors)
    etas[predictor] = frame.loc[name, ["estimate", "lower", "upper"]].to_numpy()
    with np.errstate(all="ignore"):
        every = distribution.natural(etas)
    for own, (values, predictors, (lowest, _)) in every.items():
        if predictors == (predictor,):
            # Zero is no null hypothesis for a scale, as it is for a correlation.
            pvalue = frame.loc[name, "pvalue"] if lowest < 0 else np.nan
            frame.loc[name] = [values[0], results.natural_params.loc[own, "se"], pvalue, *np.sort(values[1:])]
            return own
    return name


def _of_statsmodels(results: Any, ratios: bool | str, alpha: float) -> Column:
    model, params, ends = results.model, results.params, results.conf_int(alpha)
    rows = [str(name) for name in (params.index if hasattr(params, "index") else model.exog_names)]
    tests = [np.ravel(each, order="F") for each in (params, results.bse, results.pvalues)]
    numbers = np.column_stack([*tests, np.reshape(np.asarray(ends), (-1, 2))])
    if np.ndim(params) == 2:
        # A multinomial logit has a column for each level but the first.
        levels = ends.index.unique(0) if hasattr(ends, "index") else range(1, params.shape[1] + 1)
        entries = [Entry(f"{level}:{row}", str(level), row) for level in levels for row in rows]
    else:
        rows += [f"parameter {j}" for j in range(len(rows), len(params))]
        slopes = len(params) - getattr(model, "k_extra", 0)
        entries = [Entry(row, None, row, "location" if j < slopes else "ancillary") for j, row in enumerate(rows)]
    if not ratios:
        return Column(results, entries, numbers)
    kind = type(model.family.link if hasattr(model, "family") else model).__name__
    if kind not in THEIR_RATIOS or ratios not in (True, THEIR_RATIOS[kind].removesuffix(" ratio")):
        raise DataError(f"The coefficients of statsmodels' {type(model).__name__} do not give ratios={ratios!r}.")
    cells = np.ix_([entry.role == "location" for entry in entries], [0, 3, 4])
    with np.errstate(over="ignore"):
        numbers[cells] = np.exp(numbers[cells])
    return Column(results, entries, numbers, THEIR_RATIOS[kind].capitalize())
