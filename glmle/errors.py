"""The errors and warnings that glmle raises."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class DataError(ValueError):
    """The data or an option cannot be used as given. The message names the column and the cause."""


class MissingColumnError(DataError):
    """A formula or an option names a column that the data lack."""


class NotFiniteError(DataError):
    """The log-likelihood is not finite where the fit has to start."""


class NoEstimateError(ValueError):
    """The likelihood has no maximum, so there is no estimate to report."""

    def __init__(self, message: str, adrift: Iterable[int] = (), separated: bool = False) -> None:
        super().__init__(message)
        # The positions of the parameters at fault, and whether separation is the cause, for the model to explain.
        self.adrift, self.separated = list(adrift), separated


class ConvergenceError(RuntimeError):
    """The method stopped short of the maximum.

    Attributes
    ----------
    trace : DataFrame
        The parameters and log-likelihood at the start and after each step.
    """

    def __init__(self, message: str, trace: Any = None) -> None:
        super().__init__(message)
        self.trace = trace


class SeparationWarning(UserWarning):
    """Some estimates are infinite, and the fit is reported at its limit."""


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the known name nearest to a misspelt one, or nothing."""
    close = get_close_matches(str(name), [str(each) for each in known], n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def check_choice(option: str, value: object, choices: Iterable[str]) -> None:
    """Refuse a value that is not one of an option's choices."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise DataError(f"{option}={value!r} is not one of {', '.join(choices)}.{suggestion(value, choices)}")


def check_keywords(where: str, given: Iterable[str], known: Iterable[str]) -> None:
    """Refuse a keyword that would otherwise be ignored."""
    known = list(known)
    for name in given:
        if name not in known:
            raise DataError(f"{where} has no option {name!r}.{suggestion(name, known)}")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called glmle, however deep within it the cause is found."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("glmle."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
