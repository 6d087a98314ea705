"""Values that leave the tape: a gradient is right or refused, and logging works."""

import contextlib
import io
import math
import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.testing import check_gradients
from tapegrad.tests.modes import assert_close, assert_same, taped

X = np.array([1.0, 2.0])
LOST = r"would lose its gradient.*stop_gradient"


def through_a_file(x):
    tg.save({"x": x}, file := io.BytesIO())
    return tg.load(io.BytesIO(file.getvalue()))["x"]


READS = {
    "numpy": lambda x: x.numpy(),
    "item": lambda x: x.item(),
    "tolist": lambda x: x.tolist(),
    "dlpack": np.from_dlpack,
    "capsule": lambda x: tg.from_dlpack(x.__dlpack__()),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "file": through_a_file,
    "variable": lambda x: tg.Variable(x).numpy(),
    "array": np.asarray,
    "buffer": lambda x: np.asarray(memoryview(x)),
    "float": float,
    "computed": lambda x: math.sqrt(x.item() ** 2),
}
each_read = pytest.mark.parametrize("read", READS.values(), ids=READS)


def elsewhere(f):
    def run(*args):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(f, *args).result()

    return run


@each_read
@pytest.mark.parametrize("where", [lambda f: f, elsewhere], ids=["here", "elsewhere"])
def test_values_that_come_back_are_refused(read, where, mode, dtype):
    multiply, x = mode(tg.multiply), tg.tensor(3, dtype)
    for f in (lambda x: multiply(x, where(read)(x)), lambda x: where(read)(x * x)):
        with pytest.raises(TypeError, match=LOST):
            tg.grad(f)(x)
    with pytest.raises(TypeError, match=LOST):
        taped(lambda x: multiply(x, where(read)(x)))(x)
    assert tg.grad(lambda x: multiply(x, where(read)(tg.stop_gradient(x))))(x).item() == 3


def test_refusal_names_the_line():
    with pytest.raises(TypeError, match=rf"{re.escape(repr(__file__))}, line \d+"):
        tg.grad(lambda x: x * tg.Variable(x).item())(3.0)


def test_values_cannot_come_back_by_a_side_door(mode):
    memory, v = np.zeros(()), tg.Variable(0.0)
    borrowed = tg.from_dlpack(memory)

    def in_a_closure(x):
        c = x.item()
        return mode(lambda y: tg.cond(y > 0, lambda: y * c, lambda: y))(x)

    def in_borrowed_memory(x):
        memory[...] = x.numpy()
        return mode(tg.multiply)(x, borrowed)

    def in_a_variable(x):
        v.assign(x.item())
        return mode(lambda y: y * v)(x)

    def in_an_inner_gradient(x):
        c = x.item()
        return mode(tg.grad(lambda y: y * y * c))(x)

    def in_an_attribute(x):
        return tg.apply_op("reads_scale", x, by=x.item())

    for f in (in_a_closure, in_borrowed_memory, in_a_variable, in_an_inner_gradient, in_an_attribute):
        with pytest.raises(TypeError, match=LOST):
            tg.grad(f)(3.0)
    with pytest.raises(TypeError, match=LOST):
        tg.grad(lambda x: mode(lambda y: y * x.item())(x))(3.0)


tg.register_op("reads_scale", lambda x, by: x * by, attrs={"by": 1.0})
tg.register_gradient("reads_scale", lambda d, y, x, by: d * by)


def test_logging_is_harmless(mode):
    log, w = [], tg.tensor(X)
    square = mode(lambda x: 0.5 * x**2)

    def f(x):
        log.extend([x.tolist(), repr(x), f"{x[0]:.1f}", int(x[1])])
        loss = tg.sum(square(x) * w) * 2 + tg.sum(tg.grad(lambda y: tg.sum(tg.abs(y)))(x)) * 0.25
        log.append(loss.item())
        return loss

    assert_same(tg.grad(f)(X), 2 * X * X)
    assert (log[0], log[2:]) == ([1, 2], ["1.0", 2, 9.5])


def test_only_the_gradients_that_pass_through_a_read_are_refused():
    x, y = tg.tensor(2.0), tg.tensor(3.0)
    with tg.Tape(persistent=True) as tape:
        tape.watch(x, y)
        before, after = x * y, x * y.item()
    assert (tape.gradient(before, y).item(), tape.gradient(after, x).item()) == (2, 3)
    with pytest.raises(TypeError, match=LOST):
        tape.gradient(after, y)


def test_ops_in_other_threads_are_followed(mode, dtype):
    def f(x):
        with ThreadPoolExecutor(2) as pool:
            parts = list(pool.map(mode(lambda y: tg.tanh(y) * y), [x, x * 2, x * x]))
        return parts[0] * elsewhere(elsewhere(tg.add))(parts[1], parts[2]) + elsewhere(tg.grad(tg.sum))(x) * x

    check_gradients(f, [X.astype(dtype)], order=2)
    assert tg.grad(lambda x: elsewhere(tg.grad(mode(lambda y: y**3)))(x))(2.0).item() == 12


def test_tape_within_a_trace_follows_what_the_function_closes_over(mode):
    w = tg.tensor(3.0)
    assert mode(lambda x: taped(lambda w: elsewhere(tg.multiply)(w, w) * x)(w))(2.0)[0].item() == 12


