"""Keeping the data that follows a binary's ELF image, as self-extracting programs and bundled runtimes have."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .reader import Elf


def payload_of(path: Path) -> bytes:
    elf = Elf.read(path) if path.is_file() else None
    rest = bytes(elf.data[elf.end :]) if elf and elf.end else b""
    # Zeros alone are padding.
    return rest if rest.strip(b"\0") else b""


@contextmanager
def keeping_payload(path: Path) -> Iterator[None]:
    """Around a tool that rewrites the file.

    A program finds its payload from the end of the file, at a fixed offset, or after the section table. strip drops
    it, so it returns to its offset. patchelf leaves it there and adds more behind it, so it is repeated at the end.
    """
    payload = payload_of(path)
    offset = path.stat().st_size - len(payload) if payload else 0
    yield
    if payload and payload_of(path) != payload and (elf := Elf.read(path)):
        image = elf.with_table_at(max(offset - elf.table_size, elf.content_end + -elf.content_end % 8))
        path.write_bytes((image if elf.table_size else elf.data[: elf.end].ljust(offset, b"\0")) + payload)
