"""Pictures of trees and models. Each function draws on ``ax``, or a new figure, and returns it.

``features`` picks the two columns to show, by position or, for a model fitted to a frame, by name.
"""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import hsv_to_rgb
from scipy.cluster import hierarchy

from birch import _checks
from birch._summary.features import ClusterFeatures
from birch._summary.tree import CFTree

__all__ = [
    "clusters",
    "colours",
    "condensed_tree",
    "dendrogram",
    "ellipses",
    "nodes",
    "subclusters",
]

_Pair = Sequence[int | str]
_GREY = (0.6, 0.6, 0.6)
_ICICLE_GAP = 0.06  # of the whole weight
_KM_PER_DEGREE = 111.195  # along a meridian


def subclusters(model: Any, features: _Pair = (0, 1), *, ax: Axes | None = None) -> Axes:
    """Draw each subcluster of a tree or an estimator as a circle of its radius.

    Colours show the clusters, if there are any, and crosses the outliers.
    """
    ax, columns = _plane(model, features, ax)
    tree = _tree_of(model)
    entries = tree.subclusters() if model is tree else model.subclusters_
    labels = getattr(model, "subcluster_labels_", np.zeros(len(entries), dtype=int))
    _draw_circles(ax, entries, columns, colours(labels), dot_size=1)
    if len(outliers := tree.outliers()):
        x, y = outliers.means[:, columns].T
        ax.scatter(x, y, s=12, marker="x", color=_GREY, linewidths=0.7)
    return ax


def clusters(model: Any, features: _Pair = (0, 1), *, ax: Axes | None = None) -> Axes:
    """Draw each cluster of a model, other than a mixture, as a circle of its radius."""
    found = _fitted(model, "clusters_")
    ax, columns = _plane(model, features, ax)
    _draw_circles(ax, found, columns, colours(np.arange(len(found))), dot_size=8)
    return ax


def ellipses(
    model: Any, features: _Pair = (0, 1), *, n_std: float = 2.0, ax: Axes | None = None
) -> Axes:
    """Draw each component of a ``BirchGaussianMixture`` out to ``n_std`` standard deviations."""
    _fitted(model, "covariances_")
    mixture = model._model().gaussians
    ax, columns = _plane(model, features, ax)
    spreads = mixture.per_component(mixture.covariances)[:, columns]
    matrices = spreads[:, :, columns] if mixture.has_matrices else spreads[:, None] * np.eye(2)
    variances, directions = np.linalg.eigh(matrices)
    _draw_ellipses(
        ax,
        mixture.means[:, columns],
        n_std * np.sqrt(variances.clip(0)),
        np.degrees(np.arctan2(directions[:, 1, 0], directions[:, 0, 0])),
        colours(np.arange(len(matrices))),
        dot_size=8,
    )
    return ax


def dendrogram(model: Any, *, n_leaves: int = 40, ax: Axes | None = None) -> Axes:
    """Draw the top of a ``Birch`` model's dendrogram, with the weight under each branch."""
    merges = _fitted(model, "linkage_matrix_")
    if merges is None or len(merges) == 0:
        raise ValueError("This model has no dendrogram: phase 3 ran no linkage, or had one entry.")
    ax = ax or plt.subplots(layout="constrained")[1]
    # Merges that a bounded linkage did not measure are drawn just above the others.
    merges, is_known = merges.copy(), np.isfinite(merges[:, 2])
    merges[~is_known, 2] = 1.1 * merges[is_known, 2].max(initial=0) or 1
    weights = model.linkage_features_.weights.tolist()
    for first, second in merges[:, :2].astype(int):
        weights.append(weights[first] + weights[second])
    n_clusters = model.n_clusters_
    cut = merges[1 - n_clusters, 2] if n_clusters > 1 else np.inf
    hierarchy.dendrogram(
        merges,
        p=_checks.integer("n_leaves", n_leaves, 2),
        truncate_mode="lastp",
        color_threshold=cut,
        above_threshold_color="grey",
        leaf_label_func=lambda node: f"{weights[node]:,.6g}",
        leaf_rotation=90,
        leaf_font_size=7,
        ax=ax,
    )
    ax.set(xlabel="weight of the branch", ylabel=f"height ({model.linkage})")
    return ax


