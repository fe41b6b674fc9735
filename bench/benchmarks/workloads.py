"""The rows that the benchmarks run on."""

from functools import partial

import numpy as np
import scipy.sparse
from sklearn.datasets import load_sample_image, make_circles, make_moons

from birch import datasets

_WIDTH, _PART = 256, 50_000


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
    return unit(X), k


def unit(X):
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def embeddings(n_rows, rows_per_item=4, seed=0):
    """Return the rows and their items. Topics and items span 48 dimensions, and the noise all."""
    rng, n_items = np.random.default_rng(seed), n_rows // rows_per_item
    axes = np.linalg.qr(rng.standard_normal((_WIDTH, 48)))[0].T.astype(np.float32)
    topics = unit(rng.standard_normal((n_rows // 1000, 48)))
    offsets = unit(rng.standard_normal((n_items, 48)))
    items = unit(topics[rng.integers(len(topics), size=n_items)] + 0.8 * offsets).astype(np.float32)
    y, X = rng.permutation(n_rows) % n_items, np.empty((n_rows, _WIDTH), np.float32)
    for start in range(0, n_rows, _PART):
        rows = items[y[start : start + _PART]] @ axes
        X[start : start + _PART] = unit(rows + 0.014 * rng.standard_normal(rows.shape, np.float32))
    return X, y


def shapes(n_rows, seed=0):
    """Two moons, two rings and 5% of uniform noise, with their labels."""
    rng, n_each = np.random.default_rng(seed), n_rows * 19 // 40
    moons, moon = make_moons(n_each, noise=0.05, random_state=seed)
    rings, ring = make_circles(n_each, noise=0.04, factor=0.5, random_state=seed)
    noise = rng.uniform([-2, -2], [6, 2], (n_rows - 2 * n_each, 2))
    X, order = np.vstack([moons, rings + np.array([4, 0]), noise]), rng.permutation(n_rows)
    return X[order], np.r_[moon, ring + 2, np.full(len(noise), -1)][order]


def fingerprints(n_rows):
    """Packed rows of 2,048 bits, in families of about 20. A row keeps four fifths of 40 bits."""
    rng = np.random.default_rng(0)
    parents = rng.integers(2048, size=(n_rows // 20, 40))
    own = parents[rng.integers(len(parents), size=n_rows)]
    own = np.where(rng.random(own.shape) < 0.2, rng.integers(2048, size=own.shape), own)
    bits = np.zeros((n_rows, 2048), bool)
    np.put_along_axis(bits, own, True, axis=1)
    return np.packbits(bits, axis=1)


def word_counts(n_rows, k=50):
    """Twelve words of 20,000 in each row, half of them from one of k topics."""
    rng, width = np.random.default_rng(0), 20_000
    topics = rng.integers(width, size=(k, 60))
    words = topics[rng.integers(k, size=(n_rows, 1)), rng.integers(60, size=(n_rows, 12))]
    words[:, ::2] = width * rng.random((n_rows, 6)) ** 3
    rows = np.repeat(np.arange(n_rows, dtype=np.int32), 12)
    places = rows, words.ravel().astype(np.int32)  # KMeans takes no wider indices
    return scipy.sparse.csr_array((np.ones(words.size), places), (n_rows, width)), k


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
