"""Wrote the samples in tapegrad/tests/version1, with tapegrad 0.1.0 as of 05ce719. They are never written again."""

import collections
import pickle
import sys
from pathlib import Path

import numpy as np
import tapegrad as tg
from tapegrad.tests.modes import DTYPES, taped
from tapegrad.tests.records import RECORDS

folder = Path(sys.argv[1])
x = np.array([0.5, 0.75])
device = tg.ParallelDevice(2)
tg.register_op("version1_double", lambda x: x * 2)
tg.register_gradient("version1_double", lambda d, y, x: d * 2)


@tg.custom_gradient
def exp(x):
    y = tg.exp(tg.stop_gradient(x))
    return y, lambda d: d * y


def power(x, op=tg.identity):
    _, y = tg.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, op(s[1]) * x), (0, x))
    return tg.sum(tg.cond(x[0] > 0, exp, tg.negative, y))


def stateful():
    calls, w = tg.Variable(5, name="calls"), tg.tensor(x)
    pair = collections.namedtuple("Pair", "left right")

    def f(x, *, mode):
        calls.assign_add(1)
        return {"y": pair(x * w, [None, mode]), 3: calls + 0}

    return tg.function(f).trace(x, mode="fast")


arrays = {dtype: np.arange(6).reshape(2, 3).astype(dtype) for dtype in DTYPES}
tg.save(arrays | {"scalar/é": -0.5, "empty": np.zeros((0, 3))}, folder / "tensors.safetensors", metadata={"step": "7"})

graphs = {
    "control_flow": tg.function(power, "fused").trace(tg.TensorSpec([None], "float64")),
    "second_derivative": tg.function(tg.grad(lambda x: tg.sum(tg.grad(power)(x)))).trace(x),
    "own_op": tg.function(tg.grad(lambda x: power(x, lambda y: tg.apply_op("version1_double", y)))).trace(x),
    "devices": tg.function(tg.grad(lambda w, b: tg.sum(w * w * b))).trace(3.0, device.split(np.arange(4.0))),
    "variables": stateful(),
}
for name, graph in graphs.items():
    tg.save_function(graph, folder / f"{name}.safetensors")

cases = {record.op: next(record.cases("strided", np.float64))[:2] for record in RECORDS}
inputs = {op: [tg.tensor(arg) for arg in args] for op, (_, args) in cases.items()}
every_op = tg.function(lambda all: {op: [*f(*all[op]), *taped(f)(*all[op])] for op, (f, _) in cases.items()}, passes=())
results = every_op(inputs)
tg.save_function(every_op, folder / "every_op.safetensors")

total = tg.Variable(x, name="total")
accumulate = tg.function(lambda x: [total.assign_add(x), total * 2][1], "fused")
accumulate(x)
sys.modules["cloudpickle"] = None
objects = {
    "tensors": {dtype: tg.tensor(array) for dtype, array in arrays.items()},
    "packed": device.split(np.arange(3.0)),
    "device": device,
    "spec": tg.TensorSpec([None, 2], "float32"),
    "graph": graphs["control_flow"],
    "function": (accumulate, total),
    "function_with_source": tg.function(tg.tanh),
    "function_with_signature": tg.function(lambda x: -x, input_signature=[tg.TensorSpec(None, "float64")]),
    "every_op": (inputs, results),
}
(folder / "objects.pickle").write_bytes(pickle.dumps(objects, 4))


def assign(v, x):
    v.assign(x * 2)
    return v * x


def scale(v, x):
    v.assign(v * 2)
    return v * x


def stopped(v, x):
    v.assign(tg.stop_gradient(x * 2))
    return v * x


def shared(v, x):
    constant = tg.stop_gradient(x)
    v.assign(x)
    return v * x * constant


def branch(v, x):
    tg.cond(x > 0, lambda: v.assign_add(x), lambda: None)
    return v * x


def loop(v, x):
    def body(i):
        v.assign(v * x)
        return i + 1

    tg.while_loop(lambda i: i < 2, body, 0)
    return v * 1.0


def gradient(v, x):
    with tg.Tape() as tape:
        tape.watch(v)
        y = branch(v, x) * v
    return tape.gradient(y, v)


def with_variable(f):
    v = tg.Variable(3.0, name="v")
    return tg.function(lambda x: f(v, x)).trace(tg.tensor(2.0))


assignments = {f.__name__: with_variable(f) for f in (assign, scale, stopped, shared, branch, loop, gradient)}
(folder / "assignments.pickle").write_bytes(pickle.dumps(assignments, 4))
