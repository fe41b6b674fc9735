"""The reading of containers, apart from any model."""

import datetime
import sys
import tracemalloc
import warnings
from collections import Counter
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import duckdb
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import xarray as xr
import zarr
from helpers import run
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from birch import Birch, CFTree
from birch._input import arrays
from birch._input.columns import Columns
from birch._input.rows import Rows

X = np.random.default_rng(0).integers(0, 100, (50, 3)).astype(np.float32)


def read(X, weights=None, chunk_rows=7):
    chunks = list(Rows(X, weights).chunks(chunk_rows))
    assert all(chunk.X.flags.c_contiguous for chunk in chunks)
    return np.concatenate([chunk.X if weights is None else chunk.weights for chunk in chunks])


def objects(cells):
    return np.fromiter(cells, object)


def in_two(array):
    return pa.chunked_array([array[:10], array[:0], array[10:]])


def encoded_lists(rows):
    lists = pa.array(rows)
    return pa.ListArray.from_arrays(
        lists.offsets, lists.values.dictionary_encode(), mask=lists.is_null()
    )


# Each makes a series from a list of cells.
NUMBERS = {
    "pandas": pd.Series,
    "pandas objects": lambda cells: pd.Series(cells, dtype=object),
    "pandas nullable": lambda cells: pd.Series(cells, dtype="Int64"),
    "pandas categories": lambda cells: pd.Series(cells, dtype="category"),
    "pandas nullable categories": lambda cells: pd.Series(cells, dtype="Int64").astype("category"),
    "pandas sparse": lambda cells: pd.Series(cells).astype(pd.SparseDtype(float, 0)),
    "pandas dictionary": lambda cells: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.array(cells).dictionary_encode())
    ),
    "polars": pl.Series,
    "polars long": lambda cells: pl.Series(cells, dtype=pl.Int128),
    "polars decimal": lambda cells: pl.Series(cells).cast(pl.Decimal(9, 2)),
    "polars objects": lambda cells: pl.Series(cells, dtype=pl.Object),
    "arrow": pa.array,
    "arrow half": lambda cells: pa.array(cells).cast("float").cast("halffloat"),
    "arrow decimal": lambda cells: pa.array(cells, pa.decimal128(9, 2)),
    "arrow dictionary": lambda cells: in_two(pa.array(cells).dictionary_encode()),
    "arrow null in the dictionary": lambda cells: pa.array(cells).dictionary_encode("encode"),
    "arrow runs": lambda cells: in_two(pc.run_end_encode(pa.array(cells))),
}
VECTORS = {
    "pandas lists": pd.Series,
    "pandas arrays": lambda rows: pd.Series([row and np.array(row) for row in rows]),
    "pandas arrow": lambda rows: pd.Series(rows, dtype=pd.ArrowDtype(pa.list_(pa.float32()))),
    "polars list": pl.Series,
    "polars fixed": lambda rows: pl.Series(rows, dtype=pl.Array(pl.Float32, 3)),
    "arrow list": lambda rows: in_two(pa.array(rows)),
    "arrow large": lambda rows: pa.array(rows, pa.large_list(pa.int8())),
    "arrow view": lambda rows: pa.array(rows, pa.list_view(pa.float64())),
    "arrow fixed": lambda rows: in_two(pa.array(rows, pa.list_(pa.float32(), 3))),
    "arrow encoded": encoded_lists,
    "arrow fixed tensor": lambda rows: pa.ExtensionArray.from_storage(
        pa.fixed_shape_tensor(pa.float32(), [3]), pa.array(rows, pa.list_(pa.float32(), 3))
    ),
}


def frame_of(**columns):
    library = type(list(columns.values())[-1]).__module__.split(".")[0]
    return {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}[library](columns)


@pytest.mark.parametrize("kind", NUMBERS)
def test_columns_of_numbers_and_their_missing_cells(kind):
    cells = X[:, 1].astype(int).tolist()
    assert_array_equal(read(frame_of(a=X[:, 0], b=NUMBERS[kind](cells))), X[:, :2])
    assert_array_equal(read(X, NUMBERS[kind](cells)), cells)
    cells[30] = None
    with pytest.raises(ValueError, match=r"missing value at row 30, column 1 \('b'\)"):
        read(frame_of(a=X[:, 0], b=NUMBERS[kind](cells)))
    with pytest.raises(ValueError, match="sample_weight is nan at row 30"):
        read(X, NUMBERS[kind](cells))


