"""The records of reductions, scans and the slopes of softmax."""

import dataclasses

import numpy as np

from tapegrad.tests.record import Bad, Record
from tapegrad.tests.record import Sample as S
from tapegrad.tests.records import labelled, log_softmax, mask, reduction

NO_SUCH_AXIS = "axis 2 is out of range for rank 2"
OF_NOTHING = [S((0,)), S((2, 0), axis=1)]


def logsumexp(x, axis=None, keepdims=False):
    return np.log(np.sum(np.exp(x), axis, keepdims=keepdims))


def variance():
    def reference(x, axis=None, keepdims=False, correction=0):
        return np.var(x, axis, keepdims=keepdims, ddof=correction)

    record = reduction("var", reference, [])
    return dataclasses.replace(record, plain=[*record.plain, S((3, 2), axis=0, correction=1.5)])


def position(op, extremum):
    plain = [S((2, 3, 2), axis=axis, keepdims=keepdims) for axis in (None, 0, -1, 1) for keepdims in (False, True)]
    errors = [
        Bad(S((2, 3), axis=(0, 1)), ValueError, "takes one axis or None"),
        Bad(S((2, 0), axis=1), ValueError, f"an empty axis has no {extremum}"),
    ]
    plain.append(S([[3, 5, 5], [1, 0, 0]], axis=1))
    return Record(
        op, getattr(np, op), plain, [S(())], [S((0, 3), axis=1)], lambda n: S((n,)), errors, differentiable=False
    )


def truth(op):
    plain = [S(mask(2, 3, 2, period=3), axis=axis, keepdims=axis == 1) for axis in (None, 0, -1, 1, (0, 2))]
    errors = [Bad(S(mask(2, 3), axis=2), ValueError, NO_SUCH_AXIS)]
    scalar = [S(True), S(False), S(())]
    return Record(
        op, getattr(np, op), plain, scalar, OF_NOTHING, lambda n: S(np.arange(n) == n - 1), errors, differentiable=False
    )


def along_axis(op, reference, arity=1, reversible=False, **options):
    def sample(*shape, **attrs):
        return S(*[shape] * arity, **attrs)

    directions = [{}, {"reverse": True}] if reversible else [{}]
    plain = [sample(2, 3, 2, axis=axis, **each) for axis in (0, -2, 2) for each in directions]
    errors = [Bad(sample(2, 3, axis=2), ValueError, NO_SUCH_AXIS)]
    if arity == 2:
        errors.append(Bad(S((2,), (3,), axis=0), ValueError, r"must have shape \(2,\), not \(3,\)"))
    empty = [sample(0, 3, axis=1), sample(3, 0, axis=1)]
    return Record(op, reference, plain, [sample(1, axis=0)], empty, lambda n: sample(n, axis=-1), errors, **options)


def cumulative_sum(x, axis, reverse=False):
    return np.flip(np.cumsum(np.flip(x, axis), axis), axis) if reverse else np.cumsum(x, axis)


def linear_scan(x, factors, axis, reverse=False):
    y, factors = np.moveaxis(x, axis, 0).copy(), np.moveaxis(factors, axis, 0)
    for i in reversed(range(1, len(y))) if reverse else range(1, len(y)):
        y[i - reverse] += factors[i] * y[i - (not reverse)]
    return np.moveaxis(y, 0, axis)


def softmax_backward(x, y, axis):
    return y * (x - np.sum(x * y, axis, keepdims=True) / np.sum(y, axis, keepdims=True))


def cross_entropy_slope(logits, labels):
    return np.exp(log_softmax(logits)) - np.eye(logits.shape[-1], dtype=logits.dtype)[labels]


RECORDS = [
    reduction("min", np.min, [], [Bad(S((2, 0), axis=1), ValueError, "an empty axis has no minimum")]),
    dataclasses.replace(reduction("prod", np.prod, OF_NOTHING), domain=(0.5, 1.5)),
    reduction("logsumexp", logsumexp, []),
    variance(),
    position("argmax", "maximum"),
    position("argmin", "minimum"),
    truth("all"),
    truth("any"),
    along_axis("cumulative_sum", cumulative_sum, reversible=True),
    along_axis("cumulative_prod", np.cumprod, domain=(0.5, 1.5)),
    along_axis("linear_scan", linear_scan, 2, reversible=True, domain=(-1, 1)),
    along_axis("softmax_backward", softmax_backward, 2, positive=True),
    along_axis(
        "log_softmax_backward", lambda x, y, axis: x - np.exp(y) * x.sum(axis, keepdims=True), 2, domain=(-2, 0)
    ),
    labelled("cross_entropy_slope", cross_entropy_slope, S),
]
