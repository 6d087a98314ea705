"""Fits a linear model on Dask workers, each of which keeps a shard of the data and computes its gradient.

Run it with no argument for two local workers, or with the address of a scheduler.
"""

import logging
import os
import sys

import numpy as np
from distributed import Client, LocalCluster

import tapegrad as tg

ROWS, FEATURES, STEPS = 4096, 8, 20


def loss(w: tg.Tensor, x: tg.Tensor, y: tg.Tensor) -> tg.Tensor:
    return tg.sum((x @ w - y) ** 2) / ROWS


def gradient_of_shard(
    gradient: tg.Graph[tg.Tensor], w: tg.Tensor, shard: tuple[tg.Tensor, tg.Tensor]
) -> tuple[tg.Tensor, int]:
    return gradient(w, *shard), os.getpid()


def train(client: Client) -> None:
    rng = np.random.default_rng(0)
    x, truth = rng.normal(size=(ROWS, FEATURES)), rng.normal(size=FEATURES)
    y = x @ truth

    # Traced here, once, for shards of any length. What travels is the graph, so no worker traces or needs `loss`.
    specs = [tg.TensorSpec(shape, "float64") for shape in ([FEATURES], [None, FEATURES], [None])]
    gradient = tg.function(tg.grad(loss), engine="fused").trace(*specs)

    workers = list(client.nthreads())
    shards = [
        client.scatter([(tg.tensor(x[rows]), tg.tensor(y[rows]))], workers=[worker], hash=False)[0]
        for worker, rows in zip(workers, np.array_split(np.arange(ROWS), len(workers)), strict=True)
    ]
    w = local = tg.tensor(np.zeros(FEATURES))
    for _ in range(STEPS):
        futures = [
            client.submit(gradient_of_shard, gradient, w, shard, workers=[worker], pure=False)
            for worker, shard in zip(workers, shards, strict=True)
        ]
        parts, processes = zip(*client.gather(futures), strict=True)
        w = w - 0.4 * sum(parts)
        local = local - 0.4 * tg.grad(loss)(local, tg.tensor(x), tg.tensor(y))

    print(f"worker processes: {len(set(processes) - {os.getpid()})}")
    print(f"distance from the truth: {np.abs(w.numpy() - truth).max():.1e}")
    print(f"distance from training here: {np.abs((w - local).numpy()).max():.1e}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        with Client(sys.argv[1]) as client:
            train(client)
    else:
        # Workers log an error if a heartbeat meets the scheduler closing.
        cluster = LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=logging.CRITICAL
        )
        with cluster, Client(cluster) as client:
            train(client)
