"""`truewheel release`: from a commit to a folder that anyone can check."""

import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from packaging.version import InvalidVersion, Version

from truewheel import __version__
from truewheel.audit.findings import Finding, apply_waivers, as_data, errors
from truewheel.commands.lock import merged_lock
from truewheel.commands.sdist import SDIST, make_sdist, sdist_job, snapshot_of_sdist, strangeness
from truewheel.errors import JobError, SettingsError
from truewheel.fetch.pins import PinSet
from truewheel.files import digest, replacing, sha256_of
from truewheel.locks.model import VERSION, ProjectLock
from truewheel.observer import Observer
from truewheel.pipeline.context import RunPlan, Snapshots, new_context, take_snapshots
from truewheel.pipeline.options import Options
from truewheel.pipeline.run import recording, run_jobs
from truewheel.pipeline.staleness import checked_lock
from truewheel.plan.jobs import Job
from truewheel.release import checkout, folder, gates, manifest, nightly
from truewheel.release.policy import Policy
from truewheel.release.sources import check_sources
from truewheel.results import Run
from truewheel.source.project import Project, open_project
from truewheel.store.disk import Store
from truewheel.text import clean_all

_SECOND = "second-build"


@dataclass(frozen=True)
class Request:
    options: Options
    policy: Policy
    plan: Callable[[Project], RunPlan]
    out: Path
    # Where the reports are also when there is no release.
    reports: Path | None
    is_nightly: bool


@dataclass
class Release:
    run: Run
    findings: list[Finding] = field(default_factory=list)
    # Only once the folder is written.
    described: manifest.Manifest | None = None

    def judge(self, findings: Iterable[Finding], policy: Policy) -> None:
        self.findings += apply_waivers(findings, policy.waive)
        if failed := dict.fromkeys(finding.check for finding in errors(self.findings)):
            raise JobError(f"the release fails the {'gates' if len(failed) > 1 else 'gate'} {', '.join(failed)}")


@dataclass
class _Pass:
    """One build of everything. Its files, and the pins that each took, are by the name of their job."""

    files: dict[str, Path] = field(default_factory=dict)
    pins: dict[str, PinSet] = field(default_factory=dict)

    def pinned(self, project: str, rest: ProjectLock | None) -> ProjectLock:
        lock = merged_lock(ProjectLock(VERSION, project), project, self.pins)
        return lock.before(rest) if rest else lock


def check_source(request: Request, project: Project) -> checkout.Commit | None:
    """All that can refuse a release before anything is built."""
    folder.refuse_occupied(request.out)
    if request.reports and request.reports.resolve().is_relative_to(request.out.resolve()):
        raise SettingsError(f"--reports lies within {request.out}", hint="a release holds its reports without the flag")
    if project.archive and request.is_nightly:
        raise SettingsError("--nightly takes its date from a commit, and an sdist has none")
    if project.archive:
        return None
    commit = checkout.clean_commit(project, request.reports, Store(Observer()).top)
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
        commit, plan = check_source(request, project), request.plan(project)
        out.parent.mkdir(parents=True, exist_ok=True)
        if not request.reports:
            store.remove(store.path("logs", name))
        reports = request.reports or store.folder("logs", name)
        with recording(request.options, reports) as run:
            maker = _Maker(request, project, plan, commit, store, scratch, release := Release(run))
            described, lock = maker.build_and_judge()
        if run.exit_status:
            return release
        logs = [*(result.log for result in run.jobs), *([reports / f"logs/{SDIST}.log"] if commit else [])]
        folder.complete(maker.staged, described, lock, run, logs, store.top)
        with replacing(out) as copy:
            shutil.copytree(maker.staged, copy)
            observer.token.check()
            folder.refuse_occupied(request.out)
    return Release(folder.moved(run, maker.staged, request.out), release.findings, described)


