"""The built-in passes, and those of users."""

import contextlib
import itertools
import random

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.testing import check_gradients
from tapegrad.tests.modes import ENGINES, assert_close, assert_same, taped
from tapegrad.tests.test_properties import STEPS, outcome

X = np.array([1.0, 2.0])
NUMBERS = itertools.count()


def registered(rewrite):
    tg.register_pass(name := f"test_{next(NUMBERS)}", rewrite)
    return name


def ops(f, *passes):
    return [node.op for node in tg.function(f, passes=passes).trace(X).nodes]


def wasteful(x):
    tg.tanh(x) ** 2
    return tg.exp(x * 2) + tg.exp(x * 2) + tg.sqrt(tg.tensor([4.0, 9.0]))


def test_each_pass_does_its_own_job():
    twice = ["multiply", "exp"] * 2
    assert ops(wasteful) == ["tanh", "pow", *twice, "add", "sqrt", "add"]
    assert ops(wasteful, "prune") == [*twice, "add", "sqrt", "add"]
    assert ops(wasteful, "fold_constants") == ["tanh", "pow", *twice, "add", "add"]
    assert ops(wasteful, "cse") == ["tanh", "pow", "multiply", "exp", "add", "sqrt", "add"]
    assert [node.op for node in tg.function(wasteful).trace(X).nodes] == ["multiply", "exp", "add", "add"]
    assert_close(tg.function(wasteful)(X), 2 * np.exp(2 * X) + [2, 3])


def test_passes_reach_child_graphs():
    (*_, node) = tg.function(lambda x: tg.cond(x[0] > 0, wasteful, tg.exp, x)).trace(X).nodes
    assert [inner.op for inner in node.graphs[0].nodes] == ["multiply", "exp", "add", "add"]


def test_what_differs_is_not_merged():
    def f(x):
        return 1 / (x * 0.0), 1 / (x * -0.0), tg.sum(x, keepdims=True), tg.sum(x), x - x[0], x[0] - x

    assert outcome(tg.function(f), X) == outcome(f, tg.tensor(X))


def test_what_may_change_or_be_watched_is_not_folded(engine):
    array, held = X.copy(), tg.tensor(X)
    f = tg.function(lambda: tg.sum(tg.from_dlpack(array) * 2) + tg.sum(held * held), engine)
    assert f().item() == 11
    array[0] = 2
    with tg.Tape() as tape:
        tape.watch(held)
        y = f()
    assert (y.item(), tape.gradient(y, held).tolist()) == (13, [2, 4])


@pytest.mark.parametrize(("pure", "runs"), [(False, 8), (True, 3)])
def test_only_a_pure_op_is_folded_merged_and_pruned(pure, runs, engine):
    calls, op = [], f"noted_{next(NUMBERS)}"
    tg.register_op(op, lambda x: [calls.append(1), x][1], pure=pure)
    f = tg.function(lambda x: [tg.apply_op(op, each) for each in (-x, x, x, 1.0)][1:], engine)
    assert (f(X)[2].item(), f(X)[2].item(), len(calls)) == (1, 1, runs)


def test_rule_may_close_over_what_passes_removed(engine):
    @tg.custom_gradient
    def softplus(x):
        tg.sigmoid(x)
        slope = tg.sigmoid(x) * tg.exp(tg.tensor(0.0, x.dtype))
        return tg.log1p(tg.exp(x)), lambda d: d * slope

    assert "sigmoid" not in ops(softplus, *tg.DEFAULT_PASSES)
    check_gradients(tg.function(softplus, engine), [X], order=3, engine=engine)


def relu_to_tanh(graph):
    for node in graph.nodes:
        if node.op == "relu":
            graph.replace(node.outputs[0], tg.tanh(node.inputs[0]))


def test_users_pass_changes_values_and_gradients(engine):
    name = registered(relu_to_tanh)
    f = tg.function(lambda x: tg.sum(tg.relu(x) * x), engine, passes=[name, "prune"])
    assert name in tg.pass_names()
    assert [node.op for node in f.trace(X).nodes] == ["tanh", "multiply", "sum"]
    for gradient in (tg.grad(f), tg.function(tg.grad(f))):
        assert_close(gradient(X), np.tanh(X) + X / np.cosh(X) ** 2)


def test_replacement_may_be_computed_from_the_value():
    def check_all(graph):
        for node in graph.nodes:
            graph.replace(node.outputs[0], tg.check_numerics(node.outputs[0], node.op))

    f = tg.function(lambda x: tg.exp(tg.log(x)), passes=[registered(check_all)])
    assert [node.op for node in f.trace(X).nodes] == ["log", "check_numerics", "exp", "check_numerics"]
    with pytest.raises(FloatingPointError, match="log: found nan"):
        f(-X)


def test_shapes_dtypes_and_costs_are_inferred_again():
    seen = []

    def look(graph):
        seen.append([(n.op, n.outputs[0].shape, n.outputs[0].dtype.name, n.cost) for n in graph.nodes][-3:])

    def halve(graph):
        node = graph.nodes[0]
        graph.replace(node.outputs[0], tg.cast(node.outputs[0][:2], "float32"))

    def f(x):
        y = tg.exp(x)
        return tg.sum(tg.cast(tg.matmul(y, y, transpose_b=True), "float64"))

    result = tg.function(f, passes=[registered(look), registered(halve), registered(look)])(np.zeros((4, 3)))
    assert seen[0][0] == ("matmul", (4, 4), "float64", tg.Cost(flops=96, bytes=320))
    assert seen[1][0] == ("matmul", (2, 2), "float32", tg.Cost(flops=24, bytes=64))
    assert result.item() == 12


