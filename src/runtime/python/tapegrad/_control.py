"""Branches and loops that can be traced."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tapegrad import _core, _ops, _tree
from tapegrad._autodiff import name_of
from tapegrad._core import Tensor
from tapegrad._tracing import Function, is_result

if TYPE_CHECKING:
    from tapegrad._core import TensorLike

_NO_TICKETS = (False, False)


def _label(op: str, name: str | None) -> str:
    if not isinstance(name, str | None):
        raise TypeError(f"a name must be str, not {type(name).__name__}")
    return f"{op} '{name}'" if name else op


def _spec(x: Tensor) -> str:
    return f"{x.dtype}{'(...)' if x.shape is None else x.shape}"


def _predicate(value: Any, label: str) -> Tensor:
    tensor = _core.operand(value) if _tree.is_numeric(value) else None
    if tensor is None or tensor.dtype.kind != "b" or tensor.shape not in ((), None):
        given = f"a {type(value).__name__}" if tensor is None else _spec(tensor)
        raise TypeError(f"{label}: the condition must be a bool scalar, not {given}")
    return tensor


def _flatten(tree: Any, label: str) -> tuple[list[Tensor], _tree.Structure]:
    leaves, structure = _tree.flatten(tree, lambda leaf: _tree.is_numeric(leaf) or is_result(label, leaf))
    return [_core.operand(leaf) for leaf in leaves], structure


def _match(structure: _tree.Structure, tree: Any, path: str) -> list[Tensor]:
    leaves = _tree.match(structure, tree, path)
    for leaf in leaves:
        if not _tree.is_numeric(leaf):
            raise TypeError(f"{path} has a {type(leaf).__name__} in place of a tensor")
    return [_core.operand(leaf) for leaf in leaves]


def cond(
    predicate: TensorLike,
    if_true: Callable[..., Any],
    if_false: Callable[..., Any],
    /,
    *operands: Any,
    name: str | None = None,
) -> Any:
    """`if_true(*operands) if predicate else if_false(*operands)`, in a form that can be traced.

    Only the chosen branch runs. Both must return the same structure, shapes and dtypes.
    """
    label = _label("cond", name)
    name_of(if_true), name_of(if_false)
    chooser = _predicate(predicate, label)
    leaves, layout = _tree.flatten(operands, _tree.is_input)
    arguments = _tree.unflatten(layout, map(_core.operand, leaves))
    if not _core.is_tracing():
        if _core.devices_of(chooser):
            return Function(lambda p: cond(p, if_true, if_false, *arguments, name=name))(chooser)
        results, structure = _flatten((if_true if chooser else if_false)(*arguments), label)
        return _tree.unflatten(structure, map(_ops.identity, results))

    structure = None
    yes: list[Tensor] = []
    no: list[Tensor] = []

    def true_branch(_: object) -> list[Tensor]:
        nonlocal yes, structure
        yes, structure = _flatten(if_true(*arguments), label)
        return _adopted(yes, no) if no else yes

    def false_branch(_: object) -> list[Tensor]:
        nonlocal no
        no = _adopted(_match(structure, if_false(*arguments), f"{label}: the result of if_false"), yes)
        return no

    first, second = _core.trace_child([], true_branch), _core.trace_child([], false_branch)
    if any(
        (_core.is_weak(x) and x.dtype != y.dtype) or _core.sharding_of(x) != _core.sharding_of(y)
        for x, y in zip(yes, no, strict=True)
    ):
        first = _core.trace_child([], true_branch)
    return _tree.unflatten(structure, _core.control_flow(False, first, second, [chooser], [], _NO_TICKETS, name or ""))


def _adopted(values: Sequence[Tensor], others: Sequence[Tensor]) -> list[Tensor]:
    """A Python scalar takes the dtype of its counterpart, and a shared value becomes a sum over devices if that is."""
    return [_core.sharded_like(_core.adopt(x, y.dtype), y) for x, y in zip(values, others, strict=True)]


def _next_item(old: Tensor, new: Tensor, position: int, label: str) -> Tensor:
    """An item of the state stays a Python scalar only for as long as the body keeps it one."""
    (new,) = _adopted([new], [old])
    widens = _core.is_weak(old) and "bifc".index(old.dtype.kind) <= "bifc".index(new.dtype.kind)
    fits = old.shape is None or new.shape is None or old.shape == new.shape
    if not fits and old.ndim == new.ndim:
        fits = all(None in pair or pair[0] == pair[1] for pair in zip(old.shape, new.shape, strict=True))
    if not fits or (old.dtype != new.dtype and not widens):
        error = TypeError if fits else ValueError
        raise error(f"{label}: the body turns item {position} of the state from {_spec(old)} into {_spec(new)}")
    return _ops.identity(new) if _core.is_weak(new) and not _core.is_weak(old) else new


def while_loop(
    condition: Callable[[Any], Any], body: Callable[[Any], Any], state: Any, /, *, name: str | None = None
) -> Any:
    """`while condition(state): state = body(state)`, in a form that can be traced. Returns the last state.

    The state is tensors and numbers, which may be nested in tuples, lists and dicts. The body must keep its structure,
    shapes and dtypes.
    """
    label = _label("while_loop", name)
    name_of(condition), name_of(body)
    values, structure = _flatten(state, label)

    def test(items: list[Tensor]) -> list[Tensor]:
        return [_predicate(condition(_tree.unflatten(structure, items)), label)]

    def step(items: list[Tensor]) -> list[Tensor]:
        results = _match(structure, body(_tree.unflatten(structure, items)), f"{label}: the result of the body")
        return [_next_item(old, new, i, label) for i, (old, new) in enumerate(zip(items, results, strict=True))]

    def traced(items: list[Tensor]) -> list[Tensor]:
        repeated, items = _trace_body(step, items)
        return _core.control_flow(True, _core.trace_child(items, test), repeated, items, [], _NO_TICKETS, name or "")

    if _core.is_tracing():
        return _tree.unflatten(structure, traced(values))
    while not _core.devices_of(proceed := test(values := _distinct(values))[0]):
        if not proceed:
            return _tree.unflatten(structure, map(_ops.identity, values))
        values = step(values)
    # Each device decides for itself when to stop, which Python's one loop cannot do.
    return _tree.unflatten(structure, Function(traced)(values))


def _distinct(items: list[Tensor]) -> list[Tensor]:
    """As when traced, a tape within the body can tell each item from the others, and from what the body closes over."""
    return [_core.fresh(x) if x.dtype.kind in "fc" else x for x in items]


def _trace_body(step: Callable[[list[Tensor]], list[Tensor]], items: list[Tensor]) -> tuple[_core.Child, list[Tensor]]:
    """Traces again until each Python scalar in the state has the type that the body gives it."""
    results: list[Tensor] = []

    def body(placeholders: list[Tensor]) -> list[Tensor]:
        results[:] = step(placeholders)
        return results

    def types(tensors: list[Tensor]) -> list[tuple[object, bool]]:
        return [(x.dtype, _core.is_weak(x)) for x in tensors]

    while True:
        child = _core.trace_child(items, body)
        adopted = _adopted(items, results)
        if types(items) == types(results) and [*map(_core.sharding_of, items)] == [*map(_core.sharding_of, adopted)]:
            return child, items
        items = [
            _ops.identity(x) if _core.is_weak(x) and not _core.is_weak(y) else x
            for x, y in zip(adopted, results, strict=True)
        ]
