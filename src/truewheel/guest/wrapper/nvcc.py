"""The wrapper of nvcc. nvcc calls the compiler wrapper in turn, which gives host code and links the config's flags."""

import marshal
import mmap
import os
import re
import shutil
import subprocess
import time
from _blake2 import blake2b
from pathlib import Path

from .. import paths
from . import compiler
from .preprocess import may_read_files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import Wrapper

_SCRATCH = "/tmp/nvcc-"
_KEEPS = ("-keep", "--keep", "-save-temps", "--save-temps", "-objtemp", "--objdir-as-tempdir")
_COMPILES = {"-c", "--compile", "-dc", "--device-c", "-dw", "--device-w"}
_DEPENDS = {"-MD", "-MMD", "--generate-dependencies-with-compile", "--generate-nonsystem-dependencies-with-compile"}
_LONG_NAMES = {"--output-file": "-o", "--dependency-output": "-MF", "--dependency-target-name": "-MT"}
# With these, nvcc or the host's compiler writes other files, reads unseen ones, or asks the machine.
_UNSEEN = re.compile(
    r"(?<![^ ,=])(-odir|--output-directory|--?(fdevice-)?time\b|--?dryrun|--?run\b|-B|--?specs|-fplugin|-P\b"
    r"|-f(auto-)?profile|--coverage|-ftest-coverage|-gsplit-dwarf|-fstack-usage|-fdump|-Wp,|-Wa,|native\b)"
)
_ADDS_FLAGS = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")


def command(args: list[str], settings: "Wrapper", *, has_seed: bool) -> tuple[list[str], str]:
    """Also returns the folder that it needs for its intermediate files, if any.

    nvcc puts its process id into their names and into those of static kernels, and both reach the object.
    """
    cuda, kept = settings["others"]["cuda"], compiler.without(args, settings["drop"])
    name = blake2b(ascii([os.getcwd(), args]).encode(), digest_size=8).hexdigest()
    scratch = "" if any(arg.partition("=")[0] in _KEEPS for arg in kept) else f"{_SCRATCH}{name}"
    steady = ["--keep", f"--keep-dir={scratch}"] if scratch else []
    if has_seed and not any(arg.lstrip("-").startswith("frandom-seed") for arg in kept):
        steady.append(f"--frandom-seed=_{name}")
    return [cuda["driver"], *cuda["flags"]["first"], *kept, *cuda["flags"]["last"], *steady], scratch


def _plain(args: list[str]) -> list[str]:
    """With the short names of the options that matter here, and each value in a word of its own."""
    words = []
    for arg in args:
        name, sign, value = arg.partition("=")
        words += [_LONG_NAMES.get(name, name), value][: 1 + bool(sign)] if name in (*_LONG_NAMES, "-o") else [arg]
    return words


def _output(args: list[str], name: str) -> str:
    return next((arg for before, arg in reversed(list(zip(["", *args], args, strict=False))) if before == name), "")


def is_cacheable(args: list[str]) -> bool:
    sources = [file for file in compiler.inputs(args) if file.endswith((".cu", *compiler.C_AND_CXX_SUFFIXES))]
    # CMake writes the folders of headers to such a file.
    files = map(Path, ",".join(re.findall(r"(?:--options-file|-optf)[ =](\S+)", " ".join(args))).split(","))
    text = " ".join([*args, *(" ".join(path.read_text(errors="replace").split()) for path in files if path.is_file())])
    names_outputs = _output(args, "-o") and (_output(args, "-MF") or _DEPENDS.isdisjoint(args))
    return bool(len(sources) == 1 and _COMPILES.intersection(args) and names_outputs and not _UNSEEN.search(text))


class CudaUnit:
    def __init__(self, argv: list[str]) -> None:
        self._argv = _plain(argv)

    def reads(self) -> tuple[bytes, list[str]] | None:
        """The preprocessed source for the host and for each GPU, and the files behind those."""
        argv, outputs = self._argv, ("-o", "-MF", "-MT")
        kept = [arg for before, arg in zip(["", *argv], argv, strict=False) if before not in outputs]
        kept = [arg for arg in kept if arg not in (*outputs, *_COMPILES, *_DEPENDS, "-MP")]
        relocatable = ["-rdc=true"] if {"-dc", "--device-c"}.intersection(argv) else []
        done = subprocess.run([*kept, *relocatable, "-M"], capture_output=True)
        scratch = Path(compiler.option(argv, "--keep-dir="))
        texts = [path.read_bytes() for path in sorted(scratch.glob("*.i*"))]
        names = dict.fromkeys(name for text in texts for name in re.findall(rb'(?m)^# \d+ "(.*)" 1', text))
        files = [os.fsdecode(name) for name in names if not name.startswith(b"<")]
        own = (Path(path).read_bytes() for path in files if not path.startswith(paths.PARTS))
        if done.returncode or not texts or not all(map(os.path.isfile, files)):
            return None
        source = b"".join(Path(file).read_bytes() for file in compiler.named_files(argv))
        return None if any(map(may_read_files, (source, *own))) else (b"\0".join(texts), files)

    def writes(self) -> list[str]:
        return [path for name in ("-MF", "-o") if (path := _output(self._argv, name))]


def _has_seed(driver: str) -> bool:
    """Older versions lack the option."""
    with open(driver, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        return content.find(b"frandom-seed") >= 0


def main(*given: str) -> int:
    with open(compiler.SETTINGS, "rb") as file:
        settings: Wrapper = marshal.load(file)
    driver, args = settings["others"]["cuda"]["driver"], _plain(list(given))
    if not compiler.inputs(args):
        os.execv(driver, [driver, *given])
    argv, scratch = command(list(given), settings, has_seed=_has_seed(driver))
    record = f"{settings['records']}/{time.time_ns()}-{os.getpid()}"
    if settings["cores"] and compiler.CALLER not in os.environ:
        compiler.take_core(settings["cores"])
    preloads = ":".join(filter(None, (f"{paths.UNDATED}/native.so", os.environ.get("LD_PRELOAD"))))
    env = {**os.environ, compiler.CALLER: record, "LD_PRELOAD": preloads}
    if (cache := settings["ccache"]) and scratch and is_cacheable(_plain(argv[1:])):
        env |= cache["variables"] | {"CCACHE_STATSLOG": f"{record}.ccache"}
        of_host = [settings["cxx"], settings["drop"], settings["line_tables"], os.path.exists(settings["in_hooks"])]
        env["CCACHE_COMPILERCHECK"] += ascii(of_host)
        argv = argv if any(map(env.get, _ADDS_FLAGS)) else [*cache["for_others"], "cuda", *argv]
    if scratch:
        os.makedirs(scratch, exist_ok=True)
    try:
        return compiler.run_recorded(argv, env, args, record, is_link=False)
    finally:
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)
