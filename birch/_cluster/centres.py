"""The fitted model of Birch and BirchKMeans, and what it says about rows: phase 4."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from birch._cluster.nearest import nearest, nearest_with_squares, squared_spacings
from birch._core.bindings import py_arrays
from birch._input.rows import Chunk, Rows
from birch._summary.features import ClusterFeatures

# A search takes about as long for this many multiply-adds as a plain scan does for one value.
_WORK_PER_VALUE = 512
_SEARCH_ROWS, _TABLE_ROWS = 256, 64  # multiples of the rows in the kernels' tiles
# Guessing a row's centre from a quarter of its features adds a pass over the row, which pays
# only where the search is the greater cost, and where most guesses are then confirmed.
_GUESSED_FEATURES, _GUESSED_CENTRES, _CONFIRMED_SHARE = 32, 24, 0.7
_ROWS_PER_SPACING = 16  # finding the spacings costs about as much as labelling 4k rows
_ORDINARY_WEIGHT = 0.25  # of the typical row's cluster; a lighter cluster may be made of anomalies


@dataclass(frozen=True)
class Hierarchy:
    """What phase 3 of Birch saw and did."""

    features: ClusterFeatures | None = None
    merges: np.ndarray | None = None
    clusterer: Any = None
    gap_strength: float | None = None


class Placed(NamedTuple):
    chunk: Chunk
    labels: np.ndarray
    squares: np.ndarray  # of the distance to the cluster's centre; empty unless asked for


def search_chunks(rows: Rows, centres: np.ndarray) -> Iterable[Chunk]:
    """With very many centres, shorter chunks keep Ctrl-C prompt."""
    return rows.chunks(rows.chunk_rows(centres.size // _WORK_PER_VALUE, _SEARCH_ROWS))


def distances_to(points: np.ndarray, rows: Rows) -> np.ndarray:
    distances = np.empty((rows.n_rows, len(points)), dtype=rows.output_dtype)
    for chunk in rows.chunks(rows.chunk_rows(len(points), _TABLE_ROWS)):
        X = chunk.X.astype(np.float64, copy=False)
        np.sqrt(py_arrays.squared_distances(X, points, rows.n_threads), out=distances[chunk.span])
    return distances


@dataclass(frozen=True, eq=False)
class Centres:
    """A row belongs to its nearest centre, or else to the cluster of its nearest subcluster."""

    subclusters: ClusterFeatures
    subcluster_labels: np.ndarray
    clusters: ClusterFeatures
    inertia: float
    labels_by_subcluster: bool = False
    radius_factor: float | None = None  # rows beyond this many radii are labelled -1
    n_iter: int = 0
    hierarchy: Hierarchy = field(default_factory=Hierarchy)

    @classmethod
    def of(
        cls,
        subclusters: ClusterFeatures,
        labels: np.ndarray,
        outliers: ClusterFeatures,
        n_threads: int,
        **details: Any,
    ) -> Self:
        """Make the model in which the subclusters have these labels."""
        clusters = subclusters.grouped(labels)
        inertia = clusters.sse.sum()
        for noise in outliers, subclusters._like(subclusters._table[labels < 0]):
            if len(noise):
                squares = nearest_with_squares(noise.means, clusters.means, n_threads)[1]
                inertia += np.sum(noise.sse + noise.weights * squares)
        return cls(subclusters, labels, clusters, float(inertia), **details)

    @property
    def means(self) -> np.ndarray:
        return self.clusters.means

    def renumbered(self, numbers: np.ndarray) -> Self:
        labels = np.append(numbers, -1)[self.subcluster_labels]  # -1 stays
        return replace(self, subcluster_labels=labels, clusters=self.clusters[np.argsort(numbers)])

    @cached_property
    def squared_spacings(self) -> np.ndarray:
        """From each centre to the nearest other."""
        return squared_spacings(self.means, 1)

    def _safe_squares(self, n_rows: int) -> np.ndarray | None:
        """Return how near each centre a row is surely its own, if that would save time.

        By the triangle inequality it is, within half the distance to the next centre.
        """
        (k, d), weights = self.means.shape, self.clusters.weights
        if d < _GUESSED_FEATURES or k < _GUESSED_CENTRES or n_rows < _ROWS_PER_SPACING * k:
            return None
        safe = self.squared_spacings * 0.2499  # a quarter, less a margin for rounding
        is_compact = self.clusters.sse < 0.8 * safe * weights  # so that the outer rows are too
        return safe if weights[is_compact].sum() > _CONFIRMED_SHARE * weights.sum() else None

    def place(self, rows: Rows, with_squares: bool, out: Any = None) -> Iterator[Placed]:
        """Yield each chunk's clusters, however far the rows lie. `out` may hold all the labels."""
        is_direct = not self.labels_by_subcluster and len(self.clusters) > 0
        targets = self.means if is_direct else self.subclusters.means
        safe = self._safe_squares(rows.n_rows) if is_direct else None
        for chunk in search_chunks(rows, targets):
            X = chunk.X
            labels = np.empty(len(X), dtype=np.intp) if out is None else out[chunk.span]
            squares = np.empty(len(X) if with_squares else 0)
            found = squares if with_squares and is_direct else None
            py_arrays.assign(X, targets, labels, found, rows.n_threads, safe)
            if not is_direct:
                labels[:] = self.subcluster_labels[labels]
            if with_squares and not is_direct:
                py_arrays.own_squares(X, self.means, labels, squares)
                noise = np.flatnonzero(labels < 0)
                squares[noise] = nearest_with_squares(X[noise], self.means, rows.n_threads)[1]
            yield Placed(chunk, labels, squares)

    def label_chunks(self, rows: Rows, with_squares: bool, out: Any = None) -> Iterator[Placed]:
        """As `place`, with -1 for the rows that `radius_factor` rules out."""
        if self.radius_factor is None:
            yield from self.place(rows, with_squares, out)
            return
        limits = self.radius_factor * np.append(self.clusters.radii, 0.0)
        for placed in self.place(rows, True, out):
            placed.labels[np.sqrt(placed.squares) > limits[placed.labels]] = -1
            yield placed

    def predict(self, rows: Rows) -> np.ndarray:
        labels = np.empty(rows.n_rows, dtype=np.intp)
        for _ in self.label_chunks(rows, False, labels):
            pass
        return labels

    def sse(self, rows: Rows, labels: np.ndarray | None = None) -> float:
        """Return the rows' SSE, and keep their labels if there is an array for them."""
        total = 0.0
        for chunk, _, squares in self.label_chunks(rows, True, labels):
            total += np.sum(squares if chunk.weights is None else squares * chunk.weights)
        return float(total)

    def labelled(self, rows: Rows, are_all_rows: bool) -> tuple[Self, np.ndarray]:
        """Return the labels, after the model with the rows' own SSE if they are all that it has."""
        if not are_all_rows:
            return self, self.predict(rows)
        labels = np.empty(rows.n_rows, dtype=np.intp)
        return replace(self, inertia=self.sse(rows, labels)), labels

    def nearest_subclusters(self, rows: Rows) -> np.ndarray:
        found, means = np.empty(rows.n_rows, dtype=np.intp), self.subclusters.means
        for chunk in search_chunks(rows, means):
            found[chunk.span] = nearest(chunk.X, means, rows.n_threads)
        return found

    def representatives(self, rows: Rows) -> np.ndarray:
        """Return each cluster's member nearest its centre, or the nearest row if it has none."""
        k = len(self.clusters)
        indices, least = np.zeros(k, dtype=np.intp), np.full(k, np.inf)
        for chunk, labels, squares in self.label_chunks(rows, True):
            nearer = np.flatnonzero(squares < np.append(least, 0.0)[labels])
            nearer = nearer[np.argsort(squares[nearer], kind="stable")]
            clusters, first = np.unique(labels[nearer], return_index=True)
            indices[clusters] = chunk.span.start + nearer[first]
            least[clusters] = squares[nearer[first]]
        empty = np.flatnonzero(least == np.inf)
        for chunk in search_chunks(rows, self.means[empty]) if len(empty) else ():
            X = chunk.X.astype(np.float64)
            found, squares = nearest_with_squares(self.means[empty], X, rows.n_threads)
            is_nearer = squares < least[empty]
            indices[empty[is_nearer]] = chunk.span.start + found[is_nearer]
            least[empty[is_nearer]] = squares[is_nearer]
        return indices

    def outlier_scores(self, rows: Rows) -> np.ndarray:
        """Measure each row in radii, from its own cluster or else the nearest ordinary one."""
        if len(self.clusters) == 0:
            raise ValueError("The clusterer called everything noise, so no row is more of it.")
        weights, scores = self.clusters.weights, np.empty(rows.n_rows, dtype=rows.output_dtype)
        ranked = np.sort(weights)
        typical = ranked[np.searchsorted(np.cumsum(ranked), ranked.sum() / 2)]
        is_ordinary = np.append(weights >= _ORDINARY_WEIGHT * typical, False)  # -1 is not
        ordinary, radii = np.flatnonzero(is_ordinary), self._yardsticks()
        means = self.means[ordinary]
        for chunk, labels, squares in self.place(rows, True):
            rest = np.flatnonzero(~is_ordinary[labels])
            found, squares[rest] = nearest_with_squares(chunk.X[rest], means, rows.n_threads)
            labels[rest] = ordinary[found]
            with np.errstate(over="ignore"):
                in_radii = np.sqrt(squares) / radii[labels]
            scores[chunk.span] = np.minimum(in_radii, np.finfo(scores.dtype).max)
        return scores

    def _yardsticks(self) -> np.ndarray:
        """Return the radii. A cluster of no extent borrows that of all clusters, or of the data."""
        clusters = self.clusters
        pooled = np.sqrt(clusters.sse.sum() / clusters.weights.sum())
        return np.where(clusters.sse > 0, clusters.radii, pooled or clusters.total().radii[0] or 1)
