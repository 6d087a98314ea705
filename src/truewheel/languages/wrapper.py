"""The settings of the compiler wrapper, which adds the config's flags to each call and caches its result."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from truewheel.guest import paths, protocol
from truewheel.languages import sanitizers
from truewheel.languages.c import CXX, C
from truewheel.languages.compilers import DEFAULT_COMPILER, FOR_BUILD
from truewheel.languages.cuda import CUDA
from truewheel.languages.fortran import FORTRAN
from truewheel.languages.rust import RUST

if TYPE_CHECKING:
    from truewheel.plan.jobs import Job

# That archive cannot be linked into a shared library, so the wheel carries the runtime instead.
_STATIC_FORTRAN = ("-static-libgfortran", "-static-libquadmath")
# Around the wrapper, a project's own ccache would not see the config's flags.
VARIABLES = {"CCACHE_DISABLE": "1"}


def wrapper_settings(
    job: "Job", *, cache: protocol.CompilerCache | None = None, cores: Sequence[str] = (), in_image: bool = False
) -> protocol.Wrapper:
    settings, compiler, target = job.settings, job.compiler, job.target
    folders = [*job.library_folders, *(folder for it in job.languages for folder in it.library_folders(job))]
    libraries = [flag for folder in folders for flag in (f"-L{folder}", f"-Wl,-rpath-link,{folder}")]
    libraries += [f"-L{CUDA.stub_folder(job)}"] if CUDA in job.languages else []
    own = target.link_flags(job.python)
    any_link: protocol.Flags = {
        "first": ["-pthread", *own["first"]],
        "last": [*libraries, *settings.ldflags, *own["last"]],
    }
    link = [*compiler.link_flags, *(compiler.sanitizer_link_flags if settings.sanitizers else ())]
    c, cxx = (DEFAULT_COMPILER.bare_command(FOR_BUILD, language.key) for language in (C, CXX))
    cxx_runtime: protocol.CxxRuntime = {
        "platform": target.tag,
        "link": [*compiler.bare_command(target), f"-L{paths.LINKAGE}"],
        "folders": job.runtime_library_folders,
    }
    return {
        "drivers": {kind: compiler.driver(kind, target) for kind in compiler.drivers},
        "for_build": {"prefix": f"{FOR_BUILD.triplet}-", "c": c, "cxx": cxx} if job.machines.is_cross else None,
        "c": C.flags(job),
        "cxx": CXX.flags(job),
        "link": {"first": [*link, *any_link["first"]], "last": any_link["last"]},
        "others": {
            language.name: {"driver": language.driver(job), "flags": language.flags(job), "link": any_link}
            for language in (FORTRAN, CUDA)
            if language in job.languages
        },
        "drop": [*target.dropped_flags, *_STATIC_FORTRAN, *settings.drop_flags, *sanitizers.dropped_flags(job)],
        # Binaries are stripped afterwards, if at all, so that the audit can name their functions. An image
        # may be used without truewheel's repair.
        "keep_symbols": not (in_image and settings.strip),
        # For the symbols that are split off. Unlike a full -g, they cost no measurable time.
        "line_tables": settings.strip,
        "counters": paths.COUNTERS if settings.coverage else "",
        "time_trace": settings.time_trace,
        "mark": f"{paths.GUEST}/wrapper/mark.h",
        "records": paths.COMPILES,
        "in_hooks": paths.IN_HOOKS,
        "cache": cache,
        "cores": list(cores),
        "allocator": "" if in_image else f"{paths.ALLOCATOR}/native.so",
        "cxx_runtime": cxx_runtime if target.has_glibc else None,
        "triplet": target.triplet,
        "dialect": target.dialect,
        "rust": RUST.wrapper_settings(job) if RUST in job.languages else None,
    }


def preload_commands(job: "Job", folder: str, source: Sequence[str]) -> list[list[str]]:
    """Those that compile one of the guest's preloaded libraries, for each machine whose programs the job runs."""
    own, native = job.compiler.bare_command(job.target), DEFAULT_COMPILER.bare_command(FOR_BUILD)
    compilers = {"native": native if job.machines.is_cross else own}
    compilers |= {"foreign": own} if job.machines.is_emulated else {}
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", *source, "-ldl"]
    return [[*compiler, *flags, "-o", f"{folder}/{name}.so"] for name, compiler in compilers.items()]


def crash_recorder_command(job: "Job") -> list[str]:
    """Its unwinder is its own, so that it neither needs nor loads a library that the wheel should have brought."""
    places = [f'-DREPORTS="{paths.TEST_REPORTS}"', f'-DSTACKS="{paths.STACKS}"']
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-static-libgcc", *places]
    flags += [f"{paths.GUEST}/preloads/crashes.c", *(["-fPIC", "-ldl"] if job.target.binary_format == "elf" else [])]
    return [*job.compiler.bare_command(job.target), *flags, "-o", f"{paths.CRASHES}/crashes.so"]
