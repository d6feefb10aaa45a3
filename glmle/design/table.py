"""The user's data as named columns that later edits cannot reach."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.design.values import LARGEST_EXACT, plain_array, with_usual_dtype
from glmle.design.watch import FEWEST_ROWS_FOR_THREADS, Watch
from glmle.errors import DataError, MissingColumnError, suggestion
from glmle.parallel import thread_map

ALWAYS_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3
# Up to this many rows, a copy of each column costs less than watching it would.
MOST_ROWS_COPIED = 20_000


def library_of(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def copies_on_write() -> bool:
    return ALWAYS_COPIES_ON_WRITE or pd.options.mode.copy_on_write is True


def _from_polars(series: Any) -> pd.Series:
    if series.dtype.is_numeric() and not series.dtype.is_decimal() and not series.null_count():
        return pd.Series(series.to_numpy(), name=series.name, copy=False)
    if series.dtype.is_integer():
        return series.to_pandas(use_pyarrow_extension_array=True)
    # A polars Categorical, unlike an Enum, has no order of its own.
    return (series.cast(str) if str(series.dtype).startswith("Categorical") else series).to_pandas()


def _frame_of(data: Any) -> pd.DataFrame:
    """From a dict of columns or of one row's values, or from a structured array."""
    columns = data if isinstance(data, Mapping) else {}
    is_one_row = isinstance(data, Mapping) and all(np.ndim(value) == 0 for value in columns.values())
    try:
        frame = pd.DataFrame(data, index=[0] if is_one_row else None, copy=True)
    except ValueError as error:
        raise DataError(f"The data do not form a table: {error}.") from error
    for name, values in columns.items():
        # pandas makes floats of integers that have a gap among them.
        if isinstance(values, list | tuple) and frame[name].dtype == float and frame[name].abs().max() >= LARGEST_EXACT:
            frame[name] = plain_array(np.array(values, dtype=object))
    return frame


