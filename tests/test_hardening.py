"""An independent oracle judges every maximum, limit and refusal on generated models.

For a long run, `python tests/test_hardening.py FIRST LAST` judges those seeds and counts the outcomes.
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


def test_a_level_that_is_only_far_behind_is_still_a_rival():
    assert judge(795) == "limit"


def test_an_effect_between_opposite_infinities_raises_no_warning():
    assert judge(11537).startswith("limit")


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
    for each in range(*map(int, sys.argv[1:])):
        try:
            tally[judge(each)] += 1
        except Exception as error:
            kind, formula, data = generate(np.random.default_rng(each))
            what = f"{type(error).__name__}: {' '.join(str(error).split())[:170]}"
            print(each, kind.cls.__name__, formula, kind.options, len(data), "rows:", what, flush=True)
            tally["FAILED"] += 1
    print(dict(tally.most_common()))
