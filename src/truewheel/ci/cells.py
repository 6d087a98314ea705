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


class _Entries:
    """Of `exclude` or `allow-failure`, filed by what they name, so that a cell is not compared with all of them."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.unused = {entry.origin for entry in entries}
        self._filed: dict[object, list[Entry]] = {}
        for entry in entries:
            is_name = entry.glob and not set("*?[").intersection(entry.glob)
            keys: list[object] = [entry.glob] if is_name else [*map(_plain, entry.stacks)]
            for key in keys or [None]:
                self._filed.setdefault(key, []).append(entry)

    def match(self, cell: Cell) -> bool:
        near = (entry for key in (cell.name, _plain(cell.stack), None) for entry in self._filed.get(key, ()))
        matching = [entry.origin for entry in near if _matches(entry, cell)]
        self.unused.difference_update(matching)
        return bool(matching)


def plan_cells(matrix: Matrix, project: Project, *, tests: bool = True, above: Sequence[Layer] = ()) -> list[Cell]:
    excluded, allowed = _Entries(matrix.exclude), _Entries(matrix.allow_failure)
    cells: dict[str, Cell] = {}
    alike: dict[object, Cell] = {}
    entries: dict[str, list[Entry]] = {}
    has_default = not (matrix.cross.stacks or matrix.cross.pythons)
    for entry in (matrix.cross, *matrix.include):
        try:
            combinations = list(_combinations(entry, matrix.cross, project))
        except SettingsError:
            # The default Python is only the running one, which the project need not support.
            if entry is matrix.cross and has_default and any(it.pythons and not it.platform for it in matrix.include):
                continue
            raise
        for new in combinations:
            # An `include` that names its Python is meant, whatever `exclude` says.
            is_meant = entry is not matrix.cross and bool(entry.pythons) and "all" not in entry.pythons
            if excluded.match(new) and not is_meant:
                continue
            cell = alike.setdefault((_plain(new.stack), new.python, new.platform), new)
            if cells.setdefault(cell.name, cell) is not cell:
                raise SettingsError(f"{entry.origin}: two different stacks of configs would both be called {new.name}")
            entries.setdefault(cell.name, []).append(entry)
    for name, cell in cells.items():
        layers = [*(entry.settings for entry in (matrix.cross, *entries[name])), *above]
        jobs = [] if cell.platform else plan_jobs(project, cell.stack, [str(cell.python)], tests=tests, above=layers)
        may_fail = allowed.match(cell) or any(entry.may_fail for entry in entries[name])
        cells[name] = replace(cell, may_fail=may_fail, job=next(iter(jobs), None))
    if has_default:
        # A default cell gives way to an included one that writes the same wheel.
        defaults = {name for name in cells if entries[name] == [matrix.cross]}
        taken = {_wheel(cell.job) for name, cell in cells.items() if cell.job and name not in defaults}
        cells = {
            name: it for name, it in cells.items() if not (name in defaults and it.job and _wheel(it.job) in taken)
        }
    if unused := excluded.unused | allowed.unused:
        raise SettingsError(f"{min(unused)} matches no cell", hint=f"the cells are: {', '.join(cells)}")
    if not cells:
        raise SettingsError(f"{matrix.path}: 'exclude' leaves no cell")
    _check_outputs(list(cells.values()), matrix)
    # An abi3 wheel is built on a stack's oldest Python, whose job must therefore come first.
    order: dict[object, int] = {}
    for cell in cells.values():
        order.setdefault((cell.stack, cell.platform), len(order))
    return sorted(cells.values(), key=lambda cell: (order[cell.stack, cell.platform], cell.python))


def _combinations(entry: Entry, cross: Entry, project: Project) -> Iterator[Cell]:
    names = entry.pythons or cross.pythons
    for stack in [_DEFAULT_STACK] if entry.platform else entry.stacks or cross.stacks or [_DEFAULT_STACK]:
        try:
            target = settings_stack.Stack(project, stack).resolve().settings.target
            pythons = [parse_python(name) for name in names if name != "all"]
            if len(pythons) < len(names) or not names:
                pythons += [job.python for job in plan_jobs(project, stack, ["all"] if names else [], tests=False)]
        except SettingsError as error:
            error.message = f"{entry.origin}: {error.message}"
            raise
        for python in pythons:
            own = job_name(python, target, tuple(map(config_name, stack)))
            name = f"{python.abi}-{entry.platform}" if entry.platform else own
            yield Cell(name, stack, python, False, None, entry.platform)


def _plain(stack: Stack) -> Stack:
    """`release` is beneath every stack, whether or not that begins by naming it."""
    return stack[1:] if stack[0] == "release" else stack


def _matches(entry: Entry, cell: Cell) -> bool:
    if entry.glob:
        return fnmatchcase(cell.name, entry.glob)
    is_stack = not entry.stacks or (not cell.platform and _plain(cell.stack) in map(_plain, entry.stacks))
    is_python = not entry.pythons or not {"all", str(cell.python)}.isdisjoint(entry.pythons)
    return is_stack and is_python and entry.platform in ("", cell.platform)


def _wheel(job: Job) -> object:
    return job.python, job.target, job.label


def _check_outputs(cells: Sequence[Cell], matrix: Matrix) -> None:
    writers: dict[object, str] = {}
    for job in (cell.job for cell in cells if cell.job):
        if (other := writers.setdefault(_wheel(job), job.name)) != job.name:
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

    # Those that run here come first, so that no shard is left with only the others while another has two.
    for cell in sorted(cells, key=lambda cell: not cell.job):
        unit(cell)
    return [cell for cell in cells if unit(cell) % count == number - 1]


def with_providers(cells: Sequence[Cell]) -> dict[str, list[Cell]]:
    """By name, each cell after the one whose abi3 wheel it may be tested with."""
    providers: dict[Stack, Cell] = {}
    found = {}
    for cell in cells:
        provider = providers.setdefault(cell.stack, cell) if cell.job and cell.job.may_share_wheel else cell
        found[cell.name] = [cell] if provider is cell else [provider, cell]
    return found
