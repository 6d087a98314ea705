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
        assert (dx.item(), dv.item()) == (43, 25)
    assert (calls.item(), v.item()) == (2, 10)


def test_gradient_flows_through_assignments(mode, dtype):
    v, u = tg.Variable(X), tg.Variable(X)

    def f(x):
        x = tg.cast(x, "float64")
        v.assign(x * x)
        u.assign([1, 2])
        mode(v.assign_add)(x)
        tg.cond(x[0] > 0, lambda: u.assign(u * v), lambda: None)
        tg.while_loop(lambda i: i < 2, lambda i: [v.assign(tg.tanh(v * x / 8)), i + 1][1], 0)
        before = v + u
        u.assign([3, 4])
        return before * u

    check_gradients(f, [X.astype(dtype)], order=2, engine=mode.engine)
    assert tg.grad(lambda x: tg.Variable(x) * x)(3.0).item() == 6


@pytest.mark.parametrize(
    ("update", "slope"),
    [
        (lambda v: v.assign(v * 2), 24),
        (lambda v: v.assign_add(1), 8),
        (lambda v: v.assign(5), 10),
        (lambda v: v.assign(tg.stop_gradient(v) * 2), 12),
        (lambda v: [v.assign(5), v.assign(v * 2)], 40),
        (lambda v: v.assign(tg.function(lambda: (v * 2, tg.tensor(5.0)))()[1]), 10),
        (lambda v: v.assign(tg.cond(v > 0, lambda: (v * 2, 5.0), lambda: (v, 1.0))[1]), 10),
        (lambda v: tg.while_loop(lambda i: i < 2, lambda i: [v.assign(v * 2), i + 1][1], 0), 96),
    ],
)
def test_gradient_of_a_variable_that_is_assigned_under_the_tape(update, slope, mode):
    v = tg.Variable(3.0)

    def gradient(f):
        v.assign(3.0)
        with tg.Tape() as tape:
            tape.watch(v)
            y = f() * v
        return tape.gradient(y, v)

    def f():
        update(v)
        return v + 0

    assert gradient(mode(f)).item() == mode(gradient)(f).item() == slope


def test_custom_rule_sees_the_value_that_its_function_saw(mode):
    v = tg.Variable(2.0)

    @tg.custom_gradient
    def scale(x):
        return x * v, mode(lambda d: d * v)

    def f(x):
        v.assign(2.0)
        y = tg.cond(x > 0, scale, tg.negative, x)
        v.assign(3.0)
        y = scale(y)
        v.assign(5.0)
        return y

    assert tg.grad(mode(f))(1.0).item() == mode(tg.grad(f))(1.0).item() == 6


@pytest.mark.parametrize(
    "update",
    [
        lambda v: tg.cond(v > 0, lambda: v.assign(5), lambda: None),
        lambda v: v.assign(tg.cond(v > 0, lambda: 5.0, lambda: v * 2)),
    ],
)
def test_variable_that_a_traced_branch_may_overwrite_is_refused(update, engine):
    v = tg.Variable(3.0)
    with tg.Tape() as tape:
        tape.watch(v)
        tg.function(update, engine)(v)
        y = v * v
    with pytest.raises(ValueError, match="may be overwritten within a traced cond"):
        tape.gradient(y, v)


@pytest.mark.parametrize("watches_again", [True, False])
def test_tape_that_is_entered_again_sees_the_new_value(watches_again, mode):
    w = tg.Variable(3.0)

    def f():
        tape, ys = tg.Tape(persistent=True), []
        for _ in range(2):
            with tape:
                if watches_again or not ys:
                    tape.watch(w)
                ys.append(w * w)
            w.assign_add(2)
        return [tape.gradient(y, w) for y in (*ys, ys)]

    assert [slope.item() for slope in mode(f)()] == [6, 10, 16]


def test_watching_a_variable_again_starts_from_its_new_value(mode):
    w = tg.Variable(3.0)

    def f(rate):
        with tg.Tape(persistent=True) as tape:
            tape.watch(rate)
            for _ in range(2):
                tape.watch(w)
                y = w * w
                w.assign_sub(rate * tape.gradient(y, w))
        return tape.gradient(y, [w, rate])

    assert [slope.item() for slope in mode(f)(tg.tensor(0.25))] == [3, -18]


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
