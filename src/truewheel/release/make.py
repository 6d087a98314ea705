"""`truewheel release`: from a commit to a folder that anyone can check."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from packaging.version import InvalidVersion, Version

from truewheel.audit.findings import Finding, apply_waivers, errors
from truewheel.commands.sdist import SDIST
from truewheel.errors import JobError, SettingsError
from truewheel.files import digest, replacing, sha256_of
from truewheel.observer import Observer
from truewheel.pipeline.context import RunPlan, take_snapshots
from truewheel.pipeline.run import recording
from truewheel.pipeline.staleness import checked_lock
from truewheel.release import checkout, folder, gates, large_files
from truewheel.release.building import Builder, Pass
from truewheel.release.draft import Draft
from truewheel.release.gathering import intake as gathering
from truewheel.release.gathering.downloads import copy_signed, namesakes
from truewheel.release.gathering.parts import other_sdist
from truewheel.release.gathering.requirements import Stated
from truewheel.release.manifest import REPORTS, Manifest
from truewheel.release.policy import Policy
from truewheel.release.request import ReleasePlan, Request, plan_release
from truewheel.release.secrets import check_secrets
from truewheel.release.sources import check_sources, package_in
from truewheel.results import Run
from truewheel.source.project import Project, open_project
from truewheel.store.disk import Store

# The gates that only the run which built a file can pass. A gathering run passes the others again.
_OF_THE_MAKER = ("sources", "secrets", "reproducible")


@dataclass
class Release:
    run: Run
    findings: list[Finding] = field(default_factory=list)
    # Only once the folder is written.
    described: Manifest | None = None

    def note(self, findings: Iterable[Finding], policy: Policy) -> None:
        self.findings = list(dict.fromkeys([*self.findings, *apply_waivers(findings, policy.waive)]))

    def judge(self, findings: Iterable[Finding], policy: Policy) -> None:
        self.note(findings, policy)
        if failed := dict.fromkeys(finding.check for finding in errors(self.findings)):
            raise JobError(f"the release fails the {'gates' if len(failed) > 1 else 'gate'} {', '.join(failed)}")


def check_source(request: Request, project: Project) -> checkout.Commit | None:
    """All that can refuse a release before anything is read or built."""
    folder.refuse_occupied(request.out)
    if request.reports and request.reports.resolve().is_relative_to(request.out.resolve()):
        raise SettingsError(f"--reports lies within {request.out}", hint="a release holds its reports without the flag")
    if project.archive and request.is_nightly:
        raise SettingsError("--nightly takes its date from a commit, and an sdist has none")
    if project.archive:
        return None
    commit = checkout.clean_commit(project, request.reports, Store(Observer()).top, request.inputs)
    if isinstance(stated := project.table("project", "version"), str) and not request.is_nightly:
        # The backend refuses an invalid one.
        with suppress(InvalidVersion):
            checkout.matching_tag(commit, project.name, Version(stated), request.policy)
    return commit


def make_release(request: Request, observer: Observer) -> Release:
    store, out = Store(observer), request.out.resolve()
    name = f"release-{digest(ascii(out))}"
    with store.lock(name, f"waiting for another release to {request.out}"), store.scratch() as scratch:
        project = open_project(request.options.source, scratch / "sdist")
        commit, plan = check_source(request, project), plan_release(request, project)
        intake = gathering.survey(request, plan, commit.id if commit else "")
        out.parent.mkdir(parents=True, exist_ok=True)
        if not request.reports:
            store.remove(store.path("logs", name))
        reports = request.reports or store.folder("logs", name)
        with recording(request.options, reports) as run:
            release = Release(run)
            draft = _Maker(request, project, plan, intake, commit, store, scratch, release).build_and_judge()
        if run.exit_status:
            return release
        described, staged = folder.complete(draft, run, store.top), draft.sdist.parent
        with replacing(out) as copy:
            shutil.copytree(staged, copy)
            observer.token.check()
            folder.refuse_occupied(request.out)
    return Release(folder.moved(run, staged, request.out), release.findings, described)


@dataclass(frozen=True)
class _Maker:
    request: Request
    project: Project
    plan: ReleasePlan
    intake: gathering.Intake
    commit: checkout.Commit | None
    store: Store
    scratch: Path
    release: Release

    def build_and_judge(self) -> Draft:
        plan, intake, run, observer = self.plan, self.intake, self.release.run, self.store.observer
        judge, builder = partial(self.release.judge, policy=self.request.policy), self._builder()
        for note in intake.notes:
            observer.note(note)
        self.release.note([*intake.findings, *self._check_checkout(builder)], self.request.policy)
        if not intake.wheels:
            # Otherwise the sdist comes first, so that the faults of those wheels are told together with these.
            judge([])

        first = builder.first(run, RunPlan(intake.left, plan.may_fail))
        sdist = self._sdist(builder, first)
        gathered = [copy_signed(wheel, sdist.parent / wheel.name) for wheel in intake.wheels]
        tag, tag_findings = self._tag(sdist)
        found = [*tag_findings, *gates.check_file_name(sdist), *large_files.in_archive(sdist)]
        found += [*gathering.check_against_sdist(gathered, sdist), *self._check_files(gathered)]
        of_parts = [it.part.folder / it.build.wheel for it in intake.taken]
        is_known = Stated.of(sdist).is_reliable or bool(of_parts) or not intake.left
        judge([*found, *(gathering.check_all_requirements(gathered, sdist, of_parts) if is_known else ())])

        if loan := builder.borrow(first, sdist, plan.jobs):
            judge([loan.finding, *check_secrets([loan.archive], plan.jobs)])
        builder.make_wheels(first, sdist, loan)
        run.jobs += [it.copy(sdist.parent, first.context.logs) for it in intake.taken]
        run.jobs.sort(key=lambda result: [job.name for job in plan.due].index(result.job.name))
        run.not_run = [] if self.request.is_part else [cell.name for cell in plan.handed]
        run.sandbox = run.sandbox or (intake.origin.evidence.sandbox if intake.origin else "")
        hermetic = [result.wheel.path for result in run.jobs if result.wheel]
        judge(namesakes([*intake.wheels, *(it.relative_to(sdist.parent) for it in hermetic)]))
        judge([*self._findings_of_parts(sdist.parent), *self._check_sources(builder, sdist)])
        found = [*gates.check_jobs(run, sdist, self.request.policy), *self._check_files([sdist, *hermetic])]
        found += [] if is_known else gathering.check_all_requirements(gathered, sdist, hermetic)
        found += (
            [] if hermetic or gathered or self.request.is_sdist_only else [Finding("cells", "", "there is no wheel")]
        )
        judge(found)
        run.finish("gates")

        judge(builder.build_again(first, sdist, loan))
        commit, has_checked = self.commit.id if self.commit else "", self._checks_sources or self._has_checked_sources
        findings, lent = self.release.findings, loan.name if loan else ""
        made = (sdist, lent, builder.outdated, first.pins)
        return Draft(self.request, plan, intake, commit, tag, *made, findings, has_checked)

    def _builder(self) -> Builder:
        request, project, plan, commit = self.request, self.project, self.plan, self.commit
        lock = checked_lock(project, self.intake.left, locked=request.options.locked)
        outputs = [request.out, self.release.run.reports]
        leftovers = list(commit.leftovers) if commit else []
        sources = take_snapshots(project, [plan.plainest, *plan.due], self.store, self.scratch, outputs, leftovers)
        date = commit.date if commit and request.is_nightly else ""
        return Builder(project, request.options, lock, sources, plan.plainest, date, self.store, self.scratch)

    def _check_checkout(self, builder: Builder) -> Iterator[Finding]:
        if self.commit:
            job = self.plan.plainest
            yield from checkout.shallow_history(self.project, job.build_needs.requirements)
            yield from large_files.in_checkout(package_in(builder.sources[job.settings.include_ignored], job))

    def _sdist(self, builder: Builder, first: Pass) -> Path:
        """In the folder that becomes the release."""
        origin, out = self.intake.origin, first.context.delivery.out
        if self.project.archive:
            sdist = gates.copy_sdist(self.project.archive, out)
            if origin and origin.sdist_sha256 != sha256_of(sdist):
                self.release.note([other_sdist(origin, "this release")], self.request.policy)
            return sdist
        if not origin:
            return builder.make_sdist(first)
        shutil.copy(origin.folder / REPORTS / "logs" / f"{SDIST}.log", first.context.logs)
        return copy_signed(origin.sdist, out / origin.sdist.name)

    def _tag(self, sdist: Path) -> tuple[str, list[Finding]]:
        if not self.commit or self.request.is_nightly:
            return "", []
        name, version = gates.name_and_version(sdist)
        tag = checkout.matching_tag(self.commit, name, version, self.request.policy)
        return tag, [] if tag else [checkout.no_tag(version, self.request.policy)]

    def _check_files(self, files: list[Path]) -> Iterator[Finding]:
        return gates.check_files(files, [self.plan.plainest, *self.plan.jobs], self.request.policy, self.store.observer)

    def _findings_of_parts(self, staged: Path) -> list[Finding]:
        names = {file.name for file in staged.rglob("*")}
        found = (it for part in self.intake.sources for it in part.evidence.findings)
        return [it for it in found if it.check in _OF_THE_MAKER and it.file in names]

    @property
    def _has_checked_sources(self) -> bool:
        return any(part.evidence.has_checked_sources for part in self.intake.sources)

    @property
    def _checks_sources(self) -> bool:
        """That gate may have to build a wheel, so of all parts only the one with the plainest cell passes it."""
        return not self._has_checked_sources and (not self.request.is_part or self.plan.plainest in self.plan.due)

    def _check_sources(self, builder: Builder, sdist: Path) -> Iterator[Finding]:
        if self.commit and self._checks_sources:
            job, compare = self.plan.plainest, partial(builder.build_checkout, self.release.run)
            yield from check_sources(sdist, builder.sources[job.settings.include_ignored], job, compare)
