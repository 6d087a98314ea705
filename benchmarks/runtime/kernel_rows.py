"""The work that kernels.py times. Each row is written once, over a table of each library's names."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np
import tapegrad as tg
import torch
from torch.nn import functional

_RNG = np.random.default_rng(0)
_SHARED = ["sum", "where", "exp", "tanh", "log", "sin", "asinh", "expm1", "argmax", "einsum", "linalg"]


def _library(module: Any, **own: Any) -> SimpleNamespace:
    return SimpleNamespace(**{name: getattr(module, name) for name in _SHARED}, **own)


def _torch_grad(f: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def gradient(x: Any) -> Any:
        leaf = x.detach().requires_grad_()
        return torch.autograd.grad(f(leaf), leaf)[0]

    return gradient


def _channels_last(f: Callable[..., Any]) -> Callable[..., Any]:
    """These permutations are views, so PyTorch computes in the layout that the others use, which is its faster one."""
    return lambda x, *rest: f(x.permute(0, 3, 1, 2), *rest).permute(0, 2, 3, 1)


def _jax_pool(start: float, combine: Any, x: Any, side: int) -> Any:
    return jax.lax.reduce_window(x, start, combine, (1, side, side, 1), (1, side, side, 1), "VALID")


# fmt: off
TAPEGRAD = _library(
    tg, grad=tg.grad, max=tg.max, softmax=tg.softmax, log_softmax=tg.log_softmax, logsumexp=tg.logsumexp,
    softplus=tg.softplus, erf=tg.erf, lgamma=tg.lgamma, var=tg.var, cumsum=tg.cumulative_sum, permute=tg.transpose,
    take=tg.gather, times_transposed=partial(tg.matmul, transpose_b=True), conv=tg.conv2d, max_pool=tg.max_pool2d,
    avg_pool=tg.avg_pool2d,
)
TORCH = _library(
    torch, grad=_torch_grad, max=torch.amax, softmax=torch.softmax, log_softmax=torch.log_softmax,
    logsumexp=torch.logsumexp, softplus=functional.softplus, erf=torch.erf, lgamma=torch.lgamma,
    var=partial(torch.var, correction=0), cumsum=torch.cumsum, permute=lambda x, axes: x.permute(axes).contiguous(),
    take=lambda x, indices, axis: x.index_select(axis, indices), times_transposed=lambda a, b: a @ b.mT,
    conv=_channels_last(lambda x, filters: functional.conv2d(x, filters.permute(3, 2, 0, 1))),
    max_pool=_channels_last(functional.max_pool2d), avg_pool=_channels_last(functional.avg_pool2d),
)
JAX = _library(
    jax.numpy, grad=jax.grad, max=jax.numpy.max, softmax=jax.nn.softmax, log_softmax=jax.nn.log_softmax,
    logsumexp=jax.nn.logsumexp, softplus=jax.nn.softplus, erf=jax.lax.erf, lgamma=jax.lax.lgamma, var=jax.numpy.var,
    cumsum=jax.numpy.cumsum, permute=jax.numpy.transpose, take=jax.numpy.take, times_transposed=lambda a, b: a @ b.mT,
    conv=partial(jax.lax.conv_general_dilated, window_strides=(1, 1), padding="VALID",
                 dimension_numbers=("NHWC", "HWIO", "NHWC")),
    max_pool=partial(_jax_pool, -np.inf, jax.lax.max),
    avg_pool=lambda x, side: _jax_pool(0.0, jax.lax.add, x, side) / side**2,
)
# fmt: on


@dataclass(frozen=True)
class Row:
    name: str
    # Takes one of the tables above, and then that library's copy of each array.
    work: Callable[..., Any]
    arrays: tuple[Any, ...]


def _row(name: str, work: Callable[..., Any], *arrays: Any) -> Row:
    return Row(name, work, arrays)


def _single(*shape: int) -> Any:
    return _RNG.standard_normal(shape, np.float32)


def _double(*shape: int) -> Any:
    return _RNG.standard_normal(shape)


def _call(name: str, *settings: Any) -> Callable[..., Any]:
    return lambda lib, *arrays: getattr(lib, name)(*arrays, *settings)


def _slope(work: Callable[..., Any]) -> Callable[..., Any]:
    """The gradient of the result's summed squares, for the first array."""
    return lambda lib, first, *rest: lib.grad(lambda x: lib.sum(work(lib, x, *rest) ** 2))(first)


