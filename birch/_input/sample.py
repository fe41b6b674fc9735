"""A small uniform sample of the rows, taken in passing while they are read for another purpose."""

from functools import cache, partial
from typing import Self

import numpy as np

from birch._input.rows import Chunk, Rows

# Enough to see a centre misplaced by a twentieth of the way to its neighbour. Very wide rows make
# do with fewer: they show more per row, and the sample stays near the size of a chunk.
_MOST_ROWS, _FEWEST_ROWS, _MOST_VALUES = 2048, 256, 1 << 20
_TURNOVERS = 30  # the sample is renewed each time the rows grow e-fold, and e³⁰ is beyond any scan
_OWN_SEED = 0x9D3F_51C7_A286_E40B


def own_generator(part: int = 0) -> np.random.Generator:
    """Return draws that are the same each time, and that no user's data was made from.

    With a common seed such as 0, the draws that had made a row would also decide if it is taken.
    """
    return np.random.default_rng([_OWN_SEED, part])


@cache
def _replacements(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return which rows enter a reservoir, and at which places: Li's algorithm L, drawn ahead."""
    rng, count = own_generator(), _TURNOVERS * size
    chances = np.exp(-np.cumsum(rng.exponential(size=count)) / size)
    entering = size - 1 + np.cumsum(rng.geometric(chances))
    first = np.arange(size)
    return np.r_[first, entering], np.r_[first, rng.integers(size, size=count)]


def _size_for(n_features: int) -> int:
    return min(max(_MOST_VALUES // n_features, _FEWEST_ROWS), _MOST_ROWS)


def _occupants(size: int, n_seen: int, n_rows: int) -> np.ndarray:
    """Return which of some more rows takes each place, or -1; nothing if none enters."""
    entering, places = _replacements(size)
    own = slice(*np.searchsorted(entering, [n_seen, n_seen + n_rows]))
    occupants = np.full(size if own.start < own.stop else 0, -1)
    np.maximum.at(occupants, places[own], entering[own] - n_seen)
    return occupants


class Sample:
    """Which rows it holds depends only on their number, not on their cut into batches."""

    def __init__(self, n_features: int) -> None:
        size = _size_for(n_features)
        self._X, self._weights = np.zeros((size, n_features)), np.ones(size)
        self.n_seen, self.is_thin = 0, False

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """Return the sample that following these rows would have given. They are in memory."""
        occupants = _occupants(_size_for(rows.n_features), 0, rows.n_rows)
        taken = rows.subset(occupants[occupants >= 0])
        [(_, X, weights)] = taken.chunks(taken.n_rows)
        sample = cls(X.shape[1])
        sample.n_seen = rows.n_rows
        sample.X[:], sample.weights[:] = X, 1 if weights is None else weights
        return sample

    @property
    def X(self) -> np.ndarray:
        return self._X[: self.n_seen]

    @property
    def weights(self) -> np.ndarray:
        return self._weights[: self.n_seen]

    def follow(self, rows: Rows) -> None:
        """Take a share of the rows when they are next read."""
        occupants = _occupants(len(self._X), self.n_seen, rows.n_rows)
        self.n_seen += rows.n_rows
        if len(occupants):
            rows.listeners.append(partial(self._take, occupants))

    def _take(self, occupants: np.ndarray, chunk: Chunk) -> None:
        places = np.flatnonzero((chunk.span.start <= occupants) & (occupants < chunk.span.stop))
        taken = occupants[places] - chunk.span.start
        self.is_thin |= chunk.is_thin
        self._X[places] = chunk.dense(taken)
        self._weights[places] = 1 if chunk.weights is None else chunk.weights[taken]

    @classmethod
    def joined(cls, parts: list[Sample]) -> Self:
        """Return a sample of all the parts' rows, to which each gives in proportion."""
        whole, rng = cls(parts[0].X.shape[1]), own_generator()
        seen = np.cumsum([0] + [part.n_seen for part in parts])
        whole.n_seen, whole.is_thin = int(seen[-1]), any(part.is_thin for part in parts)
        ends = np.rint(seen * (len(whole.X) / whole.n_seen)).astype(int)
        for part, start, stop in zip(parts, ends[:-1], ends[1:], strict=True):
            taken = np.resize(rng.permutation(len(part.X)), stop - start)
            whole._X[start:stop], whole._weights[start:stop] = part.X[taken], part.weights[taken]
        return whole
