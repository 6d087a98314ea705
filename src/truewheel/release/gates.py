"""What a release must meet, beyond jobs that pass. Every fault is a finding, so that all are told at once."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.metadata import parse_email
from packaging.utils import InvalidSdistFilename, canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from truewheel.audit.findings import Finding
from truewheel.errors import JobError
from truewheel.files import sha256_of
from truewheel.observer import Observer
from truewheel.plan.jobs import Job
from truewheel.processes import run_process
from truewheel.release import archives, large_files
from truewheel.release.difference import differences
from truewheel.release.licences import check_licences
from truewheel.release.policy import Policy
from truewheel.release.secrets import check_secrets, check_symbols
from truewheel.results import Run


def name_and_version(sdist: Path) -> tuple[str, Version]:
    stated, _ = parse_email(archives.metadata(sdist))
    try:
        return canonicalize_name(stated["name"]), Version(stated["version"])
    except (KeyError, InvalidVersion):
        raise JobError(f"{sdist.name} has no PKG-INFO with a name and a valid version") from None


def copy_sdist(sdist: Path, folder: Path) -> Path:
    """Older backends spell the project's name in ways that indexes now refuse, which the copy mends."""
    name, version = name_and_version(sdist)
    proper = folder / archives.sdist_name(name, version)
    with suppress(InvalidSdistFilename):
        if sdist.name != proper.name and sdist.suffix == ".gz" and parse_sdist_filename(sdist.name) == (name, version):
            archives.rename_sdist(sdist, proper)
            return proper
    return Path(shutil.copyfile(sdist, folder / sdist.name))


def check_file_name(sdist: Path) -> Iterator[Finding]:
    """Installers take an sdist's project and version from the name of its file."""
    name, version = name_and_version(sdist)
    if sdist.name != (proper := archives.sdist_name(name, version)):
        hint = f"{'name it' if sdist.suffix == '.gz' else 'pack it as'} {proper}"
        yield Finding("metadata", sdist.name, f"it holds {name} {version}, and is not named as PEP 625 demands", hint)


def check_jobs(run: Run, sdist: Path, policy: Policy) -> Iterator[Finding]:
    for name, outcome in run.outcomes().items():
        if outcome not in ("passed", "not run"):
            yield Finding("cells", "", f"the cell {name} is missing: it may fail in CI, but not in a release", "", name)
    yield from _untested(run, policy)
    yield from _versions(run, sdist)
    yield from _unlabelled(run)
    symbols = [path for result in run.jobs if result.wheel for path in result.wheel.symbols]
    yield from check_symbols(symbols, [result.job for result in run.jobs])


def check_files(files: Sequence[Path], jobs: Sequence[Job], policy: Policy, observer: Observer) -> Iterator[Finding]:
    """What holds for any sdist or wheel, whoever built it."""
    yield from check_secrets(files, jobs)
    yield from _twine_check(files, observer)
    for file in files:
        yield from large_files.in_archive(file)
        yield from check_licences(file)
        if (size := file.stat().st_size) > policy.max_size:
            message = f"its size is {size:,} bytes, above the ceiling of {policy.max_size:,}"
            yield Finding("size", file.name, message, "make it smaller, or raise 'max-size' in the policy")


def _untested(run: Run, policy: Policy) -> Iterator[Finding]:
    for result in run.jobs:
        if result.wheel and (pythons := [check.python for check in result.pythons if check.loaded_nothing]):
            message = f"nothing in it could be loaded on Python {', '.join(pythons)}, so nobody knows that it works"
            hint = 'try it on a machine that can load it, and then set waive = ["load"] in the policy'
            yield Finding("load", result.wheel.path.name, message, hint, result.job.name)
        elif result.wheel and (pythons := [check.python for check in result.pythons if not check.ran_tests]):
            message = f"no tests ran on Python {', '.join(pythons)}"
            hint = "all were skipped" if any(check.counts for check in result.pythons) else "set 'test-command'"
            hint = "" if result.job.settings.test_command and not result.job.runs_tests else hint
            yield Finding(
                "tests", result.wheel.path.name, message, hint, result.job.name, warning=not policy.require_tests
            )


def _versions(run: Run, sdist: Path) -> Iterator[Finding]:
    name, version = name_and_version(sdist)
    if version.local:
        message = f"its version, {version}, has a local part, which PyPI refuses"
        yield Finding("metadata", sdist.name, message, "tag the commit, or make a --nightly", warning=True)
    for result in run.jobs:
        label = result.job.label and f"{'.' if version.local else '+'}{result.job.label}"
        if result.wheel and parse_wheel_filename(result.wheel.path.name)[:2] != (name, Version(f"{version}{label}")):
            message = f"it was built from the sdist of {name} {version}, and has another name or version"
            hint = "the backend must take the version from the sdist's pyproject.toml or PKG-INFO"
            yield Finding("metadata", result.wheel.path.name, message, hint)


def _unlabelled(run: Run) -> Iterator[Finding]:
    """Without a label, a wheel is published as the one for everybody."""
    for result in run.jobs:
        settings, hint = result.job.settings, "give it a 'label'"
        if not result.wheel or result.job.label:
            continue
        if settings.sanitizers:
            message = "it needs a sanitizer's runtime to be imported, and is named like a portable wheel"
            yield Finding("metadata", result.wheel.path.name, message, hint, result.job.name)
        if settings.cpu != "baseline":
            message = f"it needs a processor with {settings.cpu}, and is named like a portable wheel"
            yield Finding("metadata", result.wheel.path.name, message, hint, result.job.name, warning=True)


def _twine_check(files: Sequence[Path], observer: Observer) -> Iterator[Finding]:
    """twine stops at a file that it cannot read, so the rest are given to it again."""
    while files:
        argv = [sys.executable, "-P", "-m", "twine", "--no-color", "check", *map(str, files)]
        output = bytearray()
        run_process(argv, observer.token, output.extend, env=os.environ | {"COLUMNS": "1000"})
        observer.token.check()
        text = output.decode(errors="replace")
        verdicts = re.split(r"(?m)^Checking ", text)[1:] or [text]
        # It takes the wheels first.
        files = sorted(files, key=lambda file: file.suffix != ".whl")
        for file, verdict in zip(files, verdicts, strict=False):
            passed = bool(re.search(r"PASSED( with warnings)?\s*$", verdict.partition("WARNING ")[0]))
            said = re.sub(r"(?s)^.*?(WARNING|ERROR) ", "", verdict).replace("WARNING ", "")
            if not passed or "PASSED with warnings" in verdict:
                yield Finding("metadata", file.name, f"twine check: {' '.join(said.split())}", warning=passed)
        files = files[len(verdicts) :]


def compare_builds(first: Mapping[str, Path], second: Mapping[str, Path]) -> Iterator[Finding]:
    """Both are by the name of the job."""
    for name, file in first.items():
        if sha256_of(file) != sha256_of(second[name]):
            hint = "the build must not record the clock, the machine or a random name; SOURCE_DATE_EPOCH is set for it"
            details = tuple(differences(file, second[name]))
            yield Finding("reproducible", file.name, "a second build gives other bytes", hint, name, details)
