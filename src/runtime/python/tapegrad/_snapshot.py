"""The Python state that a function may read, as it was at one time.

The state is found by following names. Starting from the function and its constant arguments, the search takes every
closure, every item of a container, and every global and attribute whose name occurs in code that it has reached.
"""

from __future__ import annotations

import collections
import dis
import functools
import itertools
import operator
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from tapegrad import _core
from tapegrad._core import Tensor, VariableHandle, fingerprint, is_traced

T = TypeVar("T")

ANY_NAME = "*any name*"
_ABSENT = object()
_ATOMS = (type(None), bool, int, float, complex, str, bytes)
_CONSTANT = (*_ATOMS, Tensor, object, range, type(...), types.CodeType)
_SEQUENCES = (list, set, collections.deque)
# Code that mentions one of these may read any attribute.
_REFLECTION = {"getattr", "vars", "dir", "__dict__", "__getattribute__", "attrgetter", "asdict", "astuple"}
# Python calls these without naming them.
_IMPLICIT = {"__call__", "__wrapped__", "__getattr__", "__getattribute__", "__getitem__", "__iter__", "__next__"}
_IMPLICIT |= {"__len__", "__bool__", "__contains__", "__array__", "__float__", "__int__", "__index__", "__get__"}
_IMPLICIT |= {"__enter__", "__neg__", "__abs__", "__missing__"}
_IMPLICIT |= {f"__{r}{op}__" for op in ("add", "sub", "mul", "matmul", "truediv", "pow") for r in ("", "r")}
_GENERATOR_STATES: Mapping[tuple[str, str], Callable[[Any], Any]] = {
    ("numpy", "Generator"): lambda generator: generator.bit_generator.state,
    ("numpy", "RandomState"): lambda generator: generator.get_state(legacy=False),
    ("random", "Random"): lambda generator: generator.getstate(),
}
CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_PARTS: Mapping[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinMethodType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


@dataclass(slots=True)
class _Fact:
    """`read(owner, key, _ABSENT)` gave `value`."""

    read: Callable[[Any, Any, Any], Any]
    owner: Any
    key: Any
    value: Any

    def holds(self) -> bool:
        return _same(self.read(self.owner, self.key, _ABSENT), self.value)


def _is_atom(value: object) -> bool:
    return type(value) in _ATOMS


def _same(a: object, b: object) -> bool:
    # Unlike `==`, `repr` tells zeros by their signs, and takes a NaN for itself.
    return a is b or (type(a) is type(b) and _is_atom(a) and (repr(a) == repr(b) if a == b or a != a else False))


_look_up = types.MappingProxyType.get


class _Items:
    """The items of a list or a set, or the keys of a dict."""

    def __init__(self, owner: Any) -> None:
        self.owner, self.items = owner, tuple(owner)

    def holds(self) -> bool:
        now = tuple(self.owner)
        return len(now) == len(self.items) and (
            all(map(operator.is_, now, self.items)) or all(map(_same, now, self.items))
        )

    def is_overwritten(self) -> bool:
        now = tuple(self.owner)
        pairs = () if isinstance(self.owner, set) else zip(self.items, now, strict=False)
        return len(now) < len(self.items) or any(not _same(old, new) and type(old) is not int for old, new in pairs)


class _Memory:
    """The elements of an array, which a trace copies."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self.summary = self._summarize()

    def _summarize(self) -> object:
        view = memoryview(self.owner)
        return view.shape, view.strides, view.format, fingerprint(view if view.contiguous else view.tobytes())

    def holds(self) -> bool:
        return self._summarize() == self.summary

    def is_overwritten(self) -> bool:
        return not self.holds()


def is_tapegrads(module: object) -> bool:
    return str(module).startswith("tapegrad.") and not str(module).startswith("tapegrad.tests.")


def _package_of(value: object) -> str:
    return str(getattr(value, "__module__", None)).partition(".")[0]


def _by_type(f: Callable[[type], T]) -> Callable[[type], T]:
    return functools.lru_cache(maxsize=1024)(f)


@_by_type
def _may_change(kind: type) -> bool:
    """Whether something that can change may be reached through an object of this type."""
    if is_tapegrads(kind.__module__):
        return "__call__" in dir(kind) or issubclass(kind, tuple)
    return kind not in _CONSTANT


@_by_type
def _slots_of(kind: type) -> list[str]:
    members = [it for base in kind.__mro__ if "__slots__" in vars(base) for it in vars(base).values()]
    return [it.__name__ for it in members if isinstance(it, types.MemberDescriptorType)]


def _is_installed(module_globals: Mapping[str, Any]) -> bool:
    file = str(module_globals.get("__file__"))
    name = str(module_globals.get("__name__")).partition(".")[0]
    if "site-packages" in file or "dist-packages" in file:
        return True
    return name in sys.stdlib_module_names or name in ("numpy", "tapegrad")


@functools.lru_cache(maxsize=4096)
def _names_in(code: types.CodeType, with_stores: bool) -> tuple[frozenset[str], frozenset[str]]:
    """The globals and attributes that it may read, and the modules that it imports."""
    names: set[str] = set(code.co_names if with_stores else ())
    modules: set[str] = set()
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    stored = {step.argval for step in steps if step.opname == "STORE_ATTR"}
    for i, step in enumerate(steps):
        # `self.calls += 1` alone gives nothing to the graph.
        if step.opname == "LOAD_ATTR" and step.argval in stored and steps[i - 1].opname in ("COPY", "DUP_TOP"):
            continue
        if step.opcode in dis.hasname and not step.opname.startswith(("STORE", "DELETE")):
            (modules if step.opname == "IMPORT_NAME" else names).add(step.argval)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            inner = _names_in(constant, with_stores)
            names, modules = names | inner[0], modules | inner[1]
        else:
            names.update(each for each in (constant if type(constant) is tuple else [constant]) if type(each) is str)
    return frozenset(names), frozenset(modules)


class _Search:
    def __init__(self, roots: Iterable[Any], names: Iterable[str], with_stores: bool, hashes: bool = True) -> None:
        self._with_stores, self._hashes = with_stores, hashes
        self.codes: set[types.CodeType] = set()
        self.found: list[Any] = []
        self.sequences: list[tuple[Any, ...]] = []
        self.facts: dict[tuple[int, Any], _Fact] = {}
        self.contents: dict[int, _Items | _Memory] = {}
        self.generators: dict[int, str] = {}
        # By the id of what holds an object's attributes: whether its class is the user's own.
        self.objects: dict[int, bool] = {}
        self._seen: dict[int, Any] = {}
        self.names = {*_IMPLICIT, *names}
        # Namespaces whose names have not all been mentioned yet.
        self._open: list[tuple[Any, Callable[[Any, Any, Any], Any], set[str], bool]] = []
        self._waiting = list(roots)
        # An installed package is searched only where it is the user's own: that of the function or of an argument.
        self._own = {_package_of(root) for root in self._waiting} - {"numpy", *sys.stdlib_module_names}
        while self._waiting:
            while self._waiting:
                self.found.append(value := self._waiting.pop())
                if _may_change(type(value)) and id(value) not in self._seen:
                    self._visit(value)
            for owner, read, unread, is_data in self._open:
                if found := unread & (unread if is_data and ANY_NAME in self.names else self.names):
                    unread -= found
                    self._note(read, owner, sorted(found, key=str))

    def _is_own(self, module_globals: Mapping[str, Any]) -> bool:
        return not _is_installed(module_globals) or str(module_globals.get("__name__")).partition(".")[0] in self._own

    def _is_own_class(self, kind: type) -> bool:
        module = sys.modules.get(kind.__module__)
        return module is None or self._is_own(vars(module))

    def _note(self, read: Callable[[Any, Any, Any], Any], owner: Any, keys: Iterable[Any]) -> None:
        for key in keys:
            self._waiting.append(value := read(owner, key, _ABSENT))
            self.facts[id(owner), key] = _Fact(read, owner, key, value)

    def _visit(self, value: Any) -> None:
        self._seen[id(value)] = value
        if isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, types.ModuleType):
            if self._is_own(vars(value)):
                self._open.append((vars(value), dict.get, set(vars(value)), False))
        elif isinstance(value, type):
            if self._is_own_class(value):
                self._visit_class(value)
                self._waiting += [getattr(value, name, None) for name in CONSTRUCTORS]
        elif get_state := _GENERATOR_STATES.get((_package_of(type(value)), type(value).__name__)):
            self.generators[id(value)] = repr(get_state(value))
        elif parts := _PARTS.get(type(value)):
            self._waiting += [getattr(value, part) for part in parts]
        else:
            self._visit_contents(value)
            self._visit_attributes(value)

    def _visit_function(self, f: types.FunctionType) -> None:
        # tapegrad's own wrappers reach nothing of the user's but what they wrap.
        if is_tapegrads(f.__globals__.get("__name__")):
            self._waiting.append(getattr(f, "__wrapped__", None))
            return
        names, modules = _names_in(f.__code__, self._with_stores)
        self.names |= names
        for cell in f.__closure__ or ():
            self._note(_read_cell, cell, ["cell_contents"])
        self._waiting += [f.__defaults__, f.__kwdefaults__]
        if vars(f):
            self._open.append((vars(f), dict.get, set(vars(f)), False))
        if self._is_own(f.__globals__):
            self.codes.add(f.__code__)
            if not _REFLECTION.isdisjoint(names):
                self.names.add(ANY_NAME)
            for module in modules:
                relative = f"{f.__globals__.get('__package__')}.{module}".rstrip(".")
                self._waiting += map(sys.modules.get, (module, module.partition(".")[0], relative))
            self._note(dict.get, f.__globals__, sorted(filter(f.__globals__.__contains__, names)))
            if self._with_stores:
                self.contents[id(f.__globals__)] = _Items(f.__globals__)

    def _visit_class(self, kind: type) -> None:
        for base in kind.__mro__[:-1]:
            if id(base.__mro__) in self._seen or _package_of(base) == "builtins":
                continue
            self._seen[id(base.__mro__)] = base.__mro__
            is_own = self._is_own_class(base)
            public = {name for name in vars(base) if not name.startswith("__") or name in _IMPLICIT}
            self._open.append((vars(base), _look_up, public, is_own))

    def _visit_contents(self, value: Any) -> None:
        if isinstance(value, (dict, types.MappingProxyType)):
            self.contents[id(value)] = _Items(value)
            self._note(dict.get if isinstance(value, dict) else _look_up, value, tuple(value))
        elif isinstance(value, (*_SEQUENCES, tuple, frozenset)):
            if isinstance(value, _SEQUENCES):
                self.contents[id(value)] = _Items(value)
            self._waiting += itertools.compress(items := tuple(value), map(_may_change, map(type, items)))
            self.sequences.append(items)
        elif self._hashes and _is_writable(value):
            self.contents[id(value)] = _Memory(value)

    def _visit_attributes(self, value: Any) -> None:
        kind = type(value)
        if is_tapegrads(kind.__module__):
            self._waiting.append(getattr(value, "__wrapped__", None))
            return
        attributes = getattr(value, "__dict__", None) if kind.__dictoffset__ else None
        slots = _slots_of(kind)
        if not isinstance(attributes, dict) and not slots:
            return
        self._visit_class(kind)
        is_data = self._is_own_class(kind) or kind.__name__.endswith("Namespace")
        self.objects[id(value)] = self.objects[id(attributes)] = is_data
        self._open.append((value, _read_slot, set(slots), is_data))
        if isinstance(attributes, dict):
            self.facts[id(value), "__dict__"] = _Fact(getattr, value, "__dict__", attributes)
            # A name that only the class has may be given to the object later.
            inherited = {name for base in kind.__mro__[:-1] for name in vars(base) if not name.startswith("__")}
            self._open.append((attributes, dict.get, {*attributes}, is_data))
            self._open.append((attributes, dict.get, inherited, False))
            self.contents[id(attributes)] = _Items(attributes)


def _read_cell(cell: types.CellType, key: str, default: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return default


def _read_slot(owner: Any, key: str, default: Any) -> Any:
    try:
        return object.__getattribute__(owner, key)
    except AttributeError:
        return default


def _is_writable(value: Any) -> bool:
    """Whether it is an array whose memory may change, if only through another that it is a view of."""
    try:
        return not memoryview(value).readonly or _is_writable(getattr(value, "base", None))
    except (TypeError, ValueError, BufferError):
        return False


def _holds_floats(value: Any) -> bool:
    if isinstance(value, (float, complex, Tensor, VariableHandle)):
        return True
    if not _may_change(type(value)) or callable(value):
        return False
    try:
        return memoryview(value).format[-1] in "efdg"
    except (TypeError, ValueError, BufferError):
        return False


def _float_holders(found: list[Any], sequences: list[tuple[Any, ...]]) -> list[Any]:
    return list(filter(_holds_floats, itertools.chain(found, *sequences)))


def float_holders(roots: Iterable[Any], with_stores: bool = False) -> list[Any]:
    """The floats, arrays of floats, tensors and variables that can be reached from the roots."""
    search = _Search(roots, (), with_stores, hashes=False)
    return _float_holders(search.found, search.sequences)


def _is_count(fact: _Fact) -> bool:
    return type(fact.value) is int


class Snapshot:
    """What can be reached from the roots. `names` count as read, beside those in the code that is reached.

    `with_stores` also follows the names that the code only assigns to.
    """

    def __init__(self, roots: Iterable[Any], names: Iterable[str] = (), with_stores: bool = False) -> None:
        search = _Search(roots, names, with_stores)
        self.codes, self._found, self._sequences = search.codes, search.found, search.sequences
        self.names, self._facts, self._contents = search.names, search.facts, search.contents
        self._generators, self._objects = search.generators, search.objects
        self._arrange()

    def _arrange(self) -> None:
        by_reader = collections.defaultdict(list)
        for fact in self._facts.values():
            by_reader[getattr if fact.read is _read_cell else fact.read].append(
                (fact.owner, fact.key, _ABSENT, fact.value)
            )
        self._columns: list[tuple[Any, ...]] = [(read, *zip(*rows, strict=True)) for read, rows in by_reader.items()]
        sequences = [it for it in self._contents.values() if isinstance(it, _Items)]
        self._containers, self._lengths = [it.owner for it in sequences], [len(it.items) for it in sequences]
        self._items = [item for it in sequences for item in it.items]
        self._memories = [it for it in self._contents.values() if isinstance(it, _Memory)]

    def is_empty(self) -> bool:
        return not (self._facts or self._contents or self._generators)

    def holds(self) -> bool:
        if self._is_identical():
            return all(memory.holds() for memory in self._memories) if self._memories else True
        return all(each.holds() for each in (*self._facts.values(), *self._contents.values()))

    def float_holders(self) -> list[Any]:
        return _float_holders(self._found, self._sequences)

    def variables(self) -> list[_core.Variable]:
        return [each._variable for each in self.float_holders() if isinstance(each, VariableHandle)]

    def has_changed_floats(self) -> bool:
        """Whether floats have been written to one of its arrays."""
        return any(_holds_floats(it.owner) and not it.holds() for it in self._memories)

    def may_have_new_floats(self) -> bool:
        """Whether, although it holds, some floats may have been replaced by equal ones."""
        if any(_holds_floats(it.owner) for it in self._memories):
            return True
        if self._is_identical():
            return False
        pairs = [(it.value, it.read(it.owner, it.key, _ABSENT)) for it in self._facts.values()]
        for each in self._contents.values():
            if isinstance(each, _Items):
                pairs += zip(each.items, tuple(each.owner), strict=False)
        return any(old is not new and isinstance(new, (float, complex)) for old, new in pairs)

    def _is_identical(self) -> bool:
        """The usual case, which each call pays for, and so is checked without a loop in Python."""
        try:
            for read, owners, keys, defaults, values in self._columns:
                if not all(map(operator.is_, map(read, owners, keys, defaults), values)):
                    return False
            return not self._containers or (
                list(map(len, self._containers)) == self._lengths
                and all(map(operator.is_, itertools.chain.from_iterable(self._containers), self._items))
            )
        except (ValueError, RuntimeError):
            # A cell is empty, or another thread is changing a container.
            return False

    def excuse_changes(self, before: Snapshot) -> None:
        """Ignores the containers and ints that a trace has changed, which are its logs and its counts of calls."""
        for key, fact in before._facts.items():
            if _is_count(fact) and not fact.holds():
                self._facts.pop(key, None)
        changed = {identity for identity, contents in before._contents.items() if not contents.holds()}
        self._contents = {identity: it for identity, it in self._contents.items() if identity not in changed}
        for key in self._facts.keys() - before._facts.keys():
            if key[0] in changed and _is_count(self._facts[key]):
                del self._facts[key]
        self._arrange()

    def differs_from(self, later: Snapshot) -> bool:
        """Whether something has changed that is read, and is more than a log, a count or another library's cache."""
        for (owner, key), fact in later._facts.items():
            is_own, old = self._objects.get(owner), self._facts.get((owner, key))
            if is_own is False or (old is None and not is_own) or (old is not None and _same(old.value, fact.value)):
                continue
            # If the trace had read what an earlier one left there, it would have failed.
            is_scratch = old is not None and isinstance(old.value, Tensor) and is_traced(old.value)
            if not is_scratch and not (_is_count(fact) and not (is_own and key in later.names)):
                return True
        return self._generators != later._generators or any(it.is_overwritten() for it in self._contents.values())

    def summary(self) -> list[Any]:
        """Equal for two snapshots only if their roots hold the same values."""

        known = {*self._contents, *(owner for owner, _ in self._facts)}

        def describe(value: Any) -> Any:
            if isinstance(value, tuple):
                return [describe(item) for item in value]
            # The snapshot keeps each of them alive, so an id is not reused.
            return repr(value) if _is_atom(value) else type(value) if id(value) in known else id(value)

        contents = [it.summary if isinstance(it, _Memory) else describe(it.items) for it in self._contents.values()]
        return [describe((fact.key, fact.value)) for fact in self._facts.values()] + contents
