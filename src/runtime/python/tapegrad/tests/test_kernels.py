"""Values at the sizes and extremes that the matrix's small samples do not reach."""

import itertools

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.testing import check_gradients
from tapegrad.tests.modes import DTYPES, assert_close, assert_same

NAN_CARRIERS = [tg.relu, tg.max, tg.min, tg.softmax, tg.log_softmax, tg.logsumexp, tg.prod, tg.std, tg.cumulative_sum]


@pytest.mark.parametrize("f", [*NAN_CARRIERS, lambda x: tg.maximum(x, 0), lambda x: tg.minimum(0, x)])
def test_nan_is_never_swallowed(f, dtype):
    for length in (3, 35, 67):
        for position in range(length):
            x = np.ones(length, dtype)
            x[position] = np.nan
            assert np.isnan(f(x).numpy()).any()


@pytest.mark.parametrize("f", [tg.max, tg.min, tg.logsumexp, tg.var, tg.std])
def test_nan_spoils_the_gradient_of_its_own_lane(f, mode, dtype):
    for (gradient,) in mode.gradients(lambda x: f(x, 1), np.array([[1, 2, np.nan], [1, 2, 4]], dtype)):
        assert np.isnan(gradient.numpy()).tolist() == [[True] * 3, [False] * 3]


@pytest.mark.parametrize("f", [tg.relu, lambda x: tg.maximum(x, 0), lambda x: tg.clip(x, -1, 1)])
def test_nan_does_not_hide_behind_a_gradient_of_zero(f, mode):
    assert mode(tg.grad(f))(np.nan).item() == 1


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_position_is_of_the_first_nan_or_extremum(name, dtype):
    x = np.random.default_rng(0).integers(0, 50, (90, 101)).astype(dtype)
    for each in (x, np.where(x == 7, np.nan, x), x > 48):
        for axis in (None, 0, 1):
            assert_same(getattr(tg, name)(each, axis), getattr(np, name)(each, axis))


def test_infinite_cotangent_reaches_only_the_maximum():
    assert tg.grad(lambda x: tg.sqrt(tg.max(x)))(np.array([0.0, -1])).tolist() == [np.inf, 0]


def test_products_have_derivatives_at_zeros(mode):
    x = np.array([[2.0, 0, 3], [0, 5, 0]])
    for f in (tg.prod, lambda x: tg.prod(x, 1), lambda x: tg.prod(x, (1, 0)), lambda x: tg.cumulative_prod(x, 1)):
        check_gradients(f, [x], order=3, engine=mode.engine)


def test_logsumexp_at_the_extremes(mode, dtype):
    x = np.array([[-np.inf, -np.inf], [np.inf, 1], [1e8, 1e8], [-np.inf, 3]], dtype)
    assert_close(mode(tg.logsumexp)(x, 1), [-np.inf, np.inf, 1e8, 3])
    assert mode(tg.logsumexp)(x[:0]).item() == -np.inf
    for axis in (None, 1, (0, 1)):
        for (gradient,) in mode.gradients(lambda x, axis=axis: tg.logsumexp(x, axis), x[2:3]):
            assert_close(gradient, [[0.5, 0.5]])


@pytest.mark.parametrize("name", ["var", "std"])
@pytest.mark.parametrize("correction", [0, 1, 2.5])
def test_variance(name, correction, mode):
    def f(x, axis=(0, 2)):
        return getattr(tg, name)(x, axis, correction=correction)

    x = np.random.default_rng(0).normal(size=(3, 2, 4))
    for each in (x + 1e6, x + 1j * x[::-1], x > 0):
        assert_close(mode(f)(each), getattr(np, name)(each, (0, 2), ddof=correction))
    check_gradients(f, [x], engine=mode.engine)
    assert_close(tg.function(f).trace(tg.TensorSpec(None, "float64"))(x), f(x).numpy())
    assert np.isnan(f(np.ones(int(correction)), None).item())


def test_constant_has_no_spread_and_no_slope():
    assert [each.tolist() for each in tg.value_and_grad(tg.std)(np.ones(2))] == [0, [0, 0]]


