"""A matrix's cells, and choosing among them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from truewheel.ci.handover import Handover
from truewheel.ci.matrix import Stack
from truewheel.errors import SettingsError, suggest
from truewheel.plan.jobs import Job
from truewheel.platforms.builds import Build, Interpreter


@dataclass(frozen=True)
class Cell:
    name: str
    stack: Stack
    # The wheels that it gives, which are all for one platform and interpreter.
    builds: tuple[Build, ...]
    # Either truewheel builds it, or plain cibuildwheel does.
    job: Job | None = None
    handover: Handover | None = None
    may_fail: bool = False
    may_share_wheel: bool = False
    # A runner's labels. Without any, a pipeline chooses.
    runs_on: tuple[str, ...] = ()
    # The builds for which cibuildwheel runs no tests.
    untested: tuple[Build, ...] = ()

    @property
    def python(self) -> Interpreter:
        return self.builds[0].interpreter

    @property
    def platform(self) -> str:
        return self.builds[0].platform

    @property
    def is_retested(self) -> bool:
        return self.job is not None and self.job.target.is_imitated

    @property
    def wheels(self) -> list[str]:
        """cibuildwheel's identifier of each, with any label."""
        label = f"+{self.job.label}" if self.job and self.job.label else ""
        return [build.identifier + label for build in self.builds]

    @property
    def series(self) -> object:
        """It is equal for the cells that differ only in their Python."""
        return self.stack, self.handover is None, tuple((build.platform, build.arch) for build in self.builds)


def matching(cells: Sequence[Cell], globs: Collection[str]) -> list[Cell]:
    for glob in globs:
        if not any(fnmatchcase(cell.name, glob) for cell in cells):
            raise SettingsError(f"no cell matches '{glob}'", hint=suggest(glob, [cell.name for cell in cells]))
    return [cell for cell in cells if not globs or any(fnmatchcase(cell.name, glob) for glob in globs)]


def units(cells: Sequence[Cell]) -> list[list[Cell]]:
    """Cells that must run together, since they may share an abi3 wheel. The oldest Python comes first."""
    found: dict[object, list[Cell]] = {}
    for cell in cells:
        key = repr((cell.series, cell.handover, cell.handover and cell.runs_on)) if cell.may_share_wheel else cell.name
        found.setdefault(key, []).append(cell)
    return list(found.values())


def shard(cells: Sequence[Cell], number: int, count: int) -> list[Cell]:
    # Those that run here come first, so that no shard is left with only the others while another has two.
    dealt = sorted(units(cells), key=lambda unit: not unit[0].job)[number - 1 :: count]
    names = {cell.name for unit in dealt for cell in unit}
    return [cell for cell in cells if cell.name in names]


def with_providers(cells: Sequence[Cell]) -> dict[str, list[Cell]]:
    """By name, each cell after the one whose abi3 wheel it may be tested with."""
    return {cell.name: [cell] if cell is unit[0] else [unit[0], cell] for unit in units(cells) for cell in unit}
