"""Two equations with correlated normal errors: sample selection, two probits, and an endogenous regressor."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from glmle.design.formula import Formula, Side, Term
from glmle.design.outcome import Outcome
from glmle.design.reading import Variable
from glmle.design.recipe import is_option, option_key, response_key
from glmle.design.tokens import written
from glmle.distributions.base import Distribution
from glmle.distributions.binomial import Binomial
from glmle.distributions.continuous import CensoredDistribution, make_law
from glmle.distributions.correlated import probits, selected
from glmle.distributions.correlated.instrumented import Instrumented
from glmle.distributions.correlated.two_step import TwoStep
from glmle.distributions.links import LINKS
from glmle.errors import DataError, check_choice
from glmle.inference.first_stage import require_instruments
from glmle.models.base import Model
from glmle.models.censoring import CensoredOutcome
from glmle.models.inputs import Inputs
from glmle.models.outcomes import BinomialOutcome, NumericOutcome
from glmle.models.paired import InstrumentedOutcome, PairedOutcome, SelectedOutcome
from glmle.models.regression import Regression
from glmle.optimize.methods import METHODS


class TwoEquations(Regression):
    """A model whose further equation has a response of its own."""

    # The option that states that equation, and an example of it.
    _stated_by = ("", "")

    def __init__(self, endog: Any, exog: Any = None, **options: Any) -> None:
        raise DataError(f"{type(self).__name__} has two equations, so build it with from_formula.")

    def _settle(self, settings: dict[str, Any], options: dict[str, Any]) -> None:
        option, example = self._stated_by
        if settings[option] is None:
            raise DataError(f"{type(self).__name__} needs {option}=, as in {option}={example!r}.")

    def _read_formula(self, inputs: Inputs, formula: Formula, options: dict[str, Any]) -> tuple[Term, ...]:
        if formula.parts:
            option, example = self._stated_by
            raise DataError(
                f"{type(self).__name__} has no part after '|' ({formula.parts[0].text}). State the other equation as "
                f"in {option}={example!r}, and add a factor with + C(g)."
            )
        return super()._read_formula(inputs, formula, options)

    def _advice(self, separated: bool) -> str:
        return ""

    def _add_variables(self, inputs: Inputs) -> None:
        if inputs.recipe.groups:
            raise DataError(f"A random intercept needs a model of one equation, and {type(self).__name__} has two.")

    def _add_formula(self, inputs: Inputs, formula: str, option: str, predictor: int) -> tuple[Term, ...]:
        return inputs.add_equation(formula, option, predictor)


class Heckman(TwoEquations):
    """Regression of an outcome that is seen only in the rows that a probit selects, with correlated errors.

    The outcome, and the regressors that only it has, may be missing or invalid in the rows that are not selected.
    ``fit()`` maximises the likelihood, and ``fit(method="two_step")`` gives Heckman's estimator with his errors.

    Parameters
    ----------
    select : str
        The selection equation, such as ``"works ~ age + kids"``. Its response is 0 and 1, boolean, or no and yes.
    outcome : {"continuous", "binary"}
        A normal outcome, or a probit.
    success : optional
        The label of a binary outcome that counts as success.
    two_step : bool
        Have the parameters of the two steps, and fit by them. It is set in the model of a two-step fit.
    **options
        Those of every model; see `from_formula`.
    """

    _settings = {"select": None, "outcome": "continuous", "success": None, "two_step": False}
    _stated_by = ("select", "works ~ age + kids")

    @property
    def _is_binary(self) -> bool:
        return self.settings["outcome"] == "binary"

    @property
    def _in_two_steps(self) -> bool:
        return self.settings["two_step"]

    @property
    def _information(self) -> str:  # type: ignore[override]
        return "corrected" if self._in_two_steps else "observed"

    @property
    def title(self) -> str:
        return "Heckman (probit)" if self._is_binary else "Heckman"

    def _settle(self, settings: dict[str, Any], options: dict[str, Any]) -> None:
        super()._settle(settings, options)
        check_choice("outcome", settings["outcome"], ["continuous", "binary"])
        if self._in_two_steps and self._is_binary:
            raise DataError("method='two_step' is not consistent for outcome='binary'. Use maximum likelihood.")
        if "success" in options and not self._is_binary:
            raise DataError("success= is only for outcome='binary'.")

    def _from_inputs(self, inputs: Inputs, formula: str, subset: Any, options: dict[str, Any]) -> None:
        if options.get("select") is not None:
            inputs.set_aside(inputs.parse(options["select"], "select").response)
        super()._from_inputs(inputs, formula, subset, options)

    def _formulas(self) -> dict[str, str | None]:
        select = {"select": self.settings["select"]}
        if self._in_two_steps:
            return select | {"inverse_mills": None}
        return select | ({"rho": None} if self._is_binary else {"scale": None, "rho": None})

    def _add_formula(self, inputs: Inputs, formula: str, option: str, predictor: int) -> tuple[Term, ...]:
        """Add the selection. The outcome's variables are then needed only in selected rows, unless it has them too."""
        recipe, variables = inputs.recipe, inputs.recipe.variables
        of_outcome = {*recipe.response, *recipe.offsets, option_key("offset")}.union(*inputs.own_terms)
        of_outcome |= {key for key in variables if not is_option(key) and key not in inputs.known}
        terms = super()._add_formula(inputs, formula, option, predictor)
        of_selection = set().union(*terms)
        for key in variables.keys() & (of_outcome | of_selection):
            variables[key] = replace(variables[key], needed_if=None if key in of_selection else response_key(predictor))
        return terms

    def _outcome(self) -> Outcome:
        if self._is_binary:
            return SelectedOutcome(own=BinomialOutcome(success=self.settings["success"]))
        return SelectedOutcome(own=NumericOutcome(), predictor=-2 if self._in_two_steps else -3)

    def _distribution(self, outcome: Any) -> Distribution:
        if self._in_two_steps:
            return TwoStep()
        return probits.SelectedProbit() if self._is_binary else selected.Heckman()

    def _fitted_by(self, method: str) -> tuple[Model, str]:
        check_choice("method", method, [*METHODS, "two_step"])
        if method != "two_step":
            return self, method
        model = self if self._in_two_steps else self._restated(self.formula or "", {}, options={"two_step": True})
        return model, "newton"

    def _check_method(self, method: str, penalty: str | None) -> None:
        super()._check_method(method, penalty)
        if self._in_two_steps and method != "newton":
            raise DataError(f"method={method!r} maximises a likelihood, which this model in two steps does not.")


