"""`cond` and `while_loop`, with their rows of the gradient matrix."""

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.testing import check_gradients
from tapegrad.tests.modes import MODES, Mode, assert_close, assert_same, needs_posix, run_python
from tapegrad.tests.record import scattered

X = np.array([0.5, -0.25, 1.5])


def repeat(count, f, x):
    return tg.while_loop(lambda s: s[0] < count, lambda s: (s[0] + 1, f(s[1], s[0])), (0, x))[1]


def branch(sign):
    return lambda x, w: tg.cond(tg.sum(w * w) * sign >= 0, lambda x: tg.tanh(x * w), lambda x: x * x * w, x)


def loop(count):
    return lambda x, w: repeat(count, lambda y, i: tg.tanh(y * w) + x * i / 4, x * w)


def nested(x, w):
    def outer(y, i):
        return tg.cond(i < 1, lambda: repeat(i + 2, lambda z, j: tg.tanh(z + w), y), lambda: y * x)

    return repeat(2, outer, x * w)


def gradient_within(x, w):
    return repeat(2, lambda y, _: y - 0.3 * tg.grad(lambda z: tg.sum(loop(2)(z, w)))(y), x * w)


def until_small(x, w):
    state = {"y": x * w, "size": tg.sum(w * 0) + 3}
    body = lambda s: {"size": s["size"] / 2, "y": tg.sigmoid(s["y"]) * s["size"]}  # noqa: E731
    return tg.while_loop(lambda s: s["size"] > 0.5, body, state)["y"]


@tg.custom_gradient
def opaque_exp(x):
    y = tg.exp(tg.stop_gradient(x))
    return y, lambda d: d * y


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


PROGRAMS = {
    "true": (branch(1), lambda x, w: np.tanh(x * w)),
    "false": (branch(-1), lambda x, w: x * x * w),
    "never": (loop(0), lambda x, w: x * w),
    "twice": (loop(2), lambda x, w: np.tanh(np.tanh(x * w * w) * w) + x / 4),
    "nested": (nested, lambda x, w: np.tanh(np.tanh(x * w + w) + w) * x),
    "data_dependent": (until_small, lambda x, w: sigmoid(sigmoid(sigmoid(x * w) * 3) * 1.5) * 0.75),
    "gradient_within": (gradient_within, gradient_within),
    "custom_rule": (lambda x, w: repeat(2, lambda y, _: opaque_exp(y * w), x), lambda x, w: np.exp(np.exp(x * w) * w)),
}
SHAPES = {"scalar": ((), ()), "empty": ((0, 2), (2,)), "broadcast": ((2, 2), (2,)), "strided": ((2, 2), (2, 2))}


@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.parametrize("program", PROGRAMS)
def test_cell(program, kind, mode, dtype):
    f, reference = PROGRAMS[program]
    arrays = [np.asarray(np.random.default_rng(0).uniform(0.3, 0.9, shape), dtype) for shape in SHAPES[kind]]
    args = [scattered(a) if kind == "strided" else tg.tensor(a) for a in arrays]
    assert mode(f)(*args).dtype == dtype
    assert_close(mode(f)(*args), np.asarray(reference(*map(np.asarray, args))), 1e-5)
    check_gradients(f, args, order=2, engine=mode.engine)


def test_third_derivative_of_nested_control_flow(mode):
    assert check_gradients(nested, [0.7, 0.4], order=3, engine=mode.engine) is None


@pytest.mark.parametrize("shape", [None, [None]])
@pytest.mark.parametrize("program", PROGRAMS)
def test_unknown_shapes(program, shape, engine):
    def gradient(x, w):
        return tg.grad(lambda w: tg.sum(tg.grad(lambda x: tg.sum(PROGRAMS[program][0](x, w)))(x)))(w)

    traced = tg.function(gradient, engine, [tg.TensorSpec(shape, "float64")] * 2)
    for n in (1, 3):
        assert_close(traced(X[:n], X[-n:]), gradient(tg.tensor(X[:n]), tg.tensor(X[-n:])).numpy(), 1e-10)


def test_one_graph_serves_any_number_of_iterations(engine):
    f = tg.function(tg.grad(lambda x, n: repeat(n, lambda y, _: y * x, 1.0)), engine)
    assert [f(1.5, np.int64(n)).item() for n in (0, 1, 4)] == [0, 1, 4 * 1.5**3]
    assert str(f).count("function") == 1
    assert f(1.0, np.int64(5000)).item() == 5000


def test_nodes_have_child_graphs(engine):
    graph = tg.function(nested, engine).trace(X, X)
    (node,) = [node for node in graph.nodes if node.graphs]
    assert (node.op, [child.name for child in node.graphs]) == ("while_loop", ["condition", "body"])
    assert "cond" in [inner.op for inner in node.graphs[1].nodes]
    assert "\n        if_true(" in str(graph)


