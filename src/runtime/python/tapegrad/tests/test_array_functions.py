"""Functions that are several ops each, and indexing by arrays, beside NumPy's."""

import random

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.testing import check_gradients
from tapegrad.tests import records_images
from tapegrad.tests.modes import DTYPES, assert_close, assert_same, taped

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2, 3, 2))

CALLS = """
xp.broadcast_arrays(x[:, :1], x[0, :, :1], x[0, 0, 0])
xp.concat([x, x[0]], axis=None)
xp.diag(x[0, 0], -1), xp.diag(x[0], 1)
xp.diff(x, axis=1, n=2), xp.diff(x, prepend=1.0, append=x), xp.diff(x > 0)
xp.dot(x, x[0, 0]), xp.dot(x[0].T, x), xp.dot(x, 2)
xp.flip(x), xp.flip(x, axis=(0, -1))
xp.full((2, 2), x[0, 0, 0]), xp.full_like(x, 2), xp.ones_like(x, dtype="int32"), xp.zeros_like(x, dtype="bool")
xp.linspace(x[0, 0], 2, 3), xp.linspace(0, x[0, 0, 0], 2, endpoint=False), xp.linspace(0, 1j, 3)
xp.meshgrid(x[0, 0], x[0, :, 0], x[1, 1, :1]), xp.meshgrid(x[0, 0], x[0, :, 0], indexing="ij")
xp.matrix_transpose(x), xp.permute_dims(x, (1, 2, 0)), xp.swapaxes(x, 0, -2), xp.squeeze(x[:1, :, :1])
xp.repeat(x, 2), xp.repeat(x, 2, axis=1), xp.repeat(x, [1, 0, 2], axis=-2), xp.repeat(x, 0, axis=0)
xp.roll(x, 5), xp.roll(x, -1, axis=1), xp.roll(x, (1, 2), axis=(0, 1)), xp.roll(x, 1, axis=(1, 2)), xp.roll(x[:0], 1)
xp.stack([x, x * 2], axis=-1), xp.unstack(x, axis=1)
xp.take(x, [0, -1]), xp.take(x, [1], axis=1), xp.count_nonzero(x > 0, axis=1)
xp.tensordot(x, x[0]), xp.tensordot(x, x, axes=((0, 1), (2, 1))), xp.tensordot(x[0, 0], x[0], axes=0)
xp.tile(x[0], (2, 1, 2)), xp.tile(x, (2,)), xp.tile(x, (0, 1))
xp.vecdot(x, x[0, 0]), xp.searchsorted(x[0, :, 0], x, sorter=xp.argsort(x[0, :, 0]))
xp.arange(3), xp.arange(1, 2, 0.25), xp.eye(2, 3, k=1), xp.zeros(2), xp.ones((1, 2), dtype="int32"), xp.full(1, True)
x[[1, 0], :, [0, 1]], x[0, :, [1]], x[:, [[0], [2]], [0, 1]], x[X > 0], x[:, X[0] > 0], x[X[:, 0, 0] > 9, ..., 0]
""".strip().splitlines()


def leaves(results):
    return [leaf for each in results for leaf in leaves(each)] if isinstance(results, tuple | list) else [results]


def assert_matches(got, expected):
    for tensor, array in zip(leaves(got), leaves(expected), strict=True):
        assert tensor.dtype == np.asarray(array).dtype
        assert_close(tensor, array, 1e-12)


@pytest.mark.parametrize("call", CALLS)
def test_function_agrees_with_numpy_and_has_its_gradients(call, mode):
    def f(x, xp=tg):
        return eval(call, {"xp": xp, "x": x, "X": X})

    assert_matches(mode(f)(tg.tensor(X)), f(X, np))
    check_gradients(f, [X], engine=mode.engine)