@pytest.mark.parametrize("kind", VECTORS)
def test_columns_of_vectors(kind):
    column = VECTORS[kind](X.astype(int).tolist())
    assert_array_equal(read(column), X)
    assert_array_equal(read(frame_of(v=column)), X)
    mixed = frame_of(u=column, a=X[:, 0], v=column)
    assert_array_equal(read(mixed), np.c_[X, X[:, 0], X])
    assert list(Rows(mixed).names) == ["u[0]", "u[1]", "u[2]", "a", "v[0]", "v[1]", "v[2]"]
    assert Rows(column).names is None


@pytest.mark.parametrize("kind", VECTORS)
@pytest.mark.parametrize(
    ("index", "row", "message"),
    [
        (0, None, "missing value at row 0, column 1"),
        (30, None, "missing value at row 30, column 1"),
        (30, [1, None, 1], "missing value at row 30, column 2"),
        (30, [1, 1], "length 2 at row 30, column 1"),
    ],
)
def test_bad_vectors(kind, index, row, message):
    if "fixed" in kind and "length" in message:
        pytest.skip("the type rules it out")
    rows = X.astype(int).tolist()
    rows[index] = row
    with pytest.raises(ValueError, match=message + r" \('v'\)"):
        read(frame_of(a=X[:, 0], v=VECTORS[kind](rows)))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize(
    "wrap",
    [
        list,
        objects,
        pd.DataFrame,
        pl.DataFrame,
        xr.DataArray,
        lambda X: pd.DataFrame({"v": list(X)}),
        lambda X: pl.DataFrame({"v": X}),
        lambda X: pa.record_batch({"v": list(X)}),
    ],
)
def test_float32_is_noticed(wrap, dtype):
    assert Rows(wrap(X.astype(dtype))).is_float32 == (dtype == "f4")
    assert_array_equal(read(wrap(X.astype(dtype))), X)


CELLS = [
    ("01234", "the text '01234'"),
    (b"1", "the text b'1'"),
    (np.str_("1"), "the text '1'"),
    (datetime.date(2020, 1, 1), "the time 2020-01-01"),
    (np.datetime64(1, "ns"), "the time"),
    (np.timedelta64(1, "ns"), "the time"),
    (pd.NaT, "the time"),
    (1j, "1j"),
    ([1], "the sequence"),
    (np.ones(1), "the sequence"),
    (10**400, "1000"),
    (Decimal("sNaN"), "sNaN"),
    (None, "(missing value|nan)"),
    (pd.NA, "(missing value|nan)"),
]


@pytest.mark.parametrize(("cell", "what"), CELLS, ids=[type(cell).__name__ for cell, _ in CELLS])
def test_a_stray_cell_anywhere(cell, what):
    rows = X.astype(int).tolist()
    rows[30][1] = cell
    array = objects(cell for row in rows for cell in row).reshape(X.shape)
    column = pd.Series(array[:, 1], dtype=object)
    for form in rows, array, np.asfortranarray(array), pd.Series(rows), frame_of(a=1, b=column):
        with pytest.raises(ValueError, match=f"{what}.* at row 30, column 1"):
            read(form)
    for weights in list(column), array[:, 1], column:
        with pytest.raises(ValueError, match=f"sample_weight .*{what}.* at row 30"):
            read(X, weights)


