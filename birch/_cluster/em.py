"""Expectation-maximisation on cluster features.

With V = S/n, the mean log density of an entry's rows under N(m, Σ) is log N(μ; m, Σ) − ½ tr(Σ⁻¹V).
EM climbs the bound on the likelihood in which all rows of an entry share their responsibilities.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from birch._core.bindings import py_clusters
from birch._summary.features import ClusterFeatures

COVARIANCE_TYPES = ("spherical", "diag", "tied", "full")
_ROUNDING = 1e-10  # of the bound


def normalise(scores: np.ndarray) -> np.ndarray:
    """Turn log scores into each row's shares in place, and return the log of each row's total."""
    # A row too far from every component to score still gets shares, and −inf for its total.
    lowest = np.finfo(np.float64).min
    np.fmax(scores, lowest, out=scores)
    tops = scores.max(axis=1)
    scores -= tops[:, None]
    np.exp(scores, out=scores)
    totals = scores.sum(axis=1)
    scores /= totals[:, None]
    return np.where(tops > lowest, tops + np.log(totals), -np.inf)


@dataclass(frozen=True)
class Gaussians:
    """A mixture, with its arrays shaped as in scikit-learn."""

    kind: str
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    factors: np.ndarray  # upper triangular U, or its diagonal, with UUᵀ = Σ⁻¹

    @classmethod
    def of(cls, kind: str, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> Self:
        try:
            if kind in ("tied", "full"):
                lower = np.linalg.cholesky(covariances)
                factors = np.triu(np.linalg.inv(lower.swapaxes(-1, -2)))
            elif np.all(covariances > 0):
                factors = 1 / np.sqrt(covariances)
            else:
                raise np.linalg.LinAlgError
        except np.linalg.LinAlgError:
            raise ValueError(
                "A component's covariance is singular. Increase reg_covar or leave it at 'auto'."
            ) from None
        return cls(kind, weights, means, covariances, factors)

    @property
    def has_matrices(self) -> bool:
        return self.kind in ("tied", "full")

    @property
    def precisions(self) -> np.ndarray:
        factors = self.factors
        return factors @ factors.swapaxes(-1, -2) if self.has_matrices else np.square(factors)

    @property
    def n_parameters(self) -> int:
        k, d = self.means.shape
        in_matrix = d * (d + 1) // 2
        spread = {"spherical": k, "diag": k * d, "tied": in_matrix, "full": k * in_matrix}
        return spread[self.kind] + k * d + k - 1

    def per_component(self, values: np.ndarray) -> np.ndarray:
        """Broadcast covariances or their kin to a vector or a matrix for each component."""
        k, d = self.means.shape
        if self.has_matrices:
            return np.broadcast_to(values, (k, d, d))
        return np.broadcast_to(values.reshape(k, -1), (k, d))

    def reordered(self, order: np.ndarray) -> Self:
        own = slice(None) if self.kind == "tied" else order
        return type(self)(
            self.kind,
            self.weights[order],
            self.means[order],
            self.covariances[own],
            self.factors[own],
        )

    def scores(self, X: np.ndarray, n_threads: int, labels_only: bool = False) -> np.ndarray:
        """Return log(π·N(x; m, Σ)) for each row and component, or just each row's best."""
        factors = self.per_component(self.factors)
        diagonals = np.diagonal(factors, axis1=1, axis2=2) if self.has_matrices else factors
        with np.errstate(divide="ignore"):
            constants = np.log(self.weights) + np.log(diagonals / np.sqrt(2 * np.pi)).sum(axis=1)
        return py_clusters.score_gaussians(
            X, self.means, factors, constants, labels_only, n_threads
        )


class Run(NamedTuple):
    mixture: Gaussians
    bounds: list[float]  # per row, before each M-step
    has_converged: bool


