"""Improve k clusters of features or of rows: Lloyd's steps, swaps and Hartigan's moves.

Under a metric of the sphere a centre is a direction, but those steps leave the centres inside the
sphere. One that lies deep inside draws all the points that belong nowhere, though its direction is
not the nearest to them. So the last steps are taken with centres of unit length.
"""

from typing import NamedTuple

import numpy as np

from birch._cluster.nearest import nearest
from birch._core.bindings import py_arrays, py_clusters
from birch._summary.features import ClusterFeatures

MOST_STEPS = 300  # as KMeans allows
_TURNS_AMONG_FEW, _TURNS_AMONG_MANY = 50, 3  # among many a step is dear, and the first do the most
_SETTLED_SHARE = 1e-3  # of the weight; a step that moves less is the last


class Points(NamedTuple):
    """Rows of positive weight, in their own precision, that stand in for features."""

    means: np.ndarray
    weights: np.ndarray


class Run(NamedTuple):
    labels: np.ndarray
    clusters: ClusterFeatures  # spherical
    n_iter: int

    @classmethod
    def of(cls, labels: np.ndarray, table: np.ndarray, n_iter: int) -> Run:
        return cls(labels, ClusterFeatures._of_spherical(table), n_iter)

    @property
    def cost(self) -> float:
        return float(self.clusters.sse.sum())


def improve(
    points: ClusterFeatures | Points,
    start: ClusterFeatures,
    n_threads: int,
    max_iter: int = MOST_STEPS,
) -> Run:
    given = points if isinstance(points, Points) else points._table
    return Run.of(*py_clusters.improve(given, start._spherical()._table, n_threads, max_iter))


def in_metric(
    run: Run,
    points: ClusterFeatures | Points,
    metric: str,
    n_threads: int,
    max_iter: int = MOST_STEPS,
) -> Run:
    """End a run with the steps that its metric needs. No cluster is left empty."""
    if metric == "euclidean":
        return run
    k, means, weights = len(run.clusters), np.ascontiguousarray(points.means), points.weights
    has_many = k >= py_clusters.MANY
    n_turns = _TURNS_AMONG_MANY if has_many else _TURNS_AMONG_FEW
    for _ in range(min(n_turns, max_iter - run.n_iter)):
        labels, centres = run.labels, py_arrays.rows_at(run.clusters.means, "cosine")
        if has_many:
            found = py_clusters.shortlists(means, centres, n_threads)[:, 0].astype(np.intp)
            moved = np.flatnonzero(found != labels)
            steps = centres[found[moved]] - centres[labels[moved]]
            misled = moved[np.einsum("ij,ij->i", means[moved], steps) <= 0]
            found[misled] = labels[misled]
        else:
            found = nearest(means, centres, n_threads)
        while (is_lost := np.bincount(found, minlength=k)[labels] == 0).any():
            found[is_lost] = labels[is_lost]
        run = Run(found, _grouped(points, found, k, n_threads), run.n_iter + 1)
        if weights[found != labels].sum() <= _SETTLED_SHARE * weights.sum():
            break
    return run


def _grouped(
    points: ClusterFeatures | Points, labels: np.ndarray, k: int, n_threads: int
) -> ClusterFeatures:
    if not isinstance(points, Points):
        return points.grouped(labels)._spherical()
    clusters = ClusterFeatures._zeros(k, points.means.shape[1], "spherical")
    clusters._add_rows(points.means, points.weights, labels, n_threads)
    return clusters
