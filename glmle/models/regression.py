"""Stating a regression: from a formula or arrays, with its options, to a specification; and saving that."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from glmle.adapter import simulation, subclassing
from glmle.arrays import Array
from glmle.design.equation import Equation
from glmle.design.extracts import fitted_rows, without_rows
from glmle.design.formula import Formula, Term, may_have_dot
from glmle.design.learning import learn_dataset
from glmle.design.outcome import Outcome
from glmle.design.tokens import combined_labels, tokenize
from glmle.distributions.base import Distribution
from glmle.errors import ConvergenceError, DataError, NoEstimateError, check_choice, check_keywords
from glmle.inference.prediction import OFFSETS
from glmle.inference.specification import Specification, equations_of
from glmle.models.base import Model
from glmle.models.evaluation import RowModel
from glmle.models.from_arrays import from_arrays, is_labelled
from glmle.models.grouping import add_random_intercept, require_replication, require_variation, with_random_intercept
from glmle.models.inputs import Inputs, caller_scope, presence, state_options
from glmle.models.restating import restated
from glmle.models.survival import read_surv
from glmle.optimize.estimate import Estimate
from glmle.optimize.methods import maximum
from glmle.optimize.request import Request
from glmle.storage.dataset import describe_dataset, read_dataset

# Each row-wise option that every model takes, with its role as `Variable` defines them.
ROW_WISE = {"offset": "needed", "exposure": "needed", "weights": "needed", "freq_weights": "needed"}
# The options that are part of the response, as the arguments of R's Surv() are.
OF_RESPONSE = ("event", "left", "right", "truncate_left", "truncate_right")
# The links of a probability, in the models that offer a choice and are not GLMs.
CHANCE_LINKS = ("logit", "probit", "cloglog")


class Regression(RowModel):
    # The options that hold for the whole model, with their defaults, and the row-wise ones with their roles.
    _settings: dict[str, Any] = {}
    _row_wise: dict[str, str] = {}
    # The formulas ("formula" for the model's own) whose terms are coded as if beside an intercept that they lack.
    _implied_intercepts: tuple[str, ...] = ()
    # Whether factors after a bar are absorbed.
    _absorbs = False

    def __init__(self, endog: Any, exog: Any = None, **options: Any) -> None:
        if subclassing.built_from_formula(self, endog, exog, options):
            return
        if isinstance(template := options.pop("formula", None), simulation.Template):
            if template.has_these_rows(endog, exog):
                self.__dict__.update(vars(template.model))
                return
            options = template.options_for_resample()
        elif template is not None:
            raise DataError(f"A formula goes to {type(self).__name__}.from_formula(formula, data).")
        self._labelled = is_labelled(endog, exog)
        inputs, layout = from_arrays(endog, exog)
        if layout.intercept is not None and "formula" in self._implied_intercepts:
            simulation.refuse_aliased_constant(sys._getframe(1))
        inputs.recipe.layouts.append(layout)
        self._build(inputs, [], options)

    @classmethod
    def from_formula(cls, formula: str, data: Any, subset: Any = None, *, eval_env: Any = 0, **options: Any) -> Self:
        """Build the model from a formula, in R's syntax or patsy's.

        Parameters
        ----------
        formula : str
            Such as ``"y ~ x + C(g) + offset(log(t))"``. ``log``, ``exp`` and ``sqrt`` need no ``np.``.
        data : DataFrame or dict
            A pandas, polars or Dask DataFrame. It is never changed, and editing it later does not change the model.
        subset : str or array_like, optional
            The rows to use: a condition, a mask or row labels.
        eval_env : int, dict or patsy.EvalEnvironment
            Where to find names that are not columns; by default the caller's scope.
        **options
            The class's own options, and those that every model takes. A row-wise one may be a number, a column
            name, an expression, an array (matched by position) or a Series (matched by index).

            - ``offset``: added to the linear predictor. ``exposure`` adds its logarithm, under a log link.
            - ``sampling_weights``: inverse chances of being sampled, which make the default covariance HC0.
            - ``weights``: the same; but in `GLM`, R's prior weights.
            - ``freq_weights``: how many times each row occurs.
            - ``missing``: ``"drop"`` incomplete rows, the default, or ``"raise"``.

        Returns
        -------
        Model

        Raises
        ------
        DataError
            For bad data or options, naming the column, the first rows and the cause.
        """
        if isinstance(formula, simulation.Template):
            return formula.on(data)
        scope = caller_scope(eval_env, 1)

        def build(model: Regression, options: dict[str, Any]) -> None:
            model._from_inputs(Inputs.of(data, scope), formula, subset, options)

        return subclassing.construct(cls, build, options)

    def _from_inputs(self, inputs: Inputs, formula: str, subset: Any, options: dict[str, Any]) -> None:
        inputs.set_aside(options.get(name) for name in self._row_wise if name in OF_RESPONSE)
        parsed = inputs.parse(formula, absorbs=self._absorbs)
        terms = self._read_formula(inputs, parsed, options)
        parsed = parsed._replace(removed=tuple(filter(inputs.drop_gaps_of, parsed.removed)))
        if subset is not None:
            inputs.add_subset(subset)
        self.formula = parsed.text if parsed.has_dot else formula
        self._build(inputs, [terms], options)

    _restated = restated

    @classmethod
    def _option_names(cls) -> list[str]:
        return [*cls._settings, *ROW_WISE, *cls._row_wise, "sampling_weights", "missing"]

    def _stated_options(self, row_wise: Callable[[str], Any]) -> dict[str, Any]:
        """The options that would give this model again, given the value of each row-wise one by its name."""
        settings = {name: value for name, value in self.settings.items() if name in self._settings}
        stated = {name: value for name, value in settings.items() if value != self._settings[name]}
        return stated | {name: row_wise(name) for name in ROW_WISE | self._row_wise}

    def _read_formula(self, inputs: Inputs, formula: Formula, options: dict[str, Any]) -> tuple[Term, ...]:
        """Bind the formula, add to `options` whatever it says for them, and return its terms.

        A model that has a use for the parts after a bar, or for strata, takes them out before it calls this.
        """
        name, side = type(self).__name__, formula.right
        if formula.parts and self._absorbs and not self._has_own_likelihood:
            inputs.add_absorbed(formula)
        elif formula.parts:
            raise DataError(
                f"{name} has no part after '|' ({formula.parts[0].text}). "
                "Add a factor with + C(g), or write a logical or inside I()."
            )
        if side.random:
            add_random_intercept(inputs, side.random)
        if side.strata:
            raise DataError(f"{name} has no scale for strata({', '.join(side.strata)}) to vary.")
        if len(side.clusters) > 1:
            raise DataError("A formula has one cluster(). For more, fit with cov_type='cluster' and groups='a + b'.")
        for text in side.clusters:
            # The labels are read when the covariance is. Until then, all that matters is which rows have one.
            inputs.add_option("cluster", presence(text, combined_labels(tokenize(text))))
        if not formula.response:
            raise DataError(f"The formula {formula.text!r} has no response on its left.")
        if (survival := read_surv(formula.left)) is not None:
            if "event" not in self._row_wise:
                raise DataError(f"{name} takes no censored response. For {formula.left}, use glmle.Censored.")
            state_options(options, survival[1], formula.left)
        inputs.add_responses(formula.response if survival is None else survival[0])
        return inputs.add_right_side(side)

    def _settle(self, settings: dict[str, Any], options: dict[str, Any]) -> None:
        """Check the settings against the options that were given, and put them into plain form."""

    def _formulas(self) -> dict[str, str | None]:
        """The formula of each further equation, by the name of its option; None for a constant."""
        return {}

    def _implied_options(self) -> dict[str, Any]:
        """The options that follow from the formula's terms. Choosing among those terms leaves them as they are."""
        return {}

    def _implied_part(self) -> str:
        """The terms that stand after a bar if the formula has none."""
        return "1"

    def _required_terms(self) -> list[Term]:
        """The terms of the formula that no choice among them may drop."""
        return []

    def _add_formula(self, inputs: Inputs, formula: str, option: str, predictor: int) -> tuple[Term, ...]:
        """Bind one of those formulas, and return its terms."""
        return inputs.add_formula(formula, option, predictor)

    def _outcome(self) -> Outcome:
        raise NotImplementedError

    def _distribution(self, outcome: Any) -> Distribution:
        """The distribution, once the outcome has surveyed the response."""
        raise NotImplementedError

    def _add_variables(self, inputs: Inputs) -> None:
        """Anything more that the model reads."""

    def _read_options(self, inputs: Inputs, options: dict[str, Any]) -> None:
        """Keep those that hold for the whole model as its settings, and bind the row-wise ones."""
        roles = ROW_WISE | self._row_wise
        check_keywords(type(self).__name__, options, self._option_names())
        options = {name: value for name, value in options.items() if value is not None}
        if "sampling_weights" in options and "sampling_weights" not in roles:
            if "weights" in options:
                raise DataError("weights= and sampling_weights= are the same option in this model; give one.")
            options["weights"] = options.pop("sampling_weights")
        check_choice("missing", options.get("missing", "drop"), ["drop", "raise", "none"])
        inputs.recipe.refuse_missing = options.get("missing", "drop") != "drop"
        self.settings = {name: options.get(name, default) for name, default in self._settings.items()}
        self._settle(self.settings, options)
        if self._has_own_likelihood:
            self.settings[subclassing.OWN_LIKELIHOOD] = True
        for name, role in roles.items():
            if name in options:
                inputs.add_option(name, options[name], role)

    def _all_terms(self, inputs: Inputs, own: list[tuple[Term, ...]]) -> list[tuple[Term, ...]]:
        """The terms of the model's own formula, if it has one, and then of each further one, which is bound here."""
        further, terms = self._formulas(), [("formula", each) for each in own]
        # A random intercept's log_sd is the last predictor.
        first = -len(further) - bool(inputs.recipe.groups)
        for predictor, (option, formula) in enumerate(further.items(), first):
            if may_have_dot(self.settings.get(option)) and (parsed := inputs.parse(self.settings[option])).has_dot:
                # Written out, it keeps its meaning when the model is updated.
                self.settings[option] = parsed.text
            terms.append((option, ((),) if formula is None else self._add_formula(inputs, formula, option, predictor)))
        every = []
        for k, (option, stated) in enumerate(terms):
            chosen = inputs.terms_instead.get(k, stated)
            is_implied = option in self._implied_intercepts or (option == "formula" and inputs.recipe.absorbed)
            every.append(((), *chosen) if is_implied and () not in chosen else chosen)
        return every

    def _build(self, inputs: Inputs, own_terms: list[tuple[Term, ...]], options: dict[str, Any]) -> None:
        """`own_terms` holds those of the formula; it is empty for a model from arrays."""
        recipe = inputs.recipe
        self._read_options(inputs, options)
        self._add_variables(inputs)
        terms = self._all_terms(inputs, own_terms)
        if inputs.partitioned is None:
            inputs.table.protect(recipe.columns)
        source = inputs.table if inputs.partitioned is None else inputs.partitioned
        dataset = learn_dataset(recipe, self._outcome(), source, terms, inputs.scope)
        distribution = with_random_intercept(self._distribution(dataset.outcome), dataset, type(self).__name__)
        if dataset.has_random_intercept:
            require_replication(distribution, dataset)
        if recipe.has("exposure") and not distribution.takes_exposure:
            raise DataError("exposure= needs a log link; use offset= for this model.")
        self._spec = Specification(_parameter_names(equations_of(distribution, recipe.layouts)), distribution, dataset)

    def _fitted_spec(self, start: Array | None = None) -> Specification:
        if subclassing.OWN_LIKELIHOOD not in self.settings:
            return self._spec
        if start is None:
            start = np.zeros(self.nparams)
            with suppress(NoEstimateError, ConvergenceError):
                start = maximum(self._spec.problem, Request()).solution
        return replace(self._spec, own=subclassing.function_problem(self, start))

    def _estimate(self, spec: Specification, *arguments: Any) -> Estimate:
        dataset = self._spec.dataset
        try:
            with dataset.one_check():
                if dataset.has_random_intercept:
                    require_variation(spec.distribution, dataset)
                estimate = super()._estimate(spec, *arguments)
        except NoEstimateError as error:
            if not dataset.worst_gap:
                raise
            dropped = f"That is after dropping {dataset.incomplete} rows for missing values: {dataset.worst_gap}."
            raise NoEstimateError(f"{error} {dropped}") from None
        return estimate if spec.own is None else replace(estimate, coordinates=self._plain)

    @property
    def _prediction_options(self) -> list[str]:
        """The row-wise options that some prediction reads."""
        distribution = self._spec.distribution
        return [*OFFSETS, *(name for which in distribution.quantities for name in distribution.quantity_needs(which))]

    def _without_data(self) -> Model:
        stripped = copy(self)
        for cached in ("data", "exog", "endog", *subclassing.row_wise_attributes(self)):
            stripped.__dict__.pop(cached, None)
        stripped._spec = replace(self._spec, _dataset=without_rows(self._spec.dataset, self._prediction_options))
        return stripped

    def _state(self, columns: Collection[Any]) -> dict[str, Any]:
        spec = self._spec
        if spec.has_rows_in_memory:
            dataset = fitted_rows(spec.dataset, self._prediction_options, columns)
        else:
            dataset = without_rows(spec.dataset, self._prediction_options)
        own = {"formula": self.formula, "labelled": self._labelled, "settings": self.settings, "parameters": spec.names}
        if attributes := subclassing.own_attributes(self):
            own["attributes"] = attributes
        return own | describe_dataset(dataset, [equation.layout for equation in spec.equations])

    def _restore(self, state: dict[str, Any]) -> None:
        self.formula, self._labelled = state["formula"], state["labelled"]
        self.__dict__.update(state.get("attributes", {}))
        # A setting that is newer than the file takes its default.
        self.settings = self._settings | state["settings"]
        dataset = read_dataset(state, self._outcome())
        distribution = with_random_intercept(self._distribution(dataset.outcome), dataset, type(self).__name__)
        self._spec = Specification(state["parameters"], distribution, dataset)


def _parameter_names(equations: list[Equation]) -> list[str]:
    names = [name for equation in equations for name in equation.parameter_names]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise DataError(f"Two parameters would both be called {repeated!r}. Rename the column or level.")
    return names
