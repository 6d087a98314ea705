"""A package index for pip, uv and whatever else a hook runs.

The installer in the sandbox chooses for itself, from the user's indexes. The files that it takes are pinned, and later
runs are shown only those. If an installer then asks for another package, or takes none of the files of one that it has
looked up, its needs have changed, and the pins no longer count.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

import msgspec
from packaging.requirements import Requirement

from truewheel.errors import JobError, SettingsError
from truewheel.locks.earlier import key_of
from truewheel.locks.model import VERSION, ProjectLock, PythonPin, Served, ServedPin
from truewheel.plan.jobs import Job
from truewheel.plan.requirements import add_wheel_requirements
from truewheel.sandbox.answers import Answer
from truewheel.services.model import Phase, Replay, Scope, Service, commands_of, scope_name, scope_name_with_commands

if TYPE_CHECKING:
    from truewheel.fetch.finder import File

_SUBJECT = re.compile(r"([a-z0-9]+(?:-[a-z0-9]+)*)/([\w.+!%-]*)", re.ASCII)
# Where pip and uv name the packages that they could not satisfy.
_COMPLAINT = re.compile(r"(?s)(?:No matching distribution|The conflict is caused by|No solution found).{0,2000}")
_INSTALLS = re.compile(r"\b(pip3?|pipx)\b[^;&|]*\binstall\b|\buvx\b")
_MOST_PACKAGES = 1000
# Under a project's `exclude-newer`, uv takes no file that has no date. That setting is not about pins or local files.
_LONG_AGO = ' data-upload-time="1970-01-01T00:00:00Z"'


class PythonIndex(Service):
    name = "pypi"

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        # The pins to try, best first. When none are left, the indexes are asked.
        self._known = scope.pins.served(self.name, scope.name_with_commands)
        # While a package is being upgraded, the others are shown as they were pinned, until that proves not to do.
        before = scope.pins.before_upgrade(self.name, scope.name)
        self._kept = {pin for pin in before if not scope.pins.earlier.is_upgraded(pin.name)}
        self._is_expected = bool(before) or any(it.pins for it in self._known)
        self._listed: dict[str, dict[str, File]] = {}
        self._taken: set[ServedPin] = set()
        # A package that a folder of files has is shown from there alone, until that proves not to be enough.
        self._in_folders: set[str] = set()
        self._widened: set[str] = set()

    def begin(self, job: Job) -> Job:
        self._listed, self._taken, self._output = {}, set(), self.scope.listen()
        has_hooks = self.scope.phase == "build" and bool(job.settings.before_all or job.settings.before_build)
        self._is_ready = self._is_expected or has_hooks
        return replace(job, runs_installers=self._is_ready)

    def answer(self, subject: str) -> Answer:
        if not (match := _SUBJECT.fullmatch(subject)):
            return Answer(status=404)
        name, file = match[1], unquote(match[2])
        if len(self._listed) >= _MOST_PACKAGES:
            raise JobError(f"its commands looked up more than {_MOST_PACKAGES:,} Python packages, which is the limit")
        if self._known and not self._pinned(name):
            self._give_up(name)
        if not self._known:
            self.scope.pins.check_may_pin(self._describe(name))
        if not self._is_ready:
            self._is_expected = True
            raise Replay(f"a command installs {name}")
        return self._file(name, file) if file else self._page(name)

    def review(self, error: JobError | None) -> None:
        taken = {pin.name for pin in self._taken}
        for name in self._listed if self._known else ():
            if name not in taken and any(pin.file for pin in self._pinned(name)):
                self._give_up(name)
        if error and not self._known:
            self._release(self._complained_of())
        if error and (lacking := (self._in_folders - self._widened - taken) & self._complained_of()):
            self._widened |= lacking
            raise Replay(f"no folder of files has a fitting version of {', '.join(sorted(lacking))}")
        if self.scope.phase == "test" and self._is_expected and not (self._listed or error):
            # They ran on the newest system only because of the pins.
            self._is_expected = False
            raise Replay("no command installs anything any more")

    def finish(self) -> None:
        if self._known and self._listed:
            self.scope.pins.keep(self._known[0])
        elif self._listed:
            # A package that was installed already is looked up, and nothing of it is taken.
            bare = set(map(ServedPin, self._listed.keys() - {pin.name for pin in self._taken}))
            pins = tuple(sorted(self._taken | bare))
            self.scope.pins.keep(Served(VERSION, self.name, self.scope.name_with_commands, pins))
        elif self._known:
            self.scope.pins.forget(self._known[0])

    def _complained_of(self) -> set[str]:
        complaint = "".join(_COMPLAINT.findall(self._output())).lower().replace("_", "-")
        return set(re.findall(r"[a-z0-9-]+", complaint))

    def _release(self, names: set[str]) -> None:
        """They may move, for the sake of an upgrade."""
        released = {pin.name for pin in self._kept} & names
        self._kept = {pin for pin in self._kept if pin.name not in released}
        if shown := released.intersection(self._listed):
            raise Replay(f"the upgrade needs another version of {', '.join(sorted(shown))}")

    def _make_way_for(self, wheel: Path, file: str) -> None:
        """An installer would rather go back to an older version of this wheel than fail."""
        from truewheel.fetch.metadata import read_metadata

        nothing = msgspec.structs.replace(self.scope.job.test_needs, requirements=())
        with suppress(SettingsError):
            needs = add_wheel_requirements(nothing, read_metadata(wheel, file).decode(errors="replace"), ())
            self._release({it.name for it in map(Requirement, needs.requirements) if not self._is_kept_within(it)})

    def _is_kept_within(self, need: Requirement) -> bool:
        versions = (pin.version for pin in self._kept if pin.name == need.name)
        return any(need.specifier.contains(version, prereleases=True) for version in versions)

    def _describe(self, name: str) -> str:
        return f"the version of {name} that a command of the {self.scope.phase} installs"

    def _pinned(self, name: str) -> list[ServedPin]:
        return [pin for pin in (self._known[0].pins if self._known else self._kept) if pin.name == name]

    def _give_up(self, name: str) -> None:
        if len(self._known) == 1:
            self.scope.pins.check_may_pin(self._describe(name))
        del self._known[0]
        self._is_expected = True
        raise Replay(f"what a command installs has changed: {name}")

    def _page(self, name: str) -> Answer:
        if self._pinned(name):
            self._listed[name] = {}
            return _html({pin.file: _LONG_AGO for pin in self._pinned(name) if pin.file})
        offered = (pypi := self.scope.pins.pypi).offers(name)
        in_folders = [file for file in offered if file.index.is_flat]
        if in_folders and name not in self._widened and pypi.config.strategy != "unsafe-best-match":
            self._in_folders.add(name)
            offered = in_folders
        # Of files with one name, the best place's.
        files = self._listed[name] = {file.link.filename: file for file in reversed(offered) if self._may_serve(file)}
        return _html({text: "".join(_attributes(file)) for text, file in files.items()})

    def _may_serve(self, file: "File") -> bool:
        """An installer takes long to read thousands of links."""
        foreign = re.search(r"-((macosx|win|ios|android|pyodide|pyemscripten)[\w.]*)\.whl$", file.link.filename)
        return not foreign or foreign[1] == self.scope.job.target.tag

    def _file(self, name: str, file: str) -> Answer:
        pypi = self.scope.pins.pypi
        if self._pinned(name):
            pin = next((PythonPin(name, file, it.sha256) for it in self._pinned(name) if it.file == file), None)
        else:
            pin = pypi.pin(offered) if (offered := self._listed.get(name, {}).get(file)) else None
        if not pin:
            return Answer(status=404)
        if self._kept and pin.is_wheel and not self._pinned(name):
            self._make_way_for(pypi.fetch(pin), file)
        self._taken.add(ServedPin(name, pin.version, file, pin.sha256))
        return Answer(pypi.fetch(pin))


def has_outdated_pins(lock: ProjectLock, job: Job, phase: Phase) -> bool:
    """The lock has what the job installed with other commands, and its present ones plainly install too."""
    records, own = [it for it in lock.served if it.service == PythonIndex.name], lock.jobs.get(job.name, "").split()
    installs = any(_INSTALLS.search(it) if isinstance(it, str) else it for it in commands_of(job, phase))
    had = any(it.scope.startswith(scope_name(job, phase)) and key_of(it) in own for it in records)
    return installs and had and all(it.scope != scope_name_with_commands(job, phase) for it in records)


def _attributes(file: "File") -> Iterable[str]:
    if file.link.requires_python:
        yield f' data-requires-python="{escape(file.link.requires_python)}"'
    if file.link.is_yanked:
        yield ' data-yanked=""'
    if file.link.upload_time:
        yield f' data-upload-time="{file.link.upload_time.isoformat()}"'
    elif file.link.is_file:
        yield _LONG_AGO


def _html(files: Mapping[str, str]) -> Answer:
    links = "".join(f'<a href="{quote(name)}"{more}>{escape(name)}</a>\n' for name, more in sorted(files.items()))
    return Answer(f"<!DOCTYPE html>\n{links}".encode(), headers={"Content-Type": "text/html"})
