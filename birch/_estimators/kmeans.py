"""The k-means estimator."""

from typing import Any

from birch._cluster.kmeans import KMeans
from birch._estimators.centres import CentreEstimator


class BirchKMeans(CentreEstimator):
    """K-means on the subclusters of a CF-tree, using their weights and their spread.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "trunk", "tree"} or array-like of shape (n_clusters, n_features)
        Draw k-means++ seeds from the leaves' entries, from the highest level of the tree that
        has enough entries, or by descents from the root. The best run is then improved by
        swapping centres. From given centres there is one run, of Lloyd's steps alone.
    n_init : int or "auto", default="auto"
        The number of runs from drawn seeds. "auto" is 10 where runs are cheap. It falls to 1 as
        the clusters, the features and the subclusters grow in number.
    max_iter : int, default=300
        The most steps in a run: Lloyd's, those after swaps, and those that "auto" takes on the
        rows.
    tol : float, default=1e-4
        A run ends when the centres' squared shifts add up to at most this share of the mean
        variance of the columns. From 256 clusters on it holds only for given centres.
    random_state : int, RandomState or None
    refine_passes : int or "auto", default="auto"
        Passes over the rows. Each but the last moves the centres. "auto" is 1 if the summary was
        fine enough for the clusters, and otherwise as many passes as pay.
    compute_labels, verbose
        See :class:`Birch`.
    metric, threshold, max_subclusters, memory_limit, page_size, branching_factor, distance, \
absorption, covariance, merge_refinement, delay_split, outlier_weight_ratio, half_life, n_threads
        See :class:`CFTree`. The default budget grows with the clusters, as in :class:`Birch`.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_
        As in ``sklearn.cluster.KMeans``. Unless all rows were labelled, ``inertia_`` comes from
        the features.
    tree_, clusters_, n_clusters_, cluster_ids_, subclusters_, subcluster_centers_, \
subcluster_labels_
        See :class:`Birch`.

    Examples
    --------
    >>> import birch
    >>> model = birch.BirchKMeans(2, random_state=0).fit([[0, 0], [0, 2], [9, 0], [9, 2]])
    >>> model.inertia_
    4.0
    """

    __module__ = "birch"  # where pickles look for it
    _method_type = KMeans

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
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
    def n_iter_(self) -> int:
        return self._model().n_iter