def _product(lib: Any, a: Any, b: Any) -> Any:
    return a @ b


def _attention(lib: Any, queries: Any, keys: Any, values: Any, *mask: Any) -> Any:
    scores = 0.17 * lib.times_transposed(queries, keys)
    return lib.softmax(lib.where(*mask, scores, -np.inf) if mask else scores, -1) @ values


def _functions() -> Iterator[Row]:
    x = _single(1024, 1024)
    yield _row("x ** 3", lambda lib, x: x**3, x)
    yield _row("x ** 0.5", lambda lib, x: x**0.5, abs(x))
    yield _row("x ** 2.4", lambda lib, x: x**2.4, abs(x))
    yield _row("exp float64", _call("exp"), _double(1024, 1024))
    for name in ("tanh", "sin", "asinh", "expm1", "softplus", "erf"):
        yield _row(name, _call(name), x)
    for name in ("log", "lgamma"):
        yield _row(name, _call(name), abs(x) + 0.01)


def _reductions() -> Iterator[Row]:
    for shape in [(1024, 1024), (300_000, 3), (64, 128, 128)]:
        for axis in range(len(shape)):
            for name in ("sum", "max"):
                yield _row(f"{name} {shape} axis {axis}", _call(name, axis), _single(*shape))
    for name in ("argmax", "var", "cumsum", "logsumexp"):
        yield _row(f"{name} (1024, 1024) axis 1", _call(name, 1), _single(1024, 1024))


def _softmax() -> Iterator[Row]:
    x = _single(1024, 1024)
    for each, axis in [(x, 1), (x, 0), (_single(100_000, 10), 1)]:
        yield _row(f"softmax {each.shape} axis {axis}", _call("softmax", axis), each)
    yield _row("softmax, half masked", _call("softmax", 1), np.where(np.tri(1024, dtype=bool), x, -np.inf))
    yield _row("log_softmax", _call("log_softmax", 1), x)
    heads = [_single(8, 4, 128, 32) for _ in range(3)]
    to_itself = _slope(lambda lib, x, *mask: _attention(lib, x, x, x, *mask))
    for kind, mask in [("attention", []), ("causal attention", [np.tri(128, dtype=bool)])]:
        yield _row(kind, _attention, *heads, *mask)
        yield _row(f"{kind}, gradient", to_itself, heads[0], *mask)


def _layout() -> Iterator[Row]:
    orders = {(1024, 1024): (1, 0), (1000, 1000): (1, 0), (16, 128, 8, 32): (0, 2, 1, 3), (32, 3, 96, 96): (0, 2, 3, 1)}
    for shape, axes in orders.items():
        yield _row(f"transpose {shape} to {axes}", _call("permute", axes), _single(*shape))
    tall = (300_000, 3)
    for a, b in [((1024, 1024), (1024,)), ((1024, 1), (1, 1024)), (tall, (3,)), (tall, (300_000, 1))]:
        yield _row(f"broadcast {a} * {b}", lambda lib, x, y: x * y, _single(*a), _single(*b))
    yield _row("pairwise distances (512, 3)", lambda lib, x: lib.sum((x[:, None] - x[None]) ** 2, -1), _single(512, 3))
    for shape, axis, count in [((10_000, 64), 0, 8192), ((100_000,), 0, 500_000), ((512, 1024), 1, 1024)]:
        arrays = _single(*shape), _RNG.integers(shape[axis], size=count)
        yield _row(f"gather {shape} axis {axis}", _call("take", axis), *arrays)
        yield _row(f"gather {shape} axis {axis}, gradient", _slope(_call("take", axis)), *arrays)


