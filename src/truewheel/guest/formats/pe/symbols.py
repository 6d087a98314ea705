"""Knowing a binary of Windows again, and saving what stripping takes from it."""

import hashlib
import os
import re
import struct
import subprocess
import uuid
from pathlib import Path

from ... import paths

_HEAD = 1024
# From the signature of the PE header.
_TIME, _BASE, _CHECKSUM = 8, 48, 88
# GNU ld's record of a build id: no name of a file follows its age.
_RECORD = re.compile(rb"RSDS(.{16})\x01\0\0\0\0", re.DOTALL)


def headers(binary: Path) -> bytes:
    """They hold its checksum and the size of each section. Empty for any other kind of file."""
    with binary.open("rb") as file:
        head = file.read(_HEAD)
    start = int.from_bytes(head[60:64], "little")
    return head[start:] if head[:2] == b"MZ" and head[start : start + 4] == b"PE\0\0" else b""


def _file_for(identity: bytes) -> Path:
    return Path(paths.DEBUG_SYMBOLS, f"{uuid.UUID(bytes_le=identity).hex}.debug")


def identify(binary: Path) -> tuple[str, int]:
    record = _RECORD.search(binary.read_bytes())
    return _file_for(record[1]).stem if record else "", struct.unpack_from("<Q", headers(binary), _BASE)[0]


def split_symbols(binary: Path) -> None:
    """Into a file that is named after its build id, which is how gdb finds it."""
    if record := _RECORD.search(binary.read_bytes()):
        os.makedirs(paths.DEBUG_SYMBOLS, exist_ok=True)
        argv = ["objcopy", "--only-keep-debug", str(binary), str(_file_for(record[1]))]
        subprocess.run(argv, env={**os.environ, "SOURCE_DATE_EPOCH": "0"}, check=True)


def strip(binary: Path, *, is_prebuilt: bool) -> None:
    """Its build id is then that of what remains. MSVC's binaries hold no symbols, and may be signed."""
    if is_prebuilt:
        return
    split_symbols(binary)
    subprocess.run([paths.REAL_STRIP, "--strip-all", binary], check=True)
    content = _undated(binary.read_bytes())
    if record := _RECORD.search(content):
        old, new = record[1], hashlib.shake_256(content.replace(record[1], b"")).digest(16)
        content = content.replace(old, new, 1)
        _file_for(new).write_bytes(_undated(_file_for(old).read_bytes()).replace(old, new, 1))
        _file_for(old).unlink()
    binary.write_bytes(content)


def _undated(content: bytes) -> bytes:
    """Windows checks the checksum only of drivers."""
    patched, (start,) = bytearray(content), struct.unpack_from("<I", content, 60)
    for field in (_TIME, _CHECKSUM):
        struct.pack_into("<I", patched, start + field, 0)
    return bytes(patched)
