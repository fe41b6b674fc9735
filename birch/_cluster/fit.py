"""The steps of a fit, whatever the method and wherever the rows lie."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from birch import _checks
from birch._cluster.centres import TreeCentres
from birch._cluster.fingerprints.model import Fingerprints
from birch._cluster.numbering import Numbering, numbered
from birch._cluster.passes import Rereading, moving_passes
from birch._cluster.updates.anchors import Anchor
from birch._core.bindings import py_arrays
from birch._input.columns import Columns
from birch._input.rows import Rows
from birch._input.sample import Sample
from birch._input.sources import ArraySource, Outlook, Source
from birch._summary.features import ClusterFeatures
from birch._summary.tree import CFTree

# Below these, products of weights and squared distances vanish in float64.
_SMALLEST_SCALE, _SMALLEST_WEIGHT = 1e-120, 1e-50
_BYTES_PER_VALUE = 32  # in pages that are two thirds full, their snapshot, and the model
_MOST_HIDDEN_BYTES = 1 << 32


class Model(Protocol):
    """The immutable result of clustering a summary."""

    @property
    def subclusters(self) -> ClusterFeatures: ...
    @property
    def n_clusters(self) -> int: ...
    @property
    def means(self) -> np.ndarray: ...
    @property
    def is_behind(self) -> bool:
        """Whether the subclusters lack the last rows, which the clusters have."""

    def predict(self, rows: Rows) -> np.ndarray: ...
    def labelled(self, rows: Rows, are_all_rows: bool) -> tuple[Self, np.ndarray]: ...


class Method(Protocol):
    """A way to cluster a summary: a dataclass of the estimator's parameters that it needs.

    It may also have ``tree_width(rows)``, if that is not their number of columns;
    ``adjusted_options(options, n_features)``, for the last word on a new tree; and
    ``counts_rows``, if more rows of the same kind make more clusters.
    """

    @property
    def shows_the_tree(self) -> bool:
        """Whether its clusters can be the subclusters as they are."""

    @property
    def follows(self) -> bool:
        """Whether an earlier clustering may be held, or serve as a start."""

    @property
    def takes_tails(self) -> bool:
        """Whether a few more rows can simply join its clusters."""

    @property
    def refine_passes(self) -> Any: ...
    def default_budget(self, outlook: Outlook) -> dict[str, Any]:
        """Return the tree's options for a user who has set no bound."""

    @property
    def covariance(self) -> str:
        """How much of S the tree must keep."""

    @property
    def checks_itself(self) -> bool:
        """Whether `fit` wants a sample of the rows."""

    def check(self) -> None: ...
    def fit(
        self, tree: CFTree, features: Any, n_threads: int, rereading: Rereading | None
    ) -> Any: ...


