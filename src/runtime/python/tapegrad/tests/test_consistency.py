"""Results are tensors of their own, and a spelling that works eagerly works when traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

import tapegrad as tg


@pytest.fixture(params=["eager", "graph", "fused"])
def run(request: pytest.FixtureRequest) -> Callable[..., Any]:
    return lambda f, *args: (f if request.param == "eager" else tg.function(f, request.param))(*args)


def test_converting_makes_a_new_strong_tensor(run: Callable[..., Any]) -> None:
    def f(a: Any) -> Any:
        t = tg.tensor(a)
        with tg.Tape(True) as tape:
            tape.watch(t)
            y = t * a
        return tape.gradient(y, t)

    assert run(f, np.array([3.0])).tolist() == [3]
    assert run(f, 3.0).item() == 3
    assert run(lambda s, v: tg.tensor(s) * v, 0.1, np.ones(1, np.float32)).dtype == np.float64


def test_converting_copies_borrowed_memory() -> None:
    array = np.ones((2, 2))
    copies = [tg.tensor(tg.from_dlpack(view)).numpy() for view in (array, array.T)]
    array[0, 0] = 9
    assert all(copy[0, 0] == 1 and copy.flags.c_contiguous for copy in copies)


def test_gradients_are_distinct_tensors(run: Callable[..., Any]) -> None:
    def f(a: tg.Tensor, b: tg.Tensor) -> Any:
        da, db = tg.grad(lambda p, q: (p + q) ** 2, (0, 1))(a, b)
        with tg.Tape() as tape:
            tape.watch(da)
            z = da * db
        return tape.gradient(z, da)

    assert run(f, tg.tensor(1.0), tg.tensor(2.0)).item() == 6


def test_results_of_an_inner_function_are_distinct_tensors(run: Callable[..., Any]) -> None:
    def f(t: tg.Tensor) -> Any:
        with tg.Tape() as tape:
            tape.watch(t)
            a, b = tg.function(lambda u: (u, u * 3))(t)
            z = a * 2 + b + t
        return tape.gradient(z, a)

    assert run(f, tg.tensor(2.0)).item() == 2


def test_shapes_given_as_tensors(run: Callable[..., Any]) -> None:
    x, flat = tg.tensor(np.ones((2, 2))), tg.tensor([4])
    assert run(lambda a, b: a.reshape(tg.shape(b)), x, np.ones(4)).shape == (4,)
    assert run(lambda a: tg.reshape(a, flat), x).shape == (4,)
    with pytest.raises(TypeError, match=r"reshape.*x\.shape"):
        tg.function(lambda a: tg.reshape(a, (tg.shape(a)[0], -1)))(x)


def test_settings_by_position(run: Callable[..., Any]) -> None:
    x = np.ones((2, 3))
    for reduce in (tg.sum, tg.mean, tg.max):
        assert run(reduce, x, 0, True).shape == (1, 3)
    assert run(tg.matmul, x, x, True, False).shape == (3, 3)
    assert run(tg.bias_add, np.ones((1, 2, 1)), np.arange(2.0), np.str_("NCHW")).tolist() == [[[1], [2]]]


def test_gathering_nothing(run: Callable[..., Any]) -> None:
    assert run(tg.gather, np.ones((2, 3)), []).shape == (0, 3)


def test_an_input_signature_asks_for_positional_arguments() -> None:
    with pytest.raises(TypeError, match="pass x by position"):
        tg.function(tg.exp, "graph", [tg.TensorSpec([], "float64")])(x=1.0)
