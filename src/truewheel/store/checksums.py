"""Telling whether an entry of the store still is what it was when it was made.

Its checksums list each file's content and its inode's time of change, which no program can set. Only a file whose time
has moved is read again.
"""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

import msgspec

from truewheel.files import sha256_of
from truewheel.store.records import read_cached, write_cached


class _Checksums(msgspec.Struct):
    version: int
    files: dict[bytes, tuple[int, int, bytes]]


def write_checksums(listing: Path, entry: Path) -> None:
    _write(listing, {name: (it.st_ctime_ns, it.st_size, _content(entry, name, it)) for name, it in _walk(entry)})


def find_damage(listing: Path, entry: Path) -> str:
    """What is wrong with the entry, if anything."""
    if not (record := read_cached(listing, _Checksums)):
        return "nothing says what it should hold"
    known = record.files
    found, touched = dict(_walk(entry)), False
    for name in sorted(known.keys() ^ found.keys()):
        return f"{os.fsdecode(name)} {'is missing' if name in known else 'was added'}"
    for name, now in found.items():
        time, size, content = known[name]
        if (time, size) != (now.st_ctime_ns, now.st_size):
            if content != _content(entry, name, now):
                return f"{os.fsdecode(name)} was changed"
            known[name], touched = (now.st_ctime_ns, now.st_size, content), True
    if touched:
        _write(listing, known)
    return ""


def _write(listing: Path, files: dict[bytes, tuple[int, int, bytes]]) -> None:
    write_cached(listing, _Checksums(1, files))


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
