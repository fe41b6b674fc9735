"""Phases 2 and 3 of the paper: condense the summary, agglomerate it, and cut the dendrogram."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from birch import _checks
from birch._cluster import dendrogram, lengths, passes
from birch._cluster.centres import Centres, Hierarchy
from birch._cluster.count import find_count
from birch._cluster.improving import improve, in_metric
from birch._cluster.nearest import nearest
from birch._cluster.numbering import close_holes
from birch._core.bindings import py_arrays
from birch._input.sources import Outlook
from birch._summary.features import ClusterFeatures
from birch._summary.tree import CFTree

# What condense_to="auto" leaves for the linkage. Refinement repairs a coarse start, so it can do
# with few entries; but up to the paper's 1,000 the dendrogram that is shown is the whole one.
# To find a count takes several entries for each of an unknown number of clusters.
_REFINED_ENTRIES, _UNREFINED_ENTRIES, _COUNTED_ENTRIES = 256, 4096, 16_384
_NEVER_CONDENSED = 1000
_COUNTED_SUBCLUSTERS = 4096  # the budget for n_clusters="auto": it shows up to 1,000 groups or so
_ENTRIES_PER_CLUSTER = 5  # with fewer, condensing itself would decide the clusters
_LEAVES_PER_CLUSTER = 8  # leaves are looser than condensed entries, so it takes more of them
# Among many entries these linkages need a height to stop at: so many times max_diameter. A round
# Gaussian of a few hundred rows is three diameters wide.
_HEIGHT_PER_DIAMETER = {"single": 1, "complete": 3}


@dataclass(frozen=True)
class Agglomeration:
    """Birch's parameters for these phases. A change in one of the repr renumbers the clusters."""

    n_clusters: Any
    linkage: str
    max_diameter: float | None
    distance_threshold: float | None
    condense_to: Any
    refine_passes: Any
    outlier_radius_factor: float | None = field(repr=False)
    threshold: float | None = field(default=None, repr=False)  # the tree's, if the user gave it

    covariance = "spherical"

    def check(self) -> None:
        k = self.n_clusters
        is_count = _checks.is_integer(k) and k >= 1
        if not (is_count or k is None or _checks.is_auto(k) or hasattr(k, "fit_predict")):
            raise ValueError(
                f"n_clusters must be a positive integer, 'auto', None or a clusterer, not {k!r}."
            )
        _checks.choice("linkage", self.linkage, dendrogram.LINKAGES)
        bounds = {"max_diameter": self.max_diameter, "distance_threshold": self.distance_threshold}
        stops = {name: bound for name, bound in bounds.items() if bound is not None}
        for name, bound in stops.items():
            _checks.number(name, bound)
            if k is not None or len(stops) > 1:
                raise ValueError(f"{name} needs n_clusters=None, and no other rule to stop by.")
        if not (self.condense_to is None or _checks.is_auto(self.condense_to)):
            _checks.integer("condense_to", self.condense_to, self.expected_clusters)
        passes.check_passes(self.refine_passes)
        if self.outlier_radius_factor is not None:
            _checks.number("outlier_radius_factor", self.outlier_radius_factor, positive=True)

    @property
    def expected_clusters(self) -> int:
        k = getattr(self.n_clusters, "n_clusters", self.n_clusters)
        return int(k) if _checks.is_integer(k) else 1

    @property
    def length(self) -> lengths.Length | None:
        """The length that the user named, if any. Ward's heights are not lengths."""
        if self.max_diameter is not None:
            return lengths.Length("max_diameter", self.max_diameter, lengths.SPREAD)
        if self.distance_threshold and self.linkage != "ward":
            fineness = {"single": lengths.LINK, "complete": lengths.WIDTH}.get(self.linkage)
            return lengths.Length(
                "distance_threshold", self.distance_threshold, fineness or lengths.SPREAD
            )
        return lengths.Length.of_clusterer(self.n_clusters)

    def adjusted_options(self, options: dict[str, Any], n_features: int) -> dict[str, Any]:
        metric = _checks.choice("metric", options["metric"], py_arrays.METRIC_CODES)
        length = self._in_chords(metric).length
        if length is None or options["threshold"] is not None:
            return options
        options = length.tree_options(options, n_features)
        return options | {"threshold": lengths.from_chord(options["threshold"], metric)}

    def _in_chords(self, metric: str) -> Self:
        """Return the method with its lengths as distances between points on the sphere."""
        if metric == "euclidean":
            return self
        return replace(
            self,
            n_clusters=lengths.clusterer_in_chords(self.n_clusters, metric),
            max_diameter=lengths.to_chord(self.max_diameter, metric),
            distance_threshold=lengths.to_chord(self.distance_threshold, metric),
        )

    def default_budget(self, outlook: Outlook) -> dict[str, Any]:
        if self.length is not None:
            return {}
        if _checks.is_auto(self.n_clusters):
            return {"max_subclusters": _COUNTED_SUBCLUSTERS}
        return passes.budget_for(self.expected_clusters, outlook)

    @property
    def checks_itself(self) -> bool:
        is_ward_by_count = self.linkage == "ward" and _checks.is_integer(self.n_clusters)
        return is_ward_by_count and _checks.is_auto(self.refine_passes)

    @property
    def shows_the_tree(self) -> bool:
        is_moved = passes.moving_passes(self.refine_passes) > 0
        return self._keeps_subclusters and self.outlier_radius_factor is None and not is_moved

    @property
    def follows(self) -> bool:
        """A length is a promise about every row, and a clusterer may make any."""
        is_counted = _checks.is_auto(self.n_clusters) and not self._is_refined
        return is_counted or _checks.is_integer(self.n_clusters)

    @property
    def _refines_a_count(self) -> bool:
        return self._is_refined and _checks.is_integer(self.n_clusters)

    @property
    def takes_tails(self) -> bool:
        """A tail joins its nearest clusters whatever the distance, which a threshold forbids."""
        return self._refines_a_count or (self._keeps_subclusters and self.threshold is None)

    @property
    def _keeps_subclusters(self) -> bool:
        return self.n_clusters is self.max_diameter is self.distance_threshold is None

    @property
    def _is_refined(self) -> bool:
        return self.checks_itself if _checks.is_auto(self.refine_passes) else self.refine_passes > 0

    def fit(
        self,
        tree: CFTree,
        fine: ClusterFeatures,
        n_threads: int,
        rereading: passes.Rereading | None,
    ) -> Centres:
        labels, hierarchy = np.arange(len(fine)), Hierarchy()
        if not self._keeps_subclusters:
            labels, hierarchy = self._in_chords(tree.metric)._label_subclusters(
                tree, fine, n_threads
            )
        model = Centres.of(
            fine,
            labels,
            tree.outliers(),
            n_threads,
            n_wanted=self.n_clusters if _checks.is_integer(self.n_clusters) else None,
            labels_by_subcluster=not self._is_refined,
            radius_factor=self.outlier_radius_factor,
            hierarchy=hierarchy,
            metric=tree.metric,
            has_centres=self._is_refined or not (self.follows and self.linkage == "single"),
        )
        if rereading is None:
            return model
        if self.checks_itself:
            has_noise = tree.outlier_weight_ratio is not None
            return passes.check_against_rows(model, rereading, has_noise=has_noise)
        return passes.take_steps(model, rereading, passes.moving_passes(self.refine_passes))

    def _label_subclusters(
        self, tree: CFTree, subclusters: ClusterFeatures, n_threads: int
    ) -> tuple[np.ndarray, Hierarchy]:
        fine = self._without_noise(subclusters, tree)
        entries, merges = self._start(tree, fine, fine is subclusters, n_threads)
        labels, hierarchy = self._cut(entries, merges, tree.n_samples)
        if entries is not fine and self._entry_limit(len(fine)) is None and self._refines_a_count:
            hierarchy = Hierarchy(fine, is_put_off=True)
        if self._is_refined and labels.max() >= 0:
            run = improve(fine, entries.grouped(labels), n_threads)
            entries, labels = fine, in_metric(run, fine, tree.metric, n_threads).labels
            if fine is not subclusters:  # the light entries join the nearest centre
                entries, labels = fine.grouped(labels), np.arange(labels.max() + 1)
        if entries is not subclusters:
            labels = _extend_labels(labels, entries.means, subclusters.means, n_threads)
        return labels, hierarchy

    def _without_noise(self, features: ClusterFeatures, tree: CFTree) -> ClusterFeatures:
        """Leave out the entries that the tree would call light, unless too few would stay."""
        if tree.outlier_weight_ratio is None:
            return features
        heavy = features[features.weights >= tree.outlier_weight_ratio * features.weights.mean()]
        return heavy if len(heavy) >= self.expected_clusters else features

    def _entry_limit(self, n_entries: int) -> int | None:
        if not _checks.is_auto(self.condense_to):
            return self.condense_to
        if _checks.is_auto(self.n_clusters):
            return _COUNTED_ENTRIES
        # A bound on the clusters' size, or a clusterer's scale, may lie below a condensed T.
        if n_entries <= _NEVER_CONDENSED or not _checks.is_integer(self.n_clusters):
            return None
        least = _REFINED_ENTRIES if self._is_refined else _UNREFINED_ENTRIES
        return max(least, _ENTRIES_PER_CLUSTER * self.n_clusters)

    def _start(
        self, tree: CFTree, fine: ClusterFeatures, is_whole_tree: bool, n_threads: int
    ) -> tuple[ClusterFeatures, np.ndarray | None]:
        """Phase 2: return the entries for phase 3, and the dendrogram if a linkage makes one."""
        limit, entries = self._entry_limit(len(fine)), fine
        may_pool = is_whole_tree and self._refines_a_count and _checks.is_auto(self.condense_to)
        most_pools = limit or _REFINED_ENTRIES
        if may_pool and self.linkage == "ward" and len(fine) > most_pools:
            start = _start_from_leaves(tree, fine, self.n_clusters, most_pools, n_threads)
            if start is not None:
                return start
        if limit is not None and len(fine) > limit:
            coarse = self._without_noise(tree.condense(limit).subclusters(), tree)
            # Ties, or outliers set aside, can take a tree far below the size that it aimed at.
            entries = coarse if self.expected_clusters <= len(coarse) <= len(fine) else fine
        if self.length is not None and (self.threshold is None or tree.n_rebuilds):
            self.length.check(entries)
            if is_whole_tree and _checks.is_auto(self.condense_to):
                entries = self.length.coarser(tree, entries, n_threads)
        if hasattr(self.n_clusters, "fit_predict"):
            return entries, None
        return entries, self._link(entries, n_threads)

    def _link(self, entries: ClusterFeatures, n_threads: int) -> np.ndarray:
        bound, may_stop = self.distance_threshold or 0.0, bool(self.distance_threshold)
        if self.max_diameter is not None:
            bound = self.max_diameter * _HEIGHT_PER_DIAMETER.get(self.linkage, 1)
            may_stop = self.linkage in _HEIGHT_PER_DIAMETER
        is_start = self._refines_a_count
        return dendrogram.linkage_matrix(
            entries, self.linkage, n_threads, bound=bound, may_stop=may_stop, is_start=is_start
        )

    def _cut(
        self, entries: ClusterFeatures, merges: np.ndarray | None, n_rows: int
    ) -> tuple[np.ndarray, Hierarchy]:
        """Phase 3."""
        if merges is None:
            clusterer, labels = _labels_from_clusterer(self.n_clusters, entries)
            return labels, Hierarchy(entries, clusterer=clusterer)
        strength = None
        if self.max_diameter is not None:
            labels = dendrogram.cut_at_diameter(merges, entries, self.max_diameter)
        elif self.distance_threshold is not None:
            labels = dendrogram.cut_at_height(merges, self.distance_threshold)
        elif _checks.is_auto(self.n_clusters):
            k, strength = find_count(merges, entries, self.linkage, n_rows)
            labels = dendrogram.cut_at_count(merges, k)
        else:
            labels = dendrogram.cut_at_count(merges, min(self.n_clusters, len(entries)))
        return labels, Hierarchy(entries, merges, gap_strength=strength)


