"""Checking that a wheel is what the job asked for. It only reads the wheel."""

import importlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from packaging.utils import parse_wheel_filename

from truewheel.audit.findings import Finding, apply_waivers, errors, float_mode
from truewheel.errors import JobError, SettingsError
from truewheel.guest import paths
from truewheel.guest.protocol import OBSERVATIONS_FILE, Compile, Observation
from truewheel.plan import commands
from truewheel.plan.jobs import Job, supports
from truewheel.results import Contents
from truewheel.sandbox.outputs import read_output
from truewheel.source.switches import why_pure
from truewheel.stages.build import BuiltWheel
from truewheel.timeline import Timeline

_SETUPTOOLS_GAVE_UP = re.compile(r'building extension "([\w.]+)" failed')
_MOST_SHOWN = 15


def get_ready() -> None:
    """Its libraries are slow to import."""
    for module in ("truewheel.audit.wheel", "iced_x86"):
        importlib.import_module(module)


def read_wheel(wheel: Path, job: Job) -> Contents:
    from truewheel.audit.formats import FORMATS
    from truewheel.audit.wheel import binaries_of, open_wheel

    try:
        with open_wheel(wheel) as archive:
            found = [name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]
            if len(found) != 1:
                raise JobError(f"{wheel.name} is not a valid wheel: it has {len(found)} METADATA files")
            return Contents(
                wheel.name,
                archive.read(found[0]).decode(errors="replace"),
                binaries_of(archive, FORMATS[job.target.binary_format]),
            )
    except SettingsError as error:
        raise JobError(error.message) from None


def check_request(wheel: Contents, job: Job, compiles: Sequence[Compile], build_output: str, source: Path) -> None:
    """Refuse a wheel that is not the one that was asked for. No waiver covers these faults."""
    faults = list(_lost_modules(wheel, job, compiles, build_output))
    if wheel.binaries:
        faults += _wrong_tags(wheel, job)
    elif not faults:
        faults.append(_no_native_code(wheel, job, compiles, source))
    if faults:
        raise JobError("; ".join(fault.message for fault in faults), hint=faults[0].hint)


def audit(built: BuiltWheel, job: Job, *, repaired: bool) -> list[Finding]:
    from truewheel.audit.wheel import audit_wheel

    excluded = [f"library:{name}" for name in commands.excluded_libraries(job)]
    settings = replace(job.settings, waive=(*job.settings.waive, *excluded))
    findings = audit_wheel(built.path, settings, judge_tag=repaired, names=built.function_names).findings
    if not repaired:
        # The repair would have mended the rest, and given it a C++ runtime that is new enough.
        return [it for it in findings if it.check in ("symbol-version", "machine") and not it.is_of_cxx_runtime]

    # One file may have a reason to be unoptimised. All of them together make a debug build.
    real = [call for call in built.compiles if not call.probe and not call.failed]
    sources = {PurePosixPath(source).name for call in real for source in call.sources}
    marked = [name for finding in findings if finding.check == "unoptimized" for name in finding.subject.split()]
    if sources and sources <= {PurePosixPath(name).name for name in marked}:
        findings = [replace(it, warning=False) if it.check == "unoptimized" and it.subject else it for it in findings]
    seen = read_output(built.observations, OBSERVATIONS_FILE, list[Observation]) or []
    in_sandbox = (Finding(it.check, it.file, it.message, it.hint, it.subject, warning=it.warning) for it in seen)
    return [*apply_waivers(in_sandbox, job.settings.waive), *findings]


def float_mode_findings(modules: Sequence[str], job: Job, known: Sequence[Finding]) -> list[Finding]:
    """For modules that were seen to change it, unless reading them has shown that already."""
    told = {finding.file for finding in known if finding.check == "float-mode"}
    found = [float_mode(module, "importing it changes") for module in modules if module not in told]
    return apply_waivers(found, job.settings.waive)


def judge(findings: Sequence[Finding], timeline: Timeline) -> None:
    """All are recorded, and any error fails the job."""
    timeline.record(*findings)
    for finding in findings:
        timeline.log.say("\n    ".join([f"{finding.severity} [{finding.check}] {finding}", *finding.details]))
    if not (found := errors(findings)):
        return
    lines = [f"[{finding.check}] {finding}" for finding in found[:_MOST_SHOWN]]
    if len(found) > _MOST_SHOWN:
        lines.append(f"... and {len(found) - _MOST_SHOWN} more, in the log")
    checks = ", ".join(f'"{check}"' for check in dict.fromkeys(finding.check for finding in found))
    hints = [*dict.fromkeys(finding.hint for finding in found if finding.hint)][:3]
    hint = "; ".join([*hints, f"to ship it as it is, set waive = [{checks}]"])
    raise JobError("the wheel fails its audit", excerpt="\n".join(lines), hint=hint)


def _lost_modules(wheel: Contents, job: Job, compiles: Sequence[Compile], build_output: str) -> Iterator[JobError]:
    failed = {module for call in compiles if not call.probe for module in call.modules}
    failed |= {name.rpartition(".")[2] for name in _SETUPTOOLS_GAVE_UP.findall(build_output)}
    shipped = {PurePosixPath(name).name.partition(".")[0] for name in wheel.binaries}
    optional = {name.rpartition(".")[2] for name in job.settings.optional_modules}
    for module in sorted(failed - shipped - optional):
        yield JobError(
            f"the extension module {module} failed to build, and the backend went on without it",
            hint="mend it or, if the wheel is right without it, name it in 'optional-modules'",
        )


def _no_native_code(wheel: Contents, job: Job, compiles: Sequence[Compile], source: Path) -> JobError:
    if any(call.failed and not call.probe for call in compiles):
        return JobError("the native code failed to build, and the backend fell back to a pure-Python wheel")
    package = source / PurePosixPath(job.package_path).relative_to(paths.PROJECT)
    if hint := why_pure(package, [*dict(job.settings.environment), *(it.name for it in job.passed)]):
        return JobError(f"{wheel.name} is pure Python, although the project has a switch for compiling", hint=hint)
    return JobError(
        f"{wheel.name} is pure Python: it holds no compiled code",
        hint="such a project needs no truewheel, since `python -m build` makes its one wheel for every platform. "
        "If it has native code, the log may tell why its backend left that out",
    )


def _wrong_tags(wheel: Contents, job: Job) -> Iterator[JobError]:
    target, platforms = job.target, {tag.platform for tag in parse_wheel_filename(wheel.name)[3]}
    is_of_family = all(map(target.is_own_tag, platforms))
    if not is_of_family or platforms.isdisjoint(target.accepted_tags):
        yield JobError(
            f"the wheel's tag is {'.'.join(sorted(platforms))}, and the config asks for {target.tag}",
            hint="'repair-wheel-command' must give it that tag; remove the setting for truewheel's own repair",
        )
    elif not target.rank(wheel.name, job.python):
        hint = "only free-threaded Pythons take abi3t; tag it abi3.abi3t" if "-abi3t-" in wheel.name else ""
        yield JobError(f"{wheel.name} does not install on Python {job.python}, for which it was built", hint=hint)
    if not supports(wheel.requires_python, job.python):
        yield JobError(f"the wheel requires Python {wheel.requires_python}, which excludes {job.python}")
