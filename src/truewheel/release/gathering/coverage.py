"""The gate `cells` for gathered wheels: which cells each one is for, which are missing, and which wheels are strays."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from truewheel.audit.findings import Finding
from truewheel.ci.cells import Cell
from truewheel.plan.jobs import Job
from truewheel.platforms.builds import Build, parse_identifier
from truewheel.release import archives
from truewheel.release.gathering.oldest import Oldest, SystemVersion, needed_by, system_name
from truewheel.release.gathering.tags import installs_on, interpreter_of, system_of, tags_of
from truewheel.release.manifest import Gathered


class Coverage:
    def __init__(self, wheels: Mapping[Path, str], handed: Sequence[Cell], jobs: Sequence[Job]) -> None:
        """`wheels` has the Requires-Python of each."""
        self._wheels, self._handed, self._jobs = wheels, handed, jobs
        self._covered = {wheel: self._cells_of(wheel) for wheel in wheels}

    def _serves(self, wheel: Path, build: Build, *, on_any_arch: bool = False) -> bool:
        def fits(platform: str, arch: str) -> bool:
            return platform == build.platform and (on_any_arch or arch == build.arch)

        tags = (tag for tag in tags_of(wheel) if fits(*system_of(tag.platform)))
        return any(installs_on(tag, build.interpreter.abi, self._wheels[wheel]) for tag in tags)

    def _cells_of(self, wheel: Path) -> list[tuple[Cell, Build | None]]:
        found = [(cell, build) for cell in self._handed for build in cell.builds if self._serves(wheel, build)]
        # maturin adds the tag of each half to a universal wheel's name, which makes it no wheel of those cells.
        universal = [(cell, build) for cell, build in found if build.arch == "universal2"]
        # A cell without `archs` gives whatever its runner builds.
        open_ = (cell for cell in self._handed if cell.name != cell.builds[0].identifier)
        return [*(universal or found)] or [
            (cell, None) for cell in open_ if self._serves(wheel, cell.builds[0], on_any_arch=True)
        ]

    def describe(self, wheel: Path) -> Gathered:
        cells = list(dict.fromkeys(cell.name for cell, _ in self._covered[wheel]))
        return Gathered(wheel.name, cells, has_tests=bool(cells) and not self._untested(wheel))

    def _untested(self, wheel: Path) -> list[str]:
        pairs = self._covered[wheel]
        return list(dict.fromkeys(cell.name for cell, build in pairs if (build or cell.builds[0]) in cell.untested))

    def missing(self, *, is_gathering: bool) -> Iterator[Finding]:
        covered = {build for pairs in self._covered.values() for _, build in pairs}
        for cell in self._handed:
            if not (lacking := [build.identifier for build in cell.builds if build not in covered]):
                continue
            what = "" if lacking == [cell.name] else f" for {', '.join(lacking)}"
            why = f"is missing: no wheel was gathered{what}"
            why = why if is_gathering else "would be missing: only cibuildwheel builds it"
            hint = "give --gather the wheels that cibuildwheel built; to release without a cell, "
            hint += """set the like of waive = ["cells:NAME"] in the policy"""
            yield Finding("cells", "", f"the cell {cell.name} {why}", hint, cell.name)

    def strays(self, matrix: str) -> Iterator[Finding]:
        """Without a `matrix`, nothing says which wheels other platforms should have, so all of theirs are taken."""
        unlisted = []
        for wheel in (wheel for wheel, cells in self._covered.items() if not cells):
            platforms = {tag.platform for tag in tags_of(wheel)}
            waiver = f"""to release it anyway, set waive = ["cells:*-{wheel.name.rpartition("-")[2]}"] in the policy"""
            if platforms == {"any"}:
                yield Finding("cells", wheel.name, "it is pure Python, and every cell is for native code", waiver)
            elif not any(system_of(it)[0] for it in platforms):
                hint = "have auditwheel repair it" if min(platforms).startswith("linux_") else waiver
                yield Finding("cells", wheel.name, f"no cell can be for the platform {min(platforms)}", hint)
            elif job := next((it for it in self._jobs if self._serves(wheel, parse_identifier(it.identifier))), None):
                hint = "remove it; a hermetic cell is gathered as the folder that `truewheel release --only` writes"
                yield Finding("cells", wheel.name, f"it is a loose wheel for the hermetic cell {job.name}", hint)
            else:
                unlisted.append(wheel)
        if matrix:
            hint = f"remove it or, if it belongs to the release, add to 'include' in {matrix}: {_entries(unlisted)}"
            yield from (Finding("cells", it.name, "it is for no cell of the matrix", hint) for it in unlisted)
        elif unlisted:
            hint = f"give --matrix one that has: include = [{_entries(unlisted)}]"
            message = "there is no matrix, so nothing shows that the gathered wheels are all there"
            yield Finding("cells", "", message, hint, warning=True)

    def too_new(self, oldest: Oldest) -> Iterator[Finding]:
        """Of the wheels that cover a build, one must install on the oldest system that its cell asks for."""
        needs: dict[tuple[str, Build], list[tuple[SystemVersion, Path]]] = {}
        for wheel, pairs in self._covered.items():
            for cell, build in pairs:
                if build and (cell.name, build) in oldest:
                    own = (it.platform for it in tags_of(wheel))
                    versions = [needed_by(it) for it in own if system_of(it) == (build.platform, build.arch)]
                    needs.setdefault((cell.name, build), []).append((min(versions), wheel))
        for (name, build), found in needs.items():
            (version, wheel), asked = min(found), oldest[name, build]
            if version > asked.version:
                theirs, ours = (system_name(build.platform, it) for it in (version, asked.version))
                hint = f"gather the wheel that its cell builds or, to leave older systems behind, set {asked.key}"
                yield Finding("wheel-tags", wheel.name, f"it needs {theirs}, and its cell asks for {ours}", hint, name)

    def rivals(self) -> Iterator[Finding]:
        """Some projects do release wheels for two versions of a system, but a cell gives only one."""
        first: dict[object, Path] = {}
        for wheel, pairs in self._covered.items():
            abis = frozenset((tag.interpreter, tag.abi) for tag in tags_of(wheel))
            others = {first.setdefault((build, abis), wheel) for _, build in pairs if build} - {wheel}
            if others:
                message, hint = f"{min(others).name} is for the same cell", "one may be left from an earlier build"
                yield Finding("cells", wheel.name, message, hint, warning=True)

    def untested(self, *, is_required: bool) -> Iterator[Finding]:
        """How the tests went is not known here. cibuildwheel gives no wheel whose tests fail."""
        hint = "set 'test-command', and see whether 'test-skip' names the cell"
        for wheel, pairs in self._covered.items():
            if not pairs and is_required:
                yield Finding("tests", wheel.name, "it was gathered, and no cell says that it has tests")
            for name in self._untested(wheel):
                message = "it was gathered, and its cell has no tests"
                yield Finding("tests", wheel.name, message, hint, name, warning=not is_required)


def spare_copies(wheels: Sequence[Path], handed: Sequence[Cell]) -> list[Path]:
    """Where each of several cells gave the one wheel that serves them all: all copies but the first cell's.

    A pipeline cannot always tell beforehand that a wheel will have no ABI, and then runs such cells apart. The folders
    show that, since they are named after the cells. The copies must hold the same files, as each cell tested its own.
    """
    spares: list[Path] = []
    for name, count in Counter(wheel.name for wheel in wheels).items():
        copies = [wheel for wheel in wheels if wheel.name == name]
        cells = Coverage({copies[0]: ""}, handed, []).describe(copies[0]).cells if count > 1 else []
        own = {cell: it for cell in cells for it in copies if f"-{it.parent.name}".endswith(f"-{cell}")}
        if len(own) == count and all(_contents(it) == _contents(copies[0]) for it in copies):
            spares += list(own.values())[1:]
    return spares


def _contents(wheel: Path) -> dict[str, tuple[str, str]]:
    """Without the times and the order of its members, which RECORD has too."""
    found = archives.digests(wheel).items()
    return {it.name: (it.mode, sha256) for it, sha256 in found if sha256 and not it.name.endswith(".dist-info/RECORD")}


def _entries(wheels: Sequence[Path]) -> str:
    """Those of `include` whose cells give just these wheels."""
    pythons: dict[tuple[str, str], set[str]] = {}
    for wheel in wheels:
        tag = max(tags_of(wheel), key=lambda tag: (tag.platform.endswith("universal2"), system_of(tag.platform)))
        pythons.setdefault(system_of(tag.platform), set()).update(filter(None, [interpreter_of(tag)]))
    archs: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for (platform, arch), names in sorted(pythons.items()):
        archs.setdefault((platform, tuple(sorted(names))), []).append(arch)
    rows = ({"platform": platform, "archs": it, "python": names} for (platform, names), it in archs.items())
    return ", ".join(f"{{ {', '.join(f'{key} = {json.dumps(it)}' for key, it in row.items() if it)} }}" for row in rows)
