"""How strange rows are, to a model of centres."""

import numpy as np

from birch._cluster.labelling import CentreModel
from birch._cluster.nearest import nearest_with_squares
from birch._core.bindings import py_arrays
from birch._input.rows import Rows

# Of the typical row's cluster: a lighter one may be made of anomalies. A large k cuts the typical
# group into pieces, so one that is only somewhat lighter is weighed together with its neighbours.
_LIGHT, _SOMEWHAT_LIGHT = 0.25, 0.5
_NEIGHBOUR_RADII = 4  # between centres; pieces of one Gaussian lie two or three apart
_MOST_WEIGHED_TOGETHER = 2048  # clusters, since that takes all their distances


def outlier_scores(model: CentreModel, rows: Rows) -> np.ndarray:
    """Measure each row in radii, from its own cluster or else the nearest ordinary one."""
    if len(model.clusters) == 0:
        raise ValueError("The clusterer called everything noise, so no row is more of it.")
    scores, radii = np.empty(rows.n_rows, dtype=rows.output_dtype), _yardsticks(model)
    is_ordinary = np.append(_are_ordinary(model, rows.n_threads), False)  # -1 is not
    ordinary = np.flatnonzero(is_ordinary)
    means = model.means[ordinary]
    for chunk, labels, squares in model.place(rows, True):
        rest = np.flatnonzero(~is_ordinary[labels])
        found, squares[rest] = nearest_with_squares(chunk.X[rest], means, rows.n_threads)
        labels[rest] = ordinary[found]
        with np.errstate(over="ignore"):
            in_radii = np.sqrt(squares) / radii[labels]
        scores[chunk.span] = np.minimum(in_radii, np.finfo(scores.dtype).max)
    return scores


def _over_typical(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = np.argsort(values)
    return values / values[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]]


def _are_ordinary(model: CentreModel, n_threads: int) -> np.ndarray:
    weights, means = model.clusters.weights, np.ascontiguousarray(model.means)
    shares = _over_typical(weights, weights)
    is_doubtful = (shares >= _LIGHT) & (shares < _SOMEWHAT_LIGHT)
    if not is_doubtful.any() or len(weights) > _MOST_WEIGHED_TOGETHER:
        return shares >= _LIGHT
    reaches = _NEIGHBOUR_RADII * np.minimum.outer(model.radii, model.radii)
    together = (py_arrays.squared_distances(means, means, n_threads) <= reaches**2) @ weights
    return np.where(is_doubtful, _over_typical(together, weights), shares) >= _LIGHT


def _yardsticks(model: CentreModel) -> np.ndarray:
    """Return the radii. A cluster of no extent borrows that of all clusters, or of the data."""
    clusters = model.clusters
    pooled = np.sqrt(clusters.sse.sum() / clusters.weights.sum())
    return np.where(clusters.sse > 0, model.radii, pooled or clusters.total().radii[0] or 1)
