"""Checks of single parameters. The tree may not import scikit-learn, which has its own."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

_LARGEST_INTEGER = 2**62


def is_integer(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def integer(name: str, value: Any, least: int = 1) -> int:
    if not is_integer(value) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}.")
    return min(int(value), _LARGEST_INTEGER)


def number(name: str, value: Any, positive: bool = False) -> float:
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_real and 0 <= value < math.inf) or (positive and value == 0):
        bound = "above 0" if positive else "of at least 0"
        raise ValueError(f"{name} must be a finite number {bound}, not {value!r}.")
    return float(value)


def share(name: str, value: Any) -> float:
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 < float(value) <= 1):
        raise ValueError(f"{name} must be above 0 and at most 1, not {value!r}.")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def format_version(version: Any, newest: int) -> None:
    if integer("The format version", version) > newest:
        raise ValueError(
            f"This was saved in format version {version} by a newer birch; this one reads up to "
            f"version {newest}. Upgrade birch to open it."
        )


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def thread_count(n_threads: Any) -> int:
    """Return the core's form of ``n_threads``, in which 0 leaves the choice to OpenMP."""
    return 0 if n_threads is None else min(integer("n_threads", n_threads), 4096)
