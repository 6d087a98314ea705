"""The waits of a person who edits, builds and tests, each beside what it is measured against. Builds are in Docker."""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import docker

from common import TRUEWHEEL, edit, generated, make_cold, print_table, timed, unpack
from truewheel.profile.model import read_trace
from truewheel.pythons import PYTHONS
from truewheel.sandbox.image import LAYERS_LABEL

_FLAGS = ("--python=3.12", "--sandbox=docker")
_FILES = 20_000
# The time in which the next sandboxes start, and a person would be typing.
_SECONDS_OF_THOUGHT = 3
Row = list[str]


def _build(source: Path, *flags: str, env: dict[str, str] | None = None) -> float:
    return timed(
        [*TRUEWHEEL, "build", str(source), f"--out={source.parent / 'out'}", "--no-test", *(flags or _FLAGS)], env
    )


def watch(scratch: Path, repeats: int) -> list[Row]:
    source, reports = unpack("kiwisolver", scratch), scratch / "reports"
    argv = [*TRUEWHEEL, "test", str(source), *_FLAGS, f"--reports={reports}", "--watch"]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:

        def wait_for(text: bytes) -> None:
            assert process.stdout
            if not any(text in line for line in process.stdout):
                raise RuntimeError(f"truewheel ended before it said {text!r}")

        def beyond_compiling(name: str) -> float:
            time.sleep(_SECONDS_OF_THOUGHT)
            edit(source / name)
            start = time.perf_counter()
            wait_for(b" PASSED")
            seconds = time.perf_counter() - start
            wait_for(b"Waiting for a change")
            calls = read_trace(reports).spans("compile", "link")
            return seconds - sum(it.seconds for it in calls if it.args.get("cache") == "miss")

        try:
            wait_for(b"Waiting for a change")
            names = ("py/src/term.cpp", "py/kiwisolver/__init__.py")
            waits = {name: statistics.median(beyond_compiling(name) for _ in range(repeats)) for name in names}
        finally:
            process.terminate()
    what = "Under `--watch`, from saving `{}` to the first test's result, beyond the compile and link"
    return [[what.format(name), f"{seconds:.2f} s", "1 s"] for name, seconds in waits.items()]


def numpy(scratch: Path, repeats: int) -> list[Row]:
    """It is built cold only once, which takes minutes."""
    source = unpack("numpy", scratch)
    timed([*TRUEWHEEL, "shell", str(source), *_FLAGS, "-c", "true"])
    make_cold(source)
    cold, warm = _build(source), []
    for _ in range(repeats):
        edit(source / "numpy/_core/src/multiarray/shape.c")
        warm.append(_build(source))
    edited = statistics.median(warm)
    return [["NumPy, cold ÷ after an edit to one C file", f"{cold / edited:.1f} ({cold:.0f} s, {edited:.1f} s)", "8"]]


def jobs(scratch: Path, repeats: int) -> list[Row]:
    source, pythons = generated(scratch / "few", 30), [str(it) for it in PYTHONS[1:8]]

    def cold(chosen: list[str]) -> float:
        make_cold(source)
        return _build(source, f"--python={','.join(chosen)}", "--sandbox=docker", "--jobs=1")

    cold(pythons)
    ratio = statistics.median(cold(pythons) / cold(["3.12"]) for _ in range(repeats))
    return [[f"{len(pythons)} jobs ÷ one job, on one core", f"{ratio:.1f}", "7"]]


def files(scratch: Path, repeats: int) -> list[Row]:
    source, rows = generated(scratch / "many", 1, _FILES), []
    for kind in ("a plain folder", "a git checkout"):
        if "git" in kind:
            script = "git init -q && git add . && git -c user.name=b -c user.email=b@localhost commit -qm Files"
            subprocess.run(script, shell=True, cwd=source, check=True)
        _build(source)
        seconds = statistics.median(_build(source) for _ in range(repeats))
        rows.append([f"Nothing changed among {_FILES:,} files in {kind}", f"{seconds:.2f} s", "1.5 s"])
    return rows


def first(scratch: Path, repeats: int) -> list[Row]:
    """It deletes truewheel's images."""
    source, waits = unpack("kiwisolver", scratch), []
    for _ in range(repeats):
        for image in (engine := docker.from_env()).images.list(filters={"label": LAYERS_LABEL}):
            engine.images.remove(image.id, force=True)
        with tempfile.TemporaryDirectory() as store:
            seconds = _build(source, env={"TRUEWHEEL_CACHE": store})
        waits.append((min(it.ts for it in read_trace(source.parent / "out").spans("compile")) / 1e6, seconds))
    wait, whole = sorted(waits)[len(waits) // 2]
    return [["With an empty store, the wait for the first compile", f"{wait:.1f} s of {whole:.1f} s", "18.5 s"]]


_MEASURES: dict[str, Callable[[Path, int], list[Row]]] = {it.__name__: it for it in (watch, numpy, jobs, files, first)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(_MEASURES)}; all by default")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if unknown := set(args.names) - set(_MEASURES):
        parser.error(f"there is no measure {', '.join(sorted(unknown))}")
    rows = []
    for name in args.names or _MEASURES:
        with tempfile.TemporaryDirectory() as scratch:
            rows += _MEASURES[name](Path(scratch), args.repeats)
    print_table(["Measure", "Result", "Target"], rows)


if __name__ == "__main__":
    main()
