"""A graph as plain data and named tensors, and back.

Reading traces the recorded ops anew, so a graph from a file has passed every check that one from Python has.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from tapegrad import _core, _tree
from tapegrad._core import Tensor
from tapegrad._safetensors import Damage
from tapegrad._variable import Variable, handle_of

VERSION = 1
# A rule may call its own function, so rules can be followed only so far. Each level is one order of derivative.
_RULE_DEPTH = 3
_CONTROL_FLOW = {"cond": False, "cond_gradient": False, "while_loop": True, "while_loop_gradient": True}
_SEPARATE = (0, 0)
_CONTAINERS: dict[str, type] = {"tuple": tuple, "list": list, "dict": dict}

Document: TypeAlias = dict[str, Any]


class MissingOp(LookupError):
    pass


def check_version(version: object) -> None:
    if version != VERSION:
        raise Damage(f"has format version {version!r}, and this tapegrad reads version {VERSION}; upgrade tapegrad")


def _encode(value: Any) -> Any:
    """An attribute, a dict's key, or a constant among the arguments or results."""
    import numpy as np

    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is tuple:
        return [_encode(item) for item in value]
    if type(value) is slice:
        return {"slice": [value.start, value.stop, value.step]}
    if type(value) is bytes:
        return {"bytes": value.hex()}
    if isinstance(value, np.dtype):
        return {"dtype": value.name}
    if value is ...:
        return {"ellipsis": None}
    raise TypeError(
        f"a {type(value).__name__} among the arguments or results cannot be saved; trace a function that closes over it"
    )


def _decode(data: Any) -> Any:
    import numpy as np

    match data:
        case list():
            return tuple(map(_decode, data))
        case {"slice": [start, stop, step]}:
            return slice(start, stop, step)
        case {"bytes": digits}:
            return bytes.fromhex(digits)
        case {"dtype": name}:
            return np.dtype(name)
        case {"ellipsis": _}:
            return ...
    return data


