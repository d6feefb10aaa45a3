"""Binding a regression's formulas and options to its data."""

from __future__ import annotations

import sys
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from glmle.design.absorbed import AbsorbedFactor
from glmle.design.binding import Labelled, bind
from glmle.design.expression import Expression
from glmle.design.formula import Formula, Side, Term, parse_formula
from glmle.design.reading import Variable, column_gaps
from glmle.design.recipe import Recipe, is_option, offset_key, option_key, response_key, row_wise_expression
from glmle.design.table import Table, library_of
from glmle.design.tokens import written
from glmle.errors import DataError


def caller_scope(eval_env: Any, depth: int) -> Any:
    """The names that a formula may use: those of the frame `eval_env` above the caller, or those given."""
    if isinstance(eval_env, Mapping):
        return eval_env
    if not isinstance(eval_env, int):
        if not hasattr(eval_env, "namespace"):
            raise DataError("eval_env must be a depth, a dict of names or a patsy EvalEnvironment.")
        return eval_env.namespace
    if eval_env < 0:
        return {}
    try:
        frame = sys._getframe(depth + 1 + eval_env)
    except ValueError as error:
        raise DataError(f"eval_env={eval_env} is deeper than the call stack.") from error
    return ChainMap(frame.f_locals, frame.f_globals)


