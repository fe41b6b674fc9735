"""What a tree, its features and its nodes put into a pickle, and what they take from one."""

import copy
import pickle
from itertools import pairwise

import numpy as np
import pytest
from helpers import blobs, fingerprint, tree_of
from numpy.testing import assert_array_equal

from birch import CFTree, ClusterFeatures, Node

OPTIONS = [
    {"max_subclusters": 200},
    {"max_subclusters": 200, "delay_split": True, "outlier_weight_ratio": 0.6},
    {"memory_limit": 40_000, "delay_split": True, "outlier_weight_ratio": 0.6},
    {"max_subclusters": 99, "absorption": "radius", "outlier_weight_ratio": 0.9},
]
each_kind = pytest.mark.parametrize("options", OPTIONS, ids=str)
each_seed = pytest.mark.parametrize("seed", range(5))


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def from_state(state):
    tree = CFTree.__new__(CFTree)
    tree.__setstate__(state)
    return tree


@each_kind
@each_seed
def test_a_pickle_reads_the_same_and_holds_no_raw_rows(options, seed):
    X = blobs(21_000, 3, 6, seed)[0]
    tree = tree_of(X, **options)
    state = tree.__getstate__()
    assert len(state["waiting_rows"]) == len(state["delayed"]) == 0
    entries = ClusterFeatures.concatenate([tree.subclusters(), tree.outliers()])
    held = pickle.dumps(tree)
    assert sum(row.tobytes() in held for row in X[-2000:]) <= np.sum(entries.weights == 1)
    for same in pickled(tree), pickled(pickled(tree)), tree._ended(), tree._ended()._ended():
        assert fingerprint(same) == fingerprint(tree)


@each_kind
@each_seed
def test_merging_does_not_depend_on_pickling(options, seed):
    def merged(send):
        tree, *others = (send(tree_of(part, **options)) for part in np.split(X, 4))
        for other in others:
            tree.merge(other)
            tree = send(tree)
        return fingerprint(tree)

    X = blobs(20_000, 9, 6, seed)[0]
    assert merged(pickled) == merged(CFTree._ended) == merged(lambda tree: tree)


@each_kind
@pytest.mark.parametrize(
    "keep", [copy.copy, copy.deepcopy, lambda tree: from_state(tree._state(resumable=True))]
)
def test_copies_and_resumable_states_go_on_bit_for_bit(options, keep):
    X = blobs(40_000, 2, 6)[0]
    tree = keep(tree_of(X[:19_000], **options))
    tree.insert(X[19_000:])
    assert fingerprint(tree) == fingerprint(tree_of(X, **options))


def test_an_ended_tree_is_independent():
    tree = tree_of(np.eye(3))
    tree._ended().insert(np.eye(3))
    assert tree.subclusters().weights.sum() == 3


@each_kind
def test_a_state_of_format_1_is_taken_whole(options):
    tree = tree_of(blobs(19_000, 2, 6)[0], **options)
    state = tree._state(resumable=True) | {"version": 1}
    del state["told_threshold"]
    for nodes in filter(None, [state["nodes"], state["outliers"]]):
        del nodes["has_ended"]
        nodes["n_entries"] = len(nodes["entries"])
    restored = from_state(state)
    assert_array_equal(restored._state(resumable=True)["waiting_rows"], state["waiting_rows"])
    assert fingerprint(restored) == fingerprint(tree)


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
def test_thousands_of_leaves_keep_their_links(rng, duplicate):
    tree = tree_of(rng.random((9000, 2)), threshold=0, branching_factor=4)
    root, leaves = duplicate((tree.root, tree.leaves()))
    assert len(leaves) > 2000
    assert root.next is leaves[0].prev is leaves[-1].next is None
    assert all(a.next is b and b.prev is a for a, b in pairwise(leaves))
    assert_array_equal(
        np.vstack([leaf.features.means for leaf in leaves]), tree.subclusters().means
    )


def test_features_and_nodes_take_their_states_of_format_1():
    features = ClusterFeatures.__new__(ClusterFeatures)
    table = np.array([[2.0, 8, 5]])
    features.__setstate__({"_table": table, "n_features": 1, "covariance": "spherical"})
    left, right = Node(features), Node.__new__(Node)
    right.__setstate__((None, {"features": features, "children": (), "prev": left, "next": None}))
    assert (right.prev, right.next, pickled(right).features.radii) == (left, None, 2)
