"""Every wheel that cibuildwheel can make, in its own names, whether or not truewheel has a toolchain for it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from truewheel.errors import SettingsError, suggest
from truewheel.pythons import Python


@dataclass(frozen=True, order=True)
class Interpreter:
    implementation: str
    version: Python
    # GraalPy's own version, such as `_250`.
    release: str = ""

    def __str__(self) -> str:
        return str(self.version) if self.is_cpython else self.abi

    @property
    def is_cpython(self) -> bool:
        return self.implementation == "cp"

    @property
    def abi(self) -> str:
        return f"{self.implementation}{self.version.abi.removeprefix('cp')}{self.release}"

    def answers_to(self, name: str) -> bool:
        return name in ("all", str(self), self.abi.removesuffix(self.release))


_IMPLEMENTATIONS = {"pp": "pp", "pypy": "pp", "gp": "gp", "graalpy": "gp"}


def parse_interpreter(text: str) -> Interpreter:
    """Accepts what `parse_python` does, and the like of `pp311`, `pypy3.11`, `graalpy-3.12` and `gp312_250`."""
    match = re.fullmatch(r"(cp|py|python|pp|pypy|gp|graalpy)?-?3\.?(\d\d?)(t?)(_\d+)?", text.strip().lower())
    if not match:
        raise SettingsError(f"there is no Python '{text}'", hint='write the like of "3.12", "3.14t", "pp311" or "all"')
    return Interpreter(_IMPLEMENTATIONS.get(match[1], "cp"), Python(int(match[2]), bool(match[3])), match[4] or "")


@dataclass(frozen=True)
class System:
    # The name of its table among cibuildwheel's options.
    table: str
    # What each architecture is called in identifiers.
    archs: dict[str, str]
    # What cibuildwheel builds by default on a runner with an x86-64 processor, and on one with an Arm.
    auto: tuple[tuple[str, ...], tuple[str, ...]]


def _system(table: str, prefix: str, archs: str, on_x86: str, on_arm: str) -> System:
    return System(table, {it: f"{prefix}_{it}" for it in archs.split()}, (tuple(on_x86.split()), tuple(on_arm.split())))


_LINUX = "x86_64 i686 aarch64 ppc64le s390x armv7l riscv64"
_IOS = "arm64_iphoneos arm64_iphonesimulator"
SYSTEMS = {
    "manylinux": _system("linux", "manylinux", _LINUX, "x86_64", "aarch64"),
    "musllinux": _system("linux", "musllinux", _LINUX, "x86_64", "aarch64"),
    "macos": _system("macos", "macosx", "x86_64 arm64 universal2", "x86_64", "arm64"),
    "windows": System(
        "windows", {"AMD64": "win_amd64", "x86": "win32", "ARM64": "win_arm64"}, (("AMD64", "x86"), ("ARM64",))
    ),
    "ios": _system("ios", "ios", f"{_IOS} x86_64_iphonesimulator", "x86_64_iphonesimulator", _IOS),
    "android": _system("android", "android", "x86_64 arm64_v8a", "x86_64", "arm64_v8a"),
    "pyodide": _system("pyodide", "pyodide", "wasm32", "wasm32", "wasm32"),
}
# The values of a matrix's `platform`.
PLATFORMS = {name: (name,) for name in SYSTEMS} | {"linux": ("manylinux", "musllinux")}
_SYNONYMS = (("x86_64", "amd64", "x64"), ("i686", "x86", "win32"), ("aarch64", "arm64", "arm64_v8a"))
_NARROW = {"x86_64": "i686", "aarch64": "armv7l", "AMD64": "x86"}


@dataclass(frozen=True, order=True)
class Build:
    """One wheel."""

    platform: str
    arch: str
    interpreter: Interpreter

    @property
    def identifier(self) -> str:
        return f"{self.interpreter.abi}-{SYSTEMS[self.platform].archs[self.arch]}"


_BY_SUFFIX = {suffix: (name, arch) for name, system in SYSTEMS.items() for arch, suffix in system.archs.items()}


def parse_identifier(identifier: str) -> Build:
    abi, _, suffix = identifier.partition("-")
    if suffix not in _BY_SUFFIX:
        raise SettingsError(f"cibuildwheel has no build '{identifier}'", hint=suggest(suffix, _BY_SUFFIX))
    return Build(*_BY_SUFFIX[suffix], parse_interpreter(abi))


def is_arm_runner(platform: str, labels: Sequence[str]) -> bool:
    """By the habits of GitHub's and GitLab's labels. A Mac has an Arm unless its label says otherwise."""
    text = " ".join(labels).lower()
    if re.search(r"mac", text) or (not text and platform in ("macos", "ios")):
        return not re.search(r"intel|x64|x86|amd64|macos-(1[0-3]|\w+-large)(?![\w-])", text)
    return bool(re.search(r"(?<![a-z])(arm|aarch64)", text))


def find_arch(platform: str, name: str) -> str | None:
    """Each platform has its own name for a processor, and any of them will do."""
    names = next((row for row in _SYNONYMS if name.lower() in row), (name.lower(),))
    return next((arch for arch in SYSTEMS[platform].archs if arch.lower() in names), None)


def expand_archs(platform: str, names: Iterable[str], runner: Sequence[str] = ()) -> list[str]:
    system = SYSTEMS[platform]
    auto = system.auto[is_arm_runner(platform, runner)]
    narrow = [arch for arch in [_NARROW.get(auto[0])] if arch in system.archs]
    groups = {"all": system.archs, "auto": auto, "native": auto[:1], "auto64": auto[:1], "auto32": narrow}
    found: list[str] = []
    for name in names:
        if name.lower() in groups:
            found += filter(None, groups[name.lower()])
        elif arch := find_arch(platform, name):
            found.append(arch)
        else:
            raise SettingsError(f"{platform} has no architecture '{name}'", hint=suggest(name, system.archs))
    return list(dict.fromkeys(found))
