"""Planted wrong rules, which the checker must reject."""

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.testing import GradientMismatch, check_gradients

X = np.array([[0.5, -1.0], [1.5, 0.25]])


def exp_with_rule(rule):
    @tg.custom_gradient
    def exp(x):
        y = tg.exp(x)
        return y, lambda grad: rule(grad, y)

    return exp


WRONG = {
    "one_percent_off": lambda grad, y: grad * y * 1.01,
    "a_hundredth_of_a_percent_off": lambda grad, y: grad * y * 1.0001,
    "wrong_sign": lambda grad, y: -grad * y,
    "ignores_the_cotangent": lambda grad, y: y,
    "transposes_the_cotangent": lambda grad, y: grad.T * y,
    "wrong_in_one_element": lambda grad, y: grad * y * np.array([[1, 1], [1, 0]], y.dtype),
    "not_a_number": lambda grad, y: grad * y * np.nan,
    "no_gradient": lambda grad, y: None,
}


def test_right_rule_passes_to_third_order(mode, dtype):
    assert check_gradients(exp_with_rule(tg.multiply), [X.astype(dtype)], order=3, engine=mode.engine) is None


@pytest.mark.parametrize("rule", WRONG)
def test_wrong_rule_fails(rule, mode, dtype):
    with pytest.raises(GradientMismatch, match="input 0, order 1"):
        check_gradients(exp_with_rule(WRONG[rule]), [X.astype(dtype)], order=1, engine=mode.engine)


@pytest.mark.parametrize(
    ("rule", "culprit"),
    [
        (lambda grad, y: grad * tg.stop_gradient(y), "input 0"),
        (lambda grad, y: tg.stop_gradient(grad) * y, "the cotangent of result 0 of order 1"),
    ],
)
def test_rule_that_is_wrong_only_at_second_order(rule, culprit, mode):
    check_gradients(exp_with_rule(rule), [X], order=1, engine=mode.engine)
    with pytest.raises(GradientMismatch, match=f"{culprit}, order 2"):
        check_gradients(exp_with_rule(rule), [X], order=2, engine=mode.engine)


def test_rule_that_is_wrong_only_in_float32(mode):
    f = exp_with_rule(lambda grad, y: grad * ((y + 1e6) - 1e6))
    check_gradients(f, [X], order=1, engine=mode.engine)
    with pytest.raises(GradientMismatch, match=r"float32: .* by float64"):
        check_gradients(f, [X.astype(np.float32)], order=1, engine=mode.engine)


def test_rule_that_is_wrong_only_when_traced(engine):
    f = exp_with_rule(lambda grad, y: grad * y * (2 if "traced" in repr(y) else 1))
    check_gradients(f, [X])
    with pytest.raises(GradientMismatch, match="function"):
        check_gradients(f, [X], engine=engine)


def test_nested_arguments_and_the_culprit_is_named():
    wrong = exp_with_rule(WRONG["one_percent_off"])
    with pytest.raises(GradientMismatch, match=r"input 2, order 1 .* at index \(0, 0\)"):
        check_gradients(lambda i, p, axis: tg.sum(p["a"][i] * wrong(p["b"]), axis), [np.array(1), {"a": X, "b": X}, 0])


def test_one_tensor_passed_twice_is_two_inputs():
    x = tg.tensor(X)
    assert check_gradients(lambda a, b: a * tg.exp(b), [x, x]) is None


def test_misuse():
    with pytest.raises(ValueError, match="no argument is a float"):
        check_gradients(tg.negative, [np.array([1])])
    with pytest.raises(ValueError, match="order must be at least 1"):
        check_gradients(tg.exp, [X], order=0)
    with pytest.raises(TypeError, match="an entry for each argument"):
        check_gradients(tg.exp, X)
