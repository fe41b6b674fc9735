"""The fitted models of Birch and BirchKMeans."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from birch._cluster import dendrogram
from birch._cluster.labelling import CentreModel, Placed, costs_of
from birch._cluster.nearest import nearest, nearest_with_squares
from birch._cluster.numbering import distinct_labels
from birch._input.rows import Rows
from birch._summary.features import ClusterFeatures
from birch._summary.tree import CFTree


@dataclass(frozen=True)
class Hierarchy:
    """What phase 3 of Birch saw and did."""

    features: ClusterFeatures | None = None
    known_merges: np.ndarray | None = None
    clusterer: Any = None
    gap_strength: float | None = None
    is_put_off: bool = False  # Ward's dendrogram of the features is made when it is first read

    @cached_property
    def merges(self) -> np.ndarray | None:
        if self.is_put_off and self.features is not None:
            return dendrogram.linkage_matrix(self.features, "ward", 1)
        return self.known_merges


@dataclass(frozen=True, eq=False)
class Centres(CentreModel):
    subclusters: ClusterFeatures
    subcluster_labels: np.ndarray
    clusters: ClusterFeatures
    inertia: float  # of the points, from the features
    labels_by_subcluster: bool = False
    radius_factor: float | None = None
    n_iter: int = 0
    hierarchy: Hierarchy = field(default_factory=Hierarchy)
    metric: str = "euclidean"
    row_inertia: float | None = None  # in the metric's terms, if all the rows were labelled
    is_behind: bool = False  # the subclusters lack the last rows, which the clusters have
    guide: Centres | None = None
    has_centres: bool = True  # by which clusters can be told apart; rings share theirs

    has_own_means = True

    @classmethod
    def of(
        cls,
        subclusters: ClusterFeatures,
        labels: np.ndarray,
        outliers: ClusterFeatures,
        n_threads: int,
        n_wanted: int | None = None,
        **details: Any,
    ) -> Self:
        """Make the model in which the subclusters have these labels, or with `n_wanted` the
        distinct ones."""
        is_each_alone = labels[-1] == len(labels) - 1 and (labels == np.arange(len(labels))).all()
        clusters = subclusters if is_each_alone else subclusters.grouped(labels)
        if n_wanted is not None:
            distinct = distinct_labels(labels, clusters.means, n_wanted)
            if distinct is not labels:
                labels, clusters = distinct, subclusters.grouped(distinct)
        inertia = clusters.sse.sum()
        for noise in outliers, subclusters._like(subclusters._table[labels < 0]):
            if len(noise):
                squares = nearest_with_squares(noise.means, clusters.means, n_threads)[1]
                inertia += np.sum(noise.sse + noise.weights * squares)
        return cls(subclusters, labels, clusters, float(inertia), **details)

    @property
    def shown_inertia(self) -> float:
        if self.row_inertia is not None or self.metric == "euclidean":
            return self.inertia if self.row_inertia is None else self.row_inertia
        of_noise = costs_of(max(self.inertia - self.clusters.sse.sum(), 0), self.metric)
        return float(self.clusters._shown_in(self.metric).sse.sum() + of_noise)

    def regrouped(self, labels: np.ndarray, clusters: ClusterFeatures) -> Self:
        inertia = self.inertia - self.clusters.sse.sum() + clusters.sse.sum()
        return replace(self, subcluster_labels=labels, clusters=clusters, inertia=inertia)

    def caught_up(self, subclusters: ClusterFeatures, n_threads: int) -> Self:
        labels = nearest(subclusters.means, self.means, n_threads)
        return replace(self, subclusters=subclusters, subcluster_labels=labels, is_behind=False)

    def renumbered(self, numbers: np.ndarray) -> Self:
        if self.clusters is self.subclusters:
            clusters = self.clusters[np.argsort(numbers)]
            return replace(self, subclusters=clusters, clusters=clusters)
        labels = np.append(numbers, -1)[self.subcluster_labels]  # -1 stays
        return replace(self, subcluster_labels=labels, clusters=self.clusters[np.argsort(numbers)])


@dataclass(frozen=True, eq=False)
class TreeCentres(CentreModel):
    """Each entry of a numbered tree is a cluster. Nothing is copied until it is asked for."""

    tree: CFTree
    revision: int  # of the tree, for which the model stands
    row_inertia: float | None = None

    labels_by_subcluster, radius_factor, n_iter, hierarchy = False, None, 0, Hierarchy()
    is_behind = False

    @property
    def metric(self) -> str:  # type: ignore[override]
        return self.tree.metric

    @property
    def n_clusters(self) -> int:
        return self.tree.n_subclusters

    @cached_property
    def clusters(self) -> ClusterFeatures:  # type: ignore[override]
        return self.tree._on_points()._by_number()

    @property
    def subclusters(self) -> ClusterFeatures:  # type: ignore[override]
        return self.clusters

    @cached_property
    def subcluster_labels(self) -> np.ndarray:  # type: ignore[override]
        return np.arange(len(self.clusters))

    @property
    def shown_inertia(self) -> float:
        if self.row_inertia is not None:
            return self.row_inertia
        return float(self.clusters._shown_in(self.metric).sse.sum())

    def place(self, rows: Rows, with_squares: bool, out: Any = None) -> Iterator[Placed]:
        joined = rows.joined if rows.n_rows == self.tree.n_samples else None
        # A row that is alone in its subcluster is that one's centre, and needs no search.
        is_asked = None if joined is None else np.bincount(joined)[joined] > 1
        for chunk in rows.chunks():
            labels = np.empty(len(chunk.X), dtype=np.intp) if out is None else out[chunk.span]
            squares, asked = np.zeros(len(labels)), np.s_[:]
            if joined is not None and is_asked is not None:
                labels[:], asked = joined[chunk.span], is_asked[chunk.span]
            labels[asked], squares[asked] = self.tree._nearest(
                chunk.X[asked], rows.n_threads, rows.n_rows
            )
            yield Placed(chunk, labels, squares)

    def nearest_subclusters(self, rows: Rows) -> np.ndarray:
        return self.predict(rows)

    def detached(self) -> Centres:
        """Return the model as it is now, without its tree."""
        clusters = self.clusters
        inertia = float(clusters.sse.sum())
        return Centres(clusters, self.subcluster_labels, clusters, inertia, metric=self.metric)
