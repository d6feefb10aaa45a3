import csv

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from catalogue import MODELS, build
from stargazer.stargazer import Stargazer
from statsmodels.iolib.summary2 import summary_col

import glmle


def lines_of(table):
    return [" ".join(line.split()) for line in str(table).splitlines()]


def stubs_of(table):
    return [row[0] for row in csv.reader(table.as_csv().splitlines()) if len(row) > 1 and row[0]]


def test_fits_side_by_side(data):
    fits = [build("logit", data, "x").fit(), build("tobit", data).fit(cov_type="cluster", cov_kwds={"groups": "firm"})]
    lines = [" ".join(line.split()) for line in str(glmle.table(fits, rename={"x": "Income"})).splitlines()]

    assert f"Income {fits[0].params['x']:.3f}*** {fits[1].params['x']:.3f}***" in lines
    assert {
        "N 300 300",
        f"Left-censored {(data.hours == 0).sum()}",
        "Covariance observed cluster (firm, 25 groups)",
    } <= {*lines}
    assert f"({fits[1].get_margeff().margeff_se['x']:.3f})" in str(glmle.table([fit.get_margeff() for fit in fits]))
    assert glmle.table(fits).as_latex().count("begin{tabular}") == 1
    assert f"{fits[1].params['x']:.4f}" in str(summary_col(fits))
    assert f"{fits[1].bse['x']:.3f}" in Stargazer(fits).render_latex()


@pytest.mark.parametrize("name", MODELS)
def test_every_model_has_a_column_in_every_format(data, name):
    fit = build(name, data).fit()
    table = glmle.table([fit, fit.get_margeff()], statistics=glmle.report.table_columns.STATISTICS)
    slope = next(value for name, value in fit.params.items() if name.endswith("x"))

    for text in (table.as_text(), table.as_html(), table.as_latex(), table.as_csv()):
        assert f"{abs(slope):.3f}" in text and "Marginal effect" in text and "nan" not in text


def test_equations_are_in_blocks_and_scales_on_their_own_scale(data):
    constant, varying = build("tobit", data, "x").fit(), build("tobit", data, "x + z", scale="~ x").fit()
    table = glmle.table([constant, varying], statistics=[], rename={"x": "Dose", "log_scale:x": "Spread by dose"})
    lines, sigma = lines_of(table), constant.scale

    assert stubs_of(table)[:7] == ["Intercept", "Dose", "z", "log_scale", "  Intercept", "  Spread by dose", "scale"]
    assert lines[lines.index(f"scale {sigma:.3f}") + 1] == f"({sigma * constant.bse['log_scale']:.3f})"
    assert r"\quad Spread by dose" in table.as_latex() and table.as_latex().count("midrule") == 3
    assert f"log_scale {constant.params['log_scale']:.3f}" in "".join(lines_of(glmle.table(constant, keep="log_scale")))


def test_levels_head_blocks_and_cuts_follow_the_slopes(data):
    ordered, choice = build("ordered", data, "x").fit(), build("multinomial", data, "x").fit()
    table = glmle.table([ordered, choice], ratios=True, drop="Intercept")
    lines = lines_of(table)

    assert stubs_of(table)[:6] == ["x", "bus", "  x", "train", "  x", "cut[0|1]"]
    assert {f"cut[0|1] {ordered.params['cut[0|1]']:.3f}", "Response grade choice (against car)"} <= {*lines}
    assert lines[lines.index("train") + 1].startswith(f"x {np.exp(choice.params['train:x']):.3f}")
    assert stubs_of(glmle.table(choice.get_margeff()))[:4] == ["bus", "  x", "car", "  x"]


def test_standard_deviations_of_different_things_do_not_share_a_row(data):
    heckman, grouped = build("heckman", data).fit(), build("poisson", data, "x + (1 | firm)").fit()
    lines = lines_of(glmle.table([heckman, grouped], stars=False))

    assert f"rho {np.tanh(heckman.params['atanh_rho']):.3f}" in lines
    assert {f"sd {heckman.scale:.3f}", f"sd {np.exp(grouped.params['log_sd']):.3f}"} <= {*lines}


