"""Runs when a cross build's Python starts, which is the build machine's, and makes it describe the target."""

import os
import sys
from importlib import machinery
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, NoReturn


def install(multiarch: str, elf_machine: int, prefix: str, target_venv: str, **_others: str) -> None:
    """The arguments are a `protocol.CrossTarget`."""
    if sys.implementation._multiarch == multiarch:
        return
    suffix = machinery.EXTENSION_SUFFIXES[0].replace(sys.implementation._multiarch, multiarch)
    # sysconfig finds its data by the first, and the headers by the second.
    sys.implementation._multiarch = multiarch  # type: ignore[attr-defined]
    sys.base_prefix = sys.base_exec_prefix = prefix
    # The import system has its own copy of this list, so native modules still load.
    machinery.EXTENSION_SUFFIXES[0] = suffix

    def start_again_emulated() -> "NoReturn":
        """For a program that imports what was just built, as generators of stubs do."""
        sys.stdout.flush()
        os.chdir(first_folder)
        python = f"{target_venv}/bin/python"
        # Python 3.9 has no sys.orig_argv.
        with open("/proc/self/cmdline", "rb") as file:
            os.execv(python, [python, *os.fsdecode(file.read()).split("\0")[1:-1]])

    class TargetModules:
        @staticmethod
        def find_spec(name: str, path: "Sequence[str] | None" = None, _target: object = None) -> "ModuleSpec | None":
            for folder in sys.path if path is None else path:
                if os.path.isfile(file := os.path.join(folder, name.rpartition(".")[2] + suffix)):
                    return ModuleSpec(name, machinery.ExtensionFileLoader(name, file), origin=file)
            return None

    def create_module(loader: machinery.ExtensionFileLoader, spec: ModuleSpec) -> "Any":
        with open(loader.path, "rb") as file:
            header = file.read(20)
        if int.from_bytes(header[18:], "little" if header[5:6] == b"\x01" else "big") == elf_machine:
            start_again_emulated()
        return create_native_module(loader, spec)

    first_folder = os.getcwd()
    create_native_module = machinery.ExtensionFileLoader.create_module
    machinery.ExtensionFileLoader.create_module = create_module  # type: ignore[assignment]
    sys.meta_path.append(TargetModules)
