"""`run.json`."""

from dataclasses import asdict
from pathlib import Path

from truewheel import __version__
from truewheel.audit.findings import as_data
from truewheel.files import write_json
from truewheel.guest.protocol import Compile
from truewheel.results import Failure, JobResult, Note, PythonResult, Run, Wheel
from truewheel.settings.private import recorded
from truewheel.text import clean, clean_all

_VERSION = 1


def write(run: Run, path: Path) -> None:
    document = {
        "version": _VERSION,
        "truewheel": __version__,
        "source": clean(run.source),
        "sandbox": run.sandbox or None,
        "exit-status": run.exit_status,
        "seconds": round(run.seconds, 3),
        "failure": _failure(run.failure),
        "not-run": run.not_run,
        "jobs": [_job(result) for result in run.jobs],
    }
    write_json(path, document)


def _failure(failure: Failure | None) -> dict[str, str] | None:
    return {key: clean(getattr(failure, key)) for key in ("step", "message", "excerpt", "hint")} if failure else None


def _job(result: JobResult) -> dict[str, object]:
    job, wheel = result.job, result.wheel
    return {
        "name": job.name,
        "outcome": result.outcome,
        "serves": result.serves,
        "cached": result.cached,
        "rebuilt-because": clean(result.rebuilt_because) or None,
        "python": str(job.python),
        "configs": job.configs,
        "remark": job.target.remark or None,
        "seconds": round(result.seconds, 3),
        "log": clean(str(result.log)),
        "wheel": _wheel(wheel) if wheel else None,
        "failure": _failure(result.failure),
        "findings": [clean_all(as_data(finding)) for finding in result.findings],
        "checks": [_check(check) for check in result.pythons],
        "steps": [{"name": name, "seconds": round(end - start, 3)} for name, start, end in result.steps],
        "compiles": [
            {
                "sources": clean_all(call.sources),
                "cached": call.cached,
                "failed": call.failed,
                "start": call.start,
                "end": call.end,
            }
            for call in result.compiles
            if call.sources and not call.probe
        ],
        "generators": [
            {"program": clean(call.generator), "sources": clean_all(call.sources), "cached": call.cached}
            for call in result.all(Compile)
            if call.generator
        ],
        "notes": [clean(note) for note in (*job.notes, *(it.text for it in result.all(Note)))],
        "settings": recorded(job.settings, job.private_variables)[0],
    }


def _wheel(wheel: Wheel) -> dict[str, object]:
    return asdict(wheel) | {"path": clean(str(wheel.path)), "symbols": [clean(str(path)) for path in wheel.symbols]}


def _check(check: PythonResult) -> dict[str, object]:
    libc = None if check.loaded_nothing else check.tested_on
    return {
        "python": check.python,
        "ok": check.ok,
        "loaded": {check.loaded_on.name: check.loaded_on.version, "modules": check.modules},
        "not-loaded": check.not_loaded,
        "tests": {libc.name: libc.version, **check.counts} if libc else None,
    }
