"""How good a result is, and how much memory it took."""

import ctypes
import math
import sys
from pathlib import Path

import numpy as np
import scipy.sparse
from sklearn.metrics import adjusted_rand_score

_PART = 2**24  # values that are widened to float64 at a time
_LEAST_BYTES = 2**20  # below this, a few pages of noise would read as a regression


def sse(X, labels):
    """The summed squared distances of dense or sparse rows from their clusters' means."""
    labels = np.asarray(labels, np.intp)
    counts, squares, sums = np.bincount(labels), 0.0, 0
    step = _PART * X.shape[0] // X.size
    for start in range(0, len(labels), step):
        rows, own = X[start : start + step].astype(np.float64), labels[start : start + step]
        members = (np.ones(len(own)), own, np.arange(len(own) + 1))
        sums = sums + scipy.sparse.csc_array(members, (len(counts), len(own))) @ rows
        squares += (rows * rows).sum()
    return float(squares - ((sums * sums).sum(axis=1) / np.maximum(counts, 1)).sum())


def agreement(y, labels):
    """The adjusted Rand index, on the rows that are not noise."""
    return adjusted_rand_score(y[y >= 0], labels[y >= 0])


def status_bytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


class PeakMemory:
    """The most resident memory that the process adds from now on. Only Linux can tell."""

    def __init__(self):
        if sys.platform == "linux":
            # Memory that was freed but kept would hide what is needed next.
            getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
            Path("/proc/self/clear_refs").write_text("5")  # resets the peak
            self.before = status_bytes("RssAnon")

    def added(self):
        if sys.platform != "linux":
            return math.nan
        # Code that was paged in meanwhile does not count.
        return max(status_bytes("VmHWM") - status_bytes("RssFile") - self.before, _LEAST_BYTES)
