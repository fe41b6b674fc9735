"""What the estimators share: the ways in, and the showing of what was learnt.

An estimator holds its parameters and one `Fit`. A call builds a new `Fit` and stores it in one
step when it succeeds. So an error changes nothing, and other threads never see half a model.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import cache
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from birch import _checks
from birch._cluster.centres import TreeCentres
from birch._cluster.fit import Fit, Method, Model, fit_source, new_tree
from birch._cluster.labelling import members_by
from birch._cluster.numbering import numbered
from birch._cluster.updates.steps import Anchoring, updated
from birch._estimators.describing import describe_clusters
from birch._input.columns import Columns
from birch._input.rows import Rows
from birch._input.sources import ArraySource, BatchSource, Source
from birch._io import schema
from birch._summary.features import ClusterFeatures
from birch._summary.options import TREE_OPTIONS
from birch._summary.tree import CFTree

# Kept outside the estimators, whose __init__ may store nothing but parameters.
_locks: WeakKeyDictionary[BaseEstimator, threading.RLock] = WeakKeyDictionary()


@cache
def _field_names(method_type: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(method_type))


class TreeEstimator[M: Model](BaseEstimator):
    """Subclasses name a method, whose fields are among their parameters, and show its model."""

    _method_type: ClassVar[Any]
    _takes_sparse: ClassVar[bool] = True
    _metrics: ClassVar[tuple[str, ...]] = ("euclidean", "cosine", "geographic")
    _fitted: Fit[M] | None = None

    def _keep(self, parameters: dict[str, Any]) -> None:
        """Store the arguments of __init__ under their own names, as scikit-learn requires."""
        del parameters["self"]
        self.__dict__.update(parameters)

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
        self._fit_array(X, sample_weight, self.compute_labels)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return the label of each row."""
        labels = self._fit_array(X, sample_weight, True).labels
        assert labels is not None
        return labels

    def fit_batches(self, batches: Iterable[Any]) -> Self:
        """Build a new tree from a stream of arrays or frames, and cluster it. Sets no ``labels_``.

        A database cursor, a Polars ``LazyFrame`` or a DuckDB relation may be given as it is. By
        default only a sequence, such as a list, may be read more than once.
        """
        owner = type(self).__name__
        source = BatchSource(batches, owner, self._threads, self.verbose, self._takes_sparse)
        return self._fit_source(source)

    def fit_tree(self, tree: CFTree) -> Self:
        """Cluster a copy of a finished tree, whose own parameters stand. Sets no ``labels_``."""
        if not isinstance(tree, CFTree):
            raise TypeError(f"Expected a CFTree, not {type(tree).__name__}.")
        if tree.metric not in self._metrics:
            raise ValueError(
                f"{type(self).__name__} needs a tree whose metric is "
                f"{' or '.join(self._metrics)}, not {tree.metric}."
            )
        with self._lock():
            method = self._checked_method()
            fit: Fit[M] = Fit(tree.copy(), self._columns_of(tree))
            self._fitted = fit.clustered(method, self._threads)
        return self

    def _columns_of(self, tree: CFTree) -> Columns:
        return Columns(tree.n_features, None, False)

    def partial_fit(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to the tree, and cluster it again. Without rows, cluster it afresh.

        While the parameters are unchanged, clusters keep their numbers, and the clustering is kept
        while new rows look like the old ones. With ``compute_labels=False`` the rows are inserted,
        and the clustering waits until something needs it. The tree's parameters are fixed by the
        first batch.
        """
        with self._lock():
            method, fit = self._checked_method(), self._fitted
            if X is None:
                self._fitted = self._learnt().clustered(method, self._threads)
                return self
            source = self._open_to_learn(X, sample_weight, method, self.compute_labels)
            if fit is None:
                tree = new_tree(method, self._tree_options(), source.rows)
                fit = Fit(tree, source.columns)
            self._add_rows(fit, source, method)
        return self

    def _add_rows(self, fit: Fit[M], source: ArraySource, method: Method) -> None:
        tree, n_threads, n_before = fit.tree, self._threads, fit.tree.n_samples
        columns = fit.columns.joined(source.columns, type(self).__name__)
        anchoring = Anchoring(tree, method, fit.anchor, n_threads)
        pauses = anchoring if method.follows else None

        def labelled() -> Fit[M]:
            clustered = updated(fit.without_model(columns, anchoring.anchor), method, n_threads)
            return source.apply(clustered.labelled, "labels")

        if self.compute_labels and tree._is_small:  # so it can be copied, to undo an error
            with self._kept_on_error(), tree._undone_on(BaseException, rows=source.rows):
                source.apply(lambda rows: tree._insert(rows, pauses), "tree")
                self._fitted = labelled()
            return
        try:
            source.apply(lambda rows: tree._insert_all_or_none(rows, pauses), "tree")
        finally:  # Ctrl-C keeps some rows, and the clusters must then be redone too
            if tree.n_samples > n_before:
                self._fitted = fit.without_model(columns, anchoring.anchor)
        if self.compute_labels:
            self._fitted = labelled()

    @contextmanager
    def _kept_on_error(self) -> Iterator[None]:
        """Let the fit stand for its tree again, after a change that failed and left no mark."""
        fit = self._fitted
        was_current = fit is not None and fit.is_current
        try:
            yield
        except BaseException:
            if fit is not None:
                model: Any = fit.model
                if was_current and not fit.is_current:  # even the attempt counts as a revision
                    model = replace(model, revision=fit.tree._handle.revision)
                # The checkpoint may have seen rows that are gone.
                self._fitted = replace(fit, model=model, checkpoint=None)
            raise

    def fade(self, factor: float) -> Self:
        """Multiply all the weight so far by a factor above 0 and at most 1. Removes ``labels_``."""
        with self._lock():
            fit, method = self._learnt(), self._method()
            model = self._clustered().model if fit.is_shown_by(method) else None
            if isinstance(model, TreeCentres):  # the tree's own numbers will not last
                fit = replace(fit, numbering=numbered(model, repr(method), None, 0)[1])
            with self._kept_on_error():
                fit.tree.fade(factor)
            self._fitted = replace(fit, model=None, labels=None, checkpoint=None)
        return self

    def describe(self, X: Any, sample_weight: Any = None) -> Any:
        """Return a row for each cluster, about the rows of X that it gets.

        The columns are ``size``, ``share`` of all of X, ``radius``, and ``mean_<column>`` for each
        column of X. It is a frame of X's library, or else a dict of arrays.
        """
        return self._ask(describe_clusters, X, sample_weight)

    def members(self, X: Any) -> list[np.ndarray]:
        """Return, for each cluster, the indices of the rows of X that it gets, in their order."""
        return self._ask(lambda model, rows: members_by(model.predict(rows), model.n_clusters), X)

    def predict(self, X: Any) -> np.ndarray:
        """Return the cluster of each row."""
        return self._ask(lambda model, rows: model.predict(rows), X, purpose="labels")

    @property
    def tree_(self) -> CFTree:
        return self._learnt().tree

    @property
    def n_features_in_(self) -> int:
        return self._learnt().columns.count

    @property
    def feature_names_in_(self) -> np.ndarray:
        if (names := self._learnt().columns.names) is None:
            raise AttributeError("feature_names_in_ is set only if all columns had string names.")
        return names

    @property
    def labels_(self) -> np.ndarray:
        if (labels := self._learnt().labels) is None:
            raise AttributeError("labels_ is set only by fitting an array, with compute_labels.")
        return labels

    @property
    def subclusters_(self) -> ClusterFeatures:
        return self._shown(self._model(is_whole=True).subclusters)

    @property
    def cluster_ids_(self) -> np.ndarray:
        fit = self._clustered()
        return (
            np.arange(fit.tree.n_subclusters) if fit.numbering is None else fit.numbering.ids.copy()
        )

    def _shown(self, features: Any) -> Any:
        return None if features is None else features._shown_in(self._learnt().tree.metric)

    def _fit_array(self, X: Any, sample_weight: Any, compute_labels: bool) -> Fit[M]:
        with self._lock():
            method = self._checked_method()
            source = self._open_to_learn(X, sample_weight, method, compute_labels)
            fit = fit_source(source, method, self._tree_options(), self._threads)
            self._fitted = fit = source.apply(fit.labelled, "labels") if compute_labels else fit
            return fit

    def _fit_source(self, source: Source) -> Self:
        with self._lock():
            method = self._checked_method()
            self._fitted = fit_source(source, method, self._tree_options(), self._threads)
        return self

    def _method(self) -> Method:
        kind = self._method_type
        return kind(**{name: getattr(self, name) for name in _field_names(kind)})

    def _checked_method(self) -> Method:
        _checks.flag("compute_labels", self.compute_labels)
        method = self._method()
        method.check()
        return method

    def _tree_options(self) -> dict[str, Any]:
        _checks.choice("metric", self.metric, self._metrics)
        return {name: getattr(self, name) for name in TREE_OPTIONS}

    @property
    def _threads(self) -> int:
        return _checks.thread_count(self.n_threads)

    def _open(self, X: Any, sample_weight: Any = None) -> ArraySource:
        rows = Rows(X, sample_weight, self._threads)
        if not self._takes_sparse:
            rows.refuse_sparse(type(self).__name__)
        return ArraySource(rows, self.verbose)

    def _open_to_learn(
        self, X: Any, sample_weight: Any, method: Method, compute_labels: bool
    ) -> ArraySource:
        source = self._open(X, sample_weight)
        source.rows.wants_subclusters = compute_labels and method.shows_the_tree
        return source

    def _lock(self) -> threading.RLock:
        return _locks.get(self) or _locks.setdefault(self, threading.RLock())

    def _learnt(self) -> Fit[M]:
        if self._fitted is None:
            check_is_fitted(self)
        assert self._fitted is not None
        return self._fitted

    def _clustered(self) -> Fit[M]:
        """Return the fit with its model, for which rows from partial_fit may still be waiting."""
        if (fit := self._learnt()).is_current:
            return fit
        with self._lock():
            if not (fit := self._learnt()).is_current:
                self._fitted = fit = updated(fit, self._checked_method(), self._threads)
            return fit

    def _whole(self) -> Fit[M]:
        """As `_clustered`, for what needs the model's subclusters to hold every row too."""
        if not (fit := self._clustered()).is_behind:
            return fit
        with self._lock():
            if (fit := self._clustered()).is_behind:
                self._fitted = fit = fit.caught_up(self._threads)
            return fit

    def _model(self, is_whole: bool = False) -> M:
        model = (self._whole() if is_whole else self._clustered()).model
        assert model is not None
        return model

    def _ask[Result](
        self,
        question: Callable[[M, Rows], Result],
        X: Any,
        sample_weight: Any = None,
        purpose: str | None = None,
        is_whole: bool = False,
    ) -> Result:
        fit, source = self._whole() if is_whole else self._clustered(), self._open(X, sample_weight)
        fit.columns.check(source.columns, type(self).__name__)
        model, source.rows.metric = fit.model, fit.tree._reading(fit.columns.count)
        assert model is not None
        return source.apply(lambda rows: question(model, rows), purpose)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags

    def __getstate__(self) -> dict[str, Any]:
        with self._lock():
            settings = {name: value for name, value in vars(self).items() if name != "_fitted"}
            fit = self._whole() if self._fitted and self._fitted.is_current else self._fitted
            return schema.export_estimator(settings, fit, self._method())

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = schema.upgrade_estimator(state)
        self.__dict__.update(state["settings"])
        if state["fit"] is not None:
            self._fitted = schema.restore_fit(state["fit"], self._method())