@pytest.mark.parametrize("name", ["cumulative_sum", "cumulative_prod"])
def test_options_of_a_scan(name, mode):
    f, x = mode(getattr(tg, name)), np.arange(1, 7, dtype=np.int32).reshape(2, 3)
    for axis, dtype in itertools.product([0, 1, -1, -2], [None, "int32", "float32"]):
        options = {"axis": axis, "dtype": dtype, "include_initial": True}
        assert_same(f(x, **options), getattr(np, name)(x, **options))
    assert_same(f(x[0]), getattr(np, name)(x[0]))
    with pytest.raises(ValueError, match="needs an axis unless x is a vector"):
        f(x)


def test_sum_and_product_in_another_dtype():
    assert_same(tg.sum(np.float32([1e8, 1]), dtype="float64"), np.array(100000001.0))
    assert_same(tg.prod([2, 3], dtype="int32"), np.array(6, np.int32))


def test_softmax_of_masked_logits(mode, dtype):
    logits = np.array([[0, -np.inf, 0]], dtype)
    assert mode(tg.softmax)(logits).tolist() == [[0.5, 0, 0.5]]
    for gradient, _ in mode.gradients(tg.sparse_softmax_cross_entropy, logits, [0]):
        assert gradient.tolist() == [[-0.5, 0, 0.5]]


LONG = 2**20
# Each adds up a column of a tall matrix.
LONG_SUMS = {
    "sum": lambda x: tg.sum(x, 0),
    "sum of all": lambda x: tg.sum(x) / x.shape[1],
    "mean": lambda x: tg.mean(x, 0) * LONG,
    "cumulative_sum": lambda x: tg.cumulative_sum(x, 0)[-1],
    "dot": lambda x: x[:, 0] @ tg.ones_like(x[:, 0]),
    "vector @ matrix": lambda x: tg.ones_like(x[:, 0]) @ x,
    "matrix @ vector": lambda x: x.T @ tg.ones_like(x[:, 0]),
    "matrix @ matrix": lambda x: tg.matmul(x, tg.ones_like(x), transpose_a=True),
    "complex dot": lambda x: tg.imag((1j * x[:, 0]) @ tg.ones_like(x[:, 0])),
    "gather's gradient": lambda x: tg.grad(lambda row: tg.sum(row[np.zeros(LONG, int)] * x))(x[:1]),
    "broadcast's gradient": lambda x: tg.grad(lambda row: tg.sum(row * x))(x[0]),
    "filters' gradient": lambda x: tg.grad(
        lambda f: tg.sum(tg.conv2d(x.reshape(-1, 4, 4, x.shape[1]), f, groups=x.shape[1]))
    )(tg.ones_like(x[0]).reshape(1, 1, 1, -1)),
    "norm": lambda x: tg.linalg.vector_norm(x, axis=0) ** 2 * 10,
    "logsumexp": lambda x: tg.exp(tg.logsumexp(tg.log(tg.concat([tg.ones_like(x[:1]), x])), 0)) - 1,
}


@pytest.mark.parametrize("width", [2, 9])
@pytest.mark.parametrize("name", LONG_SUMS)
def test_long_float32_sums_keep_their_precision(name, width):
    total = LONG_SUMS[name](tg.broadcast_to(np.float32(0.1), (LONG, width)))
    assert total.dtype == np.float32
    np.testing.assert_allclose(total.numpy(), LONG / 10, rtol=6e-6)


def small_integers(rng, shape, dtype):
    """Sums and products of these are exact, in whatever order they are taken."""
    return rng.integers(-4, 5, shape).astype(dtype)


