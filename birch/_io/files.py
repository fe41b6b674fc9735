"""Trees and estimators as NumPy archives of plain arrays and JSON. See docs/file-format.md."""

import hashlib
import json
import os
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

import birch
from birch._summary.features import COVARIANCES, ClusterFeatures, check_table
from birch._summary.state import FORMAT_VERSION, check_version
from birch._summary.tree import CFTree

_ESTIMATORS = ("Birch", "BirchKMeans", "BirchGaussianMixture")
_Arrays = dict[str, np.ndarray]


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a tree or an estimator to a file that holds no pickle and opens on any machine.

    The file appears whole or not at all: if saving fails, an older file at ``path`` is untouched.
    It holds the rows of the tree's unfinished block as they are, so that the tree can go on.
    """
    arrays: _Arrays = {}
    content = json.dumps(
        _encode(model, arrays) if isinstance(model, CFTree) else _encode_estimator(model, arrays)
    )
    header = {"format": "birch", "version": FORMAT_VERSION, "sha256": _digest(content, arrays)}
    arrays |= {"header": _as_bytes(json.dumps(header)), "content": _as_bytes(content)}

    path = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".birch-") as folder:
        draft = Path(folder) / "draft"
        with draft.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a tree or an estimator that :func:`save` wrote. Nothing in the file is executed.

    A truncated, altered or newer-version file raises a ``ValueError`` that says which.
    """
    arrays = _read_archive(Path(path))
    try:
        header = json.loads(arrays.pop("header").tobytes())
        is_ours, version = header["format"] == "birch", header["version"]
    except (KeyError, TypeError, ValueError):
        is_ours = False
    if not is_ours:
        raise ValueError(f"{path} is not a birch file, or its header was altered.")
    check_version(version)
    try:
        content = arrays.pop("content").tobytes().decode()
        if header["sha256"] != _digest(content, arrays):
            raise ValueError("its checksum does not match.")
        model = _decode(json.loads(content), arrays)
        if type(model).__name__ not in ("CFTree", *_ESTIMATORS):
            raise ValueError("it holds neither a tree nor an estimator.")
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise ValueError(f"{path} was altered after it was saved: {error}") from error
    return model


def _read_archive(path: Path) -> _Arrays:
    with path.open("rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise ValueError(f"{path} is not a birch file, or its start was altered.")
        if not zipfile.is_zipfile(file):
            raise ValueError(f"{path} is truncated, or its end was altered.")
        try:
            with zipfile.ZipFile(file) as archive:
                return {Path(name).stem: _read_array(archive, name) for name in archive.namelist()}
        except MemoryError:
            raise
        except Exception as error:  # damage surfaces in zipfile and NumPy under many names
            raise ValueError(f"{path} was altered after it was saved: {error}") from error


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """Unlike np.load, never allocate more than the file really holds."""
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is compressed.")
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(member)
        return np.frombuffer(member.read(), dtype).reshape(shape, order="F" if is_fortran else "C")


def _as_bytes(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(), np.uint8)


def _digest(content: str, arrays: _Arrays) -> str:
    digest = hashlib.sha256(content.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _encode_estimator(model: Any, arrays: _Arrays) -> dict[str, Any]:
    name = type(model).__name__
    if name not in _ESTIMATORS or type(model) is not getattr(birch, name):
        raise TypeError(
            f"birch.save takes a CFTree or one of birch's estimators, not {name}. Use pickle."
        )
    with model._lock():
        fitted = {key: value for key, value in vars(model).items() if key in model._fitted_names()}
        return {
            "estimator": _encode(
                {"class": name, "parameters": model.get_params(deep=False), "fitted": fitted},
                arrays,
            )
        }


def _encode(value: Any, arrays: _Arrays) -> Any:
    """Return JSON for a value: a scalar as it is, anything else as {its kind: its parts}."""
    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case dict():
            return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
        case CFTree():
            return {"tree": _encode(value.__getstate__(), arrays)}
        case ClusterFeatures():
            parts = {
                "table": value._table,
                "n_features": value.n_features,
                "covariance": value.covariance,
            }
            return {"features": _encode(parts, arrays)}
        case np.random.RandomState():
            return {"random_state": _encode(value.get_state(legacy=False), arrays)}
    array = np.asarray(value)
    if array.dtype.kind == "O" and array.ndim == 1 and all(isinstance(item, str) for item in array):
        return {"names": array.tolist()}
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"This model holds a {type(value).__name__}, and birch's files hold no code. "
            "Use pickle, or save the model's tree_ alone."
        )
    name = f"array{len(arrays)}"
    arrays[name] = array.astype(array.dtype.newbyteorder("<"), order="C", copy=False)
    return {"array": name}


def _decode(value: Any, arrays: _Arrays) -> Any:
    if not isinstance(value, dict):
        return value
    [(kind, parts)] = value.items()
    match kind:
        case "dict":
            return {key: _decode(item, arrays) for key, item in parts.items()}
        case "array":
            return arrays[parts].astype(arrays[parts].dtype.newbyteorder("="), order="C")
        case "names":
            return np.array([str(name) for name in parts], dtype=object)
    parts = _decode(parts, arrays)
    match kind:
        case "tree":
            tree = CFTree.__new__(CFTree)
            tree.__setstate__(parts)
            return tree
        case "features":
            layout = int(parts["n_features"]), COVARIANCES[COVARIANCES.index(parts["covariance"])]
            return ClusterFeatures._wrap(check_table(parts["table"], *layout), *layout)
        case "random_state":
            return _decode_random_state(parts)
        case "estimator":
            return _decode_estimator(parts)
    raise ValueError(f"{kind!r} is not a known kind of value.")


def _decode_random_state(state: dict[str, Any]) -> np.random.RandomState:
    if not 0 <= state["state"]["pos"] <= len(state["state"]["key"]) == 624:
        raise ValueError("the random state is out of range.")  # NumPy would read past the key
    rng = np.random.RandomState()
    rng.set_state(state)
    return rng


def _decode_estimator(parts: dict[str, Any]) -> Any:
    model = getattr(birch, _ESTIMATORS[_ESTIMATORS.index(parts["class"])])(**parts["parameters"])
    if not set(parts["fitted"]) <= set(model._fitted_names()):
        raise ValueError("the model has unknown attributes.")
    model.__dict__.update(parts["fitted"])
    if parts["fitted"]:
        model._check_restored()
    return model
