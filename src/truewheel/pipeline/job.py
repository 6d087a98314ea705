"""One job, from source to delivered wheel."""

from truewheel.errors import JobError
from truewheel.guest import messages
from truewheel.pipeline.attempt import JobContext, attempt
from truewheel.pipeline.backend import open_tree, pin_sdists_needs, run_backend
from truewheel.pipeline.context import RunContext
from truewheel.pipeline.replay import replaying
from truewheel.pipeline.staleness import pins_tests_for_sure
from truewheel.pipeline.testing import getting_ready, pin_test_requirements, test
from truewheel.plan import commands
from truewheel.plan.jobs import Job
from truewheel.results import Contents, JobResult, Wheel
from truewheel.stages import audit as auditing
from truewheel.stages.artifacts import read_artifacts
from truewheel.stages.build import BuildTree, BuiltWheel


def run_job(job: Job, run: RunContext, reason: str = "") -> JobResult | None:
    """Nothing, if the wheel of an earlier job serves its Python. `reason` is why no stored result would do."""
    with run.sharing.building(job):
        if job.may_share_wheel and run.sharing.provider(job):
            return None
        wheel = None
        with attempt(job, run, reason) as context:
            built = replaying(context, "build", build)
            contents = audit(context, built)
            if served := run.sharing.share(job, contents):
                test(context, built, contents, served)
                wheel = deliver(context, built)
        result = context.result(wheel)
        # It may have started before an earlier wheel was known to serve its Python.
        return result if result.pythons or not run.sharing.provider(job) else None


def build(context: JobContext) -> BuiltWheel:
    if context.run.options.driver != "truewheel":
        from truewheel.pipeline.driver import build_with_cibuildwheel

        return build_with_cibuildwheel(context, open_tree(context))
    tree = open_tree(context)
    _refuse_stale_lock(context, tree)
    with getting_ready(context):
        return build_in(context, tree)


def _refuse_stale_lock(context: JobContext, tree: BuildTree) -> None:
    """Before compiling, for what the plan could not tell."""
    job, lock = context.job, context.pins.lock
    if lock and context.run.options.locked and job.runs_tests and not pins_tests_for_sure(lock, job):
        reply = run_backend(context, tree, messages.PeekAtMetadata(tree.shell, tree.backend))
        if reply.metadata:
            context.timeline.begin("provision")
            pin_test_requirements(context, reply.metadata)


def build_in(context: JobContext, tree: BuildTree) -> BuiltWheel:
    job, timeline = context.job, context.timeline
    repair = commands.repair(job, only_for_tests=bool(context.run.options.trial))
    try:
        reply = run_backend(context, tree, messages.BuildWheel(tree.shell, tree.backend, repair))
    except JobError:
        timeline.record(*read_artifacts(job, tree.left.job))
        # The repair does not say why it refuses a wheel.
        if timeline.step == "repair" and (wheel := tree.left.unrepaired_wheel()):
            auditing.judge(auditing.audit(tree.built(wheel, {}), job, repaired=False), timeline)
        raise
    built = tree.built(tree.left.wheel(), reply.values)
    timeline.record(*tree.left.compiles(), *read_artifacts(job, tree.left.job))
    return built


def audit(context: JobContext, built: BuiltWheel) -> Contents:
    job, timeline = context.job, context.timeline
    timeline.begin("audit")
    timeline.record(contents := auditing.read_wheel(built.path, job))
    source = context.run.snapshot(job).folder
    auditing.check_request(contents, job, built.compiles, timeline.log.output_of("build"), source)
    auditing.judge(auditing.audit(built, job, repaired=True), timeline)
    return contents


def deliver(context: JobContext, built: BuiltWheel) -> Wheel:
    if context.run.options.is_second_build:
        pin_sdists_needs(context)
    context.timeline.begin("deliver")
    return context.run.delivery.deliver(context.job, built.path, built.symbols)
