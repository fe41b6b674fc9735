"""The rows that are typical of each cluster."""

from collections.abc import Callable
from typing import Any

import numpy as np

from birch import _checks
from birch._cluster.labelling import CentreModel


class RepresentativesMixin:
    _ask: Callable[..., Any]

    def representatives(self, X: Any, n: int | None = None) -> np.ndarray | list[np.ndarray]:
        """Return, for each cluster, the indices of its members in X that are nearest its centre.

        With ``n``, the result is a list with an array for each cluster: up to ``n`` members, the
        nearest first. Without it, the result is an array of one index for each cluster, and a
        cluster with no member in X gets the nearest row.
        """
        if n is None:
            return self._ask(CentreModel.representatives, X)
        most = _checks.integer("n", n)
        return self._ask(lambda model, rows: model.nearest_members(rows, most), X)
