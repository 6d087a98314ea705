import numpy as np
import pytest
from tapegrad_softplus import softplus

import tapegrad as tg
from tapegrad.testing import check_gradients

X = np.array([[-3.0, -0.5, 0.0], [0.25, 2.0, 6.0]])


@pytest.mark.parametrize("engine", [None, "graph", "fused"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("x", [X, X[0, 0], X[:0], X.T[::-1]], ids=["plain", "scalar", "empty", "strided"])
def test_values_and_gradients(x, dtype, engine):
    def f(x):
        return softplus(x, beta=2.0)

    tensor = tg.from_dlpack(np.asarray(x, dtype))
    result = (tg.function(f, engine) if engine else f)(tensor)
    assert result.dtype == dtype
    np.testing.assert_allclose(result.numpy(), np.logaddexp(0, 2 * x) / 2, rtol=1e-6)
    check_gradients(f, [tensor], order=2, engine=engine)


def test_errors_name_the_op():
    with pytest.raises(TypeError, match=r"softplus 'first': needs float32 or float64 \[inputs: int64\(2,\)\]"):
        softplus([1, 2], name="first")
    with pytest.raises(ValueError, match="beta must be above zero"):
        softplus(X, beta=0.0)


@pytest.mark.parametrize("engine", ["graph", "fused"])
def test_the_pass_removes_an_overflow(engine):
    f = tg.function(lambda x: tg.log1p(tg.exp(x)), engine, passes=["use_softplus", *tg.DEFAULT_PASSES])
    assert [node.op for node in f.trace(1000.0).nodes] == ["softplus"]
    assert (f(1000.0).item(), tg.grad(f)(1000.0).item()) == (1000, 1)
    check_gradients(f, [X], order=2, engine=engine)
