"""Sending one job's requests to the guest."""

import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, cast, get_args

import msgspec

from truewheel.cancellation import CancelToken, TimeLimit
from truewheel.errors import JobError
from truewheel.files import remove_tree
from truewheel.guest import messages, paths, protocol
from truewheel.processes import reading
from truewheel.sandbox.answers import Answer, Answerer, Channel, answering
from truewheel.sandbox.etc import write_etc
from truewheel.sandbox.events import EventStream
from truewheel.sandbox.interface import Call, GuestRoot, NotShared, Sandbox, SandboxState, Tree
from truewheel.sandbox.outputs import read_output


@dataclass
class GuestClient:
    sandbox: Sandbox
    scratch: Path
    output: Callable[[bytes], object] = len
    on_step: Callable[[protocol.Step], object] = len
    time_limit: TimeLimit = field(default_factory=lambda: TimeLimit(0, CancelToken()))
    memory_limit: int = 0
    # For the tests.
    gpus: str = ""
    # It is given what each call has used.
    on_usage: Callable[[Sequence[tuple[float, float, int]]], object] = len
    # It is entered for as long as the project's own commands run.
    watching: Callable[[], AbstractContextManager[object]] = nullcontext
    # Of the latest call that ran the project's own commands.
    state: SandboxState | None = None
    # By task: the sandboxes that wait for their turn, and those of their folders that nobody has claimed.
    _early: "dict[str, _Exchange]" = field(default_factory=dict)
    _reserved: dict[str, dict[str, Path]] = field(default_factory=dict)
    # By task: the latest call that ran the project, and of each tree whether it is the job's own.
    _latest: dict[str, tuple[GuestRoot, messages.Request[Any], list[tuple[Tree, bool]]]] = field(default_factory=dict)

    def folder(self) -> Path:
        """A new one, which lasts as long as the job."""
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def folders(self, task: str, *places: str) -> dict[str, Path]:
        """One for each of these places in a call's sandbox. If that was started early, they are those that it has."""
        reserved = self._reserved.pop(task, {})
        return {at: reserved.get(at) or self.folder() for at in places}

    def start(self, root: GuestRoot, request: messages.Request[Any], trees: Sequence[Tree]) -> None:
        """Ahead of a `call` with the same arguments. Until then its trees may be empty, and the guest only prepares."""
        if self.sandbox.shares_folders and request.task not in self._early:
            self._reserved[request.task] = {it.at: it.path for it in trees if it.path.parent == self.scratch}
            self._early[request.task] = exchange = _Exchange(self, root, request, trees)
            exchange.start()

    def start_like(self, last: "GuestClient") -> None:
        """Expects the same build and the same tests as that client was last asked for."""
        self.memory_limit, self.gpus, self._latest = last.memory_limit, last.gpus, last._latest
        for root, request, trees in self._latest.values():
            fresh = [replace(tree, path=self.folder()) if is_own else tree for tree, is_own in trees]
            if all(tree.path.exists() for tree in fresh):
                self.start(root, request, fresh)

    def close(self) -> None:
        """Ends the sandboxes that were started in vain."""
        while self._early:
            self._early.popitem()[1].stop()

    def call(
        self,
        root: GuestRoot,
        request: messages.Request[messages.Reply],
        trees: Sequence[Tree],
        stdin: int | None = None,
        answerer: Answerer | None = None,
    ) -> messages.Reply:
        """A request that runs the project gets what can be read from `stdin` as messages, and any other as it is."""
        described = root, request, [(it, it.path.parent == self.scratch) for it in trees]
        if isinstance(request, messages.Test):
            self._latest[request.task] = described
        reply = self._exchange(root, request, trees, stdin, answerer)
        # A build that was started early takes it that the backend has all that it requires.
        if isinstance(reply, messages.WheelReply) and not reply.requires:
            self._latest[request.task] = described
        return reply

    def _exchange(
        self,
        root: GuestRoot,
        request: messages.Request[messages.Reply],
        trees: Sequence[Tree],
        stdin: int | None,
        answerer: Answerer | None,
    ) -> messages.Reply:
        if early := self._early.pop(request.task, None):
            with suppress(NotShared):
                if early.is_waiting_for(root, request, trees):
                    return cast("messages.Reply", early.finish(stdin, answerer))
            early.stop()
            for tree in (it for it in early.trees if it.writable and it.path.parent == self.scratch):
                remove_tree(tree.path)
                tree.path.mkdir(0o700)
        return cast("messages.Reply", _Exchange(self, root, request, trees).finish(stdin, answerer))


