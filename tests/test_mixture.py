import numpy as np
import pytest
from helpers import COVARIANCES, blobs, separated, tree_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.mixture import GaussianMixture

from birch import BirchGaussianMixture

MIXTURES = BirchGaussianMixture, GaussianMixture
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


@pytest.mark.parametrize("kind", ["diag", "tied", "full"])
@pytest.mark.parametrize("deviations", [(1e9, 1), (1e-9, 1), (1e30, 1e-30, 1e3)])
def test_each_column_keeps_its_variance_whatever_the_others_are(rng, kind, deviations):
    X = rng.normal(size=(20_000, len(deviations))) * deviations
    found = np.squeeze(BirchGaussianMixture(covariance_type=kind).fit(X).covariances_)
    assert_allclose(found if kind == "diag" else np.diag(found), X.var(axis=0), rtol=0.002)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["diag", "full"])
@pytest.mark.parametrize(("n_wide", "scale", "k"), [(1, 1e4, 2), (3, 100, 2), (8, 1e3, 3)])
def test_groups_that_differ_only_in_a_narrow_column(n_wide, scale, k, kind, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(k, size=20_000)
    X = np.column_stack([rng.normal(0, scale, (len(y), n_wide)), rng.normal(10 * y)])
    model = BirchGaussianMixture(k, covariance_type=kind, random_state=seed)
    assert ari(y, model.fit_predict(X)) > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_columns_of_faint_noise_are_not_magnified(seed):
    X, y = separated(10_000, 2, 6, seed)
    X = np.column_stack([X / 6, np.random.default_rng(9).normal(0, 0.01, (len(X), 40))])
    model = BirchGaussianMixture(6, covariance_type="diag", random_state=seed)
    assert ari(y, model.fit_predict(X)) > 0.95


START = {
    "weights_init": [0.5, 0.5],
    "means_init": [[0.1, 0.1], [2.9, 2.9]],
    "precisions_init": [100 * np.eye(2)] * 2,
}


@pytest.mark.parametrize("options", [{"reg_covar": 0.5}, {"reg_covar": 9.0}])
def test_a_given_start_is_treated_as_in_scikit_learn(rng, options):
    X = np.vstack([rng.normal(0, 0.1, (700, 2)), rng.normal(3, 0.1, (300, 2))])
    ours, theirs = (kind(2, **START, **options).fit(X) for kind in MIXTURES)
    for name in ["weights_", "means_", "precisions_", "n_iter_", "converged_", "lower_bound_"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)


@pytest.mark.filterwarnings("error")
def test_no_iterations_return_the_start():
    model = BirchGaussianMixture(2, max_iter=0, **START).fit(blobs(500, 2, 2)[0])
    assert (model.n_iter_, model.converged_, model.lower_bound_) == (0, False, -np.inf)
    for name, given in START.items():
        assert_allclose(getattr(model, name.removesuffix("init")), given)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("means", [[[0], [0]], [[0], [0.01]]])
def test_equal_means_part_by_their_spread(seed, means):
    rng = np.random.default_rng(seed)
    X = rng.permutation(np.r_[rng.normal(0, 1, 14_000), rng.normal(0, 6, 6000)])[:, None]
    model = BirchGaussianMixture(2, means_init=means, random_state=seed).fit(X)
    assert_allclose(np.sort(model.covariances_.ravel()) ** 0.5, [1, 6], rtol=0.1)


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_asymmetric_precisions_are_refused(scale):
    model = BirchGaussianMixture(precisions_init=scale * np.array([[[2, 1], [0, 2]]]))
    with pytest.raises(ValueError, match="symmetric"):
        model.fit(blobs(50, 2, 1)[0])


@pytest.mark.parametrize("criterion", ["bic", "aic"])
def test_the_criteria_count_weights_as_repeats(rng, criterion):
    X, counts = blobs(300, 1, 2)[0], rng.integers(0, 50, 300)
    judge = getattr(BirchGaussianMixture(2, random_state=0).fit(X, sample_weight=counts), criterion)
    assert judge(X, sample_weight=counts) == pytest.approx(judge(X.repeat(counts, axis=0)))
