import sqlite3
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from helpers import blobs, centres, estimator, fingerprint
from numpy.testing import assert_array_equal

import birch

X = blobs(150_000, 3, 5, spread=3)[0]


def test_every_source_gives_the_same_model(name, tmp_path):
    options = {"refine_passes": 2}
    expected = estimator(name, 5, **options).fit(X)
    np.save(tmp_path / "rows.npy", X)
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        sources = [
            np.load(tmp_path / "rows.npy", mmap_mode="r"),
            file.create_dataset("rows", data=X),
            zarr.array(X, chunks=(40_000, 3)),
        ]
        models = [estimator(name, 5, **options).fit(source) for source in sources]
        assert_array_equal(expected.predict(sources[1]), expected.labels_)
    for model in models:
        assert_array_equal(model.labels_, expected.labels_)
    models.append(estimator(name, 5, **options).fit_batches(np.split(X, [0, 1, 7, 7, 99_999])))
    assert not hasattr(models[-1], "labels_")
    for model in models:
        assert fingerprint(model.tree_) == fingerprint(expected.tree_)
        assert_array_equal(centres(model), centres(expected))


def test_a_cursor_is_read_as_it_is():
    database = sqlite3.connect(":memory:")
    database.execute("create table points (a, b, c)")
    database.executemany("insert into points values (?, ?, ?)", X[:25_000].tolist())
    model = birch.Birch().fit_batches(database.execute("select * from points"))
    database.close()
    assert fingerprint(model.tree_) == fingerprint(birch.Birch().fit(X[:25_000]).tree_)


class Generated:
    """Has a shape and row slices, and no rows anywhere."""

    shape = (3_000_000, 16)

    def __getitem__(self, rows):
        return np.random.default_rng(rows.start).integers(9, size=(rows.stop - rows.start, 16))


@pytest.mark.parametrize(
    "make",
    [
        Generated,
        lambda: np.broadcast_to(np.arange(16, dtype=">i8"), Generated.shape),
        lambda: scipy.sparse.eye(Generated.shape[0], 16, format="csr"),
    ],
)
def test_the_input_is_never_converted_whole(make):
    source, model = make(), birch.Birch(n_clusters=1, compute_labels=False)
    tracemalloc.start()
    model.fit(source).score(source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.tree_.n_samples == Generated.shape[0]
    assert peak < 50e6  # of 384 MB


def test_further_passes_refuse_an_iterator_before_reading_it():
    batches = iter([X])
    with pytest.raises(ValueError, match="only once"):
        birch.Birch(refine_passes=2).fit_batches(batches)
    assert next(batches) is X


def test_batches_that_run_dry_on_the_second_pass_are_noticed():
    class Once:
        parts = iter([X])

        def __iter__(self):
            return self.parts

    with pytest.raises(ValueError, match="150000 rows at first, but 0 now"):
        birch.Birch(refine_passes=2).fit_batches(Once())


def test_a_bad_batch_is_named_and_changes_nothing():
    frame = pd.DataFrame(X[:99], columns=["a", "b", "c"])
    model = birch.Birch().fit(frame)
    tree = model.tree_
    cases = {
        "feature names": [frame, frame[["b", "a", "c"]]],
        "Batch 1 contains NaN": [frame, frame * np.nan],
        "2 features": [X[:9], X[:9, :2]],
        "iterable of batches": X,
        "no rows": [X[:0], []],
    }
    for message, batches in cases.items():
        with pytest.raises(ValueError, match=message):
            model.fit_batches(batches)
        assert model.tree_ is tree
        assert list(model.feature_names_in_) == ["a", "b", "c"]
