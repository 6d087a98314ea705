"""Loading and testing a wheel in fresh roots."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from truewheel.cases import Attempt, counted_attempts, read_runs
from truewheel.checks import waived_globs
from truewheel.errors import JobError
from truewheel.guest import paths, protocol
from truewheel.locks.model import PythonPin
from truewheel.plan import commands, parts, sanitizers, tags
from truewheel.plan.jobs import Job
from truewheel.results import Check
from truewheel.sandbox.interface import Tree
from truewheel.sandbox.session import Place, Session, output_path
from truewheel.source.snapshot import Snapshot
from truewheel.targets import BUILD_GLIBC, GLIBCS

_MOST_NAMED = 10


def promised_glibc(job: Job, wheel: Path) -> str:
    """A project's own repair command may give an older tag than the config asked for."""
    return next(glibc for glibc in GLIBCS if tags.rank(wheel.name, job.python, job.settings.target, glibc))


def glibc_for_tests(job: Job, promised: str, pins: Iterable[PythonPin]) -> str:
    """The one that the tag promises, unless something that the tests need does not run on it."""
    fits = all(tags.rank(pin.file, job.python, job.settings.target, promised) for pin in pins if pin.is_wheel)
    return promised if fits and not parts.test_packages(job) else BUILD_GLIBC


def load(
    job: Job,
    wheel: Path,
    place: Place,
    session: Session,
    *,
    has_requirements: bool = False,
    requirements: Path | None = None,
) -> protocol.Reply:
    """With `has_requirements`, the reply may ask for another call, with an environment that holds them."""
    python, waived = f"{paths.part(parts.python(job))}/bin/python", waived_globs("load", job.settings.waive)
    request = protocol.Load(python, sanitizers.test_variables(job), waived, has_requirements)
    trees = [_wheel_tree(wheel, session), Tree(session.folder(), paths.JOB, writable=True)]
    if requirements:
        trees.append(Tree(requirements, paths.VENV_TEMPLATE))
    return session.call(place, request, trees)


def run_tests(
    job: Job,
    wheel: Path,
    source: Snapshot,
    built: commands.Evaluated,
    environment: Path,
    place: Place,
    session: Session,
    check: Check,
    cores: int,
) -> None:
    """Counts the tests in `check`, also when it raises."""
    folders = {at: session.folder() for at in (paths.PROJECT, paths.JOB, paths.LOCAL, paths.VENV)}
    trees = [
        _wheel_tree(wheel, session),
        Tree(environment, paths.VENV_TEMPLATE),
        Tree(source.folder, paths.SOURCE),
        *([Tree(source.checkout.folder, paths.CHECKOUT)] if source.checkout else []),
        *(Tree(path, at) for at, path in (source.checkout or source).git_objects.items()),
        *(Tree(path, at, writable=True) for at, path in folders.items()),
    ]
    variables = commands.test_variables(job, check.tested_glibc, cores)
    request = protocol.Test(
        project=job.project_path,
        variables=variables,
        assignments=(*commands.settled_environment(job, built, variables), *job.settings.test_environment),
        library_folders=commands.test_library_folders(job),
        before_test=commands.fill(job, job.settings.before_test),
        sources=job.settings.test_sources,
        command=commands.test_command(job, wheel.name),
        afterwards=commands.after_tests(job, wheel.name),
    )
    reports = PurePosixPath(paths.TEST_REPORTS).name
    try:
        session.call(place, request, trees)
    except JobError as error:
        attempts = _count(output_path(folders[paths.JOB], reports), check)
        if stopped := [it.name for it in attempts if it.crashed][:_MOST_NAMED]:
            error.message += f", during {', '.join(stopped)}"
        raise
    refuse_failures(_count(output_path(folders[paths.JOB], reports), check), check)


def _count(reports: Path, check: Check) -> list[Attempt]:
    attempts = counted_attempts(runs := read_runs(reports))
    check.cases = [it.case for it in attempts]
    check.timings = [(it.worker, it.name, it.start, it.end) for it in attempts]
    check.counts = dict(Counter(case.outcome for case in check.cases)) or ({"passed": 0} if runs else {})
    return attempts


def refuse_failures(attempts: Sequence[Attempt], check: Check) -> None:
    """After a command that succeeded, as one does whose last line or pipe hides the runner's status."""
    if failed := [it for it in attempts if it.case.outcome == "failed"]:
        lines = [f"FAILED {it.name} - {it.case.message}".partition("\n")[0][:400] for it in failed[:_MOST_NAMED]]
        tests = "1 test" if len(failed) == 1 else f"{len(failed)} tests"
        raise JobError(f"{tests} failed, although the command exited with status 0", excerpt="\n".join(lines))
    if check.counts and not any(check.counts.values()):
        raise JobError("the test command found no tests")


def _wheel_tree(wheel: Path, session: Session) -> Tree:
    folder = session.folder()
    os.link(wheel, folder / wheel.name)
    return Tree(folder, paths.WHEELS)
