"""Pictures of dendrograms, condensed trees and the nodes of a CF-tree."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_hex
from scipy.cluster import hierarchy

from birch import _checks
from birch._cluster.nearest import nearest
from birch.plot._models import GREY, axes, colours, fitted, last_step, tree_of

_ICICLE_GAP = 0.06  # of the whole weight


def dendrogram(model: Any, *, n_leaves: int = 40, ax: Axes | None = None) -> Axes:
    """Draw the top of a ``Birch`` model's dendrogram, with the weight under each branch.

    Below the cut, a branch has the colour of the cluster that holds its heavier side.
    """
    entries, model = fitted(model, "linkage_features_"), last_step(model)
    merges = model.linkage_matrix_
    if merges is None or len(merges) == 0:
        raise ValueError("This model has no dendrogram: phase 3 ran no linkage, or had one entry.")
    ax = axes(ax)
    # Merges that a bounded linkage did not measure are drawn just above the others.
    merges, is_known = merges.copy(), np.isfinite(merges[:, 2])
    merges[~is_known, 2] = 1.1 * merges[is_known, 2].max(initial=0) or 1
    weights, labels = entries.weights.tolist(), _labels_of_entries(model).tolist()
    for first, second in merges[:, :2].astype(int):
        heavier = first if weights[first] >= weights[second] else second
        weights.append(weights[first] + weights[second])
        labels.append(labels[heavier])
    is_below = np.arange(len(labels)) < 2 * len(entries) - model.n_clusters_
    shades = colours(np.where(is_below, labels, -1))
    hierarchy.dendrogram(
        merges,
        p=_checks.integer("n_leaves", n_leaves, 2),
        truncate_mode="lastp",
        link_color_func=lambda node: to_hex(shades[node]),
        leaf_label_func=lambda node: f"{weights[node]:,.6g}",
        leaf_rotation=90,
        leaf_font_size=7,
        ax=ax,
    )
    ax.set(xlabel="weight of the branch", ylabel=f"height ({model.linkage})")
    return ax


def _labels_of_entries(model: Any) -> np.ndarray:
    """Return the cluster of each entry that phase 3 saw."""
    inner = model._model(is_whole=True)
    found = nearest(inner.hierarchy.features.means, inner.subclusters.means, 0)
    return inner.subcluster_labels[found]


def condensed_tree(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a ``BirchHDBSCAN``'s clusters as icicles, which narrow as the density rises.

    Each is as wide as the weight that it still holds. The selected ones have their label's colour.
    """
    edges, model = fitted(model, "condensed_tree_"), last_step(model)
    branches = model._model().branches
    ax = axes(ax)
    root, weights, labels = len(model.linkage_features_), branches["weight"], branches["label"]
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
    ax.add_collection(LineCollection(bars, colors=[GREY], linewidths=0.6))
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
    tree = tree_of(model)
    ax = axes(ax)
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
