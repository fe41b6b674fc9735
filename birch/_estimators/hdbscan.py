"""The density estimator."""

from typing import Any

import numpy as np

from birch import _checks
from birch._cluster.density.method import DensityClustering
from birch._cluster.density.model import Density, Whereabouts
from birch._estimators.partitions import PartitionEstimator
from birch._summary.features import ClusterFeatures


class BirchHDBSCAN(PartitionEstimator[Density]):
    """HDBSCAN on the subclusters of a CF-tree: clusters of any shape and number, and noise.

    While each distinct row has a subcluster to itself, the labels are those of
    ``sklearn.cluster.HDBSCAN``. ``predict`` labels new rows, and gives -1 to those far away.

    Parameters
    ----------
    min_cluster_size : float or "auto", default="auto"
        The least number of rows in a cluster, or the least weight. "auto" is 1% of them all,
        and 5 rows at least.
    min_samples : float, optional
        A row's core distance holds this many rows, itself included. Larger values smooth the
        density. By default it is ``min_cluster_size``.
    cluster_selection_method : {"eom", "leaf"}
        Select the clusters that last the longest, or the finest ones.
    cluster_selection_epsilon : float, default=0
        Clusters that part only below this length stay together.
    allow_single_cluster : bool, default=False
        Whether the densest rows of all the data may be the only cluster.
    refine_passes : int or "auto", default="auto"
        As for :class:`Birch`. Each pass but the last makes the subclusters anew, from the rows
        nearest to them. "auto" takes one such pass if ``min_samples`` is under the weight of four
        subclusters, and the rows can be read again.
    compute_labels, verbose
        See :class:`Birch`.
    metric, threshold, max_subclusters, memory_limit, page_size, branching_factor, distance, \
absorption, covariance, merge_refinement, delay_split, outlier_weight_ratio, half_life, n_threads
        See :class:`CFTree`. The default budget is 24 subclusters for each ``min_cluster_size`` of
        weight: at least 4,096, and at most 262,144 or a million values. A stream, whose weight is
        not known, gets the most unless ``min_cluster_size`` is "auto".

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        -1 for noise. Always equal to ``predict(X)``.
    probabilities_, outlier_scores_ : ndarray of shape (n_samples,)
        What ``membership_strengths`` and ``outlier_scores`` give for the rows of ``labels_``.
    n_clusters_ : int
    min_cluster_size_ : float
        With "auto" resolved, when the clusters were found.
    linkage_features_ : ClusterFeatures
        The subclusters in which the clusters were found. After ``fit`` they are ``subclusters_``.
        ``partial_fit`` keeps them, and so the labels, while the new rows look like the old ones.
    condensed_tree_ : structured ndarray
        An edge from each cluster to each part that leaves it, with the fields ``parent``,
        ``child``, ``lambda_val`` and ``child_size``. The ``linkage_features_`` are numbered
        from 0, and clusters from their count, which is the root.
    linkage_matrix_ : ndarray
        Their single linkage under mutual reachability, in SciPy's format.
    tree_, clusters_, cluster_ids_, subclusters_, subcluster_labels_
        See :class:`Birch`.

    Examples
    --------
    >>> import birch
    >>> X = [[0], [1], [2], [3], [20], [21], [22], [90]]
    >>> model = birch.BirchHDBSCAN(min_cluster_size=3).fit(X)
    >>> model.n_clusters_, model.labels_[-1].item()
    (2, -1)
    """

    __module__ = "birch"  # where pickles look for it
    _method_type = DensityClustering

    def __init__(
        self,
        min_cluster_size: float | str = "auto",
        *,
        min_samples: float | None = None,
        cluster_selection_method: str = "eom",
        cluster_selection_epsilon: float = 0.0,
        allow_single_cluster: bool = False,
        refine_passes: int | str = "auto",
        compute_labels: bool = True,
        metric: str = "euclidean",
        threshold: float | None = None,
        max_subclusters: int | str | None = "auto",
        memory_limit: int | None = None,
        page_size: int | None = None,
        branching_factor: int | None = None,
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
    def probabilities_(self) -> np.ndarray:
        return self._model().probabilities_at(self._labelled_rows())

    @property
    def outlier_scores_(self) -> np.ndarray:
        return self._model().outlier_scores_at(self._labelled_rows())

    @property
    def min_cluster_size_(self) -> float:
        return self._model().min_cluster_size

    @property
    def condensed_tree_(self) -> np.ndarray:
        return self._model().condensed_tree

    @property
    def linkage_features_(self) -> ClusterFeatures:
        return self._shown(self._model().linked)

    @property
    def linkage_matrix_(self) -> np.ndarray:
        return self._model().merges

    def membership_strengths(self, X: Any) -> np.ndarray:
        """Return how firmly each row belongs to its cluster: 1 in the core, and 0 for noise."""
        return self._ask(lambda model, rows: model.probabilities_at(model.locate(rows)), X)

    def outlier_scores(self, X: Any) -> np.ndarray:
        """Return each row's GLOSH score: 0 at the densest spot nearby, and towards 1 far away."""
        return self._ask(lambda model, rows: model.outlier_scores_at(model.locate(rows)), X)

    def dbscan_clustering(
        self, cut_distance: float, min_cluster_size: float = 5, X: Any = None
    ) -> np.ndarray:
        """Return the labels of DBSCAN with ``eps=cut_distance``, but with border rows as noise.

        They are those of the rows of ``labels_``, unless ``X`` is given.
        """
        cut = _checks.number("cut_distance", cut_distance)
        size = _checks.number("min_cluster_size", min_cluster_size)
        if X is None:
            return self._model().cut_at(self._labelled_rows(), cut, size)
        return self._ask(lambda model, rows: model.cut_at(model.locate(rows), cut, size), X)

    def _labelled_rows(self) -> Whereabouts:
        if (places := self._model().labelled_rows) is None:
            raise AttributeError("This needs labels_, which only fitting an array sets.")
        return places
