"""One column of pandas, Polars or Arrow as a source, of single cells or of vectors."""

from typing import Any

import narwhals as nw
import numpy as np
from narwhals import dependencies

from birch._input.arrays import List, Reader, Source
from birch._input.cells import TEXT_OR_TIME_ADVICE, BadCell, as_floats, cell_shape, rows_as_floats


def open_column(series: nw.Series[Any]) -> Source:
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

    library: Any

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

    @property
    def is_uint8(self) -> bool:
        kind = nw.from_native(self._column, series_only=True).dtype
        return bool(getattr(kind, "inner", kind) == nw.UInt8)

    def frame_of(self, columns: dict[str, np.ndarray]) -> Any:
        return nw.from_dict(columns, backend=self.library).to_native()

    def reader(self) -> Reader:
        return lambda span: as_floats(self._cells(span))


class _PandasColumn(_Column):
    library = "pandas"

    def _cells(self, span: slice) -> np.ndarray:
        return np.asarray(self._column.array[span])


class _PolarsColumn(_Column):
    library = "polars"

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
    library = "pyarrow"

    def _cell_shape(self) -> tuple[int, ...]:
        import pyarrow as pa

        kind = self._decoded(self._column[:0]).type
        is_list = hasattr(kind, "value_type") and not pa.types.is_map(kind)
        return cell_shape(cell.as_py() for cell in self._column) if is_list else ()

    def _cells(self, span: slice) -> np.ndarray:
        import pyarrow.compute as pc

        part = self._decoded(self._column[span])
        if getattr(part.type, "extension_name", None) == "pandas.period":  # stored as integers
            raise BadCell("a period of time", TEXT_OR_TIME_ADVICE)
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
