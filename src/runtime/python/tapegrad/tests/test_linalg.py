"""Linear algebra beyond the matrix's small samples: blocked sizes, hard matrices, and what is made of several ops."""

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import linalg
from tapegrad.testing import check_gradients
from tapegrad.tests.modes import assert_close

each_inexact = pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
each_wide = pytest.mark.parametrize("dtype", ["float64", "complex128"])
SHAPES = [
    (2, 5, 5),
    (9, 9),
    (600, 20),
    (33, 33),
    (2, 70, 70),
    (131, 131),
    (45, 34),
    (150, 40),
    (9, 100),
    (70, 97),
    (40, 1),
]
SINGULAR = {
    "rank 2": np.arange(9.0).reshape(3, 3),
    "rank 1": np.outer([1.0, 2, 3], [1, -1, 2]),
    "rank 0": np.zeros((2, 2)),
    "rounded": np.arange(16.0).reshape(4, 4) / 10,
    "empty column": np.array([[0.0, 1, 2], [0, 3, 1j], [0, 1, 1]]),
}


def draw(shape, dtype="float64", seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def adjoint(x):
    return np.conj(x).mT


def arrays(tensors):
    return [each.numpy() for each in tensors]


def assert_near(got, expected, scale=None):
    """To within the backward error of a stable algorithm."""
    got = np.asarray(got)
    scale = np.abs(expected).max() if scale is None else scale
    assert np.abs(got - expected).max() <= 8 * (max(got.shape[-2:], default=1) + 4) * np.finfo(got.dtype).eps * scale


def assert_orthonormal(x):
    assert_near(adjoint(x) @ x, np.eye(x.shape[-1]), 1 + x.shape[-2] / x.shape[-1] / 8)


def check_decompositions(x):
    k, size = min(x.shape[-2:]), np.linalg.svdvals(x.astype(complex)).max()
    for mode in ("reduced", "complete"):
        q, r = arrays(linalg.qr(x, mode=mode))
        assert q.shape[-1] == (k if mode == "reduced" else x.shape[-2])
        assert_orthonormal(q)
        assert_near(q @ np.triu(r), x, size)
        assert not np.tril(r, -1).any()
    u, s, vh = arrays(linalg.svd(x))
    assert (u.shape[-1], vh.shape[-2]) == x.shape[-2:]
    assert_orthonormal(u)
    assert_orthonormal(vh)
    assert_near((u[..., :k] * s[..., None, :]) @ vh[..., :k, :], x, size)
    assert (np.diff(s) <= 0).all()
    assert_near(linalg.svdvals(x), np.linalg.svdvals(x.astype(complex)))
    hermitian = x[..., :k, :k] / 2 + adjoint(x[..., :k, :k]) / 2
    w, v = arrays(linalg.eigh(hermitian))
    assert_orthonormal(v)
    assert_near(hermitian @ v, v * w[..., None, :], size)
    assert_near(linalg.eigvalsh(hermitian), np.linalg.eigvalsh(hermitian.astype(complex)), size)


@each_inexact
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_decompositions_give_the_matrix_back(shape, dtype):
    check_decompositions(draw(shape, dtype))


def hard_matrices(n, dtype):
    x, steps, limits = draw((n, n), dtype), np.arange(n), np.finfo(dtype)
    grades = float(limits.eps) ** (3 * steps / n)
    yield from (np.zeros((n, n)), np.eye(n), np.ones((n, n)), np.eye(n, k=1), np.eye(n)[::-1], x[:, :2] @ x[:2])
    yield from (x * (limits.max / 8 / n), x * (limits.smallest_normal / limits.eps), x * (steps % 3 == 0))
    yield from (x * grades, x * grades * grades[:, None], x * grades[::-1] * grades[::-1, None])
    yield 1 / (steps + steps[:, None] + 1)
    yield np.diag(abs(steps - n // 2)) + np.eye(n, k=1) + np.eye(n, k=-1)
    yield np.eye(n) + x * limits.eps * 4
    yield np.diag(steps % 2) + np.eye(n, k=1)
    yield np.kron(np.eye(n // 2), x[:2, :2])


@each_inexact
@pytest.mark.parametrize("n", [4, 42])
def test_decompositions_of_hard_matrices(n, dtype):
    for x in hard_matrices(n, dtype):
        check_decompositions(x.astype(dtype))


@each_inexact
@pytest.mark.parametrize("n", [3, 4, 8, 9, 33, 70, 131])
def test_systems_have_small_residuals(n, dtype):
    a = draw((2, n, n), dtype)
    for b in (draw((n, 1), dtype), draw((2, n, 75), dtype)):
        x = linalg.solve(a, b).numpy()
        assert_near(a @ x, b, n * abs(x).max())
        x = tg.apply_op("solve", a, b, *tg.apply_op("lu", a), transpose=True).numpy()
        assert_near(a.mT @ x, b, n * abs(x).max())
    inverse = linalg.inv(a).numpy()
    assert_near(a @ inverse, np.eye(n), 4 * abs(inverse).max())
    for got, expected in zip(linalg.slogdet(a), np.linalg.slogdet(a.astype(complex)), strict=True):
        assert_close(got, expected, 1e4 * np.finfo(dtype).eps)
    definite = a @ adjoint(a) + np.eye(n, dtype=dtype)
    factor = linalg.cholesky(definite).numpy()
    assert_near(factor @ adjoint(factor), definite)
    np.testing.assert_array_equal(linalg.cholesky(definite, upper=True).numpy(), adjoint(np.tril(factor)))


@pytest.mark.parametrize("name", ["cholesky", "inv", "det", "slogdet", "eigh", "qr", "svd", "pinv"])
@pytest.mark.parametrize("n", [3, 12])
def test_a_nan_spreads_within_its_own_matrix(name, n):
    x = np.stack([np.eye(n)] * 2)
    x[0, 1, 0] = x[0, 0, 0] = np.nan
    results = getattr(linalg, name)(x)
    for result in arrays(results if isinstance(results, tuple) else [results]):
        assert np.isnan(result[0]).any()
        assert not np.isnan(result[1]).any()


@pytest.mark.parametrize("x", SINGULAR.values(), ids=SINGULAR)
def test_derivatives_of_the_determinant_at_a_singular_matrix(x, mode):
    check_gradients(linalg.det, [x], order=3, engine=mode.engine)


def test_determinant_whose_partial_products_are_out_of_range():
    x = np.diag([1e200, 1e200, 1e-200, -1e-200])
    assert linalg.det(x).item() == pytest.approx(-1)
    assert linalg.slogdet(x[:2, :2]).logabsdet.item() == pytest.approx(400 * np.log(10))
    np.testing.assert_allclose(tg.grad(linalg.det)(x[:2, :2]).numpy(), x[:2, :2])


def test_slogdet_of_a_singular_matrix_has_a_value_and_no_gradient(mode):
    assert [each.item() for each in mode(linalg.slogdet)(np.ones((2, 2)))] == [0, -np.inf]
    with pytest.raises(ValueError, match="singular"):
        mode(tg.grad(lambda x: linalg.slogdet(x).logabsdet))(np.ones((2, 2)))


def with_spectrum(*values):
    q = np.linalg.qr(draw((len(values), len(values)))).Q
    return (q * values) @ q.T


def exponential_by_eigh(x):
    w, v = linalg.eigh(x)
    return ((v * tg.exp(w)) @ v.T)[0, 1]


def exponential_by_svd(x):
    u, s, vh = linalg.svd(x)
    return ((u * tg.exp(s)) @ vh)[0, 1]


@pytest.mark.parametrize("f", [exponential_by_eigh, exponential_by_svd])
@pytest.mark.parametrize(
    "x", [np.eye(3), with_spectrum(1, 1, 2), with_spectrum(0, 0, 2)], ids=["exact", "rounded", "zero"]
)
def test_gradient_through_the_vectors_of_a_repeated_value_is_nan(f, x, mode):
    assert np.isnan(mode(tg.grad(f))(x).numpy()).any()


def test_gradient_of_qr_is_nan_where_only_rounding_keeps_columns_independent(mode, dtype):
    gradient = mode(tg.grad(lambda x: tg.sum(tg.matmul(*linalg.qr(x)))))
    assert np.isnan(gradient((draw((4, 1)) @ draw((1, 3))).astype(dtype)).numpy()).any()
    assert_close(gradient((draw((4, 3)) * [1, 1e-3, 1e-6]).astype("float64")), np.ones((4, 3)))


def test_a_repeated_value_spoils_no_gradient_that_does_not_need_its_vectors():
    x = with_spectrum(1, 1 + 2e-15, 3)
    check_gradients(lambda x: linalg.eigh(x).eigenvectors[:, -1], [x], order=1)
    check_gradients(lambda x: tg.sum(linalg.eigvalsh(x) ** 2) + tg.sum(linalg.svdvals(x)), [np.eye(3)], order=1)


X, SQUARE = (2, 3, 2), (2, 2, 2)
COMPOSITES = [
    ("cross", [(2, 3), (3,)], {}),
    ("cross", [(3, 2), (3, 1)], {"axis": -2}),
    ("outer", [(2,), (3,)], {}),
    ("trace", [X], {"offset": -1}),
    ("solve", [SQUARE, (2,)], {}),
    ("pinv", [X], {}),
    ("pinv", [(2, 3)], {"rtol": 0.9}),
    ("matrix_rank", [X], {}),
    ("vecdot", [X, (3, 1)], {"axis": -2}),
    *(("matrix_power", [SQUARE, n], {}) for n in (0, 1, 5, -2)),
    *(("vector_norm", [(2, 3)], {"ord": ord, "axis": 1}) for ord in (0, 1, 3, 0.5, -2, np.inf, -np.inf)),
    *(("matrix_norm", [(2, 3)], {"ord": ord}) for ord in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)),
    ("vector_norm", [X], {"ord": 3, "keepdims": True}),
    ("matrix_norm", [X], {"ord": 1, "keepdims": True}),
    ("norm", [X], {}),
    ("norm", [(3,)], {"ord": 1}),
    ("norm", [X], {"ord": 1, "axis": (2, 0), "keepdims": True}),
]


@each_wide
@pytest.mark.parametrize(("name", "shapes", "options"), COMPOSITES, ids=str)
def test_composite_agrees_with_numpy_and_has_its_gradients(name, shapes, options, dtype, mode):
    xs = [draw(shape, dtype, seed) for seed, shape in enumerate(shapes) if isinstance(shape, tuple)]

    def f(*inputs, library=linalg):
        return getattr(library, name)(*inputs, *shapes[len(xs) :], **options)

    assert_close(mode(f)(*xs), f(*xs, library=np.linalg), 1e-12)
    check_gradients(f, xs, engine=mode.engine)


@each_wide
@pytest.mark.parametrize("shape", [(4, 2), (2, 4)], ids=str)
def test_gradients_through_a_complete_basis(shape, dtype):
    check_gradients(lambda x: (linalg.svd(x), linalg.qr(x, mode="complete")), [draw(shape, dtype)])


def test_pseudo_inverse_of_repeated_values_and_of_low_rank():
    check_gradients(linalg.pinv, [np.eye(3, 2)])
    check_gradients(lambda a, b: linalg.pinv(a @ b), [draw((3, 1)), draw((1, 3), seed=1)])


@pytest.mark.parametrize("ord", [2, 3])
def test_norms_stay_in_range_and_have_a_gradient_at_zero(ord, dtype):
    for size in (np.finfo(dtype).max / 8, np.finfo(dtype).smallest_normal):
        x = np.full((3, 2), size, dtype)
        for axis in (0, 1):
            np.testing.assert_allclose(
                linalg.vector_norm(x, axis=axis, ord=ord), size * x.shape[axis] ** (1 / ord), 1e-6
            )
    assert tg.grad(lambda x: linalg.vector_norm(x, ord=ord))(np.zeros(2, dtype)).tolist() == [0, 0]
    assert linalg.vector_norm([np.inf, 1], ord=ord).item() == np.inf
    assert np.isnan(linalg.vector_norm([np.nan, 1], ord=ord).item())


def test_long_float32_norm():
    assert linalg.norm(np.full(10**6, 0.1, np.float32)).item() == pytest.approx(100, rel=1e-6)


def test_integers_and_mixed_dtypes_are_promoted():
    assert linalg.solve([[2, 0], [0, 4]], [1, 1]).tolist() == [0.5, 0.25]
    assert linalg.solve(np.eye(1, dtype="float32"), np.array([1j])).dtype == np.complex128
    assert linalg.det([[2, 1], [0, 3]]).item() == 6
