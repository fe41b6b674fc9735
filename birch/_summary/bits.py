"""The features of binary rows."""

from typing import Self

import numpy as np

from birch._core.bindings.py_bits import CENTROID_COLUMN, POINTER_COLUMN
from birch._summary.table import FeatureTable


class BitFeatures(FeatureTable):
    """Groups of binary rows: what a tree with ``metric="tanimoto"`` gives as its features.

    Indexing by an integer, a slice, a mask or a list gives another ``BitFeatures``.

    Attributes
    ----------
    n_features : int
        The bits in a row.
    """

    __module__ = "birch"  # where pickles look for it

    metric = "tanimoto"

    def __init__(self, table: np.ndarray, n_features: int) -> None:
        if table.flags.writeable:
            table[:, POINTER_COLUMN] = 0  # the counts stay with their tree
        self._table, self.n_features = table, n_features

    def _like(self, table: np.ndarray) -> Self:
        return type(self)(table, self.n_features)

    def __repr__(self) -> str:
        return (
            f"<BitFeatures: {len(self):,} × {self.n_features} bits, {self.weights.sum():,.0f} rows>"
        )

    @property
    def weights(self) -> np.ndarray:
        """The number of rows in each."""
        return self._table[:, 0]

    @property
    def similarities(self) -> np.ndarray:
        """iSIM: the bits that pairs of the rows share, over the bits that they have.

        It is 1 for a single row, and NaN in an inner node.
        """
        return self._table[:, 1]

    @property
    def centroids(self) -> np.ndarray:
        """The bits that at least half of the rows have, packed as by ``numpy.packbits``."""
        return self._words.view(np.uint8)[:, : -(-self.n_features // 8)].copy()

    @property
    def _words(self) -> np.ndarray:
        return self._table[:, CENTROID_COLUMN:]
