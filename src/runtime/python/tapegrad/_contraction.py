"""Sums of products over labelled axes, planned as transpositions and matrix products."""

from __future__ import annotations

import collections
import functools
import itertools
import math
import operator
import re
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from tapegrad._core import Tensor, apply, operand
from tapegrad._dtypes import result_type
from tapegrad._elementwise import conj
from tapegrad._manipulation import expand_dims, moveaxis, squeeze, transpose
from tapegrad._ops import identity, matmul
from tapegrad._reductions import sum
from tapegrad._shapes import rank_of, reshape_partly_known, resolve_axes

if TYPE_CHECKING:
    from tapegrad._core import TensorLike

_Labels: TypeAlias = tuple[Hashable, ...]
_Shape: TypeAlias = tuple[int | None, ...]
# What an unknown length counts as, when the order of the products is chosen.
_TYPICAL_LENGTH = 100


def einsum(subscripts: str, /, *operands: TensorLike) -> Tensor:
    """The sum of products that Einstein's notation describes, as `numpy.einsum`: "ij,jk->ik" multiplies matrices.

    The operands are multiplied two at a time, in the order that keeps the intermediate results small.
    """
    if not isinstance(subscripts, str):
        raise TypeError(f"einsum: the subscripts must be str, not {type(subscripts).__name__}")
    xs = list(map(operand, operands))
    inputs, output = _parse(subscripts, tuple(rank_of(x, "einsum") for x in xs))
    return _contract("einsum", xs, inputs, output)


def tensordot(a: TensorLike, b: TensorLike, /, axes: int | Sequence[int | Sequence[int]] = 2) -> Tensor:
    """The sum of products over a's last and b's first `axes` axes, or over a pair of lists of axes."""
    a, b = operand(a), operand(b)
    if not isinstance(axes, Sequence):
        if operator.index(axes) < 0:
            raise ValueError(f"tensordot: the number of axes cannot be {axes}")
        axes = range(-axes, 0), range(axes)
    of_a, of_b = (
        resolve_axes(each, rank_of(x, "tensordot"), "tensordot") for each, x in zip(axes, (a, b), strict=True)
    )
    lengths = [[x.shape[axis] for axis in each] for each, x in ((of_a, a), (of_b, b))]
    if len(of_a) != len(of_b) or any(m != n and None not in (m, n) for m, n in zip(*lengths, strict=True)):
        raise ValueError(f"tensordot: the axes to sum over differ in their lengths: {lengths[0]} and {lengths[1]}")
    shared = dict(zip(of_b, of_a, strict=True))
    left, right = tuple(range(a.ndim)), tuple(shared.get(axis, a.ndim + axis) for axis in range(b.ndim))
    return _contract("tensordot", [a, b], (left, right), tuple(label for label in left + right if label not in of_a))


def dot(a: TensorLike, b: TensorLike, /) -> Tensor:
    """As `numpy.dot`: the sum of products over a's last axis and b's last but one, or the product with a scalar."""
    a, b = operand(a), operand(b)
    if 0 in (rank_of(a, "dot"), rank_of(b, "dot")):
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


