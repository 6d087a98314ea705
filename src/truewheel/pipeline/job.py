"""One job, from source to delivered wheel."""

from dataclasses import replace
from pathlib import Path

from truewheel.errors import JobError
from truewheel.pipeline.delivery import Delivery
from truewheel.pipeline.sharing import Sharing, is_for_one_python
from truewheel.pipeline.supply import Supply
from truewheel.pipeline.workshop import Workshop
from truewheel.plan.jobs import Job
from truewheel.plan.requirements import add_wheel_requirements
from truewheel.results import Check, JobResult
from truewheel.source.snapshot import Snapshot
from truewheel.stages import test
from truewheel.stages.audit import Contents, audit, read_wheel


def run_job(job: Job, workshop: Workshop, sharing: Sharing, delivery: Delivery, log: Path) -> JobResult | None:
    """Returns nothing when the wheel of an earlier job serves this job's Python."""
    result = JobResult(job, log)
    try:
        if job.may_share_wheel and sharing.provider(job):
            return None
        with workshop.attempt(result) as supply:
            wheel, contents, source = _build(supply, workshop.snapshot, result)
            if not is_for_one_python(contents, job) and sharing.provider(job):
                return None
            sharing.announce(job, contents)
            for served in sharing.served_by(job, contents):
                _check(replace(supply, job=served), wheel, contents, source, result)
            supply.session.step("deliver")
            result.wheel = delivery.deliver(job, wheel)
        # It started before an earlier wheel was known to serve its Python.
        if result.failure and not result.checks and sharing.provider(job):
            return None
    finally:
        sharing.announce(job, None)
    return result


def _build(supply: Supply, snapshot: Snapshot, result: JobResult) -> tuple[Path, Contents, Snapshot]:
    session = supply.session
    try:
        build, _ = supply.run_backend(snapshot, "wheel")
    finally:
        result.compiles = session.compiles
    build_output = session.output_of("build")
    session.step("audit")
    contents = read_wheel(wheel := build.wheel())
    if findings := audit(contents, supply.job, result.compiles, build_output):
        raise JobError("; ".join(finding.message for finding in findings), hint=findings[0].hint)
    return wheel, contents, build.source_for_tests()


def _check(supply: Supply, wheel: Path, contents: Contents, source: Snapshot, result: JobResult) -> None:
    job, session, provisioner = supply.job, supply.session, supply.provisioner
    glibc = test.promised_glibc(job, wheel)
    session.step("load")
    session.write(f"on Python {job.python} and glibc {glibc}")
    result.checks.append(check := Check(str(job.python), glibc))
    check.modules = test.load(job, wheel, provisioner.bare_place(session, job, glibc), session)
    if job.runs_tests:
        session.step("provision")
        pins = supply.pins(add_wheel_requirements(job.test_needs, contents.metadata, job.settings.test_extras))
        check.tested_glibc = test.glibc_for_tests(job, glibc, pins)
        place = provisioner.bare_place(session, job, check.tested_glibc, for_tests=True)
        environment = supply.environment(place.root, pins)
        session.step("test")
        session.write(f"on Python {job.python} and glibc {check.tested_glibc}")
        test.run_tests(job, wheel, source, environment, place, session, check)
    check.ok = True