@dataclass(frozen=True, eq=False)
class Fit[M: Model]:
    """All that an estimator has learnt. Only its tree ever changes, as rows are added."""

    tree: CFTree
    columns: Columns
    model: M | None = None  # None while the tree has rows that were not clustered yet
    labels: np.ndarray | None = None
    numbering: Numbering | None = None
    anchor: Anchor | None = None
    checkpoint: Any = None  # see the updates package for both

    @property
    def is_current(self) -> bool:
        if isinstance(self.model, TreeCentres | Fingerprints):
            return self.model.revision == self.tree._handle.revision
        return self.model is not None

    @property
    def is_behind(self) -> bool:
        return self.model is not None and self.model.is_behind

    def is_shown_by(self, method: Method) -> bool:
        return self.tree._has_bits or (method.shows_the_tree and self.tree._is_numbered)

    def clustered(self, method: Method, n_threads: int, rereading: Rereading | None = None) -> Self:
        """Cluster the tree afresh. Later updates start from the result."""
        if self.tree._has_bits:
            model: Any = method.fit(self.tree, None, n_threads, None)
            return replace(self, model=model, labels=None, anchor=Anchor.of_bits(model, method))
        if self.is_shown_by(method):
            if self.tree._is_small:
                checked_subclusters(self.tree._on_points()._by_number())
            model = TreeCentres(self.tree, self.tree._handle.revision)
            return replace(self, model=model, labels=None, numbering=None)
        model = fresh_model(self.tree, method, n_threads, rereading)
        model, numbering = numbered(model, repr(method), self.numbering, n_threads)
        anchor = Anchor.of(model, method, self.tree) if method.follows else None
        return replace(self, model=model, labels=None, numbering=numbering, anchor=anchor)

    def without_model(self, columns: Columns, anchor: Anchor | None) -> Fit[M]:
        return Fit(self.tree, columns, None, None, self.numbering, anchor, self.checkpoint)

    def caught_up(self, n_threads: int) -> Self:
        """Return the fit with a model that has the tree's present subclusters."""
        model: Any = self.model
        return replace(self, model=model.caught_up(self.tree._on_points().subclusters(), n_threads))

    def labelled(self, rows: Rows) -> Self:
        assert self.model is not None
        are_all_rows = rows.n_rows == self.tree.n_samples and not self.tree._handle.has_faded
        model, labels = self.model.labelled(rows, are_all_rows)
        return replace(self, model=model, labels=labels)

    @cached_property
    def shown_means(self) -> np.ndarray:
        model: Any = self.model
        return self._shown(model.clusters)

    @cached_property
    def shown_subcluster_means(self) -> np.ndarray:
        model: Any = self.model
        is_same = model.subclusters is model.clusters
        return self.shown_means if is_same else self._shown(model.subclusters)

    @cached_property
    def shown_merges(self) -> np.ndarray | None:
        model: Any = self.model
        merges = model.hierarchy.merges
        if merges is None or self.tree.metric == "euclidean":
            return merges
        heights = py_arrays.lengths_of(np.square(merges[:, 2]), self.tree.metric)
        return np.column_stack([merges[:, :2], heights, merges[:, 3]])

    def _shown(self, features: ClusterFeatures) -> np.ndarray:
        """Return a copy in the precision of the rows, which users may change as they like."""
        dtype = np.float32 if self.columns.is_float32 else np.float64
        return np.array(features._shown_in(self.tree.metric).means, dtype, order="C")


def fresh_model(
    tree: CFTree, method: Method, n_threads: int, rereading: Rereading | None = None
) -> Any:
    tree = tree._on_points()
    return method.fit(tree, checked_subclusters(tree.subclusters()), n_threads, rereading)


def checked_subclusters(features: ClusterFeatures) -> ClusterFeatures:
    if len(features) == 0:
        raise ValueError("There are no rows to cluster: none were given, or all weights are zero.")
    # The first feature mostly settles each question, which spares a small fit the passes.
    looks_tiny = max(map(abs, features.means[0].tolist())) < _SMALLEST_SCALE
    if looks_tiny and 0 < np.abs(features.means).max() < _SMALLEST_SCALE:
        raise ValueError(f"All values are below {_SMALLEST_SCALE:g}, the limit. Scale them up.")
    if features.weights[0] < _SMALLEST_WEIGHT and features.weights.sum() < _SMALLEST_WEIGHT:
        raise ValueError(f"The weights add up to under {_SMALLEST_WEIGHT:g}, the limit.")
    return features


def _check_means_fit(n_entries: int, n_features: int) -> None:
    """Sparse rows hide how large their dense means are."""
    if (size := _BYTES_PER_VALUE * n_entries * n_features) > _MOST_HIDDEN_BYTES:
        raise ValueError(
            f"The means of {n_entries:,} subclusters of {n_features:,} features are dense: "
            f"about {size / 2**30:.0f} GiB. Reduce the features, with TruncatedSVD say, or set "
            "max_subclusters or memory_limit."
        )


