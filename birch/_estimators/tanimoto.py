"""The estimator of binary fingerprints."""

from typing import Any

import numpy as np

from birch import _checks
from birch._cluster.fingerprints.method import Similarity
from birch._cluster.fingerprints.model import Fingerprints
from birch._cluster.labelling import members_by
from birch._estimators.describing import describe_fingerprints
from birch._estimators.partitions import PartitionEstimator
from birch._estimators.representatives import RepresentativesMixin
from birch._input.columns import Columns
from birch._summary.tree import CFTree


class BirchTanimoto(RepresentativesMixin, PartitionEstimator[Fingerprints]):
    """BIRCH for binary rows, such as molecular fingerprints, under the Tanimoto similarity.

    A row goes to the cluster with the most similar centroid. It joins that if the cluster's mean
    similarity stays at ``min_similarity`` or above, and otherwise starts a new one. It never joins
    a cluster to whose rows it has under half of that similarity.

    Parameters
    ----------
    min_similarity : float, default=0.3
        Above 0 and at most 1.
    n_clusters : int, optional
        Agglomerate to this many clusters, by Ward's linkage. They may fall below the bound.
    max_subclusters : int, optional
        Lower the bound as far as it takes to keep to this many subclusters.
    packed : bool or "auto", default="auto"
        Whether a column holds eight bits, as ``numpy.packbits`` leaves them. "auto" takes uint8
        as packed, unless the first batch holds only 0 and 1.
    compute_labels, verbose
        See :class:`Birch`.
    branching_factor, n_threads
        See :class:`CFTree`.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster that each row joined. Centroids have moved since, so ``predict(X)`` may differ.
    cluster_centers_ : ndarray of uint8
        The packed centroids: the bits that at least half of a cluster's rows have.
    cluster_sizes_, cluster_similarities_ : ndarray of shape (n_clusters,)
        Each cluster's number of rows, and its mean similarity (iSIM).
    clusters_, subclusters_ : BitFeatures
    min_similarity_ : float
        The bound that every subcluster keeps: ``min_similarity``, unless a budget lowered it.
    tree_, n_clusters_, subcluster_labels_
        See :class:`Birch`.

    Examples
    --------
    >>> import birch
    >>> X = [[1, 1, 1, 0, 0], [1, 1, 0, 0, 0], [0, 0, 0, 1, 1]]
    >>> model = birch.BirchTanimoto(0.5).fit(X)
    >>> model.labels_.tolist(), model.cluster_similarities_.round(2).tolist()
    ([0, 0, 1], [0.67, 1.0])
    """

    __module__ = "birch"  # where pickles look for it
    _method_type = Similarity
    _metrics = ("tanimoto",)

    def __init__(
        self,
        min_similarity: float = 0.3,
        *,
        n_clusters: int | None = None,
        max_subclusters: int | None = None,
        packed: bool | str = "auto",
        compute_labels: bool = True,
        branching_factor: int | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    @property
    def cluster_centers_(self) -> np.ndarray:
        return self.clusters_.centroids

    @property
    def cluster_sizes_(self) -> np.ndarray:
        return self.clusters_.weights.astype(np.int64)

    @property
    def cluster_similarities_(self) -> np.ndarray:
        return self.clusters_.similarities.copy()

    @property
    def min_similarity_(self) -> float:
        threshold = self.tree_.threshold
        is_given = threshold == 1 - self.min_similarity
        return self.min_similarity if is_given else max(1 - threshold, 0)

    @property
    def cluster_ids_(self) -> np.ndarray:
        if self._model().merged is not None or not self.tree_._is_numbered:
            raise AttributeError("Clusters of bits last only without n_clusters and a budget.")
        return np.arange(self.n_clusters_)

    def members(self, X: Any = None) -> list[np.ndarray]:
        """Return the row indices of each cluster: by ``labels_``, or else by ``predict(X)``."""
        return members_by(self.labels_, self.n_clusters_) if X is None else super().members(X)

    def describe(self, X: Any, sample_weight: Any = None) -> Any:
        """Return ``size``, ``share`` and mean ``similarity`` to the centroid, by ``predict``."""
        return self._ask(describe_fingerprints, X, sample_weight)

    def _tree_options(self) -> dict[str, Any]:
        if self.max_subclusters is not None:
            _checks.integer("max_subclusters", self.max_subclusters)
        own = ("max_subclusters", "branching_factor", "n_threads")
        fixed = {"metric": "tanimoto", "threshold": 1 - float(self.min_similarity)}
        return fixed | {name: getattr(self, name) for name in own}

    def _columns_of(self, tree: CFTree) -> Columns:
        is_packed = bool(self.packed) and tree.n_features % 8 == 0  # "auto" is true
        return Columns(tree.n_features // (8 if is_packed else 1), None, False)

    def _shown(self, features: Any) -> Any:
        return features
