"""Data and comparisons that several test files share."""

import io
import os
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import birch
from birch._cluster.nearest import nearest, nearest_with_squares
from birch._core.base.runtime import fail_allocation

ROOT = Path(__file__).parents[1]
DISTANCES = ("euclidean", "manhattan", "intercluster", "intracluster", "variance")
ABSORPTIONS = ("balanced", "radius", "diameter", "euclidean", "intercluster", "variance")
COVARIANCES = ("spherical", "diag", "full")
TEXT_WIDTH = 2048  # from which sparse rows stay sparse

posix_only = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX")


def blobs(n, d, k, seed=0, spread=10.0, ordered=False):
    rng = np.random.default_rng(seed)
    y = rng.integers(k, size=n)
    y = np.sort(y) if ordered else y
    return rng.normal(0, spread, (k, d))[y] + rng.standard_normal((n, d)), y


def separated(n, d, k, seed=0):
    """Unit Gaussians 30 apart, which every method must get exactly right."""
    rng = np.random.default_rng(seed)
    y = rng.integers(k, size=n)
    return rng.standard_normal((n, d)) + 30 * y[:, None] * np.resize([1, -1], d) / np.sqrt(d), y


def families(n, n_bits, k, density=0.05, seed=0):
    """Each row keeps four in five of its family's bits, and gains a few others."""
    rng = np.random.default_rng(seed)
    y, parents = rng.integers(k, size=n), rng.random((k, n_bits)) < density
    chances = rng.random((n, n_bits), dtype=np.float32)
    return np.where(parents[y], chances < 0.8, chances < density / 10), y


def isim(rows):
    counts = rows.sum(axis=0, dtype=float)
    common, apart = np.sum(counts * (counts - 1)) / 2, np.sum(counts * (len(rows) - counts))
    return common / (common + apart) if common + apart else 1


def texts(n, k, seed=0, length=16):
    """Return counts of words, of which three in four are their topic's own, and the topics."""
    rng = np.random.default_rng(seed)
    y, own = rng.integers(k, size=n), rng.integers(TEXT_WIDTH, size=(k, 24))
    words = own[y[:, None], rng.integers(24, size=(n, length))]
    words[:, ::4] = rng.integers(TEXT_WIDTH, size=(n, length // 4))
    starts = np.arange(n + 1, dtype="i") * length  # a repeated word is stored twice
    cells = np.ones(n * length), words.ravel().astype("i"), starts
    return scipy.sparse.csr_array(cells, (n, TEXT_WIDTH)), y


def assert_true_nearest(X, centres):
    squares = cdist(X.astype(np.float64), centres, "sqeuclidean")
    labels, found = nearest_with_squares(X, centres, 0)
    assert_allclose(squares[np.arange(len(X)), labels], squares.min(axis=1), rtol=1e-12)
    assert_allclose(found, squares.min(axis=1), rtol=1e-12)
    assert_array_equal(nearest(X, centres, 1), labels)


def tree_of(X, sample_weight=None, **options):
    tree = birch.CFTree(X.shape[1], **options)
    tree.insert(X, sample_weight)
    return tree


def fingerprint(tree):
    """Equal for two trees only if they are the same, bit for bit."""
    features = [node.features for level in tree.levels() for node in level] + [tree.outliers()]
    names = ("centroids", "similarities") if tree.metric == "tanimoto" else ("means", "covariances")
    return (
        tree.threshold,
        tree.n_samples,
        [[getattr(f, name).tobytes() for name in ("weights", *names)] for f in features],
    )


def reloaded(model, resumable=False):
    birch.save(model, file := io.BytesIO(), resumable)
    return birch.load(io.BytesIO(file.getvalue()))


def held(tree):
    """The feature of all that a tree holds."""
    return birch.ClusterFeatures.concatenate([tree.subclusters(), tree.outliers()]).total()


def sse(X, labels):
    return sum(np.square(X[labels == c] - X[labels == c].mean(axis=0)).sum() for c in set(labels))


def estimator(name, k, **options):
    if name == "Birch":
        return birch.Birch(n_clusters=k, **options)
    return getattr(birch, name)(k, random_state=0, **options)


def centres(model):
    return model.means_ if isinstance(model, birch.BirchGaussianMixture) else model.cluster_centers_


def each_failure(prepare, act):
    """Fail the first allocation of `act`, then the second, and so on. Yield (subject, raised)."""
    for nth in count(1):
        subject = prepare()
        fail_allocation(nth)
        try:
            act(subject)
            has_raised = False
        except MemoryError:
            has_raised = True
        finally:
            not_reached = fail_allocation(0)
        if not_reached:
            assert nth > 1
            return
        yield subject, has_raised


def run(*command, cwd, check=True, **variables):
    """Run a command with this environment's tools on the path."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env=os.environ | {"PATH": path} | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result
