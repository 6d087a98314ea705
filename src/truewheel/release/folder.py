"""Writing a release's folder, all at once or not at all."""

import os
import shutil
import time
from dataclasses import replace
from functools import reduce
from pathlib import Path

import msgspec

from truewheel.commands.sdist import SDIST
from truewheel.errors import SettingsError
from truewheel.files import sha256_of, write_json
from truewheel.locks.model import ProjectLock, write_record
from truewheel.pipeline.run import write_reports
from truewheel.release import evidence, provenance, secrets
from truewheel.release.draft import Draft
from truewheel.release.locks import split_locks
from truewheel.release.manifest import MANIFEST, PART, PROVENANCE, REPORTS, SIGNATURES, SUMS, File, Manifest, sums
from truewheel.results import JobResult, Run


def refuse_occupied(out: Path) -> None:
    if out.exists() and (held := sorted(path.name for path in out.iterdir())):
        what = "a release" if MANIFEST in held else "a part of a release" if PART in held else held[0]
        raise SettingsError(f"{out} holds {what} already, and a release replaces nothing", hint="give a new --out")
    if os.path.ismount(out) or out.resolve() == Path.cwd():
        raise SettingsError(
            f"{out} cannot be replaced in one step", hint=f"give a folder below it: --out {out / 'dist'}"
        )


def moved(run: Run, staged: Path, out: Path) -> Run:
    """The run as it reads once `staged` has become `out`."""

    def there(path: Path) -> Path:
        return out / path.relative_to(staged)

    def move(result: JobResult) -> JobResult:
        if wheel := result.wheel:
            wheel = replace(wheel, path=there(wheel.path), symbols=tuple(map(there, wheel.symbols)))
        return replace(result, log=out / REPORTS / "logs" / result.log.name, wheel=wheel)

    return replace(run, reports=out / REPORTS, jobs=list(map(move, run.jobs)))


def complete(draft: Draft, run: Run, store: Path) -> Manifest:
    """To the sdist, the wheels and their symbols. No file that is added names a path of this machine."""
    staged, jobs = draft.sdist.parent, [draft.plan.plainest, *draft.plan.jobs]
    (staged / REPORTS / "logs").mkdir(parents=True)
    hide = secrets.hider(jobs)
    for log in [*(result.log for result in run.jobs), *([run.reports / f"logs/{SDIST}.log"] if draft.commit else [])]:
        text = os.fsdecode(log.read_bytes()).replace(str(store), "$TRUEWHEEL_CACHE")
        (staged / REPORTS / "logs" / log.name).write_bytes(os.fsencode(hide(text)))
    run = replace(moved(secrets.without_values(run, hide), staged, Path()), source=draft.sdist.name)
    write_reports(run, staged / REPORTS)
    for part in draft.intake.sources:
        own = shutil.ignore_patterns("logs", Path(evidence.FILE).name)
        shutil.copytree(part.folder / REPORTS, staged / REPORTS / "parts" / part.name, ignore=own, dirs_exist_ok=True)
    evidence.write(staged, draft.evidence(run))
    locks = split_locks(jobs[0].project, draft.pins)
    for name, lock in locks.items():
        write_record(staged / name, lock, "truewheel release")

    manifest = msgspec.structs.replace(draft.manifest(run, locks), files=_files(staged))
    if not draft.request.is_part:
        every_pin = reduce(ProjectLock.before, locks.values())
        write_json(staged / PROVENANCE, provenance.statement(manifest, every_pin, run.sandbox, run.start, time.time()))
    write_json(
        staged / (PART if draft.request.is_part else MANIFEST), msgspec.structs.replace(manifest, files=_files(staged))
    )
    (staged / SUMS).write_bytes(sums({name: file.sha256 for name, file in _files(staged).items()}))
    return manifest


def _files(folder: Path) -> dict[str, File]:
    """Signatures that came with gathered files stay outside, like any that are added later, so they can be replaced."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and not path.name.endswith(SIGNATURES))
    return {str(path.relative_to(folder)): File(sha256_of(path), path.stat().st_size) for path in paths}
