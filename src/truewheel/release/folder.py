"""Writing a release's folder, all at once or not at all."""

import os
import time
from dataclasses import replace
from pathlib import Path

import msgspec

from truewheel.errors import SettingsError
from truewheel.files import sha256_of, write_json
from truewheel.locks.model import ProjectLock, write_record
from truewheel.pipeline.run import write_reports
from truewheel.plan import lock as project_lock
from truewheel.release import provenance, secrets
from truewheel.release.manifest import MANIFEST, PROVENANCE, REPORTS, SUMS, File, Manifest, sums
from truewheel.results import JobResult, Run


def refuse_occupied(out: Path) -> None:
    if out.exists() and (held := sorted(path.name for path in out.iterdir())):
        what = "a release" if MANIFEST in held else held[0]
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


def complete(staged: Path, manifest: Manifest, lock: ProjectLock, run: Run, logs: list[Path], store: Path) -> None:
    """`staged` holds the sdist, the wheels and their symbols. No file that is added names a path of this machine."""
    (staged / REPORTS / "logs").mkdir(parents=True)
    hide = secrets.hider(run)
    for log in logs:
        text = os.fsdecode(log.read_bytes()).replace(str(store), "$TRUEWHEEL_CACHE")
        (staged / REPORTS / "logs" / log.name).write_bytes(os.fsencode(hide(text)))
    write_reports(replace(moved(secrets.without_values(run), staged, Path()), source=manifest.sdist), staged / REPORTS)
    write_record(staged / project_lock.FILE, lock, "truewheel release")
    manifest = msgspec.structs.replace(manifest, files=_files(staged))
    write_json(staged / PROVENANCE, provenance.statement(manifest, lock, run.sandbox, run.start, time.time()))
    write_json(staged / MANIFEST, msgspec.structs.replace(manifest, files=_files(staged)))
    (staged / SUMS).write_bytes(sums({name: file.sha256 for name, file in _files(staged).items()}))


def _files(folder: Path) -> dict[str, File]:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): File(sha256_of(path), path.stat().st_size) for path in paths}
