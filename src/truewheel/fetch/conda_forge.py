"""conda-forge as a fetcher. Its pins come as a part's lock, and are installed together as one prefix."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from truewheel.errors import MachineError
from truewheel.fetch.config import read_config, without_user
from truewheel.fetch.fetcher import Fetcher
from truewheel.fetch.prefixes import adjust_prefix, prefix_name
from truewheel.locks.model import VERSION, CondaPin, PartLock, Spec
from truewheel.store.disk import Store

if TYPE_CHECKING:
    from truewheel.fetch.channel import Channel


class CondaForge(Fetcher[tuple[str, Spec], PartLock, PartLock]):
    def __init__(self, store: Store, *, offline: bool = False) -> None:
        self._store = store
        self._offline = offline

    @cached_property
    def origin(self) -> str:
        return without_user(read_config().conda_mirror)

    def resolve(self, need: tuple[str, Spec], preferred: Sequence[CondaPin] = ()) -> PartLock:
        """The need is a part's name and its spec. A `preferred` pin moves only if it must."""
        return PartLock(VERSION, *need, self._channel.solve(*need, preferred))

    def fetch(self, pin: PartLock) -> Path:
        def fill(folder: Path) -> None:
            if self._offline:
                raise MachineError(f"'{pin.name}' is not in the store", hint="run once without --offline")
            self._channel.install(pin, folder)
            adjust_prefix(pin, folder)

        return self._store.ensure("prefixes", prefix_name(pin), fill)

    def unpack(self, pin: PartLock) -> None:
        """Afterwards the store's `conda-packages` has each of its packages, with their recipes."""
        with self._store.scratch() as scratch:
            self._channel.install(pin, scratch / "prefix")

    def probe(self) -> str:
        self._channel.probe()
        return "it answers"

    @cached_property
    def _channel(self) -> "Channel":
        from truewheel.fetch.channel import Channel

        return Channel(read_config(), self._store)
