"""Values that are read under a tape and come back through an object: the gradient is right or refused."""

import dataclasses
import itertools
import types

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.tests.modes import ENGINES

LOST = r"would lose its gradient.*stop_gradient"
NAMES = (f"stored_{i}" for i in itertools.count())


class Box:
    def __init__(self):
        self.number, self.items, self.table, self.array = 0.0, [0.0], {"c": 0.0}, np.zeros(())
        self.variable = tg.Variable(0.0)


STORES = {
    "attribute": (lambda box, c: setattr(box, "number", c), lambda box: box.number),
    "list": (lambda box, c: box.items.__setitem__(0, c), lambda box: box.items[0]),
    "dict": (lambda box, c: box.table.update(c=c), lambda box: box.table["c"]),
    "array": (lambda box, c: box.array.fill(c), lambda box: box.array),
}
each_store = pytest.mark.parametrize(("put", "get"), STORES.values(), ids=STORES)


def check(f):
    """`f(x, c)` is `x * c`. At one point throughout, so that what is stored equals what was there."""
    assert f(tg.tensor(3.0), lambda x: x.item()).item() == 9
    for _ in range(2):
        with pytest.raises(TypeError, match=LOST):
            tg.grad(f)(3.0, lambda x: x.item())
    assert tg.grad(f)(3.0, lambda x: tg.stop_gradient(x).item()).item() == 3


def kernel(f, rule):
    tg.register_op(name := next(NAMES), f)
    tg.register_gradient(name, rule)
    return lambda x: tg.apply_op(name, x)


USERS = {
    "ops": lambda c: lambda y: y * c(),
    "nested": lambda c: tg.function(lambda y: y * c()),
    "inner gradient": lambda c: tg.grad(tg.function(lambda y: 0.5 * y * y * c())),
    "kernel": lambda c: kernel(lambda y: y * c(), lambda d, result, y: d * 3),
}


@each_store
@pytest.mark.parametrize("user", USERS.values(), ids=USERS)
def test_state_that_equals_what_was_traced(put, get, user, mode):
    box = Box()
    scale = mode(user(lambda: get(box)))
    check(lambda x, read: put(box, read(x)) or scale(x))


@each_store
@pytest.mark.parametrize("engine", ENGINES)
def test_object_that_a_graph_is_given(put, get, engine):
    put(box := Box(), 3.0)
    graph = tg.function(lambda y, box: y * get(box), engine).trace(tg.tensor(3.0), box)
    check(lambda x, read: put(box, read(x)) or graph(x, box))


@dataclasses.dataclass(frozen=True)
class Settings:
    scale: float


def test_argument_that_equals_the_one_that_was_traced(mode):
    scale = mode(lambda y, settings: y * settings.scale)
    check(lambda x, read: scale(x, Settings(read(x))))
    graph = tg.function(lambda y, settings: y * settings.scale).trace(tg.tensor(3.0), Settings(3.0))
    check(lambda x, read: graph(x, Settings(read(x))))


@each_store
def test_state_that_a_custom_function_takes_in(put, get):
    box = Box()
    scale = tg.custom_gradient(lambda y: (y.numpy() * get(box), lambda d: d * 3))
    check(lambda x, read: put(box, read(x)) or scale(x))


def test_keyword_closure_or_variable_that_a_custom_function_takes_in():
    scale, box = tg.custom_gradient(lambda y, by: (y.numpy() * by, lambda d: d * 3)), Box()
    check(lambda x, read: scale(x, by=read(x)))
    check(lambda x, read: (lambda c: tg.custom_gradient(lambda y: (y.numpy() * c, lambda d: d * 3)))(read(x))(x))
    by_variable = tg.custom_gradient(lambda y: (y.numpy() * box.variable.numpy(), lambda d: d * 3))
    check(lambda x, read: box.variable.assign(read(x)) or by_variable(x))


@each_store
@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: tg.custom_gradient(lambda y: (f(y), tg.identity))])
def test_state_that_a_custom_function_leaves(put, get, wrap):
    box = Box()
    keep = wrap(tg.custom_gradient(lambda y: (put(box, y.item()) or y.numpy(), tg.identity)))
    with pytest.raises(TypeError, match=LOST):
        tg.grad(lambda x: keep(x) * get(box))(3.0)
    assert tg.grad(lambda x: keep(x) * x)(4.0).item() == 8


def test_new_attribute_result_or_variable_that_a_custom_function_leaves():
    box = Box()

    @tg.custom_gradient
    def keep(y):
        box.last = tg.tensor(y.numpy())
        return box.last * 1, tg.identity

    give = tg.custom_gradient(lambda y: ((y * 1, types.SimpleNamespace(c=y.item())), lambda d: d[0]))
    assign = tg.custom_gradient(lambda y: (box.variable.assign(y.item()) or y * 1, tg.identity))
    for f in (
        lambda x: keep(x) * box.last,
        lambda x: (pair := give(x))[0] * pair[1].c,
        lambda x: assign(x) * box.variable,
    ):
        with pytest.raises(TypeError, match=LOST):
            tg.grad(f)(3.0)


def test_logging_is_harmless_beside_floats_that_were_there_before(mode):
    box, log = Box(), []
    box.number = 2.0
    traced = mode(kernel(lambda y: y * box.number, lambda d, result, y: d * 2))
    custom = tg.custom_gradient(lambda y, by: (y.numpy() * box.number * by, lambda d: d))
    closure = tg.function(lambda y: y * box.number)
    closure(tg.tensor(3.0))

    def f(x):
        log.append(x.item())
        return closure(custom(traced(x), by=0.5))

    assert [tg.grad(f)(3.0).item() for _ in range(2)] == [4, 4]
