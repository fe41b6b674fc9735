"""A tree as plain values and arrays, for pickles and files, and the way back.

The state holds no links: only how many entries each node has, level by level, and the entries of
the leaves. Inner entries, parents and the leaf chain are recomputed, so they cannot be wrong.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from birch import _checks
from birch._core.bindings import py_tree
from birch._summary.forms import Form, form_of
from birch._summary.options import create_handle, parameters_of

FORMAT_VERSION = 2

_MOST_LEVELS = 64  # far above any real tree, and the recursion stays shallow
_FLAGS = ("is_drifting", "has_ended", "has_faded")
_COUNTERS = (
    "height",
    "n_samples",
    "n_rebuilds",
    "squared_threshold",
    "squared_reach",
    "round_rows",
    "age",
    *_FLAGS,
)


def _export_nodes(handle: py_tree.TreeHandle, form: Form, outliers: bool) -> dict[str, Any]:
    counters = handle.counters(outliers)
    return {name: counters[name] for name in _COUNTERS} | {
        "counts": handle.node_counts(outliers),
        "entries": form.export_entries(handle.leaf_entries(outliers)),
        "numbers": None if outliers else handle.leaf_numbers(),
    }


def export_state(handle: py_tree.TreeHandle, told_threshold: float) -> dict[str, Any]:
    parameters = parameters_of(handle)
    form = form_of(handle, parameters)
    waiting_rows, waiting_weights = handle.waiting()
    return {
        "version": FORMAT_VERSION,
        "parameters": parameters,
        "told_threshold": told_threshold,
        "nodes": _export_nodes(handle, form, False),
        "outliers": _export_nodes(handle, form, True) if handle.plan["outlier_ratio"] else None,
        "delayed": handle.delayed(),
        "waiting_rows": form.export_rows(waiting_rows),
        "waiting_weights": waiting_weights,
    }


def check_version(version: Any) -> None:
    _checks.format_version(version, FORMAT_VERSION)


def upgrade_state(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a state of any format so far in the present one."""
    check_version(state["version"])
    if state["version"] > 1:
        return state
    # Format 1 always held a Euclidean scan under way.
    added = {"has_ended": False, "has_faded": False, "age": 0, "numbers": None}
    parts = {name: state[name] and state[name] | added for name in ("nodes", "outliers")}
    parts["parameters"] = state["parameters"] | {"metric": "euclidean", "half_life": None}
    return {**state, **parts, "told_threshold": 0.0, "version": 2}


def restore_state(state: Any) -> tuple[py_tree.TreeHandle, float]:
    """Undo export_state, for a state that may have been damaged on its way."""
    try:
        state = upgrade_state(state)
        handle = _restore(state)
        told_threshold = _checks.number("told_threshold", state["told_threshold"])
    except (KeyError, IndexError, TypeError) as error:
        raise ValueError(f"The tree's state is incomplete or malformed: {error!r}") from error
    if fault := handle.broken_invariant():
        raise ValueError(f"The tree's state is not that of a valid tree: {fault}.")
    return handle, told_threshold


def _restore(state: Mapping[str, Any]) -> py_tree.TreeHandle:
    handle = create_handle(state["parameters"])
    form = form_of(handle, state["parameters"])
    _checks.integer("n_samples", state["nodes"]["n_samples"], len(state["waiting_rows"]))
    _restore_nodes(handle, form, state["nodes"], outliers=False)
    if handle.plan["outlier_ratio"]:
        _restore_nodes(handle, form, state["outliers"], outliers=True)
    form.restore_rows(state)
    return handle


def _restore_nodes(
    handle: py_tree.TreeHandle, form: Form, nodes: Mapping[str, Any], outliers: bool
) -> None:
    plan = handle.plan
    counters: dict[str, Any] = {
        name: _checks.integer(name, nodes[name], least)
        for name, least in (("height", 1), ("round_rows", 1), ("n_samples", 0), ("n_rebuilds", 0))
    }
    counters["squared_threshold"] = _checks.number("T²", nodes["squared_threshold"])
    counters["squared_reach"] = _checks.number("The reach", nodes["squared_reach"] or 0)
    counters |= {name: _checks.flag(name, nodes[name]) for name in _FLAGS}
    counters["age"] = _checks.integer("age", nodes["age"], 0)
    entries = form.restore_entries(nodes["entries"])
    counts = np.asarray(nodes["counts"])
    if not (
        counts.ndim == 1
        and counts.dtype.kind == "i"
        and len(counts) <= plan["max_outlier_pages" if outliers else "max_pages"]
        and counters["n_samples"] < py_tree.MOST_SAMPLES
        and counters["age"] <= (plan["block_rows"] if handle.options["half_life"] > 0 else 0)
        and (outliers or not counters["has_ended"] or len(entries) <= plan["max_entries"])
        and counters["height"] <= _MOST_LEVELS
        and _describe_a_tree(counts, counters["height"], len(entries), plan)
    ):
        raise ValueError("The tree's state has sizes that do not fit together.")
    in_order = np.arange(len(entries), dtype=np.int32)
    numbers = in_order if nodes["numbers"] is None else np.asarray(nodes["numbers"])
    if numbers.ndim != 1 or not np.array_equal(np.sort(numbers), in_order):
        raise ValueError("The tree's state does not number its entries from 0 up.")
    handle.restore(counters, counts.astype(np.int32), entries, numbers.astype(np.int32), outliers)


def _describe_a_tree(
    counts: np.ndarray, height: int, n_entries: int, plan: Mapping[str, Any]
) -> bool:
    fewest = 0 if height == 1 else 1
    start, n_nodes = 0, 1
    for level in reversed(range(height)):
        of_level = counts[start : start + n_nodes]
        most = plan["branching_factor" if level else "leaf_capacity"]
        if len(of_level) != n_nodes or of_level.min() < fewest or of_level.max() > most:
            return False
        start, n_nodes = start + n_nodes, int(of_level.sum(dtype=np.int64))
    return start == len(counts) and n_nodes == n_entries
