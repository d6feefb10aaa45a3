"""The continuous laws, by name."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real

import numpy as np

from glmle.distributions.continuous.gamma import GammaLaw
from glmle.distributions.continuous.gengamma import GeneralisedGamma
from glmle.distributions.continuous.gompertz import Gompertz
from glmle.distributions.continuous.law import Law
from glmle.distributions.continuous.location_scale import (
    Exponential,
    LocationScale,
    LogLocationScale,
    NormalLaw,
    Weibull,
)
from glmle.distributions.continuous.standard import GumbelMin, Logistic, Normal, StudentT
from glmle.errors import DataError, check_choice


def _student_t(df: float) -> Law:
    if not isinstance(df, Real) or not 0 < float(df) < np.inf:
        raise DataError(f"df={df!r} is not a positive, finite number.")
    return LocationScale(f"t({float(df):g})", StudentT(float(df)))


_BUILDERS: dict[str, Callable[[float], Law]] = {
    "normal": lambda df: NormalLaw("normal", Normal(), "mean"),
    "logistic": lambda df: LocationScale("logistic", Logistic()),
    "t": _student_t,
    "gumbel_min": lambda df: LocationScale("gumbel_min", GumbelMin()),
    "lognormal": lambda df: LogLocationScale("lognormal", Normal(), "median"),
    "loglogistic": lambda df: LogLocationScale("loglogistic", Logistic(), "median"),
    "weibull": lambda df: Weibull("weibull", GumbelMin()),
    "exponential": lambda df: Exponential("exponential", GumbelMin()),
    "gamma": lambda df: GammaLaw(),
    "gengamma": lambda df: GeneralisedGamma(),
    "gompertz": lambda df: Gompertz(),
}

LAWS = tuple(_BUILDERS)


def make_law(name: str, df: float = 4.0) -> Law:
    """The law of this name. Only Student's t reads `df`."""
    check_choice("dist", name, LAWS)
    return _BUILDERS[name](df)
