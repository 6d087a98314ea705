"""One record for each op."""

import numpy as np

from tapegrad.tests.record import Bad, Record
from tapegrad.tests.record import Sample as S

TEXT = Bad(S(np.array("text")), TypeError, "dtype str128 is not supported")
MISMATCH = Bad(S((2, 3), (4,)), ValueError, r"shapes \(2, 3\) and \(4,\) do not broadcast")
BROADCASTS = [((2, 3), (3,)), ((3, 1), (1, 2)), ((), (2, 2)), ((2, 1, 3), (2, 1)), ((2, 2), ()), ((1, 1), (3,))]


def ints(*shape, below):
    return (np.arange(np.prod(shape, dtype=int)).reshape(shape) * 5 + 1) % below


def mask(*shape, period=2):
    return ints(*shape, below=period) == 0


def unary(op, reference, errors=(TEXT,), attrs=({},), **options):
    def samples(*shapes):
        return [S(shape, **each) for shape in shapes for each in attrs]

    plain, scalar, empty = samples((2, 3), (2, 2, 2)), samples(()), samples((0,), (2, 0, 3))
    return Record(op, reference, plain, scalar, empty, lambda n: S((n,), **attrs[0]), errors, **options)


def binary(op, reference, errors=(), extra=(), **options):
    plain, empty = [S((2, 3), (2, 3)), *extra], [S((0,), (0,)), S((0, 3), (3,)), S((2, 1), (0,))]
    broadcast = [S(*shapes) for shapes in BROADCASTS]
    errors = [MISMATCH, *errors]
    return Record(op, reference, plain, [S((), ())], empty, lambda n: S((n,), (n,)), errors, broadcast, **options)


def arithmetic(op, reference, errors=(), **options):
    return binary(op, reference, [Bad(S(True, True), TypeError, "needs numbers, not bool"), *errors], **options)


def logical(op, reference, arity):
    def sample(*shape):
        return S(*[mask(*shape, period=2 + i) for i in range(arity)])

    errors = [Bad(S(*[(2,)] * arity), TypeError, "needs bool, not float")]
    return Record(op, reference, [sample(2, 3)], [sample()], [sample(0, 2)], sample, errors, differentiable=False)


def reduction(op, reference, empty, errors=()):
    axes = [None, 0, -1, 1, (0, 2), (2, 1), ()]
    plain = [S((2, 3, 2), axis=axis, keepdims=keepdims) for axis in axes for keepdims in (False, True)]
    errors = [
        Bad(S((2, 3), axis=2), ValueError, "axis 2 is out of range for rank 2"),
        Bad(S((2, 3), axis=(0, -2)), ValueError, "axis -2 is repeated"),
        Bad(S((2, 3), axis=1.5), TypeError, "attribute 'axis': must be ints, not float"),
        Bad(S((2, 3), keepdims="no"), TypeError, "attribute 'keepdims': must be bool, not str"),
        *errors,
    ]
    empty = [S((0, 3), axis=1), *empty]
    return Record(op, reference, plain, [S(()), S((), keepdims=True)], empty, lambda n: S((n,)), errors)


def log_softmax(x, axis=-1):
    return x - np.log(np.sum(np.exp(x), axis, keepdims=True))


def softmax(op, reference):
    plain = [S((2, 3)), S((2, 3, 2), axis=1), S((3, 2), axis=0)]
    errors = [Bad(S(()), ValueError, "axis -1 is out of range for rank 0")]
    return Record(op, reference, plain, [S((1,))], [S((0, 3)), S((3, 0))], lambda n: S((n,)), errors)


