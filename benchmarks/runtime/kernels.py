"""Times tapegrad's kernels beside PyTorch's and jitted JAX's, on one core, and prints its time over the faster peer's.

Run it with a Python that has torch, jax and tapegrad's avx2 wheel.
"""

import argparse
import math
import os
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernel_rows import Row

MEAN_TARGET, WORST_TARGET = 0.8, 1.5
TURN_SECONDS = 0.015


def contenders(row: "Row") -> dict[str, Callable[[], Any]]:
    import jax
    import kernel_rows
    import tapegrad as tg
    import torch

    eager = partial(row.work, kernel_rows.TAPEGRAD)
    tensors = list(map(tg.tensor, row.arrays))
    jitted = partial(jax.jit(partial(row.work, kernel_rows.JAX)), *jax.device_put(row.arrays))
    return {
        "eager": partial(eager, *tensors),
        "fused": partial(tg.function(lambda *args: eager(*args), engine="fused"), *tensors),
        "torch": partial(row.work, kernel_rows.TORCH, *map(torch.tensor, row.arrays)),
        "jax": lambda: jitted().block_until_ready(),
    }


def turn(work: Callable[[], Any]) -> float:
    """CPU seconds for each call."""
    calls, start = 0, time.process_time()
    while calls == 0 or time.process_time() < start + TURN_SECONDS:
        work()
        calls += 1
    return (time.process_time() - start) / calls


def race(name: str, works: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """Each contender's best turn. They must agree, and take turns so that noise falls on all alike."""
    import numpy as np

    ours, *others = (np.asarray(work()) for work in works.values())
    for other in others:
        np.testing.assert_allclose(ours, other, rtol=2e-3, atol=2e-3, err_msg=name)
    best = dict.fromkeys(works, math.inf)
    for _ in range(rounds):
        best = {key: min(best[key], turn(work)) for key, work in works.items()}
    return best


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the rows whose name or family holds one of these")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()

    # Before any library loads, since each sizes its thread pool by the cores that it may use.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", JAX_PLATFORMS="cpu")
    os.environ.update(
        JAX_ENABLE_X64="1", JAX_CPU_ENABLE_ASYNC_DISPATCH="0", XLA_FLAGS="--xla_cpu_multi_thread_eigen=false"
    )
    from kernel_rows import FAMILIES

    print("| Work, in µs | eager | fused | PyTorch | JAX | Ratio |\n|---|---|---|---|---|---|")
    ratios: dict[str, dict[str, float]] = {}
    for family, rows in FAMILIES.items():
        for row in rows():
            if options.words and not any(word in row.name or word == family for word in options.words):
                continue
            best = race(row.name, contenders(row), options.rounds)
            ratio = min(best["eager"], best["fused"]) / min(best["torch"], best["jax"])
            ratios.setdefault(family, {})[row.name] = ratio
            times = " | ".join(f"{seconds * 1e6:6.0f}" for seconds in best.values())
            print(f"| {row.name:46} | {times} | {ratio:.2f} |", flush=True)
    if not ratios:
        parser.error("no row matches")

    every = {name: ratio for rows_of_family in ratios.values() for name, ratio in rows_of_family.items()}
    print("\n| Family | Rows | Geometric mean | Worst | Worst row |\n|---|---|---|---|---|")
    for family, group in {**ratios, "all": every}.items():
        worst, mean = max(group, key=group.__getitem__), statistics.geometric_mean(group.values())
        print(f"| {family} | {len(group)} | {mean:.2f} | {group[worst]:.2f} | {worst} |")
    print(f"\nThe targets are a mean of {MEAN_TARGET} and a worst row of {WORST_TARGET}.")
    return 0 if statistics.geometric_mean(every.values()) <= MEAN_TARGET and max(every.values()) <= WORST_TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
