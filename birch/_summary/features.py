"""Cluster features as arrays, for inspection and for phases 2 to 4."""

from typing import Any, Self

import numpy as np

from birch import _checks
from birch._core.bindings import py_arrays
from birch._core.bindings.py_arrays import COVARIANCE_CODES, DISTANCE_CODES
from birch._input.rows import Rows, as_matrix

COVARIANCES = tuple(COVARIANCE_CODES)
_MEAN = 2  # the first column of the mean, after the weight and the scalar S
_ROUNDING = 1e-4  # what float32 sums may have done to a correlation, with room to spare


def table_width(n_features: int, covariance: str) -> int:
    scatter = {"spherical": 0, "diag": n_features, "full": n_features**2}[covariance]
    return _MEAN + n_features + scatter


def check_table(table: Any, n_features: int, covariance: str) -> np.ndarray:
    """Return a table of features that came from outside, if the core can safely work on it."""
    table = np.require(table, np.float64, ["C_CONTIGUOUS", "ALIGNED"])
    if table.ndim != 2 or not py_arrays.is_sound(table, n_features, COVARIANCE_CODES[covariance]):
        raise ValueError(
            "Features need the right width, positive weights, no negative S, and numbers in range."
        )
    return table


def _check_matrices(sse: np.ndarray) -> np.ndarray:
    """Return matrices of S made exactly symmetric, if rows could have given them.

    They are judged as correlations, so that a wide column cannot hide a fault in a narrow one.
    """
    spreads = np.sqrt(np.einsum("ijj->ij", sse) + np.finfo(np.float64).tiny)
    bounds = spreads[:, :, None] * spreads[:, None, :]
    if np.any(np.abs(sse - sse.swapaxes(1, 2)) > _ROUNDING * bounds):
        raise ValueError("Each matrix in sse must be symmetric.")
    sse = (sse + sse.swapaxes(1, 2)) / 2
    if np.any(np.abs(sse) > 2 * bounds) or np.any(np.linalg.eigvalsh(sse / bounds) < -_ROUNDING):
        raise ValueError("Each matrix in sse must be positive semi-definite.")
    return sse


