"""Convolution and pooling of images.

A `stride`, `dilation` or `window` is one number, or one for the height and one for the width. A `padding` is the same,
or (top, bottom, left, right), or "valid" for none, or "same" for as much as keeps `ceil(length / stride)` positions.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from tapegrad._core import Tensor, apply
from tapegrad._manipulation import transpose

if TYPE_CHECKING:
    from tapegrad._core import TensorLike

_Padding: TypeAlias = int | Sequence[int] | Literal["valid", "same"]
_Format: TypeAlias = Literal["NHWC", "NCHW"]
_NAMED_PADDINGS = {"valid": 0, "same": None}


def conv2d(
    x: TensorLike,
    filters: TensorLike,
    stride: int | Sequence[int] = 1,
    padding: _Padding = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    data_format: _Format = "NHWC",
    *,
    name: str | None = None,
) -> Tensor:
    """Slide filters over images, without flipping them, as networks do. Padding is zeros.

    With "NHWC", the filters' axes are (height, width, input channels / groups, output channels). With "NCHW", they are
    (output channels, input channels / groups, height, width).
    """
    if data_format == "NCHW":
        filters = transpose(filters, (2, 3, 1, 0))
    return _slide("conv2d", x, [filters], padding, data_format, name, stride=stride, dilation=dilation, groups=groups)


def max_pool2d(
    x: TensorLike,
    window: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: _Padding = 0,
    data_format: _Format = "NHWC",
    *,
    name: str | None = None,
) -> Tensor:
    """The largest element of each window. The stride is by default the window. Ties share the gradient evenly."""
    stride = window if stride is None else stride
    return _slide("max_pool2d", x, [], padding, data_format, name, window=window, stride=stride)


def avg_pool2d(
    x: TensorLike,
    window: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: _Padding = 0,
    data_format: _Format = "NHWC",
    *,
    name: str | None = None,
) -> Tensor:
    """The mean of each window, in which padding does not count. The stride is by default the window."""
    stride = window if stride is None else stride
    return _slide("avg_pool2d", x, [], padding, data_format, name, window=window, stride=stride)


def _slide(
    op: str,
    x: TensorLike,
    others: list[TensorLike],
    padding: _Padding,
    data_format: str,
    name: str | None,
    **attrs: Any,
) -> Tensor:
    if isinstance(padding, str) and padding not in _NAMED_PADDINGS:
        raise ValueError(f"{op}: the padding must be numbers, 'valid' or 'same', not {padding!r}")
    if data_format not in ("NHWC", "NCHW"):
        raise ValueError(f"{op}: the data format must be 'NHWC' or 'NCHW', not {data_format!r}")
    attrs["padding"] = _NAMED_PADDINGS[padding] if isinstance(padding, str) else padding
    if data_format == "NHWC":
        return apply(op, (x, *others), attrs, name)
    return transpose(apply(op, (transpose(x, (0, 2, 3, 1)), *others), attrs, name), (0, 3, 1, 2))
