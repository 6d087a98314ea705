"""The records of the element-wise functions of floats and bits."""

import math

import numpy as np

from tapegrad.tests.record import Bad, Record
from tapegrad.tests.record import Sample as S
from tapegrad.tests.records import MISMATCH, arithmetic, binary, ints, logical, mask, unary

INSIDE_ONE = {"domain": (-0.9, 0.9)}
FLAT = {"differentiable": False}
BY_ZERO = Bad(S([1, 2], [1, 0]), ValueError, "an integer cannot be divided by zero")
SIGNED = S([7, -7, 7, -7, 6], [2, 2, -2, -2, -3])


def by_element(f):
    return lambda x, **attrs: np.array([f(float(each), **attrs) for each in x.flat], x.dtype).reshape(x.shape)


def polygamma(x, n):
    """The defining series, with an integral for all but its first terms."""
    terms, end = x + np.arange(20_000), x + 19_999.5
    if n == 0:
        return math.log(end) + 1 / (24 * end**2) - math.fsum(1 / terms)
    rest = end**-n / n - (n + 1) / (24 * end ** (n + 2))
    return (-1) ** (n + 1) * math.factorial(n) * (math.fsum(terms ** -(n + 1)) + rest)


def bitwise(op, arity=2, booleans=True):
    def sample(*shape):
        return S(*[ints(*shape, below=23) - 9, ints(*shape, below=7).astype(np.int32)][:arity])

    plain = [sample(2, 3), S(*[mask(4), mask(4, period=3)][:arity]) if booleans else S([5, -5], [64, 99])]
    errors = [Bad(S(*[(2,)] * arity), TypeError, "int32 or int64, not float"), *[MISMATCH_OF_INTS][: arity - 1]]
    return Record(op, getattr(np, op), plain, [sample()], [sample(0, 2)], sample, errors, **FLAT)


MISMATCH_OF_INTS = Bad(S(ints(2, 3, below=2), ints(4, below=2)), MISMATCH.error, MISMATCH.message)

# fmt: off
RECORDS = [
    *[unary(op, getattr(np, op)) for op in ["square", "reciprocal", "expm1", "sin", "cos", "atan", "sinh", "cosh",
                                            "asinh", "sign"]],
    *[unary(op, getattr(np, op), positive=True) for op in ["log2", "log10"]],
    *[unary(op, getattr(np, op), **INSIDE_ONE) for op in ["tan", "asin", "acos", "atanh"]],
    unary("acosh", np.acosh, domain=(1.2, 3)),
    *[binary(op, getattr(np, op)) for op in ["atan2", "hypot", "logaddexp", "copysign", "nextafter"]],
    unary("softplus", lambda x: np.logaddexp(x, 0)),
    unary("erf", by_element(math.erf)),
    unary("lgamma", by_element(math.lgamma), positive=True),
    unary("polygamma", by_element(polygamma), [Bad(S((2,), n=-1), ValueError, "n must be from 0 to 100, not -1")],
          attrs=[{"n": 0}, {"n": 1}, {"n": 2}], positive=True),
    binary("tanh_grad", lambda x, y: x / np.cosh(y) ** 2),
    binary("sigmoid_grad", lambda x, y: x / (2 * np.cosh(y / 2)) ** 2),
    *[unary(op, getattr(np, op), **FLAT) for op in ["floor", "ceil", "trunc", "round", "signbit", "isnan", "isinf",
                                                    "isfinite"]],
    arithmetic("floor_divide", np.floor_divide, [BY_ZERO], extra=[SIGNED], **FLAT),
    arithmetic("remainder", np.remainder, [BY_ZERO], extra=[SIGNED]),
    logical("logical_xor", np.logical_xor, 2),
    *[bitwise(op) for op in ["bitwise_and", "bitwise_or", "bitwise_xor"]],
    *[bitwise(op, booleans=False) for op in ["bitwise_left_shift", "bitwise_right_shift"]],
    bitwise("bitwise_invert", 1),
]
# fmt: on
