"""Calling a project's build backend in the sandbox."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from truewheel.errors import JobError
from truewheel.files import digest
from truewheel.guest import messages, paths, protocol
from truewheel.languages.wrapper import wrapper_settings
from truewheel.plan import commands
from truewheel.plan.jobs import Job
from truewheel.platforms import cross
from truewheel.sandbox.answers import Answerer
from truewheel.sandbox.client import GuestClient
from truewheel.sandbox.cores import Cores
from truewheel.sandbox.interface import GuestRoot, Tree
from truewheel.sandbox.outputs import output_path, read_output
from truewheel.settings.passed import values_of
from truewheel.source.snapshot import Snapshot


@dataclass(frozen=True)
class BuiltWheel:
    path: Path
    # Folders that the repair has filled.
    symbols: Path
    observations: Path
    source_for_tests: Snapshot
    environment: commands.Evaluated
    compiles: tuple[protocol.Compile, ...] = ()
    # Of a binary in the wheel, by address, from before it was stripped.
    function_names: Callable[[str], Mapping[int, str]] = lambda _member: {}
    # Nothing, if cibuildwheel built it.
    left: "BuildOutput | None" = None


@dataclass(frozen=True)
class BuildOutput:
    """The folders that a build had as `paths.JOB` and `paths.PROJECT`."""

    job: Path
    project: Path

    def compiles(self) -> list[protocol.Compile]:
        return read_output(self.job, PurePosixPath(paths.COMPILE_LIST).name, list[protocol.Compile]) or []

    def wheel(self) -> Path:
        if len(wheels := self._outputs(paths.FINAL_WHEEL, "*.whl")) != 1:
            raise JobError(f"the build left {len(wheels)} wheels, where one was expected")
        return wheels[0]

    def sdist(self) -> Path:
        return self._outputs(paths.SDIST, "*.tar.gz")[0]

    def unrepaired_wheel(self) -> Path | None:
        """After a failed repair: the wheel with its vendored libraries if it can have any tag at all, else without."""
        return next((it for at in (paths.REJECTED_WHEEL, paths.RAW_WHEEL) for it in self._outputs(at, "*.whl")), None)

    def built(self, job: Job, snapshot: Snapshot, wheel: Path, values: Mapping[str, str]) -> BuiltWheel:
        # The tests get the project with what its hooks added, and with nothing that its backend did.
        source = self._output(paths.AFTER_HOOKS) if commands.hooks(job) else snapshot.folder
        return BuiltWheel(
            wheel,
            self._output(paths.DEBUG_SYMBOLS),
            self._output(paths.OBSERVATIONS),
            replace(snapshot, folder=source),
            commands.Evaluated(job, values),
            tuple(call for call in self.compiles() if not call.generator),
            self._function_names,
            self,
        )

    def _function_names(self, member: str) -> dict[int, str]:
        listing = self._output(os.path.normpath(f"{paths.FUNCTION_NAMES}/{member.replace('..', '_')}"))
        text = listing.read_text(errors="replace") if listing.is_file() else ""
        return {int(address, 16): name for address, name in re.findall(r"(?m)^([0-9a-f]+) [tTW] ([^$].*)", text)}

    def _output(self, path: str) -> Path:
        return output_path(self.job, str(PurePosixPath(path).relative_to(paths.JOB)))

    def _outputs(self, folder: str, pattern: str) -> list[Path]:
        return [self._output(f"{folder}/{path.name}") for path in self._output(folder).glob(pattern)]


class BuildTree:
    """One copy of the source, and the calls that work on it."""

    def __init__(
        self,
        job: Job,
        snapshot: Snapshot,
        root: GuestRoot,
        guest: GuestClient,
        cores: Cores,
        compiler_cache: Path | None,
    ) -> None:
        self.job = job
        self.root = root
        # The backend asks for more only in the first request, and later ones need that too.
        self.needs = job.build_needs
        self._snapshot = snapshot
        self._guest = guest
        places = (paths.PROJECT, paths.JOB, paths.LOCAL, "/tmp", *([paths.VENV] if job.runs_installers else []))
        self._folders = guest.folders(messages.BackendRequest.task, *places)
        self.left = BuildOutput(self._folders[paths.JOB], self._folders[paths.PROJECT])
        self._trees = [
            Tree(snapshot.folder, paths.SOURCE),
            Tree(cores.folder, paths.CORES),
            *(Tree(path, at) for at, path in snapshot.git_objects.items()),
            *(Tree(path, at, writable=True) for at, path in self._folders.items()),
            *([Tree(compiler_cache, paths.COMPILER_CACHE, writable=True)] if compiler_cache else []),
        ]
        # The two fields of every request for it.
        self.shell = protocol.Shell(
            folder=job.project_path,
            variables=commands.build_variables(job, cores.count),
            passed=values_of(job.passed),
            assignments=job.settings.environment,
            library_folders=job.target.for_glibc(job.runtime_library_folders),
            system=job.target.guest_system,
        )
        self.backend = protocol.Backend(
            package=job.package_path,
            module="" if job.has_own_backend else job.backend,
            hooks=commands.hooks(job),
            config_settings=commands.config_settings(job),
            compiler=wrapper_settings(
                job, cache=_cache_settings(job, root) if compiler_cache else None, cores=cores.locks_in_sandbox()
            ),
            cross=cross.description(job.machines, job.python),
            markers=dict(job.target.markers),
            workers=cores.count if job.settings.parallel_compile else 1,
            artifacts=job.settings.artifacts,
        )

    def call(
        self, request: messages.BackendRequest[messages.Reply], environment: Path, answerer: Answerer | None
    ) -> messages.Reply:
        given = Tree(environment, paths.VENV_TEMPLATE if self.job.runs_installers else paths.VENV)
        return self._guest.call(self.root, request, [given, *self._trees], answerer=answerer)

    def built(self, wheel: Path, values: Mapping[str, str]) -> BuiltWheel:
        return self.left.built(self.job, self._snapshot, wheel, values)


def _cache_settings(job: Job, root: GuestRoot) -> protocol.CompilerCache:
    toolchain = {job.compiler.folder(job.target), paths.part(job.target.system_part)}
    toolchain |= {paths.part(part) for it in job.languages if it.is_optional for part in it.parts(job)}
    parts = [part for part in root.root.parts if part.at in toolchain]
    return protocol.CompilerCache(
        folder=paths.COMPILER_CACHE,
        key=digest([part.path.name for part in parts]),
        fixed=[f"{part.at}/" for part in parts],
        tracer=f"{paths.READS}/native.so",
        keeps_commands=not job.has_secrets,
    )
