"""Phase 4 for the estimators whose clusters are centres: labels, SSE and passes over the rows."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from birch._cluster.nearest import nearest, nearest_with_gaps, safe_gaps
from birch._core.bindings import py_arrays
from birch._estimators.base import Scan, TreeEstimator
from birch._input.rows import Chunk, Rows
from birch._summary.features import COVARIANCES, ClusterFeatures


def _search_chunks(rows: Rows, work_per_row: int) -> Iterable[Chunk]:
    """With very many centres, shorter chunks keep Ctrl-C prompt."""
    return rows.chunks(rows.chunk_rows(work_per_row // 512, 256))


class PrototypeEstimator(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, TreeEstimator
):
    """A row belongs to its nearest centre, unless a subclass overrides _assign."""

    _model_attributes: ClassVar[tuple[str, ...]] = (
        "cluster_centers_",
        "clusters_",
        "n_clusters_",
        "inertia_",
        "subcluster_centers_",
        "subcluster_labels_",
    )

    clusters_: ClusterFeatures

    # ClusterMixin's own version would need compute_labels, and takes no weights by position.
    fit_predict = TreeEstimator.fit_predict

    def _set_clusters(self, subcluster_labels: np.ndarray, is_renumbered: bool = True) -> None:
        """Take the labels that phase 3 gave to the subclusters."""
        clusters = self.subclusters_.grouped(subcluster_labels)
        if is_renumbered and self._numbered_centres is not None:
            numbers = self._stable_numbers(clusters.means)
            subcluster_labels = np.append(numbers, -1)[subcluster_labels]  # -1 stays
            clusters = clusters[np.argsort(numbers)]
        self.subcluster_labels_ = subcluster_labels
        self.subcluster_centers_ = self._as_output(self.subclusters_.means)
        self._set_centres(clusters)

    def _set_centres(self, clusters: ClusterFeatures) -> None:
        self.clusters_, self.cluster_centers_ = clusters, self._as_output(clusters.means)
        self.n_clusters_ = len(clusters)
        self.inertia_ = float(clusters.sse.sum())
        is_noise = self.subcluster_labels_ < 0
        if self.tree_.outlier_weight_ratio or is_noise.any():
            noise = ClusterFeatures.concatenate(
                [self.subclusters_[is_noise], self.tree_.outliers()]
            )
            costs = noise.sse + noise.weights * self._gaps_to_nearest(noise.means)
            self.inertia_ += float(costs.sum())

    def _gaps_to_nearest(self, points: np.ndarray) -> np.ndarray:
        if len(self.clusters_) == 0:  # a clusterer may call everything noise
            return np.full(len(points), np.inf)
        return nearest_with_gaps(points, self.clusters_.means, self._threads)[1]

    def _as_output(self, values: np.ndarray) -> np.ndarray:
        return np.array(values, np.float32 if self._is_float32 else np.float64, order="C")

    def _centres(self) -> np.ndarray:
        return self.clusters_.means

    def _expected_shapes(self) -> dict[str, tuple[int, ...]]:
        centres = (self.n_clusters_, self.n_features_in_)
        return super()._expected_shapes() | {
            "clusters_.means": centres,
            "cluster_centers_": centres,
            "subcluster_centers_": self.subclusters_.means.shape,
            "subcluster_labels_": (len(self.subclusters_),),
        }

    def _assign(self, X: np.ndarray, labels: np.ndarray, gaps: np.ndarray | None) -> None:
        """Write the rows' labels and, unless `gaps` is None, their squared gaps to a centre."""
        safe = safe_gaps(self.clusters_, len(X))
        py_arrays.assign(X, self.clusters_.means, labels, gaps, self._threads, safe)

    def _work_per_row(self) -> int:
        return len(self.clusters_) * self.n_features_in_

    def _chunks(self, rows: Rows) -> Iterable[Chunk]:
        return _search_chunks(rows, self._work_per_row())

    def _predict(self, rows: Rows) -> np.ndarray:
        labels = np.empty(rows.n_rows, dtype=np.intp)
        for chunk in self._chunks(rows):
            self._assign(chunk.X, labels[chunk.span], None)
        return labels

    def _sse(self, rows: Rows, labels: np.ndarray | None = None) -> float:
        """Return the rows' SSE, and keep their labels if there is an array for them."""
        sse = 0.0
        for chunk in self._chunks(rows):
            gaps = np.empty(len(chunk.X))
            found = np.empty(len(gaps), dtype=np.intp) if labels is None else labels[chunk.span]
            self._assign(chunk.X, found, gaps)
            sse += np.sum(gaps if chunk.weights is None else gaps * chunk.weights)
        return float(sse)

    def _label(self, rows: Rows) -> None:
        self.labels_ = np.empty(rows.n_rows, dtype=np.intp)
        sse = self._sse(rows, self.labels_)
        if rows.n_rows == self.tree_.n_samples:  # else the features know the earlier rows better
            self.inertia_ = sse

    def _sum_rows(self, parts: Iterable[Rows]) -> ClusterFeatures:
        """Return the feature of the rows that each cluster gets, with a weight of 0 if none."""
        covariance = self.clusters_.covariance
        sums = ClusterFeatures._zeros(len(self.clusters_), self.n_features_in_, covariance)
        for rows in parts:
            for chunk in self._chunks(rows):
                labels = np.empty(len(chunk.X), dtype=np.intp)
                self._assign(chunk.X, labels, None)
                py_arrays.group_rows(
                    sums._table, COVARIANCES.index(covariance), chunk.X, chunk.weights, labels
                )
        return sums

    def _move_centres(self, sums: ClusterFeatures) -> None:
        """Take one of Lloyd's steps. A cluster that got no rows stays where it is."""
        if len(sums) == 0:
            return
        is_empty = sums.weights == 0
        sums._table[is_empty] = self.clusters_._table[is_empty]
        self.subcluster_labels_ = nearest(self.subclusters_.means, sums.means, self._threads)
        self._set_centres(sums)
        self.inertia_ = float(sums.sse[~is_empty].sum())
        self._numbered_centres = sums.means

    def _move_by_rows(self, scan: Scan) -> None:
        for index in range(self._n_moving_passes()):
            self._move_centres(self._sum_rows(scan(f"pass {index + 1}")))

    def _transform_centres(self) -> np.ndarray:
        return self.clusters_.means

    @property
    def _n_features_out(self) -> int:
        return len(self._model()._transform_centres())

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return ``transform(X)``."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def transform(self, X: Any) -> np.ndarray:
        """Return each row's distances: to the subclusters for ``Birch``, else to the centres."""
        model, rows = self._query(X)
        centres = model._transform_centres()
        distances = np.empty((rows.n_rows, len(centres)), dtype=rows.output_dtype)
        for chunk in rows.chunks(rows.chunk_rows(len(centres), 64)):
            squares = py_arrays.squared_distances(
                chunk.X.astype(np.float64, copy=False), centres, model._threads
            )
            np.sqrt(squares, out=distances[chunk.span])
        return distances

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the negative SSE of the rows about their clusters' centres. Outliers count too."""
        model, rows = self._query(X, sample_weight)
        return -model._sse(rows)

    def predict_subcluster(self, X: Any) -> np.ndarray:
        """Return the index of each row's nearest subcluster in ``subcluster_centers_``."""
        model, rows = self._query(X)
        means = model.subclusters_.means
        found = np.empty(rows.n_rows, dtype=np.intp)
        for chunk in _search_chunks(rows, means.size):
            py_arrays.assign(chunk.X, means, found[chunk.span], None, model._threads)
        return found

    def representatives(self, X: Any) -> np.ndarray:
        """Return, for each cluster, the index of the row of X that is nearest its centre."""
        model, rows = self._query(X)
        centres = model.clusters_.means
        indices, least = np.zeros(len(centres), dtype=np.intp), np.full(len(centres), np.inf)
        for chunk in model._chunks(rows):
            found, gaps = nearest_with_gaps(centres, chunk.X.astype(np.float64), model._threads)
            indices[gaps < least] = chunk.span.start + found[gaps < least]
            least = np.minimum(gaps, least)
        return indices

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
