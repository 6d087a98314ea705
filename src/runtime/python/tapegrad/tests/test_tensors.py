"""Making, converting, indexing and printing tensors."""

import copy
import itertools
import operator

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.tests.modes import DTYPES, assert_same

GRID = np.arange(24.0).reshape(2, 3, 4)


def misaligned(array):
    memory = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    memory[...] = array
    return memory


LAYOUTS = {
    "dense": np.copy,
    "column_major": np.asfortranarray,
    "reversed": lambda array: array[::-1, :, ::-2],
    "stretched": lambda array: np.broadcast_to(array[:, :1], array.shape),
    "byte_swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "misaligned": misaligned,
    "empty": lambda array: array[:, :0],
    "scalar": lambda array: array[1, 1, 1],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", DTYPES)
def test_any_layout_comes_back_unchanged(name, layout):
    array = LAYOUTS[layout](GRID.astype(name))
    x = tg.tensor(array)
    assert (x.shape, x.ndim, x.size, x.dtype, x.device) == (array.shape, array.ndim, array.size, name, "cpu")
    assert_same(x, np.asarray(array, name))


@pytest.mark.parametrize("data", [1, 1.5, True, [1, 2], [[1.0], [2]], (True, False), [], range(3), np.float32(2)])
def test_python_data_gets_the_dtype_that_numpy_gives_it(data):
    assert_same(tg.tensor(data), np.asarray(data))
    assert_same(tg.tensor(data, "float32"), np.asarray(data, "float32"))


def test_tensor_is_a_copy_and_cannot_change():
    array = np.ones(3)
    x = tg.tensor(array)
    array[0] = 5
    alias = x
    alias += 1
    assert x.tolist() == [1, 1, 1]
    assert copy.copy(x) is copy.deepcopy(x) is x
    with pytest.raises(ValueError, match="read-only"):
        x.numpy()[0] = 5
    with pytest.raises(TypeError, match="item assignment"):
        x[0] = 5
    with pytest.raises(AttributeError):
        x.shape = (1, 3)


def test_an_int8_array_is_widened():
    widened = tg.tensor(np.array([-128, 127], np.int8))
    assert (widened.dtype, widened.tolist()) == (tg.int32, [-128, 127])


@pytest.mark.parametrize("name", ["float16", "uint8", "int16", "uint64", "bytes", "datetime64[s]"])
def test_unsupported_dtype_lists_the_supported(name):
    with pytest.raises(TypeError, match="is not supported; convert to one of bool, int32, int64, float32, float64"):
        tg.tensor(np.zeros(2, name))


def test_unsupported_dtype_converts_on_request():
    assert_same(tg.tensor(np.array([1.5], np.float16), "float32"), np.array([1.5], np.float32))


def containing_itself():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (None, TypeError, "None is not a tensor"),
        ({"a": 1}, TypeError, "this dict: it is not an array of numbers"),
        ([1, None], TypeError, "this list: it is not an array of numbers"),
        ([[1], [1, 2]], ValueError, "inhomogeneous"),
        (containing_itself(), ValueError, "at most 32 axes"),
        (np.zeros((1,) * 33), ValueError, "at most 32 axes"),
        (np.broadcast_to(0.0, (2**50,)), MemoryError, r"cannot allocate \d+ bytes for float64"),
        (np.ma.array([1.0, 2.0], mask=[True, False]), TypeError, "masked array"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_not_a_tensor(data, error, message):
    with pytest.raises(error, match=message):
        tg.tensor(data)


def test_class_points_to_the_function():
    with pytest.raises(TypeError, match=r"tapegrad\.tensor\(\)"):
        tg.Tensor([1.0])


OPERANDS = [*(np.array([3, 1], name) for name in DTYPES), np.float32(3), np.float64(3), 3, 2.5, True]
OPERATORS = ["add", "sub", "mul", "truediv", "pow", "lt", "le", "eq", "ne", "gt", "ge"]


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_promote_as_numpy_does(name, mode):
    f = getattr(operator, name)
    for array, other in itertools.product(OPERANDS[1:5], OPERANDS):
        if np.iscomplexobj(other) and name in ("lt", "le", "gt", "ge"):
            continue
        for got, expected in [
            (mode(f)(tg.tensor(array), other), f(array, other)),
            (mode(f)(other, tg.tensor(array)), f(other, array)),
        ]:
            assert isinstance(got, tg.Tensor)
            assert got.dtype == expected.dtype
            np.testing.assert_allclose(got.numpy(), expected, rtol=1e-6)


def test_python_int_must_fit():
    with pytest.raises(OverflowError, match="does not fit int32"):
        tg.tensor([1], "int32") + 2**40
    with pytest.raises(OverflowError, match="does not fit int64"):
        tg.tensor([1]) + 2**70


def test_integers_wrap_and_casts_saturate(mode):
    most = np.iinfo(np.int32).max
    assert mode(tg.add)(np.int32(most), np.int32(1)).item() == -most - 1
    cast = mode(lambda x: tg.cast(x, "int32"))
    assert cast(np.array([np.nan, np.inf, -1e30, -1.9])).tolist() == [0, most, -most - 1, -1]


def test_operator_leaves_foreign_types_to_themselves():
    class Foreign:
        def __radd__(self, other):
            return "theirs"

    assert tg.tensor(1.0) + Foreign() == "theirs"
    with pytest.raises(TypeError, match="unsupported operand"):
        tg.tensor(1.0) * None


def test_conversions_to_python():
    assert (float(tg.tensor(1.5)), int(tg.tensor(2.9)), bool(tg.tensor([0]))) == (1.5, 2, False)
    assert "abc"[tg.tensor(1)] == "b"
    assert f"{tg.tensor(0.125):.2e}" == "1.25e-01"
    assert len(tg.tensor(GRID)) == 2
    assert [row.tolist() for row in tg.tensor(GRID)] == GRID.tolist()
    with pytest.raises(ValueError, match=r"one element .* not float64\(2, 3, 4\)"):
        bool(tg.tensor(GRID))
    with pytest.raises(TypeError, match="no known length"):
        iter(tg.tensor(1.0))
    with pytest.raises(TypeError, match="only an integer scalar is an index"):
        operator.index(tg.tensor(1.0))


def test_methods():
    x = tg.tensor(GRID)
    assert_same(x.T, GRID.T)
    assert_same(x.reshape(4, -1), GRID.reshape(4, -1))
    assert_same(x.reshape((24,)), GRID.ravel())
    assert_same(x.astype("int32"), GRID.astype("int32"))


def test_every_short_slice_selects_what_numpy_does():
    array = np.arange(4)
    x = tg.tensor(array)
    bounds = [None, -(2**70), -5, -4, -1, 0, 1, 4, 5, 2**70]
    for parts in itertools.product(bounds, bounds, [None, 2, -1, -3, 2**70, -(2**70)]):
        assert x[slice(*parts)].tolist() == array[slice(*parts)].tolist(), parts


@pytest.mark.parametrize(
    "index",
    [np.s_[[1, 0]], np.s_[:, [[2], [0]]], np.s_[..., [-1]], np.s_[0, [1, 2]], np.s_[None, ::-1, [1], 2], np.s_[[]]],
    ids=str,
)
def test_one_array_may_index(index, mode):
    assert_same(mode(lambda x: x[index])(tg.tensor(GRID)), GRID[index])


def test_repr_has_values_shape_dtype_and_device():
    assert repr(tg.tensor([[1, 0.1], [np.nan, -np.inf]], "float32")) == (
        "Tensor([[1.0, 0.1],\n        [nan, -inf]], shape=(2, 2), dtype=float32, device=cpu)"
    )
    assert repr(tg.tensor(True)) == "Tensor(True, shape=(), dtype=bool, device=cpu)"
    assert repr(tg.tensor(np.zeros((2, 0), "int32"))) == "Tensor([], shape=(2, 0), dtype=int32, device=cpu)"
    assert str(tg.tensor(range(1000))) == (
        "Tensor([0, 1, 2, ..., 997, 998, 999], shape=(1000,), dtype=int64, device=cpu)"
    )


@pytest.mark.parametrize("shape", [(2**50,), (2,) * 32, (7,) * 16, (1,) * 32, (2**50, 0)], ids=str)
def test_repr_of_any_shape_is_short(shape):
    text = repr(tg.from_dlpack(np.broadcast_to(-np.pi, shape)))
    assert len(text) < 20_000
    assert text.endswith(f"shape={shape}, dtype=float64, device=cpu)")


def test_repr_of_a_traced_tensor_even_after_its_trace():
    kept = []
    tg.function(kept.append).trace(tg.TensorSpec([None, 2], "int32"))
    assert repr(kept[0]) == "Tensor(<traced>, shape=(None, 2), dtype=int32, device=cpu)"
