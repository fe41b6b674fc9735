"""Nearest centres of rows, and the matching of one set of centres to another."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from birch._core import py_arrays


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
