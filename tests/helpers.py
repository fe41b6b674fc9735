"""Data and comparisons that several test files share."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import birch

ROOT = Path(__file__).parents[1]
DISTANCES = ("euclidean", "manhattan", "intercluster", "intracluster", "variance")
ABSORPTIONS = ("balanced", "radius", "diameter", "euclidean", "intercluster", "variance")
COVARIANCES = ("spherical", "diag", "full")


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


def tree_of(X, sample_weight=None, **options):
    tree = birch.CFTree(X.shape[1], **options)
    tree.insert(X, sample_weight)
    return tree


def fingerprint(tree):
    """Equal for two trees only if they are the same, bit for bit."""
    features = [node.features for level in tree.levels() for node in level] + [tree.outliers()]
    return (
        tree.threshold,
        tree.n_samples,
        [(f.weights.tobytes(), f.means.tobytes(), f.covariances.tobytes()) for f in features],
    )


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