class ClusterFeatures:
    """Cluster features (n, μ, S), one per entry: a weight, a mean and summed squared deviations.

    Indexing by an integer, a slice, a mask or a list gives another ``ClusterFeatures``.

    Parameters
    ----------
    weights : array-like of shape (n,)
    means : array-like of shape (n, n_features)
    sse : array-like, optional
        S, of shape (n,) for ``spherical`` features, (n, n_features) for ``diag`` or
        (n, n_features, n_features) for ``full``. The default is 0. No variance may be negative, and
        a matrix must be symmetric and positive semi-definite.

    Examples
    --------
    >>> from birch import ClusterFeatures
    >>> pair = ClusterFeatures.from_points([[0, 0], [6, 8]]).total()
    >>> pair.means, pair.radii, pair.diameters
    (array([[3., 4.]]), array([5.]), array([10.]))
    """

    __module__ = "birch"  # where pickles look for it

    _table: np.ndarray
    n_features: int
    covariance: str

    def __init__(self, weights: Any, means: Any, sse: Any = None) -> None:
        means = as_matrix(means, "means")
        n, d = means.shape
        sse = np.zeros(n) if sse is None else np.asarray(sse, dtype=np.float64)
        if np.shape(weights) != (n,) or sse.shape not in ((n,), (n, d), (n, d, d)):
            raise ValueError(f"weights and sse do not fit means of shape {means.shape}.")
        self.n_features, self.covariance = d, {1: "spherical", 2: "diag", 3: "full"}[sse.ndim]
        trace = np.einsum(("i->i", "ij->i", "ijj->i")[sse.ndim - 1], sse)
        scatter = [sse.reshape(n, -1)] if sse.ndim > 1 else []
        table = np.column_stack([np.asarray(weights, np.float64), trace, means, *scatter])
        self._table = check_table(table, d, self.covariance)
        if self.covariance == "full":
            self._table[:, _MEAN + d :] = _check_matrices(sse).reshape(n, -1)

    @classmethod
    def _wrap(cls, table: np.ndarray, n_features: int, covariance: str) -> Self:
        features = cls.__new__(cls)
        features._table, features.n_features, features.covariance = table, n_features, covariance
        return features

    @classmethod
    def _zeros(cls, count: int, n_features: int, covariance: str) -> Self:
        return cls._wrap(
            np.zeros((count, table_width(n_features, covariance))), n_features, covariance
        )

    def _like(self, table: np.ndarray) -> Self:
        return self._wrap(table, self.n_features, self.covariance)

    @classmethod
    def from_points(cls, X: Any, sample_weight: Any = None, covariance: str = "spherical") -> Self:
        """Return one feature per row of positive weight. ``total()`` then gives their union."""
        rows = Rows(X, sample_weight)
        covariance = _checks.choice("covariance", covariance, COVARIANCES)
        features = cls._zeros(rows.n_rows, rows.n_features, covariance)
        for chunk in rows.chunks():
            features.means[chunk.span] = chunk.X
            features.weights[chunk.span] = 1 if chunk.weights is None else chunk.weights
        return features[features.weights > 0]

    @classmethod
    def concatenate(cls, parts: "list[ClusterFeatures]") -> Self:
        """Return the entries of several sets of features, one set after another."""
        kinds = {(part.n_features, part.covariance) for part in parts}
        if len(kinds) != 1:
            raise ValueError("The features must have one width and one covariance.")
        return cls._wrap(np.concatenate([part._table for part in parts]), *kinds.pop())

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, index: Any) -> Self:
        return self._like(self._table[np.atleast_1d(np.arange(len(self))[index])])

    def __repr__(self) -> str:
        return (
            f"<ClusterFeatures: {len(self):,} × {self.n_features}, {self.covariance}, "
            f"total weight {self.weights.sum():,.10g}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"table": self._table, "n_features": self.n_features, "covariance": self.covariance}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._table = state["table" if "table" in state else "_table"]  # the latter in format 1
        self.n_features, self.covariance = state["n_features"], state["covariance"]

    @property
    def weights(self) -> np.ndarray:
        """n, of shape (len,): the number of rows, or the sum of their weights."""
        return self._table[:, 0]

    @property
    def means(self) -> np.ndarray:
        """μ, of shape (len, n_features)."""
        return self._table[:, _MEAN : _MEAN + self.n_features]

    @property
    def sse(self) -> np.ndarray:
        """The scalar S, of shape (len,): squared distances to the mean, summed."""
        return self._table[:, 1]

    @property
    def radii(self) -> np.ndarray:
        """√(S/n): the root mean squared distance of the rows to their mean."""
        return np.sqrt(self.sse / self.weights)

    @property
    def diameters(self) -> np.ndarray:
        """√(2S/(n − 1)): the root mean squared distance between two of the rows.

        Below a weight of 2 it is twice the radius, which meets that formula at 2.
        """
        return py_arrays.diameters(self.weights, self.sse)

    @property
    def covariances(self) -> np.ndarray:
        """S/n, shaped as in ``GaussianMixture``: the mean variance per axis for ``spherical``,
        a vector for ``diag``, a matrix for ``full``."""
        d = self.n_features
        if self.covariance == "spherical":
            return self.sse / self.weights / d
        flat = self._table[:, _MEAN + d :] / self.weights[:, None]
        return flat if self.covariance == "diag" else flat.reshape(-1, d, d)

    @property
    def linear_sums(self) -> np.ndarray:
        """The paper's LS = n·μ."""
        return self.weights[:, None] * self.means

    @property
    def square_sums(self) -> np.ndarray:
        """The paper's SS = S + n·‖μ‖². For display: far from the origin it has lost S."""
        return self.sse + self.weights * np.square(self.means).sum(axis=1)

    def total(self) -> Self:
        """Return the union of all entries as one entry, or none if there are none."""
        return self.grouped(np.zeros(len(self), dtype=np.intp))

    def grouped(self, labels: Any) -> Self:
        """Return the union of the entries with each label from 0 up; negative ones are left out."""
        labels = np.asarray(labels).astype(np.intp, order="C", casting="same_kind")
        if labels.shape != (len(self),):
            raise ValueError(f"Expected {len(self)} labels, not an array of shape {labels.shape}.")
        kind, k = COVARIANCE_CODES[self.covariance], labels.max(initial=-1) + 1
        return self._like(py_arrays.group_features(self._table, self.n_features, kind, labels, k))

    def _add_rows(self, X: np.ndarray, weights: np.ndarray | None, labels: np.ndarray) -> None:
        """Add each checked row to the entry of its label, unless that is negative."""
        py_arrays.group_rows(self._table, COVARIANCE_CODES[self.covariance], X, weights, labels)

    def distances(self, other: "ClusterFeatures", kind: str = "euclidean") -> np.ndarray:
        """Return a distance from each entry to each of ``other``, in the data's units.

        ``kind`` is ``euclidean`` (D0), ``manhattan`` (D1), ``intercluster`` (D2),
        ``intracluster`` (D3) or ``variance`` (D4).
        """
        measure = DISTANCE_CODES[_checks.choice("kind", kind, DISTANCE_CODES)]
        if other.n_features != self.n_features:
            raise ValueError(f"The features are {self.n_features} and {other.n_features} wide.")
        return py_arrays.measure_tables(self._table, other._table, self.n_features, measure)

    def _spherical_table(self) -> np.ndarray:
        return np.ascontiguousarray(self._table[:, : _MEAN + self.n_features])
