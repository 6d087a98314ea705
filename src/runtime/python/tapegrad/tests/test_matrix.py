"""Every op, in every mode, dtype, order and kind of shape."""

import re

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.testing import check_gradients
from tapegrad.tests.all_records import RECORDS
from tapegrad.tests.modes import MODES, Mode, taped
from tapegrad.tests.record import KINDS, scattered

TAKE_COMPLEX = {"add", "subtract", "multiply", "divide", "negative", "abs", "real", "imag", "conj", "angle", "equal"}
TAKE_COMPLEX |= {"where", "sum", "mean", "matmul", "transpose", "concat", "slice", "gather", "scatter_add_like"}
TAKE_COMPLEX |= {"pow", "square", "reciprocal", "sign", "round", "isnan", "prod", "cumulative_sum", "cumulative_prod"}
TAKE_COMPLEX |= {"cholesky", "solve", "solve_triangular", "inv", "det", "slogdet", "qr", "eigh", "svd", "gather_nd"}

each_record = pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.op)
each_kind = pytest.mark.parametrize("kind", KINDS)


def assert_results(got, expected):
    for tensor, array in zip(got, expected, strict=True):
        if array is None:
            assert tensor is None
            continue
        array = np.asarray(array)
        assert (tensor.shape, tensor.dtype) == (array.shape, array.dtype)
        tolerance = 32 * np.finfo(array.dtype).eps if array.dtype.kind in "fc" else 0
        np.testing.assert_allclose(tensor.numpy(), array, rtol=tolerance, atol=tolerance)


def test_every_op_has_exactly_one_record():
    builtin = [name for name, schema in tg.op_schemas().items() if schema.builtin]
    assert sorted(record.op for record in RECORDS) == builtin


@each_record
def test_record_is_complete(record):
    schema = tg.op_schemas()[record.op]
    assert schema.has_gradient == record.differentiable
    assert record.errors
    for kind in KINDS:
        assert list(record.cases(kind, np.float64))
    for name, attr in schema.attrs.items():
        samples = [*record.plain, *(bad.sample for bad in record.errors)]
        assert any(sample.attrs.get(name, attr.default) != attr.default for sample in samples), name


def check_derivatives(record, f, args, mode):
    if record.differentiable and any(arg.dtype.kind in "fc" for arg in args):
        check_gradients(f, args, order=2, engine=mode.engine, **record.checker_options)
    else:
        for gradients in (*mode.gradients(f, *args), *mode.gradients(taped(f), *args)):
            assert all(gradient is None for gradient in gradients)


@each_kind
@each_record
def test_cell(record, kind, mode):
    for dtype in (np.float64, np.float32):
        for f, args, expected in record.cases(kind, dtype):
            assert_results(mode(f)(*args), expected)
            # Given float32, the checker covers both precisions.
            if dtype is np.float32:
                check_derivatives(record, f, args, mode)


@each_record
def test_complex_input_is_right_or_refused(record, mode):
    for sample in (*record.plain, *record.scalar, *record.empty, *record.broadcast[:2]):
        for dtype in (np.complex128, np.complex64):
            f, arrays = record.bound(sample), record.arrays(sample, dtype)
            args = [scattered(array) for array in arrays]
            try:
                results = mode(f)(*args)
            except TypeError as error:
                refusal = str(error)
                assert re.match(rf"{record.op}: .*not {np.dtype(dtype)}", refusal)
                assert record.op not in TAKE_COMPLEX
                break
            assert_results(results, record.expected(arrays, sample))
        else:
            check_derivatives(record, f, args, mode)


@each_record
def test_errors_name_the_op_and_agree_in_every_mode(record):
    for bad in record.errors:
        arrays = record.arrays(bad.sample, np.float64)
        messages = set()
        for mode in MODES:
            with pytest.raises(bad.error, match=bad.message) as raised:
                Mode(mode)(lambda: record.bound(bad.sample)(*arrays))()  # noqa: B023
            messages.add(str(raised.value))
        (message,) = messages
        assert message.startswith(f"{record.op}: ")
        if "attribute" not in message and "is not supported" not in message:
            assert all(f"{array.dtype}{array.shape}" in message for array in arrays)


HIDINGS = {
    "dimensions": lambda i, shape: [None] * len(shape),
    "ranks": lambda i, shape: None,
    "first_rank": lambda i, shape: shape if i else None,
    "later_ranks": lambda i, shape: None if i else shape,
    "leading_dimension": lambda i, shape: [None, *shape[1:]][: len(shape)],
}


def squared(f):
    return lambda *args: [y * y for y in f(*args) if y is not None and y.dtype.kind == "f"]


@pytest.mark.parametrize("hide", HIDINGS)
@each_record
def test_unknown_shapes_change_no_value_or_gradient(record, engine, hide):
    for kind in ("scalar", "empty", "broadcast", "strided"):
        for f, args, _ in record.cases(kind, np.float64):
            specs = [tg.TensorSpec(HIDINGS[hide](i, arg.shape), arg.dtype) for i, arg in enumerate(args)]
            graph = tg.function(f, engine=engine).trace(*specs)
            for spec, result in zip(graph.outputs, f(*args), strict=True):
                assert spec.dtype == result.dtype
                if spec.shape is not None:
                    assert all(dim in (None, real) for dim, real in zip(spec.shape, result.shape, strict=True))
            assert_results(graph(*args), f(*args))
            assert_results(taped(graph)(*args), taped(f)(*args))
            second = taped(squared(taped(squared(f))))
            assert_results(tg.function(second, engine=engine, input_signature=specs)(*args), second(*args))
