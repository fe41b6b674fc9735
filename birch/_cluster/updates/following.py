"""Choose between a fresh model and one that starts from an earlier one."""

from dataclasses import replace
from typing import Any

import numpy as np

from birch._cluster.centres import Centres
from birch._cluster.density.model import Density
from birch._cluster.kmeans import best_run
from birch._cluster.mixture import em
from birch._cluster.mixture.gaussians import Gaussians
from birch._cluster.mixture.model import Mixture
from birch._cluster.nearest import nearest

# Runs of k-means on data without groups end about this share of the SSE apart, over √k.
_CHANCE_GAIN = 0.05
CHANCE_NATS = 0.02  # the same for EM, per row
_CHANCE_STABILITY = 1.5  # the factor by which a cluster's may swing as the summary changes


def chance_share(n_clusters: int) -> float:
    return _CHANCE_GAIN / n_clusters**0.5


def followed(method: Any, fresh: Any, start: Any, n_threads: int) -> Any:
    """Return the model that is nearest to the start, of those that are not clearly worse."""
    if isinstance(fresh, Mixture):
        return _followed_mixture(method, fresh, start, n_threads)
    if isinstance(fresh, Density):
        return _followed_density(method, fresh, len(start), n_threads)
    return _followed_centres(fresh, start, n_threads)


def _followed_density(method: Any, fresh: Density, n_before: int, n_threads: int) -> Density:
    """A close choice between a cluster and its parts goes the way that keeps the count."""
    if fresh.n_clusters == n_before:
        return fresh
    leaning = _CHANCE_STABILITY ** (1 if fresh.n_clusters > n_before else -1)
    size = fresh.min_cluster_size
    other = method.select(fresh.subclusters, size, fresh.metric, n_threads, leaning)
    return other if other.n_clusters == n_before else fresh


def _followed_centres(fresh: Centres, start: np.ndarray, n_threads: int) -> Centres:
    entries, k = fresh.subclusters, fresh.n_clusters
    if len(start) != k:
        return fresh
    cost = fresh.clusters.sse.sum()
    allowed, labels = cost * (1 + chance_share(k)), nearest(entries.means, start, n_threads)
    for is_moved_on in False, True:
        if is_moved_on:
            labels = best_run(entries, [start], n_threads, may_swap=False).labels
        clusters = entries.grouped(labels)
        if np.count_nonzero(clusters.weights) == k and clusters.sse.sum() <= allowed:
            inertia = fresh.inertia - cost + clusters.sse.sum()
            return replace(fresh, subcluster_labels=labels, clusters=clusters, inertia=inertia)
    return fresh


def _followed_mixture(method: Any, fresh: Mixture, start: Gaussians, n_threads: int) -> Mixture:
    if start.means.shape != fresh.means.shape:
        return fresh
    entries = em.Entries(fresh.subclusters, start.kind, n_threads)
    best = entries.expect(fresh.gaussians)
    maximise = method.maximiser(best.sums)
    for n_steps in 1, method.max_iter:
        run = em.climb(entries.expect, maximise, start, n_steps, method.tol)
        bound = entries.expect(run.mixture).per_row
        if bound >= best.per_row - CHANCE_NATS:
            return replace(fresh, gaussians=run.mixture, bounds=np.append(run.bounds[1:], bound))
    return fresh
