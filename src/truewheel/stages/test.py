"""Loading and testing a wheel in fresh roots."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from truewheel.cases import Attempt, counted_attempts, read_runs
from truewheel.checks import waived_globs
from truewheel.errors import JobError
from truewheel.guest import messages, paths, protocol
from truewheel.languages import sanitizers
from truewheel.languages.wrapper import wrapper_settings
from truewheel.locks.model import PythonPin
from truewheel.plan import commands
from truewheel.plan.arguments import with_arguments
from truewheel.plan.jobs import Job
from truewheel.platforms import Platform
from truewheel.results import TestCase
from truewheel.sandbox.answers import Answerer
from truewheel.sandbox.client import GuestClient
from truewheel.sandbox.interface import GuestRoot, Tree
from truewheel.sandbox.outputs import output_path
from truewheel.settings.passed import values_of
from truewheel.stages.build import BuiltWheel
from truewheel.stages.crashes import Crash, Symbolizer, describe, read_crashes

_MOST_NAMED = 10


@dataclass(frozen=True)
class Runtime:
    """A root that is ready for a wheel, and the environment that holds the wheel's requirements."""

    system: Platform
    root: GuestRoot
    environment: Path
    # For the tests alone: the library that records a crash, and a debugger with its sources.
    tools: tuple[Tree, ...] = ()


@dataclass(frozen=True)
class TestRun:
    attempts: Sequence[Attempt]
    counts: dict[str, int]
    error: JobError | None
    crashes: Sequence[Crash]
    # What it had as `paths.JOB`.
    folder: Path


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


def load_call(
    job: Job, guest: GuestClient, requirements: Path | None, *, may_ask: bool
) -> tuple[messages.Load, list[Tree]]:
    """With `may_ask`, the reply may ask for another call, with an environment that holds the `requirements`."""
    python, waived = paths.part(job.python_part), waived_globs("load", job.settings.waive)
    folders = guest.folders(messages.Load.task, paths.WHEELS, paths.JOB)
    trees = [Tree(path, at, writable=at == paths.JOB) for at, path in folders.items()]
    if requirements:
        trees.append(Tree(requirements, paths.VENV_TEMPLATE))
    variables, kind = sanitizers.test_variables(job), job.target.binary_format
    return messages.Load(python, str(job.python), variables, waived, may_ask, kind), trees


def load(
    job: Job, wheel: Path, root: GuestRoot, guest: GuestClient, requirements: Path | None, *, may_ask: bool
) -> messages.LoadReply:
    request, trees = load_call(job, guest, requirements, may_ask=may_ask)
    os.link(wheel, trees[0].path / wheel.name)
    return guest.call(root, request, trees)


def run_tests(
    job: Job,
    built: BuiltWheel,
    runtime: Runtime,
    guest: GuestClient,
    cores: int,
    answerer: Answerer | None,
    steering: protocol.Steering | None = None,
    stdin: int | None = None,
) -> TestRun:
    source = built.source_for_tests
    folders = guest.folders(messages.Test.task, paths.WHEELS, paths.PROJECT, paths.JOB, paths.LOCAL, paths.VENV)
    os.link(built.path, folders[paths.WHEELS] / built.path.name)
    trees = [
        Tree(runtime.environment, paths.VENV_TEMPLATE),
        Tree(source.folder, paths.SOURCE),
        *([Tree(source.checkout.folder, paths.CHECKOUT)] if source.checkout else []),
        *(Tree(path, at) for at, path in (source.checkout or source).git_objects.items()),
        *(Tree(path, at, writable=at != paths.WHEELS) for at, path in folders.items()),
        *runtime.tools,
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
    command = commands.test_command(job, built.path.name)
    # What follows the tests may judge them as a whole.
    is_partial = bool(command and steering and (steering["arguments"] or steering["debugger"]))
    request = messages.Test(
        shell,
        before_test=commands.fill(job, job.settings.before_test),
        sources=job.settings.test_sources,
        command=with_arguments(command, steering["arguments"]) if steering and steering["is_unnamed"] else command,
        afterwards={} if is_partial else commands.after_tests(job, built.path.name),
        compiler=wrapper_settings(job) if job.settings.test_with_compilers else None,
        artifacts=job.settings.artifacts,
        coverage=job.settings.coverage,
        steering=steering,
    )
    error = None
    try:
        guest.call(runtime.root, request, trees, stdin, answerer)
    except JobError as caught:
        error = caught
    runs = read_runs(reports := output_path(folders[paths.JOB], PurePosixPath(paths.TEST_REPORTS).name))
    attempts = counted_attempts(runs)
    if error and (stopped := [it.name for it in attempts if it.crashed][:_MOST_NAMED]):
        error.message += f", during {', '.join(stopped)}"
    counts = dict(Counter(it.case.outcome for it in attempts)) or ({"passed": 0} if runs else {})
    error = error or _hidden_failure(attempts, has_runner=bool(runs))
    return TestRun(attempts, counts, error, read_crashes(reports) if error else [], folders[paths.JOB])


def explain_crashes(run: TestRun, symbolize: Symbolizer) -> tuple[list[TestCase], str]:
    """Its cases, of which each that failed has the stack of any crash during it, and the stack that tells the most.

    Tests also crash programs on purpose, and pass.
    """
    failed = [it for it in run.attempts if it.case.outcome == "failed"]
    blamed = {it: crash for it in failed for crash in run.crashes if _is_during(crash, it)}
    last_test = max((it.end for it in run.attempts), default=0)
    crashes = list(dict.fromkeys([*blamed.values(), *(it for it in run.crashes[-1:] if it.time >= last_test)]))
    described = dict(zip(crashes, describe(crashes[:_MOST_NAMED], symbolize), strict=False))

    def explained(attempt: Attempt) -> TestCase:
        if not (found := described.get(blamed[attempt]) if attempt in blamed else None):
            return attempt.case
        is_its_own = attempt.crashed or "crashed while running" in attempt.case.message
        message = f"{attempt.case.message}: {found[0]}" if is_its_own else attempt.case.message
        return replace(attempt.case, message=message, details=f"{attempt.case.details}\n\n{found[1]}".strip())

    return list(map(explained, run.attempts)), next((stack for _, stack in described.values()), "")


def _is_during(crash: Crash, attempt: Attempt) -> bool:
    is_in_time = attempt.crashed or crash.time <= attempt.end
    return is_in_time and (crash.test == attempt.name if crash.test else attempt.start <= crash.time)


def _hidden_failure(attempts: Sequence[Attempt], *, has_runner: bool) -> JobError | None:
    """After a command that succeeded, as one does whose last line or pipe hides the runner's status."""
    if failed := [it for it in attempts if it.case.outcome == "failed"]:
        lines = [f"FAILED {it.name} - {it.case.message}".partition("\n")[0][:400] for it in failed[:_MOST_NAMED]]
        tests = "1 test" if len(failed) == 1 else f"{len(failed)} tests"
        return JobError(f"{tests} failed, although the command exited with status 0", excerpt="\n".join(lines))
    return JobError("the test command found no tests") if has_runner and not attempts else None
