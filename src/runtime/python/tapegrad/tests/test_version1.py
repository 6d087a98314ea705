"""Files and pickles that the first release wrote; see tests/runtime/write_version1.py in the repository."""

import importlib.resources
import pickle

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.testing import check_gradients
from tapegrad.tests.modes import assert_close, assert_same, run_python

FOLDER = importlib.resources.files("tapegrad.tests") / "version1"
DTYPES = ("bool", "int32", "int64", "float32", "float64")
X = np.array([0.5, 0.75])
DEVICE = tg.ParallelDevice(2)

tg.register_op("version1_double", lambda x: x * 2)
tg.register_gradient("version1_double", lambda d, y, x: d * 2)


def function(name):
    return tg.load_function(FOLDER / f"{name}.safetensors")


@pytest.fixture
def objects():
    return pickle.loads((FOLDER / "objects.pickle").read_bytes())


def test_tensors(objects):
    loaded = tg.load(FOLDER / "tensors.safetensors")
    for dtype in DTYPES:
        for tensor in (loaded[dtype], objects["tensors"][dtype]):
            assert_same(tensor, np.arange(6).reshape(2, 3).astype(dtype))
    assert (loaded["scalar/é"].item(), loaded["empty"].shape) == (-0.5, (0, 3))
    assert tg.load_metadata(FOLDER / "tensors.safetensors") == {"step": "7"}
    assert [part.tolist() for part in objects["device"].unpack(objects["packed"])] == [[0, 1], [2]]
    assert objects["spec"] == tg.TensorSpec([None, 2], "float32")


def test_every_op_and_its_gradient(objects):
    inputs, expected = objects["every_op"]
    for op, results in function("every_op")(inputs).items():
        for got, wanted in zip(results, expected.pop(op), strict=True):
            assert_close(got, None if wanted is None else wanted.numpy(), 1e-12)
    assert not expected


def test_control_flow_and_a_custom_rule(objects):
    for f in (function("control_flow"), objects["graph"]):
        assert_close(f(X), np.exp(X**3).sum())
        check_gradients(f, [X], order=2)
    assert_close(function("second_derivative")(X), (6 * X + 9 * X**4) * np.exp(X**3))


def test_derivative_of_a_loop_with_an_impure_op():
    assert_close(function("own_op")(X), 12 * X**2 * np.exp(4 * X**3))
    check_gradients(function("own_op"), [X], order=1)


def test_devices():
    assert function("devices")(3.0, DEVICE.split(np.arange(4.0))).item() == 36


def test_variables_and_structures():
    f = function("variables")
    result = f(X, mode="fast")
    assert (result["y"].left.tolist(), result["y"].right, result[3].item()) == ((X * X).tolist(), [None, "fast"], 6)
    assert [(v.name, v.item()) for v in f.variables] == [("calls", 6)]


@pytest.fixture
def assignments():
    """Graphs of `x`, each with a variable `v` that holds 3."""
    return pickle.loads((FOLDER / "assignments.pickle").read_bytes())


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("assign", [8, 8, 2]),  # v.assign(x * 2); v * x
        ("scale", [12, 6, 4]),  # v.assign(v * 2); v * x
        ("stopped", [8, 4, 2]),  # v.assign(stop_gradient(x * 2)); v * x
        ("shared", [8, 8, 4]),  # v.assign(x); v * x * stop_gradient(x)
        ("branch", [10, 7, 2]),  # v.assign_add(x) in a cond; v * x
        ("loop", [12, 12, 4]),  # v.assign(v * x) twice in a while_loop; v
    ],
)
def test_gradients_flow_through_assignments(assignments, name, expected, saved_again):
    f = pickle.loads(pickle.dumps(assignments[name])) if saved_again else assignments[name]
    x, (v,) = tg.tensor(2.0), f.variables
    with tg.Tape() as tape:
        tape.watch(x, v)
        y = f(x)
    assert [each.item() for each in (y, *tape.gradient(y, (x, v)))] == expected


@pytest.mark.parametrize("saved_again", [False, True])
def test_saved_gradient_of_a_branch_that_assigns_keeps_its_value(assignments, saved_again):
    # v.assign_add(x) in a cond; the gradient of v * x * v by v
    f = pickle.loads(pickle.dumps(assignments["gradient"])) if saved_again else assignments["gradient"]
    assert f(2.0).item() == 20
    with pytest.raises((ValueError, LookupError), match="trace and save the function anew"):
        tg.grad(f)(2.0)


def test_pickled_functions(objects):
    accumulate, total = objects["function"]
    assert (accumulate(X).tolist(), total.name, total.tolist()) == ((6 * X).tolist(), "total", (3 * X).tolist())
    assert_close(objects["function_with_source"](X), np.tanh(X))
    assert_same(objects["function_with_signature"](X), -X)


def test_own_op_may_have_the_name_of_one_that_was_built_in_later():
    source = """
        import pickle
        import numpy as np, tapegrad as tg

        before = pickle.dumps(tg.function(tg.sin).trace(1.0))
        tg.register_op("sin", lambda x: x * 5)
        tg.register_gradient("sin", lambda d, y, x: d * 5)
        f = tg.function(lambda x: tg.apply_op("sin", x) + tg.sin(x) + tg.grad(tg.cos)(x)).trace(1.0)
        after = pickle.dumps(f)
        is_builtin = tg.op_schemas()["sin"].builtin
        print(tg.grad(pickle.loads(after))(0.0).item(), pickle.loads(before)(0.0).item(), is_builtin)
        print(after.hex())
    """
    summary, pickled = run_python(source).splitlines()
    assert summary == "5.0 0.0 False"
    with pytest.raises(LookupError, match="needs the op 'sin'"):
        pickle.loads(bytes.fromhex(pickled))
    with pytest.raises(ValueError, match="already registered"):
        tg.register_op("exp", np.exp)
