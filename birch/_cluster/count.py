"""How many groups a dendrogram shows: ``n_clusters="auto"``.

A cut is as strong as the ratio of the heights just above and below it. Ratios of nearly 3 also
come from cutting up one long group, so a modest ratio counts only if the two clusters that the
next merge would join are really apart.
"""

import warnings

import numpy as np
from scipy.optimize import brentq
from sklearn.exceptions import ConvergenceWarning

from birch._cluster import dendrogram
from birch._summary.features import ClusterFeatures

# Ward's ratio is √8 for an evenly filled line, and about 2 for a grid of touching groups.
_SURE_STRENGTH, _CLEAR_STRENGTH = 3.0, 1.7
# In deviations along the line between two clusters. Halves of one Gaussian lie 2.7 apart, and
# halves of an evenly filled line 3.5.
_CLEAR_SEPARATION, _SOME_SEPARATION = 3.6, 2.9
_CANDIDATES = 8  # the strongest cuts, whose separation is worth measuring
_ROWS_PER_GROUP = 3  # among smaller groups, ratios are chance
_DISTINCT_PER_GROUP = 8  # repeated rows are groups themselves, unless so many of them make one
# Margins on a Gaussian's bound, since the entries understate how unevenly the rows spread.
_MOST_EXPLAINED, _LEAST_LEFT = 1.1, 0.7


def find_count(
    merges: np.ndarray, entries: ClusterFeatures, linkage: str, n_rows: int
) -> tuple[int, float]:
    """Return the count and the strength of the best cut. Warn if the data shows no clear count."""
    heights = np.maximum.accumulate(merges[:, 2])[::-1]
    heights = heights[heights > 0]  # copies of a row may lie in several entries
    n_distinct, is_ward = len(heights) + 1, linkage == "ward"
    if n_distinct == 1 or n_rows < _ROWS_PER_GROUP:
        return 1, 1.0
    # Where most clusters are single entries, nothing tells along which axes those spread.
    n_axes = np.where(np.arange(len(heights)) < len(heights) // 2, entries.n_features, 1)
    below = np.maximum(np.append(heights[1:], 0), _height_within(entries, is_ward) / n_axes**0.5)
    below[-1] = below[-1] or _height_of_rounding(entries, is_ward)
    strengths = np.r_[0, 0, heights / below][: max(n_rows // _ROWS_PER_GROUP, 2) + 1]  # by count

    is_repeated = len(strengths) > n_distinct and not entries.sse.any()
    if is_repeated and strengths[-1] >= _CLEAR_STRENGTH:
        strengths[n_distinct // _DISTINCT_PER_GROUP + 1 : -1] = 0
    ranked = [int(k) for k in np.argsort(-strengths, kind="stable")[:_CANDIDATES] if strengths[k]]
    clear = [
        k
        for k in ranked
        if strengths[k] >= _SURE_STRENGTH
        or (
            strengths[k] >= _CLEAR_STRENGTH and _separation(merges, entries, k) >= _CLEAR_SEPARATION
        )
    ]
    if clear:
        k = clear[1] if is_repeated and clear[0] == n_distinct and len(clear) > 1 else clear[0]
        return k, float(strengths[k])
    best = ranked[0]
    if _looks_like_one_group(merges, entries, n_rows):
        return 1, float(strengths[best])
    k = best if _separation(merges, entries, best) >= _SOME_SEPARATION else 1
    warnings.warn(
        f"The data shows no clear number of clusters: the strongest gap, at {best}, has a ratio of "
        f"only {strengths[best]:.2f}. n_clusters_ is {k}, which is a guess. Give n_clusters or, if "
        "there may be more groups than a third of the subclusters, raise max_subclusters.",
        ConvergenceWarning,
        stacklevel=2,
    )
    return k, float(strengths[best])


def _height_within(entries: ClusterFeatures, is_ward: bool) -> float:
    """Return about the height at which the loosest entry would come apart, if it were a line.

    Halving a Gaussian gains 2/π of its variance.
    """
    spreads = entries.sse if is_ward else entries.sse / entries.weights
    return float(np.sqrt(4 / np.pi * spreads.max()))


def _height_of_rounding(entries: ClusterFeatures, is_ward: bool) -> float:
    """The same for repeated rows, which may stand for an interval as wide as the finest step."""
    steps = np.diff(np.sort(entries.means, axis=0), axis=0)
    weight = entries.weights.max() if is_ward else 1
    return float(steps[steps > 0].min() * np.sqrt(weight / 8))


def _separation(merges: np.ndarray, entries: ClusterFeatures, k: int) -> float:
    """Return Ashman's D for the two of k clusters that merge next."""
    labels, coarser = (dendrogram.cut_at_count(merges, count) for count in (k, k - 1))
    parents = np.empty(k, dtype=np.intp)
    parents[labels] = coarser
    pair = [entries[labels == c] for c in np.flatnonzero(np.bincount(parents)[parents] == 2)]
    centres = [side.total().means[0] for side in pair]
    distance = np.linalg.norm(centres[0] - centres[1])
    direction, variance = (centres[0] - centres[1]) / (distance or 1), 0.0
    for side, centre in zip(pair, centres, strict=True):
        along = np.square((side.means - centre) @ direction)
        variance += np.average(along + side.radii**2 / side.n_features, weights=side.weights) / 2
    return float(distance / np.sqrt(variance)) if variance else np.inf


def _looks_like_one_group(merges: np.ndarray, entries: ClusterFeatures, n_rows: int) -> bool:
    """Whether fine clusters explain no more than they could of a Gaussian with this covariance.

    That bound is Shannon's: k clusters carry at most log k nats, which buy least for a Gaussian.
    """
    k = max(min(len(entries) // 4, n_rows // 32), 2)
    clusters, total = entries.grouped(dendrogram.cut_at_count(merges, k)), entries.total()
    offsets = (entries.means - total.means) * np.sqrt(entries.weights / total.sse)[:, None]
    variances = np.full(entries.n_features, entries.sse.sum() / total.sse[0] / entries.n_features)
    narrow = offsets if offsets.shape[1] <= len(offsets) else offsets.T
    between = np.linalg.eigvalsh(narrow.T @ narrow)[::-1]
    variances[: len(between)] += between
    variances = variances[variances > 0]

    def spare_nats(log_level: float) -> float:
        return np.log(k) - 0.5 * np.maximum(np.log(variances) - log_level, 0).sum()

    level = np.exp(brentq(spare_nats, np.log(variances[0] / k**2) - 1, 1))
    least_left = np.minimum(variances, level).sum()
    left = clusters.sse.sum() / total.sse[0] + (k - 1) / n_rows  # any k clusters explain that much
    return bool(left >= max(1 - _MOST_EXPLAINED * (1 - least_left), _LEAST_LEFT * least_left))
