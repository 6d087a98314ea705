"""Gradients with known answers: from TensorFlow's C++ gradient tests, and from faults found in other runtimes."""

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.tests.modes import assert_close, assert_same

LOGITS = [[1, 2, 3], [-5, -4, -3], [2, 0, -1]]


@tg.custom_gradient
def exp_passing_through(x):
    return tg.exp(x), lambda cotangent: cotangent


def floats(dtype, *values):
    return [np.array(value, dtype) for value in values]


EXACT = {
    "add": (tg.add, [2, 2], [1, 1]),
    "subtract": (tg.subtract, [2, 2], [1, -1]),
    "multiply": (tg.multiply, [2, 2], [2, 2]),
    "negative": (tg.negative, [2], [-1]),
    "div_no_nan": (tg.div_no_nan, [2, 2], [0.5, -0.5]),
    "div_no_nan_by_zero": (tg.div_no_nan, [2, 0], [0, 0]),
    "div_no_nan_leaks_no_nan": (tg.div_no_nan, [[1, 2], [0, 2]], [[0, 0.5], [0, -0.5]]),
    "relu": (tg.relu, [[[1, 2, 3], [-5, -4, -3], [2, 10, -1]]], [[[1, 1, 1], [0, 0, 0], [1, 1, 0]]]),
    "relu_at_zero": (tg.relu, [0], [0]),
    "abs_at_zero": (tg.abs, [[-2, 0, 2]], [[-1, 0, 1]]),
    "bias_add": (tg.bias_add, [[[1, 2], [3, 4]], [2, 3]], [np.ones((2, 2)), [2, 2]]),
    "rank_2_nchw_bias": (
        lambda x, bias: tg.bias_add(x, bias, data_format="NCHW"),
        [np.zeros((2, 6)), np.arange(1, 7)],
        [np.ones((2, 6)), np.full(6, 2)],
    ),
    "identity_n_second_output": (lambda x, y: tg.identity_n([x, y])[1], [1, 1], [None, 1]),
    "custom_pass_through": (exp_passing_through, [1], [1]),
    "matmul": (tg.matmul, [[[1, 2], [3, 4]], [[0.5, -1], [1, 1]]], [[[-0.5, 2], [-0.5, 2]], [[4, 4], [6, 6]]]),
    "broadcast_is_undone": (
        lambda x: tg.sum((x + np.ones((3, 3, 3), x.dtype)) ** 2),
        [np.ones((3, 3))],
        [np.full((3, 3), 12)],
    ),
    "log1p_at_infinity": (tg.log1p, [np.inf], [0]),
    "maximum_tie": (tg.maximum, [1, 1], [0.5, 0.5]),
    "max_tie": (tg.max, [[3, 1, 3]], [[0.5, 0, 0.5]]),
    "pow_at_zero": (tg.pow, [[0, 0, 0], [0, 1, 2]], [[0, 1, 0], [0, 0, 0]]),
    "negative_base": (lambda x: x**3, [-2], [12]),
}


@pytest.mark.parametrize("case", EXACT)
def test_exact_gradient(case, mode, dtype):
    f, args, expected = EXACT[case]
    for gradients in mode.gradients(f, *floats(dtype, *args)):
        for got, want in zip(gradients, expected, strict=True):
            assert_close(got, want, tolerance=0)
            assert got is None or got.dtype == dtype


@pytest.mark.parametrize(("f", "expected"), [(tg.exp, 7.389056), (tg.sqrt, 0.353553), (tg.log1p, 1 / 3)])
def test_gradient_at_two(f, expected, mode, dtype):
    for (gradient,) in mode.gradients(f, np.array(2, dtype)):
        assert_close(gradient, expected)


def rows(values):
    return np.tile(values, (3, 1))


@pytest.mark.parametrize(
    ("transpose_a", "transpose_b", "da", "db"),
    [
        (False, False, rows([24, 15, 6]), rows([12, 15, 18]).T),
        (False, True, rows([18, 15, 12]), rows([12, 15, 18])),
        (True, False, rows([24, 15, 6]).T, rows([6, 15, 24]).T),
        (True, True, rows([18, 15, 12]).T, rows([6, 15, 24])),
    ],
)
def test_transposed_matmul(transpose_a, transpose_b, da, db, mode, dtype):
    def f(a, b):
        return tg.matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)

    a = np.arange(1, 10, dtype=dtype).reshape(3, 3)
    for gradients in mode.gradients(f, a, 10 - a):
        assert_close(gradients[0], da, tolerance=0)
        assert_close(gradients[1], db, tolerance=0)


def test_cross_entropy(mode, dtype):
    args = np.array(LOGITS, dtype), np.array([1, 0, 1])
    assert_close(mode(tg.sparse_softmax_cross_entropy)(*args), [1.407606, 2.407606, 2.169846])
    expected = [[0.090031, -0.755272, 0.665241], [-0.909969, 0.244728, 0.665241], [0.843795, -0.885805, 0.042010]]
    for logits, labels in mode.gradients(tg.sparse_softmax_cross_entropy, *args):
        assert_close(logits, expected)
        assert labels is None


def test_huge_logits_keep_the_loss(mode, dtype):
    args = np.array([[1e8, 1e8]], dtype), np.array([1])
    assert_close(mode(tg.sparse_softmax_cross_entropy)(*args), [0.693147])
    for logits, _ in mode.gradients(tg.sparse_softmax_cross_entropy, *args):
        assert_close(logits, [[0.5, -0.5]])


def test_bad_label_is_the_same_error_in_every_mode(mode, dtype):
    def loss(logits, labels):
        return tg.sum(tg.sparse_softmax_cross_entropy(logits, labels))

    for f in (mode(loss), mode(tg.grad(loss)), tg.grad(mode(loss))):
        with pytest.raises(IndexError) as raised:
            f(np.zeros((3, 2), dtype), np.array([1, 2, 0]))
        assert str(raised.value) == (
            "sparse_softmax_cross_entropy: label 2 at position 1 is out of range for 2 classes "
            f"[inputs: {dtype}(3, 2), int64(3,)]"
        )


def test_log1p_of_infinity(mode, dtype):
    assert_same(mode(tg.log1p)(np.array(np.inf, dtype)), np.array(np.inf, dtype))


def test_empty_inner_dimension(mode, dtype):
    assert_same(mode(tg.matmul)(np.ones((3, 2, 0), dtype), np.ones((3, 0, 3), dtype)), np.zeros((3, 2, 3), dtype))


def test_placeholders_keep_unknown_ranks_and_dimensions(engine):
    seen = []

    def f(x, y):
        seen.extend([x.shape, x.ndim, y.shape, y.ndim, y.size])
        return tg.exp(x), tg.exp(y)

    specs = (tg.TensorSpec(None, "float32"), tg.TensorSpec([2, None], "float32"))
    graph = tg.function(f, engine=engine).trace(*specs)
    assert seen == [None, None, (2, None), 2, None]
    assert graph.inputs == graph.outputs == specs
