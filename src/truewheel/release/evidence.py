"""What a part or a release keeps of its run, so that a later run can gather it as if it had built it itself."""

import gzip
from pathlib import Path

import msgspec

from truewheel.audit.findings import Finding
from truewheel.fetch.pins import PinSet
from truewheel.files import digest
from truewheel.plan.jobs import Job
from truewheel.release.manifest import REPORTS
from truewheel.release.request import Request
from truewheel.results import JobResult, Note, PythonResult, Wheel
from truewheel.settings.private import recorded
from truewheel.text import clean_all

FILE = f"{REPORTS}/evidence.json.gz"
# These choose or limit the jobs, and have no effect on one that passes.
_CHOOSING = ("python", "build", "skip", "timeout", "memory-limit")
_OF_THE_GATES = ("tag_prefix", "require_tag", "require_tests", "max_size", "waive")

# A digest of each thing that must not differ between two runs, by the words that name it.
Terms = dict[str, str]


class Outcome(msgspec.Struct):
    """Of a job that gave a wheel."""

    tag: str
    pythons: list[PythonResult]
    findings: list[Finding]
    notes: list[Note]


class Evidence(msgspec.Struct):
    """Only the version of truewheel that wrote it reads it."""

    terms: Terms
    # The name of the job whose settings made the sdist, and the terms of those.
    sdist: tuple[str, Terms]
    # Of each cell, also those that share another's wheel.
    cells: dict[str, Terms]
    outcomes: dict[str, Outcome]
    # Of each job, and of the sdist.
    pins: dict[str, PinSet]
    findings: list[Finding]
    has_checked_sources: bool
    sandbox: str


def terms_of_request(request: Request) -> Terms:
    policy = {f"the policy's '{key.replace('_', '-')}'": getattr(request.policy, key) for key in _OF_THE_GATES}
    flags = {"--nightly": request.is_nightly, "--driver": request.options.driver, "--locked": request.options.locked}
    return {name: digest(value) for name, value in (policy | flags).items()}


def terms_of_settings(job: Job) -> Terms:
    settings, _ = recorded(job.settings, job.private_variables)
    return {f"the setting '{key}'": digest(value) for key, value in settings.items() if key not in _CHOOSING}


def terms_of_cell(job: Job) -> Terms:
    return terms_of_settings(job) | {"--no-test": digest(job.runs_tests)}


def outcome_of(result: JobResult, wheel: Wheel) -> Outcome:
    outcome = Outcome(wheel.tag, result.pythons, result.findings, result.all(Note))
    return msgspec.convert(clean_all(msgspec.to_builtins(outcome)), Outcome)


def write(folder: Path, evidence: Evidence) -> None:
    findings = msgspec.convert(clean_all(msgspec.to_builtins(evidence.findings)), list[Finding])
    text = msgspec.json.encode(msgspec.structs.replace(evidence, findings=findings))
    (folder / FILE).write_bytes(gzip.compress(text, mtime=0))


def read(folder: Path) -> Evidence | None:
    """Nothing, if another truewheel made the folder."""
    try:
        return msgspec.json.decode(gzip.decompress((folder / FILE).read_bytes()), type=Evidence)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
