"""Loading and testing a wheel in fresh roots."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

import msgspec

from truewheel.errors import JobError
from truewheel.guest import paths, protocol
from truewheel.locks.model import PythonPin
from truewheel.plan import commands, parts, sanitizers, tags
from truewheel.plan.jobs import Job
from truewheel.results import Check, TestCase
from truewheel.sandbox.interface import Tree
from truewheel.sandbox.session import Place, Session, output_path, report_path
from truewheel.source.snapshot import Snapshot
from truewheel.targets import BUILD_GLIBC, GLIBCS

_UNITTEST_SUMMARY = re.compile(r"^Ran (\d+) tests? in \S+\n\n(?:OK|FAILED|NO TESTS RAN)(?: \((.*)\))?$", re.MULTILINE)


def promised_glibc(job: Job, wheel: Path) -> str:
    """A project's own repair command may give an older tag than the config asked for."""
    return next(glibc for glibc in GLIBCS if tags.rank(wheel.name, job.python, job.settings.target, glibc))


def glibc_for_tests(job: Job, promised: str, pins: Iterable[PythonPin]) -> str:
    """The one that the tag promises, unless something that the tests need does not run on it."""
    fits = all(tags.rank(pin.file, job.python, job.settings.target, promised) for pin in pins if pin.is_wheel)
    return promised if fits and not parts.test_packages(job) else BUILD_GLIBC


def load(job: Job, wheel: Path, place: Place, session: Session) -> protocol.Reply:
    request = protocol.Load(f"{paths.part(parts.python(job))}/bin/python", sanitizers.test_variables(job))
    trees = [_wheel_tree(wheel, session), Tree(session.folder(), paths.JOB, writable=True)]
    return session.call(place, request, trees)


def run_tests(
    job: Job, wheel: Path, source: Snapshot, environment: Path, place: Place, session: Session, check: Check, cores: int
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
    request = protocol.Test(
        project=job.project_path,
        variables=commands.test_variables(job, check.tested_glibc, cores),
        assignments=(*job.settings.environment, *job.settings.test_environment),
        library_folders=commands.test_library_folders(job),
        before_test=commands.fill(job, job.settings.before_test),
        sources=job.settings.test_sources,
        command=commands.test_command(job, wheel.name),
        afterwards=commands.after_tests(job, wheel.name),
    )
    try:
        session.call(place, request, trees)
    finally:
        reports = output_path(folders[paths.JOB], PurePosixPath(paths.TEST_REPORTS).name)
        check.cases, check.timings = _read_cases(reports), _read_timings(reports)
        check.counts = dict(Counter(case.outcome for case in check.cases)) or unittest_counts(session.output_of("test"))
    # Before Python 3.12, unittest calls that a success.
    if check.counts and not any(check.counts.values()):
        raise JobError("the test command found no tests")


def _wheel_tree(wheel: Path, session: Session) -> Tree:
    folder = session.folder()
    os.link(wheel, folder / wheel.name)
    return Tree(folder, paths.WHEELS)


def _read_cases(folder: Path) -> list[TestCase]:
    cases = []
    for name in sorted(path.name for path in folder.glob("*.xml")):
        try:
            report = ElementTree.parse(report_path(folder, name))
        except ElementTree.ParseError:
            # pytest crashed while writing it, which the command's status reports.
            continue
        for element in report.iter("testcase"):
            verdicts = [child for tag in ("failure", "error", "skipped") for child in element.findall(tag)]
            outcome = "passed" if not verdicts else "skipped" if verdicts[0].tag == "skipped" else "failed"
            message, details = (verdicts[0].get("message", ""), verdicts[0].text or "") if verdicts else ("", "")
            group, seconds = element.get("classname", ""), float(element.get("time", 0))
            cases.append(TestCase(group, element.get("name", ""), outcome, seconds, message, details))
    return cases


def _read_timings(folder: Path) -> list[tuple[str, str, float, float]]:
    timings = []
    for name in sorted(path.name for path in folder.glob("*.json")):
        with suppress(msgspec.DecodeError):
            content = report_path(folder, name).read_bytes()
            timings += msgspec.json.decode(content, type=list[tuple[str, str, float, float]])
    return timings


def unittest_counts(output: str) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for ran, details in _UNITTEST_SUMMARY.findall(output):
        numbers = Counter({name: int(number) for name, number in re.findall(r"(\w[\w ]*)=(\d+)", details)})
        failed = numbers["failures"] + numbers["errors"] + numbers["unexpected successes"]
        skipped = numbers["skipped"] + numbers["expected failures"]
        counts.update(passed=max(int(ran) - failed - skipped, 0), failed=failed, skipped=skipped)
    return {outcome: count for outcome, count in counts.items() if count or outcome == "passed"}
