import copy
import csv
import io
import os
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catalogue import MODELS, build, make_data
from numpy.testing import assert_allclose
from saving import loaded_from, reloaded, saved

import glmle

RICH = "bs(x, df=4) + cr(z, df=3, constraints='center') + standardize(w) + np.abs(o) + C(g, Sum) + I(k - k.mean())"


def squared(values):
    return values**2


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_fit_is_whole(data, name):
    fit = build(name, data, RICH, offset=data.o.to_numpy()).fit(cov_type="HC1")
    loaded = loaded_from(saved(fit, keep="firm"))

    assert loaded.params.equals(fit.params) and loaded.bse.equals(fit.bse)
    assert loaded.predict(data, offset=0).equals(fit.predict(data, offset=0))
    assert_allclose(*(each.get_robustcov_results("cluster", groups="firm").bse for each in (loaded, fit)))
    assert_allclose(reloaded(fit.model).fit().params, fit.params)


def test_the_saved_state_is_plain_data(data):
    data = data.assign(
        bins=pd.cut(data.z, 3), when=pd.date_range("2020", periods=300, tz="Europe/Paris"), lists=[[1]] * 300
    )
    data = data.convert_dtypes().set_index(["g", "when"], drop=False)
    fit = build("logit", data, RICH + " + bins + when.dt.month").fit()

    class OnlyPlain(pickle.Unpickler):
        def find_class(self, module, name):
            assert (module, name) == ("glmle", "_restore")
            return super().find_class(module, name)

    saved = pickle.dumps(fit)
    pd.testing.assert_series_equal(
        OnlyPlain(io.BytesIO(saved)).load().fittedvalues, fit.fittedvalues, check_index_type=False
    )
    assert "format" in [argument for _, argument, _ in pickletools.genops(saved)]


def test_a_later_format_is_refused(data):
    restore, (state,) = build("logit", data).fit().__reduce__()

    with pytest.raises(glmle.DataError, match="format 99"):
        restore(state | {"format": 99})


def test_a_new_process_loads_with_or_without_the_users_function(data, tmp_path):
    fit = build("mle", data, "squared(x) + g").fit()
    fit.save(tmp_path / "fit.pickle")
    script = f"""
import sys
sys.path.insert(0, {str(Path(glmle.__file__).parents[1])!r})
import glmle
lost = glmle.MLEResults.load("fit.pickle")
print(lost.params.iloc[0], "Covariance" in str(lost.summary()))
try:
    lost.predict({{"x": [1.0], "g": ["a"]}})
except glmle.DataError as error:
    print(error)
sys.path.append({str(Path(__file__).parent)!r})
print(glmle.MLEResults.load("fit.pickle").drop1().shape)
"""
    lines = subprocess.check_output([sys.executable, "-I", "-c", script], cwd=tmp_path, text=True).splitlines()

    assert lines[0] == f"{fit.params.iloc[0]} True"
    assert "test_saving.squared could not be imported" in lines[1]
    assert lines[2] == "(2, 5)"


def test_a_lambda_is_lost_but_the_estimates_are_not(data):
    fit = glmle.MLE.from_formula("real ~ x", data, loglike=lambda y, eta: -((y - eta) ** 2)).fit()
    loaded = reloaded(fit)

    assert loaded.predict(data, "linear").equals(fit.predict(data, "linear"))
    assert copy.deepcopy(fit).drop1().equals(fit.drop1())
    for needs_it in (
        loaded.drop1,
        lambda: loaded.conf_int(method="profile"),
        lambda: loaded.get_robustcov_results("HC0"),
    ):
        with pytest.raises(glmle.DataError, match="no importable name"):
            needs_it()


def test_removing_the_data_frees_it_and_spares_other_fits():
    data = make_data(20_000)
    model = build("tobit", data, "bs(x, df=4) + cr(z, df=3, constraints='center') + g")
    fit, other = model.fit(), model.fit()
    fit.remove_data()

    assert len(pickle.dumps(fit)) < 20_000
    assert (
        reloaded(fit)
        .get_prediction(data.head())
        .summary_frame()
        .equals(other.get_prediction(data.head()).summary_frame())
    )
    assert len(other.resid_deviance) == len(data)
    with pytest.raises(glmle.DataError, match="removed"):
        fit.anova()


