from typing import Any

import numpy as np

SELECTIONS: dict[str, int]
BRANCH: np.dtype
FATE: np.dtype

def dense_clusters(
    table: np.ndarray, d: int, metric: int, given: dict[str, Any], n_threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
