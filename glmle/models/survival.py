"""R's `Surv()` on the left of a formula, as the responses and options that say the same."""

from __future__ import annotations

from typing import Any

from glmle.design.binding import Labelled
from glmle.design.tokens import call_of, spelling, tokenize
from glmle.errors import DataError

ARGUMENTS = ("time", "time2", "event", "type")
# How many of time, time2 and event each type takes.
TYPES = {"right": (1, 2), "left": (2,), "counting": (3,), "interval": (3,), "interval2": (2,)}


def read_surv(text: str) -> tuple[list[str | Labelled], dict[str, Any]] | None:
    """The responses and the options, or None if the text is not a call of `Surv`."""
    function, arguments = call_of(tokenize(text)) if text.startswith("Surv") else ("", [])
    if function != "Surv":
        return None
    given = {each[0].text: spelling(each[2:]) for each in arguments if each[1:] and each[1].text == "="}
    unnamed = [spelling(each) for each in arguments if not (each[1:] and each[1].text == "=")]
    given |= dict(zip([name for name in ARGUMENTS if name not in given], unnamed))
    if len(given) < len(arguments) or "time" not in given or not given.keys() <= set(ARGUMENTS):
        raise DataError(f"{text} must have a time, and may have only {', '.join(ARGUMENTS[1:])} besides.")
    values = [given[name] for name in ARGUMENTS[:3] if name in given]
    kind = given.get("type", "counting" if len(values) == 3 else "right").strip("'\"")
    if kind not in TYPES:
        raise DataError(f"The type of {text} is not one of {', '.join(TYPES)}.")
    if len(values) not in TYPES[kind]:
        raise DataError(f"{text} has {len(values)} values, but type={kind!r} takes {TYPES[kind][-1]}.")

    if kind == "interval2":
        return list(values), {}
    if kind == "interval":
        listed = ", ".join(values)
        return [Labelled(values[0], f"Surv.lower({listed})"), Labelled(values[1], f"Surv.upper({listed})")], {}
    if len(values) == 1:
        return list(values), {"event": 1}
    options: dict[str, Any] = {"event": Labelled(values[-1], f"Surv.event({values[-1]})")}
    if kind == "left":
        options["side"] = "left"
    if kind == "counting":
        options["truncate_left"] = Labelled(values[0], values[0])
    return [values[-2]], options
