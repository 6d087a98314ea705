"""The variables that other threads use on behalf of a function that is being traced.

The core follows the tensors that those threads compute. A float or a bool leaves no such trail, and nor does an
assignment, so these are told from unrelated work by the code that the thread is running.
"""

from __future__ import annotations

import contextlib
import sys
import types
from collections.abc import Iterator
from typing import TypeAlias

from tapegrad import _core
from tapegrad._snapshot import CONSTRUCTORS, Snapshot, is_tapegrads

# By variable and by the user's code on the stack, innermost first: the version that was first seen.
_Uses: TypeAlias = dict[tuple[_core.Variable, tuple[types.CodeType, ...]], int]

_OPEN: dict[int, _Uses] = {}


def _note_use(variable: _core.Variable, version: int) -> None:
    codes, is_in_graph = [], False
    frame: types.FrameType | None = sys._getframe().f_back
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        is_in_graph |= module == "tapegrad._graph"
        if not is_tapegrads(module) and module.partition(".")[0] not in sys.stdlib_module_names:
            codes.append(frame.f_code)
        frame = frame.f_back
    # A task that is only a traced function gives only tensors.
    if codes or not is_in_graph:
        for uses in _OPEN.copy().values():
            uses.setdefault((variable, tuple(codes)), version)


_core.on_foreign_use(_note_use)


@contextlib.contextmanager
def following_threads(state: Snapshot) -> Iterator[None]:
    """Makes the current trace depend on the variables that other threads use in code that `state` has reached."""
    uses: _Uses = {}
    _OPEN[id(uses)] = uses
    try:
        yield
    finally:
        del _OPEN[id(uses)]
    if not uses:
        return
    # A constructor is reached through its class, and what it starts is the object's work.
    inner = {each for code in state.codes if code.co_name not in CONSTRUCTORS for each in _codes_within(code)}
    reached, variables = inner | state.codes, state.variables()
    for (variable, codes), version in uses.copy().items():
        task = codes[-1] if codes else None
        # A thread that only shares a helper with the function enters that from code of its own.
        entered = next((code for code in reversed(codes) if code in reached), None)
        if (task in reached or entered in inner) if codes else variable in variables:
            # Anyone may submit a method or a helper, but only the function has the tasks that it defines.
            _core.note_foreign_use(variable, version, task in inner)


def _codes_within(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from _codes_within(constant)
