"""BETULA's Gaussian mixture: EM on the subclusters in place of the rows."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from birch import _checks
from birch._cluster import em, hierarchy
from birch._cluster.seeding import draw_seeds
from birch._estimators.base import TreeEstimator
from birch._estimators.kmeans import best_lloyd_run, check_centres
from birch._input.rows import Chunk, Rows


class BirchGaussianMixture(DensityMixin, TreeEstimator):
    """A Gaussian mixture fitted by EM to the subclusters of a CF-tree, using their spread.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}
    tol : float, default=1e-3
        EM ends when the bound per row gains less than this.
    reg_covar : float or "auto", default="auto"
        Added to every variance. "auto" is 1e-6 for data of ordinary scale, and is scaled along
        with data that is much smaller or larger.
    max_iter : int, default=100
    n_init : int, default=1
        The number of starts. The first is the result of :class:`BirchKMeans`, the others are
        single runs of k-means.
    weights_init, means_init, precisions_init : array-like, optional
        As in ``sklearn.mixture.GaussianMixture``.
    random_state : int, RandomState or None
    covariance : {"auto", "spherical", "diag", "full"}
        What the tree keeps of S. "auto" is what ``covariance_type`` needs. With less, the spread
        within a subcluster is taken to be uncorrelated, or the same along every axis.
    compute_labels, verbose
        See :class:`Birch`.
    threshold, max_subclusters, memory_limit, page_size, branching_factor, distance, \
