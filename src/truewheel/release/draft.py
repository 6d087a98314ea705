"""Describing a release or a part whose gates have passed."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from truewheel import __version__
from truewheel.audit.findings import Finding, as_data
from truewheel.commands.sdist import SDIST
from truewheel.fetch.pins import PinSet
from truewheel.locks.model import ProjectLock
from truewheel.release import evidence, gates, manifest
from truewheel.release.evidence import Evidence
from truewheel.release.gathering.intake import Intake
from truewheel.release.manifest import Manifest
from truewheel.release.request import ReleasePlan, Request
from truewheel.results import Run
from truewheel.text import clean_all


@dataclass(frozen=True)
class Draft:
    request: Request
    plan: ReleasePlan
    intake: Intake
    commit: str
    tag: str
    # The wheels and their symbols are in its folder.
    sdist: Path
    # Both are of what this run has built itself.
    lent: str
    outdated: tuple[str, ...]
    own_pins: dict[str, PinSet]
    findings: list[Finding]
    has_checked_sources: bool

    @property
    def pins(self) -> dict[str, PinSet]:
        origin = self.intake.origin
        of_sdist = {name: it for name, it in origin.evidence.pins.items() if name == SDIST} if origin else {}
        return {it.job.name: it.part.evidence.pins[it.job.name] for it in self.intake.taken} | of_sdist | self.own_pins

    def manifest(self, run: Run, locks: dict[str, ProjectLock]) -> Manifest:
        """The paths in `run` are those within the release."""
        # Only a part knows which variables its jobs were passed.
        of_parts = {it.job.name: it.build for it in self.intake.taken}
        lock_of = {name: path for path, lock in locks.items() for name in lock.jobs}
        builds = []
        for result in run.jobs:
            if wheel := result.wheel:
                job, tests = result.job, {check.python: check.describe() for check in result.pythons}
                own = manifest.describe_job(job, str(wheel.path), list(map(str, wheel.symbols)), tests)
                own = msgspec.structs.replace(own, checkout=self.lent, outdated=self.outdated)
                builds.append(msgspec.structs.replace(of_parts.get(job.name, own), tests=tests, lock=lock_of[job.name]))
        name, version = gates.name_and_version(self.sdist)
        gathered = sorted(self.intake.wheels.values(), key=lambda it: it.wheel)
        is_plain = not gathered and len(locks) <= 1 and not any(build.checkout or build.outdated for build in builds)
        return Manifest(
            version=manifest.FIRST_VERSION if is_plain else manifest.VERSION,
            truewheel=__version__,
            project=name,
            project_version=str(version),
            commit=self.commit,
            tag=self.tag,
            driver=self.request.options.driver,
            sdist=self.sdist.name,
            builds=builds,
            gathered=gathered,
            findings=[clean_all(as_data(finding)) for finding in self.findings],
        )

    def evidence(self, run: Run) -> Evidence:
        origin, maker = self.intake.origin, self.plan.plainest
        return Evidence(
            terms=evidence.terms_of_request(self.request),
            sdist=origin.evidence.sdist if origin else (maker.name, evidence.terms_of_settings(maker)),
            cells={job.name: evidence.terms_of_cell(job) for job in self.plan.due},
            outcomes={it.job.name: evidence.outcome_of(it, it.wheel) for it in run.jobs if it.wheel},
            pins=self.pins,
            findings=self.findings,
            has_checked_sources=self.has_checked_sources,
            sandbox=run.sandbox,
        )