class Writer:
    """Gathers the tensors and variables that documents refer to."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.variables: list[Variable] = []

    def function(self, function: _core.Function) -> Document:
        if function.is_nested:
            raise ValueError(f"{function.name} closes over a tensor of an enclosing trace, so it cannot be saved")
        if labels := function.foreign_variables():
            raise ValueError(
                f"{function.name} holds what another thread computed from {labels[0]}, so it cannot be saved; "
                "compute that part in the tracing thread"
            )
        captures, read, assigned = function.closure()
        graph = self._graph(function, _RULE_DEPTH)
        arity = len(function.inputs())
        closure, graph["inputs"] = graph["inputs"][arity:], graph["inputs"][:arity]
        for (value, *_), capture in zip(closure, captures, strict=False):
            graph["constants"].append(self._constant(value, capture))
        variables = [handle_of(each) for each in read]
        self.variables += [each for each in variables if not any(each is known for known in self.variables)]
        numbers = {id(each._variable): number for number, each in enumerate(self.variables)}
        return {
            "version": VERSION,
            "name": function.name,
            "engine": function.engine,
            "passes": function.builtin_passes(),
            "reads": [[it[0], numbers[id(each)]] for it, each in zip(closure[len(captures) :], read, strict=True)],
            "assigns": [numbers[id(each)] for each in assigned],
            "graph": graph,
        } | self._conditions(function)

    def _conditions(self, function: _core.Function) -> Document:
        """What the graph assumes of its arguments, and says of its results, beyond their specs."""
        shardings = function.shardings()
        is_sharded = any(each != _SEPARATE for side in shardings for each in side)
        known = {"watched": function.watched(), "shardings": shardings if is_sharded else None}
        return {key: value for key, value in known.items() if value}

    def _constant(self, value: int, tensor: Tensor) -> list[Any]:
        devices = _core.devices_of(tensor)
        names = []
        for part in _core.unpack(tensor, devices, False) if devices else [tensor]:
            names.append(f"constant/{len(self.tensors)}")
            self.tensors[names[-1]] = part
        return [value, names if devices else names[0]]

    def _graph(self, function: _core.Function, depth: int) -> Document:
        graph, rules = function.describe_with_rules() if depth else (function.describe(), {})
        nodes = []
        for index, node in enumerate(graph["nodes"]):
            record = {
                key: node[key]
                for key in ("op", "name", "inputs", "outputs", "derivatives", "tickets", "builtin")
                if node[key]
            }
            if node["attrs"]:
                record["attrs"] = {key: _encode(value) for key, value in node["attrs"].items()}
            if node["children"]:
                record["children"] = [self._graph(child, depth) for child in node["children"]]
            if node["op"] == "custom_gradient":
                beyond = f"only derivatives up to order {_RULE_DEPTH} are"
                rule, closure, arguments, problem = rules.get(index, (None, [], [], beyond))
                record["rule"] = {"problem": problem}
                if rule is not None:
                    record["rule"] = {"graph": self._graph(rule, depth - 1), "closure": closure, "for": arguments}
            nodes.append(record)
        specs, devices = graph["specs"], graph["devices"]
        return {
            "inputs": [[value, specs[value][0], specs[value][1].name, devices[value]] for value in graph["inputs"]],
            "constants": [self._constant(*pair) for pair in graph["constants"]],
            "nodes": nodes,
            "outputs": graph["outputs"],
        }

    def structure(self, structure: _tree.Structure) -> Any:
        if structure is None:
            return None
        if len(structure) == 2:
            if not isinstance(structure[1], Variable):
                return {"constant": _encode(structure[1])}
            raise TypeError("a Variable among the arguments cannot be saved; trace a function that closes over it")
        kind, keys, children = structure
        record: Document = {"items": [self.structure(child) for child in children]}
        if keys is not None:
            return record | {"type": "dict", "keys": _encode(keys)}
        return record | {"type": kind.__name__} | ({"fields": kind._fields} if hasattr(kind, "_fields") else {})


class Reader:
    def __init__(self, tensors: Mapping[str, Tensor], variables: Sequence[Variable]) -> None:
        self._tensors, self._variables, self._ops = tensors, variables, set(_core.op_names())
        self._old_gradients = 0

    def function(self, document: Document) -> _core.Function:
        check_version(document["version"])
        self._compiler = document["engine"], document["passes"]
        graph, assigns = document["graph"], document["assigns"]
        of_arguments, of_results = document.get("shardings", (None, None))

        def body(arguments: list[Tensor]) -> list[Tensor]:
            for position in document.get("watched", []):
                _core.Tape(False).watch(arguments[position])
            # The nodes already make the moves that the sharding called for.
            arguments = _with_shardings(arguments, [_SEPARATE] * len(arguments))
            known = {value: self._variables[number].read() for value, number in document["reads"]}
            outputs = self._apply_graph(graph, arguments, known)
            results = len(outputs) - len(assigns)
            for number, value in zip(assigns, outputs[results:], strict=True):
                self._variables[number]._variable.store(value)
            return _with_shardings(outputs[:results], of_results or [_SEPARATE] * results)

        return _core.trace(document["name"], *self._compiler, _placeholders(graph, of_arguments), body)

    def _apply_graph(
        self, graph: Document, arguments: list[Tensor], values: dict[int, Tensor], in_derivative: bool = False
    ) -> list[Tensor]:
        values |= zip([value for value, *_ in graph["inputs"]], arguments, strict=True)
        for value, names in graph["constants"]:
            parts = [_core.constant(self._tensors[name]) for name in ([names] if isinstance(names, str) else names)]
            values[value] = parts[0] if isinstance(names, str) else _core.pack(parts)
        stopped = {it["outputs"][0]: it["inputs"][0] for it in graph["nodes"] if it["op"] == "stop_gradient"}
        for node in graph["nodes"]:
            inputs = [values[value] for value in node.get("inputs", [])]
            if _is_old_assignment(node) and node["inputs"][0] in stopped and not in_derivative:
                inputs[0] = values[stopped[node["inputs"][0]]]
            elif _is_old_assignment(node) and in_derivative and inputs[0].dtype.kind == "f":
                # A derivative is worked out from these children when it runs, and must give what it gave when saved.
                inputs[0] = _core.with_custom_gradient(inputs[1:], inputs[:1], list, "assign")[0]
                self._old_gradients += 1
            results = self._apply_node(node, inputs, values, in_derivative)
            values |= zip(node.get("outputs", []), results, strict=True)
        return [values[value] for value in graph["outputs"]]

    def _body(self, graph: Document, in_derivative: bool = False) -> Callable[[list[Tensor]], list[Tensor]]:
        return lambda arguments: self._apply_graph(graph, arguments, {}, in_derivative)

    def _apply_node(
        self, node: Document, inputs: list[Tensor], values: Mapping[int, Tensor], in_derivative: bool
    ) -> list[Tensor]:
        op, name = node["op"], node.get("name", "")
        attrs = {key: _decode(value) for key, value in node.get("attrs", {}).items()}
        if op in _CONTROL_FLOW:
            derivatives, tickets = node.get("derivatives", []), node.get("tickets", (False, False))
            in_derivative |= bool(derivatives)
            before = self._old_gradients
            first, second = (
                _core.trace_child(_placeholders(it), self._body(it, in_derivative)) for it in node["children"]
            )
            results = _core.control_flow(_CONTROL_FLOW[op], first, second, inputs, derivatives, tickets, name)
            if derivatives and results and self._old_gradients != before:
                return _core.with_custom_gradient(inputs, results, _refuse_old_gradient, op)
            return results
        if op == "custom_gradient":
            count = len(node["outputs"])
            rule = self._rule(node["rule"], name, len(inputs) - count, values)
            return _core.with_custom_gradient(inputs[count:], inputs[:count], rule, name)
        if op == "assign":
            return [_core.overwrite(*inputs)]
        if op == "pack":
            return [_core.pack(inputs)]
        if op == "unpack":
            return _core.unpack(inputs[0], attrs["devices"], attrs["equal_shapes"])
        # Only a node that says so means a built-in op by a name that a user's op may have.
        if op not in self._ops or (not node.get("builtin") and _core.can_be_shadowed(op)):
            raise MissingOp(f"the function needs the op {op!r}; register it, or load its plugin, first")
        return (_core.apply_many if node.get("builtin") else _core.apply_registered)(op, inputs, attrs, name)

    def _rule(
        self, rule: Document, name: str, arity: int, values: Mapping[int, Tensor]
    ) -> Callable[[list[Tensor]], list[Any]]:
        graph = rule.get("graph")
        function = graph and _core.trace("rule", *self._compiler, _placeholders(graph), self._body(graph))

        def backward(cotangents: list[Tensor]) -> list[Any]:
            if not function:
                raise LookupError(f"the gradient rule of {name} was not saved: {rule['problem']}")
            found = function([*cotangents, *(values[value] for value in rule["closure"])])
            return list(map(dict(zip(rule["for"], found, strict=True)).get, range(arity)))

        return backward


def _is_old_assignment(node: Document) -> bool:
    """Version 0.1.0 put a `stop_gradient` of its own before each, and gave the gradient to the variable's old value."""
    return bool(node["op"] == "assign" and not node.get("builtin"))


