"""Expectation-maximisation, on cluster features or on rows.

An E-step shares the data out into one feature per component, and the M-step reads those.
With V = S/n, the mean log density of an entry's rows under N(m, Σ) is log N(μ; m, Σ) − ½ tr(Σ⁻¹V).
So on features, EM climbs the bound in which all rows of an entry share their responsibilities.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from birch._cluster.mixture.gaussians import MATRIX_TYPES, Gaussians, normalise
from birch._cluster.passes import add_sums
from birch._core.bindings import py_clusters
from birch._core.bindings.py_arrays import COVARIANCE_CODES
from birch._input.rows import Rows
from birch._input.sources import Source
from birch._summary.features import ClusterFeatures

_USUAL_FLOOR = 1e-6  # scikit-learn's reg_covar
_FLOOR_SHARES = 1e-14, 1e-3  # of a column's variance: above rounding, and too small to matter
_OWN_FLOOR_SHARE = 1e-12  # of a component's own variance, so that equal columns stay invertible


class Expectation(NamedTuple):
    sums: ClusterFeatures
    total: float  # the log-likelihood, or its bound

    @property
    def per_row(self) -> float:
        return self.total / float(self.sums.weights.sum())


class Run(NamedTuple):
    mixture: Gaussians
    bounds: list[float]  # per row, before each M-step
    has_converged: bool


def variances_of(features: ClusterFeatures) -> np.ndarray:
    """Return S/n along each axis. What the tree did not keep counts as the same along all."""
    spreads = features.covariances
    if spreads.ndim == 3:
        return np.diagonal(spreads, axis1=1, axis2=2)
    return np.broadcast_to(spreads.reshape(len(features), -1), features.means.shape)


def _share_out(
    sums: ClusterFeatures, X: np.ndarray, weights: np.ndarray | None, shares: np.ndarray, n: int
) -> None:
    py_clusters.share_out(sums._table, COVARIANCE_CODES[sums.covariance], X, weights, shares, n)


class Entries:
    """The features that EM works on, with V in the form that a covariance type needs."""

    def __init__(self, features: ClusterFeatures, kind: str, n_threads: int) -> None:
        self.n_threads, self.wants_matrices = n_threads, kind in MATRIX_TYPES
        self.weights = np.ascontiguousarray(features.weights)
        self.means = np.ascontiguousarray(features.means)
        self.has_matrices = self.wants_matrices and features.covariance == "full"
        spreads = features.covariances if self.has_matrices else variances_of(features)
        self.spreads = np.ascontiguousarray(spreads).reshape(len(features), -1)  # d × d or d each

    def precisions_of(self, mixture: Gaussians) -> np.ndarray:
        """Return a row for each component, in the form of the spreads."""
        precisions = mixture.per_component(mixture.precisions)
        if mixture.has_matrices and not self.has_matrices:
            precisions = np.diagonal(precisions, axis1=1, axis2=2)
        return precisions.reshape(len(precisions), -1)

    def expect(self, mixture: Gaussians) -> Expectation:
        scores = mixture.scores(self.means, self.n_threads)
        # einsum, since BLAS would round by its thread count and leave its threads spinning.
        with np.errstate(over="ignore", invalid="ignore"):
            scores -= 0.5 * np.einsum("ij,kj->ik", self.spreads, self.precisions_of(mixture))
        total = float(np.sum(self.weights * normalise(scores)))
        return Expectation(self.share_out(scores), total)

    def share_out(self, responsibilities: np.ndarray) -> ClusterFeatures:
        (_, k), d = responsibilities.shape, self.means.shape[1]
        sums = ClusterFeatures._zeros(k, d, "full" if self.wants_matrices else "diag")
        _share_out(sums, self.means, self.weights, responsibilities, self.n_threads)
        shares = np.where(responsibilities > py_clusters.NEGLIGIBLE_SHARE, responsibilities, 0)
        scatter = sums._table[:, -(d * d if self.wants_matrices else d) :]
        if self.wants_matrices and not self.has_matrices:
            scatter = scatter[:, :: d + 1]  # the diagonal
        within = csr_array(shares.T * self.weights) @ self.spreads
        scatter += within
        sums.sse[:] += within[:, :: d + 1 if self.has_matrices else 1].sum(axis=1)
        return sums

    def grouped(self, labels: np.ndarray) -> ClusterFeatures:
        return self.share_out((labels[:, None] == np.arange(labels.max() + 1)).astype(np.float64))


def expect_rows(mixture: Gaussians, parts: Iterable[Rows], part: int = 0) -> Expectation:
    k, d = mixture.means.shape
    sums, total = ClusterFeatures._zeros(k, d, mixture.sums_covariance), 0.0
    for rows in parts:
        for chunk, scores in mixture.score_chunks(rows):
            total += weighted_sum(normalise(scores), chunk.weights)
            _share_out(sums, chunk.X, chunk.weights, scores, rows.n_threads)
    return Expectation(sums, total)


def expect_source(source: Source, mixture: Gaussians) -> Expectation:
    return source.read(partial(expect_rows, mixture), add_expectations, "EM")


def add_expectations(*parts: Expectation) -> Expectation:
    return Expectation(add_sums(*(part.sums for part in parts)), sum(part.total for part in parts))


def weighted_sum(values: np.ndarray, weights: np.ndarray | None) -> float:
    """A row of no weight adds nothing, even if its value is infinite."""
    return float(np.sum(values if weights is None else weights[weights > 0] * values[weights > 0]))


class Maximiser:
    """The M-step, with ``reg_covar``: what is added to each variance to keep it invertible.

    Left to itself that is scikit-learn's 1e-6, but kept in proportion to each column's variance
    within the starting clusters.
    """

    def __init__(self, kind: str, reg_covar: float | None, clusters: ClusterFeatures) -> None:
        self.kind, self.is_fixed = kind, reg_covar is not None
        within = np.average(variances_of(clusters), axis=0, weights=clusters.weights)
        scales = np.where(within > 0, within, variances_of(clusters.total())[0])
        scales[scales == 0] = scales[scales > 0].min() if scales.any() else 1  # constant columns
        least, most = np.outer(_FLOOR_SHARES, scales)
        self.floor = np.clip(_USUAL_FLOOR, least, most) if reg_covar is None else reg_covar

    def __call__(self, sums: ClusterFeatures) -> Gaussians:
        weights, is_empty = sums.weights / sums.weights.sum(), sums.weights == 0
        if is_empty.any():  # a component that has lost all its rows spreads over them all
            sums = sums[:]
            sums._table[is_empty] = sums[~is_empty].total()._table
        covariances = sums.covariances
        if self.kind == "tied":
            covariances = np.einsum("k,kij->ij", weights, covariances)
        has_matrices = sums.covariance == "full"
        variances = np.einsum("...ii->...i", covariances) if has_matrices else covariances
        own_floor = 0 if self.is_fixed else _OWN_FLOOR_SHARE * variances
        variances += np.maximum(self.floor, own_floor)
        if self.kind == "spherical":
            covariances = covariances.mean(axis=1)
        return Gaussians.of(self.kind, weights, sums.means.copy(), covariances)


def climb(
    expect: Callable[[Gaussians], Expectation],
    maximise: Maximiser,
    mixture: Gaussians,
    max_iter: int,
    tol: float,
) -> Run:
    bounds: list[float] = []
    for _ in range(max_iter):
        expectation = expect(mixture)
        bounds.append(expectation.per_row)
        mixture = maximise(expectation.sums)
        if len(bounds) > 1 and abs(bounds[-1] - bounds[-2]) < tol:
            return Run(mixture, bounds, True)
    return Run(mixture, bounds, False)
