"""What the matrix knows about one op, and how that becomes inputs."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

import tapegrad as tg

SCHEMAS = tg.op_schemas()
EXPORTED = frozenset(tg.__all__)
VARIADIC = frozenset(name for name, schema in SCHEMAS.items() if schema.variadic)
KINDS = ("scalar", "empty", "broadcast", "strided", "lengths")
# One below, at and above 2, 4, 8, 16 and 32 lanes.
LENGTHS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33)


class Sample:
    """Inputs and attributes. A tuple is the shape of random floats; anything else is passed as it is."""

    def __init__(self, *inputs, **attrs):
        self.inputs, self.attrs = inputs, attrs


@dataclass(frozen=True)
class Bad:
    sample: Sample
    error: type
    message: str


@dataclass(frozen=True)
class Record:
    op: str
    reference: Callable
    # Also run as "strided", in borrowed memory with gaps and negative strides.
    plain: Sequence[Sample]
    # The lowest ranks that the op takes.
    scalar: Sequence[Sample]
    empty: Sequence[Sample]
    length: Callable[[int], Sample]
    errors: Sequence[Bad]
    # For an op that broadcasts. Every op also runs on an input that broadcast_to has stretched.
    broadcast: Sequence[Sample] = ()
    positive: bool = False
    differentiable: bool = True
    checker_options: dict = field(default_factory=dict)
    # The bounds of the random floats, where the op needs narrower ones than `positive` gives.
    domain: tuple[float, float] | None = None

    def call(self, *inputs, **attrs):
        if self.op not in EXPORTED:
            return tg.apply_op(self.op, *inputs, **attrs)
        return getattr(tg, self.op)(*([inputs] if self.op in VARIADIC else inputs), **attrs)

    def arrays(self, sample, dtype):
        rng = np.random.default_rng(zlib.crc32(self.op.encode()))

        def draw(shape):
            low, high = self.domain or (0.3, 2)
            values = rng.uniform(low, high, shape) * (1 if self.positive or self.domain else rng.choice([-1, 1], shape))
            if np.dtype(dtype).kind == "c":
                values = values + 1j * rng.uniform(0.3, 1, shape) * rng.choice([-1, 1], shape)
            return np.asarray(values, dtype)

        return [draw(each) if isinstance(each, tuple) else np.asarray(each) for each in sample.inputs]

    def cases(self, kind, dtype):
        """Yields a function, its arguments, and the results that the reference gives."""
        samples = {"strided": self.plain, "lengths": map(self.length, LENGTHS)}.get(kind) or getattr(self, kind)
        for sample in samples:
            arrays = self.arrays(sample, dtype)
            tensors = [scattered(array) if kind == "strided" else tg.tensor(array) for array in arrays]
            yield self.bound(sample), tensors, self.expected(arrays, sample)
        if kind == "broadcast":
            yield self._stretched(self.plain[0], dtype)

    def bound(self, sample):
        # A traced function keeps watch on all that it closes over, which need not be every sample.
        bare, attrs = type(self)(self.op, None, (), (), (), None, ()), sample.attrs
        return lambda *inputs: as_list(bare.call(*inputs, **attrs))

    def expected(self, arrays, sample):
        with np.errstate(all="ignore"):
            return [np.asarray(each) for each in as_list(self.reference(*arrays, **sample.attrs))]

    def _stretched(self, sample, dtype):
        first, *rest = self.arrays(sample, dtype)
        f = self.bound(sample)
        return (
            lambda row, *others: f(tg.broadcast_to(row, first.shape), *others),
            [tg.tensor(array) for array in (first[:1], *rest)],
            self.expected([np.broadcast_to(first[:1], first.shape), *rest], sample),
        )


def as_list(results):
    return results if isinstance(results, list) else [results]


def scattered(array):
    """The same values, borrowed from column-major memory with gaps that is read backwards."""
    memory = np.zeros([2 * length for length in array.shape], array.dtype, order="F")
    view = memory[(*[slice(None, None, -2)] * array.ndim, ...)]
    view[...] = array
    return tg.from_dlpack(view)
