"""An independent oracle judges every maximum, limit and refusal on generated models.

For a long run, `python tests/test_hardening.py FIRST LAST` judges those seeds and counts the outcomes. With
`correlated` after them, the models are those with a correlation.
"""

import sys
import warnings
from collections import Counter

import numpy as np
import pytest
from hardening import correlated
from hardening.generate import generate
from hardening.judge import judge

import glmle
from glmle.optimize import methods, newton


@pytest.mark.parametrize("first", range(0, 300, 30))
def test_the_oracle_agrees(first):
    outcomes = Counter(judge(seed).split(",")[0] for seed in range(first, first + 30))

    assert outcomes["maximum"] and outcomes.total() > outcomes["maximum"]


def test_the_oracle_agrees_on_correlated_equations():
    outcomes = Counter(map(correlated.judge, range(24)))

    assert outcomes["maximum"] and outcomes["limit of rho"]


HARD_CASES = {
    "a level that is only far behind is still a rival": (795, "limit"),
    "an effect between opposite infinities raises no warning": (11537, "limit"),
    "a maximum has a pole between its rows": (2035, "maximum"),
    "a maximum lies on the other side of a pole": (15622, "maximum"),
    "many rows are few if most are censored": (4237, "maximum"),
    "a narrower maximum lies close by": (1337, "maximum"),
    "a maximum lies beside a higher ridge": (11072, "maximum"),
    "an exact fit in small units is unbounded": (18186, "refusal, unbounded"),
    "a tiny theta's probabilities hold at an enormous mean": (861, "limit"),
    "the oracle follows a truncated normal far beyond its limit": (2773, "limit"),
    "the oracle has the curvature of a gamma of huge shape": (7051, "maximum"),
    "the oracle has a Gompertz interval far out on the plateau": (19503, "maximum"),
    "the oracle sees a separation through its own rounding": (8684, "limit"),
    "the oracle takes no rounding for a residual": (19266, "refusal, no maximum"),
    "the oracle copes with a probability that underflows": (19841, "limit"),
}


@pytest.mark.parametrize("seed, outcome", HARD_CASES.values(), ids=HARD_CASES)
def test_the_oracle_agrees_that(seed, outcome):
    assert judge(seed).startswith(outcome)


def test_a_column_that_is_largely_rounding_is_fitted_as_it_stands():
    kind, formula, data = generate(np.random.default_rng(11606))
    # The subtraction is exact, and leaves a column that the oracle could resolve.
    fits = [
        kind.cls.from_formula(each, data.astype({"x": float}), **kind.options).fit()
        for each in (formula, "y ~ I(x ** 2 - 4e6)")
    ]

    assert fits[0].aliased == ["center(x)"] and fits[0].llf == pytest.approx(fits[1].llf, rel=1e-12)


def caught(seeds):
    count = 0
    for seed in seeds:
        try:
            judge(seed)
        except AssertionError:
            count += 1
    return count


def test_the_oracle_catches_a_solver_that_always_refuses(monkeypatch):
    def refuse(*_):
        raise glmle.NoEstimateError("The likelihood has no maximum.")

    monkeypatch.setattr(methods, "solve", refuse)

    assert caught(range(20)) >= 8


def test_the_oracle_catches_a_solver_that_stops_early(monkeypatch):
    def content(self, *_):
        self.status = "converged" if self.distance < 0.3 and self.concave else "running"

    monkeypatch.setattr(newton.Newton, "_judge", content)

    assert caught(range(20)) >= 5


if __name__ == "__main__":
    warnings.simplefilter("error")
    tally = Counter()
    judge_of, example_of = (correlated.judge, correlated.example_of) if "correlated" in sys.argv else (judge, generate)
    for each in range(*map(int, sys.argv[1:3])):
        try:
            tally[judge_of(each)] += 1
        except Exception as error:
            kind, formula, data = example_of(np.random.default_rng(each))
            what = f"{type(error).__name__}: {' '.join(str(error).split())[:170]}"
            print(each, kind.cls.__name__, formula, kind.options, len(data), "rows:", what, flush=True)
            tally["FAILED"] += 1
    print(dict(tally.most_common()))
