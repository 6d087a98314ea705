"""`truewheel build`: all the jobs of one source, and their reports."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from truewheel.errors import explained
from truewheel.observer import Observer
from truewheel.pipeline.delivery import Delivery
from truewheel.pipeline.job import Collaborators, keep_result, restore_job, run_job
from truewheel.pipeline.lock import find_lock
from truewheel.pipeline.options import Options
from truewheel.pipeline.reuse import Reuse
from truewheel.pipeline.scenes import Scenes
from truewheel.pipeline.sharing import Sharing
from truewheel.pipeline.workshop import open_workshop
from truewheel.plan.jobs import Job, plan_jobs
from truewheel.profile import machine, model
from truewheel.profile.record import record
from truewheel.reports import html, junit, summary
from truewheel.results import Failure, JobResult, Run
from truewheel.source.project import Project, open_project
from truewheel.store.disk import Store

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

    def one_stack(project: Project) -> Agenda:
        return Agenda(plan_jobs(project, options.configs, options.pythons, tests=options.tests, above=options.layers))

    run = Run(str(options.source), reports, machine.process_start(), options.cores)
    run.finish("imports")
    for folder in (out, reports):
        folder.mkdir(parents=True, exist_ok=True)
    store = Store(observer)
    try:
        with machine.sampling(run.samples), store.scratch() as scratch:
            _run(run, plan or one_stack, options, out, store, scratch)
    except Exception as caught:
        run.failure = Failure.of(explained(caught), "start")
    run.finish("clean up")
    trace = record(run)
    summary.write(run, reports / "run.json")
    junit.write(run, reports / "junit.xml")
    model.write_trace(trace, reports / model.FILE)
    html.write(run, trace, reports / "report.html")
    return run


def _run(run: Run, plan: Callable[[Project], Agenda], options: Options, out: Path, store: Store, scratch: Path) -> None:
    project = open_project(options.source, scratch / "sdist")
    agenda = plan(project)
    jobs, run.not_run = agenda.jobs, list(agenda.not_run)
    for note in dict.fromkeys(note for job in jobs for note in job.notes):
        store.observer.note(note)
    lock = find_lock(project, required=options.locked)
    run.finish("plan")
    workshop = open_workshop(project, jobs, options, lock, store, scratch, outputs=[out, run.reports])
    reuses = options.cache and options.driver == "truewheel"
    reuse = Reuse(store, workshop.provisioner.pins, workshop.snapshots, options.gpus) if reuses else None
    shared = Collaborators(
        Sharing(jobs),
        Delivery(out),
        reuse,
        Scenes(store, options.source),
        agenda.may_fail,
        "of --driver" if options.cache else "of --no-cache",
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
            for wheel in shared.delivery.earlier_wheels(result.job):
                store.observer.note(f"{wheel} is from an earlier run")
        elif result.wheel and shared.scenes:
            shared.scenes.forget(result.job)
        if result.outcome == "failed" and options.fail_fast:
            workshop.scope.cancel()
        keep_result(result, shared)
        store.observer.ended(result.job.name, result.reuse if result.cached else result.outcome)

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
        run_on_cluster(pending, workshop, shared, lock, ended)
    elif pending:
        run.sandbox = workshop.sandbox.name
        run.finish("open sandbox")
        with ThreadPoolExecutor(options.cores) as pool:
            list(pool.map(lambda result: ended(result, is_needed=run_job(result, workshop, shared)), pending))
    order = {job.name: number for number, job in enumerate(jobs)}
    run.jobs.sort(key=lambda result: order[result.job.name])
    run.finish("jobs")
