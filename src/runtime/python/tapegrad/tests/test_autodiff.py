"""Tapes, `grad` and `custom_gradient`."""

import collections
import itertools
import math
import weakref

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.testing import check_gradients
from tapegrad.tests.modes import assert_close, assert_same, run_python

X = np.array([1.0, 2.0])


def test_tape_gives_one_gradient_unless_persistent(mode):
    def twice(x, persistent):
        with tg.Tape(persistent=persistent) as tape:
            tape.watch(x)
            square = x * x
            cube = square * x
        return tape.gradient(square, x), tape.gradient(cube, x), tape.gradient(cube, square)

    assert [each.tolist() for each in mode(twice)(tg.tensor(X), True)] == [[2, 4], [3, 12], [1, 2]]
    with pytest.raises(RuntimeError, match=r"Tape\(persistent=True\)"):
        mode(twice)(tg.tensor(X), False)


def test_persistent_tape_differentiates_its_own_gradient(mode):
    def second(x):
        with tg.Tape(persistent=True) as tape:
            tape.watch(x)
            first = tape.gradient(x * x * x, x)
        return tape.gradient(first, x)

    assert_same(mode(second)(tg.tensor(X)), 6 * X)


def test_unconnected_is_none_from_a_tape_and_zeros_from_grad(mode):
    def f(x, unused, stopped):
        return tg.sum(x * tg.stop_gradient(stopped))

    for gradients in mode.gradients(f, X, X, X):
        assert gradients[1:] == (None, None)
    for gradient in (mode(tg.grad(f, (1, 2))), tg.grad(mode(f), (1, 2))):
        unused, stopped = gradient(X, np.ones((3, 1), np.float32), X)
        assert_same(unused, np.zeros((3, 1), np.float32))
        assert_same(stopped, np.zeros(2))


def test_tape_sees_only_watched_tensors_and_only_while_entered():
    x, unwatched = tg.tensor(2.0), tg.tensor(3.0)
    tape = tg.Tape(persistent=True)
    with tape:
        tape.watch(x)
        inside = x * unwatched
    outside = x * x
    with tape:
        resumed = inside * x
    assert tape.gradient(inside, unwatched) is None
    assert tape.gradient(outside, x) is None
    assert tape.gradient(resumed, x).item() == 12
    assert tape.gradient(x, x).item() == 1


def test_nested_targets_sources_and_output_gradients():
    x = {"a": tg.tensor(X), "b": [tg.tensor(3.0), None]}
    with tg.Tape() as tape:
        tape.watch(x)
        targets = [x["a"] * 2, x["a"] * x["b"][0]]
    gradient = tape.gradient(targets, x, [np.array([1, 10]), None])
    assert (gradient["a"].tolist(), gradient["b"][0].item(), gradient["b"][1]) == ([5, 23], 3, None)


def test_tape_frees_what_it_recorded_when_it_gives_its_gradient():
    array = np.ones(2)
    alive, x = weakref.ref(array), tg.tensor(X)
    with tg.Tape() as tape:
        tape.watch(x)
        y = x * tg.from_dlpack(array)
    del array
    assert alive() is not None
    tape.gradient(y, x)
    assert alive() is None


def test_tape_misuse():
    x = tg.tensor(X)
    with tg.Tape() as tape:
        with pytest.raises(RuntimeError, match="already recording"):
            tape.__enter__()
        with pytest.raises(TypeError, match="must be tensors, not a ndarray"):
            tape.watch(X)
        with pytest.raises(RuntimeError, match="cannot watch a tensor inside it"):
            tg.function(tape.watch)(x)
    with pytest.raises(ValueError, match=r"output gradient 0 is float64\(3,\), but its target is float64\(2,\)"):
        tape.gradient(x, x, np.ones(3))


@pytest.mark.parametrize("convert", [np.exp, np.sort, np.asarray, lambda x: np.array([x]), lambda x: math.sin(x[0])])
def test_other_libraries_cannot_drop_a_gradient_unnoticed(convert):
    with pytest.raises(TypeError, match=r"would lose its gradient.*\.numpy\(\)"):
        tg.grad(lambda x: tg.sum(convert(x * 2)))(X)