@pytest.mark.parametrize("shape", [(None, 3, 2), (None, None, None), None], ids=str)
@pytest.mark.parametrize("call", CALLS)
def test_unknown_shapes_give_the_same_or_say_what_must_be_known(call, shape):
    for part in call.replace("), xp.", ")\nxp.").splitlines():

        def f(x, xp=tg, part=part):
            return eval(part, {"xp": xp, "x": x, "X": X})

        try:
            graph = tg.function(f).trace(tg.TensorSpec(shape, "float64"))
        except (TypeError, IndexError) as error:
            refusal = str(error)
            assert "known" in refusal
        else:
            assert_matches(graph(X), f(X, np))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("tg.expand_dims(x, 4)", IndexError, "axis 4 is out of range"),
        ("tg.flip(x, 3)", ValueError, "flip: axis 3 is out of range for rank 3"),
        ("tg.flip(x, (0, -3))", ValueError, "repeated"),
        ("tg.roll(x, (1, 2), (0, 1, 2))", ValueError, "2 shifts for 3 axes"),
        ("tg.repeat(x, [1, 2], 1)", ValueError, r"must have shape \(3,\)"),
        ("tg.repeat(x, -1)", ValueError, "negative"),
        ("tg.repeat(x, 1.5)", TypeError, "integers"),
        ("tg.tile(x, -1)", ValueError, "negative"),
        ("tg.stack([])", ValueError, "at least one"),
        ("tg.tensordot(x, x[:1], 1)", ValueError, "differ in their lengths"),
        ("tg.vecdot(x, x[..., :1])", ValueError, "inner dimensions differ"),
        ("tg.zeros(2, device='cuda')", ValueError, "the device must be 'cpu'"),
        ("tg.zeros(2, 'uint8')", TypeError, "uint8 is not supported"),
        ("tg.asarray([1], copy=False)", ValueError, "without a copy"),
        ("tg.isdtype(x.dtype, 'real')", ValueError, "'real floating'"),
        ("tg.function(tg.nonzero)(x)", TypeError, "cannot be traced"),
        ("tg.function(tg.unique_values)(x)", TypeError, "cannot be traced"),
        ("tg.function(lambda x: x[x > 0])(x)", IndexError, "traced or packed mask"),
        ("tg.ParallelDevice(2).split(x)[[True]]", IndexError, "an axis of unknown length"),
        ("x[:, [True, False]]", IndexError, "a mask of length 2 for an axis of length 3"),
        ("tg.einsum('ij,jk', x)", ValueError, "for 2 operands, not 1"),
        ("tg.einsum('ij', x)", ValueError, "does not fit an operand of rank 3"),
        ("tg.einsum('i.k', x)", ValueError, "must be letters"),
        ("tg.einsum('iij', x[:1])", ValueError, "one letter must have one length"),
        ("tg.einsum('ijk,jik', x, x)", ValueError, "disagree on the length of axis 'i'"),
        ("tg.einsum('ijk->ii', x)", ValueError, "must occur once"),
        ("tg.einsum('ijk->z', x)", ValueError, "in an operand"),
        ("tg.einsum('i...->i', x)", ValueError, r"needs a '\.\.\.'"),
        ("tg.max_pool2d(x[None], 1, padding='full')", ValueError, "'valid' or 'same'"),
        ("tg.conv2d(x[None], x[None], data_format='HWCN')", ValueError, "'NHWC' or 'NCHW'"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        eval(call, {"tg": tg, "x": tg.tensor(X)})


def test_random_indices_follow_numpy():
    rng, array = random.Random(0), np.arange(72.0).reshape(3, 3, 2, 4)
    parts = [0, -1, 2, None, ..., np.s_[:], np.s_[::-2], [1, 0], [[0], [-1]], np.int32([1]), np.array(1), True, False]
    parts += [[True, False, True], np.eye(3, dtype=bool), np.eye(3, 2, dtype=bool), np.zeros(2, bool)]
    x, agreed = tg.tensor(array), 0
    for _ in range(3000):
        index = tuple(rng.choices(parts, k=rng.randrange(1, 5)))
        try:
            expected = array[index]
        except IndexError:
            with pytest.raises(IndexError):
                x[index]
            continue
        # NumPy does not check indices that select nothing.
        if expected.size or all(isinstance(part, bool) or not isinstance(part, int | list) for part in index):
            assert_same(x[index], expected)
            (counts,) = taped(lambda x, index=index: x[index])(x)
            assert counts.numpy().ravel().tolist() == np.bincount(np.ravel(expected).astype(int), minlength=72).tolist()
            agreed += 1
    assert agreed > 1000


def test_arrays_of_indices_may_be_traced_where_the_rank_is_unknown(engine):
    def f(x, i, j):
        return x[..., i, j], x[i, :, j]

    graph = tg.function(f, engine=engine).trace(tg.TensorSpec(None, "float64"), *[tg.TensorSpec([None], "int64")] * 2)
    assert_matches(graph(X, np.array([1, 0]), np.array([-1])), f(X, [1, 0], [-1]))


def test_random_einsums_follow_numpy():
    rng, lengths = random.Random(0), dict(zip("abcdE", [2, 3, 4, 2, 1], strict=True))
    for _ in range(1000):
        terms = ["".join(rng.choices("abcdE", k=rng.randrange(5))) for _ in range(rng.randrange(1, 5))]
        letters = sorted(set("".join(terms)))
        dots = [rng.choice([(), (), (2,), (3, 1)]) for _ in terms]
        stretched = [rng.choice("abcdEzzzzzzz") for _ in terms]
        shapes = [
            [*d, *(1 if c == s else lengths[c] for c in t)] for t, d, s in zip(terms, dots, stretched, strict=True)
        ]
        output = rng.choice(["", "->..." + "".join(rng.sample(letters, rng.randrange(len(letters) + 1)))])
        subscripts = ",".join(f"...{term}" if d else term for term, d in zip(terms, dots, strict=True)) + output
        xs = [RNG.integers(-3, 4, shape).astype(rng.choice(["int32", "int32", "float32"])) for shape in shapes]
        assert_same(tg.einsum(subscripts, *xs), np.einsum(subscripts, *xs))


def test_einsum_has_gradients_and_takes_an_unknown_batch(mode):
    def f(a, b):
        return tg.einsum("bij,bkj,jj->bki", a, a, b)

    check_gradients(f, [X, X[0, :2]], engine=mode.engine)
    graph = tg.function(f).trace(tg.TensorSpec([None, 3, 2], "float64"), X[0, :2])
    assert_close(graph(X, X[0, :2]), f(X, X[0, :2]).numpy())


def test_einsum_multiplies_a_chain_from_its_narrow_end():
    matrix, vector = tg.TensorSpec([500, 500], "float32"), tg.TensorSpec([500], "float32")
    graph = tg.function(lambda *xs: tg.einsum("ij,jk,k", *xs)).trace(matrix, matrix, vector)
    assert graph.cost.flops < 5 * 500**2


@pytest.mark.parametrize("dtype", [name for name in DTYPES if "complex" not in name])
@pytest.mark.parametrize("n", [24, 25, 1000, 70000])
def test_sorting_is_stable_at_every_length(n, dtype):
    specials = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0] if "float" in dtype else [0]
    wide = RNG.normal(size=n) * 10.0 ** RNG.integers(0, 9, n)
    x = np.stack([wide, RNG.integers(-3, 3, n), RNG.choice(specials, n), np.arange(n)[::-1]]).astype(dtype)
    assert_same(tg.argsort(x), np.argsort(x, kind="stable"))
    assert_same(tg.sort(x.T, 0), np.sort(x).T)
    assert_same(tg.argsort(x, descending=True), n - 1 - np.argsort(x[:, ::-1], kind="stable")[:, ::-1])
    assert_same(tg.searchsorted(np.sort(x[2]), x[:, :9], "right"), np.searchsorted(np.sort(x[2]), x[:, :9], "right"))