def test_terms_and_equations_are_kept_and_dropped(data):
    fit = build("tobit", data, "x + z + g", scale="~ x").fit()

    def shown(**options):
        return stubs_of(glmle.table(fit, **options, statistics="nobs"))

    assert shown(keep=["x", "g"])[:4] == ["x", "g[T.b]", "g[T.c]", "N"]
    assert shown(drop=["g", "log_scale", "Intercept"])[:3] == ["x", "z", "N"]
    with pytest.raises(glmle.DataError, match="has a parameter 'zz'. Did you mean 'z'"):
        shown(drop="zz")


def test_a_variables_label_reaches_its_levels_and_interactions(data):
    table = glmle.table(build("logit", data, "x * flag").fit(), rename={"x": "Dose", "flag": "Treated"})

    assert stubs_of(table)[1:3] == ["Treated: True", "Dose"] and r"Dose $\times$ Treated: True" in table.as_latex()


def test_ratios_come_with_their_intervals_and_their_name(data):
    logit, weibull = build("logit", data).fit(), build("weibull", data).fit()
    lines = lines_of(glmle.table([logit, weibull], ratios=[True, "hazard"], alpha=0.1, keep="x", stars=False))
    odds, hazard = np.exp(logit.conf_int(0.1).loc["x"]), weibull.ratios(0.1, kind="hazard").loc["x"]

    assert f"x {np.exp(logit.params['x']):.3f} {np.exp(-weibull.params['x'] / weibull.scale):.3f}" in lines
    assert f"[{odds[0]:.3f}, {odds[1]:.3f}] [{hazard['lower']:.3f}, {hazard['upper']:.3f}]" in lines
    assert {"Estimates Odds ratio Hazard ratio", "90% intervals in brackets."} <= {*lines}


def test_star_levels_statistics_and_added_rows(data):
    fits = [build("logit", data, "x").fit(), build("logit", data).fit()]
    bound = np.sqrt(fits[0].pvalues["x"] * fits[1].pvalues["x"])
    rows = {"Controls": [False, True], "Sample": "all"}
    lines = lines_of(glmle.table(fits, stars=[0.5, bound], statistics=["bic", "prsquared"], rows=rows))

    assert "x " + " ".join(f"{f.params['x']:.3f}*" + "*" * int(f.pvalues["x"] < bound) for f in fits) in lines
    assert {"Controls No Yes", "Sample all all", f"BIC {fits[0].bic:.3f} {fits[1].bic:.3f}"} <= {*lines}
    assert "Covariance: observed information." in lines and not any(line.startswith("AIC") for line in lines)


@pytest.mark.parametrize("statistics", [["response"], []])
def test_the_table_says_which_level_is_success(data, statistics):
    data["fate"] = np.where(data.binary, "lived", "died")
    fit = glmle.Logit.from_formula("fate ~ x", data, success="died").fit()

    assert "fate = died" in str(glmle.table(fit, statistics=statistics))


def test_perfectly_predicted_rows_and_aliased_meanings_are_named(data):
    with pytest.warns(glmle.SeparationWarning):
        separated = build("logit", data.assign(binary=data.binary * (data.g != "c"))).fit()
    lines = lines_of(glmle.table([separated, build("logit", data, "x + z + I(2 * x)").fit()]))

    assert {f"Predicted perfectly {(data.g == 'c').sum()} 0", "g[T.c] -inf", "I(2 * x) NA"} <= {*lines}
    assert "(2): These depend on which collinear column is left out (NA): x." in lines


def test_statsmodels_fits_are_columns(data):
    ols, logit = smf.ols("binary ~ x", data).fit(cov_type="HC1"), smf.logit("binary ~ x", data).fit(disp=0)
    arrays = sm.GLM(data["count"].to_numpy(), sm.add_constant(data.x.to_numpy()), sm.families.Poisson()).fit()
    counts, choice = smf.negativebinomial("count ~ x", data).fit(disp=0), smf.mnlogit("k ~ x", data).fit(disp=0)
    ours = build("logit", data, "x").fit()
    lines = lines_of(glmle.table([ols, ours], statistics=["model", "nobs", "rsquared", "covariance"]))
    ratios = lines_of(glmle.table([logit, ours, counts, arrays], ratios=True, stars=False))

    assert {"Model OLS Logit", "N 300 300", f"R-squared {ols.rsquared:.3f}", "Covariance HC1 observed"} <= {*lines}
    assert f"({ols.bse['x']:.3f}) ({ours.bse['x']:.3f})" in lines
    assert "x " + " ".join(f"{np.exp(fit.params['x']):.3f}" for fit in (ours, ours, counts)) in ratios
    assert {f"alpha {counts.params['alpha']:.3f}", f"x1 {np.exp(arrays.params[1]):.3f}"} <= {*ratios}
    blocks = lines_of(glmle.table(choice, keep="x", stars=False))
    assert blocks[blocks.index("3") + 1 :][:2] == [f"x {choice.params[1]['x']:.3f}", f"({choice.bse[1]['x']:.3f})"]
    with pytest.raises(glmle.DataError, match="OLS do not give ratios"):
        glmle.table(ols, ratios=True)


