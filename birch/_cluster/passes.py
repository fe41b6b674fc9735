"""Lloyd's steps on the rows themselves, and the check of whether the summary calls for them.

An entry moves between clusters as a whole. Where entries straddle the borders, the centres end up
between the true ones, and the rows nearest to a centre then have their mean somewhere else. The
*drift* measures that: the squared distance from a centre to that mean, over the squared distance
to the next centre, averaged by weight.

Among many clusters a pass is dear and gains little, so the fit goes on with drawn rows instead.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from birch import _checks
from birch._cluster import drawing
from birch._cluster.centres import Centres
from birch._cluster.improving import MOST_STEPS, Points, improve, in_metric
from birch._cluster.nearest import nearest
from birch._core.bindings import py_clusters
from birch._input.rows import Rows
from birch._input.sample import Sample
from birch._input.sources import Outlook, Source
from birch._summary import thin
from birch._summary.features import ClusterFeatures
from birch._summary.options import DEFAULT_SUBCLUSTERS

SUBCLUSTERS_PER_CLUSTER = 20  # by default; fewer cost SSE, and more cost time for little gain
# A large summary takes longer to build than the rows take to mend a small one.
_LARGE_SUMMARY, _FEWEST_PER_CLUSTER = 4096, 4
_FEWEST_THIN = 256  # subclusters: their means are dense, while steps on the rows cost little
# Below either, the widest nodes gained under 0.01 of ARI on overlapping groups.
_MISLEADING_CLUSTERS, _MISLEADING_WIDTH = 128, 48
_WIDEST_NODE, _ONE_NODE = 1024, 1000
_ONE_SCAN_PER_CLUSTER = 3  # a rebuild of several nodes may leave under half of the entries
# Where the summary held, the drift was under 0.1%; where labels suffered, from 0.3% to 30%.
_CRUDE_DRIFT = 2e-3
_SETTLED_DRIFT = 5e-5  # the steps that would follow change hardly a label
_LOST_DRIFT = 5e-3  # from here on, whole groups may have been missed, which steps cannot mend
FINE_SHARE = 0.2  # of the clusters' SSE: entries that hide less are as good as the rows
_CLEAR_SPACING = 12  # deviations within an entry: no entry straddles a border half as far away
_NOISE_RADII = 2.0  # the paper's bound for discarding a row in phase 4
_UNSAFE_SHARE = 0.02  # of the rows may lie over halfway to the next centre, if the summary held
_AMPLE_SHARE = 0.5  # of the rows; once these are fitted, a pass over all costs more than it gains
_LEAST_GAIN = 3e-3  # of the SSE; among many clusters, a pass that gains less is the last
_LEAST_THIN_GAIN = 1e-3  # the same for thin rows, most of whose SSE no clustering explains


@dataclass(frozen=True)
class Rereading:
    """The rows that a tree was built from, and a sample of them if the fit is to check itself."""

    source: Source
    get_sample: Callable[[], Sample | None]
    n_threads: int
    is_thin: bool = False

    @cached_property
    def sample(self) -> Sample | None:
        return self.get_sample()


def budget_for(n_clusters: int, outlook: Outlook) -> dict[str, Any]:
    """Return the default budget for this many clusters.

    Among many groups of wide rows, each level of the tree misleads some rows, and only a pass over
    them mends that. Without one, take the widest nodes, and if possible a single one.
    """
    if outlook.is_thin:
        return {"max_subclusters": max(_FEWEST_THIN, _FEWEST_PER_CLUSTER * n_clusters)}
    is_misleading = n_clusters >= _MISLEADING_CLUSTERS and outlook.n_features >= _MISLEADING_WIDTH
    if is_misleading and not outlook.may_reread:
        budget = _ONE_NODE if 2 * n_clusters <= _ONE_NODE else _ONE_SCAN_PER_CLUSTER * n_clusters
        return {"branching_factor": _WIDEST_NODE, "max_subclusters": budget}
    ample = min(SUBCLUSTERS_PER_CLUSTER * n_clusters, _LARGE_SUMMARY)
    return {"max_subclusters": max(ample, _FEWEST_PER_CLUSTER * n_clusters, DEFAULT_SUBCLUSTERS)}


def check_passes(refine_passes: Any) -> None:
    if not _checks.is_auto(refine_passes):
        _checks.integer("refine_passes", refine_passes, 0)


def moving_passes(refine_passes: Any) -> int:
    """Return how many passes the user has asked to change the model: all but the last."""
    return 0 if _checks.is_auto(refine_passes) else max(refine_passes - 1, 0)


def add_sums(*sums: ClusterFeatures) -> ClusterFeatures:
    """Join the first features of all, then the second, and so on."""
    labels = np.tile(np.arange(len(sums[0])), len(sums))
    return ClusterFeatures.concatenate(list(sums)).grouped(labels)


def _sum_rows(
    model: Centres, covariance: str, parts: Iterable[Rows], part: int = 0
) -> ClusterFeatures:
    sums = ClusterFeatures._zeros(model.n_clusters, model.clusters.n_features, covariance)
    for rows in parts:
        for chunk, labels, _ in model.label_chunks(rows, False, None, covariance == "spherical"):
            if chunk.is_thin:
                more = thin.grouped(chunk.X, chunk.weights, labels, len(sums))
                sums = add_sums(sums, more) if sums.weights.any() else more
            else:
                sums._add_rows(chunk.X, chunk.weights, labels, rows.n_threads)
    return sums


def sum_source(model: Centres, source: Source, covariance: str) -> ClusterFeatures:
    """Return the feature of the rows that each cluster gets, with a weight of 0 if none."""
    return source.read(partial(_sum_rows, model, covariance), add_sums, "pass")


def _step(model: Centres, source: Source) -> Centres:
    """Move each centre to the mean of its rows. One that gets none stays where it is."""
    sums = sum_source(model, source, model.clusters.covariance)
    inertia, is_empty = float(sums.sse.sum()), sums.weights == 0
    sums._table[is_empty] = model.clusters._table[is_empty]
    return replace(model, clusters=sums, inertia=inertia, n_iter=model.n_iter + 1)


def _has_many(model: Centres) -> bool:
    return len(model.clusters) >= py_clusters.MANY


def _spacings(model: Centres, n_threads: int) -> np.ndarray:
    """Return the squared distance from each centre to the next: among many, to a near one."""
    if not _has_many(model):
        return model.squared_spacings
    lists, means = py_clusters.shortlists(model.means, model.means, n_threads), model.means
    others = np.where(lists[:, 0] == np.arange(len(lists)), lists[:, 1], lists[:, 0])
    return np.square(means - means[others]).sum(axis=1)


def _relabelled(model: Centres, n_threads: int) -> Centres:
    points = model.subclusters.means
    if _has_many(model):
        labels = py_clusters.shortlists(points, model.means, n_threads)[:, 0].astype(np.intp)
    else:
        labels = nearest(points, model.means, n_threads)
    return replace(model, subcluster_labels=labels)


def take_steps(model: Centres, rereading: Rereading, n_steps: int) -> Centres:
    if n_steps == 0 or len(model.clusters) == 0:
        return model
    for _ in range(n_steps):
        model = _step(model, rereading.source)
    return _relabelled(model, rereading.n_threads)


def _shifts(before: Centres, after: Centres) -> np.ndarray:
    return np.square(after.means - before.means).sum(axis=1)


def _drift(before: Centres, after: Centres, n_threads: int) -> float:
    shifts = _shifts(before, after)
    spacings = np.maximum(_spacings(before, n_threads), shifts)
    drifts = np.divide(shifts, spacings, out=np.zeros(len(shifts)), where=shifts > 0)
    return float(np.average(drifts, weights=after.clusters.weights))


def _may_be_crude(model: Centres, rereading: Rereading) -> bool:
    """Judge by the summary if that suffices, and else by the most drift that the sample allows."""
    clusters, entries, n_threads = model.clusters, model.subclusters, rereading.n_threads
    if len(clusters) < 2 or entries.sse.sum() <= FINE_SHARE * clusters.sse.sum():
        return False
    hidden = np.bincount(model.subcluster_labels, entries.sse, len(clusters)) / clusters.weights
    spacings = _spacings(model, n_threads)
    is_near = spacings < _CLEAR_SPACING**2 * hidden / clusters.n_features
    if not is_near.any() or (sample := rereading.sample) is None:
        return False
    labels = model.predict(Rows(sample.X, None, n_threads))
    is_placed = labels >= 0
    if _has_many(model):  # then the sample has too few rows for each to show where their mean lies
        is_unsafe = 4 * np.square(sample.X - model.means[labels]).sum(axis=1) > spacings[labels]
        return bool(sample.weights @ (is_unsafe & is_placed) > _UNSAFE_SHARE * sample.weights.sum())
    found = ClusterFeatures._zeros(len(clusters), clusters.n_features, "spherical")
    found._add_rows(sample.X, sample.weights, labels)
    shares, labels = sample.weights[is_placed] / (sample.weights.max() or 1), labels[is_placed]
    squares = np.bincount(labels, shares**2, len(clusters))
    is_seen = is_near & (squares > 0)
    # The mean of n rows strays by chance, by radius²/n less the share of all rows that they are.
    counts = np.bincount(labels, shares, len(clusters))[is_seen] ** 2 / squares[is_seen]
    chance = clusters.radii[is_seen] ** 2 / counts * (1 - len(sample.X) / sample.n_seen)
    shifts = np.square(found.means - clusters.means)[is_seen].sum(axis=1)
    scales = (clusters.weights / clusters.weights.sum() / spacings)[is_seen]
    doubt = np.sqrt(2 / clusters.n_features * np.sum(np.square(scales * chance)))
    unseen = clusters.weights[is_near & ~is_seen].sum() / clusters.weights.sum()
    return bool(np.sum(scales * (shifts - chance)) + 2 * doubt > _CRUDE_DRIFT or unseen > 0.5)


def _improved(model: Centres, drawn: Points, n_threads: int, max_iter: int) -> Centres:
    if len(drawn.weights) < 2 * len(model.clusters):
        return model
    run = improve(drawn, model.clusters, n_threads, max_iter)
    run, clusters = in_metric(run, drawn, model.metric, n_threads, max_iter), model.clusters[:]
    clusters._table[:, : run.clusters._table.shape[1]] = run.clusters._table
    return replace(model, clusters=clusters, inertia=run.cost, n_iter=model.n_iter + run.n_iter)


def _step_while_it_pays(
    model: Centres, source: Source, max_iter: int, least_gain: float
) -> Centres:
    while model.n_iter < max_iter:
        before, model = model, _step(model, source)
        if model.clusters.weights @ _shifts(before, model) <= least_gain * model.inertia:
            break
    return model


def _mend_few(
    model: Centres, rereading: Rereading, max_iter: int, may_swap: bool
) -> Centres | None:
    """Step on the rows until the centres settle. Return None if they had no way to go."""
    before, model = model, _step(model, rereading.source)
    drift = _drift(before, model, rereading.n_threads)
    if drift < _CRUDE_DRIFT:
        return None
    if may_swap and drift > _LOST_DRIFT and model.n_iter + 1 < max_iter:
        drawn = drawing.draw_for_few(model, rereading.source)
        model = _improved(model, drawn, rereading.n_threads, max_iter - model.n_iter - 1)
    while drift > _SETTLED_DRIFT and model.n_iter < max_iter:
        before, model = model, _step(model, rereading.source)
        drift = _drift(before, model, rereading.n_threads)
    return model


def _mend_many(model: Centres, rereading: Rereading, max_iter: int, n_rows: int) -> Centres:
    """A pass among many centres costs as much as a whole fit on drawn rows, so take few or none."""
    drawn = drawing.draw_for_many(model, rereading.source, n_rows)
    model = _improved(model, drawn, rereading.n_threads, max_iter - model.n_iter)
    if drawing.share_for_many(model, n_rows) >= _AMPLE_SHARE:
        return model
    return _step_while_it_pays(model, rereading.source, max_iter, _LEAST_GAIN)


def check_against_rows(
    model: Centres,
    rereading: Rereading,
    max_iter: int = MOST_STEPS,
    may_swap: bool = True,
    has_noise: bool = False,
) -> Centres:
    """Return the model itself if the summary held, and else go on with the rows while that pays."""
    given, radius_factor = model, _NOISE_RADII if has_noise else None
    if radius_factor != model.radius_factor:
        model = replace(model, radius_factor=radius_factor)
    if model.n_iter >= max_iter:
        return given
    mended: Centres | None
    if rereading.is_thin:  # pools are always coarse, and a pass over thin rows is cheap
        mended = _step_while_it_pays(model, rereading.source, max_iter, _LEAST_THIN_GAIN)
    elif not _may_be_crude(model, rereading):
        return given
    elif may_swap and _has_many(model):
        assert rereading.sample is not None
        mended = _mend_many(model, rereading, max_iter, rereading.sample.n_seen)
    else:
        mended = _mend_few(model, rereading, max_iter, may_swap)
    if mended is None:
        return given
    return _relabelled(replace(mended, radius_factor=given.radius_factor), rereading.n_threads)
