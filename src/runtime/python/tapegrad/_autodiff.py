"""Tapes, and the transformations that are built on them."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from tapegrad import _core, _creation, _manipulation, _ops, _tree
from tapegrad._core import Tensor
from tapegrad._reads import Inlet, Outlet
from tapegrad._variable import Variable

P = ParamSpec("P")
R = TypeVar("R")


def name_of(f: object) -> str:
    if not callable(f):
        raise TypeError(f"expected a function, not a {type(f).__name__}")
    return str(getattr(f, "__name__", type(f).__name__))


def _tensors_in(tree: Any, role: str) -> tuple[list[Tensor | Variable], _tree.Structure]:
    leaves, structure = _tree.flatten(tree, lambda leaf: leaf is not None)
    for leaf in leaves:
        if not isinstance(leaf, (Tensor, Variable)):
            raise TypeError(f"{role} must be tensors, not a {type(leaf).__name__}; convert it with tapegrad.tensor()")
    return leaves, structure


class Tape:
    """Inside `with`, records the ops that depend on watched tensors.

    A tape gives one gradient and frees what it recorded, unless it is `persistent`.
    """

    __slots__ = ("_tape",)

    def __init__(self, persistent: bool = False) -> None:
        self._tape = _core.Tape(bool(persistent))

    def __enter__(self) -> Tape:
        self._tape.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._tape.stop()

    def watch(self, *tensors: Any) -> None:
        """Track these tensors and variables, which may be nested in tuples, lists and dicts, from now on."""
        for leaf in _tensors_in(tensors, "what a tape watches")[0]:
            self._tape.watch(leaf)

    def gradient(self, target: Any, sources: Any, output_gradients: Any = None) -> Any:
        """The gradient of the sum of `target`, weighted by `output_gradients`, in the structure of `sources`.

        A source that the target does not depend on, or that is not a float, gets None.
        """
        targets, target_structure = _tensors_in(target, "targets")
        leaves, structure = _tensors_in(sources, "sources")
        seeds = _tree.match(target_structure, output_gradients, "output_gradients", gradients=True)
        return _tree.unflatten(structure, self._tape.gradient(targets, seeds, leaves))


def _positions(argnums: tuple[int, ...], count: int, name: str) -> list[int]:
    if argnums == (0,) and count:
        return [0]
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
    return result if result.shape == () else _manipulation.reshape(result, ())


class Transformed:
    """A derivative of a function. It is an object and not a closure, so that it pickles where that function does."""

    __wrapped__: Callable[..., Any]

    def __init__(self, f: Callable[..., Any], argnums: int | tuple[int, ...], has_aux: bool) -> None:
        self._name = name_of(f)
        self._wanted = tuple(argnums) if isinstance(argnums, (tuple, list)) else (argnums,)
        if not all(type(argnum) is int for argnum in self._wanted):
            raise TypeError(f"argnums must be an int or a tuple of ints, not {argnums!r}")
        self._argnums, self._has_aux = argnums, has_aux
        self.__name__ = self._name
        functools.update_wrapper(self, f, updated=())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def _separate(self, args: tuple[Any, ...]) -> tuple[list[Tensor], _tree.Structure, list[Any]]:
        """The tensors to differentiate by, their structure, and the arguments with those in place."""
        positions = _positions(self._wanted, len(args), self._name)
        leaves, structure = _tree.flatten(tuple([args[i] for i in positions]), lambda leaf: leaf is not None)
        sources = [_as_source(leaf, self._name) for leaf in leaves]
        arguments = list(args)
        for position, argument in zip(positions, _tree.unflatten(structure, sources), strict=True):
            arguments[position] = argument
        return sources, structure, arguments

    def _split(self, result: Any) -> tuple[Any, Any]:
        if self._has_aux and not (isinstance(result, (tuple, list)) and len(result) == 2):
            raise TypeError(f"with has_aux=True, {self._name} must return a (value, extra) pair")
        return (result[0], result[1]) if self._has_aux else (result, None)

    def _arrange(self, structure: _tree.Structure, derivatives: list[Tensor]) -> Any:
        arranged = _tree.unflatten(structure, derivatives)
        return arranged[0] if isinstance(self._argnums, int) else arranged

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # Another process may have another main script.
        name = global_name(self) if self.__module__ != "__main__" else None
        return name or (type(self), (self.__wrapped__, self._argnums, self._has_aux))


def global_name(f: Any) -> str | None:
    """The name that `f` can be imported by, as it can if it has decorated a function of a module."""
    found: object = sys.modules.get(f.__module__)
    for part in (name := str(getattr(f, "__qualname__", ""))).split("."):
        found = getattr(found, part, None)
    return name if found is f else None


class _ValueAndGradient(Transformed):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._differentiate(args, kwargs)

    def _differentiate(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        sources, structure, arguments = self._separate(args)
        tape = _core.Tape(False)
        tape.start()
        try:
            for source in sources:
                tape.watch(source)
            result, extra = self._split(self.__wrapped__(*arguments, **kwargs))
            value = _as_objective(result, self._name)
        finally:
            tape.stop()
        found = tape.gradient([value], [None], sources)
        gradients = [_creation.zeros_like(x) if dx is None else dx for x, dx in zip(sources, found, strict=True)]
        return (value, extra) if self._has_aux else value, self._arrange(structure, gradients)


class _Gradient(_ValueAndGradient):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        value, gradients = self._differentiate(args, kwargs)
        return (gradients, value[1]) if self._has_aux else gradients


def value_and_grad(
    f: Callable[P, Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False
) -> Callable[P, tuple[Any, Any]]:
    """As `grad`, but the new function returns the pair of `f`'s result and the gradient."""
    return _ValueAndGradient(f, argnums, has_aux)


