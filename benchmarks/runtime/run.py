"""Measures tapegrad beside PyTorch and JAX, on one core, and prints each ratio with its target.

Run it with a Python that has torch and jax. The wheels are unpacked into a temporary folder, not installed.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

ROUNDS = 51
ROUND_SECONDS = 0.04
HERE = Path(__file__).parent

TIME_MATMUL = """
import timeit, workloads
work = workloads.matmul_tapegrad()
print(min(timeit.repeat(work, number=1, repeat=4)))
"""

TIME_CHAIN = """
import timeit, workloads
work = workloads.chain_tapegrad()
print(min(timeit.repeat(work, number=50, repeat=50)) / 50)
"""

TRAIN = """
import os, sys, workloads, tapegrad as tg

def step(parameters, x, labels):
    return [p - 0.01 * g for p, g in zip(parameters, tg.grad(workloads.tapegrad_loss)(parameters, x, labels))]

def resident():
    with open("/proc/self/statm") as status:
        return int(status.read().split()[1]) * os.sysconf("SC_PAGESIZE")

run = step if sys.argv[1] == "eager" else tg.function(step, engine=sys.argv[1])
parameters, x, labels = workloads.mlp_inputs(32, (64, 64, 10))
for i in range(101_000):
    if i == 1000:
        warm = resident()
    parameters = run(parameters, x, labels)
print(resident() - warm)
"""


@dataclass(frozen=True)
class Row:
    work: str
    measured: str
    result: str
    target: str
    met: bool


def python(site: Path, *args: str) -> str:
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(site), str(HERE)])}
    environment.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=str(site.parent / "bytecode"))
    return subprocess.run(
        [sys.executable, *args], env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def race(**contenders: Callable[[], Sequence[object]]) -> dict[str, float]:
    """Median seconds per call. The contenders must agree, and take turns so that noise falls on all alike."""
    import numpy as np

    ours = contenders["tapegrad"]()
    calls = {}
    for name, work in contenders.items():
        for got, expected in zip(ours, work(), strict=True):
            expected = np.asarray(expected)
            np.testing.assert_allclose(np.asarray(got), expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max())
        calls[name] = max(1, round(ROUND_SECONDS / min(timeit.repeat(work, number=1, repeat=5))))
    rounds = [
        {name: timeit.timeit(work, number=calls[name]) / calls[name] for name, work in contenders.items()}
        for _ in range(ROUNDS)
    ]
    return {name: statistics.median(each[name] for each in rounds) for name in contenders}


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:,.2f} ms"


def speedup(work: str, seconds: dict[str, float], peer: str, target: float) -> Row:
    ratio = seconds[peer] / seconds["tapegrad"]
    measured = ", ".join(f"{name} {duration(value)}" for name, value in seconds.items())
    return Row(work, measured, f"{ratio:.2f}x {peer}", f"{target}x", ratio >= target)


def race_builds(program: str, **sites: Path) -> dict[str, float]:
    """Two builds of one module cannot share a process, so each gets processes of its own, in turn."""
    rounds = [{name: float(python(path, "-c", program)) for name, path in sites.items()} for _ in range(9)]
    return {name: statistics.median(each[name] for each in rounds) for name in sites}


def speed(site: Path, release_site: Path, bare_site: Path) -> Iterator[Row]:
    import jax
    import torch
    import workloads as w

    torch.set_num_threads(1)
    # Handing each call to another thread on the same core would only slow JAX down.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    print(f"torch {torch.__version__}, jax {jax.__version__}\n")

    yield speedup("200 chained ops, eager", race(tapegrad=w.chain_tapegrad(), torch=w.chain_torch()), "torch", 8)

    def mlp(batch: int, widths: Sequence[int]) -> dict[str, float]:
        size = batch, widths
        return race(tapegrad=w.mlp_tapegrad(*size), torch=w.mlp_torch(*size), jax=w.mlp_jax(*size))

    yield speedup("MLP gradient, 32 x 64-64-10", mlp(32, (64, 64, 10)), "jax", 2)
    large = mlp(128, (784, 256, 10))
    yield speedup("MLP gradient, 128 x 784-256-10", large, min(["torch", "jax"], key=large.__getitem__), 1)
    yield speedup("1024^3 matmul", race(tapegrad=w.matmul_tapegrad(), torch=w.matmul_torch()), "torch", 0.95)

    yield speedup("1024^3 matmul", race_builds(TIME_MATMUL, tapegrad=site, release=release_site), "release", 2)
    yield speedup("200 chained ops, profiler off", race_builds(TIME_CHAIN, tapegrad=site, bare=bare_site), "bare", 0.97)


def footprint(site: Path, wheel: Path) -> Iterator[Row]:
    def import_seconds(module: str) -> float:
        start = time.perf_counter()
        python(site, "-c", f"import {module}")
        return time.perf_counter() - start

    # As after an installation, no module may need compiling.
    python(site, "-c", "import tapegrad, numpy, torch")
    modules = {"tapegrad": "tapegrad", "with numpy": "tapegrad, numpy", "torch": "torch"}
    seconds = {name: statistics.median(import_seconds(module) for _ in range(5)) for name, module in modules.items()}
    yield speedup("start Python and import", seconds, "torch", 10)
    size = wheel.stat().st_size / 1e6
    yield Row("wheel size", wheel.name, f"{size:.2f} MB", "under 3 MB", size < 3)


def memory(site: Path) -> Iterator[Row]:
    for mode in ("eager", "graph", "fused"):
        growth = int(python(site, "-c", TRAIN, mode)) / 1024
        yield Row(
            f"100,000 training steps, {mode}", "resident memory", f"{growth:+.0f} KiB", "under 512 KiB", growth < 512
        )


def report(rows: Sequence[Row]) -> int:
    print("| Work | Measured | Result | Target | Met |\n|---|---|---|---|---|")
    for row in rows:
        print(f"| {row.work} | {row.measured} | {row.result} | {row.target} | {'yes' if row.met else 'NO'} |")
    return 0 if all(row.met for row in rows) else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("avx2_wheel", type=Path)
    parser.add_argument("release_wheel", type=Path)
    parser.add_argument("bare_wheel", type=Path, help="the avx2 wheel, built with without-profiler.toml")
    parser.add_argument("--only", choices=["speed", "footprint", "memory"])
    options = parser.parse_args()

    # Before any library loads, since each sizes its thread pool by the cores that it may use.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", JAX_PLATFORMS="cpu")

    with tempfile.TemporaryDirectory() as folder:
        site, release_site, bare_site = sites = [Path(folder, name) for name in ("avx2", "release", "bare")]
        for wheel, path in zip([options.avx2_wheel, options.release_wheel, options.bare_wheel], sites, strict=True):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(path)
            print(python(path, "-c", "import tapegrad; print(tapegrad.build_info())"), end="")
        sys.path.insert(0, str(site))
        parts = {
            "speed": speed(site, release_site, bare_site),
            "footprint": footprint(site, options.avx2_wheel),
            "memory": memory(site),
        }
        rows = [row for name, part in parts.items() if options.only in (None, name) for row in part]

    return report(rows)


if __name__ == "__main__":
    sys.exit(main())
