"""Pictures of subclusters, clusters and Gaussians, as they lie in a plane."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patheffects import withStroke
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import normalize

from birch import _checks
from birch._input.columns import Columns
from birch._input.rows import Rows
from birch._input.sample import own_generator
from birch._summary.features import ClusterFeatures
from birch.plot._models import GREY, axes, colours, fitted, last_step, tree_of

_Pair = Sequence[int | str] | None
_KM_PER_DEGREE = 111.195  # along a meridian
_FEWEST_PROJECTED = 4  # features
_MOST_ROWS, _MOST_NUMBERS = 5000, 100  # more would hide each other
_PCA_DRAWS = 2000  # subclusters, drawn by weight


def subclusters(
    model: Any, features: _Pair = None, *, X: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw each subcluster of a tree or an estimator as a circle of its radius.

    Colours and numbers show the clusters, if there are any, and crosses the outliers.
    """
    plane, tree, last = _Plane(model, features, ax), tree_of(model), last_step(model)
    entries = tree.subclusters() if last is tree else last.subclusters_
    labels = getattr(last, "subcluster_labels_", np.zeros(len(entries), dtype=int))
    if hasattr(last, "covariances_"):
        labels = last._model().predict(Rows(entries.means))
    plane.draw_circles(entries, labels, dot_size=1)
    if len(outliers := tree.outliers()):
        x, y = plane.place(outliers.means).T
        plane.ax.scatter(x, y, s=12, marker="x", color=GREY, linewidths=0.7)
    if last is not tree:  # on its heaviest subcluster, since a ring's centre is not in the ring
        order = np.argsort(-entries.weights)
        numbers, firsts = np.unique(labels[order], return_index=True)
        plane.write_numbers(entries.means[order[firsts]], numbers)
    return plane.with_rows(X)


def clusters(model: Any, features: _Pair = None, *, X: Any = None, ax: Axes | None = None) -> Axes:
    """Draw each cluster of a model, other than a mixture, as a numbered circle of its radius."""
    found = fitted(model, "clusters_")
    plane, labels = _Plane(model, features, ax), np.arange(len(found))
    plane.draw_circles(found, labels, dot_size=8)
    plane.write_numbers(found.means, labels)
    return plane.with_rows(X)


