"""BirchTanimoto's parameters, and its agglomeration to a number of clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from birch import _checks
from birch._cluster import dendrogram
from birch._cluster.fingerprints.model import Fingerprints
from birch._cluster.numbering import warn_of_few
from birch._core.bindings import py_bits
from birch._core.bindings.py_index import PointIndex
from birch._input.rows import Rows
from birch._input.sources import Outlook
from birch._summary.features import ClusterFeatures
from birch._summary.tree import CFTree

# Ward's linkage takes about a second on so many groups of 2,048 bits. More are pooled first.
_LINKED_ENTRIES, _ENTRIES_PER_CLUSTER = 4096, 4


@dataclass(frozen=True)
class Similarity:
    min_similarity: float
    n_clusters: int | None
    packed: Any

    covariance, refine_passes, checks_itself = "spherical", 0, False
    shows_the_tree, takes_tails = True, False

    @property
    def follows(self) -> bool:
        return self.n_clusters is not None

    def check(self) -> None:
        _checks.share("min_similarity", self.min_similarity)
        if self.n_clusters is not None:
            _checks.integer("n_clusters", self.n_clusters)
        if not _checks.is_auto(self.packed):
            _checks.flag("packed", self.packed)

    def default_budget(self, outlook: Outlook) -> dict[str, Any]:
        return {}

    def tree_width(self, rows: Rows) -> int:
        is_packed = rows.look_packed() if _checks.is_auto(self.packed) else self.packed
        return rows.n_features * (8 if is_packed else 1)

    def fit(self, tree: CFTree, features: Any, n_threads: int, rereading: Any) -> Fingerprints:
        if (n_entries := tree.n_subclusters) == 0:
            raise ValueError("There are no rows to cluster.")
        k, merged = self.n_clusters, None
        if k is not None and k > n_entries:
            warn_of_few(n_entries, k)
        if k is not None and k < n_entries:
            merged = _agglomerated(tree, k, n_threads)
        return Fingerprints(tree, tree._handle.revision, merged)


def _agglomerated(tree: CFTree, k: int, n_threads: int) -> np.ndarray:
    """Return each subcluster's cluster. The clusters are numbered by their first subclusters."""
    with tree._numbered_table() as table:
        pools = _pools(table, max(_LINKED_ENTRIES, _ENTRIES_PER_CLUSTER * k), n_threads)
        features = as_points(table, pools)
    merges = dendrogram.linkage_matrix(features, "ward", n_threads)
    labels = dendrogram.cut_at_count(merges, k)[pools]
    return np.argsort(np.argsort(np.unique(labels, return_index=True)[1]))[labels]


def as_points(table: np.ndarray, labels: np.ndarray) -> ClusterFeatures:
    """Return the Euclidean feature of the rows with each label."""
    sizes, shares = py_bits.bit_shares(table, labels)
    return ClusterFeatures(sizes, shares, sizes * np.einsum("ij,ij->i", shares, 1 - shares))


def most_similar(table: np.ndarray, others: np.ndarray, n_threads: int) -> np.ndarray:
    """Return, for each entry, the other whose centroid is the most similar to its own."""
    index = PointIndex(others[:, py_bits.CENTROID_COLUMN :], are_bits=True)
    centroids = np.ascontiguousarray(table[:, py_bits.CENTROID_COLUMN :])
    return index.nearest(centroids, n_threads)[0].astype(np.intp)


def _pools(table: np.ndarray, most: int, n_threads: int) -> np.ndarray:
    """Pool the subclusters around the heaviest ones, each with the most similar of those."""
    if len(table) <= most:
        return np.arange(len(table))
    heavy = np.argsort(-table[:, 0], kind="stable")[:most]
    pools = most_similar(table, table[heavy], n_threads)
    pools[heavy] = np.arange(most)
    return pools
