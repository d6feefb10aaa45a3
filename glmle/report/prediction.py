"""What `get_prediction` returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from glmle.arrays import Array


class Prediction:
    """Predictions with their standard errors.

    Attributes
    ----------
    predicted, se : Series
        Also under statsmodels' GLM names, ``predicted_mean`` and ``se_mean``.
    """

    def __init__(self, frame_at: Callable[[float], Any]) -> None:
        self._frame_at, self._usual = frame_at, frame_at(0.05)

    def summary_frame(self, alpha: float = 0.05) -> Any:
        """The columns ``predicted``, ``se``, ``ci_lower`` and ``ci_upper``. Intervals stay in the quantity's range."""
        return self._usual.copy() if alpha == 0.05 else self._frame_at(alpha)

    def conf_int(self, alpha: float = 0.05) -> Array:
        """The intervals, as two columns."""
        return self.summary_frame(alpha)[["ci_lower", "ci_upper"]].values

    @property
    def predicted(self) -> Any:
        return self._usual["predicted"]

    @property
    def se(self) -> Any:
        return self._usual["se"]

    predicted_mean, se_mean = predicted, se

    def __repr__(self) -> str:
        return repr(self._usual)

    def _repr_html_(self) -> str:
        return self._usual._repr_html_()
