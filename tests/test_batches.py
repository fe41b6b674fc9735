import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from birch._input.batches import is_one_shot, is_sequence, open_batches

X = np.arange(80_000.0).reshape(-1, 2)
FRAME = pd.DataFrame(X, columns=["a", "b"])
TABLE = pa.table(FRAME)
QUERY = "select 2 * range as a, 2 * range + 1 as b from range(40000)"


@pytest.fixture
def sqlite():
    with closing(sqlite3.connect(":memory:")) as database:
        FRAME.to_sql("points", database, index=False)
        yield database


# How to make each stream, whether it is a sequence, and whether it can be read only once.
STREAMS = {
    "list": (lambda _: [FRAME[:9], FRAME[:0], [], FRAME[9:]], True, False),
    "iterator": (lambda _: iter([FRAME[:9], FRAME[9:]]), False, True),
    "dict values": (lambda _: {0: FRAME[:9], 1: FRAME[9:]}.values(), False, False),
    "names only at first": (lambda _: (FRAME[:9], X[9:99], X[99:].tolist()), True, False),
    "record batches": (lambda _: TABLE.to_batches(9000), True, False),
    "arrow reader": (lambda _: TABLE.to_reader(9000), False, True),
    "sqlite cursor": (lambda sqlite: sqlite.execute("select * from points"), False, True),
    "duckdb cursor": (lambda _: duckdb.connect().execute(QUERY), False, True),
    "duckdb relation": (lambda _: duckdb.sql(QUERY), False, False),
    "lazy frame": (lambda _: pl.from_arrow(TABLE).lazy(), False, False),
    "polars batches": (lambda _: pl.from_arrow(TABLE).iter_slices(9000), False, True),
}


@pytest.mark.parametrize("stream", STREAMS)
def test_every_stream_gives_its_rows_and_names(stream, sqlite):
    make, *expected = STREAMS[stream]
    batches = make(sqlite)
    assert [is_sequence(batches), is_one_shot(batches)] == expected
    for _ in range(1 if is_one_shot(batches) else 2):
        opened = list(open_batches(batches, 1))
        assert len(opened) > 1
        assert {tuple(rows.names) for rows in opened} == {("a", "b")}
        assert_array_equal(np.vstack([chunk.X for rows in opened for chunk in rows.chunks()]), X)


@pytest.mark.parametrize(
    "make",
    [
        lambda: duckdb.sql("select range from range(1000000000000)"),
        lambda: pl.LazyFrame({"a": range(20_000)}).join(
            pl.LazyFrame({"b": range(20_000)}), how="cross"
        ),
    ],
)
def test_a_huge_query_is_streamed(make):
    assert next(open_batches(make(), 1)).n_rows < 100_000


def test_a_cursor_may_repeat_a_name(sqlite):
    rows = next(open_batches(sqlite.execute("select a, a from points"), 1))
    assert list(rows.names) == ["a", "a"]


@pytest.mark.parametrize(
    "single", [X, FRAME, TABLE, TABLE.to_batches()[0], pl.DataFrame(X), "a.csv"]
)
def test_a_single_table_is_refused_at_once(single):
    with pytest.raises(ValueError, match="iterable of batches"):
        open_batches(single, 1)


def test_a_bad_batch_is_named(sqlite):
    batch = TABLE.to_batches()[0]
    cases = {
        "Batch 1: The feature names": [batch, batch.select(["b", "a"])],
        "Batch 3: The feature names": [X, FRAME, X, FRAME[["b", "a"]]],
        "Batch 2: Expected 2D": [X, [], X[0]],
        "Batch 0 contains the text '07' at row 0, column 1": sqlite.execute("select 1, '07'"),
        "Batch 0 contains NaN .* row 0, column 1": sqlite.execute("select 1, null"),
    }
    for message, batches in cases.items():
        with pytest.raises(ValueError, match=message):
            for rows in open_batches(batches, 1):
                rows.check()
