"""From a matrix to its cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property

from truewheel.ci.cells import Cell
from truewheel.ci.handover import Handovers
from truewheel.ci.matrix import Entry, Matrix, Stack
from truewheel.errors import SettingsError
from truewheel.plan import stack as settings_stack
from truewheel.plan.jobs import job_name, plan_jobs
from truewheel.platforms import ARCHITECTURES, BUILD_MACHINE, NEWEST, machines_for
from truewheel.platforms.builds import PLATFORMS, Build, Interpreter, expand_archs, find_arch, parse_identifier
from truewheel.pythons import parse_python
from truewheel.settings.configs import config_name
from truewheel.settings.layers import Layer
from truewheel.source.project import Project

_DEFAULT_STACK = ("release",)
_CROSS = "cross-compile"


class _Entries:
    """Of `exclude` or `allow-failure`, filed by what they name, so that a cell is not compared with all of them."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.unused = {entry.origin for entry in entries}
        self._filed: dict[object, list[Entry]] = {}
        for entry in entries:
            is_name = entry.glob and not set("*?[").intersection(entry.glob)
            keys: list[object] = [entry.glob] if is_name else [] if entry.archs else [*map(_plain, entry.stacks)]
            for key in keys or [None]:
                self._filed.setdefault(key, []).append(entry)

    def match(self, cell: Cell) -> bool:
        near = (entry for key in (cell.name, _plain(cell.stack), None) for entry in self._filed.get(key, ()))
        matching = [entry.origin for entry in near if _matches(entry, cell)]
        self.unused.difference_update(matching)
        return bool(matching)


def plan_cells(matrix: Matrix, project: Project, *, tests: bool = True, above: Sequence[Layer] = ()) -> list[Cell]:
    excluded, allowed = _Entries(matrix.exclude), _Entries(matrix.allow_failure)
    expander = _Expander(matrix.cross, project)
    cells: dict[str, Cell] = {}
    alike: dict[object, Cell] = {}
    entries: dict[str, list[Entry]] = {}
    has_default = not (matrix.cross.stacks or matrix.cross.pythons)
    for entry in (matrix.cross, *matrix.include):
        try:
            combinations = expander.cells(entry)
        except SettingsError as error:
            # The default Python is only the running one, which the project need not support.
            if entry is matrix.cross and has_default and any(it.pythons and not it.platform for it in matrix.include):
                continue
            error.message = f"{entry.origin}: {error.message}"
            raise
        for new in combinations:
            # An `include` that names its Python is meant, whatever `exclude` says.
            is_meant = entry is not matrix.cross and bool(entry.pythons) and "all" not in entry.pythons
            # One that multiplies its Pythons by architectures needs a way to leave out a pair.
            if excluded.match(new) and (entry.archs or not is_meant):
                continue
            cell = alike.setdefault((_plain(new.stack), new.builds, bool(entry.platform)), new)
            if cells.setdefault(cell.name, cell) is not cell:
                raise SettingsError(f"{entry.origin}: two different stacks of configs would both be called {new.name}")
            entries.setdefault(cell.name, []).append(entry)
    for name, cell in cells.items():
        may_fail = allowed.match(cell) or any(entry.may_fail for entry in entries[name])
        cells[name] = replace(expander.planned(cell, entries[name], tests, above), may_fail=may_fail)
    if has_default:
        # A default cell gives way to an included one that writes the same wheel.
        defaults = {name for name in cells if entries[name] == [matrix.cross]}
        taken = {wheel for name, cell in cells.items() if name not in defaults for wheel in _outputs(cell)}
        cells = {
            name: it
            for name, it in cells.items()
            if name not in defaults or taken.isdisjoint([*it.wheels, *_outputs(it)])
        }
    if unused := excluded.unused | allowed.unused:
        raise SettingsError(f"{min(unused)} matches no cell", hint=f"the cells are: {', '.join(cells)}")
    if not cells:
        raise SettingsError(f"{matrix.path}: 'exclude' leaves no cell")
    _check_outputs(list(cells.values()), matrix)
    # An abi3 wheel is built on a stack's oldest Python, whose job must therefore come first.
    order: dict[object, int] = {}
    for cell in cells.values():
        order.setdefault(cell.series, len(order))
    return sorted(cells.values(), key=lambda cell: (order[cell.series], cell.python))


