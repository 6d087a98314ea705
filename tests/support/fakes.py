"""A sandbox that runs nothing and fetchers that download nothing, around the real pipeline and a real store.

The sandbox answers each request as the guest would for a sound project. A test changes that with `on_build`,
`on_sdist`, `on_requirement`, `on_load` and `on_test`, each of which is called with the `Guest` of one request.
"""

import base64
import gzip
import hashlib
import io
import json
import os
import re
import select
import signal
import tarfile
import threading
import time
import tomllib
import zipfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import msgspec
import pytest
import tomli_w
from packaging.requirements import Requirement

from support import elf
from support.command import Outcome
from support.project import Project
from truewheel.cli import main
from truewheel.errors import MachineError
from truewheel.fetch.conda_forge import CondaForge
from truewheel.fetch.prefixes import prefix_name
from truewheel.fetch.pypi import PyPI
from truewheel.guest import messages, paths, protocol
from truewheel.guest.shell import StepFailed
from truewheel.locks.model import VERSION, CondaPin, PartLock, PythonPin, Resolution
from truewheel.pipeline.effects import Effects

_BINUTILS = ("strip", "ar", "nm", "ranlib", "gcc-ar", "gcc-nm", "gcc-ranlib")


def _sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def _write_sdist(path, files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as sdist:
        for name, content in sorted(files.items()):
            (member := tarfile.TarInfo(f"{path.name.removesuffix('.tar.gz')}/{name}")).size = len(content)
            sdist.addfile(member, io.BytesIO(content))
    path.write_bytes(gzip.compress(packed.getvalue(), mtime=0))


def _write_wheel(path, files):
    def entry(name):
        digest = base64.urlsafe_b64encode(hashlib.sha256(files[name]).digest()).decode().rstrip("=")
        return f"{name},sha256={digest},{len(files[name])}\n"

    record = f"{'-'.join(path.name.split('-')[:2])}.dist-info/RECORD"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in {**files, record: f"{''.join(map(entry, files))}{record},,\n"}.items():
            wheel.writestr(zipfile.ZipInfo(name), content)


class Guest:
    """One request being answered."""

    def __init__(self, call):
        self.call, self.folders = call, {tree.at: tree.path for tree in call.trees}
        self.kind = re.search(r"-m guest (\w+)", call.argv[-1])[1]
        fields = json.loads((self.folders[paths.CALL] / protocol.REQUEST_FILE).read_bytes())
        self.request = getattr(messages, self.kind)(**fields)
        self.parts = [tree.at.rpartition("/")[2] for tree in call.root.parts]
        self.python = next(name.split("-")[1] for name in self.parts if name.startswith("python-"))
        self.compiles = []

    def path(self, inside):
        """On the host. Its folder exists."""
        at = max((at for at in self.folders if inside.startswith(at)), key=len)
        (path := self.folders[at] / Path(inside).relative_to(at)).parent.mkdir(parents=True, exist_ok=True)
        return path

    @property
    def installed(self):
        """The version of each package in its environment."""
        folder = self.folders.get(paths.VENV_TEMPLATE) or self.folders.get(paths.VENV)
        return dict(name.split("-")[:2] for name in (folder / "wheels").read_text().split()) if folder else {}

    def say(self, text):
        self.call.output(f"{text}\n".encode())

    def step(self, name):
        self.call.output(protocol.EVENT_MARK + f"{name}\n".encode())

    def ask(self, text):
        """The status and the body with which the host answers `SERVICE/SUBJECT`."""
        self.call.output(protocol.ASK_MARK + f"{text}\n".encode())
        with open(self.call.stdin, "rb", closefd=False) as source:
            while not select.select([source], [], [], 0.01)[0]:
                self.call.token.check()
            head = json.loads(source.readline())
            return head["status"], source.read(head["size"])

    def run(self, command):
        """It knows `false`, and a `sleep` that lasts until it is stopped. Anything else succeeds."""
        self.say(f"$ {command}")
        if "sleep" in command.split():
            with self.call.token.stopping((stopped := threading.Event()).set):
                deadline = time.monotonic() + 60
                while not (stopped.is_set() or select.select([self.call.stdin], [], [], 0.01)[0]):
                    assert time.monotonic() < deadline, "nothing stopped it"
            self.fail("its time is up")
        if "false" in command.split():
            self.fail("the command exited with status 1")

    def fail(self, message="the build backend exited with status 1"):
        raise StepFailed(message)

    def compile(self, source, error="", *, modules=(), probe=False):
        self.say(error)
        now = time.time()
        self.compiles.append(
            protocol.Compile([source], "out.o", now, now, 0.1, 1, bool(error), False, probe, error, list(modules))
        )

    def report(self, *, ends=True, **outcomes):
        """A run of a test runner. A test whose outcome is empty never finishes."""
        events = []
        for name, outcome in outcomes.items():
            event = partial(messages.TestEvent, name=f"test_it.py::{name}", conditions=0, time=time.time(), key=name)
            kinds = ("started", outcome, "finished") if outcome else ("started",)
            events += [event(kind, group="test_it", case=name, message="assert 7 == 8") for kind in kinds]
        events += [messages.TestEvent("ended", "", 0, time.time())] * ends
        lines = b"".join(msgspec.json.encode(event) + b"\n" for event in events)
        self.path(f"{paths.TEST_REPORTS}/{time.time_ns()}.jsonl").write_bytes(lines)


class FakeSandbox:
    name = description = "fake"
    user = (1000, 1000)
    shares_folders = False

    def __init__(self):
        self.guests = []
        # The functions and places at each offset of a crash.
        self.names = {}
        # What the backend of the sample asks for, for a wheel and for an sdist.
        self.asks, self.asks_for_sdist = [], []
        self.on_build = self.on_sdist = self.on_requirement = self.on_load = self.on_test = lambda _guest: None

    def calls(self, kind):
        return [guest for guest in self.guests if guest.kind == kind]

    def prepare(self, root):
        pass

    def run(self, call):
        self.guests.append(guest := Guest(call))
        try:
            response = messages.Response(getattr(self, f"_{guest.request.task}")(guest))
        except StepFailed as failure:
            response = messages.Response(error=failure.message, hint=failure.hint)
        finally:
            if guest.compiles:
                guest.path(paths.COMPILE_LIST).write_bytes(msgspec.json.encode(guest.compiles))
        (guest.folders[paths.CALL] / protocol.REPLY_FILE).write_bytes(msgspec.json.encode(response))
        return 0

    def _run(self, guest):
        pass

    _linkage = _run

    def _install(self, guest):
        guest.path(f"{guest.request.venv}/wheels").write_text(" ".join(sorted(os.listdir(guest.folders[paths.WHEELS]))))

    def _load(self, guest):
        return self.on_load(guest) or messages.LoadReply(["sample/_native.so"])

    def _symbolize(self, guest):
        return [self.names.get(offset, []) for _, offset in guest.request.frames]

    def _test(self, guest):
        request = guest.request
        for step, command in {"before-test": request.before_test, "test": request.command}.items():
            if command:
                guest.step(step)
                guest.run(command)
        self.on_test(guest)
        for step, command in request.afterwards.items():
            guest.step(step)
            guest.run(command)

    def _build(self, guest):
        request, backend = guest.request, _Backend(guest)
        is_sample, is_first = backend.name == "sample", not guest.path(paths.COMPILES).exists()
        if is_first:
            guest.path(paths.COMPILES).mkdir()
            guest.path(paths.AFTER_HOOKS).mkdir()
            for step, command in request.backend["hooks"].items():
                guest.step(step)
                guest.run(command)
        guest.step("build")
        asks = self.asks_for_sdist if guest.kind == "BuildSdist" else self.asks
        if is_sample and is_first and not set(asks) <= set(guest.installed):
            return messages.BackendReply(asks)
        if guest.kind in ("ReadMetadata", "PeekAtMetadata"):
            return messages.MetadataReply([], backend.metadata(), self.asks_for_sdist * is_sample)
        if guest.kind == "BuildSdist":
            self.on_sdist(guest)
            return backend.build_sdist()
        guest.say(f"building {backend.name}")
        if not request.repair:
            self.on_requirement(guest)
            return backend.build_wheel("py3-none-any", {})

        # For `on_build` to alter.
        abi, guest.platform = f"cp{guest.python.replace('.', '')}", request.shell["variables"]["AUDITWHEEL_PLAT"]
        guest.tag, guest.folder = f"{abi}-{abi}", paths.FINAL_WHEEL
        guest.files = {"sample/_native.so": elf.library(request.shell["variables"]["AUDITWHEEL_ARCH"])}
        self.on_build(guest)
        guest.step("repair")
        reply = backend.build_wheel(f"{guest.tag}-{guest.platform}", guest.files, request.repair["label"], guest.folder)
        if guest.folder != paths.FINAL_WHEEL:
            guest.fail("the repair exited with status 1")
        return reply


class _Backend:
    """It reads the `[project]` table, and puts in each wheel what its environment held, as `sample/used.json`."""

    def __init__(self, guest):
        self._guest = guest
        top = guest.folders[paths.SOURCE] / Path(guest.request.backend["package"]).relative_to(paths.PROJECT)
        names = (path.relative_to(top) for path in top.rglob("*") if path.is_file())
        self._files = {str(name): (top / name).read_bytes() for name in names if ".git" not in name.parts}
        self._table = tomllib.loads(self._files["pyproject.toml"].decode())["project"]
        self.name = self._table["name"]

    def metadata(self, label=""):
        fields = [("Metadata-Version", "2.1"), ("Name", self.name), ("Version", self._version(label))]
        fields += [("Requires-Python", self._table["requires-python"])] if "requires-python" in self._table else []
        dynamic = self._files.get("dynamic-dependencies.txt", b"").decode().split()
        fields += [("Requires-Dist", text) for text in self._table.get("dependencies", dynamic)]
        return "".join(f"{name}: {value}\n" for name, value in fields)

    def build_sdist(self):
        path = self._guest.path(f"{paths.SDIST}/{self.name}-{self._version()}.tar.gz")
        _write_sdist(path, self._files | {"PKG-INFO": self.metadata().encode()})
        return messages.BackendReply()

    def build_wheel(self, tag, files, label="", folder=paths.FINAL_WHEEL):
        stem = f"{self.name}-{self._version(label)}"
        info = {"METADATA": self.metadata(label).encode(), "WHEEL": f"Wheel-Version: 1.0\nTag: {tag}\n".encode()}
        info |= {"licenses/LICENSE": self._files["LICENSE"]} if "LICENSE" in self._files else {}
        files = files | {f"{stem}.dist-info/{name}": content for name, content in info.items()}
        files[f"{self.name}/used.json"] = json.dumps(self._guest.installed).encode()
        _write_wheel(self._guest.path(f"{folder}/{stem}-{tag}.whl"), files)
        return messages.WheelReply()

    def _version(self, label=""):
        return "+".join(filter(None, [self._table["version"], label]))


class Network:
    """What the fake fetchers find. Any package that no test has published has a wheel of version 1.0."""

    def __init__(self):
        # The names that were resolved, and the parts and files that were downloaded.
        self.resolved, self.downloaded = [], []
        self._files, self._sdists = {}, {}

    def wheel(self, name, version, tag="py3-none-any"):
        self._files[name] = f"{name}-{version}-{tag}.whl"

    def sdist(self, name, version, *, build_requires=(), requires=()):
        self._files[name] = file = f"{name}-{version}.tar.gz"
        project = {"name": name, "version": version, "dependencies": list(requires)}
        self._sdists[file] = {"build-system": {"requires": list(build_requires)}, "project": project}

    def newest(self, name):
        self.resolved.append(name)
        file = self._files.get(name, f"{name}-1.0-py3-none-any.whl")
        return PythonPin(name, file, _sha256(file))

    def download(self, name, path, *, offline):
        if offline:
            raise MachineError(f"{name} is not in the store", hint="run once without --offline")
        self.downloaded.append(name)
        path.touch()
        if name in self._sdists:
            _write_sdist(made := path.with_name(name), {"pyproject.toml": tomli_w.dumps(self._sdists[name]).encode()})
            made.replace(path)


class FakeConda(CondaForge):
    def __init__(self, network, *args, **options):
        super().__init__(*args, **options)
        self._network = network

    def resolve(self, need, preferred=()):
        name, spec = need
        packages = [package.partition("=")[0] for package in spec.packages]
        files = [f"{package}-{self._network.newest(package).version}-0.conda" for package in packages]
        pins = tuple(CondaPin("conda-forge", spec.platform, file, _sha256(file), 1) for file in files)
        kept = {pin.name_version_build[0]: pin for pin in preferred}
        return PartLock(VERSION, name, spec, tuple(kept.get(pin.name_version_build[0], pin) for pin in pins))

    def fetch(self, pin):
        def fill(folder):
            self._network.download(pin.name, folder / "package", offline=self._offline)
            programs = ["patchelf"] * (pin.name == "tools")
            if pin.name.startswith(("gcc", "clang")):
                machine = "aarch64" if "aarch64" in pin.name else "x86_64"
                programs = [f"{machine}-conda-linux-gnu-{name}" for name in _BINUTILS]
            (folder / "bin").mkdir()
            for name in programs:
                (folder / "bin" / name).touch()

        return self._store.ensure("prefixes", prefix_name(pin), fill, lambda _entry: "")


class FakePyPI(PyPI):
    def __init__(self, network, *args, **options):
        super().__init__(*args, **options)
        self._network = network

    def resolve(self, need):
        pins, waiting = {}, list(need.wanted.requirements)
        kept = {pin.name: pin for pin in need.preferred}
        while waiting:
            if (name := Requirement(waiting.pop()).name) not in pins:
                pins[name] = kept.get(name) or self._network.newest(name)
                if not pins[name].is_wheel:
                    with zipfile.ZipFile(need.build(pins[name])) as wheel:
                        metadata = wheel.read(f"{name}-{pins[name].version}.dist-info/METADATA").decode()
                    waiting += re.findall(r"Requires-Dist: (.*)", metadata)
        return Resolution(VERSION, need.wanted, tuple(pins[name] for name in sorted(pins)))

    def fetch(self, pin):
        def fill(folder):
            self._network.download(pin.file, folder / "file", offline=self._offline)

        return self._store.ensure("downloads", pin.sha256, fill, lambda _entry: "") / "file"


class FakeProject(Project):
    """The command line runs in this process. The records of the fakes are those of the latest command."""

    sandbox = "auto"

    def __init__(self, folder, out):
        super().__init__(folder, out)
        self.fake, self.network = FakeSandbox(), Network()

    def truewheel(self, *args, cwd=None, env=None, out=None):
        for record in (self.fake.guests, self.network.resolved, self.network.downloaded):
            record.clear()
        fetchers = (partial(kind, self.network) for kind in (FakeConda, FakePyPI))
        effects = Effects(lambda *_args, **_options: self.fake, *fetchers)
        output = io.TextIOWrapper(io.BytesIO(), "utf-8", "surrogateescape", write_through=True)
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
        with pytest.MonkeyPatch.context() as patch, chdir(cwd or "."), pytest.raises(SystemExit) as stop:  # noqa: PT012
            for name, value in (env or {}).items():
                patch.setenv(name, str(value))
            with redirect_stdout(output), redirect_stderr(output):
                main(list(map(str, args)), effects)
        for number, handler in handlers.items():
            signal.signal(number, handler)
        return Outcome(stop.value.code or 0, output.buffer.getvalue().decode(errors="surrogateescape"), out)


def used(built):
    """The version of each package that a fake wheel was built with."""
    return json.loads(built.members["sample/used.json"])
