"""Nearest centres of rows, and the matching of one set of centres to another."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from birch._core.bindings import py_arrays
from birch._summary.features import ClusterFeatures


def nearest(points: np.ndarray, centres: np.ndarray, n_threads: int) -> np.ndarray:
    """Return the index of each point's nearest centre."""
    labels = np.empty(len(points), dtype=np.intp)
    py_arrays.assign(np.ascontiguousarray(points), centres, labels, None, n_threads)
    return labels


def nearest_with_gaps(
    points: np.ndarray, centres: np.ndarray, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's nearest centre, and its squared distance to it."""
    labels, gaps = np.empty(len(points), dtype=np.intp), np.empty(len(points))
    py_arrays.assign(np.ascontiguousarray(points), centres, labels, gaps, n_threads)
    return labels, gaps


def safe_gaps(clusters: ClusterFeatures, n_rows: int) -> np.ndarray | None:
    """Return how near each centre a row is surely its own, if that would save time on these rows.

    By the triangle inequality it is, within half the distance to the next centre.
    """
    k, d = clusters.means.shape
    if d < 32 or k < 24 or n_rows < 64 * k:
        return None
    between = py_arrays.squared_distances(np.ascontiguousarray(clusters.means), clusters.means, 1)
    np.fill_diagonal(between, np.inf)
    gaps = between.min(axis=1) * 0.2499
    is_compact = clusters.sse < 0.8 * gaps * clusters.weights
    return gaps if clusters.weights[is_compact].sum() > 0.7 * clusters.weights.sum() else None


def matching_numbers(
    centres: np.ndarray, previous: np.ndarray | None, n_threads: int
) -> np.ndarray:
    """Return numbers from 0 up for the centres, so that most keep that of a previous centre."""
    k = len(centres)
    if previous is None or k == 0 or len(previous) == 0:
        return np.arange(k)
    # Mutual nearest pairs first: an optimal assignment of all would shift a whole row of
    # clusters along to reach one that has moved far.
    numbers = nearest(centres, previous, n_threads)
    is_settled = (nearest(previous, centres, n_threads)[numbers] == np.arange(k)) & (numbers < k)
    rest, free = np.flatnonzero(~is_settled), np.setdiff1d(np.arange(k), numbers[is_settled])
    costs, known = np.zeros((len(rest), len(rest))), free[free < len(previous)]
    costs[:, : len(known)] = py_arrays.squared_distances(centres[rest], previous[known], n_threads)
    numbers[rest] = free[linear_sum_assignment(np.sqrt(costs))[1]]
    return numbers
