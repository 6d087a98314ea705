"""`jacobian`, `hessian` and `jvp`."""

import pickle

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.testing import check_gradients
from tapegrad.tests.all_records import RECORDS
from tapegrad.tests.modes import assert_close, assert_same
from tapegrad.tests.test_control_flow import PROGRAMS

X = np.array([0.5, 2.0])
A = np.arange(6.0).reshape(3, 2)


def rosenbrock(x):
    return tg.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_known_values(mode, dtype):
    x, a = X.astype(dtype), A.astype(dtype)
    for nest in (lambda d, f: mode(d(f)), lambda d, f: d(mode(f))):
        assert_same(nest(tg.jacobian, lambda x: a @ (x * x))(x), 2 * a * x)
        assert_same(nest(tg.hessian, rosenbrock)(x), np.array([[-498, -200], [-200, 200]], dtype))
        assert nest(tg.hessian, lambda x: a * x * x)(x).shape == (3, 2, 2, 2)
    value, change = mode(lambda x, v: tg.jvp(tg.grad(rosenbrock), (x,), (v,)))(x, np.array([1, 0], dtype))
    assert_same(value, np.array([-351, 350], dtype))
    assert_same(change, np.array([-498, -200], dtype))


def test_structures_and_unconnected_parts(mode):
    def f(p, y):
        return {"u": p["a"] * y, "v": [np.zeros(0), None]}, 7

    found, extra = mode(tg.jacobian(f, (0, 1), has_aux=True))({"a": X, "b": np.float32(1)}, 3.0)
    assert (found["u"][0]["a"].tolist(), found["u"][1].tolist(), extra) == ([[3, 0], [0, 3]], X.tolist(), 7)
    assert_same(found["u"][0]["b"], np.zeros(2, np.float32))
    assert (found["v"][0][0]["a"].shape, found["v"][1]) == ((0, 2), None)
    blocks, extra = mode(tg.hessian(lambda x, y: (x * x * y, y), (0, 1), has_aux=True))(2.0, 3.0)
    assert ([[each.item() for each in row] for row in blocks], extra.item()) == ([[6, 4], [4, 0]], 3)
    _, changes = mode(lambda x: tg.jvp(lambda p: [p["a"], p["a"], x, x > 0], [{"a": x}], [{"a": X}]))(X)
    assert [each.tolist() for each in changes] == [X.tolist(), X.tolist(), [0, 0], [False, False]]


@pytest.mark.parametrize("program", ["true", "nested", "custom_rule"])
def test_cell(program, mode):
    f = PROGRAMS[program][0]

    def derivatives(x, w):
        return tg.jacobian(f)(x, w), tg.jvp(f, (x, w), (w, x))[1]

    by_x, by_w = mode(tg.jacobian(f, (0, 1)))(X / 4, X / 3)
    assert_close(mode(derivatives)(X / 4, X / 3)[1], by_x.numpy() @ X / 3 + by_w.numpy() @ X / 4, 1e-12)
    check_gradients(derivatives, [X / 4, X / 3], order=1, engine=mode.engine)


@pytest.mark.parametrize("record", [it for it in RECORDS if it.differentiable], ids=lambda record: record.op)
def test_jvp_of_every_op_agrees_with_differences(record):
    f, args, _ = next(record.cases("strided", np.float64))
    chosen = [i for i, x in enumerate(args) if x.dtype.kind in "fc"]

    def g(*values):
        results = f(*[values[chosen.index(i)] if i in chosen else x for i, x in enumerate(args)])
        return [y for y in results if y.dtype.kind in "fc"]

    points = [args[i] for i in chosen]
    directions = [np.random.default_rng(0).uniform(-1, 1, x.shape) for x in points]
    sides = [g(*[x + step * v for x, v in zip(points, directions, strict=True)]) for step in (-1e-6, 1e-6)]
    for change, low, high in zip(tg.jvp(g, points, directions)[1], *sides, strict=True):
        assert_close(change, (high - low).numpy() / 2e-6, 1e-4 if change.dtype.itemsize >= 8 else 0.2)


def test_complex_numbers(mode):
    z, v = np.complex128(1 + 2j), np.complex128(3 - 1j)
    assert_close(mode(lambda z: tg.jvp(lambda z: [z * z], [z], [v])[1][0])(z), 2 * z * v)
    assert_close(mode(tg.jacobian(lambda z: tg.abs(z) ** 2))(z), 2 * z)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tg.jacobian(lambda x: x > 0)(X), TypeError, "must return floats to have a Jacobian, not bool"),
        (lambda: tg.hessian(lambda x: x * 1j)(X), TypeError, "return its real and imaginary parts"),
        (lambda: tg.jacobian(lambda x: "x")(X), TypeError, "must return tensors to be differentiated, not a str"),
        (lambda: tg.function(tg.jacobian(tg.exp)).trace(tg.TensorSpec([None], "f")), ValueError, "needs known shapes"),
        (lambda: tg.jvp(tg.exp, X, X), TypeError, "as tuples"),
        (lambda: tg.jvp(tg.exp, [X], [X, X]), TypeError, "tangents must be a sequence of 1"),
        (lambda: tg.jvp(tg.exp, [X], [A]), ValueError, r"tangent 0 has the shape \(3, 2\)"),
        (lambda: tg.jvp(tg.exp, [X], [X * 1j]), TypeError, "tangent 0 is complex128"),
    ],
)
def test_misuse(call, error, message):
    with pytest.raises(error, match=message):
        call()


@tg.grad
def decorated(x):
    return x * x


@pytest.mark.parametrize("transform", [tg.grad, tg.jacobian, tg.hessian, lambda f: tg.function(tg.grad(f))])
def test_derivatives_pickle(transform):
    assert_same(pickle.loads(pickle.dumps(transform(rosenbrock)))(X), transform(rosenbrock)(X).numpy())
    assert pickle.loads(pickle.dumps(decorated)) is decorated
