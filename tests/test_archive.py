import gzip
import io
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import ROOT
from numpy.testing import assert_equal

from birch._io.archive import read_archive, write_archive

ARRAYS = {"array0": np.arange(6.0).reshape(2, 3), "array1": np.empty((0, 2), "<i8")}
posix = pytest.mark.skipif(os.name != "posix", reason="POSIX files")


def write(target, content="é"):
    write_archive(target, content, ARRAYS, 1)


def check(source, content="é"):
    assert_equal(read_archive(source, 1), (1, content, ARRAYS))


@pytest.fixture
def path(tmp_path):
    write(tmp_path / "saved", "old")
    return tmp_path / "saved"


def test_format_1_is_written_as_it_was_read(path):
    original = ROOT / "tests/data/format-1-birch.npz"
    version, content, arrays = read_archive(original, 1)
    write_archive(path, content, arrays, version)
    with np.load(original) as old, np.load(path) as new:
        assert_equal(dict(new), dict(old))


def test_open_files_are_used_from_where_they_stand():
    file = io.BytesIO()
    file.write(b"before")
    write(file)
    file.seek(6)
    check(file)
    assert not file.closed


def test_a_compressed_file(path):
    with gzip.open(path, "wb") as file:
        write(file)
    with gzip.open(path) as file:
        check(file)


def test_a_text_file_is_refused():
    with pytest.raises(TypeError, match="binary"):
        check(io.StringIO("text"))


@posix
def test_a_pipe_is_written_to_and_stays(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write, pipe)
        check(pipe)
        writing.result()
    assert pipe.is_fifo()


def test_a_folder_stays(tmp_path):
    with pytest.raises((IsADirectoryError, PermissionError)):
        write(tmp_path)
    assert list(tmp_path.iterdir()) == []


@posix
def test_a_link_stays_and_its_target_is_replaced(path):
    (link := path.with_name("link")).symlink_to(path)
    write(link)
    assert link.is_symlink()
    check(path)


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root gives files away")
def test_owner_group_and_mode_are_kept_or_nothing_changes(path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    os.chown(path, 1234, 5678)
    path.chmod(0o640)
    os.utime(path, (0, 0))
    write(path)
    found = path.stat()
    assert (found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)) == (1234, 5678, 0o640)
    assert found.st_mtime > 0
    monkeypatch.setattr(os, "chown", refuse)
    with pytest.raises(PermissionError, match="owner"):
        write(path, "new")
    check(path)
    assert list(path.parent.iterdir()) == [path]


@posix
def test_the_private_draft_is_synced_and_then_the_folder(path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor)))
    path.chmod(0o600)
    write(path)
    assert [found.st_ino for found in synced] == [path.stat().st_ino, path.parent.stat().st_ino]
    assert stat.S_IMODE(synced[0].st_mode) == 0o600


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_failure_leaves_the_old_file_and_no_litter(path, monkeypatch, step):
    def fail(*arguments):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, step, fail)
    with pytest.raises(OSError, match="No space"):
        write(path)
    check(path, "old")
    assert list(path.parent.iterdir()) == [path]


def test_damage_is_named(path):
    def saved(**members):
        np.savez(file := io.BytesIO(), **members)
        return file.getvalue()

    whole = path.read_bytes()
    with np.load(path) as archive:
        members = dict(archive)
    write_archive(newer := io.BytesIO(), "", {}, 2)
    cases = [(whole[:size], "truncated") for size in (0, 3, 500, len(whole) - 1)]
    cases += [
        (whole.replace(b"old", b"odd"), "altered"),
        (saved(**members | {"array0": -ARRAYS["array0"]}), "altered.*checksum"),
        (saved(**ARRAYS), "not a birch file"),
        (b"x,y\n1,2\n", "not a birch file"),
        (newer.getvalue(), "version 2 by a newer birch"),
    ]
    for content, message in cases:
        with pytest.raises(ValueError, match=message):
            read_archive(io.BytesIO(content), 1)
