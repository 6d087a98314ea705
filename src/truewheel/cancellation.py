"""Telling work to stop."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from typing import TypeVar

from truewheel.errors import Interrupted, JobError

_T = TypeVar("_T")
_SECONDS_OF_GRACE = 3


class CancelToken:
    """One with a parent can be cancelled alone, and is cancelled with that. Any thread may call it."""

    def __init__(self, parent: "CancelToken | None" = None) -> None:
        self._parent = parent
        self._is_set = False
        self._stoppers: list[Callable[[], object]] = []
        self._stoppers_lock = threading.Lock()

    @property
    def cancelled(self) -> bool:
        return self._is_set or (self._parent is not None and self._parent.cancelled)

    def cancel_soon(self) -> None:
        """For a signal's handler, whose thread may be holding a lock that stopping needs."""
        self._is_set = True
        threading.Thread(target=self.cancel).start()

    def cancel(self) -> None:
        self._is_set = True
        with self._stoppers_lock:
            for stop in self._stoppers:
                stop()

    def check(self) -> None:
        if self.cancelled:
            raise Interrupted

    @contextmanager
    def stopping(self, stop: Callable[[], object]) -> Iterator[None]:
        """Within this block, a cancellation calls `stop` to end whatever the block waits for."""
        with self._stoppers_lock:
            self._stoppers.append(stop)
        try:
            if self.cancelled:
                stop()
            with self._parent.stopping(stop) if self._parent else nullcontext():
                yield
        finally:
            with self._stoppers_lock:
                self._stoppers.remove(stop)
        self.check()

    def wait_for(self, work: Callable[[], _T]) -> _T:
        """For work that nothing can stop, such as a read from a silent server. A cancellation leaves it behind."""
        outcome: Future[_T] = Future()
        over = threading.Event()

        def run() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)
            finally:
                over.set()

        threading.Thread(target=run, daemon=True).start()
        with self.stopping(over.set):
            over.wait()
        return outcome.result()


class TimeLimit:
    """For all of a job's calls together, so that downloads do not count. 0 is no limit."""

    def __init__(self, seconds: int, token: CancelToken) -> None:
        self._seconds = seconds
        self._used = 0.0
        self._token = token

    @contextmanager
    def running(self, warn: Callable[[], object] | None = None) -> Iterator[CancelToken]:
        """A token that is also cancelled when the time is up. If it can be warned, the work has a moment to end."""
        token, start, expired, over = CancelToken(self._token), time.monotonic(), threading.Event(), threading.Event()

        def expire() -> None:
            expired.set()
            if warn:
                warn()
                over.wait(_SECONDS_OF_GRACE)
            token.cancel()

        timer = threading.Timer(self._seconds - self._used, expire)
        if self._seconds:
            timer.start()
        try:
            token.check()
            yield token
            if expired.is_set():
                raise Interrupted
        except Interrupted:
            self._token.check()
            message = f"it was stopped after its timeout of {self._seconds} s"
            raise JobError(message, hint="if it was not stuck, raise 'timeout' or --timeout") from None
        finally:
            timer.cancel()
            over.set()
            self._used += time.monotonic() - start
