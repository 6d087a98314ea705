"""The wheels that one `maturin build` makes, with the options under which cibuildwheel or truewheel makes the same."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from truewheel.errors import SettingsError
from truewheel.files import read_toml
from truewheel.migrate import history
from truewheel.migrate import options as cibw
from truewheel.migrate.documents import items, table
from truewheel.migrate.model import Call, Concern, Unreadable, Wheel
from truewheel.migrate.unknown import cannot_know, is_known, shown
from truewheel.migrate.variables import Reading
from truewheel.plan.jobs import supports
from truewheel.platforms import images
from truewheel.platforms.builds import SYSTEMS, Build, Interpreter, find_arch, parse_interpreter
from truewheel.settings import cibuildwheel
from truewheel.source.project import is_project

_SHORT = {"-i": "--interpreter", "-f": "--find-interpreter", "-o": "--out", "-m": "--manifest-path", "-r": "--release"}
_SHORT |= {"-F": "--features", "-b": "--bindings", "--manylinux": "--compatibility"}
# These choose the wheels, or say how maturin's own command makes them. The backend is given all others.
_CONSUMED = re.compile(
    r"-v+|--(interpreter|find-interpreter|out|release|target|compatibility|zig|sdist|universal2|manifest-path"
    r"|verbose|skip-existing|no-sdist|username|password|repository.*|non-interactive)"
)
_PROCESSORS = {"armv7": "armv7l", "powerpc64le": "ppc64le", "riscv64gc": "riscv64"}
_PLATFORMS = {"android": "android", "emscripten": "pyodide", "musl": "musllinux", "linux": "manylinux"}
_PLATFORMS |= {"darwin": "macos", "windows": "windows"}
# The only image that cibuildwheel has for these.
_ONLY_IMAGE = {"armv7l": "manylinux_2_31", "riscv64": "manylinux_2_39"}
# What maturin's action hands into its container.
_IN_CONTAINER = re.compile(r"CARGO_|CC|CFLAGS|CMAKE_|CPPFLAGS|CXX|JEMALLOC_|LDFLAGS|LD_|MATURIN_|PYO3_|RUST|TARGET_")


def wheels(call: Call, reading: Reading) -> Iterator[Wheel]:
    try:
        flags = _parse([*call.arguments, *shlex.split(call.inputs.get("args", ""))])
    except ValueError as error:
        raise Unreadable(f"maturin's arguments cannot be split: {error}") from None
    manifest = (call.folder / "".join(flags.get("--manifest-path", ["Cargo.toml"]))).resolve()
    folder = next(filter(is_project, (manifest.parent, call.folder.resolve())), reading.project.folder)
    if folder != reading.project.folder:
        reading.note_other_project(call, folder)
        return
    tag = call.inputs.get("manylinux") or next((it for it in flags.get("--compatibility", []) if it != "pypi"), "")
    platform, arch = _target(call, flags, tag)
    others = [word for flag, values in flags.items() if not _CONSUMED.fullmatch(flag) for word in (flag, *values)]
    for key, usual in (("rust-toolchain", ("", "stable")), ("container", ("", "on", "off", "auto"))):
        if call.inputs.get(key, "") not in usual:
            reading.note(call, f"its '{key}', {shown(call.inputs[key])}, was not carried over", Concern.LEFT)
    lacking = []
    for interpreter in _interpreters(call, flags, platform, arch, reading):
        build = Build(platform, arch, interpreter)
        if not (release := history.newest_with(build)):
            lacking.append(build.identifier)
            continue
        options = cibw.options_of(cibw.run_options(reading.table, SYSTEMS[platform].table, release, {}), build)
        options |= _options(call, build, tag, "--zig" in flags, reading)
        if others:
            arguments = shlex.quote(shlex.join(filter(None, others)))
            options["config-settings"] = f"{options['config-settings']} build-args={arguments}".lstrip()
        passed = reading.inherited(call, options)
        is_on_runner = tag in ("", "off") or "--zig" in flags or call.inputs.get("container") == "off"
        if "linux" in platform and call.inputs and not is_on_runner:
            named = re.findall(r"(?:-e|--env)[ =](\w+)", call.inputs.get("docker-options", ""))
            passed = [name for name in passed if _IN_CONTAINER.match(name) or name in named]
        yield Wheel(build, call.place, call.runner, release, *reading.settle(call, build, options, passed))
    if lacking:
        reading.note(call, f"cibuildwheel cannot build {', '.join(lacking)}", Concern.WHEELS)


def _parse(words: Sequence[str]) -> dict[str, list[str]]:
    """Each flag with the words that follow it. Those after `--` are rustc's."""
    flags: dict[str, list[str]] = {}
    values = flags.setdefault("", [])
    for word in words:
        if word.startswith("-") and "--" not in flags:
            name, _, value = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
            values = flags.setdefault(_SHORT.get(name, name), [])
            word = value if name != "-v" else ""
        values += [word] if word else []
    if "--features" in flags:
        flags["--features"] = [",".join(flags["--features"])]
    return {flag: values for flag, values in flags.items() if flag or values}


def _target(call: Call, flags: dict[str, list[str]], tag: str) -> tuple[str, str]:
    target = call.inputs.get("target") or "".join(flags.get("--target", [])[-1:])
    target = "universal2" if "--universal2" in flags else target or call.variables.get("CARGO_BUILD_TARGET", "")
    if not is_known(target + tag):
        raise Unreadable(f"maturin's target cannot be evaluated: {cannot_know(target + tag)}")
    processor, _, rest = target.partition("-")
    own = call.runner.system if call.runner.system != "linux" else "musllinux" if "musl" in tag else "manylinux"
    platform = next((name for word, name in _PLATFORMS.items() if word in rest), "") if rest else own
    if platform and not processor:
        return platform, SYSTEMS[platform].auto[call.runner.is_arm][0]
    if not platform or not (arch := find_arch(platform, _PROCESSORS.get(processor, processor))):
        raise Unreadable(f"cibuildwheel cannot build for {target}")
    return platform, arch