class BivariateProbit(TwoEquations):
    """Two probits with correlated errors. One response may be a regressor of the other.

    Parameters
    ----------
    second : str
        The second equation, such as ``"insured ~ age"``. Its response is 0 and 1, boolean, or no and yes.
    success : optional
        The label of the first response that counts as success.
    **options
        Those of every model; see `from_formula`.
    """

    _settings = {"second": None, "success": None}
    _stated_by = ("second", "insured ~ age")

    def _formulas(self) -> dict[str, str | None]:
        return {"second": self.settings["second"], "rho": None}

    def _add_formula(self, inputs: Inputs, formula: str, option: str, predictor: int) -> tuple[Term, ...]:
        terms, variables = super()._add_formula(inputs, formula, option, predictor), inputs.recipe.variables
        first, second = variables[inputs.recipe.response[0]], variables[response_key(predictor)]

        def depend_on(response: Variable, terms: tuple[Term, ...]) -> bool:
            return any(_is_made_from(variables[key], response) for term in terms for key in term)

        if depend_on(second, inputs.own_terms) and depend_on(first, terms):
            raise DataError(
                f"Of {first.expression.text} and {second.expression.text}, each is a regressor of the other, so their "
                "probabilities would not add up to 1. Leave one out."
            )
        return terms

    def _outcome(self) -> Outcome:
        return PairedOutcome(own=BinomialOutcome(success=self.settings["success"]))

    def _distribution(self, outcome: Any) -> Distribution:
        return probits.BivariateProbit()


