"""Checking a wheel against its RECORD."""

import base64
import csv
import hashlib
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import cast

# The format of wheels forbids MD5 and SHA-1.
_HASHES = ("sha256", "sha384", "sha512", "sha3_256", "sha3_384", "sha3_512", "blake2b", "blake2s")
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, csv.Error, EOFError, ValueError, RuntimeError, OSError)


def record_problems(wheel: Path) -> list[str]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            return list(_problems(archive))
    except _DAMAGE as error:
        return [f"it cannot be read: {error}"]


def _problems(archive: zipfile.ZipFile) -> Iterator[str]:
    """Tools on Windows write backslashes and blank lines, and several list folders. Installers take all that."""
    files = [it for it in archive.infolist() if not it.is_dir()]
    held = Counter(it.filename for it in files)
    yield from (f"it holds {name} more than once" for name, count in held.items() if count > 1)
    if len(records := [name for name in held if re.fullmatch(r"[^/]+\.dist-info/RECORD", name)]) != 1:
        yield f"it has {len(records)} RECORD files"
        return
    rows = filter(None, csv.reader(archive.read(records[0]).decode("utf-8-sig").splitlines()))
    listed = {row[0] if row[0] in held else row[0].replace("\\", "/"): row[1:] for row in rows}
    for name in listed:
        if name not in held and not name.endswith("/"):
            yield f"its RECORD names {name}, which it lacks"
    for member in files:
        if member.filename in (records[0], f"{records[0]}.jws", f"{records[0]}.p7s"):
            continue
        if (row := listed.get(member.filename)) is None:
            yield f"its RECORD does not name {member.filename}"
        elif len(row) != 2 or (algorithm := row[0].partition("=")[0]) not in _HASHES:
            yield f"its RECORD gives no secure hash for {member.filename}"
        else:
            with archive.open(member) as file:
                digest = hashlib.file_digest(cast(BufferedIOBase, file), algorithm).digest()
            actual = f"{algorithm}={base64.urlsafe_b64encode(digest).decode()}"
            if row[0].rstrip("=") != actual.rstrip("=") or row[1] not in ("", str(member.file_size)):
                yield f"{member.filename} does not have the hash and the size that its RECORD gives"
