"""The one table of the tree's options: how each is checked, and how it crosses to the core."""

from collections.abc import Callable, Mapping
from typing import Any

from birch import _checks
from birch._core.bindings import py_arrays, py_tree

DEFAULT_SUBCLUSTERS = py_tree.DEFAULT_BUDGET
_AUTO = py_tree.AUTO_CODE


class Option:
    """What a parameter may be: a word, for which the core has a code, or what ``check`` passes."""

    def __init__(self, check: Callable[[str, Any], Any] | None, codes: Mapping[Any, int]) -> None:
        self.check, self.codes = check, codes
        self.words = {code: word for word, code in codes.items()}

    def encode(self, name: str, value: Any) -> Any:
        if (value is None or isinstance(value, str)) and value in self.codes:
            return self.codes[value]
        if self.check is None:
            return self.codes[_checks.choice(name, value, self.codes)]
        return self.check(name, value)

    def decode(self, code: Any) -> Any:
        return bool(code) if self.check is _checks.flag else self.words.get(code, code)


TREE_OPTIONS: Mapping[str, Option] = {
    "metric": Option(None, py_arrays.METRIC_CODES),
    "threshold": Option(_checks.number, {None: _AUTO}),
    "max_subclusters": Option(_checks.integer, {"auto": _AUTO, None: 0}),
    "memory_limit": Option(_checks.integer, {None: _AUTO}),
    "page_size": Option(_checks.integer, {None: _AUTO}),
    "branching_factor": Option(_checks.integer, {None: _AUTO}),
    "distance": Option(None, py_arrays.DISTANCE_CODES),
    "absorption": Option(None, {"auto": _AUTO} | py_arrays.ABSORPTION_CODES),
    "covariance": Option(None, py_arrays.COVARIANCE_CODES),
    "merge_refinement": Option(_checks.flag, {}),
    "delay_split": Option(_checks.flag, {}),
    "outlier_weight_ratio": Option(_checks.number, {None: _AUTO}),
    "half_life": Option(_checks.number, {None: _AUTO}),
    "n_threads": Option(lambda _, value: _checks.thread_count(value), {None: 0}),
}


def create_handle(parameters: Mapping[str, Any]) -> py_tree.TreeHandle:
    """Make an empty tree from CFTree's parameters. The core checks how they go together."""
    codes = {name: option.encode(name, parameters[name]) for name, option in TREE_OPTIONS.items()}
    n_features = _checks.integer("n_features", parameters["n_features"])
    return py_tree.create(codes | {"n_features": n_features})


def parameters_of(handle: py_tree.TreeHandle) -> dict[str, Any]:
    """Return parameters that make such a tree again, even if the defaults change."""
    codes = handle.options
    parameters = {name: option.decode(codes[name]) for name, option in TREE_OPTIONS.items()}
    return {"n_features": codes["n_features"]} | parameters
