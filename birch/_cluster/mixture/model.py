"""The fitted model of BirchGaussianMixture, and what it says about rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from birch._cluster.mixture.em import Entries, weighted_sum
from birch._cluster.mixture.gaussians import Gaussians, normalise
from birch._input.rows import Rows
from birch._summary.features import ClusterFeatures


@dataclass(frozen=True, eq=False)
class Mixture:
    subclusters: ClusterFeatures
    gaussians: Gaussians
    bounds: np.ndarray  # per row, at each iteration
    has_converged: bool
    is_behind: bool = False  # the subclusters lack the last rows

    @property
    def means(self) -> np.ndarray:
        return self.gaussians.means

    @property
    def radii(self) -> np.ndarray:
        spreads = self.gaussians.per_component(self.gaussians.covariances)
        return np.sqrt(np.einsum("kii->k" if spreads.ndim == 3 else "ki->k", spreads))

    @property
    def n_clusters(self) -> int:
        return len(self.means)

    @property
    def clusters(self) -> ClusterFeatures:
        """The components as spherical features, whose weights add up to 1."""
        weights = self.gaussians.weights
        table = np.column_stack([weights, weights * self.radii**2, self.means])
        return ClusterFeatures._of_spherical(table)

    def caught_up(self, subclusters: ClusterFeatures, n_threads: int) -> Self:
        return replace(self, subclusters=subclusters, is_behind=False)

    def renumbered(self, numbers: np.ndarray) -> Self:
        return replace(self, gaussians=self.gaussians.reordered(np.argsort(numbers)))

    def predict(self, rows: Rows) -> np.ndarray:
        labels = np.empty(rows.n_rows, dtype=np.intp)
        for chunk, best in self.gaussians.score_chunks(rows, labels_only=True):
            labels[chunk.span] = best
        return labels

    def labelled(self, rows: Rows, are_all_rows: bool) -> tuple[Self, np.ndarray]:
        return self, self.predict(rows)

    def probabilities(self, rows: Rows) -> np.ndarray:
        probabilities = np.empty((rows.n_rows, len(self.means)), rows.output_dtype)
        for chunk, scores in self.gaussians.score_chunks(rows):
            normalise(scores)
            probabilities[chunk.span] = scores
        return probabilities

    def likelihoods(self, rows: Rows) -> np.ndarray:
        likelihoods = np.empty(rows.n_rows)
        for chunk, scores in self.gaussians.score_chunks(rows):
            likelihoods[chunk.span] = normalise(scores)
        return likelihoods

    def total_likelihood(self, rows: Rows | None, n_threads: int) -> tuple[float, float]:
        """Return the log-likelihood and the weight of the rows, or else of the subclusters."""
        if rows is None:
            entries = Entries(self.subclusters, self.gaussians.kind, n_threads)
            return entries.expect(self.gaussians).total, float(entries.weights.sum())
        total = weight = 0.0
        for chunk, scores in self.gaussians.score_chunks(rows):
            total += weighted_sum(normalise(scores), chunk.weights)
            weight += len(scores) if chunk.weights is None else float(chunk.weights.sum())
        if weight == 0:
            raise ValueError("All weights are zero.")
        return total, weight
