"""The container of birch's files: a NumPy archive with a header and a checksum.

See docs/file-format.md. What the content and the arrays mean is not this module's concern.
"""

import hashlib
import io
import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from birch import _checks

PathOrFile = str | os.PathLike[str] | BinaryIO
_Arrays = dict[str, np.ndarray]

_ZIP_START = b"PK\x03\x04"


def write_archive(target: PathOrFile, content: str, arrays: _Arrays, version: int) -> None:
    """Write to a path or a binary file, which is left open.

    A regular file is replaced in one step, or not at all. A pipe or a device is written to.
    """
    header = {"format": "birch", "version": version, "sha256": _digest(content, arrays)}
    members = arrays | {"header": _as_bytes(json.dumps(header)), "content": _as_bytes(content)}
    buffer = io.BytesIO()  # zipfile seeks back, which pipes and compressed files cannot
    np.savez(buffer, **members)  # type: ignore[arg-type]
    if not isinstance(target, str | os.PathLike):
        target.write(buffer.getvalue())
        return
    path = Path(target)
    with path.open("wb") if path.exists() and not path.is_file() else _replacing(path) as file:
        file.write(buffer.getbuffer())


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a draft that then takes the place of ``path``, or of the file that it links to."""
    path = path.resolve()
    # Only its owner can enter a temporary folder, so nobody else can open the draft.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".birch-") as folder:
        draft = Path(folder) / "draft"
        with draft.open("wb") as file:
            if path.exists():
                _copy_access(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        with _synced(path.parent):
            draft.replace(path)


def _copy_access(path: Path, draft: Path) -> None:
    old, new = path.stat(), draft.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        try:
            os.chown(draft, old.st_uid, old.st_gid)
        except PermissionError as error:
            raise PermissionError(
                f"{path} cannot be replaced without changing its owner or group. Remove it "
                "first, or save under another name."
            ) from error
    shutil.copystat(path, draft)  # the mode and any access list; writing then renews the time


@contextmanager
def _synced(folder: Path) -> Iterator[None]:
    """Make a change to the folder outlast a power cut."""
    if os.name != "posix":  # Windows cannot open a folder
        yield
        return
    descriptor = os.open(folder, os.O_RDONLY)  # first, so that a refusal changes nothing
    try:
        yield
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_archive(source: PathOrFile, newest_version: int) -> tuple[int, str, _Arrays]:
    """Return the version, the content and the arrays, from a path or the rest of a binary file.

    A truncated, altered, foreign or newer file raises a ``ValueError`` that says which.
    """
    name = name_of(source)
    if isinstance(source, str | os.PathLike):
        with open(source, "rb") as file:
            arrays = _read_members(file, name)
    else:
        arrays = _read_members(source, name)
    try:
        header = json.loads(arrays.pop("header").tobytes())
        is_ours, version = header["format"] == "birch", header["version"]
    except KeyError, TypeError, ValueError, RecursionError:
        is_ours = False
    if not is_ours:
        raise ValueError(f"{name} is not a birch file, or its header was altered.")
    _checks.format_version(version, newest_version)
    try:
        content = arrays.pop("content").tobytes().decode()
        if header["sha256"] != _digest(content, arrays):
            raise ValueError("its checksum does not match.")
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{name} was altered after it was saved: {error}") from error
    return version, content, arrays


def name_of(source: PathOrFile) -> str:
    """Return what a message calls a path or a file."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "The file"


def _read_members(file: BinaryIO, name: str) -> _Arrays:
    start = file.read(len(_ZIP_START))
    if isinstance(start, str):
        raise TypeError("Expected a file opened in binary mode, not in text mode.")
    if not _ZIP_START.startswith(start):
        raise ValueError(f"{name} is not a birch file, or its start was altered.")
    buffer = io.BytesIO(start + file.read())  # a pipe cannot seek to the index at the end
    if not zipfile.is_zipfile(buffer):
        raise ValueError(f"{name} is truncated, or its end was altered.")
    try:
        with zipfile.ZipFile(buffer) as archive:
            return {Path(item).stem: _read_array(archive, item) for item in archive.namelist()}
    except MemoryError:
        raise
    except Exception as error:  # damage surfaces in zipfile and NumPy under many names
        raise ValueError(f"{name} was altered after it was saved: {error}") from error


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
