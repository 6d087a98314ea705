"""What every language answers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from truewheel.guest.protocol import Flags

if TYPE_CHECKING:
    from truewheel.plan.jobs import Job
    from truewheel.sandbox.interface import Tree
    from truewheel.settings.model import Settings
    from truewheel.source.project import Project


@dataclass(frozen=True)
class Language(ABC):
    # As people write it.
    title: str
    # Of its sources and headers.
    suffixes: tuple[str, ...]

    @property
    def name(self) -> str:
        """In the `languages` setting."""
        return self.title.lower()

    @property
    def is_optional(self) -> bool:
        """Its parts are fetched only if it is detected or named."""
        return True

    @abstractmethod
    def detect(self, project: "Project", settings: "Settings") -> bool:
        """Every run asks, even one that builds nothing, so it reads a few files and walks no tree."""

    def choose_version(self, project: "Project", settings: "Settings", named: str) -> str:
        """`named` is the setting's. Either is empty for the locked version."""
        return named

    @abstractmethod
    def parts(self, job: "Job") -> list[str]:
        """Its toolchains, in the order of a root's layers. Each part's inventory tells the SBOM what it holds."""

    def versions(self, job: "Job") -> dict[str, str]:
        """The version that the job wants of each of its parts that need not be the locked one.

        It replaces the version of the first package in the part's spec, wherever the spec has that. One that
        begins with `>=` does so only if the spec's is older.
        """
        return {}

    def library_folders(self, job: "Job") -> list[str]:
        """Those of its parts that hold a runtime to vendor."""
        return []

    @property
    def preloads(self) -> dict[str, list[str]]:
        """How to compile each library that its wrapper loads into its compiler, by the folder that is to hold it."""
        return {}

    def system_libraries(self, job: "Job") -> tuple[str, ...]:
        """Those that its code may need, and that no wheel may carry."""
        return ()

    def program_folders(self, job: "Job") -> list[str]:
        """Those that the path needs besides /usr/bin."""
        return []

    @abstractmethod
    def programs(self, job: "Job", parts: Mapping[str, "Tree"]) -> dict[str, str]:
        """The links by which a build finds them."""

    @abstractmethod
    def variables(self, job: "Job") -> dict[str, str]: ...

    @abstractmethod
    def command(self, job: "Job") -> str:
        """What builds call its compiler."""

    @abstractmethod
    def flags(self, job: "Job") -> Flags:
        """What the settings add to each compile."""
