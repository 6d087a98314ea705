"""Turning Python functions into graphs."""

from __future__ import annotations

import enum
import functools
import threading
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar, overload

from tapegrad import _core, _tree
from tapegrad._autodiff import name_of
from tapegrad._core import Tensor
from tapegrad._graph import Graph
from tapegrad._tensor import TensorSpec

R = TypeVar("R")

# A constant argument that changes on every call must not leak a graph each time.
_MOST_GRAPHS = 256

DEFAULT_PASSES = ("fold_constants", "cse", "prune")


def _is_input(value: object) -> bool:
    return isinstance(value, TensorSpec) or _tree.is_input(value)


def is_result(name: str, value: object) -> bool:
    if _tree.is_array(value):
        return True
    if value is None or isinstance(value, (int, str, bytes, enum.Enum)):
        return False
    # Any tensors within it would stay placeholders.
    raise TypeError(
        f"{name} cannot return a {type(value).__name__} when traced; return tensors in tuples, lists or dicts"
    )


class Function(Generic[R]):
    """A Python function that is traced once for each signature. `function` makes one."""

    def __init__(
        self,
        f: Callable[..., R],
        engine: str = "graph",
        input_signature: Sequence[Any] | None = None,
        *,
        passes: Sequence[str] = DEFAULT_PASSES,
    ) -> None:
        functools.update_wrapper(self, f, updated=())
        if not isinstance(engine, str):
            raise TypeError(f"an engine is chosen by its name, not by a {type(engine).__name__}")
        if not isinstance(passes, (tuple, list)) or not all(isinstance(each, str) for each in passes):
            raise TypeError(f"passes must be a list of names, not {passes!r}; see register_pass")
        _core.check_compiler(engine, passes)
        if input_signature is not None:
            leaves, _ = _tree.flatten(input_signature, lambda leaf: True)
            if not isinstance(input_signature, (tuple, list)) or not all(isinstance(x, TensorSpec) for x in leaves):
                raise TypeError(
                    "input_signature must be a list with a TensorSpec, or a nest of them, for each argument"
                )
        self._f = f
        self._name = name_of(f)
        self._engine = engine
        self._passes = tuple(passes)
        self._was_traced = False
        self._signature = None if input_signature is None else tuple(input_signature)
        self._graphs: dict[Hashable, Graph[R]] = {}
        self._lock = threading.Lock()

    def __call__(self, /, *args: Any, **kwargs: Any) -> R:
        if self._signature is not None:
            if kwargs:
                raise TypeError(f"{self._name} has an input_signature, so pass {', '.join(kwargs)} by position")
            return self.trace()(*args)
        leaves, structure = _tree.flatten((args, kwargs), _tree.is_input)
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
            leaves, results = _tree.flatten(self._f(*args, **kwargs), functools.partial(is_result, self._name))
            return leaves

        likes = [_core.placeholder(x.shape, x.dtype, False, 0) if isinstance(x, TensorSpec) else x for x in inputs]
        traced = _core.trace(self._name, self._engine, self._passes, likes, body)
        with self._lock:
            again, self._was_traced = self._was_traced, True
        _core.counter("traces", {"function": self._name}).add(1)
        _core.counter("retraces", {"function": self._name}).add(again)
        assert structure is not None
        arguments, keywords = structure[2]
        return Graph(traced, arguments, keywords, results)

    def _only_graph(self) -> Graph[R]:
        if self._signature is not None:
            return self.trace()
        with self._lock:
            graphs = list(self._graphs.values())
        if len(graphs) != 1:
            raise ValueError(f"{self._name} has {len(graphs)} graphs; choose one with .trace(*arguments)")
        return graphs[0]

    def _remember(self, key: Hashable, graph: Graph[R]) -> None:
        with self._lock:
            if len(self._graphs) >= _MOST_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
            self._graphs[key] = graph

    def __reduce__(self) -> str | tuple[Any, ...]:
        from tapegrad import _pickling

        return _pickling.reduce_function(self)

    def __setstate__(self, state: Any) -> None:
        from tapegrad import _pickling

        _pickling.fill_function(self, state)

    def __copy__(self) -> Function[R]:
        return self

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
    f: Callable[..., R],
    engine: str = "graph",
    input_signature: Sequence[Any] | None = None,
    *,
    passes: Sequence[str] = DEFAULT_PASSES,
) -> Function[R]: ...
@overload
def function(
    *, engine: str = "graph", input_signature: Sequence[Any] | None = None, passes: Sequence[str] = DEFAULT_PASSES
) -> Callable[[Callable[..., R]], Function[R]]: ...
def function(
    f: Callable[..., Any] | None = None,
    engine: str = "graph",
    input_signature: Sequence[Any] | None = None,
    *,
    passes: Sequence[str] = DEFAULT_PASSES,
) -> Any:
    """Trace `f` into a graph on its first call with each signature, and run that graph from then on.

    Tensors, arrays and Python floats, which may be nested in tuples, lists and dicts, are the graph's inputs. Any other
    argument is a constant, and a new value of it is a new signature. The engine "graph" runs node by node; "fused"
    fuses element-wise chains and reuses buffers. An `input_signature` of `TensorSpec`s, whose shapes may be partly
    unknown, gives one graph for all calls. `passes` names those that rewrite each graph, in order. Without `f`, this
    returns a decorator.
    """
    if f is None:
        return functools.partial(Function, engine=engine, input_signature=input_signature, passes=passes)
    return Function(f, engine=engine, input_signature=input_signature, passes=passes)
