"""Choosing versions with uv, and a file for each. uv never builds: that would run a stranger's code on the host."""

import re
import shutil
import sys
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import unearth
import uv
from packaging.utils import InvalidWheelFilename, canonicalize_name
from packaging.version import Version

from truewheel.errors import JobError, MachineError
from truewheel.locks.model import PythonPin, Wanted
from truewheel.plan import tags
from truewheel.processes import run_process
from truewheel.pythons import parse_python
from truewheel.store import network
from truewheel.store.disk import Store
from truewheel.store.downloads import Downloads
from truewheel.store.index import HINT
from truewheel.targets import GLIBCS

_CHOSEN = "chosen.txt"
_NEEDS_WHEELS = re.compile(r"Wheels are required for `([^`]+)`")
_UNREACHABLE = re.compile(
    r"Failed to fetch|error sending request|Failed to download|"
    r"[Rr]equest failed|timed out|returned a 403|could not be queried"
)


class Resolver:
    """Resolves one set of requirements.

    When a package exists only as sdists, uv is offered an empty stand-in wheel for each of its versions. The one
    that it chooses is built in the sandbox, and the real wheel, with the real requirements, takes its place.
    """

    def __init__(self, wanted: Wanted, store: Store, downloads: Downloads, scratch: Path) -> None:
        self._wanted = wanted
        self._python = parse_python(wanted.python)
        self._store = store
        self._downloads = downloads
        self._scratch = scratch
        self._wheels = scratch / "wheels"
        self._wheels.mkdir()
        self._stand_ins: dict[tuple[str, Version], tuple[Path, unearth.Link]] = {}
        self._built: dict[tuple[str, Version], PythonPin] = {}

    def resolve(
        self, python_version: str, interpreter: Path | None, build: Callable[[PythonPin], Path]
    ) -> tuple[PythonPin, ...]:
        """uv can be told any version, but learns of a free-threaded ABI only from an `interpreter` that has it."""
        while True:
            if complaint := self._run_uv(python_version, interpreter):
                if not [name for name in _NEEDS_WHEELS.findall(complaint) if self._offer_sdists(name)]:
                    raise self._error(complaint)
                continue
            lines = (line.partition("==") for line in (self._scratch / _CHOSEN).read_text().split())
            chosen = [(canonicalize_name(name), Version(version)) for name, _, version in lines]
            if not (unbuilt := [release for release in chosen if release in self._stand_ins]):
                with ThreadPoolExecutor(4) as pool:
                    return tuple(pool.map(self._pin, chosen))
            for release in unbuilt:
                stand_in, link = self._stand_ins.pop(release)
                stand_in.unlink()
                self._built[release] = self._downloads.pin(release[0], link)
                shutil.copy(build(self._built[release]), self._wheels)

    def _run_uv(self, python_version: str, interpreter: Path | None) -> str:
        """Returns its complaint, if it has one."""
        wanted, index = self._wanted, self._downloads.index
        inputs = {"requirements": wanted.requirements, "constraints": wanted.constraints, "excludes": [wanted.provided]}
        # uv would prefer the versions in it.
        (self._scratch / _CHOSEN).unlink(missing_ok=True)
        for name, lines in inputs.items():
            (self._scratch / f"{name}.txt").write_text("\n".join(lines))
        argv = [
            *(uv.find_uv_bin(), "pip", "compile", "requirements.txt", "--no-build", "--no-config"),
            *("--constraints=constraints.txt", "--excludes=excludes.txt", f"--find-links={self._wheels.name}"),
            f"--output-file={_CHOSEN}",
            *("--no-header", "--no-annotate", "--no-progress", "--color=never", "--no-python-downloads"),
            f"--python={interpreter or sys.executable}",
            f"--python-version={python_version}",
            f"--python-platform={wanted.target}-manylinux_{GLIBCS[-1].replace('.', '_')}",
            # truewheel remembers resolutions itself, so each one that reaches uv is meant to be fresh.
            *(f"--cache-dir={self._store.folder('uv')}", "--refresh"),
            *["--prerelease=allow"] * wanted.prereleases,
            *index.uv_arguments(),
        ]
        said = bytearray()
        status = run_process(argv, self._store.observer, said.extend, env=index.uv_variables(), cwd=self._scratch)
        return (said.decode(errors="replace") or f"uv exited with status {status}") if status else ""

    def _error(self, output: str) -> Exception:
        lines = [line for line in network.redact(output).splitlines() if not line.startswith("warning:")]
        message = f"cannot resolve {', '.join(self._wanted.requirements)} for Python {self._python}"
        if _UNREACHABLE.search(output):
            return MachineError(message, excerpt="\n".join(lines), hint=HINT)
        return JobError(message, excerpt="\n".join(lines))

    def _rank(self, file: str) -> tuple[int, ...]:
        """A wheel for the oldest glibc is preferred, so that the tests can run there."""
        try:
            return tuple(tags.rank(file, self._python, self._wanted.target, glibc) for glibc in GLIBCS)
        except InvalidWheelFilename:
            return (0,)

    def _offer_sdists(self, name: str) -> bool:
        """Whether there was anything new to offer."""
        name = canonicalize_name(name)
        files = [(Version(file.version), file.link) for file in self._downloads.index.files(name) if file.version]
        has_wheel = {version for version, link in files if any(self._rank(link.filename))}
        known = len(self._stand_ins)
        for version, link in files:
            is_new = (name, version) not in self._stand_ins and (name, version) not in self._built
            if is_new and not link.is_wheel and not link.is_yanked and version not in has_wheel:
                self._stand_ins[name, version] = self._write_stand_in(name, version, link), link
        return len(self._stand_ins) > known

    def _write_stand_in(self, name: str, version: Version, link: unearth.Link) -> Path:
        stem = f"{name.replace('-', '_')}-{version}"
        requires = f"Requires-Python: {link.requires_python}\n" if link.requires_python else ""
        with zipfile.ZipFile(path := self._wheels / f"{stem}-0-py3-none-any.whl", "w") as wheel:
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}"
            wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
        return path

    def _pin(self, release: tuple[str, Version]) -> PythonPin:
        if release in self._built:
            return self._built[release]
        name, version = release
        links = [file.link for file in self._downloads.index.files(name) if Version(file.version or "0") == version]
        usable = [link for link in links if any(self._rank(link.filename))]
        if not usable:
            raise JobError(f"no package index has a wheel of {name} {version} for Python {self._python}")
        return self._downloads.pin(name, max(usable, key=lambda link: (not link.is_yanked, self._rank(link.filename))))
