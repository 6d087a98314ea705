"""Having the real cibuildwheel build and repair a wheel, offline, in the image of the job's toolchain.

It is given a config of truewheel's making. Its tests and its audit stay off, since it would evaluate
`test-environment` and run `audit-command` on the host; truewheel's own stages do both afterwards.
"""

import os
import shlex
import shutil
import signal
import sys
from pathlib import Path, PurePosixPath
from typing import Any, cast

import msgspec
import tomli_w
from msgspec.structs import replace

from truewheel.errors import JobError, MachineError
from truewheel.guest import messages, paths
from truewheel.pipeline.attempt import JobContext
from truewheel.pipeline.backend import provide, run_backend
from truewheel.pipeline.driver_crates import write_registry
from truewheel.plan import commands
from truewheel.plan.jobs import Job
from truewheel.plan.requirements import add_requirements
from truewheel.platforms import images
from truewheel.processes import run_process
from truewheel.roots.image import check_has_image, image_root
from truewheel.sandbox.docker import Docker
from truewheel.sandbox.image import image_name
from truewheel.sandbox.outputs import report_path
from truewheel.stages.build import BuildTree, BuiltWheel

_REPAIR = "repair.json"
_VARIABLES = "variables"
# Under its own name, a passed variable would steer cibuildwheel itself, and lose to truewheel's own values.
_PASSED = "PASSED_"


def build_with_cibuildwheel(context: JobContext, tree: BuildTree) -> BuiltWheel:
    job, guest, snapshot = context.job, context.guest, context.run.snapshot(context.job)
    check_has_image(job)
    if not shutil.which("docker"):
        raise MachineError("cibuildwheel needs the docker program, which is not installed")
    asked = run_backend(context, tree, messages.GetRequires(tree.shell, tree.backend)).requires
    context.timeline.begin("provision")
    inputs, out, symbols, observations = (guest.folder() for _ in range(4))
    # The image builds with the Python that the wheel is for, emulated if need be.
    pins, built = provide(context, replace(add_requirements(job.build_needs, asked), target=job.target.name))
    for name, wheel in (
        {pin.file: context.pins.pypi.fetch(pin) for pin in pins} | {it.name: it for it in built}
    ).items():
        os.link(wheel, inputs / name)
    (inputs / _REPAIR).write_bytes(msgspec.json.encode(commands.repair(job)))
    cast("Docker", guest.sandbox).load(root := image_root([job], context.installer))
    mounts = {paths.WHEELS: inputs, paths.SOURCE: snapshot.folder, **snapshot.git_objects}
    if job.uses_rust and context.answerer:
        mounts[paths.CARGO_SETTINGS] = guest.folder()
        write_registry(mounts[paths.CARGO_SETTINGS], context.answerer)
    config = _config(job, image_name(root), mounts, {paths.DEBUG_SYMBOLS: symbols, paths.OBSERVATIONS: observations})
    (inputs / "config.toml").write_text(tomli_w.dumps({"tool": {"cibuildwheel": config}}), encoding="utf-8")

    context.timeline.begin("build")
    package = PurePosixPath(job.package_path).relative_to(paths.PROJECT)
    argv = [sys.executable, "-P", "-m", "cibuildwheel", f"./{package}", f"--only={job.identifier}"]
    argv += [f"--config-file={inputs / 'config.toml'}", f"--output-dir={out}"]
    env = {name: value for name, value in os.environ.items() if not name.startswith(("CIBW_", "GITHUB_", "CI"))}
    env |= {"CIBW_CACHE_PATH": str(guest.folder()), "PYTHONUNBUFFERED": "1"}
    env |= {f"{_PASSED}{it.name}": it.value for it in job.passed}
    with guest.time_limit.running() as token:
        # It is stopped as by Ctrl-C, so that it removes its container.
        status = run_process(argv, token, guest.output, env=env, cwd=snapshot.folder, stop_with=signal.SIGINT)
    if status:
        raise JobError(f"cibuildwheel exited with status {status}")
    entries = report_path(symbols, _VARIABLES).read_text(errors="replace").split("\0")
    values = {name: value for name, _, value in (it.partition("=") for it in entries)}
    return BuiltWheel(next(out.glob("*.whl")), symbols, observations, snapshot, commands.Evaluated(job, values))


def _mount(path: Path, at: str, *options: str) -> str:
    """Docker reads it as a line of CSV. `--volume` could not name a path that has a colon."""
    source = str(path).replace('"', '""')
    return ",".join(["--mount=type=bind", f'"source={source}"', f"target={at}", *options])


def _config(job: Job, image: str, mounts: dict[str, Path], outputs: dict[str, Path]) -> dict[str, Any]:
    own = commands.portable_variables(job)
    passed = [(it.name, f'"${_PASSED}{it.name}"') for it in job.passed]
    assignments = [*((name, shlex.quote(value)) for name, value in own.items()), *passed, *job.settings.environment]
    hooks = [
        f"(cd {shlex.quote(job.project_path)} && eval {shlex.quote(hook)})" for hook in commands.hooks(job).values()
    ]
    install = f"find {paths.WHEELS} -name '*.whl' -exec python -m pip install -q --no-deps {{}} +"
    repair = f"cd {paths.GUEST_PARENT} && {paths.FRONTEND}/bin/python -m guest.tasks.repair {paths.WHEELS}/{_REPAIR}"
    volumes = [_mount(path, at, "readonly") for at, path in mounts.items()]
    volumes += [_mount(path, at) for at, path in outputs.items()]
    return {
        images.option(job.target.arch.name): image,
        "container-engine": {"name": "docker", "create-args": ["--network=none", *volumes], "disable-host-mount": True},
        "build-frontend": {"name": "build", "args": ["--no-isolation"]},
        "environment": " ".join(f"{name}={word}" for name, word in assignments),
        "environment-pass": [f"{_PASSED}{it.name}" for it in job.passed],
        "before-build": [install, *hooks],
        "config-settings": commands.config_settings(job, cross_files=False),
        "repair-wheel-command": f"env -0 > {paths.DEBUG_SYMBOLS}/{_VARIABLES} && {repair} {{wheel}} {{dest_dir}}",
        "audit-command": "",
    }
