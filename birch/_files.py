"""Save and load trees and estimators. See docs/file-format.md."""

import json
from typing import Any

from birch import _checks
from birch._estimators import ESTIMATOR_MODULES, estimator_type
from birch._io.archive import PathOrFile, name_of, read_archive, write_archive
from birch._io.values import Arrays, decode, encode
from birch._summary.state import FORMAT_VERSION
from birch._summary.tree import CFTree

_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


def save(model: Any, path: PathOrFile, resumable: bool = False) -> None:
    """Write a tree or an estimator to a file that holds no pickle and opens on any machine.

    Parameters
    ----------
    model : CFTree or estimator
    path : path or binary file
        A regular file appears whole or not at all, and keeps its owner and mode.
    resumable : bool, default=False
        Also keep the latest rows, which still wait to be summarised, as they came. The loaded
        model then goes on bit for bit as this one would, but the file holds raw data.
    """
    resumable, arrays = _checks.flag("resumable", resumable), Arrays()
    if isinstance(model, CFTree):
        content = encode(model, arrays, resumable)
    else:
        name = type(model).__name__
        if name not in ESTIMATOR_MODULES or type(model) is not estimator_type(name):
            raise TypeError(
                f"birch.save takes a CFTree or one of birch's estimators, not {name}. Use pickle."
            )
        with model._lock():
            content = {"estimator": encode(_estimator_parts(model), arrays, resumable)}
    write_archive(path, json.dumps(content), arrays, FORMAT_VERSION)


def load(path: PathOrFile) -> Any:
    """Read a tree or an estimator that :func:`save` wrote, from a path or a binary file.

    Nothing in the file is executed. A truncated, altered or newer-version file raises a
    ``ValueError`` that says which.
    """
    version, text, arrays = read_archive(path, FORMAT_VERSION)
    try:
        content = json.loads(text)
        if "estimator" in content:
            return _estimator_from(decode(content["estimator"], arrays), version)
        tree = decode(content, arrays)
        if not isinstance(tree, CFTree):
            raise ValueError("it holds neither a tree nor an estimator.")
    except _DAMAGE as error:
        raise ValueError(f"{name_of(path)} was altered after it was saved: {error}") from error
    return tree


def _estimator_parts(model: Any) -> dict[str, Any]:
    return {
        "class": type(model).__name__,
        "parameters": model.get_params(deep=False),
        # scikit-learn has no public way to read what set_output and set_fit_request were given.
        "output": getattr(model, "_sklearn_output_config", {}).get("transform"),
        "requests": model._metadata_request._serialize()
        if hasattr(model, "_metadata_request")
        else {},
        "fit": model.__getstate__()["fit"],
    }


def _estimator_from(parts: dict[str, Any], version: int) -> Any:
    from sklearn import config_context

    model = estimator_type(parts["class"])(**parts["parameters"])
    if version == 1:  # the same attributes as in its pickles
        model.__setstate__(parts["fitted"] | parts["parameters"])
        if not set(vars(model)) <= {*model.get_params(deep=False), "_fitted"}:
            raise ValueError("the model has unknown attributes.")
        return model
    model.__setstate__({"birch_format": version, "settings": {}, "fit": parts["fit"]})
    if parts["output"] is not None:
        model.set_output(transform=parts["output"])
    with config_context(enable_metadata_routing=True):
        for method, requests in parts["requests"].items():
            if hasattr(model, setter := f"set_{method}_request"):
                getattr(model, setter)(**requests)
    return model
