"""n_clusters="auto"."""

import numpy as np
import pytest
from helpers import blobs
from sklearn.datasets import load_digits, make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score as ari

from birch import Birch, datasets

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
each_seed = pytest.mark.parametrize("seed", range(3))


def count(X, **options):
    return Birch(n_clusters="auto", compute_labels=False, **options).fit(X).n_clusters_


@each_seed
@pytest.mark.parametrize(
    ("n", "d", "k"), [(60, 4, 3), (20_000, 4, 7), (20_000, 200, 25), (100_000, 16, 1000)]
)
def test_clear_groups_are_counted(n, d, k, seed):
    X, y = blobs(n, d, k, seed, spread=30)
    model = Birch(n_clusters="auto").fit(X)
    assert (model.n_clusters_, ari(y, model.labels_)) == (k, 1)
    assert model.gap_strength_ > 2


@each_seed
def test_a_grid_of_touching_groups(seed):
    assert count(datasets.ds1(spacing=5, random_state=seed).X) == 100


@each_seed
@pytest.mark.parametrize(("k", "d"), [(2, 1), (10, 2), (10, 8), (300, 8)])
def test_repeated_rows_are_groups(k, d, seed):
    rng = np.random.default_rng(seed)
    assert count(rng.normal(0, 10, (k, d))[rng.integers(k, size=20_000)]) == k


@each_seed
def test_rounded_or_resampled_rows_are_not(seed):
    X = blobs(20_000, 2, 1, seed)[0] + 20 * np.eye(3, 2)[np.arange(20_000) % 3]
    assert count(X.round()) == count(X[:300].repeat(40, axis=0)) == 3


@each_seed
@pytest.mark.parametrize("shape", [(1, 3), (50, 300), (2000, 16), (30_000, 1), (30_000, 64)])
def test_one_group_is_one_cluster(shape, seed):
    X = np.random.default_rng(seed).normal(size=shape)
    assert count(X) == count(X / np.arange(1, shape[1] + 1) ** 0.5) == count(0 * X) == 1


@each_seed
def test_real_data_without_a_clear_count_warns(seed):
    model = Birch(n_clusters="auto")
    with pytest.warns(ConvergenceWarning, match="no clear number"):
        model.fit(np.random.default_rng(seed).permutation(load_digits().data))
    assert 1 < model.gap_strength_ < 1.7


def test_the_gap_is_that_of_the_linkage():
    X, y = make_circles(4000, noise=0.01, factor=0.4, random_state=0)
    assert ari(y, Birch(n_clusters="auto", linkage="single").fit_predict(X)) == 1
    assert Birch(n_clusters=2).fit(X).gap_strength_ is None
