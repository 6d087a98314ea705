"""Choosing versions with uv, and a file for each.

uv sees only the relay, which shows it each version that can be installed as one pure wheel, of which only the metadata
exists. So uv never builds, which would run a stranger's code on the host. An sdist shows no requirements until uv
chooses it. It is then built in the sandbox, and uv chooses again with the requirements of that wheel.
"""

import io
import json
import os
import re
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.parser import BytesHeaderParser
from itertools import chain, islice
from pathlib import Path

import uv
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from truewheel.errors import JobError
from truewheel.fetch.finder import JSON_PAGE, File
from truewheel.fetch.metadata import fetch_metadata, read_metadata
from truewheel.fetch.pypi import Need, PyPI
from truewheel.fetch.relay import Asked, Reply, relaying
from truewheel.locks.model import PythonPin
from truewheel.platforms import NEWEST
from truewheel.processes import run_process
from truewheel.pythons import parse_python
from truewheel.store.disk import Store

_CHOSEN = "chosen.txt"
_NOT_FOR_UV = re.compile(r"UV_.*|SSL_.*|.*_proxy", re.IGNORECASE)
_FIELDS = ("Requires-Python", "Requires-Dist", "Provides-Extra")


class Resolver:
    """Resolves one set of requirements."""

    def __init__(self, need: Need, pypi: PyPI, store: Store, scratch: Path) -> None:
        self._need = need
        self._wanted = need.wanted
        self._preferred = {pin.name: pin for pin in need.preferred}
        self._python = parse_python(need.wanted.python)
        self._platform = NEWEST[need.wanted.target]
        self._machine = f"Python {self._python} on {need.wanted.target} and {self._platform.libc}"
        self._pypi = pypi
        self._config = pypi.config
        self._finder = pypi.finder
        self._store = store
        self._scratch = scratch
        # What uv was shown, and how many of the places that have a name it is shown.
        self._shown: dict[str, dict[Version, File]] = {}
        self._places: dict[str, int] = {}
        self._metadata: dict[File, bytes] = {}
        self._ranges: dict[str, list[SpecifierSet]] = {}
        self._needs_sdists: set[str] = set()
        self._unbuildable: set[str] = set()

    def resolve(self) -> tuple[PythonPin, ...]:
        self._note_ranges([*self._wanted.requirements, *self._wanted.constraints])
        while True:
            if complaint := self._run_uv():
                if not [name for name in list(self._shown) if self._widen(name)]:
                    raise self._error(complaint)
                continue
            lines = (line.partition("==") for line in (self._scratch / _CHOSEN).read_text().split())
            chosen = [self._shown[canonicalize_name(name)][Version(version)] for name, _, version in lines]
            if not (unbuilt := [file for file in chosen if not file.link.is_wheel and file not in self._metadata]):
                with ThreadPoolExecutor(4) as pool:
                    return tuple(pool.map(self._pypi.pin, chosen))
            for file in unbuilt:
                self._build(file)

    def _run_uv(self) -> str:
        """Returns its complaint, if it has one."""
        wanted = self._wanted
        # uv settles requirements in their order, so a preferred version yields to one that is new.
        requirements = sorted(wanted.requirements, key=lambda text: Requirement(text).name in self._preferred)
        inputs = {"requirements": requirements, "constraints": wanted.constraints, "excludes": [wanted.provided]}
        # uv prefers the versions that its output file already has.
        (self._scratch / _CHOSEN).write_text("".join(f"{it.name}=={it.version}\n" for it in self._preferred.values()))
        for name, lines in inputs.items():
            (self._scratch / f"{name}.txt").write_text("\n".join(lines))
        argv = [
            *(uv.find_uv_bin(), "pip", "compile", "requirements.txt", "--no-build", "--no-config", "--cache-dir=cache"),
            *("--constraints=constraints.txt", "--excludes=excludes.txt", f"--output-file={_CHOSEN}"),
            *("--no-header", "--no-annotate", "--no-progress", "--color=never", "--no-python-downloads"),
            f"--python={sys.executable}",
            f"--python-version={self._need.python_version}",
            f"--python-platform={self._platform.uv_name}",
            *(["--prerelease=allow"] if wanted.prereleases else []),
            *([f"--exclude-newer={self._config.exclude_newer}"] if self._config.exclude_newer else []),
        ]
        env = {name: value for name, value in os.environ.items() if not _NOT_FOR_UV.fullmatch(name)}
        said = bytearray()
        with relaying(self._answer) as url:
            # The client behind the relay decides when to give up.
            env |= {"UV_DEFAULT_INDEX": url, "UV_HTTP_TIMEOUT": "86400", "UV_CONCURRENT_DOWNLOADS": "8"}
            status = run_process(argv, self._store.observer.token, said.extend, env=env, cwd=self._scratch)
        return (said.decode(errors="replace") or f"uv exited with status {status}") if status else ""

    def _answer(self, asked: Asked) -> Reply:
        name, _, file = asked.path.partition("/")
        if file.endswith(".metadata"):
            version = parse_wheel_filename(file.removesuffix(".metadata"))[1]
            return Reply(io.BytesIO(self._describe(self._shown[name][version])))
        if file or not self._files(name):
            return Reply(status=404)
        self._shown[name] = self._choose_files(name)
        page = {"meta": {"api-version": "1.0"}, "name": name, "files": list(map(_entry, self._shown[name].values()))}
        return Reply(
            io.BytesIO(json.dumps(page).encode()), headers={"content-type": JSON_PAGE, "cache-control": "no-store"}
        )

    def _files(self, name: str) -> list[File]:
        places = None if self._finder.strategy == "unsafe-best-match" else self._places.get(name, 1)
        return list(chain.from_iterable(islice(self._finder.offers(name), places)))

    def _choose_files(self, name: str) -> dict[Version, File]:
        """One for each version: from the earliest place, and there a wheel for the oldest system, where tests run."""
        files, wanted = self._files(name), self._wanted
        usable = [file for file in files if any(self._rank(file))]
        avoids_sdists = wanted.prefer_binary and name not in self._needs_sdists
        if not avoids_sdists and not wanted.forbids_sdist(name):
            hopeless = self._with_wheels(name) if name in self._unbuildable else ()
            usable += [file for file in files if not file.link.is_wheel and file.version not in hopeless]
        places = list(dict.fromkeys(file.index for file in files))
        usable.sort(key=lambda file: (not file.link.is_yanked, -places.index(file.index), self._rank(file)))
        if preferred := self._preferred.get(name):
            usable.sort(key=lambda file: file.link.filename == preferred.file)
        return {file.version: file for file in usable}

    def _rank(self, file: File) -> tuple[int, ...]:
        ranks = (release.rank(file.link.filename, self._python) for release in self._platform.releases)
        return tuple(ranks) if file.link.is_wheel else ()

    def _with_wheels(self, name: str) -> set[Version]:
        """For any machine."""
        return {file.version for file in self._files(name) if file.link.is_wheel}

    def _widen(self, name: str) -> bool:
        """Shows more of a package if something asks for a version that it lacks. Returns whether there was more."""
        shown = self._shown[name]
        if shown and all(any(wanted.filter(shown, prereleases=True)) for wanted in self._ranges.get(name, ())):
            return False
        if self._wanted.prefer_binary and name not in self._needs_sdists:
            self._needs_sdists.add(name)
            return True
        self._places[name] = places = self._places.get(name, 1) + 1
        return len(list(islice(self._finder.offers(name), places))) == places

    def _build(self, sdist: File) -> None:
        try:
            self._metadata[sdist] = read_metadata(self._need.build(self._pypi.pin(sdist)), sdist.link.filename)
        except JobError:
            # Those who publish wheels do not count on their sdist building anywhere: it may need the network.
            has_usable_wheel = any(any(self._rank(file)) for file in self._files(sdist.name))
            if not has_usable_wheel or sdist.version not in self._with_wheels(sdist.name):
                raise
            self._unbuildable.add(sdist.name)
            self._store.observer.note(
                f"{sdist.name} {sdist.version} is passed over: none of its wheels is for {self._machine}, "
                "and its sdist does not build"
            )

    def _describe(self, file: File) -> bytes:
        if file.link.is_wheel and file not in self._metadata:
            self._metadata[file] = fetch_metadata(file.link, self._finder.client, self._scratch)
        real = BytesHeaderParser().parsebytes(self._metadata.get(file, b""))
        self._note_ranges(map(str, real.get_all("Requires-Dist", [])))
        fields = (f"{key}: {' '.join(str(it).split())}\n" for key in _FIELDS for it in real.get_all(key, []))
        return f"Metadata-Version: 2.1\nName: {file.name}\nVersion: {file.version}\n{''.join(fields)}".encode()

    def _note_ranges(self, requirements: Iterable[str]) -> None:
        for text in requirements:
            with suppress(InvalidRequirement):
                requirement = Requirement(text)
                self._ranges.setdefault(canonicalize_name(requirement.name), []).append(requirement.specifier)

    def _error(self, output: str) -> JobError:
        lines = [line for line in output.splitlines() if not line.startswith("warning:")]
        message = f"cannot resolve {', '.join(self._wanted.requirements)} for Python {self._python}"
        hint = ""
        for name in sorted(self._shown):
            versions = sorted({file.version for file in self._files(name)} - self._shown[name].keys())
            if versions and re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", output):
                hint = f"{len(versions)} versions of {name}, up to {versions[-1]}, have no file for {self._machine}"
        return JobError(message, excerpt="\n".join(lines), hint=hint)


def _entry(file: File) -> dict[str, object]:
    name, link = f"{file.name.replace('-', '_')}-{file.version}-py3-none-any.whl", file.link
    # As in uv, no file of a folder is too new.
    uploaded = "2000-01-01T00:00:00Z" if file.index.is_flat else link.upload_time and link.upload_time.isoformat()
    known = {"requires-python": link.requires_python, "upload-time": uploaded, "yanked": link.is_yanked}
    return {"filename": name, "url": name, "hashes": {}, "core-metadata": True} | {k: v for k, v in known.items() if v}
