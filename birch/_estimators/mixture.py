"""The Gaussian mixture estimator."""

from typing import Any

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils import check_random_state

from birch import _checks
from birch._cluster.mixture.method import ExpectationMaximisation
from birch._cluster.mixture.model import Mixture
from birch._estimators.base import TreeEstimator
from birch._input.rows import Rows


class BirchGaussianMixture(DensityMixin, TreeEstimator[Mixture]):
    """A Gaussian mixture fitted by EM to the subclusters of a CF-tree, using their spread.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}
    tol : float, default=1e-3
        EM ends when the bound per row gains less than this.
    reg_covar : float or "auto", default="auto"
        Added to every variance. "auto" is 1e-6 for a column of ordinary scale, and is scaled
        along with a column that is much smaller or larger.
    max_iter : int, default=100
        0 returns the start.
    n_init : int, default=1
        The number of starts. The first is the result of :class:`BirchKMeans`, the others are
        single runs of k-means.
    weights_init, means_init, precisions_init : array-like, optional
        As in ``sklearn.mixture.GaussianMixture``.
    random_state : int, RandomState or None
    refine_passes : int or "auto", default="auto"
        Passes over the rows. Each but the last is a step of EM. "auto" is 1 if the summary was
        fine enough for the components, and otherwise goes on until a step gains under ``tol``.
    covariance : {"auto", "spherical", "diag", "full"}
        What the tree keeps of S. "auto" is what ``covariance_type`` needs. With less, the spread
        within a subcluster is taken to be uncorrelated, or the same along every axis.
    compute_labels, verbose
        See :class:`Birch`.
    threshold, max_subclusters, memory_limit, page_size, branching_factor, distance, \
absorption, merge_refinement, delay_split, outlier_weight_ratio, half_life, n_threads
        See :class:`CFTree`. The default budget is raised to 20 subclusters per component.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_, converged_, n_iter_
        As in ``GaussianMixture``, always in float64.
    lower_bound_ : float
        A lower bound on the mean log-likelihood per row, from the features or, if EM went on
        with them, from the rows.
    lower_bounds_ : ndarray
        That bound at each iteration.
    tree_, subclusters_, labels_, cluster_ids_
        See :class:`Birch`.

    Examples
    --------
    >>> import birch
    >>> model = birch.BirchGaussianMixture(2, random_state=0).fit([[0], [1], [2], [50], [52]])
    >>> sorted(model.weights_.round(2).tolist())
    [0.4, 0.6]
    """

    __module__ = "birch"  # where pickles look for it
    _method_type = ExpectationMaximisation
    # As GaussianMixture. scikit-learn takes sparse input with predict_proba to mean a classifier.
    _takes_sparse = False
    metric = "euclidean"  # not a parameter: Gaussians do not live on a sphere
    _metrics = (metric,)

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
        refine_passes: int | str = "auto",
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
        half_life: float | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    @property
    def weights_(self) -> np.ndarray:
        return self._model().gaussians.weights

    @property
    def means_(self) -> np.ndarray:
        return self._model().gaussians.means

    @property
    def covariances_(self) -> np.ndarray:
        return self._model().gaussians.covariances

    @property
    def precisions_(self) -> np.ndarray:
        return self._model().gaussians.precisions

    @property
    def precisions_cholesky_(self) -> np.ndarray:
        return self._model().gaussians.factors

    @property
    def converged_(self) -> bool:
        return self._model().has_converged

    @property
    def n_iter_(self) -> int:
        return len(self._model().bounds)

    @property
    def lower_bounds_(self) -> np.ndarray:
        return self._model().bounds

    @property
    def lower_bound_(self) -> float:
        return float(np.append(-np.inf, self._model().bounds)[-1])

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each component for each row."""
        return self._ask(Mixture.probabilities, X)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-likelihood of each row."""
        return self._ask(Mixture.likelihoods, X)

    def score(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log-likelihood per row. Without rows, return its bound from the tree."""
        total, weight, _ = self._evidence(X, sample_weight)
        return total / weight

    def bic(self, X: Any = None, sample_weight: Any = None) -> float:
        """Return the Bayesian information criterion, of the rows or else from the tree."""
        total, weight, n_parameters = self._evidence(X, sample_weight)
        return -2 * total + n_parameters * float(np.log(weight))

    def aic(self, X: Any = None, sample_weight: Any = None) -> float:
        """Return Akaike's information criterion, of the rows or else from the tree."""
        total, _, n_parameters = self._evidence(X, sample_weight)
        return -2 * total + 2 * n_parameters

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows from the mixture. Return them and their components, in component order."""
        gaussians, rng = self._model().gaussians, check_random_state(self.random_state)
        return gaussians.draw(_checks.integer("n_samples", n_samples), rng)

    def _evidence(self, X: Any, sample_weight: Any) -> tuple[float, float, int]:
        """Return the total log-likelihood, the total weight and the number of free parameters."""

        def weigh(model: Mixture, rows: Rows | None) -> tuple[float, float, int]:
            return *model.total_likelihood(rows, self._threads), model.gaussians.n_parameters

        if X is None and sample_weight is not None:
            raise ValueError("sample_weight needs the rows X that it belongs to.")
        if X is None:
            return weigh(self._model(is_whole=True), None)
        return self._ask(weigh, X, sample_weight)