def grad(f: Callable[P, Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False) -> Callable[P, Any]:
    """Make the function that gives the gradient of `f`, which returns a float scalar.

    `argnums` picks positional arguments, and a tuple of them gives a tuple of gradients. An argument may be nested in
    tuples, lists and dicts; its gradient has the same structure, with zeros where `f` does not depend on it. With
    `has_aux`, `f` returns `(value, extra)` and the new function `(gradient, extra)`.
    """
    return _Gradient(f, argnums, has_aux)


def _closes_over(rule: object, value: object) -> bool:
    """Pickles of version 1 hold the code of `custom_gradient`, which names these two. The core now does their work."""
    return False


_refusing_derivatives = _closes_over


def custom_gradient(f: Callable[P, tuple[R, Callable[..., Any]]]) -> Callable[P, R]:
    """Decorate a function that returns its result and the rule that differentiates it.

    The rule takes a cotangent in the structure of the result. It returns the gradient of the only positional argument,
    or a tuple with a gradient or None for each. Keyword arguments are not differentiated.
    """
    name, inlet = name_of(f), Inlet(f)

    @functools.wraps(f, updated=())
    def with_rule(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = _tree.flatten(args)
        objects = [*_tree.constants(structure), *kwargs.values()]
        stamp = inlet.stamp(objects, sys._getframe(1).f_code.co_consts) if _core.first_open_read() else 0
        outlet = Outlet(f, *objects)
        pair, arguments, reads = _core.call_custom(
            lambda own: f(*_tree.unflatten(structure, own), **kwargs), leaves, name, outlet.before_reading
        )
        if not (isinstance(pair, tuple) and len(pair) == 2 and callable(pair[1])):
            raise TypeError(f"{name} must return a (result, rule) pair to have a custom gradient")
        results, result_structure = _tree.flatten(pair[0])
        rule, only_one = pair[1], len(args) == 1
        bare_leaf = only_one and structure == (tuple, None, (None,))

        def backward(cotangents: list[Tensor]) -> list[Any]:
            given = rule(_tree.unflatten(result_structure, cotangents))
            if only_one and not (bare_leaf and isinstance(given, tuple)):
                given = (given,)
            return _tree.match(structure, given, f"the result of {name}'s gradient rule", gradients=True)

        if reads.since and outlet.has_leaked(list(_tree.constants(result_structure)), reads.since):
            reads.pass_on()
        outputs = _core.with_custom_gradient(arguments, results, backward, name, reads, stamp)
        return _tree.unflatten(result_structure, outputs)

    return with_rule
