from numpy import ndarray

FEWEST_INDEXED: int

class PointIndex:
    def __init__(self, points: ndarray) -> None: ...
    def nearest(
        self, X: ndarray, n_threads: int, n_expected: int = 0
    ) -> tuple[ndarray, ndarray]: ...
