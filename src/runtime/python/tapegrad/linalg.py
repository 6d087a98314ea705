"""Linear algebra, as in the array API standard. A matrix is the last two axes, and any others are a batch."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import tapegrad as tg
from tapegrad._autodiff import custom_gradient
from tapegrad._contraction import tensordot, vecdot
from tapegrad._core import Tensor, apply, apply_many, operand
from tapegrad._manipulation import matrix_transpose
from tapegrad._ops import matmul
from tapegrad._shapes import along, length_of, rank_of, resolve_axes

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from tapegrad._core import TensorLike

__all__ = [
    "EighResult",
    "QRResult",
    "SVDResult",
    "SlogdetResult",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def cholesky(x: TensorLike, /, *, upper: bool = False, name: str | None = None) -> Tensor:
    """The lower triangular L for which `L @ L.conj().mT` is x's Hermitian part, or else that adjoint of L.

    A matrix that is not positive definite is a ValueError.
    """
    factor = apply("cholesky", (x,), None, name)
    return _adjoint(factor) if upper else factor


def solve(a: TensorLike, b: TensorLike, /, *, name: str | None = None) -> Tensor:
    """The x for which `a @ x` is b. Only a `b` of rank 1 is a vector. A singular matrix is a ValueError."""
    a, b = operand(a), operand(b)
    if rank_of(b, "solve") == 1:
        return tg.squeeze(solve(a, tg.expand_dims(b, -1), name=name), -1)
    if a.dtype != b.dtype or a.dtype.kind not in "fc":
        dtype = tg.result_type(a, b, 1.0)
        a, b = a.astype(dtype), b.astype(dtype)
    return apply("solve", (a, b, *apply_many("lu", (a,), None, name)), None, name)


def solve_triangular(
    a: TensorLike, b: TensorLike, /, *, upper: bool = False, transpose: bool = False, name: str | None = None
) -> Tensor:
    """As `solve`, for the lower or the upper triangle of `a`, or for that triangle's transpose.

    A zero on the diagonal gives infinities or NaN.
    """
    b = operand(b)
    if rank_of(b, "solve_triangular") == 1:
        return tg.squeeze(solve_triangular(a, tg.expand_dims(b, -1), upper=upper, transpose=transpose, name=name), -1)
    return apply("solve_triangular", (a, b), {"upper": upper, "transpose": transpose}, name)


def inv(x: TensorLike, /, *, name: str | None = None) -> Tensor:
    """The inverse. A singular matrix is a ValueError."""
    return apply("inv", (x,), None, name)


def det(x: TensorLike, /, *, name: str | None = None) -> Tensor:
    """The determinant. Its derivatives of every order are right at singular matrices too."""
    return apply("det", (x,), None, name)


def slogdet(x: TensorLike, /, *, name: str | None = None) -> SlogdetResult:
    """The determinant's sign and the logarithm of its size. At a singular matrix, the gradient is a ValueError."""
    return SlogdetResult(*apply_many("slogdet", (x,), None, name))


def eigh(x: TensorLike, /, *, name: str | None = None) -> EighResult:
    """The eigenvalues of x's Hermitian part, rising, and its eigenvectors as columns.

    A gradient through the eigenvectors is NaN where eigenvalues are repeated.
    """
    return EighResult(*apply_many("eigh", (x,), None, name))


def eigvalsh(x: TensorLike, /, *, name: str | None = None) -> Tensor:
    """The eigenvalues of `eigh` alone."""
    return apply("eigvalsh", (x,), None, name)


def qr(x: TensorLike, /, mode: Literal["reduced", "complete"] = "reduced", *, name: str | None = None) -> QRResult:
    """Q with orthonormal columns, and upper triangular R, whose product is x. With "complete", Q is square."""
    if mode not in ("reduced", "complete"):
        raise ValueError(f"qr: the mode must be 'reduced' or 'complete', not {mode!r}")
    q, r = apply_many("qr", (x,), None, name)
    if mode == "complete":
        q = _completed(q)
        r = tg.concat([r, tg.zeros_like(along(operand(x), -2, slice(length_of(r, -2, "qr"), None)), r.dtype)], -2)
    return QRResult(q, r)


