"""Schemas, attributes, shape rules, and ops that users add."""

import inspect
import uuid

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.testing import check_gradients
from tapegrad.tests.modes import assert_close

X = np.array([0.5, 2.0])


@pytest.fixture
def name():
    """Ops cannot be removed, so each test has a name of its own."""
    return f"op_{uuid.uuid4().hex}"


def test_schema_can_be_queried():
    schemas = tg.op_schemas()
    layout = schemas["bias_add"].attrs["data_format"]
    assert schemas["bias_add"].inputs == ("x", "bias")
    assert (layout.type, layout.required, layout.default, layout.choices) == ("str", False, "NHWC", ("NHWC", "NCHW"))
    assert (schemas["cast"].attrs["dtype"].type, schemas["cast"].attrs["dtype"].required) == ("dtype", True)
    assert schemas["concat"].variadic


@pytest.mark.parametrize("op", sorted(set(tg.op_schemas()) & set(tg.__all__)))
def test_function_agrees_with_its_schema(op):
    schema, parameters = tg.op_schemas()[op], inspect.signature(getattr(tg, op)).parameters
    expected = [*schema.inputs, *schema.attrs, "name"]
    # A function may add options that it carries out with other ops, and defaults that the op lacks.
    assert [key for key in parameters if key in expected] == expected
    assert list(parameters)[: len(schema.inputs)] == list(schema.inputs)
    for key, attr in schema.attrs.items():
        # One int stands for a tuple of it.
        assert attr.required or attr.default in (parameters[key].default, (parameters[key].default,))


@pytest.mark.parametrize(
    ("op", "attrs", "error", "message"),
    [
        ("nothing", {}, LookupError, "there is no op named 'nothing'"),
        ("add", {}, TypeError, "add: takes 2 inputs, not 1"),
        ("exp", {"axis": 0}, TypeError, "exp: there is no attribute 'axis'; the op has none"),
        ("sum", {"axes": 0}, TypeError, "the op has axis, keepdims"),
        ("reshape", {}, TypeError, "reshape: attribute 'shape' is required"),
        ("softmax", {"axis": True}, TypeError, "attribute 'axis': must be int, not bool"),
        ("softmax", {"axis": None}, TypeError, "must be int, not NoneType"),
        ("check_numerics", {"message": 1}, TypeError, "must be str, not int"),
        ("exp", {"name": 1}, TypeError, "a name must be str"),
    ],
)
def test_bad_application(op, attrs, error, message, mode):
    with pytest.raises(error, match=message):
        mode(lambda x: tg.apply_op(op, x, **attrs))(X)


N = None


@pytest.mark.parametrize(
    ("f", "shapes", "expected"),
    [
        (tg.add, [(N, 1), (3,)], (N, 3)),
        (tg.add, [(N, N), (4, 1)], (4, N)),
        (tg.add, [N, (3,)], N),
        (tg.sum, [N], ()),
        (lambda x: tg.sum(x, 0), [N], N),
        (lambda x: tg.max(x, 0, keepdims=True), [(N, 3)], (1, 3)),
        (tg.matmul, [(N, 2, N), (5, 4)], (N, 2, 4)),
        (tg.matmul, [(N,), (N,)], ()),
        (tg.sparse_softmax_cross_entropy, [(N, 10), (8,)], (8,)),
        (tg.sparse_softmax_cross_entropy, [N, (8,)], (8,)),
        (tg.bias_add, [(2, N), (3,)], (2, 3)),
        (lambda x: tg.reshape(x, (-1, 2)), [N], (N, 2)),
        (lambda x: tg.transpose(x, (1, 0)), [N], (N, N)),
        (lambda x: tg.expand_dims(x, -1), [(N,)], (N, 1)),
        (lambda *xs: tg.concat(xs), [(2, N), (3, 4)], (5, 4)),
        (lambda *xs: tg.concat(xs), [N, (3, 4)], (N, 4)),
        (lambda x: x[0, None, 1:], [(N, 4, N)], (1, 3, N)),
        (lambda x, i: tg.gather(x, i, 1), [(N, 4), (2, N)], (N, 2, N)),
        (tg.shape, [(N, N)], (2,)),
        (tg.shape, [N], (N,)),
    ],
)
def test_shape_rule_keeps_all_that_is_known(f, shapes, expected):
    specs = [tg.TensorSpec(shape, "int64" if i else "float64") for i, shape in enumerate(shapes)]
    assert tg.function(f).trace(*specs).outputs[0].shape == expected


