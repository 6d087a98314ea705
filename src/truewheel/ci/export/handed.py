"""The jobs that run plain cibuildwheel, and the tools that those need."""

import math
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from truewheel.ci.cells import Cell
from truewheel.ci.export.model import (
    FOR_TESTS,
    HANDOVER,
    OUT,
    PARTS,
    SOURCES,
    Batch,
    Pipeline,
    Row,
    Step,
    System,
    row_of,
)
from truewheel.ci.export.options import Options
from truewheel.ci.handover import commands
from truewheel.plan.arguments import shown
from truewheel.platforms.builds import SYSTEMS, Build

_UNPACKED = Path("sources")
_SET_UP_MINUTES = 10
_SYSTEMS: dict[str, System] = {"macos": "macos", "ios": "macos", "windows": "windows"}
# The processors that run another's programs without emulation.
_PROCESSORS = {"i686": "x86_64", "armv7l": "aarch64"}
_BINFMT = "tonistiigi/binfmt:qemu-v10.2.3@sha256:400a4873b838d1b89194d982c45e5fb3cda4593fbfd7e08a02e76b03b21166f0"
_QEMU = Step(
    "Set up QEMU, if the runner has another processor",
    f'test "$(uname -m)" = "$PROCESSOR" || docker run --rm --privileged {_BINFMT} --install all',
)
_KVM = Step("Let the Android emulator use KVM", "test ! -e /dev/kvm || test -w /dev/kvm || sudo chmod a+rw /dev/kvm")
RUSTUP = "curl --proto =https -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal"
_RUST_TARGETS = {
    "macosx_x86_64": "x86_64-apple-darwin",
    "macosx_arm64": "aarch64-apple-darwin",
    "macosx_universal2": "x86_64-apple-darwin aarch64-apple-darwin",
    "win_amd64": "x86_64-pc-windows-msvc",
    "win32": "i686-pc-windows-msvc",
    "win_arm64": "aarch64-pc-windows-msvc",
    "ios_arm64_iphoneos": "aarch64-apple-ios",
    "ios_arm64_iphonesimulator": "aarch64-apple-ios-sim",
    "ios_x86_64_iphonesimulator": "x86_64-apple-ios",
    "android_x86_64": "x86_64-linux-android",
    "android_arm64_v8a": "aarch64-linux-android",
    "pyodide_wasm32": "wasm32-unknown-emscripten",
}


def handed_job(pipeline: Pipeline, unit: Sequence[Cell], options: Options) -> tuple[Batch, Row]:
    cell, builds = unit[0], [build for cell in unit for build in cell.builds]
    assert cell.handover
    kind, tools = SYSTEMS[cell.platform].table, set(cell.handover.tools)
    system = _SYSTEMS.get(kind, "macos" if "mac" in " ".join(cell.runs_on).lower() and kind != "linux" else "linux")
    settings, arguments = commands(unit)
    own: dict[str, str] = {name: settings.pop(name) for name in ("CIBW_BUILD", "CIBW_ARCHS") if name in settings}
    if len(builds) > 1:
        settings |= _enabling(builds, cell.handover.requirement)
    words = []
    for argument in arguments:
        if argument.startswith("--only="):
            own["ONLY"] = argument.removeprefix("--only=")
            words.append(f'--only "{_variable("ONLY", system)}"')
        else:
            words.append(_quoted(argument, system))

    top = _UNPACKED if pipeline.release else Path()
    packages = [cell.handover.requirement, *(["uv"] if "uv" in tools else [])]
    steps = [Step("Install cibuildwheel", f"python -m pip install {' '.join(_quoted(it, system) for it in packages)}")]
    if pipeline.release:
        steps.append(Step("Unpack the sdist", f"python -m tarfile --filter tar -e {HANDOVER}/{SOURCES} {top}"))
        if options.get(cell, "test-command"):
            settings["CIBW_BEFORE_TEST"] = _chain(f"tar -xf {FOR_TESTS}", options.get(cell, "before-test"))
    if "rust" in tools:
        settings |= _for_rust(cell, options)
    if kind == "linux":
        own["PROCESSOR"] = "+".join(dict.fromkeys(_PROCESSORS.get(it.arch, it.arch) for it in builds))
        steps.append(_QEMU)
        # The container installs its own.
        tools.discard("rust")
    if kind == "android" and system == "linux":
        steps.append(_KVM)
    if "rust" in tools:
        targets = (_RUST_TARGETS[SYSTEMS[it.platform].archs[it.arch]] for it in builds)
        steps += _rust_steps(" ".join(dict.fromkeys(" ".join(targets).split())), options, str(top / options.package))

    root = options.root(cell)
    is_archive = pipeline.project.archive and not pipeline.release
    package = shown(pipeline.matrix.source) if is_archive else os.path.join(".", os.path.relpath(options.package, root))
    out = os.path.relpath(PARTS if pipeline.release else OUT, top / root)
    out += f"/{_variable('CELL', system)}" if pipeline.release else ""
    words += [f'--output-dir "{out}"', _quoted(package.removesuffix("/."), system)]
    steps.append(Step("Build and test", f"python -m cibuildwheel {' '.join(words)}", str(top / root), builds=True))
    minutes = cell.handover.timeout and math.ceil(cell.handover.timeout * len(unit) / 60) + _SET_UP_MINUTES
    return Batch(kind, system, tuple(steps), settings, frozenset(tools), minutes), row_of(unit, **own)


