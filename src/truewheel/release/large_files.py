"""The gate `large-files`: without Git LFS, a clone has a short pointer in place of each large file."""

import re
from collections.abc import Iterator
from pathlib import Path

from truewheel.audit.findings import Finding
from truewheel.release import archives

_POINTER = re.compile(rb"version https?://\S+/spec/v1\r?\n(ext-.*\n)*oid sha256:[0-9a-f]{64}\r?\nsize \d+\s*")
_LARGEST_POINTER = 1024
# Neither a build nor its tests usually read these. One that reaches the sdist or a wheel is found there.
_ASIDE = re.compile(r"(docs?|examples?|benchmarks?|\.[^/]+)/")
_HINT = "install Git LFS, run `git lfs pull`, and build again"


def in_checkout(package: Path) -> Iterator[Finding]:
    for path in sorted(package.rglob("*")):
        name = path.relative_to(package)
        is_small = not path.is_symlink() and path.is_file() and path.stat().st_size < _LARGEST_POINTER
        if is_small and _POINTER.fullmatch(path.read_bytes()):
            message, is_aside = "it is a pointer of Git LFS, and not the file itself", bool(_ASIDE.match(str(name)))
            yield Finding("large-files", str(name), message, _HINT, str(name), warning=is_aside)


def in_archive(archive: Path) -> Iterator[Finding]:
    for member, content in archives.members(archive):
        if content and _POINTER.fullmatch(content.read(_LARGEST_POINTER)):
            name = member.name if archive.suffix == ".whl" else member.name.removeprefix("./").partition("/")[2]
            message = f"{name} is a pointer of Git LFS, and not the file itself"
            yield Finding("large-files", archive.name, message, _HINT, name)
