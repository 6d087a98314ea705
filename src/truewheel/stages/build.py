"""Calling a project's build backend in the sandbox."""

import os
import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path, PurePosixPath

from truewheel.errors import JobError
from truewheel.files import digest
from truewheel.guest import paths, protocol
from truewheel.plan import commands, flags, parts
from truewheel.plan.jobs import Job
from truewheel.sandbox.cores import Cores
from truewheel.sandbox.interface import Tree
from truewheel.sandbox.session import Place, Session, output_path
from truewheel.source.snapshot import Snapshot


class Build:
    """One copy of the source, and the calls that work on it."""

    def __init__(
        self, job: Job, snapshot: Snapshot, place: Place, session: Session, *, cores: Cores, compiler_cache: Path | None
    ) -> None:
        self._job = job
        self._snapshot = snapshot
        self.place = place
        self._session = session
        self._cores = cores
        self._compiler_cache = compiler_cache
        self._folders = {at: session.folder() for at in (paths.PROJECT, paths.JOB, paths.LOCAL, "/tmp")}
        self._started = False

    def run(self, goal: str, environment: Path, sdist: Mapping[str, str] | None = None) -> protocol.Reply:
        """If the reply has `backend_requires`, nothing was built: call again with an environment that holds them."""
        trees = [
            Tree(environment, paths.VENV),
            Tree(self._snapshot.folder, paths.SOURCE),
            Tree(self._cores.folder, paths.CORES),
            *(Tree(path, at) for at, path in self._snapshot.git_objects.items()),
            *(Tree(path, at, writable=True) for at, path in self._folders.items()),
        ]
        if self._compiler_cache:
            trees.append(Tree(self._compiler_cache, paths.COMPILER_CACHE, writable=True))
        request, self._started = replace(self._request(goal), sdist=dict(sdist or {})), True
        return self._session.call(self.place, request, trees)

    def wheel(self) -> Path:
        folder = self._output(paths.FINAL_WHEEL)
        wheels = [output_path(folder, path.name) for path in folder.glob("*.whl")]
        if len(wheels) != 1:
            raise JobError(f"the build left {len(wheels)} wheels, where one was expected")
        return wheels[0]

    def symbols(self) -> Path:
        return self._output(paths.DEBUG_SYMBOLS)

    def observations(self) -> Path:
        return self._output(paths.OBSERVATIONS)

    def sdist(self) -> Path:
        folder = self._output(paths.SDIST)
        return output_path(folder, next(folder.glob("*.tar.gz")).name)

    def unrepaired_wheel(self) -> Path | None:
        """After a failed repair: the wheel with its vendored libraries if it can have any tag at all, else without."""
        folders = map(self._output, (paths.REJECTED_WHEEL, paths.RAW_WHEEL))
        return next((output_path(folder, path.name) for folder in folders for path in folder.glob("*.whl")), None)

    def function_names(self, member: str) -> dict[int, str]:
        """Of a binary in the wheel, by address, from before it was stripped."""
        listing = self._output(os.path.normpath(f"{paths.FUNCTION_NAMES}/{member.replace('..', '_')}"))
        text = listing.read_text(errors="replace") if listing.is_file() else ""
        return {int(address, 16): name for address, name in re.findall(r"(?m)^([0-9a-f]+) [tTW] ([^$].*)", text)}

    def source_for_tests(self) -> Snapshot:
        """The project with what its hooks added, and with nothing that its backend did."""
        if not commands.hooks(self._job):
            return self._snapshot
        return replace(self._snapshot, folder=self._output(paths.AFTER_HOOKS))

    def _output(self, path: str) -> Path:
        return output_path(self._folders[paths.JOB], str(PurePosixPath(path).relative_to(paths.JOB)))

    def _request(self, goal: str) -> protocol.Build:
        job = self._job
        toolchain = {paths.part(parts.compiler(job)), paths.part(parts.sysroot(job, job.settings.glibc))}
        names = [part.path.name for part in self.place.root.parts if part.at in toolchain]
        cache_key = digest(names) if self._compiler_cache else ""
        return protocol.Build(
            goal=goal,
            resume=self._started,
            project=job.project_path,
            package=job.package_path,
            variables=commands.build_variables(job, self._cores.count),
            assignments=job.settings.environment,
            library_folders=flags.runtime_library_folders(job),
            hooks=commands.hooks(job),
            config_settings=commands.config_settings(job),
            compiler=flags.wrapper_settings(job, cache_key=cache_key, cores=self._cores.locks_in_sandbox()),
            startup=commands.startup(job, self._cores.count),
            repair=asdict(commands.repair(job)),
        )
