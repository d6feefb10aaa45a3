"""Likelihood-ratio tests between classes, and Vuong's test where neither contains the other."""

import dask.dataframe as dd
import numpy as np
import pytest
from scipy import stats

import glmle
from glmle import Hurdle, NegativeBinomial, Poisson, Tobit, ZeroInflated

NB = {"dist": "negative_binomial"}
CRAGG = {"dist": "normal", "link": "probit"}
SEEN = {"truncate_left": 0}


def fitted(data, cls, formula, options=None):
    return cls.from_formula(formula, data, **options or {}).fit()


@pytest.mark.parametrize(
    ("small", "large", "df", "on_edge"),
    [
        ((Tobit, "hours ~ x + g"), (Hurdle, "hours ~ x + g", CRAGG), 4, False),
        ((Tobit, "hours ~ x"), (Hurdle, "hours ~ x + z | x + g", CRAGG), 5, False),
        # With one factor, any link can give each level its chance.
        ((Tobit, "hours ~ g"), (Hurdle, "hours ~ g", {"dist": "normal"}), 3, False),
        ((Hurdle, "hours ~ x", {"dist": "gamma"}), (Hurdle, "hours ~ x | x + z", {"dist": "gamma"}), 1, False),
        ((Poisson, "visits ~ x"), (Hurdle, "visits ~ x", {"link": "cloglog"}), 2, False),
        ((Poisson, "visits ~ x"), (Hurdle, "visits ~ x", NB | {"link": "cloglog"}), 3, True),
        ((NegativeBinomial, "visits ~ g"), (Hurdle, "visits ~ g", NB), 3, False),
        ((Hurdle, "visits ~ x"), (Hurdle, "visits ~ x", NB), 1, True),
        ((Poisson, "stays ~ x", SEEN), (NegativeBinomial, "stays ~ x", SEEN), 1, True),
        ((Poisson, "visits ~ x"), (ZeroInflated, "visits ~ x | 1"), 1, True),
        ((NegativeBinomial, "visits ~ x"), (ZeroInflated, "visits ~ x + z | 1", NB), 2, True),
        ((ZeroInflated, "visits ~ x"), (ZeroInflated, "visits ~ x", NB), 1, True),
        ((ZeroInflated, "visits ~ x | 1"), (ZeroInflated, "visits ~ x"), 1, False),
        ((glmle.Beta, "share ~ x"), (glmle.Beta, "share ~ x | z"), 1, False),
    ],
)
def test_nested_classes_have_a_ratio_test_and_no_vuong_test(data, small, large, df, on_edge):
    small, large = fitted(data, *small), fitted(data, *large)
    statistic = 2 * (large.llf - small.llf)
    pvalue = stats.chi2.sf(statistic, df)
    if on_edge:
        pvalue = (pvalue + (stats.chi2.sf(statistic, df - 1) if df > 1 else 0)) / 2

    test = glmle.lr_test(small, large)

    assert list(test[["df", "statistic", "pvalue"]]) == pytest.approx([df, statistic, pvalue], rel=1e-8, abs=0)
    with pytest.raises(glmle.DataError, match="Use lr_test"):
        glmle.vuong(large, small)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((Tobit, "hours ~ x"), (Hurdle, "hours ~ x", {"dist": "normal"})),
        ((Tobit, "hours ~ x"), (Hurdle, "hours ~ x | z + g", CRAGG)),
        ((Tobit, "hours ~ x"), (Hurdle, "hours ~ x", {"dist": "lognormal", "link": "probit"})),
        ((Poisson, "visits ~ x"), (Hurdle, "visits ~ x")),
        ((NegativeBinomial, "visits ~ x"), (ZeroInflated, "visits ~ x + z | 1")),
        ((NegativeBinomial, "visits ~ x"), (ZeroInflated, "visits ~ x", NB)),
        ((ZeroInflated, "visits ~ x"), (Hurdle, "visits ~ x", NB)),
        ((ZeroInflated, "visits ~ x"), (ZeroInflated, "visits ~ x + z", {"link": "probit"})),
        ((glmle.GLM, "share ~ x"), (glmle.Beta, "share ~ x + z")),
    ],
)
@pytest.mark.parametrize("correction", [None, "aic", "bic"])
def test_other_pairs_have_a_vuong_test_and_no_ratio_test(data, first, second, correction):
    first, second = fitted(data, *first), fitted(data.sample(frac=1, random_state=0), *second)
    gaps = (
        first.model.loglikeobs(first.params)
        - second.model.loglikeobs(second.params)[np.argsort(second.fittedvalues.index)]
    )
    lead = gaps.sum() if correction is None else (getattr(second, correction) - getattr(first, correction)) / 2
    statistic = lead / (gaps.std(ddof=1) * np.sqrt(len(gaps)))

    test = glmle.vuong(first, second, correction=correction)

    assert list(test) == pytest.approx([statistic, 2 * stats.norm.sf(abs(statistic))], rel=1e-7, abs=0)
    with pytest.raises(glmle.DataError, match=r"not nested|zero='~ 1'"):
        glmle.lr_test(first, second)


def test_vuongs_test_is_the_same_on_dask_and_with_frequency_weights(data):
    def statistic(frame, **options):
        return glmle.vuong(
            fitted(frame, Hurdle, "hours ~ x + z", {"dist": "gamma"} | options),
            fitted(frame, Tobit, "hours ~ x", options),
        )["statistic"]

    repeated = statistic(data.loc[data.index.repeat(data.f)])

    assert statistic(data, freq_weights="f") == pytest.approx(repeated)
    assert statistic(dd.from_pandas(data, 3), freq_weights="f") == pytest.approx(repeated)


def test_vuongs_test_counts_the_rows_that_a_limit_makes_certain(data):
    data = data.assign(visits=data.visits * (data.g != "c"))
    with pytest.warns(glmle.SeparationWarning):
        fits = [fitted(data, cls, "visits ~ x + g") for cls in (ZeroInflated, Hurdle)]
    rest = [fitted(data[data.g != "c"], cls, "visits ~ x + g") for cls in (ZeroInflated, Hurdle)]
    gaps = np.subtract(*(fit.model.loglikeobs(fit.params) for fit in rest))
    gaps = np.pad(gaps, (0, len(data) - len(gaps)))

    assert glmle.vuong(*fits)["statistic"] == pytest.approx(stats.ttest_1samp(gaps, 0).statistic)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ((Poisson, "visits ~ x"), (glmle.Normal, "visits ~ x"), "probabilities and the other densities"),
        ((glmle.Normal, "hours ~ x"), (Hurdle, "hours ~ x", CRAGG), "different rows, responses"),
        ((Poisson, "stays ~ x"), (NegativeBinomial, "stays ~ z", {"truncate_left": 1}), "different rows, responses"),
        ((glmle.GLM, "visits ~ x", {"family": "quasipoisson"}), (Hurdle, "visits ~ x"), "each row's own"),
        ((ZeroInflated, "visits ~ g"), (Hurdle, "visits ~ g"), "nothing to choose"),
        ((Poisson, "visits ~ x", {"weights": "w"}), (Hurdle, "visits ~ x", {"weights": "w"}), "weights"),
    ],
)
def test_vuongs_test_refuses_likelihoods_that_cannot_be_compared(data, first, second, message):
    with pytest.raises(glmle.DataError, match=message):
        glmle.vuong(fitted(data, *first), fitted(data, *second))
