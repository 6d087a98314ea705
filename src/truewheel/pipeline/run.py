"""All the jobs of one source, and their reports."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from truewheel.errors import MachineError, explained
from truewheel.fetch.prefixes import prefix_name
from truewheel.host import require_host
from truewheel.locks import toolchains
from truewheel.observer import Observer
from truewheel.pipeline.advice import next_commands
from truewheel.pipeline.context import RunContext, RunPlan, new_context, survey_source
from truewheel.pipeline.delivery import Delivery
from truewheel.pipeline.executors import Pending
from truewheel.pipeline.failed import FailedSandboxes
from truewheel.pipeline.options import Options
from truewheel.pipeline.receipts import Receipts
from truewheel.pipeline.reuse import StoredResults
from truewheel.pipeline.staleness import checked_lock
from truewheel.plan.jobs import Job
from truewheel.profile import machine, model
from truewheel.profile.record import record
from truewheel.reports import artifacts, coverage, html, junit, summary
from truewheel.results import Failure, JobResult, Run
from truewheel.roots.layouts import build_layout
from truewheel.source.outputs import REPORTS
from truewheel.source.project import Project, open_project
from truewheel.store.disk import Store


def build_wheels(
    options: Options, out: Path, reports: Path, observer: Observer, plan: Callable[[Project], RunPlan] | None = None
) -> Run:
    """Without a `plan`, the options name one stack. Failures are in the result, and the reports are always written."""
    out.mkdir(parents=True, exist_ok=True)
    store = Store(observer)
    with recording(options, reports) as run, store.scratch() as scratch:
        project = open_project(options.source, scratch / "sdist")
        run.tree = None if project.archive else project.tree
        planned = plan(project) if plan else plan_stack(options, project)
        lock = checked_lock(project, planned.jobs, locked=options.locked)
        run.finish("plan")
        snapshots = survey_source(project, planned.jobs, store, scratch, [out / REPORTS, reports])
        delivery = Delivery(out, reports, Receipts(out, reports))
        run_jobs(
            run,
            new_context(planned, options, lock, snapshots, store, scratch, logs=reports / "logs", delivery=delivery),
        )
    return run


def plan_stack(options: Options, project: Project) -> RunPlan:
    return RunPlan(options.plan_jobs(project), advice=lambda it: next_commands(it, options, project, options.configs))


@contextmanager
def recording(options: Options, reports: Path, start: float = 0) -> Iterator[Run]:
    """What goes wrong in the block becomes the run's failure. Its reports are written in any case."""
    require_host()
    run = Run(str(options.source), reports, start or machine.process_start(), options.cores)
    run.finish("plan" if start else "imports")
    reports.mkdir(parents=True, exist_ok=True)
    try:
        with machine.sampling(run):
            yield run
    except Exception as caught:
        run.failure = Failure.of(explained(caught), "start")
    run.finish("clean up")
    try:
        write_reports(run, reports)
    except OSError as caught:
        run.failure = run.failure or Failure.of(explained(caught), "reports")


def write_reports(run: Run, folder: Path) -> None:
    trace = record(run)
    summary.write(run, folder / "run.json")
    junit.write(run, folder / "junit.xml")
    model.write_trace(trace, folder / model.FILE)
    html.write(run, trace, folder / "report.html")
    artifacts.write(run, folder / "artifacts")
    coverage.write(run, folder)


def run_jobs(run: Run, context: RunContext) -> None:
    plan, options, observer = context.plan, context.options, context.observer
    run.not_run, stored = list(plan.not_run), StoredResults(context)
    run.finish("read source")

    def ended(job: Job, result: JobResult | None) -> None:
        if result is None:
            context.log(job).unlink(missing_ok=True)
            return observer.ended(job.name, "shares the wheel of an earlier Python")
        run.jobs.append(result)
        if result.failure and result.outcome != "interrupted":
            run.advice[job.name] = plan.advice(result)
        elif result.wheel:
            FailedSandboxes(context.store, options.source).forget(job)
        if result.outcome == "failed" and options.fail_fast:
            context.token.cancel()
        try:
            stored.keep(result)
        except (OSError, MachineError) as error:
            observer.note(f"the result of {job.name} was not stored: {explained(error).message}")
        return observer.ended(job.name, result.verdict)

    pending = []
    for job in plan.jobs:
        if isinstance(found := None if context.sharing.is_served_already(job) else stored.restore(job), str):
            pending.append(Pending(job, found))
            observer.step(job.name, "waiting")
        else:
            ended(job, found)
    run.finish("look up results")
    if pending and options.scheduler:
        from truewheel.pipeline.executors import cluster

        run.sandbox = "dask"
        cluster.execute(pending, context, ended)
    elif pending:
        _look_ahead(pending[0].job, context)
        run.sandbox = context.sandbox().name
        from truewheel.pipeline.executors import local

        run.finish("open sandbox")
        local.execute(pending, context, ended)
    order = {job.name: number for number, job in enumerate(plan.jobs)}
    run.jobs.sort(key=lambda result: order[result.job.name])
    receipts = context.delivery.receipts
    for note in receipts.supersede(run.jobs, plan.jobs) if receipts else ():
        observer.note(note)
    run.finish("jobs")


def _look_ahead(job: Job, context: RunContext) -> None:
    """Has the job's parts checked while the pipeline is imported, since that is mostly the work of another program."""
    locked = {part.name: part for part in (context.pins.lock.toolchains if context.pins.lock else ())}
    names = [prefix_name(locked.get(it) or toolchains.read_lock(it)) for it in build_layout(job).toolchains]
    context.store.look_over("prefixes", names)
