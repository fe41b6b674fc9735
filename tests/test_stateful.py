"""Any sequence of operations leaves a tree that sums up exactly the rows that went in."""

import tempfile
from pathlib import Path

import numpy as np
from helpers import ABSORPTIONS, DISTANCES, fingerprint, held
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from numpy.testing import assert_allclose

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


class TreeMachine(RuleBasedStateMachine):
    @initialize(options=OPTIONS, absorption=st.sampled_from(ABSORPTIONS), rows=weighted_rows())
    def start(self, options, absorption, rows):
        self.kind = {"absorption": absorption, "covariance": "full"}
        self.tree, self.rows = birch.CFTree(2, **self.kind, **options), np.empty((0, 3))
        self.insert(rows)

    @rule(rows=weighted_rows())
    def insert(self, rows):
        self.tree.insert(rows[:, :2], rows[:, 2])
        self.rows = np.vstack([self.rows, rows])

    @rule(options=OPTIONS, rows=weighted_rows())
    def merge(self, options, rows):
        other = birch.CFTree(2, **self.kind, **options)
        other.insert(rows[:, :2], rows[:, 2])
        self.tree.merge(other)
        self.rows = np.vstack([self.rows, rows])

    @rule(factor=st.sampled_from([1, 0.9, 0.5]))
    def fade(self, factor):
        self.tree.fade(factor)
        self.rows[:, 2] *= factor

    @rule(size=st.integers(1, 40))
    def condense(self, size):
        self.tree = self.tree.condense(size)
        assert self.tree.n_subclusters <= size

    @rule()
    def save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            birch.save(self.tree, Path(folder) / "tree")
            before, self.tree = self.tree, birch.load(Path(folder) / "tree")
        assert fingerprint(self.tree) == fingerprint(before)

    @invariant()
    def holds_the_rows(self):
        self.tree.validate()
        X, weights, total = self.rows[:, :2], self.rows[:, 2], held(self.tree)
        assert self.tree.n_samples == len(X)
        assert_allclose(total.weights[0], weights.sum(), rtol=1e-12)
        assert_allclose(total.means[0], np.average(X, 0, weights), atol=1e-9)
        assert_allclose(total.covariances[0], np.cov(X.T, aweights=weights, bias=True), atol=1e-9)


TestTreeMachine = TreeMachine.TestCase
TestTreeMachine.settings = settings(
    max_examples=120, stateful_step_count=12, deadline=None, derandomize=True, database=None
)
