"""Saving and loading tensors, variables and traced functions."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import IO, TYPE_CHECKING, Any

from tapegrad import _core, _files, _program, _safetensors
from tapegrad._core import Tensor
from tapegrad._graph import Graph
from tapegrad._safetensors import Damage
from tapegrad._tracing import Function
from tapegrad._variable import Variable

if TYPE_CHECKING:
    from tapegrad._core import TensorLike

_FUNCTION = "tapegrad.function"


class FileFormatError(ValueError):
    """A file is truncated or corrupt, or holds what this version of tapegrad cannot read."""


@contextlib.contextmanager
def _reading(file: _files.File) -> Iterator[IO[bytes]]:
    try:
        with _files.reading(file) as source:
            yield source
    except Damage as damage:
        raise FileFormatError(f"{_files.name_of(file)} {damage}") from damage.__cause__


def _check_names(mapping: object, role: str) -> None:
    if not isinstance(mapping, Mapping):
        raise TypeError(f"{role} must be a dict by name, not a {type(mapping).__name__}")
    for name in mapping:
        if not isinstance(name, str):
            raise TypeError(f"the names of {role} must be str, not {name!r}")


def save(tensors: Mapping[str, TensorLike], file: _files.File, *, metadata: Mapping[str, str] | None = None) -> None:
    """Write named tensors, variables or arrays in the safetensors format, to a path or an open binary file.

    A path is replaced atomically: it holds either all of the old file or all of the new one.
    """
    _check_names(tensors, "the tensors")
    _check_names(metadata or {}, "the metadata")
    for key, text in (metadata or {}).items():
        if not isinstance(text, str):
            raise TypeError(f"metadata {key!r} must be str, not {type(text).__name__}")
    converted = {}
    for name, value in tensors.items():
        try:
            converted[name] = _view(value)
        except (TypeError, ValueError, OverflowError) as error:
            raise type(error)(f"cannot save {name!r}: {error}") from None
    _safetensors.write(converted, metadata or {}, file)


def _view(value: Any) -> Tensor:
    import numpy as np

    if type(value) is np.ndarray:
        # A copy of a checkpoint's arrays could double the memory in use.
        with contextlib.suppress(BufferError):
            return _core.from_dlpack(value)
    tensor = _core.operand(value)
    tensor.numpy()
    return tensor


def load(file: _files.File, *, verify: bool = True) -> dict[str, Tensor]:
    """Read the tensors of a safetensors file, from a path or an open binary file.

    A dtype that tapegrad lacks is widened, exactly: narrow floats to float32, and narrow integers to int32 or int64.
    Without `verify`, the checksum that `save` writes is ignored.
    """
    with _reading(file) as source:
        return _safetensors.read(source, verify)[0]


def load_metadata(file: _files.File) -> dict[str, str]:
    """Read only the metadata of a safetensors file. That does not check the rest, or the checksum."""
    with _reading(file) as source:
        return _safetensors.without_checksum(_safetensors.read_header(source)[1])


def restore(variables: Mapping[str, Variable], file: _files.File, *, verify: bool = True) -> None:
    """Assign to each variable the tensor of its name. If one is missing or does not fit, none is assigned."""
    _check_names(variables, "the variables")
    for name, variable in variables.items():
        if not isinstance(variable, Variable):
            raise TypeError(f"cannot restore {name!r}, which is a {type(variable).__name__} and not a Variable")
    with _reading(file) as source:
        tensors = _safetensors.read(source, verify, variables)[0]
    if missing := [name for name in variables if name not in tensors]:
        raise LookupError(f"{_files.name_of(file)} has no tensor named {', '.join(map(repr, missing))}")
    for name, variable in variables.items():
        found = tensors[name]
        if (found.dtype, found.shape) != (variable.dtype, variable.shape):
            raise (ValueError if found.dtype == variable.dtype else TypeError)(
                f"{_files.name_of(file)} has {name!r} as {found.dtype}{found.shape}, "
                f"but the variable is {variable.dtype}{variable.shape}"
            )
    for name, variable in variables.items():
        variable.assign(tensors.pop(name))


def save_function(f: Graph[Any] | Function[Any], file: _files.File) -> None:
    """Write a graph, with its constants and the values of its variables, to a path or an open binary file.

    A `Function` must have just one: from its `input_signature`, or from the only signature that it was called with.
    """
    if not isinstance(f, (Graph, Function)):
        raise TypeError(f"only a traced function can be saved, not a {type(f).__name__}; see tapegrad.function")
    graph = f if isinstance(f, Graph) else f._only_graph()
    document, tensors = _program.to_file(graph._function, graph._arguments, graph._keywords, graph._results)
    _safetensors.write(tensors, {_FUNCTION: json.dumps(document, separators=(",", ":"))}, file)


def load_function(file: _files.File, *, verify: bool = True) -> Graph[Any]:
    """Read what `save_function` wrote. It holds no Python code, and gets new variables: see `Graph.variables`."""
    with _reading(file) as source:
        tensors, metadata = _safetensors.read(source, verify)
        if _FUNCTION not in metadata:
            raise Damage("holds tensors, but no function; read it with tapegrad.load")
        try:
            return Graph(*_program.from_file(json.loads(metadata[_FUNCTION]), tensors))
        except _program.MissingOp as error:
            raise LookupError(f"{_files.name_of(file)}: {error}") from None
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
            raise Damage(f"is corrupt: its function is not valid ({type(error).__name__}: {error})") from error