@dataclass(frozen=True)
class _Expander:
    cross: Entry
    project: Project

    @cached_property
    def _handovers(self) -> Handovers:
        return Handovers(self.project)

    def cells(self, entry: Entry) -> list[Cell]:
        """Hermetic ones have no job yet."""
        if not entry.platform:
            stacks = entry.stacks or self.cross.stacks or [_DEFAULT_STACK]
            return [cell for stack in stacks for cell in self._hermetic(entry, stack)]
        names = entry.pythons or self.cross.pythons
        names = names or tuple(str(job.python) for job in plan_jobs(self.project, _DEFAULT_STACK, [], tests=False))
        cells = [cell for platform in PLATFORMS[entry.platform] for cell in self._handed(entry, platform, names)]
        for name in entry.pythons or ["all"]:
            if not any(cell.python.answers_to(name) for cell in cells):
                which = "any of the matrix's Pythons" if name == "all" else f"Python {name}"
                where = " ".join([entry.platform, *entry.archs])
                raise SettingsError(f"cibuildwheel has no build for {where} with {which}, or 'skip' leaves it out")
        for arch in entry.archs:
            wanted = expand_archs(cells[0].platform, [arch], entry.runs_on)
            if not any(build.arch in wanted for cell in cells for build in cell.builds):
                raise SettingsError(f"cibuildwheel has no build for {arch} with Python {', '.join(names)}")
        return cells

    def _hermetic(self, entry: Entry, stack: Stack) -> Iterator[Cell]:
        names = entry.pythons or self.cross.pythons
        for configs, layers in _for_each_arch(stack, entry.archs or self.cross.archs):
            settings = settings_stack.Stack(self.project, configs, above=layers).resolve().settings
            # The matrix's architectures are for all its systems, and not each system has all of them.
            if layers and machines_for(settings).target.name not in NEWEST and entry.archs in ((), self.cross.archs):
                continue
            try:
                pythons = [parse_python(name) for name in names if name != "all"]
            except SettingsError as error:
                error.hint += "; an entry of 'include' with platform = \"manylinux\" hands others to cibuildwheel"
                raise
            if len(pythons) < len(names) or not names:
                jobs = plan_jobs(self.project, configs, ["all"] if names else [], tests=False, above=layers)
                pythons += [job.python for job in jobs]
            for python in pythons:
                build = parse_identifier(machines_for(settings).target.identifier(python))
                yield Cell(job_name(python, settings.target, tuple(map(config_name, configs))), configs, (build,))

    def _handed(self, entry: Entry, platform: str, pythons: Sequence[str]) -> Iterator[Cell]:
        entry = self._merged([entry], platform)
        by_python: dict[Interpreter, list[Build]] = {}
        for build in self._handovers.builds(platform, entry, pythons):
            by_python.setdefault(build.interpreter, []).append(build)
        for python, builds in by_python.items():
            first, *others = (self._handovers.of(build, entry) for build in builds)
            is_plain = python.is_cpython and not entry.archs and not entry.cibuildwheel_version
            if is_plain and all(other == first for other in others):
                yield Cell(f"{python.abi}-{platform}", _DEFAULT_STACK, tuple(builds), handover=first)
            else:
                yield from (Cell(build.identifier, _DEFAULT_STACK, (build,), handover=first) for build in builds)

    def _merged(self, entries: Sequence[Entry], platform: str) -> Entry:
        """Of one handed cell. Later ones win."""
        cross, merged = self.cross, entries[-1]
        timeouts = [it.settings for it in (cross, *entries) if "timeout" in it.settings.values]
        versions = [it.cibuildwheel_version for it in (cross, *entries) if it.cibuildwheel_version]
        return replace(
            merged,
            # Other systems have other processors.
            archs=merged.archs or (cross.archs if platform in PLATFORMS["linux"] else ()),
            settings=timeouts[-1] if timeouts else merged.settings,
            cibuildwheel={key: text for it in entries for key, text in it.cibuildwheel.items()},
            cibuildwheel_version=versions[-1] if versions else "",
        )

    def planned(self, cell: Cell, entries: Sequence[Entry], tests: bool, above: Sequence[Layer]) -> Cell:
        labels = [it.runs_on for it in (*([] if cell.handover else [self.cross]), *entries) if it.runs_on]
        cell, build = replace(cell, runs_on=labels[-1] if labels else ()), cell.builds[0]
        if cell.handover:
            entry = self._merged(entries, cell.platform)
            handover, may_share = self._handovers.of(build, entry), self._handovers.may_share_wheel(build, entry)
            untested = tuple(it for it in cell.builds if not self._handovers.runs_tests(it, handover))
            return replace(cell, handover=handover, may_share_wheel=may_share, untested=untested)
        layers = [*(entry.settings for entry in (self.cross, *entries)), *above]
        layers += (
            [_target(*expand_archs(BUILD_MACHINE.family, [build.arch]))]
            if any(entry.archs for entry in (self.cross, *entries))
            else []
        )
        (job,) = plan_jobs(self.project, cell.stack, [str(cell.python)], tests=tests, above=layers)
        return replace(cell, job=job, may_share_wheel=job.may_share_wheel)


