"""A small automatic-differentiation runtime: exact gradients and NumPy interchange, without a framework."""

import importlib as _importlib
import typing as _typing

from tapegrad._autodiff import Tape, custom_gradient, grad, value_and_grad
from tapegrad._core import Tensor, build_info
from tapegrad._core import version as _version
from tapegrad._ops import (
    abs,
    add,
    bias_add,
    broadcast_to,
    cast,
    check_numerics,
    concat,
    div_no_nan,
    divide,
    equal,
    exp,
    expand_dims,
    gather,
    greater,
    greater_equal,
    identity,
    identity_n,
    less,
    less_equal,
    log,
    log1p,
    log_softmax,
    matmul,
    max,
    maximum,
    mean,
    minimum,
    multiply,
    negative,
    not_equal,
    ones_like,
    pow,
    relu,
    reshape,
    shape,
    sigmoid,
    softmax,
    sparse_softmax_cross_entropy,
    sqrt,
    stop_gradient,
    subtract,
    sum,
    tanh,
    transpose,
    where,
    zeros_like,
)
from tapegrad._registry import apply_op, op_schemas, register_gradient, register_op
from tapegrad._tensor import TensorSpec, from_dlpack, tensor
from tapegrad._tracing import Function, Graph, function

__version__ = _version

if _typing.TYPE_CHECKING:
    from tapegrad import testing as testing
else:

    def __getattr__(name: str) -> object:
        # It imports NumPy, which takes longer than all of tapegrad.
        if name == "testing":
            return _importlib.import_module("tapegrad.testing")
        raise AttributeError(f"module 'tapegrad' has no attribute {name!r}")


__all__ = [
    "Function",
    "Graph",
    "Tape",
    "Tensor",
    "TensorSpec",
    "abs",
    "add",
    "apply_op",
    "bias_add",
    "broadcast_to",
    "build_info",
    "cast",
    "check_numerics",
    "concat",
    "custom_gradient",
    "div_no_nan",
    "divide",
    "equal",
    "exp",
    "expand_dims",
    "from_dlpack",
    "function",
    "gather",
    "grad",
    "greater",
    "greater_equal",
    "identity",
    "identity_n",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log_softmax",
    "matmul",
    "max",
    "maximum",
    "mean",
    "minimum",
    "multiply",
    "negative",
    "not_equal",
    "ones_like",
    "op_schemas",
    "pow",
    "register_gradient",
    "register_op",
    "relu",
    "reshape",
    "shape",
    "sigmoid",
    "softmax",
    "sparse_softmax_cross_entropy",
    "sqrt",
    "stop_gradient",
    "subtract",
    "sum",
    "tanh",
    "tensor",
    "transpose",
    "value_and_grad",
    "where",
    "zeros_like",
]