def _start_from_leaves(
    tree: CFTree, fine: ClusterFeatures, k: int, limit: int, n_threads: int
) -> tuple[ClusterFeatures, np.ndarray] | None:
    """Pool each leaf into one entry, which costs less than condensing. Return None if it won't do.

    A leaf may hold groups that lie far apart. It is left unpooled if pooling it would cost more
    than the first merge that Ward's cut refuses.
    """
    sizes = tree._leaf_sizes()
    if not _LEAVES_PER_CLUSTER * k <= len(sizes) <= limit:
        return None
    leaves = np.repeat(np.arange(len(sizes)), sizes)
    pools = fine.grouped(leaves)
    merges = dendrogram.linkage_matrix(pools, "ward", n_threads)
    refused = merges[1 - k, 2] ** 2 / 2 if k > 1 else np.inf
    is_loose = pools.sse - np.bincount(leaves, fine.sse) > refused
    if not is_loose.any():
        return pools, merges
    if len(sizes) + np.sum(sizes[is_loose] - 1) > limit:
        return None
    pools = ClusterFeatures.concatenate([pools[~is_loose], fine[is_loose[leaves]]])
    return pools, dendrogram.linkage_matrix(pools, "ward", n_threads)


def _labels_from_clusterer(clusterer: Any, features: ClusterFeatures) -> tuple[Any, np.ndarray]:
    """Return a fitted copy of the clusterer, and its labels: from 0 up, or -1 for noise."""
    clusterer = clone(clusterer)
    takes_weights = has_fit_parameter(clusterer, "sample_weight")
    counts_rows = any(hasattr(clusterer, size) for size in ("min_cluster_size", "min_samples"))
    if counts_rows and not takes_weights and features.weights.max() > 1:
        warnings.warn(
            f"{type(clusterer).__name__} takes no weights, so it counts a subcluster as one row, "
            "and its sizes and densities are wrong. Use birch.BirchHDBSCAN, which counts the rows.",
            stacklevel=2,
        )
    weights = {"sample_weight": features.weights.copy()} if takes_weights else {}
    labels = clusterer.fit_predict(features.means.copy(), **weights)
    return clusterer, close_holes(np.asarray(labels))


def _extend_labels(
    labels: np.ndarray, labelled: np.ndarray, points: np.ndarray, n_threads: int
) -> np.ndarray:
    """Give each point the label of the nearest labelled point, and keep every cluster alive."""
    extended = labels[nearest(points, labelled, n_threads)]
    lost = np.flatnonzero(~np.isin(labels, extended))
    extended[nearest(labelled[lost], points, n_threads)] = labels[lost]
    return close_holes(extended)
