"""What Birch and BirchKMeans share: a model of centres, and the questions that it answers."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from birch._cluster.centres import Centres, TreeCentres
from birch._cluster.labelling import CentreModel, distances_to
from birch._estimators.partitions import PartitionEstimator
from birch._estimators.representatives import RepresentativesMixin


class CentreEstimator(
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    RepresentativesMixin,
    PartitionEstimator[Centres | TreeCentres],
):
    @property
    def cluster_centers_(self) -> np.ndarray:
        return self._clustered().shown_means

    @property
    def inertia_(self) -> float:
        return self._model().shown_inertia

    @property
    def subcluster_centers_(self) -> np.ndarray:
        return self._whole().shown_subcluster_means

    def _landmarks(self, model: CentreModel) -> np.ndarray:
        """Return the points to which `transform` measures."""
        return model.means

    @property
    def _n_features_out(self) -> int:
        return len(self._landmarks(self._model(is_whole=True)))

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return ``transform(X)``."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def transform(self, X: Any) -> np.ndarray:
        """Return each row's distances: to the subclusters for ``Birch``, else to the centres."""
        return self._ask(
            lambda model, rows: distances_to(self._landmarks(model), rows), X, is_whole=True
        )

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the negative SSE of the rows about their clusters' centres. Outliers count too."""
        return -self._ask(CentreModel.sse, X, sample_weight)

    def predict_subcluster(self, X: Any) -> np.ndarray:
        """Return the index of each row's nearest subcluster in ``subcluster_centers_``."""
        return self._ask(lambda model, rows: model.nearest_subclusters(rows), X, is_whole=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