def ellipses(
    model: Any,
    features: _Pair = None,
    *,
    n_std: float = 2.0,
    X: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each component of a ``BirchGaussianMixture`` out to ``n_std`` standard deviations."""
    fitted(model, "covariances_")
    mixture, plane = last_step(model)._model().gaussians, _Plane(model, features, ax)
    variances, directions = np.linalg.eigh(
        plane.spreads(mixture.per_component(mixture.covariances))
    )
    labels, angles = np.arange(len(variances)), np.arctan2(directions[:, 1, 0], directions[:, 0, 0])
    plane.draw_ellipses(mixture.means, n_std * np.sqrt(variances.clip(0)), angles, labels, 8)
    plane.write_numbers(mixture.means, labels)
    return plane.with_rows(X)


def _feature_names(model: Any) -> list[str]:
    tree, names = tree_of(model), getattr(last_step(model), "feature_names_in_", None)
    if names is None and isinstance(model, Pipeline) and len(model) > 1:
        steps = [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
        if steps and all(hasattr(step, "get_feature_names_out") for step in steps):
            names = model[:-1].get_feature_names_out()
    if names is None and tree.metric == "geographic":
        return ["latitude", "longitude"]
    return [f"feature {j}" for j in range(tree.n_features)] if names is None else list(names)


class _Plane:
    """Two orthonormal directions among the features, on labelled axes."""

    def __init__(self, model: Any, features: _Pair, ax: Axes | None) -> None:
        self._model, tree, names = model, tree_of(model), _feature_names(model)
        if tree.metric == "tanimoto":
            raise TypeError("Groups of bits have no place in a plane.")
        self._origin, self._basis = np.zeros(len(names)), np.zeros((len(names), 2))
        if features is None and len(names) >= _FEWEST_PROJECTED and tree.n_subclusters > 2:
            titles = self._along_components(tree.subclusters())
        else:
            default = (1, 0) if tree.metric == "geographic" else (0, 1)
            titles = self._along_columns(default if features is None else features, names)
        self.ax = axes(ax)
        self.ax.set_xlabel(titles[0], parse_math=False, usetex=False)
        self.ax.set_ylabel(titles[1], parse_math=False, usetex=False)

    def _along_columns(self, features: Sequence[Any], names: list[str]) -> list[str]:
        width = len(names)
        columns = [names.index(str(key)) if key in names else key for key in features]
        if len(columns) != 2 or not all(
            _checks.is_integer(j) and -width <= j < width for j in columns
        ):
            raise ValueError(f"features must name two of the {width} features, not {features!r}.")
        self._basis[columns, [0, 1]] = 1
        return [names[j] for j in columns]

    def _along_components(self, entries: ClusterFeatures) -> list[str]:
        chances = entries.weights / entries.weights.sum()
        drawn = entries[own_generator().choice(len(entries), _PCA_DRAWS, p=chances)]
        with np.errstate(invalid="ignore"):  # one subcluster may be all that is drawn
            pca = PCA(2, random_state=0).fit(drawn.means)
        self._origin, self._basis = pca.mean_, pca.components_.T
        return ["principal component 1", "principal component 2"]

    def place(self, points: np.ndarray) -> np.ndarray:
        return (points - self._origin) @ self._basis

    def spreads(self, covariances: np.ndarray) -> np.ndarray:
        """Return the 2 × 2 matrices of covariances that are matrices, vectors or scalars."""
        if covariances.ndim == 3:
            return self._basis.T @ covariances @ self._basis
        if covariances.ndim == 2:
            return np.einsum("ja,kj,jb->kab", self._basis, covariances, self._basis)
        return covariances[:, None, None] * np.eye(2)

    def draw_circles(self, entries: ClusterFeatures, labels: np.ndarray, dot_size: float) -> None:
        """A circle's radius is that within the plane, as far as the features know it."""
        if entries.metric == "geographic":
            narrowing = np.cos(np.radians(entries.means[:, 0]))  # of a degree of longitude
            spans = entries.radii / _KM_PER_DEGREE
            radii = np.column_stack([spans, np.minimum(spans / narrowing, 180)]) @ self._basis
        else:
            radii = np.sqrt(np.einsum("kaa->k", self.spreads(entries.covariances)))
            radii = radii[:, None].repeat(2, axis=1)
        self.draw_ellipses(entries.means, radii, np.zeros(len(radii)), labels, dot_size)

    def draw_ellipses(
        self,
        means: np.ndarray,
        half_axes: np.ndarray,
        angles: np.ndarray,
        labels: np.ndarray,
        dot_size: float,
    ) -> None:
        centres, shades, turn = self.place(means), colours(labels), np.linspace(0, 2 * np.pi, 49)
        outlines = half_axes[:, :1] * np.cos(turn) + 1j * half_axes[:, 1:] * np.sin(turn)
        outlines *= np.exp(1j * angles)[:, None]
        points = centres[:, None] + np.stack([outlines.real, outlines.imag], axis=-1)
        self.ax.add_collection(LineCollection(list(points), colors=shades, linewidths=0.8))
        self.ax.scatter(centres[:, 0], centres[:, 1], s=dot_size, c=shades, linewidths=0)
        self.ax.set_aspect("equal", adjustable="datalim")
        self.ax.autoscale_view()

    def write_numbers(self, points: np.ndarray, labels: np.ndarray) -> None:
        halo, shown = [withStroke(linewidth=2.5, foreground="white")], labels >= 0
        if shown.sum() <= _MOST_NUMBERS:
            for (x, y), label in zip(self.place(points[shown]), labels[shown], strict=True):
                self.ax.text(x, y, str(label), ha="center", va="center", path_effects=halo)

    def with_rows(self, X: Any) -> Axes:
        if X is None:
            return self.ax
        model, tree = self._model, tree_of(self._model)
        while isinstance(model, Pipeline):
            X, model = model[:-1].transform(X) if len(model) > 1 else X, model[-1]
        rows, rng = Rows(X), own_generator()
        if model is not tree:
            model._learnt().columns.check(Columns.of(rows), type(model).__name__)
        share = _MOST_ROWS / rows.n_rows
        drawn = [chunk.X[rng.random(len(chunk.X)) < share] for chunk in rows.chunks()]
        sample = Rows(np.concatenate(drawn)[:_MOST_ROWS])
        points = np.concatenate([chunk.X for chunk in sample.chunks()])
        tree._accept(sample)
        labels = np.full(len(points), -1) if model is tree else model._model().predict(sample)
        x, y = self.place(normalize(points) if tree.metric == "cosine" else points).T
        self.ax.scatter(x, y, s=2, c=colours(labels), alpha=0.35, linewidths=0, zorder=0)
        return self.ax
