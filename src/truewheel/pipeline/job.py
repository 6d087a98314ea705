"""One job, from source to delivered wheel."""

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from truewheel.audit.findings import Finding
from truewheel.errors import JobError
from truewheel.files import replacing
from truewheel.pipeline.delivery import Delivery
from truewheel.pipeline.reuse import Reuse, name_jobs
from truewheel.pipeline.scenes import Scenes
from truewheel.pipeline.sharing import Sharing, is_for_one_python
from truewheel.pipeline.supply import Supply
from truewheel.pipeline.workshop import Workshop
from truewheel.plan.commands import Evaluated
from truewheel.plan.requirements import add_wheel_requirements
from truewheel.results import Check, Contents, JobResult
from truewheel.sandbox.session import Session
from truewheel.source.snapshot import Snapshot
from truewheel.stages import audit, test


@dataclass(frozen=True)
class _Built:
    wheel: Path
    contents: Contents
    symbols: Path
    source_for_tests: Snapshot
    environment: Evaluated


@dataclass(frozen=True)
class Collaborators:
    sharing: Sharing
    delivery: Delivery
    reuse: Reuse | None
    scenes: Scenes | None
    # The names of the jobs whose failure does not fail the run.
    may_fail: Collection[str]
    why_no_reuse: str = ""


def restore_job(result: JobResult, shared: Collaborators) -> bool:
    """Whether the store had the result, which is then delivered. Otherwise `result` has the reason."""
    job, sharing, start = result.job, shared.sharing, time.time()
    if shared.reuse is None:
        result.rebuilt_because = shared.why_no_reuse
        return False
    if isinstance(found := shared.reuse.find(job), str):
        result.rebuilt_because = found
        return False
    stored, folder = found
    may_be_served = not is_for_one_python(stored.contents, job) and not sharing.is_settled(job)
    if may_be_served or stored.served != name_jobs(sharing.served_by(job, stored.contents)):
        result.rebuilt_because = "the Pythons that share its wheel changed"
        return False
    sharing.announce(job, stored.contents)
    result.wheel = shared.delivery.deliver(job, folder / stored.contents.name, folder)
    with replacing(result.log) as partial:
        partial.write_bytes(b"Nothing changed, so this is the stored log.\n" + (folder / "log").read_bytes())
    result.cached, result.checks, result.findings = True, stored.checks, stored.findings
    result.contents, result.answers = stored.contents, stored.answers
    result.notes, result.steps = [*job.notes, *stored.notes], [("restore", start, time.time())]
    result.serves = [served.name for served in sharing.served_by(job, stored.contents)[1:]]
    shared.reuse.remember(job)
    return True


def run_job(result: JobResult, workshop: Workshop, shared: Collaborators) -> bool:
    """Returns whether it was needed. It is not when the wheel of an earlier job serves its Python."""
    job, sharing = result.job, shared.sharing
    try:
        if job.may_share_wheel and sharing.provider(job):
            return False
        with workshop.attempt(result, scenes=shared.scenes) as supply:
            build = _build if workshop.options.driver == "truewheel" else _build_with_cibuildwheel
            built = build(supply, workshop.snapshot(job), result)
            result.contents = contents = built.contents
            if not is_for_one_python(contents, job) and sharing.provider(job):
                return False
            sharing.announce(job, contents)
            result.serves = [served.name for served in sharing.served_by(job, contents)[1:]]
            for served in sharing.served_by(job, contents):
                try:
                    _check(replace(supply, job=served), built, result)
                except JobError as error:
                    if served.name == job.name or served.name not in shared.may_fail:
                        # No cell that shares the wheel gets it, so all of them must be able to do without.
                        result.may_fail = all(name in shared.may_fail for name in (job.name, *result.serves))
                        raise
                    result.excused.append(served.name)
                    supply.session.note(f"{served.name} failed, as it is allowed to: {error.message}")
            if workshop.options.second_look:
                supply.discover_sdists()
            supply.session.step("deliver")
            result.wheel = shared.delivery.deliver(job, built.wheel, built.symbols)
        if not result.wheel:
            # It may have started before an earlier wheel was known to serve its Python.
            return bool(result.checks) or not sharing.provider(job)
        result.answers = supply.provisioner.pins.answers
        return True
    finally:
        sharing.announce(job, None)


