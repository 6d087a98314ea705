"""Reading wheels and sdists alike."""

import gzip
import hashlib
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import cast

from packaging.utils import canonicalize_name
from packaging.version import Version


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


def sdist_name(project: str, version: Version) -> str:
    """As PEP 625 demands."""
    return f"{canonicalize_name(project).replace('-', '_')}-{version}.tar.gz"


def rename_sdist(sdist: Path, new: Path) -> None:
    """A copy whose folder is named like its file. Nothing else in it changes."""

    def moved(name: str) -> str:
        return f"{new.name.removesuffix('.tar.gz')}/{name.removeprefix('./').partition('/')[2]}".rstrip("/")

    with (
        tarfile.open(sdist) as old,
        new.open("wb") as file,
        gzip.GzipFile("", "wb", fileobj=file, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w", format=tarfile.PAX_FORMAT) as output,
    ):
        for member in old:
            link = moved(member.linkname) if member.islnk() else member.linkname
            copy = member.replace(name=moved(member.name), linkname=link)
            copy.pax_headers = {}
            output.addfile(copy, old.extractfile(member) if member.isfile() else None)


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
