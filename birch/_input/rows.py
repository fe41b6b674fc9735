"""The one place that reads users' data, a chunk at a time, into rows that the core can take."""

from collections.abc import Callable, Iterator
from datetime import date, time, timedelta
from numbers import Real
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from birch._core.bindings.py_arrays import (
    LARGEST_VALUE,
    LARGEST_WEIGHT,
    find_bad_row,
    find_bad_weight,
)

# A chunk stays in cache between its check and its use, and is soon done if Ctrl-C is pressed.
_CHUNK_VALUES = 1 << 20
_MOST_CHUNK_ROWS = 1 << 17


class Chunk(NamedTuple):
    span: slice  # of the source's rows
    X: np.ndarray  # C-ordered float32 or float64
    weights: np.ndarray | None


class Rows:
    """Anything with a shape and row slices, with its weights. Nothing is read until asked for.

    Each of the ``listeners`` is called with each chunk that has been dealt with.
    """

    def __init__(
        self, X: Any, sample_weight: Any = None, n_threads: int = 0, may_be_empty: bool = False
    ) -> None:
        if not hasattr(X, "shape"):
            if isinstance(X, str | PathLike | Iterator):
                raise ValueError(
                    f"X is a {type(X).__name__}, not an array. Open a file with its own library, "
                    "and give a stream of batches to fit_batches."
                )
            X = np.asarray(X)
        self.n_rows, self.n_features = _check_shape(X, may_be_empty)
        self.is_float32 = self.n_rows > 0 and _check_types(X)
        self.n_threads = n_threads
        self.name = "X"  # in messages
        self.is_checked = False
        self.listeners: list[Callable[[Chunk], Any]] = []
        self._X = X.tocsr() if hasattr(X, "tocsr") else X
        self._weights = None if sample_weight is None else _open_weights(sample_weight, self.n_rows)

    @property
    def output_dtype(self) -> type[np.floating]:
        return np.float32 if self.is_float32 else np.float64

    def chunk_rows(self, values_per_row: int = 0, multiple_of: int = 1) -> int:
        n_rows = min(_CHUNK_VALUES // max(self.n_features, values_per_row), _MOST_CHUNK_ROWS)
        return max(n_rows // multiple_of, 1) * multiple_of

    def chunks(self, chunk_rows: int | None = None) -> Iterator[Chunk]:
        """Yield the rows in order, each chunk checked. A chunk may be a view of the source."""
        chunk_rows = chunk_rows or self.chunk_rows()
        for start in range(0, self.n_rows, chunk_rows):
            span = slice(start, min(start + chunk_rows, self.n_rows))
            chunk = Chunk(span, self._read(span), self._read_weights(span))
            # Only an array in memory is sure to give the same values when it is read again.
            if not (self.is_checked and type(self._X) is np.ndarray):
                _check_values(chunk, self.name, self.n_threads)
            yield chunk
            for listener in self.listeners:
                listener(chunk)
        self.is_checked = True

    def check(self) -> None:
        """Raise now whatever reading the rows would raise later."""
        listeners, self.listeners = self.listeners, []
        for _ in self.chunks():
            pass
        self.listeners = listeners

    def _read(self, span: slice) -> np.ndarray:
        X, is_whole = self._X, span.stop - span.start == self.n_rows
        if hasattr(X, "iloc"):
            X = (X if is_whole else X.iloc[span]).to_numpy(self.output_dtype, na_value=np.nan)
        elif hasattr(X, "toarray"):
            X = (X if is_whole else X[span]).toarray()
        else:
            X = X[span]
        rows = _as_floats(X, self.name)
        if rows.shape != (span.stop - span.start, self.n_features):
            raise ValueError(f"X[{span.start}:{span.stop}] has the unexpected shape {rows.shape}.")
        return rows

    def _read_weights(self, span: slice) -> np.ndarray | None:
        if self._weights is None:
            return None
        return _as_floats(self._weights[span], "sample_weight").astype(np.float64, copy=False)


def _check_shape(X: Any, may_be_empty: bool) -> tuple[int, int]:
    # The wording is what scikit-learn's users, and its checks, know.
    shape = tuple(X.shape)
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


def _check_types(X: Any) -> bool:
    """Refuse a frame's text and dates, which it would turn into numbers in some unit of its own.

    Return whether X is all float32.
    """
    if not hasattr(X, "columns"):
        dtype = getattr(X, "dtype", None)
        return isinstance(dtype, np.dtype) and dtype.char == "f"
    plain_types: dict[Any, np.dtype] = {}
    for index, dtype in enumerate(X.dtypes if hasattr(X, "dtypes") else X.schema.types):
        if dtype not in plain_types or plain_types[dtype].kind == "O":
            name, first = _first_of_column(X, index)
            is_text_or_time = isinstance(first.flat[0], str | date | time | timedelta)
            _check_kind(np.dtype(str) if is_text_or_time else first.dtype, f"Column {name!r} of X")
            plain_types[dtype] = first.dtype
    return all(dtype.char == "f" for dtype in plain_types.values())


def _first_of_column(frame: Any, index: int) -> tuple[Any, np.ndarray]:
    if hasattr(frame, "column_names"):  # Arrow
        return frame.column_names[index], np.asarray(frame.column(index)[:1])
    cells = frame.iloc if hasattr(frame, "iloc") else frame
    return frame.columns[index], np.asarray(cells[:1, index])


def _check_kind(dtype: np.dtype, what: str) -> None:
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {what} is complex.")
    if dtype.kind not in "biufO":
        raise ValueError(
            f"{what} holds text, times or records, not numbers. Drop or encode them, or convert "
            "them to numbers in a unit of your choice."
        )


def _as_floats(values: Any, name: str) -> np.ndarray:
    """Return C-ordered floats of the narrowest type that holds the values, NaN where masked."""
    array = np.asarray(values)
    if array.dtype not in (np.float32, np.float64) or not array.flags.carray:
        _check_kind(array.dtype, name)
        dtype = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
        with np.errstate(over="ignore"):
            array = np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])
    mask = getattr(values, "mask", False) if isinstance(values, np.ndarray) else False
    return array if mask is False else np.ascontiguousarray(np.where(mask, np.nan, array))