def _target(arch: str) -> Layer:
    return Layer("the matrix's 'archs'", {"target": arch})


def _for_each_arch(stack: Stack, names: Sequence[str]) -> Iterator[tuple[Stack, list[Layer]]]:
    archs = list(ARCHITECTURES) if "all" in names else expand_archs("manylinux", names)
    if others := [arch for arch in archs if arch not in ARCHITECTURES]:
        hint = f'add {{ platform = "manylinux", archs = "{others[0]}" }} to \'include\', and cibuildwheel builds it'
        raise SettingsError(f"truewheel has no toolchain for {others[0]}", hint=hint)
    if not archs or _CROSS in stack:
        yield stack, []
    else:
        yield from ((stack if arch == BUILD_MACHINE.arch.name else (*stack, _CROSS), [_target(arch)]) for arch in archs)


def _plain(stack: Stack) -> Stack:
    """`release` is beneath every stack, whether or not that begins by naming it."""
    return stack[1:] if stack[0] == "release" else stack


def _matches(entry: Entry, cell: Cell) -> bool:
    if entry.glob:
        return fnmatchcase(cell.name, entry.glob)
    is_stack = not entry.stacks or (not cell.handover and any(_is_stack(it, entry, cell) for it in entry.stacks))
    is_python = not entry.pythons or any(map(cell.python.answers_to, entry.pythons))
    archs = [find_arch(cell.platform, name) for name in entry.archs]
    is_arch = not archs or all(build.arch in archs for build in cell.builds)
    is_platform = not entry.platform or (bool(cell.handover) and cell.platform in PLATFORMS[entry.platform])
    return is_stack and is_python and is_arch and is_platform


def _is_stack(stack: Stack, entry: Entry, cell: Cell) -> bool:
    return _plain(cell.stack) in map(_plain, [stack, (*stack, _CROSS)] if entry.archs else [stack])


def _outputs(cell: Cell) -> list[object]:
    """Wheels for two versions of glibc have two names, but that of cibuildwheel's image is not known."""
    return [*cell.wheels] if not cell.job else [(cell.wheels[0], cell.job.target)]


def _check_outputs(cells: Sequence[Cell], matrix: Matrix) -> None:
    writers: dict[object, str] = {}
    for cell in sorted(cells, key=lambda cell: not cell.handover):
        if other := next((writers[it] for it in (*cell.wheels, *_outputs(cell)) if it in writers), None):
            hint = "give one of their configs a 'label'" if cell.job else "remove one of them"
            raise SettingsError(f"{matrix.path}: {other} and {cell.name} would write the same wheel", hint=hint)
        writers |= dict.fromkeys(_outputs(cell), cell.name)
