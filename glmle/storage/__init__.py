"""The saved form of models and fits, which docs/saving.md describes.

A *document* is a dict in that schema. Its keys are the format, so none may change, whatever becomes of the classes that
they fill. An older format is upgraded to a document before any object is built.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from glmle.errors import DataError
from glmle.storage import format1
from glmle.storage.plain import pack, unpack

FORMAT = 2


@dataclass
class Saved:
    """Pickles as a document of plain data, and is unpickled as the model or the fit that it describes."""

    document: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        import glmle

        return glmle._restore, ({"format": FORMAT} | pack(self.document),)


def document_of(state: dict[str, Any]) -> dict[str, Any]:
    """What a pickle of any format holds, in today's schema."""
    version = state.get("format")
    if version not in (1, FORMAT):
        raise DataError(f"This was saved in format {version}, and this glmle reads up to {FORMAT}. Upgrade glmle.")
    return format1.upgrade(state) if version == 1 else unpack(state)
