"""What a `truewheel release` is asked for, and the cells that this comes to."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from truewheel.ci.cells import Cell
from truewheel.ci.expansion import plan_cells
from truewheel.ci.matrix import Matrix
from truewheel.ci.run import Choice
from truewheel.commands.sdist import strangeness
from truewheel.errors import SettingsError, suggest
from truewheel.pipeline.options import Options
from truewheel.plan.jobs import Job, plan_jobs, supports
from truewheel.pythons import OLDEST_GUEST, PYTHONS
from truewheel.release.gathering.oldest import Oldest, asked_by
from truewheel.release.policy import Policy
from truewheel.settings.cibuildwheel import requires_python
from truewheel.source.project import Project


@dataclass(frozen=True)
class Request:
    options: Options
    policy: Policy
    matrix: Matrix | None
    out: Path
    # Where the reports are also when there is no release.
    reports: Path | None
    is_nightly: bool
    is_sdist_only: bool = False
    # Globs of the hermetic cells that a part is to hold.
    only: tuple[str, ...] = ()
    # A part, of which only the sdist is taken.
    sdist: Path | None = None
    gather: tuple[Path, ...] = ()

    @property
    def is_part(self) -> bool:
        return self.is_sdist_only or bool(self.only)

    @property
    def inputs(self) -> list[Path]:
        return [*filter(None, [self.sdist]), *self.gather]


@dataclass(frozen=True)
class ReleasePlan:
    # Those of the whole release, and those that this command's folder must hold.
    jobs: list[Job]
    due: list[Job]
    may_fail: set[str]
    # The cells that cibuildwheel builds.
    handed: list[Cell]
    oldest: Oldest
    # The sdist is made with its settings, and it is the one that the gate `sources` builds from the checkout.
    plainest: Job


def plan_release(request: Request, project: Project) -> ReleasePlan:
    options, matrix = request.options, request.matrix
    tests, above = options.tests, options.layers
    cells = []
    if matrix:
        cells = Choice(pythons=options.pythons).apply(plan_cells(matrix, project, tests=tests, above=above))
        jobs, above = [cell.job for cell in cells if cell.job], [matrix.cross.settings, *above]
    else:
        jobs = plan_jobs(project, options.configs, options.pythons, tests=tests, default_all=True, above=above)
    handed = [cell for cell in cells if not cell.job]
    for glob in request.only:
        if any(fnmatchcase(job.name, glob) for job in jobs):
            continue
        if any(fnmatchcase(cell.name, glob) for cell in handed):
            raise SettingsError(f"only cibuildwheel builds '{glob}'", hint="give its wheels to --gather")
        raise SettingsError(f"no hermetic cell matches '{glob}'", hint=suggest(glob, [job.name for job in jobs]))
    due = [job for job in jobs if not request.is_part or any(fnmatchcase(job.name, it) for it in request.only)]
    makers = jobs or plan_jobs(project, (), [_python_for_sdist(project)], tests=False, above=above)
    may_fail = {cell.name for cell in cells if cell.may_fail}
    return ReleasePlan(jobs, due, may_fail, handed, asked_by(project, handed), min(makers, key=strangeness))


def _python_for_sdist(project: Project) -> str:
    """For a release without a hermetic cell. It must not depend on the Python that truewheel runs on."""
    requires = requires_python(project.folder, project.pyproject)
    return str(next((it for it in PYTHONS if it >= OLDEST_GUEST and supports(requires, it)), PYTHONS[0]))
