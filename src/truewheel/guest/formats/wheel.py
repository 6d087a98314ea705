"""Unpacking and labelling a wheel, and packing it the same way every time."""

import csv
import os
import re
import stat
import time
import zipfile
import zlib
from pathlib import Path

from installer.records import Hash, RecordEntry
from installer.utils import copyfileobj_with_hashing

from .. import protocol
from ..shell import StepFailed, check_member


def unpack(wheel: Path, tree: Path) -> Path:
    try:
        with zipfile.ZipFile(wheel) as archive:
            members = archive.infolist()
            if len(members) > protocol.MOST_FILES or sum(it.file_size for it in members) > protocol.MOST_BYTES:
                most = f"{protocol.MOST_FILES:,} files or {protocol.MOST_BYTES >> 30} GiB"
                raise StepFailed(f"{wheel.name} is refused: it holds more than {most}, which is the limit")
            for member in members:
                check_member(wheel, member.filename)
                path = archive.extract(member, tree)
                if (member.external_attr >> 16) & 0o111:
                    os.chmod(path, 0o755)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise StepFailed(f"{wheel.name} is not a valid wheel: {error}") from None
    if len(list(tree.glob("*.dist-info/METADATA"))) != 1:
        raise StepFailed(f"{wheel.name} is not a valid wheel: it must have one .dist-info folder with a METADATA")
    return tree


def files_of(tree: Path) -> list[Path]:
    return sorted(path for path in tree.rglob("*") if path.is_file())


def add_label(tree: Path, wheel_name: str, label: str) -> str:
    """Add to the local version wherever a wheel states its version, and return the wheel's new name."""

    def labelled(version: str) -> str:
        return f"{version}{'.' if '+' in version else '+'}{label}"

    (info,) = tree.glob("*.dist-info")
    metadata = info / "METADATA"
    metadata.write_bytes(
        re.sub(
            rb"(?mi)^Version: *(\S+)",
            lambda match: f"Version: {labelled(match[1].decode())}".encode(),
            metadata.read_bytes(),
            count=1,
        )
    )
    for folder in (info, info.with_suffix(".data")):
        if folder.exists():
            folder.rename(tree / f"{labelled(folder.stem)}{folder.suffix}")
    project, version, tags = wheel_name.split("-", 2)
    return f"{project}-{labelled(version)}-{tags}"


def pack(tree: Path, wheel: Path, seconds: int, compression: int) -> None:
    """Members in sorted order with the metadata last, one time, two modes, and a new RECORD."""
    (info,) = tree.glob("*.dist-info")
    record = info / "RECORD"
    files = sorted((path for path in files_of(tree) if path != record), key=lambda path: path.is_relative_to(info))
    entries = [*(_entry(path, tree) for path in files), RecordEntry(str(record.relative_to(tree)), None, None)]
    # installer's own writer would sort the rows.
    with record.open("w", encoding="utf-8", newline="") as text:
        csv.writer(text, lineterminator="\n").writerows(entry.to_row() for entry in entries)
    with zipfile.ZipFile(wheel, "w") as archive:
        for path in [*files, record]:
            member = zipfile.ZipInfo(str(path.relative_to(tree)), time.gmtime(seconds)[:6])
            member.external_attr = (stat.S_IFREG | (0o755 if path.stat().st_mode & 0o100 else 0o644)) << 16
            archive.writestr(member, path.read_bytes(), compression)


def _entry(path: Path, tree: Path) -> RecordEntry:
    with path.open("rb") as file, open(os.devnull, "wb") as nowhere:
        digest, size = copyfileobj_with_hashing(file, nowhere, "sha256")
    return RecordEntry(str(path.relative_to(tree)), Hash("sha256", digest), size)
