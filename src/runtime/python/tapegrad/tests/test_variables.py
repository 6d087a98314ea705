"""Variables, eagerly and in traced functions."""

import copy
import pickle

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.testing import check_gradients
from tapegrad.tests.modes import assert_same

X = np.array([1.0, 2.0])


def test_reads_and_assignments_keep_their_order(mode):
    v = tg.Variable(X)

    def f(x):
        before = v.read()
        v.assign(v * x)
        between = v + 0
        v.assign_add(1)
        v.assign_sub([0.5, 0.5])
        return before, between, v + 0

    f = mode(f)
    assert [y.tolist() for y in f(2.0)] == [[1, 2], [2, 4], [2.5, 4.5]]
    v.assign(X * 10)
    assert [y.tolist() for y in f(1.0)] == [[10, 20], [10, 20], [10.5, 20.5]]
    assert v.tolist() == [10.5, 20.5]


def test_tracing_knows_shape_and_dtype_and_assigns_nothing(engine):
    v, seen = tg.Variable([[1, 2, 3]], "float32", name="w"), []
    graph = tg.function(lambda: [seen.append((v.read().shape, v.read().dtype)), v.assign_add(1)][0], engine).trace()
    assert (seen, v.tolist(), v.shape, v.dtype) == ([((1, 3), np.float32)], [[1, 2, 3]], (1, 3), np.float32)
    assert graph.variables[0] is v
    assert str(graph).count("variable 'w'") == 2
    assert (graph(), graph.inputs, graph.outputs, v.tolist()) == (None, (), (), [[2, 3, 4]])


def test_variable_is_passed_as_itself(mode):
    a, b = tg.Variable(1.0), tg.Variable(10.0)
    move = mode(mode(lambda source, target: [target.assign_add(source), source.assign(0)][0]))
    move(a, b)
    assert (a.item(), b.item()) == (0, 11)
    move(b, a)
    assert (a.item(), b.item()) == (11, 0)


def test_graph_is_for_the_variable_that_it_was_traced_with():
    graph = tg.function(lambda v: v + 1).trace(tg.Variable(X))
    with pytest.raises(TypeError, match="as when it was traced"):
        graph(tg.Variable(X))


def test_assignments_within_control_flow(mode):
    total, odd = tg.Variable(0.0), tg.Variable(0)

    def body(i):
        tg.cond(i > 1, lambda: odd.assign_add(1), lambda: None)
        total.assign_add(tg.cast(i + odd, "float64"))
        return i + 1

    assert mode(lambda: tg.while_loop(lambda i: total < 5, body, 0))().item() == 4
    assert (total.item(), odd.item()) == (9, 2)


def test_gradient_gathers_every_read_and_repeats_no_assignment(mode):
    v, calls = tg.Variable(3.0), tg.Variable(0)

    def f(x):
        first = v * x
        v.assign(x * 2)
        tg.cond(x > 0, lambda: calls.assign_add(1), lambda: None)
        return first + v * v

    def gradients(f, x):
        v.assign(3.0)
        with tg.Tape() as tape:
            tape.watch(x, v)
            y = f(x)
        return tape.gradient(y, [x, v])

    for dx, dv in (gradients(mode(f), tg.tensor(5.0)), mode(gradients)(f, tg.tensor(5.0))):
        assert (dx.item(), dv.item()) == (3, 25)
    assert (calls.item(), v.item()) == (2, 10)


def test_cell(mode, dtype):
    v = tg.Variable(X, dtype)

    def f(x):
        v.assign([1, 2])
        return tg.while_loop(lambda y: v[0] < 3, lambda y: [v.assign_add(1), tg.tanh(y * v / 4)][1], x * v)

    assert check_gradients(f, [X.astype(dtype)], order=2, engine=mode.engine) is None


def test_training_step(mode):
    parameters = {"w": tg.Variable(np.zeros(2))}

    def step(parameters):
        parameters["w"].assign_sub(0.25 * tg.grad(lambda p: tg.sum((p["w"] - X) ** 2))(parameters)["w"])

    step = mode(step)
    for _ in range(3):
        step(parameters)
    assert_same(parameters["w"].read(), X * 7 / 8)


def test_value_is_never_shared_with_borrowed_memory(mode):
    array = X.copy()
    made, assigned = tg.Variable(tg.from_dlpack(array)), tg.Variable(X * 0)
    mode(assigned.assign)(tg.from_dlpack(array))
    array[0] = 9
    assert made.tolist() == assigned.tolist() == [1, 2]


def test_bad_assignment_changes_nothing(mode):
    v = tg.Variable(X, name="w")
    with pytest.raises(ValueError, match=r"variable 'w' is float64\(2,\), and cannot hold float64\(3,\)"):
        mode(v.assign)(np.ones(3))
    with pytest.raises(TypeError, match=r"cannot hold float32\(2,\)"):
        mode(v.assign)(np.ones(2, np.float32))
    with pytest.raises(ValueError, match=r"cannot hold float64\(3,\)"):
        tg.function(v.assign, mode.engine or "graph", [tg.TensorSpec(None, "float64")])(np.ones(3))
    with pytest.raises(TypeError, match="assign_add"):
        v += 1
    assert v.tolist() == [1, 2]


def test_what_tracing_cannot_do(engine):
    v = tg.Variable(0)
    with pytest.raises(RuntimeError, match="cannot be made while tracing"):
        tg.function(lambda: tg.Variable(X), engine)()
    with pytest.raises(ValueError, match="the condition assigns to variable"):
        tg.function(lambda: tg.while_loop(lambda s: [v.assign(1), False][1], tg.exp, X), engine)()


def test_variable_acts_as_its_value():
    v = tg.Variable(X)
    for result in (v + X, X + v, tg.tensor(X) + v, 2 * v, tg.add(v, v), tg.tensor([v[0], v[1]]) * 2, tg.tensor(v) * 2):
        assert_same(result, 2 * X)
    assert (np.asarray(v).tolist(), len(v), (v == X).tolist(), (v @ v).item()) == ([1, 2], 2, [True, True], 5)


def test_copies_are_independent():
    v = tg.Variable(X, name="w")
    copies = [copy.deepcopy(v), pickle.loads(pickle.dumps(v))]
    v.assign(X * 0)
    assert [(each.name, each.tolist()) for each in copies] == [("w", [1, 2])] * 2