def test_margins_say_what_they_are(data):
    fit = build("tobit", data).fit()
    lines = lines_of(glmle.table([fit.get_margeff(which="prob"), fit.get_margeff("mean", "eyex")], keep="x"))

    assert "Estimates Marginal effect (prob) Elasticity (recorded)" in lines and "(2): At the means." in lines
    assert "g=b" in stubs_of(glmle.table(fit.margins("g")))


def test_labels_and_added_rows_stay_text(data):
    odd = "<b>\\input{x}"
    table = glmle.table(build("logit", data).fit(), rename={"x": odd, "binary": odd}, rows={odd: odd, "=1+1": "=2+2"})

    assert "<b>" not in table.as_html() and r"\input" not in table.as_latex() and "'=1+1,'=2+2" in table.as_csv()


def test_cuts_are_neither_ratios_nor_terms(data):
    fit = glmle.Ordered.from_formula("k ~ x + g", data).fit()

    assert list(fit.ratios().index) == ["g[T.b]", "g[T.c]", "x"]
    assert list(fit.wald_test_terms().table.index) == ["g", "x"]


@pytest.mark.parametrize("quoted", ["`my x`", "Q('my x')"])
def test_an_odd_name_has_one_row_for_its_coefficient_and_its_effect(data, quoted):
    fit = build("logit", data.assign(**{"my x": data.x}), f"{quoted} + z").fit()
    effects = fit.get_margeff()
    cells = f"{fit.params.iloc[1]:.3f} {effects.margeff['my x']:.3f}"

    assert f"my x {cells}" in lines_of(glmle.table([fit, effects], stars=False))
    for name in ("my x", quoted):
        assert f"X {cells}" in lines_of(glmle.table([fit, effects], stars=False, keep=name, rename={name: "X"}))


def test_quotes_stay_where_they_tell_rows_apart(data):
    fit = build("logit", data.assign(**{"x:z": data.w}), "`x:z` + x:z").fit()

    assert stubs_of(glmle.table(fit, statistics=[])) == ["Intercept", "`x:z`", "x:z"]
    assert stubs_of(glmle.table(fit, statistics=[], keep="`x:z`")) == ["`x:z`"]


def test_rows_without_a_heading_precede_the_blocks(data):
    fits = [model.from_formula("k ~ x", data).fit() for model in (glmle.MNLogit, glmle.Ordered)]

    assert stubs_of(glmle.table(fits, keep="x"))[0] == "x"


def test_a_weighted_likelihood_is_said_to_be_so_in_every_format(data):
    fits = [build("logit", data).fit(), build("logit", data, sampling_weights="w").fit()]
    table = glmle.table(fits)

    for text in (table.as_text(), table.as_html(), table.as_latex(), table.as_csv()):
        assert "(2): The likelihood has sampling weights" in text
    assert "sampling weights" not in str(glmle.table(fits, statistics="nobs"))


def test_only_a_precise_small_estimate_has_an_exponent(data):
    fit = glmle.Normal.from_formula("y ~ x", {"y": [1, 2, 2, 1.0001], "x": [0, 0, 1, 1]}).fit()
    precise = build("logit", data, "I(1e6 * x)").fit()

    assert "x 0.000" in lines_of(glmle.table(fit))
    assert f"{precise.params.iloc[1]:.2e}" in str(glmle.table(precise))


def test_a_plain_function_has_a_column():
    fit = glmle.maximize(lambda params: -((params[0] - 3) ** 2) / 8, [0.0])

    assert "3.000" in (text := glmle.table([fit]).as_text()) and "(2.000)" in text
