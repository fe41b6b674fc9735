"""Draw as many of the rows as the clusters need and memory allows, to be fitted in memory."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from birch._cluster.centres import Centres
from birch._cluster.improving import Points
from birch._input.rows import Chunk, Rows
from birch._input.sample import own_generator
from birch._input.sources import ArraySource, Source
from birch._summary.features import ClusterFeatures

# Rows per cluster on which swaps are tried: enough to tell two groups from one in many dimensions.
_SWAP_ROWS, _FEWEST_SWAP_ROWS, _MOST_SWAP_VALUES = 200, 8192, 1 << 24
# Many clusters are fitted on the drawn rows rather than by passes. Each gets an ample number,
# fewer as the values exceed 256 MiB, and fewer than the least only to stay within 1 GiB.
_AMPLE_ROWS, _AMPLE_VALUES, _LEAST_ROWS, _MOST_VALUES = 128, 1 << 25, 32, 1 << 27
_EVERY_ROW = 1e250  # a rate that draws any row, and overflows with no weight
_SURE_DRAWS = 4  # a cluster that expects fewer drawn rows may get none

_Drawn = list[tuple[np.ndarray, np.ndarray]]  # weights and rows


def draw_for_few(model: Centres, source: Source) -> Points:
    """Draw a share of the rows in which light clusters are well represented."""
    (k, d), weights = model.means.shape, model.clusters.weights
    n_wanted = min(max(max(_SWAP_ROWS, 2 * d) * k, _FEWEST_SWAP_ROWS), _MOST_SWAP_VALUES // d)
    rates = n_wanted * np.maximum(1 / weights.sum(), 0.5 / (k * weights))
    return _draw(model, source, rates, model.subclusters[:0])


def share_for_many(model: Centres, n_rows: int) -> float:
    k, d = model.means.shape
    n_wanted = min(max(_AMPLE_VALUES // d, _LEAST_ROWS * k), _AMPLE_ROWS * k, _MOST_VALUES // d)
    return min(n_wanted / n_rows, 1)


def draw_for_many(model: Centres, source: Source, n_rows: int) -> Points:
    """Draw by weight alone. The lightest clusters' entries go along, so no rare group is lost."""
    share, weights = share_for_many(model, n_rows), model.clusters.weights
    if share == 1 and model.radius_factor is None and isinstance(source, ArraySource):
        return source.apply(_all_rows, "sample")
    rate = share * n_rows / weights.sum() if share < 1 else _EVERY_ROW
    is_light = weights < _SURE_DRAWS / rate
    return _draw(model, source, rate, model.subclusters[is_light[model.subcluster_labels]])


def _all_rows(rows: Rows) -> Points:
    """An array that the core can read as it is is not copied."""
    [(_, X, weights)] = rows.chunks(rows.n_rows)
    if weights is None:
        return Points(X, np.ones(len(X)))
    return Points(X, weights) if weights.all() else Points(X[weights > 0], weights[weights > 0])


def _rated_chunks(
    model: Centres, rates: np.ndarray | float, rows: Rows
) -> Iterator[tuple[Chunk, np.ndarray | float]]:
    """Yield each chunk with its rows' rates. One rate for all needs no search, unless for noise."""
    if np.ndim(rates) == 0 and model.radius_factor is None:
        yield from ((chunk, rates) for chunk in rows.chunks())
        return
    by_label = np.append(np.broadcast_to(rates, len(model.clusters)), 0.0)
    yield from ((chunk, by_label[labels]) for chunk, labels, _ in model.label_chunks(rows, False))


def _draw_rows(
    model: Centres, rates: np.ndarray | float, parts: Iterable[Rows], part: int
) -> _Drawn:
    """Draw rows by their weight times their cluster's rate. Each stands for those left out."""
    rng, drawn = own_generator(part), []
    for rows in parts:
        for chunk, own_rates in _rated_chunks(model, rates, rows):
            weights = np.ones(len(chunk.X)) if chunk.weights is None else chunk.weights
            chances = np.minimum(weights * own_rates, 1)
            taken = np.flatnonzero(rng.random(len(chances)) < chances)
            drawn.append((weights[taken] / chances[taken], chunk.X.take(taken, axis=0)))
    return drawn


def _join_drawn(*parts: _Drawn) -> _Drawn:
    return [piece for part in parts for piece in part]


def _draw(
    model: Centres, source: Source, rates: np.ndarray | float, kept: ClusterFeatures
) -> Points:
    """Return the means of the `kept` features, followed by the drawn rows."""
    pieces = source.read(partial(_draw_rows, model, rates), _join_drawn, "sample")
    dtype = np.result_type(*{X.dtype for _, X in pieces})
    weights, means = zip((kept.weights, kept.means), *pieces, strict=True)
    return Points(np.ascontiguousarray(np.concatenate(means, dtype=dtype)), np.concatenate(weights))
