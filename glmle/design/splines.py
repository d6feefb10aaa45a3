"""R's `bs` and `ns`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from glmle.arrays import Array
from glmle.design.transforms import State, Transform, finite
from glmle.design.values import real_numbers
from glmle.errors import warn


class Spline(Transform):
    def __init__(self, x: Any, inner_count: Any, knots: Any, degree: int, intercept: bool, boundary: Any) -> None:
        self.x, self.degree, self.intercept = real_numbers(x), int(degree), bool(intercept)
        if self.x.ndim == 2 and self.x.shape[1] == 1:
            self.x = self.x[:, 0]
        if self.x.ndim != 1 or degree < 0 or degree % 1:
            raise ValueError("a spline takes one column, and a degree that is a whole number")
        self.knots = None if knots is None else np.sort(np.ravel(real_numbers(knots)))
        self.boundary = [None if end is None else float(real_numbers(end)) for end in boundary]
        if inner_count is not None and (inner_count < 0 or inner_count % 1):
            raise ValueError("df is too small for its degree, or is not a whole number")
        if inner_count is not None and self.knots is not None and inner_count != len(self.knots):
            raise ValueError(f"its df implies {inner_count:g} knots, but {len(self.knots)} are given")
        self.count = int(inner_count or 0) if self.knots is None else 0

    def digest(self) -> Any:
        x = finite(self.x)
        return x if self.count or not len(x) else np.array([x.min(), x.max()])

    def learn(self, digests: list[Any]) -> State:
        x = np.concatenate(digests)
        lower, upper = sorted(float(of(x)) if end is None else end for end, of in zip(self.boundary, (np.min, np.max)))
        if lower == upper:
            raise ValueError(f"every value is {lower:g}")
        knots = self.knots
        if knots is None:
            shares = np.linspace(0, 1, self.count + 2)[1:-1]
            knots = _moved_inside(np.quantile(x[(x >= lower) & (x <= upper)], shares), lower, upper)
        if not ((knots >= lower) & (knots <= upper)).all():
            raise ValueError(f"its knots must lie within its range, {lower:g} to {upper:g}")
        return {"knots": knots.tolist(), "boundary": [lower, upper]}

    def basis(self, state: State) -> BSpline:
        """All the B-splines as one function. One that a knot on the boundary leaves no room for is zero."""
        knots, (lower, upper) = np.array(state["knots"]), state["boundary"]
        inner, ends = knots[(knots > lower) & (knots < upper)], np.ones(self.degree + 1)
        functions = np.eye(len(inner) + len(ends), len(knots) + len(ends), k=int(np.sum(knots == lower)))
        all_knots = np.concatenate([lower * ends, inner, upper * ends])
        return BSpline(all_knots, functions[:, 0 if self.intercept else 1 :], self.degree)


def _moved_inside(knots: Array, lower: float, upper: float) -> Array:
    """As in R, quantiles that tie with an end of the range move an eighth of the way to the next knot."""
    for end in (lower, upper):
        others = knots[knots != end]
        if len(others):
            knots = np.where(knots == end, end + (others[np.argmin(np.abs(others - end))] - end) / 8, knots)
    return knots


class BasisSpline(Spline):
    """`bs`, with R's arguments and patsy's. Beyond its range, the outermost polynomials continue."""

    def __init__(
        self,
        x: Any,
        df: Any = None,
        knots: Any = None,
        degree: int = 3,
        intercept: bool = False,
        Boundary_knots: Any = None,
        upper_bound: Any = None,
        *,
        lower_bound: Any = None,
        include_intercept: bool = False,
    ) -> None:
        intercept = intercept or include_intercept
        # patsy has the lower bound where R has both.
        ends = (lower_bound if Boundary_knots is None else Boundary_knots, upper_bound)
        inner_count = None if df is None else df - degree - intercept
        super().__init__(x, inner_count, knots, degree, intercept, Boundary_knots if np.ndim(Boundary_knots) else ends)

    def apply(self, state: State) -> Any:
        return self.basis(state)(self.x)

    def caution(self, state: State) -> None:
        lower, upper = state["boundary"]
        # A float32 copy of the largest value, or a step of rounding, is not beyond the range.
        slack = 1e-7 * (upper - lower)
        if ((self.x < lower - slack) | (self.x > upper + slack)).any():
            warn(
                f"Some new rows lie beyond the range of a bs() spline, {lower:g} to {upper:g}. "
                "It continues there as a polynomial, which soon grows large; ns() continues as a line."
            )


class NaturalSpline(Spline):
    """`ns`: cubic, with no curvature at the ends of its range, and straight beyond them."""

    def __init__(
        self, x: Any, df: Any = None, knots: Any = None, intercept: bool = False, Boundary_knots: Any = (None, None)
    ) -> None:
        super().__init__(x, None if df is None else df - 1 - intercept, knots, 3, intercept, Boundary_knots)

    def learn(self, digests: list[Any]) -> State:
        state = super().learn(digests)
        if tied := {*state["knots"]} & {*state["boundary"]}:
            raise ValueError(f"a knot falls on the end of its range, {min(tied):g}. Give knots= inside it")
        return state

    def apply(self, state: State) -> Any:
        basis = self.basis(state)
        # Householder's reflections fix which basis of the splines with no curvature at the ends is R's.
        straight_ended = np.linalg.qr(basis(state["boundary"], nu=2).T, mode="complete")[0][:, 2:]
        natural, inside = BSpline(basis.t, basis.c @ straight_ended, 3), np.clip(self.x, *state["boundary"])
        values, beyond = natural(inside), np.flatnonzero(inside != self.x)
        values[beyond] += natural(inside[beyond], nu=1) * (self.x - inside)[beyond, None]
        return values
