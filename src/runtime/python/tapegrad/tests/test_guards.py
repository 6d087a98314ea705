"""A traced function follows the Python state that it reads, and the identity of its arguments."""

import argparse
import collections
import dataclasses
import functools
import io
import logging
import pickle
import random
import sys
import types

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.testing import check_gradients
from tapegrad.tests.modes import assert_close, taped

SCALE = 1.0


class Plain:
    def __init__(self, **attributes):
        vars(self).update(attributes)

    def __call__(self, x):
        return self.scaled(x)

    def scaled(self, x):
        return self.w * x

    @property
    def doubled(self):
        return self.w * 2


class Slotted:
    __slots__ = ("w",)


@dataclasses.dataclass(unsafe_hash=True)
class Settings:
    name: str = ""
    w: float = dataclasses.field(default=1.0, compare=False)


class Forwarding:
    def __init__(self):
        self.table = {}

    def __getattr__(self, name):
        return self.table[name]


class Bag(dict):
    w = 1.0


def attribute(owner, convert=float):
    return lambda value: setattr(owner, "w", convert(value))


def item(owner, key):
    return lambda value: owner.__setitem__(key, value)


def cases():
    """For each, an object, how to take a factor from it, and how to set that."""
    for convert in (float, int, tg.tensor, tg.Variable, np.array):
        yield convert.__name__, (m := Plain()), lambda m: m.w, attribute(m, convert)
    for kind in (Slotted, Settings, Bag, type("Subclass", (Plain,), {"w": 1.0})):
        yield kind.__name__, (m := kind()), lambda m: m.w, attribute(m)
    yield "class", (m := type("Own", (), {})()), lambda m: m.w, attribute(type(m))
    yield "module", (m := types.ModuleType("settings")), lambda m: m.w, attribute(m)
    yield "method", (m := Plain()), lambda m: m.scaled(1), attribute(m)
    yield "call", (m := Plain()), lambda m: m(1), attribute(m)
    yield "property", (m := Plain()), lambda m: m.doubled / 2, attribute(m)
    yield "bound", (m := Plain()).scaled, lambda f: f(1), attribute(m)
    yield "partial", functools.partial(Plain.scaled, m := Plain()), lambda f: f(1), attribute(m)
    yield "traced", tg.function(m := Plain()), lambda f: f(1.0), attribute(m)
    yield "gradient", tg.grad(m := Plain()), lambda f: f(1.0), attribute(m)
    yield "getattr", (m := Plain()), lambda m: getattr(m, "W".lower()), attribute(m)
    yield "forwarded", (m := Forwarding()), lambda m: m.w, item(m.table, "w")
    yield "nested", (m := Plain(layers=[(Plain(),)])), lambda m: m.layers[0][0].w, attribute(m.layers[0][0])
    for space in (types.SimpleNamespace(), argparse.Namespace()):
        yield type(space).__name__, Plain(args=space), lambda m: m.args.w, attribute(space)
    for box in ([0], {}, np.zeros(1), np.zeros(3)[::2], collections.deque([0]), collections.UserDict()):
        yield f"{type(box).__name__}{len(box)}", Plain(box=box), lambda m: m.box[0], item(box, 0)
    yield "view", Plain(box=np.broadcast_to(base := np.zeros(1), 2)), lambda m: m.box[1], item(base, 0)
    yield "appended", (m := Plain(box=[])), lambda m: m.box[-1], m.box.append


@pytest.mark.parametrize("way", ["argument", "closure", "default"])
@pytest.mark.parametrize("case", [name for name, *_ in cases()])
def test_changed_object_is_seen(case, way, mode):
    thing, get, put = next(rest for name, *rest in cases() if name == case)
    f, extra = {
        "argument": (lambda x, thing: x * x * get(thing), [thing]),
        "closure": (lambda x: x * x * get(thing), []),
        "default": (lambda x, thing=thing: x * x * get(thing), []),
    }[way]
    gradients = [mode(tg.grad(f)), tg.grad(mode(f))]
    for value in (1, 5, 5, 1, 7):
        put(value)
        assert [gradient(3.0, *extra).item() for gradient in gradients] == [6 * value] * 2


def scaled(x):
    return x * SCALE


def test_globals_closures_and_self(engine, monkeypatch):
    shift = 0.0

    class Model:
        @tg.function(engine=engine)
        def predict(self, x):
            return scaled(x) * self.w + shift

    model, signed = Model(), tg.function(scaled, engine, [tg.TensorSpec(None, "float64")])
    for model.w, scale, shift in [(1, 1.0, 0.0), (2, 1.0, 0.0), (2, 3.0, 0.0), (2, 3.0, 1.0)]:
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert (model.predict(1.0).item(), signed(1.0).item()) == (scale * model.w + shift, scale)


def test_what_the_function_does_not_read_or_changes_itself_causes_no_trace(engine):
    model, log, calls = Plain(w=tg.Variable(1.0), rate=0.5, training=True, history=[], step=0), [], 0

    def step(model, x):
        nonlocal calls
        calls += 1
        log.append(x.shape)
        logging.getLogger(__name__).debug("tracing")
        return model(x) * model.rate if model.training else x

    step = tg.function(step, engine)
    for i in range(12):
        model.history.append(i)
        model.w.assign_add(1)
        model.step, model.rate, model.training = i, float("0.5"), i % 4 < 2
        step(model, np.ones(i % 2))
    assert (calls, len(log)) == (4, 4)