def test_a_limit_and_a_plain_function_survive(data):
    data.loc[data.g == "a", "count"] = 0
    with pytest.warns(glmle.SeparationWarning):
        fit = build("negative_binomial", data, "x + I(2 * x) + g").fit()
    function = glmle.maximize(lambda p: -np.sum((p - 1) ** 2), [0, 0])

    assert reloaded(fit).predict(data).equals(fit.predict(data))
    assert str(reloaded(function).summary()) == str(function.summary())


def irregular_fits(data):
    separated = data.assign(binary=np.where(data.g == "a", data.x > 0.2, data.binary))
    calm = data.assign(count=data.binary * (data.g != "a"), year=np.arange(len(data)) % 30 + 1990)
    return {
        "limit": lambda: build("logit", separated, "x * g + I(2 * z) + z").fit(),
        "poisson_limit": lambda: build("negative_binomial", calm).fit(),
        "edge": lambda: glmle.GLM.from_formula("binary ~ x", data, family="binomial", link="log").fit(),
        "firth": lambda: build("probit", data).fit(penalty="firth"),
        "irls": lambda: build("glm_gamma", data).fit(method="irls"),
        "cubic": lambda: build("heteroskedastic_tobit", calm, "year + I(year**2) + I(year**3)").fit(),
        "weighted": lambda: build("glm_gaussian", data, "center(x)", freq_weights=data.f - 1, weights="w").fit(),
    }, calm


@pytest.mark.filterwarnings("ignore::glmle.SeparationWarning")
@pytest.mark.parametrize("name", ["limit", "poisson_limit", "edge", "firth", "irls", "cubic", "weighted"])
def test_what_a_file_leaves_out_is_recomputed_from_its_rows(data, name):
    fits, rows = irregular_fits(data)
    fit = fits[name]()
    loaded, bare, new = reloaded(fit), loaded_from(saved(fit, remove_data=True)), rows.assign(x=rows.x[::-1].values / 3)

    for each in (loaded, bare):
        assert str(each.summary()) == str(fit.summary())
        assert_allclose(each.trace, fit.trace, rtol=1e-12)
        assert_allclose(*(one.get_prediction(new).summary_frame() for one in (each, fit)), rtol=1e-10)
    assert_allclose(*(each.get_robustcov_results("observed").bse for each in (loaded, fit)), rtol=1e-6)
    assert_allclose(*(each.conf_int(method="profile", params=[0, 1]) for each in (loaded, fit)), rtol=1e-6)
    assert_allclose(*(each.drop1() for each in (loaded, fit)), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    "term",
    ["x.shift()", "z.rank()", "I(x - x.mean())", "x.groupby(g).transform('max')", "C(x.diff() > 0)", "u.cat.codes"],
)
def test_terms_that_looked_at_rows_which_are_not_saved(data, term):
    data = data.assign(z=data.z.where(data.index % 9 > 0), w=data.w.where(data.index % 7 > 0))
    data["u"] = pd.Categorical(np.where(data.w.isna(), "aa", data.g))
    fit = build("poisson", data, f"w + {term}").fit()
    loaded = reloaded(reloaded(fit))

    assert loaded.predict().equals(fit.predict()) and loaded.predict(data).equals(fit.predict(data))
    assert_allclose(loaded.model.fit().params, fit.params, rtol=1e-10)
    assert "dropped for missing values" in str(loaded.summary())
    for groups in (data.firm.to_numpy(), data.firm):
        assert_allclose(*(each.get_robustcov_results("cluster", groups=groups).bse for each in (loaded, fit)))


def test_the_fitted_rows_alone_do_not_pass_for_the_data_that_gave_a_rank(data):
    data.loc[::3, "z"] = np.nan
    loaded = reloaded(build("poisson", data, "z + x.rank()").fit())

    for other in (data.dropna(), data.assign(x=data.x + 1)):
        with pytest.raises(glmle.DataError, match="depends on other rows"):
            loaded.predict(other)


def codes_of(labels):
    return labels.cat.codes


@pytest.mark.parametrize("term", ["I(z * (grade < 'bb'))", "codes_of(grade)"])
def test_a_term_keeps_the_unused_categories_that_it_needs(data, term):
    data["grade"] = pd.Categorical(data.g, ["a", "b", "bb", "c"], ordered=True)
    fit = build("poisson", data, term).fit()
    loaded = reloaded(fit)

    assert loaded.predict(data).equals(fit.predict(data))
    assert_allclose(loaded.get_margeff().margeff, fit.get_margeff().margeff)


