import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from catalogue import MODELS, RHS, build
from numpy.testing import assert_allclose
from statsmodels.iolib.summary import Summary

import glmle


def test_the_summary_states_what_a_reader_must_know(data):
    data.loc[:2, "x"], data.loc[5, "w"] = np.nan, 0
    summary = build("tobit", data, "x + I(2 * x)", weights="w").fit().summary()
    censored = ((data.hours == 0) & data.x.notna() & (data.w > 0)).sum()

    assert isinstance(summary, Summary)
    for words in [
        "HC0",
        f"Left-censored: {censored}",
        "3 rows were dropped",
        "1 row was left out",
        "not estimated: I(2 * x)",
    ]:
        assert words in " ".join(str(summary).split())


def test_names_stay_text_in_html_and_latex(data):
    odd = data.assign(g=data.g.map({"a": "0", "b": "<b>&_", "c": "50%\\input{x}"}), **{"y<i>": data.binary})
    fit = glmle.Logit.from_formula("Q('y<i>') ~ g", odd).fit()
    reports = [fit.summary(title="<i>"), fit.summary(style="r"), fit.get_margeff().summary(), glmle.table({"<i>": fit})]

    for report in reports:
        assert "&lt;b&gt;&amp;_" in report.as_html() and "<i>" not in report.as_html()
        assert r"\textless{}b\textgreater{}\&\_" in report.as_latex() and r"\input" not in report.as_latex()
    assert "<b>" not in fit._repr_html_() + fit.compare_glm()._repr_html_()


@pytest.mark.parametrize(
    "name", ["logit", "grouped_logit", "poisson", "known_sigma", *(n for n in MODELS if n.startswith("glm"))]
)
@pytest.mark.parametrize("options", [{}, {"offset": "o", "weights": "w"}, {"freq_weights": "f"}])
@pytest.mark.filterwarnings("ignore:A binomial GLM reads weights")
def test_statsmodels_glm_agrees(data, name, options):
    table = build(name, data, **options).fit().compare_glm()

    assert_allclose(table[["coef", "se"]], table[["glm_coef", "glm_se"]], rtol=1e-6)


def test_the_comparison_says_why_it_differs(data):
    tobit = build("tobit", data).fit().compare_glm()

    assert "observed information" in str(build("probit", data).fit().compare_glm())
    assert "ignores the censoring" in str(tobit)
    assert_allclose(tobit["glm_coef"][:-1], smf.ols(f"hours ~ {RHS}", data).fit().params)


def test_comparison_with_a_result_or_a_table_from_r(data):
    fit = glmle.GLM.from_formula("count ~ I(x**2) + C(k) + x:g", data, family=sm.families.Poisson()).fit()
    theirs = smf.poisson("count ~ I(x**2) + C(k) + x:g", data).fit(disp=0)
    names = ["(Intercept)", *(f"factor(k){k}" for k in (2, 3, 4)), "I(x^2)", "ga:x", "gb:x", "gc:x"]
    published = pd.DataFrame({"Estimate": theirs.params, "Std. Error": theirs.bse, "z value": 0}).set_axis(names)[::-1]

    for other in (theirs, published):
        assert_allclose(fit.compare_glm(other)[["coef_diff", "se_diff"]], 0, atol=1e-8)
