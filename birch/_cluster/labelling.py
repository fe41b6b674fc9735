"""Phase 4: what a model of centres says about rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from birch._cluster.nearest import nearest_with_squares, squared_spacings
from birch._core.bindings import py_arrays
from birch._core.bindings.py_index import PointIndex, repays_index
from birch._input.rows import Chunk, Rows
from birch._summary import thin
from birch._summary.features import ClusterFeatures

# A search takes about as long for this many multiply-adds as a plain scan does for one value.
_WORK_PER_VALUE = 512
_SEARCH_ROWS, _TABLE_ROWS = 256, 64  # multiples of the rows in the kernels' tiles
# Guessing a row's centre from a quarter of its features adds a pass over the row, which pays
# only where the search is the greater cost, and where most guesses are then confirmed. Among more
# centres the index is quicker.
_GUESSED_FEATURES, _GUESSED_CENTRES, _CONFIRMED_SHARE = 32, range(24, 1024), 0.7
_SAFE_SHARE = 0.2499  # of a squared spacing: a quarter, less a margin for rounding
_COMPACT_SHARE = 0.8  # of that, for a cluster's squared radius, so that its outer rows are safe too
_ROWS_PER_SPACING = 16  # finding the spacings costs about as much as labelling 4k rows


class Placed(NamedTuple):
    chunk: Chunk
    labels: np.ndarray
    squares: np.ndarray  # of the distance to the cluster's centre; empty unless asked for


def search_chunks(rows: Rows, centres: np.ndarray) -> Iterable[Chunk]:
    """With very many centres, shorter chunks keep Ctrl-C prompt."""
    return rows.chunks(rows.chunk_rows(centres.size // _WORK_PER_VALUE, _SEARCH_ROWS))


def costs_of(squares: Any, metric: str) -> Any:
    """Return what rows add to the SSE: their squared lengths, or 1 − cosine as it is."""
    if metric == "euclidean":
        return squares
    return py_arrays.lengths_of(squares, metric) ** (1 if metric == "cosine" else 2)


def distances_to(points: np.ndarray, rows: Rows) -> np.ndarray:
    distances = np.empty((rows.n_rows, len(points)), dtype=rows.output_dtype)
    for chunk in rows.chunks(rows.chunk_rows(len(points), _TABLE_ROWS)):
        X = chunk.X.astype(np.float64, copy=False)
        squares = py_arrays.squared_distances(X, points, rows.n_threads)
        if rows.metric == "euclidean":
            np.sqrt(squares, out=distances[chunk.span])
        else:
            distances[chunk.span] = py_arrays.lengths_of(squares, rows.metric)
    return distances


def members_by(labels: np.ndarray, n_clusters: int) -> list[np.ndarray]:
    members = np.flatnonzero(labels >= 0)
    labels = labels[members]
    return cut_by_cluster(members[np.argsort(labels, kind="stable")], labels, n_clusters)


def cut_by_cluster(indices: np.ndarray, labels: np.ndarray, n_clusters: int) -> list[np.ndarray]:
    """Cut indices that are sorted by cluster into an array for each."""
    ends = np.cumsum(np.bincount(labels, minlength=n_clusters)).tolist()
    return [indices[start:stop] for start, stop in pairwise([0, *ends])]


class CentreModel:
    """A row belongs to its nearest centre, or else to the cluster of its nearest subcluster.

    The features are plain ones, and under a metric of the sphere they are those of its points.
    """

    metric: str
    labels_by_subcluster: bool
    radius_factor: float | None  # rows beyond this many radii are labelled -1
    subclusters: ClusterFeatures
    subcluster_labels: np.ndarray
    clusters: ClusterFeatures
    has_own_means = False  # rather than its tree's
    guide: Any = None  # an earlier model, by whose subclusters the rows are labelled

    @property
    def n_clusters(self) -> int:
        return len(self.clusters)

    @cached_property
    def means(self) -> np.ndarray:
        """The centres."""
        return self._centres_of(self.clusters)

    @cached_property
    def subcluster_means(self) -> np.ndarray:
        is_same = self.subclusters is self.clusters
        return self.means if is_same else self._centres_of(self.subclusters)

    def _centres_of(self, features: ClusterFeatures) -> np.ndarray:
        if self.metric == "euclidean":
            return features.means
        return py_arrays.rows_at(features.means, "cosine")

    @cached_property
    def radii(self) -> np.ndarray:
        is_flat = self.metric == "euclidean"
        return self.clusters.radii if is_flat else np.sqrt(self.clusters._squared_chords())

    @cached_property
    def squared_spacings(self) -> np.ndarray:
        """From each centre to the nearest other."""
        return squared_spacings(self.means, 1)

    def _safe_squares(self, n_rows: int) -> np.ndarray | None:
        """Return how near each centre a row is surely its own, if that would save time.

        By the triangle inequality it is, within half the distance to the next centre.
        """
        (k, d), weights = self.means.shape, self.clusters.weights
        if d < _GUESSED_FEATURES or k not in _GUESSED_CENTRES or n_rows < _ROWS_PER_SPACING * k:
            return None
        safe = self.squared_spacings * _SAFE_SHARE
        is_compact = self.clusters.sse < _COMPACT_SHARE * safe * weights
        return safe if weights[is_compact].sum() > _CONFIRMED_SHARE * weights.sum() else None

    @cached_property
    def _index(self) -> PointIndex:
        return PointIndex(self.means)

    @cached_property
    def _subcluster_index(self) -> PointIndex:
        is_same = self.subclusters is self.clusters
        return self._index if is_same else PointIndex(self.subcluster_means)

    def place(self, rows: Rows, with_squares: bool, out: Any = None) -> Iterator[Placed]:
        """Yield each chunk's clusters, however far the rows lie. `out` may hold all the labels."""
        is_direct = not self.labels_by_subcluster and len(self.clusters) > 0
        safe = self._safe_squares(rows.n_rows) if is_direct else None
        is_indexed = not is_direct or (safe is None and repays_index(self.means, rows.n_rows))
        for chunk in rows.chunks() if is_indexed else search_chunks(rows, self.means):
            X = chunk.X
            labels = np.empty(len(X), dtype=np.intp) if out is None else out[chunk.span]
            if not is_indexed:
                squares = np.empty(len(X) if with_squares else 0)
                found = squares if with_squares else None
                py_arrays.assign(X, self.means, labels, found, rows.n_threads, safe)
            elif is_direct:
                labels[:], squares = self._index.nearest(X, rows.n_threads, rows.n_rows)
            else:
                guide = self.guide or self
                entries, squares = guide._subcluster_index.nearest(X, rows.n_threads, rows.n_rows)
                labels[:] = guide.subcluster_labels[entries]
            if with_squares and not is_direct:
                py_arrays.own_squares(X, self.means, labels, squares)
                noise = np.flatnonzero(labels < 0)
                squares[noise] = nearest_with_squares(X[noise], self.means, rows.n_threads)[1]
            yield Placed(chunk, labels, squares)

    def nearest_centres(self, X: np.ndarray, n_threads: int) -> np.ndarray:
        return self._index.nearest(X, n_threads)[0].astype(np.intp)

    def _place_thin(self, rows: Rows, with_squares: bool, out: Any = None) -> Iterator[Placed]:
        guide = self.guide or self
        targets = thin.Targets(guide.subcluster_means if self.labels_by_subcluster else self.means)
        for chunk in rows.thin_chunks():
            found, squares = targets.nearest(chunk.X, rows.n_threads)
            labels = found if out is None else out[chunk.span]
            labels[:] = guide.subcluster_labels[found] if self.labels_by_subcluster else found
            yield Placed(chunk, labels, squares)

    def label_chunks(
        self, rows: Rows, with_squares: bool, out: Any = None, may_stay_sparse: bool = False
    ) -> Iterator[Placed]:
        """As `place`, with -1 for the rows that `radius_factor` rules out."""
        place, with_squares = self.place, with_squares or self.radius_factor is not None
        is_thin = may_stay_sparse and rows.is_thin and self.has_own_means and self.n_clusters
        if is_thin and not (with_squares and self.labels_by_subcluster):
            place = self._place_thin
        if self.radius_factor is None:
            yield from place(rows, with_squares, out)
            return
        limits = self.radius_factor * np.append(self.radii, 0.0)
        for placed in place(rows, True, out):
            placed.labels[np.sqrt(placed.squares) > limits[placed.labels]] = -1
            yield placed

    def predict(self, rows: Rows) -> np.ndarray:
        labels = np.empty(rows.n_rows, dtype=np.intp)
        for _ in self.label_chunks(rows, False, labels, may_stay_sparse=True):
            pass
        return labels

    def sse(self, rows: Rows, labels: np.ndarray | None = None) -> float:
        """Return the rows' SSE, and keep their labels if there is an array for them."""
        total = 0.0
        for chunk, _, squares in self.label_chunks(rows, True, labels, may_stay_sparse=True):
            squares = costs_of(squares, self.metric)
            total += (squares if chunk.weights is None else squares * chunk.weights).sum()
        return float(total)

    def labelled(self, rows: Rows, are_all_rows: bool) -> tuple[Self, np.ndarray]:
        """Return the labels, after the model with the rows' own SSE if they are all that it has."""
        if not are_all_rows:
            return self, self.predict(rows)
        labels = np.empty(rows.n_rows, dtype=np.intp)
        return replace(self, row_inertia=self.sse(rows, labels)), labels  # type: ignore[type-var]

    def nearest_subclusters(self, rows: Rows) -> np.ndarray:
        found = np.empty(rows.n_rows, dtype=np.intp)
        for chunk in rows.chunks():
            found[chunk.span] = self._subcluster_index.nearest(
                chunk.X, rows.n_threads, rows.n_rows
            )[0]
        return found

    def _nearest_members(self, rows: Rows, n: int) -> tuple[np.ndarray, np.ndarray]:
        """Return up to n members of each cluster and their labels, by cluster and nearest first."""
        parts, n_held, n_kept = [], 0, 0
        limits = np.append(np.full(len(self.clusters), np.inf), 0)  # that a row must beat
        for chunk, labels, squares in self.label_chunks(rows, True):
            taken = np.flatnonzero(squares < limits[labels])
            parts.append((chunk.span.start + taken, labels[taken], squares[taken]))
            n_held += len(taken)
            if n_held >= 2 * n_kept or chunk.span.stop == rows.n_rows:
                indices, labels, squares = map(np.concatenate, zip(*parts, strict=True))
                order = np.lexsort((squares, labels))
                ranks = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
                last, kept = order[ranks == n - 1], order[ranks < n]
                limits[labels[last]] = squares[last]
                parts, n_held = [(indices[kept], labels[kept], squares[kept])], len(kept)
                n_kept = n_held
        return parts[0][:2]

    def nearest_members(self, rows: Rows, n: int) -> list[np.ndarray]:
        return cut_by_cluster(*self._nearest_members(rows, n), self.n_clusters)

    def nearest_rows(
        self, clusters: np.ndarray, X: np.ndarray, n_threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        index = PointIndex(X.astype(np.float64))
        return index.nearest(np.ascontiguousarray(self.means[clusters]), n_threads)

    def representatives(self, rows: Rows) -> np.ndarray:
        """Return each cluster's member nearest its centre, or the nearest row if it has none."""
        k, (members, labels) = len(self.clusters), self._nearest_members(rows, 1)
        indices, least = np.zeros(k, dtype=np.intp), np.full(k, np.inf)
        indices[labels], least[labels] = members, 0
        empty = np.flatnonzero(least == np.inf)
        for chunk in rows.chunks() if len(empty) else ():
            found, squares = self.nearest_rows(empty, chunk.X, rows.n_threads)
            is_nearer = squares < least[empty]
            indices[empty[is_nearer]] = chunk.span.start + found[is_nearer]
            least[empty[is_nearer]] = squares[is_nearer]
        return indices