def svd(x: TensorLike, /, full_matrices: bool = True, *, name: str | None = None) -> SVDResult:
    """Singular vectors U and Vh and singular values S, falling. Without `full_matrices`, `(U * S) @ Vh` is x.

    A gradient through the vectors is NaN where singular values are repeated.
    """
    u, s, vh = apply_many("svd", (x,), None, name)
    if full_matrices:
        u, vh = _completed(u), vh if _is_square(vh) else matrix_transpose(_completed(matrix_transpose(vh)))
    return SVDResult(u, s, vh)


def svdvals(x: TensorLike, /, *, name: str | None = None) -> Tensor:
    """The singular values of `svd` alone."""
    return apply("svdvals", (x,), None, name)


def matrix_rank(x: TensorLike, /, *, rtol: TensorLike | None = None) -> Tensor:
    """How many singular values exceed `rtol` times the largest. The default is the longer side times epsilon."""
    x = operand(x)
    return tg.count_nonzero(_significant(x, svdvals(x), rtol, "matrix_rank"), -1)


def pinv(x: TensorLike, /, *, rtol: TensorLike | None = None) -> Tensor:
    """The pseudo-inverse, from the singular values that `matrix_rank` counts.

    By default, its derivatives are those among the matrices of that rank. With `rtol`, what is dropped may be large, so
    they are those of the truncated `svd`.
    """
    return _pinv_at_constant_rank(_inexact(x)) if rtol is None else _pinv_by_svd(operand(x), rtol)


def _pinv_by_svd(x: Tensor, rtol: TensorLike | None) -> Tensor:
    u, s, vh = svd(x, full_matrices=False)
    kept = _significant(x, s, rtol, "pinv")
    return _adjoint((u * tg.expand_dims(tg.where(kept, 1 / tg.where(kept, s, 1), 0), -2)) @ vh)


