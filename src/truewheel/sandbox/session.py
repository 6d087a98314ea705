"""One job's dealings with the sandbox: its calls, its steps and its log."""

import os
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec

from truewheel.errors import Interrupted, JobError
from truewheel.guest import paths, protocol
from truewheel.limits import MOST_OUTPUT
from truewheel.observer import Observer, Scope
from truewheel.sandbox.interface import HOSTNAME, Call, Root, Sandbox, Tree
from truewheel.sandbox.log import Log

Request = (
    protocol.Install
    | protocol.Run
    | protocol.Build
    | protocol.Linkage
    | protocol.Load
    | protocol.Test
    | protocol.Interact
)

_STEP = re.compile(rb"^" + re.escape(protocol.STEP_MARK.encode()) + rb"([a-z-]{1,20})\n", re.MULTILINE)
# Those that the tests of networking libraries look up.
_SERVICES = {"echo": 7, "daytime": 13, "ftp": 21, "ssh": 22, "smtp": 25, "domain": 53, "http": 80, "https": 443}
_MOST_OUTPUT_READ = 4 << 20


@dataclass(frozen=True)
class Place:
    """A root, with the Python that runs the guest in it and any trees which that Python needs."""

    root: Root
    python: str
    trees: tuple[Tree, ...] = ()

    @property
    def preloads(self) -> list[str]:
        return [paths.PRELOADS[tree.at] for tree in self.trees if tree.at in paths.PRELOADS]


@dataclass(frozen=True)
class Scene:
    """Where a build or a test ran, and with what."""

    place: Place
    trees: tuple[Tree, ...]
    folder: str
    variables: dict[str, str]
    assignments: Sequence[Sequence[str]]
    library_folders: Sequence[str]


class Session:
    def __init__(
        self,
        name: str,
        sandbox: Sandbox,
        scratch: Path,
        log: BinaryIO,
        observer: Observer,
        timeout: int = 0,
        gpus: str = "",
        memory_limit: int = 0,
    ) -> None:
        """`timeout` is for all its calls together, so that downloads do not count. `gpus` is for the tests."""
        self.scene: Scene | None = None
        self._timeout = timeout
        self._seconds_used = 0.0
        self._gpus = gpus
        self._memory_limit = memory_limit
        self.name = name
        self.sandbox = sandbox
        self.observer = observer
        self.steps: list[tuple[str, float]] = []
        self.notes: list[str] = []
        self.compiles: list[protocol.Compile] = []
        self._scratch = scratch
        self._log = Log(log)
        self._starts: dict[str, int] = {}

    def folder(self) -> Path:
        """A new one, which lasts as long as the job."""
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def write(self, text: str) -> None:
        self._log.write(os.fsencode(f"{text}\n"))

    def step(self, name: str) -> None:
        self.receive(f"\n{protocol.STEP_MARK}{name}\n".encode())

    def note(self, text: str) -> None:
        self.notes.append(text)
        self.write(f"note: {text}")
        self.observer.note(f"{self.name}: {text}")

    def output_of(self, step: str) -> str:
        """What a step printed when it last ran; of a very long output, the beginning and the end."""
        start = self._starts.get(step, self._log.size)
        end = min((offset for offset in self._starts.values() if offset > start), default=self._log.size)
        output = self._log.read(start, min(end - start, _MOST_OUTPUT_READ))
        if rest := min(end - start - len(output), _MOST_OUTPUT_READ):
            output += self._log.read(end - rest, rest)
        return _STEP.sub(b"", output).decode(errors="replace")

    def call(
        self,
        place: Place,
        request: Request,
        trees: Sequence[Tree],
        *,
        stdin: int | None = None,
        output: Callable[[bytes], None] | None = None,
    ) -> protocol.Reply:
        self.observer.check()
        # A mounted folder never lies within a writable one, where a build could swap it for a link to the host.
        private = {at: self.folder() for at in (paths.CALL, "/etc", "/tmp") if all(tree.at != at for tree in trees)}
        (private[paths.CALL] / protocol.REQUEST_FILE).write_bytes(msgspec.json.encode(request))
        write_etc(private["/etc"], *self.sandbox.user, place.preloads)
        trees = [*trees, *(Tree(path, at, writable=True) for at, path in private.items())]
        if isinstance(request, protocol.Build | protocol.Test):
            lasting = tuple(tree for tree in trees if tree.at not in (paths.CALL, "/etc"))
            environment = (request.variables, request.assignments, request.library_folders)
            self.scene = Scene(place, lasting, request.project, *environment)
        limit = self._memory_limit if isinstance(request, protocol.Build | protocol.Test) else 0
        guest = f"{place.python} -Es -X utf8 -m guest {type(request).__name__} {limit}"
        script = f"cd {paths.GUEST_PARENT} && {guest}; status=$?"
        if self.sandbox.user[0] == 0:
            # Under a rootless engine, the caller could not delete what root has given away.
            written = " ".join(tree.at for tree in trees if tree.writable and tree.at != paths.COMPILER_CACHE)
            script += f"; find {written} ! -uid 0 -exec chown -h 0:0 {{}} +"
        gpus = self._gpus if isinstance(request, protocol.Test | protocol.Interact) else ""
        with self.on_the_clock() as observer:
            # The shell stays, to reap orphans.
            argv, receive = ["/bin/sh", "-c", f"{script}; exit $status"], output or self.receive
            status = self.sandbox.run(Call(place.root, [*place.trees, *trees], argv, receive, observer, gpus, stdin))

        if status:
            raise JobError(
                f"the sandbox {'was killed by signal 9' if status == 137 else f'ended with status {status}'}"
            )
        try:
            content = report_path(private[paths.CALL], protocol.REPLY_FILE).read_bytes()
            reply = msgspec.json.decode(content, type=protocol.Reply)
        except (FileNotFoundError, msgspec.DecodeError) as error:
            raise JobError(f"the sandbox left no readable reply: {error}") from None
        for note in reply.notes:
            self.note(note)
        if isinstance(request, protocol.Build):
            self.compiles = reply.compiles
        if reply.error:
            raise JobError(reply.error, hint=reply.hint)
        return reply

    @contextmanager
    def on_the_clock(self) -> Iterator[Observer]:
        """An observer that is also cancelled when the job's time is up."""
        scope, start = Scope(self.observer), time.monotonic()
        timer = threading.Timer(self._timeout - self._seconds_used, scope.cancel)
        if self._timeout:
            timer.start()
        try:
            yield scope
        except Interrupted:
            self.observer.check()
            message = f"it was stopped after its timeout of {self._timeout} s"
            raise JobError(message, hint="if it was not stuck, raise 'timeout' or --timeout") from None
        finally:
            timer.cancel()
            self._seconds_used += time.monotonic() - start

    def receive(self, chunk: bytes) -> None:
        offset, text = self._log.write(chunk)
        if self._log.size > MOST_OUTPUT:
            message = f"it was stopped after printing {MOST_OUTPUT >> 20} MiB of output, which is the limit"
            raise JobError(message, hint="something may be printing in a loop; the end of the log shows what")
        for match in _STEP.finditer(text):
            step = match[1].decode()
            self._starts[step] = offset + match.start()
            if not self.steps or self.steps[-1][0] != step:
                self.steps.append((step, time.time()))
                self.observer.step(self.name, step)


