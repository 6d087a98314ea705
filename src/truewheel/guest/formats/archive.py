"""Static libraries and import libraries, which are archives in the format of ar."""

import mmap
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


def without_times_and_owners(data: bytes) -> bytes:
    """The linker for Windows writes both into an import library, and has no flag against it."""
    plain = bytearray(data)
    for member in members(data):
        at = member.start - _HEADER + 16
        plain[at : at + len(_NO_TIME_OR_OWNER)] = _NO_TIME_OR_OWNER
    return bytes(plain)
