"""Asking about ops, and adding ops and gradient rules."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tapegrad import _core
from tapegrad._autodiff import name_of
from tapegrad._core import Tensor
from tapegrad._reads import Inlet
from tapegrad._tensor import TensorSpec

if TYPE_CHECKING:
    from tapegrad._core import TensorLike


@dataclass(frozen=True)
class AttrSchema:
    """An attribute of an op. `choices` is empty unless a string is limited to some."""

    type: str
    required: bool
    default: Any
    choices: tuple[str, ...]


@dataclass(frozen=True)
class OpSchema:
    """What an op takes. If it is `variadic`, its last input stands for one or more."""

    name: str
    inputs: tuple[str, ...]
    variadic: bool
    attrs: Mapping[str, AttrSchema]
    has_gradient: bool
    builtin: bool


def _describe(name: str) -> OpSchema:
    inputs, variadic, attrs, has_gradient, builtin = _core.describe_op(name)
    return OpSchema(name, inputs, variadic, {key: AttrSchema(*rest) for key, *rest in attrs}, has_gradient, builtin)


def op_schemas() -> dict[str, OpSchema]:
    """Every registered op, by name."""
    return {name: _describe(name) for name in sorted(_core.op_names())}


def apply_op(op: str, /, *inputs: TensorLike, name: str | None = None, **attrs: Any) -> Any:
    """Apply an op by its name. Returns a tensor, or a list of them if the op has several results."""
    results = _core.apply_registered(op, inputs, attrs, name)
    return results[0] if len(results) == 1 else results


def register_op(
    op: str,
    kernel: Callable[..., Any],
    *,
    inputs: Sequence[str] = ("x",),
    attrs: Mapping[str, Any] | None = None,
    shape_rule: Callable[..., TensorSpec] | None = None,
    pure: bool = False,
) -> None:
    """Add an op with one result, which `kernel(*arrays, **attrs)` computes from NumPy arrays.

    `attrs` gives each attribute's default, whose type (bool, int, float, str or tuple of ints) becomes the attribute's.
    `shape_rule(*specs, **attrs)` gives the result's `TensorSpec`; without one, it is that of the first input. If
    the kernel is `pure`, with no side effect and no randomness, passes may fold, merge and prune the op.
    """
    name_of(kernel)
    if not isinstance(op, str) or not op.isidentifier():
        raise ValueError(f"an op's name must be an identifier, not {op!r}")
    if isinstance(inputs, str) or not inputs or not all(isinstance(each, str) for each in inputs):
        raise TypeError(f"{op}: inputs must be a sequence of one or more names, not {inputs!r}")
    if attrs and "name" in attrs:
        raise ValueError(f"{op}: an attribute cannot be called 'name', which names the node")

    def infer(pairs: list[Any], values: dict[str, Any]) -> TensorSpec:
        specs = [TensorSpec(*pair) for pair in pairs]
        spec = specs[0] if shape_rule is None else shape_rule(*specs, **values)
        if not isinstance(spec, TensorSpec):
            raise TypeError(f"{op}: the shape rule must return a TensorSpec, not a {type(spec).__name__}")
        return spec

    inlet = Inlet(kernel)

    def run(tensors: list[Tensor], values: dict[str, Any]) -> Any:
        # After a tick, the result counts as floats that have just come in.
        if (since := _core.first_open_read()) and inlet.stamp() >= since:
            _core.tick()
        return kernel(*[each.numpy() for each in tensors], **values)

    _core.register_op(op, list(inputs), dict(attrs or {}), infer, run, bool(pure))


def register_gradient(op: str, rule: Callable[..., Any]) -> None:
    """Give an op its gradient rule, `rule(cotangent, result, *inputs, **attrs)`. An op can have only one.

    The rule computes with ops, and returns the gradient of the only input, or a tuple with a gradient or None for each.
    For an op with several results, `cotangent` and `result` are lists.
    """
    name_of(rule)

    def backward(
        cotangents: list[Tensor], results: list[Tensor], inputs: list[Tensor], attrs: dict[str, Any]
    ) -> Sequence[Any]:
        pair = (cotangents, results) if len(results) > 1 else (cotangents[0], results[0])
        given = rule(*pair, *inputs, **attrs)
        return given if isinstance(given, (tuple, list)) else (given,)

    _core.register_gradient(op, backward)