@dataclass(frozen=True)
class _Maker:
    request: Request
    project: Project
    plan: RunPlan
    commit: checkout.Commit | None
    store: Store
    scratch: Path
    release: Release

    @property
    def staged(self) -> Path:
        return self.scratch / "first/out"

    def build_and_judge(self) -> tuple[manifest.Manifest, ProjectLock]:
        options, policy, release, run = self.request.options, self.request.policy, self.release, self.release.run
        release.judge(gates.foreign_cells(self.plan.not_run), policy)
        if not self.plan.jobs:
            raise SettingsError("the matrix has no cell that truewheel builds")
        if self.commit:
            release.judge(checkout.shallow_history(self.project, self.plan.jobs[0].build_needs.requirements), policy)
        lock = checked_lock(self.project, self.plan.jobs, locked=options.locked)
        # One copy serves both builds, since the checkout may be edited while they run.
        leftovers = list(self.commit.leftovers) if self.commit else []
        sources = take_snapshots(
            self.project, self.plan.jobs, self.store, self.scratch, [self.request.out, run.reports], leftovers
        )
        # What an earlier build resolved may be long out of date.
        options = replace(options, refresh=True)
        first = self._build(run, self.plan, options, lock, sources, "first", None)
        sdist = first.files[SDIST]
        if self.commit:
            job = sdist_job(self.plan.jobs)
            of_checkout = partial(self._of_checkout, options, first.pinned(self.project.name, lock), sources)
            release.judge(check_sources(sdist, sources[job.settings.include_ignored], job, of_checkout), policy)
        release.judge(gates.check_built(run, sdist, policy, self.store.observer), policy)
        run.finish("gates")

        self.store.observer.note("building everything again, without caches and at a later date")
        options = replace(options, cache=False, locked=False, is_second_build=True)
        second = self._build_again(options, first.pinned(self.project.name, lock), sources, sdist)
        run.finish("second build")
        for name, file in second.files.items():
            if sha256_of(file) != sha256_of(first.files[name]):
                self._keep_for_comparing(first.files[name], file)
        release.judge(gates.compare_builds(first.files, second.files), policy)
        for name, more in second.pins.items():
            first.pins[name].add(more)
        return self._describe(sdist), first.pinned(self.project.name, None)

    def _build(
        self,
        run: Run,
        plan: RunPlan,
        options: Options,
        lock: ProjectLock | None,
        sources: Snapshots,
        name: str,
        sdist: Path | None,
    ) -> _Pass:
        """An sdist, and the wheels: from `sdist` if that is given, else from the new one."""
        done, store = _Pass(), self.store
        context = new_context(plan, options, lock, sources, store, self.scratch / name, logs=run.reports / "logs")
        if self.project.archive:
            context.delivery.out.mkdir()
            done.files[SDIST] = gates.copy_sdist(self.project.archive, context.delivery.out)
        else:
            run.sandbox = context.sandbox().name
            date = self.commit.date if self.commit and self.request.is_nightly else ""
            result, made = make_sdist(
                sdist_job(plan.jobs), context, nightly.sdist_arguments(self.project, date) if date else {}
            )
            if not made:
                run.jobs.append(result)
                store.observer.token.check()
                raise JobError("there is no release without an sdist")
            done.files[SDIST], done.pins[SDIST] = made, result.pins
            run.finish("sdist")
        if not sdist:
            found = [*self._tag(done.files[SDIST])[1], *gates.check_file_name(done.files[SDIST])]
            self.release.judge(found, self.request.policy)

        package = plan.jobs[0].package_path
        source = snapshot_of_sdist(sdist or done.files[SDIST], package, context.scratch / "sdist", store.observer)
        sources = {key: replace(source, checkout=it if self.commit else None) for key, it in sources.items()}
        run_jobs(run, replace(context, snapshots=sources))
        store.observer.token.check()
        if run.exit_status:
            raise JobError("there is no release unless every job passes")
        for result in run.jobs:
            if result.wheel:
                done.files[result.job.name], done.pins[result.job.name] = result.wheel.path, result.pins
        return done

    def _build_again(self, options: Options, lock: ProjectLock, sources: Snapshots, sdist: Path) -> _Pass:
        run = self.release.run
        plan, again = (
            RunPlan([_untested(it.job) for it in run.jobs if it.wheel]),
            Run(run.source, run.reports / _SECOND),
        )
        try:
            return self._build(again, plan, _quiet(options), lock, sources, "second", sdist)
        finally:
            run.jobs += [
                replace(it, job=replace(it.job, name=f"{it.job.name}-again")) for it in again.jobs if it.failure
            ]

    def _of_checkout(self, options: Options, lock: ProjectLock, sources: Snapshots) -> tuple[Path, Path] | None:
        if not (wheels := [(it.job, it.wheel.path) for it in self.release.run.jobs if it.wheel]):
            return None
        job, released = min(wheels, key=lambda it: strangeness(it[0]))
        self.store.observer.note("the sdist leaves files out, so the checkout is built too, for comparison")
        run, plan = Run(self.release.run.source, self.release.run.reports / "checkout"), RunPlan([_untested(job)])
        scratch, logs = self.scratch / "checkout", run.reports / "logs"
        run_jobs(run, new_context(plan, _quiet(options), lock, sources, self.store, scratch, logs=logs))
        self.store.observer.token.check()
        return next(((released, it.wheel.path) for it in run.jobs if it.wheel), None)

    def _keep_for_comparing(self, first: Path, second: Path) -> None:
        for file, name in ((first, "first-build"), (second, _SECOND)):
            (place := self.release.run.reports / name).mkdir(exist_ok=True)
            shutil.copy(file, place)

    def _tag(self, sdist: Path) -> tuple[str, list[Finding]]:
        if not self.commit or self.request.is_nightly:
            return "", []
        name, version = gates.name_and_version(sdist)
        tag = checkout.matching_tag(self.commit, name, version, self.request.policy)
        return tag, [] if tag else [checkout.no_tag(version, self.request.policy)]

    def _describe(self, sdist: Path) -> manifest.Manifest:
        name, version = gates.name_and_version(sdist)
        builds = [
            manifest.describe_job(
                result.job,
                str(result.wheel.path),
                list(map(str, result.wheel.symbols)),
                {check.python: check.describe() for check in result.pythons},
            )
            for result in folder.moved(self.release.run, self.staged, Path()).jobs
            if result.wheel
        ]
        return manifest.Manifest(
            version=manifest.VERSION,
            truewheel=__version__,
            project=name,
            project_version=str(version),
            commit=self.commit.id if self.commit else "",
            tag=self._tag(sdist)[0],
            driver=self.request.options.driver,
            sdist=sdist.name,
            builds=builds,
            findings=[clean_all(as_data(finding)) for finding in self.release.findings],
        )


def _untested(job: Job) -> Job:
    return replace(job, runs_tests=False, may_share_wheel=False, notes=())


def _quiet(options: Options) -> Options:
    """For a build that only serves a comparison."""
    return replace(options, keeps_failures=False, notes_lock_gaps=False)