@dataclass
class Inputs:
    """A recipe under construction, with the table that its names refer to."""

    recipe: Recipe
    table: Table
    scope: Any
    # The Dask DataFrame, of which `table` then holds only the column names.
    partitioned: Any = None
    # The columns that state the response, and so are no part of a formula's dot.
    of_response: set[Any] = field(default_factory=set)
    # For a model that restates another: that one's variables, and the terms to lay out in place of some formulas'.
    known: dict[str, Variable] = field(default_factory=dict)
    terms_instead: dict[int, tuple[Term, ...]] = field(default_factory=dict)
    # If it has only that one's saved rows: its responses, offsets and options, which must not learn from those.
    settled: dict[str, Expression] = field(default_factory=dict)
    # The caller's values that each of that one's expressions read, by its text.
    remembered: dict[str, dict[str, Any]] = field(default_factory=dict)
    # The terms of the model's own formula, once it is bound.
    own_terms: tuple[Term, ...] = ()

    @classmethod
    def of(cls, data: Any, scope: Any) -> Inputs:
        if library_of(data) != "dask":
            return cls(Recipe(), Table.of(data), scope)
        # Assigning a column to a Dask DataFrame changes it in place, so the model has one of its own.
        return cls(Recipe(), Table.of(pd.DataFrame(columns=data.columns)), scope, data.copy())

    def add_option(self, name: str, value: Any, role: str = "needed") -> None:
        if self.partitioned is not None and library_of(value) == "dask":
            self.partitioned = self.partitioned.assign(**{option_key(name): value})
            self.recipe.variables[option_key(name)] = Variable(Expression.column(option_key(name), name), role)
            return
        if self.partitioned is not None and not isinstance(value, Labelled | Expression) and np.ndim(value):
            raise DataError(f"On a Dask DataFrame, {name}= must be a number, a column, an expression or a Dask Series.")
        value = self._settled(option_key(name), value) or value
        self.recipe.add_option(name, value, self.table, self._scope_of(value), role)

    def _scope_of(self, value: Any) -> Any:
        """An expression that the restated model had keeps the values that it read. A new one reads today's."""
        text = value.text if isinstance(value, Labelled) else value
        if isinstance(text, str) and text in self.remembered:
            return ChainMap(self.remembered[text], self.scope)
        return self.scope

    def add_variable(self, key: str, text: str | Labelled) -> None:
        if key not in self.recipe.variables:
            self.recipe.variables[key] = self.known.get(key) or Variable(self._bound(key, text))

    def _bound(self, key: str, text: str | Labelled) -> Expression:
        return self._settled(key, text) or bind(text, self.table, self._scope_of(text))

    def _settled(self, key: str, value: Any) -> Expression | None:
        """What a saved fit has in this place, if it is written the same. An offset may have changed its place."""
        if not self.settled or not isinstance(value, str | Labelled | Expression):
            return None
        is_offset = key.startswith("offset ")
        keys = [each for each in self.settled if each == key or (is_offset and each.startswith("offset "))]
        text = value if isinstance(value, str) else value.text
        return next((self.settled[each] for each in keys if self.settled[each].text == text), None)

    def add_label(self, key: str, value: Any, option: str = "groups") -> None:
        """A variable that names each row's group: text, or whatever else a row-wise option may be."""
        if isinstance(value, str):
            value = self._settled(key, value) or value
            self.recipe.variables[key] = Variable(row_wise_expression(option, value, self.table, self._scope_of(value)))
        elif not np.ndim(value) and library_of(value) != "dask":
            raise DataError(f"{option}= must be a column, an expression or a label for each row, not {value!r}.")
        else:
            self.add_option(key.removesuffix("="), value)
            self.recipe.variables[key].expression.text = option
        self.recipe.variables[key].expression.is_label = True

    def add_absorbed(self, formula: Formula) -> None:
        """Bind the factors after the formula's bar. As in fixest, `| 0` has none."""
        side, *more = formula.parts
        terms = [term for term in side.terms if term]
        if more or side != Side(side.terms) or (terms and formula.right.random):
            raise DataError(
                f"{formula.text!r} cannot be absorbed. One '|' may be followed by factors, as in "
                "'y ~ x | firm + year' or 'y ~ x | firm^year', with offsets before it and no random term."
            )
        if terms and self.partitioned is not None:
            raise DataError(
                f"Absorbed effects (| {side.text}) need all the rows at once, so they are not available for a Dask "
                "DataFrame. Call compute() on the columns that the model reads, or write a small factor as + C(g)."
            )
        for term in terms:
            self.recipe.absorbed.append(factor := AbsorbedFactor(term))
            for key, text in zip(factor.keys, term):
                if _has_varying_slopes(text, self.table):
                    raise DataError(f"Slopes that vary by level, as in {text}, cannot be absorbed. Write C(g):x.")
                self.add_label(key, text)

    def set_aside(self, texts: Iterable[Any]) -> None:
        """Keep the columns that these options read out of a formula's dot."""
        for text in texts:
            if isinstance(text, str):
                self.of_response |= {*row_wise_expression("", text, self.table, self._scope_of(text)).columns}

    def parse(self, formula: str, option: str | None = None, absorbs: bool = False) -> Formula:
        """The model's formula, or that of one of its options, with any dot written out."""
        if not isinstance(formula, str) or "~" not in formula:
            what = "The formula" if option is None else f"{option}="
            raise DataError(f"{what} must be text such as '{'y ' if option is None else ''}~ x', not {formula!r}.")
        return parse_formula(formula, self._dot_columns(), absorbs)

    def _dot_columns(self) -> Iterable[Any]:
        taken = {name for key in self.recipe.response for name in self.recipe.variables[key].expression.columns}
        taken |= self.of_response | {name for name in self.table.frame.columns if is_option(str(name))}
        yield from (name for name in self.table.frame.columns if name not in taken)

    def drop_gaps_of(self, label: str) -> bool:
        """Leave out the rows that lack a factor which the formula removes, as R does. Returns whether any may."""
        key = f"(has {label})"
        if key in self.known:
            self.recipe.variables[key] = self.known[key]
            return True
        try:
            columns = bind(label, self.table, self.scope).columns
        except DataError:
            # A saved fit does not have the column, and the rows do not need it.
            return False
        if self.partitioned is not None:
            self.add_variable(key, presence(label, map(written, columns)))
        elif gaps := column_gaps(self.table, columns):
            # The column's own values stay out of the model, and so out of a saved fit.
            self.table.columns[key] = np.where(np.any(list(gaps.values()), axis=0), np.nan, 1.0)
            self.recipe.variables[key] = Variable(Expression.column(key, label))
        return key in self.recipe.variables

    def add_responses(self, texts: Sequence[str | Labelled]) -> None:
        for text in texts:
            expression = self._bound(key := response_key(len(self.recipe.response)), text)
            shape: Any = self.table.column(*expression.columns).shape if expression.bare else ()
            if len(shape) == 2:
                # As in R, a matrix from cbind() holds the successes and the failures.
                name = written(*expression.columns)
                self.add_responses([f"{name}[:, {j}]" for j in range(shape[1])])
            else:
                self.recipe.response.append(key)
                self.recipe.variables[key] = Variable(expression)

    def add_terms(self, terms: tuple[Term, ...]) -> tuple[Term, ...]:
        for term in terms:
            for factor in term:
                self.add_variable(factor, factor)
        return terms

    def add_right_side(self, side: Side) -> tuple[Term, ...]:
        """Bind the terms and offsets of the model's own formula, and return the terms."""
        for key in self.recipe.response:
            if (response := (self.recipe.variables[key].expression.text,)) in side.terms:
                raise DataError(f"The response {response[0]} is also a term on the right of the formula.")
        self.add_offsets(side.offsets)
        self.own_terms = self.add_terms(side.terms)
        return self.own_terms

    def add_offsets(self, texts: Sequence[str], predictor: int = 0) -> None:
        for text in texts:
            self.recipe.offsets.append(key := offset_key(len(self.recipe.offsets)))
            self.add_variable(key, text)
            if predictor:
                self.recipe.later_offsets[key] = predictor

    def add_formula(self, formula: str, option: str, predictor: int) -> tuple[Term, ...]:
        """Bind the formula that an option gives to a later predictor, and return its terms."""
        parsed = self.parse(formula, option)
        side = parsed.right
        if parsed.response or parsed.parts or side != Side(side.terms, side.offsets, strata=side.strata):
            raise DataError(f"{option}={formula!r} must have only terms and offsets, and no response, as in '~ z'.")
        terms = side.terms + (((f"strata({', '.join(side.strata)})",),) if side.strata else ())
        if not terms:
            raise DataError(f"{option}={formula!r} must have terms, as in '~ z'.")
        self.add_offsets(side.offsets, predictor)
        return self.add_terms(terms)

    def add_later_response(self, text: str, predictor: int) -> None:
        self.add_variable(response_key(predictor), text)
        self.recipe.later_responses.append(predictor)

    def add_equation(self, formula: str, option: str, predictor: int) -> tuple[Term, ...]:
        """As `add_formula`, for an equation that has a response of its own."""
        parsed = self.parse(formula, option)
        side = parsed.right
        if len(parsed.response) != 1 or parsed.parts or side != Side(side.terms, side.offsets):
            raise DataError(f"{option}={formula!r} must have one response, then terms and offsets, as in 's ~ z'.")
        if parsed.response in side.terms:
            raise DataError(f"The response {parsed.left} is also a term on the right of {option}=.")
        self.add_later_response(*parsed.response, predictor)
        self.add_offsets(side.offsets, predictor)
        return self.add_terms(side.terms)

    def add_subset(self, subset: Any) -> None:
        """A condition, a mask, or row labels."""
        if isinstance(subset, Expression):
            self.recipe.subset = subset
            return
        if self.partitioned is not None and not isinstance(subset, str):
            raise DataError("On a Dask DataFrame, subset= must be an expression; or filter the frame itself.")
        if not isinstance(subset, str):
            values = self.table.aligned("subset", subset) if library_of(subset) == "polars" else subset
            if isinstance(values, slice) or pd.api.types.infer_dtype(values) != "boolean":
                subset = self._mask_of(values)
        self.recipe.subset = row_wise_expression("subset", subset, self.table, self.scope)

    def _mask_of(self, labels: Any) -> Any:
        try:
            chosen = pd.Series(np.arange(self.table.size), index=self.table.index).loc[labels].to_numpy()
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise DataError(
                f"subset= must be a condition, a mask or a list of the data's row labels: {error}"
            ) from error
        if len(np.unique(chosen)) < len(chosen):
            if set(chosen) <= {0, 1}:
                raise DataError("subset= takes numbers as row labels. For a mask of 0 and 1, write mask == 1.")
            raise DataError("subset= names some rows twice. To repeat rows, use freq_weights=.")
        return np.bincount(chosen, minlength=self.table.size) > 0


def presence(text: str, labels: Iterable[str]) -> Labelled:
    """A variable that is 1 in the rows that have all these labels, and missing in the others."""
    is_missing = " | ".join(f"is.na({label})" for label in labels)
    return Labelled(text, f"ifelse({is_missing}, NA, 1)")


def _has_varying_slopes(text: str, table: Table) -> bool:
    """Whether it is fixest's firm[x], which Python would read as picking rows."""
    name, bracket, rest = text.partition("[")
    return bool(bracket) and name in table and rest.strip("[] ").split(",")[0] in table


def state_options(options: dict[str, Any], stated: Mapping[str, Any], source: str) -> None:
    """Add the options that a part of the formula stands for."""
    for name, value in stated.items():
        if options.get(name) is not None:
            raise DataError(f"{source} already says what {name}= would. Give one or the other.")
        options[name] = value
