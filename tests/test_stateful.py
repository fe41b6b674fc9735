"""Any sequence of operations leaves a tree that sums up exactly the rows that went in."""

import pickle

import numpy as np
import pytest
from helpers import (
    ABSORPTIONS,
    DISTANCES,
    families,
    fingerprint,
    held,
    isim,
    reloaded,
    texts,
    tree_of,
)
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from kinds import KINDS
from numpy.testing import assert_allclose, assert_array_equal

import birch

OPTIONS = st.fixed_dictionaries(
    {
        "threshold": st.sampled_from([None, None, 0.0, 0.7]),
        "distance": st.just("euclidean") | st.sampled_from(DISTANCES),
        "branching_factor": st.integers(3, 6),
        "max_subclusters": st.none() | st.integers(1, 80),
        "memory_limit": st.none() | st.integers(8000, 30_000),
        "delay_split": st.booleans(),
        "merge_refinement": st.booleans(),
        "outlier_weight_ratio": st.sampled_from([None, 0.25, 0.8]),
    }
)


@st.composite
def weighted_rows(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    X = rng.normal(
        draw(st.integers(-9, 9)),
        draw(st.sampled_from([0, 0.01, 3])),
        (draw(st.integers(1, 300)), 2),
    )
    return np.column_stack([X.round(draw(st.integers(0, 3))), rng.integers(1, 4, len(X))])


def points_of(X, metric):
    if metric == "geographic":
        north, east = np.radians(X.T)
        return np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    return X / np.linalg.norm(X, axis=1, keepdims=True) if metric == "cosine" else X


class Machine(RuleBasedStateMachine):
    """The rules that hold for any tree. Subclasses put rows into it."""

    @rule(size=st.integers(1, 40))
    def condense(self, size):
        self.tree = self.tree.condense(size)
        assert self.tree.n_subclusters <= size

    @rule(resumable=st.booleans())
    def save_and_load(self, resumable):
        before, self.tree = self.tree, reloaded(self.tree, resumable)
        assert fingerprint(self.tree) == fingerprint(before)

    def insert_into_twins(self, X, weights=None):
        twin = reloaded(self.tree, resumable=True)
        for tree in self.tree, twin:
            tree.insert(X, weights)
        assert fingerprint(twin) == fingerprint(self.tree)


class TreeMachine(Machine):
    @initialize(
        options=OPTIONS,
        absorption=st.sampled_from(ABSORPTIONS),
        metric=st.sampled_from(["euclidean", "euclidean", "cosine", "geographic"]),
        half_life=st.sampled_from([None, None, 700]),
        rows=weighted_rows(),
    )
    def start(self, options, absorption, metric, half_life, rows):
        self.kind = {"absorption": absorption, "covariance": "full", "metric": metric}
        self.tree = birch.CFTree(2, half_life=half_life, **self.kind, **options)
        self.rows = np.empty((0, 3))
        self.insert(rows)

    def suited(self, rows):
        """A row of zeros has no direction."""
        return rows + np.array([1e-4, 0, 0]) if self.tree.metric == "cosine" else rows

    @rule(rows=weighted_rows())
    def insert(self, rows):
        rows, decay = self.suited(rows), 0.5 ** (1 / (self.tree.half_life or np.inf))
        self.insert_into_twins(rows[:, :2], rows[:, 2])
        self.rows[:, 2] *= decay ** len(rows)
        self.rows = np.vstack([self.rows, rows])
        self.rows[-len(rows) :, 2] *= decay ** np.arange(len(rows))[::-1]

    @rule(options=OPTIONS, rows=weighted_rows())
    def merge(self, options, rows):
        rows = self.suited(rows)
        self.tree.merge(tree_of(rows[:, :2], rows[:, 2], **self.kind, **options))
        self.rows = np.vstack([self.rows, rows])

    @rule(factor=st.sampled_from([1, 0.9, 0.5]))
    def fade(self, factor):
        self.tree.fade(factor)
        self.rows[:, 2] *= factor

    @invariant()
    def holds_the_rows(self):
        self.tree.validate()
        X, weights = points_of(self.rows[:, :2], self.tree.metric), self.rows[:, 2]
        total = held(self.tree._on_points())
        assert self.tree.n_samples == len(X)
        assert_allclose(total.weights[0], weights.sum(), rtol=1e-12)
        assert_allclose(total.means[0], np.average(X, 0, weights), atol=1e-9)
        assert_allclose(total.covariances[0], np.cov(X.T, aweights=weights, bias=True), atol=1e-9)


class BitMachine(Machine):
    options = st.fixed_dictionaries(
        {
            "metric": st.just("tanimoto"),
            "threshold": st.sampled_from([None, 0.0, 0.4, 0.8]),
            "max_subclusters": st.none() | st.integers(1, 80),
            "branching_factor": st.integers(3, 6),
        }
    )
    bits = st.builds(
        lambda n, density, seed: families(n, 72, 5, density, seed)[0],
        st.integers(1, 300),
        st.sampled_from([0, 0.02, 0.3]),
        st.integers(0, 999),
    )

    @initialize(options=options, X=bits)
    def start(self, options, X):
        self.tree, self.X = tree_of(X, **options), X

    @rule(X=bits, is_packed=st.booleans())
    def insert(self, X, is_packed):
        self.insert_into_twins(np.packbits(X, axis=1) if is_packed else X)
        self.X = np.vstack([self.X, X])

    @rule(options=options, X=bits)
    def merge(self, options, X):
        self.tree.merge(tree_of(X, **options))
        self.X = np.vstack([self.X, X])

    @invariant()
    def holds_the_rows_within_the_bound(self):
        self.tree.validate()
        total = self.tree.condense(1).subclusters()
        assert self.tree.n_samples == total.weights[0] == len(self.X)
        assert_allclose(total.similarities[0], isim(self.X))
        assert_array_equal(total.centroids[0], np.packbits(2 * self.X.sum(axis=0) >= len(self.X)))
        assert 1 - self.tree.subclusters().similarities.min() <= self.tree.threshold + 1e-9


class ThinMachine(Machine):
    """Many rows are pooled, and few are not."""

    sparse = st.builds(
        lambda n, seed: texts(n, 4, seed)[0], st.sampled_from([1, 9, 70]), st.integers(0, 999)
    )

    @initialize(
        budget=st.integers(1, 30), metric=st.sampled_from(["euclidean", "cosine"]), X=sparse
    )
    def start(self, budget, metric, X):
        self.tree, self.X = tree_of(X, max_subclusters=budget, metric=metric), X.toarray()

    @rule(X=sparse, is_dense=st.booleans())
    def insert(self, X, is_dense):
        self.insert_into_twins(X.toarray() if is_dense else X)
        self.X = np.vstack([self.X, X.toarray()])

    @invariant()
    def holds_the_rows(self):
        self.tree.validate()
        expected = birch.ClusterFeatures.from_points(points_of(self.X, self.tree.metric)).total()
        assert self.tree.n_samples == len(self.X)
        assert_allclose(held(self.tree._on_points())._table, expected._table, atol=1e-9)


class ModelMachine(RuleBasedStateMachine):
    """A model that is asked questions and resumed goes on as a twin does that only gets rows."""

    @initialize(kind=st.sampled_from(list(KINDS)))
    def start(self, kind):
        make, self.X = KINDS[kind]
        self.n_rows = 2 * self.X.shape[0] // 3
        self.model, self.twin = (make().fit(self.X[: self.n_rows]) for _ in range(2))

    def some_rows(self, n, seed):
        return self.X[np.random.default_rng(seed).integers(self.X.shape[0], size=n)]

    @rule(n=st.sampled_from([1, 7, 150, 2000]), seed=st.integers(0, 999))
    def partial_fit(self, n, seed):
        X = self.some_rows(n, seed)
        assert_array_equal(self.model.partial_fit(X).labels_, self.twin.partial_fit(X).labels_)
        self.n_rows += n
        if self.model.tree_.metric != "tanimoto":
            assert_array_equal(self.model.labels_, self.model.predict(X))

    @precondition(lambda self: self.model.tree_.metric != "tanimoto")
    @rule(factor=st.sampled_from([1, 0.8]))
    def fade(self, factor):
        for model in self.model, self.twin:
            model.fade(factor)

    @rule(seed=st.integers(0, 999))
    def ask(self, seed):
        X = self.some_rows(50, seed)
        labels = self.model.predict(X)
        sizes = self.model.describe(X)["size"]
        assert_array_equal(sizes, np.bincount(labels[labels >= 0], minlength=len(sizes)))
        assert_array_equal(pickle.loads(pickle.dumps(self.model)).predict(X), labels)
        assert_array_equal(self.twin.predict(X), labels)

    @rule()
    def resume(self):
        self.model = reloaded(self.model, resumable=True)

    @rule()
    def give_a_bad_batch(self):
        X = self.some_rows(5, 0).astype(float)
        X[4] *= np.nan
        labels = getattr(self.model, "labels_", None)
        with pytest.raises(ValueError, match="row 4"):
            self.model.partial_fit(X)
        self.model.predict(X[:4])
        assert getattr(self.model, "labels_", None) is labels

    @invariant()
    def has_the_same_tree(self):
        self.model.tree_.validate()
        assert self.model.tree_.n_samples == self.n_rows
        assert fingerprint(self.model.tree_) == fingerprint(self.twin.tree_)


@pytest.mark.parametrize(
    ("machine", "n_examples"),
    [(TreeMachine, 200), (BitMachine, 60), (ThinMachine, 15), (ModelMachine, 60)],
)
def test_any_sequence(machine, n_examples):
    fixed = {"stateful_step_count": 12, "deadline": None, "derandomize": True, "database": None}
    run_state_machine_as_test(machine, settings=settings(max_examples=n_examples, **fixed))
