"""BirchHDBSCAN's parameters, and the summary that they call for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from birch import _checks
from birch._cluster import passes
from birch._cluster.centres import Centres
from birch._cluster.density.model import Density
from birch._core.bindings import py_arrays, py_density
from birch._input.sources import Outlook, Source
from birch._summary.features import ClusterFeatures
from birch._summary.tree import CFTree

_AUTO_SHARE = 0.01  # of the weight, so that there are at most 100 clusters to read
_FEWEST_AUTO_ROWS = 5  # scikit-learn's default
_ENTRIES_PER_CLUSTER = 24  # of the least size; on real places, more gained little agreement
_FEWEST_ENTRIES = 4096
# Memory stays flat from here on. Wide entries are compared in nearly all pairs, so they get fewer.
_MOST_ENTRIES, _MOST_VALUES = 1 << 18, 1 << 20
# A stream may turn out too short for that budget. Each entry's core takes time in proportion to
# the entries in it, so a summary with more than so many is condensed.
_ENTRIES_PER_CORE = 96
# Subclusters overlap, by amounts that the order of the rows decides. In a core of fewer than so
# many, that makes false peaks of density.
_STEADY_CORE = 4


def _largest_budget(n_features: int) -> int:
    return min(_MOST_ENTRIES, _MOST_VALUES // n_features)


def _recounted(features: ClusterFeatures, source: Source, metric: str) -> ClusterFeatures:
    """Return the features of the rows that lie nearest to each subcluster, which do not overlap."""
    model = Centres(features, np.arange(len(features)), features, 0.0, metric=metric)
    sums = passes.sum_source(model, source, features.covariance)
    return sums[sums.weights > 0]


@dataclass(frozen=True)
class DensityClustering:
    """A change in one of the repr renumbers the clusters."""

    min_cluster_size: Any
    min_samples: float | None
    cluster_selection_method: str
    cluster_selection_epsilon: float
    allow_single_cluster: bool
    refine_passes: Any

    covariance, checks_itself = "spherical", False
    shows_the_tree, follows, takes_tails = False, True, False

    def check(self) -> None:
        if not _checks.is_auto(self.min_cluster_size):
            _checks.number("min_cluster_size", self.min_cluster_size, positive=True)
        if self.min_samples is not None:
            _checks.number("min_samples", self.min_samples, positive=True)
        selection = self.cluster_selection_method
        _checks.choice("cluster_selection_method", selection, py_density.SELECTIONS)
        _checks.number("cluster_selection_epsilon", self.cluster_selection_epsilon)
        _checks.flag("allow_single_cluster", self.allow_single_cluster)
        passes.check_passes(self.refine_passes)

    @property
    def counts_rows(self) -> bool:
        return not _checks.is_auto(self.min_cluster_size)

    def default_budget(self, outlook: Outlook) -> dict[str, Any]:
        """Rows that are still to come may be any number, so they get the largest budget."""
        wanted = 0.0
        if not _checks.is_auto(self.min_cluster_size):
            wanted = _ENTRIES_PER_CLUSTER * outlook.total_weight() / self.min_cluster_size
        most = _largest_budget(outlook.n_features)
        return {"max_subclusters": int(max(min(wanted, most), _FEWEST_ENTRIES))}

    def _least_size(self, features: ClusterFeatures, n_rows: int) -> float:
        if not _checks.is_auto(self.min_cluster_size):
            return float(self.min_cluster_size)
        return float(features.weights.sum()) * max(_AUTO_SHARE, _FEWEST_AUTO_ROWS / n_rows)

    def _coarse_enough(
        self, tree: CFTree, features: ClusterFeatures, size: float
    ) -> ClusterFeatures:
        if tree._parameters["max_subclusters"] != _largest_budget(features.n_features):
            return features
        per_weight = max(
            _ENTRIES_PER_CORE / (self.min_samples or size), _ENTRIES_PER_CLUSTER / size
        )
        ample = max(per_weight * features.weights.sum(), _FEWEST_ENTRIES)
        return tree.condense(int(ample)).subclusters() if len(features) > ample else features

    def _n_recounts(
        self, tree: CFTree, features: ClusterFeatures, source: Source, size: float
    ) -> int:
        if not _checks.is_auto(self.refine_passes):
            return passes.moving_passes(self.refine_passes)
        has_all_rows = tree.half_life is tree.outlier_weight_ratio is None
        is_coarse = (self.min_samples or size) < _STEADY_CORE * features.weights.mean()
        return int(source.is_cheap_to_reread and has_all_rows and is_coarse and features.sse.any())

    def fit(
        self,
        tree: CFTree,
        features: ClusterFeatures,
        n_threads: int,
        rereading: passes.Rereading | None,
    ) -> Density:
        size = self._least_size(features, tree.n_samples)
        features = self._coarse_enough(tree, features, size)
        if rereading is not None:
            for _ in range(self._n_recounts(tree, features, rereading.source, size)):
                features = _recounted(features, rereading.source, tree.metric)
        settings = {
            "min_cluster_size": size,
            "min_samples": self.min_samples or size,
            "epsilon": self.cluster_selection_epsilon,
            "selection": py_density.SELECTIONS[self.cluster_selection_method],
            "allow_single_cluster": self.allow_single_cluster,
        }
        code = py_arrays.METRIC_CODES[tree.metric]
        hierarchy = py_density.dense_clusters(
            features._table, features.n_features, code, settings, n_threads
        )
        return Density(features, *hierarchy, size, tree.metric)
