"""Measures how the time and the memory of a loop's gradient grow, and prints each ratio with its target.

Run it with a Python that has NumPy. The wheel is unpacked into a temporary folder, not installed.
"""

import argparse
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from run import Row, duration, python, report

MODES = ("eager", "graph", "fused")
SHORT, LONG = 10_000, 100_000

TIME_INDEXING = """
import sys, timeit
import numpy as np, tapegrad as tg

def python_loop(x):
    return sum(x[i] ** 2 for i in range(len(x)))

def while_loop(x):
    return tg.while_loop(lambda s: s[0] < len(x), lambda s: (s[0] + 1, s[1] + x[s[0]] ** 2), (0, 0.0))[1]

loop, mode, x = globals()[sys.argv[1]], sys.argv[2], tg.tensor(np.linspace(0, 1, int(sys.argv[3])))
gradient = tg.grad(loop) if mode == "eager" else tg.function(tg.grad(loop), mode)
assert np.allclose(gradient(x), 2 * x)
print(min(timeit.repeat(lambda: gradient(x), number=1, repeat=3)))
"""

# The state is a counter and eight numbers.
STATE_BYTES = 72
MEASURE_STATES = """
import sys
import numpy as np, tapegrad as tg

def loss(w, steps):
    return tg.sum(tg.while_loop(lambda s: s[0] < steps, lambda s: (s[0] + 1, tg.tanh(s[1] * w) + w), (0, w))[1])

def peak():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))

gradient, w = tg.function(tg.grad(loss), sys.argv[1]), np.full(8, 0.5)
gradient(w, np.int64(100))
before = peak()
gradient(w, np.int64(sys.argv[2]))
print(peak() - before)
"""


def rows(site: Path) -> Iterator[Row]:
    for loop, mode in [("python_loop", "eager"), *(("while_loop", mode) for mode in MODES)]:
        short, long = (float(python(site, "-c", TIME_INDEXING, loop, mode, str(size))) for size in (SHORT, LONG))
        ratio = long / LONG / (short / SHORT)
        measured = f"{duration(short)} for {SHORT:,}, {duration(long)} for {LONG:,}"
        yield Row(f"x[i] in a {loop}, {mode}", measured, f"{ratio:.2f}x for each element", "under 2x", ratio < 2)
    for engine in MODES[1:]:
        kept = int(python(site, "-c", MEASURE_STATES, engine, str(2 * LONG))) / (2 * LONG)
        ratio = kept / STATE_BYTES
        yield Row(
            f"while_loop's memory, {engine}", f"{kept:.0f} bytes a step", f"{ratio:.2f}x its state", "4x", ratio <= 4
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(parser.parse_args().wheel) as archive:
        archive.extractall(site := Path(folder, "site"))
        return report(list(rows(site)))


if __name__ == "__main__":
    sys.exit(main())
