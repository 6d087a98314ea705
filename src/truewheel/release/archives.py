"""Reading wheels and sdists alike."""

import hashlib
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import cast


@dataclass(frozen=True)
class Member:
    name: str
    # What the archive says of it, beside its content.
    mode: str
    time: str
    link: str = ""


def members(archive: Path) -> Iterator[tuple[Member, BufferedIOBase | None]]:
    """In their order, each with its content if it is a file."""
    if archive.suffix.lower() in (".whl", ".zip"):
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                with zipped.open(info) as file:
                    member = Member(info.filename, oct(info.external_attr >> 16), str(info.date_time))
                    yield member, None if info.is_dir() else cast(BufferedIOBase, file)
        return
    with tarfile.open(archive) as tar:
        for entry in tar:
            content = cast(BufferedIOBase, tar.extractfile(entry)) if entry.isfile() else None
            yield Member(entry.name, oct(entry.mode), str(entry.mtime), entry.linkname), content


def digests(archive: Path) -> dict[Member, str]:
    return {
        member: hashlib.file_digest(file, "sha256").hexdigest() if file else "" for member, file in members(archive)
    }


def read(archive: Path, name: str) -> bytes:
    return next((file.read() for member, file in members(archive) if file and member.name == name), b"")


def metadata(archive: Path) -> bytes:
    """A wheel's METADATA, or an sdist's PKG-INFO."""
    for member, file in members(archive):
        top, _, rest = member.name.removeprefix("./").partition("/")
        if file and (
            rest == "METADATA" and top.endswith(".dist-info") if archive.suffix == ".whl" else rest == "PKG-INFO"
        ):
            return file.read()
    return b""
