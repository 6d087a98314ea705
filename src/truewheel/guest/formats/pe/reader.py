"""What the repair reads of a binary for Windows."""

import struct
from collections.abc import Iterator

_SYMBOL, _SECTION, _OF_A_FILE = 18, 40, 103


def _header(data: bytes) -> tuple[int, int, int, int]:
    """Where its sections are listed and how many, and the same of its symbols."""
    start = int.from_bytes(data[60:64], "little") + 4
    _, sections, _, table, symbols, optional = struct.unpack_from("<HHIIIH", data, start)
    return start + 20 + optional, sections, table, symbols


def constants(data: bytes) -> Iterator[bytes]:
    """With slashes, however it spells its paths."""
    listing, count, _, _ = _header(data)
    for at in range(listing, min(listing + count * _SECTION, len(data) - _SECTION), _SECTION):
        name, size, start = struct.unpack_from("<8s8xII", data, at)
        if name.rstrip(b"\0") in (b".rdata", b".data"):
            yield data[start : start + size].replace(b"\\", b"/")


def source_files(data: bytes) -> set[str]:
    """The names of its translation units, while it has symbols. One of 15 to 18 letters is cut to 14."""
    _, _, at, count = _header(data)
    names, strings = set(), at + count * _SYMBOL
    while at < min(strings, len(data) - 2 * _SYMBOL):
        kind, more = data[at + 16 : at + 18]
        if kind == _OF_A_FILE and more:
            name = data[at + _SYMBOL : at + (1 + more) * _SYMBOL]
            if name[:4] == bytes(4):
                name = data[(start := strings + int.from_bytes(name[4:8], "little")) : start + 1024]
            names.add(name.partition(b"\0")[0].decode(errors="replace").rpartition("/")[2])
        at += (1 + more) * _SYMBOL
    return names
