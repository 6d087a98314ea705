"""Turning Python functions into graphs."""

from __future__ import annotations

import enum
import functools
import threading
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, overload

from tapegrad import _core, _tree
from tapegrad._autodiff import name_of
from tapegrad._core import Tensor
from tapegrad._tensor import TensorSpec

R = TypeVar("R")

# A constant argument that changes on every call must not leak a graph each time.
_MOST_GRAPHS = 256


@dataclass(frozen=True)
class Node:
    """One op of a graph. Its `name` is the one that the user gave, if any."""

    op: str
    name: str | None
    attrs: Mapping[str, Any]
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]


@dataclass(frozen=True)
class Schedule:
    """The nodes that each pass over memory computes, and how many buffers hold the values between passes."""

    steps: tuple[tuple[Node, ...], ...]
    buffers: int


def _specs(pairs: Sequence[Any]) -> tuple[TensorSpec, ...]:
    return tuple(TensorSpec(*pair) for pair in pairs)


@dataclass(frozen=True, eq=False, repr=False)
class Graph(Generic[R]):
    """A function traced for one signature, which every call is checked against. `Function.trace` makes one."""

    _function: _core.Function
    _arguments: _tree.Structure
    _keywords: _tree.Structure
    _results: _tree.Structure

    def __call__(self, /, *args: Any, **kwargs: Any) -> R:
        leaves = _tree.match(self._arguments, args, f"{self.name}: args")
        return self._run(leaves + _tree.match(self._keywords, kwargs, f"{self.name}: kwargs"))

    def _run(self, leaves: list[Any]) -> R:
        result: R = _tree.unflatten(self._results, self._function(leaves))
        return result

    @property
    def name(self) -> str:
        return self._function.name

    @property
    def engine(self) -> str:
        return self._function.engine

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return _specs(self._function.inputs())

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return _specs(self._function.outputs())

    @property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(
            Node(op, name or None, types.MappingProxyType(attrs), _specs(inputs), _specs(outputs))
            for op, name, attrs, inputs, outputs in self._function.nodes()
        )

    def schedule(self) -> Schedule:
        """How the engine runs this graph, whose input shapes must be known."""
        steps, buffers = self._function.schedule()
        nodes = self.nodes
        return Schedule(tuple(tuple(nodes[i] for i in step) for step in steps), buffers)

    def __str__(self) -> str:
        return str(self._function)

    def __repr__(self) -> str:
        return f"<tapegrad.Graph {self.name}{self.inputs} -> {self.outputs}, engine {self.engine!r}>"


def _is_input(value: object) -> bool:
    return isinstance(value, TensorSpec) or _tree.is_array(value)


