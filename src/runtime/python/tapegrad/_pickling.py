"""How tensors, graphs and traced functions pickle. Pickles name the functions here, so those names are a format."""

from __future__ import annotations

import contextlib
import copyreg
import importlib
import io
import pickle
from collections.abc import Callable, Hashable
from typing import Any

from tapegrad import _core, _program, _tree
from tapegrad._autodiff import global_name
from tapegrad._core import Tensor
from tapegrad._graph import Graph
from tapegrad._safetensors import Damage
from tapegrad._tracing import Function
from tapegrad._variable import Variable

# All that pickle raises for an object that it cannot handle.
_REFUSALS = (pickle.PickleError, TypeError, AttributeError, ValueError, RuntimeError)


def _check(version: int) -> None:
    try:
        _program.check_version(version)
    except Damage as damage:
        raise pickle.UnpicklingError(f"the pickle {damage}") from None


def reduce_tensor(tensor: Tensor) -> tuple[Any, ...]:
    if devices := _core.devices_of(tensor):
        return load_packed, (_program.VERSION, _core.unpack(tensor, devices, False), _core.sharding_of(tensor))
    return load_tensor, (_program.VERSION, tensor.numpy())


def load_tensor(version: int, array: Any) -> Tensor:
    _check(version)
    return _core.tensor(array, None)


def load_packed(version: int, components: list[Tensor], sharding: tuple[int, int] = (0, 0)) -> Tensor:
    _check(version)
    return _core.with_sharding(_core.pack(components), sharding)


def reduce_graph(graph: Graph[Any]) -> tuple[Any, ...]:
    writer = _program.Writer()
    document = writer.function(graph._function)
    structures = graph._arguments, graph._keywords, graph._results
    return load_graph, (document, writer.tensors, writer.variables, structures)


def load_graph(
    document: _program.Document,
    tensors: dict[str, Tensor],
    variables: list[Variable],
    structures: tuple[_tree.Structure, _tree.Structure, _tree.Structure],
) -> Graph[Any]:
    _check(document["version"])
    return Graph(_program.Reader(tensors, variables).function(document), *structures)


def _dump(pickler: Any, value: object, owner: Function[Any], shared: list[Any]) -> bytes:
    """Variables and other traced functions go in `shared`, so that the enclosing pickle keeps one copy of each."""

    class Sharing(pickler):  # type: ignore[misc]
        def persistent_id(self, item: object) -> int | None:
            if item is owner:
                return -1
            if not isinstance(item, (Variable, Function, Tensor)):
                return None
            shared.append(item)
            return len(shared) - 1

    buffer = io.BytesIO()
    Sharing(buffer, pickle.HIGHEST_PROTOCOL).dump(value)
    return buffer.getvalue()


def _dump_source(f: Function[Any]) -> tuple[bytes, list[Any]] | None:
    try:
        pickler = importlib.import_module("cloudpickle").Pickler
    except ImportError:
        pickler = pickle.Pickler
    shared: list[Any] = []
    try:
        return _dump(pickler, f._f, f, shared), shared
    except _REFUSALS:
        return None


def _can_travel(key: Hashable, graph: Graph[Any], f: Function[Any]) -> bool:
    if graph._function.foreign_variables():
        return False
    with contextlib.suppress(*_REFUSALS):
        return bool(_dump(pickle.Pickler, (key, graph._results), f, []))
    return False


def reduce_function(f: Function[Any]) -> str | tuple[Any, ...]:
    """By name, as Python's functions go; or else as its graphs, with the Python function too where that pickles."""
    name: str | None = global_name(f)
    # Another process may have another main script.
    if name and f.__module__ != "__main__":
        return name
    if f._signature is not None:
        f.trace()
    source = f._f.source if isinstance(f._f, _Source) else _dump_source(f)
    graphs = [(key, graph) for key, graph in f._current_graphs() if _can_travel(key, graph, f)]
    if source is None and not graphs:
        if name:
            return name
        raise pickle.PicklingError(
            f"{f._name} has no graph yet, and its Python function does not pickle; "
            "call it once, give it an input_signature, or install cloudpickle"
        )
    # As state, which comes after the object exists, since the source may refer back to it.
    settings = _program.VERSION, f._name, f._engine, f._signature, f._passes
    return load_function, settings, (source, graphs)


class _Source:
    """The Python function of an unpickled `Function`, which is unpickled in turn only if there is a need to trace."""

    def __init__(self, name: str) -> None:
        self.__name__ = name
        self.source: tuple[bytes, list[Any]] | None = None
        self.owner: Function[Any] | None = None
        self.__wrapped__: Callable[..., Any] | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.source is None:
            raise TypeError(
                f"{self.__name__} was pickled without its Python function, and has no graph for these arguments; "
                "trace it for them before pickling, or install cloudpickle"
            )
        if self.__wrapped__ is None:
            shared = [*self.source[1], self.owner]

            class Sharing(pickle.Unpickler):
                def persistent_load(self, number: int) -> Any:
                    return shared[number]

            self.__wrapped__ = Sharing(io.BytesIO(self.source[0])).load()
        return self.__wrapped__(*args, **kwargs)


def load_function(version: int, name: str, engine: str, signature: Any, passes: tuple[str, ...]) -> Function[Any]:
    _check(version)
    f: Function[Any] = Function(_Source(name), engine, signature, passes=())
    # Only a new trace needs them to be registered here.
    f._passes = passes
    return f


copyreg.pickle(Graph, reduce_graph)
copyreg.pickle(Function, reduce_function)
