"""Nearest centres of points that are at hand, such as the means of features."""

import numpy as np

from birch._core.bindings import py_arrays

_TABLE_VALUES = 1 << 20  # of distances at a time


def nearest(points: np.ndarray, centres: np.ndarray, n_threads: int) -> np.ndarray:
    """Return the index of each point's nearest centre."""
    labels = np.empty(len(points), dtype=np.intp)
    py_arrays.assign(np.ascontiguousarray(points), centres, labels, None, n_threads)
    return labels


def nearest_with_squares(
    points: np.ndarray, centres: np.ndarray, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's nearest centre, and its squared distance to it: infinite if none."""
    labels, squares = np.full(len(points), -1), np.full(len(points), np.inf)
    if len(centres):  # a clusterer may call everything noise
        py_arrays.assign(np.ascontiguousarray(points), centres, labels, squares, n_threads)
    return labels, squares


def squared_spacings(centres: np.ndarray, n_threads: int) -> np.ndarray:
    """Return the squared distance from each centre to the nearest other one."""
    centres, spacings = np.ascontiguousarray(centres), np.empty(len(centres))
    step = _TABLE_VALUES // max(len(centres), 1) + 1
    for start in range(0, len(centres), step):
        table = py_arrays.squared_distances(centres[start : start + step], centres, n_threads)
        np.fill_diagonal(table[:, start:], np.inf)
        spacings[start : start + step] = table.min(axis=1)
    return spacings