@pytest.mark.parametrize("row", [[1, 2], [1, 2, 3, 4], 5, "123", {1: 1, 2: 2, 3: 3}], ids=str)
def test_a_ragged_list(row):
    with pytest.raises(ValueError, match=r"at row 50, column 0\. Every row must have length 3"):
        read([*X, row])


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([{"x": 1, "y": 2}]),
        pl.Series([[[1], [2]]]),
        pl.Series(np.ones((1, 2, 2))),
        pl.Series(["1"], dtype=pl.Categorical),
        pl.Series([datetime.time(1)]),
        pl.Series([["1"]]),
        pl.Series([[]], dtype=pl.List(float)),
        pa.array([[[1], [2]]]),
        pa.array([{"x": 1}]),
        pa.array([[("x", 1)]], pa.map_(pa.string(), pa.int8())),
        pa.array(pd.period_range("2020", periods=1)),
        pa.array([datetime.timedelta(1)]),
        pa.array(["1"]).dictionary_encode(),
        pd.Series(pd.period_range("2020", periods=1)),
    ],
)
def test_columns_of_other_things(column):
    with pytest.raises((ValueError, TypeError), match=r"at row 0, column 1 \('b'\)"):
        read(frame_of(a=[1], b=column))


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        lambda masked: masked.astype(object),
        lambda masked: da.from_array(masked, 20, asarray=False),
        lambda masked: xr.DataArray(da.from_array(masked, 20, asarray=False)),
    ],
)
@pytest.mark.filterwarnings("ignore:.*converting a masked element")
def test_masks_are_seen_through_wrappers(wrap):
    masked = np.ma.masked_array(X, mask=False)
    assert_array_equal(read(wrap(masked)), X)
    masked[30, 1] = np.ma.masked
    with pytest.raises(ValueError, match="missing value at row 30, column 1"):
        read(wrap(masked))
    with pytest.raises(ValueError, match="nan at row 30"):
        read(X, wrap(masked[:, 1]))


@pytest.mark.parametrize("name", ["columns", "iloc", "dtypes", "tocsr", "toarray", "mask"])
def test_the_name_of_a_dimension_does_not_matter(name):
    assert_array_equal(read(xr.DataArray(X, dims=["row", name])), X)
    assert_array_equal(read(X, xr.DataArray(X[:, 0], dims=[name])), X[:, 0])


def test_lazy_frames_are_pointed_to_their_way_in():
    for frame in pl.LazyFrame(X), duckdb.sql("select 1"):
        with pytest.raises(ValueError, match="fit_batches"):
            Rows(frame)
    with pytest.raises(ValueError, match=r"birch\.dask"):
        Rows(dd.from_array(X))


class CountingStore(zarr.storage.MemoryStore):
    reads = Counter()  # noqa: RUF012

    async def get(self, key, *args, **kwargs):
        self.reads[key] += key.startswith("rows/c/")
        return await super().get(key, *args, **kwargs)


@pytest.mark.parametrize("chunk_rows", [1, 7, 16, 20, 99])
@pytest.mark.parametrize("way", ["zarr", "dask", "xarray", "xarray on dask"])
def test_each_zarr_chunk_is_decoded_once(way, chunk_rows):
    store = CountingStore()
    options = {"chunks": (16, 2), "dimension_names": ["i", "j"]}
    source = zarr.open_group(store).create_array("rows", data=X, **options)
    if way == "dask":
        source = da.from_zarr(source)
    elif way != "zarr":
        source = xr.open_zarr(store, chunks={} if "dask" in way else None, consolidated=False).rows
    rows = Rows(source)
    for _ in range(2):
        store.reads.clear()
        chunks = list(rows.chunks(chunk_rows))
        assert list((+store.reads).values()) == [1] * 8
        assert [chunk.span.start for chunk in chunks] == list(range(0, 50, chunk_rows))
        assert_array_equal(np.vstack([chunk.X for chunk in chunks]), X)


@pytest.fixture
def dataset(tmp_path):
    class Spied(h5py.Dataset):
        def __getitem__(self, span):
            self.spans.append((span.start, span.stop))
            return super().__getitem__(span)

    def create(data, chunks):
        spied = Spied(file.create_dataset(None, data=data, chunks=chunks, compression="gzip").id)
        spied.spans = []
        return spied

    with h5py.File(tmp_path / "rows.h5", "w") as file:
        yield create


def test_hdf5_rows_and_weights_are_read_in_whole_chunks(dataset):
    rows, weights = dataset(X, (16, 2)), dataset(X[:, 0], (30,))
    assert_array_equal(read(rows, weights), X[:, 0])
    assert rows.spans == [(0, 16), (16, 32), (32, 48), (48, 50)]
    assert weights.spans == [(0, 30), (30, 50)]


def test_chunks_that_are_whole_columns_are_not_all_held(dataset, monkeypatch):
    monkeypatch.setattr(arrays, "_MOST_BAND_BYTES", X[:20].nbytes)
    rows = dataset(X, (50, 1))
    assert_array_equal(read(rows), X)
    assert rows.spans == [(0, 20), (20, 40), (40, 50)]


