"""What updates keep of an earlier clustering."""

import math
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from birch._cluster.density.model import Density
from birch._cluster.fingerprints.model import Fingerprints
from birch._cluster.mixture.model import Mixture
from birch._cluster.updates.changes import Chance
from birch._summary.features import ClusterFeatures
from birch._summary.tree import CFTree

FEWEST_HELD_ROWS = 2048  # effective ones; among fewer, even a large change could be chance
_ROWS_PER_HALF_LIFE = 2 / math.log(2)  # (Σw)² / Σw², for weights that fade


def effective_rows(tree: CFTree) -> float:
    """Return how many rows of equal weight would say as much as those of the tree."""
    return min(tree.n_samples, _ROWS_PER_HALF_LIFE * (tree.half_life or math.inf))


def is_map(model: Any) -> bool:
    """Whether it labels a row by its nearest subcluster, rather than by centres or Gaussians."""
    return not isinstance(model, Mixture) and model.labels_by_subcluster


def start_of(model: Any) -> Any:
    """Return the Gaussians, the centres, or the map as it was made."""
    if isinstance(model, Mixture):
        return model.gaussians
    if isinstance(model, Density):
        return replace(model, labelled_rows=None, latest=None)
    return (model.guide or model) if is_map(model) else model.means


class Anchor(NamedTuple):
    """It counts while the method is still the same."""

    method: str
    start: Any  # centres, Gaussians, a map, or the cluster of each subcluster of bits
    clusters: ClusterFeatures  # as they were when the clustering took over
    n_rows: float  # effective ones, at that time
    rival: Any = None  # the fresh map that was last turned down
    n_rivals: int = 0  # how many anchors in a row have had much that one

    @classmethod
    def of(cls, model: Any, method: Any, tree: CFTree) -> Self:
        return cls(repr(method), start_of(model), model.clusters, effective_rows(tree))

    @classmethod
    def of_bits(cls, model: Fingerprints, method: Any) -> Self | None:
        """Only the sizes of such clusters are kept. Under a budget, nothing is worth keeping."""
        if model.merged is None or not model.tree._is_numbered:
            return None
        sizes = np.bincount(model.merged, model.tree._by_number().weights)
        clusters = ClusterFeatures(sizes, np.zeros((len(sizes), 1)))
        return cls(repr(method), model.merged, clusters, model.tree.n_samples)


class Trial(NamedTuple):
    """An anchor against a fresh clustering of the tree."""

    anchor: Anchor
    fresh: Any
    tree: CFTree
    method: Any
    patience: float  # a factor on the margin by which the fresh one must win
    n_threads: int

    @property
    def n_rows(self) -> float:
        return effective_rows(self.tree)

    @property
    def chance(self) -> Chance:
        return Chance.between(self.anchor.n_rows, self.n_rows, self.fresh.subclusters.weights)

    @property
    def luck(self) -> float:
        """1/n for a tree that fades. In any other, more rows make a fresh run truly better."""
        return 0 if self.tree.half_life is None else 1 / self.n_rows
