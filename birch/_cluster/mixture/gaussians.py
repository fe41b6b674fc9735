"""The parameters of a Gaussian mixture, and the densities that they give to rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from birch._core.bindings import py_clusters
from birch._input.rows import Chunk, Rows

MATRIX_TYPES = ("tied", "full")
COVARIANCE_TYPES = ("spherical", "diag", *MATRIX_TYPES)
_FREE_PARAMETERS = ("weights", "means", "covariances")
_WORK_PER_VALUE = 256  # multiply-adds that take as long as reading a value; keeps Ctrl-C prompt
_TILE_ROWS = 16  # a multiple of the rows that the kernel scores at once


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
            if kind in MATRIX_TYPES:
                # Inverting a triangle takes no pivots, so columns of any scale keep their digits.
                factors = np.triu(np.linalg.inv(np.linalg.cholesky(covariances).swapaxes(-1, -2)))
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
        return self.kind in MATRIX_TYPES

    @property
    def sums_covariance(self) -> str:
        """The form of S in the sums from which such a mixture is estimated."""
        return "full" if self.has_matrices else "diag"

    @cached_property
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

    def towards(self, other: Self, part: float) -> Self:
        """Return the mixture whose parameters lie a part of the way to the other's."""
        if part == 1:
            return other
        pairs = ((getattr(self, name), getattr(other, name)) for name in _FREE_PARAMETERS)
        return self.of(self.kind, *((1 - part) * own + part * theirs for own, theirs in pairs))

    def scores(self, X: np.ndarray, n_threads: int, labels_only: bool = False) -> np.ndarray:
        """Return log(π·N(x; m, Σ)) for each row and component, or just each row's best."""
        factors = self.per_component(self.factors)
        diagonals = np.diagonal(factors, axis1=1, axis2=2) if self.has_matrices else factors
        with np.errstate(divide="ignore"):
            constants = np.log(self.weights) + np.log(diagonals / np.sqrt(2 * np.pi)).sum(axis=1)
        return py_clusters.score_gaussians(
            X, self.means, factors, constants, labels_only, n_threads
        )

    def score_chunks(
        self, rows: Rows, labels_only: bool = False
    ) -> Iterator[tuple[Chunk, np.ndarray]]:
        work = self.per_component(self.factors).size // _WORK_PER_VALUE
        for chunk in rows.chunks(rows.chunk_rows(max(len(self.weights), work), _TILE_ROWS)):
            yield chunk, self.scores(chunk.X, rows.n_threads, labels_only)

    def draw(self, n_rows: int, rng: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
        """Return rows and their components, in component order."""
        counts, parts = rng.multinomial(n_rows, self.weights), []
        covariances = self.per_component(self.covariances)
        for count, mean, covariance in zip(counts, self.means, covariances, strict=True):
            noise = rng.standard_normal((count, len(mean)))
            if self.has_matrices:
                parts.append(mean + noise @ np.linalg.cholesky(covariance).T)
            else:
                parts.append(mean + noise * np.sqrt(covariance))
        return np.concatenate(parts), np.repeat(np.arange(len(counts)), counts)
