"""Element-wise functions over the whole range of floats: accuracy, special values, and the tails of their slopes."""

import itertools
import math

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.tests.modes import assert_same


def sigmoid(x):
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))


def lgamma(x):
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


CIRCULAR = ["sin", "cos", "tan", "asin", "acos", "atan"]
ON_COMPLEX = ["exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", *CIRCULAR, *(f"{name}h" for name in CIRCULAR)]
FUNCTIONS = {name: getattr(np, name) for name in [*ON_COMPLEX, "floor", "ceil", "trunc", "round", "reciprocal"]}
FUNCTIONS |= {
    "sigmoid": sigmoid,
    "softplus": lambda x: np.logaddexp(x, 0),
    "erf": lambda x: np.array([math.erf(each) for each in x]),
}
SPECIAL = [0.0, -0.0, 1, -1, 0.5, -0.5, 2, 3, -3, 2.5, 1e-30, 1e30, -1e30, np.inf, -np.inf, np.nan]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def whole_range(dtype):
    info = np.finfo(dtype)
    sizes = np.exp2(np.linspace(info.minexp - info.nmant, info.maxexp - 0.01, 4000))
    near_one = 1 + np.outer([1, -1], np.exp2(-np.linspace(0, info.nmant, 200))).ravel()
    turns = np.geomspace(1, 1e7, 1000).round() * (np.pi / 2)
    evenly = [np.linspace(0, 7, 4000), np.linspace(0, 760, 4000)]
    positive = np.concatenate([sizes, near_one, turns, *evenly, [1, info.max, np.inf]])
    return np.concatenate([positive, -positive, [np.nan]]).astype(dtype)


def assert_within(got, expected, ulps, dtype):
    got, expected, info = got.numpy(), np.asarray(expected).astype(dtype), np.finfo(dtype)
    assert got.dtype == dtype
    np.testing.assert_allclose(got, expected, rtol=ulps * info.eps, atol=max(ulps, 2) * info.smallest_subnormal)
    zeros = (expected == 0) & (got == 0)
    np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(expected[zeros]))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_four_ulps_over_the_whole_range(name, dtype):
    x = whole_range(dtype)
    assert_within(getattr(tg, name)(x), FUNCTIONS[name](x.astype(np.longdouble)), 4, dtype)


def pairs(dtype):
    rng, x = np.random.default_rng(0), whole_range(dtype)
    drawn = [rng.choice(x, (2, 5000)), rng.normal(0, 3, (2, 5000)), rng.integers(-20, 20, (2, 2000)) / 2]
    return np.concatenate([np.array(list(itertools.product(SPECIAL, SPECIAL))).T, *drawn], 1).astype(dtype)


@pytest.mark.parametrize("name", ["atan2", "hypot", "pow", "remainder", "copysign"])
def test_function_of_two_is_within_four_ulps(name, dtype):
    x, y = pairs(dtype)
    f = getattr(np, name)
    # musl's powl loses the sign of what overflows or underflows.
    assert_within(getattr(tg, name)(x, y), np.copysign(f(x.astype(np.longdouble), y), f(x, y)), 4, dtype)


def test_logaddexp_never_overflows(dtype):
    x, y = pairs(dtype)
    tolerance = 4 * np.finfo(dtype).eps
    np.testing.assert_allclose(tg.logaddexp(x, y), np.logaddexp(x, y), rtol=tolerance, atol=tolerance)
    assert [each.item() for each in tg.grad(tg.logaddexp, (0, 1))(-np.inf, -np.inf)] == [0.5, 0.5]


@pytest.mark.parametrize("exponent", [-3, -2, -1, -0.5, 0, 0.5, 1, 1.5, 2, 2.4, 3, 4, 5])
def test_power_is_the_same_beside_other_exponents(exponent, dtype):
    x = whole_range(dtype)
    y = np.full_like(x, exponent)
    assert_within(tg.pow(x, exponent), x.astype(np.longdouble) ** y, 4, dtype)
    assert_same(tg.pow(np.append(x, x[:1]), np.append(y, y[:1] + 0.3))[:-1], tg.pow(x, exponent).numpy())


@pytest.mark.parametrize("name", ["int32", "int64", "float32", "float64", "complex128"])
@pytest.mark.parametrize("exponents", [[1], [2], [1, 2, 2], [1, 2, 3], [0], [5]], ids=str)
def test_small_powers_are_exact(exponents, name):
    x, y = np.arange(-20, 20), np.resize(exponents, 40)
    assert_same(tg.pow(x.astype(name), y.astype(name)), (x**y).astype(name))


@pytest.mark.parametrize("name", [*FUNCTIONS, "lgamma"])
def test_result_does_not_depend_on_position(name, dtype):
    f, x = getattr(tg, name), np.append(np.linspace(-2, 9, 66), 1e30).astype(dtype)
    np.testing.assert_array_equal(f(x), [f(each).item() for each in x])


def test_logarithms_of_round_numbers_are_whole(dtype):
    assert tg.log10(10 ** np.arange(10).astype(dtype)).tolist() == list(range(10))
    assert tg.log2(2 ** np.arange(-60, 60).astype(dtype)).tolist() == list(range(-60, 60))


