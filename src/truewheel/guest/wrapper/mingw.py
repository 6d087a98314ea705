"""What a call of the compiler needs when it is for Windows, whether the project took that for GCC or for MSVC."""

import os
import sys
from _blake2 import blake2b

from . import compiler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import Wrapper

_SYSROOT = "/opt/truewheel/mingw-sysroot"
_OTHERS = ("/opt/truewheel/venv/", "/opt/truewheel/system-packages/")
_EXPORT = "/EXPORT:"


def adapt(given: list[str], settings: "Wrapper") -> list[str]:
    os.environ["LD_PRELOAD"] = f"{_SYSROOT}/includes.so"
    args = compiler.without(given, settings["drop"])
    is_link = compiler.STOPS_BEFORE_LINKING.isdisjoint(args)
    if any(arg[:1] == "/" and not os.path.exists(arg) for arg in compiler.inputs(args)) or any(
        arg.startswith("-Wl,/") for arg in args
    ):
        from . import msvc

        words = [arg[4:] if arg.startswith("-Wl,") and msvc.is_flag(arg[4:]) else arg for arg in args]
        args = msvc.translate(words, for_link=is_link, dashes=False)
    return _link(args, settings) if is_link and compiler.inputs(args) else args


def _link(args: list[str], settings: "Wrapper") -> list[str]:
    last = settings["link"]["last"]
    # MSVC's headers choose the library. A module for the stable ABI is known by a name without a tag.
    if os.path.basename(compiler.option(args, "-o")).partition(".")[2] != "pyd":
        last[:] = [flag for flag in last if flag != "-lpython3"]
    folders = [".", *(arg[2:] for arg in (*settings["link"]["first"], *args, *last) if arg.startswith("-L"))]
    pairs = zip(["", *args], args, strict=False)
    found = [arg if before == "-o" else _library(arg, folders) for before, arg in pairs if not arg.startswith(_EXPORT)]
    exports = [arg.removeprefix(_EXPORT).replace(",", " ") for arg in args if arg.startswith(_EXPORT)]
    return [*filter(None, found), *([_definitions(exports)] if exports else [])]


def _library(arg: str, folders: list[str]) -> str:
    """Windows ignores the case of names, and MSVC looks for NAME.lib in all folders."""
    is_named = arg.lower().endswith(".lib") and arg[:1] != "-"
    if not (is_named or arg.startswith("-l")):
        return arg
    name = arg[:-4] if is_named else arg[2:]
    if path := next(filter(os.path.isfile, (os.path.join(folder, f"{name}.lib") for folder in folders)), ""):
        _check_language(path)
        return path if is_named else arg
    if is_named:
        from . import msvc

        if msvc.is_runtime(name):
            return ""
    if os.path.exists(f"{_SYSROOT}/x86_64-w64-mingw32/sysroot/usr/lib/lib{name.lower()}.a"):
        return f"-l{name.lower()}"
    return arg if "/" in name else f"-l{name}"


def _check_language(library: str) -> None:
    if os.path.realpath(library).startswith(_OTHERS):
        with open(library, "rb") as file:
            # MSVC's names for C++ begin so.
            if b"\0__imp_?" in file.read():
                sys.exit(
                    f"error: {library} is a C++ library that MSVC has built, and code from GCC cannot use it, since "
                    'their ABIs differ. Hand this wheel to cibuildwheel, with platform = "windows" in a matrix'
                )


def _definitions(exports: list[str]) -> str:
    text = "\n".join(["EXPORTS", *exports, ""]).encode()
    path = f"/tmp/truewheel-{blake2b(text, digest_size=8).hexdigest()}.def"
    with open(partial := f"{path}.{os.getpid()}", "wb") as file:
        file.write(text)
    os.rename(partial, path)
    return path
