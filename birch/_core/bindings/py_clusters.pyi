from numpy import ndarray

LINKAGES: dict[str, int]
NEGLIGIBLE_SHARE: float

def linkage(table: ndarray, d: int, name: str, n_threads: int) -> ndarray: ...
def cut(merges: ndarray, fewest: int, allowed: ndarray | None = None) -> ndarray: ...
def merged_features(merges: ndarray, table: ndarray, d: int) -> ndarray: ...
def lloyd(
    table: ndarray, centres: ndarray, max_iter: int, tolerance: float, n_threads: int
) -> tuple[ndarray, float, int]: ...
def improve(
    table: ndarray, start: ndarray, n_threads: int, max_iter: int = ...
) -> tuple[ndarray, float, int]: ...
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
