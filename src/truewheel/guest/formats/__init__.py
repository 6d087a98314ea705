"""The files that the guest reads and writes. Each format of binaries has a package, which repairs and loads them."""

import importlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, cast

from .. import messages, protocol


class Repairer(Protocol):
    def get_ready(self) -> None:
        """It may begin what does not need the wheel."""

    def is_linked(self, path: Path) -> bool:
        """A program or a shared library, as opposed to an object file or any other."""

    def past_the_wrapper(
        self, binaries: Mapping[str, Path], links: Mapping[str, set[Path]]
    ) -> Iterable[protocol.Observation]: ...

    def strip(self, binary: Path, *, is_prebuilt: bool) -> None: ...

    def split_symbols(self, binary: Path) -> None: ...

    def identify(self, binary: Path) -> tuple[str, int]:
        """The name of its split symbols, and the address that those give its first byte."""

    def needs_only_the_system(self, binary: Path) -> bool:
        """For certain, so that there is nothing to vendor for it."""

    def vendor(self, command: str, wheel: Path, folder: str, env: Mapping[str, str]) -> None:
        """Run the repair command, which leaves a wheel in `paths.FINAL_WHEEL`."""

    def library_folders(self, env: Mapping[str, str]) -> list[str]:
        """Where that looks."""

    def tidy(self, tree: Path, binaries: Sequence[Path], vendored: Collection[Path]) -> Iterable[protocol.Observation]:
        """Of what the binaries still know of the sandbox, remove some and report the rest."""

    def add_runtime(self, tree: Path, binaries: Sequence[Path], *, strip_symbols: bool) -> Mapping[Path, Path]:
        """Returns the compiler's libraries that were made for this wheel, each with the file that it was made from."""


class Tried(NamedTuple):
    """What came of loading one file."""

    path: Path
    problem: str
    changes_float_mode: bool
    # Why that is no fault of the wheel's.
    excuse: str = ""
    may_need_requirements: bool = False
    hint: str = ""


class Loader(Protocol):
    def get_ready(self, request: messages.Load) -> None:
        """It comes before `load`, and may begin what does not need the wheel."""

    def load(self, request: messages.Load, wheel: Path, prefix: str) -> Iterable[Tried]:
        """It installs the wheel into `prefix` first."""


def loader_of(name: str) -> Loader:
    return cast("Loader", importlib.import_module(f"{__name__}.{name}.loading"))


def repairer_of(name: str) -> Repairer:
    return cast("Repairer", importlib.import_module(f"{__name__}.{name}.repairing"))
