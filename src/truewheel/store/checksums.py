"""Telling whether an entry of the store still is what it was when it was made.

Its checksums list each file's content and its inode's time of change, which no program can set. Only a file whose time
has moved is read again. Every run asks this of some 25,000 files, so `find`, which is four times as fast as Python,
first tells whether anything has moved at all.
"""

import hashlib
import os
import stat
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from truewheel.files import sha256_of
from truewheel.store.records import read_cached, write_cached

_MANY_FILES = 200


class _Checksums(msgspec.Struct):
    version: int
    # By name: the time, the size and the content.
    files: msgspec.Raw
    # Of `_glance`, from before the files were found to be whole.
    glance: bytes = b""


_Files = dict[bytes, tuple[int, int, bytes]]


def write_checksums(listing: Path, entry: Path) -> None:
    glance = _glance(entry)
    files = {name: (it.st_ctime_ns, it.st_size, _content(entry, name, it)) for name, it in _walk(entry)}
    _write(listing, files, glance)


def find_damage(listing: Path, entry: Path) -> str:
    """What is wrong with the entry, if anything."""
    record = read_cached(listing, _Checksums)
    glance = _glance(entry) if record and record.glance else b""
    if record and glance and glance == record.glance:
        return ""
    try:
        known = msgspec.msgpack.decode(record.files if record else b"", type=_Files)
    except msgspec.DecodeError:
        return "nothing says what it should hold"
    found, touched = dict(_walk(entry)), bool(glance)
    for name in sorted(known.keys() ^ found.keys()):
        return f"{os.fsdecode(name)} {'is missing' if name in known else 'was added'}"
    for name, now in found.items():
        time, size, content = known[name]
        if (time, size) != (now.st_ctime_ns, now.st_size):
            if content != _content(entry, name, now):
                return f"{os.fsdecode(name)} was changed"
            known[name], touched = (now.st_ctime_ns, now.st_size, content), True
    if touched:
        _write(listing, known, glance)
    return ""


def _write(listing: Path, files: _Files, glance: bytes) -> None:
    # A few files take less time than starting a program.
    kept = glance if len(files) >= _MANY_FILES else b""
    write_cached(listing, _Checksums(1, msgspec.Raw(msgspec.msgpack.encode(files)), kept))


def _glance(entry: Path) -> bytes:
    """A digest of each file's name, size and time. It is empty on a machine without GNU find."""
    with suppress(OSError, subprocess.CalledProcessError):
        # It runs beside the imports, which would otherwise wait for a core.
        argv = ["nice", "find", str(entry), "!", "-type", "d", "-printf", r"%P\0%s %C@\0"]
        return hashlib.sha256(subprocess.run(argv, capture_output=True, check=True).stdout).digest()
    return b""


def _walk(entry: Path) -> Iterator[tuple[bytes, os.stat_result]]:
    top = os.fsencode(entry)
    folders = [top]
    while folders:
        with os.scandir(folders.pop()) as items:
            for item in items:
                if item.is_dir(follow_symlinks=False):
                    folders.append(item.path)
                else:
                    yield item.path[len(top) + 1 :], item.stat(follow_symlinks=False)


def _content(entry: Path, name: bytes, status: os.stat_result) -> bytes:
    path = entry / os.fsdecode(name)
    if stat.S_ISLNK(status.st_mode):
        return b"link " + os.fsencode(path.readlink())
    return stat.filemode(status.st_mode)[:4].encode() + (bytes.fromhex(sha256_of(path)) if path.is_file() else b"")
