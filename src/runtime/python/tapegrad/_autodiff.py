"""Tapes, and the transformations that are built on them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from tapegrad import _core, _ops, _tree
from tapegrad._core import Tensor
from tapegrad._variable import Variable

P = ParamSpec("P")
R = TypeVar("R")


def name_of(f: object) -> str:
    if not callable(f):
        raise TypeError(f"expected a function, not a {type(f).__name__}")
    return str(getattr(f, "__name__", type(f).__name__))


def _tensors_in(
    tree: Any, role: str, read: Callable[[Variable], Tensor] = Variable.read
) -> tuple[list[Tensor], _tree.Structure]:
    leaves, structure = _tree.flatten(tree, lambda leaf: leaf is not None)
    leaves = [read(leaf) if isinstance(leaf, Variable) else leaf for leaf in leaves]
    for leaf in leaves:
        if not isinstance(leaf, Tensor):
            raise TypeError(f"{role} must be tensors, not a {type(leaf).__name__}; convert it with tapegrad.tensor()")
    return leaves, structure


class Tape:
    """Inside `with`, records the ops of this thread that depend on watched tensors.

    A tape gives one gradient and frees what it recorded, unless it is `persistent`.
    """

    __slots__ = ("_tape", "_variables")

    def __init__(self, persistent: bool = False) -> None:
        self._tape = _core.Tape(bool(persistent))
        # The value that each had when it was watched, which the gradients of all later reads flow to.
        self._variables: dict[Variable, Tensor] = {}

    def __enter__(self) -> Tape:
        self._tape.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._tape.stop()

    def watch(self, *tensors: Any) -> None:
        """Track these tensors and variables, which may be nested in tuples, lists and dicts, from now on."""
        for leaf in _tensors_in(tensors, "what a tape watches", lambda v: self._variables.setdefault(v, v.read()))[0]:
            self._tape.watch(leaf)

    def gradient(self, target: Any, sources: Any, output_gradients: Any = None) -> Any:
        """The gradient of the sum of `target`, weighted by `output_gradients`, in the structure of `sources`.

        A source that the target does not depend on, or that is not a float, gets None.
        """
        targets, target_structure = _tensors_in(target, "targets")
        leaves, structure = _tensors_in(sources, "sources", lambda v: self._variables.get(v, v.read()))
        seeds = _tree.match(target_structure, output_gradients, "output_gradients", gradients=True)
        return _tree.unflatten(structure, self._tape.gradient(targets, seeds, leaves))


def _positions(argnums: tuple[int, ...], count: int, name: str) -> list[int]:
    for argnum in argnums:
        if not -count <= argnum < count:
            raise TypeError(f"argnums has {argnum}, but {name} was called with {count} positional arguments")
    positions = [argnum % count for argnum in argnums]
    if len(set(positions)) != len(positions):
        raise ValueError(f"argnums {argnums} names an argument twice")
    return positions


def _as_source(leaf: Any, name: str) -> Tensor:
    if not _tree.is_numeric(leaf):
        raise TypeError(
            f"cannot differentiate {name} with respect to a {type(leaf).__name__}; "
            "pass floats, alone or in tuples, lists and dicts"
        )
    # A tensor of its own, so that another use of the same one, in a closure or as an argument, is not mistaken for it.
    source = _ops.identity(leaf)
    if source.dtype.kind not in "fc":
        raise TypeError(f"cannot differentiate {name} with respect to {source.dtype}; pass floats")
    return source


def _as_objective(value: Any, name: str) -> Tensor:
    if not _tree.is_numeric(value):
        hint = "; for a (value, extra) pair, pass has_aux=True" if isinstance(value, tuple) else ""
        raise TypeError(f"{name} must return a float scalar to be differentiated, not a {type(value).__name__}{hint}")
    result = value if isinstance(value, Tensor) else _ops.identity(value)
    if result.dtype.kind != "f" or result.shape not in ((), None):
        raise TypeError(
            f"{name} must return a float scalar to be differentiated, not {result.dtype}{result.shape}; "
            "reduce it, or use a Tape with output_gradients"
        )
    return result if result.shape == () else _ops.reshape(result, ())


def value_and_grad(
    f: Callable[P, Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False
) -> Callable[P, tuple[Any, Any]]:
    """As `grad`, but the new function returns the pair of `f`'s result and the gradient."""
    name = name_of(f)
    wanted = tuple(argnums) if isinstance(argnums, (tuple, list)) else (argnums,)
    if not all(type(argnum) is int for argnum in wanted):
        raise TypeError(f"argnums must be an int or a tuple of ints, not {argnums!r}")

    @functools.wraps(f, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        positions = _positions(wanted, len(args), name)
        leaves, structure = _tree.flatten(tuple([args[i] for i in positions]), lambda leaf: leaf is not None)
        sources = [_as_source(leaf, name) for leaf in leaves]
        chosen = dict(zip(positions, _tree.unflatten(structure, sources), strict=True))
        with Tape() as tape:
            for source in sources:
                tape._tape.watch(source)
            result = f(*[chosen.get(i, arg) for i, arg in enumerate(args)], **kwargs)
            if has_aux and not (isinstance(result, (tuple, list)) and len(result) == 2):
                raise TypeError(f"with has_aux=True, {name} must return a (value, extra) pair")
            value = _as_objective(result[0] if has_aux else result, name)
        found = tape._tape.gradient([value], [None], sources)
        gradients = _tree.unflatten(
            structure, [_ops.zeros_like(x) if dx is None else dx for x, dx in zip(sources, found, strict=True)]
        )
        return (value, result[1]) if has_aux else value, gradients[0] if isinstance(argnums, int) else gradients

    return differentiated


def grad(f: Callable[P, Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False) -> Callable[P, Any]:
    """Make the function that gives the gradient of `f`, which returns a float scalar.

    `argnums` picks positional arguments, and a tuple of them gives a tuple of gradients. An argument may be nested in
    tuples, lists and dicts; its gradient has the same structure, with zeros where `f` does not depend on it. With
    `has_aux`, `f` returns `(value, extra)` and the new function `(gradient, extra)`.
    """
    both = value_and_grad(f, argnums, has_aux=has_aux)

    @functools.wraps(f, updated=())
    def gradient(*args: P.args, **kwargs: P.kwargs) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def _closes_over(rule: object, value: object) -> bool:
    held = list(getattr(rule, "__defaults__", None) or ())
    for cell in getattr(rule, "__closure__", None) or ():
        with contextlib.suppress(ValueError):
            held.append(cell.cell_contents)
    return any(each is value for each in held)


def _refusing_derivatives(gradients: list[Any], arguments: list[Tensor], name: str) -> list[Any]:
    """The same gradients, with an error in place of the derivative that they have lost."""

    def refuse(cotangents: list[Tensor]) -> list[Any]:
        raise TypeError(
            f"{name}'s gradient rule reuses a result that is not a tensor, so it has no derivative; "
            "convert the result with tapegrad.tensor() before the rule closes over it"
        )

    def guard(gradient: Any) -> Any:
        (marked,) = _core.with_custom_gradient(arguments, [_ops.zeros_like(gradient)], refuse, name)
        return marked + gradient

    return [None if gradient is None else guard(gradient) for gradient in gradients]


def custom_gradient(f: Callable[P, tuple[R, Callable[..., Any]]]) -> Callable[P, R]:
    """Decorate a function that returns its result and the rule that differentiates it.

    The rule takes a cotangent in the structure of the result. It returns the gradient of the only positional argument,
    or a tuple with a gradient or None for each. Keyword arguments are not differentiated.
    """
    name = name_of(f)

    @functools.wraps(f, updated=())
    def with_rule(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = _tree.flatten(args)
        arguments = [_core.fresh(leaf) for leaf in leaves]
        pair = f(*_tree.unflatten(structure, arguments), **kwargs)
        if not (isinstance(pair, tuple) and len(pair) == 2 and callable(pair[1])):
            raise TypeError(f"{name} must return a (result, rule) pair to have a custom gradient")
        results, result_structure = _tree.flatten(pair[0])
        rule, only_one = pair[1], len(args) == 1
        bare_leaf = only_one and structure == (tuple, None, (None,))

        reuses_array = any(_closes_over(rule, x) for x in results if not isinstance(x, Tensor))

        def backward(cotangents: list[Tensor]) -> list[Any]:
            given = rule(_tree.unflatten(result_structure, cotangents))
            if only_one and not (bare_leaf and isinstance(given, tuple)):
                given = (given,)
            gradients = _tree.match(structure, given, f"the result of {name}'s gradient rule", gradients=True)
            return _refusing_derivatives(gradients, arguments, name) if reuses_array else gradients

        return _tree.unflatten(result_structure, _core.with_custom_gradient(arguments, results, backward, name))

    return with_rule