def test_functions_whose_values_decide_a_shape():
    x = np.array([[2, 0, np.nan], [2, 1, np.nan]])
    for name in ("nonzero", "unique_all", "unique_counts", "unique_inverse"):
        for got, expected in zip(getattr(tg, name)(x), getattr(np, name)(x), strict=True):
            assert_same(got, expected)
    assert tg.grad(lambda x: tg.sum(tg.unique_values(x) ** 2) + tg.sum(x[x > 2]))(np.array([3.0, 1])).tolist() == [7, 2]


def test_asarray_copies_only_when_it_must_or_is_told_to():
    array = np.ones(2)
    borrowed = tg.asarray(array, copy=False)
    shared = [borrowed, tg.asarray(borrowed), tg.astype(borrowed, "float64", copy=False), tg.reshape(borrowed, 2)]
    copies = [tg.asarray(array), tg.asarray(borrowed, copy=True), tg.astype(borrowed, "float64")]
    copies += [tg.from_dlpack(array, copy=True), tg.reshape(borrowed, 2, copy=True)]
    array[0] = 5
    assert [x[0].item() for x in shared + copies] == [5] * 4 + [1] * 5


def test_dtype_functions_describe_what_ops_do():
    assert list(tg.__array_namespace_info__().dtypes()) == list(DTYPES)
    for a in DTYPES:
        assert getattr(tg, a) == tg.zeros(1, a).dtype
        for b in (*(tg.zeros(1, name) for name in DTYPES), True, 1, 1.0, 1j):
            assert tg.result_type(a, b) == tg.where(True, tg.zeros(1, a), b).dtype
    assert (tg.can_cast(tg.int32, tg.int64), tg.can_cast(tg.float64, tg.complex64)) == (True, False)
    assert (tg.finfo(tg.complex64).eps, tg.iinfo(tg.zeros(1, "int32")).max) == (2**-23, 2**31 - 1)
    assert list(tg.__array_namespace_info__().dtypes(kind=("bool", "integral"))) == ["bool", "int32", "int64"]


