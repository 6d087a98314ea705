"""Time cold builds of kiwisolver for musllinux and Windows, beside its manylinux build in the same run.

The toolchains are in the store, the compiler cache is empty, and the tests are off. Rounds take the systems in turn.
"""

import argparse
import statistics
import tarfile
import tempfile
from pathlib import Path

from common import TRUEWHEEL, download_sdist, make_cold, print_table, read_corpus, timed

_CONFIGS = ("manylinux", "musllinux", "windows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--sandbox", default="docker")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with tarfile.open(download_sdist(read_corpus()["kiwisolver"], folder)) as sdist:
            sdist.extractall(folder / "source", filter="data")
        (source,) = (folder / "source").iterdir()

        def build(config: str) -> float:
            make_cold(source)
            flags = ["--python=3.13", "--no-test", f"--config={config}", f"--sandbox={args.sandbox}"]
            return timed([*TRUEWHEEL, "build", str(source), f"--out={folder / 'out'}", *flags])

        # The first round fetches and compiles the toolchains.
        rounds = [[build(config) for config in _CONFIGS] for _ in range(args.runs + 1)][1:]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    rows = [[config, f"{it:.1f} s", f"{it / medians[0]:.2f}"] for config, it in zip(_CONFIGS, medians, strict=True)]
    print_table(["Config", "Cold build", "Times manylinux"], rows)


if __name__ == "__main__":
    main()
