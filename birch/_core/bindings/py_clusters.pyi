from numpy import ndarray

MANY: int
NEGLIGIBLE_SHARE: float

def lloyd(
    table: ndarray, centres: ndarray, max_iter: int, tolerance: float, n_threads: int
) -> tuple[ndarray, ndarray, int]: ...
def improve(
    points: ndarray | tuple[ndarray, ndarray], start: ndarray, n_threads: int, max_iter: int
) -> tuple[ndarray, ndarray, int]: ...
def shortlists(points: ndarray, centres: ndarray, n_threads: int) -> ndarray: ...
def plus_plus(table: ndarray, d: int, uniforms: ndarray) -> ndarray: ...
def score_gaussians(
    X: ndarray,
    means: ndarray,
    factors: ndarray,
    constants: ndarray,
    labels_only: bool,
    n_threads: int,
) -> ndarray: ...
def share_out(
    groups: ndarray,
    covariance: int,
    X: ndarray,
    weights: ndarray | None,
    responsibilities: ndarray,
    n_threads: int,
) -> None: ...
