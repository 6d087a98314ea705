"""Loads the library that probe.c compiles to, and uses its op and its pass in every mode."""

import sys

import numpy as np
import pytest
import tapegrad as tg
from tapegrad.testing import check_gradients

tg.load_plugin(sys.argv[1])
tg.load_plugin(sys.argv[1])
x, device = np.array([1.0, 2.0]), tg.ParallelDevice(2)


def probe(a, b):
    return tg.apply_op("probe", a, b, scale=0.5)


assert tg.op_schemas()["probe"].attrs["scale"].required
for engine in (None, "graph", "fused"):
    f = tg.function(probe, engine) if engine else probe
    assert [y.tolist() for y in f(x, x)] == [[0.5, 2], 2]
    assert device.sum(f(device.replicate(x), x))[0].tolist() == [1, 4]
    check_gradients(probe, [x, x + 1], order=3, engine=engine)
    with pytest.raises(ValueError, match=r"^probe: needs two float64 of one shape . \[inputs"):
        f(x, 1.0)
    assert tg.function(lambda a: -(a * 3), engine or "graph", passes=["probe"])(x).tolist() == [4, 7]
print("ok")
