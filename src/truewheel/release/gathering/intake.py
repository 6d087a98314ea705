"""All that `--gather` and `--sdist` bring to a release, and what is wrong with it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import InvalidWheelFilename

from truewheel.audit.findings import Finding
from truewheel.errors import SettingsError
from truewheel.plan.jobs import Job
from truewheel.release import gates
from truewheel.release.gathering import parts
from truewheel.release.gathering.coverage import Coverage, spare_copies
from truewheel.release.gathering.downloads import find_downloads, is_part_or_release, namesakes, refusal
from truewheel.release.gathering.parts import Part, Taken
from truewheel.release.gathering.requirements import Stated, check_requirements, computed_names
from truewheel.release.gathering.tags import tags_of
from truewheel.release.gathering.wheels import check_wheel, damage
from truewheel.release.manifest import Gathered
from truewheel.release.request import ReleasePlan, Request


@dataclass(frozen=True)
class Intake:
    # The part whose sdist the release takes, and those whose hermetic cells it may take.
    origin: Part | None
    parts: list[Part]
    taken: list[Taken]
    # The hermetic jobs that remain to be built.
    left: list[Job]
    # The wheels that cibuildwheel or anything else built.
    wheels: dict[Path, Gathered]
    findings: list[Finding]
    notes: list[str]

    @property
    def sources(self) -> list[Part]:
        return [*filter(None, [self.origin]), *self.parts]


def survey(request: Request, plan: ReleasePlan, commit: str) -> Intake:
    """It needs no sdist, and writes nothing."""
    if request.sdist and not is_part_or_release(request.sdist):
        hint = "give the folder that `truewheel release --sdist-only` wrote"
        raise SettingsError(f"--sdist: {request.sdist} is not a part of a release", hint=hint)
    downloads = find_downloads(request.gather)
    origin, gathered, findings = _survey_parts(request, plan, commit, downloads.parts)
    taken, left = parts.take_wheels(gathered, plan.due)

    loose = [*downloads.wheels, *(part.folder / it.wheel for part in gathered for it in part.manifest.gathered)]
    if request.gather and not (loose or downloads.parts):
        findings.append(refusal("", f"there is no wheel and no part in {', '.join(map(str, request.gather))}"))
    wheels, of_wheels = _survey_wheels(request, plan, loose)

    notes = [f"{it} is not gathered: only wheels and the folders of parts are" for it in downloads.archives]
    tested = {check.job for part in gathered for it in part.evidence.outcomes.values() for check in it.pythons}
    if again := [job.name for job in left if job.name in tested]:
        notes.append(
            f"one wheel may serve several Pythons, which no part tested it on, so {', '.join(again)} are built again"
        )
    return Intake(origin, gathered, taken, left, wheels, [*findings, *of_wheels], notes)


def _survey_parts(
    request: Request, plan: ReleasePlan, commit: str, folders: Sequence[Path]
) -> tuple[Part | None, list[Part], list[Finding]]:
    findings, sound = list[Finding](), list[Part]()
    for folder in dict.fromkeys([*filter(None, [request.sdist]), *folders]):
        if isinstance(part := parts.open_part(folder), Finding):
            findings.append(part)
        elif faults := list(parts.mismatches(part, request, plan, commit, only_sdist=folder not in folders)):
            findings += faults
        else:
            sound.append(part)
    # The one that others were given, so that it is never the one which is blamed.
    origin = min(sound, key=lambda it: (it.folder != request.sdist, bool(it.manifest.builds)), default=None)
    if origin:
        findings += [parts.other_sdist(it, origin.folder) for it in sound if it.sdist_sha256 != origin.sdist_sha256]
    gathered = [part for part in sound if part.folder in folders]
    findings += parts.repeated(gathered)
    return origin, gathered, findings


def _survey_wheels(
    request: Request, plan: ReleasePlan, loose: Sequence[Path]
) -> tuple[dict[Path, Gathered], list[Finding]]:
    damaged = {wheel: found for wheel in loose if (found := damage(wheel))}
    spares = spare_copies([wheel for wheel in loose if wheel not in damaged], plan.handed)
    loose = [wheel for wheel in loose if wheel not in spares]
    findings = [*namesakes(loose), *damaged.values()]
    # A damaged wheel still counts for its cell, so that one fault is told once.
    named = {wheel.name: wheel for wheel in loose if _has_valid_name(wheel)}.values()
    coverage = Coverage(
        {it: "" if it in damaged else Stated.of(it).requires_python for it in named}, plan.handed, plan.jobs
    )
    if not request.is_part:
        findings += coverage.missing(is_gathering=bool(request.gather))
        findings += [*coverage.strays(request.matrix.path.name if request.matrix else ""), *coverage.rivals()]
        findings += [*coverage.too_new(plan.oldest), *coverage.untested(is_required=request.policy.require_tests)]
    return {wheel: coverage.describe(wheel) for wheel in named if wheel not in damaged}, findings


def _has_valid_name(wheel: Path) -> bool:
    try:
        return bool(tags_of(wheel))
    except InvalidWheelFilename:
        return False


def check_against_sdist(wheels: Sequence[Path], sdist: Path) -> Iterator[Finding]:
    name, version = gates.name_and_version(sdist)
    for wheel in wheels:
        yield from check_wheel(wheel, name, version)


def check_all_requirements(wheels: Sequence[Path], sdist: Path, hermetic: Sequence[Path]) -> Iterator[Finding]:
    """Where neither the sdist nor a hermetic wheel can say what is right, the wheels must agree with most others."""
    if not wheels:
        return
    references = [it for it in [Stated.of(sdist)] if it.is_reliable] + [Stated.of(it) for it in hermetic[:1]]
    computed, stated = computed_names(sdist), list(map(Stated.of, wheels))
    counts = Counter(it.texts for it in stated)
    references = references or [max(stated, key=lambda it: counts[it.texts])]
    for wheel in stated:
        yield from check_requirements(wheel, references, computed)
