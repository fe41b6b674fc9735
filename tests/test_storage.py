import io
import os
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from fuzz_load import reseal, try_mutations
from helpers import blobs, centres, estimator, fingerprint, tree_of
from numpy.testing import assert_array_equal
from sklearn.cluster import KMeans

import birch

X = blobs(40_000, 3, 5)[0]


@pytest.fixture
def path(tmp_path):
    birch.save(tree_of(X[:900], memory_limit=20_000), tmp_path / "saved.npz")
    return tmp_path / "saved.npz"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"threshold": 0.4, "covariance": "diag", "distance": "variance"},
        {"memory_limit": 50_000, "delay_split": True, "outlier_weight_ratio": 0.25},
        {"max_subclusters": 200, "delay_split": True, "covariance": "full", "branching_factor": 4},
    ],
    ids=str,
)
def test_a_resumable_tree_goes_on_as_if_never_saved(options, path, rng):
    weights, tree = rng.random(len(X)), birch.CFTree(3, **options)
    for part in np.split(np.arange(len(X)), [5, 17_000, 17_500, 33_000]):
        birch.save(tree, path, resumable=True)
        tree = birch.load(path)
        tree.insert(X[part], weights[part])
    tree.validate()
    assert fingerprint(tree) == fingerprint(tree_of(X, weights, **options))


@pytest.mark.parametrize("is_put_off", [False, True])
def test_an_estimator_comes_back_whole(name, path, is_put_off):
    frame = pd.DataFrame(X[:5000].astype(np.float32), columns=["é", "$b$", "c"])
    model = estimator(name, 5, compute_labels=not is_put_off).partial_fit(frame)
    birch.save(model, path, resumable=True)
    loaded = birch.load(path)
    assert loaded.get_params() == model.get_params()
    assert vars(loaded).keys() == vars(model).keys()
    assert_array_equal(loaded.predict(frame), model.predict(frame))
    assert_array_equal(
        centres(loaded.partial_fit(frame + 1)), centres(model.partial_fit(frame + 1)), strict=True
    )


def test_arrays_and_random_states_among_the_parameters(path):
    birch.save(
        birch.BirchKMeans(2, init=[[0, 0], [1, 1]], random_state=np.random.RandomState(3)), path
    )
    loaded = birch.load(path)
    assert_array_equal(loaded.init, [[0, 0], [1, 1]])
    assert loaded.random_state.random_sample() == np.random.RandomState(3).random_sample()


@pytest.mark.parametrize("kind", ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"])
def test_every_random_state_goes_on_where_it_was(path, kind):
    rng = np.random.RandomState(getattr(np.random, kind)(3))
    rng.normal()
    birch.save(birch.BirchKMeans(2, random_state=rng), path)
    assert_array_equal(birch.load(path).random_state.normal(size=9), rng.normal(size=9))


def test_scikit_learns_settings_are_kept(path):
    with sklearn.config_context(enable_metadata_routing=True):
        model = birch.Birch().set_output(transform="pandas").set_fit_request(sample_weight="mass")
    birch.save(model.fit(X[:99]), path)
    for loaded in birch.load(path), pickle.loads(pickle.dumps(model)):
        assert isinstance(loaded.transform(X[:3]), pd.DataFrame)
        assert loaded.get_metadata_routing().fit.requests == {"sample_weight": "mass"}


def test_file_objects(name):
    model, file = estimator(name, 5).fit(X[:999]), io.BytesIO()
    birch.save(model, file)
    assert_array_equal(birch.load(io.BytesIO(file.getvalue())).predict(X), model.predict(X))


@pytest.mark.parametrize("options", [{}, {"delay_split": True, "outlier_weight_ratio": 0.25}])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_what_is_shared_holds_no_raw_rows_but_entries_of_one(name, path, method, options):
    model = getattr(estimator(name, 5, max_subclusters=200, **options), method)(X)
    entries = birch.ClusterFeatures.concatenate([model.subclusters_, model.tree_.outliers()])
    lone = {mean.tobytes() for mean in entries.means[entries.weights == 1]}
    rows = {row.tobytes() for row in X[-700:]} - lone
    birch.save(model, path)
    for shared in path.read_bytes(), pickle.dumps(model), pickle.dumps(model.tree_):
        assert not any(row in shared for row in rows)
    assert fingerprint(birch.load(path).tree_) == fingerprint(model.tree_)
    birch.save(model, path, resumable=True)
    assert X[-1].tobytes() in path.read_bytes()


def test_the_file_is_plain_arrays(path):
    with np.load(path, allow_pickle=False) as archive:
        assert {archive[name].dtype.kind for name in archive} <= set("uif")


def test_code_is_refused_with_a_pointer_to_pickle(path):
    with pytest.raises(ValueError, match=r"KMeans.*pickle"):
        birch.save(birch.Birch(n_clusters=KMeans(2)).fit(X[:99]), path)
    with pytest.raises(TypeError, match="pickle"):
        birch.save(KMeans(2), path)


def test_a_failed_save_leaves_the_old_file_and_no_litter(path, monkeypatch):
    def disk_full(descriptor):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        birch.save(tree_of(X), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions")
def test_a_private_file_stays_private(path):
    path.chmod(0o600)
    birch.save(tree_of(X[:9]), path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_damage_is_named(path):
    whole = path.read_bytes()
    middle = len(whole) // 2
    cases = [(whole[:size], "truncated") for size in (0, 3, middle, len(whole) - 1)]
    cases += [(whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :], "altered")]
    for content, message in [*cases, (pickle.dumps(X[:9]), "not a birch file")]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            birch.load(path)


def test_a_rewritten_archive_is_noticed(path):
    with np.load(path) as archive:
        arrays = dict(archive)
    np.savez(path, **arrays | {"array1": arrays["array1"] * 2})
    with pytest.raises(ValueError, match=r"altered.*checksum"):
        birch.load(path)
    reseal(path, arrays, version=3)
    with pytest.raises(ValueError, match="version 3 by a newer birch"):
        birch.load(path)
    np.savez(path, rows=X)
    with pytest.raises(ValueError, match="not a birch file"):
        birch.load(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda nodes: {"counts": nodes["counts"] + 1},
        lambda nodes: {"counts": nodes["counts"][:-1]},
        lambda nodes: {"counts": -nodes["counts"]},
        lambda nodes: {"height": nodes["height"] + 1},
        lambda nodes: {"entries": nodes["entries"][1:]},
        lambda nodes: {"entries": nodes["entries"][:, 1:]},
        lambda nodes: {"entries": nodes["entries"] * np.nan},
        lambda nodes: {"round_rows": 0},
        lambda nodes: {"squared_threshold": -1.0},
    ],
)
def test_unpickling_checks_the_state(change):
    state = tree_of(X).__getstate__()
    state["nodes"] |= change(state["nodes"])
    with pytest.raises(ValueError, match=r"state|Features|must be"):
        birch.CFTree.__new__(birch.CFTree).__setstate__(state)


def test_mutated_files_are_refused_or_work(tmp_path):
    n_loaded = try_mutations(600, seed=0, folder=tmp_path)
    assert 0 < n_loaded < 600
