"""What the gradient of a loop allocates and keeps, by tapegrad's counters."""

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.testing import check_gradients
from tapegrad.tests.modes import assert_close
from tapegrad.tests.test_control_flow import repeat

STEPS = 64


def counted(name, f, *args):
    before = tg.counters()
    result = f(*args)
    return result, (tg.counters() - before).total(name)


def in_the_state(x):
    body = lambda s: (s[0] + 1, s[1] + s[2][s[0]] ** 2, s[2])  # noqa: E731
    return tg.while_loop(lambda s: s[0] < STEPS, body, (0, 0.0, x))[1]


def in_a_branch(x):
    return repeat(STEPS, lambda y, i: tg.cond(i >= 0, lambda: y + x[i] ** 2, lambda: y), 0.0)


step = tg.function(lambda x, i: x[i] ** 2)
LOOPS = {
    "python": lambda x: sum(x[i] ** 2 for i in range(STEPS)),
    "windows": lambda x: sum(tg.sum(x[i : i + 2] ** 2) for i in range(0, STEPS, 2)),
    "while_loop": lambda x: repeat(STEPS, lambda y, i: y + x[i] ** 2, 0.0),
    "in_the_state": in_the_state,
    "in_a_branch": in_a_branch,
    "two_indices": lambda x: (lambda m: repeat(STEPS, lambda y, i: y + m[i // 4, i % 4] ** 2, 0.0))(x.reshape(-1, 4)),
    "column": lambda x: (lambda m: repeat(STEPS, lambda y, i: y + m[i, 0] ** 2, 0.0))(x.reshape(-1, 1)),
    "traced_step": lambda x: sum(step(x, np.int64(i)) for i in range(STEPS)),
}


@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
def test_reading_an_element_does_not_cost_a_whole_gradient(loop, mode):
    x = tg.tensor(np.linspace(1, 2, 100_000))
    expected = np.where(np.arange(x.size) < STEPS, 2 * x.numpy(), 0)
    for gradient in (mode(tg.grad(loop)), tg.grad(mode(loop))):
        gradient(x)
        got, allocated = counted("bytes_allocated", gradient, x)
        assert_close(got, expected, 1e-12)
        assert allocated < 6 * x.numpy().nbytes
    traced = tg.function(tg.grad(loop), mode.engine or "graph").trace(x)
    assert sum(node.outputs[0].shape == x.shape for node in traced.nodes) < 6


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_cell(mode, dtype):
    def f(v):
        x = tg.reshape(tg.concat([v] * 400), (20, 2, 20)) * np.arange(20, dtype=dtype) / 20
        pieces = [x[3, 1], x[::-7, 0, 2, None], x[3, 1, 1:1], x[np.int32([[1], [-1]]), 0, 3], x[:, :, np.int64(4)]]
        pieces += [tg.gather(x, np.array([i]), axis) for i, axis in [(-3, 0), (5, -1), (5, 2), (17, 0)]]
        pieces += [x[np.int64(2), 1, ::5], x[None, ..., 1, np.int64(2)][:, :3], x[[0, 0], [1, 1], [4, 4]]]
        looped = repeat(3, lambda y, i: y * tg.sum(x[i + 1]) / 20, v[0])
        return sum(tg.sum(piece * piece) for piece in pieces) / 20 + looped + tg.mean(x)

    check_gradients(f, [np.array([0.5, 0.75], dtype)], order=2, engine=mode.engine)


def test_many_pieces_are_added_in_batches():
    x = np.linspace(0, 1, 300)
    assert_close(tg.grad(lambda x: sum(item * item for item in x))(x), 2 * x, 1e-12)


@pytest.mark.parametrize("width", [8, 1000])
def test_while_loop_keeps_little_more_than_its_states(width, engine):
    steps, w = 500, tg.tensor(np.ones(width))
    f = tg.function(tg.grad(lambda w: tg.sum(repeat(steps, lambda y, _: y * w, w))), engine)
    gradient, kept = counted("bytes_kept", f, w)
    assert_close(gradient, np.full(width, steps + 1))
    assert 1 <= kept / steps / (8 * width + 8) < 1.25