def test_values_can_be_read_on_purpose_while_recording():
    def f(x):
        values = tg.stop_gradient(x)
        return tg.sum(x * values.numpy() * np.abs(values) * values[1].item())

    assert_same(tg.grad(f)(X), 2 * X * X)


def test_argnums():
    def f(x, y, *, scale=1):
        return tg.sum(x * y) * scale

    assert_same(tg.grad(f)(X, 3.0), np.full(2, 3.0))
    assert tg.grad(f, -1)(X, 3.0, scale=2).item() == 6
    (only,) = tg.grad(f, (1,))(X, 3.0)
    assert only.item() == 3
    value, (dy, dx) = tg.value_and_grad(f, (1, 0))(X, 3.0)
    assert (value.item(), dy.shape, dx.shape) == (9, (), (2,))


def test_gradient_has_the_structure_and_dtypes_of_its_argument(mode):
    Pair = collections.namedtuple("Pair", "left right")
    parameters = {"pair": Pair(np.float32(2), [X]), "none": None}
    gradient = mode(tg.grad(lambda p: tg.sum(p["pair"].left * p["pair"].right[0])))(parameters)
    assert gradient["none"] is None
    assert_same(gradient["pair"].left, np.float32(3))
    assert_same(gradient["pair"].right[0], np.full(2, 2.0))


def test_has_aux(mode):
    gradient, extra = mode(tg.grad(lambda x: (tg.sum(x * x), {"twice": x + x}), has_aux=True))(tg.tensor(X))
    assert gradient.tolist() == extra["twice"].tolist() == [2, 4]


