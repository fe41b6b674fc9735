"""The rows that the benchmarks run on. With BIRCH_BENCH=smallest, each runs only its first case."""

import os
from functools import partial

import numpy as np
from sklearn.datasets import load_sample_image

from birch import ClusterFeatures, datasets


def cases(*names):
    return list(names[:1] if os.environ.get("BIRCH_BENCH") == "smallest" else names)


def gaussians(n, d, k, dtype=np.float64, is_sorted=False):
    """Gaussians of unequal mass and width."""
    rng = np.random.default_rng(1)
    masses = rng.uniform(0.3, 1, k)
    y = rng.choice(k, size=n, p=masses / masses.sum())
    y = np.sort(y) if is_sorted else y
    spread = 4 * k ** (1 / d)
    X = rng.standard_normal((n, d), dtype=dtype)
    X *= rng.uniform(0.6, 1.4, (k, 1)).astype(dtype)[y]
    X += rng.normal(0, spread, (k, d)).astype(dtype)[y]
    return X, k


def grid(n, is_sorted=False):
    """The BIRCH paper's DS1, with more rows in each cluster."""
    return datasets.ds1(size=n // 100, spacing=6, ordered=is_sorted, random_state=1).X, 100


def photograph():
    return load_sample_image("flower.jpg").reshape(-1, 3).astype(np.float64), 64


def unit_vectors(n, d, k):
    """Like text embeddings: topics in a subspace of 24 dimensions, and noise in all."""
    rng = np.random.default_rng(1)
    X = gaussians(n, 24, k, np.float32)[0] @ rng.standard_normal((24, d), dtype=np.float32)
    X += 8 * rng.standard_normal((n, d), dtype=np.float32)
    return X / np.linalg.norm(X, axis=1, keepdims=True), k


# Named by rows, features and clusters.
WORKLOADS = {
    "1k-2-2": partial(gaussians, 1000, 2, 2),
    "10k-8-10": partial(gaussians, 10_000, 8, 10),
    "100k-2-100-sorted": partial(grid, 100_000, is_sorted=True),
    "100k-32-20-sorted": partial(gaussians, 100_000, 32, 20, is_sorted=True),
    "273k-3-64-photograph": photograph,
    "1M-2-100": partial(grid, 1_000_000),
    "1M-16-50": partial(gaussians, 1_000_000, 16, 50),
    "1M-16-50-float32": partial(gaussians, 1_000_000, 16, 50, np.float32),
    "300k-8-2000": partial(gaussians, 300_000, 8, 2000),
    "300k-96-40-float32": partial(gaussians, 300_000, 96, 40, np.float32),
    "100k-384-100-float32": partial(unit_vectors, 100_000, 384, 100),
    "50k-1536-20-float32": partial(unit_vectors, 50_000, 1536, 20),
    "10M-2-100": partial(grid, 10_000_000),
}


def load(name):
    return WORKLOADS[name]()


def sse(X, labels):
    return float(ClusterFeatures.from_points(X).grouped(labels).sse.sum())
