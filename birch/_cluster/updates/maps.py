"""Hold a *map*: a model that labels each row by its nearest subcluster.

A map cannot move a little. Each rebuild of the tree shifts its borders, and a close choice in a
dendrogram moves whole clusters. So it goes on labelling by the subclusters that it was made of.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from birch._cluster.density.model import Density
from birch._cluster.updates.anchors import Anchor, Trial
from birch._cluster.updates.changes import have_changed
from birch._summary.features import ClusterFeatures

_UNNOTICED = 0.002  # of the weight; a fresh map that relabels no more takes over for free
# A held map is wrong if, at several anchors in a row, the fresh one relabels much of the weight,
# and far less of the fresh one before. A close choice tends to move less, or not to last.
_MUCH, _TIMES_THE_SCATTER, _RIVALS_IN_A_ROW = 0.2, 4, 3
_MOST_GROWTH = 4  # of the rows; by then a fixed count of them means another density


def _labels_by(model: Any, entries: ClusterFeatures) -> np.ndarray:
    if isinstance(model, Density):
        return model.labels_of(entries)
    found = model._subcluster_index.nearest(np.ascontiguousarray(entries.means), 1)[0]
    return model.subcluster_labels[found]


def _with_strays(held: Any, entries: ClusterFeatures, labels: np.ndarray) -> np.ndarray:
    """A linkage makes clusters of stray rows. Those last while an entry may have absorbed them."""
    strays, owners = held.subclusters, held.subcluster_labels
    for stray in np.flatnonzero(~np.isin(owners, labels)):
        squares = np.square(entries.means - strays.means[stray]).sum(axis=1)
        may_hold = strays.weights[stray] * squares <= entries.sse
        hosts = np.flatnonzero(may_hold & (np.bincount(labels)[labels] > 1))
        if len(hosts) and owners[stray] not in labels:
            labels[hosts[squares[hosts].argmin()]] = owners[stray]
    return labels


def guided(held: Any, fresh: Any) -> Any:
    """Return the model that has the fresh one's subclusters, and labels as the held one does."""
    entries = fresh.subclusters
    if isinstance(held, Density):
        return replace(held, latest=entries)
    labels = _with_strays(held, entries, _labels_by(held, entries))
    model = fresh.regrouped(labels, entries.grouped(labels))
    return replace(model, hierarchy=held.hierarchy, guide=held)


def _regions(entries: ClusterFeatures, labels: np.ndarray, n_clusters: int) -> ClusterFeatures:
    """Return the feature of the noise and of each cluster, even of those that get no entry."""
    found = entries._spherical().grouped(labels + 1)._table
    return ClusterFeatures._of_spherical(np.pad(found, ((0, n_clusters + 1 - len(found)), (0, 0))))


def still_fits(trial: Trial) -> bool:
    """The held clusters show deaths and drifts, and the fresh ones births and splits."""
    held, fresh, chance = trial.anchor.start, trial.fresh, trial.chance
    before, entries, today = held.subclusters, fresh.subclusters, guided(held, fresh)
    if np.count_nonzero(today.clusters.weights) < held.n_clusters:
        return False
    views = (
        (held.n_clusters, held.subcluster_labels, today.subcluster_labels),
        (fresh.n_clusters, _labels_by(fresh, before), fresh.subcluster_labels),
    )
    return not any(
        have_changed(_regions(before, then, k), _regions(entries, now, k), chance)
        for k, then, now in views
    )


def renewed(trial: Trial, growth: float) -> Anchor | None:
    """Return the next anchor for a map that still fits, or None if the fresh one is to take over.

    If sizes are in rows, the `growth` of their number since the anchor changes the right answer.
    """
    anchor, fresh = trial.anchor, trial.fresh
    moved = _relabelled(anchor.start, fresh)
    has_other_count = fresh.n_clusters != anchor.start.n_clusters
    is_outgrown = growth >= _MOST_GROWTH or (growth > 1 and (moved > _MUCH or has_other_count))
    if moved <= _UNNOTICED or is_outgrown:
        return None
    if moved <= _MUCH:
        return anchor._replace(rival=None, n_rivals=0)
    is_alike = anchor.rival and _TIMES_THE_SCATTER * _relabelled(anchor.rival, fresh) < moved
    n_rivals = anchor.n_rivals + 1 if is_alike else 1
    return anchor._replace(rival=fresh, n_rivals=n_rivals) if n_rivals < _RIVALS_IN_A_ROW else None


def _relabelled(earlier: Any, fresh: Any) -> float:
    """Return the share of the weight that splits off from its cluster, or that joins another."""
    entries = fresh.subclusters
    both = np.c_[_labels_by(earlier, entries), fresh.subcluster_labels] + 1
    pairs, pair_of = np.unique(both, axis=0, return_inverse=True)
    overlaps = np.bincount(pair_of.ravel(), entries.weights / entries.weights.sum())
    largest = np.zeros((2, pairs.max() + 1))
    for side in range(2):
        np.maximum.at(largest[side], pairs[:, side], overlaps)
    return float(1 - largest.sum(axis=1).min())
