"""Cluster features as arrays, for inspection and for phases 2 to 4."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from birch import _checks
from birch._core.bindings import py_arrays
from birch._core.bindings.py_arrays import COVARIANCE_CODES, DISTANCE_CODES
from birch._input.rows import Rows, as_matrix
from birch._summary.table import FeatureTable

COVARIANCES = tuple(COVARIANCE_CODES)
MEAN_COLUMN = 2  # the first of the mean, after the weight and the scalar S
_ROUNDING = 1e-4  # what float32 sums may have done to a correlation, with room to spare


def table_width(n_features: int, covariance: str) -> int:
    scatter = {"spherical": 0, "diag": n_features, "full": n_features**2}[covariance]
    return MEAN_COLUMN + n_features + scatter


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


class ClusterFeatures(FeatureTable):
    """Cluster features (n, μ, S), one per entry: a weight, a mean and summed squared deviations.

    Indexing by an integer, a slice, a mask or a list gives another ``ClusterFeatures``.

    Those of a tree with the cosine or the geographic ``metric`` give their means as rows of that
    metric, and radii, diameters and distances as its lengths. Their ``sse`` sums 1 − cosine, or
    squared kilometres. Their other properties speak of the rows' points on the unit sphere.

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
    _width: int  # of the means in the table
    covariance: str
    metric: str = "euclidean"

    def __init__(self, weights: Any, means: Any, sse: Any = None) -> None:
        means = as_matrix(means, "means")
        n, d = means.shape
        sse = np.zeros(n) if sse is None else np.asarray(sse, dtype=np.float64)
        if np.shape(weights) != (n,) or sse.shape not in ((n,), (n, d), (n, d, d)):
            raise ValueError(f"weights and sse do not fit means of shape {means.shape}.")
        self._width, self.covariance = d, {1: "spherical", 2: "diag", 3: "full"}[sse.ndim]
        trace = np.einsum(("i->i", "ij->i", "ijj->i")[sse.ndim - 1], sse)
        scatter = [sse.reshape(n, -1)] if sse.ndim > 1 else []
        table = np.column_stack([np.asarray(weights, np.float64), trace, means, *scatter])
        self._table = check_table(table, d, self.covariance)
        if self.covariance == "full":
            self._table[:, MEAN_COLUMN + d :] = _check_matrices(sse).reshape(n, -1)

    @classmethod
    def _wrap(
        cls, table: np.ndarray, width: int, covariance: str, metric: str = "euclidean"
    ) -> Self:
        features = cls.__new__(cls)
        features._table, features._width = table, width
        features.covariance, features.metric = covariance, metric
        return features

    @classmethod
    def _of_spherical(cls, table: np.ndarray) -> Self:
        return cls._wrap(table, table.shape[1] - MEAN_COLUMN, "spherical")

    @classmethod
    def _zeros(cls, count: int, n_features: int, covariance: str) -> Self:
        return cls._wrap(
            np.zeros((count, table_width(n_features, covariance))), n_features, covariance
        )

    def _like(self, table: np.ndarray) -> Self:
        return self._wrap(table, self._width, self.covariance, self.metric)

    def _shown_in(self, metric: str) -> Self:
        """Return the same features of points on the sphere, as they read under a metric."""
        return self._wrap(self._table, self._width, self.covariance, metric)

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
    def concatenate(cls, parts: list[ClusterFeatures]) -> Self:
        """Return the entries of several sets of features, one set after another."""
        kinds = {(part._width, part.covariance, part.metric) for part in parts}
        if len(kinds) != 1:
            raise ValueError("The features must have one width, one covariance and one metric.")
        return cls._wrap(np.concatenate([part._table for part in parts]), *kinds.pop())

    def __repr__(self) -> str:
        return (
            f"<ClusterFeatures: {len(self):,} × {self.n_features}, {self.covariance}, "
            f"total weight {self.weights.sum():,.10g}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {
            "table": self._table,
            "n_features": self._width,
            "covariance": self.covariance,
            "metric": self.metric,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._table = state["table" if "table" in state else "_table"]  # the latter in format 1
        self._width, self.covariance = state["n_features"], state["covariance"]
        self.metric = state.get("metric", "euclidean")

    @property
    def n_features(self) -> int:
        """The width of the rows, and of the means."""
        return 2 if self.metric == "geographic" else self._width

    @property
    def weights(self) -> np.ndarray:
        """n, of shape (len,): the number of rows, or the sum of their weights."""
        return self._table[:, 0]

    @property
    def means(self) -> np.ndarray:
        """μ, of shape (len, n_features)."""
        if self.metric == "euclidean":
            return self._points
        return py_arrays.rows_at(self._points, self.metric)

    @property
    def _points(self) -> np.ndarray:
        return self._table[:, MEAN_COLUMN : MEAN_COLUMN + self._width]

    @property
    def sse(self) -> np.ndarray:
        """The scalar S, of shape (len,): squared distances to the mean, summed."""
        if self.metric == "euclidean":
            return self._table[:, 1]
        return self.weights * self.radii ** (1 if self.metric == "cosine" else 2)

    @property
    def radii(self) -> np.ndarray:
        """√(S/n): the root mean squared distance of the rows to their mean."""
        if self.metric == "euclidean":
            return np.sqrt(self.sse / self.weights)
        return py_arrays.lengths_of(self._squared_chords(), self.metric)

    def _squared_chords(self) -> np.ndarray:
        """Return the mean squared distance of points on the sphere to their centre on it."""
        variances = np.minimum(self._table[:, 1] / self.weights, 1)
        return 2 * variances / (1 + np.sqrt(1 - variances))  # 2 − 2·|μ|, with its digits

    @property
    def diameters(self) -> np.ndarray:
        """√(2S/(n − 1)): the root mean squared distance between two of the rows.

        Below a weight of 2 it is twice the radius, which meets that formula at 2.
        """
        return self._as_lengths(py_arrays.diameters(self.weights, self._table[:, 1]))

    def _as_lengths(self, distances: np.ndarray) -> np.ndarray:
        if self.metric == "euclidean":
            return distances
        return py_arrays.lengths_of(np.square(distances), self.metric)

    @property
    def covariances(self) -> np.ndarray:
        """S/n, shaped as in ``GaussianMixture``: the mean variance per axis for ``spherical``,
        a vector for ``diag``, a matrix for ``full``."""
        d = self._width
        if self.covariance == "spherical":
            return self._table[:, 1] / self.weights / d
        flat = self._table[:, MEAN_COLUMN + d :] / self.weights[:, None]
        return flat if self.covariance == "diag" else flat.reshape(-1, d, d)

    @property
    def linear_sums(self) -> np.ndarray:
        """The paper's LS = n·μ."""
        return self.weights[:, None] * self._points

    @property
    def square_sums(self) -> np.ndarray:
        """The paper's SS = S + n·‖μ‖². For display: far from the origin it has lost S."""
        return self._table[:, 1] + self.weights * np.square(self._points).sum(axis=1)

    def to_dict(self, names: Iterable[Any] | None = None) -> dict[str, np.ndarray]:
        """Return the columns ``weight``, ``radius`` and ``mean_<name>`` for each feature.

        The features' names are their positions by default.
        """
        keys = [f"mean_{name}" for name in (range(self.n_features) if names is None else names)]
        if len(set(keys)) != len(keys) or len(keys) != self.n_features:
            raise ValueError(f"Expected {self.n_features} distinct names for the features.")
        means = dict(zip(keys, self.means.T.copy(), strict=True))
        return {"weight": self.weights.copy(), "radius": self.radii} | means

    def to_frame(self, names: Iterable[Any] | None = None, library: Any = "pandas") -> Any:
        """Return :meth:`to_dict` as a frame of "pandas", "polars" or "pyarrow"."""
        import narwhals as nw

        return nw.from_dict(self.to_dict(names), backend=library).to_native()

    def total(self) -> Self:
        """Return the union of all entries as one entry, or none if there are none."""
        return self.grouped(np.zeros(len(self), dtype=np.intp))

    def grouped(self, labels: Any) -> Self:
        """Return the union of the entries with each label from 0 up; negative ones are left out."""
        labels = np.asarray(labels).astype(np.intp, order="C", casting="same_kind")
        if labels.shape != (len(self),):
            raise ValueError(f"Expected {len(self)} labels, not an array of shape {labels.shape}.")
        kind = COVARIANCE_CODES[self.covariance]
        return self._like(py_arrays.group_features(self._table, self._width, kind, labels))

    def _add_rows(
        self, X: np.ndarray, weights: np.ndarray | None, labels: np.ndarray, n_threads: int = 1
    ) -> None:
        """Add each checked row to the entry of its label, unless that is negative."""
        kind = COVARIANCE_CODES[self.covariance]
        py_arrays.group_rows(self._table, kind, X, weights, labels, n_threads)

    def distances(self, other: ClusterFeatures, kind: str = "euclidean") -> np.ndarray:
        """Return a distance from each entry to each of ``other``, as a length.

        ``kind`` is ``euclidean`` (D0), ``manhattan`` (D1), ``intercluster`` (D2),
        ``intracluster`` (D3) or ``variance`` (D4).
        """
        measure = DISTANCE_CODES[_checks.choice("kind", kind, DISTANCE_CODES)]
        if other.n_features != self.n_features:
            raise ValueError(f"The features are {self.n_features} and {other.n_features} wide.")
        if other.metric != self.metric or (self.metric != "euclidean" and kind == "manhattan"):
            raise ValueError(
                f"There is no {kind} distance from {self.metric} to {other.metric} features."
            )
        if self.metric != "euclidean" and kind == "euclidean":
            a, b = (py_arrays.rows_at(side._points, "cosine") for side in (self, other))
            return py_arrays.lengths_of(py_arrays.squared_distances(a, b, 0), self.metric)
        return self._as_lengths(
            py_arrays.measure_tables(self._table, other._table, self._width, measure)
        )

    def _scaled(self, factor: float) -> Self:
        """Return the features as if each row had weighed so many times as much."""
        if factor == 1:
            return self
        table = self._table * factor
        table[:, MEAN_COLUMN : MEAN_COLUMN + self._width] = self._points
        return self._like(table)

    def _spherical(self) -> Self:
        return self._of_spherical(np.ascontiguousarray(self._table[:, : MEAN_COLUMN + self._width]))
