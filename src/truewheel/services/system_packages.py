"""What stands behind a sandbox's yum, dnf, apt and apk.

A root cannot change while it runs, so a package that the job lacks has the phase begin again. Nothing is remembered
from one run to the next: a job's packages follow from its source alone, and are pinned like those of its settings.
"""

from urllib.parse import unquote

from truewheel.packages import managers
from truewheel.plan.installs import Install, installs_of
from truewheel.plan.jobs import Job
from truewheel.sandbox.answers import Answer
from truewheel.services.model import Replay, Scope, Service


class SystemPackages(Service):
    name = "system"

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self._installs: set[Install] = set()

    def begin(self, job: Job) -> Job:
        self._job = job.installing(self._installs)
        return self._job

    def answer(self, subject: str) -> Answer:
        """The subject is a command line, with a slash between its quoted words."""
        argv, in_tests = list(map(unquote, subject.split("/"))), self.scope.phase == "test"
        wanted = installs_of(argv, self._job.settings, in_tests=in_tests)
        self._installs |= wanted
        packages = ", ".join(sorted({package for _, package in wanted}))
        if _provided(self._job.installing(wanted)) != _provided(self._job):
            raise Replay(f"{argv[0]} installs {packages}")
        match managers.parse(argv).action:
            case "ask if installed":
                # The script then installs it, which tells what it needs.
                return Answer(status=404)
            case "install":
                return Answer(f"{argv[0]}: done{f', with {packages} of conda-forge' if packages else ''}\n".encode())
        return Answer(f"{argv[0]}: there is nothing to do in truewheel's sandbox\n".encode())


def _provided(job: Job) -> object:
    return job.build_packages, job.languages, job.test_packages if job.runs_tests else {}
