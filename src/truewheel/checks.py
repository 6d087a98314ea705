"""The names of the audit's checks, by which reports show them and settings waive them."""

from collections.abc import Iterable

CHECKS = (
    *("machine", "symbol-version", "library", "c-runtime", "rpath", "data-path", "executable-stack"),
    *("compiler", "host-cpu", "cpu-level", "float-mode", "unoptimized", "abi3", "load", "package"),
)


def waived_globs(check: str, waivers: Iterable[str]) -> list[str]:
    return [glob or "*" for name, _, glob in (waiver.partition(":") for waiver in waivers) if name == check]
