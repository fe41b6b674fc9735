"""The CF-tree: phases 1 and 2."""

import math
from typing import Any, Self

import numpy as np

from birch import _checks
from birch._core.bindings import py_arrays, py_tree
from birch._input.rows import Rows
from birch._summary import state as tree_state
from birch._summary.features import ClusterFeatures
from birch._summary.holder import Holder
from birch._summary.nodes import Node, link_levels
from birch._summary.options import create_handle


@py_tree.register_owner
class CFTree(Holder):
    """A height-balanced tree of cluster features that summarises rows in one scan.

    The same rows in the same order give the same tree, whatever their dtype or layout, the cut
    into calls, or the number of threads. The exception is many wide sparse rows in one call, which
    are pooled first. Threads may share a tree.

    The latest rows wait in the tree until they fill a block. A pickle holds the tree as it reads,
    with those rows summarised; ``copy`` keeps them waiting, and so goes on bit for bit.

    Parameters
    ----------
    n_features : int
        The width of the rows.
    metric : {"euclidean", "cosine", "geographic", "tanimoto"}
        With "cosine" rows count by direction, and lengths are 1 − cosine. With "geographic" they
        are latitude and longitude in degrees, and lengths are kilometres. With "tanimoto" they are
        ``n_features`` bits, packed or one to a column; T bounds 1 − a subcluster's mean similarity,
        and the features are :class:`BitFeatures`.
    threshold : float, optional
        T, a length: the bound on ``absorption``. By default it starts at 0 and rises
        whenever the budget is passed. A number stays as it is, unless a budget is also given;
        then it is the starting value.
    max_subclusters : int, None or "auto", default="auto"
        The budget in leaf entries. "auto" is 2048, or none if ``threshold`` or ``memory_limit``
        is given.
    memory_limit : int, optional
        The budget M in bytes, for all that ``nbytes`` counts.
    page_size : int, optional
        P, the bytes in a node. B and L follow from it. By default B is 32. It is 22 from
        128 features on, and 64 for up to 8 features and 2,048 subclusters without a ``threshold``.
        It is less under a small ``memory_limit``.
    branching_factor : int, optional
        B, the entries in an inner node, from which P is derived instead. It is brought into the
        range from 3 to 1,024.
    distance : {"euclidean", "manhattan", "intercluster", "intracluster", "variance"}
        D0 to D4: how a row finds its way down. With a ``threshold`` and "euclidean", a row that
        the way down leaves without a place also tries its nearest entry in the whole tree.
    absorption : {"auto", "balanced", "radius", "diameter", "euclidean", "intercluster", \
"variance"}
        What T bounds when a row joins an entry. Without a ``threshold``, "auto" is "balanced":
        D4, with a cap on how much one entry may hold. With one it is "radius" for the Euclidean
        metric, and for the others "euclidean": the row's distance to the entry's centre.
    covariance : {"spherical", "diag", "full"}
        Whether each entry keeps S as a scalar, a vector or a matrix.
    merge_refinement : bool, default=True
        After a split, pool the closest two nodes where the split stopped. Under "balanced", one of
        them must be a half of that split.
    delay_split : bool, default=False
        When the budget is full, hold back the rows that need room and read on.
    outlier_weight_ratio : float, optional
        At a rebuild, set aside entries lighter than this share of the mean weight.
    half_life : float, optional
        A row's weight halves with every so many rows that follow it, whatever their weights.
        At least 1. By default nothing fades.
    n_threads : int, optional
        By default, as many as OpenMP allows.

    Examples
    --------
    >>> import birch
    >>> tree = birch.CFTree(2, threshold=0.5)
    >>> tree.insert([[0, 0], [0, 0.5], [9, 9]])
    >>> tree.subclusters().weights
    array([2., 1.])
    """

    __module__ = "birch"  # where pickles look for it

    def __init__(
        self,
        n_features: int,
        *,
        metric: str = "euclidean",
        threshold: float | None = None,
        max_subclusters: int | str | None = "auto",
        memory_limit: int | None = None,
        page_size: int | None = None,
        branching_factor: int | None = None,
        distance: str = "euclidean",
        absorption: str = "auto",
        covariance: str = "spherical",
        merge_refinement: bool = True,
        delay_split: bool = False,
        outlier_weight_ratio: float | None = None,
        half_life: float | None = None,
        n_threads: int | None = None,
    ) -> None:
        self._hold(create_handle(locals()))

    def insert(self, X: Any, sample_weight: Any = None) -> None:
        """Add rows: phase 1.

        ``X`` is an array, a frame, a sparse matrix, or anything with a shape and row slices. Bad
        input raises ``ValueError`` and changes nothing. Ctrl-C keeps the first ``n_samples`` rows.
        """
        self._insert_all_or_none(Rows(X, sample_weight, self._n_threads))

    def merge(self, other: CFTree) -> None:
        """Add the features of another tree, whole. That tree is unchanged.

        Metric, width, absorption and covariance must match. If T bounds the radius or the diameter,
        it rises to that of the widest feature that comes in.
        """
        if not isinstance(other, CFTree):
            raise TypeError(f"Expected a CFTree, not {type(other).__name__}.")
        source = other.copy()  # so that no thread ever holds the locks of two trees
        with self._lock:
            self._handle.merge(source._handle)

    def fade(self, factor: float) -> None:
        """Multiply all the weight so far by a factor above 0 and at most 1.

        Subclusters that have faded to nothing are dropped, and T may fall again.
        """
        factor = _checks.share("factor", factor)
        if self._has_bits:
            raise ValueError("fade is not for bits, whose counts are whole.")
        with self._lock:
            self._handle.fade(factor)

    def condense(self, max_subclusters: int) -> Self:
        """Return a new tree with T raised until it has at most this many subclusters: phase 2."""
        max_subclusters = _checks.integer("max_subclusters", max_subclusters)
        small = self._around(self._snapshot().snapshot(max_subclusters), self._told_threshold)
        return small if self._shown_metric == self.metric else small._on_points()

    def copy(self) -> Self:
        """Return an independent tree that goes on exactly as this one would."""
        with self._lock:
            return self._around(self._handle.copy(), self._told_threshold)

    __copy__ = copy

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.copy()

    def subclusters(self) -> ClusterFeatures:
        """Return the leaves' entries, in leaf order."""
        with self._lock:
            handle = self._handle if self._handle.is_settled else self._readable()
            if handle.n_waiting:  # their order takes a snapshot, which is not kept if it is large
                handle = self._snapshot() if self._is_small else handle.snapshot()
            return self._features(handle.leaf_entries())

    def outliers(self) -> ClusterFeatures:
        """Return the entries set aside as noise. With the subclusters they hold all the weight."""
        if self.outlier_weight_ratio is None:
            return self._features(np.empty((0, self._plan["width"])))
        return self._features(self._snapshot().leaf_entries(outliers=True))

    def levels(self) -> list[list[Node]]:
        """Return the nodes of each level from left to right, starting with the root's."""
        with self._lock:
            seen = self._snapshot()
            if not self._seen_levels:
                entries = self._features(seen.node_entries())
                self._seen_levels = link_levels(seen.node_counts(), entries, self.height)
            return [list(level) for level in self._seen_levels]

    def leaves(self) -> list[Node]:
        """Return the leaves, in the order of their chain."""
        return self.levels()[-1]

    @property
    def root(self) -> Node:
        """The root node."""
        return self.levels()[0][0]

    def validate(self) -> None:
        """Raise ``RuntimeError`` unless every invariant of the tree, and its budget, holds."""
        with self._lock:
            fault = self._handle.broken_invariant() or self._snapshot().broken_invariant()
            if self.n_subclusters > self._plan["max_entries"]:
                fault = "it has more subclusters than its budget"
            if self.nbytes > (self._parameters["memory_limit"] or math.inf):
                fault = "it holds more bytes than its budget"
        if fault:
            raise RuntimeError(f"The tree is broken: {fault}.")

    @property
    def n_features(self) -> int:
        """The width of the rows."""
        return self._parameters["n_features"]

    @property
    def metric(self) -> str:
        """What the rows are, and how far apart."""
        return self._parameters["metric"]

    @property
    def covariance(self) -> str:
        """The form in which entries keep S."""
        return self._parameters["covariance"]

    @property
    def absorption(self) -> str:
        """What the threshold bounds, with "auto" resolved."""
        return self._parameters["absorption"]

    @property
    def outlier_weight_ratio(self) -> float | None:
        """The share of the mean weight below which an entry counts as noise."""
        return self._parameters["outlier_weight_ratio"]

    @property
    def half_life(self) -> float | None:
        """The rows after which a weight has halved."""
        return self._parameters["half_life"]

    @property
    def page_size(self) -> int:
        """P, the bytes in a node."""
        return self._parameters["page_size"]

    @property
    def branching_factor(self) -> int:
        """B, the most entries in an inner node."""
        return self._plan["branching_factor"]

    @property
    def leaf_capacity(self) -> int:
        """L, the most entries in a leaf."""
        return self._plan["leaf_capacity"]

    @property
    def threshold(self) -> float:
        """T as it stands, as a length. Unless the tree fades, it never falls between readings.

        To be read now, the tree may need a higher T than it settles on once more rows are in.
        The higher one, which bounds the subclusters too, is then given until T passes it.
        """
        with self._lock:
            self._told_threshold = self._threshold_to_tell()
            return self._told_threshold

    def _threshold_to_tell(self) -> float:
        given, square = self._parameters["threshold"], self._counters()["squared_threshold"]
        told = 0.0 if self._handle.has_faded else self._told_threshold
        if given is not None and square == py_arrays.square_of(given, self.metric):
            return max(given, told)  # with its digits
        return max(float(py_arrays.lengths_of(square, self.metric)), told)

    @property
    def height(self) -> int:
        """The number of levels: 1 while the root is a leaf."""
        return self._snapshot().counters()["height"]

    @property
    def n_subclusters(self) -> int:
        """The number of leaf entries."""
        return self._counters()["n_entries"]

    @property
    def n_rebuilds(self) -> int:
        """How often the tree has been rebuilt to make it smaller."""
        return self._counters()["n_rebuilds"]

    @property
    def n_samples(self) -> int:
        """The number of rows inserted, whatever their weights."""
        with self._lock:
            return self._handle.n_samples

    @property
    def nbytes(self) -> int:
        """The bytes that the tree holds: pages, waiting and delayed rows, and outliers."""
        with self._lock:
            return self._handle.nbytes

    def __repr__(self) -> str:
        with self._lock:
            n_outliers = len(self.outliers())
            height = self.height if self._is_small else self._counters()["height"]
            metric = "" if self.metric == "euclidean" else f"{self.metric}, "
            return (
                f"<CFTree: {self.n_samples:,} rows × {self.n_features} in {self.n_subclusters:,} "
                f"subclusters{f' and {n_outliers:,} outliers' if n_outliers else ''}, "
                f"height {height}, {metric}{self.absorption} ≤ {self._threshold_to_tell():.4g}, "
                f"{self.nbytes / 1024:,.0f} KiB>"
            )

    def _state(self, resumable: bool) -> dict[str, Any]:
        """Return the tree as plain values. Only a resumable state has waiting and delayed rows."""
        with self._lock:
            handle = self._handle if resumable else self._snapshot()
            return tree_state.export_state(handle, self._told_threshold)

    def __getstate__(self) -> dict[str, Any]:
        return self._state(resumable=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._hold(*tree_state.restore_state(state))
