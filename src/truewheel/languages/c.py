"""C and C++, which share a compiler, the compiler wrapper and its cache."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from truewheel.errors import SettingsError
from truewheel.guest import paths
from truewheel.guest.protocol import Flags
from truewheel.languages import sanitizers
from truewheel.languages.compilers import DEFAULT_COMPILER, FOR_BUILD, Compiler
from truewheel.languages.model import Language

if TYPE_CHECKING:
    from truewheel.plan.jobs import Job
    from truewheel.sandbox.interface import Tree
    from truewheel.settings.model import Settings
    from truewheel.source.project import Project

_BINUTILS = ("ar", "nm", "ranlib", "strip")
_TOOL = f"{paths.GUEST}/wrapper/tool.sh"


@dataclass(frozen=True)
class _CFamily(Language):
    # Its name in the compiler wrapper's settings, the variable that names its compiler, and its setting of flags.
    key: str
    variable: str
    setting: str
    defaults: tuple[str, ...] = ()

    @property
    def is_optional(self) -> bool:
        # Every other language links through these, and so does truewheel itself.
        return False

    def detect(self, project: "Project", settings: "Settings") -> bool:
        return True

    def parts(self, job: "Job") -> list[str]:
        own = list(dict.fromkeys([*job.target.parts(job.compiler.name), job.target.system_part]))
        return [DEFAULT_COMPILER.name, FOR_BUILD.system_part, *own] if job.machines.is_cross else own

    def versions(self, job: "Job") -> dict[str, str]:
        return {job.target.part(job.compiler.name): job.compiler.version}

    @property
    def preloads(self) -> dict[str, list[str]]:
        sources = {paths.READS: "reads.c", paths.ALLOCATOR: "allocator.c"}
        return {at: ["-fno-builtin", f"{paths.GUEST}/preloads/{name}"] for at, name in sources.items()}

    def programs(self, job: "Job", parts: Mapping[str, "Tree"]) -> dict[str, str]:
        links = _toolchain_links(
            parts[job.target.part(job.compiler.name)], job.target.triplet, job.compiler.commands.values()
        )
        links |= parts[job.target.system_part].links("*/sysroot/usr/include", "/usr")
        return links | ({f"/usr/bin/{self._for_build}": paths.WRAPPER} if job.machines.is_cross else {})

    def variables(self, job: "Job") -> dict[str, str]:
        for_build = {f"{self.variable}_FOR_BUILD": self._for_build} if job.machines.is_cross else {}
        return {self.variable: self.command(job)} | for_build

    def command(self, job: "Job") -> str:
        return job.compiler.commands[self.key]

    def flags(self, job: "Job") -> Flags:
        common = config_flags(job, job.compiler)
        target = [*job.compiler.target_flags(job.target), *job.target.compile_flags(job.python)]
        # These come after the sysroot, so that no package replaces a header of the C library.
        folders = [f"-idirafter{prefix}/include" for prefix in job.prefixes]
        return {
            "first": [*target, *common["first"], *self.defaults],
            "last": [*common["last"], *sanitizers.compiler_flags(job), *folders, *getattr(job.settings, self.setting)],
        }

    @property
    def _for_build(self) -> str:
        return f"{FOR_BUILD.triplet}-{DEFAULT_COMPILER.commands[self.key]}"


# GCC 15 defaults to C23, whose `bool` and empty parameter lists break much of the C that builds everywhere else.
C = _CFamily("C", (".c", ".h", ".s", ".S"), "c", "CC", "cflags", defaults=("-std=gnu17",))
CXX = _CFamily("C++", (".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx"), "cxx", "CXX", "cxxflags")


def config_flags(job: "Job", compiler: Compiler) -> Flags:
    """The processor, optimisation and debug settings, as all of GCC's and Clang's drivers spell them."""
    settings = job.settings
    level, for_debugger = f"-O{settings.optimization}", settings.optimization in "0g"
    first = [word for flag in job.target.arch.cpus[settings.cpu] for word in compiler.spelling(flag)]
    if not for_debugger:
        first.append(level)
    if job.package_path != paths.PROJECT:
        # A package gives the same bytes from within a checkout as from its own folder.
        first.append(f"-ffile-prefix-map={job.package_path}={paths.PROJECT}")
    wanted = {level: for_debugger, "-g": settings.debug_info, "-UNDEBUG": settings.assertions}
    wanted |= dict.fromkeys(("--coverage", "-fprofile-update=atomic"), settings.coverage)
    return {"first": first, "last": [flag for flag, is_wanted in wanted.items() if is_wanted]}


def _toolchain_links(compiler: "Tree", triplet: str, commands: Iterable[str]) -> dict[str, str]:
    """Its programs under their full and plain names, with wrappers in place of its drivers and strip."""
    programs = compiler.links(f"bin/{triplet}-*", "/usr/bin")
    links = {link.replace(f"/{triplet}-", "/"): target for link, target in programs.items()}
    if missing := [name for name in _BINUTILS if f"/usr/bin/{name}" not in links]:
        hint = "its spec must not leave that out by 'without' or 'omit'"
        raise SettingsError(f"the toolchain has no {triplet}-{missing[0]}", hint=hint)
    real = {it: links[f"/usr/bin/{PurePosixPath(it).name}"] for it in (paths.REAL_STRIP, paths.REAL_AR, paths.REAL_NM)}
    real |= compiler.links(f"lib/gcc/{triplet}/*/libstdc++.a", str(PurePosixPath(paths.STATIC_CXX).parent))
    llvm = compiler.links("bin/llvm-*", "/usr/bin") | compiler.links("bin/*lld", "/usr/bin")
    # The plain ones cannot read objects that were compiled with -flto, and would leave an archive's index empty.
    for name in ("ar", "nm", "ranlib"):
        plain = f"/usr/bin/{name}"
        links[plain] = llvm.get(f"/usr/bin/llvm-{name}") or links.get(f"/usr/bin/gcc-{name}", links[plain])
    links |= dict.fromkeys(("/usr/bin/strip", "/usr/bin/llvm-strip"), _TOOL)
    wrapped = ("gcc", "cc", "g++", "c++", "cpp", *commands)
    links |= {f"/usr/bin/{name}": paths.WRAPPER for name in wrapped}
    # These scripts call the real driver, past the wrapper.
    links = {link: target for link, target in links.items() if link not in ("/usr/bin/c89", "/usr/bin/c99")}
    links |= {link.replace("/bin/", f"/bin/{triplet}-"): target for link, target in links.items()}
    return llvm | links | real
