"""Graph passes of the user's own."""

from __future__ import annotations

import types
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tapegrad import _core
from tapegrad._autodiff import name_of
from tapegrad._core import Tensor
from tapegrad._graph import Cost, Graph, child_graphs, cost_of

if TYPE_CHECKING:
    from tapegrad._core import TensorLike


class EditorNode:
    """One op of a graph that is being edited. Its inputs and outputs are traced tensors, with shapes and dtypes."""

    def __init__(self, graph: GraphEditor, index: int) -> None:
        self._graph, self._index = graph, index

    def _field(self, key: str) -> Any:
        return self._graph._editor.node(self._index)[key]

    @property
    def op(self) -> str:
        return str(self._field("op"))

    @property
    def name(self) -> str | None:
        return self._field("name") or None

    @property
    def attrs(self) -> Mapping[str, Any]:
        return types.MappingProxyType(self._field("attrs"))

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return self._graph._tensors(self._field("inputs"))

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return self._graph._tensors(self._field("outputs"))

    @property
    def cost(self) -> Cost | None:
        return cost_of(self._graph._editor.node(self._index))

    @property
    def graphs(self) -> tuple[Graph[Any], ...]:
        return child_graphs(self._graph._editor.node(self._index))

    def __repr__(self) -> str:
        return f"<node {self._index}: {self.op}>"


class GraphEditor:
    """What a pass is given. Ops that the pass applies to the graph's values become new nodes.

    There is one tensor object for each value, so `is` tells whether two are the same.
    """

    __slots__ = ("_editor", "_nodes", "_values")

    def __init__(self, editor: _core.Editor) -> None:
        self._editor = editor
        self._values: dict[int, Tensor] = {}
        self._nodes: dict[int, EditorNode] = {}

    def _tensors(self, values: Sequence[int]) -> tuple[Tensor, ...]:
        return tuple(self._values.setdefault(value, self._editor.tensor(value)) for value in values)

    def _node(self, index: int) -> EditorNode:
        return self._nodes.setdefault(index, EditorNode(self, index))

    @property
    def name(self) -> str:
        """The function's; or "if_true", "if_false", "condition" or "body" for a child graph."""
        return self._editor.name()

    @property
    def nodes(self) -> tuple[EditorNode, ...]:
        """In the order that they run, and then any that this pass has added."""
        return tuple(map(self._node, self._editor.nodes()))

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """The arguments, then captured tensors and variables. A pass cannot change them."""
        return self._tensors(self._editor.inputs())

    @inputs.setter
    def inputs(self, values: Sequence[Tensor]) -> None:
        self._editor.set_inputs(values)

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """The results, then the values of assigned variables. Others of the same specs may be put in their place."""
        return self._tensors(self._editor.outputs())

    @outputs.setter
    def outputs(self, values: Sequence[TensorLike]) -> None:
        self._editor.set_outputs(values)

    def producer(self, value: Tensor) -> EditorNode | None:
        """The node that computes a value; None for an input or a constant."""
        index = self._editor.producer(_core.operand(value))
        return None if index is None else self._node(index)

    def consumers(self, value: Tensor) -> tuple[EditorNode, ...]:
        """The nodes that read a value."""
        return tuple(map(self._node, self._editor.consumers(_core.operand(value))))

    def constant(self, value: Tensor) -> Tensor | None:
        """A tensor with the value's elements, if it is a constant."""
        return self._editor.constant(_core.operand(value))

    def replace(self, value: Tensor, replacement: TensorLike) -> None:
        """Make all that reads `value` read `replacement`, except the nodes that `replacement` is computed from."""
        if isinstance(value, EditorNode) or isinstance(replacement, EditorNode):
            raise TypeError("replace takes values, such as node.outputs[0], not nodes")
        self._editor.replace(value, replacement)

    def remove(self, node: EditorNode) -> None:
        """Delete a node. By the end of the pass, nothing may read its results."""
        if not isinstance(node, EditorNode) or node._graph is not self:
            raise TypeError(f"remove takes one of this graph's nodes, not a {type(node).__name__} from elsewhere")
        self._editor.remove(node._index)


def register_pass(name: str, rewrite: Callable[[GraphEditor], object]) -> None:
    """Name a function that edits a graph in place, for `function(f, passes=[...])`. A name can be used only once."""
    name_of(rewrite)
    if not isinstance(name, str) or not name:
        raise TypeError(f"a pass's name must be a str that is not empty, not {name!r}")

    def run(editor: _core.Editor) -> None:
        graph = GraphEditor(editor)
        result = rewrite(graph)
        if result is not None and result is not graph:
            raise TypeError(f"pass '{name}' returned a {type(result).__name__}; it must edit the graph in place")

    _core.register_pass(name, run)


def pass_names() -> list[str]:
    """The built-in passes, and then those that have been registered."""
    return _core.pass_names()
