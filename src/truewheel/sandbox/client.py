"""Sending one job's requests to the guest."""

import re
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast, get_args

import msgspec

from truewheel.cancellation import TimeLimit
from truewheel.errors import JobError
from truewheel.guest import paths, protocol
from truewheel.sandbox.answers import Answer, Answerer, answering
from truewheel.sandbox.etc import write_etc
from truewheel.sandbox.interface import Call, Root, Sandbox, Tree
from truewheel.sandbox.outputs import read_output

_STEPS = {step.encode(): step for step in get_args(protocol.Step)}
_EVENT = re.compile(b"%s(%s|[?][^\n\0]*)\n" % (protocol.EVENT_MARK, b"|".join(_STEPS)))


@dataclass(frozen=True)
class GuestRoot:
    """A root, with the Python that runs the guest in it and any trees which that Python needs."""

    root: Root
    python: str
    trees: tuple[Tree, ...] = ()
    # The name and content of each file that the target adds there.
    etc: tuple[tuple[str, str], ...] = ()

    @property
    def preloads(self) -> list[str]:
        return [paths.PRELOADS[tree.at] for tree in self.trees if tree.at in paths.PRELOADS]


@dataclass(frozen=True)
class SandboxState:
    """Where a build or a test ran, and with what."""

    root: GuestRoot
    trees: tuple[Tree, ...]
    shell: protocol.Shell


@dataclass
class GuestClient:
    sandbox: Sandbox
    scratch: Path
    output: Callable[[bytes], None]
    on_step: Callable[[protocol.Step], None]
    time_limit: TimeLimit
    memory_limit: int = 0
    # For the tests.
    gpus: str = ""
    # Of the latest call that ran the project's own commands.
    state: SandboxState | None = None

    def folder(self) -> Path:
        """A new one, which lasts as long as the job."""
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def call(
        self,
        root: GuestRoot,
        request: protocol.Request[protocol.Reply],
        trees: Sequence[Tree],
        stdin: int | None = None,
        answerer: Answerer | None = None,
    ) -> protocol.Reply:
        # A mounted folder never lies within a writable one, where a build could swap it for a link to the host.
        private = {at: self.folder() for at in (paths.CALL, "/etc", "/tmp") if all(tree.at != at for tree in trees)}
        (private[paths.CALL] / protocol.REQUEST_FILE).write_bytes(msgspec.json.encode(request))
        write_etc(private["/etc"], *self.sandbox.user, root.preloads, root.etc)
        trees, limit = [*trees, *(Tree(path, at, writable=True) for at, path in private.items())], 0
        if isinstance(request, protocol.BackendRequest | protocol.Test):
            lasting = tuple(tree for tree in trees if tree.at not in (paths.CALL, "/etc"))
            self.state, limit = SandboxState(root, lasting, request.shell), self.memory_limit
        guest = f"{root.python} -Es -X utf8 -m guest {type(request).__name__} {limit}"
        script = f"cd {paths.GUEST_PARENT} && {guest} 2>&1; status=$?"
        if self.sandbox.user[0] == 0:
            # Under a rootless engine, the caller could not delete what root has given away.
            written = " ".join(tree.at for tree in trees if tree.writable and tree.at != paths.COMPILER_CACHE)
            script += f"; find {written} ! -uid 0 -exec chown -h 0:0 {{}} +"
        gpus = self.gpus if isinstance(request, protocol.Test | protocol.Interact) else ""
        # The shell stays, to reap orphans.
        argv, stream = ["/bin/sh", "-c", f"{script}; exit $status"], EventStream(self.output, self.on_step)
        with self.time_limit.running() as token, ExitStack() as stack:
            if request.runs_project:
                channel = stack.enter_context(answering(answerer or (lambda _text: Answer(status=404)), token))
                stdin, token, stream.on_ask = channel.stdin, channel.token, channel.ask
            status = self.sandbox.run(Call(root.root, [*root.trees, *trees], argv, stream.receive, token, gpus, stdin))
        stream.close()

        if status == 137:
            raise JobError("the sandbox was killed by signal 9")
        if status or not (response := read_output(private[paths.CALL], protocol.REPLY_FILE, _response_type(request))):
            raise JobError(f"the sandbox ended with status {status}" if status else "the sandbox left no reply")
        if response.error:
            raise JobError(response.error, hint=response.hint)
        return cast("protocol.Reply", response.reply)


def _response_type(request: object) -> type[protocol.Response[Any]]:
    """The reply's type is the argument of the request's base class."""
    (reply,) = get_args(cast("Any", request).__orig_bases__[0])
    return cast("type[protocol.Response[Any]]", cast("Any", protocol.Response)[reply])


class EventStream:
    """Takes the guest's events out of its output, in whatever pieces that arrives."""

    def __init__(self, output: Callable[[bytes], None], on_step: Callable[[protocol.Step], None]) -> None:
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
