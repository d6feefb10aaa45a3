"""One panel model gives one answer, however it is written, and a table tells the models apart."""

import pytest
from absorbed_panels import make_panel
from numpy.testing import assert_allclose

import glmle


@pytest.fixture(scope="module")
def data():
    panel = make_panel(0, units=40, islands=1)
    return panel.assign(sector=panel.unit // 2, half=panel.unit % 2, one=1)


def logit(data, rest):
    return glmle.Logit.from_formula(f"binary ~ x + z {rest}", data).fit()


@pytest.mark.parametrize("factors", ["unit + sector", "sector + unit", "unit + one", "unit + sector^half"])
def test_a_nested_factor_adds_no_bias_to_correct(data, factors):
    nested, alone = (logit(data, f"| {each}").bias_corrected() for each in (factors, "unit"))
    assert_allclose([nested.params, nested.bse], [alone.params, alone.bse], rtol=1e-6)


def test_factors_that_nest_one_way_in_some_rows_and_the_other_way_in_the_rest_count_once(data):
    early = data.unit < 20
    data = data.assign(a=data.unit.where(early, 100 + data.sector), b=data.sector.where(early, data.unit))
    assert_allclose(*(logit(data, rest).bias_corrected().params for rest in ("| a + b", "| unit")), rtol=1e-6)


def test_an_update_keeps_the_bias_correction(data):
    updated = logit(data, "| unit").bias_corrected().update(". ~ . + g")
    assert_allclose(updated.params, logit(data, "+ g | unit").bias_corrected().params)


@pytest.mark.parametrize("change", [". ~ . | 0", ". ~ . | . - unit"])
def test_an_update_can_remove_the_last_factor(data, change):
    assert_allclose(logit(data, "| unit").update(change).params, logit(data, "").params)


@pytest.mark.parametrize("labels", ["sector^half", "sector:half", "C(sector)^half"])
@pytest.mark.parametrize(
    "cls, formula",
    [
        (glmle.ConditionalLogit, "binary ~ x + strata({})"),
        (glmle.Poisson, "count ~ x + (1 | {})"),
        (glmle.Poisson, "count ~ x + cluster({})"),
    ],
)
def test_labels_combine_in_every_special_term(data, cls, formula, labels):
    gappy = data.assign(half=data.half.map({0: "a", 1: "b"}).where(data.z > 1.1))
    combined = cls.from_formula(formula.format(labels), gappy).fit()
    plain = cls.from_formula(formula.format("unit"), data[data.z > 1.1]).fit()
    assert_allclose([combined.params, combined.bse], [plain.params, plain.bse], rtol=1e-6)


def test_a_caret_combines_clusters_and_is_otherwise_arithmetic(data):
    fit = logit(data, "")
    for written, labels in [("sector^half", data.unit), ("unit // 2**half", data.unit // 2**data.half)]:
        assert_allclose(*(fit.get_robustcov_results("cluster", groups=each).bse for each in (written, labels)))
    with pytest.raises(glmle.DataError, match=r"strata\(a, b\)"):
        glmle.ConditionalLogit.from_formula("binary ~ x", data, groups="sector^half")


def test_a_table_says_how_each_column_allows_for_the_units(data):
    pooled, random, absorbed = (logit(data, rest) for rest in ("", "+ (1 | unit)", "| unit"))
    conditional = glmle.ConditionalLogit.from_formula("binary ~ x + z", data, groups="unit").fit()
    lines = glmle.table([pooled, random, conditional, absorbed, absorbed.bias_corrected()]).as_text().splitlines()

    (effects,) = (line.split()[2:] for line in lines if line.startswith("unit effects"))
    (note,) = (line for line in lines if "Corrected for the bias" in line)
    assert effects == ["No", "Random", "Conditional", "Yes", "Yes"]
    assert "(5)" in note and "(4)" not in note


def test_a_refused_test_of_grouped_fits_does_not_advise_another_that_is_refused(data):
    conditional = glmle.ConditionalLogit.from_formula("binary ~ x", data, groups="unit").fit()
    with pytest.raises(glmle.DataError, match=r"not nested in the .* model\.$"):
        glmle.lr_test(conditional, logit(data, ""))
