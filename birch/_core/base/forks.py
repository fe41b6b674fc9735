"""Tell whether this process may have inherited a pool of OpenMP threads without the threads.

libgomp keeps idle threads for each thread that starts a team, whichever library does so. A forked
child has the pool but not its threads, and its next team waits for them for ever. Once loaded,
runtime.pyx ends the idle threads before each fork. This module is for a fork that came earlier.
"""

from pathlib import Path

_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC
_FLAGS = 6  # among the fields that follow the program's name in /proc/self/stat


def inherited_libgomps() -> set[bytes]:
    """Return the copies of libgomp that are loaded, if this process is a fork of another."""
    try:
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
        if not int(fields[_FLAGS]) & _FORKED_WITHOUT_EXEC:
            return set()
        mappings = Path("/proc/self/maps").read_bytes().splitlines()
    except OSError:
        return set()
    return {line.split(maxsplit=5)[-1] for line in mappings if b"libgomp" in line}
