"""Tests, in the objects that statsmodels' users expect."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from glmle.arrays import Array

__all__ = ["ContrastResults", "WaldTestResults", "each_test", "joint_test", "table_of_tests"]


def each_test(effects: Array, errors: Array, values: Array, df: float | None) -> ContrastResults:
    """That each effect has its value: t tests, or z tests if there are no degrees of freedom."""
    with np.errstate(all="ignore"):
        statistics = (effects - values) / errors
    if df is None:
        return ContrastResults(effect=effects, statistic=statistics, sd=errors, df_denom=None, distribution="norm")
    return ContrastResults(effect=effects, t=statistics, sd=errors, df_denom=df)


def joint_test(statistic: float, count: int, df: float | None) -> ContrastResults:
    """A chi-square statistic of `count` constraints, as an F test if there are degrees of freedom."""
    if df is None:
        return ContrastResults(
            chi2=statistic, df_denom=count, statistic=statistic, distribution="chi2", distargs=(count,)
        )
    return ContrastResults(F=statistic / max(count, 1), df_denom=df, df_num=count)


def table_of_tests(tests: Mapping[str, tuple[float, int]], df: float | None) -> WaldTestResults:
    """Several joint tests, each given as its chi-square statistic and its number of constraints."""
    results = [(joint_test(statistic, count, df), count) for statistic, count in tests.values()]
    rows = [[test.statistic, float(test.pvalue), count] for test, count in results]
    table = pd.DataFrame(rows, index=list(tests), columns=["statistic", "pvalue", "df_constraint"])
    if df is None:
        return WaldTestResults(None, "chi2", None, table=table)
    return WaldTestResults(None, "F", None, table=table.assign(df_denom=df))
