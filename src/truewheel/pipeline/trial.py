"""One job of `truewheel test`: it builds if anything has changed, and runs the tests."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from truewheel.errors import JobError
from truewheel.fetch.pins import PinSet
from truewheel.files import digest, sha256_of
from truewheel.pipeline.attempt import JobContext, attempt
from truewheel.pipeline.context import RunContext
from truewheel.pipeline.job import build
from truewheel.pipeline.replay import replaying
from truewheel.pipeline.reuse import describe_job, own_code
from truewheel.pipeline.testing import test_on
from truewheel.plan.installs import Install
from truewheel.plan.jobs import Job
from truewheel.results import JobResult
from truewheel.stages import audit
from truewheel.stages.build import BuildOutput, BuiltWheel
from truewheel.store.records import read_cached, write_cached


class _LastBuild(msgspec.Struct):
    inputs: str
    pins: PinSet
    values: dict[str, str]
    installs: tuple[Install, ...]
    sha256: str


def try_job(job: Job, run: RunContext, _reason: str = "") -> JobResult:
    with attempt(job, run) as context, _built(context) as built:
        test_on(
            replace(context, job=job.installing(built.environment.job.installs)),
            built,
            audit.read_wheel(built.path, job).metadata,
        )
    return context.result()


@contextmanager
def _built(context: JobContext) -> Iterator[BuiltWheel]:
    """The last build is taken out of the store while it is used, so that no other run can replace it meanwhile."""
    job, run, snapshot = context.job, context.run, context.run.snapshot(context.job)
    entry, own = run.store.mark("last-builds", digest(job.identity, job.name)), context.guest.folder()
    inputs = digest(own_code(), describe_job(job), snapshot.describe())
    with suppress(OSError):
        entry.rename(own)
    left, last = BuildOutput(own / "job", own / "project"), read_cached(own / "record", _LastBuild)
    has_debugger = bool(run.options.trial and run.options.trial.has_debugger)
    is_usable = run.options.cache and (left.project.is_dir() or not has_debugger)
    if (
        is_usable
        and last
        and last.inputs == inputs
        and not context.pins.what_changed(last.pins)
        and _is_whole(left, last)
    ):
        context.timeline.log.say("nothing has changed since the last build")
        built = left.built(job.installing(last.installs), snapshot, left.wheel(), last.values)
    else:
        built, own = replaying(context, "build", build), context.guest.folder()
        context.timeline.begin("audit")
        # The tests could pass on a fallback in Python.
        contents, output = audit.read_wheel(built.path, job), context.timeline.log.output_of("build")
        audit.check_request(contents, job, built.compiles, output, snapshot.folder)
        made = built.environment
        write_cached(
            own / "record",
            _LastBuild(inputs, context.pins.asked, dict(made.values), made.job.installs, sha256_of(built.path)),
        )
    try:
        yield built
    finally:
        # Build systems write their variables into files.
        if (
            built.left
            and run.options.cache
            and not job.has_secrets
            and not (snapshot.survey and snapshot.survey.is_overtaken)
        ):
            with suppress(OSError):
                _put_back(built.left, own, entry, has_sources=has_debugger)


def _is_whole(left: BuildOutput, last: _LastBuild) -> bool:
    try:
        return sha256_of(left.wheel()) == last.sha256
    except (JobError, OSError):
        return False


def _put_back(left: BuildOutput, own: Path, entry: Path, *, has_sources: bool) -> None:
    left.job.rename(own / "job")
    if has_sources:
        left.project.rename(own / "project")
    entry.parent.mkdir(exist_ok=True)
    own.rename(entry)
