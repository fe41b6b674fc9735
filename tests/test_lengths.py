"""A length that the user names is kept, or an error says why not."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

from birch import Birch, CFTree

LENGTHS = [
    {"n_clusters": None, "max_diameter": 1},
    {"n_clusters": DBSCAN(1, min_samples=2)},
    *(
        {"n_clusters": None, "distance_threshold": 1, "linkage": linkage}
        for linkage in ("single", "complete", "average", "weighted", "centroid")
    ),
]


@pytest.fixture
def specks(rng):
    """More small groups than the default budget has entries."""
    y = rng.permutation(np.repeat(np.arange(50**2), 2))
    return 10 * np.indices((50, 50)).reshape(2, -1).T[y] + rng.uniform(-0.1, 0.1, (len(y), 2)), y


@pytest.mark.parametrize("length", LENGTHS, ids=str)
def test_the_tree_grows_as_it_must(specks, length):
    X, y = specks
    assert adjusted_rand_score(y, Birch(**length).fit_predict(X)) == 1


@pytest.mark.parametrize("length", LENGTHS, ids=str)
def test_a_budget_that_is_too_small_is_an_error(specks, length):
    X, _ = specks
    tree = CFTree(2, max_subclusters=500)
    tree.insert(X)
    for fit in (
        lambda: Birch(**length, max_subclusters=500).fit(X),
        lambda: Birch(**length, max_subclusters=500, threshold=0.1).fit(X),
        lambda: Birch(**length, condense_to=500).fit(X),
        lambda: Birch(**length).fit_tree(tree),
        lambda: Birch().fit(X).set_params(**length).partial_fit(),
    ):
        with pytest.raises(ValueError, match="too wide to keep"):
            fit()


def test_a_budget_that_suffices_and_a_threshold_both_stand(specks):
    X, _ = specks
    model = Birch(n_clusters=None, max_diameter=1, max_subclusters=4000).fit(X)
    assert model.n_clusters_ == 2500
    tree = Birch(n_clusters=None, max_diameter=1, threshold=20).fit(X).tree_
    assert (tree.threshold, tree.absorption) == (20, "radius")


@pytest.mark.parametrize("weight", [1e-6, 1, 1e6])
@pytest.mark.parametrize("d", [1, 3, 30])
def test_its_own_tree_is_never_too_wide(rng, d, weight):
    X = rng.normal(size=(2000, d))
    for length in np.sqrt(2 * d) * np.array([0.3, 1, 1.3, 2]):
        for options in (
            {"max_diameter": length},
            {"distance_threshold": length, "linkage": "single"},
        ):
            model = Birch(n_clusters=None, **options).fit(X, sample_weight=np.full(len(X), weight))
            assert model.subclusters_.radii.max() <= length / np.sqrt(2)


@pytest.mark.parametrize(
    "options",
    [
        {"n_clusters": None, "distance_threshold": 1},
        {"n_clusters": None, "distance_threshold": 0, "linkage": "single"},
        {"n_clusters": DBSCAN(0.1, metric="cosine")},
    ],
    ids=str,
)
def test_other_numbers_leave_the_default_budget(specks, options):
    assert Birch(**options).fit(specks[0]).tree_.n_subclusters <= 2048


def test_complete_linkage_bounds_the_width_of_the_rows(rng):
    X = rng.uniform(0, 12, (20_000, 2))
    labels = Birch(n_clusters=None, linkage="complete", distance_threshold=2).fit_predict(X)
    assert 1.9 < max(pdist(X[labels == label]).max(initial=0) for label in set(labels)) < 2.1


@pytest.mark.parametrize("d", [2, 50])
def test_single_linkage_follows_ordered_curves(rng, d):
    y, angle = np.repeat([0, 1], 5000), np.tile(np.linspace(0, 6, 5000), 2)
    X = np.c_[np.cos(angle), np.sin(angle)] * (1 + 0.08 * y)[:, None]
    X = X @ np.linalg.qr(rng.normal(size=(d, 2)))[0].T
    labels = Birch(n_clusters=None, linkage="single", distance_threshold=0.05).fit_predict(X)
    assert adjusted_rand_score(y, labels) == 1


@pytest.mark.parametrize(("apart", "is_condensed"), [(100, True), (20, False)])
def test_dense_wide_groups_are_condensed_if_no_link_is_in_doubt(rng, apart, is_condensed):
    y = rng.integers(2, size=6500)
    X = rng.normal(size=(len(y), 64)) + apart * np.eye(64)[0] * y[:, None]
    model = Birch(n_clusters=None, linkage="single", distance_threshold=13).fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1
    assert (len(model.linkage_features_) <= 2048) == is_condensed