# On both sides of every size at which a matrix product is cut into tiles or blocks.
EDGES = [*range(1, 20), 23, 24, 25, 31, 32, 33, 47, 49, 64, 65, 96]
PRODUCTS = [
    *itertools.product(EDGES, [1, 4, 7], EDGES),
    *((7, depth, 19) for depth in EDGES),
    *itertools.permutations([1, 70, 1100]),
    *itertools.permutations([13, 257, 530]),
    (5, 3, 4200),
    (4200, 3, 21),
    (200, 1030, 300),
    (9, 17000, 1),
    (1, 17000, 9),
    (3, 17000, 5),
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


@pytest.mark.parametrize(
    "shape",
    [(3, 511), (2, 513), (130, 5, 7), (1, 1025, 2), (40, 64), (700, 3), (3, 400, 3), (5, 255), (3, 3, 1100)],
    ids=str,
)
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


@pytest.mark.parametrize("name", DTYPES)
def test_every_permutation_of_awkward_shapes(name):
    for shape in [(2, 3, 70), (5, 67, 4), (130, 1, 66)]:
        x = (np.arange(np.prod(shape)).reshape(shape) % 251).astype(name)
        for axes in itertools.permutations(range(3)):
            assert_same(tg.transpose(x, axes), x.transpose(axes))


@pytest.mark.parametrize("name", ["int32", "float32", "float64", "complex64"])
def test_batches_of_products_broadcast(name):
    rng = np.random.default_rng(0)
    for first, second in itertools.product([(2, 3), (1, 3), (2, 1), (2, 1, 3), ()], repeat=2):
        for rows, depth, columns in [(3, 3, 3), (2, 9, 1), (8, 8, 8)]:
            a = small_integers(rng, (*first, rows, depth), name)
            b = small_integers(rng, (*second, depth, columns), name)
            assert_same(tg.matmul(a, b), a @ b)


@pytest.mark.parametrize("shape", [(700, 3), (3, 31, 70), (2, 33, 300), (40, 600), (300, 2, 5)], ids=str)
def test_lanes_along_any_axis_of_a_larger_tensor(shape, dtype):
    x, weights = np.random.default_rng(0).normal(size=(2, *shape)).astype(dtype)
    for axis in range(x.ndim):
        totals = np.exp(x, dtype=float).sum(axis, keepdims=True)
        p = np.exp(x) / totals
        assert_close(tg.logsumexp(x, axis, True), np.log(totals))
        assert_close(tg.var(x, axis), x.var(axis, float))
        for f, value, slope in [
            (tg.softmax, p, p * (weights - (weights * p).sum(axis, keepdims=True))),
            (tg.log_softmax, np.log(p), weights - p * weights.sum(axis, keepdims=True)),
        ]:
            assert_close(f(x, axis), value)
            assert_close(tg.grad(lambda x, f=f, axis=axis: tg.sum(f(x, axis) * weights))(x), slope, 1e-5)


@pytest.mark.parametrize("shape", [(50,), (50, 9), (3, 50)], ids=str)
def test_gather_with_many_indices(shape, dtype):
    rng, axis = np.random.default_rng(0), shape.index(50)
    x, indices = small_integers(rng, shape, dtype), rng.integers(-50, 50, 2500)
    assert_same(tg.gather(x, indices, axis), x.take(indices, axis))
    gradient = tg.grad(lambda x: tg.sum(tg.gather(x, indices, axis)))(x)
    assert (np.moveaxis(gradient.numpy(), axis, -1) == np.bincount(indices % 50)).all()
    with pytest.raises(IndexError, match="index 50 is out of range"):
        tg.gather(x, np.append(indices, 50), axis)


@pytest.mark.parametrize(("shape", "axis"), [((300, 203), 0), ((2, 70, 136), 1)])
def test_lanes_of_an_outer_axis_that_take_several_batches(shape, axis):
    x, weights = np.random.default_rng(0).normal(size=(2, *shape))
    total = np.exp(x).sum(axis, keepdims=True)
    np.testing.assert_allclose(tg.softmax(x, axis), np.exp(x) / total)
    np.testing.assert_allclose(tg.logsumexp(x, axis=axis), np.log(total).squeeze(axis))
    slope = tg.grad(lambda x: tg.sum(tg.log_softmax(x, axis) * weights))(x)
    np.testing.assert_allclose(slope, weights - np.exp(x) / total * weights.sum(axis, keepdims=True), atol=1e-12)
