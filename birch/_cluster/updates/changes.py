"""Whether the rows have changed since an earlier clustering, by more than chance would have them.

The same regions are weighed then and now. A birth or a death shows in their shares of the weight,
and a drift in their means.
"""

from typing import NamedTuple

import numpy as np

from birch._summary.features import ClusterFeatures

_DEVIATIONS = 5  # the test is repeated for each region and each batch, so false alarms must be rare
# A subcluster on a border counts whole for one side, and each rebuild deals those out anew. In
# grains, this adds so much variance to a share, which may be all border, and to a mean.
_GRAINS_PER_SHARE, _GRAINS_PER_MEAN = 2, 0.5
_WIDEST_ERROR = 0.4  # in radii; a region whose mean is less sure has too few rows to have a radius


class Chance(NamedTuple):
    """What limits the precision with which two summaries can be compared."""

    sampling: float  # 1/n of one plus 1/n of the other
    grain: float  # the share of the weight that the typical row's subcluster holds

    @classmethod
    def between(cls, n_then: float, n_now: float, weights: np.ndarray | None = None) -> Chance:
        """The grain is a median, so that a new group in one heavy subcluster cannot hide itself."""
        sampling = 1 / n_then + 1 / n_now
        if weights is None:
            return cls(sampling, 0)
        shares = np.sort(weights) / weights.sum()
        return cls(sampling, float(shares[np.searchsorted(shares.cumsum(), 0.5)]))


def shares_have_changed(then: np.ndarray, now: np.ndarray, chance: Chance) -> bool:
    old, new = then / then.sum(), now / now.sum()
    of_borders = _GRAINS_PER_SHARE * chance.grain * np.minimum(old, new)
    variances = chance.sampling * (old + new) / 2 + of_borders
    return bool(np.any(np.square(new - old) > _DEVIATIONS**2 * variances))


def have_changed(then: ClusterFeatures, now: ClusterFeatures, chance: Chance) -> bool:
    """Compare the features of the same regions, which may be empty."""
    if shares_have_changed(then.weights, now.weights, chance):
        return True
    least = np.minimum(*(side.weights / side.weights.sum() for side in (then, now)))
    variance = chance.sampling + _GRAINS_PER_MEAN * chance.grain
    is_sure = variance < _WIDEST_ERROR**2 * least
    then, now = then[is_sure], now[is_sure]
    errors = np.maximum(then.radii, now.radii) * np.sqrt(variance / least[is_sure])
    return bool(np.any(np.linalg.norm(now.means - then.means, axis=1) > _DEVIATIONS * errors))
