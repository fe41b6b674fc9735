"""The one place that reads users' data, a chunk at a time, into rows that the core can take."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from numbers import Real
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from birch._core.bindings.py_arrays import (
    LARGEST_VALUE,
    LARGEST_WEIGHT,
    find_bad_row,
    find_bad_weight,
    points_of,
)
from birch._input import bits
from birch._input.arrays import Array, List, Reader, Source, Sparse
from birch._input.cells import BadCell

# A chunk stays in cache between its check and its use, and is soon done if Ctrl-C is pressed.
_CHUNK_VALUES = 1 << 20
_MOST_CHUNK_ROWS = 1 << 17
_THIN_CHUNK_ROWS = 1 << 16  # each chunk also costs a pass over all the dense means
_ONLY_BYTES = "packed bits are whole numbers from 0 to 255."
_ONLY_BITS = "unpacked bits are 0 or 1. If these are packed, set packed=True from the first batch."


class Chunk(NamedTuple):
    span: slice  # of the source's rows
    X: Any  # a C-ordered array of float32 or float64 or, from `thin_chunks`, a CSR array
    weights: np.ndarray | None

    @property
    def is_thin(self) -> bool:
        return not isinstance(self.X, np.ndarray)

    def dense(self, indices: np.ndarray) -> np.ndarray:
        """Return a copy of some of the rows as an array."""
        return self.X[indices].toarray() if self.is_thin else self.X.take(indices, axis=0)


class Rows:
    """An array, a frame or a list of rows, with its weights. Nothing is converted until asked for.

    Each of the ``listeners`` is called with each chunk that has been dealt with.
    """

    def __init__(
        self, X: Any, sample_weight: Any = None, n_threads: int = 0, may_be_empty: bool = False
    ) -> None:
        self._source = _open(X, "X")
        self.n_rows, self.n_features = _check_shape(self._source.shape, may_be_empty)
        self.is_float32 = self.n_rows > 0 and self._source.is_float32
        self.n_threads = n_threads
        self.name = "X"  # in messages
        self.metric = "euclidean"  # under the others, chunks hold points on the sphere, or words
        self.wants_subclusters = False  # as labels, which a tree may then note in `joined`
        self.joined: np.ndarray | None = None  # the subcluster that each row has joined
        self.is_checked = False
        self.listeners: list[Callable[[Chunk], Any]] = []
        self._weights = None if sample_weight is None else _open_weights(sample_weight, self.n_rows)
        self._given = X, sample_weight
        # Only arrays in memory are sure to give the same values when they are read again.
        self.is_steady = type(X) is np.ndarray and (
            sample_weight is None or type(sample_weight) is np.ndarray
        )

    @cached_property
    def names(self) -> np.ndarray | None:
        """The features' names, if all columns are named by strings. A mix raises TypeError.

        A column of vectors called ``v`` gives ``v[0]``, ``v[1]`` and so on.
        """
        return self._source.names

    def subset(self, indices: np.ndarray) -> Rows:
        """Return some of the rows, which must be steady."""
        X, weights = self._given
        rows = Rows(X[indices], None if weights is None else weights[indices], self.n_threads)
        rows.metric, rows.is_checked = self.metric, self.is_checked
        return rows

    @property
    def output_dtype(self) -> type[np.floating]:
        return np.float32 if self.is_float32 else np.float64

    def like_source(self, columns: dict[str, np.ndarray]) -> Any:
        """Return the columns as a frame of the rows' own library, or else as they are."""
        return self._source.frame_of(columns)

    @property
    def is_weighted(self) -> bool:
        return self._weights is not None

    @property
    def is_sparse(self) -> bool:
        return isinstance(self._source, Sparse)

    @property
    def is_thin(self) -> bool:
        """Whether the rows are so wide and sparse that they had better stay sparse."""
        return isinstance(self._source, Sparse) and self._source.is_thin

    def refuse_sparse(self, owner: str) -> None:
        if self.is_sparse:
            raise TypeError(
                f"Sparse input is not supported by {owner}. Use X.toarray(), or insert X into a "
                "CFTree and call fit_tree."
            )

    def chunk_rows(self, values_per_row: int = 0, multiple_of: int = 1) -> int:
        n_rows = min(_CHUNK_VALUES // max(self.n_features, values_per_row), _MOST_CHUNK_ROWS)
        return max(n_rows // multiple_of, 1) * multiple_of

    def chunks(self, chunk_rows: int | None = None) -> Iterator[Chunk]:
        """Yield the rows in order, each chunk checked. A chunk may be a view of the source."""
        return self._told(self._scan(chunk_rows or self.chunk_rows()))

    def unchecked_chunks(self, chunk_rows: int) -> Iterator[Chunk]:
        """As `chunks`, for a reader who notices bad values and then calls `check_values`."""
        return self._told(self._scan(chunk_rows, is_trusted=True))

    def thin_chunks(self) -> Iterator[Chunk]:
        """As `chunks`, for thin rows of real values, which stay a CSR array of float64."""
        return self._told(self._scan_thin())

    def _told(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            yield chunk
            for listener in self.listeners:
                listener(chunk)

    def total_weight(self) -> float:
        """Weights that a scan would refuse count as 0."""
        if self._weights is None:
            return self.n_rows
        read, total = self._weights.reader(), 0.0
        for span in self._spans(_MOST_CHUNK_ROWS):
            weights = self._read_weights(read, span)
            total += weights.sum(where=(weights > 0) & (weights <= LARGEST_WEIGHT))
        return total

    def check(self) -> None:
        """Raise now whatever reading the rows would raise later.

        That takes a scan of its own, unless an earlier one has been through all the rows.
        """
        if not self.is_checked:
            stays_sparse = self.is_thin and self.metric in ("euclidean", "cosine")
            for _ in self._scan_thin() if stays_sparse else self._scan(self.chunk_rows()):
                pass

    def look_packed(self) -> bool:
        """Whether they are bytes, of which some are above 1."""
        read = self._source.bit_reader()
        spans = self._spans(self.chunk_rows()) if self._source.is_uint8 else ()
        return any(self._read(read, span).max() > 1 for span in spans)

    def _spans(self, chunk_rows: int) -> Iterator[slice]:
        for start in range(0, self.n_rows, chunk_rows):
            yield slice(start, min(start + chunk_rows, self.n_rows))

    def _weighted_spans(self, chunk_rows: int) -> Iterator[tuple[slice, np.ndarray | None]]:
        read = self._weights.reader() if self._weights else None
        for span in self._spans(chunk_rows):
            yield span, self._read_weights(read, span) if read else None

    def _scan_bits(self, chunk_rows: int) -> Iterator[Chunk]:
        if self.is_weighted:
            raise ValueError("sample_weight means nothing for bits: each row counts once.")
        read, is_packed = self._source.bit_reader(), self.metric == bits.PACKED
        for span in self._spans(chunk_rows):
            X = self._read(read, span)
            if cell := bits.first_bad_cell(X, is_packed):
                place = self._place(span.start + cell[0], cell[1])
                rule = _ONLY_BYTES if is_packed else _ONLY_BITS
                raise ValueError(f"{self.name} contains {X[cell]:g} at {place}, but {rule}")
            yield Chunk(span, bits.as_words(X, is_packed), None)
        self.is_checked = True

    def _scan(self, chunk_rows: int, is_trusted: bool = False) -> Iterator[Chunk]:
        if self.metric in (bits.PACKED, bits.UNPACKED):
            yield from self._scan_bits(chunk_rows)
            return
        read = self._source.reader()
        for span, weights in self._weighted_spans(chunk_rows):
            chunk = Chunk(span, self._read(read, span), weights)
            if not (is_trusted or (self.is_checked and self.is_steady)):
                self.check_values(chunk)
                self._check_weights(chunk)
            yield chunk if self.metric == "euclidean" else self._on_sphere(chunk)
        self.is_checked = True

    def _scan_thin(self) -> Iterator[Chunk]:
        assert isinstance(self._source, Sparse)
        n_rows = max(self.n_rows, 1)  # a partition may have none
        even_rows = math.ceil(n_rows / math.ceil(n_rows / _THIN_CHUNK_ROWS))
        for span, weights in self._weighted_spans(even_rows):
            chunk = Chunk(span, self._source.stored(span), weights)
            if not self.is_checked:  # the matrix is in memory, unlike some weights
                self._check_thin_values(chunk)
            self._check_weights(chunk)
            yield self._thin_on_sphere(chunk) if self.metric == "cosine" else chunk
        self.is_checked = True

    def _check_thin_values(self, chunk: Chunk) -> None:
        if (cell := find_bad_row(chunk.X.data.reshape(-1, 1), self.n_threads)) >= 0:
            row = int(np.searchsorted(chunk.X.indptr, cell, side="right")) - 1
            self.check_values(_dense_row(chunk, row))

    def _thin_on_sphere(self, chunk: Chunk) -> Chunk:
        X, peaks = chunk.X, np.zeros(chunk.X.shape[0])
        owners = np.repeat(np.arange(len(peaks)), np.diff(X.indptr))
        np.maximum.at(peaks, owners, np.abs(X.data))
        if not peaks.all():
            self._on_sphere(_dense_row(chunk, int(peaks.argmin())))
        X.data = X.data / peaks[owners]  # first, so that no square overflows or vanishes
        X.data /= np.sqrt(np.bincount(owners, np.square(X.data)))[owners]
        return chunk

    def _on_sphere(self, chunk: Chunk) -> Chunk:
        points, row = points_of(chunk.X, self.metric, self.n_threads)
        if row < 0:
            return chunk._replace(X=points)
        if self.metric == "cosine":
            raise ValueError(
                f"Row {chunk.span.start + row} of {self.name} is all zeros, so it has no direction "
                "for the cosine metric. Leave it out."
            )
        raise ValueError(
            f"{self.name} has the latitude {chunk.X[row, 0]:g} at "
            f"{self._place(chunk.span.start + row, 0)}, beyond ±90. Latitude comes first and "
            "longitude second: are the columns swapped?"
        )

    def _read(self, read: Reader, span: slice) -> np.ndarray:
        try:
            X = read(span)
        except BadCell as bad:
            raise bad.worded(self.name, self._place(span.start + bad.row, bad.column)) from None
        if X.shape != (span.stop - span.start, self.n_features):
            raise ValueError(f"X[{span.start}:{span.stop}] has the unexpected shape {X.shape}.")
        return X

    def _read_weights(self, read: Reader, span: slice) -> np.ndarray:
        try:
            return read(span).astype(np.float64, copy=False)
        except BadCell as bad:
            raise bad.worded("sample_weight", self._weight_place(span.start + bad.row)) from None

    def check_values(self, chunk: Chunk) -> None:
        if (row := find_bad_row(chunk.X, self.n_threads)) >= 0:
            values = chunk.X[row].astype(np.float64)
            column = int(np.flatnonzero(~(np.abs(values) <= LARGEST_VALUE))[0])
            value, place = values[column], self._place(chunk.span.start + row, column)
            if np.isnan(value):
                raise ValueError(f"{self.name} contains NaN or a missing value at {place}.")
            if np.isinf(value):
                raise ValueError(f"{self.name} contains infinity at {place}.")
            raise ValueError(
                f"{self.name} contains {value:g} at {place}; the limit is ±{LARGEST_VALUE:g}."
            )

    def _check_weights(self, chunk: Chunk) -> None:
        if chunk.weights is not None and (row := find_bad_weight(chunk.weights)) >= 0:
            place = self._weight_place(chunk.span.start + row)
            raise ValueError(
                f"sample_weight is {chunk.weights[row]:g} at {place}; weights may not be "
                f"negative, missing, NaN or above {LARGEST_WEIGHT:g}."
            )

    def _place(self, row: int, column: int) -> str:
        return f"row {row}, {self._source.describe_column(column)}"

    def _weight_place(self, row: int) -> str:
        return f"row {row} of {self.name}"


def _dense_row(chunk: Chunk, row: int) -> Chunk:
    """Return one thin row in the form in which the checks can name its fault."""
    start = chunk.span.start + row
    return Chunk(slice(start, start + 1), chunk.dense(np.array([row])), None)


def _open(X: Any, name: str) -> Source:
    if isinstance(X, np.ndarray):
        may_hold_vectors = X.ndim == 1 and X.dtype == object and type(X) is np.ndarray
        return List(X) if may_hold_vectors else Array(X)
    if isinstance(X, list | tuple):
        return List(X)
    # Ask the type: an xarray has an attribute for each of its dimensions, whatever their names.
    if hasattr(type(X), "tocsr"):
        return Sparse(X)
    if isinstance(X, str | PathLike | Iterator):
        raise ValueError(
            f"{name} is a {type(X).__name__}, not an array. Open a file with its own library, "
            "and give a stream of batches to fit_batches."
        )
    from birch._input.frames import open_frame  # so that arrays and lists need only NumPy

    return open_frame(X) or Array(X if hasattr(X, "shape") else np.asarray(X))


def _check_shape(shape: tuple[int, ...], may_be_empty: bool) -> tuple[int, int]:
    # The wording is what scikit-learn's users, and its checks, know.
    if may_be_empty and shape[:1] == (0,):
        return 0, shape[-1]
    if len(shape) != 2:
        raise ValueError(
            f"Expected 2D array, got {len(shape)}D array of shape {shape} instead. Reshape your "
            "data: X.reshape(-1, 1) for a single feature, X.reshape(1, -1) for a single row."
        )
    if not all(isinstance(size, int | np.integer) for size in shape):
        raise ValueError("The shape of X is not known. For Dask collections, use birch.dask.")
    if 0 in shape:
        missing = "sample" if shape[0] == 0 else "feature"
        raise ValueError(
            f"Found array with 0 {missing}(s) (shape={shape}) while a minimum of 1 is required."
        )
    return int(shape[0]), int(shape[1])


def _open_weights(weights: Any, n_rows: int) -> Source:
    if isinstance(weights, Real):
        weights = np.broadcast_to(np.asarray(weights), n_rows)
    source = _open(weights, "sample_weight")
    if source.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {source.shape}, but X has {n_rows} rows.")
    return source


def as_matrix(values: Any, name: str) -> np.ndarray:
    """Read a small array, such as starting centres, whole and in float64."""
    try:
        return np.concatenate([chunk.X for chunk in Rows(values).chunks()], dtype=np.float64)
    except ValueError as error:
        raise ValueError(f"{name} is not a valid array of points: {error}") from None
