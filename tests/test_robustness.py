"""Budgets, threads, forks and Ctrl-C."""

import multiprocessing
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import blobs, estimator, held, posix_only, separated, tree_of
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

import birch

X = blobs(40_000, 2, 6)[0]


def test_the_budget_holds_at_every_moment():
    limit, rows = 2_000_000, np.random.default_rng(0).random((600_000, 2))
    rows[300_000:] += 1  # new ground, which takes further rebuilds
    tracemalloc.start()
    tree = tree_of(
        rows, memory_limit=limit, n_threads=1, delay_split=True, outlier_weight_ratio=0.25
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert tree.n_rebuilds > 2
    assert limit / 2 < tree.nbytes <= limit
    assert peak < tree.nbytes + 500_000  # a call's scratch: 40 bytes for each row of a block


def test_row_counts_are_64_bits():
    tree = tree_of(X[:3])
    for _ in range(59):
        tree.merge(tree)
    with pytest.raises(ValueError, match="out of range"):
        tree.merge(tree)
    assert tree.n_samples == held(tree).weights == 3 * 2**59


def test_threads_share_a_tree():
    tree, other = birch.CFTree(2), birch.CFTree(2)

    def work(part):
        tree.insert(part)
        other.merge(tree)
        tree.validate()
        return tree.subclusters().weights.sum()

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(work, np.split(X, 20)))
    assert all(weight % 2000 == 0 for weight in seen)
    assert_allclose(held(tree).sse, X.var(axis=0).sum() * len(X))


@pytest.mark.parametrize("compute_labels", [True, False])
def test_threads_share_a_model(name, compute_labels):
    rows, y = separated(12_000, 2, 4)
    model = estimator(name, 4, compute_labels=compute_labels, max_subclusters=200)
    with ThreadPoolExecutor(4) as pool:
        seen = list(
            pool.map(lambda part: model.partial_fit(part).predict(rows), np.split(rows, 24))
        )
    assert model.tree_.n_samples == len(rows)
    assert adjusted_rand_score(y, seen[0]) == 1
    assert all(np.array_equal(labels, seen[0]) for labels in seen)


def inertia_with_threads():
    return birch.Birch(n_clusters=6, n_threads=2).fit(np.tile(X, 8)).inertia_


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_works_after_the_parent_used_threads():
    expected = inertia_with_threads()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(inertia_with_threads).get(timeout=120) == expected


@pytest.fixture
def press_ctrl_c():
    """Interrupt after some CPU time, so that a busy machine cannot make it come too early."""
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    yield lambda seconds: signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, previous)


@posix_only
def test_ctrl_c_keeps_a_prefix_of_the_rows(press_ctrl_c):
    endless, tree = np.broadcast_to([1.0, 2.0], (10**12, 2)), birch.CFTree(2)
    press_ctrl_c(0.2)
    with pytest.raises(KeyboardInterrupt):
        tree.insert(endless)
    tree.validate()
    assert 0 < tree.n_samples == held(tree).weights


def test_a_model_follows_the_rows_that_an_interrupted_batch_left():
    model = birch.Birch(compute_labels=False).fit(X)

    class Source:
        shape, n_reads = (400_000, 2), 0

        def __getitem__(self, rows):
            self.n_reads += 1
            if self.n_reads == 6:  # four reads check the rows, and the fifth inserts some
                raise KeyboardInterrupt
            return np.ones((rows.stop - rows.start, 2))

    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(Source())
    assert model.clusters_.weights.sum() == model.tree_.n_samples > len(X)


@posix_only
@pytest.mark.parametrize(
    "options",
    [
        ("Birch", 3, {"condense_to": None}),
        ("BirchKMeans", 50_000, {}),
        ("BirchKMeans", 3, {"n_init": 10**9}),
    ],
    ids=str,
)
def test_ctrl_c_stops_phase_3(press_ctrl_c, rng, options):
    # Left alone, each of these would run for minutes or more.
    name, k, extra = options
    tree, model = tree_of(rng.random((300_000, 2)), threshold=0), estimator(name, k, **extra)
    tree.validate()
    press_ctrl_c(0.3)
    with pytest.raises(KeyboardInterrupt):
        model.fit_tree(tree)
    assert not hasattr(model, "tree_")