class Stateful:
    def __init__(self):
        self.n, self.t, self.w, self.queue, self.array = 0, 0.0, tg.tensor(1.0), [3, 2, 1], np.zeros(1)
        self.generators = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
        self.log, self.table = [], None

    def count(self, x):
        self.n += 1
        return x * self.n

    def advance(self, x):
        self.t += 0.5
        return x * self.t

    def pop(self, x):
        return x * self.queue.pop()

    def add(self, x):
        self.array[0] += 1
        return x * self.array

    def draw(self, x, which=0):
        return x * self.generators[which].random()

    def keep(self, x):
        self.w = self.w * x
        return self.w

    def harmless(self, x):
        self.n += 1
        self.log.append(x)
        self.table = self.table or [2]
        self.scratch = x * self.table[0]
        return self.scratch


@pytest.mark.parametrize(
    ("name", "extra"), [("count", ()), ("advance", ()), ("pop", ()), ("add", ()), *(("draw", (i,)) for i in range(3))]
)
def test_function_that_changes_its_argument_acts_as_it_does_eagerly(name, extra, engine):
    method = getattr(Stateful, name)
    ways = [
        functools.partial(method, Stateful()),
        functools.partial(tg.function(method, engine), Stateful()),
        tg.function(getattr(Stateful(), name), engine),
    ]
    eager, *traced = ([f(tg.tensor(2.0), *extra).item() for _ in range(3)] for f in ways)
    assert traced == [eager, eager]


def test_argument_may_hold_logs_and_scratch_but_no_traced_state(engine):
    model, harmless, keep = Stateful(), tg.function(Stateful.harmless, engine), tg.function(Stateful.keep, engine)
    assert ([harmless(model, 1.0).item() for _ in range(4)], model.n) == ([2] * 4, 2)
    keep(model, 2.0)
    with pytest.raises(RuntimeError, match="is used outside the function"):
        keep(model, 2.0)


def test_equal_object_shares_a_graph_only_if_it_holds_the_same(engine):
    traces = []
    f = tg.function(lambda settings, x: traces.append(None) or x * settings.w[0], engine)
    assert ([f(Settings("a", [w]), 1.0).item() for w in (1.0, 1.0, 2.0, 1.0)], len(traces)) == ([1, 1, 2, 1], 2)


def test_graph_refuses_an_argument_that_has_changed(engine):
    model = Plain(w=1.0, unread=0)
    graph = tg.function(Plain.scaled, engine).trace(model, 2.0)
    model.unread = 1
    assert graph(model, 2.0).item() == 2
    model.w = 2.0
    with pytest.raises(ValueError, match="has changed since it was traced"):
        graph(model, 2.0)


def test_unpickled_function_follows_its_arguments():
    f, model = tg.function(Plain.scaled), Plain(w=1.0)
    f(model, 1.0)
    f, model = pickle.loads(pickle.dumps((f, model)))
    for model.w in (1.0, 2.0, 3.0):
        assert f(model, 1.0).item() == model.w


def test_module_that_is_imported_within_the_function(monkeypatch):
    monkeypatch.setitem(sys.modules, "settings", settings := types.ModuleType("settings"))

    @tg.function
    def f(x):
        from settings import w

        return x * w

    for settings.w in (1.0, 2.0):
        assert f(1.0).item() == settings.w


def test_stale_graph_is_neither_saved_nor_pickled():
    f = tg.function(model := Plain(w=1.0))
    f(1.0)
    model.w = 2.0
    assert pickle.loads(pickle.dumps(f))(1.0).item() == 2
    with pytest.raises(ValueError, match="has 0 graphs"):
        tg.save_function(f, io.BytesIO())


def slope(a, b):
    with tg.Tape() as tape:
        tape.watch(a)
        y = a * a * b
    return tape.gradient(y, a)


SLOPES = {
    "direct": lambda mode: slope,
    "nested": lambda mode: lambda a, b: mode(slope)(a, b),
    "branch": lambda mode: lambda a, b: tg.cond(a > 0, slope, tg.add, a, b),
}


@pytest.mark.parametrize("make", SLOPES.values(), ids=SLOPES)
def test_tensor_passed_twice_is_one_tensor(make, mode, dtype):
    x, y, f = tg.tensor(3, dtype), tg.tensor(3, dtype), mode(make(mode))
    assert [f(*pair).item() for pair in [(x, y), (x, x), (y, x), (y, y)]] == [18, 27, 18, 27]
    closed = mode(lambda a: f(a, x))
    assert [closed(a).item() for a in (y, x, y)] == [18, 27, 18]
    assert mode(lambda a: f(a, a))(x).item() == 27
    check_gradients(lambda a: f(a, a), [x], order=2, engine=mode.engine)


def test_graph_refuses_a_tensor_twice_only_where_that_matters(engine):
    x, specs = tg.tensor(3.0), [tg.TensorSpec([], "float64")] * 2
    graph = tg.function(slope, engine).trace(*specs)
    for each in (graph, pickle.loads(pickle.dumps(graph))):
        assert each(x, tg.identity(x)).item() == 18
        with pytest.raises(ValueError, match=r"gets twice.*identity"):
            each(x, x)
    assert tg.function(slope, engine, specs)(x, x).item() == 27
    assert tg.function(tg.grad(tg.multiply), engine).trace(*specs)(x, x).item() == 3
    assert_close(taped(tg.function(tg.multiply, engine))(x, x)[0], 6)


def test_items_of_a_loops_state_are_distinct_in_every_mode(mode):
    def f(x):
        return tg.while_loop(lambda s: s[0] < 4, lambda s: (slope(*s) + slope(s[0], x), s[1]), (x, x))[0]

    assert mode(f)(tg.tensor(3.0)).item() == 36
