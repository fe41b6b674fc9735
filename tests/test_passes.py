"""refine_passes="auto": a fit goes back to the rows just when the summary was too crude."""

import dask.array as da
import numpy as np
import pytest
import zarr
from helpers import blobs, centres, estimator, separated
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import load_sample_image
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.mixture import GaussianMixture

import birch
from birch._cluster.drawing import draw_for_few
from birch._input.rows import Rows
from birch._input.sample import Sample
from birch._input.sources import ArraySource

K = 50
X, Y = blobs(12_000, 96, K, spread=0.42)


def crude(name, **options):
    kind = {"covariance_type": "diag"} if "Mixture" in name else {}
    return estimator(name, K, **kind, **options)


class Counted:
    def __init__(self, X):
        self.X, self.shape, self.n_read = X, X.shape, 0

    def __getitem__(self, rows):
        self.n_read += len(self.X[rows])
        return self.X[rows]


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(("d", "k", "spread"), [(24, 60, 0.8), (128, 40, 0.4), (300, 8, 0.2)])
def test_overlapping_wide_groups_are_found_as_scikit_learn_finds_them(d, k, spread, ordered):
    scores = []
    for seed in range(3):
        X, y = blobs(6000, d, k, seed, spread, ordered)
        models = [
            KMeans(k, random_state=seed),
            birch.Birch(n_clusters=k),
            birch.BirchKMeans(k, random_state=seed),
            GaussianMixture(k, covariance_type="diag", random_state=seed),
            birch.BirchGaussianMixture(k, covariance_type="diag", random_state=seed),
        ]
        scores.append([ari(y, model.fit_predict(X)) for model in models])
    kmeans, ward, ours, mixture, our_mixture = np.mean(scores, axis=0)
    assert min(ward, ours) > kmeans - 0.03 > 0.5
    assert our_mixture > mixture - 0.03


@pytest.mark.parametrize("d", [2, 6, 64])
def test_a_summary_that_held_is_read_once_and_left_alone(name, d):
    source = Counted(separated(30_000, d, 7)[0])
    model = estimator(name, 7, compute_labels=False).fit(source)
    assert source.n_read == 30_000
    assert_array_equal(centres(model), centres(estimator(name, 7, refine_passes=1).fit(source.X)))


def test_every_source_that_can_be_read_again_gives_the_same_better_model(name):
    expected, one_scan = crude(name).fit(X), crude(name, refine_passes=1).fit(X)
    assert ari(Y, expected.labels_) > ari(Y, one_scan.labels_) + 0.05
    models = [
        crude(name, compute_labels=False, n_threads=1).fit(X),
        crude(name).fit(zarr.array(X, chunks=(5000, 96))),
        crude(name).fit_batches(tuple(np.split(X, [1, 700, 700, 9000]))),
    ]
    for model in models:
        assert_array_equal(centres(model), centres(expected))
    distributed = birch.dask.fit(crude(name), da.from_array(X, chunks=(2500, 96)))
    assert ari(Y, distributed.predict(X)) > ari(Y, expected.labels_) - 0.03


def test_no_other_iterable_is_read_twice_unasked(name):
    class Restarting:
        n_starts = 0

        def __iter__(self):
            self.n_starts += 1
            return iter(np.split(X, 4))

    batches, one_scan = Restarting(), centres(crude(name, refine_passes=1).fit(X))
    assert_array_equal(centres(crude(name).fit_batches(batches)), one_scan)
    assert batches.n_starts == 1
    assert_array_equal(centres(crude(name).fit_batches(iter(np.split(X, 4)))), one_scan)
    crude(name, refine_passes=3).fit_batches(batches)
    assert batches.n_starts == 4


def test_rows_of_no_weight_play_no_part_in_the_passes(name):
    junk = np.vstack([X, X[::2] + 50])
    model = crude(name).fit(junk, sample_weight=np.arange(len(junk)) < len(X))
    assert np.abs(centres(model)).max() < 5
    assert ari(Y, model.predict(X)) > ari(Y, crude(name).fit_predict(X)) - 0.03


