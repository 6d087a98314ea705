"""Letting one wheel serve several Pythons.

Only the backend knows whether a wheel will be abi3 or abi3t, so every Python starts with a job. A job whose Python
can use the wheel of an earlier one ends without a result, and that earlier job tests its wheel on both.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager

from truewheel.plan.jobs import Job, supports
from truewheel.results import Contents


class Sharing:
    def __init__(self, jobs: Sequence[Job]) -> None:
        """A stack's jobs must start with the oldest Python, since each may wait for those before it."""
        self._stacks: dict[tuple[str, ...], list[Job]] = {}
        for job in jobs:
            self._stacks.setdefault(job.configs, []).append(job)
        self._wheels: dict[str, Future[Contents | None]] = {job.name: Future() for job in jobs}

    def _before(self, job: Job) -> list[Job]:
        return [earlier for earlier in self._stacks[job.configs] if earlier.python < job.python]

    def announce(self, job: Job, wheel: Contents | None) -> None:
        """Only a job's first announcement counts."""
        if not self._wheels[job.name].done():
            self._wheels[job.name].set_result(wheel)

    @contextmanager
    def building(self, job: Job) -> Iterator[None]:
        """However the block ends, later jobs no longer wait for this one."""
        try:
            yield
        finally:
            self.announce(job, None)

    def share(self, job: Job, wheel: Contents) -> list[Job]:
        """The jobs that this wheel is for, its own first. None, if an earlier wheel serves that one as well."""
        if not is_for_one_python(wheel, job) and self.provider(job):
            return []
        self.announce(job, wheel)
        return self.served_by(job, wheel)

    def provider(self, job: Job) -> Job | None:
        """The earlier job whose wheel serves this one's Python. Waits for their builds."""
        for earlier in self._before(job):
            if (wheel := self._wheels[earlier.name].result()) and _serves(wheel, job):
                return earlier
        return None

    def is_settled(self, job: Job) -> bool:
        """`provider` would not have to wait."""
        return all(self._wheels[earlier.name].done() for earlier in self._before(job))

    def is_served_already(self, job: Job) -> bool:
        if is_served := self.is_settled(job) and self.provider(job) is not None:
            self.announce(job, None)
        return is_served

    def served_by(self, job: Job, wheel: Contents) -> list[Job]:
        return [
            job,
            *(later for later in self._stacks[job.configs] if later.python > job.python and _serves(wheel, later)),
        ]


def is_for_one_python(wheel: Contents, job: Job) -> bool:
    return f"-{job.python.abi}-" in wheel.name.partition(f"-cp3{job.python.minor}")[2]


def _serves(wheel: Contents, job: Job) -> bool:
    fits = job.target.rank(wheel.name, job.python)
    return bool(fits) and supports(wheel.requires_python, job.python)
