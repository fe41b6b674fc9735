"""The BIRCH estimator: all four phases of the paper."""

from typing import Any

import numpy as np

from birch._cluster.agglomerative import Agglomeration
from birch._cluster.labelling import CentreModel
from birch._estimators.anomalies import outlier_scores
from birch._estimators.centres import CentreEstimator
from birch._summary.features import ClusterFeatures


class Birch(CentreEstimator):
    """BIRCH: summarise the rows in a CF-tree, agglomerate its entries, and label the rows.

    It accepts the calls of ``sklearn.cluster.Birch``, but finds its own threshold.

    Parameters
    ----------
    n_clusters : int, "auto", None or a clusterer, default=3
        "auto" finds the number of well-separated groups, which may be 1, and warns if the data
        shows no clear number. With None each subcluster is a cluster, unless ``max_diameter``
        or ``distance_threshold`` is given. A scikit-learn clusterer is cloned and fitted to the
        subclusters, with their weights if it takes them.
    metric, threshold, branching_factor
        See :class:`CFTree`. Every length, given or returned, is in the metric's unit.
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
        clusters start from one entry per leaf. It is 16,384 for ``n_clusters="auto"``. It is None
        up to 1,000 subclusters, and for a clusterer, ``max_diameter`` or ``distance_threshold``.
    refine_passes : int or "auto", default="auto"
        0 keeps the dendrogram's cut, and a row takes the label of its nearest subcluster. From
        1 up, the clusters are refined on the subclusters and a row takes its nearest centre;
        each pass over the rows but the last moves the centres. "auto" is 0, except for Ward
        with an integer ``n_clusters``. There it is 1 if the summary was fine enough for the
        clusters, and otherwise as many passes as pay.
    outlier_radius_factor : float, optional
        Label -1 the rows further from their cluster's centre than this many times its radius.
    max_subclusters, memory_limit, page_size, distance, absorption, covariance, \
merge_refinement, delay_split, outlier_weight_ratio, half_life, n_threads
        See :class:`CFTree`. The default budget is raised to 20 subclusters per cluster, up to
        4,096, and is at least 4 per cluster.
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
    cluster_ids_ : ndarray of shape (n_clusters,)
        For each label, an integer that lasts while the cluster does, and is never given out again.
    subcluster_centers_ : ndarray of shape (n_subclusters, n_features)
    subcluster_labels_ : ndarray of shape (n_subclusters,)
    subclusters_ : ClusterFeatures
    linkage_matrix_ : ndarray or None
        The whole dendrogram over ``linkage_features_``, in SciPy's format.
    linkage_features_ : ClusterFeatures or None
        The entries that phase 3 saw.
    clusterer_ : estimator or None
        The fitted clone of a clusterer given as ``n_clusters``.
    gap_strength_ : float or None
        With ``n_clusters="auto"``, the ratio of the dendrogram's heights above and below the
        best cut. Near 1 there is no gap; from about 2 it is clear.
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

    __module__ = "birch"  # where pickles look for it
    _method_type = Agglomeration

    def __init__(
        self,
        *,
        n_clusters: Any = 3,
        metric: str = "euclidean",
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
        half_life: float | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    @property
    def linkage_matrix_(self) -> np.ndarray | None:
        return self._clustered().shown_merges

    @property
    def linkage_features_(self) -> ClusterFeatures | None:
        return self._shown(self._model().hierarchy.features)

    @property
    def clusterer_(self) -> Any:
        return self._model().hierarchy.clusterer

    @property
    def gap_strength_(self) -> float | None:
        return self._model().hierarchy.gap_strength

    def outlier_scores(self, X: Any) -> np.ndarray:
        """Return each row's distance to its cluster's centre, over that cluster's radius.

        Larger is stranger. Anomalies may have clusters of their own, so the rows of a cluster
        with under a quarter of the typical row's cluster's weight are measured from the nearest
        heavier cluster. Up to a half, each is weighed with the clusters that it touches. The
        scores are finite.
        """
        return self._ask(outlier_scores, X)

    def _landmarks(self, model: CentreModel) -> np.ndarray:
        return model.subcluster_means
