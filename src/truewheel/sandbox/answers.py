"""Answering what a running guest asks for, through its input."""

import io
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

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
    # For what the guest has not asked for. It does not wait.
    tell: Callable[[Literal["input", "timeout"], bytes], object]
    token: CancelToken


@contextmanager
def answering(answerer: Answerer, parent: CancelToken) -> Iterator[Channel]:
    """Asks are answered in order, on another thread, so that the guest's output flows meanwhile."""
    (read, write), token = os.pipe(), CancelToken(parent)
    raised: list[Exception] = []
    writing = threading.Lock()

    def send(kind: Literal["answer", "input", "timeout"], answer: Answer) -> None:
        with writing, suppress(BrokenPipeError):
            _send(kind, answer, write)

    def respond(text: str) -> None:
        try:
            token.check()
            # A server that sends a byte now and then must not outlast the job's timeout.
            send("answer", token.wait_for(partial(answerer, text)))
        except Exception as error:
            raised.append(error)
            token.cancel()

    pool, unasked = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def tell(kind: Literal["input", "timeout"], body: bytes) -> None:
        # The sandbox may just have ended.
        with suppress(RuntimeError):
            unasked.submit(send, kind, Answer(body))

    try:
        yield Channel(read, lambda text: pool.submit(respond, text), tell, token)
    except Interrupted:
        if parent.cancelled or not raised:
            raise
    finally:
        # An answer that nobody reads any more then fails, and does not wait.
        os.close(read)
        pool.shutdown(cancel_futures=True)
        unasked.shutdown(cancel_futures=True)
        os.close(write)
    if raised:
        raise raised[0]


def _send(kind: Literal["answer", "input", "timeout"], answer: Answer, descriptor: int) -> None:
    with (
        answer.body.open("rb") if isinstance(answer.body, Path) else io.BytesIO(answer.body) as body,
        open(descriptor, "wb", closefd=False) as pipe,
    ):
        size = body.seek(0, os.SEEK_END)
        head = protocol.AnswerHead(kind=kind, status=answer.status, size=size, headers=dict(answer.headers))
        pipe.write(msgspec.json.encode(head) + b"\n")
        body.seek(0)
        shutil.copyfileobj(body, pipe)
