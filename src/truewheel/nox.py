"""A nox session for each cell of a matrix."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import nox

from truewheel.ci.cells import Cell, with_providers
from truewheel.ci.expansion import plan_cells
from truewheel.ci.matrix import open_matrix
from truewheel.errors import TruewheelError
from truewheel.settings.configs import config_name
from truewheel.source.project import peek_at

__all__ = ["sessions"]

_Path = str | os.PathLike[str]


def sessions(
    matrix: _Path | None = None,
    *,
    source: _Path | None = None,
    out: _Path = "wheelhouse",
    prefix: str = "",
    default: bool = True,
) -> list[str]:
    """Give the noxfile one session for each cell, and return their names.

    `matrix`, `source` and `out` are those of `truewheel ci run`, and paths are from the noxfile's folder. A session has
    its cell's name, after the `prefix`. Unless they are `default`, a plain `nox` does not run them.
    """
    # nox runs a noxfile from its folder.
    reference, place = os.fspath(matrix) if matrix else None, Path(source) if source else None
    try:
        with open_matrix(reference, place) as opened, peek_at(opened.source) as project:
            cells = plan_cells(opened, project)
    except TruewheelError as error:
        # All that the person sees is a traceback.
        error.add_note("\n".join(filter(None, [error.excerpt, error.hint and f"hint: {error.hint}"])))
        raise
    command = [sys.executable, "-P", "-m", "truewheel", "ci", "run", f"--out={os.fspath(out)}"]
    command += [f"--source={place}"] if place else []
    providers, stem = with_providers(cells), opened.path.stem
    for cell in cells:
        reports = Path(out, ".reports", prefix + cell.name)
        only = [f"--only={it.name}" for it in providers[cell.name]]
        run = _running(cell, [*command, f"--reports={reports}", *only, opened.reference], reports / "run.json")
        run.__doc__ = _describe(cell, providers[cell.name][0])
        nox.session(name=prefix + cell.name, python=False, tags=[stem, *_tags(cell)], default=default)(run)
    return [prefix + cell.name for cell in cells]


def _running(cell: Cell, command: Sequence[str], report: Path) -> Callable[[nox.Session], None]:
    def run(session: nox.Session) -> None:
        if not cell.job:
            session.skip("only cibuildwheel builds it, in a pipeline from `truewheel ci export`")
        earlier = _read(report)
        session.run(*command, *session.posargs)
        # The command's status does not tell of a failure that is allowed.
        if cell.may_fail and (now := _read(report)) != earlier and not _has_passed(cell, now):
            session.skip("it failed, as it is allowed to")

    return run


def _read(report: Path) -> bytes:
    return report.read_bytes() if report.exists() else b""


def _has_passed(cell: Cell, report: bytes) -> bool:
    """Its Python may have been tested by the job of an earlier one."""
    jobs = (job for job in json.loads(report)["jobs"] if job["outcome"] == "passed")
    return any(check["ok"] and check["python"] == str(cell.python) for job in jobs for check in job["checks"])


def _describe(cell: Cell, provider: Cell) -> str:
    if not cell.job:
        return f"Skipped here: only cibuildwheel builds {', '.join(cell.wheels)}."
    shared = "" if provider is cell else f", or test the wheel of {provider.name} if that is abi3"
    return f"Build and test {cell.wheels[0]}{shared}.{' It may fail.' if cell.may_fail else ''}"


def _tags(cell: Cell) -> list[str]:
    kind = ["hermetic", *map(config_name, cell.stack)] if cell.job else ["cibuildwheel"]
    return list(dict.fromkeys([cell.python.abi, cell.platform, *(build.arch for build in cell.builds), *kind]))