class Function(Generic[R]):
    """A Python function that is traced once for each signature. `function` makes one."""

    def __init__(
        self, f: Callable[..., R], engine: str = "graph", input_signature: Sequence[Any] | None = None
    ) -> None:
        functools.update_wrapper(self, f, updated=())
        if not isinstance(engine, str):
            raise TypeError(f"an engine is chosen by its name, not by a {type(engine).__name__}")
        _core.check_engine(engine)
        if input_signature is not None:
            leaves, _ = _tree.flatten(input_signature, lambda leaf: True)
            if not isinstance(input_signature, (tuple, list)) or not all(isinstance(x, TensorSpec) for x in leaves):
                raise TypeError(
                    "input_signature must be a list with a TensorSpec, or a nest of them, for each argument"
                )
        self._f = f
        self._name = name_of(f)
        self._engine = engine
        self._signature = None if input_signature is None else tuple(input_signature)
        self._graphs: dict[Hashable, Graph[R]] = {}
        self._lock = threading.Lock()

    def __call__(self, /, *args: Any, **kwargs: Any) -> R:
        if self._signature is not None:
            if kwargs:
                raise TypeError(f"{self._name} has an input_signature, so pass {', '.join(kwargs)} by position")
            return self.trace()(*args)
        leaves, structure = _tree.flatten((args, kwargs))
        tensors, specs = _core.signature(leaves)
        return self._graph_for(structure, tensors, specs)._run(tensors)

    def trace(self, /, *args: Any, **kwargs: Any) -> Graph[R]:
        """The graph for these arguments, in which a `TensorSpec` may stand for a tensor.

        With an `input_signature` there is only one graph, and no argument is needed.
        """
        if self._signature is not None:
            args, kwargs = self._signature, {}
        leaves, structure = _tree.flatten((args, kwargs), _is_input)
        if any(isinstance(leaf, TensorSpec) for leaf in leaves):
            inputs = [x if isinstance(x, TensorSpec) else _core.signature([x])[0][0] for x in leaves]
            specs = tuple([x if isinstance(x, TensorSpec) else _core.signature([x])[1] for x in inputs])
            return self._graph_for(structure, inputs, specs)
        return self._graph_for(structure, *_core.signature(leaves))

    def _graph_for(self, structure: _tree.Structure, inputs: Sequence[Any], specs: Hashable) -> Graph[R]:
        key = (structure, specs)
        try:
            graph = self._graphs.get(key)
        except TypeError as error:
            raise TypeError(f"{self._name}: an argument that is not an array must be hashable: {error}") from None
        if graph is None:
            graph = self._trace(structure, inputs)
            if not graph._function.is_nested:
                self._remember(key, graph)
        return graph

    def _trace(self, structure: _tree.Structure, inputs: Sequence[Any]) -> Graph[R]:
        results: _tree.Structure = None

        def body(placeholders: list[Tensor]) -> list[Any]:
            nonlocal results
            args, kwargs = _tree.unflatten(structure, placeholders)
            leaves, results = _tree.flatten(self._f(*args, **kwargs), self._is_result)
            return leaves

        traced = _core.trace(self._name, self._engine, list(inputs), body)
        assert structure is not None
        arguments, keywords = structure[2]
        return Graph(traced, arguments, keywords, results)

    def _is_result(self, value: object) -> bool:
        if _tree.is_array(value):
            return True
        if value is None or isinstance(value, (int, str, bytes, enum.Enum)):
            return False
        # Any tensors within it would stay placeholders.
        raise TypeError(
            f"{self._name} cannot return a {type(value).__name__} when traced; return tensors in tuples, lists or dicts"
        )

    def _remember(self, key: Hashable, graph: Graph[R]) -> None:
        with self._lock:
            if len(self._graphs) >= _MOST_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
            self._graphs[key] = graph

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<tapegrad.Function {self._name}, engine {self._engine!r}>"

    def __str__(self) -> str:
        with self._lock:
            graphs = list(self._graphs.values())
        return "\n".join(map(str, graphs)) or repr(self)


@overload
def function(
    f: Callable[..., R], engine: str = "graph", input_signature: Sequence[Any] | None = None
) -> Function[R]: ...
@overload
def function(
    *, engine: str = "graph", input_signature: Sequence[Any] | None = None
) -> Callable[[Callable[..., R]], Function[R]]: ...
def function(
    f: Callable[..., Any] | None = None, engine: str = "graph", input_signature: Sequence[Any] | None = None
) -> Any:
    """Trace `f` into a graph on its first call with each signature, and run that graph from then on.

    Tensors, arrays and Python floats, which may be nested in tuples, lists and dicts, are the graph's inputs. Any other
    argument is a constant, and a new value of it is a new signature. The engine "graph" runs node by node; "fused"
    fuses element-wise chains and reuses buffers. An `input_signature` of `TensorSpec`s, whose shapes may be partly
    unknown, gives one graph for all calls. Without `f`, this returns a decorator.
    """
    if f is None:
        return functools.partial(Function, engine=engine, input_signature=input_signature)
    return Function(f, engine=engine, input_signature=input_signature)