def _interpreters(
    call: Call, flags: dict[str, list[str]], platform: str, arch: str, reading: Reading
) -> list[Interpreter]:
    requires = cibuildwheel.requires_python(reading.project.folder, reading.project.pyproject)
    possible = [
        build.interpreter
        for build in history.builds_of(history.NEWEST)
        if (build.platform, build.arch) == (platform, arch) and supports(requires, build.interpreter.version)
    ]
    names = [it for name in flags.get("--interpreter", []) for it in re.split(r"[\s,]+", name) if it]
    set_up = [it for it in map(_interpreter, call.pythons) if it]
    found = [it for name in names for it in ([_interpreter(name)] if _interpreter(name) else set_up[-1:]) if it]
    oldest = _shared_from(flags, reading)
    if "--find-interpreter" in flags and oldest is None:
        is_linux = "linux" in platform
        current = [it for it in possible if history.is_enabled(Build(platform, arch, it), history.NEWEST, ["pypy"])]
        found = [it for it in current if is_linux or (it.is_cpython and not it.version.free_threaded)] + set_up
        reading.note(call, "--find-interpreter depends on the runner, and was taken to find each current Python")
    elif not found and oldest is None:
        found = set_up[-1:] or [it for it in possible if it.is_cpython and not it.version.free_threaded]
        if not set_up:
            reading.note(call, "it names no Python that can be evaluated, and was taken to build for each current one")
    if oldest is not None:
        # One wheel serves all of these.
        served = [
            it for it in possible if it.is_cpython and not it.version.free_threaded and it.version.minor >= oldest
        ]
        found = found or [it for it in set_up[-1:] if it not in served and it.version.free_threaded]
        apart = [it for it in found if not it.is_cpython or it.version.free_threaded]
        found = [*(served[:1] if len(apart) < len(found) or not found else []), *apart]
    return sorted({it for it in found if supports(requires, it.version)})


def _interpreter(name: str) -> Interpreter | None:
    """Of such as `3.12`, `python3.13t`, `pypy-3.11`, `3.14.0-rc.1` and `/opt/python/cp312-cp312/bin/python`."""
    match = is_known(name) and re.search(r"(cp|pp|pypy|graalpy)?-?3\.?(\d\d?)(?:-cp\d+|\.[\dx]+)?(t?)", name)
    return history.interpreter_like(parse_interpreter(f"{match[1] or ''}3.{match[2]}{match[3]}")) if match else None


def _shared_from(flags: dict[str, list[str]], reading: Reading) -> int | None:
    """The minor version of the oldest CPython that a wheel for the stable ABI, or for no ABI, serves."""
    project = reading.project
    settings = table(project.table("tool", "maturin"))
    if {settings.get("bindings"), *flags.get("--bindings", [])} & {"bin", "cffi", "uniffi"}:
        return 0
    cargo = _cargo(project.folder / str(settings.get("manifest-path", "Cargo.toml")), reading)
    workspace = table(cargo.get("workspace") or _cargo(reading.root / "Cargo.toml", reading).get("workspace"))
    wanted = [*items(settings.get("features")), *re.split(r"[ ,]", "".join(flags.get("--features", [])))]
    features = [str(it) for it in (*wanted, *([] if "--no-default-features" in flags else ["default"]))]
    for feature in features:
        features += [it for it in items(table(cargo.get("features")).get(feature)) if it not in features]
    for holder in (cargo, workspace):
        for crate in ("pyo3", "pyo3-ffi"):
            features += items(table(table(holder.get("dependencies")).get(crate)).get("features"))
    minors = [int(it or 0) for it in re.findall(r"\babi3(?:-py3(\d+))?\b", " ".join(features))]
    return min([it for it in minors if it] or minors, default=None)


def _cargo(path: Path, reading: Reading) -> dict[str, Any]:
    with suppress(SettingsError):
        return read_toml(path) if path.resolve().is_relative_to(reading.root) else {}
    return {}


def _options(call: Call, build: Build, tag: str, uses_zig: bool, reading: Reading) -> dict[str, str]:
    options = {}
    if build.platform == "windows":
        # maturin has already vendored what the wheel needs.
        options["repair-wheel-command"] = ""
    if "linux" in build.platform and (script := call.inputs.get("before-script-linux", "").strip()):
        options["before-all"] = script
    version = re.sub(r"^(manylinux|musllinux)_?", "", tag)
    if build.platform == "musllinux" and version == "1_1":
        reading.note(call, "its wheels for musllinux_1_1 become ones for musllinux_1_2, the oldest with an image")
    if build.platform == "manylinux":
        is_native = build.arch in ("x86_64", "i686") or call.runner.is_arm or not call.inputs
        if version in ("off", "linux") or (not version and is_native and not uses_zig):
            reading.note(call, "its wheels were for the runner's own glibc, and are now for 2.28")
            version = "2_28"
        if version in ("", "auto") and (minor := images.minor_of(call.inputs.get("container", ""))):
            version = f"2_{minor}"
        old = "manylinux2014" if version in ("", "auto", "2014", "2_17") else f"manylinux_{version}"
        usual = old if old in ("manylinux2014", "manylinux_2_34") else "manylinux2014" if old < "manylinux_2_28" else ""
        image = options[cibw.image_option(build)] = _ONLY_IMAGE.get(build.arch) or usual or "manylinux_2_28"
        if image != old:
            reading.note(call, f"its wheels for {build.arch} are now for {image}, the nearest image to {old}")
    return options
