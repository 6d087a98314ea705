"""Having the real cibuildwheel build and repair a wheel, offline, in the image of the job's toolchain.

It is given a config of truewheel's making. Its tests and its audit stay off, since it would evaluate
`test-environment` and run `audit-command` on the host; truewheel's own stages do both afterwards.
"""

import os
import shlex
import shutil
import signal
import sys
from dataclasses import asdict
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import tomli_w
from msgspec.structs import replace

from truewheel.errors import JobError, MachineError
from truewheel.guest import paths
from truewheel.pipeline.image import image_root
from truewheel.pipeline.supply import Supply
from truewheel.plan import commands
from truewheel.plan.jobs import Job
from truewheel.plan.requirements import add_requirements
from truewheel.processes import run_process
from truewheel.sandbox.image import image_name
from truewheel.sandbox.session import report_path
from truewheel.source.snapshot import Snapshot

_REPAIR = "repair.json"
_VARIABLES = "variables"


def build_with_cibuildwheel(
    supply: Supply, snapshot: Snapshot, symbols: Path, observations: Path
) -> tuple[Path, dict[str, str]]:
    """Returns the wheel, and the variables that it was built with. The repair fills the two folders."""
    job, session = supply.job, supply.session
    if not shutil.which("docker"):
        raise MachineError("cibuildwheel needs the docker program, which is not installed")
    build = supply.new_build(snapshot)
    asked = build.run("requirements", supply.environment(build.place.root, job.build_needs)).backend_requires
    session.step("provision")
    inputs, out = session.folder(), session.folder()
    # The image builds with the Python that the wheel is for, emulated if need be.
    for name, wheel in supply.wheels(replace(add_requirements(job.build_needs, asked), target=job.target.name)).items():
        os.link(wheel, inputs / name)
    (inputs / _REPAIR).write_bytes(msgspec.json.encode(asdict(commands.repair(job))))
    session.sandbox.prepare(root := image_root([job], supply.provisioner, session))
    mounts = {paths.WHEELS: inputs, paths.SOURCE: snapshot.folder, **snapshot.git_objects}
    config = _config(job, image_name(root), mounts, {paths.DEBUG_SYMBOLS: symbols, paths.OBSERVATIONS: observations})
    (inputs / "config.toml").write_text(tomli_w.dumps({"tool": {"cibuildwheel": config}}), encoding="utf-8")

    session.step("build")
    package = PurePosixPath(job.package_path).relative_to(paths.PROJECT)
    argv = [sys.executable, "-P", "-m", "cibuildwheel", f"./{package}", f"--only={job.identifier}"]
    argv += [f"--config-file={inputs / 'config.toml'}", f"--output-dir={out}"]
    env = {name: value for name, value in os.environ.items() if not name.startswith(("CIBW_", "GITHUB_", "CI"))}
    env |= {"CIBW_CACHE_PATH": str(session.folder()), "PYTHONUNBUFFERED": "1"}
    with session.on_the_clock() as observer:
        # It is stopped as by Ctrl-C, so that it removes its container.
        status = run_process(argv, observer, session.receive, env=env, cwd=snapshot.folder, stop_with=signal.SIGINT)
    if status:
        raise JobError(f"cibuildwheel exited with status {status}")
    entries = report_path(symbols, _VARIABLES).read_text(errors="replace").split("\0")
    return next(out.glob("*.whl")), {name: value for name, _, value in (it.partition("=") for it in entries)}


def _mount(path: Path, at: str, *options: str) -> str:
    """Docker reads it as a line of CSV. `--volume` could not name a path that has a colon."""
    source = str(path).replace('"', '""')
    return ",".join(["--mount=type=bind", f'"source={source}"', f"target={at}", *options])


def _config(job: Job, image: str, mounts: dict[str, Path], outputs: dict[str, Path]) -> dict[str, Any]:
    own = {
        name: value for name, value in commands.build_variables(job, 1).items() if name in commands.PORTABLE_VARIABLES
    }
    assignments = [*((name, shlex.quote(value)) for name, value in own.items()), *job.settings.environment]
    hooks = [
        f"(cd {shlex.quote(job.project_path)} && eval {shlex.quote(hook)})" for hook in commands.hooks(job).values()
    ]
    install = f"find {paths.WHEELS} -name '*.whl' -exec python -m pip install -q --no-deps {{}} +"
    repair = f"cd {paths.GUEST_PARENT} && {paths.FRONTEND}/bin/python -m guest.repair {paths.WHEELS}/{_REPAIR}"
    volumes = [_mount(path, at, "readonly") for at, path in mounts.items()]
    volumes += [_mount(path, at) for at, path in outputs.items()]
    return {
        f"manylinux-{job.target.name}-image": image,
        "container-engine": {"name": "docker", "create-args": ["--network=none", *volumes], "disable-host-mount": True},
        "build-frontend": {"name": "build", "args": ["--no-isolation"]},
        "environment": " ".join(f"{name}={word}" for name, word in assignments),
        "before-build": [install, *hooks],
        "config-settings": commands.config_settings(job, cross_files=False),
        "repair-wheel-command": f"env -0 > {paths.DEBUG_SYMBOLS}/{_VARIABLES} && {repair} {{wheel}} {{dest_dir}}",
        "audit-command": "",
    }