def condensed_tree(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a ``BirchHDBSCAN``'s clusters as icicles, which narrow as the density rises.

    Each is as wide as the weight that it still holds. The selected ones have their label's colour.
    """
    edges, branches = _fitted(model, "condensed_tree_"), model._model().branches
    ax = ax or plt.subplots(layout="constrained")[1]
    root, weights, labels = len(model.subclusters_), branches["weight"], branches["label"]
    middles = _spread_out(branches["parent"], weights)
    finite = edges["lambda_val"][np.isfinite(edges["lambda_val"])]
    outlines, bars = [], []
    for branch, own in enumerate(np.split(edges, np.flatnonzero(np.diff(edges["parent"])) + 1)):
        birth, middle = branches["birth"][branch], middles[branch]
        levels = np.r_[birth, np.minimum(own["lambda_val"], finite.max(initial=1))].repeat(2)[1:-1]
        halves = own["child_size"][::-1].cumsum()[::-1].repeat(2) / 2
        outlines.append(np.r_[np.c_[middle - halves, levels], np.c_[middle + halves, levels][::-1]])
        children = own["child"][own["child"] >= root] - root
        if len(children):
            bars.append(np.c_[middles[children], branches["birth"][children]])
        if labels[branch] >= 0 and (branch == 0 or labels[branches["parent"][branch]] < 0):
            ax.annotate(str(labels[branch]), (middle, birth), ha="center", va="bottom", fontsize=7)
    ax.add_collection(PolyCollection(outlines, color=colours(labels), linewidths=0.3))
    ax.add_collection(LineCollection(bars, colors=[_GREY], linewidths=0.6))
    ax.set_yscale("symlog", linthresh=min(finite[finite > 0], default=1))
    ax.autoscale_view()
    ax.set(xticks=[], ylabel="λ = 1 / distance")
    ax.set_ylim(ax.get_ylim()[1], 0)
    return ax


def _spread_out(parents: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return where each branch hangs, so that siblings stand clear of each other."""
    spans, below = weights + _ICICLE_GAP * weights[0], np.zeros(len(weights))
    for branch in range(len(weights) - 1, 0, -1):
        spans[branch] = max(spans[branch], below[branch])
        below[parents[branch]] += spans[branch]
    middles, free = np.zeros(len(weights)), -below / 2
    for branch, parent in enumerate(parents[1:], start=1):
        middles[branch] = middles[parent] + free[parent] + spans[branch] / 2
        free[parent] += spans[branch]
    return middles


def nodes(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a tree's nodes by level: each as wide as its share of the weight, and as tall as its
    page is full."""
    tree = _tree_of(model)
    ax = ax or plt.subplots(layout="constrained")[1]
    levels = tree.levels()
    total = tree.root.features.weights.sum() or 1.0
    for depth, level in enumerate(levels):
        widths = np.array([node.features.weights.sum() for node in level]) / total
        capacity = tree.leaf_capacity if level[0].is_leaf else tree.branching_factor
        fills = np.array([len(node.features) for node in level]) / capacity
        bars: dict[str, Any] = {
            "x": widths.cumsum() - widths,
            "width": widths,
            "bottom": len(levels) - 1 - depth,
            "align": "edge",
            "edgecolor": "white",
            "linewidth": 0.5,
        }
        ax.bar(height=0.9, color="0.9", **bars)
        ax.bar(height=0.9 * fills, color=f"C{depth}", **bars)
    names = [f"{len(level):,} {'leaves' if level[0].is_leaf else 'nodes'}" for level in levels]
    ax.set_yticks(np.arange(len(levels))[::-1] + 0.45, ["root", *names[1:]])
    ax.set(xlim=(0, 1), xlabel="share of the weight")
    return ax


def _fitted(model: Any, attribute: str) -> Any:
    _tree_of(model)  # raises NotFittedError if need be
    if not hasattr(model, attribute):
        raise TypeError(f"This plot cannot show a {type(model).__name__}.")
    return getattr(model, attribute)


def _tree_of(model: Any) -> CFTree:
    return model if isinstance(model, CFTree) else model._clustered().tree


def _plane(model: Any, features: _Pair, ax: Axes | None) -> tuple[Axes, list[int]]:
    """Return labelled axes for two features, and those features' positions."""
    width = _tree_of(model).n_features
    names = list(getattr(model, "feature_names_in_", [f"feature {j}" for j in range(width)]))
    columns = [names.index(str(key)) if key in names else key for key in features]
    if len(columns) != 2 or not all(_checks.is_integer(j) and -width <= j < width for j in columns):  # type: ignore[operator]
        raise ValueError(f"features must name two of the {width} features, not {features!r}.")
    positions = [int(j) for j in columns]
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.set_xlabel(names[positions[0]], parse_math=False, usetex=False)
    ax.set_ylabel(names[positions[1]], parse_math=False, usetex=False)
    return ax, positions


def colours(labels: np.ndarray) -> np.ndarray:
    """Return the RGB colour that the plots give each label. Noise is grey."""
    labels = np.asarray(labels)
    # Steps of the golden ratio keep any number of hues well apart.
    hues = (0.58 + labels * 0.618034) % 1
    shades = hsv_to_rgb(np.column_stack([hues, np.full(len(hues), 0.8), 0.8 - labels % 3 * 0.1]))
    return np.where(labels[:, None] < 0, _GREY, shades)


def _draw_circles(
    ax: Axes, entries: ClusterFeatures, columns: list[int], shades: np.ndarray, dot_size: float
) -> None:
    """A circle's radius is that within the plane shown, as far as the features know it."""
    if entries.metric == "geographic":
        narrowing = np.cos(np.radians(entries.means[:, 0]))  # of a degree of longitude
        spans = entries.radii / _KM_PER_DEGREE
        radii = np.column_stack([spans, np.minimum(spans / narrowing, 180)])[:, columns]
    else:
        variances = entries.covariances
        if variances.ndim == 3:
            variances = np.diagonal(variances, axis1=1, axis2=2)
        in_plane = 2 * variances if variances.ndim == 1 else variances[:, columns].sum(axis=1)
        radii = np.sqrt(in_plane)[:, None].repeat(2, axis=1)
    _draw_ellipses(ax, entries.means[:, columns], radii, np.zeros(len(radii)), shades, dot_size)


def _draw_ellipses(
    ax: Axes,
    centres: np.ndarray,
    half_axes: np.ndarray,
    degrees: np.ndarray,
    shades: np.ndarray,
    dot_size: float,
) -> None:
    turn = np.linspace(0, 2 * np.pi, 49)
    outlines = half_axes[:, :1] * np.cos(turn) + 1j * half_axes[:, 1:] * np.sin(turn)
    outlines *= np.exp(1j * np.radians(degrees))[:, None]
    points = centres[:, None] + np.stack([outlines.real, outlines.imag], axis=-1)
    ax.add_collection(LineCollection(list(points), colors=shades, linewidths=0.8))
    ax.scatter(centres[:, 0], centres[:, 1], s=dot_size, c=shades, linewidths=0)
    ax.set_aspect("equal", adjustable="datalim")
    ax.autoscale_view()
