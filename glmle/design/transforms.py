"""Functions that learn from the fitted rows, and apply what they learnt to new ones."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from itertools import product
from typing import Any

import numpy as np

from glmle.arrays import Array
from glmle.design.operators import choose, like
from glmle.design.values import as_floats, plain_array, real_numbers

State = dict[str, Any]


class Transform:
    """One call, with its arguments. What it learns is plain data, and is saved under the names given here."""

    # R evaluates a function on every row before it drops any, and patsy's transforms see only the complete rows.
    sees_all_rows = True

    def digest(self) -> Any:
        """What `learn` needs to know of these rows."""
        raise NotImplementedError

    def learn(self, digests: list[Any]) -> State:
        """From the digest of each partition."""
        raise NotImplementedError

    def apply(self, state: State) -> Any:
        raise NotImplementedError

    def without_rows(self) -> Transform:
        """Its other arguments, which are all that `learn` reads."""
        bare = copy(self)
        vars(bare).update(dict.fromkeys(["source", "x", "arguments"]))
        return bare

    def outline(self) -> Any:
        """Something that is missing wherever the result will be, with nothing learnt."""
        return self.apply(self.learn([self.digest()]))


def finite(values: Array) -> Array:
    return values[np.isfinite(values)]


class Scale(Transform):
    """R's `scale`."""

    def __init__(self, x: Any, center: Any = True, scale: Any = True, ddof: int = 1) -> None:
        self.source, self.x, self.center, self.scale, self.ddof = x, real_numbers(x), center, scale, ddof

    def digest(self) -> Any:
        present = np.isfinite(self.x)
        count = present.sum(axis=0)
        mean = self.x.sum(axis=0, where=present) / np.maximum(count, 1)
        return count, mean, ((self.x - mean) ** 2).sum(axis=0, where=present)

    def learn(self, digests: list[Any]) -> State:
        counts, means, squares = map(np.array, zip(*digests))
        count = counts.sum(axis=0)
        mean = (counts / count * means).sum(axis=0)
        center = mean if self.center is True else np.asarray(self.center, dtype=float)[()]
        if self.scale is not True:
            return {"center": center, "scale": 1.0 if self.scale is False else self.scale}
        total = (squares + counts * (means - center) ** 2).sum(axis=0)
        return {"center": center, "scale": np.sqrt(total / (count - self.ddof))}

    def apply(self, state: State) -> Any:
        return like((self.x - state["center"]) / state["scale"], self.source)


class Standardize(Scale):
    """patsy's `standardize`."""

    sees_all_rows = False

    def __init__(self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0) -> None:
        super().__init__(x, True, bool(rescale), ddof)
        self.centers = center

    def learn(self, digests: list[Any]) -> State:
        return super().learn(digests) | ({} if self.centers else {"center": 0.0})


class Center(Standardize):
    """patsy's `center`."""

    def __init__(self, x: Any) -> None:
        super().__init__(x, rescale=False)


