"""The other tools. A contender maps data and a shape to the call to time, or is R code or a gretl command."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from shapes import Shape


class Gretl(NamedTuple):
    """X stands for the regressors. Their dummies are made in advance, as is whatever `setup` does."""

    command: str
    setup: str = ""


Contender = Callable[[pd.DataFrame, Shape], Callable[[], Any]] | str | Gretl


def arrays(data: pd.DataFrame, shape: Shape, response: str) -> tuple[Any, Any]:
    return data[response].to_numpy(), np.ascontiguousarray(sm.add_constant(data[shape.variables].to_numpy()))


def statsmodels(name: str, response: str, **options: Any) -> Contender:
    quiet = {} if name in ("ols", "glm") else {"disp": 0}
    return lambda data, shape: lambda: getattr(smf, name)(f"{response} ~ {shape.rhs}", data, **options).fit(**quiet).bse


def sklearn(kind: str, response: str, from_arrays: bool = False) -> Contender:
    """It reads no formula and gives no standard errors, so it does less than the others."""

    def prepare(data: pd.DataFrame, shape: Shape) -> Callable[[], Any]:
        from sklearn import linear_model

        if shape.terms or shape.levels > 100:
            raise NotImplementedError
        options = {"solver": "newton-cholesky", "tol": 1e-8} | (
            {"C": np.inf} if kind == "LogisticRegression" else {"alpha": 0}
        )
        estimator = getattr(linear_model, kind)(**options)
        if from_arrays:
            y, x = arrays(data, shape, response)
            return lambda: estimator.set_params(fit_intercept=False).fit(x, y)

        def run() -> Any:
            rows = data.dropna() if shape.missing else data
            return estimator.fit(pd.get_dummies(rows[shape.variables], drop_first=True, dtype=float), rows[response])

        return run

    return prepare


def glum(family: str, response: str, **options: Any) -> Contender:
    def prepare(data: pd.DataFrame, shape: Shape) -> Callable[[], Any]:
        from glum import GeneralizedLinearRegressor

        settings = {"family": family, "alpha": 0, "drop_first": True, "gradient_tol": 1e-8, "robust": False} | options
        model = GeneralizedLinearRegressor(formula=f"{response} ~ {shape.rhs}", **settings)
        return lambda: model.fit(data.dropna() if shape.missing else data, store_covariance_matrix=True)

    return prepare


def rustystats(family: str, response: str) -> Contender:
    def prepare(data: pd.DataFrame, shape: Shape) -> Callable[[], Any]:
        import polars
        import rustystats

        if shape.terms or shape.levels > 100:
            raise NotImplementedError
        frame, terms = (
            polars.from_pandas(data),
            {name: {"type": "categorical" if name == "g" else "linear"} for name in shape.variables},
        )
        return lambda: (
            rustystats.glm_dict(response=response, terms=terms, data=frame.drop_nulls(), family=family).fit().bse()
        )

    return prepare


def lifelines(kind: str) -> Contender:
    def prepare(data: pd.DataFrame, shape: Shape) -> Callable[[], Any]:
        import lifelines

        return lambda: getattr(lifelines, f"{kind}AFTFitter")().fit(data, "time", "died", formula=shape.rhs)

    return prepare


def pyfixest(family: str, response: str, absorbed: str) -> Contender:
    def prepare(data: pd.DataFrame, shape: Shape) -> Callable[[], Any]:
        import pyfixest

        fit = pyfixest.fepois if family == "poisson" else partial(pyfixest.feglm, family=family)
        return lambda: fit(f"{response} ~ {shape.rhs} | {absorbed}", data, vcov="iid", copy_data=False).se()

    return prepare


def r_glms(response: str, family: str) -> dict[str, Contender]:
    """RHS is the right side; ABSORBED is the same with the factor as a fixed effect, which gets no errors."""
    return {
        "fixest": f"feglm({response} ~ ABSORBED, d, {family}, vcov = 'iid', nthreads = 2, notes = FALSE)",
        "fastglm": f"{{f <- model.frame({response} ~ RHS, d); "
        f"fastglm(model.matrix(terms(f), f), f[[1]], {family}, method = 2)}}",
    }


def survreg(dist: str) -> Contender:
    response = "Surv(hours, hours > 0, type = 'left')" if dist == "gaussian" else "Surv(time, died)"
    return f"survreg({response} ~ RHS, d, dist = '{dist}')"


def flexsurv(dist: str) -> dict[str, Contender]:
    return {"flexsurv": f"flexsurvreg(Surv(time, died) ~ RHS, data = d, dist = '{dist}')"}


def glm_peers(family: str, response: str, estimator: str, r_family: str) -> dict[str, Contender]:
    python = {
        "scikit-learn": sklearn(estimator, response),
        "glum": glum(family, response, **({"link": "log"} if family == "gamma" else {})),
    }
    return python | {"rustystats": rustystats(family, response)} | r_glms(response, r_family)
