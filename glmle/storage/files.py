"""Writing a file whole or not at all, and naming one that cannot be read."""

from __future__ import annotations

import os
import pickle
import secrets
import shutil
from pathlib import Path
from typing import Any

from statsmodels.iolib.openfile import get_file_obj

from glmle.errors import DataError

PROTOCOL = 5


def write(value: Any, destination: Any) -> None:
    """Pickle to a path or an open file. Until it has succeeded, an earlier file at the path stays as it was."""
    path = Path(destination) if isinstance(destination, str | os.PathLike) else None
    if path is None or (path.exists() and not path.is_file()):
        # A stream, a pipe or a device cannot be replaced.
        with get_file_obj(destination, "wb") as stream:
            pickle.dump(value, stream, PROTOCOL)
        return
    path = path.resolve()
    if path.exists():
        # Renaming would override a file's own write protection.
        path.open("ab").close()
    draft = path.with_name(f".glmle-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            pickle.dump(value, file, PROTOCOL)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(destination)) from error
    finally:
        draft.unlink(missing_ok=True)


def read(source: Any, expected: type) -> Any:
    name = str(source) if isinstance(source, str | os.PathLike) else getattr(source, "name", "The file")
    with get_file_obj(source, "rb") as file:
        try:
            value = pickle.load(file)
        except (DataError, OSError):
            raise
        except Exception as error:
            # What is not a pickle can fail in any way.
            cause = f"{type(error).__name__}: {error}"
            raise DataError(f"{name} is cut short, damaged, or not a saved glmle fit ({cause}).") from error
    if not isinstance(value, expected):
        raise DataError(f"{name} holds a {type(value).__module__}.{type(value).__name__}, not a glmle fit.")
    return value