class InstrumentedModel(TwoEquations):
    """A model with one endogenous regressor, whose first stage is a normal regression."""

    _stated_by = ("instruments", "z1 + z2")

    def _formulas(self) -> dict[str, str | None]:
        return {"instruments": self.settings["instruments"], "first scale": None, "rho": None}

    def _implied_options(self) -> dict[str, Any]:
        first = self._spec.dataset.recipe.layouts[InstrumentedOutcome.predictor]
        return {"instruments": Side(((), *filter(None, first.terms))).text}

    def _required_terms(self) -> list[Term]:
        own, first = (self._spec.dataset.recipe.layouts[a] for a in (0, InstrumentedOutcome.predictor))
        return [term for term in own.terms if len(term) == 1 and term not in first.terms]

    def _listed(self, inputs: Inputs, option: str) -> list[Term]:
        """The terms that an option lists, as text or as a list of texts."""
        given = self.settings[option]
        texts = list(given) if isinstance(given, list | tuple) else [given]
        if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
            raise DataError(f"{type(self).__name__} needs {option}=, as the text of a term or of a sum of terms.")
        text = " + ".join(written(each) if each in inputs.table else each.strip().removeprefix("~") for each in texts)
        parsed = inputs.parse(f"~ {text}", option)
        if parsed.parts or parsed.right != Side(parsed.right.terms):
            raise DataError(f"{option}={given!r} must have only terms.")
        return [term for term in parsed.right.terms if term]

    def _add_formula(self, inputs: Inputs, formula: str, option: str, predictor: int) -> tuple[Term, ...]:
        """Add the first stage, whose terms are the formula's exogenous ones and the instruments."""
        variables, own = inputs.recipe.variables, inputs.own_terms
        endogenous, instruments = self._listed(inputs, "endogenous"), self._listed(inputs, "instruments")
        if len(endogenous) != 1 or len(endogenous[0]) != 1:
            raise DataError(f"endogenous={self.settings['endogenous']!r} must name one regressor.")
        ((name,),) = endogenous
        inputs.add_terms(((name,), *instruments))
        inputs.add_later_response(name, predictor)

        def is_free_of(term: Term, source: str) -> bool:
            return not any(key == source or _is_made_from(variables[key], variables[source]) for key in term)

        exogenous = [term for term in own if is_free_of(term, name)]
        if len(exogenous) == len(own):
            raise DataError(f"The endogenous regressor {name} is not in the formula. Add it there.")
        for term in instruments:
            if not all(is_free_of(term, source) for source in (name, *inputs.recipe.response)):
                raise DataError(f"The instrument {':'.join(term)} depends on the response or on {name}.")
        if not any(name in term for term in own):
            # The formula has only terms made from it.
            del variables[name]
        included = set(map(frozenset, own))
        excluded = [term for term in instruments if frozenset(term) not in included]
        if not excluded:
            raise DataError(
                f"instruments={self.settings['instruments']!r} are all in the formula. One must be left out of it."
            )
        return (*exogenous, *excluded)

    def _build(self, *arguments: Any) -> None:
        super()._build(*arguments)
        require_instruments(self._spec)


def _is_made_from(variable: Variable, source: Variable) -> bool:
    """Whether a variable reads every column that another does, as its square would."""
    return bool(source.expression.columns) and {*source.expression.columns} <= {*variable.expression.columns}


class IVProbit(InstrumentedModel):
    """A probit with a continuous endogenous regressor, by maximum likelihood, as Stata's ivprobit.

    The structural error has variance 1, and predictions and effects are those of setting the regressors from outside.

    Parameters
    ----------
    endogenous : str
        A regressor of the formula. Terms that are made from it, such as its square, are endogenous too.
    instruments : str or list of str
        Such as ``"z1 + z2"``. The first stage has these and the formula's other terms.
    success : optional
        The label that counts as success.
    **options
        Those of every model; see `from_formula`.
    """

    _settings = {"endogenous": None, "instruments": None, "success": None}

    def _outcome(self) -> Outcome:
        return InstrumentedOutcome(own=BinomialOutcome(success=self.settings["success"]))

    def _distribution(self, outcome: Any) -> Distribution:
        return Instrumented(Binomial(LINKS["probit"]))


class IVTobit(InstrumentedModel):
    """A Tobit with a continuous endogenous regressor, by maximum likelihood, as Stata's ivtobit.

    ``log_scale`` is that of the structural error.

    Parameters
    ----------
    endogenous, instruments
        As for `IVProbit`.
    left, right : row-wise, optional
        As for `Tobit`.
    **options
        Those of every model; see `from_formula`.
    """

    _settings = {"endogenous": None, "instruments": None}
    _row_wise = {"left": "limit", "right": "limit"}

    def _formulas(self) -> dict[str, str | None]:
        return {"scale": None} | super()._formulas()

    def _outcome(self) -> Outcome:
        return InstrumentedOutcome(own=CensoredOutcome(mean="recorded", assumes_zero=True))

    def _distribution(self, outcome: Any) -> Distribution:
        return Instrumented(CensoredDistribution(make_law("normal")))
