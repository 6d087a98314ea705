"""What truewheel costs beyond the compiler, on kiwisolver and on generated projects. Builds are in Docker, untested."""

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time
import venv
from collections.abc import Callable
from functools import partial
from pathlib import Path

import docker

from common import TRUEWHEEL, build, download_sdist, generated, make_cold, print_table, read_corpus, timed, write_config
from truewheel.fetch.conda_forge import CondaForge
from truewheel.guest import paths
from truewheel.languages.compilers import DEFAULT_COMPILER, FOR_BUILD
from truewheel.languages.wrapper import wrapper_settings
from truewheel.locks import toolchains
from truewheel.observer import Observer
from truewheel.pipeline.options import Options
from truewheel.pipeline.run import build_wheels
from truewheel.plan.jobs import plan_jobs
from truewheel.profile.machine import sampling
from truewheel.profile.model import write_trace
from truewheel.profile.record import record
from truewheel.reports import html
from truewheel.sandbox.image import LAYERS_LABEL
from truewheel.source.project import open_project
from truewheel.store.disk import Store

_FLAGS = ("--no-test", "--sandbox=docker")
_CALLS = 100


def pip_command(source: Path, scratch: Path) -> tuple[list[str], dict[str, str]]:
    """pip on the host, with its requirements at hand so that it waits for no network."""
    (job,) = plan_jobs(open_project(source, scratch), [], [])
    wrapper, store = wrapper_settings(job), Store(Observer())

    def on_host(words: list[str]) -> str:
        text = shlex.join(words)
        for name in ("gcc", "sysroot-2.17"):
            text = text.replace(
                paths.part(name), str(CondaForge(store, offline=True).fetch(toolchains.read_lock(name)))
            )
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


def cold(source: Path, out: Path, *flags: str) -> float:
    make_cold(source)
    return timed([*TRUEWHEEL, "build", str(source), f"--out={out}", *_FLAGS, *flags])


def compare(first: Callable[[], float], second: Callable[[], float], repeats: int) -> str:
    pairs = [(first(), second()) for _ in range(repeats)]
    ratio = statistics.median(one / other for one, other in pairs)
    return "{:.2f} ({:.1f} s against {:.1f} s)".format(ratio, *map(statistics.median, zip(*pairs, strict=True)))


def recording_share(source: Path, out: Path, scratch: Path) -> str:
    """An upper bound: all of the compiler wrapper, all of the sampler, and writing the trace and the page."""
    make_cold(source)
    run = build_wheels(Options(source, sandbox="docker", tests=False), out, out / ".reports", Observer())
    seconds, (job,) = run.steps[-1][2] - run.steps[0][2], run.jobs
    start = time.perf_counter()
    write_trace(trace := record(run), scratch / "profile.json.gz")
    html.write(run, trace, scratch / "report.html")
    cost = time.perf_counter() - start

    start = time.process_time()
    with sampling(run):
        time.sleep(seconds)
    cost += time.process_time() - start

    def calls(compiler: str) -> float:
        hook = f"for n in $(seq {_CALLS}); do {compiler} -E part0.c >/dev/null; done"
        config = write_config(scratch / "calls.toml", {"before-build": hook})
        steps = build(scratch / "few", out, *_FLAGS, f"--config={config}", "--no-cache")["steps"]
        return float(next(step["seconds"] for step in steps if step["name"] == "before-build"))

    cost += (calls("gcc") - calls(shlex.join(DEFAULT_COMPILER.bare_command(FOR_BUILD)))) / _CALLS * len(job.compiles)
    return f"{cost / seconds:.1%} ({cost:.2f} s of {seconds:.1f} s)"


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
        few, many = generated(scratch / "few", 30), generated(scratch / "many", 300)
        # These fetch whatever is missing.
        cold(source, out, "--config=cross-compile")
        cold(few, out)
        cold(source, out)
        pip, variables = pip_command(source, scratch)

        rows = []
        native = partial(cold, source, out)
        for measure, first, second in [
            ("Cold build ÷ `pip wheel`", native, partial(timed, [*pip, str(sdist)], variables)),
            ("Cold cross build ÷ native", partial(native, "--config=cross-compile"), native),
            ("300 files ÷ 30 files", partial(cold, many, out), partial(cold, few, out)),
        ]:
            rows.append([measure, compare(first, second, args.repeats)])
        rows.append(["Recording the profile", recording_share(source, out, scratch)])
        if args.memory:
            rows.append(["Peak memory of a first run", f"{first_run_megabytes(sdist, scratch):.0f} MB"])
    print_table(["Measure", "Result"], rows)


if __name__ == "__main__":
    main()