def test_cost_of_a_graph():
    f = tg.function(lambda x: tg.cond(x[0] > 0, lambda: tg.exp(tg.exp(x)), lambda: -x))
    assert f.trace(X).nodes[-1].cost == tg.Cost(4, 64)
    assert f.trace(X).cost.flops == 2 + 1 + 4
    assert f.trace(tg.TensorSpec([None], "float64")).cost is None


def test_asking_about_values():
    def drop_times_one(graph):
        (node,) = graph.consumers(graph.inputs[0])
        assert node.inputs[0] is graph.inputs[0]
        assert (graph.producer(graph.inputs[0]), graph.constant(graph.inputs[0])) == (None, None)
        assert (graph.constant(node.inputs[1]).item(), node.name, graph.producer(node.outputs[0])) == (1, "n", node)
        graph.replace(node.outputs[0], node.inputs[0])
        graph.remove(node)

    assert ops(lambda x: tg.exp(tg.multiply(x, 1, name="n")), registered(drop_times_one)) == ["exp"]


@pytest.mark.parametrize(
    ("rewrite", "error", "message"),
    [
        (lambda g: setattr(g, "outputs", g.outputs[:1]), ValueError, r"pass 'test_\d+' on f: it drops an output"),
        (lambda g: setattr(g, "inputs", g.inputs[:1]), ValueError, "drops or moves input 1"),
        (lambda g: g.remove(g.nodes[-1]), ValueError, "it drops output 1"),
        (lambda g: g.remove(g.nodes[0]), ValueError, "drops an input of add"),
        (lambda g: g.replace(g.outputs[0], 0.0), ValueError, r"turns output 0 from float64\(2,\) into float64\(\)"),
        (lambda g: g.replace(g.nodes[0].outputs[0], np.ones(3)), ValueError, "add: shapes .* do not broadcast"),
        (lambda g: g.replace(g.nodes[0].outputs[0], np.ones(2, "f")), TypeError, "add: the inputs need a cast"),
        (lambda g: g.replace(g.nodes[0], 0.0), TypeError, "not nodes"),
        (lambda g: g.replace(X, 0.0), ValueError, "not a value of the graph"),
        (lambda g: g.nodes, TypeError, "must edit the graph in place"),
        (lambda g: 1 // 0, ZeroDivisionError, "by zero"),
    ],
)
def test_bad_pass(rewrite, error, message):
    def f(x, y):
        return tg.exp(x) + y, -x

    with pytest.raises(error, match=message):
        tg.function(f, passes=[registered(rewrite)])(X, X)
    assert tg.add(1, 1).item() == 2


def test_misuse():
    kept = []
    ops(tg.exp, registered(kept.append))
    with pytest.raises(RuntimeError, match="only while its pass runs"):
        _ = kept[0].nodes
    with pytest.raises(ValueError, match="'prune' is already registered"):
        tg.register_pass("prune", print)
    with pytest.raises(ValueError, match="no pass named 'dce'; the passes are 'fold_constants', 'cse', 'prune'"):
        tg.function(tg.exp, passes=["dce"])
    with pytest.raises(TypeError, match="a list of names"):
        tg.function(tg.exp, passes="prune")


WASTE = [
    lambda x, y: x * tg.exp(tg.tensor(0.5) * 2),
    lambda x, y: x + tg.tanh(tg.ones_like(y)),
    lambda x, y: tg.tanh(x) * tg.tanh(x),
    lambda x, y: tg.stop_gradient(x) * y,
    lambda x, y: tg.cond(tg.sum(y) > 0, lambda: tg.tanh(x), lambda: x * 2 - x * 2 + 1),
    lambda x, y: tg.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, tg.tanh(s[1])), (0, x))[1],
]


@pytest.mark.parametrize("seed", range(30))
def test_passes_and_fusion_keep_values_and_gradients_on_a_random_graph(seed):
    def program(*inputs):
        rng, values = random.Random(seed), list(inputs)
        for _ in range(40):
            with contextlib.suppress(ValueError, IndexError):
                step, x, y = rng.choice([*STEPS, *WASTE]), rng.choice(values[-5:]), rng.choice(values)
                values += [z for z in [step(x, y) for _ in range(rng.choice([1, 1, 2]))] if z.size < 500]
        return [values[-1], *rng.choices(values, k=3)]

    rng = np.random.default_rng(seed)
    args = [tg.tensor(rng.uniform(-1, 1, shape)) for shape in [(5, 5), (5,), (5, 1), ()]]
    shuffled = random.Random(seed).choices(tg.DEFAULT_PASSES, k=4)
    sizes = {}
    for engine, passes in itertools.product(ENGINES, [(), tg.DEFAULT_PASSES, shuffled]):
        f = tg.function(program, engine, passes=passes)
        sizes[tuple(passes)] = len(f.trace(*args).nodes)
        for got, expected in zip(f(*args), program(*args), strict=True):
            assert_same(got, expected.numpy())
        for gradients in (taped(f), tg.function(taped(program), engine, passes=passes)):
            for x, got, expected in zip(args, gradients(*args), taped(program)(*args), strict=True):
                # A loop gives zeros where Python's gives none, and merged nodes add their gradients in another order.
                assert_close(x * 0 if got is None else got, (x * 0 if expected is None else expected).numpy(), 1e-4)
    assert sizes[tg.DEFAULT_PASSES] < sizes[()]
