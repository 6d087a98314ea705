"""The part of a repair that is particular to ELF."""

import os
import re
import subprocess
import tempfile
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from ... import paths, protocol
from ...shell import StepFailed, epoch
from ..data_paths import sandbox_paths
from ..wheel import files_of, pack, unpack
from . import symbols
from .auditing import get_ready, run_repair_command
from .bypass import past_the_wrapper
from .cxx_runtime import provide_runtime, read_settings, runtime_origins
from .payloads import payload_of
from .reader import Elf
from .symbols import is_linked, split_symbols

__all__ = ["get_ready", "is_linked", "past_the_wrapper", "split_symbols"]

_OF_GLIBC_SYSTEMS = re.compile(r"(lib(c|m|dl|rt|util|pthread|gcc_s|stdc\+\+)|ld-linux[-\w]*)\.so\.\d")


def strip(binary: Path, *, is_prebuilt: bool) -> None:
    # What follows a prebuilt binary may be a signature of it.
    if not (is_prebuilt and payload_of(binary)):
        symbols.strip(binary)


def identify(binary: Path) -> tuple[str, int]:
    return symbols.build_id(binary).hex(), 0


def needs_only_the_system(binary: Path) -> bool:
    elf = Elf.read(binary)
    return bool(elf and read_settings() and all(map(_OF_GLIBC_SYSTEMS.fullmatch, elf.dynamic("needed"))))


def vendor(command: str, wheel: Path, folder: str, env: Mapping[str, str]) -> None:
    try:
        run_repair_command(command, folder, env)
    except StepFailed:
        # auditwheel does not say which symbol of which library is too new. The host's audit of this wheel will.
        argv = [f"{paths.FRONTEND}/bin/auditwheel", "repair", "--plat=auto", "-z0", f"-w{paths.REJECTED_WHEEL}", wheel]
        subprocess.run(list(map(str, argv)), env=env, capture_output=True)
        raise


def library_folders(env: Mapping[str, str]) -> list[str]:
    return ":".join(env.get(name, "") for name in ("AUDITWHEEL_LD_LIBRARY_PATH", "LD_LIBRARY_PATH")).split(":")


def tidy(tree: Path, binaries: Sequence[Path], vendored: Collection[Path]) -> Iterator[protocol.Observation]:
    for binary in binaries:
        _forget_toolchain_folders(binary)
    return sandbox_paths(tree, binaries, vendored, lambda it: elf.constants() if (elf := Elf.read(it)) else ())


def add_runtime(tree: Path, binaries: Sequence[Path], *, strip_symbols: bool) -> Mapping[Path, Path]:
    if settings := read_settings():
        provide_runtime(tree, binaries, settings, strip_symbols=strip_symbols)
    # The repair command may have called for it already.
    return runtime_origins(tree)


def add_cxx_runtime(wheel: Path, settings: protocol.CxxRuntime) -> None:
    """To a wheel that auditwheel has repaired, if it needs one."""
    with tempfile.TemporaryDirectory() as folder:
        binaries = list(filter(is_linked, files_of(tree := unpack(wheel, Path(folder)))))
        if provide_runtime(tree, binaries, settings, strip_symbols=bool(os.environ.get("TRUEWHEEL_STRIP"))):
            pack(tree, wheel, epoch(os.environ), zipfile.ZIP_DEFLATED)


def _forget_toolchain_folders(binary: Path) -> None:
    """A search path into a part comes from sysconfig or pkg-config, so that it is not the project's fault."""
    folders, content = (paths.PARTS, paths.CUDA_HOME), binary.read_bytes()
    if not any(folder.encode() in content for folder in folders):
        return
    entries = subprocess.run(
        [paths.REAL_PATCHELF, "--print-rpath", binary], capture_output=True, text=True
    ).stdout.split(":")
    kept = [entry.strip() for entry in entries if not entry.startswith(folders)]
    if len(kept) < len(entries):
        change = ["--force-rpath", "--set-rpath", ":".join(kept)] if kept else ["--remove-rpath"]
        subprocess.run([f"{paths.TOOLS}/patchelf", *change, binary], check=True)