def _open_weights(weights: Any, n_rows: int) -> Any:
    if isinstance(weights, Real):
        return np.broadcast_to(float(weights), n_rows)
    if hasattr(weights, "iloc"):
        weights = weights.to_numpy(np.float64, na_value=np.nan)
    elif not hasattr(weights, "shape"):
        weights = np.asarray(weights)
    if tuple(weights.shape) != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    return weights


def _check_values(chunk: Chunk, name: str, n_threads: int) -> None:
    row = find_bad_row(chunk.X, n_threads)
    if row >= 0:
        values = chunk.X[row].astype(np.float64)
        column = np.flatnonzero(~(np.abs(values) <= LARGEST_VALUE))[0]
        value, place = values[column], f"at row {chunk.span.start + row}, column {column}"
        if np.isnan(value):
            raise ValueError(f"{name} contains NaN or a missing value {place}.")
        if np.isinf(value):
            raise ValueError(f"{name} contains infinity {place}.")
        raise ValueError(f"{name} contains {value:g} {place}; the limit is ±{LARGEST_VALUE:g}.")
    if chunk.weights is not None and (row := find_bad_weight(chunk.weights)) >= 0:
        raise ValueError(
            f"sample_weight is {chunk.weights[row]:g} at row {chunk.span.start + row}; weights "
            f"may not be negative, NaN or above {LARGEST_WEIGHT:g}."
        )


def as_matrix(values: Any, name: str) -> np.ndarray:
    """Read a small array, such as starting centres, whole and in float64."""
    try:
        return np.concatenate([chunk.X for chunk in Rows(values).chunks()], dtype=np.float64)
    except ValueError as error:
        raise ValueError(f"{name} is not a valid array of points: {error}") from None