def _refuse_old_gradient(cotangents: list[Tensor]) -> list[Any]:
    raise ValueError(
        "tapegrad 0.1.0 saved this gradient of a branch or a loop that assigns to a variable, so it cannot be "
        "differentiated again; trace and save the function anew"
    )


def _placeholders(graph: Document, shardings: Sequence[Any] | None = None) -> list[Tensor]:
    pairs = zip(graph["inputs"], shardings or [_SEPARATE] * len(graph["inputs"]), strict=True)
    return [_core.placeholder(shape, dtype, devices, sharding) for (_, shape, dtype, devices), sharding in pairs]


def _with_shardings(tensors: list[Tensor], shardings: Sequence[Any]) -> list[Tensor]:
    pairs = zip(tensors, shardings, strict=True)
    return [x if _core.sharding_of(x) == tuple(wanted) else _core.with_sharding(x, wanted) for x, wanted in pairs]


def _read_structure(data: Any) -> _tree.Structure:
    if data is None:
        return None
    if "constant" in data:
        return type(value := _decode(data["constant"])), value
    kind = _CONTAINERS.get(data["type"])
    children = tuple(map(_read_structure, data["items"]))
    keys = _decode(data["keys"]) if kind is dict else None
    if "fields" in data:
        make_class: Callable[..., type] = collections.namedtuple
        kind = make_class(data["type"], data["fields"], rename=True)
    if kind is None or len(data.get("fields", data.get("keys", children))) != len(children):
        raise ValueError(f"a {data['type']} cannot hold {len(children)} items")
    return kind, keys, children


def to_file(function: _core.Function, *structures: _tree.Structure) -> tuple[Document, dict[str, Tensor]]:
    """The structures are those of the arguments, the keywords and the results."""
    writer = Writer()
    described = [writer.structure(each) for each in structures]
    document = writer.function(function)
    document |= {"structures": described, "variables": [each.name for each in writer.variables]}
    return document, writer.tensors | {f"variable/{i}": each.read() for i, each in enumerate(writer.variables)}


def from_file(
    document: Document, tensors: Mapping[str, Tensor]
) -> tuple[_core.Function, _tree.Structure, _tree.Structure, _tree.Structure]:
    check_version(document["version"])
    variables = [Variable(tensors[f"variable/{i}"], name=name) for i, name in enumerate(document["variables"])]
    function = Reader(tensors, variables).function(document)
    arguments, keywords, results = map(_read_structure, document["structures"])
    counts = _tree.count(arguments) + _tree.count(keywords), _tree.count(results)
    if counts != (len(function.inputs()), len(function.outputs())):
        raise ValueError("its arguments and results do not fit its graph")
    return function, arguments, keywords, results