def test_list_of_tensors_keeps_its_gradient(mode):
    assert_same(mode(tg.grad(lambda x: tg.sum(tg.tensor([[x[0], 1.0], x * x]))))(X), 2 * X + [1, 0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tg.grad(tg.exp)(X), TypeError, r"exp must return a float scalar .* not float64\(2,\)"),
        (lambda: tg.grad(lambda x: (x, x))(1.0), TypeError, "pass has_aux=True"),
        (lambda: tg.grad(tg.exp, has_aux=True)(1.0), TypeError, r"must return a \(value, extra\) pair"),
        (lambda: tg.grad(tg.exp)(1), TypeError, "with respect to int64"),
        (lambda: tg.grad(tg.exp)([{1.0}]), TypeError, "with respect to a set"),
        (lambda: tg.grad(tg.exp, 1)(1.0), TypeError, "argnums has 1, but exp was called with 1"),
        (lambda: tg.grad(tg.add, (0, -2))(1.0, 1.0), ValueError, "names an argument twice"),
        (lambda: tg.grad(tg.exp, "x"), TypeError, "argnums must be an int or a tuple of ints"),
        (lambda: tg.grad(X), TypeError, "expected a function"),
    ],
)
def test_grad_misuse(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_grad_and_function_nest_in_any_order(engine):
    for order in itertools.product([tg.grad, tg.function(engine=engine)], repeat=4):

        def f(x):
            return tg.exp(2 * x)

        for transform in order:
            f = transform(f)
        assert_close(f(0.5), 2.0 ** order.count(tg.grad) * np.e, 1e-12)


def test_inner_gradient_is_not_confused_with_the_outer(mode):
    def outer(x):
        return x * tg.grad(mode(lambda y: x + y))(x)

    assert tg.grad(outer)(3.0).item() == mode(tg.grad(outer))(3.0).item() == 1


def test_chain_of_300_000_ops(mode):
    source = f"""
        import threading
        import tapegrad as tg
        from tapegrad.tests.modes import Mode

        def chain(x):
            step = tg.tensor(1 + 2.0**-20)
            for _ in range(300_000):
                x = x * step
            return x

        # A small stack leaves no room for recursion.
        threading.stack_size(512 * 1024)
        thread = threading.Thread(target=lambda: print(tg.grad(Mode({mode.name!r})(chain))(1.0).item()))
        thread.start()
        thread.join()
    """
    assert float(run_python(source)) == pytest.approx((1 + 2.0**-20) ** 300_000, rel=1e-9)


@tg.custom_gradient
def softplus(x):
    return tg.log1p(tg.exp(x)), lambda cotangent: cotangent * tg.sigmoid(x)


def test_custom_rule_replaces_the_ops_own(mode):
    for (gradient,) in mode.gradients(softplus, np.array([0.0, 1000.0])):
        assert gradient.tolist() == [0.5, 1]


def test_custom_rule_works_through_nested_functions(mode):
    assert check_gradients(lambda x: mode(mode(softplus))(x) * x, [X], order=3, engine=mode.engine) is None


def test_custom_rule_with_several_arguments_and_results(mode):
    @tg.custom_gradient
    def f(x, y, *, scale):
        return {"sum": x + y, "product": x * y}, lambda d: (scale * d["sum"] + d["product"], None)

    for dx, dy in mode.gradients(lambda x, y: f(x, y, scale=7)["sum"], X, X):
        assert (dx.tolist(), dy) == ([7, 7], None)


@pytest.mark.parametrize(
    ("rule", "error", "message"),
    [
        (lambda d: tg.sum(d), ValueError, r"custom_gradient 'f': the rule gave float64\(\) for input 0, which is"),
        (lambda d: (d, d), TypeError, "f's gradient rule must be a sequence of 1, not one of 2"),
        (lambda d: 1 // 0, ZeroDivisionError, "by zero"),
        (None, TypeError, r"f must return a \(result, rule\) pair"),
    ],
)
def test_bad_custom_rule(rule, error, message, mode):
    @tg.custom_gradient
    def f(x):
        return x * 2, rule

    with pytest.raises(error, match=message):
        mode.gradients(f, X)


def test_custom_rule_cannot_hide_a_closed_over_gradient(mode):
    def f(x, w):
        return tg.sum(tg.custom_gradient(lambda x: (x * w, lambda d: d * w))(x))

    assert_same(mode(tg.grad(f))(X, tg.tensor(X)), X)
    with pytest.raises(ValueError, match="closes over a tensor that is being differentiated"):
        mode(tg.grad(f, (0, 1)))(X, X)


def test_check_numerics_checks_the_gradient_too(mode):
    with pytest.raises(FloatingPointError, match="gradient of root: found inf"):
        mode(tg.grad(lambda x: tg.sqrt(tg.check_numerics(x, "root"))))(0.0)
    with pytest.raises(FloatingPointError, match=r"^check_numerics 'guard': gradient: found inf"):
        tg.grad(mode(lambda x: tg.sqrt(tg.check_numerics(x, name="guard"))))(0.0)


def test_custom_rule_that_reuses_its_result_has_the_right_derivatives(mode):
    @tg.custom_gradient
    def exp(x):
        y = tg.exp(tg.stop_gradient(x))
        return y, lambda d: d * y

    assert mode(tg.grad(tg.grad(exp)))(0.0).item() == 1
    check_gradients(lambda x: mode(exp)(x) * x, [X], order=3, engine=mode.engine)


def test_custom_rule_that_reuses_a_numpy_result_is_right_or_refuses():
    def exp(convert):
        def forward(x):
            y = convert(np.exp(x.numpy()))
            return y, lambda d: d * y

        return tg.custom_gradient(forward)

    assert tg.grad(tg.grad(exp(tg.tensor)))(0.0).item() == tg.grad(exp(np.asarray))(0.0).item() == 1
    with pytest.raises(TypeError, match="reuses a result that is not a tensor"):
        tg.grad(tg.grad(exp(np.asarray)))(0.0)


class KeywordsOnly(dict):
    def __init__(self, **items):
        super().__init__(items)


@pytest.mark.parametrize(
    "tree", [collections.OrderedDict(b=X, a=X), collections.defaultdict(list, b=X, a=X), KeywordsOnly(b=X, a=X)]
)
def test_subclasses_of_dict_keep_their_type(tree, mode):
    def f(p):
        assert type(p) is type(tree)
        return tg.sum(p["a"] * p["a"])

    gradient = mode(tg.grad(f))(tree)
    assert (type(gradient), list(gradient), gradient["a"].tolist()) == (type(tree), ["b", "a"], [2, 4])
    assert not isinstance(tree, collections.defaultdict) or gradient["absent"] == []
