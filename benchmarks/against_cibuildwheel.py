"""Time truewheel beside cibuildwheel, and print the table that docs/reference/performance.md holds.

Both build in Docker with the same compiler, flags and Pythons, offline and without tests. cibuildwheel's repair is off,
and its image holds only the compiler, the Pythons and a shell. It installs with uv, and reads the image's parts from
the store, so that the engine's storage driver costs it nothing. Images, toolchains and requirements are at hand.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec
import uv

from common import TRUEWHEEL, download_sdist, edit, make_cold, print_table, read_corpus, timed, unpack, write_config
from truewheel.commands.image import make_image
from truewheel.fetch.conda_forge import CondaForge
from truewheel.fetch.pypi import PyPI
from truewheel.guest import paths
from truewheel.locks import toolchains
from truewheel.locks.model import ProjectLock, read_record
from truewheel.observer import Observer
from truewheel.pipeline.options import Options
from truewheel.sandbox.interface import Root, Tree
from truewheel.store.disk import Store

_RUNTIME = Path(__file__).parents[1] / "src/runtime"
_PROJECTS = ("markupsafe", "kiwisolver", "contourpy", "tapegrad")
_ONE, _FIVE = ("3.12",), ("3.10", "3.11", "3.12", "3.13", "3.14")
_TARGETS = {
    ("kiwisolver", "one cold wheel"): 1.9,
    ("kiwisolver", "`py/src/term.cpp` edited"): 4,
    ("kiwisolver", "a Python file edited"): 8,
    ("kiwisolver", "nothing changed"): 60,
    ("kiwisolver", "five Pythons, cold"): 2.2,
    ("kiwisolver", "aarch64, cold"): 20,
    ("contourpy", "one cold wheel"): 1.05,
}
_STACKS = {"x86_64": "release", "aarch64": "cross-compile"}


def with_emulated_compiler(root: Root) -> Root:
    """As in a manylinux image for aarch64, the compiler too is an aarch64 program."""
    store, cross = Store(Observer()), toolchains.read_lock("gcc-aarch64")
    spec = msgspec.structs.replace(cross.spec, platform="linux-aarch64", glibc="2.17")
    lock = CondaForge(store).resolve((cross.name, spec))
    emulated = Tree(CondaForge(store).fetch(lock), paths.part(cross.name))
    return replace(root, parts=tuple(emulated if part.at == emulated.at else part for part in root.parts))


@dataclass
class Contest:
    source: Path
    scratch: Path
    pythons: tuple[str, ...] = _ONE
    target: str = "x86_64"

    def prepare(self) -> None:
        """truewheel's lock names the requirements, and both tools get those very files."""
        self.config = write_config(
            self.scratch / "untested.toml", {"test-command": "", "extends": _STACKS[self.target]}
        )
        self.flags = [f"--config={self.config}", f"--python={','.join(self.pythons)}", "--sandbox=docker"]
        timed([*TRUEWHEEL, "lock", str(self.source), *self.flags])
        lock = read_record(self.source / "truewheel.lock", ProjectLock)
        (self.source / "truewheel.lock").unlink()
        (self.scratch / "links").mkdir(exist_ok=True)
        for pin in (pin for resolution in lock.resolutions for pin in resolution.files):
            shutil.copy(PyPI(Store(Observer())).fetch(pin), self.scratch / "links" / pin.file)
        options = Options(self.source, (self.config,), self.pythons)
        self.image, _ = make_image(options, "truewheel:benchmark", None, Observer(), self._slimmed)
        # The images in which wheels are loaded.
        (tiny := self.scratch / "tiny").mkdir(exist_ok=True)
        timed(
            [*TRUEWHEEL, "build", str(download_sdist(read_corpus()["markupsafe"], tiny)), *self.flags, f"--out={tiny}"]
        )

    def _slimmed(self, root: Root) -> Root:
        """Meson's projects keep the part that has ninja."""
        root = with_emulated_compiler(root) if self.target != "x86_64" else root
        is_needed = (self.source / "meson.build").exists() or (self.source / "CMakeLists.txt").exists()
        self.parts = tuple(it for it in root.parts if is_needed or it.at != paths.part("tools"))
        return replace(root, parts=self.parts)

    def ours_cold(self) -> float:
        make_cold(self.source)
        return self.ours()

    def ours(self) -> float:
        return timed([*TRUEWHEEL, "build", str(self.source), *self.flags, f"--out={self.scratch / 'ours'}"])

    def theirs(self) -> float:
        create = f"--network=none --volume={self.scratch / 'links'}:/links:ro"
        create += f" --volume={uv.find_uv_bin()}:/usr/local/bin/uv:ro --env=UV_OFFLINE=1 --env=UV_FIND_LINKS=/links"
        create += "".join(f" --volume={it.path}:{it.at}:ro" for it in self.parts if it.at != "/")
        create += " --env=PIP_NO_INDEX=1 --env=PIP_FIND_LINKS=/links"
        variables = {
            "CIBW_BUILD": " ".join(f"cp{python.replace('.', '')}-manylinux_{self.target}" for python in self.pythons),
            "CIBW_ARCHS": self.target,
            f"CIBW_MANYLINUX_{self.target.upper()}_IMAGE": self.image,
            "CIBW_CONTAINER_ENGINE": f"docker; create_args: {create}; disable_host_mount: true",
            # This uv is for x86-64.
            "CIBW_BUILD_FRONTEND": "build[uv]" if self.target == "x86_64" else "build",
            "CIBW_TEST_SKIP": "*",
            "CIBW_REPAIR_WHEEL_COMMAND": "",
            "CIBW_AUDIT_COMMAND": "",
        }
        os.chdir(self.source)
        return timed([sys.executable, "-m", "cibuildwheel", f"--output-dir={self.scratch / 'theirs'}"], variables)

    def ours_after_edit(self, name: str) -> float:
        edit(self.source / name)
        return self.ours()


