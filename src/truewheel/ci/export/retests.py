"""The jobs of a release that test a hermetic wheel again, on the real system that it is for."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from truewheel.checks import waived_globs
from truewheel.ci.cells import Cell, units
from truewheel.ci.export.model import FOR_TESTS, HANDOVER, PARTS, SOURCES, Batch, Pipeline, Row, Step, row_of
from truewheel.guest import protocol
from truewheel.plan.jobs import Job

_SCRIPT = "retest.py"
# A runner lacks what these need.
_MISSED = {"test-tools": "test_tools", "nox-sessions": "nox_sessions"}
BATCH = Batch(
    "retest",
    "windows",
    (
        Step("Install uv, which installs the cell's Python", "python -m pip install uv"),
        Step("Unpack the sdist", f"python -m tarfile --filter tar -e {HANDOVER}/{SOURCES} sources"),
        Step(
            "Test the wheel",
            f'python -m uv run --no-project --python "$env:PYTHON" {HANDOVER}/{_SCRIPT} "$env:CELL" sources '
            f'"{PARTS}/$env:PART"',
            builds=True,
        ),
    ),
)


def rows(pipeline: Pipeline) -> list[Row]:
    """One for each Python, whichever cell's job has built its wheel."""
    return [
        row_of([cell], PART=unit[0].name, PYTHON=str(cell.python))
        for unit in units(pipeline.cells)
        for cell in unit
        if cell.is_retested
    ]


def notes(cells: Sequence[Cell]) -> Iterator[str]:
    for job in (cell.job for cell in cells if cell.job and cell.is_retested):
        for key in (key for key, name in _MISSED.items() if getattr(job.settings, name)):
            yield f"'{key}' does not reach the runner that tests the {job.target.tag} wheels again"


def root_of(job: Job, package: Path) -> Path:
    """The folder that `{project}` means, given the package's."""
    return Path(os.path.normpath(package / os.path.relpath(job.project_path, job.package_path)))


def write(jobs: Sequence[Job], package: Path, out: Path) -> None:
    shutil.copy(Path(__file__).with_name("retest_script.py"), out / _SCRIPT)
    # With these, the tests there cannot import the source in place of the wheel either.
    hooks = {f"hooks/{file}": name for file, name in (protocol.TEST_HOOKS | {"parents_windows": "parents"}).items()}
    for file, name in (hooks | {"shadows": "shadows"}).items():
        shutil.copy(Path(protocol.__file__).parent / f"{file}.py", out / f"_truewheel_{name}.py")
    (out / _SCRIPT).with_suffix(".json").write_text(json.dumps({job.name: _plan(job, package) for job in jobs}))


def _plan(job: Job, package: Path) -> dict[str, Any]:
    settings, needs = job.settings, job.test_needs
    assignments = (*settings.environment, *settings.test_environment)
    commands = {
        "before-test": settings.before_test,
        "test-command": settings.test_command,
        "after-test": settings.after_test,
    }
    return {
        "name": job.project,
        "project": str(root_of(job, package)),
        "package": str(package),
        "for-tests": FOR_TESTS,
        "variables": {"CIBUILDWHEEL": "1", "CIBUILDWHEEL_BUILD_IDENTIFIER": job.identifier},
        # The handover is an artifact, which others may read.
        "environment": [it for it in assignments if it[0] not in job.private_variables],
        "requirements": needs.requirements,
        "constraints": needs.constraints,
        "extras": ",".join(settings.test_extras) if job.runs_tests else "",
        "sources": settings.test_sources if job.runs_tests else (),
        "only-loads": not job.runs_tests and not waived_globs("load", settings.waive),
        **{key: command if job.runs_tests else "" for key, command in commands.items()},
    }