def new_tree(method: Method, given: dict[str, Any], first: Rows, **outlook: Any) -> CFTree:
    """Resolve the options whose "auto" depends on what is to be done with the tree."""
    options = dict(given)
    n_features = method.tree_width(first) if hasattr(method, "tree_width") else first.n_features
    if _checks.is_auto(given.get("covariance")):
        options["covariance"] = method.covariance
    has_own_bound = given["threshold"] is not None or given.get("memory_limit") is not None
    has_own_nodes = given.get("page_size") is not None or given["branching_factor"] is not None
    if _checks.is_auto(given["max_subclusters"]) and not has_own_bound:
        budget = method.default_budget(Outlook(n_features, is_thin=first.is_thin, **outlook))
        if has_own_nodes:
            budget.pop("branching_factor", None)
        options |= budget
        if first.is_sparse and budget:
            _check_means_fit(min(budget["max_subclusters"], first.n_rows), n_features)
    adjusted = getattr(method, "adjusted_options", None)
    return CFTree(n_features, **(adjusted(options, n_features) if adjusted else options))


class Scan(NamedTuple):
    tree: CFTree
    sample: Sample | None


def _scan(
    make_tree: Callable[[Rows], CFTree], is_sampled: bool, parts: Iterable[Rows], part: int
) -> Scan | None:
    scan = None
    for rows in parts:
        if rows.n_rows == 0:
            continue
        if scan is None:
            tree = make_tree(rows)
            scan = Scan(tree, Sample(tree._on_points().n_features) if is_sampled else None)
        if scan.sample is not None:
            scan.sample.follow(rows)
        scan.tree._insert(rows, is_revocable=True)
    return scan


def _join_scans(*scans: Scan | None) -> Scan | None:
    trees = [scan.tree for scan in scans if scan is not None]
    samples = [scan.sample for scan in scans if scan is not None and scan.sample is not None]
    if not trees:
        return None
    whole = trees[0]._ended()  # as a pickle would be, so that it is moot whether this one travelled
    for tree in trees[1:]:
        if whole.half_life is not None:  # the parts come in the order of their rows
            whole.fade(max(2 ** (-tree.n_samples / whole.half_life), sys.float_info.min))
        whole.merge(tree)
    return Scan(whole, Sample.joined(samples) if samples else None)


def scan_source(
    source: Source, make_tree: Callable[[Rows], CFTree], is_sampled: bool = False
) -> Scan | None:
    """Phase 1. Return None if there are no rows."""
    return source.read(partial(_scan, make_tree, is_sampled), _join_scans, "tree")


def fit_source(source: Source, method: Method, options: dict[str, Any], n_threads: int) -> Fit[Any]:
    """Summarise the rows, cluster the summary, and go back to the rows if need be."""
    if source.is_one_shot and moving_passes(method.refine_passes):
        raise ValueError(
            f"refine_passes={method.refine_passes} reads the batches more than once, but an "
            "iterator can be read only once. Give a list, or an object whose __iter__ starts "
            "again, or leave refine_passes at 'auto'."
        )
    is_fading = options.get("half_life") is not None
    if is_fading and moving_passes(method.refine_passes):
        raise ValueError(
            f"refine_passes={method.refine_passes} reads the rows again, but under a half_life "
            "only the tree knows their weights. Leave refine_passes at 'auto'."
        )
    is_sampled = method.checks_itself and source.is_cheap_to_reread and not is_fading
    # Most fits never look at their sample, and that of an array in memory can wait until they do.
    whole = source.rows if isinstance(source, ArraySource) else None
    steady = whole if whole is not None and whole.is_steady else None
    make_tree = partial(new_tree, method, options, may_reread=is_sampled, whole=whole)
    scan = scan_source(source, make_tree, is_sampled and steady is None)
    if scan is None:
        raise ValueError("The batches hold no rows.")
    source.metric = scan.tree.metric
    get_sample = partial(Sample.of, steady) if is_sampled and steady else lambda: scan.sample
    is_thin = scan.sample is not None and scan.sample.is_thin
    rereading = Rereading(source, get_sample, n_threads, is_thin)
    return Fit(scan.tree, source.columns).clustered(method, n_threads, rereading)
