"""Streams of rows: iterables of arrays or frames, database cursors and lazy queries."""

from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from typing import Any

import numpy as np
from narwhals.dependencies import is_duckdb_relation, is_polars_lazyframe

from birch._input.columns import check_names
from birch._input.frames import is_query
from birch._input.rows import Rows

# Enough to hide the cost of opening a batch, and only 50 MB of 768-wide float32 vectors.
_BATCH_ROWS = 1 << 14


def open_batches(batches: Any, n_threads: int) -> Iterator[Rows]:
    """Return the batches that hold rows, read one at a time.

    Batches with names must agree on them. One without takes the names of those before it.
    """
    if isinstance(batches, str | bytes | PathLike):
        raise ValueError("Expected an iterable of batches, not a path. Open it with its library.")
    # A query would be run just to tell its shape.
    if not is_query(batches) and len(getattr(batches, "shape", ())) == 2:
        raise ValueError("Expected an iterable of batches, not a single array. Use fit.")
    return _opened(batches, n_threads)


def is_sequence(batches: Any) -> bool:
    """Return whether the batches may be read again without the user's asking for that."""
    return isinstance(batches, Sequence)


def is_one_shot(batches: Any) -> bool:
    """Return whether the batches cannot be read again. Nothing is consumed."""
    return isinstance(batches, Iterator) or _is_cursor(batches)


def _is_cursor(batches: Any) -> bool:
    return not is_query(batches) and hasattr(batches, "fetchmany")


def _opened(batches: Any, n_threads: int) -> Iterator[Rows]:
    names, is_cursor = None, _is_cursor(batches)
    for index, batch in enumerate(_iterable(batches)):
        name = f"Batch {index}"
        try:
            rows = Rows(batch, n_threads=n_threads, may_be_empty=True)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        if rows.n_rows == 0:
            continue
        rows.name = name
        if is_cursor and names is None:  # a cursor on a server knows them only after a fetch
            names = _described_names(batches)
        if rows.names is None:
            if names is not None and len(names) == rows.n_features:
                rows.names = names
        elif names is None:
            names = rows.names
        else:
            check_names(names, rows.names, preface=f"{name}: ")
        yield rows


def _iterable(batches: Any) -> Iterable[Any]:
    if is_polars_lazyframe(batches):
        return batches.collect_batches(chunk_size=_BATCH_ROWS)
    if is_duckdb_relation(batches):
        return batches.to_arrow_reader(_BATCH_ROWS)
    if _is_cursor(batches):
        return iter(lambda: list(batches.fetchmany(_BATCH_ROWS)), [])
    return batches


def _described_names(cursor: Any) -> np.ndarray | None:
    description = getattr(cursor, "description", None)  # SQLAlchemy's results have none
    return np.array([str(column[0]) for column in description], object) if description else None
