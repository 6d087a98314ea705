"""Turning Python functions into graphs."""

from __future__ import annotations

import dataclasses
import enum
import functools
import threading
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar, overload

from tapegrad import _core, _tree
from tapegrad._autodiff import name_of
from tapegrad._core import Tensor
from tapegrad._foreign import following_threads
from tapegrad._graph import Graph
from tapegrad._guards import Guard
from tapegrad._tensor import TensorSpec

R = TypeVar("R")

# A constant argument that changes on every call must not leak a graph each time.
_MOST_GRAPHS = 256
# For one signature. Two serve a flag that is turned on and off, as for training and evaluating.
_MOST_STATES = 2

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


class _Entry(Generic[R]):
    """A graph, which is right for its signature while the guard holds."""

    def __init__(self, graph: Graph[R], guard: Guard) -> None:
        self.graph, self.guard = graph, guard
        self.has_watched_inputs = graph._function.has_watched_inputs
        self.has_foreign = graph._function.has_foreign
        self.aliased: dict[tuple[int, ...], Graph[R]] = {}

    def is_current(self) -> bool:
        return self.guard.state.holds() and not self.graph._function.is_outdated()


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
        self._entries: dict[Hashable, tuple[_Entry[R], ...]] = {}
        self._lock = threading.Lock()

    def __call__(self, /, *args: Any, **kwargs: Any) -> R:
        if self._signature is not None:
            if kwargs:
                raise TypeError(f"{self._name} has an input_signature, so pass {', '.join(kwargs)} by position")
            entry = self._entry_for(*self._describe(self._signature, {}))
            if not entry.has_watched_inputs:
                return entry.graph._match_and_run(args, {})
            tensors = _core.signature(_tree.match(entry.graph._arguments, args, f"{self._name}: args"))[0]
        else:
            leaves, structure = _tree.flatten((args, kwargs), _tree.is_input)
            tensors, specs = _core.signature(leaves)
            entry = self._entry_for(structure, tensors, specs)
        return (self._graph_for_aliases(entry, tensors) if entry.has_watched_inputs else entry.graph)._run(tensors)

    def trace(self, /, *args: Any, **kwargs: Any) -> Graph[R]:
        """The graph for these arguments, in which a `TensorSpec` may stand for a tensor.

        With an `input_signature` there is only one graph, and no argument is needed.
        """
        if self._signature is not None:
            args, kwargs = self._signature, {}
        return self._entry_for(*self._describe(args, kwargs)).graph

    def _describe(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[_tree.Structure, list[Any], Hashable]:
        leaves, structure = _tree.flatten((args, kwargs), _is_input)
        if not any(isinstance(leaf, TensorSpec) for leaf in leaves):
            return structure, *_core.signature(leaves)
        inputs = [x if isinstance(x, TensorSpec) else _core.signature([x])[0][0] for x in leaves]
        return structure, inputs, tuple([x if isinstance(x, TensorSpec) else _core.signature([x])[1] for x in inputs])

    def _entry_for(self, structure: _tree.Structure, inputs: Sequence[Any], specs: Hashable) -> _Entry[R]:
        key = (structure, specs)
        try:
            entries = self._entries.get(key, ())
        except TypeError as error:
            raise TypeError(f"{self._name}: an argument that is not an array must be hashable: {error}") from None
        for entry in entries:
            guard = entry.guard
            if guard.is_spent or not guard.state.holds():
                continue
            if entry.has_foreign and entry.graph._function.is_outdated():
                continue
            if not guard.has_values or guard.fits(list(_tree.constants(structure))):
                # Floats that were read under a tape may equal the graph's own, and must count as if it were traced now.
                if _core.first_open_read() and guard.may_have_new_floats(list(_tree.constants(structure))):
                    for graph in (entry.graph, *entry.aliased.values()):
                        graph._function.restamp()
                return entry
        guard = Guard(self._f, list(_tree.constants(structure)))
        graph = self._trace(guard, structure, inputs)
        entry = _Entry(dataclasses.replace(graph, _objects=guard.close().arguments), guard)
        if not graph._function.is_nested:
            self._remember(key, (entry, *[it for it in entries if not it.guard.is_spent][: _MOST_STATES - 1]))
        return entry

    def _graph_for_aliases(self, entry: _Entry[R], tensors: list[Tensor]) -> Graph[R]:
        """A tape within the function must see one tensor where a call passes it twice, or closes over it too."""
        function = entry.graph._function
        if not (aliases := tuple(function.aliases(tensors))):
            return entry.graph
        if (graph := entry.aliased.get(aliases)) is None:
            captures = function.closure()[0]
            structure = tuple, None, (entry.graph._arguments, entry.graph._keywords)
            likes = tensors if self._signature is None else entry.graph.inputs
            graph = self._trace(entry.guard, structure, likes, lambda given: [[*given, *captures][i] for i in aliases])
            if len(entry.aliased) < _MOST_GRAPHS:
                entry.aliased[aliases] = graph
        return graph

    def _trace(
        self,
        guard: Guard,
        structure: _tree.Structure,
        inputs: Sequence[Any],
        choose: Callable[[list[Tensor]], list[Tensor]] = list,
    ) -> Graph[R]:
        results: _tree.Structure = None

        def body(placeholders: list[Tensor]) -> list[Any]:
            nonlocal results
            args, kwargs = _tree.unflatten(structure, choose(placeholders))
            with following_threads(guard.state):
                returned = self._f(*args, **kwargs)
            leaves, results = _tree.flatten(returned, functools.partial(is_result, self._name))
            return leaves

        likes = [_core.placeholder(x.shape, x.dtype, 0, (0, 0)) if isinstance(x, TensorSpec) else x for x in inputs]
        traced = _core.trace(self._name, self._engine, self._passes, likes, body)
        with self._lock:
            again, self._was_traced = self._was_traced, True
        _core.counter("traces", {"function": self._name}).add(1)
        _core.counter("retraces", {"function": self._name}).add(again)
        assert structure is not None
        arguments, keywords = structure[2]
        return Graph(traced, arguments, keywords, results)

    def _current_graphs(self) -> list[tuple[Hashable, Graph[R]]]:
        """For each signature, the graph that a call would run now, if there is one."""
        with self._lock:
            known = list(self._entries.items())
        current = [(key, next((it.graph for it in entries if it.is_current()), None)) for key, entries in known]
        return [(key, graph) for key, graph in current if graph is not None]

    def _only_graph(self) -> Graph[R]:
        if self._signature is not None:
            return self.trace()
        graphs = self._current_graphs()
        if len(graphs) != 1:
            raise ValueError(f"{self._name} has {len(graphs)} graphs; choose one with .trace(*arguments)")
        return graphs[0][1]

    def _remember(self, key: Hashable, entries: tuple[_Entry[R], ...]) -> None:
        with self._lock:
            if len(self._entries) >= _MOST_GRAPHS and key not in self._entries:
                del self._entries[next(iter(self._entries))]
            self._entries[key] = entries

    def __setstate__(self, state: tuple[Any, list[tuple[Any, Graph[R]]]]) -> None:
        source: Any = self._f
        source.source, source.owner = state[0], self
        for key, graph in state[1]:
            self._remember(key, (_Entry(graph, Guard(None, list(_tree.constants(key[0]))).close()),))

    def __copy__(self) -> Function[R]:
        return self

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<tapegrad.Function {self._name}, engine {self._engine!r}>"

    def __str__(self) -> str:
        return "\n".join(str(graph) for _, graph in self._current_graphs()) or repr(self)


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
    argument is a constant, and a new value of it is a new signature. `f` is traced again if what it can reach through
    those, its closure or its globals has changed.

    The engine "graph" runs node by node; "fused"
    fuses element-wise chains and reuses buffers. An `input_signature` of `TensorSpec`s, whose shapes may be partly
    unknown, gives one graph for all calls. `passes` names those that rewrite each graph, in order. Without `f`, this
    returns a decorator.
    """
    if f is None:
        return functools.partial(Function, engine=engine, input_signature=input_signature, passes=passes)
    return Function(f, engine=engine, input_signature=input_signature, passes=passes)
