"""What the compiler wrapper adds to each call."""

from typing import Any

from truewheel.compilers import COMPILERS
from truewheel.guest import paths
from truewheel.plan import parts, sanitizers
from truewheel.plan.jobs import Job
from truewheel.targets import BUILD_MACHINE

# Modules carry their own C++ runtime, since the tag promises only an old one.
# - It must be hidden, or two modules mix their copies and crash. Hiding every archive (ALL) would also hide a PyInit
#   function that lives in one.
# - libgcc stays shared: with a static one, an exception that crosses modules aborts.
_CXX_RUNTIME = ("-static-libstdc++", "-Wl,--exclude-libs,libstdc++.a:libsupc++.a", "-Wl,--gc-sections")
# GCC 15 defaults to C23, whose `bool` and empty parameter lists break much of the C that builds everywhere else.
_C_STANDARD = "-std=gnu17"


def library_folders(job: Job) -> list[str]:
    """Where the libraries of hooks and of `system-packages` are."""
    system = [f"{paths.part(parts.SYSTEM)}/lib"] if job.settings.system_packages else []
    return [f"{paths.LOCAL}/lib64", f"{paths.LOCAL}/lib", *system]


def prefixes(job: Job) -> list[str]:
    return [paths.LOCAL, *(paths.part(name) for name in parts.build_packages(job) if name != parts.BUILD_TOOLS)]


def wrapper_settings(job: Job) -> dict[str, Any]:
    """The flags that go before the project's own, as defaults, and those that go after them, to win."""
    settings = job.settings
    level = f"-O{settings.optimization}"
    for_debugger = settings.optimization in "0g"
    compiler, triplet = COMPILERS[settings.toolchain], job.target.triplet
    first = [flag.format(triplet=triplet) for flag in compiler.flags]
    first += [f"--sysroot={parts.sysroot_path(job)}", *job.target.cpus[settings.cpu], *[level] * (not for_debugger)]
    if job.package_path != paths.PROJECT:
        # A package gives the same bytes from within a checkout as from its own folder.
        first.append(f"-ffile-prefix-map={job.package_path}={paths.PROJECT}")
    last = [*[level] * for_debugger, *["-g"] * settings.debug_info, *["-UNDEBUG"] * settings.assertions]
    # Columns in debug information would be stale in the compiler cache after an edit of a header's spaces.
    first.append("-gno-column-info")
    last += sanitizers.compiler_flags(job)
    # These come after the sysroot, so that no package replaces a header of the C library.
    last += [f"-idirafter{prefix}/include" for prefix in prefixes(job)]
    libraries = [flag for folder in library_folders(job) for flag in (f"-L{folder}", f"-Wl,-rpath-link,{folder}")]

    programs = f"{paths.part(parts.compiler(job))}/bin"
    for_build = {"prefix": f"{BUILD_MACHINE.triplet}-", "c": parts.for_build("c"), "cxx": parts.for_build("cxx")}
    link = [*compiler.link_flags, *compiler.sanitizer_link_flags * bool(settings.sanitizers)]
    return {
        "drivers": {kind: f"{programs}/{name.format(triplet=triplet)}" for kind, name in compiler.drivers.items()},
        "for-build": for_build if job.target.is_foreign else None,
        "c": {"first": [*first, _C_STANDARD], "last": [*last, *settings.cflags]},
        "cxx": {"first": first, "last": [*last, *settings.cxxflags]},
        "link": {
            "first": [*link, "-pthread", f"-L{paths.STATIC_LIBRARIES}", *_CXX_RUNTIME, "-Wl,--build-id"],
            "last": [*libraries, *settings.ldflags],
        },
        "drop": [*settings.drop_flags, *sanitizers.dropped_flags(job)],
        # Binaries are stripped afterwards, if at all, so that the audit can name their functions.
        "keep-symbols": True,
        # For the symbols that are split off. Unlike a full -g, they cost no measurable time.
        "line-tables": settings.strip,
        "time-trace": settings.time_trace,
        "mark": f"{paths.GUEST}/mark.h",
    }


def ccache_settings(toolchain_digest: str) -> dict[str, Any]:
    variables = {
        "CCACHE_DIR": paths.COMPILER_CACHE,
        # Or it would obey a ccache.conf among the sources.
        "CCACHE_CONFIGPATH": "/dev/null",
        "CCACHE_TEMPDIR": "/tmp/ccache",
        # The compiler's date differs between sandboxes, and says nothing of its assembler.
        "CCACHE_COMPILERCHECK": f"string:{toolchain_digest}",
        # Direct mode would miss a new header that hides an old one. Hashing the preprocessor's output does not.
        "CCACHE_NODIRECT": "1",
        "CCACHE_NOINODECACHE": "1",
        # Headers are new in every job, and complete before the compiler starts.
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
    }
    return {"program": f"{paths.part('tools')}/bin/ccache", "variables": variables}
