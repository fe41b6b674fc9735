"""Fit a mixture: start from k-means, climb on the summary, and go on with the rows if need be."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from birch import _checks
from birch._cluster import passes
from birch._cluster.centres import Centres
from birch._cluster.kmeans import best_run, check_centres
from birch._cluster.mixture import em
from birch._cluster.mixture.checking import rival_in_standard_units, summary_held
from birch._cluster.mixture.gaussians import COVARIANCE_TYPES, Gaussians
from birch._cluster.mixture.model import Mixture
from birch._cluster.nearest import nearest
from birch._cluster.numbering import distinct_labels
from birch._cluster.seeding import plus_plus
from birch._core.bindings import py_arrays
from birch._input.sources import Outlook
from birch._summary.features import ClusterFeatures
from birch._summary.options import DEFAULT_SUBCLUSTERS
from birch._summary.tree import CFTree

_FIRST_RUNS = 10  # of k-means, for the first start: as BirchKMeans has
_ASYMMETRY = 1e-5  # allowed in a given precision, scaled to a unit diagonal


@dataclass(frozen=True)
class ExpectationMaximisation:
    """The mixture's own parameters. A change in one of the repr renumbers the components."""

    n_components: int
    covariance_type: str
    tol: float
    reg_covar: Any
    max_iter: int
    n_init: int
    weights_init: Any = field(repr=False)
    means_init: Any = field(repr=False)
    precisions_init: Any = field(repr=False)
    random_state: Any = field(repr=False)
    refine_passes: Any = field(repr=False)

    def check(self) -> None:
        _checks.integer("n_components", self.n_components)
        _checks.integer("max_iter", self.max_iter, 0)
        _checks.integer("n_init", self.n_init)
        _checks.choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        _checks.number("tol", self.tol)
        if not _checks.is_auto(self.reg_covar):
            _checks.number("reg_covar", self.reg_covar)
        passes.check_passes(self.refine_passes)
        check_random_state(self.random_state)

    def default_budget(self, outlook: Outlook) -> dict[str, Any]:
        ample = passes.SUBCLUSTERS_PER_CLUSTER * int(self.n_components)
        return {"max_subclusters": max(ample, DEFAULT_SUBCLUSTERS)}

    @property
    def covariance(self) -> str:
        return "full" if self.covariance_type == "tied" else self.covariance_type

    @property
    def checks_itself(self) -> bool:
        return _checks.is_auto(self.refine_passes) and self.max_iter > 0

    @property
    def follows(self) -> bool:
        is_given = not (self.weights_init is self.means_init is self.precisions_init is None)
        return self.max_iter > 0 and not is_given

    takes_tails, shows_the_tree = follows, False

    def maximiser(self, clusters: ClusterFeatures) -> em.Maximiser:
        reg_covar = None if _checks.is_auto(self.reg_covar) else self.reg_covar
        return em.Maximiser(self.covariance_type, reg_covar, clusters[clusters.weights > 0])

    def fit(
        self,
        tree: CFTree,
        features: ClusterFeatures,
        n_threads: int,
        rereading: passes.Rereading | None,
    ) -> Mixture:
        entries = em.Entries(features, self.covariance_type, n_threads)
        runs, maximise, has_read_rows = [], None, False
        for labels in self._starting_labels(features, n_threads):
            clusters = entries.grouped(labels)
            maximise = maximise or self.maximiser(clusters)
            start = self._with_given(maximise(clusters), n_threads)
            run = em.climb(entries.expect, maximise, start, self.max_iter, self.tol)
            if rereading is not None and rereading.sample is not None:
                kmeans = Centres.of(features._spherical(), labels, features[:0], n_threads)
                better = self._go_on(run, start, kmeans, entries, maximise, rereading)
                run, has_read_rows = better or run, has_read_rows or better is not None
            runs.append(run)
        assert maximise is not None

        if rereading is not None and has_read_rows and len(runs) > 1:
            run = max(runs, key=lambda run: em.expect_source(rereading.source, run.mixture).total)
        else:
            run = max(runs, key=lambda run: run.bounds[-1:])
        if rereading is not None and (n_steps := passes.moving_passes(self.refine_passes)):
            expect = partial(em.expect_source, rereading.source)
            more = em.climb(expect, maximise, run.mixture, n_steps, 0)
            run = em.Run(more.mixture, run.bounds + more.bounds, run.has_converged)
        if self.max_iter and not run.has_converged:
            message = f"EM did not converge in max_iter={self.max_iter} iterations."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return Mixture(features, run.mixture, np.array(run.bounds), run.has_converged)

    def _go_on(
        self,
        run: em.Run,
        start: Gaussians,
        kmeans: Centres,
        entries: em.Entries,
        maximise: em.Maximiser,
        rereading: passes.Rereading,
    ) -> em.Run | None:
        """Return a better run on the rows, or None if the summary and the start held."""
        source, sample = rereading.source, rereading.sample
        assert sample is not None
        expect, is_given = partial(em.expect_source, source), self.means_init is not None
        checked = kmeans if is_given else passes.check_against_rows(kmeans, rereading)
        found = None
        if checked is not kmeans:  # even the start was misled, so begin again
            sums = passes.sum_source(checked, source, start.sums_covariance)
            start = self._with_given(maximise(sums), rereading.n_threads)
            found = em.climb(expect, maximise, start, self.max_iter, self.tol)
        elif summary_held(run.mixture, entries, sample):
            if is_given:
                return None
        elif steps_left := self.max_iter - len(run.bounds):
            more = em.climb(expect, maximise, run.mixture, steps_left, self.tol)
            if more.bounds[-1] - more.bounds[0] >= self.tol:
                found = em.Run(more.mixture, run.bounds + more.bounds, more.has_converged)

        best = (found or run).mixture
        rival = (
            start
            if is_given
            else rival_in_standard_units(best, maximise, sample, self.tol, rereading.n_threads)
        )
        if rival is None:
            return found
        other = em.climb(expect, maximise, rival, self.max_iter, self.tol)
        return other if other.bounds[-1] >= expect(best).per_row + self.tol else found

    def _starting_labels(self, features: ClusterFeatures, n_threads: int) -> Iterator[np.ndarray]:
        k, rng = min(self.n_components, len(features)), check_random_state(self.random_state)
        if self.means_init is not None:
            means = check_centres(
                "means_init", self.means_init, self.n_components, features.n_features
            )
            # scikit-learn's start follows, and is the only one if the means do not part the rows.
            labels = nearest(features.means, means, n_threads)
            if np.bincount(labels, minlength=len(means)).all():
                yield labels
        for attempt in range(self.n_init):
            seeds = (plus_plus(features, k, rng) for _ in range(1 if attempt else _FIRST_RUNS))
            labels = best_run(features, seeds, n_threads, may_swap=attempt == 0).labels
            centres = features.grouped(labels).means
            yield distinct_labels(labels, centres, 0 if attempt else self.n_components)

    def _with_given(self, start: Gaussians, n_threads: int) -> Gaussians:
        """Replace the parts of a start that the user has given."""
        if len(start.weights) < self.n_components:
            return start
        means = _given("means_init", self.means_init, start.means)
        if self.means_init is not None:  # each mean takes the weight and spread of a cluster nearby
            costs = py_arrays.squared_distances(means, start.means, n_threads)
            start = start.reordered(linear_sum_assignment(costs)[1])
        weights, covariances = _given("weights_init", self.weights_init, start.weights), None
        if weights.min() < 0 or not np.isclose(weights.sum(), 1):
            raise ValueError("weights_init must add up to 1, with none negative.")
        if self.precisions_init is not None:
            precisions = _given("precisions_init", self.precisions_init, start.covariances)
            covariances = _inverted(precisions, start.has_matrices)
        return Gaussians.of(
            start.kind, weights, means, start.covariances if covariances is None else covariances
        )


def _given(name: str, given: Any, default: np.ndarray) -> np.ndarray:
    if given is None:
        return default
    values = np.array(given, dtype=np.float64, order="C")
    if values.shape != default.shape or not np.isfinite(values).all():
        raise ValueError(f"{name} must hold finite numbers in the shape {default.shape}.")
    return values


def _inverted(precisions: np.ndarray, are_matrices: bool) -> np.ndarray:
    diagonals = np.diagonal(precisions, axis1=-2, axis2=-1) if are_matrices else precisions
    if np.all(diagonals > 0):
        if not are_matrices:
            return 1 / precisions
        scales = np.sqrt(diagonals[..., None] * diagonals[..., None, :])
        unit = precisions / scales  # so that the units of the columns do not matter
        is_symmetric = np.abs(unit - unit.swapaxes(-1, -2)).max() <= _ASYMMETRY
        if is_symmetric and np.linalg.eigvalsh(unit).min() > 0:
            return np.linalg.inv(unit) / scales
    raise ValueError("precisions_init must be symmetric and positive definite.")
