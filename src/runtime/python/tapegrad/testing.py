"""Checking gradients against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import tapegrad as tg
from tapegrad import _tree

__all__ = ["GradientMismatch", "check_gradients"]

_Array: TypeAlias = NDArray[Any]
# From float tensors to float tensors, with no nesting.
_Flat: TypeAlias = Callable[..., list[tg.Tensor]]

_COTANGENT_DRAWS = 2
_FLOAT32_TOLERANCE = 1e-4


class GradientMismatch(AssertionError):
    """A gradient differs from what finite differences, or the same gradient in float64, say it is."""


def check_gradients(
    f: Callable[..., Any],
    args: Sequence[Any],
    *,
    order: int = 2,
    engine: str | None = None,
    step: float = 1e-6,
    rtol: float = 1e-5,
    atol: float = 1e-7,
    seed: int = 0,
) -> None:
    """Raise `GradientMismatch` unless the derivatives of `f` at `args` are right, up to `order`.

    Central differences in float64 give the full Jacobian, which each gradient must match under random cotangents. A
    higher order checks the gradient function in the same way. If any argument is float32, the float32 gradients must
    then match the float64 ones to 1e-4 of their largest. With an `engine`, every way of nesting `function` and the
    gradients is checked.

    Arguments and results may be nested in tuples, lists and dicts; those that are not floats are left alone. `f` must
    be smooth within `step` of `args`, and is called twice for each of their elements, so keep them small.
    A complex number counts as two floats.
    """
    if not isinstance(args, (tuple, list)):
        raise TypeError("args must be a list or tuple with an entry for each argument of f")
    if order < 1:
        raise ValueError(f"order must be at least 1, not {order}")
    flat, points, labels = _over_floats(f, args)
    if not points:
        raise ValueError("no argument is a float, so there is no gradient to check")

    rng = np.random.default_rng(seed)
    # The last of the variants is traced whole, if any is; `flat` stays untraced.
    variants = {"eager": flat} if engine is None else {"function": tg.function(flat, engine=engine)}
    for level in range(1, order + 1):
        wide = [x if x.dtype == np.float64 else tg.cast(x, np.float64) for x in points]
        forward = list(variants.values())[-1]
        jacobians, sizes = _jacobians(forward, wide, step)
        variants = {f"grad of {name}": _pullback(variant, len(points)) for name, variant in variants.items()}
        flat = _pullback(flat, len(points))
        if engine is not None:
            variants["function" + " of grad" * level] = tg.function(flat, engine=engine)

        results, wide_results = forward(*points), forward(*wide)
        for _ in range(_COTANGENT_DRAWS):
            # Values that float32 holds exactly serve both precisions.
            draws = [rng.uniform(0.5, 1.5, y.shape) * rng.choice([-1, 1], y.shape) for y in results]
            cotangents = [tg.tensor(np.float32(v), y.dtype) for v, y in zip(draws, results, strict=True)]
            wide_cotangents = [tg.cast(v, y.dtype) for v, y in zip(cotangents, wide_results, strict=True)]
            weights = _as_vector(cotangents)
            # Differences of large values lose this much to rounding, however right the gradient is.
            noise = 8 * np.finfo(np.float64).eps / step * float(np.abs(weights) @ sizes)
            for name, variant in variants.items():
                where = f"order {level} ({name.removesuffix(' of eager')})"
                exact = variant(*wide, *wide_cotangents)
                for label, got, jacobian, x in zip(labels, exact, jacobians, wide, strict=True):
                    expected = (jacobian @ weights).reshape(x.shape)
                    _compare(got.numpy(), expected, rtol, atol + noise, f"{label}, {where}", "finite differences")
                if any(x.dtype == np.float32 for x in points):
                    _compare_precisions(variant(*points, *cotangents), exact, labels, where)
        points = [*points, *cotangents]
        labels = [*labels, *(f"the cotangent of result {i} of order {level}" for i in range(len(cotangents)))]


def _over_floats(f: Callable[..., Any], args: Sequence[Any]) -> tuple[_Flat, list[tg.Tensor], list[str]]:
    """`f` as a flat function of the floats among `args`, those floats, and what to call them."""
    leaves, structure = _tree.flatten(tuple(args))
    # A tape could not tell two uses of one tensor apart.
    tensors = [tg.identity(leaf) for leaf in leaves]
    parts = [_real_parts(x) for x in tensors]

    def flat(*values: tg.Tensor) -> list[tg.Tensor]:
        rest = iter(values)
        changed = [
            x if not own else next(rest) if len(own) == 1 else tg.make_complex(next(rest), next(rest))
            for x, own in zip(tensors, parts, strict=True)
        ]
        results = _tree.flatten(f(*_tree.unflatten(structure, changed)))[0]
        return [part for y in results for part in _real_parts(tg.tensor(y))]

    titles = {0: [], 1: ["input"], 2: ["the real part of input", "the imaginary part of input"]}
    labels = [f"{title} {i}" for i, own in enumerate(parts) for title in titles[len(own)]]
    return flat, [part for own in parts for part in own], labels


def _real_parts(x: tg.Tensor) -> list[tg.Tensor]:
    return [tg.real(x), tg.imag(x)] if x.dtype.kind == "c" else [x] if x.dtype.kind == "f" else []


def _pullback(f: _Flat, arity: int) -> _Flat:
    """The function from `f`'s arguments, and then a cotangent for each of its results, to the arguments' gradients."""

    def pullback(*values: tg.Tensor) -> list[tg.Tensor]:
        points, cotangents = values[:arity], values[arity:]
        with tg.Tape() as tape:
            tape.watch(points)
            results = f(*points)
        gradients = tape.gradient(results, points, cotangents)
        return [tg.zeros_like(x) if dx is None else dx for x, dx in zip(points, gradients, strict=True)]

    return pullback


def _as_vector(tensors: Sequence[tg.Tensor]) -> _Array:
    return np.concatenate([np.empty(0), *(np.asarray(x).ravel() for x in tensors)])


def _jacobians(f: _Flat, points: list[tg.Tensor], step: float) -> tuple[list[_Array], _Array]:
    """For each input, a row per element and a column per element of all results; and those results' magnitudes."""
    centre = _as_vector(f(*points))
    jacobians = []
    for i, point in enumerate(points):
        moved = np.array(point, order="C")
        elements = moved.reshape(-1)
        jacobian = np.empty((elements.size, centre.size))
        for j, value in enumerate(elements.tolist()):
            ends = (value - step * max(1.0, abs(value)), value + step * max(1.0, abs(value)))
            sides = []
            for elements[j] in ends:
                sides.append(_as_vector(f(*points[:i], tg.tensor(moved), *points[i + 1 :])))
            elements[j] = value
            with np.errstate(invalid="ignore"):
                jacobian[j] = (sides[1] - sides[0]) / (ends[1] - ends[0])
        jacobians.append(jacobian)
    return jacobians, np.abs(centre)


def _compare_precisions(narrow: list[tg.Tensor], wide: list[tg.Tensor], labels: list[str], where: str) -> None:
    scale = float(np.abs(_as_vector(wide)).max(initial=1e-2))
    for label, got, expected in zip(labels, narrow, wide, strict=True):
        _compare(got.numpy(), expected.numpy(), 0, _FLOAT32_TOLERANCE * scale, f"{label}, {where}, float32", "float64")


def _compare(got: _Array, expected: _Array, rtol: float, atol: float, subject: str, source: str) -> None:
    if got.shape != expected.shape:
        raise GradientMismatch(f"{subject}: the gradient has shape {got.shape}, not {expected.shape}")
    with np.errstate(invalid="ignore"):
        wrong = ~(np.abs(got - expected) <= atol + rtol * np.abs(expected)) | ~np.isfinite(expected)
    if wrong.any():
        index = tuple(np.argwhere(wrong)[0].tolist())
        raise GradientMismatch(
            f"{subject}: the gradient at index {index} is {got[index]:.9g}, but {expected[index]:.9g} by {source} "
            f"({wrong.sum()} of {wrong.size} elements differ)"
        )
