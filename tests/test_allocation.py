"""Each of the core's allocations fails in turn."""

import copy
import gc
import tracemalloc
from itertools import product

import numpy as np
import pytest
from helpers import blobs, centres, each_failure, estimator, fingerprint, held, reloaded, tree_of
from kinds import KINDS
from numpy.testing import assert_array_equal

import birch

X = blobs(40_000, 2, 6)[0]


@pytest.mark.parametrize(
    "options",
    [
        {"branching_factor": 5},
        {"threshold": 0.15, "max_subclusters": 2000},
        {"max_subclusters": 300, "delay_split": True, "outlier_weight_ratio": 0.5},
        {"memory_limit": 60_000, "delay_split": True, "outlier_weight_ratio": 0.5},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_before", [1, 900])
def test_a_failed_insert_leaves_a_valid_tree_with_all_earlier_rows(options, n_before):
    def prepare():
        return tree_of(X[:n_before].astype(np.float32), np.full(n_before, 1e6), **options)

    rows = X[:2500] if "threshold" in options else X  # each of its short rounds allocates
    for tree, has_raised in each_failure(prepare, lambda tree: tree.insert(rows)):
        tree.validate()
        assert has_raised or tree.n_samples == n_before + len(rows)
        assert held(tree).weights == 1e6 * n_before + tree.n_samples - n_before
        tree.insert(rows)
        tree.validate()


@pytest.mark.parametrize(
    "act",
    [
        lambda tree: tree.merge(tree),
        lambda tree: tree.condense(9),
        lambda tree: tree.copy(),
        lambda tree: birch.CFTree(1).__setstate__(tree.__getstate__()),
    ],
)
def test_other_failures_leave_the_tree_as_it_was(act):
    original = tree_of(X[:17_000], max_subclusters=200, delay_split=True, outlier_weight_ratio=0.5)
    for tree, has_raised in each_failure(original.copy, act):
        tree.validate()
        assert not has_raised or fingerprint(tree) == fingerprint(original)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_failed_fit_changes_nothing(name, method):
    def prepare():
        options = {"n_init": 1} if name == "BirchKMeans" else {}
        return estimator(name, 2, max_subclusters=40, **options).fit(X[:200])

    before = fingerprint(prepare().tree_)
    for model, has_raised in each_failure(prepare, lambda model: getattr(model, method)(X[:600])):
        assert has_raised
        assert fingerprint(model.tree_) == before
        assert_array_equal(model.predict(X[:200]), model.labels_)


def test_failures_leak_nothing():
    def fail_everywhere():
        model = birch.Birch(outlier_weight_ratio=0.5, delay_split=True, max_subclusters=1200)
        return sum(raised for _, raised in each_failure(lambda: model, lambda m: m.fit(X[:18_000])))

    fail_everywhere()
    tracemalloc.start()
    assert fail_everywhere() > 10
    left = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert left < 50_000


def seen(model, rows):
    model.tree_.validate()
    return fingerprint(model.tree_), model.predict(rows).tobytes(), model.labels_.tobytes()


ACTS = {
    "fit": lambda model, rows: model.fit(rows),
    "partial_fit": lambda model, rows: model.partial_fit(rows),
    "few rows": lambda model, rows: model.partial_fit(rows[:3]),
    "predict": lambda model, rows: model.predict(rows),
    "describe": lambda model, rows: model.describe(rows),
    "fade": lambda model, rows: model.fade(0.5),
    "resume": lambda model, rows: reloaded(model, resumable=True),
}
LEFT_OUT = {
    *[(kind, "fade") for kind in ("bits", "merged bits")],  # which is refused
    *[("projected index", act) for act in ("fit", "partial_fit")],  # slow, and predict builds one
}


@pytest.mark.parametrize(
    ("kind", "act"), [case for case in product(KINDS, ACTS) if case not in LEFT_OUT]
)
def test_a_model_of_any_kind_goes_on_as_if_the_call_had_not_been_made(kind, act):
    make, rows = KINDS[kind]
    n_first = 2 * rows.shape[0] // 3
    original, later = make().fit(rows[:n_first]), rows[n_first:]
    before = seen(original, later)
    after = seen(copy.deepcopy(original).partial_fit(later[-9:]), later)
    for model, has_raised in each_failure(
        lambda: copy.deepcopy(original), lambda model: ACTS[act](model, later)
    ):
        assert has_raised
        assert seen(model, later) == before
        assert seen(model.partial_fit(later[-9:]), later) == after


def test_rows_that_were_taken_back_leave_no_trace_in_the_next_update(name):
    def prepare():
        options = {} if name == "Birch" else {"n_init": 1}
        model = estimator(name, 2, max_subclusters=40, **options)
        return model.partial_fit(X[:5120]).partial_fit(X[:2])

    expected = centres(prepare().partial_fit(X[2:7]))
    for model, has_raised in each_failure(prepare, lambda model: model.partial_fit(X[:3] + 9)):
        assert has_raised
        assert_array_equal(centres(model.partial_fit(X[2:7])), expected)


@pytest.mark.parametrize("kind", ["cosine", "density", "merged bits", "thin", "coded index"])
def test_failures_of_any_kind_leak_nothing(kind):
    def fail_everywhere():
        return sum(raised for _, raised in each_failure(make, lambda model: model.fit(rows)))

    make, rows = KINDS[kind]
    fail_everywhere()
    tracemalloc.start()
    assert fail_everywhere() > 10
    gc.collect()
    left = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert left < 50_000
