"""Where jobs run. Each module's `execute` runs them all, and calls `ended` with what `run_job` gave for each."""

from typing import NamedTuple

from truewheel.plan.jobs import Job


class Pending(NamedTuple):
    job: Job
    # Why no stored result would do.
    reason: str