def row(name: str, work: str, theirs: list[float], ours: list[float]) -> list[str]:
    ratio = statistics.median(their / our for their, our in zip(theirs, ours, strict=True))
    times = [f"{statistics.median(theirs):.1f} s", f"{statistics.median(ours):.2f} s"]
    result = [name, work, *times, f"{ratio:.{2 if ratio < 10 else 0}f}", str(_TARGETS.get((name, work), ""))]
    print(*result, sep=", ", file=sys.stderr)
    return result


def race(name: str, contest: Contest, works: dict[str, Callable[[], float]], repeats: int) -> list[list[str]]:
    """cibuildwheel does the same work whatever has changed, so one of its builds is the peer of each of ours."""
    contest.prepare()
    theirs: list[float] = []
    ours: dict[str, list[float]] = {work: [] for work in works}
    for _ in range(repeats):
        theirs.append(contest.theirs())
        for work, measure in works.items():
            ours[work].append(measure())
    return [row(name, work, theirs, times) for work, times in ours.items()]


def measure(name: str, chosen: list[str], repeats: int, scratch: Path) -> list[list[str]]:
    source = Path(shutil.copytree(_RUNTIME, scratch / name)) if name == "tapegrad" else unpack(name, scratch)
    one = Contest(source, scratch)
    works: dict[str, Callable[[], float]] = {"one cold wheel": one.ours_cold}
    if name != "kiwisolver":
        return race(name, one, works, repeats)

    rows = []
    if "one" in chosen:
        works["`py/src/term.cpp` edited"] = partial(one.ours_after_edit, "py/src/term.cpp")
        works["a Python file edited"] = partial(one.ours_after_edit, "py/kiwisolver/__init__.py")
        rows += race(name, one, works | {"nothing changed": one.ours}, repeats)
    if "five" in chosen:
        five = Contest(source, scratch, _FIVE)
        rows += race(name, five, {"five Pythons, cold": five.ours_cold}, repeats)
    if "aarch64" in chosen:
        cross = Contest(source, scratch, target="aarch64")
        rows += race(name, cross, {"aarch64, cold": cross.ours_cold}, repeats)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(_PROJECTS)}; all by default")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", action="append", choices=["one", "five", "aarch64"], help="of kiwisolver's builds")
    args = parser.parse_args()
    if unknown := set(args.names) - set(_PROJECTS):
        parser.error(f"there is no project {', '.join(sorted(unknown))}")
    rows = []
    for name in args.names or _PROJECTS:
        with tempfile.TemporaryDirectory() as scratch:
            rows += measure(name, args.only or ["one", "five", "aarch64"], args.repeats, Path(scratch))
            os.chdir("/")
    print_table(["Project", "Work", "cibuildwheel", "truewheel", "Times faster", "Target"], rows)


if __name__ == "__main__":
    main()
