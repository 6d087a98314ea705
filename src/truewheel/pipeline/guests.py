"""Each job's client for the sandbox. Under `--watch`, the next one is made while the person is still editing."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from truewheel.store.disk import Store

if TYPE_CHECKING:
    from truewheel.sandbox.client import GuestClient
    from truewheel.sandbox.interface import Sandbox


class Guests:
    def __init__(self, store: Store) -> None:
        self._store = store
        # By the name of the job.
        self._last: dict[str, GuestClient] = {}
        self._warm: dict[str, tuple[GuestClient, ExitStack]] = {}

    def _new(self, sandbox: "Sandbox") -> "tuple[GuestClient, ExitStack]":
        from truewheel.sandbox.client import GuestClient

        with ExitStack() as stack:
            guest = GuestClient(sandbox, stack.enter_context(self._store.scratch()))
            stack.callback(guest.close)
            return guest, stack.pop_all()

    @contextmanager
    def open(self, job: str, sandbox: "Sandbox") -> "Iterator[GuestClient]":
        guest, stack = self._warm.pop(job) if job in self._warm else self._new(sandbox)
        self._last[job] = guest
        with stack:
            yield guest

    def warm_up(self) -> None:
        """Starts the sandboxes that each job's last run has used."""
        while self._last:
            job, last = self._last.popitem()
            guest, _ = self._warm[job] = self._new(last.sandbox)
            guest.start_like(last)

    def close(self) -> None:
        while self._warm:
            self._warm.popitem()[1][1].close()
