"""Values at the sizes and extremes that the matrix's small samples do not reach."""

import itertools

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.tests.modes import assert_same

FUNCTIONS = {
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "sigmoid": lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
}


def whole_range(dtype):
    info = np.finfo(dtype)
    sizes = np.exp2(np.linspace(info.minexp - info.nmant, info.maxexp - 0.01, 4000))
    positive = np.concatenate([sizes, np.linspace(0, 3, 2000), np.linspace(0, 760, 4000), [1, info.max, np.inf]])
    return np.concatenate([positive, -positive, [np.nan]]).astype(dtype)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_four_ulps_over_the_whole_range(name, dtype):
    x, info = whole_range(dtype), np.finfo(dtype)
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name](x.astype(np.longdouble)).astype(dtype)
    got = getattr(tg, name)(x).numpy()
    np.testing.assert_allclose(got, expected, rtol=4 * info.eps, atol=2 * info.smallest_subnormal)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_result_does_not_depend_on_position(name, dtype):
    f, x = getattr(tg, name), np.linspace(0.01, 9, 67, dtype=dtype)
    assert f(x).tolist() == [f(each).item() for each in x]


@pytest.mark.parametrize("name", ["log1p", "sqrt", "tanh"])
def test_zero_keeps_its_sign(name, dtype):
    assert np.signbit(getattr(tg, name)(np.array([-0.0, 0.0], dtype)).numpy()).tolist() == [True, False]


@pytest.mark.parametrize("name", ["int32", "int64", "float32", "float64"])
@pytest.mark.parametrize("exponents", [[1], [2], [1, 2, 2], [1, 2, 3], [0]], ids=str)
def test_small_powers_are_exact(exponents, name):
    x, y = np.arange(-20, 20, dtype=name), np.resize(exponents, 40).astype(name)
    assert_same(tg.pow(x, y), x**y)


@pytest.mark.parametrize("f", [tg.relu, tg.max, tg.softmax, lambda x: tg.maximum(x, 0), lambda x: tg.minimum(0, x)])
def test_nan_is_never_swallowed(f, dtype):
    for position in range(35):
        x = np.ones(35, dtype)
        x[position] = np.nan
        assert np.isnan(f(x).numpy()).any()


def test_softmax_of_masked_logits(mode, dtype):
    logits = np.array([[0, -np.inf, 0]], dtype)
    assert mode(tg.softmax)(logits).tolist() == [[0.5, 0, 0.5]]
    for gradient, _ in mode.gradients(tg.sparse_softmax_cross_entropy, logits, [0]):
        assert gradient.tolist() == [[-0.5, 0, 0.5]]


def test_long_float32_sums_keep_their_precision():
    x = np.full((2**19, 2), 0.1, np.float32)
    for axis in (None, 0):
        np.testing.assert_allclose(tg.mean(x, axis).numpy(), 0.1, rtol=2e-6)


def small_integers(rng, shape, dtype):
    """Sums and products of these are exact, in whatever order they are taken."""
    return rng.integers(-4, 5, shape).astype(dtype)


# On both sides of every size at which a matrix product is cut into tiles or blocks.
EDGES = [*range(1, 20), 23, 24, 25, 31, 32, 33, 47, 49]
PRODUCTS = [
    *itertools.product(EDGES, [1, 7], EDGES),
    *((7, depth, 19) for depth in EDGES),
    *itertools.permutations([1, 70, 1100]),
    *itertools.permutations([13, 257, 530]),
    (5, 3, 4200),
    (4200, 3, 21),
    (200, 1030, 300),
]


@pytest.mark.parametrize("transpose_b", [False, True])
@pytest.mark.parametrize("transpose_a", [False, True])
def test_matmul_of_every_size_is_exact(transpose_a, transpose_b, dtype):
    rng = np.random.default_rng(0)
    for rows, depth, columns in PRODUCTS:
        a, b = small_integers(rng, (rows, depth), dtype), small_integers(rng, (depth, columns), dtype)
        got = tg.matmul(
            a.T if transpose_a else a, b.T if transpose_b else b, transpose_a=transpose_a, transpose_b=transpose_b
        )
        assert np.array_equal(got.numpy(), a @ b), (rows, depth, columns)


@pytest.mark.parametrize("shape", [(3, 511), (2, 513), (130, 5, 7), (1, 1025, 2), (40, 64)], ids=str)
def test_broadcasts_and_reductions_across_blocks(shape, mode, dtype):
    rng = np.random.default_rng(0)
    x = small_integers(rng, shape, dtype)
    for kept in itertools.product([False, True], repeat=len(shape)):
        axes = tuple(axis for axis, keep in enumerate(kept) if not keep)
        y = small_integers(rng, [length if keep else 1 for length, keep in zip(shape, kept, strict=True)], dtype)
        assert_same(mode(lambda x, y: tg.subtract(y, x) * y)(x, y), (y - x) * y)
        assert_same(mode(tg.sum)(x, axes), x.sum(axes))
        assert_same(mode(tg.max)(x, axes), x.max(axes))
    assert_same(mode(tg.transpose)(x), x.T)
