"""Taking over the files that a job's hooks or tests have left for the person."""

import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from truewheel.errors import JobError, SettingsError
from truewheel.guest import paths
from truewheel.limits import MOST_OUTPUT, check_members
from truewheel.plan.jobs import Job
from truewheel.results import Artifacts, Note
from truewheel.sandbox.outputs import read_output, report_path


def read_artifacts(job: Job, folder: Path) -> Iterator[Artifacts | Note]:
    """`folder` is the call's `paths.JOB`. A file that holds a passed value stays behind."""
    if not (path := report_path(folder, PurePosixPath(paths.ARTIFACTS).name)).is_file():
        return
    secrets, kept = [it for it in job.passed if it.secrecy != "common"], io.BytesIO()
    try:
        with zipfile.ZipFile(path) as archive, zipfile.ZipFile(kept, "w", zipfile.ZIP_DEFLATED) as copy:
            check_members("the job's artifacts", ((it.filename, it.file_size) for it in archive.infolist()))
            if sum(it.file_size for it in archive.infolist()) > 4 * MOST_OUTPUT:
                raise JobError(f"its artifacts hold more than {4 * MOST_OUTPUT >> 30} GiB, which is the limit")
            for name in archive.namelist():
                content = archive.read(name)
                if held := [it.name for it in secrets if it.is_in(content)]:
                    yield Note(f"the artifact {name} holds the value of {held[0]}, so it was left in the sandbox")
                else:
                    copy.writestr(name, content)
    except (zipfile.BadZipFile, zlib.error, SettingsError) as error:
        raise JobError(f"the sandbox left its artifacts unreadable: {error}") from None
    yield Artifacts(job.name, kept.getvalue(), _origins(job, folder))


def _origins(job: Job, folder: Path) -> dict[str, str]:
    places = {paths.PROJECT: paths.PROJECT, paths.TEST_FOLDER: job.project_path}
    files = read_output(folder, PurePosixPath(paths.ORIGINS).name, dict[str, str]) or {}
    for installed, source in ((PurePosixPath(it), PurePosixPath(other)) for it, other in files.items()):
        # Reports also name the folders of packages.
        while installed.name == source.name and installed.name not in ("", "site-packages"):
            places.setdefault(str(installed), str(source))
            installed, source = installed.parent, source.parent
    return {place: os.path.relpath(source, paths.PROJECT) for place, source in places.items()}
