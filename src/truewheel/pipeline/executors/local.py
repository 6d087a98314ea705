"""Running jobs side by side on this machine."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from truewheel.pipeline.context import RunContext
from truewheel.pipeline.executors import Pending
from truewheel.pipeline.job import run_job
from truewheel.plan.jobs import Job
from truewheel.results import JobResult


def execute(pending: Sequence[Pending], run: RunContext, ended: Callable[[Job, JobResult | None], None]) -> None:
    with ThreadPoolExecutor(run.options.cores) as pool:
        list(pool.map(lambda it: ended(it.job, run_job(it.job, run, it.reason)), pending))
