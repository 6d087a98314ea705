"""From a matrix to its cells, and choosing among them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from truewheel.ci.matrix import Entry, Matrix, Stack
from truewheel.errors import SettingsError, suggest
from truewheel.plan import stack as settings_stack
from truewheel.plan.jobs import Job, job_name, plan_jobs
from truewheel.pythons import Python, parse_python
from truewheel.settings.configs import config_name
from truewheel.settings.layers import Layer
from truewheel.source.project import Project

_DEFAULT_STACK = ("release",)


@dataclass(frozen=True)
class Cell:
    name: str
    stack: Stack
    python: Python
    may_fail: bool
    # Either a job, or a platform that only plain cibuildwheel can build for.
    job: Job | None
    platform: str = ""


def plan_cells(matrix: Matrix, project: Project, *, tests: bool = True, above: Sequence[Layer] = ()) -> list[Cell]:
    cells: dict[str, Cell] = {}
    unused = {*(entry.origin for entry in (*matrix.exclude, *matrix.allow_failure))}

    def is_among(entries: Sequence[Entry], name: str, stack: Stack, python: Python, platform: str) -> bool:
        matching = [entry.origin for entry in entries if _matches(entry, name, stack, python, platform)]
        unused.difference_update(matching)
        return bool(matching)

    # With only `include`, there is nothing to cross.
    crossed = [matrix.cross] if matrix.cross.stacks or matrix.cross.pythons or not matrix.include else []
    entries: dict[str, list[Entry]] = {}
    for entry in (*crossed, *matrix.include):
        for name, stack, python in _combinations(entry, matrix.cross, project):
            # An `include` that names its Python is meant, whatever `exclude` says.
            is_meant = entry is not matrix.cross and bool(entry.pythons) and "all" not in entry.pythons
            if is_among(matrix.exclude, name, stack, python, entry.platform) and not is_meant:
                continue
            key = (_plain(stack), python, entry.platform)
            cell = next((it for it in cells.values() if (_plain(it.stack), it.python, it.platform) == key), None)
            if not cell and name in cells:
                raise SettingsError(f"{entry.origin}: two different stacks of configs would both be called {name}")
            cell = cell or Cell(name, stack, python, False, None, entry.platform)
            cells[cell.name] = cell
            entries.setdefault(cell.name, [matrix.cross]).append(entry)
    for name, cell in cells.items():
        is_allowed = is_among(matrix.allow_failure, name, cell.stack, cell.python, cell.platform)
        layers = [*(entry.settings for entry in entries[name]), *above]
        jobs = [] if cell.platform else plan_jobs(project, cell.stack, [str(cell.python)], tests=tests, above=layers)
        may_fail = is_allowed or any(entry.may_fail for entry in entries[name])
        cells[name] = replace(cell, may_fail=may_fail, job=next(iter(jobs), None))
    if unused:
        raise SettingsError(f"{min(unused)} matches no cell", hint=f"the cells are: {', '.join(cells)}")
    if not cells:
        raise SettingsError(f"{matrix.path}: 'exclude' leaves no cell")
    _check_outputs(list(cells.values()), matrix)
    # An abi3 wheel is built on a stack's oldest Python, whose job must therefore come first.
    stacks = list(dict.fromkeys((cell.stack, cell.platform) for cell in cells.values()))
    return sorted(cells.values(), key=lambda cell: (stacks.index((cell.stack, cell.platform)), cell.python))


def _combinations(entry: Entry, cross: Entry, project: Project) -> Iterator[tuple[str, Stack, Python]]:
    names = entry.pythons or cross.pythons
    for stack in [_DEFAULT_STACK] if entry.platform else entry.stacks or cross.stacks or [_DEFAULT_STACK]:
        try:
            target = settings_stack.Stack(project, stack).resolve().settings.target
            pythons = [parse_python(name) for name in names if name != "all"]
            if len(pythons) < len(names) or not names:
                pythons += [job.python for job in plan_jobs(project, stack, ["all"] * bool(names), tests=False)]
        except SettingsError as error:
            error.message = f"{entry.origin}: {error.message}"
            raise
        for python in pythons:
            own = job_name(python, target, tuple(map(config_name, stack)))
            yield f"{python.abi}-{entry.platform}" if entry.platform else own, stack, python


def _plain(stack: Stack) -> Stack:
    """`release` is beneath every stack, whether or not that begins by naming it."""
    return stack[1:] if stack[0] == "release" else stack


def _matches(entry: Entry, name: str, stack: Stack, python: Python, platform: str) -> bool:
    if entry.glob:
        return fnmatchcase(name, entry.glob)
    is_stack = not entry.stacks or (not platform and _plain(stack) in map(_plain, entry.stacks))
    is_python = not entry.pythons or not {"all", str(python)}.isdisjoint(entry.pythons)
    return is_stack and is_python and entry.platform in ("", platform)


def _check_outputs(cells: Sequence[Cell], matrix: Matrix) -> None:
    writers: dict[object, str] = {}
    for job in (cell.job for cell in cells if cell.job):
        wheel = (job.python, job.settings.target, job.settings.glibc, job.label)
        if (other := writers.setdefault(wheel, job.name)) != job.name:
            message = f"{matrix.path}: {other} and {job.name} would write the same wheel"
            raise SettingsError(message, hint="give one of their configs a 'label'")


def matching(cells: Sequence[Cell], globs: Collection[str]) -> list[Cell]:
    for glob in globs:
        if not any(fnmatchcase(cell.name, glob) for cell in cells):
            raise SettingsError(f"no cell matches '{glob}'", hint=suggest(glob, [cell.name for cell in cells]))
    return [cell for cell in cells if not globs or any(fnmatchcase(cell.name, glob) for glob in globs)]


def shard(cells: Sequence[Cell], number: int, count: int) -> list[Cell]:
    """Cells are dealt out in turn, except that those which may share an abi3 wheel stay together."""
    units: dict[object, int] = {}

    def unit(cell: Cell) -> int:
        return units.setdefault(cell.stack if cell.job and cell.job.may_share_wheel else cell.name, len(units))

    return [cell for cell in cells if unit(cell) % count == number - 1]


def with_provider(cell: Cell, cells: Sequence[Cell]) -> list[Cell]:
    """The cell, after the one whose abi3 wheel it may be tested with."""
    sharing = [it for it in cells if it.stack == cell.stack and it.job and it.job.may_share_wheel]
    return [sharing[0], cell] if cell in sharing[1:] else [cell]
