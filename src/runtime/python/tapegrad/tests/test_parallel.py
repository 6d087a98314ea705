"""The parallel device."""

import pickle
import threading

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.testing import check_gradients
from tapegrad.tests.all_records import RECORDS
from tapegrad.tests.modes import assert_close, assert_same, needs_posix, run_python, taped

DEVICE = tg.ParallelDevice(2)
X = np.arange(15.0).reshape(5, 3) / 10
W = np.array([0.5, -1.0, 0.25])


def lists(packed):
    return [component.tolist() for component in DEVICE.unpack(packed)]


def test_pack_compute_sum_and_unpack(mode):
    packed = DEVICE.pack([[1.0, 2.0], [3.0, 4.0]])
    result = mode(lambda x: x * x + np.array([0, 10]))(packed)
    assert (result.device, result.shape, lists(result)) == ("parallel:2", (2,), [[1, 14], [9, 26]])
    assert_same(mode(DEVICE.sum)(result), np.array([10.0, 40.0]))
    assert "{cpu:0: [1.0, 14.0]," in repr(result)
    assert lists(pickle.loads(pickle.dumps(result))) == lists(result)


def test_components_may_differ_in_shape(mode):
    packed = DEVICE.split(X)
    assert (packed.shape, lists(packed)) == ((None, 3), [X[:3].tolist(), X[3:].tolist()])
    assert lists(mode(tg.shape)(packed)) == [[3, 3], [2, 3]]
    with pytest.raises(ValueError, match=r"one shape, but component 0 is float64\(3, 3\) and component 1"):
        mode(DEVICE.sum)(packed)


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.op)
def test_every_op_and_its_gradient_runs_on_each_device(record, mode):
    f, args, _ = next(record.cases("strided", np.float64))
    others = [x * 1.1 if x.dtype.kind == "f" else x for x in args]
    packed = [DEVICE.pack(pair) for pair in zip(args, others, strict=True)]
    for g in (f, taped(f)):
        for got, *expected in zip(mode(g)(*packed), g(*args), g(*others), strict=True):
            assert (got is None) == (expected[0] is None)
            assert got is None or lists(got) == [each.tolist() for each in expected]


def loss(w, x):
    return tg.sum(tg.tanh(x @ w) ** 2)


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_data_parallel_gradients_equal_the_single_device_ones(size, mode):
    device = tg.ParallelDevice(size)
    x, w, expected = device.split(X), tg.tensor(W), tg.grad(loss)(W, tg.tensor(X)).numpy()
    for gradient in [
        device.sum(mode(tg.grad(loss))(device.replicate(w), x)),
        mode(tg.grad(loss))(w, x),
        tg.grad(mode(loss))(w, x),
        mode(tg.grad(lambda w: device.sum(loss(w, x))))(w),
        mode(tg.grad(lambda w, x: device.sum(loss(w, device.split(x)))))(w, tg.tensor(X)),
        tg.grad(tg.function(loss, mode.engine or "graph").trace(w, tg.TensorSpec([None, 3], "float64")))(w, x),
    ]:
        assert gradient.device == "cpu"
        assert_close(gradient, expected, 1e-12)


@pytest.mark.parametrize("rows", [0, 2, 3])
def test_cell(rows, mode, dtype):
    def f(x, w):
        hidden = tg.tanh(DEVICE.split(x) * w)
        return DEVICE.unpack(hidden * DEVICE.sum(tg.sum(hidden, 0)))

    assert check_gradients(f, [X[:rows].astype(dtype), W.astype(dtype)], order=2, engine=mode.engine) is None


def test_each_device_takes_its_own_branch_and_number_of_iterations(mode):
    def f(x, w):
        doubled = tg.while_loop(lambda y: y < 10, lambda y: y * w, x)
        return tg.cond(doubled > 13, tg.negative, tg.identity, doubled)

    x, w = DEVICE.pack([1.0, 3.0]), tg.tensor(2.0)
    dx, dw = mode(tg.grad(f, (0, 1)))(x, w)
    assert (lists(mode(f)(x, w)), lists(dx), dw.item()) == ([-16, 12], [-16, 4], -32 + 12)


def descend(w, x):
    def step(state):
        gradient = tg.cond(state[0] < 2, lambda: tg.grad(loss)(state[1], x), lambda: state[1])
        return state[0] + 1, state[1] - gradient / 8, state[2] * tg.sum(state[1])

    return tg.while_loop(lambda state: state[0] < 3, step, (0, w, x))[1:]


