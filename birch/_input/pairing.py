"""The partitions of a Dask collection, each joined to its own weights.

A shuffle may order its rows differently each time it runs, and Dask plans each collection for
itself. So rows and weights are joined in one graph before anything is planned.
"""

from numbers import Real
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from birch._input.rows import Rows

# How the keys begin that mark Dask's disk and peer-to-peer shuffles. Neither keeps an order.
_UNORDERED_SHUFFLES = ("zpartd-", "shuffle-barrier-")
_USE_A_COLUMN = "Make the weights a column of the frame, and take X and sample_weight from that."
_NO_ORDER = (
    "X or sample_weight comes out of a shuffle that the other does not share, in no fixed order, "
    f"so they cannot be matched. {_USE_A_COLUMN}"
)


def is_frame(X: Any) -> bool:
    return dask.is_dask_collection(X) and hasattr(type(X), "map_partitions")


def parts_of(X: Any, optimize: bool = True) -> list[Delayed]:
    parts = X.to_delayed(optimize_graph=optimize)
    return parts if is_frame(X) else list(parts.ravel())


def pair_with_weights(X: Any, weights: Any) -> list[Any]:
    """Return for each partition what a task will receive as (rows, weights)."""
    if weights is None or isinstance(weights, Real):
        return [(part, weights) for part in parts_of(X)]
    if getattr(weights, "ndim", 1) != 1:
        raise ValueError(f"sample_weight must have one dimension, not {weights.ndim}.")
    if is_frame(X) and is_frame(weights):
        return _pair_by_index(X, weights)
    return _pair_by_position(X, weights)


def _pair_by_index(X: Any, weights: Any) -> list[Delayed]:
    from dask.dataframe.dask_expr._expr import are_co_aligned  # arrays do without pandas

    if X.known_divisions and weights.known_divisions and X.divisions != weights.divisions:
        if X.divisions[0] > weights.divisions[0] or X.divisions[-1] < weights.divisions[-1]:
            raise ValueError(f"The index of sample_weight reaches past that of X. {_USE_A_COLUMN}")
        weights = weights.repartition(divisions=X.divisions, force=True)
    if weights.npartitions != X.npartitions:
        raise ValueError(f"sample_weight must have the same partitions as X. {_USE_A_COLUMN}")
    # Rows out of two different shuffles are told apart only by an index that is sorted and unique.
    may_differ = not are_co_aligned(X.expr, weights.expr) and bool(
        _shuffles(X) | _shuffles(weights)
    )
    if may_differ and not (X.known_divisions and weights.known_divisions):
        raise ValueError(_NO_ORDER)
    pairs = X.map_partitions(
        _checked_pair,
        weights,
        may_differ,
        meta=X._meta,
        enforce_metadata=False,
        clear_divisions=True,
    )
    # The optimiser spares reading unused columns, but may give rows and weights a shuffle each,
    # or join their files into different partitions. Its plan is taken only if it has not.
    planned = pairs.optimize(fuse=False)
    is_split = len(set(map(_origins, planned.expr.dependencies()))) > 1
    return parts_of(pairs if is_split else planned, optimize=False)


def _origins(expression: Any) -> frozenset[str]:
    """Name the steps of a plan that read rows, or move them between partitions."""
    from dask.dataframe.dask_expr._expr import Blockwise

    return frozenset(
        step._name
        for step in expression.walk()
        if not (isinstance(step, Blockwise) and step.dependencies())
    )


def _checked_pair(part: Any, weights: Any, must_be_unique: bool) -> tuple[Any, Any]:
    if not part.index.equals(weights.index):
        raise ValueError(f"sample_weight and X differ in a partition's index. {_USE_A_COLUMN}")
    if must_be_unique and not part.index.is_unique:
        raise ValueError(_NO_ORDER)
    return part, weights


def _pair_by_position(X: Any, weights: Any) -> list[tuple[Delayed, Delayed]]:
    if is_frame(weights):
        weights = weights.to_dask_array()
    elif not isinstance(weights, da.Array):
        weights = da.from_array(_in_memory(weights), chunks=-1)
    parts = parts_of(X, optimize=False)
    if _shuffles(parts[0]) != _shuffles(weights):
        raise ValueError(_NO_ORDER)
    if is_frame(X) or np.isnan(X.shape[0]):
        sizes = dask.compute(*map(dask.delayed(_count_rows), parts))
    else:
        sizes = X.chunks[0]
    if np.isnan(weights.shape[0]):
        weights = weights.copy().compute_chunk_sizes()
    if len(weights) != sum(sizes):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {sum(sizes)} rows.")
    return list(zip(parts, parts_of(weights.rechunk((sizes,)), optimize=False), strict=True))


def _in_memory(weights: Any) -> np.ndarray:
    """Read weights that Dask does not hold, through the checks that all weights pass."""
    rows = Rows(np.broadcast_to(0.0, (len(weights), 1)), weights)
    return np.concatenate([part for _, _, part in rows.chunks() if part is not None])


def _count_rows(part: Any) -> int:
    return part.shape[0]


def _shuffles(collection: Any) -> set[str]:
    names = {key[0] if isinstance(key, tuple) else key for key in collection.__dask_graph__()}
    return {name for name in names if str(name).startswith(_UNORDERED_SHUFFLES)}
