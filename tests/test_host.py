"""What a host may do to birch: give it small stacks, fork, and press Ctrl-C on wide rows."""

import os
import signal
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from helpers import fingerprint, held, posix_only, run, tree_of
from numpy.testing import assert_allclose

import birch
from birch._core.base.quotas import whole_cores
from birch._core.base.runtime import threads_for

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and libgomp")

ON_A_SMALL_STACK = """
import pickle, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from birch import Birch, BirchGaussianMixture, BirchHDBSCAN, BirchKMeans, BirchTanimoto, CFTree

def work(d):
    X = np.random.default_rng(0).random((6000, d))
    for options in (
        {{"max_subclusters": 1500, "outlier_weight_ratio": 0.5, "delay_split": True}},
        {{"max_subclusters": 1500, "absorption": "diameter", "distance": "manhattan"}},
        {{"threshold": 0}},
    ):
        tree = CFTree(d, branching_factor={factor}, n_threads=2, **options)
        tree.insert(np.sort(X, axis=0))
        tree.merge(tree.condense(50))
        pickle.loads(pickle.dumps(tree)).validate()
    wide = np.tile(X, 20)
    for model, rows in (
        (Birch(n_clusters=9), X),
        (BirchKMeans(9), X),
        (BirchKMeans(256), X),
        (BirchGaussianMixture(2, max_iter=3), X),
        (BirchHDBSCAN(), X),
        (Birch(n_clusters=None, threshold=0.01), wide),
        (BirchTanimoto(0.8, n_clusters=2, max_subclusters=1500), wide > wide[::-1] ** 2),
    ):
        model.set_params(branching_factor={factor}, n_threads=2).fit(rows).predict(rows)
    return tree.n_samples

threading.stack_size(128 * 1024)
print(*ThreadPoolExecutor(1).map(work, [2, 20]))
"""


@linux_only
@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="its red zones swell the frames")
@pytest.mark.parametrize("factor", [3, 32, 1024])
def test_threads_with_small_stacks(factor, tmp_path):
    script = ON_A_SMALL_STACK.format(factor=factor)
    result = run(sys.executable, "-c", script, cwd=tmp_path, OMP_STACKSIZE="128K")
    assert result.stdout.split() == ["12000", "12000"]


FORKING = """
import ctypes, os, signal, sys
import numpy as np

def import_birch():
    import birch

def use_libgomp():
    task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda data: None)
    ctypes.CDLL("libgomp.so.1").GOMP_parallel(task, None, 2, 0)

def fork():
    if child := os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    signal.alarm(60)  # a child that hangs must not outlive the test

def insert():
    import birch
    tree = birch.CFTree(16, n_threads=2)
    tree.insert(np.random.default_rng(0).random((40_000, 16)))

for step in sys.argv[1:]:
    n_before = len(os.listdir("/proc/self/task"))
    globals()[step]()
print(len(os.listdir("/proc/self/task")) > n_before)
"""


@linux_only
@pytest.mark.parametrize(
    ("steps", "has_threads"),
    [
        ("import_birch use_libgomp fork", True),
        ("use_libgomp import_birch fork use_libgomp fork", True),
        ("insert fork insert fork", True),
        ("fork", True),
        ("use_libgomp fork", False),
        ("use_libgomp fork import_birch fork", False),
    ],
)
def test_a_forked_child_never_waits_for_its_parents_threads(steps, has_threads, tmp_path):
    with open("/proc/self/maps") as maps:
        if "/libgomp.so.1" not in maps.read() or len(os.sched_getaffinity(0)) < 2:
            pytest.skip("needs two cores and the system's libgomp")
    result = run(sys.executable, "-c", FORKING, *steps.split(), "insert", cwd=tmp_path)
    assert result.stdout.strip() == str(has_threads)


@contextmanager
def ctrl_c_within_a_call_on(tree):
    def handler(number, frame):
        if is_in_use(tree):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.002, 0.002)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def is_in_use(tree):
    """Whether a signal handler has come in the middle of a call into the core."""
    try:
        tree._handle.swap(tree._handle)
    except RuntimeError:
        return True
    return False


def assert_holds(tree, X):
    tree.validate()
    assert held(tree).weights == len(X)
    assert_allclose(held(tree).means[0], X.mean(axis=0, dtype=np.float64))


WIDE = [
    {"max_subclusters": 300},
    {"max_subclusters": 300, "delay_split": True, "outlier_weight_ratio": 0.5},
    {"threshold": 0, "distance": "variance"},
]


@posix_only
@pytest.mark.parametrize("options", WIDE, ids=str)
@pytest.mark.parametrize("n_before", [0, 7])
def test_ctrl_c_within_a_block_keeps_a_prefix_of_the_rows(rng, options, n_before):
    X = rng.random((3000, 2048), np.float32)
    tree = birch.CFTree(2048, branching_factor=200, **options)
    if n_before:
        tree.insert(X[:n_before])
    with ctrl_c_within_a_call_on(tree):
        tree.insert(X[n_before:])
    assert len(tree._state(resumable=True)["waiting_rows"]) > 0  # the block was cut short
    assert_holds(tree, X[: tree.n_samples])
    tree.insert(X[tree.n_samples :])
    assert_holds(tree, X)


@posix_only
@pytest.mark.parametrize("options", WIDE, ids=str)
@pytest.mark.parametrize("act", [birch.CFTree.subclusters, lambda tree: tree.merge(tree)])
def test_ctrl_c_within_reading_or_merging_changes_nothing(rng, options, act):
    # Wide nodes make the call last for many ticks of the timer.
    tree = tree_of(rng.random((2000, 2048), np.float32), branching_factor=200, **options)
    expected = fingerprint(tree.copy())
    with ctrl_c_within_a_call_on(tree):
        act(tree)
    assert fingerprint(tree) == expected


@posix_only
def test_ctrl_c_within_a_draft_keeps_a_prefix_and_goes_on_bit_for_bit(rng):
    X, tree = rng.random((6000, 512), np.float32), birch.CFTree(512, threshold=4)
    with ctrl_c_within_a_call_on(tree):
        tree.insert(X)
    assert_holds(tree, X[: tree.n_samples])
    tree.insert(X[tree.n_samples :])
    assert fingerprint(tree) == fingerprint(tree_of(X, threshold=4))


@posix_only
def test_ctrl_c_within_condensing_changes_nothing(rng):
    tree = tree_of(rng.random((4000, 2048), np.float32), threshold=0)
    expected = fingerprint(tree)
    with ctrl_c_within_a_call_on(birch.CFTree._around(tree._snapshot())):
        tree.condense(2)
    assert fingerprint(tree) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "250000 100000\n"}, 2),
        ({"cpu.max": "5000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({}, None),
    ],
)
def test_a_containers_quota(files, expected, tmp_path):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert whole_cores(tmp_path) == expected


@pytest.mark.parametrize("n_cores", [2, 16, 128])
def test_teams_keep_their_size_so_that_no_thread_is_started_twice(n_cores):
    sizes = {threads_for(work, n_cores) for work in np.geomspace(1e3, 1e10, 200)}
    # Only crowded cores make a team smaller, by halves.
    assert 1 in sizes and len(sizes) <= 3 and all(n_cores % size == 0 for size in sizes)
