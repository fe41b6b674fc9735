"""What the estimators with centres or components all promise."""

import pickle

import numpy as np
import pytest
from helpers import blobs, centres, estimator, fingerprint, separated, tree_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import birch


@parametrize_with_checks(
    [birch.Birch(), birch.BirchKMeans(), birch.BirchGaussianMixture(), birch.BirchHDBSCAN()],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "the order of the rows matters to a tree"
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_pipeline_and_grid_search(name):
    X, y = separated(3000, 3, 4)
    key = f"{name.lower()}__{'n_components' if 'Mixture' in name else 'n_clusters'}"
    search = GridSearchCV(make_pipeline(StandardScaler(), estimator(name, 1)), {key: [2, 4]}, cv=2)
    assert adjusted_rand_score(y, search.fit(X).predict(X)) == 1


def test_labels_equal_predict_and_never_change_the_model(name):
    X = blobs(20_000, 4, 9, spread=2)[0]
    model, unlabelled = (estimator(name, 9, compute_labels=flag).fit(X) for flag in (True, False))
    assert_array_equal(model.labels_, model.predict(X))
    assert_array_equal(centres(model), centres(unlabelled))
    assert not hasattr(unlabelled, "labels_")
    assert_array_equal(unlabelled.fit_predict(X), model.labels_)


def test_threads_do_not_change_the_model(name):
    X = blobs(40_000, 12, 9, spread=1)[0]
    one, two = (estimator(name, 9, n_threads=n).fit(X) for n in (1, 2))
    assert_array_equal(centres(one), centres(two))


def test_weights_count_as_repeated_rows(name, rng):
    (X, _), counts = separated(600, 2, 3), rng.integers(0, 5, 600)
    weighted = estimator(name, 3).fit(X, sample_weight=counts)
    repeated = estimator(name, 3).fit(np.repeat(X, counts, axis=0))
    assert_allclose(np.sort(centres(weighted), axis=0), np.sort(centres(repeated), axis=0))
    assert_allclose(
        weighted.score(X, sample_weight=counts), repeated.score(np.repeat(X, counts, axis=0))
    )


def test_fit_tree_needs_no_rows_and_leaves_the_tree_alone(name):
    X, y = separated(30_000, 3, 5)
    tree = tree_of(X, max_subclusters=100)
    before = fingerprint(tree)
    model = estimator(name, 5).fit(X).fit_tree(tree)
    assert not hasattr(model, "labels_")
    assert adjusted_rand_score(y, model.predict(X)) == 1
    assert model.partial_fit(X).tree_.n_subclusters <= 100
    assert fingerprint(tree) == before


def test_partial_fit_without_labels_clusters_only_when_asked(name, monkeypatch):
    X, y = separated(4000, 2, 4)
    model, calls = estimator(name, 4, compute_labels=False), []
    fit = model._method_type.fit
    monkeypatch.setattr(model._method_type, "fit", lambda *given: calls.append(1) or fit(*given))
    for batch in np.split(X, 50):
        model.partial_fit(batch)
    model = pickle.loads(pickle.dumps(model))
    assert len(calls) == 0
    assert len(centres(model)) == 4
    assert adjusted_rand_score(y, model.predict(X)) == 1
    assert len(calls) == 1


def test_tree_parameters_freeze_at_the_first_batch(name):
    X = blobs(3000, 2, 4)[0]
    model = estimator(name, 4, max_subclusters=40).partial_fit(X)
    assert model.set_params(max_subclusters=999).partial_fit(X).tree_.n_subclusters <= 40


def test_fewer_distinct_rows_than_clusters(name):
    X = np.repeat([[0.0, 1], [5, 1], [9, 1]], 50, axis=0)
    with pytest.warns(ConvergenceWarning, match=r"found \(3\)"):
        model = estimator(name, 8).fit(X)
    assert_array_equal(centres(model)[model.labels_], X)
    assert np.isfinite(model.score(X))


@pytest.mark.parametrize("seed", range(3))
def test_copies_that_lie_in_several_subclusters_make_one_cluster(name, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(150, size=20_000)
    X = rng.normal(size=(150, 8))[y]
    with pytest.warns(ConvergenceWarning, match=r"found \(150\)"):
        model = estimator(name, 170, branching_factor=4).fit(X)
    assert_allclose(centres(model)[model.labels_], X)
    assert len(centres(model)) == 150


def test_fitted_attributes_are_read_only(name):
    model = estimator(name, 2).fit(blobs(50, 2, 2)[0])
    with pytest.raises(AttributeError, match="labels_"):
        model.labels_ = None
    assert len(model.labels_) == 50


def test_many_clusters_raise_the_budget(rng):
    tree = birch.Birch(n_clusters=300).fit(rng.random((30_000, 2))).tree_
    assert 2048 < tree.n_subclusters <= tree._parameters["max_subclusters"] == 4096


def test_nothing_works_before_a_fit(name):
    model = estimator(name, 2)
    for call in model.partial_fit, lambda: model.predict([[1.0]]):
        with pytest.raises(NotFittedError):
            call()
    assert not hasattr(model, "subclusters_")


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("compute_labels", [True, False])
def test_bad_input_changes_nothing(name, method, compute_labels):
    X = blobs(1000, 2, 3)[0]
    model = estimator(name, 3, compute_labels=compute_labels).fit(X)
    before = fingerprint(model.tree_), centres(model).tobytes()
    late_nan = np.ones((300_000, 2))
    late_nan[-1, 1] = np.nan
    cases = [
        ((late_nan,), "NaN .* row 299999, column 1"),
        (([[1, np.inf]],), "infinity"),
        ((X[:0],), "0 sample"),
        ((X[:, 0],), "2D"),
        ((X, None, -np.ones(1000)), "negative"),
        ((X, None, np.ones(5)), "1000 rows"),
    ]
    if method == "partial_fit":
        cases.append(((np.ones((4, 3)),), "3 features"))
    for arguments, message in cases:
        with pytest.raises(ValueError, match=message):
            getattr(model, method)(*arguments)
        assert (fingerprint(model.tree_), centres(model).tobytes()) == before


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Birch", {"n_clusters": 0}),
        ("Birch", {"n_clusters": "many"}),
        ("Birch", {"linkage": "x"}),
        ("Birch", {"max_diameter": 1.0}),
        ("Birch", {"condense_to": 1}),
        ("Birch", {"threshold": -1}),
        ("Birch", {"refine_passes": -1}),
        ("Birch", {"outlier_radius_factor": 0}),
        ("BirchKMeans", {"init": "x"}),
        ("BirchKMeans", {"init": [[1, 2]]}),
        ("BirchKMeans", {"n_init": 0}),
        ("BirchGaussianMixture", {"covariance_type": "x"}),
        ("BirchGaussianMixture", {"reg_covar": -1}),
        ("BirchGaussianMixture", {"weights_init": [1, 1, 1]}),
        ("BirchGaussianMixture", {"precisions_init": np.zeros((3, 2, 2))}),
    ],
    ids=str,
)
def test_a_bad_parameter_is_named_and_changes_nothing(name, options):
    X = blobs(300, 2, 3)[0]
    model = estimator(name, 3).fit(X)
    labels = model.labels_
    with pytest.raises(ValueError, match=next(iter(options))):
        model.set_params(**options).fit(X + 9)
    assert_array_equal(model.predict(X), labels)


def test_verbose_shows_rows_and_their_rate(name, capsys):
    X = blobs(3000, 2, 3)[0]
    estimator(name, 3).fit(X)
    assert capsys.readouterr() == ("", "")
    estimator(name, 3, verbose=True).fit(X)
    shown = capsys.readouterr().err
    assert "3.00k/3.00k" in shown
    assert "rows/s" in shown


@pytest.mark.parametrize("model", [birch.BirchGaussianMixture(3), birch.BirchHDBSCAN()], ids=repr)
def test_members_are_the_rows_of_each_label(model):
    X, y = separated(900, 2, 3)
    model = clone(model).fit(X)
    X = np.vstack([X[y > 0], [[1e3, 1e3]]])
    expected = [np.flatnonzero(model.predict(X) == cluster).tolist() for cluster in range(3)]
    assert [indices.tolist() for indices in model.members(X)] == expected
