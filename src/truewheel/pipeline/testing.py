"""Loading and testing a wheel on each Python that it serves."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace

from truewheel.audit.findings import Finding
from truewheel.errors import JobError, SettingsError, TruewheelError
from truewheel.locks.model import Requirements
from truewheel.pipeline import inspection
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
            test_on(replace(context, job=job.installing(built.environment.job.installs)), built, contents.metadata)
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
    job, timeline, trial = context.job, context.timeline, context.run.options.trial
    runtime = _runtime(context, stage.promised_system(job, built.path), _needs(job, metadata), for_tests=True)
    runtime = replace(runtime, tools=inspection.tools(context, built))
    timeline.begin("test")
    timeline.log.say(f"on Python {job.python} and {runtime.system.libc}")
    cores, steering = context.run.cores.share(), trial and inspection.steering(context, trial)
    with trial.lending() if trial else nullcontext():
        stdin = trial.stdin if trial else None
        return runtime.system, stage.run_tests(
            job, built, runtime, context.guest, cores, context.answerer, steering, stdin
        )


def test_on(context: JobContext, built: BuiltWheel, metadata: str) -> None:
    """`truewheel test` leaves the loading to the tests."""
    job, timeline, promised = context.job, context.timeline, stage.promised_system(context.job, built.path)
    result, last_run = PythonResult(job.name, str(job.python), promised.libc), None

    def run_tests(context: JobContext) -> None:
        nonlocal result, last_run
        system, last_run = _run_tests(context, built, metadata)
        timings = tuple((it.worker, it.name, it.start, it.end) for it in last_run.attempts)
        cases = tuple(it.case for it in last_run.attempts)
        result = replace(result, tested_on=system.libc, counts=last_run.counts, cases=cases, timings=timings)
        if last_run.error:
            raise last_run.error

    try:
        if not context.run.options.trial:
            result = _load(context, built, promised, metadata, result)
        if job.runs_tests:
            replaying(context, "test", run_tests)
        result = replace(result, ok=True)
    finally:
        try:
            if last_run and not context.run.token.cancelled:
                result = inspection.examine(context, built, last_run, result)
        finally:
            timeline.record(result)


@contextmanager
def getting_ready(context: JobContext) -> Iterator[None]:
    """The host is idle while the block builds. So it makes ready the audit, and the sandbox for loading."""
    job = context.job

    def get_ready() -> None:
        is_known = list(stage.possible_systems(job))[:1] == [job.target]
        if is_known and context.guest.sandbox.shares_folders and not context.run.options.trial:
            # Whatever goes wrong here will again when the root is needed.
            with suppress(TruewheelError, OSError):
                root = context.installer.root(runtime_layout(job, job.target))
                may_ask = _has_requirements(job, job.stated_metadata)
                context.guest.start(root, *stage.load_call(job, context.guest, None, may_ask=may_ask))
        audit.get_ready()

    (thread := threading.Thread(target=get_ready, daemon=True)).start()
    try:
        yield
    finally:
        thread.join()


def _has_requirements(job: Job, metadata: str) -> bool:
    """They are read only when needed, since a wheel may have some that could not be pinned."""
    return "\nRequires-Dist:" in metadata or bool(job.test_needs.requirements)


def _load(
    context: JobContext, built: BuiltWheel, system: Platform, metadata: str, result: PythonResult
) -> PythonResult:
    job, timeline = context.job, context.timeline
    timeline.begin("load")
    timeline.log.say(f"on Python {job.python} and {system.libc}")
    root = context.installer.root(runtime_layout(job, system))
    reply = stage.load(job, built.path, root, context.guest, None, may_ask=_has_requirements(job, metadata))
    if reply.needs_requirements:
        system = (runtime := _runtime(context, system, _needs(job, metadata), for_tests=False)).system
        timeline.begin("load")
        timeline.log.say(f"with the wheel's requirements, on {system.libc}")
        reply = stage.load(job, built.path, runtime.root, context.guest, runtime.environment, may_ask=False)
    for name, why in reply.not_loaded.items():
        timeline.note(f"{name} was not loaded: {why}")
    audit.judge(audit.float_mode_findings(reply.change_float_mode, job, timeline.recorded(Finding)), timeline)
    return replace(result, loaded_on=system.libc, modules=tuple(reply.loaded), not_loaded=tuple(reply.not_loaded))
