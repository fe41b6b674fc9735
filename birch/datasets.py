"""The synthetic data of the BIRCH paper: Gaussian clusters in the plane."""

from typing import Any, NamedTuple

import numpy as np

from birch import _checks

__all__ = ["Sample", "ds1", "ds2", "ds3", "make_clusters"]


class Sample(NamedTuple):
    """Rows, the cluster of each (-1 for noise), and the clusters' centres."""

    X: np.ndarray
    y: np.ndarray
    centers: np.ndarray


def make_clusters(
    pattern: str = "grid",
    n_clusters: int = 100,
    *,
    size: int | tuple[int, int] = 1000,
    radius: float | tuple[float, float] = 2**0.5,
    spacing: float = 4.0,
    n_cycles: int = 4,
    noise: float = 0.0,
    ordered: bool = False,
    random_state: Any = None,
) -> Sample:
    """Draw clusters as the paper's generator does.

    Parameters
    ----------
    pattern : {"grid", "sine", "random"}
        Where the K centres lie: on a square grid, ``spacing`` apart; at x = 2πi on ``n_cycles``
        cycles of a sine of amplitude K / ``n_cycles``; or uniformly in [0, K]².
    n_clusters : int
        K.
    size, radius : number or (low, high)
        The rows in each cluster, and their root mean squared distance from its centre. A pair
        is a range from which each cluster draws its own.
    noise : float
        The share of all rows that is spread uniformly over the clusters' bounding box.
    ordered : bool
        Whether the rows come cluster by cluster. Noise is scattered among them either way.
    random_state : int, Generator or None
        The same seed gives the same rows, ordered or not.
    """
    _checks.choice("pattern", pattern, ("grid", "sine", "random"))
    index = np.arange(_checks.integer("n_clusters", n_clusters))
    if _checks.number("noise", noise) >= 1:
        raise ValueError(f"noise is a share of the rows, so it must be below 1, not {noise}.")
    rng = np.random.default_rng(random_state)
    if pattern == "grid":
        centers = np.column_stack(np.divmod(index, np.ceil(np.sqrt(n_clusters)))) * spacing
    elif pattern == "sine":
        period = n_clusters / _checks.integer("n_cycles", n_cycles)
        centers = np.column_stack([2 * np.pi * index, period * np.sin(2 * np.pi * index / period)])
    else:
        centers = rng.uniform(0, n_clusters, (n_clusters, 2))

    fewest, most = (_checks.integer("size", end, 0) for end in np.broadcast_to(size, 2))
    narrowest, widest = (_checks.number("radius", end) for end in np.broadcast_to(radius, 2))
    y = np.repeat(index, rng.integers(fewest, most, n_clusters, endpoint=True))
    deviations = rng.uniform(narrowest, widest, (n_clusters, 1)) / np.sqrt(2)
    X = centers[y] + deviations[y] * rng.standard_normal((len(y), 2))

    if n_noise := round(len(y) * noise / (1 - noise)):
        places = rng.integers(len(y), size=n_noise, endpoint=True)
        X = np.insert(X, places, rng.uniform(X.min(axis=0), X.max(axis=0), (n_noise, 2)), axis=0)
        y = np.insert(y, places, -1)
    order = slice(None) if ordered else rng.permutation(len(y))
    return Sample(X[order], y[order], centers)


def ds1(**options: Any) -> Sample:
    """DS1: a 10 × 10 grid of clusters of 1,000 rows. Takes the options of :func:`make_clusters`."""
    return make_clusters("grid", **options)


def ds2(**options: Any) -> Sample:
    """DS2: 100 clusters of 1,000 rows on a sine curve."""
    return make_clusters("sine", **options)


def ds3(**options: Any) -> Sample:
    """DS3: 100 clusters at random, of up to 2,000 rows and a radius of up to 4."""
    return make_clusters("random", **{"size": (0, 2000), "radius": (0, 4), **options})