def vecdot(a: TensorLike, b: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The sum of `conj(a) * b` along `axis`. The other axes broadcast."""
    a, b = (operand(x) if axis == -1 else moveaxis(x, axis, -1) for x in (a, b))
    if 0 in (a.ndim, b.ndim):
        raise ValueError("vecdot: a scalar has no axis to sum over")
    return squeeze(matmul(expand_dims(conj(a) if a.dtype.kind == "c" else a, -2), expand_dims(b, -1)), (-2, -1))


def _contract(function: str, xs: list[Tensor], inputs: tuple[_Labels, ...], output: _Labels) -> Tensor:
    if any(x.dtype != xs[0].dtype for x in xs):
        # A sum over one operand's own axes must not be made in a narrower dtype than the product's.
        xs = [x.astype(result_type(*xs)) for x in xs]
    return _plan(function, inputs, tuple(x.shape for x in xs), output)(xs)


@functools.lru_cache(256)
def _parse(subscripts: str, ranks: tuple[int, ...]) -> tuple[tuple[_Labels, ...], _Labels]:
    """The axes that an ellipsis stands for are numbered from the end, so that they line up as in broadcasting."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks):
        raise ValueError(f"einsum: {subscripts!r} is for {len(terms)} operands, not {len(ranks)}")

    def labels(term: str, unnamed: int) -> _Labels:
        if not (match := re.fullmatch(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)", term)):
            raise ValueError(f"einsum: {term!r} in {subscripts!r} must be letters, with at most one '...'")
        return (*match[1], *(range(-unnamed, 0) if match[2] else ()), *match[3])

    unnamed = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    inputs = tuple(map(labels, terms, unnamed))
    for term, each, rank in zip(terms, inputs, ranks, strict=True):
        if len(each) != rank:
            raise ValueError(f"einsum: {term!r} in {subscripts!r} does not fit an operand of rank {rank}")
    once = sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1)
    output = labels(right if arrow else "".join(["...", *once]), max(unnamed))
    if len(set(output)) < len(output) or not set(output) <= set(itertools.chain(*inputs)):
        raise ValueError(f"einsum: each letter of the result in {subscripts!r} must occur once, and in an operand")
    if max(unnamed) > 0 and -1 not in output:
        raise ValueError(f"einsum: the result in {subscripts!r} needs a '...' for the axes that have no letter")
    return inputs, output


class _Term:
    """An operand or an intermediate result: what its axes are, and how to compute it from the operands."""

    def __init__(self, labels: Sequence[Hashable], compute: Callable[[Sequence[Tensor]], Tensor]) -> None:
        self.labels, self.compute = list(labels), compute

    def then(self, step: Callable[..., Tensor], *args: Any) -> None:
        before = self.compute
        self.compute = lambda xs: step(before(xs), *args)

    def remove(self, step: Callable[..., Tensor], axes: list[int]) -> None:
        if axes:
            self.then(step, axes)
            self.labels = [label for axis, label in enumerate(self.labels) if axis not in axes]

    def arrange(self, labels: Sequence[Hashable]) -> None:
        if self.labels != list(labels):
            self.then(transpose, [self.labels.index(label) for label in labels])
            self.labels = list(labels)


@functools.lru_cache(256)
def _plan(
    function: str, inputs: tuple[_Labels, ...], shapes: tuple[_Shape, ...], output: _Labels
) -> Callable[[Sequence[Tensor]], Tensor]:
    planner = _Planner(function, inputs, shapes, output)
    terms = [planner.simplified(i, *each) for i, each in enumerate(zip(inputs, shapes, strict=True))]
    for term in terms:
        wanted = planner.wanted(terms, term)
        term.remove(_sum_in_dtype, [axis for axis, label in enumerate(term.labels) if label not in wanted])
    while len(terms) > 1:
        a, b = min(itertools.combinations(terms, 2), key=lambda pair: planner.cost(terms, *pair))
        terms = [*(term for term in terms if term not in (a, b)), planner.product(a, b, planner.wanted(terms, a, b))]
    terms[0].arrange(output)
    if inputs == (output,):
        terms[0].then(identity)
    return terms[0].compute


class _Planner:
    def __init__(self, function: str, inputs: Sequence[_Labels], shapes: Sequence[_Shape], output: _Labels) -> None:
        self.function, self.output = function, output
        seen = collections.defaultdict(set)
        for labels, shape in zip(inputs, shapes, strict=True):
            for label, length in zip(labels, shape, strict=True):
                seen[label].add(length)
        self.lengths: dict[Hashable, int | None] = {}
        for label, lengths in seen.items():
            if len(known := lengths - {1, None}) > 1:
                subject = f"axis {label!r}" if isinstance(label, str) else "an axis of '...'"
                raise ValueError(f"{function}: the operands disagree on the length of {subject}: {list(shapes)}")
            self.lengths[label] = known.pop() if known else None if None in lengths else 1

    def simplified(self, i: int, labels: _Labels, shape: _Shape) -> _Term:
        """Operand `i` with no label twice, and without the axes that it is to broadcast along."""
        term, lengths = _Term(labels, operator.itemgetter(i)), dict(zip(labels, shape, strict=True))
        if any(length != lengths[label] for label, length in zip(labels, shape, strict=True)):
            raise ValueError(f"{self.function}: the axes of one letter must have one length, unlike in {shape}")
        for label in lengths:
            while len(axes := [axis for axis, each in enumerate(term.labels) if each == label][:2]) == 2:
                term.remove(_diagonal, axes)
                term.labels.append(label)
        stretched = [axis for axis, label in enumerate(term.labels) if lengths[label] == 1 != self.lengths[label]]
        if self.function == "einsum":
            term.remove(squeeze, stretched)
        return term

    def wanted(self, terms: Sequence[_Term], *ignored: _Term) -> set[Hashable]:
        return set(self.output).union(*(term.labels for term in terms if term not in ignored))

    def size(self, labels: Sequence[Hashable] | set[Hashable]) -> int:
        return math.prod(_TYPICAL_LENGTH if (length := self.lengths[label]) is None else length for label in labels)

    def cost(self, terms: Sequence[_Term], a: _Term, b: _Term) -> tuple[bool, int, int]:
        labels = {*a.labels, *b.labels}
        growth = self.size(labels & self.wanted(terms, a, b)) - self.size(a.labels) - self.size(b.labels)
        return set(a.labels).isdisjoint(b.labels), growth, self.size(labels)

    def product(self, a: _Term, b: _Term, wanted: set[Hashable]) -> _Term:
        # The larger operand's order is kept, since it would cost the more to transpose.
        shared = [label for label in max(a.labels, b.labels, key=self.size) if label in a.labels and label in b.labels]
        batch, summed = (
            [label for label in shared if label in wanted],
            [label for label in shared if label not in wanted],
        )
        rows, columns = ([label for label in term.labels if label not in shared] for term in (a, b))
        if not summed:
            return self.multiplied(a, b, sorted(batch + rows + columns, key=lambda it: (*self.output, it).index(it)))
        if not rows and not columns and shared != batch + summed and None not in map(self.lengths.get, summed):
            # Transposing both operands would cost more than their product does.
            result = self.multiplied(a, b, shared)
            result.remove(_sum_in_dtype, list(map(shared.index, summed)))
            return result
        if not batch and len(summed) == 1 and len(rows) <= 1 and len(columns) <= 1 and not (rows and columns):
            flips = a.labels[-1:] != summed, b.labels[:1] != summed
            return _Term(rows + columns, lambda xs: matmul(a.compute(xs), b.compute(xs), *flips))
        if rows and columns and self.output[-1:] == (rows[-1],):
            a, b, rows, columns = b, a, columns, rows
        flip_a, flip_b = self.as_matrices(a, batch, rows, summed), self.as_matrices(b, batch, summed, columns)
        result = _Term(batch + rows + columns, lambda xs: matmul(a.compute(xs), b.compute(xs), flip_a, flip_b))
        if len(rows) > 1 or len(columns) > 1:
            result.then(reshape_partly_known, [self.lengths[label] for label in result.labels], self.function)
        elif not (rows and columns):
            result.then(squeeze, [axis for axis, labels in ((-2, rows), (-1, columns)) if not labels])
        return result

    def multiplied(self, a: _Term, b: _Term, labels: list[Hashable]) -> _Term:
        for term in (a, b):
            term.arrange([label for label in labels if label in term.labels])
            if missing := [axis for axis, label in enumerate(labels) if label not in term.labels]:
                term.then(expand_dims, missing)
        return _Term(labels, lambda xs: a.compute(xs) * b.compute(xs))

    def as_matrices(self, term: _Term, batch: list[Hashable], *sides: list[Hashable]) -> bool:
        """Gives the term one axis for each of two groups of labels. Returns whether those are in the other order."""
        flipped = term.labels == batch + sides[1] + sides[0] and all(sides)
        first, second = sides[::-1] if flipped else sides
        term.arrange(batch + first + second)
        if len(first) > 1 or len(second) > 1:
            groups = [*([label] for label in batch), first, second]
            shape = [None if None in map(self.lengths.get, group) else self.size(group) for group in groups]
            term.then(reshape_partly_known, shape, self.function)
        elif not (first and second):
            term.then(expand_dims, -1 if first else -2)
        return flipped


def _diagonal(x: Tensor, axes: list[int]) -> Tensor:
    last = [x.ndim - 2, x.ndim - 1]
    return apply("diagonal", (x if axes == last else moveaxis(x, axes, last),), None, None)


def _sum_in_dtype(x: Tensor, axes: list[int]) -> Tensor:
    return sum(x, axes).astype(x.dtype)
