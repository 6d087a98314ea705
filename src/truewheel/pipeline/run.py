"""`truewheel build`: all the jobs of one source, and their reports."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from truewheel.errors import explained
from truewheel.observer import Observer
from truewheel.pipeline.delivery import Delivery
from truewheel.pipeline.job import run_job
from truewheel.pipeline.lock import find_lock
from truewheel.pipeline.options import Options
from truewheel.pipeline.sharing import Sharing
from truewheel.pipeline.workshop import open_workshop
from truewheel.plan.jobs import Job, plan_jobs
from truewheel.reports import junit, summary
from truewheel.results import Failure, JobResult, Run
from truewheel.source.project import open_project
from truewheel.store.disk import Store


def build_wheels(options: Options, out: Path, reports: Path, observer: Observer) -> Run:
    """Failures are in the result, and the reports are written whatever it is."""
    run, start = Run(str(options.source), reports), time.time()
    for folder in (out, reports):
        folder.mkdir(parents=True, exist_ok=True)
    store = Store(observer)
    try:
        with store.scratch() as scratch:
            _run_jobs(run, options, out, store, scratch)
    except Exception as caught:
        run.failure = Failure.of(explained(caught), "start")
    run.seconds = time.time() - start
    summary.write(run, reports / "run.json")
    junit.write(run, reports / "junit.xml")
    return run


def _run_jobs(run: Run, options: Options, out: Path, store: Store, scratch: Path) -> None:
    observer = store.observer
    project = open_project(options.source, scratch / "sdist")
    jobs = plan_jobs(project, options.configs, options.pythons, tests=options.tests)
    for note in dict.fromkeys(note for job in jobs for note in job.notes):
        observer.note(note)
    lock = find_lock(project, required=options.locked)
    workshop = open_workshop(project, jobs, options, lock, store, scratch, outputs=[out, run.reports])
    run.sandbox = workshop.sandbox.name
    sharing, delivery = Sharing(jobs), Delivery(out)

    def work(job: Job) -> JobResult | None:
        log = run.reports / "logs" / f"{job.name}.log"
        result = run_job(job, workshop, sharing, delivery, log)
        if result is None:
            log.unlink(missing_ok=True)
        observer.ended(job.name, result.outcome if result else "shares the wheel of an earlier Python")
        return result

    for job in jobs:
        observer.step(job.name, "waiting")
    with ThreadPoolExecutor(workshop.workers) as pool:
        run.jobs.extend(filter(None, pool.map(work, jobs)))
