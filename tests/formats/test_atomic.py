"""Replacing a file: metadata, durability, names, directories and streams."""

import errno
import os
import stat
import sys

import pytest

from fastbn.formats.atomic import open_atomically


def write_file(path, content=b"new"):
    with open_atomically(path) as file:
        file.write(content)


@pytest.mark.skipif(sys.platform != "linux", reason="os.setxattr needs Linux")
def test_replacement_keeps_mode_owner_and_extended_attributes(tmp_path):
    path = tmp_path / "model.fbn"
    path.write_bytes(b"old")
    try:
        os.setxattr(path, "user.team", b"risk")
    except OSError:
        pytest.skip("the file system has no extended attributes")
    owner = (
        (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), [os.getegid(), *os.getgroups()][-1])
    )
    os.chown(path, *owner)
    path.chmod(0o440)
    write_file(path)
    status = path.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (*owner, 0o440)
    assert (path.read_bytes(), os.getxattr(path, "user.team")) == (b"new", b"risk")


def test_replacement_succeeds_where_chown_is_not_permitted(tmp_path, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "fchown", raise_permission_error)
    write_file(tmp_path / "model.fbn", b"old")
    write_file(tmp_path / "model.fbn")
    assert (tmp_path / "model.fbn").read_bytes() == b"new"


def test_new_directories_are_created_and_synced_after_the_rename(tmp_path, monkeypatch):
    path, synced_inodes = tmp_path / "a" / "b" / "model.fbn", set()

    def record_sync(descriptor):
        if path.exists():
            synced_inodes.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", record_sync)
    write_file(path)
    assert synced_inodes == {directory.stat().st_ino for directory in path.parents[:3]}


@pytest.mark.parametrize("name", ["模" * 85, "x" * 255, "😀" * 63, "a" + "é" * 127, "-\n%s", "1"])
def test_any_legal_name_is_written(tmp_path, name):
    write_file(tmp_path / name)
    assert [(x.name, x.read_bytes()) for x in tmp_path.iterdir()] == [(name, b"new")]


def test_failed_write_names_the_path_and_removes_new_directories(tmp_path):
    path = tmp_path / "a" / "b" / "model.fbn"
    with pytest.raises(OSError, match="No space") as caught, open_atomically(path):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert (caught.value.filename, list(tmp_path.iterdir())) == (str(path), [])


def test_open_descriptor_is_appended_to_through_a_link(tmp_path):
    log_path = tmp_path / "job.log"
    log_path.write_bytes(b"old ")
    with log_path.open("ab") as log:
        (tmp_path / "link").symlink_to(f"/dev/fd/{log.fileno()}")
        write_file(tmp_path / "link")
        log.write(b" last")
    assert log_path.read_bytes() == b"old new last"
