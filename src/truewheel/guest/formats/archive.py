"""Static libraries and import libraries, which are archives in the format of ar."""

import mmap
import os
from collections.abc import Iterator

_MAGIC = b"!<arch>\n"
# A member's header has its name, time, owner, group, mode and size.
_HEADER = 60
_NO_TIME_OR_OWNER = b"0".ljust(12) + b"0".ljust(6) * 2


def members(data: bytes | mmap.mmap) -> Iterator[slice]:
    """Where each one's content lies. Another kind of file has none."""
    at = len(_MAGIC)
    while data[: len(_MAGIC)] == _MAGIC and (size := data[at + 48 : at + 58].strip()).isdigit():
        yield slice(at + _HEADER, at + _HEADER + int(size))
        at += _HEADER + int(size) + int(size) % 2


def named_members(data: bytes) -> Iterator[tuple[str, slice]]:
    """A long name is a place in the member `//`."""
    long_names = b""
    for place in members(data):
        name = data[place.start - _HEADER : place.start - _HEADER + 16].strip()
        if name == b"//":
            long_names = data[place]
        elif name[1:].isdigit() and name[:1] == b"/":
            name = long_names[(at := int(name[1:])) : long_names.find(b"\n", at)]
        yield os.fsdecode(name).removesuffix("/"), place


def without_times_and_owners(data: bytes) -> bytes:
    """The linker for Windows writes both into an import library, and has no flag against it."""
    plain = bytearray(data)
    for member in members(data):
        at = member.start - _HEADER + 16
        plain[at : at + len(_NO_TIME_OR_OWNER)] = _NO_TIME_OR_OWNER
    return bytes(plain)
