"""The values of the `toolchain` setting, as rows of data."""

from dataclasses import dataclass, field

from truewheel.guest import paths
from truewheel.platforms import BUILD_MACHINE, Platform


@dataclass(frozen=True)
class Compiler:
    name: str
    # Matches conda-forge's packages of it.
    packages: str
    # Programs of its part by language, and flags for all of them. `{triplet}` is the target's.
    drivers: dict[str, str]
    flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    # What builds call it, by language.
    commands: dict[str, str]
    # The command that prints its counters for coverage.
    gcov: tuple[str, ...]
    # The library of each sanitizer, in the part's `lib`, and what makes modules share it. `{machine}` is the target.
    sanitizers: dict[str, str]
    sanitizer_link_flags: tuple[str, ...] = ()
    # The first sanitizer's library holds the others too.
    has_one_runtime: bool = False
    # The program that names the frames of a sanitizer's report, if the library cannot.
    symbolizer: str = ""
    has_time_trace: bool = False
    # By a major version: what the versions before it have in place of a flag, a sanitizer's library or its folder.
    before: dict[int, dict[str, str]] = field(default_factory=dict)
    # The one that the job asks for. It is empty for the locked one.
    version: str = ""

    def spelling(self, word: str) -> list[str]:
        """The words that this version has for it."""
        major = int(self.version.partition(".")[0] or 1 << 16)
        older = (words[word] for since, words in sorted(self.before.items()) if major < since and word in words)
        return next(older, word).replace("{major}", str(major)).split()

    def folder(self, target: Platform) -> str:
        return paths.part(target.part(self.name))

    def sanitizer_folder(self, target: Platform) -> str:
        return f"{self.folder(target)}/{self.spelling('lib')[0]}"

    def driver(self, language: str, target: Platform) -> str:
        return f"{self.folder(target)}/bin/{self.drivers[language].format(triplet=target.triplet)}"

    def target_flags(self, target: Platform) -> list[str]:
        return [*(flag.format(triplet=target.triplet) for flag in self.flags), f"--sysroot={target.sysroot}"]

    def bare_command(self, target: Platform, language: str = "c") -> list[str]:
        """It compiles and links, with none of the settings' flags."""
        *flags, sysroot = self.target_flags(target)
        return [self.driver(language, target), *flags, *self.link_flags, sysroot]


_V2 = "-march=x86-64 -mcx16 -msahf -mpopcnt -msse4.2"
_LEVELS = {
    "-march=x86-64-v2": _V2,
    "-march=x86-64-v3": f"{_V2} -mavx2 -mbmi -mbmi2 -mf16c -mfma -mlzcnt -mmovbe -mxsave",
}
_GCC = Compiler(
    name="gcc",
    packages=r"(gcc|gxx)((_impl)?_linux-\w+)?",
    drivers={"c": "{triplet}-gcc", "cxx": "{triplet}-g++", "cpp": "{triplet}-cpp"},
    flags=(),
    link_flags=(),
    commands={"c": "gcc", "cxx": "g++"},
    gcov=("gcov", "--json-format", "--stdout"),
    sanitizers={"address": "libasan.so.8", "undefined": "libubsan.so.1"},
    before={10: {"libasan.so.8": "libasan.so.5"}, 11: _LEVELS, 12: {"libasan.so.8": "libasan.so.6"}},
)
_CLANG = Compiler(
    name="clang",
    packages=r"clang(xx)?",
    drivers={"c": "clang", "cxx": "clang++", "cpp": "clang-cpp"},
    # A project's -Werror must not trip over flags of the wrapper's that a call has no use for.
    flags=("--target={triplet}", "-Qunused-arguments"),
    link_flags=("-fuse-ld=lld",),
    commands={"c": "clang", "cxx": "clang++"},
    gcov=("llvm-cov", "gcov", "--intermediate-format"),
    sanitizers={
        "address": "libclang_rt.asan-{machine}.so",
        "undefined": "libclang_rt.ubsan_standalone-{machine}.so",
    },
    sanitizer_link_flags=("-shared-libsan",),
    before={21: {"lib": "lib/clang/{major}/lib/linux"}},
    has_one_runtime=True,
    symbolizer="llvm-symbolizer",
    has_time_trace=True,
)
COMPILERS = {compiler.name: compiler for compiler in (_GCC, _CLANG)}
# Of each part. Earlier ones lack flags that every build gets, do not find OpenMP's header, or read no sparse index.
OLDEST = {"gcc": "8", "gfortran": "8", "clang": "18", "rust": "1.68"}
# It also compiles a cross build's own tools, for the oldest system of the build machine, and requirements' sdists.
DEFAULT_COMPILER = _GCC
FOR_BUILD = BUILD_MACHINE.releases[0]
# What Python's sysconfig tells build backends. The compiler wrapper stands behind these names.
SYSCONFIG = {
    **dict.fromkeys(("CC", "LINKCC"), "gcc -pthread"),
    **dict.fromkeys(("LDSHARED", "BLDSHARED"), "gcc -pthread -shared"),
    "CXX": "g++ -pthread",
    "LDCXXSHARED": "g++ -pthread -shared",
}
# Matches a line of a build tool's that speaks of the compiler.
ECHO = r"gcc|gfortran|nvcc|g\+\+|\bcc\b|c\+\+"
