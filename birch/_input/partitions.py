"""Dask arrays and frames as partitions of rows, and the graphs that work on them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from threadpoolctl import threadpool_limits

from birch._input.columns import Columns, check_names
from birch._input.frames import Frame, open_frame
from birch._input.pairing import is_frame, pair_with_weights, parts_of
from birch._input.rows import Rows

# Few levels of merging, and few results in a worker's memory at once.
_FAN_IN = 8


class Partitions:
    """The partitions of a Dask array, frame or series of vectors, each with its weights.

    A Dask series of weights meets a frame by its index. Any other weights meet rows by position.
    """

    def __init__(self, X: Any, sample_weight: Any = None) -> None:
        if isinstance(X, da.Array) and X.ndim == 2 and not np.isnan(X.shape[1]):
            X = X.rechunk({1: -1})
        elif not is_frame(X):
            raise ValueError(
                "X must be a Dask frame, or a two-dimensional Dask array of known width."
            )
        self._X, self._weights = X, sample_weight
        self.columns = _find_columns(X)

    def reduce(self, task: Callable[..., Any], combine: Callable[..., Any], *shared: Any) -> Any:
        """Compute ``task(index, rows, *shared)`` for each partition, and combine the results."""
        job = self._job(task, shared)
        results = [dask.delayed(_run)(job, index, pair) for index, pair in enumerate(self._pairs)]
        while len(results) > 1:
            groups = (results[start : start + _FAN_IN] for start in range(0, len(results), _FAN_IN))
            results = [dask.delayed(_combine)(combine, *group) for group in groups]
        return results[0].compute()

    def labels(self, task: Callable[..., np.ndarray], *shared: Any) -> Any:
        """Return ``task(rows, *shared)`` lazily: an array, or a series with the frame's index."""
        X = self._X
        if is_frame(X):  # some releases of Dask would pass a Delayed on as it is
            return X.map_partitions(
                _label_frame, _Job(task, shared, self.columns), meta=(None, np.intp)
            )
        job = self._job(task, shared)
        return da.concatenate(
            [
                da.from_delayed(dask.delayed(_label)(job, index, part), (size,), np.intp)
                for index, (part, size) in enumerate(zip(parts_of(X), X.chunks[0], strict=True))
            ]
        )

    def _job(self, task: Callable[..., Any], shared: tuple[Any, ...]) -> Delayed:
        return dask.delayed(_Job(task, shared, self.columns), traverse=False)

    @cached_property
    def _pairs(self) -> list[Any]:
        return pair_with_weights(self._X, self._weights)


class _Job:
    """All that the partitions share. Dask does not look into an object of a plain class."""

    def __init__(self, task: Callable[..., Any], shared: tuple[Any, ...], columns: Columns) -> None:
        self.task, self.shared, self.columns = task, shared, columns

    def open(self, index: int, X: Any, weights: Any = None) -> Rows:
        rows, expected = Rows(X, weights, may_be_empty=True), self.columns
        rows.name = f"Partition {index}"
        if rows.n_rows == 0:  # an empty column of vectors has no width of its own
            rows.n_features, rows.names = expected.count, expected.names
        if rows.n_features != expected.count:
            raise ValueError(f"{rows.name} has {rows.n_features} features, not {expected.count}.")
        if expected.names is not None and rows.names is not None:
            check_names(expected.names, rows.names, preface=f"{rows.name}: ")
        return rows


def _one_thread() -> Any:
    """Dask keeps the cores busy already. An explicit ``n_threads`` still holds."""
    return threadpool_limits(1, user_api="openmp")


def _run(job: _Job, index: int, pair: tuple[Any, Any]) -> Any:
    with _one_thread():
        return job.task(index, job.open(index, *pair), *job.shared)


def _combine(combine: Callable[..., Any], *results: Any) -> Any:
    with _one_thread():
        return combine(*results)


def _label(job: _Job, index: int, part: Any) -> np.ndarray:
    with _one_thread():
        return job.task(job.open(index, part), *job.shared)


def _label_frame(part: Any, job: _Job, partition_info: Any = None) -> Any:
    import pandas as pd  # Dask's arrays do without it

    return pd.Series(_label(job, partition_info["number"], part), part.index, np.intp)


def _find_columns(X: Any) -> Columns:
    if not is_frame(X):
        return Columns(X.shape[1], None, X.dtype.char == "f")
    meta = open_frame(X._meta)
    if isinstance(meta, Frame) and meta.is_plain and meta.shape[1]:
        return Columns(meta.shape[1], meta.names, meta.is_float32)
    for part in parts_of(X):  # only rows can tell how wide vectors are
        if columns := dask.delayed(_columns_of)(part).compute():
            return columns
    raise ValueError("X holds no rows.")


def _columns_of(part: Any) -> Columns | None:
    return Columns.of(Rows(part)) if len(part) else None
