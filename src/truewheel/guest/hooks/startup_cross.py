"""Runs when a cross build's Python starts, which is the build machine's, and makes it describe the target."""

import os
import sys
from importlib import machinery
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, NoReturn


def install(multiarch: str, libc: str, elf_machine: int, prefix: str, target_venv: str, **_others: str) -> None:
    """The arguments are a `protocol.CrossTarget`."""
    if sys.base_prefix == prefix:
        return
    # Python 3.10 has one name for glibc's and musl's data, and the target's is in this folder.
    if sys.implementation._multiarch == multiarch:
        _prefer_data_in(os.path.dirname(__file__))
    if libc != "glibc":
        _deny_glibc()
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
            is_for_libc = libc == "glibc" or f"\0libc.{libc}-".encode() in file.read()
        if int.from_bytes(header[18:], "little" if header[5:6] == b"\x01" else "big") == elf_machine and is_for_libc:
            start_again_emulated()
        return create_native_module(loader, spec)

    first_folder = os.getcwd()
    create_native_module = machinery.ExtensionFileLoader.create_module
    machinery.ExtensionFileLoader.create_module = create_module  # type: ignore[assignment]
    sys.meta_path.append(TargetModules)


def _prefer_data_in(folder: str) -> None:
    class Data:
        @staticmethod
        def find_spec(name: str, _path: object = None, _target: object = None) -> "ModuleSpec | None":
            return machinery.PathFinder.find_spec(name, [folder]) if name.startswith("_sysconfigdata_") else None

    sys.meta_path.insert(0, Data)


def _deny_glibc() -> None:
    """Builds ask `platform`. An installer must still find that this Python needs manylinux wheels."""
    import platform

    platform.libc_ver = lambda *_arguments, **_options: ("", "")
