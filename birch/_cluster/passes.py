"""Lloyd's steps on the rows themselves, and the check of whether the summary calls for them.

An entry moves between clusters as a whole. Where entries straddle the borders, the centres end up
between the true ones, and the rows nearest to a centre then have their mean somewhere else. The
*drift* measures that: the squared distance from a centre to that mean, over the squared distance
to the next centre, averaged by weight.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from birch import _checks
from birch._cluster.centres import Centres
from birch._cluster.nearest import nearest
from birch._core.bindings import py_clusters
from birch._input.rows import Rows
from birch._input.sample import Sample
from birch._input.sources import Source
from birch._summary.features import ClusterFeatures

SUBCLUSTERS_PER_CLUSTER = 20  # by default; fewer cost SSE, and more cost time for little gain
# Where the summary held, the drift was under 0.1%; where labels suffered, from 0.3% to 30%.
_CRUDE_DRIFT = 2e-3
_SETTLED_DRIFT = 5e-5  # the steps that would follow change hardly a label
_LOST_DRIFT = 5e-3  # from here on, whole groups may have been missed, which steps cannot mend
FINE_SHARE = 0.2  # of the clusters' SSE: entries that hide less are as good as the rows
_CLEAR_SPACING = 12  # deviations within an entry: no entry straddles a border half as far away
MOST_STEPS = 300  # as KMeans allows
_NOISE_RADII = 2.0  # the paper's bound for discarding a row in phase 4
# Rows per cluster on which swaps are tried: enough to tell two groups from one in many dimensions.
_SWAP_ROWS, _FEWEST_SWAP_ROWS, _MOST_SWAP_VALUES = 200, 8192, 1 << 24


@dataclass(frozen=True)
class Rereading:
    """The rows that a tree was built from, and a sample of them if the fit is to check itself."""

    source: Source
    sample: Sample | None
    n_threads: int


def check_passes(refine_passes: Any) -> None:
    if not _checks.is_auto(refine_passes):
        _checks.integer("refine_passes", refine_passes, 0)


def moving_passes(refine_passes: Any) -> int:
    """Return how many passes the user has asked to change the model: all but the last."""
    return 0 if _checks.is_auto(refine_passes) else max(refine_passes - 1, 0)


def add_sums(*sums: ClusterFeatures) -> ClusterFeatures:
    """Join the first features of all, then the second, and so on."""
    return _concatenate(*sums).grouped(np.tile(np.arange(len(sums[0])), len(sums)))


def _sum_rows(
    model: Centres, covariance: str, parts: Iterable[Rows], part: int = 0
) -> ClusterFeatures:
    sums = ClusterFeatures._zeros(*model.means.shape, covariance)
    for rows in parts:
        for chunk, labels, _ in model.label_chunks(rows, False):
            sums._add_rows(chunk.X, chunk.weights, labels)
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


def _relabelled(model: Centres, n_threads: int) -> Centres:
    labels = nearest(model.subclusters.means, model.means, n_threads)
    return replace(model, subcluster_labels=labels)


def take_steps(model: Centres, rereading: Rereading, n_steps: int) -> Centres:
    if n_steps == 0 or len(model.clusters) == 0:
        return model
    for _ in range(n_steps):
        model = _step(model, rereading.source)
    return _relabelled(model, rereading.n_threads)


def _drift(before: Centres, after: Centres) -> float:
    shifts = np.square(after.means - before.means).sum(axis=1)
    spacings = np.maximum(before.squared_spacings, shifts)
    drifts = np.divide(shifts, spacings, out=np.zeros(len(shifts)), where=shifts > 0)
    return float(np.average(drifts, weights=after.clusters.weights))


def _may_be_crude(model: Centres, sample: Sample, n_threads: int) -> bool:
    """Judge by the summary if that suffices, and else by the most drift that the sample allows."""
    clusters, entries = model.clusters, model.subclusters
    if len(clusters) < 2 or entries.sse.sum() <= FINE_SHARE * clusters.sse.sum():
        return False
    hidden = np.bincount(model.subcluster_labels, entries.sse, len(clusters)) / clusters.weights
    is_near = model.squared_spacings < _CLEAR_SPACING**2 * hidden / clusters.n_features
    if not is_near.any():
        return False
    found = _sum_rows(model, "spherical", [Rows(sample.X, sample.weights, n_threads)])
    labels = nearest(sample.X, model.means, n_threads)
    shares = sample.weights / (sample.weights.max() or 1)
    squares = np.bincount(labels, shares**2, len(clusters))
    is_seen = is_near & (squares > 0)
    # The mean of n rows strays by chance, by radius²/n less the share of all rows that they are.
    counts = np.bincount(labels, shares, len(clusters))[is_seen] ** 2 / squares[is_seen]
    chance = clusters.radii[is_seen] ** 2 / counts * (1 - len(sample.X) / sample.n_seen)
    shifts = np.square(found.means - model.means)[is_seen].sum(axis=1)
    scales = (clusters.weights / clusters.weights.sum() / model.squared_spacings)[is_seen]
    doubt = np.sqrt(2 / clusters.n_features * np.sum(np.square(scales * chance)))
    unseen = clusters.weights[is_near & ~is_seen].sum() / clusters.weights.sum()
    return bool(np.sum(scales * (shifts - chance)) + 2 * doubt > _CRUDE_DRIFT or unseen > 0.5)


def _draw_rows(
    model: Centres, rates: np.ndarray, parts: Iterable[Rows], part: int
) -> ClusterFeatures:
    """Draw rows by their weight times their cluster's rate. Each stands for those left out."""
    rng, drawn = (
        np.random.default_rng(part),
        [ClusterFeatures._zeros(0, model.means.shape[1], "spherical")],
    )
    for rows in parts:
        for chunk, labels, _ in model.label_chunks(rows, False):
            weights = np.ones(len(labels)) if chunk.weights is None else chunk.weights
            chances = np.minimum(weights * np.append(rates, 0.0)[labels], 1)
            taken = np.flatnonzero(rng.random(len(labels)) < chances)
            if len(taken):
                drawn.append(ClusterFeatures(weights[taken] / chances[taken], chunk.X[taken]))
    return ClusterFeatures.concatenate(drawn)


