"""Making an sdist in the sandbox, and building from one."""

import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from truewheel.errors import JobError
from truewheel.guest import messages, paths
from truewheel.guest.protocol import EPOCH
from truewheel.observer import Observer
from truewheel.pipeline.attempt import JobContext, attempt
from truewheel.pipeline.backend import open_tree, run_backend
from truewheel.pipeline.context import RunContext
from truewheel.pipeline.replay import replaying
from truewheel.plan import commands
from truewheel.plan.jobs import Job
from truewheel.results import JobResult
from truewheel.source.project import open_project
from truewheel.source.snapshot import Snapshot, take_snapshot

SDIST = "sdist"


def sdist_job(jobs: Iterable[Job]) -> Job:
    return replace(min(jobs, key=strangeness), name=SDIST, notes=())


def strangeness(job: Job) -> tuple[bool, bool]:
    return job.machines.is_cross, bool(job.label)


def make_sdist(job: Job, run: RunContext, nightly: Mapping[str, str]) -> tuple[JobResult, Path | None]:
    """With the job's toolchain and settings, into the run's output folder."""

    def build(context: JobContext) -> Path:
        tree = open_tree(context)
        run_backend(context, tree, messages.BuildSdist(tree.shell, tree.backend, dict(nightly)))
        run.delivery.out.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(tree.left.sdist(), run.delivery.out))

    made = None
    with attempt(job, run) as context:
        # What hooks make does not belong in an sdist, so they run only for a backend that cannot do without.
        bare = replace(job, settings=replace(job.settings, before_all="", before_build=""))
        try:
            made = replaying(replace(context, job=bare), "build", build)
        except JobError:
            if not commands.hooks(job):
                raise
            context.timeline.log.say("The backend made no sdist without the hooks, so now they run first.")
            made = replaying(context, "build", build)
    run.observer.ended(job.name, (result := context.result()).outcome)
    return result, made


def snapshot_of_sdist(sdist: Path, package_path: str, scratch: Path, observer: Observer) -> Snapshot:
    """Its files stand where the checkout had the package, so that the paths in the settings still hold."""
    top = scratch / "source"
    package = top / PurePosixPath(package_path).relative_to(paths.PROJECT)
    package.parent.mkdir(parents=True, exist_ok=True)
    snapshot = take_snapshot(open_project(sdist, scratch / "unpacked"), package, observer=observer)
    for folder in (parent for parent in package.parents if parent.is_relative_to(top)):
        folder.chmod(0o755)
        os.utime(folder, (EPOCH, EPOCH))
    return replace(snapshot, folder=top)
