"""The numbers of clusters: without holes, without doubles, and the same from batch to batch."""

import warnings

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.exceptions import ConvergenceWarning

from birch._cluster.nearest import nearest
from birch._core.bindings import py_arrays
from birch._summary.features import ClusterFeatures


def close_holes(labels: np.ndarray) -> np.ndarray:
    """Renumber from 0 up, in the same order. Negative labels become -1."""
    closed = np.full(len(labels), -1, dtype=np.intp)
    closed[labels >= 0] = np.unique(labels[labels >= 0], return_inverse=True)[1]
    return closed


def distinct_labels(
    labels: np.ndarray, features: ClusterFeatures, n_wanted: int, n_threads: int
) -> np.ndarray:
    """Join clusters with one and the same centre, and warn if fewer remain than were wanted.

    Copies of a row may lie in several entries, so counting the entries does not tell.
    """
    centres = features.grouped(labels).means
    first_copies = nearest(centres, centres, n_threads)  # ties go to the first
    n_found = np.count_nonzero(first_copies == np.arange(len(centres)))
    if n_found < n_wanted:
        warnings.warn(
            f"Number of subclusters found ({n_found}) by BIRCH is less than ({n_wanted}), so each "
            "is a cluster. Unless the data has too few distinct rows, decrease the threshold or "
            "raise the budget.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return labels if n_found == len(centres) else close_holes(first_copies[labels])


def matching_numbers(centres: np.ndarray, previous: np.ndarray, n_threads: int) -> np.ndarray:
    """Return numbers from 0 up for the centres, so that most keep that of a previous centre."""
    k = len(centres)
    if k == 0 or len(previous) == 0:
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
