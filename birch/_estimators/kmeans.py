"""BETULA's k-means: Lloyd's algorithm on the subclusters in place of the rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from birch import _checks
from birch._cluster import hierarchy
from birch._cluster.seeding import SEEDINGS, draw_seeds
from birch._core.bindings import py_clusters
from birch._estimators.centres import PrototypeEstimator
from birch._input.rows import as_matrix
from birch._summary.features import ClusterFeatures


def best_lloyd_run(
    features: ClusterFeatures,
    starts: Iterable[np.ndarray],
    max_iter: int,
    tol: float,
    n_threads: int,
) -> tuple[np.ndarray, int]:
    """Return the labels and the iterations of the run that ends with the least cost."""
    # As in scikit-learn, tol is relative to the mean variance of the columns.
    tolerance = tol * features.total().radii[0] ** 2 / features.n_features
    runs = (
        py_clusters.lloyd(features._table, start, max_iter, tolerance, n_threads)
        for start in starts
    )
    labels, _, n_iter = min(runs, key=lambda run: run[1])
    return labels, n_iter


def check_centres(name: str, values: Any, k: int, n_features: int) -> np.ndarray:
    centres = as_matrix(values, name)
    if centres.shape != (k, n_features):
        raise ValueError(f"{name} has shape {centres.shape}, but should have {(k, n_features)}.")
    return centres


class BirchKMeans(PrototypeEstimator):
    """K-means on the subclusters of a CF-tree, using their weights and their spread.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "trunk", "tree"} or array-like of shape (n_clusters, n_features)
        Draw k-means++ seeds from the leaves' entries, from the highest level of the tree that
        has enough entries, or by descents from the root. The best run is then improved by
        swapping centres. From given centres there is one run, of Lloyd's steps alone.
    n_init : int or "auto", default=10
        The number of runs from drawn seeds. "auto" is 1, as in scikit-learn.
    max_iter : int, default=300
    tol : float, default=1e-4
        A run ends when the centres' squared shifts add up to at most this share of the mean
        variance of the columns.
    random_state : int, RandomState or None
    refine_passes : int, default=1
        Passes over the rows. Each but the last moves the centres.
    compute_labels, verbose
        See :class:`Birch`.
    threshold, max_subclusters, memory_limit, page_size, branching_factor, distance, \
absorption, covariance, merge_refinement, delay_split, outlier_weight_ratio, n_threads
        See :class:`CFTree`. The default budget is raised to 20 subclusters per cluster.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_
        As in ``sklearn.cluster.KMeans``. Unless all rows were labelled, ``inertia_`` comes from
        the features.
    tree_, clusters_, n_clusters_, subclusters_, subcluster_centers_, subcluster_labels_
        See :class:`Birch`.

    Examples
    --------
    >>> import birch
    >>> model = birch.BirchKMeans(2, random_state=0).fit([[0, 0], [0, 2], [9, 0], [9, 2]])
    >>> model.inertia_
    4.0
    """

    _model_attributes = (
        *PrototypeEstimator._model_attributes,
        "n_iter_",
    )
    _model_parameters = ("n_clusters", "init", "n_init", "max_iter", "tol")

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = 10,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
        refine_passes: int = 1,
        compute_labels: bool = True,
        threshold: float | None = None,
        max_subclusters: int | str | None = "auto",
        memory_limit: int | None = None,
        page_size: int | None = None,
        branching_factor: int | None = None,
        distance: str = "euclidean",
        absorption: str = "auto",
        covariance: str = "auto",
        merge_refinement: bool = True,
        delay_split: bool = False,
        outlier_weight_ratio: float | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def _check_parameters(self) -> None:
        _checks.integer("n_clusters", self.n_clusters)
        if isinstance(self.init, str):
            _checks.choice("init", self.init, SEEDINGS)
        else:
            as_matrix(self.init, "init")
        if not _checks.is_auto(self.n_init):
            _checks.integer("n_init", self.n_init)
        _checks.integer("max_iter", self.max_iter)
        _checks.number("tol", self.tol)
        _checks.integer("refine_passes", self.refine_passes, 0)
        check_random_state(self.random_state)

    def _expected_clusters(self) -> int:
        return int(self.n_clusters)

    def _n_moving_passes(self) -> int:
        return max(self.refine_passes - 1, 0)

    def _fit_model(self) -> None:
        features, is_drawn = self.subclusters_, isinstance(self.init, str)
        k = hierarchy.cap_at_subclusters(self.n_clusters, len(features))
        starts: Iterable[np.ndarray]
        if is_drawn:
            rng, n_init = check_random_state(self.random_state), self.n_init
            runs = range(1 if _checks.is_auto(n_init) else n_init)
            starts = (draw_seeds(self.init, self.tree_, features, k, rng) for _ in runs)
        else:
            starts = [check_centres("init", self.init, self.n_clusters, features.n_features)[:k]]
        labels, self.n_iter_ = best_lloyd_run(
            features, starts, self.max_iter, self.tol, self._threads
        )
        if is_drawn:
            labels = hierarchy.refine(features, features.grouped(labels), self._threads)
        self._set_clusters(labels)
