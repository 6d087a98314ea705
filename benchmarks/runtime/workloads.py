"""The same work, written for each library. Each builder returns a function that does it once and returns its results.

Libraries are imported on use, so that a process that has only one of them can still use this file.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

Work = Callable[[], Sequence[Any]]


def chain(tanh: Callable[[Any], Any], x: Any, a: Any, b: Any) -> Any:
    """200 ops: operators and functions, on tensors and with Python scalars."""
    for _ in range(50):
        x = tanh(x * a + b) * 1.5
    return x


def chain_inputs() -> list[Any]:
    return [np.linspace(*ends, 8, dtype=np.float32) for ends in [(-0.1, 0.1), (0.6, 0.7), (-0.01, 0.01)]]


def chain_tapegrad() -> Work:
    import tapegrad as tg

    x, a, b = map(tg.tensor, chain_inputs())
    gradient = tg.grad(lambda x: tg.sum(chain(tg.tanh, x, a, b)))
    return lambda: [gradient(x)]


def chain_torch() -> Work:
    import torch

    x, a, b = map(torch.tensor, chain_inputs())
    x.requires_grad_()
    return lambda: torch.autograd.grad(chain(torch.tanh, x, a, b).sum(), x)


def mlp_inputs(batch: int, widths: Sequence[int]) -> tuple[list[Any], Any, Any]:
    rng = np.random.default_rng(0)
    shapes = [shape for pair in pairwise(widths) for shape in (pair, pair[1:])]
    parameters = [rng.normal(0, 0.05, shape).astype(np.float32) for shape in shapes]
    return parameters, rng.normal(size=(batch, widths[0])).astype(np.float32), rng.integers(widths[-1], size=batch)


def tapegrad_loss(parameters: Sequence[Any], x: Any, labels: Any) -> Any:
    import tapegrad as tg

    w1, b1, w2, b2 = parameters
    return tg.mean(tg.sparse_softmax_cross_entropy(tg.relu(x @ w1 + b1) @ w2 + b2, labels))


def mlp_tapegrad(batch: int, widths: Sequence[int]) -> Work:
    import tapegrad as tg

    parameters, x, labels = mlp_inputs(batch, widths)
    args = list(map(tg.tensor, parameters)), tg.tensor(x), tg.tensor(labels)
    gradient = tg.function(tg.grad(tapegrad_loss), engine="fused")
    return lambda: gradient(*args)


def mlp_torch(batch: int, widths: Sequence[int]) -> Work:
    import torch

    arrays, x, labels = mlp_inputs(batch, widths)
    w1, b1, w2, b2 = parameters = [torch.tensor(array, requires_grad=True) for array in arrays]
    x, labels = torch.tensor(x), torch.tensor(labels)

    def gradient() -> Sequence[Any]:
        logits = torch.addmm(b2, torch.addmm(b1, x, w1).relu(), w2)
        return torch.autograd.grad(torch.nn.functional.cross_entropy(logits, labels), parameters)

    return gradient


def mlp_jax(batch: int, widths: Sequence[int]) -> Work:
    import jax

    def loss(parameters: Sequence[Any], x: Any, labels: Any) -> Any:
        w1, b1, w2, b2 = parameters
        log_probabilities = jax.nn.log_softmax(jax.nn.relu(x @ w1 + b1) @ w2 + b2)
        return -jax.numpy.take_along_axis(log_probabilities, labels[:, None], axis=1).mean()

    args = jax.device_put(mlp_inputs(batch, widths))
    gradient = jax.jit(jax.grad(loss))
    return lambda: jax.block_until_ready(gradient(*args))


def matmul(convert: Callable[[Any], Any]) -> Work:
    a, b = map(convert, np.random.default_rng(0).normal(size=(2, 1024, 1024)).astype(np.float32))
    return lambda: [a @ b]


def matmul_tapegrad() -> Work:
    import tapegrad as tg

    return matmul(tg.tensor)


def matmul_torch() -> Work:
    import torch

    return matmul(torch.tensor)