def _is_read_in_place(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype in (np.float64, np.int64)


class Table:
    """Columns by name. They come from a pandas or polars frame, on first use, or were attached as arrays."""

    def __init__(
        self,
        frame: Any,
        index: pd.Index,
        columns: dict[str, Any] | None = None,
        rows: Array | None = None,
        is_partition: bool = False,
    ) -> None:
        """`rows` picks from the frame and the columns. A partition is one piece of a Dask DataFrame."""
        self.frame, self.index, self.rows, self.is_partition = frame, index, rows, is_partition
        self.columns = {} if columns is None else columns
        self.size = len(index)
        self.watch: Watch | None = None

    @classmethod
    def of_partition(cls, frame: pd.DataFrame) -> Table:
        return cls(frame.copy(deep=False), frame.index, is_partition=True)

    @classmethod
    def of(cls, data: Any) -> Table:
        if isinstance(data, pd.DataFrame):
            return cls(data.copy(deep=False), data.index)
        if library_of(data) == "polars":
            frame = data.collect() if hasattr(data, "collect") else data.clone()
            return cls(frame, pd.RangeIndex(frame.height))
        if isinstance(data, pd.Series):
            data = data.to_frame().T.infer_objects()
        elif isinstance(data, Mapping) or getattr(getattr(data, "dtype", None), "names", None):
            data = _frame_of(data)
        elif isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
            names = dict.fromkeys(name for row in data for name in row)
            data = _frame_of({name: [row.get(name) for row in data] for name in names})
        elif library_of(data) == "pyarrow" and hasattr(data, "column_names"):
            data = data.to_pandas(types_mapper=pd.ArrowDtype)
        else:
            raise DataError(f"The data must be a pandas or polars DataFrame or a dict, not {type(data).__name__}.")
        return cls.of(data)

    def protect(self, names: Collection[str]) -> None:
        """Keep these columns safe from edits to the arrays behind the frame: copy them, or watch the large ones."""
        copied = self.detach(names)
        arrays = {name: self.values(name) for name in names if name not in copied}
        if self.size > MOST_ROWS_COPIED:
            self.watch = Watch({name: values for name, values in arrays.items() if _is_read_in_place(values)})
        for name, values in arrays.items():
            self.columns[name] = values if self.watch and name in self.watch.columns else values.copy()

    def detach(self, names: Collection[str]) -> Collection[str]:
        """Copy those of these columns in which pandas would let edits to the frame itself show through."""
        if not isinstance(self.frame, pd.DataFrame) or copies_on_write():
            return ()
        exposed = [name for name in names if name in self.frame.columns]
        if self.size > FEWEST_ROWS_FOR_THREADS:
            self.columns |= zip(exposed, thread_map(lambda column: column.copy(), list(map(self.column, exposed))))
        elif 2 * len(exposed) > self.frame.shape[1]:
            # One copy of the whole is much quicker than one of each column.
            self.frame = self.frame.copy()
            self.columns = {name: values for name, values in self.columns.items() if name not in exposed}
        else:
            self.columns |= {name: self.column(name).copy() for name in exposed}
        return set(exposed)

    def __contains__(self, name: str) -> bool:
        return name in self.columns or (self.frame is not None and name in self.frame.columns)

    @property
    def names(self) -> list[Any]:
        return list(dict.fromkeys([*(() if self.frame is None else self.frame.columns), *self.columns]))

    def column(self, name: str) -> Any:
        """A Series or an array."""
        values = self.columns.get(name)
        if values is None:
            values = self.frame[name]
            if isinstance(values, pd.DataFrame):
                raise DataError(f"The data have more than one column named {name!r}.")
            if not isinstance(values, pd.Series):
                values = _from_polars(values)
            if not isinstance(values.dtype, np.dtype) and (usual := with_usual_dtype(values.array)) is not values.array:
                values = pd.Series(usual, index=values.index, name=values.name, copy=False)
            self.columns[name] = values
        return values

    def values(self, name: str) -> Any:
        """The column's NumPy or pandas array, for this table's rows."""
        values = self.column(name)
        if isinstance(values, pd.Series):
            values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
        return values if self.rows is None else values[self.rows]

    def take(self, rows: Array) -> Table:
        of_frame = rows if self.rows is None else self.rows[rows]
        return Table(self.frame, self.index[rows], self.columns, of_frame, self.is_partition)

    def replacing(self, columns: Mapping[str, Any], keep: Collection[str]) -> Table:
        """These rows, with the given columns and those in `keep`."""
        kept = {name: self.values(name) for name in keep if name not in columns}
        return Table(None, self.index, {**kept, **columns}, is_partition=self.is_partition)

    def aligned(self, label: str, values: Any) -> Any:
        """A private copy of one value for each row: a Series by its index, anything else by position."""
        if library_of(values) == "polars" and not hasattr(values, "shape"):
            raise DataError(f"{label} cannot be a polars expression. Write it as text, as in 'x > 2', or select it.")
        if library_of(values) == "polars":
            values = _from_polars(values).array if len(values.shape) == 1 else values.to_numpy()
        elif isinstance(values, pd.Series | pd.DataFrame):
            if not values.index.equals(self.index):
                if not values.index.is_unique:
                    raise DataError(f"{label} has repeated index labels that differ from the data's; pass an array.")
                absent = ~self.index.isin(values.index)
                if absent.any():
                    raise DataError(f"{label} is matched by index, and has no value for {self.name_rows(absent)}.")
                values = values.reindex(self.index)
            values = values.array if values.ndim == 1 else values.to_numpy()
        if isinstance(values, np.ma.MaskedArray):
            values = np.where(values.mask, np.nan, values.data)
        elif isinstance(values, pd.arrays.NumpyExtensionArray) and not isinstance(values.dtype, pd.StringDtype):
            values = values.to_numpy()
        is_pandas = isinstance(values, pd.api.extensions.ExtensionArray)
        values = with_usual_dtype(values).copy() if is_pandas else np.array(values)
        if not values.ndim or len(values) != self.size:
            found = f"{len(values)} values" if values.ndim else f"a {type(values.item()).__name__}"
            raise DataError(f"{label} must have one value for each of the {self.size} rows, but is given {found}.")
        return values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values

    def no_column(self, name: Any, remark: str = "") -> DataError:
        """The error for a name that is not among the columns."""
        if name in self.index.names:
            return DataError(f"{name!r} is in the index, not a column. Use reset_index(), or pass its values.")
        return MissingColumnError(f"The data have no column {name!r}.{suggestion(name, self.names)}{remark}")

    def name_rows(self, mask: Array) -> str:
        """The first few of these rows, by their labels, for an error message."""
        rows = np.flatnonzero(np.broadcast_to(mask, self.size))
        listed = ", ".join(str(label) for label in self.index[rows[:5]])
        more = f" and {len(rows) - 5} more" if len(rows) > 5 else ""
        return f"row{'s' if len(rows) > 1 else ''} {listed}{more}"
