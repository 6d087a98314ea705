"""A traced function for one signature, and what can be asked of it."""

from __future__ import annotations

import types
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from tapegrad import _core, _tree
from tapegrad._guards import has_other_floats
from tapegrad._snapshot import Snapshot
from tapegrad._tensor import TensorSpec
from tapegrad._variable import Variable, handle_of

R = TypeVar("R")


@dataclass(frozen=True)
class Cost:
    """An estimate from shapes alone: arithmetic operations, and bytes read and written."""

    flops: int
    bytes: int


@dataclass(frozen=True)
class Node:
    """One op of a graph. Its `name` is the one that the user gave, if any.

    Its `cost` is None where a shape is unknown. `graphs` holds the two child graphs of a `cond` or a `while_loop`.
    """

    op: str
    name: str | None
    attrs: Mapping[str, Any]
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    cost: Cost | None = None
    graphs: tuple[Graph[Any], ...] = field(default=(), compare=False)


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
    # Those among its arguments.
    _objects: Snapshot | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> R:
        self._function.check_current()
        if _core.first_open_read() and self._may_get_new_floats(args, kwargs):
            self._function.restamp()
        return self._match_and_run(args, kwargs)

    def _may_get_new_floats(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        if self._objects is None:
            return False
        given = list(_tree.constants(_tree.flatten((args, kwargs), _tree.is_input)[1]))
        traced = [*_tree.constants(self._arguments), *_tree.constants(self._keywords)]
        return self._objects.may_have_new_floats() or has_other_floats(given, traced, self._objects.names)

    def _match_and_run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> R:
        leaves = _tree.match(self._arguments, args, f"{self.name}: args")
        if self._objects is not None and not self._objects.holds():
            raise ValueError(f"{self.name}: an object among the arguments has changed since it was traced; trace again")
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
        """As the passes left them."""
        graph = self._function.describe()
        specs = _specs(graph["specs"])
        return tuple(
            Node(
                node["op"],
                node["name"] or None,
                types.MappingProxyType(node["attrs"]),
                tuple(specs[value] for value in node["inputs"]),
                tuple(specs[value] for value in node["outputs"]),
                cost_of(node),
                child_graphs(node),
            )
            for node in graph["nodes"]
        )

    @property
    def cost(self) -> Cost | None:
        """That of all its nodes, or None where a shape is unknown."""
        costs = [cost_of(node) for node in self._function.describe()["nodes"]]
        known = [cost for cost in costs if cost is not None]
        return Cost(sum(c.flops for c in known), sum(c.bytes for c in known)) if len(known) == len(costs) else None

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Those that it reads or assigns."""
        return tuple(map(handle_of, self._function.closure()[1]))

    def schedule(self) -> Schedule:
        """How the engine runs this graph, whose input shapes must be known."""
        steps, buffers = self._function.schedule()
        nodes = self.nodes
        return Schedule(tuple(tuple(nodes[i] for i in step) for step in steps), buffers)

    def __copy__(self) -> Graph[R]:
        return self

    def __str__(self) -> str:
        return str(self._function)

    def __repr__(self) -> str:
        return f"<tapegrad.Graph {self.name}{self.inputs} -> {self.outputs}, engine {self.engine!r}>"


def cost_of(node: Mapping[str, Any]) -> Cost | None:
    return None if node["cost"] is None else Cost(*map(int, node["cost"]))


def child_graphs(node: Mapping[str, Any]) -> tuple[Graph[Any], ...]:
    def flat(count: int) -> _tree.Structure:
        return tuple, None, (None,) * count

    return tuple(Graph(f, flat(len(f.inputs())), (dict, (), ()), flat(len(f.outputs()))) for f in node["children"])
