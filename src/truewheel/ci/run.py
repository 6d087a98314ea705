"""Running a matrix on this machine, or on a cluster."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from truewheel.ci.cells import Cell, matching, shard
from truewheel.ci.expansion import plan_cells
from truewheel.ci.matrix import Matrix
from truewheel.errors import SettingsError
from truewheel.files import replacing
from truewheel.observer import Observer
from truewheel.pipeline.advice import next_commands
from truewheel.pipeline.context import RunPlan
from truewheel.pipeline.options import Options
from truewheel.pipeline.run import build_wheels
from truewheel.platforms.builds import parse_interpreter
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
        pythons = [str(parse_interpreter(name)) for name in self.pythons if name != "all"]
        chosen = matching(cells, self.only)
        if pythons and "all" not in self.pythons:
            chosen = [cell for cell in chosen if any(map(cell.python.answers_to, pythons))]
            if not chosen:
                raise SettingsError(f"no cell is for Python {', '.join(pythons)}")
        return [cell for cell in shard(chosen, *self.shard) if self.among is None or cell.name in self.among]

    def to_run(self, cells: Sequence[Cell]) -> list[Cell]:
        """A run that would build nothing is refused, or it would pass without having shown anything."""
        chosen = self.apply(cells)
        if any(cell.job for cell in chosen):
            return chosen
        if self.shard != (1, 1) and any(cell.job for cell in replace(self, shard=(1, 1)).apply(cells)):
            message = f"shard {self.shard[0]}/{self.shard[1]} has no cell to run: there are more shards than work"
            raise SettingsError(message, hint="use fewer shards; `truewheel ci list --shard` shows each one's cells")
        message = f"there is nothing to run: only a CI service can build {', '.join(cell.name for cell in chosen)}"
        raise SettingsError(message, hint="choose a hermetic cell, or use `truewheel ci export`")


class LastResults(msgspec.Struct):
    """Of the cells of a matrix, over all the runs that wrote to one folder of reports."""

    version: int
    matrix: str
    # Those that have not passed.
    cells: list[str]
    passed: list[str] = []


def last_results(reports: Path, matrix: Matrix) -> LastResults | None:
    """Nothing, if this matrix has not run there."""
    try:
        earlier = msgspec.json.decode((reports / _UNFINISHED).read_bytes(), type=LastResults)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    return earlier if earlier.matrix == clean(matrix.path.stem) else None


def plan_of(cells: Sequence[Cell]) -> RunPlan:
    return RunPlan(
        [cell.job for cell in cells if cell.job],
        may_fail={cell.name for cell in cells if cell.may_fail},
        not_run=[cell.name for cell in cells if not cell.job],
    )


def run_matrix(
    matrix: Matrix, choice: Choice, options: Options, out: Path, reports: Path, observer: Observer, flags: Sequence[str]
) -> Run:
    """`flags` are those of this command that a rerun of one cell needs too."""

    last = last_results(reports, matrix) or LastResults(1, clean(matrix.path.stem), [])
    waiting, passed = set(last.cells), set(last.passed)

    def plan(project: Project) -> RunPlan:
        cells = choice.to_run(whole := plan_cells(matrix, project, tests=options.tests, above=options.layers))
        waiting.intersection_update(cell.name for cell in whole)
        waiting.update(cell.name for cell in cells if cell.job)
        stacks = {cell.name: cell.stack for cell in cells}

        def advice(result: JobResult) -> dict[str, str]:
            only = [word for name in (result.job.name, *result.serves) for word in ("--only", name)]
            rerun = shlex.join(["truewheel", "ci", "run", matrix.reference, *flags, *only])
            return {"rerun": rerun} | next_commands(result, options, project, stacks[result.job.name])

        return replace(plan_of(cells), advice=advice)

    run = build_wheels(options, out, reports, observer, plan)
    now = {name for name, outcome in run.outcomes().items() if outcome == "passed"}
    if run.failure and not run.jobs:
        # It may have stopped before it knew its cells, and no earlier pass may speak for it.
        passed.clear()
    waiting -= now
    with replacing(reports / _UNFINISHED) as partial:
        results = LastResults(1, last.matrix, sorted(waiting), sorted((passed | now) - waiting))
        partial.write_bytes(msgspec.json.encode(results))
    markdown.write(run, matrix.path.stem, reports / "summary.md")
    return run
