"""Answering what a running guest asks for, through its input."""

import io
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec

from truewheel.cancellation import CancelToken
from truewheel.errors import Interrupted
from truewheel.guest import protocol


@dataclass(frozen=True)
class Answer:
    """In HTTP's terms, since most go to a program that speaks it."""

    body: bytes | Path = b""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


# It is given `SERVICE/SUBJECT`, which is the project's own text. What it raises ends the call.
Answerer = Callable[[str], Answer]


@dataclass(frozen=True)
class Channel:
    # The descriptor that the guest reads.
    stdin: int
    ask: Callable[[str], object]
    token: CancelToken


@contextmanager
def answering(answerer: Answerer, parent: CancelToken) -> Iterator[Channel]:
    """Asks are answered in order, on another thread, so that the guest's output flows meanwhile."""
    (read, write), token = os.pipe(), CancelToken(parent)
    raised: list[Exception] = []

    def respond(text: str) -> None:
        try:
            token.check()
            # A server that sends a byte now and then must not outlast the job's timeout.
            answer = token.wait_for(partial(answerer, text))
            with suppress(BrokenPipeError):
                _send(answer, write)
        except Exception as error:
            raised.append(error)
            token.cancel()

    pool = ThreadPoolExecutor(1)
    try:
        yield Channel(read, lambda text: pool.submit(respond, text), token)
    except Interrupted:
        if parent.cancelled or not raised:
            raise
    finally:
        # An answer that nobody reads any more then fails, and does not wait.
        os.close(read)
        pool.shutdown(cancel_futures=True)
        os.close(write)
    if raised:
        raise raised[0]


def _send(answer: Answer, descriptor: int) -> None:
    with (
        answer.body.open("rb") if isinstance(answer.body, Path) else io.BytesIO(answer.body) as body,
        open(descriptor, "wb", closefd=False) as pipe,
    ):
        head = protocol.AnswerHead(status=answer.status, size=body.seek(0, os.SEEK_END), headers=dict(answer.headers))
        pipe.write(msgspec.json.encode(head) + b"\n")
        body.seek(0)
        shutil.copyfileobj(body, pipe)
