"""Saving what stripping takes from a binary."""

import hashlib
import os
import subprocess
from pathlib import Path

from ... import paths
from .payloads import keeping_payload
from .prebuilt import elf_files


def is_linked(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(18)
    kind = int.from_bytes(header[16:], "big" if header[5:6] == b"\x02" else "little")
    return header.startswith(b"\x7fELF") and kind in (2, 3)


def build_id(binary: Path) -> bytes:
    """Empty when it has none."""
    note = b"".join(elf.section(".note.gnu.build-id") for elf in elf_files(binary, unpack=False))
    return note[16 : 16 + int.from_bytes(note[4:8], "little")]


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
