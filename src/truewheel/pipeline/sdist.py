"""Making an sdist in the sandbox, and building from one."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from truewheel.errors import JobError
from truewheel.guest import paths
from truewheel.guest.protocol import EPOCH
from truewheel.observer import Observer
from truewheel.pipeline.workshop import Workshop
from truewheel.plan import commands
from truewheel.results import JobResult
from truewheel.source.project import open_project
from truewheel.source.snapshot import Snapshot, take_snapshot


def make_sdist(result: JobResult, workshop: Workshop, folder: Path, arguments: Mapping[str, str]) -> Path | None:
    """With the job's toolchain and settings. `arguments` are for the guest's `repack`."""
    job, made = result.job, None
    with workshop.attempt(result) as supply:
        # What hooks make does not belong in an sdist, so they run only for a backend that cannot do without.
        bare = replace(supply, job=replace(job, settings=replace(job.settings, before_all="", before_build="")))
        try:
            bare.run_backend(build := bare.new_build(workshop.snapshot(job)), "sdist", arguments)
        except JobError:
            if not commands.hooks(job):
                raise
            supply.session.write("The backend made no sdist without the hooks, so now they run first.")
            supply.run_backend(build := supply.new_build(workshop.snapshot(job)), "sdist", arguments)
        folder.mkdir(parents=True)
        made = Path(shutil.copy(build.sdist(), folder))
        result.answers = supply.provisioner.pins.answers
    workshop.scope.ended(job.name, result.outcome)
    return made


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
