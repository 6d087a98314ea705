"""Finding compiled code among the build's read-only inputs, however it is packed there."""

import bz2
import gzip
import io
import lzma
import mmap
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ... import paths
from .. import archive
from .reader import Elf

GIVEN = (paths.SOURCE, paths.VENV, *map(paths.part, (paths.SYSTEM_PACKAGES, paths.HEADER_PACKAGES, paths.BUILD_TOOLS)))
_COMPRESSIONS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
}
# Sources have tests with damaged and encrypted archives.
_UNREADABLE = (OSError, ValueError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, tarfile.TarError)
_DEEPEST = 4


def files_below(folders: Iterable[str | Path]) -> Iterator[Path]:
    for top in folders:
        for folder, subfolders, names in os.walk(top):
            subfolders[:] = [name for name in subfolders if name not in (".git", "__pycache__")]
            yield from (path for name in names if not (path := Path(folder, name)).is_symlink())


def elf_files(path: Path, *, unpack: bool) -> Iterator[Elf]:
    """The file itself or the members of a static library; with `unpack`, those of any other archive too."""
    with suppress(OSError, ValueError), path.open("rb") as file:
        yield from _within(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ), _DEEPEST if unpack else 0)


def _within(data: bytes | mmap.mmap, depth: int) -> Iterator[Elf]:
    if elf := Elf.parse(data):
        yield elf
    elif places := list(archive.members(data)):
        for place in places:
            yield from _within(data[place], depth)
    elif depth:
        with suppress(zipfile.BadZipFile, *_UNREADABLE):
            for member in _members(data):
                yield from _within(member, depth - 1)


def _members(data: bytes | mmap.mmap) -> Iterator[bytes]:
    for magic, decompress in _COMPRESSIONS.items():
        if data[: len(magic)] == magic:
            yield decompress(data[:])
    if data[:4] == b"PK\3\4":
        with zipfile.ZipFile(io.BytesIO(data[:])) as archive:
            yield from map(archive.read, archive.namelist())
    elif data[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data[:])) as tar:
            yield from (file.read() for member in tar if member.isfile() and (file := tar.extractfile(member)))
