import numpy as np
import pytest
from helpers import COVARIANCES, blobs, separated, tree_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from birch import BirchGaussianMixture

each_type = pytest.mark.parametrize("kind", ["spherical", "diag", "tied", "full"])


def tilted(n, d, k, spread, seed=0):
    rng = np.random.default_rng(seed)
    y, tilts = rng.integers(k, size=n), np.eye(d) + rng.normal(0, 0.3, (k, d, d))
    return rng.normal(0, spread, (k, d))[y] + np.einsum(
        "nij,nj->ni", tilts[y], rng.normal(size=(n, d))
    )


@each_type
@pytest.mark.parametrize("d", [1, 3, 6])
def test_one_row_per_entry_gives_scikit_learns_result(kind, d):
    X = tilted(500, d, 3, spread=2)
    precisions = {
        "spherical": np.ones(3),
        "diag": np.ones((3, d)),
        "tied": np.eye(d),
        "full": [np.eye(d)] * 3,
    }
    options = {
        "covariance_type": kind,
        "weights_init": [0.2, 0.3, 0.5],
        "means_init": X[:3],
        "precisions_init": precisions[kind],
    }
    ours = BirchGaussianMixture(3, threshold=0, **options).fit(X)
    theirs = GaussianMixture(3, **options).fit(X)
    for name in [
        "weights",
        "means",
        "covariances",
        "precisions",
        "precisions_cholesky",
        "lower_bound",
        "n_iter",
    ]:
        assert_allclose(getattr(ours, name + "_"), getattr(theirs, name + "_"), atol=1e-9)
    for method in ["predict", "predict_proba", "score_samples", "score", "bic", "aic"]:
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-8)
    assert_allclose(
        [ours.bic(), ours.aic(), ours.score()], [ours.bic(X), ours.aic(X), ours.score(X)]
    )


@each_type
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_bound_climbs_and_stays_below_the_likelihood(kind):
    X = tilted(9000, 3, 5, spread=1.5)
    model = BirchGaussianMixture(
        5, covariance_type=kind, max_subclusters=80, tol=0, max_iter=40, random_state=0
    ).fit(X)
    assert model.n_iter_ > 5
    assert np.diff(model.lower_bounds_).min() > -1e-10
    assert model.lower_bound_ - 1e-10 <= model.score() <= model.score(X)


@each_type
@pytest.mark.parametrize("offset", [0, 1e9])
def test_likelihood_matches_scikit_learn_on_separated_gaussians(kind, offset):
    X = tilted(20_000, 5, 6, spread=12)
    ours = BirchGaussianMixture(6, covariance_type=kind, random_state=0).fit(X + offset)
    theirs = GaussianMixture(6, covariance_type=kind, n_init=2, random_state=0).fit(X)
    assert ours.score(X + offset) == pytest.approx(theirs.score(X), abs=0.01)


@each_type
@pytest.mark.parametrize("covariance", COVARIANCES)
def test_any_tree_serves_any_covariance_type(kind, covariance):
    X = separated(9000, 3, 3)[0]
    tree = tree_of(X, covariance=covariance, max_subclusters=60)
    model = BirchGaussianMixture(3, covariance_type=kind, random_state=0).fit_tree(tree)
    assert model.score(X) == pytest.approx(-np.log(3) - 1.5 * np.log(2 * np.pi * np.e), abs=0.05)


@each_type
@pytest.mark.parametrize("scale", [1e-80, 1, 1e80])
def test_constant_and_duplicate_columns_give_a_sound_model(kind, scale):
    X, y = separated(3000, 2, 3)
    X = scale * np.column_stack([X, X[:, 0], np.full(len(X), 7.0)])
    model = BirchGaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    assert np.isfinite(model.score_samples(X)).all()
    assert len(set(zip(y, model.labels_, strict=True))) == 3
    assert_allclose(model.predict_proba(X * 1e20).sum(axis=1), 1)


@each_type
def test_samples_follow_the_model(kind):
    model = BirchGaussianMixture(2, covariance_type=kind, random_state=0).fit(
        tilted(4000, 2, 2, 20)
    )
    X, y = model.sample(60_000)
    again = BirchGaussianMixture(2, covariance_type=kind, means_init=model.means_).fit(X)
    assert_allclose(again.covariances_, model.covariances_, atol=0.06)
    assert_array_equal(again.labels_, y)


def test_more_starts_are_never_worse():
    X = blobs(5000, 2, 9, spread=2)[0]
    one, five = (BirchGaussianMixture(6, n_init=n, random_state=0).fit(X) for n in (1, 5))
    assert five.lower_bound_ >= one.lower_bound_


def test_running_out_of_iterations_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not BirchGaussianMixture(3, max_iter=1).fit(blobs(500, 2, 3)[0]).converged_


def test_matrices_too_large_for_memory_are_refused_with_their_size():
    with pytest.raises(ValueError, match=r"need about 206\.1 GiB"):
        BirchGaussianMixture().fit(np.zeros((5, 3000)))
