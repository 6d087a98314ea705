"""Packing a backend's sdist the same way every time, and giving it a nightly version."""

import ast
import codecs
import gzip
import io
import os
import re
import subprocess
import tarfile
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from .. import paths, protocol
from ..shell import StepFailed, check_member

_VERSION_FILES = ("version", "_version", "__version__", "__about__", "_about")
_OTHERS_CODE = re.compile(r"(^|/)_*(vendor(ed)?|extern(al)?|third_?party|tests?)/")
_ASSIGNMENT = rb"""(?m)^([ \t]*(?:\w+(?: *: *[\w.\[\]]+)? *= *)+["'])([^"'\n]+)(?=["'])"""


def repack(sdist: Path, seconds: int, date: str = "", pyproject: str = "") -> None:
    """With a `date`, the version becomes a development release. `pyproject` then has the mark where that goes."""
    # Members are read out of order, which in a compressed file would start over each time.
    subprocess.run(["gzip", "--decompress", sdist], check=True)
    with tarfile.open(sdist.with_suffix("")) as archive:
        members = {member.name: member for member in archive}
        for name, member in members.items():
            check_member(sdist, name)
            target = os.path.normpath(os.path.join(os.path.dirname(name), member.linkname))
            if member.issym() and target.partition("/")[0] != name.partition("/")[0]:
                raise StepFailed(f"{sdist.name} is refused: its member '{name}' is a link that leaves its folder")
        top, *others = {name.partition("/")[0] for name in members}
        if others or f"{top}/PKG-INFO" not in members:
            raise StepFailed(f"the backend's {sdist.name} is not an sdist: it must be one folder with a PKG-INFO")

        def read(name: str) -> bytes:
            file = archive.extractfile(f"{top}/{name}") if f"{top}/{name}" in members else None
            return file.read() if file else b""

        names = {name.partition("/")[2] for name, member in members.items() if not member.isdir()}
        project, version = _name_and_version(read("PKG-INFO"))
        changed = {}
        if date:
            stated, version = version, f"{Version(version).public.partition('.dev')[0]}.dev{date}"
            for name in (name for name in names if name.endswith((".py", ".pyx")) and not _OTHERS_CODE.search(name)):
                is_file = members[f"{top}/{name}"].isfile()
                if is_file and (code := restate_version(name, read(name), stated, version)) != read(name):
                    changed[name] = code
            for name in (name for name in names if re.fullmatch(r"(.*\.egg-info/)?PKG-INFO", name)):
                changed[name] = re.sub(rb"(?m)^Version: .*", f"Version: {version}".encode(), read(name), count=1)
            if pyproject:
                changed["pyproject.toml"] = pyproject.replace(protocol.VERSION_MARK, version).encode()
            else:
                script = changed.get("setup.py") or read("setup.py") or b"__import__('setuptools').setup()\n"
                changed["setup.py"] = _with_version(script, version)

        # PEP 625, which older backends do not follow.
        new_top = f"{project}-{version}"
        os.makedirs(paths.SDIST)
        with (
            open(f"{paths.SDIST}/{new_top}.tar.gz", "wb") as file,
            gzip.GzipFile("", "wb", fileobj=file, mtime=0) as compressed,
            tarfile.open(fileobj=compressed, mode="w", format=tarfile.PAX_FORMAT) as output,
        ):
            folders = {name.partition("/")[2] for name, member in members.items() if member.isdir()}
            for name in sorted(names | folders | set(changed)):
                old, new = members.get(f"{top}/{name}".rstrip("/")), tarfile.TarInfo(f"{new_top}/{name}")
                new.mtime, new.mode = seconds, 0o755 if old and (old.isdir() or old.mode & 0o100) else 0o644
                if old and name not in changed and (old.isdir() or old.issym()):
                    new.type, new.linkname = old.type, old.linkname
                    output.addfile(new)
                else:
                    content = changed[name] if name in changed else read(name)
                    new.size = len(content)
                    output.addfile(new, io.BytesIO(content))


def _name_and_version(metadata: bytes) -> tuple[str, str]:
    stated = BytesHeaderParser().parsebytes(metadata)
    try:
        name = canonicalize_name(str(stated.get("Name", "")).strip(), validate=True)
        return name.replace("-", "_"), str(Version(str(stated.get("Version", ""))))
    except ValueError:
        raise StepFailed("the sdist's PKG-INFO must state a valid name and a valid version") from None


def restate_version(name: str, code: bytes, old: str, new: str) -> bytes:
    """Where a module states the project's version: as `__version__`, or by any such name in a module made for it."""
    names = rb"(?i)\b_*version_*\b" if Path(name).stem in _VERSION_FILES else rb"\b__version__\b"

    def restated(match: re.Match[bytes]) -> bytes:
        try:
            is_own = re.search(names, match[1]) and Version(match[2].decode("latin-1")) == Version(old)
        except InvalidVersion:
            return match[0]
        return match[1] + new.encode() if is_own else match[0]

    if (result := re.sub(_ASSIGNMENT, restated, code)) == code:
        return code
    # setuptools-scm and hatch-vcs write this beside it.
    parts = repr(tuple(int(part) if part.isdigit() else part for part in new.split("."))).encode()
    return re.sub(rb"(?m)^(__version_tuple__ = (?:version_tuple = )?)\(.*\)", lambda it: it[1] + parts, result)


def _with_version(script: bytes, version: str) -> bytes:
    """The addition goes before the first statement that is neither the docstring nor a future import."""
    module = ast.parse(script)
    statements = module.body[ast.get_docstring(module) is not None :]
    first = next(it for it in statements if not (isinstance(it, ast.ImportFrom) and it.module == "__future__"))
    line = min(node.lineno for node in (first, *getattr(first, "decorator_list", ()))) - 1
    addition = Path(paths.GUEST, "hooks/nightly_setup.py.in").read_text().replace(protocol.VERSION_MARK, version)
    lines = script.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
    return b"".join([*lines[:line], addition.encode(), *lines[line:]])