def keep_result(result: JobResult, shared: Collaborators) -> None:
    """Of a job that has just passed."""
    if shared.reuse and result.wheel and result.contents and not (result.cached or result.excused):
        shared.reuse.keep(result, shared.sharing.served_by(result.job, result.contents))


def _build(supply: Supply, snapshot: Snapshot, result: JobResult) -> _Built:
    job, session = supply.job, supply.session
    build = supply.new_build(snapshot)
    try:
        reply = supply.run_backend(build, "wheel")
    except JobError:
        if session.steps[-1][0] == "repair" and (wheel := build.unrepaired_wheel()):
            findings = audit.audit(wheel, job, session.compiles, build.function_names, repaired=False)
            _judge([it for it in findings if it.check in ("symbol-version", "machine")], session, result)
        raise
    finally:
        result.compiles = session.compiles
    contents = _audit(build.wheel(), build.function_names, build.observations(), session, result)
    return _Built(build.wheel(), contents, build.symbols(), build.source_for_tests(), Evaluated(job, reply.values))


def _build_with_cibuildwheel(supply: Supply, snapshot: Snapshot, result: JobResult) -> _Built:
    from truewheel.pipeline.driver import build_with_cibuildwheel

    symbols, observations = supply.session.folder(), supply.session.folder()
    wheel, values = build_with_cibuildwheel(supply, snapshot, symbols, observations)
    contents = _audit(wheel, lambda _member: {}, observations, supply.session, result)
    return _Built(wheel, contents, symbols, snapshot, Evaluated(supply.job, values))


def _audit(
    wheel: Path, names: Callable[[str], Mapping[int, str]], observations: Path, session: Session, result: JobResult
) -> Contents:
    build_output = session.output_of("build")
    session.step("audit")
    contents = audit.read_wheel(wheel)
    audit.check_request(contents, result.job, result.compiles, build_output)
    findings = audit.audit(wheel, result.job, result.compiles, names, repaired=True)
    _judge([*audit.observed(observations, result.job), *findings], session, result)
    return contents


def _judge(findings: list[Finding], session: Session, result: JobResult) -> None:
    result.findings += findings
    for finding in findings:
        session.write("\n    ".join([f"{finding.severity} [{finding.check}] {finding}", *finding.details]))
    audit.refuse_errors(findings)


def _check(supply: Supply, built: _Built, result: JobResult) -> None:
    job, session, provisioner, wheel = supply.job, supply.session, supply.provisioner, built.wheel
    glibc = test.promised_glibc(job, wheel)
    session.step("load")
    session.write(f"on Python {job.python} and glibc {glibc}")
    result.checks.append(check := Check(str(job.python), glibc))
    needs = add_wheel_requirements(job.test_needs, built.contents.metadata, job.settings.test_extras)
    place = provisioner.bare_place(session, job, glibc)
    loading = test.load(job, wheel, place, session, has_requirements=bool(needs.requirements))
    if loading.needs_requirements:
        session.step("provision")
        check.loaded_glibc = test.glibc_for_tests(job, glibc, supply.pins(needs))
        place = provisioner.bare_place(session, job, check.loaded_glibc)
        environment = supply.environment(place.root, needs)
        session.step("load")
        session.write(f"with the wheel's requirements, on glibc {check.loaded_glibc}")
        loading = test.load(job, wheel, place, session, requirements=environment)
    check.modules, check.not_loaded = loading.loaded, loading.not_loaded
    _judge(audit.float_mode_findings(loading.change_float_mode, job, result.findings), session, result)
    if job.runs_tests:
        session.step("provision")
        check.tested_glibc = test.glibc_for_tests(job, glibc, supply.pins(needs))
        place = provisioner.bare_place(session, job, check.tested_glibc, for_tests=True)
        environment = supply.environment(place.root, needs)
        session.step("test")
        session.write(f"on Python {job.python} and glibc {check.tested_glibc}")
        test.run_tests(
            job,
            wheel,
            built.source_for_tests,
            built.environment,
            environment,
            place,
            session,
            check,
            supply.cores.share(),
        )
    check.ok = True
