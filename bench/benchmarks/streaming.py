"""More rows than fit in memory: the rate, and the memory beyond the imports."""

import multiprocessing
import resource
import time

import numpy as np

import birch

from .harness import Timed, axes, cases
from .measures import PeakMemory, status_bytes

BATCH = 100_000
STREAMS = {"1M-2": (10**6, 2), "100M-16": (10**8, 16), "1G-2": (10**9, 2)}


def generate(n_rows, d, seconds=None):
    """Yield rows of 50 Gaussians, and note how long the consumer takes over each batch."""
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 4 * 50 ** (1 / d), (50, d))
    rows = centres[rng.integers(50, size=BATCH)] + rng.standard_normal((BATCH, d))
    batch = np.empty_like(rows)
    for _ in range(n_rows // BATCH):
        # A fresh shift makes every row new, for far less than fresh noise would cost.
        np.add(rows, rng.normal(0, 0.2, d), out=batch)
        start = time.perf_counter()
        yield batch
        if seconds is not None:
            seconds.append(time.perf_counter() - start)


def measure(stream):
    """Return the peak bytes, and the seconds that a million rows take in each tenth."""
    model, seconds, memory = birch.Birch(n_clusters=50), [], PeakMemory()
    model.fit_batches(generate(*STREAMS[stream], seconds))
    tenths = np.array_split(np.array(seconds), 10)
    return memory.added(), [float(part.mean() * 1e6 / BATCH) for part in tenths]


class Stream:
    params, param_names = axes(stream=cases(*STREAMS))
    unit = "seconds"

    def setup_cache(self):
        # Each in a new process, so that none inherits another's memory.
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            return {stream: pool.apply(measure, [stream]) for stream in cases(*STREAMS)}

    def track_memory(self, results, stream, _):
        return results[stream][0]

    track_memory.unit = "bytes"

    def track_million_rows_in_first_tenth(self, results, stream, _):
        return results[stream][1][0]

    def track_million_rows_in_last_tenth(self, results, stream, _):
        return results[stream][1][-1]


class FileUnderCap(Timed):
    """Cluster a memory-mapped file while new allocations are capped at 1 GB."""

    params, param_names = axes(gigabytes=cases(0.1, 4.1))

    def prepare(self, gigabytes, _):
        with open("rows", "wb") as file:  # asv runs each case in a temporary folder
            for batch in generate(int(gigabytes * 1e9 / 128), 16):
                batch.tofile(file)
        cap = status_bytes("VmData") + 10**9
        resource.setrlimit(resource.RLIMIT_DATA, (cap, resource.RLIM_INFINITY))
        model = birch.Birch(n_clusters=50, compute_labels=False)
        return lambda: model.fit(np.memmap("rows", np.float64, "r").reshape(-1, 16))