@pytest.mark.parametrize("f", [tg.add, tg.matmul, lambda *xs: tg.concat(xs)])
def test_shape_rule_rejects_what_no_dimension_could_mend(f):
    with pytest.raises(ValueError, match=r"\[inputs: float32\(None, 2\), float32\(3, 3\)\]"):
        tg.function(f).trace(tg.TensorSpec([None, 2], "float32"), tg.TensorSpec([3, 3], "float32"))


def test_string_attribute_reads_back_in_the_gradient_rule(name, mode):
    seen = []

    def rule(cotangent, result, x, *, label, scale):
        seen.append(label)
        return cotangent * scale

    tg.register_op(name, lambda x, label, scale: x * scale, attrs={"label": "", "scale": 1.0})
    tg.register_gradient(name, rule)
    for (gradient,) in mode.gradients(lambda x: tg.apply_op(name, x, label="naïve", scale=3), X):
        assert gradient.tolist() == [3, 3]
    assert seen == ["naïve", "naïve"]


def test_op_without_a_rule_is_an_error_that_names_it(name, mode):
    def f(x):
        return tg.sum(tg.apply_op(name, x))

    tg.register_op(name, np.sin)
    assert_close(mode(f)(X), np.sin(X).sum())
    for gradient in (mode(tg.grad(f)), tg.grad(mode(f))):
        with pytest.raises(LookupError, match=f"{name}: no gradient rule is registered"):
            gradient(X)


def test_registering_twice_is_an_error(name):
    tg.register_op(name, np.sin)
    tg.register_gradient(name, tg.multiply)
    for op in (name, "exp"):
        with pytest.raises(ValueError, match=f"'{op}' already has a gradient rule"):
            tg.register_gradient(op, tg.multiply)
        with pytest.raises(ValueError, match=f"'{op}' is already registered"):
            tg.register_op(op, np.sin)


def test_added_op_passes_the_checker(name, mode, dtype):
    def shape_rule(a, b):
        return tg.TensorSpec((*a.shape, *b.shape), a.dtype)

    tg.register_op(name, np.outer, inputs=("a", "b"), shape_rule=shape_rule)
    tg.register_gradient(name, lambda cotangent, result, a, b: (cotangent @ b, a @ cotangent))
    args = [X.astype(dtype), np.arange(3, dtype=dtype)]
    assert check_gradients(lambda a, b: tg.apply_op(name, a, b), args, engine=mode.engine) is None


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"kernel": np.sum}, ValueError, r"the kernel gave float64\(\), but the shape rule says float64\(2,\)"),
        ({"kernel": lambda x: 1 // 0}, ZeroDivisionError, "by zero"),
        ({"kernel": np.sin, "shape_rule": lambda x: (2,)}, TypeError, "must return a TensorSpec"),
        ({"kernel": np.sin, "shape_rule": lambda x: tg.TensorSpec(None, x.dtype)}, ValueError, "shape is known"),
    ],
)
def test_faulty_op_is_reported(options, error, message, name, mode):
    tg.register_op(name, **options)
    with pytest.raises(error, match=message):
        mode(lambda x: tg.apply_op(name, x))(X)


def test_shape_rule_cannot_contradict_what_it_said_when_traced(name, engine):
    def shape_rule(x):
        return tg.TensorSpec(x.shape, "float64" if x.shape is None else "bool")

    tg.register_op(name, lambda x: x > 0, shape_rule=shape_rule)
    graph = tg.function(lambda x: x + tg.apply_op(name, x), engine=engine).trace(tg.TensorSpec(None, "float64"))
    with pytest.raises(ValueError, match=rf"{name}: the shape rule gave bool\(2,\), but float64\(\.\.\.\) when traced"):
        graph(X)
