"""Measures a data-parallel gradient on two devices beside the same on one, and prints each ratio with its target.

Run it with a Python that has NumPy, on two idle cores. The wheel is unpacked into a temporary folder, not installed.
"""

import argparse
import os
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import workloads
from run import Row, race, report, speedup

BATCH, WIDTHS, TARGET = 4096, (784, 256, 10), 1.6


def rows() -> Iterator[Row]:
    import tapegrad as tg

    arrays, x, labels = workloads.mlp_inputs(BATCH, WIDTHS)
    parameters, batch = list(map(tg.tensor, arrays)), (tg.tensor(x), tg.tensor(labels))
    device = tg.ParallelDevice(2)
    shards = device.split(batch)
    gradient = tg.grad(workloads.tapegrad_loss)
    for mode in ("eager", "graph", "fused"):
        run = gradient if mode == "eager" else tg.function(gradient, mode)
        seconds = race(tapegrad=lambda f=run: f(parameters, *shards), single=lambda f=run: f(parameters, *batch))
        yield speedup(f"MLP gradient, {BATCH} x 784-256-10, {mode}, two devices", seconds, "single", TARGET)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    wheel = parser.parse_args().wheel
    if len(os.sched_getaffinity(0)) < 2:
        parser.error("this needs two cores")
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
        sys.path.insert(0, folder)
        return report(list(rows()))


if __name__ == "__main__":
    sys.exit(main())
