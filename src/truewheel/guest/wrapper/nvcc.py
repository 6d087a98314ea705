"""The wrapper of nvcc. nvcc calls the compiler wrapper in turn, which gives host code and links the config's flags."""

import marshal
import mmap
import os
import shutil
import time
from _blake2 import blake2b
from functools import partial

from .. import paths
from . import compiler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import Wrapper

_SCRATCH = "/tmp/nvcc-"
_KEEPS = ("-keep", "--keep", "-save-temps", "--save-temps", "-objtemp", "--objdir-as-tempdir")
_LONG_NAMES = {"--output-file": "-o", "--dependency-output": "-MF", "--dependency-target-name": "-MT"}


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
    preloads = ":".join(filter(None, (f"{paths.UNDATED}/native.so", os.environ.get("LD_PRELOAD"))))
    env = {**os.environ, compiler.CALLER: record, "LD_PRELOAD": preloads}
    if not scratch:
        return compiler.run_recorded(argv, env, args, record, settings)
    os.makedirs(scratch, exist_ok=True)
    tidy = partial(shutil.rmtree, scratch, ignore_errors=True)
    try:
        return compiler.run_recorded(argv, env, args, record, settings, tidy=tidy)
    finally:
        tidy()
