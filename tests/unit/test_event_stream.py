import random

import pytest

from truewheel.guest.protocol import EVENT_MARK
from truewheel.sandbox.events import EventStream

_STEPS = ("build", "before-build", "before-test", "test", "?pypi/a/")
# A program may print any of these. Only a whole event is one.
_OUTPUTS = (b"a line\n", b"no end", b"\0", b"\n", b"\xff", EVENT_MARK[:4], EVENT_MARK, EVENT_MARK + b"builds\n")


@pytest.mark.parametrize("seed", range(4))
def test_events_and_output_keep_their_order_in_whatever_pieces_they_arrive(seed):
    chance = random.Random(seed)
    for _ in range(250):
        items = chance.choices([*_STEPS, *_OUTPUTS], k=chance.randrange(10))
        sent = b"".join(EVENT_MARK + f"{it}\n".encode() if it in _STEPS else it for it in items)
        seen = bytearray()
        stream = EventStream(seen.extend, lambda step, seen=seen: seen.extend(f"<{step}>".encode()))
        stream.on_ask = lambda text, seen=seen: seen.extend(f"<?{text}>".encode())
        while sent:
            size = chance.choice([1, 2, 7, 100])
            stream.receive(sent[:size])
            sent = sent[size:]
        stream.close()
        assert seen == b"".join(f"<{it}>".encode() if it in _STEPS else it for it in items)
