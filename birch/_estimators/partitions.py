"""What the estimators share that put each subcluster in one cluster."""

from typing import Any

import numpy as np
from sklearn.base import ClusterMixin

from birch._cluster.fit import Model
from birch._estimators.base import TreeEstimator


class PartitionEstimator[M: Model](ClusterMixin, TreeEstimator[M]):
    # ClusterMixin's own version would need compute_labels, and takes no weights by position.
    fit_predict = TreeEstimator.fit_predict

    @property
    def clusters_(self) -> Any:
        model: Any = self._model()
        return self._shown(model.clusters)

    @property
    def n_clusters_(self) -> int:
        model: Any = self._model()
        return model.n_clusters

    @property
    def subcluster_labels_(self) -> np.ndarray:
        model: Any = self._model(is_whole=True)
        return model.subcluster_labels