def test_odd_columns_survive(data):
    data = data.assign(lists=[[0] * k for k in data.k], **{"a b": data.w.astype("Float32")}).rename(columns={"z": 7})
    fit = build("poisson", data, "np.log(Q(7)) + center(Q('a b')) + lists.str.len()", offset=data.o.to_numpy()).fit()
    loaded = reloaded(fit)

    assert loaded.predict(data, offset=0).equals(fit.predict(data, offset=0))
    assert_allclose(loaded.model.fit().params, fit.params, rtol=1e-10)


def test_a_failed_save_leaves_the_earlier_file(data, tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError(28, "No space left on device")

    (file := tmp_path / "fit").write_text("earlier")
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(OSError, match="No space.*fit'"):
        build("logit", data).fit().save(file)

    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")
def test_saving_keeps_a_link_and_a_private_mode(data, tmp_path):
    (file := tmp_path / "fit").touch(0o600)
    (link := tmp_path / "latest").symlink_to(file)
    build("logit", data).fit().save(link)

    assert link.is_symlink() and file.stat().st_mode & 0o777 == 0o600
    assert glmle.MLEResults.load(str(file)).nobs == len(data)


def test_a_cut_or_foreign_file_is_refused_by_name(data, tmp_path):
    fit, file = build("logit", data).fit(), tmp_path / "unsound"
    whole = saved(fit)
    cuts = [whole[:end] for end in [*range(0, len(whole), 397), -1]]
    foreign = [data.to_csv().encode(), b"\x89PNG\r\n", pickle.dumps({"format": 2}), pickle.dumps(fit.model)]

    for content in [*cuts, *foreign, whole.replace(b"equations", b"equationz")]:
        file.write_bytes(content)
        with pytest.raises(glmle.DataError, match="unsound"):
            glmle.MLEResults.load(file)
    with pytest.raises(FileNotFoundError):
        glmle.MLEResults.load(tmp_path / "absent")


def test_a_wide_fit_is_the_size_of_one_triangle():
    rows = {"y": np.random.default_rng(0).normal(size=3000), "g": np.arange(3000) % 600}
    fit = glmle.GLM.from_formula("y ~ C(g)", rows).fit()

    assert len(saved(fit, remove_data=True)) < 1.1 * 8 * 600**2 / 2


def test_names_stay_text_in_a_spreadsheet(data):
    names = ["=1+1", "+x", "-2", "@SUM(A1)", " =x", "a;=b", "a,\n=b"]
    exog = pd.DataFrame(np.random.default_rng(0).normal(size=(len(data), 7)), columns=names)
    fit = glmle.Logit(data.binary.rename("=y"), exog.assign(**{"b,=c\n=d": exog["+x"]})).fit()

    for report in (glmle.table([fit]), fit.summary(), fit.summary(style="r"), fit.get_margeff().summary()):
        cells = [cell for row in csv.reader(io.StringIO(report.as_csv())) for cell in row]
        risky = [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]
        assert {"'=1+1", "'-2", "a;'=b"} <= {*cells}
        assert risky and all(float(cell.rstrip("*")) <= 0 for cell in risky)


def test_an_update_of_a_loaded_fit_refuses_what_needs_the_rows_left_out(data):
    data = data.assign(z=data.z.mask(data.k == 1), weight=1.0 + data.k)
    design = {"cov_type": "survey", "cov_kwds": {"groups": "firm"}}
    fit = glmle.Logit.from_formula("binary ~ x + z", data, subset="firm > 3", sampling_weights="weight").fit(**design)
    loaded, robust = reloaded(fit), {"cov_type": "HC0"}
    larger = loaded.update(". ~ . + I(x^2)", **robust)

    assert_allclose(larger.bse, fit.update(". ~ . + I(x^2)", **robust).bse)
    assert loaded.update(". ~ . - z", same_rows=True, **robust).nobs == fit.nobs
    for change in ({"formula": ". ~ . - z"}, {"subset": "x > 0"}):
        with pytest.raises(glmle.DataError, match="could bring back"):
            loaded.update(**change, **robust)
    for each in (loaded, larger, loaded_from(saved(larger, keep="firm"))):
        with pytest.raises(glmle.DataError, match="Survey errors need the rows"):
            each.update(". ~ . + I(x^3)", **design)
    for groups in (data.firm[::-1], data.firm.to_numpy()):
        expected = larger.get_robustcov_results("cluster", groups="firm").bse
        assert_allclose(larger.get_robustcov_results("cluster", groups=groups).bse, expected)
