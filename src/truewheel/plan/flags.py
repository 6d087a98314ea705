"""What the compiler wrapper adds to each call."""

from collections.abc import Sequence

from truewheel.compilers import COMPILERS
from truewheel.guest import paths, protocol
from truewheel.plan import parts, sanitizers
from truewheel.plan.jobs import Job
from truewheel.targets import BUILD_MACHINE

# What is static of the C++ runtime must be hidden, or one binary's copy would replace another's. Hiding every archive
# (ALL) would also hide a PyInit function that lives in one.
_RUNTIMES = (f"-L{paths.LINKAGE}", "-Wl,--exclude-libs,libstdc++.a:libsupc++.a", "-Wl,--gc-sections")
# These would give a binary a runtime of its own, which knows nothing of another binary's exceptions.
_OWN_RUNTIME = ("-static-libstdc++", "-static-libgcc")
# GCC 15 defaults to C23, whose `bool` and empty parameter lists break much of the C that builds everywhere else.
_C_STANDARD = "-std=gnu17"


def library_folders(job: Job) -> list[str]:
    """Where the libraries of hooks and of `system-packages` are."""
    system = [f"{paths.part(parts.SYSTEM)}/lib"] if job.settings.system_packages else []
    return [f"{paths.LOCAL}/lib64", f"{paths.LOCAL}/lib", *system]


def prefixes(job: Job) -> list[str]:
    return [paths.LOCAL, *(paths.part(name) for name in parts.build_packages(job) if name != parts.BUILD_TOOLS)]


def runtime_library_folders(job: Job) -> list[str]:
    """Where a build finds libraries to run its probes, and auditwheel those to vendor, such as libgomp."""
    holder = parts.sysroot(job, job.settings.glibc) if job.target.is_foreign else parts.compiler(job)
    return [*library_folders(job), f"{paths.part(holder)}/lib"]


def wrapper_settings(
    job: Job, *, cache_key: str = "", cores: Sequence[str] = (), in_image: bool = False
) -> protocol.Wrapper:
    """`cache_key` stands for the compiler and its headers. Without one, nothing is cached."""
    settings = job.settings
    level = f"-O{settings.optimization}"
    for_debugger = settings.optimization in "0g"
    compiler, triplet = COMPILERS[settings.toolchain], job.target.triplet
    first = [flag.format(triplet=triplet) for flag in compiler.flags]
    first += [f"--sysroot={parts.sysroot_path(job)}", *job.target.cpus[settings.cpu]]
    if not for_debugger:
        first.append(level)
    if job.package_path != paths.PROJECT:
        # A package gives the same bytes from within a checkout as from its own folder.
        first.append(f"-ffile-prefix-map={job.package_path}={paths.PROJECT}")
    wanted = {level: for_debugger, "-g": settings.debug_info, "-UNDEBUG": settings.assertions}
    last = [flag for flag, is_wanted in wanted.items() if is_wanted]
    last += sanitizers.compiler_flags(job)
    # These come after the sysroot, so that no package replaces a header of the C library.
    last += [f"-idirafter{prefix}/include" for prefix in prefixes(job)]
    libraries = [flag for folder in library_folders(job) for flag in (f"-L{folder}", f"-Wl,-rpath-link,{folder}")]

    programs = f"{paths.part(parts.compiler(job))}/bin"
    for_build = protocol.ForBuild(
        prefix=f"{BUILD_MACHINE.triplet}-", c=parts.for_build("c"), cxx=parts.for_build("cxx")
    )
    link = [*compiler.link_flags, *(compiler.sanitizer_link_flags if settings.sanitizers else ())]
    return {
        "drivers": {kind: f"{programs}/{name.format(triplet=triplet)}" for kind, name in compiler.drivers.items()},
        "for_build": for_build if job.target.is_foreign else None,
        "c": {"first": [*first, _C_STANDARD], "last": [*last, *settings.cflags]},
        "cxx": {"first": first, "last": [*last, *settings.cxxflags]},
        "link": {
            "first": [*link, "-pthread", *_RUNTIMES, "-Wl,--build-id"],
            "last": [*libraries, *settings.ldflags],
        },
        "drop": [*_OWN_RUNTIME, *settings.drop_flags, *sanitizers.dropped_flags(job)],
        # Binaries are stripped afterwards, if at all, so that the audit can name their functions. An image
        # may be used without truewheel's repair.
        "keep_symbols": not (in_image and settings.strip),
        # For the symbols that are split off. Unlike a full -g, they cost no measurable time.
        "line_tables": settings.strip,
        "time_trace": settings.time_trace,
        "mark": f"{paths.GUEST}/mark.h",
        "records": paths.COMPILES,
        "in_hooks": paths.IN_HOOKS,
        "ccache": _ccache_settings(cache_key) if cache_key else None,
        "cores": list(cores),
        "cxx_runtime": {
            "platform": job.target.platform_tag(settings.glibc),
            "link": [*parts.bare_compiler(job), f"-L{paths.LINKAGE}"],
            "folders": runtime_library_folders(job),
        },
    }


def _ccache_settings(key: str) -> protocol.CompilerCache:
    variables = {
        "CCACHE_DIR": paths.COMPILER_CACHE,
        # Or it would obey a ccache.conf among the sources.
        "CCACHE_CONFIGPATH": "/dev/null",
        "CCACHE_TEMPDIR": "/tmp/ccache",
        # The compiler's date differs between sandboxes, and says nothing of its assembler.
        "CCACHE_COMPILERCHECK": f"string:{key}",
        # Direct mode would miss a new header that hides an old one. Hashing the preprocessor's output does not.
        "CCACHE_NODIRECT": "1",
        "CCACHE_PREFIX_CPP": f"{paths.GUEST}/preprocess.py",
        "CCACHE_NOINODECACHE": "1",
        # Headers are new in every job, and complete before the compiler starts.
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
    }
    return {"program": f"{paths.part('tools')}/bin/ccache", "variables": variables}