class Polynomial(Transform):
    """R's `poly`: polynomials that are orthonormal on the fitted rows, by their three-term recurrence."""

    def __init__(self, x: Any, *more: Any, degree: int = 1, raw: bool = False, simple: bool = False) -> None:
        if len(more) == 1 and not np.ndim(more[0]):
            degree, more = more[0], ()
        if degree < 1 or degree % 1:
            raise ValueError("the degree must be a whole number, at least 1")
        self.x = np.column_stack([real_numbers(each) for each in (x, *more)]).T
        self.degree, self.raw = int(degree), raw

    def digest(self) -> Any:
        return [] if self.raw else [finite(column) for column in self.x]

    def learn(self, digests: list[Any]) -> State:
        learnt = [self._recurrence(np.concatenate(pieces)) for pieces in zip(*digests)]
        return {"centers": [centers for centers, _ in learnt], "norms": [norms for _, norms in learnt]}

    def _recurrence(self, x: Array) -> tuple[list[float], list[float]]:
        if len(np.unique(x[:1000])) <= self.degree and len(np.unique(x)) <= self.degree:
            raise ValueError(f"a degree of {self.degree} needs more distinct values than {len(np.unique(x))}")
        mean, centers, norms = x.mean(), [], [np.sqrt(len(x))]
        basis = [np.full(len(x), 1 / norms[0])]
        for _ in range(self.degree):
            column = (x - mean) * basis[-1]
            centers.append(float(mean + column @ basis[-1]))
            for earlier in reversed(basis):
                column -= (column @ earlier) * earlier
            norms.append(np.linalg.norm(column))
            basis.append(column / norms[-1])
        return centers, [float(norm) for norm in norms]

    def _powers(self, x: Array, state: State, k: int) -> list[Any]:
        """Degrees one and up of the kth variable."""
        if self.raw:
            return [x**degree for degree in range(1, self.degree + 1)]
        centers, norms = state["centers"][k], state["norms"][k]
        basis = [0.0, 1 / norms[0]]
        for center, norm, next_norm in zip(centers, norms, norms[1:]):
            basis.append(((x - center) * basis[-1] - norm * basis[-2]) / next_norm)
        return basis[2:]

    def apply(self, state: State) -> Any:
        powers = [[1.0, *self._powers(x, state, k)] for k, x in enumerate(self.x)]
        if len(powers) == 1:
            return np.array(powers[0][1:]).T
        # The first variable's degree changes fastest.
        degrees = [each[::-1] for each in product(range(self.degree + 1), repeat=len(powers))]
        chosen = [each for each in degrees if 0 < sum(each) <= self.degree]
        factors = [[own[degree] for own, degree in zip(powers, each)] for each in chosen]
        return np.array([np.prod(np.broadcast_arrays(*each), axis=0) for each in factors]).T


class EventCode(Transform):
    """The status of R's `Surv`, in which the event is 2 if any row has a 2, and otherwise 1 or true."""

    def __init__(self, status: Any) -> None:
        self.source, self.x = status, real_numbers(status)

    def digest(self) -> Any:
        return np.unique(finite(self.x))[:5].tolist()

    def learn(self, digests: list[Any]) -> State:
        codes = sorted({code for each in digests for code in each})
        if not ({*codes} <= {0, 1} or {*codes} <= {1, 2}):
            listed = ", ".join(f"{code:g}" for code in codes)
            raise ValueError(f"a status is 0 and 1, or 1 and 2, not {listed}. Name the event, as in status == 2")
        return {"event": 2 if 2 in codes else 1}

    def apply(self, state: State) -> Any:
        return like(self.x - (state["event"] - 1), self.source)


def interval_end(upper: bool) -> Callable[[Any, Any, Any], Any]:
    """One bound of R's `Surv(time, time2, event, type="interval")`."""

    def bound(time: Any, time2: Any, event: Any) -> Any:
        codes = as_floats(plain_array(event))
        if not np.isin(finite(codes), range(4)).all():
            raise ValueError("the event is 0 (right-censored), 1 (exact), 2 (left-censored) or 3 (an interval)")
        known = ~np.isnan(codes + real_numbers(time) + np.where(codes == 3, real_numbers(time2), 0))
        is_open = ~known | (codes == (0 if upper else 2))
        return choose(is_open, np.nan, choose(upper & (codes == 3), time2, time))

    return bound


class PatsyTransform(Transform):
    """A transform with patsy's protocol: its own `cr`, `cc` and `te`, or a user's."""

    sees_all_rows = False

    def __init__(self, protocol: Any, *arguments: Any, **keywords: Any) -> None:
        self.protocol, self.arguments, self.keywords = protocol, arguments, keywords

    def digest(self) -> Any:
        is_patsys = self.protocol.__module__.startswith("patsy")
        if is_patsys and "knots" in self.keywords and "constraints" not in self.keywords:
            # With its knots given, a spline learns only the range.
            return np.array([np.min(self.arguments[0]), np.max(self.arguments[0])]), *self.arguments[1:]
        return self.arguments

    def learn(self, digests: list[Any]) -> State:
        transform = self.protocol()
        for arguments in digests:
            transform.memorize_chunk(*arguments, **self.keywords)
        transform.memorize_finish()
        # Extended precision differs between machines.
        return {
            name: value.astype(float) if getattr(value, "dtype", None) == np.longdouble else value
            for name, value in vars(transform).items()
        }

    def apply(self, state: State) -> Any:
        transform = self.protocol()
        vars(transform).update(state)
        return transform.transform(*self.arguments, **self.keywords)

    def outline(self) -> Any:
        return sum(real_numbers(each) for each in self.arguments if np.shape(each) == np.shape(self.arguments[0]))
