import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

from birch._input.partitions import Partitions

# Each row's weight is its x, so a wrong pairing shows in any row.
IDS = np.arange(2000.0)
TABLE = pd.DataFrame({"x": IDS, "y": -IDS, "w": IDS, "key": IDS.astype(int) * 7 % 100})
TABLE = TABLE.assign(**{f"unused{index}": np.sin(IDS + index) for index in range(8)})
X = TABLE[["x", "y"]].to_numpy()


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with (
        LocalCluster(n_workers=2, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["threads", "distributed"])
def scheduler(request):
    if request.param == "threads":
        options = {"scheduler": "threads", "num_workers": 4}
    else:
        options = {
            "scheduler": request.getfixturevalue("client"),
            "dataframe.shuffle.method": "p2p",
        }
    with dask.config.set(options):
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    dd.from_pandas(TABLE, 9).to_parquet(folder)
    return folder


def gathered(X, weights=None):
    """Return all rows, with their weights as a last column."""

    def task(index, rows):
        return [
            chunk.X.copy() if chunk.weights is None else np.c_[chunk.X, chunk.weights]
            for chunk in rows.chunks()
        ]

    def combine(*lists):
        return [item for items in lists for item in items]

    return np.vstack(Partitions(X, weights).reduce(task, combine))


def labels_of(X):
    def first_column(rows):
        return np.array([row[0] for chunk in rows.chunks() for row in chunk.X], np.intp)

    return Partitions(X).labels(first_column)


def merged(frame):
    return frame.merge(dd.from_pandas(pd.DataFrame({"key": range(100)}), 5), on="key")


STEPS = {
    "nothing": lambda frame: frame,
    "merge": merged,
    "shuffle": lambda frame: frame.shuffle("key"),
    "set_index": lambda frame: frame.set_index("key"),
    "repartition": lambda frame: frame.repartition(npartitions=4),
    "filter": lambda frame: frame[frame.x > 700],
    "merge and filter": lambda frame: merged(frame).query("x > 700").reset_index(drop=True),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("is_derived", [False, True])
def test_weights_stay_with_their_rows(scheduler, folder, step, is_derived):
    frame = STEPS[step](dd.read_parquet(folder))
    if is_derived:
        rows = frame.fillna(0).astype("f4")[["x", "y"]]
        found = gathered(rows - 0 * rows.mean(), frame.w.abs() + 0 * frame.y)
    else:
        found = gathered(frame[["x", "y"]], frame.w)
    assert_array_equal(found[:, 0], found[:, 2])
    assert_array_equal(np.sort(found[:, 0]), IDS[701:] if "filter" in step else IDS)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("is_derived", [False, True])
def test_labels_can_be_assigned_to_their_frame(scheduler, folder, step, is_derived):
    frame = STEPS[step](dd.read_parquet(folder))
    rows = frame.fillna(0).astype("f4")[["x", "y"]] if is_derived else frame[["x", "y"]]
    labelled = frame.assign(label=labels_of(rows))
    for result in labelled.compute(), labelled[["w", "label"]].compute():
        assert len(result) == (1299 if "filter" in step else 2000)
        assert_array_equal(result.label, result.w)


@pytest.mark.parametrize("step", ["nothing", "merge", "filter"])
def test_unused_columns_are_not_read(folder, monkeypatch, step):
    seen, read = set(), dd.io.parquet.arrow.ArrowDatasetEngine.read_partition

    def spy(fs, pieces, columns, *args, **kwargs):
        seen.update(columns)
        return read(fs, pieces, columns, *args, **kwargs)

    monkeypatch.setattr(dd.io.parquet.arrow.ArrowDatasetEngine, "read_partition", spy)
    frame = STEPS[step](dd.read_parquet(folder))
    gathered(frame[["x", "y"]], frame.w)
    assert {"x", "y", "w"} <= seen
    assert "unused0" not in seen


ROWS = {
    "array": lambda folder: da.from_array(X, chunks=(300, 1)),
    "array of unknown length": lambda folder: dd.from_pandas(TABLE, 6)[["x", "y"]].values,
    "frame": lambda folder: dd.from_pandas(TABLE, 6)[["x", "y"]],
    "parquet": lambda folder: dd.read_parquet(folder)[["x", "y"]],
    "array from parquet": lambda folder: dd.read_parquet(folder)[["x", "y"]].values,
}
WEIGHTS = {
    "numpy": IDS,
    "list": IDS.tolist(),
    "pandas": TABLE.w.astype("Int64"),
    "array": da.from_array(IDS, 450),
    "array of unknown length": dd.from_pandas(TABLE, 4).w.values,
    "series": dd.from_pandas(TABLE.w, 4),
}


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("weights", WEIGHTS)
def test_every_mix_of_rows_and_weights(folder, rows, weights):
    if (rows, weights) == ("parquet", "series"):  # without divisions, no index can be looked up
        with pytest.raises(ValueError, match="same partitions"):
            gathered(ROWS[rows](folder), WEIGHTS[weights])
    else:
        assert_array_equal(gathered(ROWS[rows](folder), WEIGHTS[weights]), np.c_[X, IDS])


def test_one_weight_for_all():
    assert (gathered(da.from_array(X, 300), 2)[:, 2] == 2).all()


def test_columns_of_one_shuffled_array_stay_together(scheduler):
    array = merged(dd.from_pandas(TABLE, 6))[["x", "y", "w"]].to_dask_array()
    found = gathered(array[:, :2], array[:, 2])
    assert_array_equal(found[:, 0], found[:, 2])


def test_no_position_is_trusted_after_a_shuffle(scheduler):
    frame = merged(dd.from_pandas(TABLE, 6))
    rows = frame[["x", "y"]]
    apart = dd.from_pandas(TABLE[["w", "key"]], 6)
    pairs = [
        (rows, IDS),
        (rows, frame.w.values),
        (rows.values, frame.w.values),
        (rows, merged(apart).w),
        tuple(
            table.set_index("key", divisions=[0, 50, 99])[columns]
            for table, columns in ((dd.from_pandas(TABLE, 6), ["x"]), (apart, "w"))
        ),
    ]
    for pair in pairs:
        with pytest.raises(ValueError, match="no fixed order"):
            gathered(*pair)


def test_a_unique_index_matches_rows_out_of_two_shuffles(scheduler):
    frame, divisions = dd.from_pandas(TABLE, 6), [-1999.0, -900.0, 0.0]
    rows = frame[["x", "y"]].set_index("y", divisions=divisions)
    weights = frame[["w", "y"]].set_index("y", divisions=divisions).w
    assert_array_equal(gathered(rows, weights), np.c_[IDS, IDS][::-1])


def test_mismatched_weights_are_refused():
    frame = dd.from_pandas(TABLE, 4)
    cases = [
        (IDS[1:], "but X has 2000 rows"),
        (da.ones(2001), "but X has 2000 rows"),
        (frame[["w"]], "one dimension"),
        (frame.w[frame.w > 5], "index"),
        (dd.from_pandas(TABLE.w.set_axis(range(5, 2005)), 4), "index"),
        (dd.from_pandas(TABLE.w[5:], 4), "index"),
        (frame.w.where(frame.w != 503, -1), "-1 at row 3 of Partition 1"),
    ]
    for weights, message in cases:
        with pytest.raises(ValueError, match=message):
            gathered(frame[["x", "y"]], weights)


def test_results_are_folded_in_order_eight_at_a_time():
    result = Partitions(da.ones((10, 2), chunks=1)).reduce(lambda i, rows: i, lambda *parts: parts)
    assert result == (tuple(range(8)), (8, 9))


def test_shared_objects_arrive_as_they_are_under_one_thread():
    def task(index, rows, shared):
        pools = [pool for pool in threadpool_info() if pool["user_api"] == "openmp"]
        return shared is lazy and all(pool["num_threads"] == 1 for pool in pools)

    lazy = [dask.delayed(1), ("a", 0)]
    assert Partitions(da.ones((3, 2), chunks=1)).reduce(task, min, lazy)


def test_labels_of_an_array_are_an_array():
    labels = labels_of(da.from_array(X, chunks=(300, 1)))
    assert labels.chunks == da.from_array(IDS, 300).chunks
    assert_array_equal(labels.compute(), IDS)


@pytest.mark.parametrize("as_series", [False, True])
def test_a_column_of_vectors_after_empty_partitions(as_series):
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(pd.DataFrame({"v": list(X.astype("f4")), "x": IDS}), 5)
    rows = frame[frame.x > 900]["v" if as_series else ["v"]]
    partitions = Partitions(rows)
    assert (partitions.columns.count, partitions.columns.is_float32) == (2, True)
    assert partitions.reduce(lambda index, rows: rows.n_features, min) == 2
    assert_array_equal(gathered(rows), X[901:])
    assert_array_equal(labels_of(rows).compute(), IDS[901:])


def test_bad_partitions_are_named():
    masked = da.from_array(np.ma.masked_equal(X, 301), 300, asarray=False)
    with pytest.raises(ValueError, match=r"Partition 1 contains NaN .* row 1, column 0"):
        gathered(masked)
    frame = dd.from_pandas(TABLE[["x", "y"]], 2)
    swapped = frame.map_partitions(
        lambda part: part[["y", "x"]], meta=frame, enforce_metadata=False
    )
    with pytest.raises(ValueError, match=r"Partition \d: The feature names"):
        gathered(swapped)
    for rows in X, TABLE, da.ones(3):
        with pytest.raises(ValueError, match="Dask"):
            Partitions(rows)
