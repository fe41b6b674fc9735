"""What the benchmarks share, so that a case is prepared once and a slow peer runs once.

asv gives each figure a process of its own, and calls `setup` again before each sample.
"""

import hashlib
import inspect
import json
import os
from abc import ABC, abstractmethod
from pathlib import Path

from .measures import PeakMemory


def cases(*values):
    """With BIRCH_BENCH=smallest, keep only the first value."""
    return list(values[:1] if os.environ.get("BIRCH_BENCH") == "smallest" else values)


def axes(*, library=("birch",), **others):
    """Return `params` and `param_names`. All name a library, so `-b birch` leaves out the peers."""
    return [*map(list, others.values()), list(library)], [*others, "library"]


class Timed(ABC):
    # A call that outlasts the three seconds is sampled once.
    number, repeat, min_run_count, rounds, warmup_time = 1, (1, 10, 3.0), 1, 1, 0
    call = None

    @property
    def version(self):
        """asv drops old results when this changes. Its own hash would not see `prepare`."""
        return hashlib.sha256(inspect.getsource(self.prepare).encode()).hexdigest()

    @abstractmethod
    def prepare(self, *case):
        """Return the call to measure."""

    def setup(self, *case):
        self.call = self.call or self.prepare(*case)

    def time_call(self, *_):
        self.call()


class Job(Timed):
    """The first timed call also yields the error and the memory, which wait in asv's cache."""

    @abstractmethod
    def error(self, result):
        """Return how bad the call's result is. asv takes any rise for a regression."""

    def setup_cache(self):
        """Only for its folder: asv runs the benchmarks in it, and makes one for each commit."""

    def setup(self, *case):
        super().setup(*case)
        self.record = Path(f"{type(self).__name__}-{'-'.join(map(str, case))}.json")
        self.memory = None if self.record.exists() else PeakMemory()

    def teardown(self, *_):
        if not self.record.exists() and hasattr(self, "result"):
            figures = {"memory": self.memory.added(), "error": float(self.error(self.result))}
            self.record.write_text(json.dumps(figures))

    def figure(self, name):
        if not self.record.exists():  # the timing was not selected
            self.time_call()
            self.teardown()
        return json.loads(self.record.read_text())[name]

    def time_call(self, *_):
        self.result = self.call()

    def track_error(self, *_):
        return self.figure("error")

    def track_memory(self, *_):
        return self.figure("memory")

    track_memory.unit = "bytes"
