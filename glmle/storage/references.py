"""A user's modules, functions and classes, which are saved by the names that import them."""

from __future__ import annotations

import enum
import importlib
import sys
from functools import reduce
from types import ModuleType
from typing import Any

from glmle.design.expression import Unavailable

# A library's public name outlasts that of the module which defines it.
PUBLIC_HOMES = ("numpy", "scipy.special", "scipy.stats", "patsy")


def import_name(value: Any) -> str | None:
    """The name by which a module, class or function can be imported again."""
    if isinstance(value, ModuleType):
        return value.__name__
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", "")
    for home in (*PUBLIC_HOMES, getattr(value, "__module__", None)):
        if (module := sys.modules.get(home or "")) is None:
            continue
        if vars(module).get(name) is value:
            return f"{home}:{name}"
        # Distributions and patsy's transforms go by other names than their own.
        if alias := next((key for key, each in vars(module).items() if each is value), None):
            return f"{home}:{alias}"
    if isinstance(value, enum.Enum):
        return _member_name(type(value), value.name)
    if hasattr(value, "__self__"):
        return _member_name(value.__self__, value.__name__)
    # A member of a class, or a function that its module loads on demand.
    home = getattr(value, "__module__", None)
    return f"{home}:{name}" if name and home in sys.modules and imported(f"{home}:{name}") is value else None


def _member_name(owner: Any, member: str) -> str | None:
    name = None if owner is None else import_name(owner)
    return f"{name}.{member}" if name and ":" in name else None


def imported(name: str) -> Any:
    module, _, path = name.partition(":")
    try:
        return reduce(getattr, filter(None, path.split(".")), importlib.import_module(module))
    except (ImportError, AttributeError):
        return Unavailable(f"{name.replace(':', '.')} could not be imported when this fit was loaded.")


def instance_of(class_name: str, attributes: dict[str, Any]) -> Any:
    cls = imported(class_name)
    if isinstance(cls, Unavailable):
        return cls
    instance = cls.__new__(cls)
    vars(instance).update(attributes)
    return instance