@pytest.mark.parametrize(
    ("images", "filters", "options"),
    [
        ((3, 20, 17, 19), (3, 3, 19, 21), {"padding": 1}),
        ((40, 5, 5, 3), (5, 4, 3, 2), {"padding": None, "stride": (1, 2)}),
        ((2, 19, 30, 16), (2, 3, 8, 6), {"padding": (0, 3, 2, 1), "dilation": (3, 2), "groups": 2}),
        ((2, 9, 8, 19), (3, 2, 1, 19), {"padding": 2, "stride": 2, "dilation": 2, "groups": 19}),
        ((2, 9, 9, 16), (3, 3, 1, 32), {"stride": 4, "groups": 16}),
        ((2, 9, 9, 32), (1, 1, 32, 5), {}),
    ],
)
def test_large_convolutions(images, filters, options, dtype):
    x, w = (RNG.integers(-3, 4, shape).astype(dtype) for shape in (images, filters))
    y = records_images.conv2d(x, w, **options)
    assert_same(tg.conv2d(x, w, **options), y)
    of_x, of_w = tg.grad(lambda x, w: tg.sum(tg.conv2d(x, w, **options) * (y % 3)), (0, 1))(x, w)
    assert_same(of_x, records_images.conv2d_images_like(y % 3, w, x, **options))
    assert_same(of_w, records_images.conv2d_filters_like(y % 3, x, w, **options))


def test_channels_first_and_named_paddings(mode):
    x, w = RNG.normal(size=(2, 5, 4, 3)), RNG.normal(size=(3, 2, 3, 2))

    def f(x, w, **layout):
        y = tg.conv2d(x, w, padding="same", **layout)
        return tg.max_pool2d(y, 2, padding="valid", **layout) + tg.avg_pool2d(y, 2, **layout)

    first = mode(f)(x.transpose(0, 3, 1, 2), w.transpose(3, 2, 0, 1), data_format="NCHW")
    assert first.shape == (2, 2, 2, 2)
    assert_close(first, f(x, w).numpy().transpose(0, 3, 1, 2))


