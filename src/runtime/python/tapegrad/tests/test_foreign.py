"""What other threads compute for a traced function: each call is right or refused, and other work is left alone."""

import io
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tapegrad as tg

REFUSED = "another thread"


@pytest.fixture
def pool():
    with ThreadPoolExecutor(2) as executor:
        yield executor


def squared(v):
    return v.item() ** 2


SQUARES = {
    "op": lambda pool, v: pool.submit(tg.multiply, v, v).result(),
    "task": lambda pool, v: pool.submit(lambda: v * v).result(),
    "read": lambda pool, v: pool.submit(v.read).result() ** 2,
    "two tasks": lambda pool, v: pool.submit(tg.square, pool.submit(tg.negative, v).result()).result(),
    "traced": lambda pool, v: pool.submit(tg.function(tg.square), v).result(),
    "gradient": lambda pool, v: pool.submit(tg.grad(lambda y: y**3), v).result() / 3,
}
FLOATS = {
    "task": lambda pool, v: pool.submit(lambda: v.item() ** 2).result(),
    "helper": lambda pool, v: pool.submit(squared, v).result(),
    "method": lambda pool, v: pool.submit(v.item).result() ** 2,
    "read here": lambda pool, v: pool.submit(tg.square, v).result().item(),
}
PLACES = {
    "plain": lambda f: f,
    "nested": tg.function,
    "branch": lambda f: lambda x: tg.cond(x > 0, f, tg.negative, x),
}
each_square = pytest.mark.parametrize("square", SQUARES.values(), ids=SQUARES)


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
@pytest.mark.parametrize("square", [*SQUARES.values(), *FLOATS.values()], ids=[*SQUARES, *FLOATS])
def test_calls_follow_the_variable(square, place, pool, mode):
    v = tg.Variable(3.0)
    inner = place(lambda x: x * square(pool, v))
    assert inner(tg.tensor(2.0)).item() == 18
    f = mode(lambda x: inner(x))
    for value in (3.0, 4.0, 4.0, 5.0):
        v.assign(value)
        assert f(tg.tensor(2.0)).item() == 2 * value**2


@each_square
@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_each_tape_gets_the_variables_gradient(square, place, pool, mode):
    v = tg.Variable(3.0)
    f = mode(place(lambda x: x * square(pool, v)))
    f(2.0)
    for _ in range(2):
        with tg.Tape() as tape:
            tape.watch(v)
            y = f(2.0)
        assert tape.gradient(y, v).item() == 12


def test_each_tape_gets_the_gradient_of_a_tensor_that_is_closed_over(pool, mode):
    w = tg.tensor(3.0)
    f = mode(lambda x: x * pool.submit(tg.square, w).result())
    assert tg.grad(f)(2.0).item() == 9
    for _ in range(2):
        with tg.Tape() as tape:
            tape.watch(w)
            y = f(2.0)
        assert tape.gradient(y, w).item() == 12


def test_assignment_in_a_task_happens_at_each_call(pool, mode):
    calls = tg.Variable(0)
    f = mode(lambda x: pool.submit(lambda: calls.assign_add(1)).result() or x)
    for _ in range(3):
        f(1.0)
    assert calls.item() == 3


def test_graph_is_kept_while_it_is_right(pool):
    v, w, traces = tg.Variable(3.0), tg.tensor(2.0), []
    f = tg.function(lambda x: traces.append(1) or x * pool.submit(tg.multiply, v, w).result())
    assert [tg.grad(f)(1.0).item() for _ in range(3)] == [6, 6, 6]
    assert len(traces) == 1


@each_square
def test_trace_that_assigns_or_differentiates_is_refused(square, pool):
    v = tg.Variable(3.0, name="v")

    def assigns(x):
        v.assign(x)
        return square(pool, v)

    def differentiates(x):
        with tg.Tape() as tape:
            tape.watch(v)
            y = square(pool, v)
        return tape.gradient(y, v)

    for f in (assigns, differentiates):
        with pytest.raises(RuntimeError, match=f"{f.__name__} (to|by) variable 'v'.*{REFUSED}"):
            tg.function(f)(2.0)


@pytest.mark.parametrize("square", [*SQUARES.values(), FLOATS["task"]], ids=[*SQUARES, "float"])
def test_graph_refuses_to_be_stale(square, pool):
    v = tg.Variable(3.0)
    graph = tg.function(lambda x: x * square(pool, v)).trace(2.0)
    assert graph(2.0).item() == 18
    for save in (pickle.dumps, lambda f: tg.save_function(f, io.BytesIO())):
        with pytest.raises(ValueError, match=REFUSED):
            save(graph)
    v.assign(4.0)
    with pytest.raises(ValueError, match=REFUSED):
        graph(2.0)


def test_graph_refuses_to_lose_a_gradient(pool):
    w = tg.tensor(3.0)
    graph = tg.function(lambda x: x * pool.submit(tg.square, w).result()).trace(2.0)
    constant = tg.function(lambda x: x * pool.submit(tg.stop_gradient, w).result()).trace(2.0)
    with tg.Tape() as tape:
        tape.watch(w)
        assert constant(2.0).item() == 6
        with pytest.raises(ValueError, match=REFUSED):
            graph(2.0)


def test_unrelated_work_on_the_same_variable_is_left_alone(pool):
    v, log, traces = tg.Variable(3.0), [], []
    tracing, worked = threading.Event(), threading.Event()

    def train_and_log():
        tracing.wait(60)
        v.assign_sub(tg.grad(lambda y: 0.5 * y * y)(v) / 3)
        log.append(squared(v))
        worked.set()

    @tg.function
    def step(x):
        traces.append(1)
        tracing.set()
        worked.wait(60)
        v.assign_add(x * pool.submit(tg.sum, np.ones(2)).result())
        return v * 1 if x.shape == () else squared(v)

    (thread := threading.Thread(target=train_and_log)).start()
    assert [step(1.0).item() for _ in range(3)] == [4, 6, 8]
    thread.join()
    assert (log, len(traces)) == ([4], 1)
    tg.save_function(step, io.BytesIO())
