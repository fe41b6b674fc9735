"""What a sample of the rows tells about a mixture that was fitted to their summary."""

from functools import partial

import numpy as np
from scipy.special import entr

from birch._cluster.kmeans import best_run
from birch._cluster.mixture import em
from birch._cluster.mixture.gaussians import Gaussians, normalise
from birch._cluster.passes import FINE_SHARE
from birch._cluster.seeding import plus_plus
from birch._input.rows import Rows
from birch._input.sample import Sample, own_generator
from birch._summary.features import ClusterFeatures

_CLEAR_ENTROPY = 0.005  # nats per row: about one row in a hundred lies between two components
_UNLIKE_SCALES = 9  # a ratio of variances from which distances overlook the narrower column
_ROWS_PER_COMPONENT = 10  # fewer cannot place one
_STARTS, _MOST_STEPS = 5, 30  # on the sample; the rows finish the climb
# Later rounds standardise within the clusters so far, which brings out the columns with groups.
_ROUNDS, _LEAST_WITHIN = 3, 1e-2


def summary_held(mixture: Gaussians, entries: em.Entries, sample: Sample) -> bool:
    """It did if entries are small beside their components, or if no row is in doubt."""
    d, labels = entries.means.shape[1], mixture.scores(entries.means, entries.n_threads, True)
    # The diagonal of Σ⁻¹V is the share of a component's variance that an entry hides, by axis.
    with np.errstate(over="ignore", invalid="ignore"):
        hidden = entries.spreads * entries.precisions_of(mixture)[labels]
        hidden = np.average(hidden, axis=0, weights=entries.weights).reshape(d, -1).sum(axis=1)
    return bool(hidden.max() <= FINE_SHARE) or _is_clear(mixture, sample, entries.n_threads)


def _is_clear(mixture: Gaussians, sample: Sample, n_threads: int) -> bool:
    scores = mixture.scores(sample.X, n_threads)
    normalise(scores)
    entropy = np.sum(sample.weights * entr(scores).sum(axis=1))
    return bool(entropy < _CLEAR_ENTROPY * sample.weights.sum())


def rival_in_standard_units(
    mixture: Gaussians, maximise: em.Maximiser, sample: Sample, tol: float, n_threads: int
) -> Gaussians | None:
    """Return a start from k-means on standardised rows, if the sample likes it better.

    The tree and k-means go by distances, which miss groups that differ only in narrow columns.
    Standardising is no cure in itself, since it magnifies columns of faint noise.
    """
    k, is_counted = len(mixture.weights), sample.weights > 0
    if k < 2 or mixture.kind == "spherical" or is_counted.sum() < _ROWS_PER_COMPONENT * k:
        return None
    points = ClusterFeatures.from_points(sample.X, sample.weights, "diag")
    variances = points.total().covariances[0]
    varying = variances[variances > 0]
    if len(varying) == 0 or varying.max() < _UNLIKE_SCALES * varying.min():
        return None
    if _is_clear(mixture, sample, n_threads):  # components that cut up one group would overlap
        return None
    offsets = (points.means - points.means[0])[:, variances > 0]
    rng = np.random.RandomState(own_generator().bit_generator)
    scales = varying
    for _ in range(_ROUNDS):
        scaled = ClusterFeatures(points.weights, offsets / np.sqrt(scales))
        seeds = [plus_plus(scaled, k, rng) for _ in range(_STARTS)]
        labels = best_run(scaled, seeds, n_threads).labels
        clusters = points.grouped(labels)
        within = np.average(clusters.covariances, axis=0, weights=clusters.weights)
        scales = np.maximum(within[variances > 0], _LEAST_WITHIN * varying)
    start = maximise(em.Entries(points, mixture.kind, n_threads).grouped(labels))
    expect = partial(em.expect_rows, parts=[Rows(sample.X, sample.weights, n_threads)])
    rival, own = (em.climb(expect, maximise, one, _MOST_STEPS, tol) for one in (start, mixture))
    return rival.mixture if rival.bounds[-1] > own.bounds[-1] + tol else None