def _concatenate(*parts: ClusterFeatures) -> ClusterFeatures:
    return ClusterFeatures.concatenate(list(parts))


def _swap_on_drawn_rows(model: Centres, rereading: Rereading, max_iter: int) -> Centres:
    """Escape a bad optimum on a share of the rows, in which light clusters are well represented."""
    (k, d), weights = model.means.shape, model.clusters.weights
    n_wanted = min(max(max(_SWAP_ROWS, 2 * d) * k, _FEWEST_SWAP_ROWS), _MOST_SWAP_VALUES // d)
    rates = n_wanted * np.maximum(1 / weights.sum(), 0.5 / (k * weights))
    drawn = rereading.source.read(partial(_draw_rows, model, rates), _concatenate, "sample")
    if len(drawn) < 2 * k:
        return model
    start = model.clusters._spherical_table()
    labels, _, n_iter = py_clusters.improve(drawn._table, start, rereading.n_threads, max_iter)
    found, clusters = drawn.grouped(labels), model.clusters[:]
    clusters._table[:, : start.shape[1]] = found._table
    return replace(model, clusters=clusters, n_iter=model.n_iter + n_iter)


def check_against_rows(
    model: Centres,
    rereading: Rereading,
    max_iter: int = MOST_STEPS,
    may_swap: bool = True,
    has_noise: bool = False,
) -> Centres:
    """Return the model itself if the summary held, and else go on with the rows while that pays."""
    given, source, sample = model, rereading.source, rereading.sample
    model = replace(model, radius_factor=_NOISE_RADII if has_noise else None)
    if sample is None or model.n_iter >= max_iter:
        return given
    if not _may_be_crude(model, sample, rereading.n_threads):
        return given
    before, model = model, _step(model, source)
    drift = _drift(before, model)
    if drift < _CRUDE_DRIFT:
        return given
    if may_swap and drift > _LOST_DRIFT and model.n_iter + 1 < max_iter:
        model = _swap_on_drawn_rows(model, rereading, max_iter - model.n_iter - 1)
    while drift > _SETTLED_DRIFT and model.n_iter < max_iter:
        before, model = model, _step(model, source)
        drift = _drift(before, model)
    return _relabelled(replace(model, radius_factor=given.radius_factor), rereading.n_threads)
