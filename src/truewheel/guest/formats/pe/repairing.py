"""The part of a repair that is particular to Windows."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from ... import paths, protocol
from ...shell import run_command
from ..archive import without_times_and_owners
from ..data_paths import sandbox_paths
from ..wheel import files_of
from .bypass import past_the_wrapper
from .reader import constants
from .symbols import headers, identify, split_symbols, strip

__all__ = ["identify", "past_the_wrapper", "split_symbols", "strip"]


def get_ready() -> None:
    pass


def is_linked(path: Path) -> bool:
    return bool(headers(path))


def needs_only_the_system(binary: Path) -> bool:
    """Only delvewheel can tell."""
    return False


def vendor(command: str, wheel: Path, folder: str, env: Mapping[str, str]) -> None:
    """Linux's delvewheel comes before any that a hook has installed. It looks for libraries on the path."""
    search_path = [f"{paths.FRONTEND}/bin", env["PATH"], *library_folders(env)]
    run_command(command, folder, {**env, "PATH": ":".join(search_path)})


def library_folders(env: Mapping[str, str]) -> list[str]:
    """A package of conda-forge needs Microsoft's C++ runtime, which is at the top of its prefix."""
    return [*Path(paths.DLL_FOLDERS).read_text().split(":"), paths.part(paths.SYSTEM_PACKAGES)]


def tidy(tree: Path, binaries: Sequence[Path], vendored: Collection[Path]) -> list[protocol.Observation]:
    # It records the command line and the platform, which say nothing of the wheel.
    for record in tree.glob("*.dist-info/DELVEWHEEL"):
        record.write_text(record.read_text().partition("\n")[0] + "\n")
    for library in files_of(tree):
        if library.suffix in (".a", ".lib"):
            library.write_bytes(without_times_and_owners(library.read_bytes()))
    return list(sandbox_paths(tree, binaries, vendored, lambda it: constants(it.read_bytes())))


def add_runtime(tree: Path, binaries: Sequence[Path], *, strip_symbols: bool) -> Mapping[Path, Path]:
    """Each binary holds what it uses of GCC's."""
    return {}