def test_only_the_chosen_branch_runs(mode):
    f = mode(lambda p, x: tg.cond(p, lambda: x, lambda: tg.gather(X, 9) * x))
    assert f(np.True_, 2.0).item() == 2
    with pytest.raises(IndexError, match=r"^gather: index 9"):
        f(np.False_, 2.0)
    safe_root = tg.grad(lambda x: tg.cond(x > 0, tg.sqrt, lambda x: x * 3, x))
    assert mode(safe_root)(0.0).item() == 3


def test_a_check_within_an_unused_loop_still_runs(mode):
    with pytest.raises(FloatingPointError):
        mode(lambda x: [repeat(1, lambda y, _: tg.check_numerics(y), x), x][1])(np.nan)


def test_python_scalars_take_the_dtypes_that_they_meet(mode):
    x = np.float32(2)
    total = mode(lambda x: repeat(3, lambda y, i: y + x * i, 0))(x)
    assert_same(total, np.float32(6))
    assert_same(mode(lambda x: repeat(2, lambda y, i: 0.5, x))(x), np.float32(0.5))
    assert_same(mode(lambda: repeat(2, lambda y, i: y + 0.25, 0))(), np.float64(0.5))
    assert_same(mode(lambda x: tg.cond(x < 0, lambda: 0, lambda: x))(x), x)
    assert_same(mode(lambda x: tg.cond(x > 0, lambda: x, lambda: 0.0))(x), x)


def test_indexing_by_the_counter(mode):
    assert_same(
        mode(tg.grad(lambda x: repeat(2, lambda y, i: y + x[i] * x[i + 1], 0.0)))(X), np.array([-0.25, 2, -0.25])
    )


def test_rule_may_close_over_what_its_branch_does_not_use(mode):
    def f(x, scale):
        reverse = tg.custom_gradient(lambda y: (y, lambda d: -d * scale))
        return tg.cond(x > 0, lambda y: repeat(1, lambda z, _: reverse(z), y), tg.identity, x)

    assert mode(tg.grad(f))(1.0, np.float64(3)).item() == tg.grad(mode(f))(1.0, np.float64(3)).item() == -3


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x: tg.cond(x > 0, tg.exp, tg.exp, x), TypeError, r"cond: .* bool scalar, not bool\(3,\)"),
        (lambda x: tg.cond(None, tg.exp, tg.exp, x), TypeError, "bool scalar, not a NoneType"),
        (lambda x: tg.cond(True, x, x), TypeError, "expected a function"),
        (lambda x: tg.while_loop(tg.sum, tg.exp, x, name="n"), TypeError, r"while_loop 'n': .* not float64\(\)"),
        (lambda x: repeat(2, lambda y, _: tg.concat([y, y]), x), ValueError, r"item 1 .*\(3,\) into float64\(6,\)"),
        (lambda x: repeat(2, lambda y, _: y > 0, x), TypeError, r"into bool\(3,\)"),
        (lambda x: repeat(2, lambda y, _: None, x), TypeError, "has a NoneType in place of a tensor"),
        (lambda x: tg.while_loop(lambda s: True, lambda s: s[:1], (x, x)), TypeError, "must be a sequence of 2"),
    ],
)
def test_errors_agree_in_every_mode(f, error, message):
    messages = set()
    for mode in MODES:
        with pytest.raises(error, match=message) as raised:
            Mode(mode)(f)(tg.tensor(X))
        messages.add(str(raised.value))
    assert len(messages) == 1


def test_branches_must_agree(engine):
    for other, error, message in [
        (tg.sum, ValueError, r"result 0 is float64\(3,\) if true, but float64\(\) if false"),
        (lambda x: x > 0, TypeError, r"but bool\(3,\) if false"),
        (lambda x: {"x": x}, TypeError, "has a dict in place of a tensor"),
    ]:
        with pytest.raises(error, match=message):
            tg.function(lambda x: tg.cond(x[0] > 0, tg.exp, other, x), engine)(X)  # noqa: B023
    grow = tg.function(lambda x: repeat(2, lambda y, _: y[1:], x), engine, [tg.TensorSpec([None], "float64")])
    with pytest.raises(ValueError, match=r"turns item 1 of the state from float64\(3,\) into float64\(2,\)"):
        grow(X)


@needs_posix
def test_an_endless_loop_can_be_interrupted():
    source = """
        import signal
        import tapegrad as tg

        forever = tg.function(lambda x: tg.while_loop(lambda y: y > 0, tg.abs, x)).trace(1.0)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            forever(1.0)
        except KeyboardInterrupt:
            print(forever(-1.0).item())
    """
    assert run_python(source) == "-1.0"
