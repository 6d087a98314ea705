"""Loading and testing a wheel on each Python that it serves."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from truewheel.audit.findings import Finding
from truewheel.errors import JobError, SettingsError
from truewheel.locks.model import Requirements
from truewheel.pipeline.attempt import JobContext
from truewheel.pipeline.backend import environment, resolve
from truewheel.pipeline.replay import replaying
from truewheel.plan.jobs import Job
from truewheel.plan.requirements import add_wheel_requirements
from truewheel.platforms import Platform
from truewheel.results import Contents, PythonResult, Shared
from truewheel.roots.layouts import Layout, runtime_layout
from truewheel.stages import audit
from truewheel.stages import test as stage
from truewheel.stages.build import BuiltWheel


def test(context: JobContext, built: BuiltWheel, contents: Contents, served: Sequence[Job]) -> None:
    context.timeline.record(Shared(tuple(job.name for job in served[1:])))
    for job in served:
        try:
            _test_on(replace(context, job=job.installing(built.environment.job.installs)), built, contents.metadata)
        except JobError as error:
            if job is served[0] or job.name not in context.run.plan.may_fail:
                raise
            context.timeline.note(f"{job.name} failed, as it is allowed to: {error.message}")


def pin_runtimes(context: JobContext, metadata: str) -> None:
    """All that `test` may ask for, given the wheel's metadata."""
    job = context.job
    context.timeline.begin("provision")
    for system in stage.possible_systems(job):
        context.installer.pin(runtime_layout(job, system))
    if job.runs_tests:
        context.installer.pin(_pin_runtime(context, job.target, _needs(job, metadata), for_tests=True))
    # For loading under --no-test. Few wheels need their requirements for that, so a lock can do without them.
    untested = replace(job, test_needs=Requirements(job.test_needs.python, job.test_needs.target, ()))
    with suppress(JobError, SettingsError):
        _pin_runtime(context, job.target, _needs(untested, metadata), for_tests=False)


def pin_test_requirements(context: JobContext, metadata: str) -> None:
    resolve(context, _needs(context.job, metadata))


def pin_tests(context: JobContext, built: BuiltWheel, metadata: str) -> None:
    """What the tests' commands ask the host for. A test that fails is no reason to have no lock."""

    def run_tests(context: JobContext) -> None:
        _, run = _run_tests(context, built, metadata)
        if run.error and not run.attempts:
            raise run.error

    replaying(context, "test", run_tests)


def _needs(job: Job, metadata: str) -> Requirements:
    return add_wheel_requirements(job.test_needs, metadata, job.settings.test_extras)


def _pin_runtime(context: JobContext, promised: Platform, needs: Requirements, *, for_tests: bool) -> Layout:
    system = stage.system_for(context.job, promised, resolve(context, needs))
    return runtime_layout(context.job, system, for_tests=for_tests)


def _runtime(context: JobContext, promised: Platform, needs: Requirements, *, for_tests: bool) -> stage.Runtime:
    context.timeline.begin("provision")
    root = context.installer.root(layout := _pin_runtime(context, promised, needs, for_tests=for_tests))
    return stage.Runtime(layout.target, root, environment(context, root, needs))


def _run_tests(context: JobContext, built: BuiltWheel, metadata: str) -> tuple[Platform, stage.TestRun]:
    job, timeline = context.job, context.timeline
    runtime = _runtime(context, stage.promised_system(job, built.path), _needs(job, metadata), for_tests=True)
    timeline.begin("test")
    timeline.log.say(f"on Python {job.python} and {runtime.system.libc}")
    cores = context.run.cores.share()
    return runtime.system, stage.run_tests(job, built, runtime, context.guest, cores, context.answerer)


def _test_on(context: JobContext, built: BuiltWheel, metadata: str) -> None:
    job, timeline, promised = context.job, context.timeline, stage.promised_system(context.job, built.path)
    result = PythonResult(job.name, str(job.python), promised.libc)

    def run_tests(context: JobContext) -> None:
        nonlocal result
        system, run = _run_tests(context, built, metadata)
        timings = tuple((it.worker, it.name, it.start, it.end) for it in run.attempts)
        cases = tuple(it.case for it in run.attempts)
        result = replace(result, tested_on=system.libc, counts=run.counts, cases=cases, timings=timings)
        if run.error:
            raise run.error

    try:
        result = _load(context, built, promised, metadata, result)
        if job.runs_tests:
            replaying(context, "test", run_tests)
        result = replace(result, ok=True)
    finally:
        timeline.record(result)


def _load(
    context: JobContext, built: BuiltWheel, system: Platform, metadata: str, result: PythonResult
) -> PythonResult:
    job, timeline = context.job, context.timeline
    timeline.begin("load")
    timeline.log.say(f"on Python {job.python} and {system.libc}")
    root = context.installer.root(runtime_layout(job, system))
    # They are read only when needed, since a wheel may have some that could not be pinned.
    has_requirements = "\nRequires-Dist:" in metadata or bool(job.test_needs.requirements)
    reply = stage.load(job, built.path, root, context.guest, None, may_ask=has_requirements)
    if reply.needs_requirements:
        system = (runtime := _runtime(context, system, _needs(job, metadata), for_tests=False)).system
        timeline.begin("load")
        timeline.log.say(f"with the wheel's requirements, on {system.libc}")
        reply = stage.load(job, built.path, runtime.root, context.guest, runtime.environment, may_ask=False)
    for name, why in reply.not_loaded.items():
        timeline.note(f"{name} was not loaded: {why}")
    audit.judge(audit.float_mode_findings(reply.change_float_mode, job, timeline.recorded(Finding)), timeline)
    return replace(result, loaded_on=system.libc, modules=tuple(reply.loaded), not_loaded=tuple(reply.not_loaded))
