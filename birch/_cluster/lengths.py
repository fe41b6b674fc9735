"""A length that the user names for phase 3, and how fine the summary must be to keep it."""

import math
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.base import clone

from birch import _checks
from birch._cluster.nearest import nearest_with_squares
from birch._core.bindings import py_arrays
from birch._summary.features import ClusterFeatures
from birch._summary.options import DEFAULT_SUBCLUSTERS
from birch._summary.tree import CFTree

_ENTRIES_PER_BALL = 16  # in the volume that the length spans, so that phase 3 has a choice
_LARGEST_THRESHOLD = 1e150  # that a tree takes
_MANY_LINKS = 1 << 24  # which take DBSCAN 128 MiB
_TRIAL_ENTRIES = 512  # whose links tell about how many there are in all
_LINKED_SPREAD = 1.2  # lengths: entries whose rows lie this far apart on average have some nearer
# Under these a clusterer's eps is in the data's units.
_LENGTH_METRICS = (
    *("euclidean", "l2", "minkowski", "manhattan", "l1", "cityblock"),
    *("chebyshev", "haversine"),
)


def to_chord(length: float | None, metric: str) -> float | None:
    return length and math.sqrt(py_arrays.square_of(length, metric))


def from_chord(chord: float, metric: str) -> float:
    return chord if metric == "euclidean" else float(py_arrays.lengths_of(chord**2, metric))


def clusterer_in_chords(clusterer: Any, metric: str) -> Any:
    """A clusterer sees points on the sphere, so one with an ``eps`` must measure chords."""
    if not isinstance(getattr(clusterer, "eps", None), Real):
        return clusterer
    own_metric = getattr(clusterer, "metric", "euclidean")
    if own_metric not in ("euclidean", "minkowski", metric):
        raise ValueError(
            f"With metric={metric!r}, the clusterer's eps is a length of that metric. Leave the "
            f"clusterer's own metric at its default, not {own_metric!r}."
        )
    changes = {"metric": "euclidean"} if own_metric == metric else {}
    return clone(clusterer).set_params(eps=to_chord(clusterer.eps, metric), **changes)


class Fineness(NamedTuple):
    """Shares of the length. A row joins within T of a mean, so a diameter stays below √2·T."""

    threshold: float  # the most that T starts at
    diameter: float  # of an entry, above which the length is not kept


# An entry need only be narrower than a cluster, with some room for the merging of trees.
SPREAD = Fineness(0.6, 1.0)
# The means of neighbouring entries lie up to 2·T apart, and must still be linked.
LINK = Fineness(0.45, 0.75)
# A cluster's rows reach about T beyond its entries' means, at either end.
WIDTH = Fineness(1 / 40, 1 / 14)


class Length(NamedTuple):
    name: str
    value: float
    fineness: Fineness

    @classmethod
    def of_clusterer(cls, clusterer: Any) -> Self | None:
        eps, metric = getattr(clusterer, "eps", None), getattr(clusterer, "metric", "euclidean")
        if isinstance(eps, Real) and float(eps) > 0 and metric in _LENGTH_METRICS:
            return cls("eps", float(eps), LINK)
        return None

    def tree_options(self, options: dict[str, Any], n_features: int) -> dict[str, Any]:
        """Start a tree that has no threshold at one that keeps the length."""
        share = min(_ENTRIES_PER_BALL ** (-1 / n_features), self.fineness.threshold)
        absorption = options["absorption"]
        if _checks.is_auto(absorption):
            absorption = "euclidean"
        elif absorption == "radius":  # which lets a diameter reach 2·T
            share /= math.sqrt(2)
        threshold = min(share * self.value, _LARGEST_THRESHOLD)
        return options | {"threshold": threshold, "absorption": absorption}

    def check(self, entries: ClusterFeatures) -> None:
        # Below a weight of 2 a diameter is only a convention, which overstates it.
        widest = np.where(
            entries.weights >= 2, entries.diameters, math.sqrt(2) * entries.radii
        ).max()
        if widest > self.fineness.diameter * self.value:
            raise ValueError(
                f"The subclusters are too wide to keep {self.name}: the widest has "
                f"{widest / self.value if self.value else math.inf:.3g} times that length as its "
                f"diameter, and the limit is {self.fineness.diameter:.2g}. Raise or drop "
                "max_subclusters, memory_limit and condense_to, and build the tree anew with "
                f"{self.name} set from the first row. Or give a threshold, which is trusted."
            )

    def coarser(self, tree: CFTree, fine: ClusterFeatures, n_threads: int) -> ClusterFeatures:
        """Condense densely linked entries, if that leaves the same groups linked.

        In a group of wide rows all lie about equally far apart. A length that links them is then
        too short to summarise them, and links each to all the others.
        """
        if self.fineness is not LINK or len(fine) ** 2 < _MANY_LINKS:
            return fine
        trial = np.ascontiguousarray(fine.means[:: len(fine) // _TRIAL_ENTRIES])
        n_links = np.sum(py_arrays.squared_distances(trial, trial, n_threads) <= self.value**2)
        if (n_links - len(trial)) * (len(fine) / len(trial)) ** 2 < _MANY_LINKS:
            return fine
        coarse = tree.condense(DEFAULT_SUBCLUSTERS).subclusters()
        means, reaches = np.ascontiguousarray(coarse.means), np.zeros(len(coarse))
        owners, squares = nearest_with_squares(fine.means, means, n_threads)
        np.maximum.at(reaches, owners, np.sqrt(squares))
        apart = np.sqrt(py_arrays.squared_distances(means, means, n_threads))
        spreads = np.hypot(apart, np.hypot.outer(coarse.radii, coarse.radii))  # D2
        sure = (apart <= self.value) & (spreads <= _LINKED_SPREAD * self.value)
        possible = apart <= self.value + np.add.outer(reaches, reaches)
        n_groups = {connected_components(links, directed=False)[0] for links in (sure, possible)}
        return coarse if len(n_groups) == 1 and sure.diagonal().all() else fine
