"""Nested tuples, lists and dicts, taken apart into their leaves and put together again."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from tapegrad._core import Tensor, VariableHandle

# None for a leaf; (type, value) for a constant; (type, keys, children) for a container. Plain tuples, because a traced
# function builds and hashes one on every call. A defaultdict's type is paired with its factory.
Structure: TypeAlias = "tuple[Any, ...] | None"


class _WithAttributes(NamedTuple):
    """In place of the type of a dict that has attributes beside its items."""

    kind: Any
    attributes: tuple[tuple[str, Any], ...]


def _attributes_of(node: dict[Any, Any]) -> tuple[tuple[str, Any], ...]:
    # Some classes show their items as attributes too.
    return tuple((name, value) for name, value in getattr(node, "__dict__", {}).items() if name not in node)


def is_array(value: object) -> bool:
    return isinstance(value, (Tensor, float, complex)) or (
        hasattr(type(value), "__array__") and not isinstance(value, str)
    )


def is_input(value: object) -> bool:
    """A variable is passed as itself, so that the function can assign to it."""
    return is_array(value) and not isinstance(value, VariableHandle)


def is_numeric(value: object) -> bool:
    return is_array(value) or isinstance(value, int)


def flatten(tree: Any, is_leaf: Callable[[object], bool] = is_array) -> tuple[list[Any], Structure]:
    """Whatever is neither a leaf nor a container stays in the structure, as a constant."""
    leaves: list[Any] = []
    return leaves, _take_apart(tree, is_leaf, leaves)


def _take_apart(node: Any, is_leaf: Callable[[object], bool], leaves: list[Any]) -> Structure:
    kind: Any = type(node)
    if kind is tuple or kind is list or (isinstance(node, tuple) and hasattr(node, "_fields")):
        keys = None
    elif isinstance(node, dict):
        if isinstance(node, collections.defaultdict):
            kind = kind, node.default_factory
        if kind is not dict and (attributes := _attributes_of(node)):
            kind = _WithAttributes(kind, attributes)
        keys, node = tuple(node), node.values()
    elif is_leaf(node):
        leaves.append(node)
        return None
    else:
        return kind, node
    children: list[Structure] = []
    for child in node:
        # The usual case, without the cost of a call.
        if type(child) is Tensor:
            leaves.append(child)
            children.append(None)
        else:
            children.append(_take_apart(child, is_leaf, leaves))
    return kind, keys, tuple(children)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _put_together(structure, iter(leaves))


def _put_together(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    if len(structure) == 2:
        return structure[1]
    kind, keys, children = structure
    items = [next(leaves) if child is None else _put_together(child, leaves) for child in children]
    if keys is not None:
        plain = dict(zip(keys, items, strict=True))
        return plain if kind is dict else _as_subclass(kind, plain)
    return items if kind is list else tuple(items) if kind is tuple else kind(*items)


def _as_subclass(kind: Any, plain: dict[Any, Any]) -> Any:
    if isinstance(kind, _WithAttributes):
        made = _as_subclass(kind.kind, plain)
        vars(made).update(kind.attributes)
        return made
    if isinstance(kind, tuple):
        made = kind[0].__new__(kind[0])
        collections.defaultdict.__init__(made, kind[1], plain)
        return made
    with contextlib.suppress(TypeError):
        made = kind(plain)
        if list(made) == list(plain):
            return made
    # Its constructor takes something else than the items.
    made = kind.__new__(kind)
    for key, item in plain.items():
        made[key] = item
    return made


def constants(structure: Structure) -> Iterator[Any]:
    if structure is not None and len(structure) == 2:
        yield structure[1]
    elif structure is not None:
        kind, keys, children = structure
        if kind not in (tuple, list, dict):
            yield kind
        yield from keys or ()
        for child in filter(None, children):
            yield from constants(child)


def count(structure: Structure) -> int:
    """The number of leaves."""
    return 1 if structure is None else 0 if len(structure) == 2 else sum(map(count, structure[2]))


def match(structure: Structure, tree: Any, path: str, *, gradients: bool = False) -> list[Any]:
    """What `tree` has where `structure` has leaves. In `gradients`, None may be a subtree and constants are free."""
    if structure is None:
        return [tree]
    if len(structure) == 2:
        other_variable = isinstance(tree, VariableHandle) and tree is not structure[1]
        if not gradients and (other_variable or (type(tree), tree) != structure):
            raise TypeError(f"{path} must be {structure[1]!r}, as when it was traced, not {tree!r}")
        return []
    _, keys, children = structure
    if gradients and tree is None:
        return [leaf for child in children for leaf in match(child, None, path, gradients=True)]
    if keys is None:
        keys = range(len(children))
        if not isinstance(tree, (tuple, list)) or len(tree) != len(children):
            raise TypeError(f"{path} must be a sequence of {len(children)}, not {_describe(tree)}")
    elif not isinstance(tree, dict) or tree.keys() != set(keys):
        raise TypeError(f"{path} must be a dict with the keys {list(keys)}, not {_describe(tree)}")
    return [
        leaf
        for key, child in zip(keys, children, strict=True)
        for leaf in match(child, tree[key], f"{path}[{key!r}]", gradients=gradients)
    ]


def _describe(tree: object) -> str:
    if isinstance(tree, dict):
        return f"one with {list(tree)}"
    return f"one of {len(tree)}" if isinstance(tree, (tuple, list)) else f"a {type(tree).__name__}"
