"""Binary rows as whole 64-bit words, which the core passes around as if they were doubles."""

import numpy as np

# What `Rows.metric` is for a tree of bits: a bit in each column, or eight.
UNPACKED, PACKED = "tanimoto", "packed tanimoto"


def first_bad_cell(X: np.ndarray, is_packed: bool) -> tuple[int, int] | None:
    most = 255 if is_packed else 1
    if X.dtype.kind in "bu" and X.max() <= most:
        return None
    bad = np.argwhere(~((X >= 0) & (most >= X) & (np.floor(X) == X)))
    return (int(bad[0, 0]), int(bad[0, 1])) if len(bad) else None


def as_words(X: np.ndarray, is_packed: bool) -> np.ndarray:
    X = X.astype(np.uint8, copy=False)
    X = X if is_packed else np.packbits(X, axis=1)
    if spare := -X.shape[1] % 8:
        X = np.pad(X, ((0, 0), (0, spare)))
    return np.require(np.ascontiguousarray(X).view(np.float64), requirements="A")