def test_lgamma_over_the_whole_range(dtype):
    x, eps = whole_range(dtype), np.finfo(dtype).eps
    # Python's own has an absolute error near its zeros.
    expected = np.array([lgamma(float(each)) for each in x]).astype(dtype)
    np.testing.assert_allclose(tg.lgamma(x), expected, rtol=8 * eps, atol=1e-14)
    assert tg.lgamma(np.array([1, 2], dtype)).tolist() == [0, 0]


def test_derivatives_of_lgamma():
    euler, apery = 0.5772156649015329, 1.2020569031595942
    at_half = [-euler - 2 * math.log(2), math.pi**2 / 2, -14 * apery, math.pi**4]
    f = tg.lgamma
    for n, expected in enumerate(at_half):
        f = tg.grad(f)
        assert f(0.5).item() == pytest.approx(expected, rel=1e-14)
        x = np.array([-20.75, -2.3, -0.5, -0.01, 0.01, 9.5, 300])
        step = tg.polygamma(x + 1, n) - (-1) ** n * math.factorial(n) / x ** (n + 1)
        np.testing.assert_allclose(tg.polygamma(x, n), step, rtol=1e-12)
    assert_same(tg.polygamma([0.0, -1, np.inf, np.nan], 0), np.array([-np.inf, np.nan, np.inf, np.nan]))
    assert_same(tg.polygamma([0.0, -1, np.inf, np.nan], 1), np.array([np.inf, np.inf, 0, np.nan]))


def test_floor_divide_follows_python_except_at_infinities(dtype):
    x, y = pairs(dtype)
    finite = np.isfinite(x) & np.isfinite(y)
    assert_within(tg.floor_divide(x, y), np.where(finite, x // y, x / y), 2, dtype)
    assert tg.floor_divide(np.int64(-(2**63)), -1).item() == -(2**63)


@pytest.mark.parametrize("name", ["isnan", "isinf", "isfinite", "signbit", "sign"])
def test_special_values_are_told_apart(name, dtype):
    x = np.array([*SPECIAL, -np.nan], dtype)
    assert_same(getattr(tg, name)(x), getattr(np, name)(x))


@pytest.mark.parametrize("name", ON_COMPLEX)
def test_complex_function_keeps_to_its_side_of_each_cut(name):
    z = np.array([complex(*parts) for parts in itertools.product([0.0, -0.0, 0.3, -0.3, 2.5, -2.5], repeat=2)])
    np.testing.assert_allclose(getattr(tg, name)(z[z != 0]), getattr(np, name)(z[z != 0]), rtol=1e-14, atol=1e-15)


def test_complex_expm1_and_log1p_keep_small_numbers():
    for f in (tg.expm1, tg.log1p):
        assert f(1e-20 + 2e-20j).item() == pytest.approx(1e-20 + 2e-20j, rel=1e-15, abs=0)


def test_clip(mode):
    x = np.array([-2, 0.5, 2, np.nan], np.float32)
    for bounds in [(-1.0, 1.0), (None, 1.0), (x[::-1], None), (None, None)]:
        assert_same(mode(tg.clip)(x, *bounds), np.clip(x, *bounds))
    assert mode(tg.grad(lambda x: tg.sum(tg.clip(x, -1, 1))))(x[:3]).tolist() == [0, 1, 0]


def logistic_slope(x):
    return sigmoid(x) * sigmoid(-x)


def of_two_classes(f):
    return lambda x: f(tg.concat([x[:, None], tg.zeros_like(x)[:, None]], 1))


# Each with its first two derivatives.
SATURATING = {
    "tanh": (tg.tanh, np.tanh, lambda x: np.cosh(x) ** -2, lambda x: -2 * np.tanh(x) / np.cosh(x) ** 2),
    "sigmoid": (tg.sigmoid, sigmoid, logistic_slope, lambda x: -np.tanh(x / 2) * logistic_slope(x)),
    "expm1": (tg.expm1, np.expm1, np.exp, np.exp),
    "atan": (tg.atan, np.atan, lambda x: 1 / (1 + x * x), lambda x: -2 * x / (1 + x * x) ** 2),
}
SATURATING["softmax"] = (of_two_classes(lambda x: tg.softmax(x)[:, 0]), *SATURATING["sigmoid"][1:])
SATURATING |= {
    name: (f, lambda x: np.logaddexp(x, 0), sigmoid, logistic_slope)
    for name, f in {
        "softplus": tg.softplus,
        "logaddexp": lambda x: tg.logaddexp(x, 0),
        "logsumexp": of_two_classes(lambda x: tg.logsumexp(x, 1)),
        "log_softmax": of_two_classes(lambda x: -tg.log_softmax(x)[:, 1]),
        "cross_entropy": of_two_classes(lambda x: tg.sparse_softmax_cross_entropy(x, np.ones(len(x), int))),
    }.items()
}


@pytest.mark.parametrize("name", SATURATING)
def test_tails_keep_their_digits_to_second_order(name, mode, dtype):
    f, *derivatives = SATURATING[name]
    x = np.array([-40, -25, -12, -5, 5, 12, 25, 40], dtype)
    for derivative in derivatives:
        np.testing.assert_allclose(mode(f)(x), derivative(x.astype(np.longdouble)), rtol=16 * np.finfo(dtype).eps)
        f = tg.grad(lambda x, f=f: tg.sum(f(x)))
