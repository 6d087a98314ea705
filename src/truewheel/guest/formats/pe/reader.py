"""What the repair reads of a binary for Windows."""

import struct
from collections.abc import Iterator

_SYMBOL, _SECTION, _OF_A_FILE = 18, 40, 103
# By how an object begins: where its header tells of its symbols, and their size.
_OBJECTS = {b"\x64\x86": (8, _SYMBOL), b"\0\0\xff\xff\2\0": (48, 20)}


def _header(data: bytes) -> tuple[int, int, int, int]:
    """Where its sections are listed and how many, and the same of its symbols."""
    start = int.from_bytes(data[60:64], "little") + 4
    _, sections, _, table, symbols, optional = struct.unpack_from("<HHIIIH", data, start)
    return start + 20 + optional, sections, table, symbols


def _symbols(data: bytes) -> tuple[int, int, int]:
    """Where they are, how many, and the size of each. The file may also be an object, in either format."""
    if data[:2] == b"MZ":
        return *_header(data)[2:], _SYMBOL
    at, size = next((it for start, it in _OBJECTS.items() if data.startswith(start)), (len(data), _SYMBOL))
    return int.from_bytes(data[at : at + 4], "little"), int.from_bytes(data[at + 4 : at + 8], "little"), size


def constants(data: bytes) -> Iterator[bytes]:
    """With slashes, however it spells its paths."""
    listing, count, _, _ = _header(data)
    for at in range(listing, min(listing + count * _SECTION, len(data) - _SECTION), _SECTION):
        name, size, start = struct.unpack_from("<8s8xII", data, at)
        if name.rstrip(b"\0") in (b".rdata", b".data"):
            yield data[start : start + size].replace(b"\\", b"/")


def source_files(data: bytes) -> set[str]:
    """The names of its translation units, while it has symbols. One of 15 to 18 letters is cut to 14."""
    at, count, size = _symbols(data)
    names, strings = set(), at + count * size
    while at < min(strings, len(data) - 2 * size):
        kind, more = data[at + size - 2 : at + size]
        if kind == _OF_A_FILE and more:
            name = data[at + size : at + (1 + more) * size]
            if name[:4] == bytes(4):
                name = data[(start := strings + int.from_bytes(name[4:8], "little")) : start + 1024]
            names.add(name.partition(b"\0")[0].decode(errors="replace").rpartition("/")[2])
        at += (1 + more) * size
    return names