@pytest.mark.parametrize("name", ["Birch", "BirchKMeans"])
def test_a_rare_far_group_outlasts_the_passes(name):
    labels = estimator(name, K + 1).fit_predict(np.vstack([X, X[:5] + 40]))
    assert np.sum(labels == labels[-1]) == 5
    assert ari(Y, labels[:-5]) > 0.8


@pytest.mark.parametrize("max_iter", [1, 2, 5, 12])
def test_max_iter_stops_every_step(max_iter):
    source = Counted(X)
    model = birch.BirchKMeans(K, max_iter=max_iter, compute_labels=False, random_state=0)
    assert model.fit(source).n_iter_ <= max_iter
    assert source.n_read <= max_iter * len(X)


def test_a_further_pass_of_the_mixture_is_a_step_of_em():
    rows = blobs(9000, 2, 4, spread=2)[0]
    one, two = (
        estimator("BirchGaussianMixture", 4, max_subclusters=20, refine_passes=n).fit(rows)
        for n in (1, 2)
    )
    shares = one.predict_proba(rows)
    assert_allclose(two.weights_, shares.mean(axis=0))
    assert_allclose(two.means_, shares.T @ rows / shares.sum(axis=0)[:, None])


def sample_of(parts):
    sample = Sample(1)
    for part in parts:
        rows = Rows(part[:, None])
        sample.follow(rows)
        list(rows.chunks(999))
    return sample


@pytest.mark.parametrize("n", [100, 3000, 400_000])
def test_the_sample_is_uniform_whatever_the_cut(n):
    numbers = np.arange(n, dtype=float)
    whole, parts = sample_of([numbers]), np.split(numbers, [3, n // 10])
    assert_array_equal(sample_of(parts).X, whole.X)
    for sample in whole, Sample.joined([sample_of([part]) for part in parts]):
        taken = sample.X.ravel()
        assert len(set(taken)) == min(n, 2048)
        for groups in taken * 4 // n, taken % 4:
            assert_allclose(np.bincount(groups.astype(int)) / len(taken), 0.25, atol=0.03)


def test_a_fine_summary_does_not_excuse_a_start_that_a_wide_column_misled():
    scores = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        y = rng.integers(3, size=6000)
        X = np.column_stack([rng.normal(0, 30, len(y)), 7 * y + rng.normal(size=len(y))])
        models = birch.BirchGaussianMixture(3), GaussianMixture(3)
        scores.append([ari(y, m.set_params(random_state=seed).fit_predict(X)) for m in models])
    ours, theirs = np.mean(scores, axis=0)
    assert ours > max(theirs, 0.8)


@pytest.mark.parametrize(("image", "most"), [("china.jpg", 1.011), ("flower.jpg", 1.008)])
def test_centres_slide_past_the_subclusters_of_a_photograph(image, most):
    """Without that, steps on the rows would still gain 1.4% and 1.0%."""
    pixels, ratios = load_sample_image(image)[::2, ::2], []
    for turned in pixels, pixels[::-1], pixels[:, ::-1], pixels.transpose(1, 0, 2):
        X = turned.reshape(-1, 3)
        brief, long = (birch.Birch(n_clusters=64, refine_passes=n).fit(X) for n in (1, 30))
        ratios.append(brief.inertia_ / long.inertia_)
        assert_allclose(brief.clusters_.weights.sum(), len(X))
    assert np.mean(ratios) < most


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_rows_are_drawn_regardless_of_the_seed_that_made_them(seed):
    rng = np.random.default_rng(seed)
    y = rng.choice(2, 40_000, p=[0.5, 0.5])  # takes one uniform number for each row, as a draw does
    X = 20.0 * y[:, None] + rng.normal(size=(len(y), 2))
    model = birch.Birch(n_clusters=2).fit(X)._model()
    drawn = draw_for_few(model, ArraySource(Rows(X), False))
    assert len(drawn.weights) < len(X) / 2
    assert_allclose(np.average(drawn.means[:, 0] > 10, weights=drawn.weights), 0.5, atol=0.03)
