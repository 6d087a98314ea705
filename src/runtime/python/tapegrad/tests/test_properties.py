"""Seeded random programs: no input crashes the interpreter, and no mode changes a result."""

import contextlib
import functools
import random

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.tests.modes import DTYPES, ENGINES, MODES, Mode, taped
from tapegrad.tests.record import SCHEMAS, as_list, scattered

REFUSALS = (ValueError, TypeError, IndexError, OverflowError, FloatingPointError, MemoryError)
INTEGERS = [0, 0, 1, 1, -1, -1, 2, -2, 3, 64, 2**55, 2**63 - 1, -(2**63), 2**70]
JUNK = [None, "NCHW", "\ud800", b"x", 1.5, np.nan, True, 2**70, [], [[1], []], {}, object(), 1j, np.float16(1), ...]


def random_input(rng):
    if rng.random() < 0.05:
        return rng.choice(JUNK)
    shape = [rng.choice([0, 1, 1, 2, 2, 2, 3]) for _ in range(rng.choice([0, 1, 1, 2, 2, 3]))]
    dtype = np.dtype(rng.choice(DTYPES))
    if rng.random() < 0.03:
        return tg.tensor(np.empty(rng.sample([0, 2**55], 2), dtype))
    extremes = [np.nan, np.inf, -1e38] if dtype.kind == "f" else [2**31 - 1, -(2**31)]
    values = rng.choices([0, 0, 1, 1, -1, 2, *extremes], k=int(np.prod(shape)))
    return rng.choice([tg.tensor, scattered])(np.array(values).astype(dtype).reshape(shape))


def random_attr(rng, attr):
    def integer():
        return rng.choice(INTEGERS)

    def part():
        return rng.choice([integer(), None, ..., slice(*[rng.choice([None, integer()]) for _ in range(3)])])

    by_type = {
        "bool": lambda: rng.random() < 0.5,
        "int": integer,
        "str": lambda: rng.choice(attr.choices or ["", "\0é"]),
        "dtype": lambda: rng.choice(DTYPES),
        "index": lambda: tuple(part() for _ in range(rng.randrange(4))),
    }
    if rng.random() < 0.05:
        return rng.choice(JUNK)
    return by_type.get(attr.type, lambda: [integer() for _ in range(rng.randrange(4))])()


def outcome(f, *args):
    try:
        return [None if y is None else (y.shape, y.dtype, y.numpy().tobytes()) for y in f(*args)]
    except REFUSALS as error:
        return type(error)


@pytest.mark.parametrize("op", [name for name, schema in SCHEMAS.items() if schema.builtin])
def test_any_input_gives_the_same_result_or_refusal_in_every_mode(op):
    rng, schema = random.Random(op), SCHEMAS[op]
    for _ in range(100):
        inputs = [random_input(rng) for _ in range(len(schema.inputs) + schema.variadic * rng.randrange(3))]
        attrs = {key: random_attr(rng, attr) for key, attr in schema.attrs.items() if rng.random() < 0.9}

        def f(*inputs, attrs=attrs):
            return as_list(tg.apply_op(op, *inputs, **attrs))

        eager, *traced = [outcome(Mode(mode)(functools.partial(f, *inputs))) for mode in MODES]
        assert traced == [eager, eager], (inputs, attrs)
        if all(isinstance(x, tg.Tensor) for x in inputs):
            specs = [tg.TensorSpec(rng.choice([None, [None] * x.ndim]), x.dtype) for x in inputs]
            with contextlib.suppress(*REFUSALS):
                tg.function(taped(f), engine=rng.choice(ENGINES), input_signature=specs)(*inputs)


STEPS = [
    lambda x, y: x + y,
    lambda x, y: x * y,
    lambda x, y: x - 0.5,
    lambda x, y: tg.tanh(x),
    lambda x, y: tg.relu(x),
    lambda x, y: tg.where(x > y, x, -y),
    lambda x, y: tg.maximum(x, y),
    lambda x, y: tg.cast(x, "float32"),
    lambda x, y: tg.identity(x),
    lambda x, y: tg.ones_like(x),
    lambda x, y: tg.mean(x, -1, keepdims=True),
    lambda x, y: tg.mean(x, 0),
    lambda x, y: tg.softmax(x),
    lambda x, y: tg.reshape(x, tg.shape(y)),
    lambda x, y: tg.expand_dims(x, 0),
    lambda x, y: tg.transpose(x),
    lambda x, y: tg.sigmoid(x @ y),
    lambda x, y: x[::-1],
]


@pytest.mark.parametrize("seed", range(40))
def test_engines_give_the_same_bits_as_eager_on_a_random_graph(seed):
    def program(*inputs):
        rng, values = random.Random(seed), list(inputs)
        for _ in range(120):
            with contextlib.suppress(ValueError, IndexError):
                value = rng.choice(STEPS)(rng.choice(values[-6:]), rng.choice(values))
                if value.size < 2000:
                    values.append(value)
        return [values[-1], *rng.choices(values, k=3)]

    n = [3, 8, 23, 40][seed % 4]
    rng = np.random.default_rng(seed)
    args = [tg.tensor(rng.uniform(-1, 1, shape)) for shape in [(n, n), (n,), (n, 1), (), (n, n)]]
    for f in (program, taped(program)):
        expected = outcome(f, *args)
        assert isinstance(expected, list)
        for engine in ENGINES:
            assert outcome(tg.function(f, engine=engine), *args) == expected
