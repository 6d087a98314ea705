"""The records of the ops that rearrange, select and sort."""

import numpy as np

from tapegrad.tests.record import Bad, Record
from tapegrad.tests.record import Sample as S

NOTHING = np.zeros(0, int)
NO_MATRIX = Bad(S((3,)), ValueError, "must have rank 2 or more")


def undiagonal_like(x, like, offset=0):
    result = np.zeros(like.shape, x.dtype)
    steps = np.arange(x.shape[-1])
    result[..., steps + max(-offset, 0), steps + max(offset, 0)] = x
    return result


def gather_nd(x, *indices, axes, front=False):
    axes = [axis % x.ndim for axis in axes]
    picked = np.moveaxis(x, axes, range(len(axes)))[indices]
    rank = len(np.broadcast_shapes(*map(np.shape, indices)))
    return picked if front else np.moveaxis(picked, range(rank), range(min(axes), min(axes) + rank))


def transposed(gather):
    """The reference that adds each element to the place which `gather` takes it from."""

    def scatter(x, like, *indices, **attrs):
        result = np.zeros(like.size, x.dtype)
        np.add.at(result, gather(np.arange(like.size).reshape(like.shape), *indices, **attrs), x)
        return result.reshape(like.shape)

    return scatter


def selections(gather, scatter, reference, plain, scalar, empty, length, errors):
    def backward(sample):
        whole, *indices = sample.inputs
        return S(
            reference(np.empty(whole), *map(np.asarray, indices), **sample.attrs).shape, *sample.inputs, **sample.attrs
        )

    misfit = Bad(S((9,), *plain[0].inputs, **plain[0].attrs), ValueError, "x must have shape")
    samples = [list(map(backward, each)) for each in (plain, scalar, empty)]
    yield Record(gather, reference, plain, scalar, empty, length, errors)
    yield Record(scatter, transposed(reference), *samples, lambda n: backward(length(n)), [misfit])


def take_along_axis(x, indices, axis=-1):
    return np.take_along_axis(x, indices, axis)


def argsort(x, axis=-1, descending=False):
    return np.argsort(-x if descending else x, axis, kind="stable").astype(np.int64)


def sorting(op, reference, **options):
    plain = [S((2, 3)), S((3, 2), axis=0, descending=True), S((1, 3, 2), axis=1)]
    errors = [Bad(S(()), ValueError, "axis -1 is out of range for rank 0")]
    return Record(op, reference, plain, [S((1,))], [S((0, 2)), S((2, 0))], lambda n: S((n,)), errors, **options)


def triangle(op):
    plain = [S((2, 3)), S((2, 2, 2), k=1), S((3, 2), k=-1), S((2, 2), k=5)]
    return Record(
        op, getattr(np, op), plain, [S((1, 1))], [S((0, 2)), S((2, 0))], lambda n: S((1, n), k=2), [NO_MATRIX]
    )


# fmt: off
RECORDS = [
    Record("moveaxis", np.moveaxis,
           [S((2, 3, 2), source=0, destination=-1), S((2, 1, 3), source=(2, 0), destination=(1, 2))],
           [S((), source=(), destination=())], [S((0, 2), source=0, destination=1)],
           lambda n: S((n, 1), source=0, destination=1),
           [Bad(S((2, 3), source=(0, 1), destination=0), ValueError, "must list as many axes"),
            Bad(S((2, 3), source=2, destination=0), ValueError, "axis 2 is out of range")]),
    Record("squeeze", np.squeeze, [S((2, 1, 3), axis=1), S((1, 2, 1), axis=(0, -1))], [S((1,), axis=0), S((), axis=())],
           [S((0, 1), axis=1)], lambda n: S((1, n), axis=0), [Bad(S((2,), axis=0), ValueError, "has length 2, not 1")]),
    triangle("tril"),
    triangle("triu"),
    Record("diagonal", lambda x, offset=0: np.diagonal(x, offset, -2, -1),
           [S((2, 2, 2)), S((2, 3), offset=1), S((3, 2), offset=-2)], [S((1, 1))], [S((0, 2)), S((2, 2), offset=3)],
           lambda n: S((n, 1, 1)), [NO_MATRIX]),
    Record("undiagonal_like", undiagonal_like,
           [S((2, 2), (2, 2, 2)), S((2,), (2, 3), offset=1), S((1,), (3, 2), offset=-2)],
           [S((1,), (1, 1))], [S((0,), (2, 2), offset=3)], lambda n: S((n, 1), (n, 1, 1)),
           [Bad(S((3,), (2, 2)), ValueError, r"x must have shape \(2,\)")]),
    *selections("gather_nd", "scatter_nd_like", gather_nd,
                [S((2, 3), [[0], [-1]], [2, 2], axes=(0, 1)), S((2, 2, 2), [1, 0, 1], 1, axes=(-2, -1)),
                 S((2, 2, 2), [1], [0, 0], axes=(0, 2)), S((2, 2, 2), [1, 0, 0], axes=(1,), front=True)],
                [S((1,), 0, axes=(0,))], [S((2, 2), NOTHING, 0, axes=(0, 1)), S((2, 0), [1], axes=(0,))],
                lambda n: S((1, n), [0], axes=(0,)),
                [Bad(S((2, 3), [0], [3], axes=(0, 1)), IndexError, "index 3 is out of range for axis 1 of length 3"),
                 Bad(S((2, 3), [0, 0], [0, 0, 0], axes=(0, 1)), IndexError, "do not broadcast"),
                 Bad(S((2, 3), [0.0], axes=(0,)), TypeError, "the indices must be int32 or int64"),
                 Bad(S((2, 3), [0], axes=(0, 1)), ValueError, "one axis for each array")]),
    *selections("take_along_axis", "scatter_along_axis_like", take_along_axis,
                [S((2, 3), [[2, 2], [0, -1]]), S((3, 2), [[1], [2]], axis=0), S((1, 2), [[0], [1], [0]])],
                [S((1,), [0])], [S((2,), NOTHING), S((0, 2), [[1]])], lambda n: S((n,), np.arange(n)[::-1]),
                [Bad(S((2, 3), [[3]]), IndexError, "index 3 is out of range for axis 1 of length 3"),
                 Bad(S((2, 3), [0]), ValueError, "the indices must have rank 2")]),
    sorting("sort", lambda x, axis=-1, descending=False: np.take_along_axis(x, argsort(x, axis, descending), axis)),
    sorting("argsort", argsort, differentiable=False),
    Record("searchsorted", lambda x, values, side="left": np.int64(np.searchsorted(x, values, side)),
           [S([-1, 0, 0, 1], (2, 3)), S([0, 1, 1], [1, 2], side="right")], [S((1,), ())],
           [S((0,), (2,)), S((1,), (0,))], lambda n: S(np.linspace(-2, 2, n), (n,)),
           [Bad(S((2, 2), ()), ValueError, "the sorted tensor must have shape")], differentiable=False),
]
# fmt: on
