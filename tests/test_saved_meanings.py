"""A fit saved by 0.1.0 keeps the meaning that it had, wherever a default has since changed.

The files in `saved/format1/meanings` were written by running this file with glmle 0.1.0, and are never regenerated.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catalogue import make_data
from numpy.testing import assert_allclose

import glmle

FOLDER = Path(__file__).parent / "saved" / "format1" / "meanings"


class Ridge(glmle.Poisson):
    """0.1.0 ignored this penalty."""

    def loglike(self, params):
        return super().loglike(params) - 50 * np.sum(np.square(params))


def meanings_data():
    data = make_data(60, seed=3)
    row = np.arange(len(data))
    data = data[["x", "z", "g", "flag", "k", "w", "o", "binary", "count", "real", "hours", "positive"]]
    return data.assign(
        answer=pd.Categorical(np.where(data.binary == 1, "yes", "no"), ["yes", "no"]),
        status=pd.Categorical(np.where(data.binary == 1, "dead", "alive"), ["dead", "alive"]),
        coded=pd.Categorical(data.binary, [1, 0]),
        other=row % 3 == 0,
        commas=np.array(["1,5", "2,5", "3,25"])[row % 3],
        sex=np.array(["male", "Male", "female", "female "])[row % 4],
        code=np.array(["1", "2", "3"])[row % 3],
        gappy=data.z.where(row % 7 != 0),
        narrow=np.maximum(data.real, 0.1).astype(np.float32),
        a=row % 5,
        b=row // 12,
        name=[f"person {k}" for k in row],
    ).set_axis(row + 100)


def new_rows():
    rows = meanings_data().iloc[[0, 3, 7, 9, 14, 22]]
    return rows.assign(x=rows.x / 2, flag=[True, True, False, True, True, False])


def clustered(groups):
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups}, "use_t": True}


# The class, the formula, the model's options and those of the fit.
CASES = {
    "later_category": (glmle.Logit, "answer ~ x", {}, {}),
    "later_label": (glmle.Logit, "status ~ x", {}, {}),
    "later_number": (glmle.Logit, "coded ~ x", {}, {}),
    "left_minus": (glmle.Normal, "real - z ~ x", {}, {}),
    "boolean_sum": (glmle.Poisson, "count ~ x + I(flag + other)", {}, {}),
    "comparison_sum": (glmle.Poisson, "count ~ I(((x > 0) + (z > 2)) * w)", {}, {}),
    "scale": (glmle.Poisson, "count ~ scale(x) + I(scale(z) ** 2) + scale(w, ddof=1)", {}, {}),
    "decimal_commas": (glmle.Poisson, "count ~ x + commas", {}, {}),
    "case_and_spaces": (glmle.Poisson, "count ~ x * sex", {}, {}),
    "label_and_number": (glmle.Poisson, "count ~ I(x + (code == 1)) + I(z * (g != 'A'))", {}, {}),
    "subset_of_labels": (glmle.Poisson, "count ~ x", {"subset": "(code != 1) & (g != 'b')"}, {}),
    "untaken_branch": (glmle.Poisson, "count ~ x + np.where(flag, z, gappy) + np.fmin(w, gappy)", {}, {}),
    "missing_subset": (glmle.Poisson, "count ~ x", {"subset": "~(gappy > 2.5)"}, {}),
    "missing_subset_unequal": (glmle.Poisson, "count ~ x", {"subset": "gappy != 2"}, {}),
    "float32_limit": (glmle.Tobit, "narrow ~ x", {"left": 0.1}, {}),
    "float32_comparison": (glmle.Poisson, "count ~ I(x * (narrow > 0.1))", {}, {}),
    "groups_sum": (glmle.Poisson, "count ~ x", {}, clustered("a + b")),
    "cluster_t": (glmle.GLM, "real ~ x + z", {}, clustered("a")),
    "two_way_t": (glmle.GLM, "real ~ x + z", {}, clustered(["a", "b"])),
    "fractional_weights": (glmle.GLM, "binary ~ x", {"family": "binomial", "weights": "w"}, {}),
    "firth": (glmle.Logit, "binary ~ x + g", {}, {"penalty": "firth"}),
    "whole_frame": (glmle.Poisson, "count ~ gappy + I(x - x.mean())", {"subset": "k > 1"}, {}),
    "lag": (glmle.Poisson, "count ~ x.shift() + z.rank()", {"subset": "k > 1"}, {}),
    "splines": (glmle.Poisson, "count ~ cr(x, df=3, constraints='center') + center(w) + cc(z, df=3) - 1", {}, {}),
    "tensor": (glmle.Poisson, "count ~ te(cr(x, df=3), cr(z, df=3), constraints='center')", {}, {}),
    "edge": (glmle.GLM, "binary ~ x", {"family": "binomial", "link": "log"}, {}),
    "irls": (glmle.GLM, "positive ~ x + g", {"family": "gamma", "link": "log"}, {"method": "irls"}),
    "own_loglike": (Ridge, "count ~ x", {}, {}),
}


def figures(name, fit):
    refit = fit.model.fit(**{key: value for key, value in CASES[name][3].items() if key in ("penalty", "method")})
    found = {"nobs": fit.nobs, "params": fit.params, "bse": fit.bse, "pvalues": fit.pvalues, "llf": fit.llf}
    found |= {"intervals": fit.conf_int(), "fitted": fit.predict(), "rows": fit.predict().index}
    found |= {"endog": fit.model.endog, "refit": refit.params, "refit_nobs": refit.nobs, "refit_llf": refit.llf}
    if name != "lag":
        found |= {"predicted": fit.predict(new_rows()), "se": fit.get_prediction(new_rows()).se}
    if name != "edge":
        found["by_unread_column"] = fit.get_robustcov_results("cluster", groups="name").bse
    if fit.cov_type != "cluster":
        found["profile"] = fit.conf_int(method="profile", params=[1])
    if name == "whole_frame":
        found["by_array_of_all_rows"] = fit.get_robustcov_results("cluster", groups=np.arange(60) % 9).bse
    return {key: np.asarray(values).tolist() for key, values in found.items()}


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_a_saved_fit_keeps_its_meaning(name, saved_again, tmp_path):
    expected = json.loads((FOLDER / "expected.json").read_text())[name]
    fit = glmle.MLEResults.load(FOLDER / f"{name}.pickle")
    if saved_again:
        fit.save(tmp_path / "fit", keep="name")
        fit = glmle.MLEResults.load(tmp_path / "fit")
    found = figures(name, fit)

    assert found.keys() == expected.keys()
    for key, values in expected.items():
        assert_allclose(found[key], values, rtol=1e-6, atol=1e-9, err_msg=key)


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name][3].get("cov_type") is None])
def test_an_update_keeps_the_meaning_too_or_is_refused(name):
    fit = glmle.MLEResults.load(FOLDER / f"{name}.pickle")
    if name in ("left_minus", "decimal_commas", "case_and_spaces"):
        with pytest.raises(glmle.DataError):
            fit.update()
    else:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A binomial GLM reads weights")
            assert_allclose(fit.update().params, fit.params, rtol=1e-6)


def save_all():
    fits = {}
    for name, (cls, formula, options, how) in CASES.items():
        fits[name] = cls.from_formula(formula, meanings_data(), **options).fit(**how)
    FOLDER.mkdir()
    for name, fit in fits.items():
        fit.save(FOLDER / f"{name}.pickle")
    (FOLDER / "expected.json").write_text(json.dumps({name: figures(name, fit) for name, fit in fits.items()}) + "\n")


if __name__ == "__main__":
    # Imported under its own name, so that `Ridge` is saved under it.
    import test_saved_meanings

    warnings.simplefilter("error")
    test_saved_meanings.save_all()