def test_kernel_cannot_read_what_it_closes_over():
    held = []
    tg.register_op("reads_closure", lambda x: x * held[0].item())
    tg.register_gradient("reads_closure", lambda d, y, x: d * held[0])
    with pytest.raises(TypeError, match=LOST):
        tg.grad(lambda x: held.append(x) or tg.apply_op("reads_closure", x))(3.0)


def test_tape_that_has_moved_to_another_thread_still_follows():
    x, tape = tg.tensor(3.0), tg.Tape()
    tape.watch(x)
    entered, done = threading.Event(), threading.Event()

    def hold():
        with tape:
            entered.set()
            done.wait(60)

    (thread := threading.Thread(target=hold)).start()
    entered.wait(60)
    y = x * x
    done.set()
    thread.join()
    assert tape.gradient(y, x).item() == 6


@pytest.mark.parametrize("make", [tg.tensor, tg.Variable])
def test_threads_that_watch_one_tensor_leave_each_other_alone(make):
    w = make(X)

    def slope(meanwhile):
        with tg.Tape() as tape:
            tape.watch(w)
            theirs = meanwhile()
            y = tg.sum(w * w * np.ones(2))
        return tape.gradient(y, w).tolist(), float(y), theirs

    assert slope(elsewhere(lambda: slope(int))) == ([2, 4], 5, ([2, 4], 5, 0))


def test_another_thread_may_log_a_variable():
    w = tg.Variable(X)
    with tg.Tape() as tape:
        tape.watch(w)
        assert elsewhere(lambda: (w.tolist(), tg.sum(w).item()))() == ([1, 2], 3)
        y = w * X
    assert_same(tape.gradient(y, w), X)


def numpy_sin(rule, read=tg.Tensor.numpy):
    return tg.custom_gradient(lambda x: (tg.tensor(np.sin(read(x))), rule(x)))


def saved(compute):
    return lambda x: (lambda slope: lambda d: d * slope)(compute(x))


numpy_cos = tg.custom_gradient(lambda x: (np.cos(x.numpy()), lambda d: -d * exact_sin(x)))
exact_sin = numpy_sin(lambda x: lambda d: 0.5 * d * numpy_cos(x) * 2)
tg.register_op("reads_sin", np.sin)
tg.register_gradient("reads_sin", lambda d, y, x: d * np.cos(x.numpy()))
OPAQUE = {
    "saved array": numpy_sin(saved(lambda x: np.cos(x.numpy()))),
    "saved tensor": numpy_sin(saved(lambda x: tg.tensor(np.cos(x.numpy())))),
    "saved float": numpy_sin(saved(lambda x: math.cos(x.item()))),
    "in the rule": numpy_sin(lambda x: lambda d: d * np.cos(x.numpy())),
    "implicit": numpy_sin(lambda x: lambda d: d * np.cos(x), np.asarray),
    "stopped": numpy_sin(saved(lambda x: np.cos(tg.stop_gradient(x).numpy())), tg.stop_gradient),
    "all in NumPy": numpy_sin(lambda x: lambda d: d.numpy() * np.cos(x.numpy())),
    "registered": lambda x: tg.apply_op("reads_sin", x),
}


@pytest.mark.parametrize("sin", OPAQUE.values(), ids=OPAQUE)
def test_numpy_rule_has_a_first_derivative_and_refuses_a_second(sin, mode):
    square, scale = mode(lambda y: y * y), np.float64(0.5)
    assert_close(tg.grad(lambda x: square(sin(x)) * scale)(1.0), np.sin(1) * np.cos(1))
    for f in (sin, lambda x: square(sin(x))):
        with pytest.raises(TypeError, match="computes with NumPy"):
            tg.grad(tg.grad(f))(1.0)
    # Its value may serve as a constant, and its gradient has a derivative by anything else.
    assert_close(tg.grad(lambda x: x * scale * tg.stop_gradient(tg.grad(sin)(x)))(1.0), np.cos(1) / 2)


def test_rule_in_ops_has_every_derivative_although_its_function_uses_numpy(mode):
    check_gradients(lambda x: mode(tg.multiply)(exact_sin(x), x * X), [X], order=3)
    assert_close(tg.jvp(OPAQUE["saved array"], [1.0], [2.0])[1], 2 * np.cos(1))


def test_custom_function_cannot_read_what_it_closes_over():
    def f(x, w):
        return tg.custom_gradient(lambda x: (x.numpy() * w.numpy(), lambda d: d * w))(x)

    assert tg.grad(f)(2.0, tg.tensor(3.0)).item() == 3
    with pytest.raises(ValueError, match="closes over a tensor that is being differentiated"):
        tg.grad(f, (0, 1))(2.0, 3.0)


def test_gradient_within_a_custom_function_is_checked_too():
    with pytest.raises(TypeError, match=LOST):
        tg.custom_gradient(lambda x: (tg.grad(lambda y: y * y.item())(x), tg.identity))(1.0)


@pytest.mark.parametrize("change", [np.negative, np.flip, np.copy])
@pytest.mark.parametrize("step", [1, 2])
def test_borrowed_memory_that_changes_under_a_tape_is_refused(change, step, mode):
    memory, x = np.arange(80.0)[::step], tg.tensor(2.0)
    with tg.Tape() as tape:
        tape.watch(x)
        y = mode(tg.multiply)(x, tg.from_dlpack(memory))
    memory[:] = change(memory)
    with contextlib.nullcontext() if change is np.copy else pytest.raises(RuntimeError, match="has changed since"):
        assert tape.gradient(y, x).item() == memory.sum()
