"""The process behind `truewheel.build`.

It takes the arguments of `truewheel build`, shows its progress on standard error, and writes its result and its error
to standard output, pickled.
"""

import os
import pickle
import signal
import sys
import threading
from collections import Counter
from pathlib import Path
from typing import Any, cast

import click
from packaging.utils import parse_wheel_filename

from truewheel import errors, results
from truewheel.api import results as public
from truewheel.cli import flags, streams
from truewheel.cli.build import build
from truewheel.cli.status import watching
from truewheel.pipeline.effects import Effects
from truewheel.pipeline.run import build_wheels
from truewheel.pipeline.staleness import notes_on_plan
from truewheel.source.project import peek_at
from truewheel.text import clean

_Answer = tuple[public.BuildResult, errors.TruewheelError | None]
# The narrowest first.
_PUBLIC_ERRORS = (errors.LockError, errors.SettingsError, errors.MachineError, errors.Interrupted, errors.JobError)


def answer(arguments: list[str], effects: Effects | None = None) -> _Answer:
    try:
        with build.make_context("build", arguments, obj=effects) as context:
            return _build(**context.params)
    except click.ClickException as usage:
        return public.BuildResult(), errors.SettingsError(usage.format_message())
    except Exception as caught:
        return public.BuildResult(), _error(results.Failure.of(errors.explained(caught)))


def _build(out: Path, reports: Path | None, dry_run: bool, **given: Any) -> _Answer:
    options = flags.options(**given)
    if dry_run:
        with peek_at(options.source) as project:
            notes = notes_on_plan(project, jobs := options.plan_jobs(project), locked=options.locked)
        planned = (
            public.JobResult(name=it.name, python=str(it.python), configs=it.configs, outcome="planned") for it in jobs
        )
        return public.BuildResult(jobs=tuple(planned), notes=tuple(map(clean, notes))), None
    with watching("lines") as observer:
        run = build_wheels(options, out, reports or out / ".reports", observer)
    notes = [*observer.notes, *(note.text for job in run.jobs for note in job.all(results.Note))]
    result = public.BuildResult(
        jobs=tuple(map(_job, run.jobs)), reports=run.reports.absolute(), notes=tuple(dict.fromkeys(map(clean, notes)))
    )
    failures = [(run.failure, "")] if run.failure else []
    failures += [(it.failure, f"{it.job.name} failed in step '{it.failure.step}': ") for it in run.jobs if it.failure]
    return result, _error(*max(failures, key=lambda it: it[0].exit_status)) if failures else None


def _error(failure: results.Failure, heading: str = "") -> errors.TruewheelError:
    kind = next((it for it in _PUBLIC_ERRORS if issubclass(failure.kind, it)), errors.TruewheelError)
    return kind(clean(heading + failure.message), hint=clean(failure.hint), excerpt=clean(failure.excerpt))


def _job(result: results.JobResult) -> public.JobResult:
    return public.JobResult(
        name=result.job.name,
        python=str(result.job.python),
        configs=result.job.configs,
        outcome=cast("public.Outcome", result.outcome),
        wheel=_wheel(result.wheel) if result.wheel else None,
        tests=tuple(map(_python, result.pythons)),
        findings=tuple(
            public.Finding(severity=cast("public.Severity", it.severity), **_texts(it, "check file message hint"))
            for it in result.findings
        ),
        failure=public.Failure(**_texts(result.failure, "step message excerpt hint")) if result.failure else None,
        serves=tuple(result.serves),
        cached=result.cached,
        seconds=result.seconds,
        log=result.log.absolute(),
    )


def _texts(record: object, names: str) -> dict[str, str]:
    return {name: clean(getattr(record, name)) for name in names.split()}


def _wheel(wheel: results.Wheel) -> public.Wheel:
    tags = tuple(sorted(map(str, parse_wheel_filename(wheel.path.name)[3])))
    symbols = tuple(path.absolute() for path in wheel.symbols)
    return public.Wheel(path=wheel.path.absolute(), tags=tags, size=wheel.size, sha256=wheel.sha256, symbols=symbols)


def _python(result: results.PythonResult) -> public.PythonResult:
    counts = Counter(result.counts)
    return public.PythonResult(
        python=result.python,
        ok=result.ok,
        ran_tests=result.ran_tests,
        passed=counts["passed"],
        failed=counts["failed"],
        skipped=counts["skipped"],
        failed_tests=tuple(clean(f"{it.group}.{it.name}") for it in result.cases if it.outcome == "failed"),
    )


def _stop_with_caller() -> None:
    """The caller holds the other end of standard input, and writes nothing."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _run() -> None:
    # If the caller ignores it, every program that truewheel starts would seem to succeed.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    streams.guard()
    with open(os.dup(1), "wb") as output:
        os.dup2(2, 1)
        threading.Thread(target=_stop_with_caller, daemon=True).start()
        pickle.dump(answer(sys.argv[1:]), output)
    sys.stderr.flush()
    # See `cli.run`.
    os._exit(0)


if __name__ == "__main__":
    _run()