def _products() -> Iterator[Row]:
    for batch, side, columns in [(20_000, 3, 3), (20_000, 3, 1), (4096, 8, 8), (256, 32, 32)]:
        name = f"matmul {batch} of {side}x{side} by {side}x{columns}"
        yield _row(name, _product, _single(batch, side, side), _single(batch, side, columns))
    for draw, dtype in [(_single, "float32"), (_double, "float64")]:
        yield _row(f"matrix @ vector 1024 {dtype}", _product, draw(1024, 1024), draw(1024))
        yield _row(f"vector @ matrix 1024 {dtype}", _product, draw(1024), draw(1024, 1024))
    yield _row("matrix @ vector (100000, 8)", _product, _single(100_000, 8), _single(8))
    yield _row("least squares (20000, 50), gradient", _slope(lambda lib, w, a: a @ w), _double(50), _double(20_000, 50))
    for side in (64, 512):
        yield _row(f"matmul float64 {side}", _product, _double(side, side), _double(side, side))
    a, b = (_single(256, 256) + 1j * _single(256, 256) for _ in range(2))
    yield _row("matmul complex64 256", _product, a, b)
    for spec, shapes in [("bqhd,bkhd->bhqk", [(8, 128, 4, 32)] * 2), ("ij,jk,k->i", [(256, 256), (256, 256), (256,)])]:
        arrays = [_single(*shape) for shape in shapes]
        yield _row(f"einsum {spec}", lambda lib, *arrays, spec=spec: lib.einsum(spec, *arrays), *arrays)


def _linalg() -> Iterator[Row]:
    # Signs of vectors are each library's own choice, so only their sizes are compared.
    works: dict[str, Callable[..., Any]] = {
        "cholesky": lambda lib, a: lib.linalg.cholesky(a),
        "solve": lambda lib, a: lib.linalg.solve(a, a[..., :2]),
        "inv": lambda lib, a: lib.linalg.inv(a),
        "slogdet": lambda lib, a: lib.linalg.slogdet(a)[1],
        "qr": lambda lib, a: abs(lib.linalg.qr(a)[0]),
        "eigh": lambda lib, a: abs(lib.linalg.eigh(a)[1]),
        "svd": lambda lib, a: abs(lib.linalg.svd(a)[0]),
    }
    for shape in [(128, 128), (2000, 4, 4)]:
        root = _double(*shape)
        for name, work in works.items():
            yield _row(f"{name} {shape} float64", work, root @ root.mT + np.eye(shape[-1]))


def _images() -> Iterator[Row]:
    x, filters = _single(16, 32, 32, 16), 0.1 * _single(3, 3, 16, 32)
    yield _row("conv2d 3x3, 16 to 32 channels", _call("conv"), x, filters)
    yield _row("conv2d 5x5, 3 to 16 channels", _call("conv"), _single(16, 64, 64, 3), _single(5, 5, 3, 16))
    yield _row("conv2d 3x3, gradient of the images", _slope(_call("conv")), x, filters)
    yield _row("conv2d 3x3, gradient of the filters", _slope(lambda lib, filters, x: lib.conv(x, filters)), filters, x)
    yield _row("max_pool2d 2x2", _call("max_pool", 2), x)
    yield _row("max_pool2d 2x2, gradient", _slope(_call("max_pool", 2)), x)
    yield _row("avg_pool2d 2x2", _call("avg_pool", 2), x)


FAMILIES = {
    "functions": _functions,
    "reductions": _reductions,
    "softmax": _softmax,
    "layout": _layout,
    "products": _products,
    "linalg": _linalg,
    "images": _images,
}
