"""A small automatic-differentiation runtime: exact gradients and NumPy interchange, without a framework."""

import importlib as _importlib
import typing as _typing

from tapegrad._autodiff import Tape, custom_gradient, grad, value_and_grad
from tapegrad._control import cond, while_loop
from tapegrad._core import Tensor, build_info
from tapegrad._core import version as _version
from tapegrad._counters import Counter, Counts, counters
from tapegrad._elementwise import (
    abs,
    add,
    angle,
    conj,
    div_no_nan,
    divide,
    equal,
    exp,
    greater,
    greater_equal,
    imag,
    less,
    less_equal,
    log,
    log1p,
    make_complex,
    maximum,
    minimum,
    multiply,
    negative,
    not_equal,
    pow,
    real,
    relu,
    sigmoid,
    sqrt,
    subtract,
    tanh,
    where,
)
from tapegrad._graph import Cost, Graph
from tapegrad._ops import (
    bias_add,
    broadcast_to,
    cast,
    check_numerics,
    concat,
    expand_dims,
    gather,
    identity,
    identity_n,
    log_softmax,
    matmul,
    ones_like,
    reshape,
    shape,
    softmax,
    sparse_softmax_cross_entropy,
    stop_gradient,
    transpose,
    zeros_like,
)
from tapegrad._parallel import ParallelDevice
from tapegrad._passes import EditorNode, GraphEditor, pass_names, register_pass
from tapegrad._plugins import get_include, load_plugin
from tapegrad._profile import profile
from tapegrad._reductions import max, mean, sum
from tapegrad._registry import apply_op, op_schemas, register_gradient, register_op
from tapegrad._saving import FileFormatError, load, load_function, load_metadata, restore, save, save_function
from tapegrad._tensor import TensorSpec, from_dlpack, tensor
from tapegrad._tracing import DEFAULT_PASSES, Function, function
from tapegrad._variable import Variable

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
    "DEFAULT_PASSES",
    "Cost",
    "Counter",
    "Counts",
    "EditorNode",
    "FileFormatError",
    "Function",
    "Graph",
    "GraphEditor",
    "ParallelDevice",
    "Tape",
    "Tensor",
    "TensorSpec",
    "Variable",
    "abs",
    "add",
    "angle",
    "apply_op",
    "bias_add",
    "broadcast_to",
    "build_info",
    "cast",
    "check_numerics",
    "concat",
    "cond",
    "conj",
    "counters",
    "custom_gradient",
    "div_no_nan",
    "divide",
    "equal",
    "exp",
    "expand_dims",
    "from_dlpack",
    "function",
    "gather",
    "get_include",
    "grad",
    "greater",
    "greater_equal",
    "identity",
    "identity_n",
    "imag",
    "less",
    "less_equal",
    "load",
    "load_function",
    "load_metadata",
    "load_plugin",
    "log",
    "log1p",
    "log_softmax",
    "make_complex",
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
    "pass_names",
    "pow",
    "profile",
    "real",
    "register_gradient",
    "register_op",
    "register_pass",
    "relu",
    "reshape",
    "restore",
    "save",
    "save_function",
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
    "while_loop",
    "zeros_like",
]
