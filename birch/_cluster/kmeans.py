"""BETULA's k-means: Lloyd's algorithm on the subclusters in place of the rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from birch import _checks
from birch._cluster import passes
from birch._cluster.centres import Centres
from birch._cluster.improving import MOST_STEPS, Run, improve, in_metric
from birch._cluster.seeding import SEEDINGS, draw_seeds
from birch._core.bindings import py_clusters
from birch._input.rows import Rows, as_matrix
from birch._input.sources import Outlook
from birch._summary.features import ClusterFeatures
from birch._summary.tree import CFTree

# Nine more runs gain up to 0.3% of the SSE, so they are made only as far as they are cheap: while
# one step of each takes so many multiply-adds in all. Among many clusters all runs end alike.
_AUTO_RUNS, _AUTO_WORK = 10, 40_000_000


def best_run(
    features: ClusterFeatures,
    starts: Iterable[np.ndarray],
    n_threads: int,
    max_iter: int = MOST_STEPS,
    tol: float = 1e-4,
    may_swap: bool = True,
) -> Run:
    """Run Lloyd from each start, improve each run that beats all before it, and return the best.

    What becomes of a run does not depend on the later ones, so more starts never end worse.
    """
    # As in scikit-learn, tol is relative to the mean variance of the columns.
    tolerance = tol * features.total().radii[0] ** 2 / features.n_features
    records, least = [], np.inf
    for start in starts:
        if may_swap and len(start) >= py_clusters.MANY:  # Lloyd's steps among all would not pay
            seeds = ClusterFeatures(np.ones(len(start)), start)
            records.append(improve(features, seeds, n_threads, max_iter))
            continue
        run = Run.of(*py_clusters.lloyd(features._table, start, max_iter, tolerance, n_threads))
        if records and run.cost >= least:
            continue
        least = run.cost
        if may_swap and run.n_iter < max_iter:
            better = improve(features, run.clusters, n_threads, max_iter - run.n_iter)
            run = better._replace(n_iter=run.n_iter + better.n_iter)
        records.append(run)
    return min(records, key=lambda run: run.cost)


def check_centres(name: str, values: Any, k: int, n_features: int) -> np.ndarray:
    centres = as_matrix(values, name)
    if centres.shape != (k, n_features):
        raise ValueError(f"{name} has shape {centres.shape}, but should have {(k, n_features)}.")
    return centres


@dataclass(frozen=True)
class KMeans:
    """BirchKMeans' own parameters. A change in one of the repr renumbers the clusters."""

    n_clusters: int
    init: Any
    n_init: Any
    max_iter: int
    tol: float
    random_state: Any = field(repr=False)
    refine_passes: Any = field(repr=False)

    covariance, shows_the_tree = "spherical", False

    def check(self) -> None:
        _checks.integer("n_clusters", self.n_clusters)
        if isinstance(self.init, str):
            _checks.choice("init", self.init, SEEDINGS)
        else:
            as_matrix(self.init, "init")
        if not _checks.is_auto(self.n_init):
            _checks.integer("n_init", self.n_init)
        _checks.integer("max_iter", self.max_iter)
        _checks.number("tol", self.tol)
        passes.check_passes(self.refine_passes)
        check_random_state(self.random_state)

    def default_budget(self, outlook: Outlook) -> dict[str, Any]:
        return passes.budget_for(int(self.n_clusters), outlook)

    @property
    def checks_itself(self) -> bool:
        return _checks.is_auto(self.refine_passes)

    @property
    def follows(self) -> bool:
        return isinstance(self.init, str)

    takes_tails = follows

    def _n_runs(self, features: ClusterFeatures) -> int:
        if not _checks.is_auto(self.n_init):
            return int(self.n_init)
        if self.n_clusters >= py_clusters.MANY:
            return 1
        return min(max(_AUTO_WORK // (int(self.n_clusters) * features.means.size), 1), _AUTO_RUNS)

    def _given_centres(self, tree: CFTree) -> np.ndarray:
        width = 2 if tree.metric == "geographic" else tree.n_features
        rows = Rows(check_centres("init", self.init, self.n_clusters, width))
        rows.name, rows.metric = "init", tree.metric
        return np.concatenate([chunk.X for chunk in rows.chunks()])

    def fit(
        self,
        tree: CFTree,
        features: ClusterFeatures,
        n_threads: int,
        rereading: passes.Rereading | None,
    ) -> Centres:
        k, is_drawn = min(self.n_clusters, len(features)), isinstance(self.init, str)
        max_iter = _checks.integer("max_iter", self.max_iter)
        starts: Iterable[np.ndarray]
        if is_drawn:
            rng = check_random_state(self.random_state)
            runs = range(self._n_runs(features))
            starts = (draw_seeds(self.init, tree, features, k, rng) for _ in runs)
        else:
            starts = [self._given_centres(tree)[:k]]
        run = best_run(features, starts, n_threads, max_iter, self.tol, may_swap=is_drawn)
        run = in_metric(run, features, tree.metric, n_threads, max_iter)
        model = Centres.of(
            features,
            run.labels,
            tree.outliers(),
            n_threads,
            self.n_clusters,
            n_iter=run.n_iter,
            metric=tree.metric,
        )
        if rereading is None:
            return model
        if self.checks_itself:
            has_noise = tree.outlier_weight_ratio is not None
            return passes.check_against_rows(model, rereading, max_iter, is_drawn, has_noise)
        return passes.take_steps(model, rereading, passes.moving_passes(self.refine_passes))
