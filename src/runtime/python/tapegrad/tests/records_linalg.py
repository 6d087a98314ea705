"""The records of linear algebra."""

import itertools
from dataclasses import dataclass

import numpy as np

import tapegrad as tg
from tapegrad.tests.record import Bad, Record
from tapegrad.tests.record import Sample as S

NO_MATRIX = Bad(S((3,)), ValueError, "must have rank 2 or more")
NOT_SQUARE = Bad(S((2, 3)), ValueError, "must be square, not 2 by 3")
SINGULAR = np.array([[[1.0, 0], [0, 1]], [[1, 2], [2, 4]]])


@dataclass(frozen=True)
class Conditioned(Record):
    """The first input's matrices lie near a rising diagonal: definite, with their eigenvalues well apart."""

    def arrays(self, sample, dtype):
        first, *rest = super().arrays(sample, dtype)
        if isinstance(sample.inputs[0], tuple) and first.ndim > 1:
            first = (first / 8 + np.eye(*first.shape[-2:]) * np.arange(1, first.shape[-1] + 1)).astype(dtype)
        return [first, *rest]


class Solve(Record):
    def call(self, a, b, *factors, **attrs):
        return tg.apply_op("solve", a, b, *(factors or tg.apply_op("lu", a)), **attrs)


class Gaps(Record):
    def call(self, x, values):
        return tg.apply_op("divide_by_gaps", x, values if values.dtype.kind != "c" else tg.real(values))


def adjoint(x):
    return x.conj().mT


def lu(x):
    factors, pivots = x.copy(), np.zeros(x.shape[:-1], np.int32)
    for place in np.ndindex(x.shape[:-2]):
        a = factors[place]
        for k in range(len(a)):
            best = pivots[place][k] = k + np.argmax(abs(a[k:, k].real) + abs(a[k:, k].imag))
            a[[k, best]] = a[[best, k]]
            a[k + 1 :, k] /= a[k, k]
            a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return [factors, pivots]


def solve(a, b, transpose=False):
    return np.linalg.solve(a.mT if transpose else a, b)


def cofactors(x, *directions):
    """The determinant is linear in each row, so a derivative replaces rows in every way."""
    result, n = np.zeros_like(x), x.shape[-1]
    for (i, *rows), j in itertools.product(itertools.permutations(range(n), len(directions) + 1), range(n)):
        replaced = x.copy()
        replaced[..., i, :] = np.eye(n)[j]
        for row, direction in zip(rows, directions, strict=True):
            replaced[..., row, :] = direction[..., row, :]
        result[..., i, j] += np.linalg.det(replaced)
    return result


def complete_basis(x):
    # A row of noise too small to matter keeps LAPACK from skipping a reflection.
    m, k = x.shape[-2], min(x.shape[-2:])
    q = np.linalg.qr(
        np.concatenate([x, np.full_like(x, 1e-18, shape=(*x.shape[:-2], 1, x.shape[-1]))], -2), "complete"
    ).Q
    return [q[..., :m, :k], q[..., :m, k:m]]


def leading_entries(x):
    large = abs(x) ** 2 >= np.exp(-1) * np.max(abs(x) ** 2, -2, keepdims=True, initial=0)
    return large & (large.cumsum(-2) == 1)


def phases(vectors):
    leading = np.sum(vectors * leading_entries(vectors), -2, keepdims=True)
    return leading / abs(leading)


def eigh(x):
    values, vectors = np.linalg.eigh((x + adjoint(x)) / 2)
    return [values, vectors / phases(vectors)]


def svd(x):
    u, s, vh = np.linalg.svd(x, full_matrices=False)
    return [u / phases(u), s, vh * phases(u).mT]


def divide_by_gaps(x, values):
    return np.where(np.eye(x.shape[-1]), 0, x / (values.real[..., None, :] - values.real[..., None]))


def square(op, reference, errors=(), kind=Record, **options):
    samples = [S((2, 2, 2)), S((3, 3))], [S((1, 1))], [S((0, 2, 2)), S((2, 0, 0))]
    return kind(op, reference, *samples, lambda n: S((n, 1, 1)), [NO_MATRIX, NOT_SQUARE, *errors], **options)