@pytest.mark.parametrize("channels", [1, 9])
def test_max_pooling_shares_among_ties_and_keeps_a_nan(channels, mode):
    x = np.array([1, 1, np.nan, 2, -np.inf, -np.inf, 3, 4]).reshape(1, 1, 8, 1).repeat(channels, -1)
    np.testing.assert_array_equal(tg.max_pool2d(x, (1, 2)).numpy()[0, 0, :, -1], [1, np.nan, -np.inf, 4])
    for (gradient,) in mode.gradients(lambda x: tg.max_pool2d(x, (1, 2)), x):
        np.testing.assert_array_equal(gradient.numpy()[0, 0].T, [[0.5, 0.5, np.nan, np.nan, 0.5, 0.5, 0, 1]] * channels)


METHODS = """
x.sum(), x.sum(1, keepdims=True), x.prod(-1), x.mean((0, 1)), x.var(ddof=1), x.std(0), x.max(), x.min(axis=1)
(x > 0).all(0), (x > 0).any(), x.argmax(), x.argmin(1), x.argsort(), x.cumsum(), x.cumprod(1), x.clip(0, 1), x.round()
x.dot(X[0, 0]), x.copy(), x.ravel(), x.flatten(), x[:1].squeeze(), x.swapaxes(0, 1), x.repeat(2, 0), x.take([1], 1)
x.transpose(), x.transpose(1, 0, 2), x.transpose((1, 0, 2)), x.mT, x.diagonal(1), x.trace(), x.reshape(3, 4)
x.round(1), (x * 99).astype('int32').round(-1)
x.real, x.imag, (x * 1j).conj(), x.conjugate(), x % 0.7, 3 % x, x // 0.7, 3 // x
divmod(x, 2), divmod(2, x), (x > 0) ^ (x > 1), (x > 0) & True, False | (x > 0), ~(x > 0)
[(i & 6, 1 | i, i ^ 5, ~i, i << 2, 64 >> abs(i), i % 3, i // -2) for i in [(x * 5).astype("int64")]]
""".strip().splitlines()


@pytest.mark.parametrize("make", [tg.tensor, tg.Variable])
@pytest.mark.parametrize("call", METHODS)
def test_methods_and_operators_are_numpys(call, make, mode):
    assert_matches(mode(lambda x: eval(call, {"x": x, "X": X}))(make(X)), eval(call, {"x": X, "X": X}))


def test_numpys_functions_still_take_tensors():
    for name in "sum prod mean var std max min all any argmax cumsum argsort round squeeze transpose trace".split():  # noqa: SIM905
        np.testing.assert_allclose(getattr(np, name)(tg.tensor(X[:1])), getattr(np, name)(X[:1]))
    for options in ({"where": X > 0}, {"initial": 1.0}, {"out": np.empty(())}, {"dtype": "float32"}):
        np.testing.assert_allclose(np.sum(tg.tensor(X), **options), np.sum(X, **options), 1e-5)
    assert type(np.mean(tg.tensor(X))) is np.float64
    with pytest.raises(TypeError, match="differentiated"):
        tg.grad(np.sum)(np.ones(2))


def test_a_scalar_becomes_a_complex_number_unless_it_would_lose_its_gradient():
    assert [complex(x) for x in (tg.tensor(1 + 2j), tg.tensor(True), tg.Variable(2.0))] == [1 + 2j, 1, 2]
    with pytest.raises(TypeError, match="differentiated"):
        tg.grad(lambda z: abs(z * complex(z)))(1j)


def test_a_tensor_names_its_namespace_and_device():
    x = tg.tensor(X)
    assert x.__array_namespace__() is x.__array_namespace__(api_version=tg.__array_api_version__) is tg
    assert_same(x.to_device(tg.__array_namespace_info__().default_device()), X)
    with pytest.raises(ValueError, match=r"not '2020\.10'"):
        x.__array_namespace__(api_version="2020.10")
    with pytest.raises(ValueError, match="cannot move to 'cuda'"):
        x.to_device("cuda")


def test_complex_tanh_at_infinity_has_the_standards_zero():
    results = tg.tanh([complex(np.inf, 2), complex(np.inf, -2)]).numpy()
    assert (results.tolist(), np.signbit(results.imag).tolist()) == ([1, 1], [False, True])
