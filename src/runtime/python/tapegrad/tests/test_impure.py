"""A gradient sees the noise that its value saw, and repeats no side effect."""

import itertools
import pickle
import threading

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.tests.modes import assert_close
from tapegrad.tests.test_control_flow import repeat

DEVICE = tg.ParallelDevice(2)
draws, lock = [], threading.Lock()


def draw(x):
    with lock:
        draws.append(1 + len(draws) / 8)
        return np.full_like(x, draws[-1])


tg.register_op("impure_noise", draw)
tg.register_op("impure_dropout", lambda x: x * draw(x))
tg.register_gradient("impure_dropout", lambda d, y, x: d * y / x)


def noisy(x):
    return x * tg.apply_op("impure_noise", tg.stop_gradient(x))


def dropout(x):
    return tg.apply_op("impure_dropout", x)


@tg.custom_gradient
def masked(x):
    mask = tg.apply_op("impure_noise", tg.stop_gradient(x))
    return x * mask, lambda d: d * mask


def branch(f):
    return lambda x: tg.cond(x > 0, f, tg.zeros_like, x)


PROGRAMS = {
    "plain": lambda x: noisy(x) * dropout(x) * masked(x),
    "branch": branch(lambda x: noisy(x) * masked(x) * x),
    "loop": lambda x: repeat(3, lambda y, _: dropout(y) * x, x),
    "nested": lambda x: repeat(2, lambda y, i: branch(lambda z: repeat(i + 1, lambda u, _: noisy(u), z))(y * x), x),
    "condition": lambda x: tg.while_loop(lambda y: noisy(y) < 9, lambda y: y * x, x),
    "gradient_within": lambda x: repeat(2, lambda y, _: tg.grad(branch(lambda z: noisy(z) * z * z))(y), x),
}


def afresh(f, *args):
    draws.clear()
    return f(*args), len(draws)


def with_derivatives(f):
    """Takes and gives a list whose last item is the highest derivative so far."""

    def more(x):
        def last(x):
            found = f(x)
            return found[-1], found

        slope, found = tg.grad(last, has_aux=True)(x)
        return [*found, slope]

    return more


@pytest.mark.parametrize("program", PROGRAMS)
def test_cell(program, engine, dtype):
    def first(x):
        return [PROGRAMS[program](x)]

    x, traced = tg.tensor(1.5, dtype), tg.function(engine=engine)
    expected, count = afresh(with_derivatives(with_derivatives(first)), x)
    for wraps in itertools.product([traced, lambda f: f], repeat=3):
        got, got_count = afresh(wraps[2](with_derivatives(wraps[1](with_derivatives(wraps[0](first))))), x)
        assert got_count == count
        for each, wanted in zip(got, expected, strict=True):
            assert_close(each, wanted.numpy(), 1e-5)


@pytest.mark.parametrize("program", PROGRAMS)
def test_saved_function_keeps_its_noise(program, engine):
    f = PROGRAMS[program]
    (value, slope), count = afresh(tg.value_and_grad(f), 1.5)
    outer = pickle.loads(pickle.dumps(tg.function(tg.value_and_grad(f), engine).trace(1.5)))
    inner = tg.value_and_grad(pickle.loads(pickle.dumps(tg.function(f, engine).trace(1.5))))
    for loaded in (outer, inner):
        got, got_count = afresh(loaded, 1.5)
        assert ([each.item() for each in got], got_count) == (pytest.approx([value.item(), slope.item()]), count)


def test_persistent_tape_gives_the_same_gradient_again(mode):
    x = tg.tensor(1.0)
    with tg.Tape(persistent=True) as tape:
        tape.watch(x)
        y = mode(lambda x: repeat(2, lambda y, _: noisy(y), x))(x)
    assert tape.gradient(y, x).item() == tape.gradient(y, x).item() == y.item()


def test_each_device_keeps_its_own_noise(mode):
    def across(x):
        return repeat(2, lambda y, _: DEVICE.sum(noisy(DEVICE.replicate(y))), x)

    for f, x in [(branch(noisy), DEVICE.pack([1.0, 1.0])), (across, 1.0)]:
        for value, slope in (mode(tg.value_and_grad(f))(x), tg.value_and_grad(mode(f))(x)):
            error = tg.abs(value - slope)
            assert (DEVICE.sum(error) if f is not across else error).item() < 1e-12
