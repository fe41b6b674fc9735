"""Hold the clusters into which BirchTanimoto has joined its subclusters.

Without a budget, subclusters keep their numbers. So the old ones keep their clusters, and each new
one goes with the most similar old one.
"""

from typing import Any

import numpy as np

from birch._cluster.fingerprints.method import as_points, most_similar
from birch._cluster.fingerprints.model import Fingerprints
from birch._cluster.updates.anchors import FEWEST_HELD_ROWS, Anchor
from birch._cluster.updates.changes import Chance, shares_have_changed
from birch._cluster.updates.following import held_margin
from birch._summary.tree import CFTree

_NEW_SERIES = 0.02  # of the rows in one new subcluster; the earlier rows would not have missed it


def held(tree: CFTree, method: Any, anchor: Anchor | None, n_threads: int) -> Fingerprints | None:
    """Return the anchor's clusters with the later rows, unless those have changed."""
    if anchor is None or anchor.method != repr(method) or anchor.n_rows < FEWEST_HELD_ROWS:
        return None
    entries, n_old = tree._by_number(), len(anchor.start)
    if entries.weights[n_old:].max(initial=0) > _NEW_SERIES * tree.n_samples:
        return None
    found = most_similar(entries._table[n_old:], entries._table[:n_old], n_threads)
    merged = np.append(anchor.start, anchor.start[found])
    chance = Chance.between(anchor.n_rows, tree.n_samples)
    if shares_have_changed(anchor.clusters.weights, np.bincount(merged, entries.weights), chance):
        return None
    return Fingerprints(tree, tree._handle.revision, merged)


def is_unseated(model: Fingerprints, fresh: Fingerprints) -> bool:
    return _sse(model) > (1 + held_margin(model.n_clusters)) * _sse(fresh)


def _sse(model: Fingerprints) -> float:
    assert model.merged is not None
    with model.tree._numbered_table() as table:
        return float(as_points(table, model.merged).sse.sum())
