"""Loads modules and libraries for `load`. Each try has a process of its own, so that none helps or crashes another."""

import ctypes
import json
import os
import re
import signal
import struct
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec

_ENTRY_POINT = re.compile(rb"\0((?:PyInit|PyModExport)_\w+)(?=\0)")
_SECONDS_TO_LOAD, SECONDS_TO_INITIALISE = 300, 20
# Py_slot_subslots, Py_mod_abi and two flags of PyABIInfo, which the stable ABI fixes.
_SUBSLOTS, _ABI_SLOT, _GIL, _FREE_THREADED = 92, 109, 2, 4


class _Slot(ctypes.Structure):
    _fields_ = (("id", ctypes.c_uint16), ("rest", ctypes.c_uint16 * 3), ("value", ctypes.c_void_p))


def float_mode(smallest: float = 5e-324, tiny: float = sys.float_info.min, step: float = 2.0**-54) -> bytes:
    """Results that differ when subnormal numbers are flushed, or when rounding is not to the nearest."""
    return struct.pack("5d", smallest * 2.0**60, tiny / 2, 1 + step, -1 - step, 1 + 3 * step)


def _name(module: str) -> str:
    folder, file = os.path.split(module)
    return os.path.basename(folder) if file.startswith("__init__.") else file.partition(".")[0]


def load(module: str, first: list[str], is_module: bool) -> str:
    for path in first:
        try:
            ctypes.CDLL(path, os.RTLD_GLOBAL)
        except OSError as error:
            print(error, file=sys.stderr)
    try:
        library = ctypes.CDLL(module)
    except OSError as error:
        return str(error)
    with open(module, "rb") as file:
        exported = {name.decode() for name in _ENTRY_POINT.findall(file.read()) if hasattr(library, name.decode())}
    # With no entry point at all, it is a library for ctypes that setuptools named like a module.
    if (
        is_module
        and exported
        and not any(hasattr(library, f"{kind}_{_name(module)}") for kind in ("PyInit", "PyModExport"))
    ):
        return f"it defines {', '.join(sorted(exported))}, but Python will look for PyInit_{_name(module)}"
    return ""


def _needs_gil(slots: int) -> bool:
    """By its PyABIInfo. The flags there follow two bytes, of which the first is 0 to ask for no check."""
    while slots and (slot := _Slot.from_address(slots)).id:
        if slot.id == _ABI_SLOT:
            version, flags = struct.unpack("BxH", ctypes.string_at(slot.value, 4))
            return bool(version and flags & _GIL and not flags & _FREE_THREADED)
        if slot.id == _SUBSLOTS and _needs_gil(slot.value):
            return True
        slots += ctypes.sizeof(_Slot)
    return False


def _check_abi3t(module: str) -> str:
    """What a free-threaded Python would ask of it, since the job may have none that the wheel serves."""
    if hook := getattr(ctypes.PyDLL(module), f"PyModExport_{_name(module)}", None):
        hook.restype = ctypes.c_void_p
        if _needs_gil(hook()):
            return "it was not compiled for the free-threaded Pythons that the tag abi3t promises"
    return ""


def initialise(module: str) -> None:
    """As far as it gets without its package and its requirements. How that ends says nothing about the wheel."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    loader = ExtensionFileLoader(_name(module), module)
    try:
        loader.exec_module(loader.create_module(ModuleSpec(loader.name, loader, origin=module)))
    except BaseException:
        return


def _try(module: str, first: list[str], is_module: bool, is_abi3t: bool) -> tuple[str, bool]:
    """What goes wrong, if anything, and whether the floating-point mode changes."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            signal.alarm(_SECONDS_TO_LOAD)
            before, problem = float_mode(), load(module, first, is_module)
            os.write(writer, f"{json.dumps([problem, float_mode() != before])}\n".encode())
            if is_module and not problem:
                if not (problem := _check_abi3t(module) if is_abi3t else ""):
                    signal.alarm(SECONDS_TO_INITIALISE)
                    initialise(module)
                os.write(writer, f"{json.dumps([problem, float_mode() != before])}\n".encode())
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(child, 0)
    os.set_blocking(reader, False)
    with open(reader, "rb") as pipe:
        answers = (pipe.read() or b"").splitlines()
    return tuple(json.loads(answers[-1])) if answers else ("it crashed the interpreter", False)


def main() -> None:
    question, answers = json.load(sys.stdin), []
    for module in question["tried"]:
        kind = (module in question["modules"], question["abi3t"])
        # A package may load its other libraries first, for this module to use their symbols.
        others = [path for path in question["libraries"] if path != module]
        alone = _try(module, [], *kind)
        answers.append(helped if alone[0] and not (helped := _try(module, others, *kind))[0] else alone)
    with open(sys.argv[1], "w") as file:
        json.dump(answers, file)


if __name__ == "__main__":
    main()
    # The interpreter's teardown takes long under an emulator.
    os._exit(0)
