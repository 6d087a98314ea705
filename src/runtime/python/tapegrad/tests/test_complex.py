"""Complex dtypes. The matrix checks each op's values and gradients on them."""

import io
import itertools
import pickle

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.tests.modes import COMPLEX_DTYPES, DTYPES, assert_close, assert_same

Z = np.array([1 + 2j, -3 + 0.5j])


@pytest.mark.parametrize("name", COMPLEX_DTYPES)
def test_values_come_back_by_every_way(name):
    array = Z.astype(name)
    x, file = tg.tensor(array), io.BytesIO()
    tg.save({"x": x}, file)
    file.seek(0)
    ways = [tg.from_dlpack(array[::-1])[::-1], tg.tensor(np.from_dlpack(x)), pickle.loads(pickle.dumps(x))]
    for got in (x, *ways, tg.load(file)["x"], tg.Variable(array).read()):
        assert_same(got, array)
    assert (x[0].item(), x.tolist()) == (1 + 2j, Z.tolist())
    assert repr(-x) == f"Tensor([-1.0-2.0j, 3.0-0.5j], shape=(2,), dtype={name}, device=cpu)"


def test_dtypes_mix_as_in_numpy(mode):
    for first, second in itertools.product(COMPLEX_DTYPES, DTYPES):
        x, y = Z.astype(first), np.ones(2, second)
        assert_same(mode(tg.multiply)(x, y), x * y)
        assert_same(mode(lambda y, scalar: y * scalar)(tg.tensor(y), 2j), y * 2j)
        assert_same(mode(lambda x, scalar: scalar + x)(tg.tensor(x), 0.5), 0.5 + x)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (lambda z: tg.abs(z) ** 2, 2 * Z),
        (tg.real, [1, 1]),
        (tg.imag, [1j, 1j]),
        (lambda z: tg.real(z * (2 + 3j)), [2 - 3j, 2 - 3j]),
        (lambda z: tg.real(z * z), 2 * Z.conj()),
    ],
)
def test_gradient_points_uphill_as_in_pytorch(loss, expected, mode):
    assert_close(mode(tg.grad(lambda z: tg.sum(loss(z))))(Z), expected)


def test_real_input_of_a_complex_op_gets_a_real_gradient(mode):
    assert_same(mode(tg.grad(lambda x: tg.imag(x * (2 + 3j))))(np.float32(1)), np.float32(3))


def test_gradient_through_control_flow(mode):
    def cube(z):
        return tg.while_loop(lambda state: state[0] < 2, lambda state: (state[0] + 1, state[1] * z), (0, z))[1]

    assert_close(mode(tg.grad(lambda z: tg.real(cube(z))))(1 + 2j), np.conj(3 * (1 + 2j) ** 2))


def test_abs_and_angle_have_no_slope_at_zero():
    assert [tg.grad(f)(0j).item() for f in (tg.abs, tg.angle)] == [0, 0]


def test_a_loss_must_be_real():
    with pytest.raises(TypeError, match="not complex128"):
        tg.grad(lambda z: z * z)(1j)


@pytest.mark.parametrize("name", ["int32", "float64"])
def test_cast_never_drops_the_imaginary_part(name):
    with pytest.raises(TypeError, match=r"needs real numbers, not complex128; take real\(\)"):
        tg.cast(Z, name)
    assert tg.cast([0j, 1j], "bool").tolist() == [False, True]