def rectangular(op, reference, **options):
    samples = [S((2, 2, 2)), S((4, 2)), S((2, 3))], [S((1, 1))], [S((0, 2, 2)), S((2, 0)), S((0, 2))]
    return Conditioned(op, reference, *samples, lambda n: S((1, n)), [NO_MATRIX], **options)


def system(kind, op, reference, attrs, errors):
    plain = [S((2, 2, 2), (2, 2, 1)), *(S((3, 3), (3, 2), **each) for each in attrs)]
    empty, broadcast = [S((0, 0), (0, 2)), S((2, 2), (2, 0))], [S((2, 2), (2, 2, 1)), S((2, 1, 1, 1), (2, 1, 2))]
    return kind(op, reference, plain, [S((1, 1), (1, 1))], empty, lambda n: S((1, 1), (1, n)), errors, broadcast)


# fmt: off
RECORDS = [
    square("cholesky", lambda x: np.linalg.cholesky((x + adjoint(x)) / 2), kind=Conditioned,
           errors=[Bad(S(SINGULAR), ValueError, "matrix 1 of the batch is not positive definite")]),
    square("lu", lu, differentiable=False),
    system(Solve, "solve", solve, [{}, {"transpose": True}],
           [Bad(S(SINGULAR, (2, 1), *lu(SINGULAR)), ValueError, "matrix 1 of the batch is singular"),
            Bad(S((1, 1), (2, 1), (1, 1), np.int32([0])), ValueError, "a has 1 rows, and b has 2"),
            Bad(S((1, 1), (1, 1), (1, 1), np.int32([1])), IndexError, "pivot 1 is out of range"),
            Bad(S((1, 1), (1, 1), (1, 1), (1,)), TypeError, "the results of lu")]),
    system(Conditioned, "solve_triangular",
           lambda a, b, upper=False, transpose=False: solve(np.triu(a) if upper else np.tril(a), b, transpose),
           [{"upper": True}, {"transpose": True}], [Bad(S((2, 2), (3, 1)), ValueError, "a has 2 rows, and b has 3")]),
    square("inv", np.linalg.inv, [Bad(S(SINGULAR[1]), ValueError, "the matrix is singular")], kind=Conditioned),
    square("det", np.linalg.det),
    square("slogdet", lambda x: list(np.linalg.slogdet(x)), kind=Conditioned),
    Record("cofactors", cofactors, [S((2, 2, 2)), S((3, 3), (3, 3))], [S((1, 1)), S((1, 1), (1, 1))], [S((0, 0))],
           lambda n: S((n, 1, 1)), [NOT_SQUARE, Bad(S((2, 2), (2,)), ValueError, "a direction must have shape")]),
    rectangular("qr", lambda x: list(np.linalg.qr(x))),
    rectangular("complete_basis", complete_basis),
    square("eigh", eigh, kind=Conditioned),
    square("eigvalsh", lambda x: eigh(x)[0], kind=Conditioned),
    rectangular("svd", svd),
    rectangular("svdvals", np.linalg.svdvals),
    rectangular("leading_entries", leading_entries, differentiable=False),
    Gaps("divide_by_gaps", divide_by_gaps, [S((2, 2, 2), (2, 2)), S((3, 3), (3,))], [S((1, 1), (1,))],
         [S((0, 0), (0,))], lambda n: S((n, 1, 1), (n, 1)),
         [Bad(S((2, 2), (3,)), ValueError, r"the values must have shape \(2,\)")]),
    Record("euclidean_norm", np.linalg.vector_norm,
           [S((2, 3)), S((2, 3), axis=0), S((2, 3), axis=-1, keepdims=True), S((2, 2, 2), axis=(0, 2)),
            S((2,), axis=())],
           [S(())], [S((0,)), S((2, 0), axis=1), S((0, 2), axis=1)], lambda n: S((n,)),
           [Bad(S((2,), axis=1), ValueError, "axis 1 is out of range for rank 1")]),
]
# fmt: on
