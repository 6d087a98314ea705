"""Giving the build's compilers and tools to tests that have failed for want of one.

Other tests go without them, as a user of the wheel would. Nothing is remembered, so that a run never depends on an
earlier one.
"""

import re
from dataclasses import replace

from truewheel.errors import JobError
from truewheel.plan.jobs import Job
from truewheel.sandbox.answers import Answer
from truewheel.services.model import Replay, Scope, Service

_PROGRAM = r"(?<![\w.+-])(cc|gcc|[cg]\+\+|gfortran|cargo|rustc|nvcc|ar|ld|make|cmake|ninja|git|perl|patch|pkg-config)"
_MISSING = [
    re.compile(pattern)
    for pattern in (
        rf"{_PROGRAM}: (?:command not found|No such file or directory)",
        rf"No such file or directory: '{_PROGRAM}'",
        rf"'{_PROGRAM}'(?: failed)?: No such file or directory",
        r"No (CMAKE_\w+_COMPILER) could be found",
    )
]


class ToolsForTests(Service):
    name = "tools"

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self._is_given = scope.job.settings.test_with_compilers
        self._missed = ""

    def begin(self, job: Job) -> Job:
        self._output = self.scope.listen()
        return replace(job, settings=replace(job.settings, test_with_compilers=True)) if self._missed else job

    def answer(self, subject: str) -> Answer:
        return Answer(status=404)

    def review(self, error: JobError | None) -> None:
        if error and self.scope.phase == "test" and not (self._is_given or self._missed):
            output = self._output()
            if match := next(filter(None, (pattern.search(output) for pattern in _MISSING)), None):
                self._missed = match[1]
                raise Replay(f"it needs {self._missed}")

    def finish(self) -> None:
        if self._missed:
            self.scope.note(
                f"the tests failed without {self._missed}, and passed with the build's compilers and tools. "
                "To run them only once, set test-with-compilers = true"
            )
