"""Sources of rows that have no named columns: arrays in memory or on disk, and lists."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from birch._input.cells import BadCell, as_floats, cell_shape, list_as_floats, rows_as_floats

# Twice Dask's default chunk. Only tall chunks that stand side by side make a larger band.
_MOST_BAND_BYTES = 1 << 28
# Narrower or fuller sparse rows are dealt with about as quickly if they are made dense.
_THIN_FEATURES, _THIN_SHARE = 2048, 0.02

Reader = Callable[[slice], np.ndarray]


class Source:
    """Rows of any container. A one-dimensional source holds weights, or a column of a frame."""

    shape: tuple[int, ...]

    @property
    def is_float32(self) -> bool:
        return False

    @property
    def names(self) -> np.ndarray | None:
        return None

    def describe_column(self, column: int) -> str:
        return f"column {column}"

    @property
    def is_uint8(self) -> bool:
        return False

    def bit_reader(self) -> Reader:
        """As `reader`, but bytes and booleans may stay as they are."""
        return self.reader()

    def frame_of(self, columns: dict[str, np.ndarray]) -> Any:
        return columns

    def reader(self) -> Reader:
        """Start a scan. The reader gives the floats of consecutive spans, or raises BadCell."""
        raise NotImplementedError


class Array(Source):
    """Anything with a shape and row slices."""

    def __init__(self, X: Any) -> None:
        self.shape, self._X = tuple(X.shape), X

    @property
    def is_float32(self) -> bool:
        dtype = getattr(self._X, "dtype", None)
        return isinstance(dtype, np.dtype) and dtype.char == "f"

    @property
    def is_uint8(self) -> bool:
        return getattr(self._X, "dtype", None) == np.uint8

    def bit_reader(self) -> Reader:
        is_plain = type(self._X) in (np.ndarray, np.memmap) and self._X.dtype in (np.uint8, bool)
        return np.asarray(self._X).__getitem__ if is_plain else self.reader()

    def reader(self) -> Reader:
        X = self._X
        if isinstance(X, np.ndarray):
            return lambda span: as_floats(X[span])
        if 0 not in self.shape and (chunks := _stored_chunks(X)):
            return _BandReader(X, chunks)
        return lambda span: _dense_floats(_computed(X[span]))


class Sparse(Array):
    """A sparse matrix, made dense a span at a time."""

    def reader(self) -> Reader:
        X, whole = self._csr, slice(0, self.shape[0])
        return lambda span: _dense_floats(X if span == whole else X[span])

    @cached_property
    def is_thin(self) -> bool:
        n, d = self.shape
        is_real = self._X.dtype.kind in "fiub"
        return is_real and d >= _THIN_FEATURES and self._X.nnz <= _THIN_SHARE * n * d

    def stored(self, span: slice) -> Any:
        """Return a copy of some rows in float64, with each cell stored once."""
        X = self._csr[span]
        X = X.copy() if X is self._csr else X
        X.sum_duplicates()
        return X.astype(np.float64, copy=False)

    @cached_property
    def _csr(self) -> Any:
        return self._X.tocsr()


class List(Source):
    """A sequence of rows or of single cells."""

    def __init__(self, items: Any) -> None:
        self.shape, self._items = (len(items), *cell_shape(items)), items

    @property
    def is_float32(self) -> bool:
        return len(self.shape) == 2 and all(map(_holds_float32, self._items))

    @property
    def is_uint8(self) -> bool:
        return all(getattr(row, "dtype", None) == np.uint8 for row in self._items)

    def reader(self) -> Reader:
        if len(self.shape) == 1:
            return lambda span: list_as_floats(self._items[span])
        return lambda span: rows_as_floats(self._items[span], self.shape[1])


def _holds_float32(row: Any) -> bool:
    if isinstance(row, list | tuple):
        return all(type(cell) is np.float32 for cell in row)
    return getattr(row, "dtype", None) == np.float32


class _BandReader:
    """Reads on to the end of a band of stored chunks, so that none is decoded twice in a scan."""

    def __init__(self, X: Any, chunks: list[Sequence[int]]) -> None:
        self._X, self._edges = X, list(accumulate(chunks[0]))
        # One chunk is in memory while it is decoded, however large it is.
        chunk_values = math.prod(map(max, chunks))
        most_values = max(_MOST_BAND_BYTES // np.dtype(X.dtype).itemsize, chunk_values)
        self._most_rows = most_values // math.prod(X.shape[1:])
        self._band: Any = None
        self._start = self._stop = 0

    def __call__(self, span: slice) -> np.ndarray:
        if span.stop <= self._stop:
            return self._take(span.start, span.stop)
        rest = self._take(span.start, self._stop).copy() if span.start < self._stop else None
        edge = self._edges[bisect_left(self._edges, span.stop)]
        self._band, self._start = None, self._stop
        self._stop = max(min(edge, self._start + self._most_rows), span.stop)
        self._band = _computed(self._X[self._start : self._stop])
        try:
            new = self._take(self._start, span.stop)
        except BadCell as bad:
            raise bad.moved(self._start - span.start) from None
        return new if rest is None else np.concatenate([rest, new])

    def _take(self, start: int, stop: int) -> np.ndarray:
        return _dense_floats(self._band[start - self._start : stop - self._start])


def _stored_chunks(X: Any) -> list[Sequence[int]] | None:
    """Return the sizes of the stored chunks along each axis, if X is stored in chunks."""
    chunks = getattr(X, "chunks", None)
    if chunks is None and _is_xarray(X):
        preferred = X.encoding.get("preferred_chunks", {})
        # A transposed array keeps its encoding, and a sliced one too, so only the sizes hold.
        chunks = tuple(int(np.max(preferred[dim])) for dim in X.dims if dim in preferred)
    if not isinstance(chunks, tuple) or len(chunks) != len(X.shape):
        return None
    return [
        sizes if isinstance(sizes, tuple) else _even_sizes(length, sizes)
        for length, sizes in zip(X.shape, chunks, strict=True)
    ]


def _even_sizes(length: int, size: int) -> list[int]:
    return [size] * (length // size) + [length % size]


def _is_xarray(X: Any) -> bool:
    return hasattr(type(X), "dims") and hasattr(type(X), "encoding")


def _computed(values: Any) -> Any:
    """Load a lazy slice. np.asarray would do so too, but drop its mask."""
    if _is_xarray(values):
        values = values.data
    return values.compute() if hasattr(values, "compute") else values


def _dense_floats(values: Any) -> np.ndarray:
    return as_floats(values.toarray() if hasattr(values, "toarray") else values)
