"""Finished results in the store, and the reason when a job cannot use one.

A result is filed under the inputs that are known before a job starts: truewheel itself, the job's settings and the
content of its source. Which requirements it needs only the backend knows, so it also lists every pin that it asked
for, and counts only while each of those questions still has the same answer.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import msgspec

import truewheel
from truewheel.audit.findings import Finding
from truewheel.fetch.pins import Answers, Pins
from truewheel.files import digest, replacing, sha256_of
from truewheel.pipeline.delivery import gather_symbols
from truewheel.plan.jobs import Job
from truewheel.results import Check, Contents, JobResult
from truewheel.source.snapshot import Snapshot
from truewheel.store.disk import Store

_VERSION = 1
_RECORD = "result.json"
_MOST_NAMED = 3
# These choose the jobs, and have no effect on one that passes.
_CHOOSING = ("python", "build", "skip", "timeout", "memory_limit")
_NOT_THE_PLAN = ("name", "configs", "notes", "runs_tests", "identity")


class Inputs(msgspec.Struct):
    truewheel: str
    settings: dict[str, str]
    files: dict[str, str]


class Stored(msgspec.Struct):
    version: int
    contents: Contents
    # The SHA-256 of the wheel, of its symbols and of the log, by name.
    files: dict[str, str]
    answers: Answers
    # The jobs that it was tested for: several, for an abi3 wheel.
    served: str
    checks: list[Check]
    findings: list[Finding]
    notes: list[str]
    # Of all the above.
    seal: str = ""


@cache
def own_code() -> str:
    """The version would do, except in a checkout."""
    top = Path(truewheel.__file__).parent
    files = sorted(path for path in top.rglob("*") if path.suffix not in ("", ".pyc", ".toml", ".lock"))
    return digest(truewheel.__version__, [sha256_of(path) for path in files])


def _describe_job(job: Job) -> dict[str, str]:
    values = asdict(job)
    settings = {
        name.replace("_", "-"): value for name, value in values.pop("settings").items() if name not in _CHOOSING
    }
    rest = {name: value for name, value in values.items() if name not in _NOT_THE_PLAN}
    described = {f"the setting '{name}'": digest(value) for name, value in settings.items()}
    return described | {"whether tests run": digest(job.runs_tests), "the plan of the job": digest(rest)}


def _describe_source(snapshot: Snapshot) -> dict[str, str]:
    checkout = _describe_files(snapshot.checkout.folder) if snapshot.checkout else {}
    return _describe_files(snapshot.folder) | {f"(checkout)/{name}": it for name, it in checkout.items()}


def _describe_files(folder: Path) -> dict[str, str]:
    """Of the snapshot, which is all that a job can see. That includes the HEAD, tags and index of its git."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in (*folders, *files)):
            mode = path.lstat().st_mode
            content = ascii(path.readlink()) if stat.S_ISLNK(mode) else sha256_of(path) if stat.S_ISREG(mode) else ""
            name = ascii(str(path.relative_to(folder)))[1:-1]
            found[name] = f"{stat.filemode(mode)[:4]}{content}"
    return found


class Reuse:
    def __init__(
        self, store: Store, pins: Pins, sources: Mapping[tuple[str, ...], Snapshot], gpus: str, scratch: Path
    ) -> None:
        """`sources` are by the value of `include-ignored`."""
        self._store = store
        self._pins = pins
        self._gpus = gpus
        self._scratch = scratch
        self._files = {include: _describe_source(snapshot) for include, snapshot in sources.items()}
        self._digests = {include: digest(files) for include, files in self._files.items()}

    def _inputs(self, job: Job) -> Inputs:
        return Inputs(
            own_code(), _describe_job(job) | {"--gpus": self._gpus}, self._files[job.settings.include_ignored]
        )

    def _entry(self, job: Job) -> Path:
        return self._store.mark(
            "results", digest(own_code(), self._inputs(job).settings, self._digests[job.settings.include_ignored])
        )

    def _history(self, job: Job) -> Path:
        return self._store.mark("history", f"{digest(job.identity, job.name)}.json")

    def find(self, job: Job) -> tuple[Stored, Path] | str:
        """The result and the folder that holds its wheel and its log; or else why there is none."""
        entry = self._entry(job)
        if not entry.exists():
            return self._what_changed(job)
        try:
            # Links of this run's own, since another may replace the entry.
            entry = Path(
                shutil.copytree(entry, tempfile.mkdtemp(dir=self._scratch), copy_function=os.link, dirs_exist_ok=True)
            )
            stored = msgspec.json.decode((entry / _RECORD).read_bytes(), type=Stored)
            files = {path.name: sha256_of(path) for path in entry.iterdir() if path.name != _RECORD}
            is_whole = files == stored.files and stored.seal == _seal(stored)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError):
            is_whole = False
        if not is_whole:
            return "the stored result is damaged"
        return self._pins.for_one_job(job).what_changed(stored.answers) or (stored, entry)

    def keep(self, result: JobResult, served: list[Job]) -> None:
        assert result.wheel
        assert result.contents
        assert result.answers
        checks = [replace(check, timings=[]) for check in result.checks]
        notes = result.notes[len(result.job.notes) :]
        originals = {result.contents.name: result.wheel.path, "log": result.log, **gather_symbols(result.wheel)}
        entry = self._entry(result.job)
        with self._store.scratch() as scratch:
            (partial := scratch / "entry").mkdir()
            files = {name: sha256_of(Path(shutil.copyfile(path, partial / name))) for name, path in originals.items()}
            if files[result.contents.name] != result.wheel.sha256:
                # Another run has written to the same output folder since.
                return
            stored = Stored(
                _VERSION, result.contents, files, result.answers, name_jobs(served), checks, result.findings, notes
            )
            stored.seal = _seal(stored)
            (partial / _RECORD).write_bytes(msgspec.json.encode(stored))
            with self._store.lock(f"results-{entry.name}"):
                self._store.remove(entry)
                entry.parent.mkdir(exist_ok=True)
                partial.rename(entry)
        self.remember(result.job)

    def remember(self, job: Job) -> None:
        """These inputs are what the next change is told against."""
        with replacing(self._history(job)) as partial:
            partial.write_bytes(msgspec.json.encode(self._inputs(job)))

    def _what_changed(self, job: Job) -> str:
        try:
            earlier = msgspec.json.decode(self._history(job).read_bytes(), type=Inputs)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError):
            return "it has no stored result"
        now = self._inputs(job)
        changed = ["truewheel itself"] if earlier.truewheel != now.truewheel else []
        changed += _differing(earlier.settings, now.settings)
        changed += dict.fromkeys(
            "git's commit, tags or index" if ".git" in name.split("/") else name
            for name in _differing(earlier.files, now.files)
        )
        # The plan follows from the others, and is news only on its own.
        changed = [name for name in changed if name != "the plan of the job"] or changed
        more = f" and {len(changed) - _MOST_NAMED} more" if len(changed) > _MOST_NAMED else ""
        return f"{', '.join(changed[:_MOST_NAMED])}{more} changed" if changed else "its stored result is gone"


def _seal(stored: Stored) -> str:
    return digest(msgspec.structs.replace(stored, seal=""))


def name_jobs(jobs: list[Job]) -> str:
    return digest(list(map(_describe_job, jobs)))


def _differing(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
