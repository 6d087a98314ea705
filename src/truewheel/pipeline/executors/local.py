"""Running jobs side by side on this machine."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from truewheel.pipeline.context import RunContext
from truewheel.pipeline.executors import Pending
from truewheel.pipeline.job import run_job
from truewheel.pipeline.trial import try_job
from truewheel.plan.jobs import Job
from truewheel.results import JobResult


def execute(pending: Sequence[Pending], run: RunContext, ended: Callable[[Job, JobResult | None], None]) -> None:
    # A person reads the output of `truewheel test`, so its jobs take turns.
    work, at_once = (try_job, 1) if run.options.trial else (run_job, run.options.cores)
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(lambda it: ended(it.job, work(it.job, run, it.reason)), pending))
