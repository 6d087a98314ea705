"""Time a build of kiwisolver beside `pip wheel` with the same compiler and flags, and measure truewheel's memory."""

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time
import venv
from pathlib import Path

import docker

from common import TRUEWHEEL, build, download_sdist, print_table, read_corpus, timed
from truewheel.guest import paths
from truewheel.locks import toolchains
from truewheel.observer import Observer
from truewheel.plan.flags import wrapper_settings
from truewheel.plan.jobs import plan_jobs
from truewheel.sandbox.image import LAYERS_LABEL
from truewheel.source.project import open_project
from truewheel.store.disk import Store
from truewheel.store.prefixes import ensure_prefix


def pip_command(source: Path, scratch: Path) -> tuple[list[str], dict[str, str]]:
    """pip on the host, with its requirements at hand so that it waits for no network."""
    (job,) = plan_jobs(open_project(source, scratch), [], [])
    wrapper, store = wrapper_settings(job), Store(Observer())

    def on_host(words: list[str]) -> str:
        text = shlex.join(words)
        for name in ("gcc", "sysroot-2.17"):
            text = text.replace(paths.part(name), str(ensure_prefix(toolchains.read_lock(name), store, offline=True)))
        return text

    compiler = on_host([wrapper["drivers"]["cxx"], *wrapper["cxx"]["first"]])
    variables = {"CC": compiler, "CXX": compiler, "CFLAGS": "-DNDEBUG -Wall", "CXXFLAGS": "-DNDEBUG -Wall"}
    variables |= dict.fromkeys(("LDSHARED", "LDCXXSHARED"), f"{compiler} -shared {on_host(wrapper['link']['first'])}")
    venv.create(scratch / "pip", with_pip=True)
    pip, links = str(scratch / "pip/bin/pip"), str(scratch / "requirements")
    subprocess.run([pip, "download", "-q", "-d", links, *job.build_needs.requirements], check=True)
    options = ["-q", "--no-deps", "--no-cache-dir", "--no-index", "--find-links", links, "-w", str(scratch / "pip-out")]
    return [pip, "wheel", *options], variables


def peak_megabytes(argv: list[str], env: dict[str, str]) -> float:
    """Of the process itself, without its children."""
    peak = 0
    with subprocess.Popen(argv, env=os.environ | env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))])
            time.sleep(0.02)
    if process.returncode:
        raise RuntimeError(f"{shlex.join(argv)} failed")
    return peak * 1024 / 1e6


def first_run_megabytes(sdist: Path, scratch: Path) -> float:
    """With an empty store and no image, so that downloads, installs and image loads all count."""
    engine = docker.from_env()
    for image in engine.images.list(filters={"label": LAYERS_LABEL}):
        engine.images.remove(image.id, force=True)
    argv = [*TRUEWHEEL, "build", str(sdist), "--sandbox=docker", f"--out={scratch / 'out'}"]
    return peak_megabytes(argv, {"TRUEWHEEL_CACHE": str(scratch / "store")})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--memory", action="store_true", help="also a first run; this deletes truewheel's images")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        sdist, out = download_sdist(read_corpus()["kiwisolver"], scratch), scratch / "out"
        shutil.unpack_archive(sdist, scratch / "unpacked")
        (source,) = (scratch / "unpacked").iterdir()
        flags = ("--no-test", "--sandbox=docker")
        build(source, out, *flags)
        pip, variables = pip_command(source, scratch)

        pairs = []
        for _ in range(args.repeats):
            theirs = timed([*pip, str(sdist)], variables)
            pairs.append((timed([*TRUEWHEEL, "build", str(sdist), f"--out={out}", "--no-cache", *flags]), theirs))
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        ratio = statistics.median(ours / theirs for ours, theirs in pairs)
        rows = [["Cold build", f"{ratio:.2f} of pip's time ({ours:.1f} s against {theirs:.1f} s)"]]

        edited = source / "py/src/term.cpp"
        edited.write_text(f"{edited.read_text()}\nlong edited_at = {time.time_ns()};\n")
        compiles = build(source, out, *flags)["compiles"]
        again = [name for call in compiles if not call["cached"] for name in call["sources"]]
        rows.append([f"Compiled after an edit to {edited.name}", f"{', '.join(again)} (of {len(compiles)} files)"])
        if args.memory:
            rows.append(["Peak memory of a first run", f"{first_run_megabytes(sdist, scratch):.0f} MB"])
    print_table(["Measure", "Result"], rows)


if __name__ == "__main__":
    main()
