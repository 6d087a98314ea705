"""What every source of packages does, and the ways in which a download fails."""

from pathlib import Path
from typing import Protocol, TypeVar

from truewheel.errors import MachineError

_Need = TypeVar("_Need", contravariant=True)
_Answer = TypeVar("_Answer", covariant=True)
_Pin = TypeVar("_Pin", contravariant=True)


class Fetcher(Protocol[_Need, _Answer, _Pin]):
    @property
    def origin(self) -> object:
        """Plain data that says where its answers come from. An answer is remembered only for the same origin."""

    def resolve(self, need: _Need) -> _Answer:
        """The pins that meet the need today."""

    def fetch(self, pin: _Pin) -> Path:
        """Its entry in the store, which is downloaded and checked against the pin unless it is there."""

    def probe(self) -> str:
        """Raises what a download would."""


class FetchError(MachineError):
    def __init__(self, message: str, *, hint: str = "", status: int = 0) -> None:
        super().__init__(message, hint=hint)
        self.status = status


class NotFound(FetchError):
    """The server says that it has no such thing."""


class Refused(FetchError):
    """The server will not say: it wants other credentials, or fewer requests."""


class Unreachable(FetchError):
    """No whole answer came."""