class Entries:
    """The features that EM works on, with V in the form that a covariance type needs."""

    def __init__(self, features: ClusterFeatures, kind: str, n_threads: int) -> None:
        self.kind, self.n_threads = kind, n_threads
        self.shares = features.weights / features.weights.sum()
        self.means = np.ascontiguousarray(features.means)
        spreads = features.covariances
        self.has_matrices = spreads.ndim == 3 and kind in ("tied", "full")
        if spreads.ndim == 3 and not self.has_matrices:
            spreads = np.diagonal(spreads, axis1=1, axis2=2)
        # Flat: d × d numbers per entry, or d. What the tree did not keep counts as isotropic.
        self.spreads = spreads.reshape(len(features), -1)
        if not self.has_matrices:
            self.spreads = np.broadcast_to(self.spreads, self.means.shape).copy()

    def expect(self, mixture: Gaussians) -> tuple[np.ndarray, float]:
        """Return the responsibilities and the bound per row."""
        precisions = mixture.per_component(mixture.precisions)
        if mixture.has_matrices and not self.has_matrices:
            precisions = np.diagonal(precisions, axis1=1, axis2=2)
        scores = mixture.scores(self.means, self.n_threads)
        # einsum, since BLAS would round by its thread count and leave its threads spinning.
        with np.errstate(over="ignore", invalid="ignore"):
            scores -= 0.5 * np.einsum(
                "ij,kj->ik", self.spreads, precisions.reshape(len(precisions), -1)
            )
        return scores, float(np.sum(self.shares * normalise(scores)))

    def moments(self, responsibilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return one component's mean, and its covariance as a matrix or a vector."""
        shares = self.shares * responsibilities
        members = np.flatnonzero(shares > 0)
        if len(members) == 0:  # a component that has lost all its rows spreads over them all
            shares, members = self.shares, np.arange(len(shares))
        shares = shares[members] / shares[members].sum()
        # Offsets from the heaviest member keep the digits of data far from zero.
        origin = self.means[members[shares.argmax()]]
        offsets = self.means[members] - origin
        shift = shares @ offsets
        offsets -= shift
        within = shares @ self.spreads[members]
        if self.kind in ("spherical", "diag"):
            return origin + shift, within + shares @ np.square(offsets)
        offsets *= np.sqrt(shares)[:, None]
        between = offsets.T @ offsets
        return origin + shift, between + (
            within.reshape(between.shape) if self.has_matrices else np.diag(within)
        )

    def maximise(self, responsibilities: np.ndarray, floor: "Floor") -> Gaussians:
        weights = self.shares @ responsibilities
        means, covariances = map(np.array, zip(*map(self.moments, responsibilities.T), strict=True))
        if self.kind == "tied":
            covariances = np.tensordot(weights, covariances, 1)
        variances = (
            np.einsum("...ii->...i", covariances) if self.kind in ("tied", "full") else covariances
        )
        variances += floor(variances)
        if self.kind == "spherical":
            covariances = covariances.mean(axis=1)
        return Gaussians.of(self.kind, weights / weights.sum(), means, covariances)


class Floor:
    """What is added to each variance to keep a covariance invertible: ``reg_covar``.

    Left to itself it is scikit-learn's 1e-6, but kept in proportion to the data: small beside
    the variance within clusters, and large enough to outweigh rounding.
    """

    def __init__(self, reg_covar: float | None, clusters: ClusterFeatures) -> None:
        self.is_fixed = reg_covar is not None
        within = clusters.sse.sum() / clusters.weights.sum() / clusters.n_features
        scale = within or clusters.total().radii[0] ** 2 or 1.0
        self.amount = np.clip(1e-6, 1e-14 * scale, 1e-3 * scale) if reg_covar is None else reg_covar

    def __call__(self, variances: np.ndarray) -> np.ndarray | float:
        return self.amount if self.is_fixed else np.maximum(self.amount, 1e-12 * variances)


def climb(entries: Entries, mixture: Gaussians, floor: Floor, max_iter: int, tol: float) -> Run:
    bounds: list[float] = []
    previous = mixture
    for _ in range(max_iter):
        responsibilities, bound = entries.expect(mixture)
        # The floor keeps the M-step just off its maximum, so close to the top it can step down.
        if bounds and bound < bounds[-1] - _ROUNDING:
            return Run(previous, bounds, True)
        bounds.append(bound)
        previous, mixture = mixture, entries.maximise(responsibilities, floor)
        if len(bounds) > 1 and abs(bounds[-1] - bounds[-2]) < tol:
            return Run(mixture, bounds, True)
    return Run(mixture, bounds, False)
