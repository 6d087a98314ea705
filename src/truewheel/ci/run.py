"""Running a matrix on this machine, or on a cluster."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from truewheel.ci import cells as choosing
from truewheel.ci.cells import Cell
from truewheel.ci.matrix import Matrix
from truewheel.errors import SettingsError
from truewheel.files import replacing
from truewheel.observer import Observer
from truewheel.pipeline.options import Options
from truewheel.pipeline.run import Agenda, build_wheels
from truewheel.pythons import parse_python
from truewheel.reports import markdown
from truewheel.results import JobResult, Run
from truewheel.source.project import Project
from truewheel.text import clean

_UNFINISHED = "unfinished.json"


@dataclass(frozen=True)
class Choice:
    only: Sequence[str] = ()
    pythons: Sequence[str] = ()
    shard: tuple[int, int] = (1, 1)
    # Only these names, if any are given.
    among: frozenset[str] | None = None

    def apply(self, cells: Sequence[Cell]) -> list[Cell]:
        pythons = [parse_python(name) for name in self.pythons if name != "all"]
        chosen = choosing.matching(cells, self.only)
        if pythons and "all" not in self.pythons:
            chosen = [cell for cell in chosen if cell.python in pythons]
            if not chosen:
                raise SettingsError(f"no cell is for Python {', '.join(map(str, pythons))}")
        return [cell for cell in choosing.shard(chosen, *self.shard) if self.among is None or cell.name in self.among]


class _Unfinished(msgspec.Struct):
    """The cells of a matrix that have not passed, over all the runs that wrote to one folder of reports."""

    version: int
    matrix: str
    cells: list[str]


def unfinished(reports: Path, matrix: Matrix) -> frozenset[str] | None:
    """Nothing, if this matrix has not run there."""
    try:
        earlier = msgspec.json.decode((reports / _UNFINISHED).read_bytes(), type=_Unfinished)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    return frozenset(earlier.cells) if earlier.matrix == clean(matrix.path.stem) else None


def shown(path: Path) -> str:
    """From the current folder, where it lies below that."""
    whole = Path(os.path.abspath(path))
    text = str(whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole)
    return f"./{text}" if text.startswith("-") else text


def agenda_of(cells: Sequence[Cell]) -> Agenda:
    return Agenda(
        [cell.job for cell in cells if cell.job],
        may_fail={cell.name for cell in cells if cell.may_fail},
        not_run=[cell.name for cell in cells if not cell.job],
    )


def run_matrix(
    matrix: Matrix, choice: Choice, options: Options, out: Path, reports: Path, observer: Observer, flags: Sequence[str]
) -> Run:
    """`flags` are those of this command that a rerun of one cell needs too."""

    waiting = set(unfinished(reports, matrix) or ())

    def plan(project: Project) -> Agenda:
        cells = choice.apply(whole := choosing.plan_cells(matrix, project, tests=options.tests, above=options.layers))
        waiting.intersection_update(cell.name for cell in whole)
        waiting.update(cell.name for cell in cells if cell.job)
        stacks = {cell.name: cell.stack for cell in cells}

        def advice(result: JobResult) -> list[str]:
            job = result.job
            only = [word for name in (job.name, *result.serves) for word in ("--only", name)]
            rerun = shlex.join(["truewheel", "ci", "run", matrix.reference, *flags, *only])
            configs = [word for config in stacks[job.name] for word in ("--config", config)]
            place = [flag for flag in flags if flag.startswith(("--sandbox=", "--gpus=", "--offline", "--locked"))]
            shell = shlex.join(
                ["truewheel", "shell", shown(matrix.source), *configs, "--python", str(job.python), *place]
            )
            return [rerun] if options.scheduler else [rerun, shell]

        return replace(agenda_of(cells), advice=advice)

    run = build_wheels(options, out, reports, observer, plan)
    waiting -= {name for name, outcome in run.outcomes().items() if outcome == "passed"}
    if waiting or not run.failure:
        with replacing(reports / _UNFINISHED) as partial:
            partial.write_bytes(msgspec.json.encode(_Unfinished(1, clean(matrix.path.stem), sorted(waiting))))
    markdown.write(run, matrix.path.stem, reports / "summary.md")
    return run