def test_values_may_move_between_devices_within_control_flow(mode):
    def f(w, x):
        w, scaled = descend(w, DEVICE.split(x))
        return w, tg.concat(DEVICE.unpack(scaled))

    args = tg.tensor(W), tg.tensor(X[:3])
    for run in (mode(f), pickle.loads(pickle.dumps(tg.function(f).trace(*args)))):
        for got, expected in zip(run(*args), descend(*args), strict=True):
            assert_close(got, expected.numpy(), 1e-12)
    check_gradients(f, args, order=2, engine=mode.engine)


def test_a_value_that_moves_must_be_packed_in_both_branches_or_neither(engine):
    with pytest.raises(ValueError, match="result 0 must be packed always or never"):
        tg.function(lambda x: tg.cond(x > 0, DEVICE.replicate, tg.exp, x), engine)(1.0)


def test_training_step_updates_a_variable_once(mode):
    w = tg.Variable(W)
    mode(lambda x: w.assign_sub(tg.grad(loss)(w, x)))(DEVICE.split(X))
    assert_close(w.read(), W - tg.grad(loss)(W, tg.tensor(X)).numpy(), 1e-12)


def test_components_run_at_once_on_threads_of_their_own(mode):
    meeting, threads = threading.Barrier(2), set()

    def kernel(x):
        threads.add(threading.get_ident())
        meeting.wait(60)
        return x

    tg.register_op(op := f"meet_{mode.name}", kernel)
    assert lists(mode(lambda x: tg.apply_op(op, x))(DEVICE.pack([1.0, 2.0]))) == [1, 2]
    assert len(threads - {threading.get_ident()}) == 2


def test_fusion_happens_between_the_moves():
    graph = tg.function(lambda x: -DEVICE.sum(tg.exp(x * 2)), "fused").trace(DEVICE.replicate(W))
    steps = [[node.op for node in step] for step in graph.schedule().steps]
    assert steps == [["multiply", "exp"], ["unpack"], ["add", "negative"]]


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x: DEVICE.pack([W, W.astype("f")]), TypeError, "number 0 is float64 and number 1 is float32"),
        (lambda x: DEVICE.pack([W]), ValueError, "there are 2 devices, but 1 components"),
        (lambda x: DEVICE.pack([x, x]), TypeError, "cannot be packed itself"),
        (lambda x: DEVICE.sum(W), TypeError, "the tensor is not packed"),
        (lambda x: tg.ParallelDevice(3).unpack(x), ValueError, "packed for 2 devices, not 3"),
        (lambda x: x + tg.ParallelDevice(3).replicate(1.0), ValueError, "add: .* for 2 and for 3 devices do not mix"),
        (lambda x: tg.check_numerics(tg.log(x - 1)), FloatingPointError, "check_numerics: found -inf"),
        (lambda x: x.numpy(), TypeError, "cannot convert to NumPy"),
        (lambda x: DEVICE.split(W, 1), ValueError, "axis 1 is out of range"),
        (lambda x: tg.ParallelDevice(0), ValueError, "1 to 255 devices"),
        (tg.Variable(0.0).assign, TypeError, "cannot hold a packed tensor"),
        (lambda x: tg.cond(x > 0, DEVICE.sum, DEVICE.sum, x), ValueError, "its condition cannot be packed"),
    ],
)
def test_misuse(f, error, message, mode):
    with pytest.raises(error, match=message):
        mode(f)(DEVICE.pack([2.0, 1.0]))


def _can_start_threads_after_fork():
    source = """
        import os, threading, time, warnings

        warnings.simplefilter("ignore")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        threading.Thread(target=time.sleep, args=[60], daemon=True).start()
        if os.fork() == 0:
            os.dup2(2, 1)
            threading.Thread(target=int).start()
            os._exit(0)
        print(os.wait()[1])
    """
    return run_python(source) == "0"


@needs_posix
def test_a_forked_child_starts_devices_of_its_own():
    if not _can_start_threads_after_fork():
        pytest.skip("here, as under QEMU, no forked child of a process with threads can start one")
    source = """
        import os, warnings
        import tapegrad as tg

        warnings.simplefilter("ignore")
        device = tg.ParallelDevice(2)
        x = device.pack([1.0, 2.0]) * 2
        if os.fork() == 0:
            os._exit(int(device.sum(x * 2).item()))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(source) == "12"
