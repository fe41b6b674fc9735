"""BIRCH on Dask arrays and frames: a tree per partition, merged in a reduction.

Every task is a pure function of its inputs, so Dask may retry or repeat any of them and each row
still counts once.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from birch._cluster.fit import Model, scan_source
from birch._estimators.base import TreeEstimator
from birch._input.partitions import Partitions
from birch._input.rows import Rows
from birch._input.sources import Job
from birch._summary.tree import CFTree

__all__ = ["build_tree", "fit", "predict"]


def build_tree(X: Any, sample_weight: Any = None, **tree_parameters: Any) -> CFTree:
    """Summarise a Dask array or frame in one :class:`~birch.CFTree`, which takes the parameters.

    A Dask series of weights meets a frame by its index. Other weights meet the rows by position.
    For packed bits, give ``n_features``.
    """
    source = _DaskSource(X, sample_weight)
    parameters: dict[str, Any] = {"n_features": source.columns.count} | tree_parameters
    empty = CFTree(**parameters)  # and bad parameters are refused here
    scan = scan_source(source, partial(_new_tree, parameters))
    return empty if scan is None else scan.tree


def _new_tree(parameters: dict[str, Any], first: Rows) -> CFTree:
    return CFTree(**parameters)


def fit(estimator: TreeEstimator[Any], X: Any, sample_weight: Any = None) -> TreeEstimator[Any]:
    """Fit one of birch's estimators to a Dask array or frame, and return it. Sets no ``labels_``.

    The tree is built by the workers and clustered here. Each further pass over the rows computes
    ``X`` again, and brings back one sum per cluster and partition.
    """
    return estimator._fit_source(_DaskSource(X, sample_weight, estimator._threads))


def predict(estimator: TreeEstimator[Any], X: Any) -> Any:
    """Return the labels by the model as it is now, lazily.

    Those of an array are a Dask array. Those of a frame are a Dask series with the frame's index.
    """
    partitions, fitted = Partitions(X), estimator._clustered()
    fitted.columns.check(partitions.columns, type(estimator).__name__)
    model = getattr(fitted.model, "detached", lambda: fitted.model)()
    reading = fitted.tree._reading(fitted.columns.count)
    return partitions.labels(_predict, model, reading, estimator._threads)


class _DaskSource:
    is_cheap_to_reread, is_one_shot, metric = True, False, "euclidean"

    def __init__(self, X: Any, sample_weight: Any, n_threads: int = 0) -> None:
        self._partitions, self._n_threads = Partitions(X, sample_weight), n_threads
        self.columns = self._partitions.columns

    def read[Result](
        self, job: Job[Result], combine: Callable[..., Result], purpose: str
    ) -> Result:
        # Even a single result is combined, so that it is the same whether or not it was pickled.
        return combine(self._partitions.reduce(_do, combine, job, self.metric, self._n_threads))


def _do[Result](index: int, rows: Rows, job: Job[Result], metric: str, n_threads: int) -> Result:
    rows.metric, rows.n_threads = metric, n_threads
    return job([rows], index)


def _predict(rows: Rows, model: Model, metric: str, n_threads: int) -> np.ndarray:
    rows.metric, rows.n_threads = metric, n_threads
    return model.predict(rows)
