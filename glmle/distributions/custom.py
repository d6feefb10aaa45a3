"""A distribution made from a user's row log-likelihood."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Distribution, Etas, Response, Setting
from glmle.distributions.derivatives import Derivatives, pairs
from glmle.distributions.numerical import choose_step, differentiate
from glmle.errors import DataError

PROBE_ROWS = 128


class Custom(Distribution):
    """Calls `function(y, eta, *parameters, *columns)` and differentiates it numerically in the predictors."""

    is_opaque = True

    def __init__(
        self,
        function: Callable[..., Any],
        parameters: Sequence[str],
        columns: Sequence[str],
        mean: Callable[..., Any] | None = None,
    ) -> None:
        self.function, self.mean = function, mean
        self.quantities = () if mean is None else ("mean",)
        self.predictors = ("mean", *parameters)
        self.columns = [f"column {name}" for name in columns]

    def loglike(self, prepared: Response, etas: Etas) -> Array:
        y = prepared["y"]
        arguments = [y, *(np.broadcast_to(eta, len(y)) for eta in etas), *(prepared[name] for name in self.columns)]
        # Copies let the function work in place without touching the data.
        arguments = [np.array(argument) for argument in arguments]
        try:
            values = np.asarray(self.function(*arguments), dtype=float)
        except DataError:
            raise
        except ArithmeticError:
            return np.full(len(y), np.nan)
        except (TypeError, ValueError, IndexError) as error:
            raise DataError(
                f"loglike failed with {type(error).__name__}: {error}. It is called with {len(arguments)} arrays (y, "
                "eta, each parameter, each column) on any subset of the rows, so pass row data through columns=."
            ) from error
        if values.shape != (len(y),):
            raise DataError(
                f"loglike must return one value for each row, shape ({len(y)},), but returned shape {values.shape}. "
                "Do not sum over the rows."
            )
        return values

    def _of_rows(self, response: Response, etas: Etas, rows: Array) -> tuple[Response, list[Array]]:
        size = len(response["y"])
        return {name: x[rows] for name, x in response.items()}, [np.broadcast_to(eta, size)[rows] for eta in etas]

    def _steps(self, response: Response, etas: Etas) -> list[float]:
        size = len(response["y"])
        rows = np.linspace(0, size - 1, min(size, PROBE_ROWS)).astype(np.intp)
        repeated, at = self._of_rows(response, etas, np.tile(rows, 4))
        middle = self.loglike(repeated, at)[: len(rows)]

        def step(moved: int) -> float:
            def shifted(shifts: Array) -> Array:
                point = [x + np.repeat(shifts, len(rows)) if a == moved else x for a, x in enumerate(at)]
                return self.loglike(repeated, point).reshape(4, -1)

            return choose_step(shifted, middle, float(np.mean(np.abs(at[moved]))))

        return [step(a) for a in range(len(etas))] if np.isfinite(middle).all() else []

    def derivatives(self, prepared: Response, etas: Etas) -> Derivatives:
        steps = self._steps(prepared, etas)
        if not steps:
            count = len(etas)
            return Derivatives(self.loglike(prepared, etas), (np.nan,) * count, (np.nan,) * len(pairs(count)))
        return self._refined(prepared, etas, steps, retries=8)

    def first_derivatives(self, prepared: Response, etas: Etas) -> Derivatives:
        # With no second difference to protect from rounding, two points at a much shorter step will do.
        def slope(moved: int, step: float) -> Array:
            ahead, behind = ([x + h if a == moved else x for a, x in enumerate(etas)] for h in (step, -step))
            return (self.loglike(prepared, ahead) - self.loglike(prepared, behind)) / (ahead[moved] - behind[moved])

        score = tuple(slope(a, step / 256) for a, step in enumerate(self._steps(prepared, etas)))
        if not score or not np.isfinite(sum(score)).all():
            return self.derivatives(prepared, etas)
        return Derivatives(self.loglike(prepared, etas), score, ())

    def _refined(self, response: Response, etas: Etas, steps: list[float], retries: int) -> Derivatives:
        """Rows on a finer scale than the rest, or near the edge of their domain, are redone with shorter steps."""
        result, rough = differentiate(lambda point: self.loglike(response, point), etas, steps)
        if retries and rough.any():
            rows = np.flatnonzero(rough)
            finer = self._refined(*self._of_rows(response, etas, rows), [step / 8 for step in steps], retries - 1)
            for whole, part in zip(result.score + result.hessian, finer.score + finer.hessian):
                whole[rows] = part
        return result

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        assert self.mean is not None
        return np.asarray(self.mean(*(np.array(eta) for eta in np.broadcast_arrays(*etas))), dtype=float)

    def units(self, etas: Etas) -> tuple[PerRow, ...]:
        # Only the mean is differentiated with these, and it is smooth on the scale of 1 or of its argument.
        return tuple(np.where(np.abs(eta) > 100, np.abs(eta), 1.0) for eta in etas)

    def working_response(self, response: Response) -> Array:
        y = response["y"]
        first = y if y.ndim == 1 else y[:, 0]
        return np.where(np.isfinite(first), first, 0.0)