def test_rows_that_were_read_need_no_scan_to_be_checked(dataset):
    source, seen = dataset(X, (50, 3)), []
    rows = Rows(source)
    rows.listeners.append(seen.append)
    rows.check()
    rows.check()
    assert (source.spans, seen) == ([(0, 50)], [])


@pytest.mark.parametrize("wrap", [list, pd.Series, lambda rows: pd.DataFrame({"v": rows})])
def test_vectors_are_never_converted_whole(wrap):
    source = wrap([np.ones(1000)] * 20_000)
    tracemalloc.start()
    Rows(source).check()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # of 160 MB


def test_arrays_and_lists_need_only_numpy(tmp_path):
    script = """if True:
        import sys, birch, numpy as np
        birch.CFTree(1).insert([[1], [2]], [1, 2])
        birch.CFTree(1).insert(np.ones((2, 1)), 2)
        print({"narwhals", "pandas", "scipy"} & set(sys.modules))
    """
    assert run(sys.executable, "-c", script, cwd=tmp_path).stdout.strip() == "set()"


def complaints(job):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            job()
            errors = []
        except ValueError as error:
            errors = [str(error)]
    return [(warning.category, str(warning.message)) for warning in caught] + errors


@pytest.mark.parametrize("first", ["ab", "abcdefg", (0, 1)], ids=str)
@pytest.mark.parametrize("second", ["ab", "ba", "az", "a", "stuvwxyz", (0, 1), (0,)], ids=str)
def test_columns_are_checked_in_the_words_of_scikit_learn(first, second):
    first, second = (pd.DataFrame(0.0, [0], list(names)) for names in (first, second))
    model, columns = BaseEstimator(), Columns.of(Rows(first))
    validate_data(model, first)
    found = complaints(lambda: columns.check(Columns.of(Rows(second)), "BaseEstimator"))
    assert found == complaints(lambda: validate_data(model, second, reset=False))


def test_mixed_names_are_refused_only_when_asked_for():
    frame = pd.DataFrame(X, columns=["a", 1, 2])
    assert_array_equal(read(frame), X)
    with pytest.raises(TypeError, match="string names"):
        Columns.of(Rows(frame))


@pytest.mark.parametrize("seed", range(120))
def test_a_bad_value_is_found_wherever_it_lies_in_a_fit(seed):
    """The core finds these as it absorbs the rows, whatever becomes of their neighbours."""
    rng = np.random.default_rng(seed)
    n, d = [(40_000, 2), (20_000, 3), (17_000, 20), (9000, 130)][seed % 4]
    scale, bad = [(1, np.nan), (1, -np.inf), (1, 1e200), (1e119, 1.000001e120), (0, np.nan)][
        seed % 5
    ]
    X = scale * (rng.integers(9, size=(n, 1)) + rng.random((n, d)))
    X = X[np.argsort(X[:, 0])] if seed % 3 == 0 else X
    X = X.astype(np.float32) if not np.isfinite(bad) and seed % 7 < 3 else X
    row, column = rng.choice([0, 1, n - 1, *rng.integers(n, size=5)]), rng.integers(d)
    X[row : row + rng.choice([1, n]), column] = bad
    options = [
        {},
        {"max_subclusters": 1},
        {"max_subclusters": 50, "delay_split": True, "outlier_weight_ratio": 0.2},
        {"threshold": 1e150, "distance": "manhattan"},
        {"half_life": 300, "covariance": "diag"},
    ][rng.integers(5)]
    with pytest.raises(ValueError, match=f"at row {row}, column {column}"):
        Birch(n_clusters=1, **options).fit(X)
    with pytest.raises(ValueError, match=f"column {column}"):
        Birch(n_clusters=1, **options).fit_batches(iter(np.array_split(X, 3)))


@pytest.mark.parametrize("row", [0, 5000, 131_071, 131_072, 149_999])
def test_a_bad_value_leaves_a_new_tree_empty(rng, row):
    X, tree = rng.normal(size=(150_000, 2)), CFTree(2)
    X[row, 1] = np.nan
    with pytest.raises(ValueError, match=f"NaN .* at row {row}, column 1"):
        tree.insert(X)
    assert tree.n_samples == tree.n_subclusters == 0
