"""What a release saved opens, whole, in this one. fixtures.py wrote the archives."""

import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from fixtures import DATA, PROBE, observed
from numpy.testing import assert_allclose

import birch

ARCHIVES = {path.stem: zipfile.ZipFile(path) for path in sorted(DATA.glob("*.zip"))}
CASES = [
    (archive, name, kind)
    for archive in ARCHIVES
    for name in json.loads(ARCHIVES[archive].read("records.json"))
    for kind in ("npz", "pickle")
]


def opened(archive, name, kind):
    content = ARCHIVES[archive].read(f"{name}.{kind}")
    return pickle.loads(content) if kind == "pickle" else birch.load(io.BytesIO(content))


@pytest.mark.parametrize(("archive", "name", "kind"), CASES)
def test_an_estimator_shows_what_it_did_then(archive, name, kind):
    model = opened(archive, name, kind)
    assert set(vars(model)) - {"_fitted"} == set(model.get_params())
    expected, seen = json.loads(ARCHIVES[archive].read("records.json"))[name], observed(model)
    assert seen.keys() == expected.keys()
    # Rows that were still waiting go into the tree by today's rules.
    for key in ["n_samples", "predict", "feature_names_in_"] if name == "waiting" else expected:
        if key == "feature_names_in_":
            assert seen[key] == expected[key]
        else:
            assert_allclose(seen[key], expected[key], rtol=1e-12, err_msg=key)
    assert name != "unfitted" or (model.n_clusters, model.max_iter) == (5, 7)


@pytest.mark.parametrize(
    ("archive", "name", "kind"),
    [case for case in CASES if case[1] in ("birch", "kmeans", "mixture")],
)
def test_it_goes_on_with_the_same_numbers_and_can_be_saved_again(archive, name, kind):
    model, probe = opened(archive, name, kind), PROBE[:3]
    before = model.predict(probe).tolist()
    model = pickle.loads(pickle.dumps(model))
    assert model.partial_fit(probe[::-1]).predict(probe).tolist() == before
    model.tree_.validate()


@pytest.mark.parametrize("archive", ARCHIVES)
def test_pickled_nodes(archive):
    [root], *_ = levels = opened(archive, "nodes", "pickle")
    assert root.features.weights.sum() == 240
    assert [leaf.next for leaf in levels[-1]] == [*levels[-1][1:], None]


def test_trees_and_models_of_format_1():
    expected = json.loads((DATA / "format-1.json").read_text())
    for name, record in expected["models"].items():
        model = birch.load(DATA / f"format-1-{name}.npz")
        tree = getattr(model, "tree_", model)
        tree.validate()
        total = birch.ClusterFeatures.concatenate([tree.subclusters(), tree.outliers()]).total()
        assert_allclose([total.weights[0], total.sse[0]], record["total"])
        if model is not tree:
            assert model.predict(expected["rows"]).tolist() == record["labels"]
        tree.insert(expected["rows"])
        assert tree.n_samples == record["n_samples"] + len(expected["rows"])


def test_a_pickle_names_no_private_module(name):
    model = getattr(birch, name)().fit(np.random.default_rng(0).random((50, 2)))
    assert b"birch._" not in pickle.dumps([model, model.tree_.root])


def test_a_pickle_from_a_newer_release_says_so():
    state = birch.Birch().__getstate__() | {"birch_format": 99}
    with pytest.raises(ValueError, match="version 99 by a newer birch"):
        birch.Birch().__setstate__(state)
