"""Taking hermetic wheels from the parts of a release, or from whole releases."""

import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from truewheel import __version__
from truewheel.audit.findings import Finding
from truewheel.errors import TruewheelError
from truewheel.pipeline.sharing import Sharing, is_for_one_python
from truewheel.plan.jobs import Job
from truewheel.release import evidence
from truewheel.release.evidence import Evidence, Terms
from truewheel.release.gathering.downloads import copy_signed, refusal
from truewheel.release.manifest import MANIFEST, PART, REPORTS, Build, Manifest
from truewheel.release.request import ReleasePlan, Request
from truewheel.release.verify import check_folder
from truewheel.results import Contents, Event, JobResult, Note, PythonResult, Shared, Span, Wheel
from truewheel.stages.audit import read_wheel

_AGAIN = "make every part in a checkout of this commit, with the same truewheel, flags and variables"


@dataclass(frozen=True)
class Part:
    folder: Path
    manifest: Manifest
    evidence: Evidence

    @property
    def name(self) -> str:
        return next((build.job for build in self.manifest.builds), "sdist")

    @property
    def sdist(self) -> Path:
        return self.folder / self.manifest.sdist

    @property
    def sdist_sha256(self) -> str:
        return self.manifest.files[self.manifest.sdist].sha256


def open_part(folder: Path) -> Part | Finding:
    try:
        manifest = check_folder(folder / (PART if (folder / PART).exists() else MANIFEST))
    except TruewheelError as error:
        hint = "copy each part whole, into a folder of its own; some tools leave hidden files out unless told"
        return refusal(
            folder, error.message.replace(f"{folder} ", "it ", 1), error.hint or hint, error.excerpt.splitlines()
        )
    if manifest.truewheel != __version__ or not (found := evidence.read(folder)):
        return refusal(folder, f"another truewheel made it ({manifest.truewheel}; this is {__version__})", _AGAIN)
    return Part(folder, manifest, found)


def mismatches(part: Part, request: Request, plan: ReleasePlan, commit: str, *, only_sdist: bool) -> Iterator[Finding]:
    """In what it differs from the part that this very command would have made."""
    made, jobs = part.evidence, {job.name: job for job in (plan.plainest, *plan.jobs)}
    if part.manifest.commit != commit:
        theirs, ours = (f"commit {it[:12]}" if it else "a given sdist" for it in (part.manifest.commit, commit))
        yield refusal(part.folder, f"it was made from {theirs}, and this release is of {ours}", _AGAIN)
        return
    names = _differing(made.terms, evidence.terms_of_request(request))
    # A part that kept to the lock suits any run.
    names = [name for name in names if name != "--locked" or request.options.locked]
    if commit and (maker := jobs.get(made.sdist[0])):
        names += _differing(made.sdist[1], evidence.terms_of_settings(maker))
    for name, terms in {} if only_sdist else made.cells.items():
        if job := next((job for job in plan.jobs if job.name == name), None):
            names += _differing(terms, evidence.terms_of_cell(job))
        else:
            build = next((it for it in part.manifest.builds if it.job == name), None)
            entry = (
                build and f', as in include = [{{ configs = "{",".join(build.configs)}", python = "{build.python}" }}]'
            )
            hint = f"remove it, or give this command a --matrix that has the cell{entry or ''}"
            yield refusal(part.folder, f"it holds {name}, which is no hermetic cell of this release", hint)
    if names:
        yield refusal(part.folder, f"it was made otherwise; what differs is {', '.join(dict.fromkeys(names))}", _AGAIN)


def _differing(theirs: Terms, ours: Terms) -> list[str]:
    return [name for name in theirs | ours if theirs.get(name) != ours.get(name)]


def other_sdist(part: Part, other: object) -> Finding:
    hint = "make the sdist once, with --sdist-only, and give it to every part with --sdist"
    return refusal(part.folder, f"its sdist is not the same bytes as that of {other}", hint)


def repeated(parts: Sequence[Part]) -> Iterator[Finding]:
    holders: dict[str, Part] = {}
    for part in parts:
        for name in part.evidence.cells:
            if (other := holders.setdefault(name, part)) is not part:
                message = f"it holds the cell {name}, as {other.folder} does, so two wheels would have one name"
                yield refusal(part.folder, message, "keep one")


@dataclass(frozen=True)
class Taken:
    """A wheel of a part, with its tests on every Python that it serves."""

    job: Job
    part: Part
    build: Build
    contents: Contents
    pythons: list[PythonResult]

    def copy(self, out: Path, logs: Path) -> JobResult:
        start, folder, build = time.time(), self.part.folder, self.build
        listing = [f"symbols/{self.contents.name}.txt"] if build.symbols else []
        for name in filter(None, (build.wheel, build.checkout, *build.symbols, *listing)):
            copy_signed(folder / name, out / name)
        log = Path(shutil.copy(folder / REPORTS / "logs" / f"{build.job}.log", logs))
        outcome, file = self.part.evidence.outcomes[build.job], self.part.manifest.files[build.wheel]
        wheel = Wheel(out / build.wheel, outcome.tag, file.size, file.sha256, tuple(out / it for it in build.symbols))
        note = Note(f"it was built in another run, whose reports are in parts/{self.part.name}")
        shared = Shared(tuple(check.job for check in self.pythons[1:]))
        events: tuple[Event, ...] = (self.contents, shared, *self.pythons, *outcome.findings, *outcome.notes, note)
        pins = self.part.evidence.pins[build.job]
        return JobResult(self.job, log, (Span("gather", start, time.time()), *events), wheel, pins)


def take_wheels(parts: Sequence[Part], jobs: Sequence[Job]) -> tuple[list[Taken], list[Job]]:
    """The wheels that one run of all `jobs` would give, as far as the parts have them, and the jobs that are left.

    A wheel that is abi3 or has no ABI serves later Pythons too, whose own parts then add only their tests. That counts
    if they tested the same bytes. If not, all those cells are left to be built together.
    """
    held = {build.job: (part, build) for part in parts for build in part.manifest.builds}
    checks = {
        (part.manifest.files[build.wheel].sha256, check.job): check
        for part, build in held.values()
        for check in part.evidence.outcomes[build.job].pythons
    }
    sharing, taken, settled = Sharing(jobs), list[Taken](), set[str]()
    for number, job in enumerate(jobs):
        if job.name in settled or job.name not in held:
            continue
        part, build = held[job.name]
        contents, sha256 = read_wheel(part.folder / build.wheel, job), part.manifest.files[build.wheel].sha256
        # The wheel of an earlier Python that is still to be built may serve this one.
        waits = any(it.configs == job.configs and it.name not in settled for it in jobs[:number])
        served = [it for it in sharing.served_by(job, contents) if it.name not in settled]
        if all((sha256, it.name) in checks for it in served) and (is_for_one_python(contents, job) or not waits):
            taken.append(Taken(job, part, build, contents, [checks[sha256, it.name] for it in served]))
            settled.update(it.name for it in served)
    return taken, [job for job in jobs if job.name not in settled]
