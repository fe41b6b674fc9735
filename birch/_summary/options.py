"""The one table of the tree's options: how each is checked, and how it crosses to the core."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from birch import _checks
from birch._core.bindings import py_arrays, py_tree

DEFAULT_SUBCLUSTERS = py_tree.DEFAULT_BUDGET
_AUTO = py_tree.AUTO_CODE


class Option(NamedTuple):
    """What a parameter may be: a word, for which the core has a code, or what ``check`` passes."""

    check: Callable[[str, Any], Any] | None
    words: Mapping[Any, int]

    def encode(self, name: str, value: Any) -> Any:
        if self.check is None:
            return self.words[_checks.choice(name, value, self.words)]
        if isinstance(value, str | None) and value in self.words:
            return self.words[value]
        return self.check(name, value)

    def decode(self, code: Any) -> Any:
        if self.check is _checks.flag:
            return bool(code)
        for word, known in self.words.items():
            if known == code:
                return word
        return code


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