def labelled(op, reference, sample, **options):
    plain = [sample((3, 4), ints(3, below=4)), sample((2, 2, 3), ints(2, 2, below=3).astype(np.int32))]
    empty = [sample((0, 3), ints(0, below=3)), sample((0, 0), ints(0, below=1))]
    errors = [
        Bad(sample((2, 3), [0, 3]), IndexError, "label 3 at position 1 is out of range for 3 classes"),
        Bad(sample((2, 3), [-1, 0]), IndexError, "label -1 at position 0"),
        Bad(sample((1, 0), [0]), IndexError, "out of range for 0 classes"),
        Bad(sample((2, 3), [0]), ValueError, r"the labels must have shape \(2,\), not \(1,\)"),
        Bad(sample((2, 3), [0.0, 1.0]), TypeError, "the labels must be int32 or int64"),
        Bad(sample((), 0), ValueError, "the logits must have rank 1 or more"),
    ]
    return Record(op, reference, plain, [sample((3,), 1)], empty, lambda n: sample((n,), n // 2), errors, **options)


def matmul(a, b, transpose_a=False, transpose_b=False):
    return (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)


def bias_add(x, bias, data_format="NHWC"):
    return x + (bias if data_format == "NHWC" else bias.reshape(bias.shape + (1,) * (x.ndim - 2)))


def sum_to_channels(x, data_format="NHWC"):
    channel = x.ndim - 1 if data_format == "NHWC" else 1
    return x.sum(tuple(axis for axis in range(x.ndim) if axis != channel))


def sum_like(x, like):
    x = x.sum(tuple(range(x.ndim - like.ndim)))
    return x.sum(tuple(axis for axis, length in enumerate(like.shape) if length == 1), keepdims=True)


def added_into_zeros(x, like, index):
    result = np.zeros_like(like)
    np.add.at(result, index, x)
    return result


def unslice_like(x, like, index):
    result = np.zeros_like(like)
    result[index] = x
    return result


def split_like(x, *likes, axis=0):
    return np.split(x, np.cumsum([like.shape[axis] for like in likes])[:-1], axis)


NCHW = {"data_format": "NCHW"}
SLICES = [np.s_[1], np.s_[::-1, 1:], np.s_[..., -1], np.s_[None, :5:2, None, -2::-2], np.s_[-1, 0], np.s_[()]]
GATHERS = [([2, 0, 2, -1], 0), (ints(2, 2, below=4).astype(np.int32), 1), (1, -1)]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
NO_INDEX = ints(0, below=1)

# fmt: off
RECORDS = [
    arithmetic("add", np.add),
    arithmetic("subtract", np.subtract),
    arithmetic("multiply", np.multiply),
    arithmetic("maximum", np.maximum),
    arithmetic("minimum", np.minimum),
    arithmetic("pow", np.power, [Bad(S([2], [-1]), ValueError, "negative power -1")], positive=True),
    binary("divide", np.divide),
    binary("div_no_nan", lambda x, y: np.where(y == 0, 0, x / y.astype(x.dtype)).astype(np.result_type(x, y)),
           extra=[S((2,), np.array([False, True]))]),
    *[binary(op, getattr(np, op), extra=[S([1, 2, 3], [2, 2, 2]), S(mask(4), mask(4, period=3))], differentiable=False)
      for op in COMPARISONS],
    logical("logical_and", np.logical_and, 2),
    logical("logical_or", np.logical_or, 2),
    logical("logical_not", np.logical_not, 1),
    unary("negative", np.negative, [Bad(S(True), TypeError, "needs numbers")]),
    unary("abs", np.abs),
    unary("real", np.real),
    unary("imag", np.imag),
    unary("conj", np.conj),
    unary("angle", np.angle),
    binary("make_complex", lambda x, y: x + 1j * y),
    unary("relu", lambda x: np.maximum(x, 0)),
    unary("exp", np.exp),
    unary("tanh", np.tanh),
    unary("sigmoid", lambda x: 1 / (1 + np.exp(-x))),
    binary("relu_backward", lambda x, y: np.where(y > 0, x, 0)),
    binary("tanh_backward", lambda x, y: x * (1 - y * y)),
    binary("sigmoid_backward", lambda x, y: x * y * (1 - y)),
    unary("log", np.log, positive=True),
    unary("log1p", np.log1p, positive=True),
    unary("sqrt", np.sqrt, positive=True),
    unary("identity", lambda x: x),
    unary("stop_gradient", lambda x: x, differentiable=False),
    unary("zeros_like", np.zeros_like, differentiable=False),
    unary("ones_like", np.ones_like, differentiable=False),
    unary("shape", lambda x: np.array(x.shape, np.int64), differentiable=False),
    unary("check_numerics", lambda x, message="": x, [
        Bad(S([1, np.nan], message="loss"), FloatingPointError, "loss: found nan at position 1"),
        Bad(S([-np.inf]), FloatingPointError, "found -inf at position 0"),
        Bad(S([1]), TypeError, "needs float32, float64, complex64 or complex128"),
    ]),
    # Rounding to float32 swamps a small step, and a linear op does not mind a large one.
    unary("cast", lambda x, dtype: x.astype(dtype), [Bad(S((2,), dtype="float16"), TypeError, "float16 is not supp")],
          attrs=[{"dtype": "float64"}, {"dtype": "float32"}, {"dtype": "complex64"}],
          checker_options={"step": 0.25, "atol": 1e-5}),
    Record("where", np.where, [S(mask(2, 3), (2, 3), (2, 3))], [S(True, (), ()), S(False, (), ())],
           [S(mask(0, 2), (2,), ())], lambda n: S(mask(n), (n,), (n,)),
           [Bad(S((2,), (2,), (2,)), TypeError, "the condition must be bool"),
            Bad(S(mask(3), (2,), (2,)), ValueError, "do not broadcast")],
           broadcast=[S(mask(2, 1), (3,), ()), S(mask(3), (2, 1), (2, 3))]),
    reduction("sum", np.sum, [S((0,)), S((2, 0), axis=1)]),
    reduction("mean", np.mean, []),
    reduction("max", np.max, [], [Bad(S((2, 0), axis=1), ValueError, "an empty axis has no maximum")]),
    Record("sum_like", sum_like, [S((2, 3), (3,)), S((2, 3, 2), (2, 1, 2)), S((2, 3), (2, 3))],
           [S((), ()), S((3,), ())], [S((0, 3), (3,)), S((2, 0), (0,))], lambda n: S((2, n), (n,)),
           [Bad(S((3,), (2,)), ValueError, r"shape \(2,\) does not broadcast to \(3,\)")]),
    Record("matmul", matmul,
           [S((2, 3), (3, 4)), S((3, 2), (3, 4), transpose_a=True), S((2, 3), (4, 3), transpose_b=True),
            S((3, 2), (4, 3), transpose_a=True, transpose_b=True), S((2, 2, 3), (2, 3, 2)), S((3,), (3, 2)),
            S((2, 3), (3,)), S((3,), (2, 3), transpose_b=True), S((3, 2), (3,), transpose_a=True),
            S(ints(2, 3, below=7), ints(4, 3, below=9), transpose_b=True)],
           [S((3,), (3,)), S((1, 1), (1, 1))],
           [S((3, 2, 0), (3, 0, 3)), S((0, 2), (2, 3)), S((0, 2, 2), (2, 2)), S((0,), (0,))],
           lambda n: S((2, n), (n, 1)) if n % 2 else S((1, 2), (2, n)),
           [Bad(S((2, 3), (4, 5)), ValueError, "the inner dimensions differ: 3 and 4"),
            Bad(S((), (2,)), ValueError, "a must have rank 1 or more"),
            Bad(S((2,), (2, 2), transpose_a=True), ValueError, "a vector cannot be transposed"),
            Bad(S((2, 1, 1), (3, 1, 1)), ValueError, "do not broadcast")],
           broadcast=[S((2, 2, 3), (3, 2)), S((2, 3), (2, 3, 2)), S((2, 1, 2, 2), (3, 2, 2), transpose_a=True),
                      S((2, 2, 3), (1, 2, 3), transpose_b=True), S((3,), (2, 3, 2)), S((2, 2, 3), (3,))]),
    Record("expand_if_vector", lambda x, like, axis: np.expand_dims(x, axis) if like.ndim == 1 else x,
           [S((2, 3), (2,), axis=-2), S((2, 3), (2, 2), axis=-1)], [S((), (1,), axis=-1)], [S((0,), (0,), axis=0)],
           lambda n: S((n,), (1,), axis=-1), [Bad(S((2,), (2,), axis=2), ValueError, "axis 2 is out of range")]),
    Record("bias_add", bias_add, [S((2, 3), (3,)), S((2, 1, 2, 3), (3,)), S((2, 3, 2, 1), (3,), **NCHW),
                                  S((2, 3), (3,), **NCHW)],
           [S((1,), (1,))], [S((0, 3), (3,)), S((2, 3, 0), (3,), **NCHW), S((2, 0), (0,))], lambda n: S((1, n), (n,)),
           [Bad(S((2, 3), (2,)), ValueError, r"the bias must have shape \(3,\), not \(2,\)"),
            Bad(S((3,), (3,), **NCHW), ValueError, "x must have rank 2 or more"),
            Bad(S((2, 3), (3,), data_format="HWC"), ValueError, "must be one of NHWC, NCHW, not 'HWC'")]),
    Record("sum_to_channels", sum_to_channels, [S((2, 2, 3)), S((2, 3, 2), **NCHW)], [S((1,))], [S((0, 3)), S((3, 0))],
           lambda n: S((2, n)), [Bad(S(()), ValueError, "x must have rank 1 or more")]),
    softmax("softmax", lambda x, axis=-1: np.exp(log_softmax(x, axis))),
    softmax("log_softmax", log_softmax),
    labelled("sparse_softmax_cross_entropy",
             lambda x, labels: -np.take_along_axis(log_softmax(x), labels[..., None], -1)[..., 0], S),
    labelled("one_hot_like", lambda labels, like: np.eye(like.shape[-1], dtype=like.dtype)[labels],
             lambda like, labels: S(labels, like), differentiable=False),
    Record("identity_n", lambda *xs: list(xs), [S((2, 3), (2,), [1, 2]), S((2,))], [S((), ())], [S((0,), (2,))],
           lambda n: S((n,), ()), [Bad(S(), TypeError, "takes at least 1 input, not 0")]),
    Record("reshape", lambda x, shape: x.reshape(shape), [S((2, 3), shape=(3, 2)), S((2, 3), shape=(-1, 1, 2))],
           [S((), shape=(1, 1)), S((1,), shape=())], [S((0, 3), shape=(3, 0, 2)), S((0, 3), shape=-1)],
           lambda n: S((n,), shape=(1, n)),
           [Bad(S((2, 3), shape=(4,)), ValueError, r"cannot arrange 6 elements as \(4,\)"),
            Bad(S((2, 3), shape=(4, -1)), ValueError, r"cannot arrange 6 elements as \(4, -1\)"),
            Bad(S((2, 3), shape=(-1, -1)), ValueError, "only one dimension can be -1"),
            Bad(S((0,), shape=(0, -1)), ValueError, "ambiguous"),
            Bad(S((2, 3), shape=(-2, -3)), ValueError, "a dimension cannot be -2"),
            Bad(S((0,), shape=(0, 2**40, 2**40)), ValueError, "too many elements"),
            Bad(S((), shape=(1,) * 33), ValueError, "at most 32 axes")]),
    Record("reshape_like", lambda x, like: x.reshape(like.shape), [S((2, 3), (6,))], [S((1,), ())], [S((0,), (2, 0))],
           lambda n: S((n,), (n, 1)), [Bad(S((2,), (3,)), ValueError, "cannot arrange 2 elements")]),
    Record("expand_dims", np.expand_dims, [S((2, 3), axis=1), S((2, 3), axis=(0, -1))], [S((), axis=0)],
           [S((0,), axis=-1)], lambda n: S((n,), axis=0),
           [Bad(S((2,), axis=2), ValueError, "axis 2 is out of range"),
            Bad(S((2,), axis=tuple(range(70))), ValueError, "at most 32 axes")]),
    Record("transpose", np.transpose, [S((2, 3)), S((2, 3, 2), axes=(1, -1, 0)), S((2, 1, 3))], [S(())], [S((0, 3))],
           lambda n: S((2, n)),
           [Bad(S((2, 3), axes=(0,)), ValueError, "do not permute 2 axes"),
            Bad(S((2, 3), axes=(1, 1)), ValueError, "axis 1 is repeated")]),
    Record("broadcast_to", np.broadcast_to, [S((2, 1), shape=(2, 2, 3)), S((2, 3), shape=(2, 3))],
           [S((), shape=()), S((), shape=(2,))], [S((1, 2), shape=(0, 2))], lambda n: S((2, 1), shape=(2, n)),
           [Bad(S((2,), shape=(3,)), ValueError, "does not broadcast to"),
            Bad(S((1, 2), shape=(2,)), ValueError, "does not broadcast to"),
            Bad(S((1,), shape=(-1,)), ValueError, "a dimension cannot be -1"),
            Bad(S((), shape=(2**70,)), ValueError, "too many elements")]),
    Record("broadcast_like", lambda x, like: np.broadcast_to(x, like.shape), [S((2, 1), (2, 2, 3))], [S((), ())],
           [S((1,), (0,))], lambda n: S((), (n,)), [Bad(S((2,), (3,)), ValueError, "does not broadcast to")]),
    Record("concat", lambda *xs, axis=0: np.concatenate(xs, axis),
           [S((2, 3), (1, 3)), S((2, 1, 2), (2, 2, 2), (2, 1, 2), axis=-2), S((2,))], [S((1,), (1,))],
           [S((0, 2), (2, 2)), S((0, 1), (0, 2), axis=1)], lambda n: S((n,), (1,)),
           [Bad(S((2, 3), (2, 2)), ValueError, "may differ only along axis 0"),
            Bad(S((2,), (2, 2)), ValueError, "may differ only along axis 0"),
            Bad(S((), ()), ValueError, "axis 0 is out of range for rank 0"),
            Bad(S(), TypeError, "takes at least 1 input")]),
    Record("split_like", split_like, [S((2, 3), (2, 1), (2, 2), axis=1)], [S((1,), (1,))], [S((2,), (0,), (2,))],
           lambda n: S((n + 1,), (1,), (n,)), [Bad(S((3,), (1,), (1,)), ValueError, r"x must have shape \(2,\)")]),
    Record("slice", lambda x, index: x[index], [S((3, 4), index=index) for index in SLICES],
           [S((), index=...), S((), index=None)], [S((0, 2), index=np.s_[:, 1]), S((3,), index=np.s_[2:1])],
           lambda n: S((n + 1,), index=np.s_[1:]),
           [Bad(S((3,), index=3), IndexError, "index 3 is out of range for axis 0 of length 3"),
            Bad(S((3,), index=(0, 0)), IndexError, "2 indices are too many for rank 1"),
            Bad(S((3,), index=(..., ...)), IndexError, "only one ellipsis"),
            Bad(S((3,), index=np.s_[::0]), ValueError, "step cannot be zero"),
            Bad(S((3,), index=1.0), TypeError, "must be ints, slices, None or ..., not float")]),
    Record("unslice_like", unslice_like, [S(np.empty((3, 4))[index].shape, (3, 4), index=index) for index in SLICES],
           [S((), (), index=...)], [S((0,), (3,), index=np.s_[2:1])], lambda n: S((n,), (n + 1,), index=np.s_[1:]),
           [Bad(S((3,), (3,), index=np.s_[1:]), ValueError, r"x must have shape \(2,\)")]),
    Record("gather", np.take, [S((3, 4), indices, axis=axis) for indices, axis in GATHERS], [S((1,), 0, axis=0)],
           [S((3, 2), NO_INDEX, axis=0), S((2, 0), [1], axis=0)], lambda n: S((2, n), [1, 1], axis=0),
           [Bad(S((3,), [3]), IndexError, "index 3 is out of range for axis 0 of length 3"),
            Bad(S((3, 0), [-4]), IndexError, "index -4 is out of range"),
            Bad(S((3,), [0.0]), TypeError, "the indices must be int32 or int64"),
            Bad(S((), [0]), ValueError, "axis 0 is out of range")]),
    Record("scatter_add_like",
           lambda x, indices, like, axis=0: added_into_zeros(x, like, (slice(None),) * (axis % like.ndim) + (indices,)),
           [S(np.empty((3, 4)).take(indices, axis).shape, indices, (3, 4), axis=axis) for indices, axis in GATHERS],
           [S((), 0, (1,))], [S((0, 2), NO_INDEX, (3, 2))], lambda n: S((2, n), [0, 0], (1, n)),
           [Bad(S((1,), [3], (3,)), IndexError, "index 3 is out of range"),
            Bad(S((2,), [0], (3,)), ValueError, r"x must have shape \(1,\)")]),
]
# fmt: on