@custom_gradient
def _pinv_at_constant_rank(x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    y = _pinv_by_svd(x, None)

    def rule(cotangent: Tensor) -> Tensor:
        # Golub and Pereyra's derivative, which needs no gaps between the singular values.
        y_adjoint, turned = _adjoint(y), _adjoint(cotangent)
        left, right = turned @ (y @ y_adjoint), y_adjoint @ (y @ turned)
        return left - x @ (y @ left) + right - right @ y @ x - y_adjoint @ cotangent @ y_adjoint

    return y, rule


def matrix_power(x: TensorLike, n: int, /) -> Tensor:
    """The product of `n` factors x, or of `-n` factors `inv(x)`."""
    x, n = operand(x), operator.index(n)
    if length_of(x, -1, "matrix_power") != length_of(x, -2, "matrix_power"):
        raise ValueError(f"matrix_power: the matrices must be square, unlike in {x.shape}")
    if n == 0:
        return tg.full_like(x, tg.eye(x.shape[-1]))
    result = base = inv(x) if n < 0 else tg.identity(x)
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def diagonal(x: TensorLike, /, *, offset: int = 0, name: str | None = None) -> Tensor:
    """One diagonal of each matrix: above the main one if `offset` is positive."""
    return apply("diagonal", (x,), {"offset": offset}, name)


def trace(x: TensorLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sum of one diagonal of each matrix."""
    return tg.sum(diagonal(x, offset=offset), -1, dtype=dtype)


def outer(a: TensorLike, b: TensorLike, /) -> Tensor:
    """The matrix of the products of two vectors' elements."""
    a, b = operand(a), operand(b)
    if (rank_of(a, "outer"), rank_of(b, "outer")) != (1, 1):
        raise ValueError(f"outer: a and b must be vectors, not of shapes {a.shape} and {b.shape}")
    return tg.expand_dims(a, -1) * b


def cross(a: TensorLike, b: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The cross product of the vectors of length 3 along `axis`. The other axes broadcast."""
    a, b = operand(a), operand(b)
    if (length_of(a, axis, "cross"), length_of(b, axis, "cross")) != (3, 3):
        raise ValueError(f"cross: axis {axis} must have length 3, unlike in {a.shape} and {b.shape}")
    p, q = tg.unstack(a, axis=axis), tg.unstack(b, axis=axis)
    return tg.stack([p[i - 2] * q[i - 1] - p[i - 1] * q[i - 2] for i in range(3)], axis)


def vector_norm(
    x: TensorLike, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` over `axis`, or over all axes. Its gradient at zero is zero.

    An `ord` of `inf` or `-inf` gives the largest or smallest size, and 0 counts the elements that are not zero.
    """
    if isinstance(ord, str):
        raise ValueError(f"vector_norm: ord must be a number, not {ord!r}")
    if ord == 2:
        return apply("euclidean_norm", (x,), {"axis": axis, "keepdims": keepdims}, None)
    sizes = abs(_inexact(x))
    if ord == 0:
        return tg.count_nonzero(sizes, axis, keepdims=keepdims).astype(sizes.dtype)
    if ord == 1 or (sizes.size == 0 and ord > 0):
        return tg.sum(sizes, axis, keepdims=keepdims)
    extreme = tg.max if ord > 0 else tg.min
    if math.isinf(ord):
        return extreme(sizes, axis, keepdims=keepdims)
    # Dividing by the element that counts most keeps the powers in range. Where that is 0 or infinite, it is the norm.
    scale = tg.stop_gradient(extreme(sizes, axis, keepdims=True))
    regular = (scale > 0) & (scale < math.inf)
    ratios = tg.where(regular, sizes, 1) / tg.where(regular, scale, 1)
    norms = scale * tg.sum(ratios**ord, axis, keepdims=True) ** (1 / ord)
    return norms if keepdims else tg.sum(norms, axis)


def matrix_norm(x: TensorLike, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] = "fro") -> Tensor:
    """Frobenius's norm, the nuclear norm, or the operator norm 1, 2 or `inf`; negated, those take a minimum."""
    if ord == "fro":
        return vector_norm(x, axis=(-2, -1), keepdims=keepdims)
    if ord in ("nuc", 2, -2):
        parts = svdvals(x)
    elif ord in (1, -1, math.inf, -math.inf):
        parts = vector_norm(x, axis=-2 if ord in (1, -1) else -1, ord=1)
    else:
        raise ValueError(f"matrix_norm: ord must be 'fro', 'nuc', or plus or minus 1, 2 or inf, not {ord!r}")
    norms = vector_norm(parts, axis=-1, ord=1 if isinstance(ord, str) else ord * math.inf)
    return tg.expand_dims(norms, (-2, -1)) if keepdims else norms


def norm(
    x: TensorLike,
    ord: float | Literal["fro", "nuc"] | None = None,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
) -> Tensor:
    """As `numpy.linalg.norm`: `vector_norm` over one axis, `matrix_norm` over two, and by default Euclid's over all."""
    if ord is None:
        return vector_norm(x, axis=axis, keepdims=keepdims)
    x = operand(x)
    axes = resolve_axes(range(rank_of(x, "norm")) if axis is None else axis, rank_of(x, "norm"), "norm")
    if len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"norm: ord={ord!r} is not defined over {len(axes)} axes")
    norms = matrix_norm(tg.moveaxis(x, axes, (-2, -1)), ord=ord)
    return tg.expand_dims(norms, axes) if keepdims else norms


def _inexact(x: TensorLike) -> Tensor:
    x = operand(x)
    return x if x.dtype.kind in "fc" else x.astype("float64")


def _adjoint(x: Tensor) -> Tensor:
    return matrix_transpose(tg.conj(x) if x.dtype.kind == "c" else x)


def _is_square(x: Tensor) -> bool:
    return x.ndim is not None and x.shape[-1] == x.shape[-2] is not None


def _completed(basis: Tensor) -> Tensor:
    return basis if _is_square(basis) else tg.concat([basis, apply_many("complete_basis", (basis,), None, None)[1]], -1)


def _significant(x: Tensor, values: Tensor, rtol: TensorLike | None, function: str) -> Tensor:
    if rtol is None:
        rtol = max(length_of(x, -1, function), length_of(x, -2, function)) * tg.finfo(values).eps
    return values > values[..., :1] * tg.expand_dims(tg.cast(rtol, values.dtype), -1)
