"""Saving what stripping takes from a binary."""

import hashlib
import os
import re
import subprocess
from pathlib import Path

from ... import paths
from .payloads import keeping_payload


def is_linked_elf(path: Path) -> bool:
    """A program or a shared library, as opposed to an object file."""
    with path.open("rb") as file:
        header = file.read(18)
    kind = int.from_bytes(header[16:], "big" if header[5:6] == b"\x02" else "little")
    return header.startswith(b"\x7fELF") and kind in (2, 3)


def build_id(binary: Path) -> bytes:
    """Empty when it has none."""
    notes = subprocess.run(["readelf", "--notes", binary], capture_output=True).stdout
    return bytes.fromhex(match[1].decode()) if (match := re.search(rb"Build ID: ([0-9a-f]{4,})", notes)) else b""


def split_symbols(binary: Path) -> None:
    """Into a file that is named after its build id, which is how debuggers find it."""
    if identity := build_id(binary):
        os.makedirs(paths.DEBUG_SYMBOLS, exist_ok=True)
        output = Path(paths.DEBUG_SYMBOLS, f"{identity.hex()}.debug")
        if subprocess.run(["objcopy", "--only-keep-debug", binary, output], capture_output=True).returncode:
            # It is for another machine, and is shipped as data.
            output.unlink(missing_ok=True)


def strip(binary: Path) -> None:
    """Its build id is then that of what remains. The linker's also covers folders that only the symbols name."""
    split_symbols(binary)
    with keeping_payload(binary):
        # A binary for another machine, shipped as data, makes strip fail and stays as it is.
        status = subprocess.run([paths.REAL_STRIP, "--strip-unneeded", binary]).returncode
    if status or len(old := build_id(binary)) < 16:
        return
    new = hashlib.shake_256(binary.read_bytes().replace(old, b"")).digest(len(old))
    binary.write_bytes(binary.read_bytes().replace(old, new, 1))
    if (symbols := Path(paths.DEBUG_SYMBOLS, f"{old.hex()}.debug")).exists():
        symbols.with_stem(new.hex()).write_bytes(symbols.read_bytes().replace(old, new, 1))
        symbols.unlink()


def save_names(binary: Path, listing: Path) -> None:
    """For the audit, which names the functions that it finds fault with."""
    listing.parent.mkdir(parents=True, exist_ok=True)
    with listing.open("wb") as file:
        subprocess.run([paths.REAL_NM, "--defined-only", "--demangle", binary], stdout=file, stderr=subprocess.DEVNULL)