absorption, merge_refinement, delay_split, outlier_weight_ratio, n_threads
        See :class:`CFTree`. The default budget is raised to 20 subclusters per component.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_, converged_, n_iter_
        As in ``GaussianMixture``, always in float64.
    lower_bound_ : float
        A lower bound on the mean log-likelihood per row, from the features.
    lower_bounds_ : ndarray
        That bound at each iteration.
    tree_, subclusters_, labels_
        See :class:`Birch`.

    Examples
    --------
    >>> import birch
    >>> model = birch.BirchGaussianMixture(2, random_state=0).fit([[0], [1], [2], [50], [52]])
    >>> sorted(model.weights_.round(2).tolist())
    [0.4, 0.6]
    """

    _model_attributes = (
        "weights_",
        "means_",
        "covariances_",
        "precisions_",
        "precisions_cholesky_",
        "converged_",
        "n_iter_",
        "lower_bound_",
        "lower_bounds_",
        "_fitted_type",
    )
    _model_parameters = (
        "n_components",
        "covariance_type",
        "tol",
        "reg_covar",
        "max_iter",
        "n_init",
    )
    # As GaussianMixture. scikit-learn takes sparse input with predict_proba to mean a classifier.
    _takes_sparse = False

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float | str = "auto",
        max_iter: int = 100,
        n_init: int = 1,
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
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
        for name in ("n_components", "max_iter", "n_init"):
            _checks.integer(name, getattr(self, name))
        _checks.choice("covariance_type", self.covariance_type, em.COVARIANCE_TYPES)
        _checks.number("tol", self.tol)
        if not _checks.is_auto(self.reg_covar):
            _checks.number("reg_covar", self.reg_covar)
        check_random_state(self.random_state)

    def _expected_clusters(self) -> int:
        return int(self.n_components)

    def _needed_covariance(self) -> str:
        return "full" if self.covariance_type == "tied" else self.covariance_type

    def _fit_model(self) -> None:
        features = self.subclusters_
        entries = em.Entries(features, self.covariance_type, self._threads)
        reg_covar = None if _checks.is_auto(self.reg_covar) else self.reg_covar
        runs, floor = [], None
        for labels in self._starting_labels():
            floor = floor or em.Floor(reg_covar, features.grouped(labels))
            start = entries.maximise(labels[:, None] == np.arange(labels.max() + 1), floor)
            runs.append(em.climb(entries, self._with_given(start), floor, self.max_iter, self.tol))
        run = max(runs, key=lambda run: run.bounds[-1])
        if not run.has_converged:
            message = f"EM did not converge in max_iter={self.max_iter} iterations."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

        mixture = run.mixture.reordered(np.argsort(self._stable_numbers(run.mixture.means)))
        self._fitted_type, self.weights_, self.means_ = mixture.kind, mixture.weights, mixture.means
        self.covariances_, self.precisions_ = mixture.covariances, mixture.precisions
        self.precisions_cholesky_ = mixture.factors
        self.converged_, self.n_iter_ = run.has_converged, len(run.bounds)
        self.lower_bound_, self.lower_bounds_ = run.bounds[-1], np.array(run.bounds)

    def _starting_labels(self) -> Iterator[np.ndarray]:
        features, rng = self.subclusters_, check_random_state(self.random_state)
        k = hierarchy.cap_at_subclusters(self.n_components, len(features))
        if self.means_init is not None:
            means = check_centres(
                "means_init", self.means_init, self.n_components, features.n_features
            )
            yield best_lloyd_run(features, [means[:k]], 1, 0.0, self._threads)[0]
            return
        for attempt in range(self.n_init):
            runs = range(1 if attempt else 10)
            seeds = (draw_seeds("k-means++", self.tree_, features, k, rng) for _ in runs)
            labels = best_lloyd_run(features, seeds, 300, 1e-4, self._threads)[0]
            yield (
                labels
                if attempt
                else hierarchy.refine(features, features.grouped(labels), self._threads)
            )

    def _with_given(self, start: em.Gaussians) -> em.Gaussians:
        """Replace the parts of a start that the user has given."""
        if len(start.weights) < self.n_components:
            return start

        def given(name: str, default: np.ndarray) -> np.ndarray:
            if getattr(self, name) is None:
                return default
            values = np.array(getattr(self, name), dtype=np.float64, order="C")
            if values.shape != default.shape or not np.isfinite(values).all():
                raise ValueError(f"{name} must hold finite numbers in the shape {default.shape}.")
            return values

        weights, covariances = given("weights_init", start.weights), start.covariances
        if weights.min() < 0 or not np.isclose(weights.sum(), 1):
            raise ValueError("weights_init must add up to 1, with none negative.")
        if self.precisions_init is not None:
            precisions = given("precisions_init", covariances)
            if np.any((np.linalg.eigvalsh(precisions) if start.has_matrices else precisions) <= 0):
                raise ValueError("precisions_init must be positive definite.")
            covariances = np.linalg.inv(precisions) if start.has_matrices else 1 / precisions
        return em.Gaussians.of(start.kind, weights, given("means_init", start.means), covariances)

    def _centres(self) -> np.ndarray:
        return self.means_

    def _expected_shapes(self) -> dict[str, tuple[int, ...]]:
        k, d = len(self.weights_), self.n_features_in_
        spread = {"spherical": (k,), "diag": (k, d), "tied": (d, d), "full": (k, d, d)}
        names = ("covariances_", "precisions_", "precisions_cholesky_")
        shapes = super()._expected_shapes() | {"weights_": (k,), "means_": (k, d)}
        return shapes | dict.fromkeys(names, spread[self._fitted_type])

    def _gaussians(self) -> em.Gaussians:
        return em.Gaussians(
            self._fitted_type,
            self.weights_,
            self.means_,
            self.covariances_,
            self.precisions_cholesky_,
        )

    def _scored(self, rows: Rows, labels_only: bool = False) -> Iterator[tuple[Chunk, np.ndarray]]:
        mixture = self._gaussians()
        work = mixture.per_component(mixture.factors).size
        for chunk in rows.chunks(rows.chunk_rows(max(len(self.weights_), work // 256), 16)):
            yield chunk, mixture.scores(chunk.X, self._threads, labels_only)

    def _predict(self, rows: Rows) -> np.ndarray:
        labels = np.empty(rows.n_rows, dtype=np.intp)
        for chunk, best in self._scored(rows, labels_only=True):
            labels[chunk.span] = best
        return labels

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each component for each row."""
        model, rows = self._query(X)
        probabilities = np.empty((rows.n_rows, len(model.weights_)), rows.output_dtype)
        for chunk, scores in model._scored(rows):
            em.normalise(scores)
            probabilities[chunk.span] = scores
        return probabilities

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-likelihood of each row."""
        model, rows = self._query(X)
        likelihoods = np.empty(rows.n_rows)
        for chunk, scores in model._scored(rows):
            likelihoods[chunk.span] = em.normalise(scores)
        return likelihoods

    def _likelihood(self, X: Any, sample_weight: Any = None) -> tuple[float, float]:
        """Return the total log-likelihood and weight of the rows, or else of the features."""
        if X is None:
            model = self._model()
            entries = em.Entries(model.subclusters_, model._fitted_type, model._threads)
            weight = float(model.subclusters_.weights.sum())
            return entries.expect(model._gaussians())[1] * weight, weight
        model, rows = self._query(X, sample_weight)
        total = weight = 0.0
        for chunk, scores in model._scored(rows):
            weights = np.ones(len(scores)) if chunk.weights is None else chunk.weights
            total += np.sum(weights[weights > 0] * em.normalise(scores)[weights > 0])
            weight += weights.sum()
        if weight == 0:
            raise ValueError("All weights are zero.")
        return float(total), float(weight)

    def score(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log-likelihood per row. Without rows, return its bound from the tree."""
        total, weight = self._likelihood(X, sample_weight)
        return total / weight

    def bic(self, X: Any = None) -> float:
        """Return the Bayesian information criterion, of the rows or else from the tree."""
        total, weight = self._likelihood(X)
        return -2 * total + self._gaussians().n_parameters * float(np.log(weight))

    def aic(self, X: Any = None) -> float:
        """Return Akaike's information criterion, of the rows or else from the tree."""
        return -2 * self._likelihood(X)[0] + 2 * self._gaussians().n_parameters

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows from the mixture. Return them and their components, in component order."""
        mixture, rng = self._model()._gaussians(), check_random_state(self.random_state)
        counts = rng.multinomial(_checks.integer("n_samples", n_samples), mixture.weights)
        parts = []
        for count, mean, covariance in zip(
            counts, mixture.means, mixture.per_component(mixture.covariances), strict=True
        ):
            noise = rng.standard_normal((count, len(mean)))
            if mixture.has_matrices:
                parts.append(mean + noise @ np.linalg.cholesky(covariance).T)
            else:
                parts.append(mean + noise * np.sqrt(covariance))
        return np.concatenate(parts), np.repeat(np.arange(len(counts)), counts)
