"""The compiler cache for the languages whose inputs ccache cannot see. The wrapper calls it as it calls ccache.

The key holds the command and the bytes of every file that the compiler may open. An entry holds what it wrote.
"""

import marshal
import os
import subprocess
import sys
import zlib
from _blake2 import blake2b
from contextlib import suppress
from pathlib import Path

from .compiler import named_files
from .fortran import FortranUnit
from .nvcc import CudaUnit

_UNITS: dict[str, type[FortranUnit | CudaUnit]] = {"fortran": FortranUnit, "cuda": CudaUnit}
# There are 256 folders.
_ENTRIES_IN_FOLDER = 100


def main(language: str, *arguments: str) -> int:
    argv = list(arguments)
    unit = _UNITS[language](argv)
    if (reads := unit.reads()) is None:
        return subprocess.run(argv).returncode
    text, paths = reads
    key = _key(argv, text, [*paths, *named_files(argv)])
    entry = Path(os.environ["CCACHE_DIR"], language, key[:2], key)
    if _restore(entry):
        Path(os.environ["CCACHE_STATSLOG"]).write_text("direct_cache_hit\n")
        return 0

    done = subprocess.run(argv, stderr=subprocess.PIPE)
    sys.stderr.buffer.write(done.stderr)
    if not done.returncode and (written := unit.writes()) is not None:
        # A full disk must not fail the compile.
        with suppress(OSError):
            _keep(entry, {path: Path(path).read_bytes() for path in written}, done.stderr)
    return done.returncode


def _key(argv: list[str], text: bytes, paths: list[str]) -> str:
    files = [(path, blake2b(Path(path).read_bytes()).digest()) for path in paths if os.path.isfile(path)]
    facts = (os.environ["CCACHE_COMPILERCHECK"], os.getcwd(), argv, blake2b(text).digest(), files)
    return blake2b(ascii(facts).encode(), digest_size=20).hexdigest()


def _restore(entry: Path) -> bool:
    try:
        files, messages = marshal.loads(zlib.decompress(entry.read_bytes()))
        for name, content in files.items():
            # As the compiler does: a module that has not changed keeps its date, and none is ever seen half written.
            if not (name.endswith("mod") and os.path.isfile(name) and Path(name).read_bytes() == content):
                _write(Path(name), content)
        os.utime(entry)
    except (OSError, zlib.error):
        return False
    sys.stderr.buffer.write(messages)
    return True


def _keep(entry: Path, files: dict[str, bytes], messages: bytes) -> None:
    entry.parent.mkdir(parents=True, exist_ok=True)
    _write(entry, zlib.compress(marshal.dumps((files, messages)), 1))
    for old in sorted(entry.parent.iterdir(), key=os.path.getmtime)[:-_ENTRIES_IN_FOLDER]:
        old.unlink()


def _write(path: Path, content: bytes) -> None:
    # Each sandbox counts its processes from 1, so that their ids would not keep two jobs apart.
    partial = path.with_name(f".{os.urandom(8).hex()}")
    partial.write_bytes(content)
    partial.replace(path)
