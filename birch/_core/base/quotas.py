"""A container's CPU quota, which OpenMP does not know of.

joblib reads it too, but the tree imports nothing beyond NumPy.
"""

from contextlib import suppress
from pathlib import Path

_FILES = ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]  # in cgroups 2 and 1


def whole_cores(root: Path = Path("/sys/fs/cgroup")) -> int | None:
    """Return how many threads can spin without being throttled, or None if any number can."""
    for names in _FILES:
        with suppress(OSError, ValueError):  # "max" stands for no quota
            quota, period = map(int, " ".join((root / name).read_text() for name in names).split())
            return max(quota // period, 1) if quota > 0 else None
    return None
