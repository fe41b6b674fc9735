"""Nearest centres, features and pools of thin rows, in time that follows their non-zeros.

The rows are a CSR array of float64 with no duplicates, as `Rows.thin_chunks` gives them.
"""

from typing import Any, NamedTuple

import numpy as np

from birch._core.bindings import py_arrays
from birch._input.sample import own_generator
from birch._summary.features import ClusterFeatures

_TABLE_VALUES = 1 << 17  # of scores or of dense rows at a time, which stay in cache
_ROUNDING = 1e-11  # of the squared lengths: more than a sum of a million products loses
_FEWEST_DIGITS = 1e-4  # a square below this share of the squared lengths has lost too many
_SEEDING_ROUNDS, _POOLING_STEPS = 4, 2  # more steps gained the clusters nothing


def _row_squares(X: Any) -> np.ndarray:
    return X.power(2) @ np.ones(X.shape[1])


def _slices(n_rows: int, width: int) -> list[slice]:
    step = _TABLE_VALUES // width + 1
    return [slice(start, start + step) for start in range(0, n_rows, step)]


class Targets:
    """Dense centres, laid out for sparse rows."""

    def __init__(self, centres: np.ndarray) -> None:
        self._centres, self._squares = centres, np.einsum("ij,ij->i", centres, centres)
        self._columns = np.multiply(centres.T, -2, order="C")

    def nearest(self, X: Any, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's nearest centre and its squared distance, as dense rows would get.

        The rows that dot products leave in doubt are made dense.
        """
        labels, own = np.empty(X.shape[0], dtype=np.intp), _row_squares(X)
        squares, gaps = np.empty((2, len(labels)))
        for span in _slices(len(labels), len(self._centres)):
            scores = X[span] @ self._columns + self._squares  # less the rows' own squares
            labels[span] = scores.argmin(axis=1)
            best = np.arange(len(scores)), labels[span]
            squares[span], scores[best] = scores[best], np.inf
            gaps[span] = scores.min(axis=1) - squares[span]
        squares, lengths = squares + own, own + self._squares[labels]
        doubts = np.flatnonzero(
            (gaps <= _ROUNDING * lengths) | (squares < _FEWEST_DIGITS * lengths)
        )
        for rows in np.array_split(doubts, len(doubts) * X.shape[1] // (8 * _TABLE_VALUES) + 1):
            found, exact = labels[rows], squares[rows]
            py_arrays.assign(X[rows].toarray(), self._centres, found, exact, n_threads)
            labels[rows], squares[rows] = found, exact
        return labels, squares


class _Moments(NamedTuple):
    weights: np.ndarray
    sse: np.ndarray
    means: Any  # as sparse as the rows allow

    def as_features(self) -> ClusterFeatures:
        (k, d), cells = self.means.shape, self.means.tocoo()
        features = ClusterFeatures._zeros(k, d, "spherical")
        features.weights[:], features.sse[:] = self.weights, self.sse
        features.means[cells.row, cells.col] = cells.data
        return features


def _moments(X: Any, weights: np.ndarray, labels: np.ndarray, k: int) -> _Moments:
    totals, counts = np.bincount(labels, weights, k), np.diff(X.indptr)
    owners, shares = np.repeat(labels, counts), np.repeat(weights, counts)
    cells, places = np.unique(owners * X.shape[1] + X.indices, return_inverse=True)
    groups, columns = np.divmod(cells, X.shape[1])
    sums = np.bincount(places, shares * X.data, len(cells))
    means = sums / np.maximum(totals[groups], np.finfo(np.float64).tiny)
    # The stored values' deviations, and then the zeros'. Sums of squares would cancel.
    of_zeros = np.maximum(totals[groups] - np.bincount(places, shares, len(cells)), 0)
    sse = np.bincount(owners, shares * np.square(X.data - means[places]), k)
    sse = sse + np.bincount(groups, of_zeros * np.square(means), k)
    return _Moments(totals, sse, type(X)((means, (groups, columns)), (k, X.shape[1])))


def grouped(X: Any, weights: np.ndarray | None, labels: np.ndarray, k: int) -> ClusterFeatures:
    """Return the spherical feature of the rows with each label. Negative ones are left out."""
    weights = np.where(labels >= 0, 1.0 if weights is None else weights, 0)
    return _moments(X, weights, np.maximum(labels, 0), k).as_features()


def _cheapest(X: Any, centres: Any, gains: Any = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's sparse centre of the least squared distance times gain, and that cost."""
    labels, costs, own = np.empty(X.shape[0], np.intp), np.empty(X.shape[0]), _row_squares(X)
    columns, squares = (-2 * centres.T).tocsr(), _row_squares(centres)
    for span in _slices(len(labels), len(squares)):
        scores = gains * ((X[span] @ columns).toarray() + squares + own[span, None])
        labels[span], costs[span] = scores.argmin(axis=1), scores.min(axis=1)
    return labels, np.maximum(costs, 0)


def pooled(X: Any, weights: np.ndarray | None, count: int) -> ClusterFeatures | None:
    """Summarise rows in at most so many features: a few steps of k-means from spread seeds.

    Return None if some rows lie so far from the origin that dot products cannot tell them apart.
    """
    weights = np.ones(X.shape[0]) if weights is None else weights
    if not weights.any():
        return ClusterFeatures._zeros(0, X.shape[1], "spherical")
    X, weights = X[weights > 0], weights[weights > 0]
    labels = _seeded_labels(X, weights, count)
    for step in range(_POOLING_STEPS + 1):
        used, labels = np.unique(labels, return_inverse=True)
        pools = _moments(X, weights, labels, len(used))
        if step < _POOLING_STEPS:  # by D4, or the heaviest pool would be the nearest to all rows
            labels = _cheapest(X, pools.means, pools.weights / (pools.weights + weights.mean()))[0]
    lengths = pools.weights * _row_squares(pools.means)
    is_blurred = (_ROUNDING**2 * lengths < pools.sse) & (pools.sse < _ROUNDING * lengths)
    return None if is_blurred.any() else pools.as_features()


def _seeded_labels(X: Any, weights: np.ndarray, count: int) -> np.ndarray:
    """Draw seeds as k-means++ does, many at a time, and return each row's nearest."""
    rng, labels = own_generator(), np.zeros(len(weights), dtype=np.intp)
    costs, chances, n_seeds = np.full(len(weights), np.inf), weights, 0
    for stop in np.unique(np.linspace(1, count, _SEEDING_ROUNDS + 1).astype(int)).tolist():
        if (size := min(stop - n_seeds, int(np.count_nonzero(chances)))) == 0:
            break
        seeds = np.argpartition(-chances / rng.exponential(size=len(chances)), size - 1)[:size]
        found, squares = _cheapest(X, X[seeds])
        labels = np.where(squares < costs, n_seeds + found, labels)
        costs, n_seeds = np.minimum(squares, costs), n_seeds + size
        chances = weights * costs
    return labels
