"""Frames and series as sources of rows. A column holds one number a row, or one vector."""

from bisect import bisect_right
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies

from birch._input.arrays import List, Reader, Source
from birch._input.cells import BadCell, as_floats, cell_shape, rows_as_floats


def open_frame(X: Any) -> Source | None:
    """Return the source for a frame or a series, and None for anything else."""
    if pa := dependencies.get_pyarrow():  # narwhals knows only Arrow's chunked containers
        if isinstance(X, pa.RecordBatch):
            X = pa.Table.from_batches([X])
        elif isinstance(X, pa.Array):
            X = pa.chunked_array([X])
    X = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(X, nw.LazyFrame):
        way = "birch.dask" if X.implementation.is_dask() else "fit_batches, or collect it"
        raise ValueError(f"The shape of a lazy frame is not known. Use {way}.")
    if isinstance(X, nw.Series):
        return _open_column(X)
    return Frame(X) if isinstance(X, nw.DataFrame) else None


class Frame(Source):
    """Columns side by side. Plain numbers are converted together, anything else by column."""

    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self._frame = frame
        self._dtypes = set(frame.schema.values())
        self.is_plain = all(map(_is_plain, self._dtypes))
        self.shape = frame.shape if self.is_plain else (len(frame), self._starts[-1])

    @cached_property
    def _columns(self) -> list[Source]:
        return [_open_column(series) for series in self._frame.iter_columns()]

    @cached_property
    def _starts(self) -> list[int]:
        """The first feature of each column, and then the number of features."""
        widths = (column.shape[1] if len(column.shape) == 2 else 1 for column in self._columns)
        return list(accumulate(widths, initial=0))

    @property
    def is_float32(self) -> bool:
        if self.is_plain:
            return self._dtypes == {nw.Float32()}
        return all(column.is_float32 for column in self._columns)

    @property
    def names(self) -> np.ndarray | None:
        names = self._frame.columns
        types = {type(name).__qualname__ for name in names}
        if "str" not in types:
            return None
        if len(types) > 1:
            raise TypeError(
                "Feature names are only supported if all input features have string names, but "
                f"your input has {sorted(types)} as column name types. Convert them all to "
                "strings, with X.columns = X.columns.astype(str) for example."
            )
        if not self.is_plain:
            names = [
                name if len(column.shape) == 1 else f"{name}[{index}]"
                for name, column in zip(names, self._columns, strict=True)
                for index in range(column.shape[1] if len(column.shape) == 2 else 1)
            ]
        return np.array(names, dtype=object)

    def describe_column(self, column: int) -> str:
        name = self._frame.columns[bisect_right(self._starts, column) - 1]
        return f"column {column} ({name!r})"

    def reader(self) -> Reader:
        if self.is_plain:
            return self._read_together
        return partial(self._read_by_column, [column.reader() for column in self._columns])

    def _read_together(self, span: slice) -> np.ndarray:
        part = self._frame if span == slice(0, self.shape[0]) else self._frame[span]
        if part.implementation.is_pandas():  # which would box mixed and nullable types
            dtype = np.float32 if self.is_float32 else np.float64
            return as_floats(part.to_native().to_numpy(dtype, na_value=np.nan))
        return as_floats(part.to_numpy())

    def _read_by_column(self, readers: list[Reader], span: slice) -> np.ndarray:
        parts = []
        for start, read in zip(self._starts, readers, strict=False):
            try:
                parts.append(read(span))
            except BadCell as bad:
                raise bad.moved(columns=start) from None
        return np.ascontiguousarray(np.column_stack(parts))


def _is_plain(dtype: Any) -> bool:
    is_long = dtype == nw.Int128 or dtype == nw.UInt128  # NumPy has no such type
    return (dtype.is_integer() and not is_long) or dtype.is_float() or dtype == nw.Boolean


def _open_column(series: nw.Series[Any]) -> Source:
    native = series.to_native()
    if series.implementation.is_pyarrow():
        return _ArrowColumn(native)
    if series.implementation.is_polars():
        return _PolarsColumn(native)
    if hasattr(native.dtype, "pyarrow_dtype"):
        return _ArrowColumn(native.array.__arrow_array__())
    return List(native.to_numpy()) if native.dtype == object else _PandasColumn(native)


class _Column(Source):
    """A typed column. Subclasses give the cells of a span as NumPy values."""

    def __init__(self, column: Any) -> None:
        self._column = column
        self.shape = (len(column), *self._cell_shape())

    def _cell_shape(self) -> tuple[int, ...]:
        return ()

    def _cells(self, span: slice) -> np.ndarray:
        raise NotImplementedError

    @property
    def is_float32(self) -> bool:
        try:
            return self._cells(slice(0, 1)).dtype == np.float32
        except BadCell:  # the scan will say where
            return False

    def reader(self) -> Reader:
        return lambda span: as_floats(self._cells(span))


class _PandasColumn(_Column):
    def _cells(self, span: slice) -> np.ndarray:
        return np.asarray(self._column.array[span])


class _PolarsColumn(_Column):
    def _cell_shape(self) -> tuple[int, ...]:
        pl, column = dependencies.get_polars(), self._column
        if column.dtype == pl.Array:
            return (column.dtype.size,)
        return cell_shape(column) if column.dtype == pl.List else ()

    def _cells(self, span: slice) -> np.ndarray:
        pl, part = dependencies.get_polars(), self._column[span]
        if len(self.shape) == 1:
            return self._flat(part)
        width = self.shape[1]
        if part.null_count() or (part.dtype == pl.List and (part.list.len() != width).any()):
            return rows_as_floats(part.to_list(), width)
        return self._flat(part.explode()).reshape(-1, width)

    @staticmethod
    def _flat(cells: Any) -> np.ndarray:
        if cells.dtype.is_nested():  # to_numpy would spread these over a further axis
            return np.fromiter(cells.to_list(), object)
        if cells.dtype.is_integer() or cells.dtype.is_decimal():
            cells = cells.cast(float)
        return cells.to_numpy()


class _ArrowColumn(_Column):
    def _cell_shape(self) -> tuple[int, ...]:
        if self._decoded(self._column[:0]).type.num_fields == 0:  # not nested
            return ()
        return cell_shape(cell.as_py() for cell in self._column)

    def _cells(self, span: slice) -> np.ndarray:
        import pyarrow.compute as pc

        part = self._decoded(self._column[span])
        if len(self.shape) == 1:
            return part.to_numpy(zero_copy_only=False)
        width = self.shape[1]
        if part.null_count or (pc.list_value_length(part).to_numpy() != width).any():
            return rows_as_floats(part.to_pylist(), width)
        return self._decoded(part.flatten()).to_numpy(zero_copy_only=False).reshape(-1, width)

    @classmethod
    def _decoded(cls, cells: Any) -> Any:
        """Return one plain array. Arrow's own way to NumPy loses the nulls of encoded ones."""
        import pyarrow as pa
        import pyarrow.compute as pc

        if isinstance(cells, pa.ChunkedArray):
            chunks = [cls._decoded(chunk) for chunk in cells.chunks or [pa.nulls(0, cells.type)]]
            return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
        if isinstance(cells, pa.DictionaryArray):
            return cls._decoded(cells.dictionary_decode())
        if isinstance(cells, pa.RunEndEncodedArray):
            return cls._decoded(pc.run_end_decode(cells))
        return cells.storage if isinstance(cells, pa.FixedShapeTensorArray) else cells
