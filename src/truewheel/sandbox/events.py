"""The marked lines in a guest's output."""

import re
from collections.abc import Callable
from typing import get_args

from truewheel.guest import protocol

_STEPS = {step.encode(): step for step in get_args(protocol.Step)}
_EVENT = re.compile(b"%s(%s|[?][^\n\0]*)\n" % (protocol.EVENT_MARK, b"|".join(_STEPS)))


class EventStream:
    """Takes the guest's events out of its output, in whatever pieces that arrives."""

    def __init__(self, output: Callable[[bytes], object], on_step: Callable[[protocol.Step], object]) -> None:
        self._output = output
        self._on_step = on_step
        self.on_ask: Callable[[str], object] = lambda _text: None
        self._held = b""

    def receive(self, chunk: bytes) -> None:
        text, self._held = self._held + chunk, b""
        start = text.rfind(protocol.EVENT_MARK[:1], -protocol.LONGEST_ASK)
        tail = text[start:]
        if start >= 0 and b"\n" not in tail and tail.startswith(protocol.EVENT_MARK[: len(tail)]):
            text, self._held = text[:start], tail
        for number, piece in enumerate(_EVENT.split(text)):
            if number % 2 == 0:
                self._output(piece)
            elif piece in _STEPS:
                self._on_step(_STEPS[piece])
            else:
                self.on_ask(piece[1:].decode(errors="replace"))

    def close(self) -> None:
        self._output(self._held)
