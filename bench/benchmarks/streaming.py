"""More rows than fit in memory: the rate, and the memory beyond the imports."""

import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

import birch

from .workloads import cases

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


def megabytes(field):
    line = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if field in line
    )
    return int(line.split()[1]) * 1024 / 1e6


def measure(stream):
    """Return the peak megabytes beyond the imports, and the rows per second in each tenth."""
    model, seconds = birch.Birch(n_clusters=50), []
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    model.fit_batches(generate(*STREAMS[stream], seconds))
    tenths = np.array_split(np.array(seconds), 10)
    return megabytes("VmHWM") - before, [float(BATCH / part.mean()) for part in tenths]


class Stream:
    params, param_names = [cases(*STREAMS)], ("stream",)

    def setup_cache(self):
        # Each in a new process, which has no freed memory to hide its needs in.
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            return {stream: pool.apply(measure, [stream]) for stream in cases(*STREAMS)}

    def track_peak_megabytes(self, results, stream):
        return results[stream][0]

    def track_rows_per_second_in_first_tenth(self, results, stream):
        return results[stream][1][0]

    def track_rows_per_second_in_last_tenth(self, results, stream):
        return results[stream][1][-1]


class FileUnderCap:
    """Cluster a memory-mapped file while allocations are capped at 1 GB."""

    params, param_names = [cases(0.1, 4.1)], ("gigabytes",)
    number, repeat, rounds, warmup_time = 1, 1, 1, 0

    def setup(self, gigabytes):
        self.file = tempfile.NamedTemporaryFile()  # noqa: SIM115
        for batch in generate(int(gigabytes * 1e9 / 128), 16):
            batch.tofile(self.file)
        self.file.flush()
        resource.setrlimit(resource.RLIMIT_DATA, (10**9, resource.RLIM_INFINITY))

    def teardown(self, _):
        self.file.close()

    def time_fit(self, _):
        rows = np.memmap(self.file.name, np.float64, "r").reshape(-1, 16)
        birch.Birch(n_clusters=50, compute_labels=False).fit(rows)
