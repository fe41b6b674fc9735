"""What updates keep of an earlier clustering."""

import math
from dataclasses import replace
from typing import Any, NamedTuple, Self

from birch._cluster.density.model import Density
from birch._cluster.mixture.model import Mixture
from birch._cluster.updates.changes import Chance
from birch._summary.features import ClusterFeatures
from birch._summary.tree import CFTree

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
    start: Any  # centres, Gaussians or a map
    clusters: ClusterFeatures  # as they were when the clustering took over
    n_rows: float  # effective ones, at that time
    rival: Any = None  # the fresh map that was last turned down
    n_rivals: int = 0  # how many anchors in a row have had much that one

    @classmethod
    def of(cls, model: Any, method: Any, tree: CFTree) -> Self:
        return cls(repr(method), start_of(model), model.clusters, effective_rows(tree))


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
        return Chance.between(self.anchor.n_rows, self.n_rows, self.fresh.subclusters)

    @property
    def luck(self) -> float:
        """1/n for a tree that fades. In any other, more rows make a fresh run truly better."""
        return 0 if self.tree.half_life is None else 1 / self.n_rows
