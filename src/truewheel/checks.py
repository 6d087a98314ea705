"""The names of the audit's checks, by which reports show them and settings waive them."""

CHECKS = (
    *("machine", "symbol-version", "library", "rpath", "executable-stack"),
    *("host-cpu", "cpu-level", "float-mode", "unoptimized", "abi3"),
)
