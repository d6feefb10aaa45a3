"""The search for other maxima is skipped only where the model describes many rows."""

import numpy as np
import pandas as pd
import pytest

import glmle
from glmle.optimize import correlation, solve


@pytest.fixture
def searches(monkeypatch):
    """The searches that fits make, by other starts or along a correlation."""
    made = []
    for module, name in ((solve, "highest"), (correlation, "walk")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, real=real: made.append(real) or real(*given))
    return made


def rows(n=3000):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, 4)), columns=["x", "z", "u", "shared"])
    return data.assign(
        y=data.x + 0.8 * data.u + 0.6 * data.shared, s=data.z + data.shared > -0.3, w=data.z + data.shared,
        skewed=data.x + rng.gamma(3, size=n), heavy=data.x + rng.standard_t(4, n), rare=np.arange(n) < 8,
    )  # fmt: skip


IV = {"endogenous": "w", "instruments": "z"}


@pytest.mark.parametrize(
    "cls, formula, options, n, is_searched",
    [
        (glmle.Heckman, "y ~ x", {"select": "s ~ z"}, 3000, False),
        (glmle.Heckman, "y ~ x", {"select": "s ~ z"}, 400, True),
        (glmle.Heckman, "skewed ~ x", {"select": "s ~ z"}, 3000, True),
        (glmle.Heckman, "u ~ x", {"select": "s ~ x"}, 3000, True),
        (glmle.BivariateProbit, "y > 0 ~ x", {"second": "s ~ z"}, 3000, False),
        (glmle.IVTobit, "pmax(y, 0) ~ x + w", IV, 3000, False),
        (glmle.Normal, "y ~ x", {"scale": "~ z"}, 3000, False),
        (glmle.Normal, "y ~ x", {"scale": "~ z"}, 300, True),
        (glmle.Normal, "heavy ~ x", {"scale": "~ z"}, 3000, True),
        (glmle.Probit, "x / 3 + u > 0 ~ x", {"scale": "~ z"}, 3000, True),
        (glmle.Censored, "heavy ~ x", {"dist": "t"}, 3000, False),
        (glmle.Censored, "heavy ~ x + rare", {"dist": "t"}, 3000, True),
    ],
)
def test_a_fit_searches_unless_many_rows_bear_the_model_out(searches, cls, formula, options, n, is_searched):
    cls.from_formula(formula, rows(n), **options).fit()

    assert bool(searches) == is_searched


def test_skipping_the_search_changes_no_digit_that_matters(monkeypatch):
    model = glmle.Heckman.from_formula("y ~ x", rows(), select="s ~ z")
    quick = model.fit()
    monkeypatch.setattr(correlation, "_ordinary_maximum", lambda *_: None)

    pd.testing.assert_frame_equal(quick.summary_frame(), model.fit().summary_frame(), rtol=1e-8)
