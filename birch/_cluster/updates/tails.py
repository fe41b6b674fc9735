"""Add a few rows to a model's clusters, without clustering the summary again.

Weights are in the units of the model's own time, and `fading` brings the result to today's. A
model that is held moves on at the pace that it was held to.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from birch._cluster.centres import Centres
from birch._cluster.mixture import em
from birch._cluster.mixture.model import Mixture
from birch._cluster.nearest import nearest_with_squares
from birch._cluster.updates.following import CHANCE_NATS, chance_share, slowed
from birch._input.rows import Rows
from birch._summary.features import ClusterFeatures

_USUAL_COSTS = 2  # times what the earlier rows cost on average; a tail within that is no surprise


class CentreTail:
    """It keeps what it has added, so that each row is read once.

    Each row may cost `free_cost` without being a surprise. If the tail `is_exact`, as a tree is
    until its first rebuild, each distinct row founds a cluster.
    """

    def __init__(
        self,
        model: Centres,
        n_threads: int,
        free_cost: float = 0,
        is_exact: bool = False,
        pace: float = 1,
    ) -> None:
        self._model, self._n_threads, self._is_exact, self._pace = model, n_threads, is_exact, pace
        self._clusters, self._free_cost, self.n_known = model.clusters, free_cost, 0
        self._totals = model.clusters._table[:, :2].sum(axis=0).tolist()

    def extended(self, X: np.ndarray, weights: np.ndarray, fading: float) -> Centres | None:
        """Take the rows after the `n_known` ones. Return None if the model no longer fits."""
        model, clusters = self._model, self._clusters._like(self._clusters._table.copy())
        if self._is_exact:
            clusters = self._with_founders(clusters, X, weights)
        else:
            clusters._add_rows(X, weights, model.nearest_centres(X, self._n_threads))
        self._clusters, self.n_known = clusters, self.n_known + len(X)
        (weight, cost), (new_weight, new_cost) = self._totals, clusters._table[:, :2].sum(axis=0)
        usual = _USUAL_COSTS * (new_weight / weight - 1) + chance_share(len(clusters))
        if new_cost - cost > usual * cost + _USUAL_COSTS * self._free_cost * self.n_known:
            return None
        clusters = slowed(clusters, model.clusters.means, self._pace)._scaled(fading)
        inertia = (model.inertia - cost) * fading + clusters.sse.sum()
        updated = replace(model, clusters=clusters, inertia=float(inertia), is_behind=True)
        if model.subclusters is not model.clusters:
            return updated
        labels = np.arange(len(clusters))
        return replace(updated, subclusters=clusters, subcluster_labels=labels, is_behind=False)

    def _with_founders(
        self, clusters: ClusterFeatures, X: np.ndarray, weights: np.ndarray
    ) -> ClusterFeatures:
        n_known, table = len(clusters), clusters._table
        clusters = clusters._like(np.concatenate([table, np.zeros((len(X), table.shape[1]))]))
        for row, weight in zip(X[:, None], weights[:, None], strict=True):
            label, square = nearest_with_squares(row, clusters.means[:n_known], 1)
            if square[0] > 0:
                label[0], n_known = n_known, n_known + 1
            clusters._add_rows(row, weight, label)
        return clusters._like(clusters._table[:n_known])


class MixtureTail:
    """It reads all its rows each time, since sums of likelihoods would depend on their cut."""

    n_known = 0

    def __init__(self, model: Mixture, method: Any, n_threads: int, pace: float) -> None:
        self._model, self._n_threads, self._pace = model, n_threads, pace
        entries = em.Entries(model.subclusters, model.gaussians.kind, n_threads)
        self._before = entries.expect(model.gaussians)
        self._maximise = method.maximiser(self._before.sums)

    def extended(self, X: np.ndarray, weights: np.ndarray, fading: float) -> Mixture | None:
        rows = Rows(X, weights, self._n_threads)
        both = em.add_expectations(self._before, em.expect_rows(self._model.gaussians, [rows]))
        if not both.per_row >= self._before.per_row - CHANCE_NATS:
            return None
        gaussians = self._model.gaussians.towards(self._maximise(both.sums), self._pace)
        return replace(self._model, gaussians=gaussians, is_behind=True)
