"""Finished results in the store, and the reason when a job cannot use one.

A result is filed under the inputs that are known before a job starts: truewheel itself, the job's settings and the
content of its source. Which requirements it needs only the backend knows, so it also lists every pin that it asked
for, and counts only while each of those questions still has the same answer.
"""

import os
import shutil
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import msgspec

import truewheel
from truewheel.audit.findings import Finding
from truewheel.fetch.pins import PinSet
from truewheel.files import digest, replacing, sha256_of
from truewheel.pipeline.context import RunContext
from truewheel.pipeline.delivery import gather_symbols
from truewheel.pipeline.sharing import is_for_one_python
from truewheel.plan.jobs import Job
from truewheel.results import Artifacts, Contents, Event, JobResult, Lines, Note, PythonResult, Shared, Span
from truewheel.store.fingerprints import fingerprint
from truewheel.store.records import read_cached, write_cached

_RECORD = "result"
_MOST_NAMED = 3
# These choose the jobs, and have no effect on one that passes.
_CHOOSING = ("python", "build", "skip", "timeout", "memory_limit")
_NOT_THE_PLAN = ("name", "configs", "notes", "runs_tests", "identity", "passed")


class Inputs(msgspec.Struct):
    truewheel: str
    settings: dict[str, str]
    files: dict[str, str]


class Stored(msgspec.Struct):
    contents: Contents
    # The SHA-256 of the wheel, of its symbols and of the log, by name.
    files: dict[str, str]
    pins: PinSet
    # The jobs that it was tested for: several, for an abi3 wheel.
    served: str
    pythons: list[PythonResult]
    findings: list[Finding]
    notes: list[Note]
    artifacts: list[Artifacts]
    lines: list[Lines]
    # Of all the above.
    checksum: str = ""


@cache
def own_code() -> str:
    """The version would do, except in a checkout."""
    files = []
    for folder, folders, names in os.walk(os.path.dirname(truewheel.__file__)):
        folders[:] = [it for it in folders if it not in ("__pycache__", "toolchains", "build_configs")]
        files += [f"{folder}/{name}" for name in names if "." in name]
    return digest(truewheel.__version__, [sha256_of(path) for path in sorted(files)])


def describe_job(job: Job) -> dict[str, str]:
    values = asdict(job)
    settings = {
        name.replace("_", "-"): value for name, value in values.pop("settings").items() if name not in _CHOOSING
    }
    rest = {name: value for name, value in values.items() if name not in _NOT_THE_PLAN}
    described = {f"the setting '{name}'": digest(value) for name, value in settings.items()}
    # A plain hash would give a short secret away, as would that of a plan which was made with it.
    passed = {
        f"the variable {it.name}": digest(it.value) if it.secrecy == "common" else fingerprint(it.value)
        for it in job.passed
    }
    plan = fingerprint(digest(rest)) if job.has_secrets else digest(rest)
    return described | passed | {"whether tests run": digest(job.runs_tests), "the plan of the job": plan}


class StoredResults:
    def __init__(self, run: RunContext) -> None:
        self._run = run
        self._store = run.store
        self._is_on = run.options.cache and run.options.driver == "truewheel" and not run.options.trial
        self._files = {key: it.describe() for key, it in run.snapshots.items() if self._is_on}
        self._digests = {key: digest(files) for key, files in self._files.items()}

    def restore(self, job: Job) -> JobResult | str:
        """The result, with its wheel delivered; or else why there is none."""
        run, sharing, start = self._run, self._run.sharing, time.time()
        if run.options.is_second_build:
            return "a release builds everything twice"
        if run.options.trial:
            return ""
        if not self._is_on:
            return "of --driver" if run.options.cache else "of --no-cache"
        if isinstance(found := self._find(job), str):
            return found
        stored, folder = found
        served = sharing.served_by(job, stored.contents)
        may_be_served = not is_for_one_python(stored.contents, job) and not sharing.is_settled(job)
        if may_be_served or stored.served != _name_jobs(served):
            return "the Pythons that share its wheel changed"
        sharing.announce(job, stored.contents)
        wheel = run.delivery.deliver(job, folder / stored.contents.name, folder)
        with replacing(run.log(job)) as partial:
            partial.write_bytes(b"Nothing changed, so this is the stored log.\n" + (folder / "log").read_bytes())
        write_cached(self._history(job), self._inputs(job))
        events = (Span("restore", start, time.time()), stored.contents, Shared(tuple(it.name for it in served[1:])))
        said: tuple[Event, ...] = (*stored.pythons, *stored.findings, *stored.notes, *stored.artifacts, *stored.lines)
        return JobResult(job, run.log(job), (*events, *said), wheel, stored.pins)

    def keep(self, result: JobResult) -> None:
        """If it has just passed."""
        if not self._is_on or not result.wheel or result.cached or result.excused:
            return
        job, (contents,) = result.job, result.all(Contents)
        if (survey := self._run.snapshot(job).survey) and survey.is_overtaken:
            return
        originals = {contents.name: result.wheel.path, "log": result.log, **gather_symbols(result.wheel)}
        entry, served = self._entry(job), _name_jobs(self._run.sharing.served_by(job, contents))
        with self._store.scratch() as scratch:
            (partial := scratch / "entry").mkdir()
            files = {name: sha256_of(Path(shutil.copyfile(path, partial / name))) for name, path in originals.items()}
            if files[contents.name] != result.wheel.sha256:
                # Another run has written to the same output folder since.
                return
            pythons = [replace(it, timings=()) for it in result.pythons]
            said = (result.findings, result.all(Note), result.all(Artifacts), result.all(Lines))
            stored = Stored(contents, files, result.pins, served, pythons, *said)
            stored.checksum = _checksum(stored)
            write_cached(partial / _RECORD, stored)
            with self._store.lock(f"results-{entry.name}"):
                self._store.remove(entry)
                entry.parent.mkdir(exist_ok=True)
                partial.rename(entry)
        write_cached(self._history(job), self._inputs(job))

    def _inputs(self, job: Job) -> Inputs:
        settings = describe_job(job) | {"--gpus": self._run.options.gpus}
        return Inputs(own_code(), settings, self._files[job.settings.include_ignored])

    def _entry(self, job: Job) -> Path:
        source = self._digests[job.settings.include_ignored]
        return self._store.mark("results", digest(own_code(), self._inputs(job).settings, source))

    def _history(self, job: Job) -> Path:
        """The inputs that it last passed with, which the next change is told against."""
        return self._store.mark("history", digest(job.identity, job.name))

    def _find(self, job: Job) -> tuple[Stored, Path] | str:
        """With the folder that holds its wheel and its log."""
        if not (entry := self._entry(job)).exists():
            return self._what_changed(job)
        found = None
        # Links of this run's own, since another may replace the entry.
        with suppress(OSError):
            shutil.copytree(entry, own := Path(tempfile.mkdtemp(dir=self._run.scratch), "entry"), copy_function=os.link)
            files = {path.name: sha256_of(path) for path in own.iterdir() if path.name != _RECORD}
            stored = read_cached(own / _RECORD, Stored)
            if stored and files == stored.files and stored.checksum == _checksum(stored):
                found = stored, own
        if not found:
            return "the stored result is damaged"
        return self._run.pins.for_one_job(job).what_changed(found[0].pins) or found

    def _what_changed(self, job: Job) -> str:
        if not (earlier := read_cached(self._history(job), Inputs)):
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


def _checksum(stored: Stored) -> str:
    return digest(msgspec.structs.replace(stored, checksum=""))


def _name_jobs(jobs: list[Job]) -> str:
    return digest(list(map(describe_job, jobs)))


def _differing(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
