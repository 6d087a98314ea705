"""`profile.json.gz`: Chrome's trace format, with a version."""

import gzip
import zlib
from pathlib import Path
from typing import Any

import msgspec

from truewheel.errors import SettingsError
from truewheel.files import check_version, replacing

FILE = "profile.json.gz"
VERSION = 1
MICROSECONDS = 1_000_000


class Event(msgspec.Struct, omit_defaults=True):
    name: str
    # "X" for a span, "C" for a counter, "M" for the name of a process or a lane.
    ph: str
    pid: int
    tid: int
    ts: int | float
    dur: int | float | None = None
    cat: str = ""
    args: dict[str, Any] = {}

    @property
    def seconds(self) -> float:
        return (self.dur or 0) / MICROSECONDS

    @property
    def end(self) -> float:
        return self.ts + (self.dur or 0)


class Trace(msgspec.Struct, rename="camel"):
    version: int
    trace_events: list[Event]
    # The run's budget of cores.
    cores: int

    def spans(self, *categories: str) -> list[Event]:
        return [event for event in self.trace_events if event.ph == "X" and event.cat in categories]

    @property
    def seconds(self) -> float:
        return max((event.end for event in self.trace_events), default=0) / MICROSECONDS

    @property
    def is_of_a_build(self) -> bool:
        """Otherwise a program has traced itself, with categories of its own."""
        return bool(self.spans("run"))

    def process_names(self) -> dict[int, str]:
        return {event.pid: str(event.args.get("name")) for event in self.trace_events if event.name == "process_name"}


class _Versioned(msgspec.Struct):
    version: int


def write_trace(trace: Trace, path: Path) -> None:
    with replacing(path) as partial:
        partial.write_bytes(gzip.compress(msgspec.json.encode(trace), compresslevel=6, mtime=0))


def read_trace(path: Path) -> Trace:
    """`path` may also be a folder of reports, or the output folder above one."""
    if path.is_dir():
        path = path / FILE if (path / FILE).exists() else path / ".reports" / FILE
    hint = f"every build leaves a {FILE} among its reports"
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        check_version(path, msgspec.structs.asdict(msgspec.json.decode(content, type=_Versioned)), VERSION)
        return msgspec.json.decode(content, type=Trace)
    except FileNotFoundError:
        raise SettingsError(f"{path} does not exist", hint=hint) from None
    except (gzip.BadGzipFile, EOFError, zlib.error, msgspec.DecodeError) as error:
        raise SettingsError(f"{path} is not a trace of truewheel's, or is damaged: {error}", hint=hint) from None
