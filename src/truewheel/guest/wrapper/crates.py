"""Reading back what the wrapper of rustc recorded."""

import json
import marshal
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import paths, protocol
from .rustc_options import value, values

_LONGEST_MESSAGES = 100_000


@dataclass(frozen=True, eq=False)
class Crate:
    """One call of rustc."""

    record: Path
    args: list[str]
    folder: str
    start: float
    end: float
    status: int
    cpu: float
    memory: int
    messages: bytes
    cached: bool
    # Cargo's variables, such as CARGO_PKG_NAME under "pkg_name".
    package: dict[str, str]
    miss: str = ""

    @property
    def name(self) -> str:
        return value(self.args, "--crate-name=")

    @property
    def kinds(self) -> set[str]:
        return set(",".join(values(self.args, "--crate-type=")).split(","))

    @property
    def library(self) -> str:
        """The path by which other crates name it, without a suffix."""
        if output := value(self.args, "-o"):
            return os.path.splitext(output)[0]
        return os.path.join(value(self.args, "--out-dir="), f"lib{self.name}{value(self.args, '-Cextra-filename=')}")

    @property
    def source(self) -> str:
        path = Path(self.folder, next(arg for arg in self.args if not arg.startswith("-")))
        if path.is_relative_to(paths.PROJECT):
            return os.path.normpath(path.relative_to(paths.PROJECT))
        top = self.package.get("manifest_dir")
        if not top or not path.is_relative_to(top):
            return str(path)
        return f"{self.package.get('pkg_name')}-{self.package.get('pkg_version')}/{path.relative_to(top)}"

    def as_compile(self) -> protocol.Compile:
        name, failed = self.name, self.status != 0
        return protocol.Compile(
            sources=[os.fsencode(self.source).decode(errors="replace")],
            output=name,
            start=self.start,
            end=self.end,
            cpu_seconds=self.cpu,
            peak_memory=self.memory,
            failed=failed,
            cached=self.cached,
            miss=os.fsencode(self.miss).decode(errors="replace"),
            probe=False,
            messages="".join(_errors(self.messages.decode(errors="replace")))[:_LONGEST_MESSAGES],
            modules=[name] if failed and "cdylib" in self.kinds else [],
        )


def read_crates() -> list[Crate]:
    return [Crate(it, **marshal.loads(it.read_bytes())) for it in sorted(Path(paths.COMPILES).glob("*.crate"))]


def crate_folders() -> Iterator[str]:
    """The folders of those that cargo has unpacked. Some come with a library that is built already."""
    folders = {crate.package.get("manifest_dir", paths.PROJECT) for crate in read_crates()}
    yield from sorted(folder for folder in folders if "/registry/src/" in folder or "/git/checkouts/" in folder)


def _errors(messages: str) -> Iterator[str]:
    """Cargo asks for JSON, one message to a line."""
    for line in messages.splitlines(keepends=True):
        try:
            message = json.loads(line) if line.startswith("{") else {"level": "error", "rendered": line}
        except ValueError:
            continue
        if message.get("level", "").startswith("error"):
            # As other compilers do, whose quotes of the source are indented.
            yield re.sub(r"\n(?=.)", "\n ", message.get("rendered") or "")
