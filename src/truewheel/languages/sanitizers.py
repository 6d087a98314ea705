"""Compiling with sanitizers, and running an ordinary interpreter under them."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from truewheel.plan.jobs import Job

# The interpreter leaves memory to the end of the process, and tests expect MemoryError of a huge request.
_ADDRESS_OPTIONS = "detect_leaks=0:allocator_may_return_null=1"


def compiler_flags(job: "Job") -> list[str]:
    if not job.settings.sanitizers:
        return []
    flags = [f"-fsanitize={','.join(job.settings.sanitizers)}", "-fno-sanitize-recover=all", "-fno-omit-frame-pointer"]
    # That check compares type information with the system's C++ runtime's, and a wheel may carry its own.
    return [*flags, "-fno-sanitize=vptr"]


def dropped_flags(job: "Job") -> list[str]:
    """sysconfig passes this one, and it would hide every signed overflow. Code that relies on wrapping has -fwrapv."""
    return ["-fno-strict-overflow"] if "undefined" in job.settings.sanitizers else []


def libraries(job: "Job") -> list[str]:
    compiler = job.compiler
    files = (file for name in job.settings.sanitizers for file in compiler.spelling(compiler.sanitizers[name]))
    names = [file.format(machine=job.target.arch.name) for file in files]
    return names[:1] if compiler.has_one_runtime else names


def build_variables(job: "Job") -> dict[str, str]:
    """A build may import its own module, with nothing preloaded."""
    return {"ASAN_OPTIONS": f"{_ADDRESS_OPTIONS}:verify_asan_link_order=0"} if job.settings.sanitizers else {}


def test_variables(job: "Job") -> dict[str, str]:
    if not job.settings.sanitizers:
        return {}
    compiler = job.compiler.folder(job.target)
    return {
        "LD_PRELOAD": ":".join(f"{job.compiler.sanitizer_folder(job.target)}/{name}" for name in libraries(job)),
        "ASAN_OPTIONS": _ADDRESS_OPTIONS,
        "UBSAN_OPTIONS": "print_stacktrace=1",
        **({"ASAN_SYMBOLIZER_PATH": f"{compiler}/bin/{job.compiler.symbolizer}"} if job.compiler.symbolizer else {}),
        # Python's own allocator would hide overflows of small objects.
        "PYTHONMALLOC": "malloc",
        # A report ends the process, and pytest would take it along if it had captured the descriptor.
        "PYTEST_ADDOPTS": "--capture=sys",
    }
