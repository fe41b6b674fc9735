"""The BIRCH estimator: all four phases of the paper."""

from typing import Any

import numpy as np

from birch import _checks
from birch._cluster import hierarchy
from birch._cluster.nearest import nearest
from birch._core.bindings import py_arrays
from birch._estimators.centres import PrototypeEstimator
from birch._summary.features import ClusterFeatures

# What condense_to="auto" leaves for the linkage. Refinement repairs a coarse start, so it can do
# with few entries; but up to the paper's 1,000 there is little time to save.
_REFINED_ENTRIES, _UNREFINED_ENTRIES = 256, 4096
_NEVER_CONDENSED = 1000


class Birch(PrototypeEstimator):
    """BIRCH: summarise the rows in a CF-tree, agglomerate its entries, and label the rows.

    It accepts the calls of ``sklearn.cluster.Birch``, but finds its own threshold.

    Parameters
    ----------
    n_clusters : int, "auto", None or a clusterer, default=3
        "auto" cuts the dendrogram at the largest ratio of successive heights. With None each
        subcluster is a cluster, unless ``max_diameter`` or ``distance_threshold`` is given. A
        scikit-learn clusterer is cloned and fitted to the subclusters, with their weights if it
        takes them.
    threshold, branching_factor
        See :class:`CFTree`.
    compute_labels : bool, default=True
        Whether fitting sets ``labels_``. It never changes the clusters.
    linkage : {"ward", "average", "weighted", "centroid", "single", "complete"}
        How phase 3 agglomerates. "average" (UPGMA) and "weighted" (WPGMA) average squared
        distances.
    max_diameter : float, optional
        With ``n_clusters=None``, make no cluster wider than this by merging.
    distance_threshold : float, optional
        With ``n_clusters=None``, make no merge at or above this height of the dendrogram.
    condense_to : int, None or "auto", default="auto"
        Phase 2 condenses a copy of the tree to this many entries for phase 3. "auto" is 256
        if the clusters are refined and 4,096 if not, but 5 per cluster at least; a few refined
        clusters start from one entry per leaf. It is None up to 1,000 subclusters, and for a
        clusterer, ``max_diameter`` or ``distance_threshold``.
    refine_passes : int or "auto", default="auto"
        0 keeps the dendrogram's cut, and a row takes the label of its nearest subcluster. From
        1 up, the clusters are refined on the subclusters and a row takes its nearest centre;
        each pass over the rows but the last moves the centres. "auto" is 1 for Ward with an
        integer ``n_clusters``, else 0.
    outlier_radius_factor : float, optional
        Label -1 the rows further from their cluster's centre than this many times its radius.
    max_subclusters, memory_limit, page_size, distance, absorption, covariance, \
merge_refinement, delay_split, outlier_weight_ratio, n_threads
        See :class:`CFTree`. The default budget is raised to 20 subclusters per cluster.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    tree_ : CFTree
    labels_ : ndarray of shape (n_samples,)
        Always equal to ``predict(X)``.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    clusters_ : ClusterFeatures
    n_clusters_ : int
    subcluster_centers_ : ndarray of shape (n_subclusters, n_features)
    subcluster_labels_ : ndarray of shape (n_subclusters,)
    subclusters_ : ClusterFeatures
    linkage_matrix_ : ndarray or None
        The whole dendrogram over ``linkage_features_``, in SciPy's format.
    linkage_features_ : ClusterFeatures or None
        The entries that phase 3 saw.
    clusterer_ : estimator or None
        The fitted clone of a clusterer given as ``n_clusters``.
    inertia_ : float
        The SSE about the centres: of the rows if all were labelled, else from the features.

    Examples
    --------
    >>> import birch
    >>> X = [[0, 1], [0.3, 1], [-0.3, 1], [0, -1], [0.3, -1], [-0.3, -1]]
    >>> model = birch.Birch(n_clusters=2).fit(X)
    >>> model.clusters_.weights
    array([3., 3.])
    """

    _model_attributes = (
        *PrototypeEstimator._model_attributes,
        "linkage_matrix_",
        "linkage_features_",
        "clusterer_",
        "_labels_by_subcluster",
        "_radius_factor",
    )
    _model_parameters = (
        "n_clusters",
        "linkage",
        "max_diameter",
        "distance_threshold",
        "condense_to",
        "refine_passes",
    )

    linkage_matrix_: np.ndarray | None
    linkage_features_: ClusterFeatures | None

    def __init__(
        self,
        *,
        n_clusters: Any = 3,
        threshold: float | None = None,
        branching_factor: int | None = None,
        compute_labels: bool = True,
        linkage: str = "ward",
        max_diameter: float | None = None,
        distance_threshold: float | None = None,
        condense_to: int | str | None = "auto",
        refine_passes: int | str = "auto",
        outlier_radius_factor: float | None = None,
        max_subclusters: int | str | None = "auto",
        memory_limit: int | None = None,
        page_size: int | None = None,
        distance: str = "euclidean",
        absorption: str = "auto",
        covariance: str = "auto",
        merge_refinement: bool = True,
        delay_split: bool = False,
        outlier_weight_ratio: float | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def _check_parameters(self) -> None:
        k = self.n_clusters
        is_count = _checks.is_integer(k) and k >= 1
        if not (is_count or k is None or _checks.is_auto(k) or hasattr(k, "fit_predict")):
            raise ValueError(
                f"n_clusters must be a positive integer, 'auto', None or a clusterer, not {k!r}."
            )
        _checks.choice("linkage", self.linkage, hierarchy.LINKAGES)
        stops = [
            name
            for name in ("max_diameter", "distance_threshold")
            if getattr(self, name) is not None
        ]
        for name in stops:
            _checks.number(name, getattr(self, name))
            if k is not None or len(stops) > 1:
                raise ValueError(f"{name} needs n_clusters=None, and no other rule to stop by.")
        if not (self.condense_to is None or _checks.is_auto(self.condense_to)):
            _checks.integer("condense_to", self.condense_to, self._expected_clusters())
        if not _checks.is_auto(self.refine_passes):
            _checks.integer("refine_passes", self.refine_passes, 0)
        if self.outlier_radius_factor is not None:
            _checks.number("outlier_radius_factor", self.outlier_radius_factor, positive=True)

    def _expected_clusters(self) -> int:
        k = getattr(self.n_clusters, "n_clusters", self.n_clusters)
        return int(k) if _checks.is_integer(k) else 1

    def _n_passes(self) -> int:
        if _checks.is_auto(self.refine_passes):
            return int(self.linkage == "ward" and _checks.is_integer(self.n_clusters))
        return self.refine_passes

    def _n_moving_passes(self) -> int:
        return max(self._n_passes() - 1, 0)

    def _fit_model(self) -> None:
        self.linkage_matrix_ = self.linkage_features_ = self.clusterer_ = None
        self._labels_by_subcluster = self._n_passes() == 0
        self._radius_factor = self.outlier_radius_factor
        if self.n_clusters is self.max_diameter is self.distance_threshold is None:
            self._set_clusters(np.arange(len(self.subclusters_)), is_renumbered=False)
            return
        fine = self._without_noise(self.subclusters_)
        coarse = self._condense(fine)
        labels = self._cluster(coarse)
        entries = coarse
        if self._n_passes() and labels.max() >= 0:
            entries, labels = fine, hierarchy.refine(fine, coarse.grouped(labels), self._threads)
            if fine is not self.subclusters_:  # the light entries join the nearest centre
                entries, labels = fine.grouped(labels), np.arange(labels.max() + 1)
        if entries is not self.subclusters_:
            means = self.subclusters_.means
            labels = hierarchy.extend_labels(labels, entries.means, means, self._threads)
        self._set_clusters(labels)

    def _without_noise(self, features: ClusterFeatures) -> ClusterFeatures:
        ratio = self.tree_.outlier_weight_ratio
        return hierarchy.heavy_entries(features, ratio, self._expected_clusters())

    def _condense(self, fine: ClusterFeatures) -> ClusterFeatures:
        """Phase 2."""
        limit, k = self.condense_to, self._expected_clusters()
        if _checks.is_auto(limit):
            is_count = _checks.is_integer(self.n_clusters)
            # A bound on the clusters' size, or a clusterer's scale, may lie below a condensed T.
            if len(fine) <= _NEVER_CONDENSED or not (is_count or _checks.is_auto(self.n_clusters)):
                return fine
            is_refined = is_count and self._n_passes() > 0
            limit = max(_REFINED_ENTRIES if is_refined else _UNREFINED_ENTRIES, 5 * k)
            if is_refined and fine is self.subclusters_:
                sizes = self.tree_._leaf_sizes()
                if 8 * k <= len(sizes) <= limit:  # the leaves are a start for free
                    return fine.grouped(np.repeat(np.arange(len(sizes)), sizes))
        if limit is None or len(fine) <= limit:
            return fine
        coarse = self._without_noise(self.tree_.condense(limit).subclusters())
        # Ties, or outliers set aside, can take a tree far below the size that it aimed at.
        return coarse if k <= len(coarse) <= len(fine) else fine

    def _cluster(self, entries: ClusterFeatures) -> np.ndarray:
        """Phase 3."""
        self.linkage_features_ = entries
        if hasattr(self.n_clusters, "fit_predict"):
            self.clusterer_, labels = hierarchy.labels_from_clusterer(self.n_clusters, entries)
            return labels
        merges = self.linkage_matrix_ = hierarchy.linkage_matrix(
            entries, self.linkage, self._threads
        )
        if self.max_diameter is not None:
            return hierarchy.cut_at_diameter(merges, entries, self.max_diameter)
        if self.distance_threshold is not None:
            return hierarchy.cut_at_height(merges, self.distance_threshold)
        if _checks.is_auto(self.n_clusters):
            return hierarchy.cut_at_count(merges, hierarchy.count_at_largest_jump(merges))
        return hierarchy.cut_at_count(
            merges, hierarchy.cap_at_subclusters(self.n_clusters, len(entries))
        )

    def _transform_centres(self) -> np.ndarray:
        return self.subclusters_.means

    def _work_per_row(self) -> int:
        return (
            self.subclusters_.means.size if self._labels_by_subcluster else super()._work_per_row()
        )

    def _assign(self, X: np.ndarray, labels: np.ndarray, gaps: np.ndarray | None) -> None:
        if self._radius_factor is None:
            self._assign_all(X, labels, gaps)
            return
        gaps = np.empty(len(X)) if gaps is None else gaps
        self._assign_all(X, labels, gaps)
        labels[self._in_radii(labels, gaps) > self._radius_factor] = -1

    def _assign_all(self, X: np.ndarray, labels: np.ndarray, gaps: np.ndarray | None) -> None:
        if not self._labels_by_subcluster and len(self.clusters_):
            super()._assign(X, labels, gaps)
            return
        labels[:] = self.subcluster_labels_[nearest(X, self.subclusters_.means, self._threads)]
        if gaps is not None:
            py_arrays.own_gaps(X, self.clusters_.means, labels, gaps)
            gaps[labels < 0] = self._gaps_to_nearest(X[labels < 0])

    def _in_radii(self, labels: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        radii = np.append(self.clusters_.radii, 0.0)[labels]  # what is already noise has none
        with np.errstate(divide="ignore", over="ignore"):
            return np.divide(np.sqrt(gaps), radii, out=np.zeros(len(gaps)), where=gaps > 0)

    def outlier_scores(self, X: Any) -> np.ndarray:
        """Return each row's distance to its cluster's centre, over that cluster's radius.

        Larger is stranger. It is infinite for a row beside a cluster of no extent.
        """
        model, rows = self._query(X)
        scores = np.empty(rows.n_rows, dtype=rows.output_dtype)
        for chunk in model._chunks(rows):
            labels, gaps = np.empty(len(chunk.X), dtype=np.intp), np.empty(len(chunk.X))
            model._assign_all(chunk.X, labels, gaps)
            with np.errstate(over="ignore"):
                scores[chunk.span] = model._in_radii(labels, gaps)
        return scores