def _enabling(builds: Sequence[Build], requirement: str) -> dict[str, str]:
    """Unlike --only, CIBW_BUILD cannot select PyPy and its like unless they are enabled."""
    if all(it.interpreter.is_cpython and not it.interpreter.version.free_threaded for it in builds):
        return {}
    return {"CIBW_ENABLE": "cpython-freethreading pypy" if requirement.startswith("cibuildwheel==2.") else "all"}


def _rust_steps(targets: str, options: Options, package: str) -> Iterator[Step]:
    """In the package's folder, rustup sees the project's rust-toolchain.toml."""
    if version := options.rust_version:
        yield Step(
            "Install Rust", f"rustup toolchain install {version} --profile minimal --target {targets.replace(' ', ',')}"
        )
    else:
        yield Step("Add Rust's targets", f"rustup target add {targets}", package)


def _for_rust(cell: Cell, options: Options) -> dict[str, str]:
    version, hooks = options.rust_version, [options.get(cell, key) for key in ("before-all", "before-build")]
    if SYSTEMS[cell.platform].table == "linux":
        if re.search(r"rustup|\b(install|add)\b.* (rust|cargo)\b", "\n".join(hooks)):
            return {}
        rustup = f"{RUSTUP} --default-toolchain {version or 'stable'} && ~/.cargo/bin/cargo -V"
        # rustup has no compiler for most of musl's architectures.
        fallback = " || apk add cargo" if cell.platform == "musllinux" else ""
        install = f"(command -v cargo || ({rustup} && ln -s ~/.cargo/bin/* /usr/local/bin){fallback})"
        return {"CIBW_BEFORE_ALL": _chain(install, hooks[0])}
    settings = {"RUSTUP_TOOLCHAIN": version} if version else {}
    if cell.platform == "macos" and any(build.arch != "arm64" for build in cell.builds):
        # Rust's oldest. cibuildwheel raises it where Python needs more, and the project's `environment` wins.
        settings["MACOSX_DEPLOYMENT_TARGET"] = "10.12"
    if cell.platform == "ios":
        # cibuildwheel's default is a null character.
        named = [name for name in shlex.split(options.get(cell, "xbuild-tools")) if name != "\0"]
        settings["CIBW_XBUILD_TOOLS"] = shlex.join(dict.fromkeys([*named, "rustc", "cargo"]))
    return settings


def _chain(ours: str, theirs: str) -> str:
    return f"{ours} && {theirs.lstrip()}" if re.match(r"\s*[^\s#]", theirs) else f"{ours}\n{theirs}".rstrip()


def _variable(name: str, system: System) -> str:
    return f"$env:{name}" if system == "windows" else f"${name}"


def _quoted(word: str, system: System) -> str:
    if system != "windows":
        return shlex.quote(word)
    # PowerShell takes typographic quotes for plain ones.
    doubled = re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word)
    return word if re.fullmatch(r"\.|[A-Za-z]+", word) else f"'{doubled}'"


def change_folder(folder: str, system: System) -> str:
    return f"pushd {_quoted(f'./{folder}', system)}"
