"""The values of the `toolchain` setting, as rows of data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Compiler:
    # Programs of its part by language, and flags for all of them. `{triplet}` is the target's.
    drivers: dict[str, str]
    flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    # What builds call it.
    cc: str
    cxx: str
    # The library of each sanitizer, in the part's `lib`, and what makes modules share it. `{machine}` is the target.
    sanitizers: dict[str, str]
    sanitizer_link_flags: tuple[str, ...] = ()
    # The first sanitizer's library holds the others too.
    has_one_runtime: bool = False


COMPILERS = {
    "gcc": Compiler(
        drivers={"c": "{triplet}-gcc", "cxx": "{triplet}-g++", "cpp": "{triplet}-cpp"},
        flags=(),
        link_flags=(),
        cc="gcc",
        cxx="g++",
        sanitizers={"address": "libasan.so.8", "undefined": "libubsan.so.1"},
    ),
    "clang": Compiler(
        drivers={"c": "clang", "cxx": "clang++", "cpp": "clang-cpp"},
        # A project's -Werror must not trip over flags of the wrapper's that a call has no use for.
        flags=("--target={triplet}", "-Qunused-arguments"),
        link_flags=("-fuse-ld=lld",),
        cc="clang",
        cxx="clang++",
        sanitizers={
            "address": "libclang_rt.asan-{machine}.so",
            "undefined": "libclang_rt.ubsan_standalone-{machine}.so",
        },
        sanitizer_link_flags=("-shared-libsan",),
        has_one_runtime=True,
    ),
}