class _Exchange:
    """One request, from the start of its sandbox to its reply."""

    def __init__(
        self, guest: GuestClient, root: GuestRoot, request: messages.Request[Any], trees: Sequence[Tree]
    ) -> None:
        self._guest, self._root, self._request, self._given = guest, root, request, list(trees)
        # A mounted folder never lies within a writable one, where a build could swap it for a link to the host.
        private = {at: guest.folder() for at in (paths.CALL, "/etc", "/tmp") if all(tree.at != at for tree in trees)}
        self._folder = private[paths.CALL]
        (self._folder / protocol.REQUEST_FILE).write_bytes(msgspec.json.encode(request))
        write_etc(private["/etc"], *guest.sandbox.user, root.preloads, root.etc)
        self.trees = [*trees, *(Tree(path, at, writable=True) for at, path in private.items())]
        self._limits = guest.memory_limit, guest.gpus
        self._token, self._has_turn = CancelToken(), threading.Event()
        self._answerer: Answerer | None = None
        self._channel: Future[Channel] = Future()
        self._status: Future[int] | None = None

    def start(self) -> None:
        self._status = (pool := ThreadPoolExecutor(1)).submit(self._run, None, is_early=True)
        pool.shutdown(wait=False)

    def is_waiting_for(self, root: GuestRoot, request: messages.Request[Any], trees: Sequence[Tree]) -> bool:
        is_same = (root, request, list(trees)) == (self._root, self._request, self._given)
        is_same &= self._limits == (self._guest.memory_limit, self._guest.gpus)
        return is_same and not (self._status and self._status.done())

    def stop(self) -> None:
        self._token.cancel()
        self._has_turn.set()
        wait(filter(None, [self._status]))

    def finish(self, stdin: int | None, answerer: Answerer | None) -> object:
        guest, request, self._answerer = self._guest, self._request, answerer
        with ExitStack() as stack:
            if isinstance(request, messages.BackendRequest | messages.Test):
                lasting = tuple(tree for tree in self.trees if tree.at not in (paths.CALL, "/etc"))
                guest.state = SandboxState(self._root, lasting, request.shell)
                stack.enter_context(guest.watching())
                if stdin is not None:
                    stack.enter_context(reading(stdin, partial(self._tell, "input")))
            warn = partial(self._tell, "timeout", b"") if request.runs_project else None
            with guest.time_limit.running(warn) as token, token.stopping(self._token.cancel):
                self._has_turn.set()
                status = self._status.result() if self._status else self._run(stdin, is_early=False)

        if status == 137:
            raise JobError("the sandbox was killed by signal 9")
        if status or not (response := read_output(self._folder, protocol.REPLY_FILE, _response_type(request))):
            raise JobError(f"the sandbox ended with status {status}" if status else "the sandbox left no reply")
        guest.on_usage(response.usage)
        if response.error:
            raise JobError(response.error, hint=response.hint)
        return response.reply

    def _tell(self, kind: Literal["input", "timeout"], body: bytes) -> None:
        self._channel.add_done_callback(lambda channel: channel.result().tell(kind, body))

    def _answer(self, text: str) -> Answer:
        self._has_turn.wait()
        return self._answerer(text) if self._answerer and not text.startswith(protocol.READY) else Answer(status=404)

    def _run(self, stdin: int | None, *, is_early: bool) -> int:
        guest, request, root, token = self._guest, self._request, self._root, self._token
        words = [type(request).__name__, guest.memory_limit if request.runs_project else 0, int(is_early)]
        script = f"cd {paths.GUEST_PARENT} && {root.python} -Es -X utf8 -m guest {' '.join(map(str, words))} 2>&1"
        script += "; status=$?"
        if guest.sandbox.user[0] == 0:
            # Under a rootless engine, the caller could not delete what root has given away.
            written = " ".join(tree.at for tree in self.trees if tree.writable and tree.at != paths.COMPILER_CACHE)
            script += f"; find {written} ! -uid 0 -exec chown -h 0:0 {{}} +"
        gpus = guest.gpus if isinstance(request, messages.Test | messages.Interact) else ""
        # The shell stays, to reap orphans.
        argv = ["/bin/sh", "-c", f"{script}; exit $status"]
        # A client that has started early gets these later.
        stream = EventStream(lambda chunk: guest.output(chunk), lambda step: guest.on_step(step))
        with ExitStack() as stack:
            if request.runs_project or is_early:
                self._channel.set_result(channel := stack.enter_context(answering(self._answer, token)))
                # A sandbox that has ended early leaves an ask that would wait for ever.
                stack.callback(self._has_turn.set)
                stdin, token, stream.on_ask = channel.stdin, channel.token, channel.ask
            trees = [*root.trees, *self.trees]
            status = guest.sandbox.run(Call(root.root, trees, argv, stream.receive, token, gpus, stdin, is_early))
        stream.close()
        return status


def _response_type(request: object) -> type[messages.Response[Any]]:
    """The reply's type is the argument of the request's base class."""
    (reply,) = get_args(cast("Any", request).__orig_bases__[0])
    return cast("type[messages.Response[Any]]", cast("Any", messages.Response)[reply])
