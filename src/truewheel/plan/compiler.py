"""The compiler that the `toolchain` setting chooses: a locked one, another version of it, or a project's own spec."""

import re
from dataclasses import replace
from pathlib import Path

import msgspec

from truewheel.errors import SettingsError, suggest
from truewheel.files import read_toml
from truewheel.languages.compilers import COMPILERS, Compiler
from truewheel.locks import toolchains
from truewheel.locks.model import Spec
from truewheel.platforms import BUILD_MACHINE, Platform, machines_for
from truewheel.settings.layers import Resolved, check_keys
from truewheel.source.project import Project

# A package's name, and the version that it is held to.
_PACKAGE = re.compile(r"\s*(?:conda-forge::)?([\w.-]*)(?:(?:\s*==?\s*|\s+)(\d+(?:\.\d+)*))?")


def find_compiler(toolchain: str, own: Spec | None) -> Compiler:
    if own:
        return _compilers_in(own)[0]
    name, _, version = toolchain.partition("=")
    return replace(COMPILERS[name], version=version)


def read_own_spec(project: Project, resolved: Resolved) -> Spec | None:
    """That which the setting names, completed from truewheel's own for the same compiler. None if it names none."""
    name, target = resolved.settings.toolchain, machines_for(resolved.settings).target
    if name.partition("=")[0] in COMPILERS:
        return None
    path = _find(project, resolved, target)
    origin = project.shown(path)
    check_keys(origin, table := read_toml(path, origin), ("packages", "glibc", "without", "omit"))
    try:
        own = msgspec.convert(table, Spec)
    except msgspec.ValidationError as error:
        raise SettingsError(f"{origin}: {error}") from None
    for pattern in own.omit:
        if re.fullmatch(r"[./*]*", pattern) or re.search(r"[^/]\*\*|\*\*[^/]", pattern):
            hint = 'name some of its files, as in "bin/*-gprof" or "lib/**/*.py"'
            raise SettingsError(f"{origin}: 'omit' cannot have '{pattern}'", hint=hint)
    found = _compilers_in(own)
    if len({compiler.name for compiler in found}) != 1:
        message = f"{origin}: 'packages' must have one compiler, with its version"
        raise SettingsError(message, hint='write the like of packages = ["gxx=13.3"] or ["clangxx=20"]')
    template = toolchains.with_version(target.part(found[0].name), found[0].version)
    packages = {_split(package)[0]: package for package in template.packages}
    # One spec serves every target.
    native, platform = BUILD_MACHINE.arch.conda_platform, target.arch.conda_platform
    added = [package.strip().replace(f"_{native}", f"_{platform}") for package in own.packages]
    # conda-forge's plain names are for the build machine's compiler, and add only links and scripts to it.
    packages |= {_split(package)[0]: package for package in added if _split(package)[0] not in ("gcc", "gxx")}
    return msgspec.structs.replace(
        template,
        packages=tuple(packages.values()),
        glibc=own.glibc,
        without=tuple(dict.fromkeys([*template.without, *own.without])),
        omit=tuple(dict.fromkeys([*template.omit, *own.omit])),
    )


def _find(project: Project, resolved: Resolved, target: Platform) -> Path:
    name = resolved.settings.toolchain
    top = project.git_root or project.folder
    folders = [project.folder / "toolchains", top / "toolchains"]
    for path in (folder / f"{stem}.toml" for folder in folders for stem in (target.part(name), name)):
        if path.is_file() and not path.resolve().is_relative_to(top):
            raise SettingsError(f"{path} is a link that leaves the project, and those are never followed")
        if path.is_file():
            return path
    choices = [*COMPILERS, *sorted({path.stem for folder in folders for path in folder.glob("[!.]*.toml")})]
    meant = re.fullmatch(rf"({'|'.join(COMPILERS)})-?(\d[\d.]*)", name)
    raise SettingsError(
        f"{resolved.origin('toolchain')}: 'toolchain': '{name}' is no compiler, and there is no toolchains/{name}.toml",
        hint=f"did you mean '{meant[1]}={meant[2]}'?" if meant else suggest(name, choices),
    )


def _split(package: str) -> tuple[str, str]:
    match = _PACKAGE.match(package)
    assert match
    return match[1].lower(), match[2] or ""


def _compilers_in(spec: Spec) -> list[Compiler]:
    return [
        replace(compiler, version=version)
        for name, version in map(_split, spec.packages)
        for compiler in COMPILERS.values()
        if version and re.fullmatch(compiler.packages, name)
    ]


def check_compiler(resolved: Resolved, compiler: Compiler) -> None:
    if resolved.settings.time_trace and not compiler.has_time_trace:
        able = next(name for name, compiler in COMPILERS.items() if compiler.has_time_trace)
        message = f"{resolved.origin('time-trace')} sets 'time-trace', which needs the {able} toolchain"
        raise SettingsError(message, hint=f"add --config {able}")
