"""Move centres or Gaussians on from an earlier model, unless a fresh one is clearly better.

While the rows look as they did, the model is *held*: it takes more to be clearly better, and each
step is cut short, to a *pace* at which few rows change their label.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from birch._cluster.centres import Centres
from birch._cluster.kmeans import best_run
from birch._cluster.mixture import em
from birch._cluster.mixture.gaussians import normalise
from birch._cluster.mixture.model import Mixture
from birch._cluster.nearest import nearest
from birch._cluster.updates.anchors import Trial
from birch._cluster.updates.changes import have_changed
from birch._core.bindings import py_arrays
from birch._summary.features import ClusterFeatures

# Runs of k-means on data without groups end about this share of the SSE apart, over √k.
_CHANCE_GAIN = 0.05
CHANCE_NATS = 0.02  # the same for EM, per row
_HELD_MARGINS = 4  # times that gain, which the worst run stays within; a missed group costs more
# A fresh run also fits the luck of the n rows that have not faded, and on data without groups gains
# up to so many times k/n by that. The limit keeps many small clusters from lagging behind a drift.
_LUCK_PER_CLUSTER, _MOST_LUCK = 12, 0.1
# It takes so many far rows to unseat held centres, unless the SSE is so many times the fresh one.
_FEWEST_WITNESSES, _WORST_RATIO = 10, 1.5
_MOST_MOVED = 0.003  # of the weight, from the anchor; any two such models differ by under 1%
_SHARPNESS = 4  # borders are blurred, but only over a part of a cluster's width
_MOST_SCORES = 1 << 20  # from which the moved weight is estimated
_LEAST_WIDTH = 1e-300  # of a cluster of copies of one row


class Held(NamedTuple):
    model: Any
    pace: float = 1


def chance_share(n_clusters: int) -> float:
    return _CHANCE_GAIN / n_clusters**0.5


def held_margin(n_clusters: int) -> float:
    return _HELD_MARGINS * chance_share(n_clusters)


def _some_entries(model: Centres | Mixture) -> slice:
    return np.s_[:: len(model.subclusters) * model.n_clusters // _MOST_SCORES + 1]


def _pace(scores: Iterable[np.ndarray], weights: np.ndarray) -> float:
    """Return the part of a step that may be taken, given the log scores before and after it.

    Counting the entries that change sides would miss the rows of those that only come close.
    """
    before, after = (_SHARPNESS * side for side in scores)
    for side in before, after:
        normalise(side)
    moved = np.average(np.abs(after - before).sum(axis=1) / 2, weights=weights)
    return _MOST_MOVED / max(float(moved), _MOST_MOVED)


def slowed(clusters: ClusterFeatures, start: np.ndarray, pace: float) -> ClusterFeatures:
    """Return the clusters about centres that have come only a part of the way to their means."""
    if pace == 1:
        return clusters
    clusters, lags = clusters[:], (1 - pace) * (start - clusters.means)
    clusters.means[:] += lags
    clusters.sse[:] += clusters.weights * np.square(lags).sum(axis=1)
    return clusters


def _regrouped(fresh: Centres, labels: np.ndarray) -> Centres | None:
    clusters = fresh.subclusters.grouped(labels)
    is_whole = np.count_nonzero(clusters.weights) == fresh.n_clusters
    return fresh.regrouped(labels, clusters) if is_whole else None


def _pace_of_centres(moved: Centres, start: np.ndarray, n_threads: int) -> float:
    some = _some_entries(moved)
    entries, radii = moved.subclusters[some], moved.radii[moved.subcluster_labels[some], None]
    widths = np.maximum(2 * radii**2 / entries.n_features, _LEAST_WIDTH)
    means = np.ascontiguousarray(entries.means)
    squares = (py_arrays.squared_distances(means, at, n_threads) for at in (start, moved.means))
    with np.errstate(over="ignore"):
        return _pace((-side / widths for side in squares), entries.weights)


def _is_unseated(held: Centres, trial: Trial) -> bool:
    fresh, k, entries = trial.fresh, held.n_clusters, held.subclusters
    cost, least = held.clusters.sse.sum(), fresh.clusters.sse.sum()
    luck = min(_LUCK_PER_CLUSTER * k * trial.luck, _MOST_LUCK)
    allowed = (trial.patience * held_margin(k) + luck) * least
    if cost <= least + allowed or cost > _WORST_RATIO * least:
        return bool(cost > least + allowed)
    ours, theirs = (
        np.square(entries.means - one.clusters.means[one.subcluster_labels]).sum(axis=1)
        for one in (held, fresh)
    )
    n_rows = entries.weights * (trial.n_rows / entries.weights.sum())
    gains = np.minimum(entries.weights * (ours - theirs), allowed * n_rows / _FEWEST_WITNESSES)
    return bool(gains.sum() > allowed)


def held_centres(trial: Trial) -> Held | None:
    fresh, start, n_threads = trial.fresh, trial.anchor.start, trial.n_threads
    moved = _regrouped(fresh, nearest(fresh.subclusters.means, start, n_threads))
    if moved is None or have_changed(trial.anchor.clusters, moved.clusters, trial.chance):
        return None
    pace = _pace_of_centres(moved, start, n_threads)
    if fresh.metric != "euclidean":  # the means lie inside the sphere
        start = start * np.linalg.norm(moved.clusters.means, axis=1, keepdims=True)
    model = fresh.regrouped(moved.subcluster_labels, slowed(moved.clusters, start, pace))
    return None if _is_unseated(model, trial) else Held(model, pace)


def _further_and_further(
    entries: ClusterFeatures, start: np.ndarray, n_threads: int
) -> Iterator[np.ndarray]:
    yield nearest(entries.means, start, n_threads)
    for may_swap in False, True:
        yield best_run(entries, [start], n_threads, may_swap=may_swap).labels


def followed_centres(trial: Trial) -> Centres:
    """Return the model that is nearest to the start, of those that are not clearly worse."""
    fresh = trial.fresh
    allowed = fresh.clusters.sse.sum() * (1 + chance_share(fresh.n_clusters))
    for labels in _further_and_further(fresh.subclusters, trial.anchor.start, trial.n_threads):
        if (model := _regrouped(fresh, labels)) and model.clusters.sse.sum() <= allowed:
            return model
    return fresh


def held_mixture(trial: Trial) -> Held | None:
    fresh, start, n_threads = trial.fresh, trial.anchor.start, trial.n_threads
    entries = em.Entries(fresh.subclusters, start.kind, n_threads)
    best, own = entries.expect(fresh.gaussians), entries.expect(start)
    if have_changed(trial.anchor.clusters, own.sums, trial.chance):
        return None
    some = _some_entries(fresh)
    moved, means = trial.method.maximiser(best.sums)(own.sums), entries.means[some].copy()
    pace = _pace((one.scores(means, n_threads) for one in (start, moved)), entries.weights[some])
    gaussians = start.towards(moved, pace)
    bound = entries.expect(gaussians).per_row
    luck = min(start.n_parameters * trial.luck, _MOST_LUCK)  # Akaike's correction
    if not bound >= best.per_row - trial.patience * CHANCE_NATS - luck:
        return None
    return Held(replace(fresh, gaussians=gaussians, bounds=np.array([bound])), pace)


def followed_mixture(trial: Trial) -> Mixture:
    """As `followed_centres`."""
    fresh, start, method = trial.fresh, trial.anchor.start, trial.method
    entries = em.Entries(fresh.subclusters, start.kind, trial.n_threads)
    best = entries.expect(fresh.gaussians)
    maximise = method.maximiser(best.sums)
    for n_steps in 1, method.max_iter:
        run = em.climb(entries.expect, maximise, start, n_steps, method.tol)
        bound = entries.expect(run.mixture).per_row
        if bound >= best.per_row - CHANCE_NATS:
            return replace(fresh, gaussians=run.mixture, bounds=np.append(run.bounds[1:], bound))
    return fresh
