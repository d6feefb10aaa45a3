"""What the distributions share that are built on another."""

from __future__ import annotations

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Distribution, Form, Response, Setting


class Wrapper(Distribution):
    """It reads the response of an inner distribution, whose predictors come first."""

    def __init__(self, inner: Distribution) -> None:
        self.inner, self.is_discrete = inner, inner.is_discrete

    def constant(self, response: Response) -> PerRow:
        return self.inner.constant(response)

    def working_response(self, response: Response) -> Array:
        return self.inner.working_response(response)

    def escape(self, response: Response) -> Array | None:
        return self.inner.escape(response)


class WithSpread(Wrapper):
    """The inner distribution's predictors and predictions, with one more predictor, which is a spread."""

    def __init__(self, inner: Distribution, spread: str) -> None:
        super().__init__(inner)
        self.predictors, self.last = (*inner.predictors, spread), len(inner.predictors)
        self.quantities, self.outcomes = inner.quantities, inner.outcomes

    @property
    def roles(self) -> tuple[str, ...]:
        return (*self.inner.roles, "spread")

    @property
    def owners(self) -> tuple[int, ...]:
        return (*self.inner.owners, self.inner.owners[-1] + 1)

    @property
    def equation_names(self) -> tuple[str | None, ...]:
        return (*self.inner.equation_names, self.predictors[-1])

    @property
    def fading(self) -> list[int]:
        return [*self.inner.fading, self.last]

    @property
    def restrained(self) -> list[int]:
        return [*self.inner.restrained, self.last]

    def guesses(self, response: Response) -> list[PerRow]:
        return [*self.inner.guesses(response), None]

    def forms(self, setting: Setting) -> list[Form]:
        return [*self.inner.forms(setting), {self.last: 1.0}]

    def signs(self, response: Response) -> list[PerRow]:
        return [*self.inner.signs(response), 0]

    def quantity_range(self, which: str, setting: Setting) -> tuple[PerRow, PerRow]:
        return self.inner.quantity_range(which, setting)
