"""Derivatives of functions with more than one result, from backward passes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

from tapegrad import _core, _creation, _manipulation, _ops, _tree
from tapegrad._autodiff import Tape, Transformed, _as_source, name_of
from tapegrad._core import Tensor

P = ParamSpec("P")


def _results(result: Any, name: str) -> tuple[list[Tensor], _tree.Structure]:
    leaves, structure = _tree.flatten(result, lambda leaf: leaf is not None)
    for leaf in leaves:
        if not _tree.is_numeric(leaf):
            raise TypeError(f"{name} must return tensors to be differentiated, not a {type(leaf).__name__}")
    return [_core.gathered(_ops.identity(leaf)) for leaf in leaves], structure


def _blocks(tape: Tape, y: Tensor, sources: list[Tensor], name: str) -> list[Tensor]:
    """The derivative of one result by each source."""
    import numpy as np

    if y.dtype.kind != "f":
        hint = "; return its real and imaginary parts" if y.dtype.kind == "c" else ""
        raise TypeError(f"{name} must return floats to have a Jacobian, not {y.dtype}{hint}")
    if any(x.size is None for x in (y, *sources)):
        raise ValueError(f"the Jacobian of {name} needs known shapes; jvp and grad do not")
    rows = []
    for i in range(y.size):
        seed = np.zeros(y.shape, y.dtype)
        seed.flat[i] = 1
        rows.append(tape.gradient(y, sources, seed))

    def block(j: int, x: Tensor) -> Tensor:
        if not rows or rows[0][j] is None:
            return _core.tensor(np.zeros((*y.shape, *x.shape), x.dtype), None)
        return _manipulation.reshape(
            _manipulation.concat([_manipulation.reshape(row[j], math.prod(x.shape)) for row in rows]), y.shape + x.shape
        )

    return [block(j, x) for j, x in enumerate(sources)]


class _Jacobian(Transformed):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        sources, structure, arguments = self._separate(args)
        with Tape(persistent=True) as tape:
            tape.watch(sources)
            result, extra = self._split(self.__wrapped__(*arguments, **kwargs))
            results, layout = _results(result, self._name)
        blocks = [self._arrange(structure, _blocks(tape, y, sources, self._name)) for y in results]
        found = _tree.unflatten(layout, blocks)
        return (found, extra) if self._has_aux else found


class _Hessian(_Jacobian):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        first = _Jacobian(self.__wrapped__, self._argnums, self._has_aux)
        return _Jacobian(first, self._argnums, self._has_aux)(*args, **kwargs)


def jacobian(f: Callable[P, Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False) -> Callable[P, Any]:
    """Make the function that gives the derivative of each element of `f`'s result by each element of an argument.

    Its shape is the result's and then the argument's. If either is nested, the result's structure holds the
    argument's. It takes a backward pass for each element of the result. `argnums` and `has_aux` are as for `grad`.
    """
    return _Jacobian(f, argnums, has_aux)


def hessian(f: Callable[P, Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False) -> Callable[P, Any]:
    """Make the function that gives the second derivatives of `f`: the `jacobian` of its `jacobian`."""
    return _Hessian(f, argnums, has_aux)


def jvp(f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """The pair of `f(*primals)` and its derivative in the direction `tangents`, which are shaped like `primals`.

    It takes two backward passes, whatever the sizes. A result that is not a float has a tangent of zeros.
    """
    name = name_of(f)
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise TypeError(f"jvp takes the primals and the tangents as tuples, with an item for each argument of {name}")
    leaves, structure = _tree.flatten(tuple(primals), lambda leaf: leaf is not None)
    sources = [_as_source(leaf, name) for leaf in leaves]
    directions = [_core.operand(leaf) for leaf in _tree.match(structure, tangents, "tangents")]
    for i, (x, direction) in enumerate(zip(sources, directions, strict=True)):
        if x.size is not None and direction.size is not None and x.shape != direction.shape:
            raise ValueError(f"tangent {i} has the shape {direction.shape}, but its primal has {x.shape}")
        if direction.dtype.kind == "c" != x.dtype.kind:
            raise TypeError(f"tangent {i} is {direction.dtype}, but its primal is {x.dtype}")
    with Tape() as tape:
        tape.watch(sources)
        results, layout = _results(f(*_tree.unflatten(structure, sources)), name)
    # The backward pass is linear in its cotangents, so its own backward pass runs the same way as `f`.
    cotangents = [_creation.zeros_like(y) for y in results]
    with Tape() as transposed:
        transposed.watch(cotangents)
        gradients = tape.gradient(results, sources, cotangents)
    connected = [i for i, gradient in enumerate(gradients) if gradient is not None]
    found = transposed.gradient([gradients[i] for i in connected], cotangents, [directions[i] for i in connected])
    changes = [_creation.zeros_like(y) if dy is None else dy for y, dy in zip(results, found, strict=True)]
    return _tree.unflatten(layout, results), _tree.unflatten(layout, changes)
