"""Time truewheel beside cibuildwheel, and print the tables that docs/reference/performance.md holds.

Both build in Docker with the same compiler, flags and Pythons, offline and without tests, and both repair. Images,
toolchains and requirements are at hand beforehand.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from common import TRUEWHEEL, download_sdist, make_cold, print_table, read_corpus, timed, write_config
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
        adjust = with_emulated_compiler if self.target != "x86_64" else lambda root: root
        self.image, _ = make_image(options, "truewheel:benchmark", None, Observer(), adjust)
        # The images in which wheels are loaded.
        (tiny := self.scratch / "tiny").mkdir(exist_ok=True)
        timed(
            [*TRUEWHEEL, "build", str(download_sdist(read_corpus()["markupsafe"], tiny)), *self.flags, f"--out={tiny}"]
        )

    def ours_cold(self) -> float:
        make_cold(self.source)
        return self.ours()

    def ours(self) -> float:
        return timed([*TRUEWHEEL, "build", str(self.source), *self.flags, f"--out={self.scratch / 'ours'}"])

    def theirs(self) -> float:
        create = f"--network=none --volume={self.scratch / 'links'}:/links:ro"
        create += " --env=PIP_NO_INDEX=1 --env=PIP_FIND_LINKS=/links"
        variables = {
            "CIBW_BUILD": " ".join(f"cp{python.replace('.', '')}-manylinux_{self.target}" for python in self.pythons),
            "CIBW_ARCHS": self.target,
            f"CIBW_MANYLINUX_{self.target.upper()}_IMAGE": self.image,
            "CIBW_CONTAINER_ENGINE": f"docker; create_args: {create}; disable_host_mount: true",
            "CIBW_BUILD_FRONTEND": "build",
            "CIBW_TEST_SKIP": "*",
        }
        os.chdir(self.source)
        return timed([sys.executable, "-m", "cibuildwheel", f"--output-dir={self.scratch / 'theirs'}"], variables)

    def edit(self, file: Path) -> None:
        file.write_text(f"{file.read_text()}\nlong edited_at_{time.time_ns()};\n")


def unpack(name: str, scratch: Path) -> Path:
    if name == "tapegrad":
        return Path(shutil.copytree(_RUNTIME, scratch / name))
    shutil.unpack_archive(download_sdist(read_corpus()[name], scratch), scratch / name)
    return next((scratch / name).iterdir())


def row(name: str, work: str, theirs: list[float], ours: list[float]) -> list[str]:
    ratio = statistics.median(their / our for their, our in zip(theirs, ours, strict=True))
    result = [name, work, f"{statistics.median(theirs):.1f} s", f"{statistics.median(ours):.2f} s", f"{ratio:.1f}"]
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
    source = unpack(name, scratch)
    one = Contest(source, scratch)
    works: dict[str, Callable[[], float]] = {"one cold wheel": one.ours_cold}
    if name != "kiwisolver":
        return race(name, one, works, repeats)

    def edited() -> float:
        """The mean over the extension's files, since they differ fourfold."""
        times = []
        for file in sorted(source.glob("py/src/*.cpp")):
            one.edit(file)
            times.append(one.ours())
        return statistics.mean(times)

    rows = []
    if "one" in chosen:
        rows += race(name, one, works | {"one `.cpp` file edited": edited, "nothing changed": one.ours}, repeats)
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
    print_table(["Project", "Work", "cibuildwheel", "truewheel", "Times faster"], rows)


if __name__ == "__main__":
    main()
