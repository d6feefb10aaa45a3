"""Functions that learn from the fitted rows, and apply what they learnt to new ones."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.design.operators import choose, in_precision_of, like
from glmle.design.values import as_floats, distinct_values, plain_array, real_numbers, sorted_levels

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
        return np.array(
            [np.prod(np.broadcast_arrays(*map(list.__getitem__, powers, each)), axis=0) for each in chosen]
        ).T


class Cut(Transform):
    """R's `cut`."""

    def __init__(
        self,
        x: Any,
        breaks: Any,
        labels: Any = None,
        include_lowest: bool = False,
        right: bool = True,
        dig_lab: int = 3,
        ordered_result: bool = False,
    ) -> None:
        self.source, self.x, self.breaks = x, real_numbers(x), np.ravel(real_numbers(breaks))
        self.labels, self.closed, self.right, self.digits = labels, include_lowest, right, dig_lab
        self.ordered = ordered_result

    def digest(self) -> Any:
        return np.min(finite(self.x), initial=np.inf), np.max(finite(self.x), initial=-np.inf)

    def learn(self, digests: list[Any]) -> State:
        if len(self.breaks) > 1:
            breaks = np.sort(self.breaks)
        elif self.breaks[0] >= 2:
            lowest, highest = min(each[0] for each in digests), max(each[1] for each in digests)
            margin = (highest - lowest or abs(lowest) or 1) / 1000
            inner = (lowest, highest) if lowest < highest else (lowest - margin, highest + margin)
            breaks = np.linspace(*inner, int(self.breaks[0]) + 1)
            breaks[[0, -1]] = lowest - margin, highest + margin
        else:
            raise ValueError("breaks must be cut points, or a number of intervals from 2 up")
        if not (np.diff(breaks) > 0).all():
            raise ValueError(f"the breaks {breaks.tolist()} are not all different")
        return {"breaks": breaks.tolist()}

    def _intervals(self, breaks: list[float]) -> list[str]:
        for digits in range(self.digits, 18):
            ends = [f"{end + 0.0:.{digits}g}".replace("inf", "Inf") for end in breaks]
            if len(set(ends)) == len(ends):
                break
        brackets = [["(", "]"] if self.right else ["[", ")"] for _ in ends[1:]]
        if self.closed:
            brackets[0 if self.right else -1] = ["[", "]"]
        return [f"{opener}{low},{high}{closer}" for (opener, closer), low, high in zip(brackets, ends, ends[1:])]

    def apply(self, state: State) -> Any:
        breaks, count = in_precision_of(self.source, state["breaks"]), len(state["breaks"]) - 1
        codes = np.searchsorted(breaks, self.x, side="left" if self.right else "right") - 1
        if self.closed:
            codes[self.x == breaks[0 if self.right else -1]] = 0 if self.right else count - 1
        codes[codes == count] = -1
        if self.labels is False:
            return like(np.where(codes < 0, np.nan, codes + 1), self.source)
        labels = self._intervals(state["breaks"]) if self.labels is None else np.ravel(self.labels).tolist()
        if len(labels) != count:
            raise ValueError(f"there are {len(labels)} labels for {count} intervals")
        return like(_categorical(codes, labels, self.ordered), self.source)


def _categorical(codes: Array, labels: list[Any], ordered: bool) -> pd.Categorical:
    """Levels with the same label are merged."""
    merged, categories = pd.factorize(pd.Index(labels))
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], categories, ordered=bool(ordered))


class Factor(Transform):
    """R's `factor`."""

    def __init__(self, x: Any, levels: Any = None, labels: Any = None, ordered: bool | None = None) -> None:
        self.source, self.x, self.labels = x, plain_array(x), labels
        self.levels = None if levels is None else pd.Series(in_precision_of(x, levels)).tolist()
        self.ordered = getattr(self.x.dtype, "ordered", False) if ordered is None else ordered

    def digest(self) -> Any:
        declared = self.x.categories.tolist() if isinstance(self.x.dtype, pd.CategoricalDtype) else None
        return distinct_values(self.x), declared

    def learn(self, digests: list[Any]) -> State:
        used, declared = {level for found, _ in digests for level in found}, digests[0][1]
        if self.levels is not None:
            if used and used.isdisjoint(self.levels):
                raise ValueError(f"none of the levels {self.levels} is among the values {sorted_levels(used)[:10]}")
            return {"levels": self.levels}
        if declared is not None and all(each == declared for _, each in digests):
            return {"levels": [level for level in declared if level in used]}
        # Integers reach a function as floats, but name their columns as integers.
        are_whole = all(isinstance(level, float) and level.is_integer() for level in used)
        return {"levels": sorted_levels([int(level) for level in used] if are_whole else used)}

    def apply(self, state: State) -> Any:
        levels = state["levels"]
        labels = levels if self.labels is None else pd.Series(self.labels).tolist()
        if len(labels) != len(levels):
            raise ValueError(f"there are {len(labels)} labels for the levels {levels[:10]}")
        # A value that is not among stated levels is missing. A new one keeps its name, for the model to refuse.
        new = [] if self.levels is not None else sorted_levels(set(distinct_values(self.x)) - set(levels))
        codes, found = pd.factorize(self.x)
        position = {level: code for code, level in enumerate(levels + new)}
        codes = np.array([position.get(level, -1) for level in pd.Index(found).tolist()] + [-1])[codes]
        return like(_categorical(codes, labels + new, self.ordered), self.source)


class OrderedFactor(Factor):
    """R's `ordered`."""

    def __init__(self, x: Any, levels: Any = None, labels: Any = None) -> None:
        super().__init__(x, levels, labels, ordered=True)


class Relevel(Factor):
    """R's `relevel`. A number that is not a level is a level's position, from 1."""

    def __init__(self, x: Any, ref: Any) -> None:
        super().__init__(x, ordered=False)
        self.reference = ref

    def learn(self, digests: list[Any]) -> State:
        levels, reference = super().learn(digests)["levels"], self.reference
        if isinstance(reference, str):
            # R's levels are text, so it names the level 2 as "2".
            matches = [level for level in levels if reference in (str(level), as_r_prints(level))]
        elif isinstance(reference, bool):
            matches = [level for level in levels if level is reference]
        else:
            matches = levels[int(reference) - 1 : int(reference)] if reference >= 1 else []
            if reference in levels and matches != [reference]:
                raise ValueError(f"R reads ref={reference} as a position. For that level, write ref='{reference}'")
        if not matches:
            raise ValueError(f"{reference!r} is not one of the levels {levels[:10]}")
        return {"levels": [matches[0], *(level for level in levels if level != matches[0])]}


def as_r_prints(level: Any) -> str:
    if isinstance(level, bool):
        return str(level).upper()
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def as_character(x: Any) -> Any:
    codes, found = pd.factorize(plain_array(x))
    return like(np.array([*map(as_r_prints, pd.Index(found).tolist()), None], dtype=object)[codes], x)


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
