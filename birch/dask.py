"""BIRCH on Dask arrays and frames: a tree per partition, merged in a reduction.

Every task is a pure function of its inputs, so Dask may retry or repeat any of them and each row
still counts once.
"""

from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from threadpoolctl import threadpool_limits

from birch._estimators.base import TreeEstimator
from birch._input.rows import Rows
from birch._summary.features import ClusterFeatures
from birch._summary.tree import CFTree

__all__ = ["build_tree", "fit", "predict"]

_FAN_IN = 8


def build_tree(X: Any, sample_weight: Any = None, **tree_parameters: Any) -> CFTree:
    """Summarise a Dask array or frame in one :class:`~birch.CFTree`, which takes the parameters.

    ``sample_weight`` is a Dask array or series with the same partitions as ``X``.
    """
    parts = _partitions(X, sample_weight)
    empty = CFTree(X.shape[1], **tree_parameters)
    return _reduce(_merged, [dask.delayed(_tree_of)(empty, *part) for part in parts])


def fit(estimator: TreeEstimator, X: Any, sample_weight: Any = None) -> TreeEstimator:
    """Fit one of birch's estimators to a Dask array or frame, and return it. Sets no ``labels_``.

    The tree is built by the workers and clustered here, once. Each pass that moves the centres
    brings back one sum per cluster and partition.
    """
    parts = _partitions(X, sample_weight)
    with estimator._draft(is_fresh=True) as draft:
        head = _head(X)
        draft._check_columns(head, X.shape[1], is_first=True)
        draft._is_float32 = np.asarray(head).dtype == np.float32
        draft.tree_ = build_tree(X, sample_weight, **draft._tree_options())
        draft._update_model()
        for _ in range(draft._n_moving_passes()):
            model = _shared(draft)
            sums = [dask.delayed(_sums_of)(model, *part) for part in parts]
            draft._move_centres(_reduce(_added, sums))
    return estimator


def predict(estimator: TreeEstimator, X: Any) -> da.Array:
    """Return the labels of a Dask array or frame as a lazy array, by the model as it is now."""
    parts = _partitions(X, None)
    fitted = estimator._model()
    fitted._check_columns(_head(X), X.shape[1])
    model = _shared(fitted)
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    return da.concatenate(
        [
            da.from_delayed(dask.delayed(_labels_of)(model, *part), (size,), np.intp)
            for part, size in zip(parts, sizes, strict=True)
        ]
    )


def _head(X: Any) -> Any:
    """Return no rows, with the columns and the types of X."""
    return np.empty((0, X.shape[1]), X.dtype) if isinstance(X, da.Array) else X._meta


def _partitions(X: Any, sample_weight: Any) -> list[tuple[int, Any, Any]]:
    """Return each partition's number, and its rows and weights, delayed."""
    if not dask.is_dask_collection(X) or X.ndim != 2:
        raise ValueError("X must be a two-dimensional Dask array or a Dask frame.")
    if isinstance(X, da.Array):
        X = X.rechunk({1: -1})
        if sample_weight is not None and not np.isnan(X.shape[0]):
            sample_weight = da.asarray(sample_weight).rechunk(X.chunks[:1])
    rows = list(np.ravel(X.to_delayed()) if isinstance(X, da.Array) else X.to_delayed())
    if sample_weight is None:
        return [(index, part, None) for index, part in enumerate(rows)]
    if not dask.is_dask_collection(sample_weight) or sample_weight.npartitions != len(rows):
        raise ValueError("sample_weight must be a Dask collection with the same partitions as X.")
    return list(zip(range(len(rows)), rows, sample_weight.to_delayed(), strict=True))


def _shared(estimator: TreeEstimator) -> Any:
    """Put the model into the graph once, without the tree or the labels, which no task needs."""
    model = estimator._shallow_copy()
    model.tree_, model.verbose = CFTree(1), False
    model.__dict__.pop("labels_", None)
    return dask.delayed(model, traverse=False)


def _reduce(combine: Callable[..., Any], items: list[Any]) -> Any:
    while len(items) > 1:
        groups = (items[start : start + _FAN_IN] for start in range(0, len(items), _FAN_IN))
        items = [dask.delayed(combine)(*group) for group in groups]
    return items[0].compute()


def _one_thread() -> Any:
    """Dask keeps the cores busy already. An explicit ``n_threads`` still holds."""
    return threadpool_limits(1, user_api="openmp")


def _open(index: int, X: Any, weights: Any) -> Rows:
    rows = Rows(X, weights, may_be_empty=True)
    rows.name = f"Partition {index}"
    return rows


def _tree_of(empty: CFTree, *part: Any) -> CFTree:
    tree = empty.copy()
    with _one_thread():
        tree._insert(_open(*part))
        return CFTree._around(tree._handle.snapshot())  # so that no waiting rows travel


def _merged(first: CFTree, *others: CFTree) -> CFTree:
    tree = first.copy()
    for other in others:
        tree.merge(other)
    return tree


def _sums_of(model: Any, *part: Any) -> ClusterFeatures:
    with _one_thread():
        return model._sum_rows([_open(*part)])


def _added(*sums: ClusterFeatures) -> ClusterFeatures:
    return ClusterFeatures.concatenate(list(sums)).grouped(
        np.tile(np.arange(len(sums[0])), len(sums))
    )


def _labels_of(model: TreeEstimator, *part: Any) -> np.ndarray:
    with _one_thread():
        return model._predict(_open(*part))
