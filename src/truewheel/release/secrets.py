"""Keeping secrets out of a release, and asking for them when it is rebuilt."""

import io
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from truewheel.audit.findings import Finding
from truewheel.errors import SettingsError
from truewheel.plan.jobs import Job
from truewheel.redaction import HIDDEN
from truewheel.release import archives
from truewheel.results import Artifacts, Event, Note, PythonResult, Run
from truewheel.settings.model import as_table
from truewheel.settings.passed import Passed
from truewheel.settings.private import Withheld, private_values, secret_addresses, text_hash

# Anything shorter stands in every log by chance.
_SHORTEST_HIDDEN = 6
_SETTINGS_FILE = re.compile(r"[^/]+/((ci/|build_configs/)?[^/]+\.toml|(requirements|constraints)[^/]*(/[^/]+)?\.txt)")
# These settings take no part in a rebuild.
_NOT_NEEDED = re.compile(r"build-requires|test-.*|.*-test|nox-sessions")


def check_secrets(files: Iterable[Path], jobs: Sequence[Job]) -> Iterator[Finding]:
    """The gate `secrets`. An sdist holds files of settings as they are, and a build may copy a variable to a wheel."""
    addresses = {address.encode() for job in jobs for address in secret_addresses(as_table(job.settings))}
    secrets = {it for job in jobs for it in job.passed if it.secrecy == "secret"}
    for file in files:
        for member, content in archives.members(file):
            is_settings = file.suffix != ".whl" and _SETTINGS_FILE.fullmatch(member.name)
            is_named = any(_reads(job, member.name) for job in jobs)
            if not content or not (addresses or secrets or is_settings or is_named):
                continue
            data = content.read()
            yield from _leaks(secrets, data, file, member.name)
            if any(it in data for it in addresses) or (
                (is_settings or is_named) and secret_addresses(os.fsdecode(data))
            ):
                message = f"{member.name} holds an address with a password or a token"
                hint = "give it in a config outside the checkout or in CIBW_ENVIRONMENT, and keep it out of files"
                yield Finding("secrets", file.name, message, hint, member.name.partition("/")[2])


def check_symbols(files: Iterable[Path], jobs: Sequence[Job]) -> Iterator[Finding]:
    """Debug information records the compiler's flags and macros."""
    if secrets := {it for job in jobs for it in job.passed if it.secrecy == "secret"}:
        for file in files:
            yield from _leaks(secrets, file.read_bytes(), file, "it")


def _leaks(secrets: Iterable[Passed], content: bytes, file: Path, place: str) -> Iterator[Finding]:
    for name in sorted({it.name for it in secrets if it.is_in(content)}):
        message = f"{place} holds the value of {name}, which is passed to the build and looks like a secret"
        hint = f"""keep it out of the file or, if anyone may read it, set waive = ["secrets:{name}"] in the policy"""
        yield Finding("secrets", file.name, message, hint, name)


def _reads(job: Job, member: str) -> bool:
    """As a file of requirements."""
    name = member.rpartition("/")[2]
    return "." in name and any(it.endswith(name) for it in (*job.settings.build_requires, *job.settings.test_requires))


def hider(jobs: Iterable[Job]) -> Callable[[str], str]:
    """For text that a build printed, such as the output of `env`. It hides each value that the manifest withholds."""
    values = (value for job in jobs for _, value in private_values(job.settings, job.private_variables))
    lines = {line for value in values for line in value.splitlines() if len(line.strip()) >= _SHORTEST_HIDDEN}
    pattern = re.compile("|".join(map(re.escape, sorted(lines, key=len, reverse=True))) or "(?!)")
    return lambda text: pattern.sub(HIDDEN, text)


def without_values(run: Run, hide: Callable[[str], str]) -> Run:
    """The same for what the tests reported."""

    def hidden(event: Event) -> Event:
        if isinstance(event, Artifacts):
            with zipfile.ZipFile(io.BytesIO(event.archive)) as archive:
                texts = (archive.read(name).decode(errors="replace") for name in archive.namelist())
                is_clean = all(hide(text) == text for text in texts)
            return event if is_clean else Note("its artifacts hold a withheld value, so they were left out")
        if not isinstance(event, PythonResult):
            return event
        cases = (
            replace(it, name=hide(it.name), message=hide(it.message), details=hide(it.details)) for it in event.cases
        )
        timings = ((worker, hide(name), start, end) for worker, name, start, end in event.timings)
        return replace(event, cases=tuple(cases), timings=tuple(timings))

    return replace(run, jobs=[replace(result, events=tuple(map(hidden, result.events))) for result in run.jobs])


def ask_for(withheld: Sequence[Withheld], prompt: Callable[[str], str] | None) -> dict[Withheld, str]:
    """From the variable of its name, or else from `prompt`. A name's further values are NAME_2, NAME_3 and so on."""
    needed = [it for it in withheld if not (it.place and _NOT_NEEDED.fullmatch(str(it.place[0])))]
    known: dict[str, str] = {}
    problems = []
    for name in dict.fromkeys(it.name for it in needed):
        given = (value for key, value in os.environ.items() if re.fullmatch(rf"{re.escape(name)}(_\d+)?", key))
        known |= {text_hash(value): value for value in given}
        for number, sha256 in enumerate(dict.fromkeys(it.sha256 for it in needed if it.name == name), 1):
            variable = name if number == 1 else f"{name}_{number}"
            typed = prompt(variable) if prompt and sha256 not in known else None
            if typed is not None:
                known[text_hash(typed)] = typed
            if sha256 not in known:
                fault = "is not set" if typed is None and variable not in os.environ else "has another value"
                problems.append(f"{variable} {fault}; the release was built with one whose SHA-256 is {sha256}")
    if problems:
        raise SettingsError(
            "a rebuild needs values that the release holds only by name and hash",
            excerpt="\n".join(problems),
            hint="set those variables as the release's settings had them, or run this at a terminal, which asks",
        )
    return {it: known[it.sha256] for it in needed}
