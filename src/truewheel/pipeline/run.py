"""All the jobs of one source, and their reports."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from truewheel.errors import MachineError, explained
from truewheel.host import require_host
from truewheel.observer import Observer
from truewheel.pipeline.delivery import Delivery
from truewheel.pipeline.job import Collaborators, keep_result, restore_job, run_job
from truewheel.pipeline.lock import find_lock
from truewheel.pipeline.options import Options
from truewheel.pipeline.receipts import Receipts
from truewheel.pipeline.reuse import Reuse
from truewheel.pipeline.scenes import Scenes
from truewheel.pipeline.sharing import Sharing
from truewheel.pipeline.workshop import Workshop, open_workshop
from truewheel.plan.jobs import Job, plan_jobs
from truewheel.profile import machine, model
from truewheel.profile.record import record
from truewheel.reports import html, junit, summary
from truewheel.results import Failure, JobResult, Run
from truewheel.source.outputs import REPORTS
from truewheel.source.project import Project, open_project
from truewheel.store.disk import Store

SYMBOLS = "symbols"
_SHARED = "shares the wheel of an earlier Python"


@dataclass(frozen=True)
class Agenda:
    jobs: Sequence[Job]
    may_fail: Collection[str] = ()
    not_run: Sequence[str] = ()
    # The commands to show for a job that failed.
    advice: Callable[[JobResult], list[str]] = lambda _result: []


def build_wheels(
    options: Options, out: Path, reports: Path, observer: Observer, plan: Callable[[Project], Agenda] | None = None
) -> Run:
    """Without a `plan`, the options name one stack. Failures are in the result, and the reports are always written."""
    out.mkdir(parents=True, exist_ok=True)
    store = Store(observer)
    with recording(options, reports) as run, store.scratch() as scratch:
        project = open_project(options.source, scratch / "sdist")
        if plan:
            agenda = plan(project)
        else:
            agenda = Agenda(
                plan_jobs(project, options.configs, options.pythons, tests=options.tests, above=options.layers)
            )
        lock = find_lock(project, required=options.locked)
        run.finish("plan")
        workshop = open_workshop(
            project, agenda.jobs, options, lock, store, scratch, outputs=[out, out / REPORTS, reports]
        )
        run_jobs(run, agenda, workshop, Delivery(out, reports / SYMBOLS, Receipts(out, reports)))
    return run


@contextmanager
def recording(options: Options, reports: Path) -> Iterator[Run]:
    """What goes wrong in the block becomes the run's failure. Its reports are written in any case."""
    require_host()
    run = Run(str(options.source), reports, machine.process_start(), options.cores)
    run.finish("imports")
    reports.mkdir(parents=True, exist_ok=True)
    try:
        with machine.sampling(run.samples):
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


def run_jobs(run: Run, agenda: Agenda, workshop: Workshop, delivery: Delivery) -> None:
    options, store, jobs = workshop.options, workshop.provisioner.store, agenda.jobs
    run.not_run = list(agenda.not_run)
    for note in dict.fromkeys(note for job in jobs for note in job.notes):
        store.observer.note(note)
    reuses = options.cache and options.driver == "truewheel"
    shared = Collaborators(
        Sharing(jobs),
        delivery,
        Reuse(store, workshop.provisioner.pins, workshop.snapshots, options.gpus, workshop.scratch) if reuses else None,
        Scenes(store, options.source),
        agenda.may_fail,
        "a release builds everything twice"
        if options.second_look
        else f"of --{'driver' if options.cache else 'no-cache'}",
    )
    run.finish("copy source")
    results = [
        JobResult(job, run.reports / f"logs/{job.name}.log", may_fail=job.name in agenda.may_fail) for job in jobs
    ]

    def ended(result: JobResult, *, is_needed: bool) -> None:
        if not is_needed:
            result.log.unlink(missing_ok=True)
            store.observer.ended(result.job.name, _SHARED)
            return
        run.jobs.append(result)
        if result.failure:
            result.advice = agenda.advice(result)
        elif result.wheel and shared.scenes:
            shared.scenes.forget(result.job)
        if result.outcome == "failed" and options.fail_fast:
            workshop.scope.cancel()
        try:
            keep_result(result, shared)
        except (OSError, MachineError) as error:
            store.observer.note(f"the result of {result.job.name} was not stored: {explained(error).message}")
        store.observer.ended(result.job.name, result.verdict)

    pending = []
    for result in results:
        if (is_served := shared.sharing.is_served_already(result.job)) or restore_job(result, shared):
            ended(result, is_needed=not is_served)
        else:
            pending.append(result)
            store.observer.step(result.job.name, "waiting")
    run.finish("look up results")
    if pending and options.scheduler:
        from truewheel.pipeline.cluster import run_on_cluster

        run.sandbox = "dask"
        run_on_cluster(pending, workshop, shared, ended)
    elif pending:
        run.sandbox = workshop.sandbox.name
        run.finish("open sandbox")
        with ThreadPoolExecutor(options.cores) as pool:
            list(pool.map(lambda result: ended(result, is_needed=run_job(result, workshop, shared)), pending))
    order = {job.name: number for number, job in enumerate(jobs)}
    run.jobs.sort(key=lambda result: order[result.job.name])
    for note in delivery.receipts.supersede(run.jobs, jobs) if delivery.receipts else ():
        store.observer.note(note)
    run.finish("jobs")
