"""What the corpus run and the build benchmark share."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from truewheel.fetch.pypi import PyPI
from truewheel.locks.model import PythonPin
from truewheel.observer import Observer
from truewheel.source.project import open_project
from truewheel.store.disk import Store

CORPUS = Path(__file__).with_name("corpus.toml")
TRUEWHEEL = (sys.executable, "-m", "truewheel")
# An installed truewheel has its bytecode, which a checkout may lack.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def read_corpus(path: Path = CORPUS) -> dict[str, dict[str, Any]]:
    return {project["name"]: project for project in tomllib.loads(path.read_text(encoding="utf-8"))["project"]}


def download_sdist(project: Mapping[str, Any], folder: Path) -> Path:
    pin = PythonPin(project["name"], project["sdist"], project["sha256"])
    sdist = folder / pin.file
    sdist.write_bytes(PyPI(Store(Observer())).fetch(pin).read_bytes())
    return sdist


def unpack(name: str, scratch: Path) -> Path:
    shutil.unpack_archive(download_sdist(read_corpus()[name], scratch), scratch / name)
    return next((scratch / name).iterdir())


def generated(folder: Path, compiled: int, others: int = 0) -> Path:
    """One module of nearly empty files, so that almost all of its time is overhead."""
    folder.mkdir()
    for number in range(compiled):
        (folder / f"part{number}.c").write_text(f"int part{number};")
    for number in range(others):
        (path := folder / f"data/{number // 100}/{number}.txt").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{number:05}\n" * 400)
    (folder / "setup.py").write_text(
        "import glob, setuptools\n"
        "parts = setuptools.Extension('parts', sorted(glob.glob('*.c')))\n"
        "setuptools.setup(name='generated', packages=[], ext_modules=[parts])"
    )
    return folder


def edit(file: Path) -> None:
    """With a change that reaches the wheel."""
    name = f"edited_at_{time.time_ns()}"
    with file.open("a") as text:
        text.write(f"\n{name} = 1\n" if file.suffix == ".py" else f"\nlong {name};\n")


def write_config(path: Path, settings: Mapping[str, Any]) -> str:
    path.write_text(tomli_w.dumps(settings), encoding="utf-8")
    return str(path)


def build(source: Path, out: Path, *flags: str) -> dict[str, Any]:
    """Build one wheel, and return its job's entry in run.json."""
    done = subprocess.run([*TRUEWHEEL, "build", source, "--out", out, *flags], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[done.stderr.find("error: ") :])
    job: dict[str, Any] = json.loads((out / ".reports/run.json").read_bytes())["jobs"][0]
    return job


def make_cold(source: Path) -> None:
    """The next build finds no result and an empty compiler cache, and pays for filling it, as a first build does."""
    (source / "BENCHMARKED_AT").write_text(str(time.time_ns()))
    identity = open_project(source, source).identity
    shutil.rmtree(Store(Observer()).path("compiler-cache", identity), ignore_errors=True)


def timed(argv: Sequence[str], env: Mapping[str, str] | None = None) -> float:
    start = time.perf_counter()
    done = subprocess.run(argv, env={**os.environ, **(env or {})}, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{shlex.join(argv)} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - start


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(map(str, row))} |")
