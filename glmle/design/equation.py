"""One equation of a model: a formula with coefficients of its own."""

from __future__ import annotations

from dataclasses import dataclass

from glmle.arrays import Array
from glmle.design.layout import Layout


@dataclass(frozen=True)
class Equation:
    # What its parameters' names start with; None if they are named by their columns alone.
    name: str | None
    # "location", or "spread" for a scale, a shape or the like, whose intercept goes by the equation's name.
    role: str
    # The first of the distribution's predictors that it gives.
    predictor: int
    layout: Layout
    # Where its coefficients stand among the model's parameters.
    positions: slice
    # False where the model is identified by leaving the intercept out, as for the scale of a probit.
    owns_intercept: bool = True

    @property
    def constants(self) -> Array:
        """The positions of the parameters that the null model keeps: its intercept, or its cuts."""
        return self.positions.start + self.layout.constants

    @property
    def width(self) -> int:
        """The number of its formula's columns, which come before any cuts."""
        return len(self.layout.names) - (len(self.layout.constants) if self.layout.intercept is None else 0)

    @property
    def null_size(self) -> int:
        """How many parameters it has in the null model, where a spread is the same in every row of a stratum."""
        if self.layout.is_stratified:
            return len(self.layout.names)
        if self.layout.absorbed:
            return 1
        return int(self.owns_intercept) if self.role == "spread" else len(self.layout.constants)

    @property
    def is_constant(self) -> bool:
        """Whether it is an intercept and no more."""
        return self.layout.intercept == 0 and len(self.layout.names) == 1

    def named(self, part: str) -> str:
        """The name in the whole model of one of its columns or terms."""
        return part if self.name is None else f"{self.name}:{part}"

    @property
    def parameter_names(self) -> list[str]:
        names = [self.named(column) for column in self.layout.names]
        if self.role == "spread" and self.name is not None and self.layout.intercept is not None:
            names[self.layout.intercept] = self.name
        return names
