"""What the three estimators share: the tree, the ways in, and the labelling of rows.

A fit works on a draft, a shallow copy that replaces the estimator's state in one step when it
succeeds. So an error changes nothing, and other threads never see half a model.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data
from tqdm.auto import tqdm

from birch import _checks
from birch._cluster.nearest import matching_numbers
from birch._input.rows import Rows
from birch._summary.features import ClusterFeatures
from birch._summary.tree import CFTree

_TREE_PARAMETERS = (
    "threshold",
    "max_subclusters",
    "memory_limit",
    "page_size",
    "branching_factor",
    "distance",
    "absorption",
    "covariance",
    "merge_refinement",
    "delay_split",
    "outlier_weight_ratio",
    "n_threads",
)
_DEFAULT_SUBCLUSTERS, _SUBCLUSTERS_PER_CLUSTER = 2048, 20
# Below these, products of weights and squared distances vanish in float64.
_SMALLEST_SCALE, _SMALLEST_WEIGHT = 1e-120, 1e-50

# Kept outside the estimators, which must stay easy to copy and to pickle.
_locks: WeakKeyDictionary[BaseEstimator, threading.RLock] = WeakKeyDictionary()

Scan = Callable[[str], Iterable[Rows]]  # reads all the rows again, for a purpose that it may show


class TreeEstimator(BaseEstimator):
    """Subclasses turn a tree into a model, and rows into labels."""

    # The attributes that _fit_model sets, and the parameters whose change renumbers the clusters.
    _model_attributes: ClassVar[tuple[str, ...]]
    _model_parameters: ClassVar[tuple[str, ...]]
    _takes_sparse: ClassVar[bool] = True

    tree_: CFTree
    n_features_in_: int
    subclusters_: ClusterFeatures

    def _keep(self, parameters: dict[str, Any]) -> None:
        """Store the arguments of __init__ under their own names, as scikit-learn requires."""
        del parameters["self"]
        self.__dict__.update(parameters)

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def _expected_clusters(self) -> int:
        """Return the number of clusters asked for, or 1 if that is left open."""
        raise NotImplementedError

    def _needed_covariance(self) -> str:
        return "spherical"

    def _fit_model(self) -> None:
        """Set the model's attributes from tree_ and subclusters_: phases 2 and 3."""
        raise NotImplementedError

    def _centres(self) -> np.ndarray:
        raise NotImplementedError

    def _n_moving_passes(self) -> int:
        """Return how many passes over the rows change the model."""
        return 0

    def _move_by_rows(self, scan: Scan) -> None:
        raise NotImplementedError

    def _predict(self, rows: Rows) -> np.ndarray:
        raise NotImplementedError

    def _label(self, rows: Rows) -> None:
        self.labels_ = self._predict(rows)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Build a new tree from the rows, and cluster it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            An array, a frame, a sparse matrix, or anything with a shape and row slices, such as
            a memory map or an HDF5 or Zarr array. It is read a chunk at a time.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight w counts as w rows.
        """
        return self._fit(X, sample_weight, self.compute_labels)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return the label of each row."""
        with self._lock():
            return self._fit(X, sample_weight, True).labels_

    def _fit(self, X: Any, sample_weight: Any, compute_labels: bool) -> Self:
        with self._draft(is_fresh=True) as draft:
            rows = draft._open(X, sample_weight, is_first=True)
            draft._fit_scan(lambda purpose: draft._watch([rows], purpose, rows.n_rows))
            if compute_labels:
                draft._watched(draft._label, rows, "labels")
        return self

    def fit_batches(self, batches: Iterable[Any]) -> Self:
        """Build a new tree from a stream of arrays or frames, and cluster it. Sets no ``labels_``.

        A database cursor may be given as it is. Passes that move the centres read the batches
        again, so they need an iterable that starts afresh each time, not an iterator.
        """
        if len(getattr(batches, "shape", ())) == 2:
            raise ValueError("Expected an iterable of batches, not a single array. Use fit.")
        if hasattr(batches, "fetchmany"):
            fetch = batches.fetchmany
            batches = iter(lambda: list(fetch(10_000)), [])
        with self._draft(is_fresh=True) as draft:
            if draft._n_moving_passes() and isinstance(batches, Iterator):
                raise ValueError(
                    f"refine_passes={self.refine_passes} reads the batches more than once, but an "
                    "iterator can be read only once. Give a list, or an object whose __iter__ "
                    "starts again, or set refine_passes=1."
                )
            draft._fit_scan(lambda purpose: draft._watch(draft._open_batches(batches), purpose))
        return self

    def fit_tree(self, tree: CFTree) -> Self:
        """Cluster a copy of a finished tree, whose own parameters stand. Sets no ``labels_``."""
        if not isinstance(tree, CFTree):
            raise TypeError(f"Expected a CFTree, not {type(tree).__name__}.")
        with self._draft(is_fresh=True) as draft:
            draft.tree_, draft.n_features_in_ = tree.copy(), tree.n_features
            draft._is_float32 = False
            draft._update_model()
        return self

    def partial_fit(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to the tree, and cluster it again. Without rows, only cluster it again.

        Clusters keep their numbers while the parameters are unchanged. With
        ``compute_labels=False`` the rows are only inserted, and the clustering waits until
        something needs it. The tree's parameters are fixed by the first batch.
        """
        with self._draft(is_fresh=False) as draft:
            if X is None:
                check_is_fitted(self)
                draft._update_model()
                return self
            rows = draft._open(X, sample_weight, is_first=not hasattr(draft, "tree_"))
            draft._is_float32 &= rows.is_float32
            for name in (*self._model_attributes, "subclusters_", "labels_"):
                draft.__dict__.pop(name, None)
            if not self.compute_labels:
                n_before = draft.tree_.n_samples
                try:
                    draft._watched(draft.tree_._insert_all_or_none, rows, "tree")
                finally:  # Ctrl-C keeps some rows, and the clusters must then be redone too
                    if draft.tree_.n_samples > n_before:
                        self.__dict__ = draft.__dict__
                return self
            with draft.tree_._undone_on(BaseException):
                draft._watched(draft.tree_._insert, rows, "tree")
                draft._update_model()
                draft._watched(draft._label, rows, "labels")
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the cluster of each row."""
        model, rows = self._query(X)
        return model._watched(model._predict, rows, "labels")

    def _fit_scan(self, scan: Scan) -> None:
        for rows in scan("tree"):
            self._is_float32 &= rows.is_float32
            self.tree_._insert(rows)
        if not hasattr(self, "tree_"):
            raise ValueError("The batches hold no rows.")
        self._update_model()
        if self._n_moving_passes():
            self._move_by_rows(scan)

    def _update_model(self) -> None:
        features = self.tree_.subclusters()
        if len(features) == 0:
            raise ValueError(
                "There are no rows to cluster: none were given, or all weights are zero."
            )
        looks_tiny = np.abs(features.means[0]).max() < _SMALLEST_SCALE
        if looks_tiny and 0 < np.abs(features.means).max() < _SMALLEST_SCALE:
            raise ValueError(f"All values are below {_SMALLEST_SCALE:g}, the limit. Scale them up.")
        if features.weights.sum() < _SMALLEST_WEIGHT:
            raise ValueError(f"The weights add up to under {_SMALLEST_WEIGHT:g}, the limit.")
        settings = " ".join(str(getattr(self, name)) for name in self._model_parameters)
        if vars(self).get("_numbered_under") != settings:
            self._numbered_centres = None
        self.__dict__.pop("labels_", None)
        self.subclusters_ = features
        self._fit_model()
        self._numbered_under, self._numbered_centres = settings, self._centres()

    def _stable_numbers(self, centres: np.ndarray) -> np.ndarray:
        return matching_numbers(centres, self._numbered_centres, self._threads)

    def _tree_options(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in _TREE_PARAMETERS}
        if _checks.is_auto(self.covariance):
            options["covariance"] = self._needed_covariance()
        has_own_bound = self.threshold is not None or self.memory_limit is not None
        if _checks.is_auto(self.max_subclusters) and not has_own_bound:
            wanted = _SUBCLUSTERS_PER_CLUSTER * self._expected_clusters()
            options["max_subclusters"] = max(_DEFAULT_SUBCLUSTERS, wanted)
        return options

    @property
    def _threads(self) -> int:
        return _checks.thread_count(self.n_threads)

    def _open(
        self, X: Any, sample_weight: Any = None, is_first: bool = False, may_be_empty: bool = False
    ) -> Rows:
        """Check the shape and the feature names of X. The first rows set them, and start a tree."""
        if hasattr(X, "tocsr") and not self._takes_sparse:
            raise TypeError(
                f"Sparse input is not supported by {type(self).__name__}. Use X.toarray(), or "
                "insert X into a CFTree and call fit_tree."
            )
        rows = Rows(X, sample_weight, self._threads, may_be_empty)
        if rows.n_rows == 0:
            return rows
        self._check_columns(X, rows.n_features, is_first)
        if is_first:
            self.tree_ = CFTree(rows.n_features, **self._tree_options())
        return rows

    def _check_columns(self, X: Any, n_features: int, is_first: bool = False) -> None:
        # A plain array has no names, and looking for them takes as long as clustering 300 rows.
        is_plain = type(X) is np.ndarray and "feature_names_in_" not in self.__dict__
        if not is_plain or not (is_first or n_features == self.n_features_in_):
            validate_data(self, X, reset=is_first, skip_check_array=True)
        if is_first:
            self.n_features_in_, self._is_float32 = n_features, True

    def _open_batches(self, batches: Iterable[Any]) -> Iterator[Rows]:
        n_expected, n_rows = self.tree_.n_samples if hasattr(self, "tree_") else None, 0
        for index, batch in enumerate(batches):
            rows = self._open(batch, is_first=not hasattr(self, "tree_"), may_be_empty=True)
            rows.name = f"Batch {index}"
            n_rows += rows.n_rows
            if rows.n_rows:
                yield rows
        if n_expected not in (None, n_rows):
            raise ValueError(f"The batches held {n_expected} rows at first, but {n_rows} now.")

    def _watch(
        self, parts: Iterable[Rows], purpose: str, n_rows: int | None = None
    ) -> Iterator[Rows]:
        """Pass the parts on, under a progress bar if ``verbose`` asks for one."""
        if not self.verbose:
            yield from parts
            return
        with tqdm(desc=purpose, total=n_rows, unit=" rows", unit_scale=True) as bar:
            for rows in parts:
                rows.listeners = [lambda chunk: bar.update(len(chunk.X))]
                yield rows

    def _watched(self, job: Callable[[Rows], Any], rows: Rows, purpose: str) -> Any:
        [result] = map(job, self._watch([rows], purpose, rows.n_rows))
        return result

    def _lock(self) -> threading.RLock:
        return _locks.get(self) or _locks.setdefault(self, threading.RLock())

    def _shallow_copy(self) -> Self:
        copy = object.__new__(type(self))
        copy.__dict__ = vars(self).copy()
        return copy

    @contextmanager
    def _draft(self, is_fresh: bool) -> Iterator[Self]:
        with self._lock():
            draft = self._shallow_copy()
            if is_fresh:
                for name in self._fitted_names():
                    draft.__dict__.pop(name, None)
            _checks.flag("compute_labels", self.compute_labels)
            draft._check_parameters()
            yield draft
            self.__dict__ = draft.__dict__

    @classmethod
    def _fitted_names(cls) -> tuple[str, ...]:
        inputs = ("tree_", "n_features_in_", "feature_names_in_", "_is_float32")
        numbering = ("_numbered_under", "_numbered_centres")
        return (*inputs, *numbering, "subclusters_", "labels_", *cls._model_attributes)

    def _check_restored(self) -> None:
        """Raise unless attributes that came from a file make a whole model."""
        shapes = {}
        if "subclusters_" in vars(self):
            attrgetter("_is_float32", *self._model_attributes)(self)
            shapes = self._expected_shapes()
        if self.tree_.n_features != self.n_features_in_ or any(
            attrgetter(name)(self).shape != shape for name, shape in shapes.items()
        ):
            raise ValueError("the sizes of the model's attributes do not fit together.")

    def _expected_shapes(self) -> dict[str, tuple[int, ...]]:
        return {"subclusters_.means": (len(self.subclusters_), self.n_features_in_)}

    def _model(self) -> Self:
        """Return the up-to-date model, in a copy that no other thread will change."""
        model = self._shallow_copy()
        if "subclusters_" in vars(model):
            return model
        check_is_fitted(self)
        with self._draft(is_fresh=False) as draft:
            if "subclusters_" not in vars(draft):
                draft._update_model()
            return draft._shallow_copy()

    def _query(self, X: Any, sample_weight: Any = None) -> tuple[Self, Rows]:
        model = self._model()
        return model, model._open(X, sample_weight)

    def __getattr__(self, name: str) -> Any:
        # Reached only for missing attributes: those of a clustering that partial_fit put off.
        is_put_off = "tree_" in vars(self) and "subclusters_" not in self.__dict__
        if is_put_off and name in ("subclusters_", *self._model_attributes):
            return getattr(self._model(), name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __sklearn_is_fitted__(self) -> bool:
        return "tree_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags
