"""Frames as sources of rows. A column holds one number a row, or one vector."""

import math
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any

import narwhals as nw
import numpy as np
from narwhals import dependencies

from birch._input.arrays import Reader, Source
from birch._input.cells import NUMBER_KINDS, BadCell, as_floats
from birch._input.series import open_column

_INTEGERS = (nw.Int8, nw.Int16, nw.Int32, nw.Int64, nw.UInt8, nw.UInt16, nw.UInt32, nw.UInt64)
_FLOAT_TYPES: dict[type, type] = {
    **dict.fromkeys((*_INTEGERS, nw.Boolean, nw.Float64), np.float64),
    nw.Float32: np.float32,
}


def open_frame(X: Any) -> Source | None:
    """Return the source for a frame or a series, and None for anything else."""
    if pa := dependencies.get_pyarrow():  # narwhals knows only Arrow's chunked containers
        if isinstance(X, pa.RecordBatch):
            X = pa.Table.from_batches([X])
        elif isinstance(X, pa.Array):
            X = pa.chunked_array([X])
    if dependencies.is_into_dataframe(X):
        return Frame(nw.from_native(X, eager_only=True))
    if dependencies.is_into_series(X):
        return open_column(nw.from_native(X, series_only=True))
    if dependencies.is_dask_dataframe(X):
        raise ValueError("The shape of a Dask frame is not known. Use birch.dask.")
    if is_query(X):
        raise ValueError("The shape of a lazy query is not known. Use fit_batches, or collect it.")
    return None


def is_query(X: Any) -> bool:
    """Return whether X is a lazy frame that its library can stream."""
    return dependencies.is_polars_lazyframe(X) or dependencies.is_duckdb_relation(X)


class Frame(Source):
    """Parts side by side: each run of columns of plain numbers, and each other column."""

    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self._frame = frame
        self._parts: list[Source] = []
        self._vectors: dict[int, int] = {}  # from a column's position to its width
        float_types, start = _float_types(frame), 0
        self.is_plain = all(float_types)
        for is_plain, run in groupby(float_types, key=bool):
            types = list(run)
            stop = start + len(types)
            if is_plain:
                block = frame if self.is_plain else frame[:, start:stop]
                self._parts.append(_Numbers(block, set(types) == {np.float32}))
            else:
                for position in range(start, stop):
                    self._parts.append(column := open_column(frame[:, position]))
                    if len(column.shape) == 2:
                        self._vectors[position] = column.shape[1]
            start = stop
        self.shape = len(frame), sum(map(_width, self._parts))

    @property
    def is_float32(self) -> bool:
        return all(part.is_float32 for part in self._parts)

    @property
    def names(self) -> np.ndarray | None:
        types = {type(name).__qualname__ for name in self._frame.columns}
        if "str" not in types:
            return None
        if len(types) > 1:
            raise TypeError(
                "Feature names are only supported if all input features have string names, but "
                f"your input has {sorted(types)} as column name types. Convert them all to "
                "strings, with X.columns = X.columns.astype(str) for example."
            )
        return np.array(self._per_feature("{}[{}]".format), dtype=object)

    @property
    def is_uint8(self) -> bool:
        if len(self._parts) == 1 and self._vectors:
            return self._parts[0].is_uint8
        return all(kind == nw.UInt8 for kind in self._frame.schema.dtypes())

    def frame_of(self, columns: dict[str, np.ndarray]) -> Any:
        return nw.from_dict(columns, backend=self._frame.implementation).to_native()

    def describe_column(self, column: int) -> str:
        return f"column {column} ({self._per_feature(lambda name, _: name)[column]!r})"

    def _per_feature(self, name_in_vector: Callable[[str, int], str]) -> list[str]:
        names = list(self._frame.columns)
        for position, width in reversed(self._vectors.items()):
            name = names[position]
            names[position : position + 1] = [name_in_vector(name, i) for i in range(width)]
        return names

    def reader(self) -> Reader:
        readers = [part.reader() for part in self._parts]
        if len(readers) == 1 and len(self._parts[0].shape) == 2:
            return readers[0]
        return partial(self._read_parts, readers)

    def _read_parts(self, readers: list[Reader], span: slice) -> np.ndarray:
        arrays = []
        try:
            for read in readers:
                arrays.append(read(span))
        except BadCell as bad:
            raise bad.moved(columns=sum(map(_width, self._parts[: len(arrays)]))) from None
        return np.ascontiguousarray(np.column_stack(arrays))


class _Numbers(Source):
    """Columns of plain numbers, which their library converts together."""

    def __init__(self, frame: nw.DataFrame[Any], is_float32: bool) -> None:
        self.shape, self._frame, self._is_float32 = frame.shape, frame, is_float32

    @property
    def is_float32(self) -> bool:
        return self._is_float32

    def reader(self) -> Reader:
        return self._read

    def _read(self, span: slice) -> np.ndarray:
        frame, is_whole = self._frame, span == slice(0, self.shape[0])
        if frame.implementation.is_pandas():  # narwhals would box mixed and nullable types
            part = frame.to_native() if is_whole else frame.to_native().iloc[span]
            dtype = np.float32 if self._is_float32 else np.float64
            return as_floats(part.to_numpy(dtype, na_value=np.nan))
        return as_floats((frame if is_whole else frame[span]).to_numpy())


def _width(part: Source) -> int:
    return math.prod(part.shape[1:])


def _float_types(frame: nw.DataFrame[Any]) -> list[type | None]:
    """Return for each column the floats that it is read as, or None unless it is plain numbers."""
    if frame.implementation.is_pandas():  # translating its types takes longer than reading it
        return list(map(_float_type_in_pandas, frame.to_native().dtypes.tolist()))
    return [_FLOAT_TYPES.get(type(dtype)) for dtype in frame.schema.values()]


def _float_type_in_pandas(dtype: Any) -> type | None:
    if dtype.kind not in NUMBER_KINDS:
        return None
    return np.float32 if getattr(dtype, "numpy_dtype", dtype).type is np.float32 else np.float64