def output_path(tree: Path, name: str) -> Path:
    """A path within a tree that the sandbox wrote. A link there could lead anywhere on the host."""
    path = tree / name
    if os.path.realpath(path) != str(path) or (path.exists() and not (path.is_file() or path.is_dir())):
        raise JobError(f"the sandbox left {name} as a link or a special file")
    if path.exists() and path.stat().st_size > protocol.MOST_BYTES:
        raise JobError(f"the sandbox left {name} larger than {protocol.MOST_BYTES >> 30} GiB, which is the limit")
    return path


def report_path(tree: Path, name: str) -> Path:
    """The same, for a file that the host reads whole."""
    if (path := output_path(tree, name)).exists() and path.stat().st_size > MOST_OUTPUT:
        raise JobError(f"the sandbox left {name} larger than {MOST_OUTPUT >> 20} MiB, which is the limit")
    return path


def write_etc(folder: Path, user: int, group: int, preloads: Sequence[str]) -> None:
    files = {
        "passwd": f"builder:x:{user}:{group}::{paths.HOME}:/bin/sh\n",
        "group": f"builder:x:{group}:\n",
        "hosts": f"127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n",
        "hostname": f"{HOSTNAME}\n",
        "resolv.conf": "",
        "nsswitch.conf": "".join(
            f"{database}: files\n" for database in ("passwd", "group", "hosts", "services", "protocols")
        ),
        "services": "".join(f"{name} {port}/{kind}\n" for name, port in _SERVICES.items() for kind in ("tcp", "udp")),
        "protocols": "ip 0 IP\nicmp 1 ICMP\ntcp 6 TCP\nudp 17 UDP\nipv6 41 IPv6\n",
        "os-release": 'ID=truewheel\nNAME="truewheel"\n',
    }
    if preloads:
        # By their bare names, so that each loader finds the build for its own machine.
        files["ld.so.preload"] = "".join(f"{name}\n" for name in preloads)
    for name, content in files.items():
        (folder / name).write_text(content)
