"""`truewheel build`: all the jobs of one source, and their reports."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from truewheel.errors import explained
from truewheel.observer import Observer
from truewheel.pipeline.delivery import Delivery
from truewheel.pipeline.job import Collaborators, restore_job, run_job
from truewheel.pipeline.lock import find_lock
from truewheel.pipeline.options import Options
from truewheel.pipeline.reuse import Reuse
from truewheel.pipeline.sharing import Sharing
from truewheel.pipeline.workshop import Workshop, open_workshop
from truewheel.plan.jobs import Job, plan_jobs
from truewheel.profile import machine, model
from truewheel.profile.record import record
from truewheel.reports import html, junit, summary
from truewheel.results import Failure, JobResult, Run
from truewheel.source.project import open_project
from truewheel.store.disk import Store

_SHARED = "shares the wheel of an earlier Python"


def build_wheels(options: Options, out: Path, reports: Path, observer: Observer) -> Run:
    """Failures are in the result, and the reports are written whatever it is."""
    run = Run(str(options.source), reports, machine.process_start(), options.cores)
    run.finish("imports")
    for folder in (out, reports):
        folder.mkdir(parents=True, exist_ok=True)
    store = Store(observer)
    try:
        with machine.sampling(run.samples), store.scratch() as scratch:
            _run(run, options, out, store, scratch)
    except Exception as caught:
        run.failure = Failure.of(explained(caught), "start")
    run.finish("clean up")
    trace = record(run)
    summary.write(run, reports / "run.json")
    junit.write(run, reports / "junit.xml")
    model.write_trace(trace, reports / model.FILE)
    html.write(run, trace, reports / "report.html")
    return run


def _run(run: Run, options: Options, out: Path, store: Store, scratch: Path) -> None:
    project = open_project(options.source, scratch / "sdist")
    jobs = plan_jobs(project, options.configs, options.pythons, tests=options.tests)
    for note in dict.fromkeys(note for job in jobs for note in job.notes):
        store.observer.note(note)
    lock = find_lock(project, required=options.locked)
    run.finish("plan")
    workshop = open_workshop(project, jobs, options, lock, store, scratch, outputs=[out, run.reports])
    reuse = Reuse(store, workshop.provisioner.pins, workshop.snapshot.folder) if options.cache else None
    run.finish("copy source")
    _run_jobs(run, jobs, workshop, Collaborators(Sharing(jobs), Delivery(out), reuse))


def _run_jobs(run: Run, jobs: Sequence[Job], workshop: Workshop, shared: Collaborators) -> None:
    observer = workshop.provisioner.store.observer
    results = [JobResult(job, run.reports / "logs" / f"{job.name}.log") for job in jobs]
    pending = []
    for result in results:
        if shared.sharing.is_served_already(result.job):
            observer.ended(result.job.name, _SHARED)
        elif restore_job(result, shared):
            observer.ended(result.job.name, result.reuse)
            run.jobs.append(result)
        else:
            pending.append(result)
    run.finish("look up results")
    if not pending:
        return
    run.sandbox = workshop.sandbox.name
    run.finish("open sandbox")

    def work(result: JobResult) -> None:
        if is_needed := run_job(result, workshop, shared):
            run.jobs.append(result)
        else:
            result.log.unlink(missing_ok=True)
        observer.ended(result.job.name, result.outcome if is_needed else _SHARED)

    for result in pending:
        observer.step(result.job.name, "waiting")
    with ThreadPoolExecutor(workshop.workers) as pool:
        list(pool.map(work, pending))
    run.jobs.sort(key=lambda result: result.job.python)
    run.finish("jobs")
