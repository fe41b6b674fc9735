"""What all kinds of features share: each is a row of one table."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np


class FeatureTable(ABC):
    _table: np.ndarray

    @abstractmethod
    def _like(self, table: np.ndarray) -> Self:
        """Return features of the same kind around another table."""

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, index: Any) -> Self:
        return self._like(self._table[np.atleast_1d(np.arange(len(self))[index])])
