"""Loading and testing a wheel in fresh roots."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from truewheel.cases import Attempt, counted_attempts, read_runs
from truewheel.checks import waived_globs
from truewheel.errors import JobError
from truewheel.guest import paths, protocol
from truewheel.languages import sanitizers
from truewheel.languages.wrapper import wrapper_settings
from truewheel.locks.model import PythonPin
from truewheel.plan import commands
from truewheel.plan.jobs import Job
from truewheel.platforms import Platform
from truewheel.sandbox.answers import Answerer
from truewheel.sandbox.client import GuestClient, GuestRoot
from truewheel.sandbox.interface import Tree
from truewheel.sandbox.outputs import output_path
from truewheel.settings.passed import values_of
from truewheel.stages.build import BuiltWheel

_MOST_NAMED = 10


@dataclass(frozen=True)
class Runtime:
    """A root that is ready for a wheel, and the environment that holds the wheel's requirements."""

    system: Platform
    root: GuestRoot
    environment: Path


@dataclass(frozen=True)
class TestRun:
    attempts: Sequence[Attempt]
    counts: dict[str, int]
    error: JobError | None


def promised_system(job: Job, wheel: Path) -> Platform:
    """The wheel may have an older tag than the config's, by `older-tags` or the project's own repair command."""
    return next(system for system in job.target.releases if system.rank(wheel.name, job.python))


def possible_systems(job: Job) -> Sequence[Platform]:
    """Those that its wheel may be loaded or tested on, as far as that is known before it is built."""
    releases, may_be_older = job.target.releases, job.settings.older_tags or job.settings.repair_wheel_command
    return releases if may_be_older else releases[releases.index(job.target) :]


def system_for(job: Job, promised: Platform, pins: Iterable[PythonPin]) -> Platform:
    """The one that the tag promises, unless something that the tests need does not run on it."""
    fits = all(promised.rank(pin.file, job.python) for pin in pins if pin.is_wheel)
    has_more = job.test_packages or job.runs_installers or job.settings.test_with_compilers
    return promised if fits and not has_more else promised.newest


def load(
    job: Job, wheel: Path, root: GuestRoot, guest: GuestClient, requirements: Path | None, *, may_ask: bool
) -> protocol.LoadReply:
    """With `may_ask`, the reply may ask for another call, with an environment that holds the `requirements`."""
    python, waived = paths.part(job.python_part), waived_globs("load", job.settings.waive)
    trees = [_wheel_tree(wheel, guest), Tree(guest.folder(), paths.JOB, writable=True)]
    if requirements:
        trees.append(Tree(requirements, paths.VENV_TEMPLATE))
    variables, kind = sanitizers.test_variables(job), job.target.binary_format
    request = protocol.Load(python, str(job.python), variables, waived, may_ask, kind)
    return guest.call(root, request, trees)


def run_tests(
    job: Job, built: BuiltWheel, runtime: Runtime, guest: GuestClient, cores: int, answerer: Answerer | None
) -> TestRun:
    source = built.source_for_tests
    folders = {at: guest.folder() for at in (paths.PROJECT, paths.JOB, paths.LOCAL, paths.VENV)}
    trees = [
        _wheel_tree(built.path, guest),
        Tree(runtime.environment, paths.VENV_TEMPLATE),
        Tree(source.folder, paths.SOURCE),
        *([Tree(source.checkout.folder, paths.CHECKOUT)] if source.checkout else []),
        *(Tree(path, at) for at, path in (source.checkout or source).git_objects.items()),
        *(Tree(path, at, writable=True) for at, path in folders.items()),
    ]
    variables = commands.test_variables(job, runtime.system, cores)
    shell = protocol.Shell(
        folder=job.project_path,
        variables=variables,
        passed=values_of(job.passed),
        assignments=(*commands.settled_environment(job, built.environment, variables), *job.settings.test_environment),
        library_folders=job.target.for_glibc(commands.test_library_folders(job)),
        system=job.target.guest_system,
    )
    request = protocol.Test(
        shell,
        before_test=commands.fill(job, job.settings.before_test),
        sources=job.settings.test_sources,
        command=commands.test_command(job, built.path.name),
        afterwards=commands.after_tests(job, built.path.name),
        compiler=wrapper_settings(job) if job.settings.test_with_compilers else None,
    )
    error = None
    try:
        guest.call(runtime.root, request, trees, answerer=answerer)
    except JobError as caught:
        error = caught
    runs = read_runs(output_path(folders[paths.JOB], PurePosixPath(paths.TEST_REPORTS).name))
    attempts = counted_attempts(runs)
    if error and (stopped := [it.name for it in attempts if it.crashed][:_MOST_NAMED]):
        error.message += f", during {', '.join(stopped)}"
    counts = dict(Counter(it.case.outcome for it in attempts)) or ({"passed": 0} if runs else {})
    return TestRun(attempts, counts, error or _hidden_failure(attempts, has_runner=bool(runs)))


def _hidden_failure(attempts: Sequence[Attempt], *, has_runner: bool) -> JobError | None:
    """After a command that succeeded, as one does whose last line or pipe hides the runner's status."""
    if failed := [it for it in attempts if it.case.outcome == "failed"]:
        lines = [f"FAILED {it.name} - {it.case.message}".partition("\n")[0][:400] for it in failed[:_MOST_NAMED]]
        tests = "1 test" if len(failed) == 1 else f"{len(failed)} tests"
        return JobError(f"{tests} failed, although the command exited with status 0", excerpt="\n".join(lines))
    return JobError("the test command found no tests") if has_runner and not attempts else None


def _wheel_tree(wheel: Path, guest: GuestClient) -> Tree:
    os.link(wheel, (folder := guest.folder()) / wheel.name)
    return Tree(folder, paths.WHEELS)
