"""Rust. Its flags go through a wrapper of rustc, because RUSTFLAGS would replace the project's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from truewheel.guest import paths, protocol
from truewheel.languages import cargo
from truewheel.languages.compilers import DEFAULT_COMPILER, FOR_BUILD
from truewheel.languages.model import Language

if TYPE_CHECKING:
    from truewheel.plan.jobs import Job
    from truewheel.sandbox.interface import Tree
    from truewheel.settings.model import Settings
    from truewheel.source.project import Project

_WRAPPED = ("rustc", "cargo", "rustup", "rustup-init")


@dataclass(frozen=True)
class _Rust(Language):
    def detect(self, project: "Project", settings: "Settings") -> bool:
        return cargo.uses_rust(project, settings)

    def choose_version(self, project: "Project", settings: "Settings", named: str) -> str:
        if exact := named or cargo.pinned_version(project, settings):
            return exact
        oldest = cargo.oldest_version(project)
        return oldest and f">={oldest}"

    def parts(self, job: "Job") -> list[str]:
        return job.target.parts(self.name)

    def versions(self, job: "Job") -> dict[str, str]:
        # A standard library that is compiled here needs the source of that very version.
        source = ["rust-src"] if len(self.parts(job)) > 1 else []
        return dict.fromkeys([job.target.part(self.name), *source], job.language_versions[self.name])

    def programs(self, job: "Job", parts: Mapping[str, "Tree"]) -> dict[str, str]:
        part = parts[job.target.part(self.name)]
        links = part.links("bin/rust*", "/usr/bin") | part.links("bin/cargo*", "/usr/bin")
        return links | {f"/usr/bin/{name}": paths.WRAPPER for name in _WRAPPED}

    def variables(self, job: "Job") -> dict[str, str]:
        # Incremental state cannot be cached, and no job would find that of the one before.
        variables = {"CARGO_INCREMENTAL": "0"}
        if not job.language_versions[self.name]:
            # The newest release of a crate may need a Rust that conda-forge lacks. With a `rust-version`, this would
            # choose crates that are older than need be.
            variables["CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS"] = "fallback"
        if not job.machines.is_cross:
            return variables
        return variables | {
            "CARGO_BUILD_TARGET": job.target.rust_triple,
            # For the crates `cc` and `pkg-config`.
            "HOST_CC": _for_build("c"),
            "HOST_CXX": _for_build("cxx"),
            "TARGET_AR": "ar",
            "PKG_CONFIG_ALLOW_CROSS": "1",
        }

    def command(self, job: "Job") -> str:
        return "rustc"

    def flags(self, job: "Job") -> protocol.Flags:
        settings = job.settings
        # "g" is C's level for debuggers, and Rust has none between 0 and 1.
        wanted = {
            "-Copt-level=0": settings.optimization in "0g",
            "-Cdebuginfo=2": settings.debug_info,
            "-Cdebug-assertions=on": settings.assertions,
            # The sanitizers' libraries are among the C compiler's defaults.
            "-Cdefault-linker-libraries=yes": bool(settings.sanitizers),
        }
        first = [
            f"-Ctarget-cpu={flag.removeprefix('-march=')}" if "=" in flag else f"-Ctarget-feature=+{flag[2:]}"
            for flag in job.target.arch.cpus[settings.cpu]
        ]
        first += job.target.rust_flags
        if job.package_path != paths.PROJECT:
            first.append(f"--remap-path-prefix={job.package_path}={paths.PROJECT}")
        return {"first": first, "last": [flag for flag, is_wanted in wanted.items() if is_wanted]}

    def wrapper_settings(self, job: "Job") -> protocol.Rust:
        settings = job.settings
        # Past the C compiler's wrapper, which would keep their symbols and give them the sanitizers' libraries.
        host_linker = DEFAULT_COMPILER.bare_command(FOR_BUILD)
        if not job.machines.is_cross:
            host_linker = [*job.compiler.bare_command(job.target), *(f"-L{it}" for it in job.library_folders)]
        # By the name gcc, rustc would take it for a wish to use GNU ld, which is several times slower than its own lld.
        host_linker[0] = host_linker[0].replace("-gnu-gcc", "-gnu-cc")
        return {
            "folder": paths.part(job.target.part(self.name)),
            "target": job.target.rust_triple,
            "flags": self.flags(job),
            "level": settings.optimization if settings.optimization in "12s" else "",
            "host_linker": host_linker,
            "is_named": any(item.startswith(f"{self.name}=") for item in settings.languages),
        }


def _for_build(language: str) -> str:
    return f"{FOR_BUILD.triplet}-{DEFAULT_COMPILER.commands[language]}"


RUST = _Rust("Rust", (".rs",))
